-- Adds an occasion for the hosts that attend the job.
local Bucket = require('lib/bucket')
local Hosts = require('lib/hosts')
local Pauses = require('lib/pauses')
local Triggers = require('lib/triggers')
local Wake = require('lib/wake')

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local pause, pending = Pauses.find(lock), Triggers.pending(lock)
  if pause then
    return { [Triggered.Paused] = Pauses.show(lock, pause) }
  elseif #Hosts.present(lock, Hosts.read(lock)) == 0 then
    return Triggered.NoHosts
  elseif #pending >= Limit.TRIGGERS then
    return Triggered.TooMany
  end
  local number, ends = Bucket.next_fence(lock.bucket), lock.start + Triggers.LASTS
  pending[#pending + 1] = { number = number, once = args.once, note = args.note, ends = ends }
  Triggers.save(lock, pending)
  Wake.triggered(lock)
  return Triggered.Pending
end
