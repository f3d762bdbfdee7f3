-- Version vectors, packed as protocol/vector.rs packs them. Unpacked, one maps epochs to positions.
-- A dot is any table with an `epoch` and a `position`.
local Vector = {}

local ENTRY, SIZE = '>I6d', 14

function Vector.unpack(packed)
  local vector = {}
  for at = 1, #packed, SIZE do
    local epoch, position = struct.unpack(ENTRY, packed, at)
    vector[epoch] = position
  end
  return vector
end

function Vector.pack(vector)
  local entries = {}
  for epoch, position in pairs(vector) do
    entries[#entries + 1] = struct.pack(ENTRY, epoch, position)
  end
  table.sort(entries)
  return table.concat(entries)
end

function Vector.has_seen(vector, dot)
  return (vector[dot.epoch] or 0) >= dot.position
end

-- Makes the vector cover the other too. True if it did not before.
function Vector.join(vector, other)
  local has_grown = false
  for epoch, position in pairs(other) do
    if position > (vector[epoch] or 0) then
      vector[epoch], has_grown = position, true
    end
  end
  return has_grown
end

return Vector
