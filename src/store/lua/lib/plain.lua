-- A shortcut for the commonest work: taking a lock that has no record, releasing one that has only
-- its lease, and a heartbeat that finds nothing due. It does exactly what main.lua and ops/ would,
-- or changes nothing and returns nil. The property test compares the two.
--
-- Tables and calls are most of an operation's cost, so it makes none that it can do without, and
-- packs its result in one go.
local Bucket = require('lib/bucket')
local Lease = require('lib/lease')
local PauseIndex = require('lib/pause_index')

local call, pack, unpack = redis.call, struct.pack, struct.unpack
local FORMAT, BODY, ALL_FIELDS = Bucket.FORMAT, Bucket.BODY, Bucket.ALL_FIELDS
local ALONE, RECORD = Lease.ALONE, Lease.RECORD

-- MessagePack's tags, and the start of each reply.
local TEXT, WHOLE, SIGNED = 0xda, 0xcf, 0xd3
local GRANTED, RELEASED = '\129\167Granted\150', '\129\168Released\147'
local BEAT = '\160\129\164Beat\150\147'

local AFTER_TAG, LOG_VALUE = 30, '>BI6ddI6c0'

-- Logs a lasting lease as lib/log does, or its ending if there is no record. `last` is the bucket's
-- fence before this change. It returns the changes that the server is told of.
local function log(batch, number, at, stored, last, now, key, fence, ends, kept_until, record)
  local _, _, _, before, tag, epoch, _, _, offset, _, _, _, _, _, _, _, _, barrier, in_sync =
    unpack(ALL_FIELDS, stored)
  local position, nonce, flags = before + 1, batch.nonce, record == '' and 1 or 0
  local value = pack(LOG_VALUE, flags, epoch, position, fence, ends, record)
  local tag_field = '\255' .. string.char(position % Limit.TAGS)
  call('HSET', KEYS[at + Keys.LOG_VALUES], key, value, tag_field, string.format('%d', nonce))
  call('ZADD', KEYS[at + Keys.LOG], string.format('%d', position), key)
  call('ZADD', KEYS[at + Keys.LOG_ENDS], string.format('%d', kept_until), key)
  local rest = string.sub(stored, AFTER_TAG)
  call('SET', KEYS[at], pack('>BdI6dI6c0', FORMAT, last + 1, now, position, nonce, rest))
  -- stylua: ignore
  batch.segments[#batch.segments + 1] = pack(
    '>BI6dI6dI6dI4BHc0Hc0', number, epoch, before, tag, position, nonce, offset,
    5 + #key + #value, Reach.Disk, #key, key, #value, value
  )
  -- stylua: ignore
  return pack(
    '>BHBHc0HBI6ddI6c0BHBBHBI6ddI6dc0', TEXT, 78 + #key + #record + #in_sync,
    Reach.Disk, #key, key, 29 + #record, flags, 0, last + 1, fence, ends, record,
    Reach.Disk, 2, Kind.Member, 0, 37 + #in_sync, 0, epoch, position, last + 1, 0, barrier, in_sync
  )
end

-- `number` is the bucket's number if the lease is lasting, and otherwise false.
local function acquire(batch, number, at, stored, fence, start, now, name, args)
  local length, owner = args.first_ttl or args.ttl, args.owner or ''
  local ends = start + 1 + length
  -- stylua: ignore
  local record = pack(
    RECORD, args.token, 0, 1, fence, batch.wall, ends, args.ttl,
    args.min_hold and start + 1 + args.min_hold or 0, 0, 0,
    #owner, owner, 0, '', number and 0 or batch.server
  )
  if args.note or args.key then
    record = record .. Lease.extras(args.note, args.key)
  end
  call('SET', KEYS[at + Keys.RECORD], ALONE .. record)
  call('ZADD', KEYS[at + Keys.INDEX], '0', name)
  call('ZADD', KEYS[at + Keys.ENDS], string.format('%d', ends), name)
  if number then
    local key = pack('>Bc0Bd', Kind.Lease, name, 0, fence)
    local kept_until = math.max(ends, start + batch.grace + Timing.FRESH)
    -- stylua: ignore
    return log(batch, number, at, stored, fence, now, key, fence, ends, kept_until, record) .. pack(
      '>c0BI8BHc0BBI8BI8B',
      GRANTED, WHOLE, fence, TEXT, #owner, owner, 0,
      WHOLE, length, WHOLE, batch.wall + 1 + length, 0
    )
  end
  call('SET', KEYS[at], pack('>BdI6c0', FORMAT, fence, now, string.sub(stored, 16)))
  -- stylua: ignore
  return pack(
    '>BHBHBc0BdHBI6ddI6c0c0BI8BHc0BBI8BI8B', TEXT, 44 + #name + #record,
    Reach.Journal, #name + 10, Kind.Lease, name, 0, fence,
    29 + #record, 0, 0, fence, fence, ends, record,
    GRANTED, WHOLE, fence, TEXT, #owner, owner, 0, WHOLE, length, WHOLE, batch.wall + 1 + length, 0
  )
