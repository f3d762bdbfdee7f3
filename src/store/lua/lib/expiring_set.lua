-- A set of entries that each have an end, with O(log n) operations. It uses consecutive keys: a
-- hash of the entries, a sorted set of their ends, and a sorted set of their ranks. Done marks have
-- no ranks.
local Number = require('lib/number')

local ExpiringSet = { ENDS = 1, RANKS = 2 }

local PRUNE_AT_ONCE = 250

local function key_count(set)
  return set == Keys.MARKS and 2 or 3
end

function ExpiringSet.key(lock, set, part)
  return KEYS[lock.bucket.first_key + set + part]
end

function ExpiringSet.get(lock, set, id)
  return redis.call('HGET', ExpiringSet.key(lock, set, 0), id)
end

function ExpiringSet.put(lock, set, id, entry, ends)
  redis.call('HSET', ExpiringSet.key(lock, set, 0), id, entry)
  redis.call('ZADD', ExpiringSet.key(lock, set, ExpiringSet.ENDS), Number.text(ends), id)
end

function ExpiringSet.rank(lock, set, id, rank)
  redis.call('ZADD', ExpiringSet.key(lock, set, ExpiringSet.RANKS), Number.text(rank), id)
end

function ExpiringSet.remove(lock, set, ...)
  redis.call('HDEL', ExpiringSet.key(lock, set, 0), ...)
  for part = 1, key_count(set) - 1 do
    redis.call('ZREM', ExpiringSet.key(lock, set, part), ...)
  end
end

function ExpiringSet.count(lock, set, part)
  return redis.call('ZCARD', ExpiringSet.key(lock, set, part))
end

-- IDs in order of rank. The arguments are those of ZRANGE.
function ExpiringSet.range(lock, set, ...)
  local ids, batch =
    redis.call('ZRANGE', ExpiringSet.key(lock, set, ExpiringSet.RANKS), ...), lock.bucket.batch
  -- Reading one ID is part of an operation's fixed cost.
  batch.work = batch.work + math.max(#ids - 1, 0)
  return ids
end

-- Returns the IDs that end at or after `from`, each followed by its end.
function ExpiringSet.by_end(lock, set, from, skip, count)
  local key = ExpiringSet.key(lock, set, ExpiringSet.ENDS)
  return redis.call(
    'ZRANGE',
    key,
    Number.text(from),
    '+inf',
    'BYSCORE',
    'LIMIT',
    Number.text(skip),
    Number.text(count),
    'WITHSCORES'
  )
end

-- The end or rank at a position, or 0.
function ExpiringSet.score_at(lock, set, part, position)
  local at = Number.text(position)
  return tonumber(
    redis.call('ZRANGE', ExpiringSet.key(lock, set, part), at, at, 'WITHSCORES')[2] or 0
  )
end

-- Removes some ended entries. Returns whether it removed any, whether more may be left, and which.
function ExpiringSet.prune(lock, set)
  local ends, batch = ExpiringSet.key(lock, set, ExpiringSet.ENDS), lock.bucket.batch
  local ended = redis.call(
    'ZRANGE',
    ends,
    '-inf',
    Number.text(lock.now),
    'BYSCORE',
    'LIMIT',
    '0',
    Number.text(PRUNE_AT_ONCE)
  )
  if #ended > 0 then
    ExpiringSet.remove(lock, set, unpack(ended))
    batch.work = batch.work + #ended
  end
  return #ended > 0, #ended == PRUNE_AT_ONCE, ended
end

-- Returns nil if the set is empty.
function ExpiringSet.first_end(lock, set)
  local first = ExpiringSet.score_at(lock, set, ExpiringSet.ENDS, 0)
  return first > 0 and first or nil
end

-- Returns 0 if the set is empty.
function ExpiringSet.last_end(lock, set)
  return ExpiringSet.score_at(lock, set, ExpiringSet.ENDS, -1)
end

return ExpiringSet
