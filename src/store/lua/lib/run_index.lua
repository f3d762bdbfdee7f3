-- A bucket's runs in order of time, so that a search need not read every job. It follows from the
-- runs' records, so restoring those restores it.
--
-- An entry is a section, the start, the lock's name, a zero, the fence, the outcome and a place.
-- Runs that are done have a section of their own, so a search for failures reads past none of them.
local Bucket = require('lib/bucket')
local Number = require('lib/number')
local Run = require('lib/run')

-- An entry says where its run is stored. A job's latest run is in the job's record, and for a
-- moment among the kept runs as well.
local RunIndex = { LATEST = 1, KEPT = 0 }

local DONE, UNDONE = 'd', 'u'
local NAME_AT, AFTER_POSITION = 8, -3

local function entry_of(lock, run, place)
  local section = run.outcome == Run.DONE and DONE or UNDONE
  return struct.pack(
    '>c0I6c0BdBB',
    section,
    run.started,
    lock.name,
    0,
    run.fence,
    run.outcome,
    place
  )
end

-- Either run may be nil.
function RunIndex.replace(lock, place, old, new)
  local key = Bucket.key(lock.bucket, Keys.RUN_INDEX)
  old, new = old and entry_of(lock, old, place), new and entry_of(lock, new, place)
  if old and old ~= new then
    redis.call('ZREM', key, old)
  end
  if new and old ~= new then
    redis.call('ZADD', key, '0', new)
  end
end

local function is_wanted(entry, outcomes, prefixes)
  for _, prefix in ipairs(outcomes[string.byte(entry, -2)] and prefixes or {}) do
    if string.sub(entry, NAME_AT, NAME_AT + #prefix - 1) == prefix then
      return true
    end
  end
end

-- Reads backwards from `before` to `from`, which are positions: entries without their section,
-- outcome and place. Gives the positions of the wanted runs. Where it has stopped short of `from`,
-- it also gives the position that it has reached.
function RunIndex.search(bucket, args)
  local key, outcomes, sections = Bucket.key(bucket, Keys.RUN_INDEX), {}, {}
  for _, outcome in ipairs(args.outcomes) do
    outcomes[outcome], sections[outcome == Run.DONE and DONE or UNDONE] = true, true
  end
  local found = { positions = {}, reached = {} }
  for _, section in ipairs({ DONE, UNDONE }) do
    local last, first = '(' .. section .. args.before, '[' .. section .. args.from
    local entries = sections[section]
        and redis.call(
          'ZRANGE',
          key,
          last,
          first,
          'BYLEX',
          'REV',
          'LIMIT',
          '0',
          Number.text(args.count)
        )
      or {}
    bucket.batch.work = bucket.batch.work + #entries / 2
    for i, entry in ipairs(entries) do
      if is_wanted(entry, outcomes, args.prefixes) then
        found.positions[#found.positions + 1] = string.sub(entry, 2, AFTER_POSITION)
      end
      if i == args.count then
        found.reached[#found.reached + 1] = string.sub(entry, 2, AFTER_POSITION)
      end
    end
  end
  return found
end

return RunIndex
