-- Replies: done, unknown, paused
local Lock = require('lib/lock')
local Marks = require('lib/marks')

return function(lock, args)
  local mark = Marks.find(lock, args.once)
  return mark and { done = mark } or Lock.absent(lock, 'unknown')
end
