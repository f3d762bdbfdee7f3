-- Reads the store's clock, after correcting it if the caller has seen Redis's clock step.
local Bucket = require('lib/bucket')
local Heartbeat = require('lib/heartbeat')
local Members = require('lib/members')
local Number = require('lib/number')

local function correct(bucket, by)
  bucket.offset = bucket.offset + by
  -- After a step back, new keys expire that much sooner by Redis's clock. So must the canary.
  local sooner = math.max(bucket.offset - bucket.peak, 0)
  bucket.peak, bucket.canary_at = bucket.peak + sooner, math.max(bucket.canary_at - sooner, 1)
  if sooner > 0 then
    redis.call('PEXPIREAT', Bucket.key(bucket, Keys.CANARY), Number.text(bucket.canary_at))
  end
  bucket.vouched = math.min(bucket.vouched, Bucket.shown(bucket))
  bucket.tended = math.min(bucket.tended, Bucket.shown(bucket))
  Bucket.changed(bucket)
  local members = Members.load(bucket)
  local recovery = members and members.recovery
  -- A pause begins again if this would cut it short, or if nobody knew its clock to be right.
  local is_unsure = recovery and (by > 0 or bucket.vouched <= recovery.noticed)
  if is_unsure and math.abs(by) > Timing.SLACK then
    recovery.noticed, recovery.horizon = Bucket.shown(bucket), recovery.horizon + math.max(by, 0)
    bucket.tended = 0
    Members.save(bucket, members)
  end
end

-- Where only servers with no past have come, the bucket alone may know of a step back.
local function has_gone_back_unwatched(bucket)
  return bucket.paused
    and bucket.vouched + Timing.SILENCE < bucket.tended
    and Bucket.shown(bucket) + Timing.LATE < bucket.tended
end

return function(bucket, args)
  Bucket.open_fully(bucket)
  bucket.offset = bucket.epoch and bucket.offset or args.offset
  -- Of several servers that saw one step, the first corrects it, unless there has been another.
  local since = Bucket.shown(bucket) - args.shown
  local is_due = args.correction and args.offset == bucket.offset and args.version == bucket.version
  if is_due and since >= 0 and since <= Timing.LATE then
    if bucket.epoch then
      correct(bucket, args.correction)
    else
      bucket.offset = bucket.offset + args.correction
    end
  elseif has_gone_back_unwatched(bucket) then
    correct(bucket, bucket.tended - Bucket.shown(bucket))
  end
  return Heartbeat.reading(bucket)
end
