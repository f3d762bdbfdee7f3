-- Lists a host as attending the job, and tells it of the triggers after the last that it has seen.
local Hosts = require('lib/hosts')
local Job = require('lib/job')
local Triggers = require('lib/triggers')

local function is_rescheduled(hosts, args)
  for _, host in ipairs(hosts) do
    if host.schedule == args.schedule and host.tz == args.tz then
      return false
    end
  end
  return #hosts > 0
end

return function(lock, args)
  if lock.bucket.paused then
    return Status.Paused
  end
  local hosts, job, news = Hosts.read(lock), Job.load(lock), {}
  -- So a job is known, and can become overdue, before its first run.
  if args.due and not job.pause and (job.due == 0 or is_rescheduled(hosts, args)) then
    job.remember = math.max(job.remember, args.remember)
    Job.expect(lock, job, args.due)
    Job.save(lock, job)
  end
  Hosts.put(lock, hosts, {
    id = args.id,
    owner = args.owner,
    schedule = args.schedule,
    tz = args.tz,
    ends = args.stay > 0 and lock.start + args.stay or lock.now,
  })
  for _, trigger in ipairs(Triggers.pending(lock)) do
    news[#news + 1] = trigger.number > args.after and trigger or nil
  end
  return news
end
