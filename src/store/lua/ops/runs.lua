-- Reply: the job's runs, newest first
local Job = require('lib/job')

return function(lock, args)
  return Job.runs(lock, Job.load(lock), args.limit)
end
