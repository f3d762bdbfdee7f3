-- Drops a job's runs, output and due time. Its done marks, counts and pause stay.
local Job = require('lib/job')
local KeptRuns = require('lib/kept_runs')
local Marks = require('lib/marks')
local Outputs = require('lib/outputs')

return function(lock)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  Job.read(lock)
  KeptRuns.drop_all(lock)
  Outputs.forget(lock)
  for _, id in ipairs({ Marks.TRIGGERS, Marks.ALERT, Marks.SCHEDULE }) do
    Marks.forget(lock, id)
  end
  Job.save(lock, Job.blank(lock))
  return Done.Ok
end
