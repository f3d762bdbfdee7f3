-- Drops a job's runs, output and due time. Its done marks, counts and pause stay.
local Job = require('lib/job')
local Marks = require('lib/marks')

return function(lock)
  if lock.bucket.paused then
    return Status.Paused
  end
  Job.read(lock)
  Job.drop_oldest_runs(lock)
  Job.sweep_runs(lock)
  for _, id in ipairs({
    Marks.OUTPUT,
    Marks.FAILED_OUTPUT,
    Marks.TRIGGERS,
    Marks.ALERT,
    Marks.SCHEDULE,
  }) do
    Marks.forget(lock, id)
  end
  Job.save(lock, Job.blank(lock))
  return Done.Ok
end
