-- Stores some converted things of one lock.
local Bucket = require('lib/bucket')
local Earlier = require('lib/earlier')
local Job = require('lib/job')
local Occasions = require('lib/occasions')
local Restore = require('lib/restore')
local Run = require('lib/run')

-- A run that a server of release 1 ended has only its done mark to show it.
local function finish_run(lock)
  local job = Job.read(lock)
  local run, lease = job.run, lock.exclusive
  if run and run.outcome == Run.RUNNING and not (lease and lease.fence == run.fence) then
    local mark = Occasions.done(lock, run.once)
    if mark and mark.fence == run.fence then
      run.outcome, run.finished, run.ends = mark.outcome, mark.finished, mark.finished
      Job.record(lock, job, run)
      Job.save(lock, job)
    end
  end
end

return function(lock, args)
  local draft = lock.bucket
  if not Earlier.is_begun(draft, args.epoch) then
    return Status.Unchecked
  end
  for _, packed in ipairs(args.changes) do
    local change = Restore.read(lock, packed)
    change.position = change.position > 0 and change.position or Bucket.next_fence(draft)
    Restore.change(lock, change)
    if change.kind == Kind.Job then
      finish_run(lock)
    end
  end
  if lock.job_changed then
    Job.refile(lock, Job.load(lock))
  end
  draft.batch.work, draft.batch.changes = draft.batch.work + #args.changes, ''
  return Done.Ok
end
