-- Puts a server that has caught up into the set that is in sync, in place of its former processes.
local Bucket = require('lib/bucket')
local InSync = require('lib/in_sync')
local Members = require('lib/members')

return function(bucket, args)
  if bucket.stage > Stage.Whole then
    return Status.Recovering
  end
  Bucket.open_fully(bucket)
  local members, count = Members.load(bucket), 0
  for id in Members.each(bucket.in_sync) do
    count = count + (Members.has(args.formers, id) and 0 or 1)
  end
  if count < Limit.IN_SYNC and not Members.has(bucket.in_sync, bucket.batch.id) then
    InSync.join(bucket, members, args.about)
    InSync.drop(bucket, members, args.formers)
  end
  if members.recovery then
    members.recovery.answered = Members.with(members.recovery.answered, bucket.batch.id)
    Members.save(bucket, members)
  end
  bucket.owed = 0
  return Done.Ok
end
