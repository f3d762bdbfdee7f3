-- The occasions that an operator has asked for, and that no host has started yet.
local Bucket = require('lib/bucket')
local Marks = require('lib/marks')

local Triggers = { LASTS = 86400000 }

function Triggers.pending(lock)
  local mark, pending = Marks.peek(lock, Marks.TRIGGERS), {}
  for _, trigger in ipairs(mark and cmsgpack.unpack(mark.body) or {}) do
    pending[#pending + 1] = trigger.ends > lock.now and trigger or nil
  end
  return pending
end

function Triggers.save(lock, pending)
  if #pending == 0 then
    return Marks.forget(lock, Marks.TRIGGERS)
  end
  local fence, ends = Bucket.next_fence(lock.bucket), pending[#pending].ends
  local body = cmsgpack.pack(pending)
  Marks.add(lock, { id = Marks.TRIGGERS, fence = fence, order = 0, ends = ends, body = body })
end

-- Drops the trigger of an occasion that has started, or never will.
function Triggers.drop(lock, once)
  local pending = string.find(once, Reserved.TRIGGER, 1, true) == 1 and Triggers.pending(lock) or {}
  for i, trigger in ipairs(pending) do
    if trigger.once == once then
      table.remove(pending, i)
      return Triggers.save(lock, pending)
    end
  end
end

return Triggers
