-- Takes the caller off the list of members, and out of the set that is in sync.
--
-- Replies with how many of the others have sent no heartbeat since `since`.
local Bucket = require('lib/bucket')
local InSync = require('lib/in_sync')
local Members = require('lib/members')

return function(bucket, args)
  local members, id = Members.load(bucket), bucket.batch.id
  if Members.has(members.all, id) then
    Bucket.open_fully(bucket)
    Members.remove(bucket, members, id)
    local recovery = members.recovery
    if recovery then
      recovery.restoring = Members.without(recovery.restoring, id)
    end
    if bucket.stage <= Stage.Whole then
      InSync.drop(bucket, members, id .. ',')
    end
    Members.save(bucket, members)
  end
  return { #Members.silent_since(bucket, args.since or bucket.now), bucket.now }
end
