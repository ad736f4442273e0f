-- A routine written in C serves as the integrand of a kernel, on any device.
local xpu = require("xpu")

local Ellipse = xpu.struct({ { a = "f64" }, { b = "f64" } })
local arc = xpu.cfunction({
  name = "arc", args = { "f64", Ellipse }, returns = "f64",
  source = [[
    double arc(double t, Ellipse e) { return hypot(e.a * sin(t), e.b * cos(t)); }
  ]],
})

local n, ellipse = 1000, Ellipse({ a = 2, b = 1 })
local step = 2 * math.pi / n
local perimeter = step * xpu.parallel_reduce(n, function(i) return arc(i * step, ellipse) end)

assert(math.abs(perimeter - 9.688448220547675) < 1e-10, "the perimeter is wrong")
print(("The perimeter is %.12f."):format(perimeter))
