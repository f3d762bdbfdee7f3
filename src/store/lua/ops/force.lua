-- Gives up on the servers that the recovery awaits. Short leases are still outwaited.
local Bucket = require('lib/bucket')
local Members = require('lib/members')

return function(bucket)
  local members = Members.load(bucket)
  if members.recovery then
    Bucket.open_fully(bucket)
    members.recovery.is_forced = true
    Members.save(bucket, members)
  end
  return Done.Ok
end
