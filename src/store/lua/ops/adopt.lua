-- Logs a lock's leases from a fence on, so that every server copies them. A server that stops does
-- this for its short ones.
local Holders = require('lib/holders')

local AT_ONCE = 200

return function(lock, args)
  local leases = Holders.between(lock, args.from, 2 ^ 53, AT_ONCE)
  for _, lease in ipairs(leases) do
    Holders.save(lock, lease, true)
  end
  lock.bucket.batch.work = lock.bucket.batch.work + #leases
  return #leases == AT_ONCE and { [Adopted.More] = leases[AT_ONCE].fence + 1 } or Adopted.All
end
