local call, pack, unpacked, max = redis.call, struct.pack, struct.unpack, math.max

local time = call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = math.floor(now_us / 1000)

-- Lua's own conversion rounds a 16-digit number.
local function int(number)
  return string.format('%d', number)
end

-- A bucket's record is its stamp (format, birth, last loss, Redis history), its last fence, and
-- the time when its index may go.
local FORMAT, STAMP, BUCKET = 1, '>BdI6c8c8', '>c31dI6'
