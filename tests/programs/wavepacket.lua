-- A coherent state swings in a harmonic well: the split-step Fourier method with a Stockham FFT.
local xpu = require("xpu")
local complex = xpu.complex
local I = complex.i

local n, length, steps = 64, 16, 40
local dx, dt, start = length / n, math.pi / 3 / steps, 2

local function position(j) return (j - n // 2) * dx end
local function wavenumber(j) return 2 * math.pi / length * (j < n // 2 and j or j - n) end

local grid = xpu.range(0, n - 1)
local psi, scratch = xpu.zeros(grid, "c128"), xpu.zeros(grid, "c128")

local function fft(sign)
  local span = 1
  while span < n do
    xpu.parallel_for({ xpu.range(0, n // (2 * span) - 1), xpu.range(0, span - 1) }, function(group, k)
      local even = psi[group * span + k]
      local odd = psi[group * span + k + n // 2] * complex.polar(1, sign * math.pi * k / span)
      scratch[2 * group * span + k] = (even + odd) / math.sqrt(2)
      scratch[2 * group * span + k + span] = (even - odd) / math.sqrt(2)
    end)
    psi, scratch, span = scratch, psi, 2 * span
  end
end

local function evolve(energy, coordinate, time)
  xpu.parallel_for(grid, function(j) psi[j] = psi[j] * (-I * energy(coordinate(j)) * time):exp() end)
end

local function quadratic(x) return x ^ 2 / 2 end

xpu.parallel_for(grid, function(j) psi[j] = math.pi ^ -0.25 * math.exp(-quadratic(position(j) - start)) end)

for _ = 1, steps do
  evolve(quadratic, position, dt / 2)
  fft(-1)
  evolve(quadratic, wavenumber, dt)
  fft(1)
  evolve(quadratic, position, dt / 2)
end

local norm, mean = xpu.parallel_reduce(grid, function(j)
  local density = psi[j]:conj() * psi[j] * dx
  return density, density.re * position(j)
end)

local exact = start * math.cos(steps * dt)
local ok = (norm - 1):abs() < 1e-12 and math.abs(mean - exact) < 1e-3
print(("%s wavepacket: norm %.12f, centre %.5f, exact %.5f"):format(ok and "PASS" or "FAIL", norm.re, mean, exact))
os.exit(ok, true)
