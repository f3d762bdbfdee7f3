local Number = {}

-- Formats a number for a command's argument. Lua's own conversion would round a 16-digit number.
function Number.text(number)
  return string.format('%d', number)
end

return Number
