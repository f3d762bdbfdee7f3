-- Makes the draft the bucket's record.
local Bucket = require('lib/bucket')
local Earlier = require('lib/earlier')
local Members = require('lib/members')

local function members_of(draft, old, nonce)
  local roll = old.epoch and redis.call('GET', Earlier.key(draft, Old.MEMBERS))
  if roll then
    return cmsgpack.unpack(roll)
  end
  local members = { origin = nonce, provisional = true, completed = draft.fence, recovered = 0 }
  members.previous, members.all, members.unseen, members.left, members.about = 0, '', '', {}, {}
  return members
end

return function(draft, args)
  if not Earlier.is_begun(draft, args.epoch) then
    return Status.Unchecked
  end
  local key, draft_key = Earlier.key(draft, Old.BUCKET), Bucket.key(draft, Keys.BUCKET)
  local old = Earlier.read(draft.batch, string.sub(redis.call('GET', key), 2))
  Bucket.open_fully(draft)
  local members = members_of(draft, old, args.epoch)
  for id in Members.each(members.all) do
    Members.add(draft, members, id)
  end
  Members.save(draft, members)
  draft.epoch, draft.history, draft.evicted = old.epoch or draft.epoch, old.history, old.evicted
  -- The endings in the earlier log are not carried over.
  draft.paused, draft.floor = members.recovery ~= nil, old.log_last
  draft.log_last = math.max(draft.log_last, old.log_last)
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
