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
local ALONE, RECORD, FIRST_FIELDS = Lease.ALONE, Lease.RECORD, Lease.FIRST_FIELDS

-- MessagePack's tags, and the start of each reply.
local TEXT, WHOLE, SIGNED = 0xda, 0xcf, 0xd3
local GRANTED, RELEASED = '\129\167Granted\150', '\129\168Released\147'
local BEAT = '\160\129\164Beat\150\150'

local function acquire(batch, at, stored, fence, index_until, offset, now, name, args)
  local ends, owner = now + 1 + (args.first_ttl or args.ttl), args.owner or ''
  -- stylua: ignore
  local record = pack(
    RECORD, args.token, 0, 1, fence, now, ends, args.ttl, args.min_hold or 0, 0, 0,
    #owner, owner, 0, '', batch.server
  )
  if args.note or args.key then
    record = record .. Lease.extras(args.note, args.key)
  end
  local index, expiry = KEYS[at + Keys.INDEX], string.format('%d', ends + Timing.LINGER - offset)
  call('SET', KEYS[at + Keys.RECORD], ALONE .. record, 'PXAT', expiry)
  if index_until > ends then
    expiry = string.format('%d', index_until + Timing.LINGER - offset)
  else
    index_until = ends
  end
  call('ZADD', index, '0', name)
  call('PEXPIREAT', index, expiry)
  call('SET', KEYS[at], pack('>BdI6c0', FORMAT, fence, index_until, string.sub(stored, 16)))
  -- stylua: ignore
  return pack(
    '>BHBdHBc0BdHBdI6c0c0BI8BHc0BBI8BI8B', TEXT, 38 + #name + #record,
    Reach.Journal, fence, #name + 10, Kind.Lease, name, 0, fence,
    15 + #record, 0, fence, ends, record,
    GRANTED, WHOLE, fence, TEXT, #owner, owner, 0, WHOLE, ends - now - 1, WHOLE, ends - offset, 0
  )
end

local function release(batch, at, record, position, now, name, args)
  if #record == #ALONE or string.sub(record, 1, #ALONE) ~= ALONE then
    return nil
  end
  local token, _, _, fence, granted, ends, _, min_hold, remember, _, owner, _, rest =
    unpack(FIRST_FIELDS, record, #ALONE + 1)
  local is_private = rest <= #record and unpack('>I6', record, rest) == batch.server
  if token ~= args.token or ends <= now or min_hold + remember > 0 or not is_private then
    return nil
  end
  call('DEL', KEYS[at + Keys.RECORD])
  call('ZREM', KEYS[at + Keys.INDEX], name)
  -- stylua: ignore
  return pack(
    '>BHBdHBc0BdHBdI6c0BI8BI8BHc0', TEXT, 38 + #name,
    Reach.Journal, position, #name + 10, Kind.Lease, name, 0, fence, 15, 1, fence, ends,
    RELEASED, WHOLE, fence, WHOLE, now > granted and now - granted or 0, TEXT, #owner, owner
  )
end

local function beat(batch, at, stored, job_counts, now, args)
  -- stylua: ignore
  local _, fence, _, log_last, epoch, _, _, offset, _,
    version, floor, peak, _, vouched, skew, tended, unseen = unpack(ALL_FIELDS, stored)
  local is_due = now >= tended + Timing.TEND_EVERY
    or args.wall and now >= vouched + Timing.TEND_EVERY
  if is_due or unseen == 1 or version ~= args.version or peak - offset > Timing.LINGER / 2 then
    return nil
  end
  call('ZADD', KEYS[at + Keys.HEARTBEATS], 'GT', string.format('%d', now), batch.id)
  local shown = (batch.time_us - batch.time_us % 1000) / 1000 + offset
  -- stylua: ignore
  return pack(
    '>c0BI8Bi8BI8Bi8BI8BI8BI8BI8BI8BI8BHc0', BEAT,
    WHOLE, shown, SIGNED, offset, WHOLE, vouched, SIGNED, skew, WHOLE, epoch, WHOLE, version,
    WHOLE, now, WHOLE, fence, WHOLE, log_last, WHOLE, floor, TEXT, #job_counts, job_counts
  )
end

local Plain = {}

-- Gives the operation's whole result.
function Plain.run(batch, path, at, seen_epoch, seen_fence, offset, earliest, latest, name, args)
  local third = KEYS[at + (name and Keys.RECORD or Keys.JOB_COUNTS)]
  local found = call('MGET', KEYS[at], KEYS[at + Keys.CANARY], third)
  local stored, record = found[1], found[3]
  if not (stored and found[2]) or string.byte(stored) ~= FORMAT then
    return nil
  end
  local _, fence, index_until, _, epoch, history, evicted, its_offset, flags = unpack(BODY, stored)
  local now_us = batch.time_us + offset * 1000
  local is_as_seen = epoch == seen_epoch
    and history == batch.history
    and evicted == batch.evicted
    and seen_fence <= fence
    and offset == its_offset
    and now_us >= earliest * 1000
  if not is_as_seen or flags % 2 == 1 then
    return nil
  elseif Rule.BoundTheClock and now_us > latest * 1000 + 999 then
    now_us = latest * 1000 + 999
  end
  local now = (now_us - now_us % 1000) / 1000
  if not name then
    return beat(batch, at, stored, record or '', now, args)
  elseif record then
    return path == 'ops/release' and release(batch, at, record, fence, now, name, args) or nil
  end
  local is_plain = path == 'ops/acquire'
    and not (args.remember or args.max_holders or args.no_room)
    and not (batch.copies and args.ttl > batch.grace)
    and not (flags > 0 and PauseIndex.covering({ first_key = at, pause_summary = flags / 2 }, name))
  fence = now_us > fence and now_us or fence + 1
  return is_plain and acquire(batch, at, stored, fence, index_until, offset, now, name, args) or nil
end

return Plain
