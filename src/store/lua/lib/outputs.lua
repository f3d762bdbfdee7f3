-- What runs have printed: the last run's output, and that of the last ten that failed.
local Lease = require('lib/lease')
local Marks = require('lib/marks')
local Run = require('lib/run')

local Outputs = {}

local FAILURES_KEPT = 10

local function failure_id(slot)
  return slot == 1 and Marks.FAILED_OUTPUT or Marks.FAILED_OUTPUT .. slot
end

-- Returns the outputs of failed runs, newest first. A slot that is empty has the fence 0.
local function failures(lock)
  local marks = {}
  for slot = 1, FAILURES_KEPT do
    marks[slot] = Marks.peek(lock, failure_id(slot)) or { id = failure_id(slot), fence = 0 }
  end
  table.sort(marks, function(one, other)
    return one.fence > other.fence
  end)
  lock.bucket.batch.work = lock.bucket.batch.work + FAILURES_KEPT
  return marks
end

function Outputs.keep(lock, lease, is_done, text)
  local run, ends = Run.of(lock, lease), Lease.end_after(lock.start, lease.remember)
  local outcome = is_done and Run.DONE or Run.FAILED
  local body =
    cmsgpack.pack({ once = run.once, attempt = run.attempt, outcome = outcome, text = text })
  for _, id in ipairs({ Marks.OUTPUT, not is_done and failures(lock)[FAILURES_KEPT].id or nil }) do
    Marks.add(lock, { id = id, fence = lease.fence, order = 0, ends = ends, body = body })
  end
end

-- Returns the newest output that fits, or nil. If no fence is given, any run fits.
function Outputs.find(lock, has_failed, fence)
  local marks = (has_failed or fence) and failures(lock) or {}
  if not has_failed then
    table.insert(marks, 1, Marks.peek(lock, Marks.OUTPUT) or { fence = 0 })
  end
  for _, mark in ipairs(marks) do
    if mark.fence > 0 and mark.fence == (fence or mark.fence) then
      local output = cmsgpack.unpack(Marks.find(lock, mark.id).body)
      output.fence = mark.fence
      return output
    end
  end
end

function Outputs.forget(lock)
  Marks.forget(lock, Marks.OUTPUT)
  for slot = 1, FAILURES_KEPT do
    Marks.forget(lock, failure_id(slot))
  end
end

return Outputs
