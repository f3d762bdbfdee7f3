-- A job: its latest run, its earlier ones, and when it is due. A time of 0 means none.
--
--   ends          when the job is forgotten, as of its last change
--   due           when it is next due, by the wall clock, as `last_done` is
--   expected      the same moment by the store's clock, from which the job is remembered
--   kept          when the last of its runs is forgotten
--   paused_until  the end of its last pause, to excuse a due time that fell within it
local Alerts = require('lib/alerts')
local Bucket = require('lib/bucket')
local Changes = require('lib/changes')
local Clock = require('lib/clock')
local Ends = require('lib/ends')
local Hosts = require('lib/hosts')
local JobIndex = require('lib/job_index')
local Marks = require('lib/marks')
local Number = require('lib/number')
local PauseIndex = require('lib/pause_index')
local Pauses = require('lib/pauses')
local Run = require('lib/run')
local Schedules = require('lib/schedules')

local Job = {}

local PAUSED, OVERDUE, RUNNING, FAILED, OK = 1, 2, 3, 4, 5
local RECORD, EARLIER_RUNS = '>I6I6I6I6I6I6I6', 100

function Job.blank(lock)
  local job = { ends = 0, due = 0, expected = 0, last_done = 0, remember = 0, kept = 0 }
  job.paused_until, job.pause = 0, Marks.peek(lock, Marks.PAUSE)
  return job
end

-- Fills in `job`, and returns it.
function Job.decode(job, record)
  local rest
  job.ends, job.due, job.expected, job.last_done, job.remember, job.kept, job.paused_until, rest =
    struct.unpack(RECORD, record)
  job.run = rest <= #record and Run.decode(record, rest) or nil
  return job
end

function Job.encode(job)
  -- stylua: ignore
  return struct.pack(
    RECORD, job.ends, job.due, job.expected, job.last_done, job.remember, job.kept, job.paused_until
  ) .. (job.run and Run.encode(job.run) or '')
end

-- As it is stored.
function Job.read(lock)
  lock.job_record = redis.call('GET', Bucket.key(lock.bucket, Keys.JOB))
  return lock.job_record and Job.decode(Job.blank(lock), lock.job_record) or Job.blank(lock)
end

-- Makes the job due after so long.
function Job.expect(lock, job, length)
  job.due, job.expected = lock.bucket.batch.wall + length, lock.start + length
end

-- As it is now.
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

local function next_change(lock, job, ends)
  local run = job.run
  local times = {
    job.pause and job.pause.ends or 0,
    run and run.ends or 0,
    run and Run.forgotten_at(run) or 0,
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

-- Without a record, deletes it.
function Job.write(lock, record)
  if record then
    redis.call('SET', Bucket.key(lock.bucket, Keys.JOB), record)
  else
    redis.call('DEL', Bucket.key(lock.bucket, Keys.JOB))
  end
  lock.job_record = record
end

-- Call `read` or `load` first.
function Job.save(lock, job)
  if lock.bucket.batch.notifies and not lock.bucket.paused then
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

-- Without a record, it has gone.
function Job.log_run(lock, run, record)
  local key = Changes.key_by_fence(Kind.Run, lock.name, run.fence)
  Changes.log(lock.bucket, Reach.Disk, key, run.fence, Run.forgotten_at(run), record)
end

local function earlier_runs(lock, count)
  local records =
    redis.call('ZRANGE', Bucket.key(lock.bucket, Keys.RUNS), '0', Number.text(count - 1))
  lock.bucket.batch.work = lock.bucket.batch.work + #records
  return records
end

function Job.add_run(lock, run, record)
  redis.call('ZADD', Bucket.key(lock.bucket, Keys.RUNS), Number.text(run.fence), record)
  Ends.no_later(lock, Ends.RUNS, Run.forgotten_at(run))
  lock.runs_changed = true
  Job.log_run(lock, run, record)
end

local function records_of(lock, fence)
  local key = Bucket.key(lock.bucket, Keys.RUNS)
  return redis.call('ZRANGE', key, Number.text(fence), Number.text(fence), 'BYSCORE')
end

function Job.find_run(lock, fence)
  local record = records_of(lock, fence)[1]
  return record and Run.decode(record, 1)
end

-- The caller logs that it has gone.
function Job.remove_run(lock, fence)
  for _, record in ipairs(records_of(lock, fence)) do
    redis.call('ZREM', Bucket.key(lock.bucket, Keys.RUNS), record)
  end
end

function Job.drop_oldest_runs(lock, count)
  for _, record in ipairs(earlier_runs(lock, count or EARLIER_RUNS)) do
    redis.call('ZREM', Bucket.key(lock.bucket, Keys.RUNS), record)
    Job.log_run(lock, Run.decode(record, 1))
  end
end

-- Keeps only the latest runs.
function Job.commit_runs(lock)
  local excess = redis.call('ZCARD', Bucket.key(lock.bucket, Keys.RUNS)) - EARLIER_RUNS
  if excess > 0 then
    Job.drop_oldest_runs(lock, excess)
  end
end

-- Removes the runs that are forgotten.
function Job.sweep_runs(lock)
  local first
  for _, record in ipairs(earlier_runs(lock, EARLIER_RUNS)) do
    local forgotten = Run.forgotten_at(Run.decode(record, 1))
    if forgotten <= lock.now then
      redis.call('ZREM', Bucket.key(lock.bucket, Keys.RUNS), record)
    else
      first = math.min(first or forgotten, forgotten)
    end
  end
  Ends.set(lock, Ends.RUNS, first)
end

-- Makes this the latest run, unless a later one is known.
function Job.record(lock, job, run)
  if job.run and job.run.fence > run.fence then
    return
  elseif job.run and job.run.fence < run.fence then
    job.kept = math.max(job.kept, Run.forgotten_at(job.run))
    job.superseded = job.run.once ~= run.once and job.run or nil
    Job.add_run(lock, job.run, Run.encode(job.run))
  end
  job.run, job.remember = run, run.remember
  job.last_done = run.outcome == Run.DONE and run.finished or job.last_done
end

-- Newest first.
function Job.runs(lock, job, limit)
  local runs, shown = { Job.last_run(lock, job) }, {}
  for _, record in ipairs(earlier_runs(lock, EARLIER_RUNS)) do
    local run = Run.decode(record, 1)
    -- Only a plain lease's record can still be running. It has the lease's latest end.
    run.outcome = run.outcome == Run.RUNNING and run.ends <= lock.now and Run.EXPIRED or run.outcome
    runs[#runs + 1] = Run.forgotten_at(run) > lock.now and run or nil
  end
  table.sort(runs, function(one, other)
    return one.fence > other.fence
  end)
  for i = 1, math.min(#runs, limit) do
    shown[i] = runs[i]
  end
  return shown
end

-- The job as callers see it.
function Job.show(lock, job)
  return {
    exists = end_of(job) > lock.now,
    state = state_of(lock, job),
    last_done = job.last_done > 0 and job.last_done or nil,
    due = job.due > 0 and job.due or nil,
    pause = job.pause and Pauses.show(lock, job.pause),
    hosts = Hosts.present(lock, Hosts.read(lock)),
    scheduled = Schedules.show(lock),
    last_run = Job.last_run(lock, job),
  }
end

return Job
