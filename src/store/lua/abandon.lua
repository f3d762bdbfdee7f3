-- Cleans up after a request that will never be answered with a lease.
--
-- ARGV[3] token hash, ARGV[4] request, ARGV[5] how long its place stays
-- ARGV[6] '1' if no client knows the token, so that its lease must go too
-- Reply: ok
local id, stay = ARGV[3], tonumber(ARGV[5])

local taken_by, seats, owner = place_of(id)
if taken_by == tonumber(ARGV[4]) then
  if stay > 0 then
    set_place(id, PARKED, seats, owner, stay)
  else
    leave(id)
  end
end

local lease = ARGV[6] == '1' and lease_of(id)
if lease then
  drop(lease)
end
return commit({ 'ok' })
