-- Refuses a job's runs, for a length of time or until it is resumed. It replaces an earlier pause.
--
-- Reply: the job
local Bucket = require('lib/bucket')
local Job = require('lib/job')
local Marks = require('lib/marks')

return function(lock, args)
  local job, fence = Job.load(lock), Bucket.next_fence(lock.bucket)
  Bucket.save(lock.bucket)
  if job.pause then
    Marks.remove(lock, job.pause)
  end
  local ends = args.length and lock.now + args.length or Job.FOR_EVER
  job.pause =
    { id = Marks.PAUSE, fence = fence, order = lock.now, ends = ends, body = args.note or '' }
  Marks.add(lock, job.pause)
  Job.save(lock, job)
  if lock.line_until > 0 then
    require('lib/wake').job_paused(lock)
  end
  return Job.view(lock, job)
end
