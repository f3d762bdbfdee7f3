-- Reads a bucket's index in byte order, between bounds as ZRANGE BYLEX takes them.
--
-- Reply: names, some of which may have expired
local Bucket = require('lib/bucket')
local Keys = require('lib/keys')

return function(bucket, args)
  local index = Bucket.key(bucket, Keys.INDEX)
  local names =
    redis.call('ZRANGE', index, args.from, args.to, 'BYLEX', 'LIMIT', '0', tostring(args.count))
  bucket.batch.work = bucket.batch.work + #names / 8
  return names
end
