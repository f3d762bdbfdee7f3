-- The number of holders, and the version. Fences only grow, so the newest fence and the number
-- of holders identify the set.
local function version()
  local holding, newest = 0, 0
  if sole then
    holding, newest = 1, sole.fence
  elseif shared_until > 0 then
    holding, newest = call('ZCARD', KEYS[HOLDERS + 2]), score_at(KEYS[HOLDERS + 2], '-1')
  end
  return holding, int(newest) .. '-' .. int(holding)
end

local function status()
  local holders, waiting = view()
  local holding, current = version()
  local upcoming = waiting > 0 and call('ZRANGE', KEYS[LINE + 2], '0', '9') or {}
  for i, id in ipairs(upcoming) do
    local _, seats, owner = place_of(id)
    upcoming[i] = { owner, seats }
  end
  local first_end = sole and sole.ends or holding > 0 and score_at(KEYS[HOLDERS + 1], '0') or now
  return { 'status', holding, holders, waiting, upcoming, current, first_end - now }
end

-- Has changes of holders published for this long.
local function watch(stay)
  if stay > 0 then
    watched_until, dirty = now + stay, true
  end
end
