-- The loops that `make bench` times, as a scientist would write them: default options, all checks on.
-- Each takes a size and returns two functions: one runs the loop, the other gives a checksum of its result.
-- peer.c has the same loops on the same data.
local xpu = require("xpu")

local function spread(i, stream)
  return i * (7919 + 104 * stream) % 10007 / 10007
end

local function input(n, stream)
  local values = xpu.zeros(n)
  xpu.parallel_for(n, function(i) values[i] = spread(i, stream) end)
  return values
end

local function weighted(value, position)
  return math.abs(value) * (1 + (position - 1) % 7)
end

local function checksum_of(array)
  local values = array:reshape(array.size)
  return function()
    return xpu.parallel_reduce(#values, function(i) return weighted(values[i], i) end)
  end
end

local loops = {}

function loops.mandelbrot(n)
  local image = xpu.zeros(n, n)
  return function()
    xpu.parallel_for({ n, n }, function(i, j)
      local cr, ci = -2 + 3 * j / n, -1.5 + 3 * i / n
      local x, y, steps = 0, 0, 0
      while steps < 256 and x * x + y * y <= 4 do
        x, y = x * x - y * y + cr, 2 * x * y + ci
        steps = steps + 1
      end
      image[i][j] = steps
    end)
  end, checksum_of(image)
end

function loops.kepler(n)
  local phase, shape, anomalies = input(n, 1), input(n, 2), xpu.zeros(n)
  return function()
    xpu.parallel_for(n, function(i)
      local mean, e, anomaly = 2 * math.pi * phase[i], 0.9 * shape[i], math.pi
      repeat
        local change = (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))
        anomaly = anomaly - change
      until math.abs(change) < 1e-12
      anomalies[i] = anomaly
    end)
  end, checksum_of(anomalies)
end

local function normal_cdf(d)
  local k = 1 / (1 + 0.2316419 * math.abs(d))
  local tail = 0.3989422804014327 * math.exp(-0.5 * d * d) * k
    * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
  return d > 0 and 1 - tail or tail
end

function loops.black_scholes(n)
  local a, b, c, prices = input(n, 1), input(n, 2), input(n, 3), xpu.zeros(n)
  local rate, volatility = 0.02, 0.3
  return function()
    xpu.parallel_for(n, function(i)
      local spot, strike, years = 5 + 25 * a[i], 1 + 99 * b[i], 0.25 + 9.75 * c[i]
      local width = volatility * math.sqrt(years)
      local d = (math.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / width
      prices[i] = spot * normal_cdf(d) - strike * math.exp(-rate * years) * normal_cdf(d - width)
    end)
  end, checksum_of(prices)
end

function loops.lorenz(n)
  local x0, y0, z0, heights = input(n, 1), input(n, 2), input(n, 3), xpu.zeros(n)
  local dt = 0.002
  return function()
    xpu.parallel_for(n, function(i)
      local x, y, z = x0[i], y0[i], z0[i]
      for _ = 1, 500 do
        local dx, dy, dz = 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z
        x, y, z = x + dt * dx, y + dt * dy, z + dt * dz
      end
      heights[i] = z
    end)
  end, checksum_of(heights)
end

function loops.triad(n)
  local a, b, out, scale = input(n, 1), input(n, 2), xpu.zeros(n), 0.4
  return function()
    xpu.parallel_for(n, function(i) out[i] = a[i] + scale * b[i] end)
  end, checksum_of(out)
end

function loops.dot(n)
  local a, b = input(n, 1), input(n, 2)
  local sum
  return function()
    sum = xpu.parallel_reduce(n, function(i) return a[i] * b[i] end)
  end, function() return sum end
end

function loops.heat(n)
  local u, out = input(n * n, 1):reshape(n, n), xpu.zeros(n, n)
  local inside = xpu.range(2, n - 1)
  return function()
    xpu.parallel_for({ inside, inside }, function(i, j)
      out[i][j] = u[i][j] + 0.2 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
    end)
  end, checksum_of(out)
end

function loops.n_body(n)
  local Body = xpu.struct({ { x = "f64" }, { y = "f64" }, { z = "f64" }, { mass = "f64" } })
  local bodies, pulls = xpu.zeros(n, Body), xpu.zeros(n, Body)
  for i = 1, n do
    local at = 4 * i
    bodies[i] = { x = spread(at - 3, 1), y = spread(at - 2, 1), z = spread(at - 1, 1), mass = spread(at, 1) }
  end
  return function()
    xpu.parallel_for(n, function(i)
      local body, ax, ay, az = bodies[i], 0, 0, 0
      for j = 1, n do
        local other = bodies[j]
        local dx, dy, dz = other.x - body.x, other.y - body.y, other.z - body.z
        local square = dx * dx + dy * dy + dz * dz + 0.01
        local pull = other.mass / (square * math.sqrt(square))
        ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
      end
      pulls[i].x, pulls[i].y, pulls[i].z = ax, ay, az
    end)
  end, function()
    return xpu.parallel_reduce(n, function(i)
      return weighted(pulls[i].x, 4 * i - 3) + weighted(pulls[i].y, 4 * i - 2) + weighted(pulls[i].z, 4 * i - 1)
    end)
  end
end

function loops.histogram(n)
  local samples, counts = input(n, 1), xpu.zeros(256, "i64")
  return function()
    counts:fill(0)
    xpu.parallel_for(n, function(i)
      local bin = math.floor(samples[i] * 256) + 1
      counts[bin] = counts[bin] + 1
    end)
  end, function()
    return xpu.parallel_reduce(256, function(bin) return counts[bin] * bin end)
  end
end

function loops.matmul(n)
  local a, b, c = input(n * n, 1):reshape(n, n), input(n * n, 2):reshape(n, n), xpu.zeros(n, n)
  return function()
    xpu.parallel_teams({ n // 32, n // 32 }, function(team, bi, bj)
      local left, right, sums = team:shared(32, 32), team:shared(32, 32), team:shared(32, 32)
      local top, side = (bi - 1) * 32, (bj - 1) * 32
      for along = 0, n - 32, 32 do
        team:parallel_for({ 32, 32 }, function(i, j)
          left[i][j], right[i][j] = a[top + i][along + j], b[along + i][side + j]
        end)
        team:parallel_for({ 32, 32 }, function(i, j)
          local sum = sums[i][j]
          for k = 1, 32 do
            sum = sum + left[i][k] * right[k][j]
          end
          sums[i][j] = sum
        end)
      end
      team:parallel_for({ 32, 32 }, function(i, j) c[top + i][side + j] = sums[i][j] end)
    end)
  end, checksum_of(c)
end

function loops.transpose(n)
  local a, out = input(n * n, 1):reshape(n, n), xpu.zeros(n, n)
  return function()
    xpu.parallel_teams({ n // 32, n // 32 }, function(team, bi, bj)
      local tile, top, side = team:shared(32, 32), (bi - 1) * 32, (bj - 1) * 32
      team:parallel_for({ 32, 32 }, function(i, j) tile[i][j] = a[top + i][side + j] end)
      team:parallel_for({ 32, 32 }, function(j, i) out[side + j][top + i] = tile[i][j] end)
    end)
  end, checksum_of(out)
end

function loops.scan(n)
  local a, sums = input(n, 1), xpu.zeros(n)
  return function()
    xpu.parallel_scan(n, sums, function(i) return a[i] end)
  end, checksum_of(sums)
end

return loops
