-- Brings the job's entry in the index up to date. It hands the caller a notice that is due, or asks
-- it for the occasions that should have started, since Lua cannot read a cron expression.
local Job = require('lib/job')
local Run = require('lib/run')
local Schedules = require('lib/schedules')
local Unstarted = require('lib/unstarted')

return function(lock)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local job, due_by = Job.load(lock), lock.bucket.batch.due_by
  local known = job.next_check > 0 and Schedules.read(lock)
  lock.is_checking = true
  if known and job.next_check <= due_by then
    Job.refile(lock, job)
    -- The marks of older occasions are forgotten, so nothing would show that those were started.
    local after = math.max(job.checked, due_by - job.remember)
    local unchecked = { schedule = known.schedule, tz = known.tz, after = after, now = due_by }
    return { [Reviewed.Check] = unchecked }
  elseif not known then
    if job.checked < job.due and job.due <= due_by and not job.pause then
      job.checked = job.due
      Unstarted.add(lock, job, '', job.due, Run.MISSED, 'no run had started by its due time')
    end
    job.next_check = 0
  end
  lock.may_send = true
  Job.save(lock, job)
  return lock.notice and { [Reviewed.Send] = lock.notice } or Reviewed.Quiet
end
