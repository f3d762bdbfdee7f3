-- Merges one change from a server's memory into a lock. Changes may come in any order, from any
-- number of servers, any number of times. Each function returns what became of it.
local Changes = require('lib/changes')
local Holders = require('lib/holders')
local Job = require('lib/job')
local Lease = require('lib/lease')
local Log = require('lib/log')
local Marks = require('lib/marks')
local Run = require('lib/run')
local Shift = require('lib/shift')

local Restore = {}

local RIVALS_AT_ONCE = 200

-- Call it before writing whichever prevails, the change or what was there. The log entry keeps a
-- position that it has had, unless a copy with the loser would then take that for the later one.
local function prevail(lock, change, change_wins)
  local position = change_wins and change.is_later and change.is_logged and change.position
    or not (change_wins or change.is_later) and change.entry.position
  lock.bucket.replay = position and { key = change.key, position = position } or nil
end

local function log_ending(lock, change)
  local entry = change.entry
  local entry_stands = entry and entry.ended and entry.fence > change.fence
  prevail(lock, change, change.ended and not entry_stands)
  local fence = entry_stands and entry.fence or change.fence
  Changes.log(lock.bucket, Reach.Log, change.key, fence, change.ends)
end

-- A lease only advances, from active to revoked to its minimum hold, and its later end wins.
local function merge(lock, change, present, lease)
  if Holders.kind(present) ~= change.kind then
    Holders.tell_ended(lock, present)
    present.state, present.ends = lease.state, 0
  end
  local edits, own_edits = lease.edits or 0, present.edits or 0
  local is_news = lease.ends > present.ends or lease.state > present.state or edits > own_edits
  local is_whole = lease.ends >= present.ends
    and lease.state >= present.state
    and edits >= own_edits
  present.ends, present.state =
    math.max(present.ends, lease.ends), math.max(present.state, lease.state)
  if edits > own_edits then
    present.edits, present.note, lock.edited = lease.edits, lease.note, true
  end
  present.reports, present.reporter = Lease.MANY_REPORTS, 0
  lock.bucket.replay = nil
  if is_whole or not is_news then
    prevail(lock, change, is_whole)
  end
  Holders.add(lock, present, change.is_logged)
  return is_news and Restored.Restored or Restored.Unchanged
end

-- The present leases that cannot stand beside this one, and the highest of their fences.
local function rivals(lock, lease)
  if lock.exclusive or lease.max_holders == 0 then
    return Holders.between(lock, 0, Holders.newest(lock), RIVALS_AT_ONCE), Holders.newest(lock)
  end
  local same_token = Holders.find(lock, lease.token)
  local is_other = same_token and same_token.fence ~= lease.fence
  return { is_other and same_token or nil }, is_other and same_token.fence or 0
end

-- Nil while superseded leases are left.
local function add_lease(lock, change, lease)
  local conflict = change.is_late and Holders.blocked_for(lock, lease.max_holders) > 0
  -- Of two leases that exclude each other, the earlier had ended when the later was granted.
  local others, newest = rivals(lock, lease)
  if conflict or newest > lease.fence then
    log_ending(lock, change)
    return conflict and Restored.Conflict or Restored.Unchanged
  end
  for _, other in ipairs(others) do
    Holders.remove(lock, other)
  end
  if #others == RIVALS_AT_ONCE then
    return nil
  end
  -- Once the grace is over, its holder may have been told that it is lost.
  lease.state = change.is_late and math.max(lease.state, Lease.REVOKED) or lease.state
  lease.reports, lease.reporter = Lease.MANY_REPORTS, 0
  prevail(lock, change, true)
  Holders.add(lock, lease, change.is_logged)
  lock.job_changed = lock.job_changed or lease.once ~= ''
  return Restored.Restored
end

