-- Done marks, by once ID.
local Facts = require('lib/facts')
local Keys = require('lib/keys')
local Roster = require('lib/roster')

local Marks = {}

local MARK, ONCE = '>dI6I6Hc0', '>Hc0'

local function entry_of(mark)
  return struct.pack(MARK, mark.fence, mark.finished, mark.ends, #mark.owner, mark.owner)
end

-- A journal's record of a mark is its once ID and then its entry.
local function record_of(once, entry)
  return struct.pack(ONCE, #once, once) .. entry
end

function Marks.decode(record)
  local once, at = struct.unpack(ONCE, record)
  local fence, finished, ends, owner = struct.unpack(MARK, record, at)
  return { once = once, fence = fence, finished = finished, ends = ends, owner = owner }
end

-- The mark, while it is remembered. Whoever finds it may report it.
function Marks.find(lock, once)
  local entry = Roster.get(lock, Keys.DONE, once)
  local record = entry and record_of(once, entry)
  local mark = record and Marks.decode(record)
  if mark and mark.ends > lock.now then
    Facts.tell(lock, Facts.LIVE, Facts.MARK, mark.fence, mark.ends, record)
    return mark
  end
end

function Marks.add(lock, mark)
  local entry = entry_of(mark)
  Roster.prune(lock, Keys.DONE)
  Roster.put(lock, Keys.DONE, mark.once, entry, mark.ends)
  Roster.set_expiry(lock, Keys.DONE)
  Facts.tell(lock, Facts.LIVE, Facts.MARK, mark.fence, mark.ends, record_of(mark.once, entry))
  if lock.line_until > 0 then
    require('lib/wake').finished(lock, mark.once)
  end
end

function Marks.remove(lock, mark)
  Roster.remove(lock, Keys.DONE, mark.once)
  Roster.set_expiry(lock, Keys.DONE)
  Facts.ended(lock, Facts.MARK, mark.fence, mark.ends, record_of(mark.once, entry_of(mark)))
end

return Marks
