-- Done marks, by once ID.
local Keys = require('lib/keys')
local Roster = require('lib/roster')

local Marks = {}

local MARK = '>dI6I6Hc0'

-- The mark, while it is remembered.
function Marks.find(lock, once)
  local entry = Roster.get(lock, Keys.DONE, once)
  if entry then
    local fence, finished, ends, owner = struct.unpack(MARK, entry)
    return ends > lock.now
        and { once = once, fence = fence, finished = finished, ends = ends, owner = owner }
      or nil
  end
end

function Marks.add(lock, mark)
  Roster.prune(lock, Keys.DONE)
  local entry = struct.pack(MARK, mark.fence, mark.finished, mark.ends, #mark.owner, mark.owner)
  Roster.put(lock, Keys.DONE, mark.once, entry, mark.ends)
  Roster.set_expiry(lock, Keys.DONE)
  if lock.line_until > 0 then
    require('lib/wake').finished(lock, mark.once)
  end
end

function Marks.remove(lock, mark)
  Roster.remove(lock, Keys.DONE, mark.once)
  Roster.set_expiry(lock, Keys.DONE)
end

return Marks
