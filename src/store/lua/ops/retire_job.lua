-- Drops a job's runs and its due time. Its done marks, counts and pause stay.
--
-- Reply: ok
local Bucket = require('lib/bucket')
local Job = require('lib/job')
local Keys = require('lib/keys')

return function(lock)
  redis.call('DEL', Bucket.key(lock.bucket, Keys.RUNS))
  Job.save(lock, Job.blank(lock))
  return 'ok'
end
