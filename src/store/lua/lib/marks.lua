-- What is remembered of a lock beyond its leases: its done marks, and a few other things such as
-- its pause. Of two marks with one ID, the later is the one with the higher fence, and then the one
-- with the higher `order`.
local Changes = require('lib/changes')
local ExpiringSet = require('lib/expiring_set')
local PauseIndex = require('lib/pause_index')

-- A done mark's ID is its once ID. The others start with a byte that no once ID has.
local Marks = {
  -- A once ID follows this byte.
  TALLY = '\1',
  PAUSE = '\2',
  TRIGGERS = '\3',
  OUTPUT = '\4',
  -- This byte stands alone, or a number from 2 to 10 follows it.
  FAILED_OUTPUT = '\5',
  ALERT = '\6',
  -- A paused prefix follows this byte.
  PREFIX = '\7',
  SCHEDULE = '\8',
  PAUSES_ENDED = '\9',
}

local ENTRY = '>dI6I6'

local function key_of(lock, id)
  return Changes.key(Kind.Mark, lock.name, id)
end

-- If the mark is a pause, returns its member in the index of pauses.
local function as_pause(lock, id)
  return id == Marks.PAUSE and lock.name .. '\0'
    or string.sub(id, 1, 1) == Marks.PREFIX and string.sub(id, 2)
end

function Marks.decode(id, entry)
  local fence, order, ends, rest = struct.unpack(ENTRY, entry)
  return { id = id, fence = fence, order = order, ends = ends, body = string.sub(entry, rest) }
end

function Marks.encode(mark)
  return struct.pack(ENTRY, mark.fence, mark.order, mark.ends) .. mark.body
end

-- The mark and its entry, while it is remembered.
function Marks.peek(lock, id)
  local entry = ExpiringSet.get(lock, lock.marks or Keys.MARKS, id)
  local mark = entry and Marks.decode(id, entry)
  if mark and mark.ends > lock.now then
    return mark, entry
  end
end

-- Like `peek`, but for a reply that may reveal the mark. That reply then waits until the mark is on
-- disk.
function Marks.find(lock, id)
  local mark, entry = Marks.peek(lock, id)
  if mark then
    Changes.found(lock.bucket, key_of(lock, id), mark.fence, mark.ends, entry)
  end
  return mark
end

function Marks.add(lock, mark)
  local entry = Marks.encode(mark)
  ExpiringSet.put(lock, Keys.MARKS, mark.id, entry, mark.ends)
  Changes.log(lock.bucket, Reach.Disk, key_of(lock, mark.id), mark.fence, mark.ends, entry)
  lock.marks_changed = true
  if as_pause(lock, mark.id) then
    PauseIndex.add(lock.bucket, as_pause(lock, mark.id))
  end
end

function Marks.remove(lock, mark)
  ExpiringSet.remove(lock, Keys.MARKS, mark.id)
  Changes.log(lock.bucket, Reach.Disk, key_of(lock, mark.id), mark.fence, mark.ends)
  lock.marks_changed = true
  if as_pause(lock, mark.id) then
    PauseIndex.remove(lock.bucket, as_pause(lock, mark.id))
  end
end

-- Removes some marks that have ended. True if more may be left.
function Marks.prune(lock)
  local _, more, ended = ExpiringSet.prune(lock, Keys.MARKS)
  for _, id in ipairs(ended) do
    if as_pause(lock, id) then
      PauseIndex.remove(lock.bucket, as_pause(lock, id))
    end
  end
  return more
end

function Marks.forget(lock, id)
  local mark = Marks.peek(lock, id)
  if mark then
    Marks.remove(lock, mark)
  else
    Changes.found(lock.bucket, key_of(lock, id))
  end
end

return Marks
