local Job = require('lib/job')

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  return Job.runs(lock, Job.load(lock), args.limit)
end
