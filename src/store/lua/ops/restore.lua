-- Restores some changes of one lock.
local Job = require('lib/job')
local Members = require('lib/members')
local Restore = require('lib/restore')

local function restore(lock, recovery, change, args)
  if change.is_logged and recovery and not args.term then
    -- The donor's copy decides everything up to its position, absences included.
    if change.position <= recovery.complete then
      return Restored.Unchanged
    elseif recovery.donor then
      return Restored.NotYet
    end
  end
  change.is_late = args.is_late
  return Restore.change(lock, change)
end

return function(lock, args)
  local bucket, outcomes = lock.bucket, {}
  local recovery = Members.load(bucket).recovery
  -- A call can run long after its sender gave up on it, when the log no longer guards against it.
  local is_due = recovery
      and Members.has(recovery.restoring, bucket.batch.id)
      and (not args.term or args.term == recovery.term and recovery.donor ~= nil)
    or not recovery and args.is_late
  for i, packed in ipairs(args.changes) do
    outcomes[i] = Restored.NotYet
    if is_due then
      outcomes[i] = restore(lock, recovery, Restore.read(lock, packed), args)
    end
    if not outcomes[i] then
      return nil
    end
  end
  -- The index may have been evicted.
  lock.was_listed = false
  if lock.job_changed then
    Job.refile(lock, Job.load(lock))
  end
  bucket.batch.work = bucket.batch.work + #args.changes
  return outcomes
end
