-- Keeps some of one server's places alive, and repeats what wake-ups should have told it.
--
-- Reply: the tokens with no place, the head and how long it is blocked, the version
local Keys = require('lib/keys')
local Line = require('lib/line')
local Lock = require('lib/lock')
local Roster = require('lib/roster')
local View = require('lib/view')
local text = require('lib/number').text

local function prolong(lock, tokens, length)
  local ends, without_place, update = text(lock.now + length), {}, {}
  for i, rank in
    ipairs(redis.call('ZMSCORE', Roster.key(lock, Keys.LINE, Roster.RANKS), unpack(tokens)))
  do
    if rank then
      update[#update + 1], update[#update + 2] = ends, tokens[i]
    else
      without_place[#without_place + 1] = tokens[i]
    end
  end
  if #update > 0 then
    redis.call('ZADD', Roster.key(lock, Keys.LINE, Roster.ENDS), 'GT', unpack(update))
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
