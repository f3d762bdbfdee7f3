-- Closes an occasion without its being done, and revokes its run.
local Bucket = require('lib/bucket')
local Holders = require('lib/holders')
local Job = require('lib/job')
local Lease = require('lib/lease')
local Occasions = require('lib/occasions')
local Run = require('lib/run')

local function close_unstarted(lock, once, args)
  local job, tally = Job.load(lock), Occasions.tally(lock, once)
  local fence = Bucket.next_fence(lock.bucket)
  -- This may be the job's next occasion, so the cancel is remembered from the time when that is
  -- due.
  local remember = math.max(job.remember, args.remember)
    + math.max(job.due - lock.bucket.batch.wall, 0)
  local run = { once = once, fence = fence, owner = '', note = args.note or '' }
  run.outcome, run.remember = Run.CANCELLED, remember
  Occasions.close(lock, tally, run)
end

return function(lock, args)
  local lease = lock.exclusive
  local running = lease and lease.state ~= Lease.MIN_HOLD and lease.once ~= '' and lease.once or nil
  local once = args.once or running
  if lock.bucket.recovering then
    return Status.Recovering
  elseif not once then
    return Cancelled.NotRunning
  end
  if once == running and not Occasions.done(lock, once) then
    lease.note = args.note or lease.note
    Holders.follow_run(lock, lease, 'CANCELLED')
    Holders.revoke(lock, lease)
  end
  if not Occasions.done(lock, once) then
    close_unstarted(lock, once, args)
  end
  return { [Cancelled.Closed] = Occasions.show(lock, Occasions.done(lock, once)) }
end
