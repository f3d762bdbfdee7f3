-- A lock as others see it.
local Clock = require('lib/clock')
local ExpiringSet = require('lib/expiring_set')
local Holders = require('lib/holders')
local Lease = require('lib/lease')
local Line = require('lib/line')
local Number = require('lib/number')
local Pauses = require('lib/pauses')

local View = {}

local HOLDERS_SHOWN, WAITERS_SHOWN, HIGHEST_FENCE = 100, 10, 2 ^ 53

function View.holders(lock)
  local holders = Holders.between(lock, 0, HIGHEST_FENCE, HOLDERS_SHOWN)
  for i, lease in ipairs(holders) do
    holders[i] = {
      owner = lease.owner,
      fence = lease.fence,
      max_holders = lease.max_holders,
      state = lease.state,
      once = lease.once,
      granted = lease.granted,
      ends = Clock.forecast(lock.bucket, lease.ends),
      left = Lease.left(lock.bucket, lease),
      note = lease.note or '',
      key = lease.key or '',
    }
  end
  return holders
end

local function edits(lock)
  if lock.exclusive or lock.shared_until == 0 then
    return lock.exclusive and lock.exclusive.edits or 0
  end
  return tonumber(ExpiringSet.get(lock, Keys.HOLDERS, Holders.EDITS) or 0)
end

-- Fences only grow, so the newest fence and the number of holders identify the set.
function View.version(lock)
  local set, edited =
    Number.text(Holders.newest(lock)) .. '-' .. Number.text(Holders.count(lock)), edits(lock)
  return edited > 0 and set .. '-' .. Number.text(edited) or set
end

function View.status(lock)
  local next_up, holding = Line.first(lock, WAITERS_SHOWN), Holders.count(lock)
  local pause = Pauses.peek(lock)
  for i, token in ipairs(next_up) do
    local place = Line.place_of(lock, token)
    next_up[i] = { owner = place.owner, max_holders = place.max_holders }
  end
  return {
    holding = holding,
    holders = View.holders(lock),
    waiting = Line.length(lock),
    next = next_up,
    version = View.version(lock),
    pause = pause and Pauses.show(lock, pause),
    first_end = holding > 0 and Holders.until_ended(lock, 1) or nil,
  }
end

return View
