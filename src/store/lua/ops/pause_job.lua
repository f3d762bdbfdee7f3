-- Refuses new grants, for a length of time or until it is resumed. It replaces an earlier pause.
local Bucket = require('lib/bucket')
local Job = require('lib/job')
local Marks = require('lib/marks')
local Pauses = require('lib/pauses')
local Wake = require('lib/wake')

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local job = Job.load(lock)
  -- A due time that the earlier pause has excused stays excused.
  job.due = job.paused_until > 0 and job.due <= lock.bucket.batch.due_by and 0 or job.due
  job.pause = Pauses.new(lock, Marks.PAUSE, Bucket.next_fence(lock.bucket), args)
  Marks.add(lock, job.pause)
  Job.save(lock, job)
  if lock.line_until > 0 then
    Wake.paused(lock)
  end
  return Job.show(lock, job)
end
