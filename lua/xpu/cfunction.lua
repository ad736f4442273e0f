-- Calls a C function from the host, by a launch of one iteration on the CPU.
local core = require("xpu.core")

local function apply(_, f, ...) return f(...) end

---@param returns boolean whether the function returns a value
---@param f userdata what `xpu.cfunction` made
---@param ... any
---@return any
return function(returns, f, ...)
  local launch = returns and core.parallel_reduce or core.parallel_for
  return launch({ 1, device = "cpu" }, apply, f, ...)
end
