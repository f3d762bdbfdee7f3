-- Reads a page of one of a lock's earlier keys. Each thing is its kind, ID, position and record.
local Earlier = require('lib/earlier')
local Lease = require('lib/lease')
local Number = require('lib/number')

local function records(draft, part, from)
  local key = Earlier.key(draft, part)
  if part == Old.RECORD or part == Old.JOB then
    local record = redis.call('GET', key)
    record = record and string.sub(record, part == Old.RECORD and #Lease.ALONE + 1 or 1)
    return { record and record ~= '' and record or nil }, {}
  end
  local first, last = Number.text(from), Number.text(from + Old.PAGE - 1)
  if part == Old.RUNS then
    return redis.call('ZRANGE', key, first, last), {}
  end
  local ids, found = redis.call('ZRANGE', Earlier.key(draft, part + 1), first, last), {}
  for i, id in ipairs(ids) do
    found[i] = redis.call('HGET', key, id) or ''
  end
  return found, ids
end

local function identify(part, record, id)
  if part == Old.MARKS then
    return Kind.Mark, id
  elseif part == Old.JOB then
    return Kind.Job, ''
  elseif part == Old.RUNS then
    return Kind.Run, string.sub(record, 1, 8)
  end
  local is_hold = string.byte(record, 17) == Lease.MIN_HOLD
  return is_hold and Kind.Hold or Kind.Lease, string.sub(record, 19, 26)
end

return function(draft, args)
  local found, ids = records(draft, args.part, args.from)
  local things, log = {}, Earlier.key(draft, Old.LOG)
  for i, record in ipairs(found) do
    local kind, id = identify(args.part, record, ids[i])
    local position = redis.call('ZMSCORE', log, string.char(kind) .. args.name .. '\0' .. id)[1]
    things[i] = { kind, id, tonumber(position or 0), record }
  end
  draft.batch.work = draft.batch.work + #things
  return things
end
