-- A bucket's jobs by name and by state, when each must be looked at again, and their counts.
local Bucket = require('lib/bucket')
local Number = require('lib/number')

local JobIndex = {}

local NAMES, CHANGES, DUE, COUNTS = Keys.JOBS, Keys.JOBS_CHANGE, Keys.JOBS_DUE, Keys.JOB_COUNTS
-- Each job is in the index twice: as '*' and its name, and as the digit of its state and its name.
local STATES, RECORD = 5, '>I4I4I4I4I4'

-- The number of jobs in each state.
local function read_counts(bucket)
  local record = redis.call('GET', Bucket.key(bucket, COUNTS))
  return record and { struct.unpack(RECORD, record) } or { 0, 0, 0, 0, 0 }
end

local function state_of(bucket, name)
  local members = {}
  for state = 1, STATES do
    members[state] = state .. name
  end
  for state, score in ipairs(redis.call('ZMSCORE', Bucket.key(bucket, NAMES), unpack(members))) do
    if score then
      return state
    end
  end
end

-- Files the job under its state, or removes it if there is none. Its state changes by itself at
-- `changes_at` by the store's clock, and at `due` by the wall clock.
function JobIndex.set(bucket, name, state, changes_at, due)
  local names, changes = Bucket.key(bucket, NAMES), Bucket.key(bucket, CHANGES)
  local before = state_of(bucket, name)
  if not (before or state) then
    return
  end
  local counts = read_counts(bucket)
  if before then
    counts[before] = math.max(counts[before] - 1, 0)
    redis.call('ZREM', names, before .. name, '*' .. name)
  end
  if state then
    counts[state] = counts[state] + 1
    redis.call('ZADD', names, '0', state .. name, '0', '*' .. name)
    redis.call('ZADD', changes, Number.text(changes_at), name)
  else
    redis.call('ZREM', changes, name)
  end
  if state and due > 0 then
    -- A due time that has passed is stored negated, in case the wall clock steps back before it.
    local score = due > bucket.batch.due_by and due or -due
    redis.call('ZADD', Bucket.key(bucket, DUE), Number.text(score), name)
  else
    redis.call('ZREM', Bucket.key(bucket, DUE), name)
  end
  if redis.call('ZCARD', changes) == 0 then
    redis.call('DEL', Bucket.key(bucket, COUNTS))
  else
    redis.call('SET', Bucket.key(bucket, COUNTS), struct.pack(RECORD, unpack(counts)))
  end
end

-- Returns some jobs whose state has changed just because time has passed.
function JobIndex.stale(bucket)
  local function between(index, from, to)
    local key = Bucket.key(bucket, index)
    local names = redis.call('ZRANGE', key, from, Number.text(to), 'BYSCORE', 'LIMIT', '0', '16')
    return names[1] and names
  end
  return between(DUE, '0', bucket.batch.due_by)
    or between(CHANGES, '-inf', bucket.now)
    or between(DUE, '-inf', -bucket.batch.wall - 1)
    or {}
end

return JobIndex
