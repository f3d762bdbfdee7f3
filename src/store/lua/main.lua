-- Runs a batch of operations, each atomically and in order. protocol/call.rs describes what it is
-- sent, and the status that it gives each operation.
local Bucket = require('lib/bucket')
local Changes = require('lib/changes')
local Clock = require('lib/clock')
local Lock = require('lib/lock')
local Log = require('lib/log')
local Plain = require('lib/plain')
local Wake = require('lib/wake')

-- A batch may read or remove this many entries, beyond the fixed cost of its operations.
local MAX_WORK = 250

-- Whether an operation must wait for the recovery. While Redis may lack lasting things, or still
-- have some that have ended, clients are told about none of them.
local function must_wait(path, stage)
  local is_of_a_lease = path == 'ops/renew' or path == 'ops/release'
  return Rule.ChangeOnlyWhatIsWhole
    and not (path == 'ops/merge' or path == 'ops/restore')
    and not (stage == Stage.HasLeases and is_of_a_lease)
end

local function on_lock(path, bucket, name, args)
  if bucket.stage > Stage.Whole and must_wait(path, bucket.stage) then
    return Status.Recovering
  end
  local lock = bucket.key_count > Keys.LOG and Lock.open(bucket, name)
  if not lock then
    return Status.AllKeys
  end
  local reply = Lock.prune(lock) and operation(path)(lock, args)
  if reply ~= Status.AllKeys then
    Lock.commit(lock)
  end
  return reply or Status.Again
end

-- Whether the bucket's slot is wholly on this node. Redis checks undeclared keys only as they are
-- used, so an operation could fail half way while its slot moves. A moving slot refuses a missing
-- key, so reading a key that never exists finds that out first.
local function is_here(bucket_key)
  local found = redis.pcall('MGET', bucket_key, bucket_key .. '?')
  return found[1]
end

-- Adds the names of all a bucket's keys to KEYS, and returns where they start.
local function name_keys(batch, bucket_key)
  batch.suffixes = batch.suffixes or Keys.SUFFIXES
  local at = #KEYS + 1
  KEYS[at] = bucket_key
  for i, suffix in ipairs(batch.suffixes) do
    KEYS[at + i] = bucket_key .. suffix
  end
  return at
end

-- Runs one operation. If it has no epoch, it checks the bucket for itself. If it has no name, it is
-- about the whole bucket. This returns a reply, or else nil and a result that is packed already.
local function run(batch, path, number, at, key_count, epoch, fence, offset, latest, name, args)
  if batch.spans_slots and not is_here(KEYS[at]) then
    return Status.Elsewhere
  end
  batch.local_key = KEYS[at]
  if path == 'ops/heartbeat' and key_count == 1 then
    at, key_count = name_keys(batch, KEYS[at]), Keys.OF_BUCKET
  end
  local result = Rule.TakeShortcuts
    and Rule.ExpireByTheEarlier
    and Rule.StartByTheLater
    and (path == 'ops/acquire' or path == 'ops/release' or path == 'ops/heartbeat')
    and (key_count <= Keys.PLAIN or path == 'ops/heartbeat')
    and Plain.run(batch, path, number, at, key_count, epoch, fence, offset, latest, name, args)
  if result then
    return nil, result
  end
  local bucket = Bucket.open(batch, at, key_count, name)
  if epoch and not Bucket.is_as_seen(bucket, epoch, fence) then
    return Status.Unchecked
  elseif latest then
    if not (bucket.epoch and Clock.admits(bucket, offset, latest)) then
      return Status.Unchecked
    end
    Clock.advance(bucket, latest)
  end
  local reply
  if name then
    reply = on_lock(path, bucket, name, args)
  else
    reply = operation(path)(bucket, args)
  end
  Bucket.save(bucket)
  if bucket.appended then
    batch.segments[#batch.segments + 1] = Log.segment(bucket, number)
  end
  if bucket.owed then
    Changes.tell_owed(bucket)
  end
  return reply
end

local function field(info, name, pattern)
  local _, last = string.find(info, name, 1, true)
  return last and string.match(info, pattern, last + 1)
end

-- A call that spans a Cluster's slots declares no keys. They come first among its arguments, and
-- their number comes last.
local header_at, spans_slots = 1, #KEYS == 0
if spans_slots then
  KEYS, header_at = ARGV, table.remove(ARGV) + 1
end
local batch = cmsgpack.unpack(ARGV[header_at])
batch.spans_slots = spans_slots
local time = redis.call('TIME')
batch.wall, batch.work = time[1] * 1000 + math.floor(time[2] / 1000), 0
-- A due time has passed only if this server's clock agrees, so one wrong clock raises no alert.
batch.due_by = math.min(batch.wall, batch.host_time)

-- The replication ID changes at each start and promotion, whatever proxy stands in front.
local info = redis.pcall('INFO', 'stats', 'replication')
batch.info = type(info) == 'string' and info or ''
batch.history = field(batch.info, 'master_replid:', '^................') or batch.process
batch.evicted = tonumber(field(batch.info, 'evicted_keys:', '^%d+') or 0)
if batch.evicted > 0 then
  -- The volatile policies evict only keys with an expiry, and none of these has one.
  local memory = redis.pcall('INFO', 'memory')
  local spares_us = type(memory) == 'string' and field(memory, 'maxmemory_policy:', '^volatile')
  batch.evicted = spares_us and 0 or batch.evicted
end

local results = {}
batch.segments = {}
for i = header_at + 1, #ARGV do
  local ran, reply, result = true, Status.Deferred, nil
  batch.changes, batch.changed_bucket = '', false
  if batch.work < MAX_WORK then
    ran, reply, result = pcall(run, batch, cmsgpack.unpack(ARGV[i]))
  end
  if ran then
    results[i - header_at] = result or cmsgpack.pack(batch.changes, reply)
  else
    -- The failed operation may have logged something, so the bucket's position is saved.
    pcall(Bucket.save, batch.bucket)
    local why = type(reply) == 'table' and reply.err or reply
    results[i - header_at] = cmsgpack.pack(batch.changes, Status.Failed, why)
  end
end
if batch.segments[1] then
  Wake.publish(string.char(Hint.Logged) .. table.concat(batch.segments))
end
if batch.confirm and batch.local_key then
  Bucket.touch(batch.local_key)
end
return results
