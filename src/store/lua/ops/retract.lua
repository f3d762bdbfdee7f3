-- Withdraws one report of a lease, because replicas did not confirm it or a request for several
-- locks gave up. The lease is removed with its last report, so it stays if another try may have
-- reported it. With `stays`, it is left to run out, unless the request's next poll takes it up
-- again.
local Holders = require('lib/holders')
local Lease = require('lib/lease')

return function(lock, args)
  local lease = Holders.find(lock, args.token)
  if lease and lease.fence == args.fence and lease.reports < Lease.MANY_REPORTS then
    lease.reports = math.max(lease.reports - 1, 0)
    local write = lease.reports == 0 and not args.stays and Holders.take_back or Holders.save
    write(lock, lease)
  end
  return Done.Ok
end
