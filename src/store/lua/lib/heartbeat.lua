-- What every heartbeat does. Most heartbeats write only their sender's own entry. Once a second,
-- one of them also tends the bucket, so that work does not grow with the number of servers.
local Bucket = require('lib/bucket')
local InSync = require('lib/in_sync')
local Members = require('lib/members')
local Number = require('lib/number')
local Survey = require('lib/survey')

local Heartbeat = {}

-- Whether the call was not held up on its way.
function Heartbeat.is_prompt(bucket)
  return bucket.start <= bucket.now + Timing.SLACK
end

function Heartbeat.reading(bucket)
  return { bucket.batch.wall + bucket.offset, bucket.offset, bucket.lost }
end

-- A replica that has disconnected may still be promoted, so it is counted until the grace has
-- passed.
local function count_replicas(bucket)
  local count = tonumber(string.match(bucket.batch.info, 'connected_slaves:(%d+)') or 0)
  if count >= bucket.replicas or bucket.now > bucket.replicas_at + bucket.batch.grace then
    bucket.replicas, bucket.replicas_at = math.min(count, 255), bucket.now
  end
end

-- Removes the members that have been silent for so long that their short leases have run out.
-- Silence is counted only up to the caller's previous heartbeat, so the first server to reach Redis
-- after an outage removes nobody.
local function strike_off(bucket, args)
  local silence = Rule.OutwaitShortLeases and Timing.FRESH + Timing.LATE + bucket.batch.grace
    or Timing.FRESH
  local gone = Members.silent_since(bucket, math.min(args.heard_at, bucket.now) - silence)
  local members = #gone > 0 and Members.load(bucket)
  if members then
    for _, id in ipairs(gone) do
      Members.remove(bucket, members, id)
    end
    InSync.drop(bucket, members, table.concat(gone, ',') .. ',')
    Members.save(bucket, members)
    bucket.owed = nil
  end
end

-- Returns a survey if it was the caller's turn, and there is maintenance to do.
function Heartbeat.beat(bucket, args)
  local key = Bucket.key(bucket, Keys.HEARTBEATS)
  redis.call('ZADD', key, 'GT', Number.text(bucket.start), bucket.batch.id)
  if bucket.now >= bucket.tended + Timing.TEND_EVERY then
    bucket.tended = bucket.now
    Bucket.next_fence(bucket)
    count_replicas(bucket)
    if not bucket.recovering then
      strike_off(bucket, args)
      local survey = Survey.take(bucket)
      return (survey.has_ended or survey.has_old_entries or survey.stale_jobs[1]) and survey or nil
    end
  end
end

function Heartbeat.report(bucket, survey)
  -- The clock can be set back to the agreed time that is stored, so no server is told a later one.
  local agreed = bucket.batch.changed_bucket and bucket.now
    or select(3, struct.unpack(Bucket.BODY, bucket.record))
  local reading, counts = Heartbeat.reading(bucket), bucket.also_read or ''
  return { reading, agreed, bucket.fence, bucket.position, bucket.tag, counts, survey }
end

return Heartbeat
