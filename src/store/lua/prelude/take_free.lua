-- A shortcut for a plain exclusive claim on a lock with no record, which nothing can refuse. It
-- writes what `acquire` would, before the other preludes spend a third of the time on functions.
if not found[2] and seats == 0 and once == '' and paused <= 0 then
  local ends = now + 1 + ttl
  local record = pack(HEADER, 0, 0, 0) ..
    pack(LEASE, id, ACTIVE, 1, next_fence, now, ends, ttl, min_hold, 0, 0, #owner, owner, 0, '')
  local expiry = int(ends)
  call('SET', KEYS[3], record, 'PXAT', expiry)
  call('ZADD', KEYS[2], '0', name)
  call('PEXPIREAT', KEYS[2], horizon > ends and int(horizon) or expiry)
  call('SET', KEYS[1], pack(BUCKET, stamp, next_fence, max(horizon, ends)))
  return { 'granted', next_fence, owner, 0, ttl, ends }
end
