-- Keeps a job, and an occasion's tally, in step with a lease that has a once ID.
local Job = require('lib/job')
local Occasions = require('lib/occasions')
local Pauses = require('lib/pauses')
local Run = require('lib/run')
local Triggers = require('lib/triggers')
local Unstarted = require('lib/unstarted')

local Runs = {}

-- Returns a refusal that waiting cannot change. If there is none, it returns the occasion's tally
-- and how long a grant must wait.
function Runs.admit(lock, args, may_be_incomplete)
  local done, job = Occasions.done(lock, args.once), Job.load(lock)
  local pause = not args.override_pause and Pauses.find(lock)
  if done or pause then
    -- The caller has shown that the schedule goes on, so a skipped occasion is not overdue.
    if
      args.due
      and not may_be_incomplete
      and (job.run or job.pause or job.due > 0)
      and not (pause and Job.was_overdue(job, pause))
      and lock.bucket.batch.wall + args.due > job.due
    then
      job.remember = args.remember
      if not done and job.next_check == 0 then
        -- No host attends the job, so only this refusal shows that there was an occasion.
        local outcome, note = Unstarted.for_a_pause(Pauses.show(lock, pause))
        Unstarted.add(lock, job, args.once, lock.bucket.batch.wall, outcome, note)
      end
      Job.expect(lock, job, args.due)
      Job.save(lock, job)
    end
    Triggers.drop(lock, args.once)
    return done and { [Acquired.AlreadyDone] = Occasions.show(lock, done) }
      or { [Acquired.JobPaused] = Pauses.show(lock, pause) }
  end
  local tally = Occasions.tally(lock, args.once)
  local last = tally and Run.catch_up(lock, tally.run)
  local is_spent = tally and args.attempts and tally.count >= args.attempts
    or args.failure_is_final and last and last.outcome == Run.FAILED and not tally.interrupted
  local has_ended = last and last.outcome ~= Run.RUNNING
  if is_spent and has_ended and not may_be_incomplete then
    return { [Acquired.AttemptsSpent] = last }
  end
  local delay = has_ended and args.retry_delay and last.ends + 1 + args.retry_delay - lock.now
  return nil, { job = job, tally = tally, delay = math.max(delay or 0, 0), is_last = is_spent }
end

-- `occasion` is what `admit` returned.
function Runs.start(lock, lease, occasion, due)
  local job, tally = occasion.job, occasion.tally
  lease.attempt = (tally and tally.count or 0) + 1
  local run = Run.of(lock, lease)
  Occasions.count(lock, tally, lease.attempt, run)
  Triggers.drop(lock, lease.once)
  Unstarted.withdraw(lock, lease.once)
  Job.record(lock, job, run)
  if due then
    Job.expect(lock, job, due)
  end
  Job.save(lock, job)
end

-- Brings the run in step with its lease. Call it before the lease is removed. If there is no
-- outcome, the run goes on. A grant that no client was told of is `uncounted`.
function Runs.follow(lock, lease, outcome, uncounted)
  local job, tally = Job.load(lock), Occasions.tally(lock, lease.once)
  local known = tally and tally.run.fence == lease.fence and tally.run
    or job.run and job.run.fence == lease.fence and job.run
  -- A run that was revoked may still finish as done. One that was cancelled stays cancelled.
  local was = known and known.outcome
  if was == Run.REVOKED and outcome ~= Run.DONE and outcome ~= Run.CANCELLED then
    return
  elseif
    was == Run.CANCELLED
    or outcome ~= Run.CANCELLED and not known and Occasions.done(lock, lease.once)
  then
    return
  end
  local run = Run.of(lock, lease)
  if outcome then
    Run.finish(lock, run, outcome)
  end
  if outcome == Run.DONE or outcome == Run.CANCELLED then
    Occasions.close(lock, tally, run)
  elseif tally then
    local count = math.max(tally.count - (uncounted and 1 or 0), 0)
    Occasions.count(lock, tally, count, run, uncounted or lease.interrupted)
    if outcome then
      Occasions.announce(lock, run.once)
    end
  end
  Job.record(lock, job, run)
  -- A renewal may put the due time off.
  if lease.due and job.due > 0 and lock.bucket.batch.wall + lease.due > job.due then
    Job.expect(lock, job, lease.due)
  end
  Job.save(lock, job)
end

return Runs
