-- Keeps a batch of one server's places alive, and repeats what wake-ups should have told it.
--
-- ARGV[3] how long the places stay, ARGV[4] how long to publish changes, ARGV[5...] token hashes
-- Reply: refreshed, the tokens with no place, the head, how long it is blocked, the version
local ends, missing, update = int(now + ARGV[3]), {}, {}

if #ARGV > 4 then
  for i, rank in ipairs(call('ZMSCORE', KEYS[LINE + 2], unpack(ARGV, 5))) do
    if rank then
      update[#update + 1] = ends
      update[#update + 1] = ARGV[i + 4]
    else
      missing[#missing + 1] = ARGV[i + 4]
    end
  end
end
if #update > 0 then
  call('ZADD', KEYS[LINE + 1], 'GT', unpack(update))
  line_dirty = true
end
watch(tonumber(ARGV[4]))

local first, blocked = head(), 0
if first then
  local _, seats = place_of(first)
  blocked = blocked_for(seats)
end
local _, current = version()
return commit({ 'refreshed', missing, first or '', blocked, current })
