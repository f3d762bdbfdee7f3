-- Lists the members, each with its name and host, its last heartbeat, and whether it is in sync.
local Bucket = require('lib/bucket')
local Clock = require('lib/clock')
local Members = require('lib/members')

return function(bucket)
  Bucket.open_fully(bucket)
  local members, servers = Members.load(bucket), {}
  for id in Members.each(members.all) do
    local seen_at = math.max(Clock.forecast(bucket, Members.heard_at(bucket, id)), 0)
    local is_silent = Members.is_silent(bucket, id)
    local is_in_sync = Members.has(bucket.in_sync, id) and not is_silent
    servers[#servers + 1] = { id, members.about[id] or '', seen_at, is_silent, is_in_sync }
  end
  return servers
end
