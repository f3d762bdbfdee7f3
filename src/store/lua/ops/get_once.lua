-- Replies: done, unknown, paused
local Lock = require('lib/lock')
local Occasions = require('lib/occasions')

return function(lock, args)
  local mark = Occasions.done(lock, args.once)
  return mark and { done = mark } or Lock.absent(lock, 'unknown')
end
