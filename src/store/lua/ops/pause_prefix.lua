-- Pauses a prefix in this bucket, or with `resume` ends that. It runs on the reserved lock.
local Bucket = require('lib/bucket')
local ExpiringSet = require('lib/expiring_set')
local Marks = require('lib/marks')
local Pauses = require('lib/pauses')

return function(lock, args)
  local bucket, id = lock.bucket, Marks.PREFIX .. args.prefix
  if bucket.paused then
    return Status.Paused
  end
  if Marks.prune(lock) then
    return nil
  end
  local others = Marks.peek(lock, Marks.PAUSES_ENDED) and 1 or 0
  local is_full = ExpiringSet.count(lock, Keys.MARKS, ExpiringSet.ENDS) - others >= Limit.PREFIXES
  if args.resume then
    if Marks.peek(lock, id) then
      Pauses.note_end(lock, args.prefix, 0)
    end
    Marks.forget(lock, id)
    return Gated.Resumed
  elseif is_full and not Marks.peek(lock, id) then
    return Gated.TooMany
  end
  local pause = Pauses.new(lock, id, Bucket.next_fence(bucket), args)
  Marks.add(lock, pause)
  return { [Gated.Paused] = Pauses.show(lock, pause) }
end
