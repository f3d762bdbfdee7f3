-- Keeps servers of release 1 on the roll for as long as one may be running.
--
-- They sign nothing, but whenever one grants a lease or finds a new stamp, it writes the bucket's
-- record without its last field. To make an idle one show itself, the stamp is changed by a
-- harmless millisecond. One that stays silent then can report nothing until it has shown itself.
local Bucket = require('lib/bucket')
local Roll = require('lib/roll')

local Release1 = {}

local PROBE_AFTER = 2000

-- `member.seen` means that it has not answered the last probe.
function Release1.track(bucket, roll)
  local member = Roll.find(roll, Roll.RELEASE_1)
  if bucket.record and not bucket.resumes_at then
    member = member or Roll.add(roll, Roll.RELEASE_1, Roll.PRESENT)
    member.state, member.seen, member.age, member.signed = Roll.PRESENT, false, 0, bucket.batch.now
  elseif member and not member.seen and member.age >= math.min(PROBE_AFTER, bucket.batch.grace) then
    local stamp = Bucket.read_stamp(bucket.stamp)
    stamp.lost_at = stamp.lost_at + 1
    bucket.stamp = Bucket.pack_stamp(stamp)
    roll.stamp, member.seen, member.age = bucket.stamp, true, 0
  end
end

return Release1
