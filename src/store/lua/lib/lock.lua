-- One lock for the length of one operation: open it, prune it, change it, commit it.
--
-- Its record says until when it has shared holders, a line and watchers (0 for none), and then
-- holds the exclusive lease if there is one. A plain lock has nothing else.
local Bucket = require('lib/bucket')
local ExpiringSet = require('lib/expiring_set')
local Job = require('lib/job')
local Lease = require('lib/lease')
local Line = require('lib/line')
local Wake = require('lib/wake')

local Lock = {}

local HEADER = '>I6I6I6'

local function busy_until(lock)
  return math.max(lock.exclusive and lock.exclusive.ends or 0, lock.shared_until, lock.line_until)
end

function Lock.has_all_keys(lock)
  return lock.bucket.key_count == Keys.ALL
end

-- Nil if the lock has expiring sets or a run, whose keys were not declared.
function Lock.open(bucket, name)
  local lock = {
    bucket = bucket,
    name = name,
    now = bucket.now,
    exclusive = nil,
    -- Its encoding, once it has changed.
    exclusive_record = nil,
    shared_until = 0,
    line_until = 0,
    watched_until = 0,
    -- What `commit` must write.
    record_changed = false,
    shared_changed = false,
    line_changed = false,
    line_grew = false,
    -- Whom `commit` must tell.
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
    lock.was_listed = busy_until(lock) > lock.now
  end
  local is_run = lock.exclusive and lock.exclusive.remember > 0
  if lock.shared_until + lock.line_until == 0 and not is_run or Lock.has_all_keys(lock) then
    return lock
  end
end

-- Whether a lease ends after the time that has surely passed, and by `now`.
local function has_a_doubtful_end(lock, passed)
  local ends = lock.exclusive and lock.exclusive.ends
  if lock.shared_until > passed then
    ends = tonumber(ExpiringSet.by_end(lock, Keys.HOLDERS, passed + 1, 0, 1)[2] or nil)
  end
  return ends and passed < ends and ends <= lock.now
end

-- Drops what has ended. False if some is left, so that no rule ever sees an ended entry.
function Lock.prune(lock)
  local passed = lock.bucket.passed
  if passed < lock.now and Rule.EndLeasesByTheEarliest and has_a_doubtful_end(lock, passed) then
    lock.now = passed
  end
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

-- The reply for something that is not there. During a pause it may yet be restored, and the
-- servers are asked to do that first.
function Lock.absent(lock, reply)
  if lock.bucket.paused and Rule.WaitOnWhatIsAbsent then
    Wake.wanted(lock)
    return Status.Paused
  end
  return reply
end

-- Has changes of holders published for this long.
function Lock.watch(lock, length)
  if length and lock.now + length > lock.watched_until then
    lock.watched_until, lock.record_changed = lock.now + length, true
  end
end

local function save_record(lock, ends)
  local key = Bucket.key(lock.bucket, Keys.RECORD)
  if ends > lock.now then
    local header = struct.pack(HEADER, lock.shared_until, lock.line_until, lock.watched_until)
    local lease = lock.exclusive and (lock.exclusive_record or Lease.encode(lock.exclusive)) or ''
    redis.call('SET', key, header .. lease, 'PXAT', Bucket.expiry(lock.bucket, ends))
  else
    redis.call('DEL', key)
  end
end

local function save_index(lock, ends)
  local bucket = lock.bucket
  if ends <= lock.now then
    redis.call('ZREM', Bucket.key(bucket, Keys.INDEX), lock.name)
  elseif not lock.was_listed or ends > bucket.index_until then
    Bucket.list(bucket, ends, lock.name)
  end
end

-- Writes what changed and sends the wake-ups.
function Lock.commit(lock)
  if lock.marks_changed then
    ExpiringSet.prune(lock, Keys.MARKS)
    ExpiringSet.set_expiry(lock, Keys.MARKS)
  end
  if lock.runs_until then
    Job.commit_runs(lock)
  end
  if not (lock.record_changed or lock.shared_changed or lock.line_changed) then
    return
  end
  if lock.shared_changed then
    lock.shared_until = ExpiringSet.set_expiry(lock, Keys.HOLDERS)
    if lock.shared_until == 0 then
      redis.call('DEL', Bucket.key(lock.bucket, Keys.HOLDERS))
    end
  end
  if lock.line_changed then
    lock.line_until =
      ExpiringSet.set_expiry(lock, Keys.LINE, not lock.line_grew and lock.line_until)
  end
  local ends = busy_until(lock)
  save_record(lock, math.max(ends, lock.watched_until))
  save_index(lock, ends)

  if lock.line_until > 0 and (lock.holders_changed or lock.head_changed) then
    Line.wake_head(lock)
  end
  if (lock.holders_changed or lock.edited) and lock.watched_until > lock.now then
    Wake.holders_changed(lock)
  end
end

return Lock
