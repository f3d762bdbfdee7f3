-- The store's clock, which may lose time and never gains it.
-- recovery/clock.rs is the servers' half.
--
--   wall    Redis's own time. It dates what users read, and nothing ends by it.
--   start   Redis's time plus the bucket's offset. New ends count from it.
--   latest  the most that the clock can show, by the caller's monotonic clock
--   now     the time that Redis and some server agree has come. Things end by it.
local Clock = {}

-- False if the call must not run: the clock has been set since the caller read it, it has fallen
-- below the agreed time, or it is far past the caller's count.
function Clock.admits(bucket, offset, latest)
  local start = bucket.batch.wall + bucket.offset
  return offset == bucket.offset
    and (start >= bucket.now or not Rule.NeverFallBelowAgreed)
    and (start <= latest + Timing.LATE or not Rule.ExpireByTheEarlier)
end

function Clock.advance(bucket, latest)
  local start = bucket.batch.wall + bucket.offset
  bucket.now = math.max(bucket.now, Rule.ExpireByTheEarlier and math.min(start, latest) or start)
  bucket.start = Rule.StartByTheLater and start or bucket.now
end

-- Sets the clock back to a little before a server's count, but never below the agreed time.
function Clock.set_back(bucket, latest)
  local start = bucket.batch.wall + bucket.offset
  if latest < bucket.now and start > bucket.now then
    -- That server's count had fallen behind, so the other servers must take this time off theirs.
    bucket.lost = bucket.lost + start - bucket.now
  end
  bucket.now = math.max(bucket.now, math.min(start, latest - Timing.SLACK))
  bucket.offset = bucket.now - bucket.batch.wall
end

-- Converts a time of the store's clock to Redis's own, assuming that no more time is lost.
function Clock.forecast(bucket, time)
  return time - bucket.offset
end

return Clock
