-- Replies: granted, lost, paused
local Holders = require('lib/holders')
local Lock = require('lib/lock')

return function(lock, args)
  local lease = Holders.find(lock, args.token)
  return lease and Holders.extend(lock, lease, args.ttl or lease.ttl) or Lock.absent(lock, 'lost')
end
