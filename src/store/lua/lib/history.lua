-- Records a lease that has no once ID but asks to be remembered. Its record stands among the
-- earlier runs, and does not make the lock a job.
local Job = require('lib/job')
local Run = require('lib/run')

local History = {}

function History.start(lock, lease)
  local run = Run.of(lock, lease)
  Job.add_run(lock, run, Run.encode(run))
end

-- As Runs.follow.
function History.follow(lock, lease, outcome, uncounted)
  local known, run = Job.find_run(lock, lease.fence), Run.of(lock, lease)
  if not known or known.outcome ~= Run.RUNNING then
    return
  elseif outcome then
    Run.finish(lock, run, outcome)
  end
  Job.remove_run(lock, lease.fence)
  if uncounted then
    Job.log_run(lock, run)
  else
    Job.add_run(lock, run, Run.encode(run))
  end
end

return History
