-- Lists the paused prefixes. It runs on the reserved lock.
local ExpiringSet = require('lib/expiring_set')
local Marks = require('lib/marks')
local Pauses = require('lib/pauses')

return function(lock)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local found, pauses =
    ExpiringSet.by_end(lock, Keys.MARKS, lock.now + 1, 0, Limit.PREFIXES + 1), {}
  for i = 1, #found, 2 do
    if found[i] ~= Marks.PAUSES_ENDED then
      pauses[#pauses + 1] = Pauses.show(lock, (Marks.peek(lock, found[i])))
    end
  end
  lock.bucket.batch.work = lock.bucket.batch.work + #pauses / 2
  return pauses
end
