-- Trims the log, and finds what else a bucket's maintenance has to do.
local Ends = require('lib/ends')
local JobIndex = require('lib/job_index')
local Log = require('lib/log')

local Survey = {}

function Survey.take(bucket)
  return {
    has_ended = #Ends.due(bucket, 1) > 0,
    stale_jobs = bucket.also_read and JobIndex.stale(bucket) or {},
    has_old_entries = Log.trim(bucket),
  }
end

return Survey
