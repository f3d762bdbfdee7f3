-- Withdraws one claim on a lease that replicas did not confirm. The lease goes with its last
-- claim, so one that a retry or a renewal may have reported stays.
--
-- ARGV[3] token hash, ARGV[4] fence
-- Reply: ok
local lease = lease_of(ARGV[3])
if lease and lease.fence == tonumber(ARGV[4]) and lease.claims < 255 then
  lease.claims = lease.claims - 1
  if lease.claims == 0 then
    drop(lease)
  else
    keep(lease)
  end
end
return commit({ 'ok' })
