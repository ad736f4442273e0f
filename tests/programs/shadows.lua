-- Ray casting: sunlight falls straight down on a few solids, whose shadows have known areas.
local xpu = require("xpu")
local vec = xpu.vec

local function class(parent)
  local new = setmetatable({}, { __index = parent })
  new.__index = new
  return new
end

local Shape = class()

function Shape:new(fields) return setmetatable(fields, self) end

-- The nearest point in front of the ray, or nil.
function Shape:hit(ray)
  local near, far = self:span(ray)
  if not near or far < 0 then return nil end
  local distance = near >= 0 and near or far
  local point = ray.origin + distance * ray.direction
  return { distance = distance, normal = self:normal(point), albedo = self.albedo }
end

local Sphere = class(Shape)

function Sphere:span(ray)
  local offset = ray.origin - self.centre
  local b = offset:dot(ray.direction)
  local discriminant = b * b - offset:norm2() + self.radius ^ 2
  if discriminant < 0 then return false end
  return -b - math.sqrt(discriminant), -b + math.sqrt(discriminant)
end

function Sphere:normal(point) return (point - self.centre) / self.radius end

local Box = class(Shape)

function Box:span(ray)
  local near, far = -math.huge, math.huge
  for _, axis in ipairs({ "x", "y", "z" }) do
    local a = (self.low[axis] - ray.origin[axis]) / ray.direction[axis]
    local b = (self.high[axis] - ray.origin[axis]) / ray.direction[axis]
    if a > b then a, b = b, a end
    near, far = math.max(near, a), math.min(far, b)
  end
  if near <= far then return near, far end
end

function Box:normal(point)
  local normal = vec(0, 0, 0)
  for k = 1, 3 do
    if math.abs(point[k] - self.high[k]) < 1e-9 then normal[k] = 1 end
    if math.abs(point[k] - self.low[k]) < 1e-9 then normal[k] = -1 end
  end
  return normal
end

local scene = {
  Sphere:new({ centre = vec(-0.5, 0.5, 1), radius = 0.4, albedo = 0.9 }),
  Box:new({ low = vec(0, -0.75, 0), high = vec(0.75, -0.25, 0.5), albedo = 0.5 }),
  Sphere:new({ centre = vec(0.5, 0.5, 2), radius = 0.25, albedo = 0.3 }),
  Sphere:new({ centre = vec(0.5, 0.5, 1), radius = 0.2, albedo = 1 }), -- hidden under the one before
}

local function trace(ray)
  local best
  for _, shape in ipairs(scene) do
    local hit = shape:hit(ray)
    if hit and (not best or hit.distance < best.distance) then best = hit end
  end
  return best
end

local n = 96
local pixel = 2 / n
local image = xpu.zeros(n, n)

local total = xpu.parallel_reduce(image.shape, function(row, column)
  local ray = { origin = vec((column - 0.5) * pixel - 1, (row - 0.5) * pixel - 1, 5), direction = vec(0, 0, -1) }
  local hit = trace(ray)
  if not hit then return end
  image[row][column] = hit.albedo * hit.normal:dot(-ray.direction)
  return { shadow = pixel ^ 2, light = image[row][column] * pixel ^ 2 }
end)

-- Over a sphere's disc, the cosine of the angle of incidence averages 2/3.
local shadow = math.pi * (0.4 ^ 2 + 0.25 ^ 2) + 0.75 * 0.5
local light = 2 / 3 * math.pi * (0.9 * 0.4 ^ 2 + 0.3 * 0.25 ^ 2) + 0.5 * 0.75 * 0.5
local ok = math.abs(total.shadow / shadow - 1) < 0.01 and math.abs(total.light / light - 1) < 0.01
print(("%s shadows: area %.4f, light %.4f; exact %.4f, %.4f"):format(
  ok and "PASS" or "FAIL", total.shadow, total.light, shadow, light))
os.exit(ok, true)
