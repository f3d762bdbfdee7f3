-- Who must be heard from after a loss, whose copy is restored, and when grants resume.
-- docs/safety.md gives the argument, and docs/storage.md names the fields.
local Bucket = require('lib/bucket')
local Epoch = require('lib/epoch')
local Members = require('lib/members')

local Recovery = {}

local function is_silent(bucket, id)
  return Members.heard_at(bucket, id) + Timing.SILENCE < bucket.now
end

-- Every server that the newly arrived one remembers is awaited, unless it has left since.
local function add_names(bucket, members, args)
  local recovery = members.recovery
  if not Rule.RememberMembers or args.names == recovery.named then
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

local function replace_donor(recovery, id, covered)
  recovery.donor, recovery.covered, recovery.term = id, covered, recovery.term + 1
end

-- For a server that comes from another epoch.
function Recovery.arrive(bucket, members, args)
  local recovery, id = members.recovery, bucket.batch.id
  if args.lineage > recovery.lineage then
    -- What is stored is from before a recovery that the server took part in, or beside it.
    recovery.lineage, recovery.whole, recovery.survived, recovery.complete =
      args.lineage, false, 0, 0
    replace_donor(recovery, nil, 0)
  end
  recovery.is_known = recovery.is_known or args.origin ~= nil
  add_names(bucket, members, args)
  if args.forgotten_for and Rule.OutwaitForgottenLeases then
    recovery.horizon = math.max(recovery.horizon, bucket.start + args.forgotten_for)
  end
  recovery.silent = Members.without(recovery.silent, id)
  recovery.unnamed = Members.without(recovery.unnamed, id)
  recovery.restoring = Members.with(recovery.restoring, id)
end

local function is_first_start(bucket, recovery, args)
  return (args.first_start or not Rule.DoubtAnEmptyRedis)
      and recovery.empty
      and not recovery.is_known
      and not (Rule.DoubtAnEmptyRedis and Epoch.was_flushed(bucket.batch))
    or false
end

-- Looks for proof that no server which may have reported something is missing from the list.
local function find_witness(bucket, members, args)
  local recovery = members.recovery
  local is_recent = args.away + Timing.TRUST + Timing.LATE < Timing.UNSEEN or not Rule.NeedAWitness
  if args.alone or args.is_senior and args.is_member and is_recent then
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
  return has_settled and is_first_start(bucket, recovery, args)
end

-- The copy that has read furthest in the log restores everything. Others add only what is later.
local function choose_donor(bucket, recovery, args)
  local id = bucket.batch.id
  if recovery.donor == id and args.donated == recovery.term then
    recovery.complete, recovery.donor = recovery.covered, nil
    bucket.floor = math.max(bucket.floor, args.floor)
  elseif recovery.donor and recovery.donor ~= id and is_silent(bucket, recovery.donor) then
    replace_donor(recovery, nil, recovery.complete)
  end
  if args.position > recovery.covered then
    replace_donor(recovery, id, args.position)
  end
end

-- `args.epoch` must be the bucket's for what the server says of its progress to count.
function Recovery.hear(bucket, members, args)
  local recovery, id = members.recovery, bucket.batch.id
  if args.epoch == bucket.epoch then
    recovery.restoring = args.restored and Members.without(recovery.restoring, id)
      or recovery.restoring
  end
  if Members.has(recovery.restoring, id) then
    choose_donor(bucket, recovery, args)
  end
  recovery.witnessed = recovery.witnessed or find_witness(bucket, members, args) or nil
end

function Recovery.all_came(recovery)
  return recovery.witnessed and (recovery.silent == '' or not Rule.AwaitEveryMember) or false
end

local function finish(bucket, members)
  local recovery = members.recovery
  for id in Members.each(recovery.silent .. recovery.restoring) do
    Members.remove(bucket, members, id)
  end
  if not Recovery.all_came(recovery) or recovery.restoring ~= '' then
    -- The missing may have reported fences that no other server has seen.
    bucket.fence = bucket.fence + Limit.FENCE_STEP
  end
  members.previous, members.recovered = recovery.lineage, recovery.complete
  members.completed, members.recovery, members.provisional = Bucket.next_fence(bucket), nil, nil
  bucket.paused, bucket.log_last = false, members.completed
end

-- Ends the pause if it may. Otherwise returns what servers need to know of it.
function Recovery.decide(bucket, members, args)
  local recovery, now, grace = members.recovery, bucket.now, bucket.batch.grace
  -- Until then some server may use the old primary, so its leases end a grace later. Its trust
  -- lasts longer if its machine was suspended, though never so long that its calls are late.
  local distrusted = grace > 0 and recovery.noticed + Timing.TRUST + Timing.LATE or 0
  local earliest = recovery.empty and not recovery.is_known and 0
    or recovery.noticed + args.min_pause
  local awaited, is_busy = recovery.silent, false
  for id in Members.each(recovery.restoring) do
    if is_silent(bucket, id) then
      awaited = awaited .. id .. ','
    else
      -- One that works holds the pause, whoever else is silent.
      is_busy = true
      break
    end
  end
  local all_came, resumes_at = Recovery.all_came(recovery), distrusted + grace
  if all_came and awaited == recovery.silent then
    resumes_at = args.alone and recovery.horizon or math.min(resumes_at, recovery.horizon)
  end
  resumes_at = math.max(resumes_at, args.min_pause > 0 and earliest or 0)
  if now >= resumes_at and not is_busy then
    return finish(bucket, members)
  end
  -- Servers that run show themselves within a heartbeat.
  local is_early = now < recovery.noticed + Timing.SILENCE and earliest < now + Timing.SILENCE
  return {
    cause = recovery.cause,
    left = math.max(resumes_at - now, is_busy and Timing.SILENCE or 1),
    quiet = Rule.KeepQuiet and not all_came and math.max(distrusted - now, 0) or 0,
    awaited = awaited,
    brief = is_first_start(bucket, recovery, args) or is_early or resumes_at < now + Timing.SILENCE,
    survived = recovery.survived,
    complete = recovery.complete,
    empty = recovery.empty or false,
    term = recovery.donor == bucket.batch.id and recovery.term or nil,
    witnessed = recovery.witnessed or false,
    has_donor = recovery.donor ~= nil,
  }
end

return Recovery
