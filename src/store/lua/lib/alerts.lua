-- What has been said of a job's troubles, and the notices that have yet to be delivered. Time
-- alone can call for one, so the job's entry in the index says when to look again.
--
--   failed, overdue  it has been said, and is not said again until the job has recovered
--   since            when either was last said
--   next_try         until then, some server is sending the first notice, or is to wait
local Bucket = require('lib/bucket')
local ExpiringSet = require('lib/expiring_set')
local Marks = require('lib/marks')
local Run = require('lib/run')

local Alerts = {}

-- If a host will try a failed run again, it is back in line within this time.
local SETTLE = 3000
local GIVE_UP_AFTER, LONGEST, MOST_QUEUED = 86400000, 400 * 86400000, 20

function Alerts.load(lock)
  local mark = Marks.peek(lock, Marks.ALERT)
  return mark and cmsgpack.unpack(mark.body) or { queue = {}, next_try = 0, since = 0, ends = 0 }
end

local function has_failed(lock, run)
  return run and Run.has_failed(run) and Run.forgotten_at(run) > lock.now
end

local function raise(lock, alert, event, job, run)
  if #alert.queue == MOST_QUEUED then
    table.remove(alert.queue, 2)
  end
  alert.queue[#alert.queue + 1] = {
    id = Bucket.next_fence(lock.bucket),
    event = event,
    at = lock.bucket.batch.wall,
    expires = lock.start + GIVE_UP_AFTER,
    tries = 0,
    due = job.due > 0 and job.due or nil,
    run = run and Run.decode(Run.encode(run), 1),
  }
  alert.since, alert.changed = lock.now, true
end

local function notice_changes(lock, alert, job)
  local run, now = job.run, lock.now
  local has_line = lock.line_until > 0 and ExpiringSet.count(lock, Keys.LINE, ExpiringSet.RANKS) > 0
  local given_up = has_failed(lock, job.superseded) and job.superseded
    or has_failed(lock, run) and now >= run.ends + SETTLE and not has_line and run
  if given_up and not alert.failed then
    alert.failed = true
    raise(lock, alert, Event.Failed, job, given_up)
  end
  local is_overdue = job.due > 0 and job.due <= lock.bucket.batch.due_by
  local is_done_since = run and run.outcome == Run.DONE and run.ends >= alert.since
  if is_overdue and not (alert.overdue or job.pause) then
    alert.overdue = true
    raise(lock, alert, Event.Overdue, job, run)
  elseif is_done_since and not is_overdue and (alert.failed or alert.overdue) then
    alert.failed, alert.overdue = nil, nil
    raise(lock, alert, Event.Recovered, job, run)
  end
end

-- With `lock.may_send`, also gives the caller the first notice as `lock.notice`, if it is due.
-- `ends` is when the job is forgotten.
function Alerts.review(lock, job, ends, alert)
  alert = alert or Alerts.load(lock)
  notice_changes(lock, alert, job)
  while alert.queue[1] and alert.queue[1].expires <= lock.now do
    alert.changed = table.remove(alert.queue, 1) ~= nil
  end
  if lock.may_send and alert.queue[1] and alert.next_try <= lock.now then
    lock.notice, alert.next_try, alert.changed = alert.queue[1], lock.start + Timing.NOTICE, true
    lock.notice.tries = lock.notice.tries + 1
  end
  ends = math.min(ends, lock.now + LONGEST)
  if not (alert.failed or alert.overdue or alert.queue[1]) then
    return alert.changed and Marks.forget(lock, Marks.ALERT)
  elseif alert.changed or alert.ends < ends then
    alert.changed, alert.ends = nil, math.max(ends, lock.now) + GIVE_UP_AFTER
    local fence, body = Bucket.next_fence(lock.bucket), cmsgpack.pack(alert)
    Marks.add(lock, { id = Marks.ALERT, fence = fence, order = 0, ends = alert.ends, body = body })
  end
end

-- Returns when the job must be reviewed even if nothing changes, or nil if there is no need.
function Alerts.next_look(lock, job)
  local alert = Alerts.load(lock)
  local to_send = alert.queue[1] and math.max(alert.next_try, lock.now + 1)
  local to_settle = not alert.failed
    and has_failed(lock, job.run)
    and math.max(job.run.ends + SETTLE, lock.now + 1000)
  -- A change that came during a recovery has not been reviewed yet.
  return lock.bucket.recovering and lock.now + 1
    or to_send and to_settle and math.min(to_send, to_settle)
    or to_send
    or to_settle
    or nil
end

return Alerts
