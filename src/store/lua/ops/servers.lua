-- The members, each with its version and host and the time of its last heartbeat.
local Clock = require('lib/clock')
local Members = require('lib/members')

return function(bucket)
  local members, servers = Members.load(bucket), {}
  for id in Members.each(members.all) do
    local seen_at = math.max(Clock.forecast(bucket, Members.heard_at(bucket, id)), 0)
    servers[#servers + 1] = { id, members.about[id] or '', seen_at }
  end
  return servers
end
