-- Restores some short leases of one lock from a server's journal, or their endings.
local Changes = require('lib/changes')
local Log = require('lib/log')
local Members = require('lib/members')
local Merge = require('lib/merge')

local function restore(lock, change)
  local entry = Log.read(lock.bucket, change.key)
  if entry and entry.ended and Rule.HeedTheLog then
    return Merged.Beaten
  elseif change.ended then
    local outcome = Merge.remove(lock, change, math.huge)
    -- Another server's journal may still have the lease.
    Changes.log(lock.bucket, Reach.Log, change.key, change.fence, change.ends)
    return outcome
  end
  return change.ends <= lock.now and Merged.Beaten or Merge.lease(lock, change)
end

return function(lock, args)
  local bucket, outcomes = lock.bucket, {}
  local recovery = Members.load(bucket).recovery
  -- A call can run after its sender has given up on it. By then the log may have forgotten that the
  -- lease ended, so restoring is allowed only while the server is awaited.
  if not (recovery and Members.has(recovery.restoring, bucket.batch.id)) then
    return Status.Recovering
  end
  for i, packed in ipairs(args.changes) do
    outcomes[i] = restore(lock, Merge.read(lock, packed))
    if not outcomes[i] then
      return nil
    end
  end
  Merge.finish(lock, #args.changes)
  return outcomes
end
