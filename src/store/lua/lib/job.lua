-- A job: its latest run, its earlier ones, and when it is due. A time of 0 means none.
--
--   kept          when the last of its runs is forgotten
--   paused_until  the end of its last pause, to excuse a due time that fell within it
local Bucket = require('lib/bucket')
local JobIndex = require('lib/job_index')
local Keys = require('lib/keys')
local Marks = require('lib/marks')
local Run = require('lib/run')
local text = require('lib/number').text

local Job = { FOR_EVER = 2 ^ 47 }

local PAUSED, OVERDUE, RUNNING, FAILED, OK = 1, 2, 3, 4, 5
local RECORD, EARLIER_RUNS = '>I6I6I6I6I6', 100

function Job.blank(lock)
  local pause = Marks.find(lock, Marks.PAUSE)
  return { due = 0, last_done = 0, remember = 0, kept = 0, paused_until = 0, pause = pause }
end

function Job.load(lock)
  local record, job = redis.call('GET', Bucket.key(lock.bucket, Keys.JOB)), Job.blank(lock)
  if record then
    local rest
    job.due, job.last_done, job.remember, job.kept, job.paused_until, rest =
      struct.unpack(RECORD, record)
    job.run = rest <= #record and Run.catch_up(lock, Run.decode(record, rest)) or nil
  end
  if not job.pause and job.paused_until > 0 then
    job.due = job.due > math.min(job.paused_until, lock.now) and job.due or 0
    job.paused_until = 0
  end
  return job
end

function Job.last_run(lock, job)
  return job.run and Run.forgotten_at(job.run) > lock.now and job.run or nil
end

local function state_of(lock, job)
  local run = Job.last_run(lock, job)
  if job.pause then
    return PAUSED
  elseif job.due > 0 and job.due <= lock.now then
    return OVERDUE
  elseif not run or run.outcome == Run.DONE or run.outcome == Run.CANCELLED then
    return OK
  end
  return run.outcome == Run.RUNNING and RUNNING or FAILED
end

local function end_of(job)
  local forgotten, due = job.run and Run.forgotten_at(job.run) or 0, job.due
  return math.max(
    job.kept,
    forgotten,
    due > 0 and due + job.remember or 0,
    job.pause and job.pause.ends or 0
  )
end

local function next_change(lock, job, ends)
  local run = job.run
  local times = {
    job.due,
    job.pause and job.pause.ends or 0,
    run and run.finished or 0,
    run and Run.forgotten_at(run) or 0,
  }
  for _, at in ipairs(times) do
    ends = at > lock.now and math.min(ends, at) or ends
  end
  return ends
end

function Job.save(lock, job)
  local key, ends = Bucket.key(lock.bucket, Keys.JOB), end_of(job)
  lock.bucket.batch.work = lock.bucket.batch.work + 4
  if ends <= lock.now then
    redis.call('DEL', key)
    return JobIndex.set(lock.bucket, lock.name)
  end
  job.paused_until = job.pause and job.pause.ends or job.paused_until
  local record =
    struct.pack(RECORD, job.due, job.last_done, job.remember, job.kept, job.paused_until)
  redis.call('SET', key, record .. (job.run and Run.encode(job.run) or ''), 'PXAT', text(ends))
  JobIndex.set(lock.bucket, lock.name, state_of(lock, job), next_change(lock, job, ends), ends)
end

local function archive(lock, job)
  local key, run = Bucket.key(lock.bucket, Keys.RUNS), job.run
  job.kept = math.max(job.kept, Run.forgotten_at(run))
  redis.call('ZADD', key, text(run.fence), Run.encode(run))
  if redis.call('ZCARD', key) > EARLIER_RUNS then
    redis.call('ZREM', key, redis.call('ZRANGE', key, '0', '0')[1])
  end
  redis.call('PEXPIREAT', key, text(job.kept))
end

-- Makes this the latest run, unless a later one is known.
function Job.record(lock, job, run)
  if job.run and job.run.fence > run.fence then
    return
  elseif job.run and job.run.fence < run.fence then
    archive(lock, job)
  end
  job.run, job.remember = run, run.remember
  job.last_done = run.outcome == Run.DONE and run.finished or job.last_done
end

-- Newest first.
function Job.runs(lock, job, limit)
  local runs, key = { Job.last_run(lock, job) }, Bucket.key(lock.bucket, Keys.RUNS)
  local earlier = redis.call('ZRANGE', key, '0', text(EARLIER_RUNS))
  lock.bucket.batch.work = lock.bucket.batch.work + #earlier
  for i = #earlier, 1, -1 do
    local run = Run.decode(earlier[i], 1)
    runs[#runs + 1] = #runs < limit and Run.forgotten_at(run) > lock.now and run or nil
  end
  return runs
end

function Job.view_pause(pause)
  return {
    since = pause.order,
    ends = pause.ends < Job.FOR_EVER and pause.ends or nil,
    note = pause.body,
  }
end

function Job.view(lock, job)
  return {
    exists = end_of(job) > lock.now,
    state = state_of(lock, job),
    last_run = Job.last_run(lock, job),
    last_done = job.last_done > 0 and job.last_done or nil,
    due = job.due > 0 and job.due or nil,
    pause = job.pause and Job.view_pause(job.pause),
  }
end

return Job
