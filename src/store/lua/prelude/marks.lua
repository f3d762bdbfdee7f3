local MARK = '>dI6I6Hc0'

-- The done mark of a once ID, as a reply, while it is remembered.
local function mark_of(once)
  local entry = call('HGET', KEYS[DONE], once)
  if entry then
    local fence, finished, ends, owner = unpacked(MARK, entry)
    return ends > now and { 'done', once, owner, fence, finished, ends } or nil
  end
end
