-- Makes the draft the bucket's record.
local Bucket = require('lib/bucket')
local Earlier = require('lib/earlier')

return function(draft, args)
  if not Earlier.is_begun(draft, args.epoch) then
    return Status.Unchecked
  end
  local key, draft_key = Earlier.key(draft, Old.BUCKET), Bucket.key(draft, Keys.BUCKET)
  local old = Earlier.read(draft.batch, string.sub(redis.call('GET', key), 2))
  Bucket.open_fully(draft)
  draft.history, draft.evicted = old.history, old.evicted
  Bucket.set_stage(draft, Stage.Serving)
  Bucket.save(draft)
  redis.call('SET', key, redis.call('GET', draft_key))
  redis.call('DEL', draft_key)
  draft.batch.changed_bucket = false
  -- The other earlier keys have an expiry, so they go even if this server dies now.
  for part = Old.MEMBERS, Old.HEARTBEATS do
    redis.call('DEL', Earlier.key(draft, part))
  end
  return Done.Ok
end
