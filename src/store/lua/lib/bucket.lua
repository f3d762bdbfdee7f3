-- A bucket's record. docs/storage.md names the fields, and lib/clock explains the times.

local Bucket = { FORMAT = 3 }

-- HEAD is what any operation may change, BODY what every operation reads, and TAIL what only
-- heartbeats use.
local HEAD, BODY, TAIL = '>BdI6dI6c0', '>BdI6dI6dc16ddB', '>dddI6BBI6dHc0'
local AFTER_HEAD, AFTER_BODY = 30, 71
Bucket.BODY, Bucket.ALL_FIELDS = BODY, BODY .. string.sub(TAIL, 2)

-- All the operations of a call reuse this table, because making a new one is much of their cost.
-- stylua: ignore
local current = {
  batch = false, first_key = 0, key_count = 0, record = false, also_read = false, fence = 0,
  position = 0, tag = 0, epoch = 0, is_intact = false, offset = 0, stage = 0, recovering = false,
  pause_summary = 0, now = 0, start = 0, version = false,
}

-- To save a command, this also reads the lock's record, or the counts of jobs if there is no lock.
function Bucket.open(batch, first_key, key_count, on_lock)
  local second = KEYS[first_key + (on_lock and Keys.RECORD or Keys.JOB_COUNTS)]
  local stored = redis.call('MGET', KEYS[first_key], second)
  local bucket, record = current, stored[1]
  local flags, _, history, evicted = 0, nil, nil, nil
  if record and string.byte(record) == Bucket.FORMAT then
    -- stylua: ignore
    _, bucket.fence, bucket.now, bucket.position, bucket.tag, bucket.epoch, history, evicted,
      bucket.offset, flags = struct.unpack(BODY, record)
  else
    bucket.fence, bucket.now, bucket.position, bucket.tag, bucket.offset = 0, 0, 0, 0, 0
    bucket.epoch = nil
  end
  bucket.batch, bucket.first_key, bucket.key_count = batch, first_key, key_count
  bucket.record, bucket.also_read, bucket.start = record, stored[2], bucket.now
  bucket.stage, bucket.pause_summary = flags % 4, (flags - flags % 4) / 4
  bucket.recovering, bucket.version = bucket.stage > Stage.Serving, false
  bucket.muted, bucket.owed, bucket.appended, batch.bucket = nil, nil, nil, bucket
  bucket.is_intact = (history == batch.history or not Rule.CheckWhoAnswers)
    and (evicted == batch.evicted or not Rule.NoticeEviction)
  return bucket
end

-- Whether nothing can have been lost since the caller last checked in.
function Bucket.is_as_seen(bucket, epoch, fence)
  return epoch == bucket.epoch and bucket.is_intact and fence <= bucket.fence
end

-- Reads the fields that only heartbeats use. From then on `save` writes every field.
function Bucket.open_fully(bucket)
  if bucket.version then
    return
  elseif bucket.epoch then
    bucket.history, bucket.evicted = select(7, struct.unpack(BODY, bucket.record))
    -- stylua: ignore
    bucket.version, bucket.floor, bucket.lost, bucket.tended, bucket.unseen, bucket.replicas,
      bucket.replicas_at, bucket.barrier, bucket.in_sync =
      struct.unpack(TAIL, bucket.record, AFTER_BODY)
  else
    bucket.version, bucket.floor, bucket.lost, bucket.tended, bucket.unseen = 0, 0, 0, 0, 0
    bucket.replicas, bucket.replicas_at, bucket.barrier, bucket.in_sync = 0, 0, 0, ''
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
      BODY, format, bucket.fence, bucket.now, bucket.position, bucket.tag, bucket.epoch,
      bucket.history, bucket.evicted, bucket.offset, 4 * bucket.pause_summary + bucket.stage
    ) .. struct.pack(
      TAIL, bucket.version, bucket.floor, bucket.lost, bucket.tended, bucket.unseen,
      bucket.replicas, bucket.replicas_at, bucket.barrier, #bucket.in_sync, bucket.in_sync
    )
  else
    local rest = string.sub(record, AFTER_HEAD)
    record = struct.pack(HEAD, format, bucket.fence, bucket.now, bucket.position, bucket.tag, rest)
  end
  redis.call('SET', KEYS[bucket.first_key], record)
end

function Bucket.set_stage(bucket, stage)
  bucket.stage, bucket.recovering, bucket.batch.changed_bucket = stage, stage > Stage.Serving, true
end

-- Marks the record to be written when the operation ends.
function Bucket.changed(bucket)
  bucket.batch.changed_bucket = true
end

-- Writes without changing anything, because WAIT covers only a connection's own writes.
function Bucket.touch(key)
  local record = redis.call('GET', key)
  if record then
    redis.call('SET', key, record)
  end
end

function Bucket.next_fence(bucket)
  bucket.fence, bucket.batch.changed_bucket = bucket.fence + 1, true
  return bucket.fence
end

return Bucket
