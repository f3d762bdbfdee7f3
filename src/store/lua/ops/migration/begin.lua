-- Makes earlier servers refuse the bucket, and begins the draft of its new record.
local Bucket = require('lib/bucket')
local Earlier = require('lib/earlier')
local Log = require('lib/log')
local Members = require('lib/members')
local Vector = require('lib/vector')

-- The earlier log's entries keep their positions, with the store's ID as their epoch.
local function members_of(draft, old)
  local members, roll = Members.new(draft), redis.call('GET', Earlier.key(draft, Old.MEMBERS))
  roll = old.epoch and roll and cmsgpack.unpack(roll)
  if roll then
    local recovery = roll.recovery
    members.origin, members.born, members.provisional = roll.origin, 0, roll.provisional
    members.seen = Vector.pack({ [roll.origin] = recovery and recovery.complete or old.fence })
    members.process = not recovery and roll.process or nil
    -- If Redis has lost writes, the earlier servers may have known of short leases.
    for id in Members.each((recovery or old.history ~= draft.history) and roll.all or '') do
      Members.add(draft, members, id)
    end
  end
  return members
end

return function(draft)
  local batch, key = draft.batch, Earlier.key(draft, Old.BUCKET)
  -- A bucket whose record was evicted may still have other keys. It gets a blank record, which
  -- counts as a loss.
  local record = redis.call('GET', key) or '\1' .. string.rep('\0', 44)
  local format = string.byte(record)
  if format == Old.MIGRATING then
    record = string.sub(record, 2)
  elseif format == 1 or format == 2 then
    redis.call('SET', key, string.char(Old.MIGRATING) .. record)
  else
    return Begun.Nothing
  end
  if not (draft.epoch and draft.is_intact) then
    local old = Earlier.read(batch, record)
    Bucket.open_fully(draft)
    draft.epoch, draft.history, draft.evicted = batch.nonce, batch.history, batch.evicted
    draft.offset, draft.now = old.offset, batch.wall + old.offset
    draft.start, draft.stage = draft.now, Stage.Whole
    draft.fence = math.max(draft.fence, old.fence, old.epoch and 0 or 1000 * batch.wall)
    draft.position = draft.fence
    Log.raise_barrier(draft)
    local members = members_of(draft, old)
    members.first, members.completed, draft.appended = draft.position, draft.fence, nil
    Members.save(draft, members)
  end
  return { [Begun.Draft] = { draft.epoch, draft.offset, Members.load(draft).origin } }
end
