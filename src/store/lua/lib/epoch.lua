-- Notices that Redis may have lost writes, and then begins a new epoch, which starts paused.
local Bucket = require('lib/bucket')
local Members = require('lib/members')

local Epoch = {}

local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

local function process_of(batch)
  batch.run_id = batch.run_id or string.match(info('server'), 'run_id:(%x+)') or batch.process
  return batch.run_id
end

-- The replication ID also changes when the first replica attaches, but only a promotion leaves
-- the old one behind.
local function was_promoted(batch)
  return string.find(batch.info, 'master_replid2:0*[1-9a-f]') ~= nil
end

-- A primary that starts from a snapshot keeps the old replication ID too, but it has been sent
-- nothing by another.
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
    return args.high > bucket.fence
  elseif members.recovery then
    return args.heard_at > members.recovery.noticed + Timing.TRUST + Timing.LATE
  end
  return args.high >= members.completed
end

-- The cause, or nil. With it, whether keys may be missing anywhere, and not only the latest
-- writes; and whether the list of members is known to be whole.
local function loss(bucket, members, args)
  local batch = bucket.batch
  local is_same_process = members.process == process_of(batch)
  local has_moved = Rule.CheckWhoAnswers
    and bucket.history ~= batch.history
    and (not is_same_process or was_promoted(batch))
  local has_evicted = is_same_process and bucket.evicted ~= batch.evicted
  if has_moved then
    -- What the last primary evicted, its successor does not count.
    has_evicted = has_evicted or string.find(info('memory'), 'maxmemory_policy:allkeys') ~= nil
  end
  local went_back = has_gone_back(bucket, members, args)
  if has_evicted and Rule.NoticeEviction then
    return Cause.Evicted, true, not (has_moved or went_back)
  elseif has_moved then
    -- A newcomer has replicas confirm its name. A snapshot may be from before it came.
    local has_log = string.find(info('persistence'), 'aof_enabled:1', 1, true) ~= nil
    return Cause.Moved, false, has_log or was_a_replica(batch)
  end
  return went_back and Cause.Replaced or nil, false, false
end

local function begin(bucket, members, args, cause, is_damaged, is_whole)
  local before = members.recovery
    or {
      survived = bucket.fence,
      complete = bucket.fence,
      counter = bucket.fence,
      survived_at = bucket.tended,
      lineage = members.completed,
      whole = true,
      empty = cause == Cause.Empty,
      term = 0,
    }
  members.recovery = {
    cause = cause,
    noticed = bucket.start,
    survived = is_damaged and 0 or before.survived,
    complete = is_damaged and 0 or before.complete,
    covered = is_damaged and 0 or before.complete,
    counter = before.counter,
    survived_at = before.survived_at,
    lineage = before.lineage,
    whole = is_whole and before.whole,
    empty = before.empty,
    term = before.term + 1,
    silent = members.all,
    unnamed = members.all,
    restoring = '',
    horizon = 0,
  }
  if is_damaged then
    members.left = {}
  end
  bucket.epoch, bucket.paused, bucket.tended = args.nonce, true, 0
  -- Fences count by one, so the wall clock's microseconds are above all that earlier epochs gave.
  bucket.fence = math.max(bucket.fence, 1000 * bucket.batch.wall)
  bucket.replicas, bucket.version = 0, Bucket.next_fence(bucket)
end

-- Returns the membership record, which it makes if there is none.
function Epoch.check(bucket, args)
  local batch, members = bucket.batch, Members.load(bucket)
  if members then
    local cause, is_damaged, is_whole = loss(bucket, members, args)
    if cause then
      begin(bucket, members, args, cause, is_damaged, is_whole)
    end
  else
    -- Other keys may be left, if only these were evicted.
    local is_empty = bucket.epoch == 0 and batch.evicted == 0
    members = { origin = args.nonce, provisional = true, completed = 0, recovered = 0 }
    members.previous, members.all, members.unseen, members.left, members.about = 0, '', '', {}, {}
    local cause = is_empty and Cause.Empty or Cause.Evicted
    begin(bucket, members, args, cause, true, false)
  end
  members.process, bucket.history, bucket.evicted = process_of(batch), batch.history, batch.evicted
  return members
end

return Epoch
