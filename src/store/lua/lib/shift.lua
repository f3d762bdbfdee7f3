-- Moves a thing onto the store's clock. A copy that counted time differently has already moved the
-- end in the change's header, and the times inside its record must follow. Wall-clock times stay.
local Job = require('lib/job')
local Lease = require('lib/lease')
local Marks = require('lib/marks')
local Run = require('lib/run')

local Shift = {}

local function move(fields, by, ...)
  for _, name in ipairs({ ... }) do
    fields[name] = fields[name] > 0 and fields[name] + by or 0
  end
  return fields
end

local function move_body(id, body, by)
  if string.sub(id, 1, 1) == Marks.TALLY then
    return string.sub(body, 1, 4) .. Run.encode(move(Run.decode(body, 5), by, 'ends'))
  elseif id == Marks.TRIGGERS then
    local triggers = cmsgpack.unpack(body)
    for _, trigger in ipairs(triggers) do
      move(trigger, by, 'ends')
    end
    return cmsgpack.pack(triggers)
  elseif id == Marks.ALERT then
    local alert = move(cmsgpack.unpack(body), by, 'since', 'next_try', 'ends')
    for _, notice in ipairs(alert.queue) do
      move(notice, by, 'expires')
    end
    return cmsgpack.pack(alert)
  end
  return body
end

-- The record of a change that is no ending, with its times moved to match `change.ends`.
function Shift.record(change)
  local record, ends = change.record, change.ends
  if change.kind == Kind.Mark then
    if struct.unpack('>I6', record, 15) == ends then
      return record
    end
    local mark = Marks.decode(change.id, record)
    mark.body, mark.ends = move_body(mark.id, mark.body, ends - mark.ends), ends
    return Marks.encode(mark)
  elseif change.kind == Kind.Run then
    local run = Run.decode(record, 1)
    local by = ends - Run.forgotten_at(run)
    return by == 0 and record or Run.encode(move(run, by, 'ends'))
  elseif change.kind == Kind.Job then
    local job = Job.decode({}, record)
    local by = ends - job.ends
    job.run = job.run and move(job.run, by, 'ends')
    return Job.encode(move(job, by, 'ends', 'expected', 'kept', 'paused_until'))
  end
  local lease = Lease.decode(record, 1)
  return Lease.encode(move(lease, ends - lease.ends, 'ends', 'hold_until'))
end

return Shift
