-- A roster is a set of entries that each end, with O(log n) operations. From its first key on it
-- has a hash of entries, a sorted set of ends and (but for done marks) a sorted set of ranks.
local HOLDERS, LINE, DONE = 4, 7, 10

local function put(roster, id, entry, ends)
  call('HSET', KEYS[roster], id, entry)
  call('ZADD', KEYS[roster + 1], int(ends), id)
end

local function remove(roster, ...)
  call('HDEL', KEYS[roster], ...)
  call('ZREM', KEYS[roster + 1], ...)
  if roster ~= DONE then
    call('ZREM', KEYS[roster + 2], ...)
  end
end

-- Removes a batch of ended entries, and returns how many.
local function prune(roster)
  local ended = call('ZRANGE', KEYS[roster + 1], '-inf', int(now), 'BYSCORE', 'LIMIT', '0', '500')
  if #ended > 0 then
    remove(roster, unpack(ended))
  end
  return #ended
end

-- The score at a position in a sorted set, or 0.
local function score_at(key, position)
  return tonumber(call('ZRANGE', key, position, position, 'WITHSCORES')[2] or 0)
end

-- Makes the keys expire with the last entry, and returns that time, or 0 if there is none.
-- `sealed` is the time that they already have, if that is known.
local function seal(roster, sealed)
  local last = score_at(KEYS[roster + 1], '-1')
  if last > 0 and last ~= sealed then
    local expiry = int(last)
    for key = roster, math.min(roster + 2, #KEYS) do
      call('PEXPIREAT', KEYS[key], expiry)
    end
  end
  return last
end
