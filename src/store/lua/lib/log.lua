-- A bucket's log: the latest change of each thing that servers copy, by position. Reading it from
-- the start makes a copy, and reading on keeps that true.
--
-- An entry goes when its thing has ended and every running server has had the grace to read it.
-- `floor` is the highest position that has gone. A server that has not read so far copies afresh.
local Bucket = require('lib/bucket')
local Number = require('lib/number')

local Log = {}

local AT_ONCE = 250

-- `ends` is 0 for an ending.
function Log.put(bucket, position, key, value, ends)
  local kept_until = math.max(ends, bucket.start + bucket.batch.grace + Timing.FRESH)
  redis.call('HSET', Bucket.key(bucket, Keys.LOG_VALUES), key, value)
  redis.call('ZADD', Bucket.key(bucket, Keys.LOG), Number.text(position), key)
  redis.call('ZADD', Bucket.key(bucket, Keys.LOG_ENDS), Number.text(kept_until), key)
  if position > bucket.log_last then
    bucket.log_last = position
    Bucket.changed(bucket)
  end
end

function Log.position_of(bucket, key)
  return tonumber(redis.call('ZMSCORE', Bucket.key(bucket, Keys.LOG), key)[1] or nil)
end

function Log.value_of(bucket, key)
  return redis.call('HGET', Bucket.key(bucket, Keys.LOG_VALUES), key)
end

function Log.length(bucket)
  return redis.call('ZCARD', Bucket.key(bucket, Keys.LOG))
end

-- Some keys after a position, each followed by its own, and whether more may follow.
function Log.after(bucket, position)
  -- stylua: ignore
  local found = redis.call(
    'ZRANGE', Bucket.key(bucket, Keys.LOG), Number.text(position + 1), '+inf', 'BYSCORE',
    'LIMIT', '0', Number.text(AT_ONCE), 'WITHSCORES'
  )
  bucket.batch.work = bucket.batch.work + #found / 4
  return found, #found == 2 * AT_ONCE
end

-- Drops some entries whose time has come. True if more may be left.
function Log.trim(bucket)
  local log, ends = Bucket.key(bucket, Keys.LOG), Bucket.key(bucket, Keys.LOG_ENDS)
  local now, limit = Number.text(bucket.now), Number.text(AT_ONCE)
  local keys = redis.call('ZRANGE', ends, '-inf', now, 'BYSCORE', 'LIMIT', '0', limit)
  if #keys == 0 then
    return false
  end
  for _, position in ipairs(redis.call('ZMSCORE', log, unpack(keys))) do
    bucket.floor = math.max(bucket.floor, tonumber(position or 0))
  end
  redis.call('HDEL', Bucket.key(bucket, Keys.LOG_VALUES), unpack(keys))
  redis.call('ZREM', log, unpack(keys))
  redis.call('ZREM', ends, unpack(keys))
  Bucket.changed(bucket)
  bucket.batch.work = bucket.batch.work + #keys / 2
  return #keys == AT_ONCE
end

return Log
