-- Ends the token's lease, or takes the token out of the line.
local Holders = require('lib/holders')
local Lease = require('lib/lease')
local Line = require('lib/line')
local Lock = require('lib/lock')
local Outputs = require('lib/outputs')
local Wake = require('lib/wake')

-- How long a released place stays to tell its open request.
local NOTICE = 5000

local function cancel_place(lock, token)
  local place = Line.place_of(lock, token)
  if place and place.request ~= Line.CANCELLED then
    Line.leave(lock, token)
    if place.request ~= Line.PARKED then
      Line.keep(lock, token, { request = Line.CANCELLED, max_holders = 0, owner = '' }, NOTICE)
      Wake.turn(lock, token, 0)
    end
  end
end

return function(lock, args)
  local lease = Holders.find(lock, args.token)
  if not lease then
    cancel_place(lock, args.token)
    return Lock.absent(lock, Ended.Lost)
  elseif lease.remember > 0 and lock.bucket.stage > Stage.Whole then
    Wake.wanted(lock)
    return Status.Recovering
  elseif lease.once ~= '' and not args.outcome then
    return Ended.OutcomeNeeded
  end

  local is_done = args.outcome == 'done' or not (args.outcome or lease.failed)
  lease.note, lease.interrupted = args.note or lease.note, args.interrupted
  Holders.follow_run(lock, lease, is_done and 'DONE' or 'FAILED')
  if args.output and lease.remember > 0 then
    Outputs.keep(lock, lease, is_done, args.output)
  end

  if lease.hold_until > lock.now and is_done and lease.state == Lease.ACTIVE then
    Holders.tell_ended(lock, lease)
    lease.state, lease.ends, lock.head_changed = Lease.MIN_HOLD, lease.hold_until, true
    Holders.save(lock, lease)
  else
    Holders.remove(lock, lease)
  end
  return { [Ended.Released] = Lease.report_release(lock.bucket, lease) }
end
