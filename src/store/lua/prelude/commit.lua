local TURN, FINISHED, CHANGED = 1, 2, 3

local function wake(kind, subject, delay)
  local channel = string.match(KEYS[1], '^[^{]*') .. 'wake'
  call('PUBLISH', channel, pack('>BI6Hc0', kind, delay, #subject, subject) .. name)
end

-- Writes what changed and sends the wake-ups. Every reply passes through here.
local function commit(reply)
  if not (dirty or shared_dirty or line_dirty) then
    return reply
  end
  shared_until = shared_dirty and seal(HOLDERS) or shared_until
  line_until = line_dirty and seal(LINE, not line_grew and line_until) or line_until

  local busy_until = max(sole and sole.ends or 0, shared_until, line_until)
  if max(busy_until, watched_until) > now then
    local record = pack(HEADER, shared_until, line_until, watched_until) .. (sole and encode(sole) or '')
    call('SET', KEYS[3], record, 'PXAT', int(max(busy_until, watched_until)))
  else
    call('DEL', KEYS[3])
  end

  if busy_until > now then
    local stamp, fence, horizon = unpacked(BUCKET, found[1])
    if not listed then
      call('ZADD', KEYS[2], '0', name)
    end
    if not listed or busy_until > horizon then
      call('PEXPIREAT', KEYS[2], int(max(horizon, busy_until)))
    end
    if new_fence or busy_until > horizon then
      call('SET', KEYS[1], pack(BUCKET, stamp, new_fence or fence, max(horizon, busy_until)))
    end
  else
    call('ZREM', KEYS[2], name)
  end

  -- A head that must wait longer than this hears of it from a refresh, which comes every second.
  local SOON = 3000
  local first = (holders_changed or head_changed) and not (sole and sole.ends - now > SOON) and head()
  if first then
    local _, seats = place_of(first)
    wake(TURN, first, blocked_for(seats))
  end
  if holders_changed and watched_until > now then
    wake(CHANGED, '', 0)
  end
  return reply
end
