-- The options of a launch that change its arithmetic or its checks.
local support = require("tests.support")
local xpu = require("xpu")

local function single(x)
  return (string.unpack("f", string.pack("f", x)))
end

describe("precision #compiled", function()
  it("is double by default and single on request, in loops, lists and helpers too", function()
    local x, y, scale = xpu.array({ 0.1, 0.7, 1e-3 }), xpu.zeros(3), 1.1
    local function step(total, term, round)
      return round(round(total * round(scale)) + round(term))
    end
    local function series(i, round)
      local terms, total = { x[i], round(math.sqrt(round(x[i]))) }, 0.0
      for k = 1, 10 + i do
        total = step(total, terms[k % 2 + 1], round)
      end
      return total
    end
    local function unchanged(value) return value end
    for precision, round in pairs({ f64 = unchanged, f32 = single }) do
      xpu.parallel_for({ 3, precision = precision }, function(i) y[i] = series(i, unchanged) end)
      assert.same({ series(1, round), series(2, round), series(3, round) }, y:totable())
    end
  end)

  it("never rounds on the way to an index, a loop's count or an integer", function()
    local big, x, out = 2.0 ^ 30, xpu.array({ 10, 20, 30 }), xpu.zeros(3, 3, "i64")
    xpu.parallel_for({ 3, precision = "f32" }, function(i)
      local position, passes = big + i, 0
      for _ = big, position, 0.5 do
        passes = passes + 1
      end
      out[i][1], out[i][2], out[i][3] = x[position - big], passes, math.floor(position + 0.5)
    end)
    local base = 1 << 30
    assert.same({ { 10, 3, base + 1 }, { 20, 5, base + 2 }, { 30, 7, base + 3 } }, out:totable())
  end)

  it("leaves doubles that are only copied, and the total of a reduction", function()
    local x, y = xpu.full(0.1, 5), xpu.zeros(5)
    local total = xpu.parallel_reduce({ 5, precision = "f32" }, function(i)
      y[i] = x[i]
      return x[i] * 3
    end)
    assert.equal(0.1, y[5])
    assert.equal(5 * single(single(0.1) * 3), total)
  end)

  it("keeps a fraction of random bits below 1", function()
    local bits, y = xpu.array({ -1, 1 << 63 }, "i64"), xpu.zeros(2)
    xpu.parallel_for({ 2, precision = "f32" }, function(i) y[i] = (bits[i] >> 11) * 2 ^ -53 end)
    assert.same({ 1 - 2 ^ -24, 0.5 }, y:totable())
  end)

  it("compares a single with the nearest single to a constant", function()
    local x, y = xpu.array({ 0.1, 0.2 }, "f32"), xpu.zeros(2, "bool")
    xpu.parallel_for({ 2, precision = "f32" }, function(i) y[i] = x[i] <= 0.1 end)
    assert.same({ true, false }, y:totable())
  end)
end)

