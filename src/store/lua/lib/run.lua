-- A run: what became of one lease that is on record, or of an occasion that never had one.
--
--   started, finished  by the wall clock. While it runs, `finished` forecasts the lease's end.
--   ends               the same moment as `finished`, by the store's clock
--   occasions, first   for a row that stands for several occasions: how many, and the earliest
local Clock = require('lib/clock')

local Run = { RUNNING = 0, DONE = 1, FAILED = 2, CANCELLED = 3, REVOKED = 4, EXPIRED = 5 }
Run.MISSED, Run.SKIPPED = 6, 7

local RECORD, OUTCOME_AT = '>dI4BI6I6I6I6Hc0Hc0Hc0', 13
-- These fields are left out of the record while all of them are empty.
local EXTRAS = '>BI4I6'

function Run.of(lock, lease)
  return {
    fence = lease.fence,
    attempt = math.max(lease.attempt or 1, 1),
    outcome = Run.RUNNING,
    started = lease.granted,
    finished = Clock.forecast(lock.bucket, lease.ends),
    ends = lease.ends,
    remember = lease.remember,
    once = lease.once,
    owner = lease.owner,
    note = lease.note or '',
    overrode = lease.overrode,
  }
end

function Run.decode(record, from)
  local run = {}
  local rest
  -- stylua: ignore
  run.fence, run.attempt, run.outcome, run.started, run.finished, run.ends, run.remember,
    run.once, run.owner, run.note, rest = struct.unpack(RECORD, record, from)
  if rest <= #record then
    local overrode, occasions, first = struct.unpack(EXTRAS, record, rest)
    run.overrode = overrode == 1 or nil
    run.occasions, run.first = occasions > 0 and occasions or nil, first > 0 and first or nil
  end
  return run
end

function Run.encode(run)
  local extras = (run.overrode or run.occasions)
    and struct.pack(EXTRAS, run.overrode and 1 or 0, run.occasions or 0, run.first or 0)
  -- stylua: ignore
  return struct.pack(
    RECORD, run.fence, run.attempt, run.outcome, run.started, run.finished, run.ends, run.remember,
    #run.once, run.once, #run.owner, run.owner, #run.note, run.note
  ) .. (extras or '')
end

function Run.outcome_in(record)
  return string.byte(record, OUTCOME_AT)
end

function Run.is_unstarted(run)
  return run.outcome == Run.MISSED or run.outcome == Run.SKIPPED
end

function Run.finish(lock, run, outcome)
  run.outcome, run.finished, run.ends = outcome, lock.bucket.batch.wall, lock.start
end

function Run.has_failed(run)
  return run.outcome == Run.FAILED or run.outcome == Run.REVOKED or run.outcome == Run.EXPIRED
end

function Run.forgotten_at(run)
  return run.ends + 1 + run.remember
end

-- Nothing is written when a lease runs out, so a run learns of that when it is read.
function Run.catch_up(lock, run)
  local lease = lock.exclusive
  if run.outcome == Run.RUNNING and lease and lease.fence == run.fence then
    run.finished, run.ends = Clock.forecast(lock.bucket, lease.ends), lease.ends
  elseif run.outcome == Run.RUNNING and run.ends > lock.now then
    Run.finish(lock, run, Run.EXPIRED)
  elseif run.outcome == Run.RUNNING then
    run.outcome = Run.EXPIRED
  end
  return run
end

return Run
