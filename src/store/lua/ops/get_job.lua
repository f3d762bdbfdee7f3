local Job = require('lib/job')

return function(lock)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  return Job.show(lock, Job.load(lock))
end
