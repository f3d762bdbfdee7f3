-- Writes as a renewal would, and changes nothing.
--
-- Reply: ok
local Bucket = require('lib/bucket')
local Keys = require('lib/keys')

return function(bucket)
  Bucket.touch(Bucket.key(bucket, Keys.BUCKET))
  return 'ok'
end
