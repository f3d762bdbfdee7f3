-- What every heartbeat does. Most write only their sender's own entry. One a second, whoever sends
-- it, also tends the bucket, so the work does not grow with the number of servers.
local Bucket = require('lib/bucket')
local Members = require('lib/members')
local Number = require('lib/number')
local Survey = require('lib/survey')

local Heartbeat = {}

-- Keys were given their expiry under offsets up to `peak`.
function Heartbeat.clock_has_expired_keys(bucket)
  local has_returned = not bucket.has_canary and bucket.batch.time_us / 1000 < bucket.canary_at
  return Rule.KeepACanary and (has_returned or bucket.peak - bucket.offset > Timing.LINGER / 2)
end

-- Whether the clock is where the caller expects it, and the call was not held up on its way.
function Heartbeat.is_prompt(bucket)
  return Bucket.shown(bucket) <= bucket.now + Timing.SLACK
end

function Heartbeat.reading(bucket)
  local epoch = bucket.is_intact and bucket.epoch or 0
  return { Bucket.shown(bucket), bucket.offset, bucket.vouched, bucket.skew, epoch, bucket.version }
end

local function renew_canary(bucket)
  local expiry = math.max(bucket.now + Timing.LINGER - bucket.peak, 1)
  if expiry > bucket.canary_at or not bucket.has_canary then
    redis.call('SET', Bucket.key(bucket, Keys.CANARY), '', 'PXAT', Number.text(expiry))
    -- If it is dead already, this still shows how far the clock has been.
    bucket.canary_at = math.max(expiry, math.floor(bucket.batch.time_us / 1000))
  end
end

-- A replica that has gone may still be promoted, so it counts for the grace.
local function count_replicas(bucket)
  local count = tonumber(string.match(bucket.batch.info, 'connected_slaves:(%d+)') or 0)
  if count >= bucket.replicas or bucket.now > bucket.replicas_at + bucket.batch.grace then
    bucket.replicas, bucket.replicas_at = math.min(count, 255), bucket.now
  end
end

-- Their short leases have run out, and the caller has copied all that they logged.
local function strike_off(bucket, args)
  local silence = Rule.OutwaitShortLeases and Timing.FRESH + bucket.batch.grace or Timing.FRESH
  local gone = Members.silent_since(bucket, args.caught_up_at - silence)
  local members = #gone > 0 and Members.load(bucket)
  if members then
    for _, id in ipairs(gone) do
      Members.remove(bucket, members, id)
    end
    Members.save(bucket, members)
  end
end

-- Returns the clock as it was found, and a survey if it was the caller's turn.
function Heartbeat.beat(bucket, args)
  local now, reading, survey = bucket.now, Heartbeat.reading(bucket), nil
  redis.call('ZADD', Bucket.key(bucket, Keys.HEARTBEATS), 'GT', Number.text(now), bucket.batch.id)
  if args.wall and now >= bucket.vouched + Timing.TEND_EVERY and Heartbeat.is_prompt(bucket) then
    bucket.vouched, bucket.skew = now, now - args.wall
    Bucket.changed(bucket)
  end
  if now >= bucket.tended + Timing.TEND_EVERY or not bucket.has_canary then
    bucket.tended = now
    Bucket.next_fence(bucket)
    renew_canary(bucket)
    count_replicas(bucket)
    if not bucket.paused then
      strike_off(bucket, args)
      survey = Survey.take(bucket)
    end
  end
  return reading, survey
end

function Heartbeat.report(bucket, reading, survey)
  local job_counts = bucket.also_read or ''
  return { reading, bucket.now, bucket.fence, bucket.log_last, bucket.floor, job_counts, survey }
end

return Heartbeat
