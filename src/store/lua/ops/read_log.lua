-- Reads a page of the log, with Redis's version vector.
local Bucket = require('lib/bucket')
local Log = require('lib/log')
local Members = require('lib/members')

return function(bucket, args)
  if args.tag and not Log.has_tag(bucket, args.after, args.tag) then
    return Logged.Diverged
  end
  Bucket.open_fully(bucket)
  local members = Members.load(bucket)
  local after = args.after or members.first
  local changes, next_after = Log.page(bucket, after, args.with_records)
  return {
    [Logged.Page] = {
      changes = changes,
      next = next_after,
      seen = members.seen,
      position = bucket.position,
      tag = bucket.tag,
      has_gap = bucket.floor > after,
    },
  }
end
