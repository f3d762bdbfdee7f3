-- Returns some entries from the index of ends whose time has come.
local Ends = require('lib/ends')

return function(bucket, args)
  if bucket.recovering then
    return Status.Recovering
  end
  local entries = Ends.due(bucket, args.count)
  bucket.batch.work = bucket.batch.work + #entries / 8
  return entries
end
