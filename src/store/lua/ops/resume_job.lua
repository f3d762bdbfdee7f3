-- Replies: the job, paused
local Job = require('lib/job')
local Lock = require('lib/lock')
local Marks = require('lib/marks')

return function(lock)
  if Lock.absent(lock) then
    return 'paused'
  end
  local pause = Marks.find(lock, Marks.PAUSE)
  if pause then
    Marks.remove(lock, pause)
  end
  local job = Job.load(lock)
  Job.save(lock, job)
  return Job.view(lock, job)
end
