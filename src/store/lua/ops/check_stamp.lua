-- Creates a bucket's record, or notes in it that Redis may have lost writes.
--
-- Replies: stamp, with the time since the last loss; newer, with the stored format
local Bucket = require('lib/bucket')

local NEVER_PROMOTED = string.rep('\0', 8)

return function(bucket, args)
  local batch, seen = bucket.batch, args.seen and Bucket.read_stamp(args.seen)
  if bucket.record and not bucket.stamp then
    return { newer = string.byte(bucket.record) }
  end
  local stamp = bucket.stamp and Bucket.read_stamp(bucket.stamp)
    or { born = batch.now_us, lost_at = 0, process = batch.process, promotion = batch.promotion }
  if bucket.stamp and seen and stamp.born > seen.born then
    -- Another server replaced a wiped record, so the loss came before its birth.
    stamp.lost_at = math.max(stamp.lost_at, math.floor(stamp.born / 1000))
  elseif bucket.stamp and seen and stamp.born < seen.born then
    stamp.born, stamp.lost_at = batch.now_us, math.max(stamp.lost_at, batch.now)
  end

  local promoted = batch.promotion ~= stamp.promotion and batch.promotion ~= NEVER_PROMOTED
  if stamp.process ~= batch.process or promoted or (seen and not bucket.stamp) then
    stamp.process, stamp.promotion = batch.process, batch.promotion
    stamp.lost_at = math.max(stamp.lost_at, batch.now + args.overlap)
  end
  bucket.stamp = Bucket.pack_stamp(stamp)
  Bucket.save(bucket)
  return {
    stamp = {
      stamp = bucket.stamp,
      since_loss = stamp.lost_at > 0 and batch.now - stamp.lost_at or nil,
    },
  }
end
