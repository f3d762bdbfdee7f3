local Bucket = require('lib/bucket')
local Survey = require('lib/survey')

return function(bucket)
  if bucket.recovering then
    return Status.Recovering
  end
  Bucket.open_fully(bucket)
  return Survey.take(bucket)
end
