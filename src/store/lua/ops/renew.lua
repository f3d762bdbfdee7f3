-- Replies: granted, lost, paused
local Holders = require('lib/holders')
local Lock = require('lib/lock')

return function(lock, args)
  local lease = Holders.find(lock, args.token)
  if not lease then
    return Lock.absent(lock, 'lost')
  end
  return Holders.extend(lock, lease, args.ttl or lease.ttl, args.note, args.unreported)
end
