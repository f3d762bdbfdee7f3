-- A bucket's log: the latest change of each lasting thing, in the order of their positions. Reading
-- it from the start makes a copy, and reading on keeps that true. protocol/change.rs has the bytes.
--
-- An entry goes when its thing has ended and every running server has had the grace to read it.
-- `floor` is the highest position that has gone.
local Bucket = require('lib/bucket')
local Members = require('lib/members')
local Number = require('lib/number')
local Vector = require('lib/vector')

local Log = {}

local CHANGE, VALUE, RECORD_AT = '>BHc0Hc0', '>BI6ddI6', 30
local AT_ONCE = 250
-- The tags of this many of the last positions are kept, in the hash of values.
local TAGS = Limit.TAGS

local function decode(key, value)
  local flags, epoch, position, fence, ends = struct.unpack(VALUE, value)
  return {
    key = key,
    ended = flags % 2 == 1,
    shadows = flags >= 2,
    epoch = epoch,
    position = position,
    fence = fence,
    ends = ends,
    record = string.sub(value, RECORD_AT),
  }
end

local function encode(entry)
  local flags = (entry.ended and 1 or 0) + (entry.shadows and 2 or 0)
  return struct.pack(VALUE, flags, entry.epoch, entry.position, entry.fence, entry.ends)
    .. entry.record
end

