-- Grants a lease, or refuses and keeps the caller's place in line.
local Bucket = require('lib/bucket')
local History = require('lib/history')
local Holders = require('lib/holders')
local Lease = require('lib/lease')
local Line = require('lib/line')
local Lock = require('lib/lock')
local Pauses = require('lib/pauses')
local Runs = require('lib/runs')
local View = require('lib/view')

-- A waiter is woken when a recovery ends. It also looks again after this long, in case the wake-up
-- is lost.
local LOOK_AGAIN = 1000

local function retry(lock, lease, args)
  if
    lease.owner ~= args.owner
    or lease.max_holders ~= args.max_holders
    or lease.once ~= args.once
  then
    return Acquired.SharedToken
  end
  local grant = Holders.extend(lock, lease, args.first_ttl or args.ttl, args.note)
  return grant and { [Acquired.Granted] = grant } or Acquired.Lost
end

-- Returns a refusal that waiting cannot change. If there is none and this is a run, it returns what
-- lib/runs knows of the occasion.
local function final_refusal(lock, args, recovering)
  if args.once ~= '' then
    return Runs.admit(lock, args, recovering > 0)
  end
  local pause = not args.override_pause and Pauses.find(lock)
  if pause then
    return pause == Status.AllKeys and pause or { [Acquired.JobPaused] = Pauses.show(lock, pause) }
  elseif args.max_holders > 0 and Holders.count(lock) >= Limit.HOLDERS then
    return Acquired.TooManyHolders
  end
end

local function grant(lock, args, occasion)
  local lease = Lease.new(lock.bucket, args, Bucket.next_fence(lock.bucket))
  lease.overrode = args.override_pause and Pauses.peek(lock) and true or nil
  if occasion then
    Runs.start(lock, lease, occasion, args.due)
  elseif args.remember then
    History.start(lock, lease)
  end
  Holders.add(lock, lease)
  return Lease.report(lock.bucket, lease)
end

local function keep_place(lock, args, place)
  -- Of two requests with one token, only the newer decides about the place.
  if args.joined and place and place.request ~= args.request and place.request ~= Line.PARKED then
    return
  elseif args.stay then
    local request = args.waits and args.request or Line.PARKED
    local write = place and Line.keep or Line.join
    write(
      lock,
      args.token,
      { request = request, max_holders = args.max_holders, owner = args.owner },
      args.stay
    )
  elseif place then
    Line.leave(lock, args.token)
  end
end

local function refuse(lock, args, recovering, blocked, is_next, occasion)
  local delay = occasion and occasion.delay or 0
  if args.waits then
    -- Only the head needs a timer, and so do waiters whose occasion is on its last attempt. The
    -- others are woken when they become the head.
    local has_timer = is_next or occasion and occasion.is_last
    return has_timer and { [Acquired.AtHead] = math.max(recovering, blocked, delay) }
      or Acquired.Queued
  elseif recovering > 0 then
    return Status.Recovering
  end
  local holders, waiting = View.holders(lock), Line.length(lock)
  return {
    [Acquired.Held] = { blocked = blocked, delay = delay, holders = holders, waiting = waiting },
  }
end

return function(lock, args)
  args.owner, args.once, args.max_holders = args.owner or '', args.once or '', args.max_holders or 0
  local has_line = lock.line_until > 0
  local lease, place = Holders.find(lock, args.token), has_line and Line.place_of(lock, args.token)
  if lease then
    -- The token also has a place if its lease was restored while it waited.
    if place then
      Line.leave(lock, args.token)
    end
    return retry(lock, lease, args)
  end

  if place and place.request == Line.CANCELLED then
    if args.joined then
      return Acquired.Lost
    end
    Line.leave(lock, args.token)
    place = nil
  end

  local recovering, blocked =
    lock.bucket.recovering and LOOK_AGAIN or 0, Holders.blocked_for(lock, args.max_holders)
  local head, second = unpack(has_line and Line.first(lock, 2) or {})
  local is_next = (head or args.token) == args.token
  local reply, occasion = final_refusal(lock, args, recovering)
  if not reply and is_next and recovering + blocked + (occasion and occasion.delay or 0) == 0 then
    local granted = not args.no_room and grant(lock, args, occasion)
    reply = granted
        and (second and { [Acquired.Handed] = { granted, second } } or {
          [Acquired.Granted] = granted,
        })
      or Acquired.NoRoom
  end
  if reply then
    if place then
      Line.leave(lock, args.token)
    end
    return reply
  elseif args.stay and not Lock.has_all_keys(lock) then
    return Status.AllKeys
  end
  keep_place(lock, args, place)
  return refuse(lock, args, recovering, blocked, is_next, occasion)
end
