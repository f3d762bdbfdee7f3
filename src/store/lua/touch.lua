-- Writes without changing anything. Replicas apply writes in order, so one that confirms this
-- write has every earlier one.
--
-- Reply: ok
call('SET', KEYS[1], found[1])
return { 'ok' }
