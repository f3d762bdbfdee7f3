-- Stores some converted things of one lock.
local Changes = require('lib/changes')
local Earlier = require('lib/earlier')
local Job = require('lib/job')
local Merge = require('lib/merge')
local Occasions = require('lib/occasions')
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
  local changes = {}
  for i, packed in ipairs(args.changes) do
    changes[i] = Merge.read(lock, packed)
  end
  Merge.take_all(lock, changes, {})
  for _, change in ipairs(changes) do
    -- Format 1 had no log, and format 2 left short leases out of it.
    if change.position == 0 and change.ends > lock.now then
      Changes.log(draft, Reach.Log, change.key, change.fence, change.ends, change.record)
    end
    if change.kind == Kind.Job then
      finish_run(lock)
    end
  end
  draft.batch.changes, draft.owed, draft.appended = '', nil, nil
  return Done.Ok
end
