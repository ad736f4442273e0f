-- What the programs in this folder share. Each runs on every rank, and rank 0 prints "passed" at its end.
local mpi = require("xpu.mpi")

local check = {}

local function show(value)
  if type(value) == "userdata" and pcall(function() return value.totable end) and value.totable then
    value = value:totable()
  end
  if math.type(value) == "float" then return ("%a"):format(value) end
  if type(value) ~= "table" then return tostring(value) end
  local items = {}
  for key, item in pairs(value) do items[#items + 1] = ("%s=%s"):format(key, show(item)) end
  table.sort(items)
  return "{" .. table.concat(items, " ") .. "}"
end

--- Numbers must agree to the bit, and arrays with tables.
function check.same(expected, actual)
  if show(expected) ~= show(actual) then error(("expected %s, but got %s"):format(show(expected), show(actual)), 2) end
end

--- The same for a distributed array.
function check.whole(expected, distributed)
  check.same(expected, mpi.broadcast(distributed:gather()))
end

--- `f` must raise an error that matches on the ranks where `here` is not false, and none on the others.
function check.fails(pattern, f, here)
  local ok, message = pcall(f)
  if ok ~= (here == false) or not ok and not message:find(pattern) then
    error(("rank %d expected %s, but got %s"):format(mpi.rank, here == false and "no error" or pattern, message), 2)
  end
end

function check.done()
  mpi.barrier()
  if mpi.rank == 0 then print("passed") end
end

return check
