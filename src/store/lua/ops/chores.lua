-- What a bucket's sweep has to do, and its counts of jobs.
--
-- Reply: some locks that have a large roster whose last entry has ended, some jobs whose state
-- time has changed, the counts, and whether the bucket lists any lock
local Bucket = require('lib/bucket')
local JobIndex = require('lib/job_index')
local Keys = require('lib/keys')
local text = require('lib/number').text

return function(bucket)
  local key, now = Bucket.key(bucket, Keys.LARGE), text(bucket.batch.now)
  local counts, stale_jobs = JobIndex.survey(bucket)
  return {
    large = redis.call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', '0', '16'),
    stale_jobs = stale_jobs,
    job_counts = counts,
    has_locks = bucket.index_until > bucket.batch.now,
  }
end
