-- A bucket's membership record: the servers that may have reported something from it, and the
-- recovery that is under way. A list of servers is their IDs, each followed by a comma, so that
-- a server is found and removed without a loop in Lua.
local Bucket = require('lib/bucket')
local Number = require('lib/number')

local Members = {}

-- A server that has left is remembered until the bucket's fence has risen by this much.
local LEFT_FOR = 100000

-- Returns nil if the bucket has no such record. The operations of one call share the table.
function Members.load(bucket)
  local batch, key = bucket.batch, Bucket.key(bucket, Keys.MEMBERS)
  if batch[key] == nil then
    local record = bucket.epoch > 0 and redis.call('GET', key)
    batch[key] = record and cmsgpack.unpack(record) or false
  end
  return batch[key] or nil
end

function Members.save(bucket, members)
  local key = Bucket.key(bucket, Keys.MEMBERS)
  bucket.batch[key], bucket.unseen = members, members.unseen == '' and 0 or 1
  redis.call('SET', key, cmsgpack.pack(members))
  Bucket.changed(bucket)
end

function Members.has(list, id)
  return string.find(list, id .. ',', 1, true) ~= nil
end

function Members.with(list, id)
  return Members.has(list, id) and list or list .. id .. ','
end

function Members.without(list, id)
  local first, last = string.find(list, id .. ',', 1, true)
  return first and string.sub(list, 1, first - 1) .. string.sub(list, last + 1) or list
end

function Members.each(list)
  return string.gmatch(list, '([^,]+),')
end

-- Makes the record for a bucket that had none. Its store ID is provisional: a server that has
-- served the store before may still replace it.
function Members.new(bucket)
  local members = { origin = bucket.batch.nonce, born = bucket.batch.wall, provisional = true }
  members.all, members.unseen, members.left, members.about = '', '', {}, {}
  members.completed, members.seen, members.first, members.in_sync = 0, '', 0, {}
  return members
end

-- When the server's last heartbeat came, or 0.
function Members.heard_at(bucket, id)
  return tonumber(redis.call('ZMSCORE', Bucket.key(bucket, Keys.HEARTBEATS), id)[1] or 0)
end

function Members.is_silent(bucket, id)
  return Members.heard_at(bucket, id) + Timing.SILENCE < bucket.now
end

-- Whether the caller would be one too many. Only those that still send heartbeats count.
function Members.is_full(bucket, members)
  local key, since = Bucket.key(bucket, Keys.HEARTBEATS), Number.text(bucket.now - Timing.FRESH)
  return not Members.has(members.all, bucket.batch.id)
    and #redis.call('ZRANGE', key, since, '+inf', 'BYSCORE') >= Limit.SERVERS
end

function Members.silent_since(bucket, time)
  return redis.call(
    'ZRANGE',
    Bucket.key(bucket, Keys.HEARTBEATS),
    '-inf',
    Number.text(time),
    'BYSCORE'
  )
end

function Members.add(bucket, members, id)
  members.all, members.left[id] = Members.with(members.all, id), nil
  redis.call('ZADD', Bucket.key(bucket, Keys.HEARTBEATS), 'GT', Number.text(bucket.start), id)
  bucket.version = Bucket.next_fence(bucket)
end

function Members.remove(bucket, members, id)
  members.all, members.unseen =
    Members.without(members.all, id), Members.without(members.unseen, id)
  redis.call('ZREM', Bucket.key(bucket, Keys.HEARTBEATS), id)
  bucket.version = Bucket.next_fence(bucket)
  for other, position in pairs(members.left) do
    members.left[other] = position + LEFT_FOR > bucket.version and position or nil
  end
  members.left[id], members.about[id] = bucket.version, nil
end

return Members
