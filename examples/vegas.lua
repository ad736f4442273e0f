-- Watson's integral for a random walk on a cubic lattice, by adaptive Monte Carlo: lua5.4 vegas.lua [calls]
local xpu = require("xpu")

local exact = xpu.math.gamma(0.25) ^ 4 / (4 * math.pi ^ 3)
local side = { 0, math.pi }

math.randomseed(1)
local result = xpu.vegas(function(k)
  return 1 / (math.pi ^ 3 * (1 - math.cos(k[1]) * math.cos(k[2]) * math.cos(k[3])))
end, { side, side, side }, { calls = tonumber(arg[1]) or 1e6 })

assert(math.abs(result.value - exact) < 5 * result.error, "the integral is more than five errors off")
print(result)
print(("The exact value is %.7f."):format(exact))
