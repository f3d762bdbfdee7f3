-- The line of waiters. A place belongs to a token, and names the request that last took it.
local ExpiringSet = require('lib/expiring_set')
local Holders = require('lib/holders')
local Number = require('lib/number')
local Wake = require('lib/wake')

-- A place can hold one of these in place of a request's number. PARKED is for the time between two
-- polls. CANCELLED follows a release: the place has left the line, and stays only so that its open
-- request learns of that.
local Line = { PARKED = 0, CANCELLED = -1 }

local PLACE = '>dI4Hc0'
-- If the head must wait longer than this, it gets no wake-up. Its server's next refresh tells it.
local SOON = 3000
-- Once the lock is free, a waiting request has this long to take it before it loses its place.
local TURN = 5000

function Line.place_of(lock, token)
  local entry = lock.line_until > 0 and ExpiringSet.get(lock, Keys.LINE, token)
  if entry then
    local request, max_holders, owner = struct.unpack(PLACE, entry)
    return { request = request, max_holders = max_holders, owner = owner }
  end
end

-- Starts the line afresh if one of its keys was evicted. Its waiters join it again.
function Line.mend(lock)
  local head = lock.bucket.batch.evicted > 0 and Line.head(lock)
  if head then
    local ends = redis.call('ZMSCORE', ExpiringSet.key(lock, Keys.LINE, ExpiringSet.ENDS), head)[1]
    if not (ends and Line.place_of(lock, head)) then
      for part = 0, ExpiringSet.RANKS do
        redis.call('DEL', ExpiringSet.key(lock, Keys.LINE, part))
      end
    end
  end
end

-- The first tokens in line.
function Line.first(lock, count)
  return lock.line_until > 0 and ExpiringSet.range(lock, Keys.LINE, '0', tostring(count - 1)) or {}
end

function Line.head(lock)
  return Line.first(lock, 1)[1]
end

function Line.length(lock)
  return lock.line_until > 0 and ExpiringSet.count(lock, Keys.LINE, ExpiringSet.RANKS) or 0
end

-- Writes a place, which then stays for this long. It keeps the rank that it has.
function Line.keep(lock, token, place, length)
  local entry = struct.pack(PLACE, place.request, place.max_holders, #place.owner, place.owner)
  ExpiringSet.put(lock, Keys.LINE, token, entry, lock.start + length)
  lock.line_until = math.max(lock.line_until, lock.start + length)
  lock.line_changed = true
end

function Line.join(lock, token, place, length)
  ExpiringSet.rank(
    lock,
    Keys.LINE,
    token,
    ExpiringSet.score_at(lock, Keys.LINE, ExpiringSet.RANKS, -1) + 1
  )
  Line.keep(lock, token, place, length)
end

function Line.leave(lock, token)
  lock.head_changed = lock.head_changed or lock.holders_changed or Line.head(lock) == token
  ExpiringSet.remove(lock, Keys.LINE, token)
  lock.line_changed = true
end

-- Returns the head's token, how long the holders keep it out, and its place.
function Line.next_turn(lock)
  local head = Line.head(lock)
  if head then
    local place = Line.place_of(lock, head)
    return head, Holders.blocked_for(lock, place.max_holders), place
  end
end

-- Tells the head when to try. Nothing is granted on its behalf, because its server may be dead.
function Line.wake_head(lock)
  if lock.exclusive and lock.exclusive.ends - lock.now > SOON then
    return
  end
  local head, blocked, place = Line.next_turn(lock)
  if not head then
    return
  end
  if blocked == 0 and place.request ~= Line.PARKED and lock.line_until > lock.start + TURN then
    local ends = Number.text(lock.start + TURN)
    redis.call('ZADD', ExpiringSet.key(lock, Keys.LINE, ExpiringSet.ENDS), 'LT', ends, head)
  end
  Wake.turn(lock, head, blocked)
end

return Line
