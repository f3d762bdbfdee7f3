-- Empties a lock's large rosters of ended entries. Opening the lock has pruned all but its marks.
--
-- Replies: ok; none while marks are left, so that it runs again
local Bucket = require('lib/bucket')
local Keys = require('lib/keys')
local Roster = require('lib/roster')

return function(lock)
  local _, more = Roster.prune(lock, Keys.DONE)
  if more then
    return nil
  end
  -- A roster that is still large enters itself again, with its new end.
  redis.call('ZREM', Bucket.key(lock.bucket, Keys.LARGE), lock.name)
  Roster.set_expiry(lock, Keys.DONE)
  lock.shared_changed, lock.line_changed = true, true
  return 'ok'
end
