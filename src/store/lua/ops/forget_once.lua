-- Replies: ok, paused
local Lock = require('lib/lock')
local Marks = require('lib/marks')

return function(lock, args)
  local mark = Marks.find(lock, args.once)
  if mark then
    Marks.remove(lock, mark)
  end
  return mark and 'ok' or Lock.absent(lock, 'ok')
end
