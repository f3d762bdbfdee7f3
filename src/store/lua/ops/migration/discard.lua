-- Deletes some earlier keys, which follow the bucket's own, once the bucket is migrated.
return function(bucket, args)
  if not bucket.epoch then
    return Status.Unchecked
  end
  for i = 1, args.count do
    redis.call('DEL', KEYS[bucket.first_key + Keys.OF_BUCKET + i - 1])
  end
  bucket.batch.work = bucket.batch.work + args.count
  return Done.Ok
end
