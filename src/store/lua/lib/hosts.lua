-- The processes that attend a job. Each one repeats that every few seconds, so the servers keep no
-- copy of this list.
local Bucket = require('lib/bucket')
local Ends = require('lib/ends')

local Hosts = {}

-- The last host to leave stays listed for this long, to show what the schedule was.
local LINGER = 3600000

function Hosts.read(lock)
  local record = redis.call('GET', Bucket.key(lock.bucket, Keys.HOSTS))
  return record and cmsgpack.unpack(record) or {}
end

function Hosts.present(lock, hosts, but_for)
  local present = {}
  for _, host in ipairs(hosts) do
    present[#present + 1] = host.ends > lock.now and host.id ~= but_for and host or nil
  end
  return present
end

local function forgotten_at(hosts)
  local ends = 0
  for _, host in ipairs(hosts) do
    ends = math.max(ends, host.ends + LINGER)
  end
  return ends
end

function Hosts.save(lock, hosts)
  redis.call('SET', Bucket.key(lock.bucket, Keys.HOSTS), cmsgpack.pack(hosts))
  Ends.set(lock, Ends.HOSTS, forgotten_at(hosts))
end

-- Puts a host in place of its earlier entry, and returns those that attend now.
function Hosts.put(lock, hosts, host)
  local kept = Hosts.present(lock, hosts, host.id)
  for _, other in ipairs(kept) do
    -- A command can be long, so the list stores each distinct command only once.
    host.command = other.command ~= host.command and host.command or nil
  end
  kept[math.min(#kept + 1, Limit.HOSTS)] = host
  lock.bucket.batch.work = lock.bucket.batch.work + #kept / 4
  Hosts.save(lock, kept)
  return Hosts.present(lock, kept)
end

function Hosts.sweep(lock)
  if forgotten_at(Hosts.read(lock)) <= lock.now then
    redis.call('DEL', Bucket.key(lock.bucket, Keys.HOSTS))
    Ends.set(lock, Ends.HOSTS, nil)
  end
end

return Hosts
