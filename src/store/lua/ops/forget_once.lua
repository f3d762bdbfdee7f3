-- Forgets a once ID's done mark and its count of attempts.
--
-- Replies: ok, paused
local Lock = require('lib/lock')
local Marks = require('lib/marks')

return function(lock, args)
  local mark, tally = Marks.find(lock, args.once), Marks.find(lock, Marks.TALLY .. args.once)
  if not mark and Lock.absent(lock) then
    return 'paused'
  end
  for _, known in pairs({ mark, tally }) do
    Marks.remove(lock, known)
  end
  return 'ok'
end
