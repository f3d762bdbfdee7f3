local Outputs = require('lib/outputs')

return function(lock, args)
  if lock.bucket.recovering then
    return Status.Recovering
  end
  local output = Outputs.find(lock, args.failed, args.fence)
  return output and { [Printed.Kept] = output } or Printed.Nothing
end
