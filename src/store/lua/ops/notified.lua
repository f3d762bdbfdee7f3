-- Drops a notice that has been delivered, or with `retry` has it sent again after so long.
local Alerts = require('lib/alerts')
local Job = require('lib/job')

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local alert, job = Alerts.load(lock), Job.load(lock)
  if alert.queue[1] and alert.queue[1].id == args.id then
    alert.next_try, alert.changed = args.retry and lock.start + args.retry or 0, true
    if not args.retry then
      table.remove(alert.queue, 1)
    end
    job.alert = alert
    Job.save(lock, job)
  end
  return Done.Ok
end
