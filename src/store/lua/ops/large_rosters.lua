-- Reply: some locks that have a large roster whose last entry has ended
local Bucket = require('lib/bucket')
local Keys = require('lib/keys')
local text = require('lib/number').text

return function(bucket)
  return redis.call(
    'ZRANGE',
    Bucket.key(bucket, Keys.LARGE),
    '-inf',
    text(bucket.batch.now),
    'BYSCORE',
    'LIMIT',
    '0',
    '16'
  )
end
