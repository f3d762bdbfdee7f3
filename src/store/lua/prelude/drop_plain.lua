-- The shortcut of `release`, for a lease with no once ID or minimum hold that nobody waits for
-- or watches.
if found[2] then
  local shared_until, line_until, watched_until, rest = unpacked(HEADER, found[2])
  if shared_until + line_until == 0 and watched_until <= now and rest <= #found[2] then
    local id, _, _, fence, granted, ends, _, min_hold, _, _, _, once = unpacked(LEASE, found[2], rest)
    if id == ARGV[3] and ends > now and min_hold == 0 and once == '' then
      call('DEL', KEYS[3])
      call('ZREM', KEYS[2], name)
      return { 'released', fence, max(now - granted, 0), 0 }
    end
  end
end
