-- What formats 1 and 2 stored for a bucket. Only ops/migration uses it.
--
-- Those operations run on a draft of the new record. The keys of the earlier format follow the
-- bucket's or the lock's own, in the order of protocol/migration.rs.
local Earlier = {}

-- The fields are the format, the birth, the last loss, digests of the process and of its promotion,
-- the fence, and the end of the index.
local FORMAT_1 = '>BdI6c8c8dI6'
local FORMAT_2 = '>BdI6ddc16ddB'

function Earlier.key(draft, position)
  return KEYS[draft.first_key + draft.key_count - Old.ALL + position]
end

-- Whether the draft is the one that the caller began, and Redis has lost none of it.
function Earlier.is_begun(draft, epoch)
  return draft.epoch == epoch and draft.is_intact
end

local function digest(text)
  return (
    string.gsub(string.sub(redis.sha1hex(text), 1, 16), '..', function(pair)
      return string.char(tonumber(pair, 16))
    end)
  )
end

-- Whether the earlier servers had noticed no loss that still matters, and Redis has lost nothing
-- since.
local function is_unharmed(batch, record)
  local _, _, lost_at, process, promotion, _, _, rest = struct.unpack(FORMAT_1, record)
  local resumes_at = rest <= #record and struct.unpack('>I6', record, rest)
    or lost_at > 0 and lost_at + batch.grace
    or 0
  local server = redis.pcall('INFO', 'server')
  local run_id = type(server) == 'string' and string.match(server, 'run_id:(%x+)')
  local history = string.match(batch.info, 'master_replid:(%x+)')
  local was_promoted = string.find(batch.info, 'master_replid2:0*[1-9a-f]')
  return run_id
    and history
    and process == digest(run_id)
    and (not was_promoted or promotion == digest(history))
    and resumes_at <= batch.wall
end

-- Returns the fields of a record in either format. If its history is not Redis's own, the first
-- check-in will find a loss.
function Earlier.read(batch, record)
  local old, _ = { offset = 0, evicted = batch.evicted }, nil
  if string.byte(record) == 1 then
    old.fence = select(6, struct.unpack(FORMAT_1, record))
    old.history = is_unharmed(batch, record) and batch.history or string.rep('-', 16)
  else
    _, old.fence, _, _, old.epoch, old.history, old.evicted, old.offset, old.flags =
      struct.unpack(FORMAT_2, record)
    old.history = old.flags % 2 == 0 and old.history or string.rep('-', 16)
  end
  return old
end

return Earlier
