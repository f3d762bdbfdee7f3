-- A lock's runs, by fence. A job's latest run is not here, but in the job's record.
local Bucket = require('lib/bucket')
local Changes = require('lib/changes')
local Ends = require('lib/ends')
local Number = require('lib/number')
local Run = require('lib/run')
local RunIndex = require('lib/run_index')

local KeptRuns = {}

-- This many of the latest runs are kept, and as many again of the older ones that were not done.
local KEPT = 100

local function read(lock, ...)
  local records = redis.call('ZRANGE', Bucket.key(lock.bucket, Keys.RUNS), ...)
  lock.bucket.batch.work = lock.bucket.batch.work + #records / 2
  return records
end

local function with_fence(lock, fence)
  return read(lock, Number.text(fence), Number.text(fence), 'BYSCORE')
end

local function oldest(lock, count)
  return read(lock, '0', Number.text(count - 1))
end

local function take_out(lock, record)
  local run = Run.decode(record, 1)
  redis.call('ZREM', Bucket.key(lock.bucket, Keys.RUNS), record)
  RunIndex.replace(lock, RunIndex.KEPT, run, nil)
  return run
end

-- Logs a run. If there is no record, it logs that the run has gone.
function KeptRuns.log(lock, run, record)
  local key = Changes.key_by_fence(Kind.Run, lock.name, run.fence)
  Changes.log(lock.bucket, Reach.Disk, key, run.fence, Run.forgotten_at(run), record)
end

function KeptRuns.add(lock, run)
  local record = Run.encode(run)
  redis.call('ZADD', Bucket.key(lock.bucket, Keys.RUNS), Number.text(run.fence), record)
  RunIndex.replace(lock, RunIndex.KEPT, nil, run)
  Ends.no_later(lock, Ends.RUNS, Run.forgotten_at(run))
  lock.runs_changed = true
  KeptRuns.log(lock, run, record)
end

function KeptRuns.find(lock, fence)
  local record = with_fence(lock, fence)[1]
  return record and Run.decode(record, 1)
end

-- Newest first.
function KeptRuns.latest(lock, count)
  local runs = read(lock, '0', Number.text(count - 1), 'REV')
  for i, record in ipairs(runs) do
    runs[i] = Run.decode(record, 1)
  end
  return runs
end

-- The run as callers see it, or nil if it is forgotten.
function KeptRuns.show(lock, run)
  -- Among the kept runs, only a plain lease's can still be running. Its record has the lease's
  -- latest end.
  run.outcome = run.outcome == Run.RUNNING and run.ends <= lock.now and Run.EXPIRED or run.outcome
  return Run.forgotten_at(run) > lock.now and run or nil
end

-- The caller must then log that the run has gone, or add another version of it.
function KeptRuns.remove(lock, fence)
  for _, record in ipairs(with_fence(lock, fence)) do
    take_out(lock, record)
  end
end

function KeptRuns.drop_all(lock)
  for _, record in ipairs(oldest(lock, 2 * KEPT)) do
    KeptRuns.log(lock, take_out(lock, record))
  end
  Ends.set(lock, Ends.RUNS, nil)
end

-- Drops what is too old to be kept.
function KeptRuns.commit(lock)
  local count = redis.call('ZCARD', Bucket.key(lock.bucket, Keys.RUNS)) - KEPT
  local older, undone = count > 0 and oldest(lock, count) or {}, 0
  for i = #older, 1, -1 do
    local is_done = Run.outcome_in(older[i]) == Run.DONE
    undone = undone + (is_done and 0 or 1)
    if is_done or undone > KEPT then
      KeptRuns.log(lock, take_out(lock, older[i]))
    end
  end
end

-- Removes the runs that are forgotten.
function KeptRuns.sweep(lock)
  local first
  for _, record in ipairs(oldest(lock, 2 * KEPT)) do
    local forgotten = Run.forgotten_at(Run.decode(record, 1))
    if forgotten <= lock.now then
      take_out(lock, record)
    else
      first = math.min(first or forgotten, forgotten)
    end
  end
  Ends.set(lock, Ends.RUNS, first)
end

return KeptRuns
