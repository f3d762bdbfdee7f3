-- Who must be heard from after a loss, and when grants resume.
-- docs/safety.md gives the argument, and docs/storage.md names the fields.
local Bucket = require('lib/bucket')
local Epoch = require('lib/epoch')
local InSync = require('lib/in_sync')
local Log = require('lib/log')
local Members = require('lib/members')

local Recovery = {}

-- Awaits every member that the arriving server remembers, unless that member has left since.
local function add_names(bucket, members, args)
  local recovery = members.recovery
  if not Rule.RememberMembers or bucket.batch.alone or args.names == recovery.named then
    return
  end
  recovery.named = args.names
  for id in Members.each(args.names) do
    recovery.unnamed = Members.without(recovery.unnamed, id)
    if not Members.has(members.all, id) and (members.left[id] or 0) <= args.names_at then
      Members.add(bucket, members, id)
      recovery.silent = Members.with(recovery.silent, id)
    end
  end
end

-- Call this when a server first comes to this epoch.
function Recovery.arrive(bucket, members, args)
  local recovery, id = members.recovery, bucket.batch.id
  recovery.is_known = recovery.is_known or args.origin ~= nil
  add_names(bucket, members, args)
  if args.forgotten_for then
    recovery.horizon = math.max(recovery.horizon, bucket.start + args.forgotten_for)
  end
  recovery.silent = Members.without(recovery.silent, id)
  recovery.unnamed = Members.without(recovery.unnamed, id)
  recovery.restoring = Members.with(recovery.restoring, id)
end

local function is_first_start(bucket, recovery)
  return (bucket.batch.first_start or not Rule.DoubtAnEmptyRedis)
      and recovery.empty
      and not recovery.is_known
      and not (Rule.DoubtAnEmptyRedis and Epoch.was_flushed(bucket.batch))
    or false
end

-- Looks for proof that the list of members has every server which may have reported something.
local function is_list_complete(bucket, members, args)
  local recovery = members.recovery
  local is_recent = args.away + Timing.TRUST + Timing.LATE < Timing.UNSEEN
    or not Rule.NeedACompleteList
  if bucket.batch.alone or args.is_senior and args.is_member and is_recent then
    if args.names_at > recovery.counter then
      -- An old snapshot names servers that have long since left.
      for id in Members.each(recovery.unnamed) do
        recovery.silent = Members.without(recovery.silent, id)
        Members.remove(bucket, members, id)
      end
      recovery.unnamed = ''
    end
    return true
  end
  local has_settled = bucket.now >= recovery.noticed + Timing.FIRST_START
  if args.origin then
    local is_current = recovery.survived_at + Timing.SILENCE >= args.heard_at
    return recovery.whole and is_current and (args.is_senior or has_settled)
  end
  return has_settled and is_first_start(bucket, recovery)
end

-- Takes in a server's progress. That counts only if `args.epoch` is the bucket's epoch.
function Recovery.hear(bucket, members, args)
  local recovery = members.recovery
  if args.epoch == bucket.epoch and args.restored then
    recovery.restoring = Members.without(recovery.restoring, bucket.batch.id)
  end
  recovery.has_complete_list = recovery.has_complete_list
    or is_list_complete(bucket, members, args)
    or nil
end

function Recovery.all_came(recovery)
  return recovery.has_complete_list and (recovery.silent == '' or not Rule.AwaitEveryMember)
    or false
end

-- Returns the servers in sync whose folders have not been merged, and the name and host of each
-- server in sync.
local function missing(members)
  local ids, about = '', {}
  for _, entry in ipairs(members.in_sync) do
    local id = InSync.server_of(entry)
    about[id] = entry.record
    if not Members.has(members.recovery.answered, id) then
      ids = Members.with(ids, id)
    end
  end
  return ids, about
end

-- Notes that the caller's copy is merged up to this stage. The caller stands in for the missing
-- servers if it was surely in sync at the loss. That is so if it has run ever since, or if the set
-- that survived in Redis names an earlier process on its folder.
function Recovery.note_merge(bucket, members, stage, formers, entries, seen)
  local recovery, id = members.recovery, bucket.batch.id
  local stands_in = Members.has(recovery.stand_ins, id)
    or InSync.is_shown(members, id, entries, seen)
  local answered = Members.with(recovery.answered, id)
  for former in Members.each(formers) do
    local is_sure = Members.has(recovery.listed, former) or not Rule.StandInOnlyIfSure
    stands_in = stands_in or is_sure and InSync.is_shown(members, former, entries, seen)
    -- If that earlier process has come itself, it runs on a clone of this folder, and must merge
    -- for itself.
    answered = Members.has(recovery.restoring, former) and answered
      or Members.with(answered, former)
  end
  if stands_in then
    recovery.stand_ins = Members.with(recovery.stand_ins, id)
  end
  if stage == Stage.Whole then
    recovery.answered, recovery.has_all = answered, recovery.has_all or stands_in
  end
  local have_all_come = stage == Stage.Whole and #members.in_sync > 0 and missing(members) == ''
  if stands_in or have_all_come then
    Bucket.set_stage(bucket, math.min(bucket.stage, stage))
  end
