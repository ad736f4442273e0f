-- Calls a C function from the host, by a launch of one iteration on the CPU. A kernel cannot change the lists
-- and structs that it captures, so those that are passed as pointers go through arrays.
local core = require("xpu.core")

local layout = core.intrinsics.watch.layout

local ON_CPU, ONCE = { device = "cpu" }, { 1, device = "cpu" }

-- The type is asked for each time, since it is made anew if `xpu.complex` is loaded again.
local function is_complex(struct_type) return struct_type == select(2, layout(core.zeros(1, "c128", ON_CPU)[1])) end

local function apply(_, _, f, ...) f(...) end
local function store(i, result, f, ...) result[i] = f(...) end

local function differs(before, after)
  if type(after) == "userdata" then return differs(before.re, after.re) or differs(before.im, after.im) end
  if before ~= after then return before == before or after == after end
  return after == 0 and 1 / before ~= 1 / after
end

-- Assigns only what the function has changed, so that a list's numbers stay exact and its structs stay themselves.
local function copy_back(to, key, before, after)
  local old, keys, struct_type = to[key], layout(after)
  if not keys or is_complex(struct_type) then
    if old == nil or differs(before, after) then to[key] = after end
  elseif old == nil then
    to[key] = after
  else
    for position, name in ipairs(keys) do
      local by_position = type(old) == "table" and rawget(old, position) ~= nil
      copy_back(old, by_position and position or name, before[name], after[name])
    end
  end
end

---@param returns any the type of the function's result, or false
---@param copied table<integer, any> the element type of each argument that is such a list or struct
---@param f userdata what `xpu.cfunction` made
---@param ... any
---@return any ...
return function(returns, copied, f, ...)
  local arguments, lists, originals = table.pack(...), {}, {}
  for k, element in pairs(copied) do
    local _, struct_type = layout(arguments[k])
    lists[k] = struct_type and { arguments[k] } or arguments[k]
    arguments[k] = core.zeros(#lists[k], element, ON_CPU)
    for at = 1, #lists[k] do arguments[k][at] = lists[k][at] end
    originals[k] = arguments[k]:clone()
  end
  local result = returns and core.zeros(1, returns, ON_CPU)
  core.parallel_for(ONCE, result and store or apply, result, f, table.unpack(arguments, 1, arguments.n))
  for k, list in pairs(lists) do
    for at = 1, #list do copy_back(list, at, originals[k][at], arguments[k][at]) end
  end
  if not result then return end
  local _, struct_type = layout(result[1])
  return struct_type and struct_type(result[1]) or result[1]
end
