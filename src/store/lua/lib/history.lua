-- Records a lease that has no once ID but asks to be remembered. Its record stands among the
-- kept runs, and does not make the lock a job.
local KeptRuns = require('lib/kept_runs')
local Run = require('lib/run')

local History = {}

function History.start(lock, lease)
  KeptRuns.add(lock, Run.of(lock, lease))
end

-- Does for a plain lease what Runs.follow does for a run.
function History.follow(lock, lease, outcome, uncounted)
  local known, run = KeptRuns.find(lock, lease.fence), Run.of(lock, lease)
  if not known or known.outcome ~= Run.RUNNING then
    return
  elseif outcome then
    Run.finish(lock, run, outcome)
  end
  KeptRuns.remove(lock, lease.fence)
  if uncounted then
    KeptRuns.log(lock, run)
  else
    KeptRuns.add(lock, run)
  end
end

return History
