-- One lease, as it is stored.
--
--   granted      by the wall clock
--   hold_until   when its minimum hold would end, or 0
--   max_holders  0 for an exclusive lease, else the most holders that its request allowed
--   reports      how many replies may have told a client of it; see ops/retract
--   reporter     the only server that has it in its journal, or 0 if several may
--   edits        how often it was revoked or its note changed
--   failed       a step of its work has failed
--   overrode     it was granted through a pause
--   key          the name of the API key that took it
local Clock = require('lib/clock')

local Lease = { ACTIVE = 0, REVOKED = 1, MIN_HOLD = 2, MANY_REPORTS = 255 }

local RECORD = '>c16BBdI6I6I6I6I6I4Hc0Hc0I6'
Lease.RECORD = RECORD
-- These fields are left out of the record while all of them are empty.
local EXTRAS = '>BI3I4Hc0Hc0'

-- In the record of a lock that has only a lease, these bytes come before it: see lib/lock.
Lease.ALONE = string.rep('\0', 18)

function Lease.decode(record, from)
  -- stylua: ignore
  local token, state, reports, fence, granted, ends, ttl, hold_until, remember, max_holders,
    owner, once, reporter, rest = struct.unpack(RECORD, record, from)
  local lease = {
    token = token,
    state = state,
    reports = reports,
    fence = fence,
    granted = granted,
    ends = ends,
    ttl = ttl,
    hold_until = hold_until,
    remember = remember,
    max_holders = max_holders,
    owner = owner,
    once = once,
    reporter = reporter,
  }
  if rest <= #record then
    local flags
    flags, lease.attempt, lease.edits, lease.note, lease.key = struct.unpack(EXTRAS, record, rest)
    lease.failed, lease.overrode = flags % 2 == 1 or nil, flags >= 2 or nil
  end
  return lease
end

-- The lease in a lock's record, if the lock has nothing else.
function Lease.if_alone(record)
  local is_alone = #record > #Lease.ALONE and string.sub(record, 1, #Lease.ALONE) == Lease.ALONE
  return is_alone and Lease.decode(record, #Lease.ALONE + 1) or nil
end

function Lease.extras(note, key, attempt, edits, flags)
  note, key = note or '', key or ''
  return struct.pack(EXTRAS, flags or 0, attempt or 0, edits or 0, #note, note, #key, key)
end

function Lease.encode(lease)
  -- stylua: ignore
  local record = struct.pack(
    RECORD, lease.token, lease.state, lease.reports, lease.fence, lease.granted, lease.ends,
    lease.ttl, lease.hold_until, lease.remember, lease.max_holders,
    #lease.owner, lease.owner, #lease.once, lease.once, lease.reporter
  )
  local flags = (lease.failed and 1 or 0) + (lease.overrode and 2 or 0)
  if lease.attempt or lease.edits or lease.note or lease.key or flags > 0 then
    return record .. Lease.extras(lease.note, lease.key, lease.attempt, lease.edits, flags)
  end
  return record
end

-- The clock is rounded down, so a length counts from the next millisecond and is never short.
function Lease.end_after(start, length)
  return start + 1 + length
end

function Lease.left(bucket, lease)
  return math.max(lease.ends - bucket.start - 1, 0)
end

-- The lease that an acquire asks for.
function Lease.new(bucket, args, fence)
  return {
    token = args.token,
    state = Lease.ACTIVE,
    reports = 1,
    fence = fence,
    granted = bucket.batch.wall,
    ends = Lease.end_after(bucket.start, args.first_ttl or args.ttl),
    ttl = args.ttl,
    hold_until = args.min_hold and Lease.end_after(bucket.start, args.min_hold) or 0,
    remember = args.remember or 0,
    max_holders = args.max_holders or 0,
    owner = args.owner or '',
    once = args.once or '',
    reporter = bucket.batch.server,
    note = args.note,
    key = args.key,
  }
end

-- What a client is told of its lease.
function Lease.report(bucket, lease)
  local left, ends = Lease.left(bucket, lease), Clock.forecast(bucket, lease.ends)
  return { lease.fence, lease.owner, lease.max_holders, left, ends, lease.attempt or 0 }
end

function Lease.report_release(bucket, lease)
  return { lease.fence, math.max(bucket.batch.wall - lease.granted, 0), lease.owner }
end

return Lease
