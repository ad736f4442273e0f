-- Monte Carlo transport: a beam of neutrons crosses a layered shield, scattering isotropically.
local xpu = require("xpu")

local materials = {
  water = { scatter = 0.9, absorb = 0.1 },
  steel = { scatter = 0.4, absorb = 0.3 },
  boron = { scatter = 0, absorb = 2 },
}
local layers = {
  { material = "water", thickness = 0.8 },
  { material = "steel", thickness = 0.5 },
  { material = "boron", thickness = 0.2 },
}
local edges = { 0 }
for k, layer in ipairs(layers) do edges[k + 1] = edges[k] + layer.thickness end

local histories = 20000
local captures = xpu.zeros(#layers, "i64")
local track_length = xpu.zeros(#layers)

local function tally(counts, bin, amount) counts[bin] = counts[bin] + (amount or 1) end

local function follow(neutron)
  while true do
    local medium = materials[layers[neutron.layer].material]
    local total = medium.scatter + medium.absorb
    local flight = -math.log(1 - math.random()) / total
    local forward = neutron.mu > 0
    local to_edge = (edges[neutron.layer + (forward and 1 or 0)] - neutron.x) / neutron.mu
    local step = math.min(flight, to_edge)
    neutron.x = neutron.x + step * neutron.mu
    tally(track_length, neutron.layer, step)
    if to_edge <= flight then
      neutron.layer = neutron.layer + (forward and 1 or -1)
      if neutron.layer > #layers then return "transmitted" end
      if neutron.layer < 1 then return "reflected" end
    elseif math.random() * total < medium.absorb then
      tally(captures, neutron.layer)
      return "absorbed"
    else
      neutron.mu = 2 * math.random() - 1
      neutron.collisions = neutron.collisions + 1
    end
  end
end

math.randomseed(2024)
local fates = xpu.parallel_reduce(histories, function()
  local neutron = { x = 0, mu = 1, layer = 1, collisions = 0 }
  local score = { transmitted = 0, reflected = 0, absorbed = 0, uncollided = 0 }
  local fate = follow(neutron)
  score[fate] = 1
  if fate == "transmitted" and neutron.collisions == 0 then score.uncollided = 1 end
  return score
end)

local function within_noise(count, expected) return math.abs(count - expected) < 5 * math.sqrt(expected) end

local ok = fates.transmitted + fates.reflected + fates.absorbed == histories
local depth, captured = 0, 0
for k, layer in ipairs(layers) do
  local medium = materials[layer.material]
  depth, captured = depth + (medium.scatter + medium.absorb) * layer.thickness, captured + captures[k]
  -- Two estimators of one rate: counted captures, and path length times cross-section.
  ok = ok and within_noise(captures[k], medium.absorb * track_length[k])
end
ok = ok and captured == fates.absorbed and within_noise(fates.uncollided, histories * math.exp(-depth))
print(("%s shielding: %d transmitted, %d reflected, %d absorbed; %d uncollided, Beer's law %.0f"):format(
  ok and "PASS" or "FAIL", fates.transmitted, fates.reflected, fates.absorbed, fates.uncollided,
  histories * math.exp(-depth)))
os.exit(ok, true)
