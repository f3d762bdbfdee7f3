-- The heartbeat of a server that is new, that has found something changed, or whose bucket is
-- recovering. It notices a loss, keeps the list of members, and moves a recovery on.
local Bucket = require('lib/bucket')
local Epoch = require('lib/epoch')
local Heartbeat = require('lib/heartbeat')
local Members = require('lib/members')
local Recovery = require('lib/recovery')
local Vector = require('lib/vector')

-- Whether a folder with another store ID may be merged all the same. It may if this store was begun
-- after the folder was last used, or if both have seen the same epoch.
local function is_related(members, args)
  local known = Vector.unpack(members.seen)
  for epoch in pairs(Vector.unpack(args.seen)) do
    if known[epoch] then
      return true
    end
  end
  return members.born >= args.ran_at
end

-- A server from another store knows nothing of this one's members.
local function disown(args)
  args.origin, args.names, args.is_member, args.is_senior = nil, '', false, false
end

-- A process that stopped cleanly while Redis was away has left its short leases to the caller.
local function retire_former(bucket, members, args)
  local recovery, former = members.recovery, args.former
  local has_left = former and not args.has_crashed or not Rule.OutwaitForgottenLeases and former
  if has_left and Members.has(members.all, former) then
    Members.remove(bucket, members, former)
    if recovery then
      recovery.silent = Members.without(recovery.silent, former)
    end
  end
end

local function join(bucket, members, args)
  local id, is_listed = bucket.batch.id, Members.has(members.all, bucket.batch.id)
  -- After a loss the list is being rebuilt. A member that was in touch lately cannot have been
  -- struck off, so it is no newcomer.
  local is_remembered = members.recovery and args.is_senior and args.away < bucket.batch.grace
  if not is_listed then
    Members.add(bucket, members, id)
  end
  local is_new = not args.is_member and args.epoch ~= bucket.epoch
  if is_new or not (is_listed or args.is_member and is_remembered) then
    members.unseen, bucket.version = Members.with(members.unseen, id), Bucket.next_fence(bucket)
  end
  if args.about and members.about[id] ~= args.about then
    members.about[id], bucket.version = args.about, Bucket.next_fence(bucket)
  end
end

-- A newcomer reports nothing until a member has seen its name, so that a recovery awaits it.
-- Returns how many replicas must confirm the name first, if that is all that is missing.
local function admit(bucket, members, args)
  local id, recovery = bucket.batch.id, members.recovery
  if not Members.has(members.unseen, id) then
    if args.version == bucket.version and Heartbeat.is_prompt(bucket) then
      members.unseen = ''
    end
    return nil
  end
  local is_first = #members.unseen == #members.all and (not recovery or Recovery.all_came(recovery))
  -- Every server that knows of the process which this one replaces will wait out the grace for that
  -- process, and so for this one too.
  local is_heir = args.former
    and Members.is_silent(bucket, args.former)
    and Members.has(members.all, args.former)
  local is_exempt = bucket.batch.alone
    or bucket.batch.grace == 0
    or is_heir
    or not Rule.WaitToBeSeen
  if not (is_exempt or is_first or args.has_waited) then
    return nil
  elseif bucket.replicas > 0 and not (is_exempt or args.is_confirmed) then
    return bucket.replicas
  end
  members.unseen = Members.without(members.unseen, id)
end

return function(bucket, args)
  local stored = Members.load(bucket)
  local is_foreign = stored
    and args.origin
    and not stored.provisional
    and stored.origin ~= args.origin
  if is_foreign and args.seen and not is_related(stored, args) then
    -- During a recovery, a copy that has yet to be merged may show that the two are related.
    return stored.recovery and Status.Unchecked or CheckedIn.Foreign
  elseif stored and args.epoch == 0 and Members.is_full(bucket, stored) then
    return CheckedIn.Crowded
  end

  Bucket.open_fully(bucket)
  local members = Epoch.check(bucket, args)
  -- When two stores meet, the older one's ID is kept.
  if args.origin and (members.provisional or args.born < members.born) then
    members.origin, members.born, members.provisional = args.origin, args.born, nil
  end
  if is_foreign then
    disown(args)
  end
  if args.epoch ~= bucket.epoch then
    bucket.fence = math.max(bucket.fence, args.high + (args.has_crashed and Limit.FENCE_STEP or 0))
  end
  join(bucket, members, args)
  if members.recovery and args.epoch ~= bucket.epoch then
    Recovery.arrive(bucket, members, args)
  end
  retire_former(bucket, members, args)
  local survey = Heartbeat.beat(bucket, args)
  local pause
  if members.recovery then
    Recovery.hear(bucket, members, args)
    pause = Recovery.decide(bucket, members)
  end
  local unconfirmed = admit(bucket, members, args)
  Members.save(bucket, members)
  bucket.owed = nil
  return {
    [CheckedIn.Listed] = {
      beat = Heartbeat.report(bucket, survey),
      epoch = bucket.epoch,
      origin = members.origin,
      born = members.born,
      has_begun = bucket.epoch == bucket.batch.nonce,
      barrier = bucket.barrier,
      in_sync = bucket.in_sync,
      version = bucket.version,
      members = members.all,
      about = next(members.about) and members.about or nil,
      is_seen = not Members.has(members.unseen, bucket.batch.id),
      has_newcomers = members.unseen ~= '',
      unconfirmed = unconfirmed,
      pause = pause,
    },
  }
end
