-- ARGV[3] once ID
-- Reply: ok
remove(DONE, ARGV[3])
seal(DONE)
return { 'ok' }