end

-- `number` is the bucket's number if the caller has declared the log's keys, and otherwise false.
local function release(batch, number, at, stored, record, last, epoch, start, now, name, args)
  if #record == #ALONE or string.sub(record, 1, #ALONE) ~= ALONE then
    return nil
  end
  local token, _, _, fence, granted, ends, _, hold_until, remember, _, owner, _, reporter =
    unpack(RECORD, record, #ALONE + 1)
  if token ~= args.token or ends <= now or hold_until + remember > 0 then
    return nil
  end
  local key = reporter ~= batch.server and pack('>Bc0Bd', Kind.Lease, name, 0, fence)
  if key then
    local is_lasting = number and ends - start - 1 > batch.grace
    local logged = is_lasting and call('HGET', KEYS[at + Keys.LOG_VALUES], key)
    -- Ending any other kind of entry may need a shadow, which only lib/log writes.
    if not logged or string.sub(logged, 1, 7) ~= pack('>BI6', 0, epoch) then
      return nil
    end
  end
  call('DEL', KEYS[at + Keys.RECORD])
  call('ZREM', KEYS[at + Keys.INDEX], name)
  call('ZREM', KEYS[at + Keys.ENDS], name)
  local held = math.max(batch.wall - granted, 0)
  if key then
    local kept_until = start + batch.grace + Timing.FRESH
    return log(batch, number, at, stored, last, now, key, fence, ends, kept_until, '')
      .. pack('>c0BI8BI8BHc0', RELEASED, WHOLE, fence, WHOLE, held, TEXT, #owner, owner)
  end
  -- stylua: ignore
  return pack(
    '>BHBHBc0BdHBI6ddI6c0BI8BI8BHc0', TEXT, 44 + #name,
    Reach.Journal, #name + 10, Kind.Lease, name, 0, fence, 29, 1, 0, last, fence, ends,
    RELEASED, WHOLE, fence, WHOLE, held, TEXT, #owner, owner
  )
end

local function beat(batch, at, stored, job_counts, start, now, args)
  local _, fence, agreed, position, tag, _, _, _, offset, _, version, _, lost, tended, unseen =
    unpack(ALL_FIELDS, stored)
  if now >= tended + Timing.TEND_EVERY or unseen == 1 or version ~= args.version then
    return nil
  end
  call('ZADD', KEYS[at + Keys.HEARTBEATS], 'GT', string.format('%d', start), batch.id)
  -- stylua: ignore
  return pack(
    '>c0BI8Bi8BI8BI8BI8BI8BI8BHc0', BEAT, WHOLE, start, SIGNED, offset, WHOLE, lost,
    WHOLE, agreed, WHOLE, fence, WHOLE, position, WHOLE, tag, TEXT, #job_counts, job_counts
  )
end

local Plain = {}

-- Returns the operation's packed result, or nil if the shortcut does not apply.
function Plain.run(
  batch,
  path,
  number,
  at,
  key_count,
  seen_epoch,
  seen_fence,
  offset,
  latest,
  name,
  args
)
  local found = call('MGET', KEYS[at], KEYS[at + (name and Keys.RECORD or Keys.JOB_COUNTS)])
  local stored, record = found[1], found[2]
  if not stored or string.byte(stored) ~= FORMAT then
    return nil
  end
  local _, fence, agreed, _, _, epoch, history, evicted, its_offset, flags = unpack(BODY, stored)
  local start = batch.wall + offset
  local is_as_seen = epoch == seen_epoch
    and history == batch.history
    and evicted == batch.evicted
    and seen_fence <= fence
    and offset == its_offset
    and agreed <= start
    and start <= latest + Timing.LATE
  if not is_as_seen or flags % 4 > Stage.Serving then
    return nil
  end
  local now = start < latest and start or latest > agreed and latest or agreed
  if not name then
    return beat(batch, at, stored, record or '', start, now, args)
  end
  number = batch.copies and key_count > Keys.LOG and Rule.LogEndings and number
  if record then
    return path == 'ops/release'
        and release(batch, number, at, stored, record, fence, epoch, start, now, name, args)
      or nil
  end
  local is_lasting = path == 'ops/acquire' and batch.copies and args.ttl > batch.grace
  local is_plain = path == 'ops/acquire'
    and not (args.remember or args.max_holders or args.no_room)
    and not (is_lasting and (args.first_ttl or not number))
    and not (
      flags > 0 and PauseIndex.covering({ first_key = at, pause_summary = flags / 4 }, name .. '\0')
    )
  return is_plain
      and acquire(batch, is_lasting and number, at, stored, fence + 1, start, now, name, args)
    or nil
end

return Plain
