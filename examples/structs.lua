-- Structs, tuples and records go into kernels as they are: as arguments, upvalues or elements of arrays.
local xpu = require("xpu")

local Vec
Vec = xpu.struct({ { x = "f64" }, { y = "f64" } }, {
  __add = function(a, b) return Vec(a.x + b.x, a.y + b.y) end,
  __mul = function(s, a) return Vec(s * a.x, s * a.y) end,
})
local Ball = xpu.struct({ { pos = Vec }, { vel = Vec }, { bounces = "i32" } })

local n = tonumber(arg[1]) or 1e6
local balls = xpu.zeros(n, Ball)
local world = { gravity = Vec(0, -9.81), heights = { 1, 2 } }

xpu.parallel_for(n, function(i)
  local low, high = table.unpack(world.heights)
  balls[i] = { pos = { y = low + (high - low) * i / n }, vel = { x = 1 } }
end)

local function advance(i, dt)
  local ball = balls[i]
  ball.pos = ball.pos + dt * ball.vel + 0.5 * dt ^ 2 * world.gravity
  ball.vel = ball.vel + dt * world.gravity
  if ball.pos.y < 0 and ball.vel.y < 0 then ball.vel.y, ball.bounces = -ball.vel.y, ball.bounces + 1 end
end

local function totals()
  return xpu.parallel_reduce(n, function(i)
    local ball = balls[i]
    return { energy = 0.5 * ball.vel.y ^ 2 - world.gravity.y * ball.pos.y, bounces = ball.bounces }
  end)
end

local before = totals()
for _ = 1, 100 do xpu.parallel_for(n, advance, 0.01) end
local after = totals()

assert(math.abs(after.energy / before.energy - 1) < 1e-12, "energy is not conserved")
assert(after.bounces == n, "each ball should have bounced once")
print(("%d balls bounced; the first is now %s"):format(after.bounces, balls[1]))
