-- Reply: the status
local Lock = require('lib/lock')
local View = require('lib/view')

return function(lock, args)
  Lock.watch(lock, args.watch)
  return View.status(lock)
end