local function pack(reach, key, value)
  return struct.pack(CHANGE, reach, #key, key, #value, value)
end

function Log.pack(reach, entry)
  return pack(reach, entry.key, encode(entry))
end

function Log.unpack(packed)
  local _, key, value = struct.unpack(CHANGE, packed)
  return decode(key, value)
end

function Log.read(bucket, key)
  local value = redis.call('HGET', Bucket.key(bucket, Keys.LOG_VALUES), key)
  return value and decode(key, value)
end

-- Redis's version vector.
function Log.seen(bucket)
  local seen = Vector.unpack(Members.load(bucket).seen)
  seen[bucket.epoch] = bucket.position
  return seen
end

function Log.covers(bucket, dot)
  return dot.epoch == bucket.epoch or Vector.has_seen(Log.seen(bucket), dot)
end

local function tag_field(position)
  return '\255' .. string.char(position % TAGS)
end

-- Takes the next position. Each has the random tag of its call, so that a server can tell whether
-- the position that it has read is still the same one.
local function advance(bucket)
  bucket.appended = bucket.appended or { position = bucket.position, tag = bucket.tag }
  bucket.position, bucket.tag = bucket.position + 1, bucket.batch.nonce
  Bucket.next_fence(bucket)
  return tag_field(bucket.position), Number.text(bucket.tag)
end

function Log.has_tag(bucket, position, tag)
  local key = Bucket.key(bucket, Keys.LOG_VALUES)
  return position <= bucket.position - TAGS
    or position <= bucket.position
      and tonumber(redis.call('HGET', key, tag_field(position))) == tag
end

local function kept_until(bucket, entry)
  local is_needed = entry.shadows or not entry.ended
  local least = bucket.start + bucket.batch.grace + Timing.FRESH
  return Number.text(math.max(is_needed and entry.ends or 0, least))
end

-- Stores entries under the dots that they have.
function Log.put_all(bucket, entries)
  local values, positions, ends = {}, {}, {}
  for i, entry in ipairs(entries) do
    values[2 * i - 1], values[2 * i] = entry.key, encode(entry)
    positions[2 * i - 1], positions[2 * i] = Number.text(entry.position), entry.key
    ends[2 * i - 1], ends[2 * i] = kept_until(bucket, entry), entry.key
  end
  if #entries > 0 then
    redis.call('HSET', Bucket.key(bucket, Keys.LOG_VALUES), unpack(values))
    redis.call('ZADD', Bucket.key(bucket, Keys.LOG), unpack(positions))
    redis.call('ZADD', Bucket.key(bucket, Keys.LOG_ENDS), unpack(ends))
  end
end

function Log.remove(bucket, ...)
  redis.call('HDEL', Bucket.key(bucket, Keys.LOG_VALUES), ...)
  redis.call('ZREM', Bucket.key(bucket, Keys.LOG), ...)
  redis.call('ZREM', Bucket.key(bucket, Keys.LOG_ENDS), ...)
end

-- Gives a change a new dot, and stores it. If it replaces a version that the vector does not cover,
-- some copy may offer that old version again. The change is then marked as one that `shadows`, and
-- its ending is kept for as long as the old version could last.
function Log.append(bucket, reach, entry)
  local old, key = Log.read(bucket, entry.key), entry.key
  entry.shadows = old and (old.shadows or not Log.covers(bucket, old))
  entry.ends = entry.ended and entry.shadows and math.max(entry.ends, old.ends) or entry.ends
  local field, tag = advance(bucket)
  entry.epoch, entry.position = bucket.epoch, bucket.position
  local value = encode(entry)
  redis.call('HSET', Bucket.key(bucket, Keys.LOG_VALUES), key, value, field, tag)
  redis.call('ZADD', Bucket.key(bucket, Keys.LOG), Number.text(entry.position), key)
  redis.call('ZADD', Bucket.key(bucket, Keys.LOG_ENDS), kept_until(bucket, entry), key)
  bucket.appended[#bucket.appended + 1] = pack(reach, key, value)
end

-- Takes a position that has no entry. A server can get past it only by reading the log and its
-- vector. Every reply that reveals something lasting waits until the servers in sync have done so.
function Log.raise_barrier(bucket)
  redis.call('HSET', Bucket.key(bucket, Keys.LOG_VALUES), advance(bucket))
  bucket.barrier = bucket.position
end

-- Moves the position up to the fence, which a recovery raises above those of earlier epochs. So the
-- later of two versions has the higher position, even if Redis's clock has gone back between them.
function Log.skip_to_fence(bucket)
  bucket.position = bucket.fence
  Log.raise_barrier(bucket)
end

-- Packs what the operation has appended, for the other servers. protocol/message.rs reads it.
function Log.segment(bucket, number)
  local from, changes = bucket.appended, table.concat(bucket.appended)
  -- stylua: ignore
  return struct.pack(
    '>BI6dI6dI6dI4c0', number, bucket.epoch, from.position, from.tag, bucket.position, bucket.tag,
    bucket.offset, #changes, changes
  )
end

-- Some changes after a position, and the position to go on after if more may follow.
function Log.page(bucket, position, with_records)
  -- stylua: ignore
  local found = redis.call(
    'ZRANGE', Bucket.key(bucket, Keys.LOG), Number.text(position + 1), '+inf', 'BYSCORE',
    'LIMIT', '0', Number.text(AT_ONCE), 'WITHSCORES'
  )
  local values, changes = Bucket.key(bucket, Keys.LOG_VALUES), {}
  for i = 1, #found, 2 do
    local value = redis.call('HGET', values, found[i])
    value = value and string.sub(value, 1, with_records and -1 or RECORD_AT - 1)
    changes[#changes + 1] = value and pack(Reach.Log, found[i], value) or nil
  end
  bucket.batch.work = bucket.batch.work + #found / 4
  -- Changes of two epochs can share a position, so the last one is read again.
  return table.concat(changes), #found == 2 * AT_ONCE and found[#found] - 1 or nil
end

-- Drops some entries whose time has come. True if more may be left.
function Log.trim(bucket)
  local log, ends = Bucket.key(bucket, Keys.LOG), Bucket.key(bucket, Keys.LOG_ENDS)
  local now, limit = Number.text(bucket.now), Number.text(AT_ONCE)
  local keys = redis.call('ZRANGE', ends, '-inf', now, 'BYSCORE', 'LIMIT', '0', limit)
  if #keys == 0 then
    return false
  end
  for _, score in ipairs(redis.call('ZMSCORE', log, unpack(keys))) do
    local position = tonumber(score or 0)
    bucket.floor = position <= bucket.position and math.max(bucket.floor, position) or bucket.floor
  end
  Log.remove(bucket, unpack(keys))
  Bucket.changed(bucket)
  bucket.batch.work = bucket.batch.work + #keys / 2
  return #keys == AT_ONCE
end

return Log
