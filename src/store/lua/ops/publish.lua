-- Sends a message to the other servers.
local Wake = require('lib/wake')

return function(_, args)
  Wake.publish(args.message)
  return Done.Ok
end
