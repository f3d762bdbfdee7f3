local Number = {}

-- For a command's argument. Lua's own conversion rounds a 16-digit number.
function Number.text(number)
  return string.format('%d', number)
end

return Number
