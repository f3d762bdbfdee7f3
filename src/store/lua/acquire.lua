-- Grants a lease, or refuses and keeps the caller's place in line.
--
-- ARGV[3] token hash, ARGV[4] packed numbers (below), ARGV[5] owner, ARGV[6] once ID
--   stay     how long a refused caller keeps its place; 0 gives it up
--   request  tells apart the requests that share a token
--   waits    1 if this request will try again
--   joined   1 if an earlier try of this request was put in line
-- Replies: granted, lost, mismatch, done, recovering, queued, held
local id, owner, once = ARGV[3], ARGV[5], ARGV[6]
local ttl, min_hold, remember, seats, grace, stay, request, waits, joined =
  unpacked('>ddddddddd', ARGV[4])

local held = lease_of(id)
if held then
  local same = held.owner == owner and held.seats == seats and held.once == once
  return commit(same and extend(held, ttl) or { 'mismatch' })
end

local taken_by = place_of(id)
if taken_by == CANCELLED then
  if joined == 1 then
    return commit({ 'lost' })
  end
  leave(id)
  taken_by = nil
end

local mark = once ~= '' and mark_of(once)
if mark then
  if taken_by then
    leave(id)
  end
  return commit(mark)
end

local _, _, lost_at = unpacked(STAMP, found[1])
local paused = grace > 0 and lost_at > 0 and lost_at + 1 + grace - now or 0
local blocked = blocked_for(seats)
local first = head()

if paused <= 0 and blocked == 0 and (not first or first == id) then
  if taken_by then
    leave(id)
  end
  -- The counter covers a clock that stepped back, and the clock covers a lost counter.
  local _, last_fence = unpacked(BUCKET, found[1])
  new_fence, holders_changed = max(last_fence + 1, now_us), true
  local lease = {
    id = id, state = ACTIVE, claims = 1, fence = new_fence, granted = now, ends = now + 1 + ttl,
    ttl = ttl, min_hold = min_hold, remember = remember, seats = seats, owner = owner, once = once,
  }
  keep(lease)
  if seats > 0 then
    call('ZADD', KEYS[HOLDERS + 2], int(new_fence), id)
  end
  return commit(granted(lease))
end

-- Of two requests with one token, only the newer decides about the place.
if joined == 0 or not taken_by or taken_by == request or taken_by == PARKED then
  if stay > 0 then
    if not taken_by then
      call('ZADD', KEYS[LINE + 2], int(score_at(KEYS[LINE + 2], '-1') + 1), id)
    end
    set_place(id, waits == 1 and request or PARKED, seats, owner, stay)
  elseif taken_by then
    leave(id)
  end
end

if waits == 1 then
  -- Only the head needs a timer: the others are told when they become the head.
  return commit({ 'queued', (not first or first == id) and max(paused, blocked) or -1 })
elseif paused > 0 then
  return commit({ 'recovering', paused })
end
return commit({ 'held', blocked, view() })
