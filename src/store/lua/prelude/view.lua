-- The first hundred holders, oldest grant first, and the length of the line.
local function view()
  local leases = { sole }
  if shared_until > 0 then
    for i, id in ipairs(call('ZRANGE', KEYS[HOLDERS + 2], '0', '99')) do
      leases[i] = lease_of(id)
    end
  end
  for i, lease in ipairs(leases) do
    leases[i] = {
      lease.owner, lease.fence, lease.seats, lease.state, lease.once,
      lease.granted, lease.ends, lease.ends - now - 1,
    }
  end
  return leases, line_until > 0 and call('ZCARD', KEYS[LINE + 2]) or 0
end
