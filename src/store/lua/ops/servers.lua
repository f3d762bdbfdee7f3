-- Reply: the names on the bucket's roll
local Roll = require('lib/roll')

return function(bucket)
  return Roll.names(Roll.load(bucket))
end
