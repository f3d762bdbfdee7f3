-- `now` is rounded down, so lengths count from the next millisecond: a lease is never short.
local function granted(lease)
  return { 'granted', lease.fence, lease.owner, lease.seats, lease.ends - now - 1, lease.ends }
end

local function extend(lease, ttl)
  if lease.state == REVOKED then
    return { 'lost' }
  end
  lease.ends = max(lease.ends, now + 1 + ttl)
  lease.claims = math.min(lease.claims + 1, 255)
  keep(lease)
  return granted(lease)
end
