-- The ownership check: the lease that this token holds, if any.
local function lease_of(id)
  if sole then
    return sole.id == id and sole.state ~= MIN_HOLD and sole or nil
  end
  local entry = shared_until > 0 and call('HGET', KEYS[HOLDERS], id)
  return entry and decode(entry, 1) or nil
end

local function keep(lease)
  if lease.seats == 0 then
    sole, dirty = lease, true
  else
    put(HOLDERS, lease.id, encode(lease), lease.ends)
    shared_until, shared_dirty = max(shared_until, lease.ends), true
  end
end

local function drop(lease)
  if lease.seats == 0 then
    sole, dirty = nil, true
  else
    remove(HOLDERS, lease.id)
    shared_dirty = true
  end
  holders_changed = true
end

-- How long the present holders keep out a request with these seats; 0 if they admit it.
local function blocked_for(seats)
  if sole then
    return sole.ends - now
  end
  local count = shared_until > 0 and call('ZCARD', KEYS[HOLDERS + 1]) or 0
  local must_end = seats == 0 and count or count - seats + 1
  return must_end > 0 and score_at(KEYS[HOLDERS + 1], int(must_end - 1)) - now or 0
end
