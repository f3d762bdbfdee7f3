-- What an operator has paused. A name's pause is a mark of its lock. A prefix's is a mark of one
-- reserved lock, in every bucket.
local Bucket = require('lib/bucket')
local Clock = require('lib/clock')
local Marks = require('lib/marks')
local PauseIndex = require('lib/pause_index')

local Pauses = {}

-- This stands for the end of a pause that has no end. lib/shift may move it, but never by as much
-- as half.
local FOR_EVER = 2 ^ 47
-- A pause's body is its note, or else this byte, which no text has, and then MessagePack.
local PACKED = '\255'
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

local function is_to_come(lock, starts)
  return starts and starts > lock.bucket.batch.wall
end

-- Notes that a pause ends after `length`, so that no host later runs an occasion that the pause
-- skipped. A name's own pause has the empty prefix. When the list of ends is full, an end that is
-- pushed out counts for every name. With no length, this only takes back the end of a pause that
-- has yet to start.
function Pauses.note_end(lock, prefix, length, starts)
  local ends, mark = ends_of(lock)
  local at = length and lock.bucket.batch.wall + length
  local latest, has_begun =
    { at and { prefix = prefix, at = at, starts = starts } }, at and not starts
  for _, other in ipairs(ends.latest) do
    local is_replaced = other.prefix == prefix and (has_begun or is_to_come(lock, other.starts))
    latest[#latest + 1] = not is_replaced and other or nil
  end
  if #latest > ENDS_KEPT then
    ends.earlier = math.max(ends.earlier, table.remove(latest).at)
  end
  ends.latest = latest
  Marks.add(lock, {
    id = Marks.PAUSES_ENDED,
    fence = Bucket.next_fence(lock.bucket),
    order = 0,
    ends = math.max(lock.start + (length or 0) + ENDS_KEPT_FOR, mark and mark.ends or 0),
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
      last = math.max(last, covers and not is_to_come(lock, ended.starts) and ended.at or 0)
    end
  end
  return last > 0 and math.min(last, lock.bucket.batch.wall) or nil
end

function Pauses.new(lock, id, fence, args)
  local since = lock.bucket.batch.wall
  local starts = is_to_come(lock, args.starts) and args.starts or nil
  local length = args.length and (starts or since) - since + args.length
  if length then
    Pauses.note_end(lock, args.prefix or '', length, starts)
  end
  local body = args.note or ''
  if args.key or starts then
    body = PACKED .. cmsgpack.pack({ note = body, key = args.key, starts = starts })
  end
  local ends = length and lock.start + length or FOR_EVER
  return { id = id, fence = fence, order = since, ends = ends, body = body }
end

local function details(pause)
  local is_packed = string.sub(pause.body, 1, 1) == PACKED
  return is_packed and cmsgpack.unpack(string.sub(pause.body, 2)) or { note = pause.body }
end

function Pauses.is_to_come(lock, pause)
  return is_to_come(lock, details(pause).starts)
end

-- Returns the pause that is in force and whose member in the index is the longest prefix of the
-- text.
local function covering(lock, text, read)
  local bucket = lock.bucket
  local member = bucket.pause_summary > 0
    and not bucket.recovering
    and PauseIndex.covering(bucket, text)
  if not member then
    return nil
  elseif bucket.key_count < Keys.ALL then
    return Status.AllKeys
  end
  local pause
  if member == lock.name .. '\0' then
    pause = read(lock, Marks.PAUSE)
  else
    pause = read(prefixes_of(lock), Marks.PREFIX .. member)
  end
  if not pause then
    PauseIndex.remove(bucket, member)
    return covering(lock, text, read)
  elseif Pauses.is_to_come(lock, pause) then
    return member ~= '' and covering(lock, string.sub(member, 1, -2), read) or nil
  end
  return pause
end

-- The pause that refuses the lock now, if any. It needs all the keys only if the index lists one.
function Pauses.find(lock)
  return covering(lock, lock.name .. '\0', Marks.find)
end

-- Like `find`, but for a reply that only shows the pause. The caller must have declared all the
-- keys.
function Pauses.peek(lock)
  return covering(lock, lock.name .. '\0', Marks.peek)
end

function Pauses.show(lock, pause)
  local shown = details(pause)
  shown.since, shown.prefix =
    pause.order, pause.id ~= Marks.PAUSE and string.sub(pause.id, 2) or nil
  shown.ends = pause.ends < FOR_EVER / 2 and Clock.forecast(lock.bucket, pause.ends) or nil
  return shown
end

return Pauses
