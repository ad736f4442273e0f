local support = require("tests.support")
local xpu = require("xpu")

local function cube(dimensions, low, high)
  local region = {}
  for axis = 1, dimensions do region[axis] = { low, high } end
  return region
end

local UNIT = cube(4, 0, 1)

-- Integrands that differ only in numbers share a kernel. This is the mean of `count` Gaussians on the diagonal.
local function ridge(count, first, step)
  return function(x)
    local sum = 0.0
    for k = 0, count - 1 do
      local squares = 0.0
      for axis = 1, 4 do squares = squares + (x[axis] - first - k * step) ^ 2 end
      sum = sum + math.exp(-100 * squares)
    end
    return (100 / math.pi) ^ 2 * sum / count
  end
end
local gaussian = ridge(1, 0.5, 0.0)

local function line(constant, slope, step_at)
  constant, slope, step_at = constant + 0.0, slope + 0.0, step_at or math.huge
  return function(x) return x[1] < step_at and constant + slope * x[1] or 0 end
end

local function assert_agrees(exact, result, largest_error)
  assert.is_true(math.abs(result.value - exact) <= 4 * result.error and result.error <= largest_error, tostring(result))
end

local function assert_good(exact, result, largest_error)
  assert_agrees(exact, result, largest_error)
  assert.is_true(result.converged, tostring(result))
end

