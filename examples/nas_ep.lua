-- The NAS Parallel Benchmarks' EP: Gaussian pairs from a linear congruential generator. lua5.4 nas_ep.lua [S|A]
local xpu = require("xpu")

local classes = {
  S = { pairs = 1 << 24, x = -3.247834652034740e3, y = -6.958407078382297e3, kept = 13176389 },
  A = { pairs = 1 << 28, x = -4.295875165629892e3, y = -1.580732573678431e4, kept = 210832767 },
}
local class = assert(classes[arg[1] or "A"], "the class is S or A")
local MULTIPLIER, SEED, MASK, BATCH = 1220703125, 271828183, (1 << 46) - 1, 1 << 10

-- Integers wrap round at 2^64, so the low 46 bits of a product are exact.
local function state_after(draws)
  local state, power = SEED, MULTIPLIER
  while draws > 0 do
    if draws & 1 == 1 then state = state * power & MASK end
    power, draws = power * power & MASK, draws >> 1
  end
  return state
end

local x_sum, y_sum, kept = xpu.parallel_reduce(class.pairs // BATCH, function(batch)
  local state = state_after(2 * BATCH * (batch - 1))
  local function uniform()
    state = state * MULTIPLIER & MASK
    return 2 * state / 2 ^ 46 - 1
  end
  local xs, ys, count = 0, 0, 0
  for _ = 1, BATCH do
    local x, y = uniform(), uniform()
    local t = x * x + y * y
    if t <= 1 then
      local scale = math.sqrt(-2 * math.log(t) / t)
      xs, ys, count = xs + x * scale, ys + y * scale, count + 1
    end
  end
  return xs, ys, count
end)

assert(kept == class.kept and math.abs(x_sum / class.x - 1) < 1e-8 and math.abs(y_sum / class.y - 1) < 1e-8,
  "the sums differ from the published ones")
print(("%d pairs kept; sums %.10e and %.10e"):format(kept, x_sum, y_sum))
