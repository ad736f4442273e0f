-- Calls a C function from the host, by a launch of one iteration on the CPU. A kernel cannot change the lists
-- and structs that it captures, so those that are passed as pointers go through arrays.
local core = require("xpu.core")

local ON_CPU, ONCE = { device = "cpu" }, { 1, device = "cpu" }

local function apply(_, _, f, ...) f(...) end
local function store(i, result, f, ...) result[i] = f(...) end

-- Assigns only what has changed, so that a list's integers stay integers and its structs stay themselves.
local function copy_back(to, from)
  for key, value in pairs(from) do
    if type(value) == "table" then
      copy_back(to[key], value)
    elseif to[key] ~= value or value == 0 and 1 / to[key] ~= 1 / value then
      to[key] = value
    end
  end
end

---@param returns any the type of the function's result, or false
---@param copied table<integer, any> the element type of each argument that is such a list or struct
---@param f userdata what `xpu.cfunction` made
---@param ... any
---@return any ...
return function(returns, copied, f, ...)
  local arguments, lists = table.pack(...), {}
  for k, element in pairs(copied) do
    local _, struct_type = core.intrinsics.watch.layout(arguments[k])
    lists[k] = struct_type and { arguments[k] } or arguments[k]
    arguments[k] = core.zeros(#lists[k], element, ON_CPU)
    for at = 1, #lists[k] do arguments[k][at] = lists[k][at] end
  end
  local result = returns and core.zeros(1, returns, ON_CPU)
  core.parallel_for(ONCE, result and store or apply, result, f, table.unpack(arguments, 1, arguments.n))
  for k, list in pairs(lists) do copy_back(list, arguments[k]:totable()) end
  if not result then return end
  local _, struct_type = core.intrinsics.watch.layout(result[1])
  return struct_type and struct_type(result[1]) or result[1]
end
