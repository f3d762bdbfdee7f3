-- A bucket's index of what ends next. No key has an expiry, so the sweep removes things by this.
-- An entry is a lock's name, and for anything but its leases and line, a suffix. Jobs have an index
-- of their own.
local Number = require('lib/number')

local Ends = { LOCK = '', MARKS = '\0d', RUNS = '\0r', HOSTS = '\0a' }

-- Notes when a part of the lock next has something that ends. With no time, it has nothing left.
function Ends.set(lock, part, time)
  local key = KEYS[lock.bucket.first_key + Keys.ENDS]
  if time then
    redis.call('ZADD', key, Number.text(time), lock.name .. part)
  else
    redis.call('ZREM', key, lock.name .. part)
  end
end

-- Moves the part's entry earlier if need be. It is for parts whose first end is costly to find.
function Ends.no_later(lock, part, time)
  local key = KEYS[lock.bucket.first_key + Keys.ENDS]
  redis.call('ZADD', key, 'LT', Number.text(time), lock.name .. part)
end

-- Returns some entries whose time has come.
function Ends.due(bucket, count)
  local key, now = KEYS[bucket.first_key + Keys.ENDS], Number.text(bucket.now)
  return redis.call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', '0', Number.text(count))
end

return Ends
