-- The `team` of an interpreted parallel_teams: its shared arrays, and its loops, each watched for races.
local core = require("xpu.core")
local Loop = require("xpu.interpreter.loop")
local Reduction = require("xpu.interpreter.reduction")

local OPTIONS = {
  parallel_for = { name = true, independent = true },
  parallel_reduce = { name = true, independent = true, op = true, init = true },
  parallel_scan = { name = true, independent = true, op = true, init = true, exclusive = true },
}

local function add_axes(axes, range)
  if type(range) == "table" then
    for _, member in ipairs(range) do add_axes(axes, member) end
  else
    if type(range) ~= "userdata" then range = core.range(1, range) end
    axes[#axes + 1] = { range.first, range.step, #range }
  end
  return axes
end

--- The state of a team lives in closures, where the survey of what a loop captures does not look.
---@param launch xpu.InterpretedLoop
---@return table
return function(launch)
  local team, in_loop = {}, false

  local function check(self, method)
    if self ~= team then error(("call it with a colon: team:%s(...)"):format(method), 0) end
    if in_loop then
      error(("team:%s cannot be used inside a team's loop; use a plain `for` or a table there"):format(method), 0)
    end
  end

  local function run(self, method, range, out, kernel, ...)
    check(self, method)
    local options, axes = type(range) == "table" and range or {}, add_axes({}, range)
    for key in pairs(options) do
      if type(key) == "string" and not OPTIONS[method][key] then
        error(("team:%s has no option '%s'"):format(method, key), 0)
      end
    end
    local reduction = method ~= "parallel_for" and Reduction.new(options, #axes, kernel, out) or nil
    local _ <close> = setmetatable({}, { __close = function() in_loop = false end })
    in_loop = true
    return Loop.new(options, axes, kernel, reduction, launch):run(...)
  end

  function team:parallel_for(range, ...) run(self, "parallel_for", range, nil, ...) end

  function team:parallel_reduce(range, ...) return run(self, "parallel_reduce", range, nil, ...) end

  function team:parallel_scan(...) return run(self, "parallel_scan", ...) end

  function team:shared(...)
    check(self, "shared")
    local arguments = { ... }
    arguments[#arguments + 1] = { device = "lua" }
    return core.intrinsics.watch.unseen(core.zeros, table.unpack(arguments))
  end

  return team
end
