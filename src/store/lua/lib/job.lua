-- A job: its latest run, and when it is due. A time of 0 means none.
--
--   ends          when the job is forgotten, as of its last change
--   due           when it is next due, by the wall clock, as `last_done` is
--   expected      the same moment by the store's clock, from which the job is remembered
--   kept          when the last of its runs is forgotten
--   paused_until  the end of its last pause, to excuse a due time that fell within it
--   checked       the occasions up to this wall time have a run, or a row that says why not
--   next_check    the wall time at which the next occasion of its schedule should have started
local Alerts = require('lib/alerts')
local Bucket = require('lib/bucket')
local Changes = require('lib/changes')
local Clock = require('lib/clock')
local Hosts = require('lib/hosts')
local JobIndex = require('lib/job_index')
local KeptRuns = require('lib/kept_runs')
local Marks = require('lib/marks')
local PauseIndex = require('lib/pause_index')
local Pauses = require('lib/pauses')
local Run = require('lib/run')
local RunIndex = require('lib/run_index')
local Schedules = require('lib/schedules')

local Job = {}

local PAUSED, OVERDUE, RUNNING, FAILED, OK = 1, 2, 3, 4, 5
local RECORD, RUN_AT = '>I6I6I6I6I6I6I6I6I6', 55
local RECENT_RUNS, CHECK_AGAIN = 10, 1000

function Job.blank(lock)
  local job = { ends = 0, due = 0, expected = 0, last_done = 0, remember = 0, kept = 0 }
  job.paused_until, job.checked, job.next_check = 0, 0, 0
  job.pause = Marks.peek(lock, Marks.PAUSE)
  return job
end

local function run_in(record)
  return record and #record >= RUN_AT and Run.decode(record, RUN_AT) or nil
end

-- Fills in `job`, and returns it.
function Job.decode(job, record)
  -- stylua: ignore
  job.ends, job.due, job.expected, job.last_done, job.remember, job.kept, job.paused_until,
    job.checked, job.next_check = struct.unpack(RECORD, record)
  job.run = run_in(record)
  return job
end

function Job.encode(job)
  -- stylua: ignore
  return struct.pack(
    RECORD, job.ends, job.due, job.expected, job.last_done, job.remember, job.kept,
    job.paused_until, job.checked, job.next_check
  ) .. (job.run and Run.encode(job.run) or '')
end

-- Returns the job as it is stored.
function Job.read(lock)
  lock.job_record = redis.call('GET', Bucket.key(lock.bucket, Keys.JOB))
  return lock.job_record and Job.decode(Job.blank(lock), lock.job_record) or Job.blank(lock)
end

-- Makes the job due when this length of time has passed.
function Job.expect(lock, job, length)
  job.due, job.expected = lock.bucket.batch.wall + length, lock.start + length
end

-- Returns the job as it is now, with what has expired taken into account.
function Job.load(lock)
  local job = Job.read(lock)
  job.run = job.run and Run.catch_up(lock, job.run)
  if not job.pause and job.paused_until > 0 then
    local resumed = Clock.forecast(lock.bucket, math.min(job.paused_until, lock.now))
    job.due = job.due > resumed and job.due or 0
    job.paused_until = 0
  end
  return job
end

-- A pause does not excuse what was missed before it.
function Job.was_overdue(job, pause)
  return job.due > 0 and job.due <= pause.order
end

function Job.last_run(lock, job)
  return job.run and Run.forgotten_at(job.run) > lock.now and job.run or nil
end

local function state_of(lock, job)
  local run = Job.last_run(lock, job)
  if job.pause then
    return PAUSED
  elseif job.due > 0 and job.due <= lock.bucket.batch.due_by then
    return OVERDUE
  end
  return run and (run.outcome == Run.RUNNING and RUNNING or Run.has_failed(run) and FAILED) or OK
end

local function end_of(job)
  return math.max(
    job.kept,
    job.run and Run.forgotten_at(job.run) or 0,
    job.due > 0 and job.expected + job.remember or 0,
    job.pause and job.pause.ends or 0
  )
end

-- Returns when a review should next look for an occasion that has not started, or 0. After a look
-- it waits a while, so that a clock which disagrees cannot keep it busy.
local function next_check(lock, job)
  local is_unchecked = job.checked < job.due and not job.pause
  local at = job.next_check > 0 and job.next_check or is_unchecked and job.due
  local soonest = lock.now + (lock.is_checking and CHECK_AGAIN or 1)
  return at and math.max(at + lock.bucket.offset, soonest) or 0
