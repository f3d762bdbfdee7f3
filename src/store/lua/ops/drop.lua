-- Takes servers that have stopped confirming out of the set that is in sync.
local Bucket = require('lib/bucket')
local InSync = require('lib/in_sync')
local Members = require('lib/members')

return function(bucket, args)
  Bucket.open_fully(bucket)
  local members = Members.load(bucket)
  -- Until some copy is known to have everything, the missing must stay awaited.
  local recovery = members.recovery
  if recovery and not Members.has(recovery.stand_ins, bucket.batch.id) then
    return Status.Recovering
  end
  InSync.drop(bucket, members, args.ids)
  bucket.owed = 0
  return Done.Ok
end
