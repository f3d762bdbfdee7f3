-- What an operator has paused. A name's pause is a mark of its lock. A prefix's is a mark of one
-- reserved lock, in every bucket.
local Bucket = require('lib/bucket')
local Clock = require('lib/clock')
local Marks = require('lib/marks')
local PauseIndex = require('lib/pause_index')

local Pauses = {}

-- The end of a pause that has none. lib/shift may move it, though never by half.
local FOR_EVER = 2 ^ 47
local ENDS_KEPT, ENDS_KEPT_FOR = 32, 35 * 86400000

local function prefixes_of(lock)
  return {
    bucket = lock.bucket,
    name = Reserved.PREFIXES,
    now = lock.now,
    marks = Keys.PREFIX_MARKS,
  }
end

local function ends_of(lock)
  local mark = Marks.peek(lock, Marks.PAUSES_ENDED)
  return mark and cmsgpack.unpack(mark.body) or { earlier = 0, latest = {} }, mark
end

-- Notes that a pause ends after `length`, so that no host runs what it has skipped. A name's own
-- pause has the empty prefix. An end that does not fit then counts for every name.
function Pauses.note_end(lock, prefix, length)
  local ends, mark = ends_of(lock)
  local latest = { { prefix = prefix, at = lock.bucket.batch.wall + length } }
  for _, other in ipairs(ends.latest) do
    latest[#latest + 1] = other.prefix ~= prefix and other or nil
  end
  if #latest > ENDS_KEPT then
    ends.earlier = math.max(ends.earlier, table.remove(latest).at)
  end
  ends.latest = latest
  Marks.add(lock, {
    id = Marks.PAUSES_ENDED,
    fence = Bucket.next_fence(lock.bucket),
    order = 0,
    ends = math.max(lock.start + length + ENDS_KEPT_FOR, mark and mark.ends or 0),
    body = cmsgpack.pack(ends),
  })
end

-- When the last pause that covered the lock ended, by the wall clock. Nil if none is known.
function Pauses.last_end(lock)
  local last = 0
  for _, holder in ipairs({ lock, prefixes_of(lock) }) do
    local ends = ends_of(holder)
    last = math.max(last, ends.earlier)
    for _, ended in ipairs(ends.latest) do
      local covers = string.sub(lock.name, 1, #ended.prefix) == ended.prefix
      last = math.max(last, covers and ended.at or 0)
    end
  end
  return last > 0 and math.min(last, lock.bucket.batch.wall) or nil
end

function Pauses.new(lock, id, fence, args)
  local ends = args.length and lock.start + args.length or FOR_EVER
  local since = lock.bucket.batch.wall
  if args.length then
    Pauses.note_end(lock, args.prefix or '', args.length)
  end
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
    pause = Marks.find(prefixes_of(lock), Marks.PREFIX .. member)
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
