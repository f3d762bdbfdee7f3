-- One lock for the length of one operation: open it, prune it, change it, commit it.
--
-- Its record says until when it has shared holders, a line and watchers (0 for none), and then
-- holds the exclusive lease if there is one. A plain lock has nothing else.
local Bucket = require('lib/bucket')
local Ends = require('lib/ends')
local ExpiringSet = require('lib/expiring_set')
local KeptRuns = require('lib/kept_runs')
local Lease = require('lib/lease')
local Line = require('lib/line')
local Marks = require('lib/marks')
local Wake = require('lib/wake')

local Lock = {}

local HEADER = '>I6I6I6'

local function busy_until(lock)
  return math.max(lock.exclusive and lock.exclusive.ends or 0, lock.shared_until, lock.line_until)
end

function Lock.has_all_keys(lock)
  return lock.bucket.key_count >= Keys.ALL
end

-- Returns nil if the lock has shared holders, a line or a run, and the caller has not declared
-- their keys.
function Lock.open(bucket, name)
  local lock = {
    bucket = bucket,
    name = name,
    now = bucket.now,
    start = bucket.start,
    exclusive = nil,
    -- This is the exclusive lease's encoding, once the lease has changed.
    exclusive_record = nil,
    shared_until = 0,
    line_until = 0,
    watched_until = 0,
    -- These say what `commit` must write.
    record_changed = false,
    shared_changed = false,
    line_changed = false,
    -- These say whom `commit` must wake.
    holders_changed = false,
    head_changed = false,
    edited = false,
    was_listed = false,
  }
  local record = bucket.also_read
  if record then
    local rest
    lock.shared_until, lock.line_until, lock.watched_until, rest = struct.unpack(HEADER, record)
    lock.exclusive = rest <= #record and Lease.decode(record, rest) or nil
    lock.was_listed = busy_until(lock) > 0
  end
  local is_run = lock.exclusive and lock.exclusive.remember > 0
  if lock.shared_until + lock.line_until == 0 and not is_run or Lock.has_all_keys(lock) then
    return lock
  end
end

-- Drops what has ended. It returns false if more is left to drop, so that no rule ever sees an
-- entry that has ended.
function Lock.prune(lock)
  if lock.exclusive and lock.exclusive.ends <= lock.now then
    lock.exclusive, lock.record_changed, lock.holders_changed = nil, true, true
  end
  local removed, more
  if lock.shared_until > 0 then
    removed, more = ExpiringSet.prune(lock, Keys.HOLDERS)
    lock.shared_changed, lock.holders_changed = removed, removed or lock.holders_changed
  end
  if lock.line_until > 0 and not more then
    Line.mend(lock)
    removed, more = ExpiringSet.prune(lock, Keys.LINE)
    lock.line_changed, lock.head_changed = removed, removed
  end
  return not more
end

-- Returns the reply for something that is not there. During a recovery the caller must wait,
-- because the thing may yet be restored.
function Lock.absent(lock, reply)
  if lock.bucket.recovering and Rule.WaitOnWhatIsAbsent then
    return Status.Recovering
  end
  return reply
end

-- Makes changes of the holders be published for this long.
function Lock.watch(lock, length)
  if length and lock.start + length > lock.watched_until then
    lock.watched_until, lock.record_changed = lock.start + length, true
  end
end

local function save_record(lock)
  local key, index = Bucket.key(lock.bucket, Keys.RECORD), Bucket.key(lock.bucket, Keys.INDEX)
  local is_busy = busy_until(lock) > 0
  lock.watched_until = lock.watched_until > lock.now and lock.watched_until or 0
  if is_busy or lock.watched_until > 0 then
    local header = struct.pack(HEADER, lock.shared_until, lock.line_until, lock.watched_until)
    local lease = lock.exclusive and (lock.exclusive_record or Lease.encode(lock.exclusive)) or ''
    redis.call('SET', key, header .. lease)
  else
    redis.call('DEL', key)
  end
  if not is_busy then
    redis.call('ZREM', index, lock.name)
  elseif not lock.was_listed then
    redis.call('ZADD', index, '0', lock.name)
  end
end

-- Returns nil if the lock has no lease, place or watch.
local function first_end(lock)
  local first = math.min(
    lock.exclusive and lock.exclusive.ends or math.huge,
    lock.shared_until > 0 and ExpiringSet.first_end(lock, Keys.HOLDERS) or math.huge,
    lock.line_until > 0 and ExpiringSet.first_end(lock, Keys.LINE) or math.huge,
    lock.watched_until > 0 and lock.watched_until or math.huge
  )
  return first < math.huge and first or nil
end

-- Writes what changed and sends the wake-ups.
function Lock.commit(lock)
  if lock.marks_changed then
    Marks.prune(lock)
    Ends.set(lock, Ends.MARKS, ExpiringSet.first_end(lock, Keys.MARKS))
  end
  if lock.runs_changed then
    KeptRuns.commit(lock)
  end
  if not (lock.record_changed or lock.shared_changed or lock.line_changed) then
    return
  end
  if lock.shared_changed then
    lock.shared_until = ExpiringSet.last_end(lock, Keys.HOLDERS)
    if lock.shared_until == 0 then
      redis.call('DEL', Bucket.key(lock.bucket, Keys.HOLDERS))
    end
  end
  if lock.line_changed then
    lock.line_until = ExpiringSet.last_end(lock, Keys.LINE)
  end
  save_record(lock)

  if lock.line_until > 0 and (lock.holders_changed or lock.head_changed) then
    Line.wake_head(lock)
  end
  if (lock.holders_changed or lock.edited) and lock.watched_until > 0 then
    Wake.holders_changed(lock)
  end
  Ends.set(lock, Ends.LOCK, first_end(lock))
end

return Lock
