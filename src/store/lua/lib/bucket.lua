-- A bucket's record, and the store's clock. docs/storage.md names the fields.
--
-- Every stored time is by the store's clock, which is Redis's plus the bucket's offset. When
-- Redis's clock steps, the servers change the offset, and nothing else has to move.

local Bucket = { FORMAT = 2 }

-- What any operation may change, what every one reads, and what only heartbeats use.
local HEAD, BODY, TAIL = '>BdI6dc0', '>BdI6ddc16ddB', '>dddI6I6dI6BBI6'
local AFTER_HEAD, AFTER_BODY = 24, 65
Bucket.BODY, Bucket.ALL_FIELDS = BODY, BODY .. string.sub(TAIL, 2)

-- The operations of a call take turns with one table, since making one is much of their cost.
-- stylua: ignore
local current = {
  batch = false, first_key = 0, key_count = 0, record = false, has_canary = false,
  also_read = false, fence = 0, index_until = 0, log_last = 0, epoch = 0, is_intact = false,
  offset = 0, paused = false, pause_summary = 0, now_us = 0, now = 0, is_behind = false,
  passed = 0, version = false,
}

-- The caller says what the store's clock showed when it sent the call, at the earliest and at the
-- latest. `now` stays between them, so a step forward ends nothing, and nor does setting right a
-- clock that was behind. A clock that is past them says nothing: then only `passed` is sure.
function Bucket.set_clock(bucket, earliest, latest)
  local shown_us = bucket.batch.time_us + bucket.offset * 1000
  bucket.now_us = Rule.BoundTheClock
      and latest
      and math.max(math.min(shown_us, latest * 1000 + 999), earliest * 1000)
    or shown_us
  bucket.now = math.floor(bucket.now_us / 1000)
  bucket.passed = bucket.now_us < shown_us and earliest or bucket.now
  bucket.is_behind = earliest and shown_us < (earliest - Timing.SLACK) * 1000
end

-- The store's clock as Redis has it, whatever the caller thinks.
function Bucket.shown(bucket)
  return math.floor(bucket.batch.time_us / 1000) + bucket.offset
end

-- Also reads the lock's record, or without a lock the counts of jobs, to save a command.
function Bucket.open(batch, first_key, key_count, on_lock, earliest, latest)
  local third = KEYS[first_key + (on_lock and Keys.RECORD or Keys.JOB_COUNTS)]
  local stored = redis.call('MGET', KEYS[first_key], KEYS[first_key + Keys.CANARY], third)
  local bucket, record = current, stored[1]
  local flags, _, history, evicted = 0, nil, nil, nil
  if record and string.byte(record) == Bucket.FORMAT then
    -- stylua: ignore
    _, bucket.fence, bucket.index_until, bucket.log_last, bucket.epoch, history, evicted,
      bucket.offset, flags = struct.unpack(BODY, record)
  else
    bucket.fence, bucket.index_until, bucket.log_last, bucket.epoch, bucket.offset = 0, 0, 0, nil, 0
  end
  bucket.batch, bucket.first_key, bucket.key_count = batch, first_key, key_count
  bucket.record, bucket.has_canary, bucket.also_read = record, stored[2], stored[3]
  bucket.paused, bucket.pause_summary, bucket.version =
    flags % 2 == 1, (flags - flags % 2) / 2, false
  bucket.replay, bucket.is_renewing, bucket.is_migrating = nil, nil, nil
  bucket.is_intact = (history == batch.history or not Rule.CheckWhoAnswers)
    and (evicted == batch.evicted or not Rule.NoticeEviction)
  Bucket.set_clock(bucket, earliest, latest)
  return bucket
end

-- Whether nothing can have been lost since the caller last checked in. The canary expires before
-- any key that is still in use, so while it lives Redis's clock has removed none of them.
function Bucket.is_as_seen(bucket, epoch, fence, offset)
  return epoch == bucket.epoch
    and bucket.is_intact
    and fence <= bucket.fence
    and offset == bucket.offset
    and (bucket.has_canary or not Rule.KeepACanary)
    and not bucket.is_behind
end

-- Reads the fields that only heartbeats use. From then on `save` writes every field.
function Bucket.open_fully(bucket)
  if bucket.epoch then
    bucket.history, bucket.evicted = select(6, struct.unpack(BODY, bucket.record))
    -- stylua: ignore
    bucket.version, bucket.floor, bucket.peak, bucket.canary_at, bucket.vouched, bucket.skew,
      bucket.tended, bucket.unseen, bucket.replicas, bucket.replicas_at =
      struct.unpack(TAIL, bucket.record, AFTER_BODY)
  else
    bucket.version, bucket.floor, bucket.peak, bucket.canary_at = 0, 0, bucket.offset, 0
    bucket.vouched, bucket.skew, bucket.tended, bucket.unseen = 0, 0, 0, 0
    bucket.replicas, bucket.replicas_at = 0, 0
  end
end

function Bucket.key(bucket, position)
  return KEYS[bucket.first_key + position]
end

function Bucket.save(bucket)
  if not bucket.batch.changed_bucket then
    return
  end
  local format, record = Bucket.FORMAT, bucket.record
  if bucket.version then
    -- stylua: ignore
    record = struct.pack(
      BODY, format, bucket.fence, bucket.index_until, bucket.log_last, bucket.epoch,
      bucket.history, bucket.evicted, bucket.offset,
      2 * bucket.pause_summary + (bucket.paused and 1 or 0)
    ) .. struct.pack(
      TAIL, bucket.version, bucket.floor, bucket.peak, bucket.canary_at, bucket.vouched,
      bucket.skew, bucket.tended, bucket.unseen, bucket.replicas, bucket.replicas_at
    )
  else
    local rest = string.sub(record, AFTER_HEAD)
    record = struct.pack(HEAD, format, bucket.fence, bucket.index_until, bucket.log_last, rest)
  end
  redis.call('SET', KEYS[bucket.first_key], record)
end

-- Has the record written when the operation ends.
function Bucket.changed(bucket)
  bucket.batch.changed_bucket = true
end

-- When Redis may remove a key whose contents end at this time, as a command's argument.
function Bucket.expiry(bucket, ends)
  return string.format('%d', ends + Timing.LINGER - bucket.offset)
end

-- Adds a lock to the index, and keeps the index until `ends`.
function Bucket.list(bucket, ends, name)
  local key = KEYS[bucket.first_key + Keys.INDEX]
  bucket.index_until, bucket.batch.changed_bucket = math.max(bucket.index_until, ends), true
  redis.call('ZADD', key, '0', name)
  redis.call('PEXPIREAT', key, Bucket.expiry(bucket, bucket.index_until))
end

-- Writes without changing anything, because WAIT covers only a connection's own writes.
function Bucket.touch(key)
  local record = redis.call('GET', key)
  if record then
    redis.call('SET', key, record)
  end
end

-- Fences and positions in the log come from this one counter. It follows the clock, so it also
-- rises above what a server that is gone has given out.
function Bucket.next_fence(bucket)
  bucket.fence, bucket.batch.changed_bucket = math.max(bucket.fence + 1, bucket.now_us), true
  return bucket.fence
end

return Bucket
