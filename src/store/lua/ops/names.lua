-- Reads a bucket's index of locks or jobs in byte order, between bounds as ZRANGE BYLEX takes them.
local Bucket = require('lib/bucket')

return function(bucket, args)
  if bucket.recovering then
    return Status.Recovering
  end
  local index = Bucket.key(bucket, args.of_jobs and Keys.JOBS or Keys.INDEX)
  local names =
    redis.call('ZRANGE', index, args.from, args.to, 'BYLEX', 'LIMIT', '0', tostring(args.count))
  bucket.batch.work = bucket.batch.work + #names / 8
  for i = 1, args.of_jobs and #names or 0 do
    names[i] = string.sub(names[i], 2)
  end
  return names
end