function Restore.lease(lock, change)
  local present = Holders.with_fence(lock, change.fence)
  local has_ended = change.ended or change.entry and change.entry.ended and Rule.HeedTheLog
  if has_ended or present and Holders.kind(present) > change.kind then
    local is_there = has_ended and present and Holders.kind(present) <= change.kind
    if is_there then
      Holders.remove(lock, present)
      lock.job_changed = lock.job_changed or present.once ~= ''
    end
    if not (is_there and Holders.kind(present) == change.kind) then
      log_ending(lock, change)
    end
    return is_there and Restored.Restored or Restored.Unchanged
  elseif change.ends <= lock.now or change.is_late and present then
    return Restored.Unchanged
  end
  local lease = Lease.decode(change.record, 1)
  if present then
    return merge(lock, change, present, lease)
  end
  return add_lease(lock, change, lease)
end

local function is_later(mark, other)
  if mark.fence ~= other.fence then
    return mark.fence > other.fence
  end
  return mark.order > other.order or mark.order == other.order and mark.ends > other.ends
end

function Restore.mark(lock, change)
  local present, entry = Marks.peek(lock, change.id), change.entry
  local mark = not change.ended and Marks.decode(change.id, change.record)
  lock.job_changed = lock.job_changed or change.id == Marks.PAUSE or change.id == Marks.ALERT
  if present and (mark and is_later(present, mark) or present.fence > change.fence) then
    prevail(lock, change, false)
    Marks.add(lock, present)
  elseif present and (change.ended or mark.ends <= lock.now) then
    prevail(lock, change, change.ended)
    Marks.remove(lock, present)
    return Restored.Restored
  elseif
    change.ended or entry and entry.ended and entry.fence >= change.fence and Rule.HeedTheLog
  then
    log_ending(lock, change)
  elseif mark.ends > lock.now then
    prevail(lock, change, true)
    Marks.add(lock, mark)
    return (not present or is_later(mark, present)) and Restored.Restored or Restored.Unchanged
  end
  return Restored.Unchanged
end

function Restore.job(lock, change)
  local present = Job.read(lock)
  local job = change.ended and Job.blank(lock) or Job.decode(Job.blank(lock), change.record)
  local wins = change.is_later
  if job.run and present.run and job.run.fence ~= present.run.fence then
    wins = job.run.fence > present.run.fence
  end
  prevail(lock, change, wins)
  if not wins and present.run and present.due == 0 and job.due > 0 then
    -- Its run was released during the pause, before its record was back.
    present.due, present.expected = job.due, job.expected
    present.kept = math.max(present.kept, job.kept)
    present.last_done, lock.bucket.replay = math.max(present.last_done, job.last_done), nil
  end
  Job.save(lock, wins and job or present, true)
  if not lock.job_record then
    log_ending(lock, change)
  end
  lock.job_changed = true
  return Restored.Unchanged
end

function Restore.run(lock, change)
  if change.ended or change.entry and change.entry.ended then
    Job.remove_run(lock, change.fence)
    log_ending(lock, change)
  elseif change.ends > lock.now and change.is_later then
    prevail(lock, change, true)
    Job.remove_run(lock, change.fence)
    Job.add_run(lock, Run.decode(change.record, 1), change.record)
  end
  return Restored.Unchanged
end

local RULES = {
  [Kind.Lease] = 'lease',
  [Kind.Hold] = 'lease',
  [Kind.Job] = 'job',
  [Kind.Run] = 'run',
  [Kind.Mark] = 'mark',
}

function Restore.read(lock, packed)
  local reach, position, key, value = struct.unpack('>BdHc0Hc0', packed)
  local change, logged = Changes.read_value(value), Log.value_of(lock.bucket, key)
  change.key, change.kind, change.id = key, string.byte(key), string.sub(key, #lock.name + 3)
  change.position, change.is_logged = position, reach ~= Reach.Journal
  change.record = not change.ended and Shift.record(change)
  if logged then
    change.entry = Changes.read_value(logged)
    change.entry.position = Log.position_of(lock.bucket, key) or 0
  end
  change.is_later = not logged or position >= change.entry.position
  return change
end

function Restore.change(lock, change)
  local outcome = Restore[RULES[change.kind]](lock, change)
  lock.bucket.replay = nil
  return outcome
end

return Restore
