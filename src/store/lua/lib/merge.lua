-- Writes a thing from a server's copy or journal into its lock, or takes one out. The caller
-- decides which version stays, and logs it.
local Holders = require('lib/holders')
local Job = require('lib/job')
local KeptRuns = require('lib/kept_runs')
local Lease = require('lib/lease')
local Log = require('lib/log')
local Marks = require('lib/marks')
local Run = require('lib/run')
local Shift = require('lib/shift')

local Merge = {}

local RIVALS_AT_ONCE = 200

function Merge.read(lock, packed)
  local change = Log.unpack(packed)
  change.kind, change.id = string.byte(change.key), string.sub(change.key, #lock.name + 3)
  change.record = change.record ~= '' and Shift.record(change) or ''
  return change
end

local function is_lease(change)
  return change.kind == Kind.Lease or change.kind == Kind.Hold
end

-- Combines two versions of one lease. The later state wins, in the order active, revoked, minimum
-- hold. So does the later end.
local function combine(lock, present, lease)
  if present.state == Lease.MIN_HOLD and lease.state ~= Lease.MIN_HOLD then
    return nil
  elseif lease.state == Lease.MIN_HOLD and present.state ~= Lease.MIN_HOLD then
    Holders.tell_ended(lock, present)
    return lease
  end
  present.ends, present.state =
    math.max(present.ends, lease.ends), math.max(present.state, lease.state)
  present.failed = present.failed or lease.failed
  if (lease.edits or 0) > (present.edits or 0) then
    present.edits, present.note, lock.edited = lease.edits, lease.note, true
  end
  return present
end

-- The present leases that cannot stand beside this one, and the highest of their fences.
local function rivals(lock, lease)
  if lock.exclusive or lease.max_holders == 0 then
    return Holders.between(lock, 0, Holders.newest(lock), RIVALS_AT_ONCE), Holders.newest(lock)
  end
  local same_token = Holders.find(lock, lease.token)
  return { same_token }, same_token and same_token.fence or 0
end

-- Returns nil if it must run again, because more leases are left that this one supersedes.
function Merge.lease(lock, change, is_logged)
  local lease, present = Lease.decode(change.record, 1), Holders.with_fence(lock, change.fence)
  if present then
    lease = combine(lock, present, lease)
  elseif not lock.bucket.recovering and Holders.blocked_for(lock, lease.max_holders) > 0 then
    -- Grants have resumed without this lease, and the new holder keeps the lock.
    return Merged.Conflict
  else
    -- If two leases exclude each other, the earlier one must have ended before the later one was
    -- granted.
    local others, newest = rivals(lock, lease)
    if newest > lease.fence then
      return Merged.Beaten
    end
    for _, other in ipairs(others) do
      Holders.remove(lock, other)
    end
    if #others == RIVALS_AT_ONCE then
      return nil
    end
  end
  if not lease then
    return Merged.Beaten
  end
  lease.reports, lease.reporter = Lease.MANY_REPORTS, 0
  Holders.add(lock, lease, is_logged)
  change.record, change.ends = Lease.encode(lease), lease.ends
  lock.job_changed = lock.job_changed or lease.once ~= ''
  return present and Merged.Unchanged or Merged.Added
end

local function add(lock, change)
  if is_lease(change) then
    return Merge.lease(lock, change, true)
  elseif change.kind == Kind.Mark then
    Marks.add(lock, Marks.decode(change.id, change.record))
    lock.job_changed = lock.job_changed or change.id == Marks.PAUSE or change.id == Marks.ALERT
    return Merged.Added
  elseif change.kind == Kind.Job then
    Job.write(lock, change.record)
    lock.job_changed = true
  else
    KeptRuns.remove(lock, change.fence)
    KeptRuns.add(lock, Run.decode(change.record, 1))
  end
  return Merged.Unchanged
end

-- A short renewal is not logged, so a lease that ends after `ends` is a later version, and stays.
function Merge.remove(lock, change, ends)
  lock.job_changed = true
  if is_lease(change) then
    local present = Holders.with_fence(lock, change.fence)
    if not (present and Holders.kind(present) <= change.kind and present.ends <= ends) then
      return Merged.Unchanged
    end
    Holders.remove(lock, present)
  elseif change.kind == Kind.Mark then
    Marks.remove(lock, change)
  elseif change.kind == Kind.Job then
    Job.write(lock, false)
  else
    KeptRuns.remove(lock, change.fence)
  end
  return Merged.Removed
end

-- Of two versions that both survive, the one with the higher fence stays, and then the later
-- change. A lease never begins again, so its ending always stays.
local function beats(bucket, entry, change)
  if entry.epoch == change.epoch and entry.position == change.position then
    return false
  elseif entry.fence ~= change.fence then
    return entry.fence > change.fence
  elseif entry.ended ~= change.ended and is_lease(change) then
    return entry.ended
  end
  return entry.epoch == bucket.epoch or entry.position > change.position
end

-- Takes a version that Redis has not seen. Returns what became of it, and the entry to log.
function Merge.take(lock, change, entry)
  local bucket = lock.bucket
  if entry and beats(bucket, entry, change) and (Rule.HeedTheLog or not entry.ended) then
    if entry.ended or change.ended or not is_lease(change) then
      return Merged.Beaten
    end
    change.epoch, change.position, change.shadows = entry.epoch, entry.position, entry.shadows
  end
  if change.ends <= lock.now then
    return Merged.Beaten
  end
  if lock.follows_eviction and not entry then
    -- A replica may have the thing without its entry in the log. Only a logged ending could remove
    -- it there.
    change.shadows = true
  end
  bucket.muted = change.key
  local outcome = change.ended and Merge.remove(lock, change, math.huge) or add(lock, change)
  bucket.muted = nil
  return outcome, outcome ~= Merged.Beaten and outcome ~= Merged.Conflict and change or nil
end

-- Drops a version that a copy has seen end, unless it has been replaced since.
function Merge.drop(lock, gone)
  local bucket, entry = lock.bucket, Log.read(lock.bucket, gone.key)
  if not (entry and entry.epoch == gone.epoch and entry.position == gone.position) then
    return Merged.Unchanged
  end
  bucket.muted = gone.key
  local outcome = Merge.remove(lock, gone, entry.ends)
  bucket.muted = nil
  Log.remove(bucket, gone.key)
  return outcome
end

-- Takes in the changes, and logs those that stay. It returns nil if it must run again.
function Merge.take_all(lock, changes, outcomes)
  local bucket, keys, kept = lock.bucket, {}, {}
  for i, change in ipairs(changes) do
    keys[i] = change.key
  end
  local log = KEYS[bucket.first_key + Keys.LOG]
  local is_logged = keys[1] and redis.call('ZMSCORE', log, unpack(keys))
  for i, change in ipairs(changes) do
    local outcome, entry = Merge.take(lock, change, is_logged[i] and Log.read(bucket, change.key))
    if not outcome then
      outcomes = nil
      break
    elseif entry and is_lease(entry) then
      -- A later lease in this call may end it.
      Log.put_all(bucket, { entry })
    else
      kept[#kept + 1] = entry
    end
    outcomes[#outcomes + 1] = outcome
  end
  Log.put_all(bucket, kept)
  Merge.finish(lock, #changes)
  return outcomes
end

-- Call this after all the changes to the lock.
function Merge.finish(lock, count)
  -- The index may have been evicted.
  lock.was_listed = false
  if lock.job_changed then
    Job.refile(lock, Job.load(lock))
  end
  lock.bucket.batch.work = lock.bucket.batch.work + count / 2
end

return Merge
