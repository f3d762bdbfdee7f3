-- A run: what became of one lease with a once ID.
--
--   started, finished  by the wall clock. While it runs, `finished` forecasts the lease's end.
--   ends               the same moment as `finished`, by the store's clock
local Clock = require('lib/clock')

local Run = { RUNNING = 0, DONE = 1, FAILED = 2, CANCELLED = 3, REVOKED = 4, EXPIRED = 5 }

local RECORD = '>dI4BI6I6I6I6Hc0Hc0Hc0'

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
  }
end

function Run.decode(record, from)
  local run = {}
  -- stylua: ignore
  run.fence, run.attempt, run.outcome, run.started, run.finished, run.ends, run.remember,
    run.once, run.owner, run.note = struct.unpack(RECORD, record, from)
  return run
end

function Run.encode(run)
  -- stylua: ignore
  return struct.pack(
    RECORD, run.fence, run.attempt, run.outcome, run.started, run.finished, run.ends, run.remember,
    #run.once, run.once, #run.owner, run.owner, #run.note, run.note
  )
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
