-- KEYS[3] the lock's record, ARGV[2] its name
--
-- The record says until when the lock has shared holders, a line and watchers, and then holds the
-- exclusive lease if there is one.
local name = ARGV[2]
local HEADER, LEASE = '>I6I6I6', '>c16BBdI6I6I6I6I6I4Hc0Hc0'
local ACTIVE, REVOKED, MIN_HOLD = 0, 1, 2
