-- Molecular dynamics of a Lennard-Jones solid with cell lists; forces are derivatives of the pair energy.
local xpu = require("xpu")
local vec = xpu.vec

local side, spacing, cells, dt = 4, 1.15, 3, 0.004
local n, box = side ^ 3, side * spacing
local cutoff = box / cells

local Atom = xpu.struct({ { x = { "f64", 3 } }, { v = { "f64", 3 } } }, {
  position = function(self) return vec(self.x[1], self.x[2], self.x[3]) end,
})
local atoms, force = xpu.zeros(n, Atom), xpu.zeros(n, 3)
local head, following = xpu.zeros(cells ^ 3, "i32"), xpu.zeros(n, "i32")

-- Tapered, so that both energy and force vanish at the cutoff.
local function pair_energy(r) return 4 * (r ^ -12 - r ^ -6) * (1 - (r / cutoff) ^ 4) ^ 2 end

local function nearest_image(d) return d - box * math.floor(d / box + 0.5) end

local function cell_of(point, shift)
  local index = 0
  for k = 1, 3 do index = index * cells + (math.floor(point[k] / cutoff) + (shift and shift[k] or 0)) % cells end
  return index + 1
end

local function each_neighbour(i, visit)
  local here = atoms[i]:position()
  for shift = 0, 26 do
    local j = head[cell_of(here, { shift // 9 - 1, shift // 3 % 3 - 1, shift % 3 - 1 })]
    while j ~= 0 do
      local d = (here - atoms[j]:position()):map(nearest_image)
      if j > i and d:norm() < cutoff then visit(j, d) end
      j = following[j]
    end
  end
end

local function compute_forces()
  head:fill(0)
  force:fill(0)
  xpu.parallel_for(n, function(i) following[i] = xpu.atomic.exchange(head, cell_of(atoms[i].x), i) end)
  return xpu.parallel_reduce(n, function(i)
    local energy = 0
    each_neighbour(i, function(j, d)
      local u = pair_energy(xpu.dual(d:norm(), 1))
      energy = energy + u.value
      for k, f in ipairs(-u.slope * d:unit()) do
        force[i][k] = force[i][k] + f
        force[j][k] = force[j][k] - f
      end
    end)
    return energy
  end)
end

local function kick()
  xpu.parallel_for({ n, 3 }, function(i, k) atoms[i].v[k] = atoms[i].v[k] + 0.5 * dt * force[i][k] end)
end

local function motion()
  return xpu.parallel_reduce(n, function(i)
    local v = vec(table.unpack(atoms[i].v))
    return 0.5 * v:norm2(), v
  end)
end

math.randomseed(1)
xpu.parallel_for({ side, side, side }, function(...)
  local a, b, c = ...
  local atom = atoms[((a - 1) * side + b - 1) * side + c]
  for k = 1, select("#", ...) do atom.x[k], atom.v[k] = select(k, ...) * spacing, 0.5 * xpu.normal() end
end)

local potential = compute_forces()
local kinetic, momentum = motion()
local before = { energy = potential + kinetic, kinetic = kinetic, momentum = momentum }
for _ = 1, 6 do
  kick()
  xpu.parallel_for({ n, 3 }, function(i, k) atoms[i].x[k] = atoms[i].x[k] + dt * atoms[i].v[k] end)
  potential = compute_forces()
  kick()
end
kinetic, momentum = motion()

local drift, exchanged = potential + kinetic - before.energy, kinetic - before.kinetic
local ok = math.abs(drift) < 0.01 * math.abs(exchanged) and (momentum - before.momentum):norm() < 1e-12
print(("%s argon: kinetic energy changed by %.5f, the total by %.5f"):format(ok and "PASS" or "FAIL", exchanged, drift))
os.exit(ok, true)
