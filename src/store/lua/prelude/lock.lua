-- KEYS[4..6] shared holders, KEYS[7..9] line, KEYS[10..11] done marks
--
-- Loads the lock and drops whatever has ended. `sole` is the exclusive lease.

-- `seats` is 0 for an exclusive lease, else the most holders that its request allowed.
-- `claims` counts the replies that may have told a client of it; see `retract`.
local function decode(entry, from)
  local id, state, claims, fence, granted, ends, ttl, min_hold, remember, seats, owner, once =
    unpacked(LEASE, entry, from)
  return {
    id = id, state = state, claims = claims, fence = fence, granted = granted, ends = ends,
    ttl = ttl, min_hold = min_hold, remember = remember, seats = seats, owner = owner, once = once,
  }
end

local function encode(lease)
  return pack(LEASE, lease.id, lease.state, lease.claims, lease.fence, lease.granted, lease.ends,
    lease.ttl, lease.min_hold, lease.remember, lease.seats,
    #lease.owner, lease.owner, #lease.once, lease.once)
end

local sole
local shared_until, line_until, watched_until = 0, 0, 0
if found[2] then
  local rest
  shared_until, line_until, watched_until, rest = unpacked(HEADER, found[2])
  sole = rest <= #found[2] and decode(found[2], rest) or nil
end
local listed = max(sole and sole.ends or 0, shared_until, line_until) > now

-- What `commit` must do: write the record, seal a roster, tell watchers, tell the head.
local dirty, shared_dirty, line_dirty, holders_changed, head_changed
local new_fence, line_grew

if sole and sole.ends <= now then
  sole, dirty, holders_changed = nil, true, true
end
while shared_until > 0 and prune(HOLDERS) > 0 do
  shared_dirty, holders_changed = true, true
end
while line_until > 0 and prune(LINE) > 0 do
  line_dirty, head_changed = true, true
end
