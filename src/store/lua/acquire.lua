-- Grants a lease, or refuses and keeps the caller's place in line. `claim` reads the arguments.
--
-- Replies: granted, lost, mismatch, done, recovering, queued, held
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

local blocked = blocked_for(seats)
local first = head()

if paused <= 0 and blocked == 0 and (not first or first == id) then
  new_fence, holders_changed = next_fence, true
  if taken_by then
    leave(id)
  end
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
