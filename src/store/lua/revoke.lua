-- ARGV[3] fence, or 0 for every holder; ARGV[4] '1' to free the lock now
-- Replies: status, no_such_fence
local fence = tonumber(ARGV[3])

local leases = {}
if sole then
  leases[1] = (fence == 0 or sole.fence == fence) and sole or nil
elseif shared_until > 0 then
  local highest = fence == 0 and '+inf' or ARGV[3]
  for i, id in ipairs(call('ZRANGE', KEYS[HOLDERS + 2], ARGV[3], highest, 'BYSCORE')) do
    leases[i] = lease_of(id)
  end
end
if fence > 0 and #leases == 0 then
  return commit({ 'no_such_fence' })
end

for _, lease in ipairs(leases) do
  if ARGV[4] == '1' then
    drop(lease)
  elseif lease.state == ACTIVE then
    lease.state = REVOKED
    keep(lease)
  end
end
return commit(status())
