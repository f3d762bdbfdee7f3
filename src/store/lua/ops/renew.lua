local Changes = require('lib/changes')
local Holders = require('lib/holders')
local Lock = require('lib/lock')
local Pauses = require('lib/pauses')

return function(lock, args)
  local lease = Holders.find(lock, args.token)
  if not lease then
    return Lock.absent(lock, Renewed.Lost)
  end
  local bucket, ttl = lock.bucket, args.ttl or lease.ttl
  local adds_to_copies = args.no_room and lease.remember == 0 and lease.ttl <= bucket.batch.grace
  if adds_to_copies and not Changes.is_lasting(bucket, lease.ends) then
    return Renewed.NoRoom
  end
  -- The caller has yet to hear of this grant, so a pause refuses it as it would a new one.
  local pause = args.unreported and lease.reports <= 1 and Pauses.find(lock)
  if pause then
    return pause == Status.AllKeys and pause or { [Renewed.Paused] = Pauses.show(lock, pause) }
  end
  lease.due, lease.failed = args.due, lease.failed or args.failed
  local grant = Holders.extend(lock, lease, ttl, args.note, args.unreported)
  return grant and { [Renewed.Granted] = grant } or Renewed.Lost
end
