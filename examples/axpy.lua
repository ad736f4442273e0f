-- Scales and shifts ten million numbers, then takes a dot product, on whichever device is the default.
local xpu = require("xpu")

local n = 1e7
local x, y = xpu.ones(n), xpu.zeros(n)

-- A kernel sees what any Lua function sees, tables included.
local line = { slope = 2.5, offsets = { 0.0, 1.0 } }
xpu.parallel_for(n, function(i)
  y[i] = line.slope * x[i] + line.offsets[2]
end)

local dot = xpu.parallel_reduce(n, function(i)
  return x[i] * y[i]
end)

assert(dot == 3.5 * n, "the dot product is wrong")
print(("x . y = %.1f on %s"):format(dot, xpu.device().name))
