local Job = require('lib/job')
local Marks = require('lib/marks')
local Pauses = require('lib/pauses')

return function(lock)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  if Marks.peek(lock, Marks.PAUSE) then
    Pauses.note_end(lock, '', 0)
  end
  Marks.forget(lock, Marks.PAUSE)
  local job = Job.load(lock)
  Job.save(lock, job)
  return Job.show(lock, job)
end
