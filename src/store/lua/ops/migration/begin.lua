-- Makes earlier servers refuse the bucket, and begins the draft of its new record.
local Bucket = require('lib/bucket')
local Earlier = require('lib/earlier')

return function(draft, args)
  local batch, key = draft.batch, Earlier.key(draft, Old.BUCKET)
  -- A bucket whose record was evicted may still have keys. A blank record counts as a loss.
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
    draft.epoch, draft.history, draft.evicted = args.nonce, batch.history, batch.evicted
    draft.offset, draft.now, draft.paused = old.offset, batch.wall + old.offset, true
    draft.fence = math.max(draft.fence, old.fence, old.epoch and 0 or 1000 * batch.wall)
    Bucket.changed(draft)
  end
  return { [Begun.Draft] = { draft.epoch, draft.offset } }
end
