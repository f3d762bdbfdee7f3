-- Reads the bucket's index of runs. It runs on the reserved lock.
local RunIndex = require('lib/run_index')

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  return RunIndex.search(lock.bucket, args)
end
