-- Lists a host as attending the job, and tells it of the triggers after the last that it has seen.
local Hosts = require('lib/hosts')
local Job = require('lib/job')
local KeptRuns = require('lib/kept_runs')
local Marks = require('lib/marks')
local Run = require('lib/run')
local Schedules = require('lib/schedules')
local Triggers = require('lib/triggers')

-- Retires the job. Its runs stay on record, and its latest run joins the kept ones.
local function retire(lock, job)
  if job.run and job.run.outcome == Run.RUNNING then
    job.due, job.next_check = 0, 0
    return Job.save(lock, job)
  elseif Job.last_run(lock, job) then
    KeptRuns.add(lock, job.run)
  end
  for _, id in ipairs({ Marks.SCHEDULE, Marks.TRIGGERS, Marks.ALERT }) do
    Marks.forget(lock, id)
  end
  Job.save(lock, Job.blank(lock))
end

-- Sets the job's due time, so that it is listed and can become overdue before its first run.
local function expect(lock, job, args, is_rescheduled)
  local is_changed = is_rescheduled or args.due and job.next_check == 0
  if is_changed then
    local wall = lock.bucket.batch.wall
    job.checked, job.next_check = wall, args.due and wall + args.due or 0
  end
  if args.due and not job.pause and (job.due == 0 or is_rescheduled) then
    is_changed = true
    Job.expect(lock, job, args.due)
  elseif not args.due and (is_rescheduled or job.kept < lock.start + args.remember) then
    -- The job's schedule never fires, but the job stays listed.
    job.due, job.kept, is_changed =
      is_rescheduled and 0 or job.due, lock.start + 2 * args.remember, true
  end
  if is_changed then
    job.remember = math.max(job.remember, args.remember)
    Job.save(lock, job)
  end
end

local function differs(host, args)
  return host.schedule ~= args.schedule or host.tz ~= args.tz or host.digest ~= args.digest
end

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local job, news = Job.load(lock), { triggers = {}, disagrees = false }
  local hosts = Hosts.put(lock, Hosts.read(lock), {
    id = args.id,
    owner = args.owner,
    schedule = args.schedule,
    tz = args.tz,
    digest = args.digest,
    source = args.source,
    command = args.command,
    ends = args.stay > 0 and lock.start + args.stay or lock.now,
  })
  if args.may_add then
    expect(lock, job, args, Schedules.follow(lock, hosts, args))
  elseif args.retire and #hosts == 0 then
    retire(lock, job)
  end
  for _, host in ipairs(hosts) do
    news.disagrees = news.disagrees or differs(host, args)
  end
  for _, trigger in ipairs(Triggers.pending(lock)) do
    news.triggers[#news.triggers + 1] = trigger.number > args.after and trigger or nil
  end
  return news
end
