-- Hints for the servers' sleeping requests. protocol/message.rs reads them.

local Wake = {}

function Wake.publish(message)
  redis.call('PUBLISH', string.match(KEYS[1], '^[^{]*') .. 'wake', message)
end

local function publish(lock, kind, subject, delay)
  Wake.publish(struct.pack('>BI6Hc0', kind, delay, #subject, subject) .. lock.name)
end

function Wake.turn(lock, token, delay)
  publish(lock, Hint.Turn, token, delay)
end

function Wake.finished(lock, once)
  publish(lock, Hint.Finished, once, 0)
end

function Wake.holders_changed(lock)
  publish(lock, Hint.HoldersChanged, '', 0)
end

function Wake.triggered(lock)
  publish(lock, Hint.Triggered, '', 0)
end

function Wake.paused(lock)
  publish(lock, Hint.Paused, '', 0)
end

function Wake.wanted(lock)
  publish(lock, Hint.Wanted, '', 0)
end

return Wake
