-- Takes expired locks out of a bucket's index.
--
-- KEYS[3...] lock records, ARGV[2...] their names
-- Reply: swept, how many
local swept = 0
for i, record in ipairs(call('MGET', unpack(KEYS, 3))) do
  if not record then
    swept = swept + call('ZREM', KEYS[2], ARGV[i + 1])
  end
end
return { 'swept', swept }
