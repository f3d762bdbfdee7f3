-- The schedule that a job is under, and since when. It outlasts the job's hosts, so that one that
-- starts can tell whether a past occasion was due.
local Bucket = require('lib/bucket')
local Marks = require('lib/marks')
local Pauses = require('lib/pauses')

local Schedules = {}

function Schedules.read(lock)
  local mark = Marks.peek(lock, Marks.SCHEDULE)
  return mark and cmsgpack.unpack(mark.body), mark
end

local function some_host_has(hosts, known, field, other_field)
  for _, host in ipairs(hosts) do
    if host[field] == known[field] and host[other_field] == known[other_field] then
      return true
    end
  end
  return false
end

-- Call it with the hosts that attend now. The known schedule stands for as long as one of them has
-- it, so hosts that disagree do not change it back and forth. Returns whether it was replaced.
function Schedules.follow(lock, hosts, args)
  local known, mark = Schedules.read(lock)
  local is_new = not (known and some_host_has(hosts, known, 'schedule', 'tz'))
  local has_moved = is_new or not some_host_has(hosts, known, 'source', 'source')
  local needed_until = lock.start + (args.due or 0) + args.remember
  if is_new then
    local since = lock.bucket.batch.wall
    known = { schedule = args.schedule, tz = args.tz, since = since, is_changed = known ~= nil }
  end
  if has_moved or mark.ends < needed_until then
    known.source = args.source
    Marks.add(lock, {
      id = Marks.SCHEDULE,
      fence = Bucket.next_fence(lock.bucket),
      order = 0,
      ends = needed_until + args.remember,
      body = cmsgpack.pack(known),
    })
  end
  return is_new and known.is_changed
end

function Schedules.show(lock)
  local known = Schedules.read(lock)
  if known then
    known.resumed = Pauses.last_end(lock)
  end
  return known
end

return Schedules
