-- Reply: ok
local Marks = require('lib/marks')

return function(lock, args)
  local mark = Marks.find(lock, args.once)
  if mark then
    Marks.remove(lock, mark)
  end
  return 'ok'
end