end

local function finish(bucket, members, gone)
  local recovery = members.recovery
  for id in Members.each(recovery.silent .. recovery.restoring) do
    Members.remove(bucket, members, id)
  end
  if not Recovery.all_came(recovery) or recovery.restoring ~= '' then
    -- The missing servers may have reported fences that no other server has seen.
    bucket.fence = bucket.fence + Limit.FENCE_STEP
  end
  Log.skip_to_fence(bucket)
  if members.in_sync[1] then
    InSync.renew(bucket, members, gone)
  end
  members.completed, members.recovery, members.provisional = Bucket.next_fence(bucket), nil, nil
  Bucket.set_stage(bucket, Stage.Serving)
end

-- Returns the servers that are silent, and whether any running server has more to restore.
local function roll_call(bucket, recovery)
  local awaited = recovery.silent
  for id in Members.each(recovery.restoring) do
    if not Members.is_silent(bucket, id) then
      return awaited, true
    end
    awaited = Members.with(awaited, id)
  end
  return awaited, false
end

-- Ends the recovery if that is safe. Otherwise it returns what the servers need to know about it.
function Recovery.decide(bucket, members)
  local recovery, now, batch = members.recovery, bucket.now, bucket.batch
  -- Until this time some server may still use the old primary, so its short leases can last for a
  -- grace after it. A server that was suspended trusts the old primary for longer, but by no more
  -- than LATE.
  local distrusted = batch.grace > 0 and recovery.noticed + Timing.TRUST + Timing.LATE or 0
  local awaited, is_busy = roll_call(bucket, recovery)
  local gone, about = missing(members)
  local all_came, resumes_at = Recovery.all_came(recovery), distrusted + batch.grace

  -- Lasting things are safe when every server in sync has merged, or one that stands in for them.
  is_busy = is_busy and not (recovery.has_all and now >= resumes_at and batch.grace > 0)
  local is_forced = recovery.is_forced or now >= recovery.noticed + (batch.force_after or math.huge)
  local has_all = gone == '' or recovery.has_all or is_forced or not Rule.WaitForTheMissing

  -- Short leases are safe when every server has restored its own, or else after the grace.
  if
    all_came
    and awaited == recovery.silent
    and (gone == '' or is_busy or not Rule.AwaitEveryMember)
  then
    resumes_at = batch.alone and recovery.horizon or 0
  end
  local is_new = recovery.empty and not recovery.is_known
  local earliest = batch.min_pause and not is_new and recovery.noticed + batch.min_pause or 0
  resumes_at = math.max(resumes_at, earliest)
  if now >= resumes_at and has_all and not is_busy then
    return finish(bucket, members, gone)
  end

  if not is_busy then
    -- Servers whose short leases are only being waited out need no operator, so they are not
    -- listed.
    awaited = has_all and awaited or ''
    for id in Members.each(gone) do
      awaited = Members.with(awaited, id)
    end
  end
  -- A server that is running checks in within one heartbeat.
  local is_early = now < recovery.noticed + Timing.SILENCE and earliest < now + Timing.SILENCE
  local ends_soon = has_all and resumes_at < now + Timing.SILENCE
  return {
    cause = recovery.cause,
    left = math.max(resumes_at - now, (is_busy or not has_all) and Timing.SILENCE or 1),
    quiet = Rule.KeepQuiet and not all_came and math.max(distrusted - now, 0) or 0,
    awaited = awaited,
    about = next(about) and about or nil,
    needs_operator = not (has_all or is_busy or is_early),
    brief = is_first_start(bucket, recovery) or is_early or ends_soon or is_busy,
    follows = recovery.follows,
    survived = recovery.survived,
    empty = recovery.empty or false,
    has_complete_list = recovery.has_complete_list or false,
    is_whole = bucket.stage == Stage.Whole,
  }
end

return Recovery
