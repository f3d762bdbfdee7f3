-- Reads a bucket's index in byte order. Some of the names may have expired.
--
-- ARGV[2], ARGV[3] bounds as ZRANGE BYLEX takes them, ARGV[4] the most to return
-- Reply: names
return { 'names', call('ZRANGE', KEYS[2], ARGV[2], ARGV[3], 'BYLEX', 'LIMIT', '0', ARGV[4]) }
