-- Calls a C function from the host, by a launch of one iteration on the CPU. A kernel cannot change the lists
-- and structs that it captures, so those that are passed as pointers go through arrays.
local core = require("xpu.core")

local function apply(_, f, ...) return f(...) end

-- Assigns only what has changed, so that a list's integers stay integers and its structs stay themselves.
local function copy_back(to, from)
  for key, value in pairs(from) do
    if type(value) == "table" then
      copy_back(to[key], value)
    elseif to[key] ~= value then
      to[key] = value
    end
  end
end

---@param returns boolean whether the function returns a value
---@param copied table<integer, any> the element type of each argument that is such a list or struct
---@param f userdata what `xpu.cfunction` made
---@param ... any
---@return any ...
return function(returns, copied, f, ...)
  local arguments, lists = table.pack(...), {}
  for k, element in pairs(copied) do
    local _, struct_type = core.intrinsics.watch.layout(arguments[k])
    lists[k] = struct_type and { arguments[k] } or arguments[k]
    arguments[k] = core.zeros(#lists[k], element, { device = "cpu" })
    for at = 1, #lists[k] do arguments[k][at] = lists[k][at] end
  end
  local launch = returns and core.parallel_reduce or core.parallel_for
  local results = { launch({ 1, device = "cpu" }, apply, f, table.unpack(arguments, 1, arguments.n)) }
  for k, list in pairs(lists) do copy_back(list, arguments[k]:totable()) end
  return table.unpack(results)
end
