-- Asks the ACL about every command that Leasehold needs, without running any, and sees what
-- a script can learn from INFO.
--
-- ARGV[1] a key under the prefix, ARGV[2] the channel, ARGV[3] '1' if WAIT is needed
-- Reply: the commands that are denied; 1 if it sees the replication ID; 1 if it sees evictions
local key, channel = ARGV[1], ARGV[2]
local needed = {
  { 'TIME' },
  { 'PING' },
  { 'EVALSHA', '0', '1', key },
  { 'GET', key },
  { 'MGET', key },
  { 'SET', key, '0' },
  { 'DEL', key },
  { 'HGET', key, '0' },
  { 'HSET', key, '0', '0' },
  { 'HDEL', key, '0' },
  { 'ZADD', key, '0', '0' },
  { 'ZREM', key, '0' },
  { 'ZCARD', key },
  { 'ZMSCORE', key, '0' },
  { 'ZRANGE', key, '0', '0' },
  { 'PUBLISH', channel, '0' },
  { 'SUBSCRIBE', channel },
  ARGV[3] == '1' and { 'WAIT', '0', '0' } or nil,
}

-- Naming a library that is missing raises an error.
assert(struct.pack and cmsgpack.pack)

local info = redis.pcall('INFO', 'stats', 'replication')
local function sees(pattern)
  return type(info) == 'string' and string.find(info, pattern) and 1 or 0
end
local denied = {}
local reply = { denied, sees('master_replid:0*[1-9a-f]'), sees('evicted_keys:%d') }
if not pcall(function()
  return assert(redis.acl_check_cmd)
end) then
  return reply
end

for _, command in ipairs(needed) do
  -- A command that was renamed away raises an error.
  local exists, allowed = pcall(redis.acl_check_cmd, unpack(command))
  if not (exists and allowed) then
    denied[#denied + 1] = command[1]
  end
end
return reply
