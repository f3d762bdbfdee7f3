-- Begins a server's merge, notes that its leases are in, or ends it. Only one server merges at a
-- time. Otherwise a second could add a thing that the first has seen end, just before the first's
-- vector says so.
local Bucket = require('lib/bucket')
local InSync = require('lib/in_sync')
local Log = require('lib/log')
local Members = require('lib/members')
local Recovery = require('lib/recovery')
local Vector = require('lib/vector')

local function begin(bucket, members, entries)
  local turn, id = members.turn, bucket.batch.id
  if turn and turn.id ~= id and not Members.is_silent(bucket, turn.id) then
    return Turn.Taken
  elseif bucket.stage == Stage.HasLeases then
    -- This copy may have leases that have ended.
    Bucket.set_stage(bucket, Stage.Lacking)
  end
  members.turn = { id = id, term = Bucket.next_fence(bucket) }
  Log.skip_to_fence(bucket)
  InSync.take_unseen(bucket, members, entries)
  return { [Turn.Yours] = { members.turn.term, Vector.pack(Log.seen(bucket)) } }
end

local function finish(bucket, members, entries, seen)
  local joined = Vector.unpack(members.seen)
  Vector.join(joined, seen)
  joined[bucket.epoch] = nil
  members.seen, members.turn = Vector.pack(joined), nil
  Log.raise_barrier(bucket)
  InSync.drop_ended(bucket, members, entries, seen)
  bucket.version = Bucket.next_fence(bucket)
end

return function(bucket, args)
  Bucket.open_fully(bucket)
  local members, seen, entries = Members.load(bucket), Vector.unpack(args.seen), {}
  for i, packed in ipairs(args.members) do
    entries[i] = Log.unpack(packed)
  end
  local reply = Turn.Done
  if args.term and not (members.turn and members.turn.term == args.term) then
    return Turn.Taken
  elseif args.term and args.is_last then
    finish(bucket, members, entries, seen)
  elseif not args.term and Vector.join(Log.seen(bucket), seen) then
    reply = begin(bucket, members, entries)
  end
  if members.recovery and reply == Turn.Done then
    local stage = args.term and not args.is_last and Stage.HasLeases or Stage.Whole
    Recovery.note_merge(bucket, members, stage, args.formers, entries, seen)
  end
  if reply ~= Turn.Taken then
    Members.save(bucket, members)
  end
  bucket.owed = nil
  return reply
end
