-- What is known of one once ID: its done mark, or until then the tally of its attempts.
local Clock = require('lib/clock')
local Lease = require('lib/lease')
local Marks = require('lib/marks')
local Run = require('lib/run')
local Wake = require('lib/wake')

local Occasions = {}

local DONE, COUNT = '>Hc0BHc0', '>BI3'

function Occasions.done(lock, once)
  local mark = Marks.find(lock, once)
  if not mark then
    return nil
  end
  local owner, outcome, note = struct.unpack(DONE, mark.body)
  return {
    once = once,
    fence = mark.fence,
    finished = mark.order,
    ends = mark.ends,
    owner = owner,
    outcome = outcome,
    note = note,
  }
end

-- A done mark as callers see it.
function Occasions.show(lock, done)
  done.ends = Clock.forecast(lock.bucket, done.ends)
  return done
end

-- A tally's fence is that of the first attempt, and its `order` rises with each change.
function Occasions.tally(lock, once)
  local tally = Marks.find(lock, Marks.TALLY .. once)
  if tally then
    local interrupted, count, rest = struct.unpack(COUNT, tally.body)
    tally.interrupted, tally.count, tally.run =
      interrupted == 1, count, Run.decode(tally.body, rest)
  end
  return tally
end

-- A run that is `interrupted` has failed through no fault of its own.
function Occasions.count(lock, tally, count, run, interrupted)
  Marks.add(lock, {
    id = Marks.TALLY .. run.once,
    fence = tally and tally.fence or run.fence,
    order = tally and tally.order + 1 or 1,
    ends = math.max(Run.forgotten_at(run), tally and tally.ends or 0),
    body = struct.pack(COUNT, interrupted and 1 or 0, math.min(count, 2 ^ 24 - 1))
      .. Run.encode(run),
  })
end

-- Tells those who wait for this once ID to look again.
function Occasions.announce(lock, once)
  if lock.line_until > 0 then
    Wake.finished(lock, once)
  end
end

-- Closes an occasion whose run is done or cancelled. Its tally is no longer needed, and is dropped.
function Occasions.close(lock, tally, run)
  Marks.add(lock, {
    id = run.once,
    fence = run.fence,
    order = lock.bucket.batch.wall,
    ends = Lease.end_after(lock.start, run.remember),
    body = struct.pack(DONE, #run.owner, run.owner, run.outcome, #run.note, run.note),
  })
  if tally then
    Marks.remove(lock, tally)
  end
  Occasions.announce(lock, run.once)
end

return Occasions
