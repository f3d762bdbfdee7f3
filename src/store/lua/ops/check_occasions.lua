-- Gives a row to each of these occasions that no host has started, and notes when to check again.
local Job = require('lib/job')
local Marks = require('lib/marks')
local Pauses = require('lib/pauses')
local Run = require('lib/run')
local Unstarted = require('lib/unstarted')

-- This many runs reach back to the last check, even for a job that runs every second.
local RUNS_READ = 16

local function has_started(lock, job, once)
  return job.run and job.run.once == once
    or Marks.peek(lock, once)
    or Marks.peek(lock, Marks.TALLY .. once)
end

-- The outcome and the note for an occasion at this instant.
local function why_not(lock, runs, at)
  local pause = Pauses.peek(lock)
  pause = pause and Pauses.show(lock, pause)
  if pause and (pause.starts or pause.since) <= at then
    return Unstarted.for_a_pause(pause)
  elseif (Pauses.last_end(lock) or 0) > at and not pause then
    return Unstarted.for_a_pause({ note = '' })
  end
  for _, run in ipairs(runs) do
    if run.started <= at and at < run.finished then
      return Run.SKIPPED,
        'an earlier run was still going' .. (run.once ~= '' and ': ' or '') .. run.once
    end
  end
  return Run.MISSED, 'no host started it'
end

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local job, runs = Job.load(lock), nil
  if job.next_check == 0 or job.checked > args.after then
    -- Another server has checked them, or the job has another schedule by now.
    return Done.Ok
  end
  for i, at in ipairs(args.instants) do
    if not has_started(lock, job, args.onces[i]) then
      runs = runs or Job.runs(lock, job, RUNS_READ)
      Unstarted.add(lock, job, args.onces[i], at, why_not(lock, runs, at))
    end
    job.checked = at
  end
  job.next_check, lock.is_checking = args.next_check, true
  Job.save(lock, job)
  return Done.Ok
end
