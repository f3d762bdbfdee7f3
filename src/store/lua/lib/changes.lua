-- What an operation tells its server: that a thing is there, or that it has ended. Whatever other
-- servers must know goes into the log too. protocol/change.rs describes the bytes.
local Bucket = require('lib/bucket')
local Log = require('lib/log')

local Changes = {}

local TOLD, VALUE = '>BdHc0Hc0', '>BdI6'

function Changes.key(kind, name, id)
  return struct.pack('>Bc0Bc0', kind, name, 0, id)
end

-- A lease, a minimum hold or an earlier run is known by its fence.
function Changes.key_by_fence(kind, name, fence)
  return struct.pack('>Bc0Bd', kind, name, 0, fence)
end

-- Without a record, the thing has ended.
local function value_of(fence, ends, record)
  return struct.pack(VALUE, record and 0 or 1, fence, ends) .. (record or '')
end

function Changes.read_value(value)
  local ended, fence, ends, rest = struct.unpack(VALUE, value)
  return { ended = ended == 1, fence = fence, ends = ends, record = string.sub(value, rest) }
end

function Changes.pack(reach, position, key, value)
  return struct.pack(TOLD, reach, position, #key, key, #value, value)
end

local function tell(bucket, reach, position, key, value)
  bucket.batch.changes = bucket.batch.changes .. Changes.pack(reach, position, key, value)
end

-- Whether something that ends then still matters once the grace has passed.
function Changes.is_lasting(bucket, ends)
  return bucket.batch.copies and ends - bucket.start - 1 > bucket.batch.grace
end

-- For this server's journal alone. This is the hot path, so it packs once.
function Changes.journal(bucket, kind, name, fence, ends, record)
  local batch = bucket.batch
  -- stylua: ignore
  batch.changes = batch.changes .. struct.pack(
    '>BdHBc0BdHBdI6c0', Reach.Journal, bucket.fence, #name + 10, kind, name, 0, fence,
    15 + #(record or ''), record and 0 or 1, fence, ends, record or ''
  )
end

-- `bucket.replay` gives a change that is being restored the position that it had.
function Changes.log(bucket, reach, key, fence, ends, record)
  if not bucket.batch.copies then
    return
  end
  local value, replay = value_of(fence, ends, record), bucket.replay
  local position = replay and replay.key == key and replay.position
  if position then
    return Log.put(bucket, position, key, value, record and ends or 0)
  end
  position = Bucket.next_fence(bucket)
  Log.put(bucket, position, key, value, record and ends or 0)
  tell(bucket, bucket.is_renewing and Reach.Log or reach, position, key, value)
end

-- For something lasting that the reply may reveal. It is logged now if it never was.
function Changes.found(bucket, key, fence, ends, record)
  local position = bucket.batch.copies and Log.position_of(bucket, key)
  if not position then
    Changes.log(bucket, Reach.Disk, key, fence, ends, record)
  elseif not bucket.is_renewing then
    tell(bucket, Reach.Disk, position, key, value_of(fence, ends, record))
  end
end

-- Likewise for an ending, which a retried request reports for the first time.
function Changes.found_ending(bucket, key)
  local value = bucket.batch.copies and Log.value_of(bucket, key)
  if value then
    tell(bucket, Reach.Disk, Log.position_of(bucket, key) or 0, key, value)
  end
end

return Changes
