-- Ends the token's lease, or takes the token out of the line.
--
-- ARGV[3] token hash, ARGV[4] 'done', 'failed' or ''
-- Replies: released, lost, outcome_needed
local id, outcome = ARGV[3], ARGV[4]

local lease = lease_of(id)
if not lease then
  local taken_by = place_of(id)
  if taken_by and taken_by ~= CANCELLED then
    leave(id)
    if taken_by ~= PARKED then
      set_place(id, CANCELLED, 0, '', 5000)
      wake(TURN, id, 0)
    end
  end
  return commit({ 'lost' })
end
if lease.once ~= '' and outcome == '' then
  return commit({ 'outcome_needed' })
end

local marked = lease.once ~= '' and outcome == 'done'
if marked then
  local ends = now + 1 + lease.remember
  prune(DONE)
  put(DONE, lease.once, pack(MARK, lease.fence, now, ends, #lease.owner, lease.owner), ends)
  seal(DONE)
  if line_until > 0 then
    wake(FINISHED, lease.once, 0)
  end
end

local hold_until = lease.granted + 1 + lease.min_hold
if lease.min_hold > 0 and hold_until > now and outcome ~= 'failed' and lease.state == ACTIVE then
  lease.state, lease.ends, head_changed = MIN_HOLD, hold_until, true
  keep(lease)
else
  drop(lease)
end
return commit({ 'released', lease.fence, max(now - lease.granted, 0), marked and 1 or 0 })