describe("math", function()
  local a = xpu.linspace(1.1, 2.3, 50)
  local b = a:clone()
  local function largest_residue(mode)
    return xpu.parallel_reduce({ #a, op = "max", math = mode }, function(i)
      return math.abs(a[i] * a[i] - b[i] * b[i])
    end)
  end

  it("rounds every operation by default", function()
    assert.equal(0, largest_residue(nil))
    assert.equal(0, largest_residue("exact"))
  end)

  it("stays within a rounding when fused or fast", function()
    assert.is_true(largest_residue("fused") <= 2 ^ -51)
    assert.is_true(largest_residue("fast") <= 2 ^ -51)
  end)
end)

describe("unchecked #compiled", function()
  it("leaves out bounds checks", function()
    -- The view's neighbours belong to the same array, so the read outside it is harmless.
    local whole, at, y = xpu.array({ 10, 20, 30 }), xpu.array({ 3 }, "i64"), xpu.zeros(1)
    local view = whole:slice(xpu.range(1, 2))
    local function gather(i) y[i] = view[at[i]] end
    support.fails(function() xpu.parallel_for(1, gather) end, "index 3")
    xpu.parallel_for({ 1, unchecked = true }, gather)
    assert.equal(30, y[1])
  end)

  it("keeps the race rules and the program's own errors", function()
    local x = xpu.zeros(8)
    support.fails(function()
      xpu.parallel_for({ 7, unchecked = true }, function(i) x[i] = x[i + 1] end)
    end, "independent")
    support.fails(function()
      xpu.parallel_for({ 8, unchecked = true }, function(i)
        if x[i] <= 0 then error("not positive") end
      end)
    end, "not positive")
  end)
end)

describe("trap_nan", function()
  local function line_of(f, offset)
    return "options_spec.lua:" .. debug.getinfo(f, "S").linedefined + offset .. ":"
  end

  it("names the operation, its line and the first iteration", function()
    local x, y = xpu.array({ 4, 1, -1, -4 }), xpu.zeros(4)
    local function kernel(i)
      local root = math.sqrt(x[i])
      y[i] = root + 1
    end
    support.fails(function() xpu.parallel_for({ 4, trap_nan = true }, kernel) end,
      line_of(kernel, 1), "'sqrt' made a NaN", "iteration %(?3")
    xpu.parallel_for(4, kernel)
    assert.is_true(y[3] ~= y[3])
  end)

  it("passes guarded operations and a NaN that was there before", function()
    local x, y = xpu.array({ 4, -1, 0, 0 / 0 }), xpu.zeros(4)
    xpu.parallel_for({ 4, trap_nan = true }, function(i)
      local v = x[i]
      local total = v >= 0 and math.sqrt(v) or v * v
      for k = 1, i + 1 do
        if v ~= 0 and k == 2 then total = total + v / v end
      end
      y[i] = total
    end)
    assert.same({ 3, 2, 0 }, { y[1], y[2], y[3] })
    assert.is_true(y[4] ~= y[4])
  end)

  it("finds the line of an operator, after an older NaN was compared", function()
    local x, y = xpu.array({ 0 / 0, 1, math.huge }), xpu.zeros(3)
    local function kernel(i)
      local v = x[i] > 0 and x[i] or -x[i]
      local difference = v - x[i]
      y[i] = difference
    end
    support.fails(function() xpu.parallel_for({ 3, trap_nan = true }, kernel) end,
      line_of(kernel, 2), "made a NaN in iteration 3")
  end)

  it("sees opposite infinities meet in an accumulated sum", function()
    local n = 5000
    local x = xpu.ones(n)
    x[7], x[n - 2] = math.huge, -math.huge
    for _, element in ipairs({ "f64", "f32" }) do
      local sums = xpu.zeros(2, element)
      local function plain(i)
        sums[i % 2 + 1] = sums[i % 2 + 1] + x[i]
      end
      local function atomic(i)
        xpu.atomic.add(sums, i % 2 + 1, x[i])
      end
      for _, kernel in ipairs({ plain, atomic }) do
        x[n - 3] = 1
        xpu.parallel_for({ n, trap_nan = true }, kernel)
        assert.same({ -math.huge, math.huge }, sums:totable())
        x[n - 3] = -math.huge
        sums:fill(0)
        support.fails(function() xpu.parallel_for({ n, trap_nan = true }, kernel) end, "made a NaN")
        sums:fill(0)
      end
    end
  end)

  it("sees a NaN made of constants, and one that only singles make #compiled", function()
    local x = xpu.full(1e30, 1)
    support.fails(function()
      xpu.parallel_for({ 1, trap_nan = true }, function(i) x[i] = math.huge * 0 end)
    end, "'%*' made a NaN")
    support.fails(function()
      xpu.parallel_reduce({ 1, trap_nan = true, precision = "f32" }, function(i)
        local square = x[i] * x[i]
        return square - square
      end)
    end, "'%-' made a NaN")
  end)
end)

describe("options #once", function()
  it("refuse a value that they do not know", function()
    support.fails(function() xpu.parallel_for({ 1, precision = "f16" }, function() end) end, "precision", "f32")
    support.fails(function() xpu.parallel_for({ 1, math = "sloppy" }, function() end) end, "math", "fused")
  end)
end)
