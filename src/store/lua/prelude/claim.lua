-- ARGV[3] token hash, ARGV[4] packed numbers (below), ARGV[5] owner, ARGV[6] once ID
--   stay     how long a refused caller keeps its place; 0 gives it up
--   request  tells apart the requests that share a token
--   waits    1 if this request will try again
--   joined   1 if an earlier try of this request was put in line
local id, owner, once = ARGV[3], ARGV[5], ARGV[6]
local ttl, min_hold, remember, seats, grace, stay, request, waits, joined =
  unpacked('>ddddddddd', ARGV[4])

local _, _, lost_at = unpacked(STAMP, found[1])
local paused = grace > 0 and lost_at > 0 and lost_at + 1 + grace - now or 0

-- The counter covers a clock that stepped back, and the clock covers a lost counter.
local stamp, last_fence, horizon = unpacked(BUCKET, found[1])
local next_fence = max(last_fence + 1, now_us)
