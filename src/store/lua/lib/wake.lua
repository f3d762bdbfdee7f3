-- Hints for the servers' sleeping requests. wake.rs reads them.
local Bucket = require('lib/bucket')
local Keys = require('lib/keys')

local Wake = {}

local function publish(lock, kind, subject, delay)
  local channel = string.match(Bucket.key(lock.bucket, Keys.BUCKET), '^[^{]*') .. 'wake'
  redis.call(
    'PUBLISH',
    channel,
    struct.pack('>BI6Hc0', kind, delay, #subject, subject) .. lock.name
  )
end

function Wake.turn(lock, token, delay)
  publish(lock, 1, token, delay)
end

function Wake.finished(lock, once)
  publish(lock, 2, once, 0)
end

function Wake.holders_changed(lock)
  publish(lock, 3, '', 0)
end

function Wake.job_paused(lock)
  publish(lock, 4, '', 0)
end

return Wake
