-- Replies: granted, lost
local Holders = require('lib/holders')

return function(lock, args)
  local lease = Holders.find(lock, args.token)
  return lease and Holders.extend(lock, lease, args.ttl or lease.ttl) or 'lost'
end
