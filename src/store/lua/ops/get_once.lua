-- Replies: done, unknown
local Marks = require('lib/marks')

return function(lock, args)
  local mark = Marks.find(lock, args.once)
  return mark and { done = mark } or 'unknown'
end
