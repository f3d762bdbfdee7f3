-- A shortcut for the commonest work: taking a short lease of a lock that has no record, releasing
-- one that no other server knows of, and a heartbeat that finds nothing due. It does exactly what
-- main.lua and ops/ would, or changes nothing and returns nil. The property test compares the two.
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

local function acquire(batch, at, stored, fence, start, now, name, args)
  local length, owner = args.first_ttl or args.ttl, args.owner or ''
  local ends = start + 1 + length
  -- stylua: ignore
  local record = pack(
    RECORD, args.token, 0, 1, fence, batch.wall, ends, args.ttl,
    args.min_hold and start + 1 + args.min_hold or 0, 0, 0, #owner, owner, 0, '', batch.server
  )
  if args.note or args.key then
    record = record .. Lease.extras(args.note, args.key)
  end
  call('SET', KEYS[at + Keys.RECORD], ALONE .. record)
  call('ZADD', KEYS[at + Keys.INDEX], '0', name)
  call('ZADD', KEYS[at + Keys.ENDS], string.format('%d', ends), name)
  call('SET', KEYS[at], pack('>BdI6c0', FORMAT, fence, now, string.sub(stored, 16)))
  -- stylua: ignore
  return pack(
    '>BHBHBc0BdHBI6ddI6c0c0BI8BHc0BBI8BI8B', TEXT, 44 + #name + #record,
    Reach.Journal, #name + 10, Kind.Lease, name, 0, fence,
    29 + #record, 0, 0, fence, fence, ends, record,
    GRANTED, WHOLE, fence, TEXT, #owner, owner, 0, WHOLE, length, WHOLE, batch.wall + 1 + length, 0
  )
end

local function release(batch, at, record, position, now, name, args)
  if #record == #ALONE or string.sub(record, 1, #ALONE) ~= ALONE then
    return nil
  end
  local token, _, _, fence, granted, ends, _, hold_until, remember, _, owner, _, reporter =
    unpack(RECORD, record, #ALONE + 1)
  if
    token ~= args.token
    or ends <= now
    or hold_until + remember > 0
    or reporter ~= batch.server
  then
    return nil
  end
  call('DEL', KEYS[at + Keys.RECORD])
  call('ZREM', KEYS[at + Keys.INDEX], name)
  call('ZREM', KEYS[at + Keys.ENDS], name)
  -- stylua: ignore
  return pack(
    '>BHBHBc0BdHBI6ddI6c0BI8BI8BHc0', TEXT, 44 + #name,
    Reach.Journal, #name + 10, Kind.Lease, name, 0, fence, 29, 1, 0, position, fence, ends,
    RELEASED, WHOLE, fence, WHOLE, math.max(batch.wall - granted, 0), TEXT, #owner, owner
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

-- Gives the operation's whole result.
function Plain.run(batch, path, at, seen_epoch, seen_fence, offset, latest, name, args)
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
  elseif record then
    return path == 'ops/release' and release(batch, at, record, fence, now, name, args) or nil
  end
  local is_plain = path == 'ops/acquire'
    and not (args.remember or args.max_holders or args.no_room)
    and not (batch.copies and args.ttl > batch.grace)
    and not (flags > 0 and PauseIndex.covering({ first_key = at, pause_summary = flags / 4 }, name))
  return is_plain and acquire(batch, at, stored, fence + 1, start, now, name, args) or nil
end

return Plain
