-- Copies a lock's hosts, or a page of its line. Their records are the same in every format. It
-- replies with how many it copied.
local Earlier = require('lib/earlier')
local ExpiringSet = require('lib/expiring_set')
local Hosts = require('lib/hosts')
local Number = require('lib/number')

local function carry_line(lock, from)
  local places, ends, ranks = Old.LINE, Old.LINE_ENDS, Old.LINE_RANKS
  local function key(part)
    return Earlier.key(lock.bucket, part)
  end
  local tokens =
    redis.call('ZRANGE', key(ranks), Number.text(from), Number.text(from + Old.PAGE - 1))
  for i, token in ipairs(tokens) do
    local place, lapses =
      redis.call('HGET', key(places), token), redis.call('ZMSCORE', key(ends), token)[1]
    if place and lapses then
      ExpiringSet.put(lock, Keys.LINE, token, place, tonumber(lapses))
      ExpiringSet.rank(lock, Keys.LINE, token, from + i)
      lock.line_changed = true
    end
  end
  lock.bucket.batch.work = lock.bucket.batch.work + #tokens
  return #tokens
end

return function(lock, args)
  if not Earlier.is_begun(lock.bucket, args.epoch) then
    return Status.Unchecked
  elseif args.part == Old.LINE then
    return carry_line(lock, args.from)
  end
  local hosts = redis.call('GET', Earlier.key(lock.bucket, Old.HOSTS))
  if hosts then
    Hosts.save(lock, cmsgpack.unpack(hosts))
  end
  return 0
end
