-- A bucket's pauses in byte order: each paused prefix, and each paused name followed by a zero.
-- It follows from the marks, so restoring those restores it. It may list a pause that has ended.
local Bucket = require('lib/bucket')

local PauseIndex = {}

-- The bucket's record sums the index up as one of these, so that most grants need not read it.
local EMPTY, SOME, WITH_EMPTY_PREFIX = 0, 1, 2

local function summarise(bucket)
  local first = redis.call('ZRANGE', Bucket.key(bucket, Keys.PAUSES), '0', '0')[1]
  local summary = first == '' and WITH_EMPTY_PREFIX or first and SOME or EMPTY
  if summary ~= bucket.pause_summary then
    Bucket.open_fully(bucket)
    bucket.pause_summary = summary
    Bucket.changed(bucket)
  end
end

function PauseIndex.add(bucket, member)
  redis.call('ZADD', Bucket.key(bucket, Keys.PAUSES), '0', member)
  summarise(bucket)
end

function PauseIndex.remove(bucket, member)
  if redis.call('ZREM', Bucket.key(bucket, Keys.PAUSES), member) > 0 then
    summarise(bucket)
  end
end

-- Returns the longest member that is a prefix of the text. Such a member is also a prefix of the
-- last member that sorts before the text, which is how it is found.
function PauseIndex.covering(bucket, text)
  local key = KEYS[bucket.first_key + Keys.PAUSES]
  while text ~= '' do
    local member = redis.call('ZRANGE', key, '[' .. text, '-', 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
    if not member then
      return nil
    end
    local common = 0
    while common < #member and string.byte(member, common + 1) == string.byte(text, common + 1) do
      common = common + 1
    end
    if common == #member then
      return member
    end
    text = string.sub(text, 1, common)
  end
  return bucket.pause_summary == WITH_EMPTY_PREFIX and '' or nil
end

return PauseIndex
