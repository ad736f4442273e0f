-- Random numbers: Philox's known answers, and streams that depend on nothing but the seed and the iteration.
local xpu = require("xpu")
local support = require("tests.support")
local philox = require("xpu.random").philox

-- From Random123: the counter and the key, then the block.
local KNOWN = {
  { 0, 0, 0, 0, 0, 0,
    0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 },
  { 0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff,
    0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd },
  { 0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0,
    0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1 },
}

describe("Philox4x32-10", function()
  it("gives the known answers on the host and in a kernel", function()
    local cases, blocks = xpu.array(KNOWN, "u32"), xpu.zeros(#KNOWN, 4, "u32")
    xpu.parallel_for(#cases, function(i)
      local case = cases[i]
      blocks[i] = { philox(case[1], case[2], case[3], case[4], case[5], case[6]) }
    end)
    for i, case in ipairs(KNOWN) do
      assert.same({ table.unpack(case, 7) }, { philox(table.unpack(case, 1, 6)) })
      assert.same({ table.unpack(case, 7) }, blocks[i]:totable())
    end
  end)
end)

describe("random numbers in kernels", function()
  it("are the blocks of the iteration's stream, under a key from Lua's generator", function()
    local draws, random = xpu.zeros(5, 7, 3, "i64"), math.random
    math.randomseed(42)
    xpu.parallel_for({ xpu.range(5, 1, -1), 7 }, function(i, j)
      draws[i][j] = { math.random(0), xpu.random(0), random(0) }
    end)
    local after = math.random(0)
    math.randomseed(42)
    local key = math.random(0)
    assert.equal(after, math.random(0))
    for i = 1, 5 do
      for j = 1, 7 do
        local iteration = (5 - i) * 7 + j - 1
        local a, b, c, d = philox(0, 0, iteration, 0, key, key >> 32)
        local e, f = philox(1, 0, iteration, 0, key, key >> 32)
        assert.same({ b << 32 | a, d << 32 | c, f << 32 | e }, draws[i][j]:totable())
      end
    end
  end)

  it("are those of the lua device, however the iterations diverge", function()
    local function run(device)
      math.randomseed(7)
      return { xpu.parallel_reduce({ 3001, device = device, op = { "sum", "sum", "max" } }, function()
        local steps = 0
        while math.random() < 0.8 do steps = steps + xpu.random(3) end
        return steps, math.random(-5, 1 << 40), math.random()
      end) }
    end
    assert.same(run("lua"), run(xpu.device()))
  end)

  it("differ from launch to launch, and leave Lua's generator alone when unused", function()
    local function draw() return math.random(0) end
    assert.are_not.equal(xpu.parallel_reduce(1, draw), xpu.parallel_reduce(1, draw))
    math.randomseed(1)
    local expected = math.random(0)
    math.randomseed(1)
    xpu.parallel_reduce(3, function(i) return i end)
    assert.equal(expected, math.random(0))
  end)

  it("scale one draw to an interval of any length", function()
    local function pairs_of(bound)
      local drawn = xpu.zeros(50, 2, "i64")
      math.randomseed(8)
      xpu.parallel_for(50, function(i) drawn[i] = { math.random(bound), math.random(0) } end)
      return drawn:totable()
    end
    local bits = pairs_of(0)
    for _, count in ipairs({ 1, 6, (1 << 32) - 1, 1 << 32, (1 << 32) + 1, 3 << 60 }) do
      for i, pair in ipairs(pairs_of(count)) do
        assert.near((bits[i][1] >> 11) * 0x1p-53 * count, pair[1] - 0.5, 0.5 + count * 0x1p-51)
        assert.equal(bits[i][2], pair[2])
      end
    end
  end)

  it("have the right distributions", function()
    local n = 20000
    math.randomseed(3)
    local sums = xpu.parallel_reduce(n, function()
      local u, z, die = math.random(), xpu.normal(), math.random(6)
      local inside = u >= 0 and u < 1 and die >= 1 and die <= 6
      -- From 64 bits alone, a remainder would favour this interval's lowest third, and scaling every third integer.
      local wide = math.random(math.mininteger, (1 << 62) - 1)
      return {
        inside = inside and 1 or 0, u = u, uz = u * z, z = z, z2 = z ^ 2, z4 = z ^ 4, shifted = xpu.normal(5, 2),
        six = die // 6, low = wide < -(1 << 62) and 1 or 0, third = wide % 3 == math.mininteger % 3 and 1 or 0,
      }
    end)
    assert.equal(n, sums.inside)
    for name, moments in pairs({ u = { 1 / 2, 1 / 12 }, uz = { 0, 1 / 3 }, z = { 0, 1 }, z2 = { 1, 2 }, z4 = { 3, 96 },
      six = { 1 / 6, 5 / 36 }, low = { 1 / 3, 2 / 9 }, third = { 1 / 3, 2 / 9 }, shifted = { 5, 4 } }) do
      assert.near(moments[1], sums[name] / n, 4 * math.sqrt(moments[2] / n), name)
    end
  end)

  it("take math.random's arguments and no others", function()
    local function between(_, low, high) return math.random(low, high) end
    assert.equal(7, xpu.parallel_reduce(1, between, 7.0, 7))
    support.fails(function() xpu.parallel_reduce(1, between, 8.0, 7) end, "interval is empty")
    support.fails(function() xpu.parallel_reduce(1, between, 1.5, 7) end, "no integer representation")
    support.fails(function()
      xpu.parallel_reduce(1, function() return math.random(1, 2, 3) end)
    end, "wrong number of arguments")
  end)
end)

describe("random numbers outside a launch", function()
  it("come from math.random", function()
    math.randomseed(5)
    local expected = { math.random(), math.random(10), math.random(-3, 3), math.random() }
    math.randomseed(5)
    assert.same(expected, { xpu.random(), xpu.random(10), xpu.random(-3, 3), xpu.random() })
    math.randomseed(5)
    local first = xpu.normal()
    math.randomseed(5)
    assert.equal(first, xpu.normal())
  end)
end)
