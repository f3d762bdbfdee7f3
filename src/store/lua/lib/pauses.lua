-- What an operator has paused. A name's pause is a mark of its lock. A prefix's is a mark of one
-- reserved lock, in every bucket.
local Clock = require('lib/clock')
local Marks = require('lib/marks')
local PauseIndex = require('lib/pause_index')

local Pauses = {}

-- The end of a pause that has none. lib/shift may move it, though never by half.
local FOR_EVER = 2 ^ 47

function Pauses.new(lock, id, fence, args)
  local ends = args.length and lock.start + args.length or FOR_EVER
  local since = lock.bucket.batch.wall
  return { id = id, fence = fence, order = since, ends = ends, body = args.note or '' }
end

-- The pause that covers the lock, if any. It needs all the keys only if the index lists one.
function Pauses.find(lock)
  local bucket = lock.bucket
  local member = bucket.pause_summary > 0
    and not bucket.paused
    and PauseIndex.covering(bucket, lock.name)
  if not member then
    return nil
  elseif bucket.key_count < Keys.ALL then
    return Status.AllKeys
  end
  local pause
  if member == lock.name .. '\0' then
    pause = Marks.find(lock, Marks.PAUSE)
  else
    local prefixes =
      { bucket = bucket, name = Reserved.PREFIXES, now = lock.now, marks = Keys.PREFIX_MARKS }
    pause = Marks.find(prefixes, Marks.PREFIX .. member)
  end
  if not pause then
    PauseIndex.remove(bucket, member)
    return Pauses.find(lock)
  end
  return pause
end

function Pauses.show(lock, pause)
  return {
    since = pause.order,
    ends = pause.ends < FOR_EVER / 2 and Clock.forecast(lock.bucket, pause.ends) or nil,
    note = pause.body,
    prefix = pause.id ~= Marks.PAUSE and string.sub(pause.id, 2) or nil,
  }
end

return Pauses
