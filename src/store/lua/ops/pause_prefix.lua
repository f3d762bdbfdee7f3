-- Pauses a prefix in this bucket, or with `resume` ends that. It runs on the reserved lock.
local Bucket = require('lib/bucket')
local ExpiringSet = require('lib/expiring_set')
local Marks = require('lib/marks')
local Pauses = require('lib/pauses')

return function(lock, args)
  local bucket, id = lock.bucket, Marks.PREFIX .. args.prefix
  if bucket.recovering then
    return Status.Recovering
  end
  if Marks.prune(lock) then
    return nil
  end
  local others = Marks.peek(lock, Marks.PAUSES_ENDED) and 1 or 0
  local is_full = ExpiringSet.count(lock, Keys.MARKS, ExpiringSet.ENDS) - others >= Limit.PREFIXES
  local earlier = Marks.peek(lock, id)
  local is_in_force = earlier and not Pauses.is_to_come(lock, earlier)
  if is_in_force and (args.starts or 0) > bucket.batch.wall then
    return Gated.InForce
  elseif is_full and not (earlier or args.resume) then
    return Gated.TooMany
  elseif earlier and (args.resume or not is_in_force) then
    Pauses.note_end(lock, args.prefix, is_in_force and 0 or nil)
  end
  if args.resume then
    Marks.forget(lock, id)
    return Gated.Resumed
  end
  local pause = Pauses.new(lock, id, Bucket.next_fence(bucket), args)
  Marks.add(lock, pause)
  return { [Gated.Paused] = Pauses.show(lock, pause) }
end
