-- Who must be heard from after a loss, and when grants resume.
local Bucket = require('lib/bucket')
local Roll = require('lib/roll')

local RollCall = {}

-- Even with everyone present, a server that nobody remembers gets this long to show itself.
local SETTLE = 1500
-- A server that runs signs more often than this.
local SILENCE = 2000

-- Names age only while someone signs, so an outage takes none off the roll.
function RollCall.age(bucket, roll)
  local batch = bucket.batch
  local passed = math.max(math.min(batch.now - roll.signed, SILENCE), 0)
  local grace_is_over = Bucket.grace_ends(bucket) <= batch.now
  roll.signed = batch.now
  Roll.keep_only(roll, function(member)
    member.age = member.age + passed
    if member.id == batch.server or member.state ~= Roll.PRESENT and not grace_is_over then
      return true
    end
    local is_recent = member.age <= batch.grace + SETTLE
    if member.id == Roll.RELEASE_1 then
      return is_recent or not member.seen
    end
    return is_recent and not Roll.is_awaited(member)
  end)
end

-- A server from an earlier history adds the names that it remembers.
function RollCall.add_names(roll, signer)
  for _, name in ipairs(signer.names) do
    local member = Roll.find(roll, name[1])
    if not member then
      member = Roll.add(roll, name[1], Roll.NAMED)
      member.about, member.signed = name[2], name[3]
    elseif member.state == Roll.SURVIVED then
      member.state = Roll.NAMED
    end
  end
  roll.remembered = signer.remembers or roll.remembered
  if signer.remembers and signer.read_at > roll.survived then
    -- An old snapshot names servers that have long since left.
    Roll.keep_only(roll, function(member)
      return member.state ~= Roll.SURVIVED
    end)
  end
end

-- Sets the time when grants resume. Returns the silent members, and whether the pause is brief.
function RollCall.decide(bucket, roll, min_pause)
  local now, grace_ends = bucket.batch.now, Bucket.grace_ends(bucket)
  local silent, restoring = {}, false
  for _, member in ipairs(roll.members) do
    if member.state == Roll.RESTORING and member.age < SILENCE then
      restoring = true
    elseif member.state ~= Roll.PRESENT or member.id == Roll.RELEASE_1 then
      silent[#silent + 1] = member.id
    end
  end

  local all_came = roll.remembered and #silent == 0
  local resumes_at = grace_ends
  if all_came and not restoring then
    resumes_at = math.min(resumes_at, roll.noticed + SETTLE)
  elseif restoring and Bucket.paused_for(bucket) > 0 then
    resumes_at = math.max(resumes_at, now + SILENCE)
  end
  local earliest = Bucket.last_loss(bucket) > roll.noticed and roll.noticed + min_pause or 0
  bucket.resumes_at = math.max(resumes_at, earliest)
  return silent, all_came and earliest < now + SILENCE
end

return RollCall
