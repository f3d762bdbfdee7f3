-- ARGV[3] token hash, ARGV[4] length, or 0 for the one asked for at acquire
-- Replies: granted, lost
local lease, ttl = lease_of(ARGV[3]), tonumber(ARGV[4])
return commit(lease and extend(lease, ttl > 0 and ttl or lease.ttl) or { 'lost' })
