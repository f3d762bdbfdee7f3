-- A place is the request that last took it, its seats and its owner. Between two polls it is
-- PARKED. A CANCELLED one has no rank, and stays only to tell its open request.
local PLACE, PARKED, CANCELLED = '>dI4Hc0', 0, -1

local function place_of(id)
  local entry = line_until > 0 and call('HGET', KEYS[LINE], id)
  if entry then
    return unpacked(PLACE, entry)
  end
end

local function head()
  return line_until > 0 and call('ZRANGE', KEYS[LINE + 2], '0', '0')[1] or nil
end

local function set_place(id, request, seats, owner, stay)
  put(LINE, id, pack(PLACE, request, seats, #owner, owner), now + stay)
  line_until, line_dirty, line_grew = max(line_until, now + stay), true, true
end

local function leave(id)
  head_changed = head_changed or holders_changed or head() == id
  remove(LINE, id)
  line_dirty = true
end