describe("xpu.vegas", function()
  local SMALL = { calls = 200, warmup = 1, iterations = 3 }
  before_each(function() math.randomseed(1) end)

  it("draws the same points on every device", function()
    local function integrate(device)
      math.randomseed(2)
      return xpu.vegas(line(1, 2), { { 0, 3 } }, { calls = 200, warmup = 2, iterations = 3, device = device })
    end
    local ours, interpreted = integrate(nil), integrate("lua")
    assert_good(12, ours, 0.02)
    assert.near(interpreted.value, ours.value, 1e-9)
    assert.near(interpreted.error, ours.error, 1e-9)
    assert.are.equal(1000, ours.calls)
    assert.are.equal(xpu.device(), ours.map.edges.device)
  end)

  it("takes integrands that are zero, constant, huge or tiny", function()
    local zero = xpu.vegas(line(0, 0), { { 0, 3 } }, SMALL)
    assert.are.same({ 0, 0, true }, { zero.value, zero.error, zero.converged })
    assert.are.equal(0, xpu.vegas(line(1, 1), { { 2, 2 } }, SMALL).value)
    for _, size in ipairs({ 1, -1e60, 1e300, 1e-300 }) do
      assert_good(3 * size, xpu.vegas(line(size, 0), { { 0, 3 } }, SMALL), 1e-12 * math.abs(size))
      assert_good(0.5 * size, xpu.vegas(line(0, size), { { 0, 1 } }, SMALL), 0.01 * math.abs(size))
    end
  end)

  it("names a point where the integrand is not finite", function()
    local message = support.fails(function() return xpu.vegas(line(0 / 0, 0, 2.5), { { 2, 9 } }, SMALL) end,
      "^[^:]*vegas_spec.lua:%d+: the integrand is NaN at x = %(")
    assert.near(2.25, tonumber(message:match("%((.-)%)")), 0.25)
    support.fails(function() xpu.vegas(line(1 / 0, 0), { { 0, 1 } }, SMALL) end, "is infinite at x")
    support.fails(function() xpu.vegas(line(1e300, 0), { { 0, 1e10 } }, SMALL) end, "too large for a float")
  end)

  it("integrates several functions at once, with their covariance", function()
    local function three(x) return x[1], 2 - 3 * x[1], 1 end
    local result = xpu.vegas(three, { { 0, 1 } }, { calls = 200, warmup = 0, iterations = 2, alpha = 0, beta = 0 })
    for k, exact in ipairs({ 0.5, 0.5, 1 }) do assert.near(exact, result.value[k], 4 * result.error[k]) end
    assert.near(3, result.error[2] / result.error[1], 1e-9)
    assert.near(-3, result.covariance[2][1] / result.covariance[1][1], 1e-9)
    support.matches(result:summary(), "^iteration.*\n +2 +200  0%.%d+ %+%- [^\n]*, 0%.%d+ %+%- ", "400 calls%)$")
  end)

  describe("#once", function()
    it("beats the published errors", function()
      assert_good(1, xpu.vegas(gaussian, UNIT, { calls = 1e6, iterations = 5 }), 2.6e-4 / 2)
      assert_good(1, xpu.vegas(gaussian, { { -1, 1 }, { 0, 1 }, { 0, 1 }, { 0, 1 } }, { calls = 1e4 }), 5.3e-4)
      assert_good(1, xpu.vegas(ridge(1000, 0.4, 0.2 / 999), UNIT, { calls = 1e4 }), 1.15e-3)
      local function watson(x) return 1 / (math.pi ^ 3 * (1 - math.cos(x[1]) * math.cos(x[2]) * math.cos(x[3]))) end
      assert_good(1.3932039296856769, xpu.vegas(watson, cube(3, 0, math.pi)), 3.62e-4)
    end)

    it("has errors that mean what they say", function()
      local seeds, sum, squares = 200, 0, 0
      for seed = 1, seeds do
        math.randomseed(seed)
        local result = xpu.vegas(gaussian, UNIT, { calls = 2000, warmup = 5, iterations = 5 })
        local pull = (result.value - 1) / result.error
        sum, squares = sum + pull, squares + pull ^ 2
      end
      assert.near(0, sum / seeds, 0.25)
      assert.near(1, math.sqrt(squares / seeds), 0.2)
    end)

    it("does not pass iterations that missed the peak as good", function()
      local doubted = 0
      for _ = 1, 30 do
        local result = xpu.vegas(gaussian, { { -2, 2 }, { 0, 2 }, { 0, 2 }, { 0, 2 } }, { calls = 1000, warmup = 0 })
        assert_agrees(1, result, math.huge)
        assert.are.equal(not result.converged, tostring(result):find("not converged: the iterations disagree") ~= nil)
        doubted = doubted + (result.converged and 0 or 1)
      end
      assert.is_true(doubted > 15)
      local lone = xpu.vegas(gaussian, cube(4, -1, 2), { calls = 1000, warmup = 0, iterations = 1 })
      support.matches(lone.warning, "a few samples decide")
    end)

    it("keeps sight of a step, and stays off a singular limit", function()
      assert_agrees(0.3, xpu.vegas(line(1, 0, 0.3), { { 0, 1 } }), 1e-4)
      assert_agrees(2, xpu.vegas(function(x) return 1 / math.sqrt(1 - x[1]) end, { { 0, 1 } }), 1e-5)
    end)

    it("stops at a tolerance, or says that it could not", function()
      local result = xpu.vegas(gaussian, UNIT, { rtol = 5e-5 })
      assert_good(1, result, 5e-5 * result.value)
      assert.is_true(result.iterations[#result.iterations].calls > result.iterations[1].calls)
      assert_good(0, xpu.vegas(line(0, 1), { { -1, 1 } }, { atol = 1e-4, calls = 1000 }), 1e-4)
      result = xpu.vegas(gaussian, UNIT, { rtol = 1e-9, calls = 1e4, iterations = 3 })
      assert.are.same({ false, 3 }, { result.converged, #result.iterations })
      support.matches(tostring(result), "above the tolerance")
    end)

    it("starts from a trained map, which it leaves as it was", function()
      local map = xpu.vegas(gaussian, UNIT, { calls = 1e4 }).map
      local function integrate()
        math.randomseed(3)
        return xpu.vegas(gaussian, UNIT, { map = map, calls = 2e4, iterations = 2 })
      end
      local result = integrate()
      assert_good(1, result, 1e-3)
      assert.are.equal(4e4, result.calls)
      assert.are.equal(result.value, integrate().value)
      support.fails(function() xpu.vegas(gaussian, cube(5, 0, 1), { map = map }) end, "map has 4 .* region has 5")
    end)

    it("works in 32 dimensions, on a list of integrands", function()
      local function moments(x)
        local product = 1
        for _, coordinate in ipairs(x) do product = product * 2 * coordinate end
        return { product, product * x[32] }
      end
      local result = xpu.vegas(moments, cube(32, 0, 1), { calls = 2e4, warmup = 15, iterations = 5 })
      assert_agrees(1, { value = result.value[1], error = result.error[1] }, 5e-3)
      assert_agrees(2 / 3, { value = result.value[2], error = result.error[2] }, 5e-3)
    end)

    local function bells(first, second)
      return function(x)
        local near, far = 0.0, 0.0
        for axis = 1, #x do near, far = near + (x[axis] - first) ^ 2, far + (x[axis] - second) ^ 2 end
        return (100 / math.pi) ^ (#x / 2) * (math.exp(-100 * near) + math.exp(-100 * far)) / 2
      end
    end

    it("has errors that mean what they say for a narrow peak in 32 dimensions", function()
      local seeds, sum, squares = 30, 0, 0
      for _ = 1, seeds do
        local result = xpu.vegas(bells(0.5, 0.5), cube(32, 0, 1), { calls = 4000, iterations = 5 })
        assert_good(1, result, 0.02)
        sum, squares = sum + (result.value - 1) / result.error, squares + ((result.value - 1) / result.error) ^ 2
      end
      assert.near(0, sum / seeds, 0.6)
      assert.near(1, math.sqrt(squares / seeds), 0.4)
    end)

    it("says so if it settles on one of two peaks, or sees nothing of one", function()
      local half = xpu.vegas(bells(0.3, 0.7), cube(32, 0, 1), { calls = 1e4 })
      support.matches(half.warning, "miss a peak")
      assert.is_false(xpu.vegas(bells(0.3, 0.7), cube(32, 0, 1), { calls = 1e4, map = half.map }).converged)
      local blind = xpu.vegas(bells(0.0, 0.0), cube(32, -9, 9), { calls = 1000 })
      assert.are.same({ 0, false }, { blind.value, blind.converged })
    end)

    it("refuses an integrand that returns more at some points", function()
      local function uneven(x)
        if x[1] < 0.99 then return 0 end
        return 1, 2
      end
      support.fails(function() xpu.vegas(uneven, { { 0, 1 } }) end,
        "^[^:]*vegas_spec.lua:%d+: [^\n]*same number of values at every point[^\n]*$")
    end)

    it("takes a C function", function()
      local square = xpu.cfunction({ source = "double square(double *x) { return x[0] * x[0]; }", name = "square",
        args = { "f64*" }, returns = "f64" })
      assert_good(9, xpu.vegas(square, { { 0, 3 } }, { calls = 1000 }), 3e-3)
    end)

    it("reports progress within a long iteration, in bounded memory", function()
      collectgarbage()
      local before, most, reports = xpu.stats().bytes_in_use, 0, {}
      local function progress(done, planned)
        reports[#reports + 1], most = { done, planned }, math.max(most, xpu.stats().bytes_in_use - before)
      end
      local options = { calls = 4e7, warmup = 0, iterations = 1, progress = progress }
      assert_good(1, xpu.vegas(line(0, 2), { { 0, 1 } }, options), 1e-9)
      assert.are.same({ { 1 << 25, 4e7 }, { 4e7, 4e7 } }, reports)
      assert.is_true(most < 32 << 20)
    end)

    it("gives the same bits on any number of threads", function()
      local program = [[math.randomseed(4) local result = xpu.vegas(function(x) return math.sin(x[1]) end, { { 0, 3 } })
        print(("%a %a"):format(result.value, result.error))]]
      local one = support.output(program, { env = { OMP_NUM_THREADS = "1" } })
      assert.are.equal(one, support.output(program, { env = { OMP_NUM_THREADS = "3", OMP_WAIT_POLICY = "passive" } }))
    end)

    it("shares one integral over a group", function()
      local alone, ranks, results = xpu.vegas(gaussian, UNIT, { calls = 1e4 }), {}, {}
      for rank = 0, 2 do
        local options = { calls = 1e4, group = { rank = rank, size = 3, allreduce = coroutine.yield } }
        -- The module's own function, since a coroutine cannot yield across xpu.vegas, which is C.
        ranks[rank + 1] = coroutine.wrap(function()
          results[rank + 1] = require("xpu.vegas").vegas(gaussian, UNIT, options)
          return 0
        end)
      end
      math.randomseed(1)
      local sum
      while #results == 0 do sum = ranks[1](sum) + ranks[2](sum) + ranks[3](sum) end
      for _, result in ipairs(results) do assert.near(alone.value, result.value, 1e-12) end
    end)

    it("refuses bad arguments by name", function()
      for pattern, arguments in pairs({
        ["must be a function, but is 3"] = { 3, UNIT },
        ["value 1 is nil"] = { function() end, UNIT },
        ["value 2 is true"] = { function() return 1, true end, UNIT },
        ["number expected, got table"] = { math.sin, UNIT },
        ["'group' must be"] = { gaussian, UNIT, { group = { rank = 2, size = 2, allreduce = print } } },
        ["list of limits"] = { gaussian, {} },
        ["axis 1 must be { low, high }"] = { gaussian, { 0, 1 } },
        ["axis 2 must be finite"] = { gaussian, { { 0, 1 }, { 0, math.huge } } },
        ["low <= high, but are 1 and 0"] = { gaussian, { { 1, 0 } } },
        ["volume"] = { gaussian, cube(4, 0, 1e100) },
        ["must be a table"] = { gaussian, UNIT, 1000 },
        ['unknown option "neval"'] = { gaussian, UNIT, { neval = 10 } },
        ["'calls' must be a whole number from 2"] = { gaussian, UNIT, { calls = 2.5 } },
        ["'rtol' must be a positive"] = { gaussian, UNIT, { rtol = 0 } },
        ["'map' must be"] = { gaussian, UNIT, { map = {} } },
      }) do
        support.fails(function() xpu.vegas(table.unpack(arguments)) end, "^[^:]*vegas_spec.lua:%d+: ", pattern)
      end
    end)
  end)
end)
