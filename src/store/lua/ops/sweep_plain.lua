-- Removes the locks that have only a lease which has run out, many at a time. Their records follow
-- the bucket's own keys. Replies with the names that need ops/sweep instead.
local Bucket = require('lib/bucket')
local Lease = require('lib/lease')

return function(bucket, args)
  local first, gone, others = bucket.first_key + Keys.OF_BUCKET, {}, {}
  for i, record in ipairs(redis.call('MGET', unpack(KEYS, first, first + #args.names - 1))) do
    local lease = record and Lease.if_alone(record)
    if lease and lease.ends <= bucket.now then
      redis.call('DEL', KEYS[first + i - 1])
      gone[#gone + 1] = args.names[i]
    else
      others[#others + 1] = args.names[i]
    end
  end
  if #gone > 0 then
    redis.call('ZREM', Bucket.key(bucket, Keys.INDEX), unpack(gone))
    redis.call('ZREM', Bucket.key(bucket, Keys.ENDS), unpack(gone))
  end
  bucket.batch.work = bucket.batch.work + #args.names
  return others
end
