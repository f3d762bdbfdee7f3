-- Forgets a once ID's done mark and its count of attempts.
local Marks = require('lib/marks')

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  Marks.forget(lock, args.once)
  Marks.forget(lock, Marks.TALLY .. args.once)
  return Done.Ok
end
