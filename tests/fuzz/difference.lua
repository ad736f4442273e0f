-- Says where a value, or a table of them, is not the expected one to the bit. NaNs are alike, since Lua's own depend on
-- the processor.
local function difference(name, expected, actual)
  if type(expected) == "table" then
    for k, element in pairs(expected) do
      local found = difference(("%s[%s]"):format(name, k), element, actual[k])
      if found then return found end
    end
  elseif (expected ~= actual or expected == 0) and ("%q"):format(expected) ~= ("%q"):format(actual) then
    return ("%s is %q, but Lua gives %q"):format(name, actual, expected)
  end
end

return difference
