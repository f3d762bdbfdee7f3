-- Notices that Redis may have lost writes, and then begins a new history of the bucket.
local Bucket = require('lib/bucket')
local Roll = require('lib/roll')

local History = {}

local NEVER_PROMOTED = string.rep('\0', 8)

-- Whether the signer's last signature was in this history.
function History.is_known(roll, signer)
  return roll.generation == signer.generation and roll.nonce == signer.nonce
end

local function has_moved(stamp, batch)
  local promoted = batch.promotion ~= stamp.promotion and batch.promotion ~= NEVER_PROMOTED
  return stamp.process ~= batch.process or promoted
end

-- Whether the signer has seen something later than what is stored.
local function has_gone_back(bucket, roll, signer)
  if signer.generation == 0 then
    return false
  elseif not bucket.stamp then
    return true
  elseif not History.is_known(roll, signer) then
    return roll.generation <= signer.generation
  end
  local member = Roll.find(roll, bucket.batch.server)
  return bucket.fence < signer.fence
    or member and member.signature < signer.acknowledged
    or not member and roll.signed <= signer.read_at
end

local function begin(bucket, roll, signer)
  local batch = bucket.batch
  roll.generation, roll.nonce = math.max(roll.generation, signer.generation) + 1, batch.now_us
  roll.stamp, roll.noticed, roll.survived = bucket.stamp, batch.now, roll.signed
  roll.remembered = false
  for _, member in ipairs(roll.members) do
    member.state = Roll.SURVIVED
  end
end

-- Creates the bucket's record if it has none.
function History.check(bucket, roll, signer)
  local batch = bucket.batch
  local stamp = bucket.stamp and Bucket.read_stamp(bucket.stamp)
    or { born = batch.now_us, lost_at = 0, process = batch.process, promotion = batch.promotion }
  if has_moved(stamp, batch) or has_gone_back(bucket, roll, signer) then
    stamp.process, stamp.promotion = batch.process, batch.promotion
    -- Writes can go on being lost for as long as some server may use the old primary.
    stamp.lost_at = math.max(stamp.lost_at + 1, batch.now + signer.overlap)
  end
  bucket.stamp = Bucket.pack_stamp(stamp)
  -- It also differs at a first start, and after release 1 has noticed a loss.
  if bucket.stamp ~= roll.stamp then
    begin(bucket, roll, signer)
  end
end

return History
