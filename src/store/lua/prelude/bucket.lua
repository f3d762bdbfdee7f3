-- KEYS[1] bucket, KEYS[2] index, KEYS[3] the lock's record if the script has one
-- ARGV[1] the stamp that `tend` last gave this server
--
-- Any other stamp means that Redis may have lost writes: the reply is `unchecked`, and nothing
-- has changed.
local found = call('MGET', KEYS[1], KEYS[3] or KEYS[1])
if not found[1] or string.sub(found[1], 1, 31) ~= ARGV[1] then
  return { 'unchecked' }
end
