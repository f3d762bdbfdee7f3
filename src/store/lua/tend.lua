-- Creates a bucket's record, or notes in it that Redis may have lost writes.
--
-- KEYS[1] bucket
-- ARGV[1] the stamp that this server last saw, or ''
-- ARGV[2] the primary's process, ARGV[3] its last promotion (zeros if Redis remembers none)
-- ARGV[4] how long a replaced primary can still be in use
-- Replies: stamp, the time since the last loss or false; newer, the format
local seen = ARGV[1] ~= '' and select(2, unpacked(STAMP, ARGV[1]))
local record = call('GET', KEYS[1])
local born, lost_at, process, promotion, fence, horizon = now_us, 0, ARGV[2], ARGV[3], 0, 0

if record then
  if string.byte(record) > FORMAT then
    return { 'newer', string.byte(record) }
  end
  born, lost_at, process, promotion = select(2, unpacked(STAMP, record))
  fence, horizon = select(2, unpacked(BUCKET, record))
  if seen and born > seen then
    -- Another server replaced a wiped record, so the loss came before its birth.
    lost_at = max(lost_at, math.floor(born / 1000))
  elseif seen and born < seen then
    born, lost_at = now_us, max(lost_at, now)
  end
end

local promoted = ARGV[3] ~= promotion and ARGV[3] ~= string.rep('\0', 8)
if process ~= ARGV[2] or promoted then
  process, promotion, lost_at = ARGV[2], ARGV[3], max(lost_at, now + ARGV[4])
elseif seen and not record then
  lost_at = now + ARGV[4]
end

local stamp = pack(STAMP, FORMAT, born, lost_at, process, promotion)
local updated = pack(BUCKET, stamp, fence, horizon)
if updated ~= record then
  call('SET', KEYS[1], updated)
end
return { 'stamp', stamp, lost_at > 0 and now - lost_at }
