-- What an operation tells its server: that a thing is there, or that it has ended. Whatever other
-- servers must know goes into the log too. protocol/change.rs describes the bytes.
local Bucket = require('lib/bucket')
local Log = require('lib/log')

local Changes = {}

function Changes.key(kind, name, id)
  return struct.pack('>Bc0Bc0', kind, name, 0, id)
end

-- A lease, a minimum hold or an earlier run is known by its fence.
function Changes.key_by_fence(kind, name, fence)
  return struct.pack('>Bc0Bd', kind, name, 0, fence)
end

-- Whether something that ends then still matters once the grace has passed.
function Changes.is_lasting(bucket, ends)
  return bucket.batch.copies and ends - bucket.start - 1 > bucket.batch.grace
end

-- Tells this server's journal about a lease. If there is no record, the lease has ended. This is
-- the hot path, so it packs only once.
function Changes.tell(bucket, reach, kind, name, fence, ends, record)
  local batch = bucket.batch
  -- stylua: ignore
  batch.changes = batch.changes .. struct.pack(
    '>BHBc0BdHBI6ddI6c0', reach, #name + 10, kind, name, 0, fence,
    29 + #(record or ''), record and 0 or 1, 0, bucket.fence, fence, ends, record or ''
  )
end

local function owe(bucket, position)
  bucket.owed = math.max(bucket.owed or 0, position)
end

-- Puts a change into the log. If there is no record, the thing has ended. A merge logs its own key
-- itself, so it sets `muted` to that key.
function Changes.log(bucket, reach, key, fence, ends, record)
  if bucket.batch.copies and key ~= bucket.muted then
    local entry =
      { key = key, fence = fence, ends = ends, ended = not record, record = record or '' }
    Log.append(bucket, reach, entry)
    if reach == Reach.Disk then
      owe(bucket, bucket.position)
    end
  end
end

-- Call this when a reply may reveal something lasting, or that it has ended. The thing is logged
-- again, unless every copy that is up to date must have it already.
function Changes.found(bucket, key, fence, ends, record)
  local entry = bucket.batch.copies and Log.read(bucket, key)
  if entry and Log.covers(bucket, entry) then
    owe(bucket, entry.epoch == bucket.epoch and entry.position or 0)
  elseif record then
    Changes.log(bucket, Reach.Disk, key, fence, ends, record)
  end
end

-- Tells the server which position in the log must be on which servers' disks before it passes the
-- reply on.
function Changes.tell_owed(bucket)
  Bucket.open_fully(bucket)
  local entry = { key = Changes.key(Kind.Member, '', ''), epoch = bucket.epoch, ends = 0 }
  entry.position, entry.fence = bucket.owed, bucket.fence
  entry.record = struct.pack('>d', bucket.barrier) .. bucket.in_sync
  bucket.batch.changes = bucket.batch.changes .. Log.pack(Reach.Disk, entry)
end

return Changes
