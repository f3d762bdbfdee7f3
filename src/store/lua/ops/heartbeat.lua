-- Keeps the caller on the list of members, while nothing has changed.
local Bucket = require('lib/bucket')
local Heartbeat = require('lib/heartbeat')

return function(bucket, args)
  Bucket.open_fully(bucket)
  if bucket.recovering or bucket.unseen == 1 or bucket.version ~= args.version then
    return Pulse.CheckIn
  end
  return { [Pulse.Beat] = Heartbeat.report(bucket, Heartbeat.beat(bucket, args)) }
end
