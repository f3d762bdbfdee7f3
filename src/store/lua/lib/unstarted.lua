-- Rows among a job's runs for the occasions that no host started: missed, or skipped for a reason.
local Bucket = require('lib/bucket')
local KeptRuns = require('lib/kept_runs')
local Run = require('lib/run')

local Unstarted = {}

-- In a streak of occasions with one cause, this many keep rows of their own. The earlier ones share
-- a row.
local APART = 4

local function is_streak(job, rows, new)
  for _, row in ipairs(rows) do
    if row.outcome ~= new.outcome or row.note ~= new.note then
      return false
    end
  end
  return #rows == APART + 1 and not (job.run and job.run.fence > rows[#rows].fence)
end

local function drop(lock, row)
  KeptRuns.remove(lock, row.fence)
  KeptRuns.log(lock, row)
end

-- `at` is the occasion's instant, by the wall clock. `once` is empty if its ID is not known.
function Unstarted.add(lock, job, once, at, outcome, note)
  local rows = KeptRuns.latest(lock, APART + 1)
  if once ~= '' and rows[1] and rows[1].once == once then
    return
  end
  local new = { once = once, outcome = outcome, note = note, owner = '', attempt = 0 }
  new.fence, new.started, new.finished = Bucket.next_fence(lock.bucket), at, at
  new.ends, new.remember = lock.start, job.remember
  if is_streak(job, rows, new) then
    local later, earlier = rows[APART], rows[APART + 1]
    later.occasions = (later.occasions or 1) + (earlier.occasions or 1)
    later.first = earlier.first or earlier.started
    drop(lock, earlier)
    KeptRuns.remove(lock, later.fence)
    KeptRuns.add(lock, later)
  end
  KeptRuns.add(lock, new)
end

-- Removes the row of an occasion that has started after all.
function Unstarted.withdraw(lock, once)
  for _, row in ipairs(KeptRuns.latest(lock, APART)) do
    if row.once == once and Run.is_unstarted(row) then
      drop(lock, row)
    end
  end
end

function Unstarted.for_a_pause(pause)
  return Run.SKIPPED, pause.note == '' and 'paused' or 'paused: ' .. pause.note
end

return Unstarted
