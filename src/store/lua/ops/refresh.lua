-- Keeps some of one server's places alive, and repeats what wake-ups should have told it.
local ExpiringSet = require('lib/expiring_set')
local Line = require('lib/line')
local Lock = require('lib/lock')
local Number = require('lib/number')
local View = require('lib/view')

local function prolong(lock, tokens, length)
  local ends, without_place, update = Number.text(lock.start + length), {}, {}
  for i, rank in
    ipairs(
      redis.call('ZMSCORE', ExpiringSet.key(lock, Keys.LINE, ExpiringSet.RANKS), unpack(tokens))
    )
  do
    if rank then
      update[#update + 1], update[#update + 2] = ends, tokens[i]
    else
      without_place[#without_place + 1] = tokens[i]
    end
  end
  if #update > 0 then
    redis.call('ZADD', ExpiringSet.key(lock, Keys.LINE, ExpiringSet.ENDS), 'GT', unpack(update))
    lock.line_changed = true
  end
  lock.bucket.batch.work = lock.bucket.batch.work + #tokens
  return without_place
end

return function(lock, args)
  local without_place = #args.tokens > 0 and prolong(lock, args.tokens, args.stay) or {}
  Lock.watch(lock, args.watched and args.stay)
  local head, blocked = Line.next_turn(lock)
  return {
    without_place = without_place,
    head = head and { head, blocked },
    version = args.watched and View.version(lock) or nil,
  }
end
