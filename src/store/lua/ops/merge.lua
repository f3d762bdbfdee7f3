-- Merges a part of one lock from a server's copy: first the versions that it has seen end, and then
-- those that Redis has not seen.
local Members = require('lib/members')
local Merge = require('lib/merge')

return function(lock, args)
  local members = Members.load(lock.bucket)
  if not (members.turn and members.turn.term == args.term) then
    return Status.Recovering
  end
  lock.follows_eviction = members.recovery and members.recovery.cause == Cause.Evicted
  local outcomes, changes = {}, {}
  for i, packed in ipairs(args.gone) do
    outcomes[i] = Merge.drop(lock, Merge.read(lock, packed))
  end
  for i, packed in ipairs(args.changes) do
    changes[i] = Merge.read(lock, packed)
  end
  lock.bucket.batch.work = lock.bucket.batch.work + #args.gone
  return Merge.take_all(lock, changes, outcomes)
end
