-- A bucket's record: its stamp, its last fence, and the time when its index may go.
local Keys = require('lib/keys')

local Bucket = {}

local RECORD = '>c31dI6'
-- Format, birth, last possible loss, the Redis process, its last promotion.
local STAMP, FORMAT = '>BdI6c8c8', 1

-- Also reads the record of the operation's lock, if it has one, to save a command.
function Bucket.open(batch, first_key, key_count, on_lock)
  local key = KEYS[first_key]
  local stored = redis.call('MGET', key, on_lock and KEYS[first_key + Keys.RECORD] or key)
  local stamp, fence, index_until = nil, 0, 0
  if stored[1] and string.byte(stored[1]) == FORMAT then
    stamp, fence, index_until = struct.unpack(RECORD, stored[1])
  end
  return {
    batch = batch,
    first_key = first_key,
    key_count = key_count,
    record = stored[1],
    lock_record = stored[2],
    stamp = stamp,
    fence = fence,
    index_until = index_until,
  }
end

function Bucket.key(bucket, position)
  return KEYS[bucket.first_key + position]
end

function Bucket.save(bucket)
  local record = struct.pack(RECORD, bucket.stamp, bucket.fence, bucket.index_until)
  if record ~= bucket.record then
    redis.call('SET', KEYS[bucket.first_key], record)
  end
end

-- Writes without changing anything, because WAIT covers only a connection's own writes.
function Bucket.touch(key)
  local record = redis.call('GET', key)
  if record then
    redis.call('SET', key, record)
  end
end

-- The counter covers a clock that stepped back, and the clock covers a lost counter.
function Bucket.next_fence(bucket)
  bucket.fence = math.max(bucket.fence + 1, bucket.batch.now_us)
  return bucket.fence
end

function Bucket.read_stamp(stamp)
  local _, born, lost_at, process, promotion = struct.unpack(STAMP, stamp)
  return { born = born, lost_at = lost_at, process = process, promotion = promotion }
end

function Bucket.pack_stamp(stamp)
  return struct.pack(STAMP, FORMAT, stamp.born, stamp.lost_at, stamp.process, stamp.promotion)
end

-- How much longer new grants pause.
function Bucket.paused_for(bucket)
  local batch, _, _, lost_at = bucket.batch, struct.unpack('>BdI6', bucket.stamp)
  if batch.grace == 0 or lost_at == 0 then
    return 0
  end
  return math.max(lost_at + 1 + batch.grace - batch.now, 0)
end

return Bucket
