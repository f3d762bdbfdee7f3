-- Returns the runs with these fences, if they are still remembered.
local Job = require('lib/job')
local KeptRuns = require('lib/kept_runs')

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local latest, runs = Job.load(lock).run, {}
  for _, fence in ipairs(args.fences) do
    local run = latest and latest.fence == fence and latest or KeptRuns.find(lock, fence)
    runs[#runs + 1] = run and KeptRuns.show(lock, run)
  end
  lock.bucket.batch.work = lock.bucket.batch.work + 4
  return runs
end
