-- With `refile`, also brings the job's entry in the index up to date.
--
-- Reply: the job
local Job = require('lib/job')

return function(lock, args)
  local job = Job.load(lock)
  if args.refile then
    Job.save(lock, job)
  end
  return Job.view(lock, job)
end
