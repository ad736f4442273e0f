-- The "lua" device: launches that run in the interpreter. The core has checked their ranges and options.
-- Each takes the user's range table as `options`, and `axes`, a list of { first, step, count }.
local Loop = require("xpu.interpreter.loop")
local Reduction = require("xpu.interpreter.reduction")
local new_team = require("xpu.interpreter.team")

---@type table<string, fun(options: table, axes: table, ...): ...>
local interpreter = {}

function interpreter.parallel_for(options, axes, kernel, ...) Loop.new(options, axes, kernel):run(...) end

function interpreter.parallel_reduce(options, axes, kernel, ...)
  local reduction = Reduction.new(options, #axes, kernel)
  reduction.partial = axes.offset ~= nil
  return Loop.new(options, axes, kernel, reduction):run(...)
end

function interpreter.parallel_scan(options, axes, out, kernel, ...)
  return Loop.new(options, axes, kernel, Reduction.new(options, #axes, kernel, out)):run(...)
end

function interpreter.parallel_teams(options, axes, kernel, ...)
  local launch = Loop.new(options, axes, kernel)
  launch.team = new_team(launch)
  launch:run(...)
end

return interpreter
