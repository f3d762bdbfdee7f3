-- Reads the store's clock, after setting it back if the caller asks or Redis's has stepped back.
local Bucket = require('lib/bucket')
local Clock = require('lib/clock')
local Heartbeat = require('lib/heartbeat')

return function(bucket, args)
  local batch = bucket.batch
  Bucket.open_fully(bucket)
  if bucket.record and not bucket.epoch then
    return { [Timed.OtherFormat] = string.byte(bucket.record) }
  elseif not bucket.record then
    -- The first server to reach an empty bucket sets its clock. Its check-in begins an epoch.
    bucket.epoch, bucket.history, bucket.evicted = 0, batch.history, batch.evicted
    bucket.offset, bucket.lost = args.offset, args.lost
    bucket.now = math.min(args.latest or args.agreed or math.huge, batch.wall + args.offset)
    Bucket.changed(bucket)
  end
  local has_stepped_back = batch.wall + bucket.offset < bucket.now and Rule.NeverFallBelowAgreed
  if args.sets_back or has_stepped_back then
    local unheard = Rule.HeedLostTime and math.max(bucket.lost - args.lost, 0) or 0
    local from_scratch = Rule.CountFromTheAgreed and 0 or math.huge
    Clock.set_back(bucket, args.latest and args.latest - unheard or from_scratch)
    Bucket.changed(bucket)
  end
  return { [Timed.Reading] = Heartbeat.reading(bucket) }
end
