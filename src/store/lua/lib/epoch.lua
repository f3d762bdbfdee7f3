-- Notices that Redis may have lost writes, and then begins a new epoch, which starts paused.
local Bucket = require('lib/bucket')
local Log = require('lib/log')
local Members = require('lib/members')
local Vector = require('lib/vector')

local Epoch = {}

local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

local function process_of(batch)
  batch.run_id = batch.run_id or string.match(info('server'), 'run_id:(%x+)') or batch.process
  return batch.run_id
end

-- Whether this Redis was promoted. The replication ID also changes when the first replica attaches,
-- but only a promotion keeps the old ID as the second one.
local function was_promoted(batch)
  return string.find(batch.info, 'master_replid2:0*[1-9a-f]') ~= nil
end

-- Whether this Redis has ever followed another. One that starts from a snapshot keeps the old
-- replication ID too, but has received nothing from a primary.
local function was_a_replica(batch)
  return was_promoted(batch) and string.find(batch.info, 'total_net_repl_input_bytes:[1-9]') ~= nil
end

function Epoch.was_flushed(batch)
  if batch.flushed == nil then
    batch.flushed = string.find(info('commandstats'), 'cmdstat_flush%a+:calls=[1-9]') ~= nil
  end
  return batch.flushed
end

-- Whether the caller has seen something later than what is stored.
local function has_gone_back(bucket, members, args)
  if not Rule.NoticeGoingBack or args.origin and args.origin ~= members.origin then
    return false
  elseif args.epoch == bucket.epoch then
    return args.high > bucket.fence or args.has_diverged
  elseif not args.is_senior then
    -- The caller's folder may have served any epoch, so it proves no loss. Whatever it has is
    -- merged.
    return false
  elseif members.recovery then
    return args.heard_at > members.recovery.noticed + Timing.TRUST + Timing.LATE
  end
  return args.high >= members.completed
end

-- Returns the cause of a loss, or nil. It also returns whether any key may be missing (and not only
-- the latest writes), and whether the list of members is known to be complete.
local function loss(bucket, members, args)
  local batch = bucket.batch
  local is_same_process = members.process == process_of(batch)
  local has_moved = Rule.CheckWhoAnswers
    and bucket.history ~= batch.history
    and (not is_same_process or was_promoted(batch))
  local has_evicted = is_same_process and bucket.evicted ~= batch.evicted
  if has_moved then
    -- A promoted replica does not count the keys that the old primary evicted.
    has_evicted = has_evicted or string.find(info('memory'), 'maxmemory_policy:allkeys') ~= nil
  end
  local went_back = has_gone_back(bucket, members, args)
  if has_evicted and Rule.NoticeEviction then
    return Cause.Evicted, true, not (has_moved or went_back)
  elseif has_moved then
    -- A newcomer's name is confirmed by replicas, so a promotion keeps it. A snapshot may be older
    -- than the newcomer.
    local has_log = string.find(info('persistence'), 'aof_enabled:1', 1, true) ~= nil
    return Cause.Moved, false, has_log or was_a_replica(batch)
  end
  -- The same positions may have been given to two changes, so the vector cannot be trusted.
  return went_back and Cause.Replaced or nil, args.epoch == bucket.epoch, false
end

-- Adds the old epoch's positions to the version vector, unless Redis may have lost any of them.
local function close_log(bucket, members, is_damaged)
  members.seen = is_damaged and '' or Vector.pack(Log.seen(bucket))
  bucket.epoch, bucket.floor, members.turn = bucket.batch.nonce, 0, nil
  Log.skip_to_fence(bucket)
  members.first, bucket.appended = bucket.position, nil
end

local function begin(bucket, members, cause, is_damaged, is_whole)
  local before = members.recovery
    or {
      follows = bucket.epoch,
      survived = bucket.fence,
      counter = bucket.fence,
      survived_at = bucket.tended,
      whole = true,
      empty = cause == Cause.Empty,
    }
  members.recovery = {
    cause = cause,
    noticed = bucket.start,
    follows = before.follows,
    survived = is_damaged and 0 or before.survived,
    counter = before.counter,
    survived_at = before.survived_at,
    whole = is_whole and before.whole,
    empty = before.empty,
    listed = is_whole and before.whole and bucket.in_sync or '',
    silent = members.all,
    unnamed = members.all,
    restoring = '',
    answered = '',
    stand_ins = '',
    horizon = 0,
  }
  members.left = is_damaged and {} or members.left
  -- Fences count by one, so the wall clock in microseconds is above every fence of earlier epochs.
  bucket.fence = math.max(bucket.fence, 1000 * bucket.batch.wall)
  close_log(bucket, members, is_damaged)
  Bucket.set_stage(bucket, Stage.Lacking)
  bucket.tended, bucket.replicas, bucket.version = 0, 0, Bucket.next_fence(bucket)
end

-- Returns the membership record, which it makes if there is none.
function Epoch.check(bucket, args)
  local batch, members = bucket.batch, Members.load(bucket)
  if members then
    local cause, is_damaged, is_whole = loss(bucket, members, args)
    if cause then
      begin(bucket, members, cause, is_damaged, is_whole)
    end
  else
    -- If Redis has evicted keys, the bucket may have other keys left although its record is gone.
    local is_empty = bucket.epoch == 0 and batch.evicted == 0
    members, bucket.in_sync = Members.new(bucket), ''
    begin(bucket, members, is_empty and Cause.Empty or Cause.Evicted, true, false)
  end
  members.process, bucket.history, bucket.evicted = process_of(batch), batch.history, batch.evicted
  return members
end

return Epoch
