-- A lock's leases: the exclusive one in its record, or the shared ones in an expiring set.
local Changes = require('lib/changes')
local ExpiringSet = require('lib/expiring_set')
local History = require('lib/history')
local Lease = require('lib/lease')
local Number = require('lib/number')
local Run = require('lib/run')
local Runs = require('lib/runs')

-- The hash of shared leases also counts their edits, under this field.
local Holders = { EDITS = 'edits' }

local function shared(lock, token)
  local entry = ExpiringSet.get(lock, Keys.HOLDERS, token)
  local lease = entry and Lease.decode(entry, 1)
  return lease and lease.ends > lock.now and lease or nil
end

-- The ownership check: the lease that this token holds, if any.
function Holders.find(lock, token)
  local lease = lock.exclusive
  if lease then
    return lease.token == token and lease.state ~= Lease.MIN_HOLD and lease or nil
  end
  return lock.shared_until > 0 and shared(lock, token) or nil
end

-- At most `count` leases with fences from `lowest` to `highest`, oldest grant first.
function Holders.between(lock, lowest, highest, count)
  local lease = lock.exclusive
  if lease or lock.shared_until == 0 then
    return { lease and lowest <= lease.fence and lease.fence <= highest and lease or nil }
  end
  local tokens = ExpiringSet.range(
    lock,
    Keys.HOLDERS,
    Number.text(lowest),
    Number.text(highest),
    'BYSCORE',
    'LIMIT',
    '0',
    Number.text(count)
  )
  local leases = {}
  for _, token in ipairs(tokens) do
    leases[#leases + 1] = shared(lock, token)
  end
  return leases
end

function Holders.with_fence(lock, fence)
  return Holders.between(lock, fence, fence, 1)[1]
end

function Holders.count(lock)
  if lock.exclusive or lock.shared_until == 0 then
    return lock.exclusive and 1 or 0
  end
  return ExpiringSet.count(lock, Keys.HOLDERS, ExpiringSet.ENDS)
end

-- The highest fence among the holders, or 0.
function Holders.newest(lock)
  if lock.exclusive or lock.shared_until == 0 then
    return lock.exclusive and lock.exclusive.fence or 0
  end
  return ExpiringSet.score_at(lock, Keys.HOLDERS, ExpiringSet.RANKS, -1)
end

-- The time until this many of the present leases have ended.
function Holders.until_ended(lock, count)
  if count <= 0 then
    return 0
  elseif lock.exclusive then
    return lock.exclusive.ends - lock.now
  end
  return ExpiringSet.score_at(lock, Keys.HOLDERS, ExpiringSet.ENDS, count - 1) - lock.now
end

-- The rule of exclusion. Returns how long the present holders keep a request out, or 0 if they
-- admit it.
function Holders.blocked_for(lock, max_holders)
  local count = Holders.count(lock)
  local may_stay = not lock.exclusive and max_holders > 0 and max_holders - 1 or 0
  return Holders.until_ended(lock, count - may_stay)
end

function Holders.kind(lease)
  return lease.state == Lease.MIN_HOLD and Kind.Hold or Kind.Lease
end

-- A run's lease is lasting whatever its length, so that its job can say `done` after a loss.
local function is_lasting(bucket, lease)
  return bucket.batch.copies and lease.remember > 0 or Changes.is_lasting(bucket, lease.ends)
end

-- Tells the server about a lease. If there is no record, the lease has ended.
local function tell(lock, lease, reach, record)
  local bucket, kind = lock.bucket, Holders.kind(lease)
  if reach ~= Reach.Journal then
    local key = Changes.key_by_fence(kind, lock.name, lease.fence)
    Changes.log(bucket, reach, key, lease.fence, lease.ends, record)
  end
  if not bucket.muted then
    Changes.tell(bucket, reach, kind, lock.name, lease.fence, lease.ends, record)
  end
end

-- An ending stays out of the log if only this server's journal has the lease. During a recovery it
-- is always logged, because the record may be too old to say who else has the lease.
function Holders.tell_ended(lock, lease)
  local bucket = lock.bucket
  local is_private = lease.reporter == bucket.batch.server and not bucket.recovering
  local reach = (is_private or not Rule.LogEndings) and Reach.Journal
    or is_lasting(bucket, lease) and Reach.Disk
    or Reach.Log
  tell(lock, lease, reach)
end

-- A short lease is noted only in its server's journal, unless `for_all` asks for it to be logged.
function Holders.save(lock, lease, for_all)
  local bucket = lock.bucket
  for_all = for_all or is_lasting(bucket, lease)
  if for_all or lease.reporter ~= bucket.batch.server then
    lease.reporter = 0
  end
  local record = Lease.encode(lease)
  tell(lock, lease, for_all and Reach.Disk or Reach.Journal, record)
  if lease.max_holders == 0 then
    lock.exclusive, lock.exclusive_record, lock.record_changed = lease, record, true
  else
    ExpiringSet.put(lock, Keys.HOLDERS, lease.token, record, lease.ends)
    lock.shared_until, lock.shared_changed = math.max(lock.shared_until, lease.ends), true
  end
end

-- `outcome` is the name of a constant in lib/run. If there is none, the run goes on.
function Holders.follow_run(lock, lease, outcome, uncounted)
  if lease.remember > 0 and lease.state ~= Lease.MIN_HOLD then
    local follow = lease.once == '' and History.follow or Runs.follow
    follow(lock, lease, Run[outcome], uncounted)
  end
end

-- Changes the lock's version, so that watchers wake although the holders are the same.
local function edit(lock, lease)
  lease.edits, lock.edited = (lease.edits or 0) + 1, true
  if lease.max_holders > 0 then
    local key = ExpiringSet.key(lock, Keys.HOLDERS, 0)
    local edits = (redis.call('HGET', key, Holders.EDITS) or 0) + 1
    redis.call('HSET', key, Holders.EDITS, tostring(edits))
  end
end

function Holders.set_note(lock, lease, note)
  if note and note ~= lease.note then
    lease.note = note
    edit(lock, lease)
  end
end

function Holders.revoke(lock, lease)
  lease.state = Lease.REVOKED
  edit(lock, lease)
  Holders.save(lock, lease, true)
end

function Holders.add(lock, lease, for_all)
  Holders.save(lock, lease, for_all)
  if lease.max_holders > 0 then
    ExpiringSet.rank(lock, Keys.HOLDERS, lease.token, lease.fence)
  end
  lock.holders_changed = true
end

function Holders.remove(lock, lease)
  Holders.tell_ended(lock, lease)
  if lease.max_holders == 0 then
    lock.exclusive, lock.record_changed = nil, true
  else
    ExpiringSet.remove(lock, Keys.HOLDERS, lease.token)
    lock.shared_changed = true
  end
  lock.holders_changed = true
end

-- Extends a lease for a renewal or a safe retry, and returns nil if it is revoked. It never
-- shortens a lease. With `unreported`, the reply does not count among the lease's reports.
function Holders.extend(lock, lease, ttl, note, unreported)
  if lease.state == Lease.REVOKED then
    return nil
  end
  lease.ends = math.max(lease.ends, Lease.end_after(lock.start, ttl))
  lease.reports = math.min(lease.reports + (unreported and 0 or 1), Lease.MANY_REPORTS)
  Holders.set_note(lock, lease, note)
  Holders.save(lock, lease)
  -- During a recovery the job's record may not be back yet. The run also learns its end from its
  -- lease.
  if lock.bucket.stage <= Stage.Whole then
    Holders.follow_run(lock, lease)
  end
  return Lease.report(lock.bucket, lease)
end

-- Removes a grant that no client was told of.
function Holders.take_back(lock, lease)
  lease.note = 'taken back before its caller heard of it'
  Holders.follow_run(lock, lease, 'FAILED', true)
  Holders.remove(lock, lease)
end

return Holders
