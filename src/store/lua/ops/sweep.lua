-- Removes what has ended in one part of a lock, and notes when that part is next due.
local Ends = require('lib/ends')
local Hosts = require('lib/hosts')
local KeptRuns = require('lib/kept_runs')

return function(lock, args)
  if args.part == Ends.RUNS then
    KeptRuns.sweep(lock)
  elseif args.part == Ends.HOSTS then
    Hosts.sweep(lock)
  end
  -- Opening a lock prunes its leases and its line, and committing it prunes its marks.
  lock.record_changed = lock.record_changed or args.part == Ends.LOCK
  lock.marks_changed = args.part == Ends.MARKS
  lock.bucket.batch.work = lock.bucket.batch.work + 4
  return Done.Ok
end
