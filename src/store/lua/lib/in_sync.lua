-- The servers that are in sync. Each of them has everything lasting that was reported.
--
-- A server's joining of this set is itself a lasting thing. So a merge of two copies gives the
-- union of their sets, which is who a recovery must await. The membership record lists the
-- joinings, and the bucket's record lists their servers' IDs.
local Bucket = require('lib/bucket')
local Changes = require('lib/changes')
local Log = require('lib/log')
local Members = require('lib/members')
local Vector = require('lib/vector')

local InSync = {}

local FOR_EVER = 2 ^ 47

-- A joining's ID is its server's ID followed by a fence.
function InSync.server_of(entry)
  return string.sub(entry.key, 4, -9)
end

local function changed(bucket, members)
  bucket.in_sync = ''
  for _, entry in ipairs(members.in_sync) do
    bucket.in_sync = Members.with(bucket.in_sync, InSync.server_of(entry))
  end
  Log.raise_barrier(bucket)
  bucket.version = Bucket.next_fence(bucket)
  Members.save(bucket, members)
end

-- A joining that renews another gets a new key, and keeps the other's fence.
local function log_joining(bucket, id, about, renewed)
  local fence = Bucket.next_fence(bucket)
  local key = Changes.key(Kind.Member, Reserved.PREFIXES, id .. struct.pack('>d', fence))
  Changes.log(bucket, Reach.Disk, key, renewed or fence, FOR_EVER, about)
  return Log.read(bucket, key)
end

local function log_ending(bucket, entry)
  Changes.log(bucket, Reach.Disk, entry.key, entry.fence, 0)
end

function InSync.join(bucket, members, about)
  members.in_sync[#members.in_sync + 1] = log_joining(bucket, bucket.batch.id, about)
  changed(bucket, members)
end

-- Logs a new joining for every server but these. A drop that Redis has not heard of yet then cannot
-- remove them. Without this, two servers that had dropped each other on either side of a loss would
-- both be missing after a merge.
function InSync.renew(bucket, members, ids)
  local old = members.in_sync
  members.in_sync = {}
  for _, entry in ipairs(old) do
    local id = InSync.server_of(entry)
    if not Members.has(ids, id) then
      members.in_sync[#members.in_sync + 1] = log_joining(bucket, id, entry.record, entry.fence)
      ids = Members.with(ids, id)
    end
  end
  for _, entry in ipairs(old) do
    log_ending(bucket, entry)
  end
  changed(bucket, members)
end

function InSync.drop(bucket, members, ids)
  for id in Members.each(ids) do
    if Members.has(bucket.in_sync, id) then
      return InSync.renew(bucket, members, ids)
    end
  end
end

local function find(entries, key)
  for _, entry in ipairs(entries) do
    if entry.key == key and not entry.ended then
      return entry
    end
  end
end

-- A merge begins by adding the joinings that Redis has not seen.
function InSync.take_unseen(bucket, members, entries)
  local count = #members.in_sync
  for _, entry in ipairs(entries) do
    local known = Log.read(bucket, entry.key)
    if not (Log.covers(bucket, entry) or known and known.ended) then
      Log.put_all(bucket, { entry })
      local is_new = not (entry.ended or find(members.in_sync, entry.key))
      members.in_sync[#members.in_sync + 1] = is_new and entry or nil
    end
  end
  if #members.in_sync > count then
    changed(bucket, members)
  end
end

-- A merge ends by dropping the joinings that the copy has seen end. Until then, those servers must
-- still be awaited.
function InSync.drop_ended(bucket, members, entries, seen)
  local kept = {}
  for _, entry in ipairs(members.in_sync) do
    if Vector.has_seen(seen, entry) and not find(entries, entry.key) then
      log_ending(bucket, entry)
    else
      kept[#kept + 1] = entry
    end
  end
  if #kept < #members.in_sync then
    members.in_sync = kept
    changed(bucket, members)
  end
end

-- Whether Redis and a copy list the same joining of this server, and the copy has every change up
-- to that joining.
function InSync.is_shown(members, id, entries, seen)
  local joinings = {}
  for _, entry in ipairs(members.in_sync) do
    joinings[InSync.server_of(entry) == id and entry.fence] = true
  end
  for _, entry in ipairs(entries) do
    local is_its = InSync.server_of(entry) == id and joinings[entry.fence] and not entry.ended
    if is_its and Vector.has_seen(seen, entry) then
      return true
    end
  end
  return false
end

return InSync