end

local function next_change(lock, job, ends)
  local run = job.run
  local times = {
    job.pause and job.pause.ends or 0,
    run and run.ends or 0,
    run and Run.forgotten_at(run) or 0,
    next_check(lock, job),
  }
  for _, at in ipairs(times) do
    ends = at > lock.now and math.min(ends, at) or ends
  end
  return ends
end

-- Brings the job's entry in the index up to date, and returns when the job is forgotten.
function Job.refile(lock, job)
  local bucket, ends = lock.bucket, end_of(job)
  local look = bucket.batch.notifies and Alerts.next_look(lock, job)
  bucket.batch.work = bucket.batch.work + 4
  if bucket.pause_summary > 0 and not job.pause then
    PauseIndex.remove(bucket, lock.name .. '\0')
  end
  if ends <= lock.now and not look then
    JobIndex.set(bucket, lock.name)
  else
    local changes_at =
      math.min(next_change(lock, job, ends > lock.now and ends or look), look or ends)
    JobIndex.set(bucket, lock.name, state_of(lock, job), changes_at, job.due)
  end
  return ends
end

-- Writes the job's record, or deletes it if none is given.
function Job.write(lock, record)
  if lock.job_record == nil then
    Job.read(lock)
  end
  RunIndex.replace(lock, RunIndex.LATEST, run_in(lock.job_record), run_in(record))
  if record then
    redis.call('SET', Bucket.key(lock.bucket, Keys.JOB), record)
  else
    redis.call('DEL', Bucket.key(lock.bucket, Keys.JOB))
  end
  lock.job_record = record
end

-- Call `read` or `load` first.
function Job.save(lock, job)
  if lock.bucket.batch.notifies and not lock.bucket.recovering then
    Alerts.review(lock, job, end_of(job), job.alert)
  end
  local bucket, ends, record = lock.bucket, Job.refile(lock, job), false
  if ends > lock.now then
    if job.pause then
      job.paused_until = Job.was_overdue(job, job.pause) and 0 or job.pause.ends
    end
    job.ends = ends
    record = Job.encode(job)
  end
  if record == lock.job_record then
    return
  end
  Job.write(lock, record)
  Changes.log(bucket, Reach.Disk, Changes.key(Kind.Job, lock.name, ''), 0, ends, record)
end

-- Makes this the latest run, unless a later one is known.
function Job.record(lock, job, run)
  if job.run and job.run.fence > run.fence then
    return
  elseif job.run and job.run.fence < run.fence then
    job.kept = math.max(job.kept, Run.forgotten_at(job.run))
    job.superseded = job.run.once ~= run.once and job.run or nil
    KeptRuns.add(lock, job.run)
  end
  job.run, job.remember = run, run.remember
  job.last_done = run.outcome == Run.DONE and run.finished or job.last_done
end

-- Newest first. Runs are in order of their fences, and unstarted occasions are among them by time.
function Job.runs(lock, job, limit)
  local runs, unstarted, shown = { Job.last_run(lock, job) }, {}, {}
  for _, run in ipairs(KeptRuns.latest(lock, limit)) do
    local list = Run.is_unstarted(run) and unstarted or runs
    list[#list + 1] = KeptRuns.show(lock, run)
  end
  table.sort(runs, function(one, other)
    return one.fence > other.fence
  end)
  for i = 1, math.min(#runs + #unstarted, limit) do
    local is_later = unstarted[1] and (not runs[1] or unstarted[1].started > runs[1].started)
    shown[i] = table.remove(is_later and unstarted or runs, 1)
  end
  return shown
end

-- The job as callers see it.
function Job.show(lock, job)
  local pause, recent = job.pause or Pauses.peek(lock), Job.runs(lock, job, RECENT_RUNS)
  for i, run in ipairs(recent) do
    recent[i] = { run.outcome, run.started }
  end
  return {
    exists = end_of(job) > lock.now,
    state = state_of(lock, job),
    last_done = job.last_done > 0 and job.last_done or nil,
    due = job.due > 0 and job.due or nil,
    pause = pause and Pauses.show(lock, pause),
    recent = recent,
    hosts = Hosts.present(lock, Hosts.read(lock)),
    scheduled = Schedules.show(lock),
    last_run = Job.last_run(lock, job),
  }
end

return Job
