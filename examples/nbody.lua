-- A cluster of stars under their own gravity, by the leapfrog method: lua5.4 nbody.lua [stars]
local xpu = require("xpu")
local vec = xpu.vec

local n, steps, dt, softening = tonumber(arg[1]) or 4096, 20, 1e-3, 0.05
local Star = xpu.struct({ { pos = { "f64", 3 } }, { vel = { "f64", 3 } }, { mass = "f64" } })
local stars = xpu.zeros(n, Star)

local function position(star) return vec(table.unpack(star.pos)) end
local function velocity(star) return vec(table.unpack(star.vel)) end
local function distance(d) return math.sqrt(d:norm2() + softening ^ 2) end

math.randomseed(1)
xpu.parallel_for(n, function(i)
  stars[i] = { pos = vec(xpu.normal(), xpu.normal(), xpu.normal()), mass = 1 / n }
end)

local function drift(i, h) stars[i].pos = position(stars[i]) + h * velocity(stars[i]) end

-- It writes one star's velocity and reads all positions. Those are different fields, so there is no race.
local function kick(i)
  local here, pull = position(stars[i]), vec(0, 0, 0)
  for _, other in ipairs(stars) do
    local d = position(other) - here
    pull = pull + other.mass / distance(d) ^ 3 * d
  end
  stars[i].vel = velocity(stars[i]) + dt * pull
end

local function energy()
  return xpu.parallel_reduce({ n, n }, function(i, j)
    local a, b = stars[i], stars[j]
    if i == j then return 0.5 * a.mass * velocity(a):norm2() end
    if i < j then return -a.mass * b.mass / distance(position(a) - position(b)) end
  end)
end

local before = energy()
for _ in xpu.progress(steps, "steps") do
  xpu.parallel_for(n, drift, dt / 2)
  xpu.parallel_for(n, kick)
  xpu.parallel_for(n, drift, dt / 2)
end
local after = energy()

assert(math.abs(after / before - 1) < 1e-6, "energy is not conserved")
print(("%d stars: energy %.9f, then %.9f"):format(n, before, after))
