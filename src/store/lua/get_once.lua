-- ARGV[3] once ID
-- Replies: done, unknown
return mark_of(ARGV[3]) or { 'unknown' }
