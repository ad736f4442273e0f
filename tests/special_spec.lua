-- The CPU compiles special code for the small numbers of a kernel's first launch: short loops, offsets from a list and
-- a short last axis. It must do what the general code does, which serves all other numbers with no new compilation.
local oracle = require("tests.oracle")
local support = require("tests.support")
local xpu = require("xpu")

local on_cpu = xpu.device().backend == "cpu"
local N = 701

local function numbered(type, ...)
  local a = xpu.zeros({ ... }, type)
  local flat = a:reshape(a.size)
  xpu.parallel_for(#flat, function(i) flat[i] = i * i * 7919 % 83 end)
  return a
end

local function assert_special(expected, ...)
  if on_cpu then assert.equal(expected, xpu.inspect(...).notes:find("has special code") ~= nil) end
end

local function serially(ranges, f, ...)
  local arguments = table.pack(...)
  local function visit(axis, ...)
    if axis > #ranges then return f(table.unpack(table.move(arguments, 1, arguments.n, axis, { ... }))) end
    local range = math.type(ranges[axis]) and xpu.range(1, ranges[axis]) or ranges[axis]
    for index = range.first, range.last do visit(axis + 1, table.unpack(table.move({ index }, 1, 1, axis, { ... }))) end
  end
  visit(1)
end

--- Runs `f(i, ..., out, ...)` as a kernel and as a loop, each on a copy of `out`.
local function agree(ranges, f, out, ...)
  local actual, expected = out:clone(), out:to("cpu"):clone()
  xpu.parallel_for(ranges, f, actual, ...)
  serially(ranges, f, expected, ...)
  assert.same(expected:totable(), actual:totable())
end

local function kernel_of(parameters, statements)
  return oracle.chunk(("return function(%s) %s end"):format(parameters, statements))()
end

describe("special code #compiled", function()
  it("serves a short loop, and leaves other lengths to code that is there already", function()
    local a, out = numbered("f64", N + 20, 9), xpu.zeros(N + 20, 9)
    for _, statements in ipairs({
      "for k = 1, d do out[i][k] = a[i][k] * k end",
      "local s = 0 for k = d, 1, -1 do s = 2 * s + a[i][k] end out[i][1] = s",
      "local s = 0 for p = 1, d do for q = 1, d do s = 3 * s + a[i + p][q] end end out[i][2] = s",
      "local s = 0 for k = i - d, i + d do s = 2 * s + a[k][1] end out[i][3] = s",
      "local s = 0 for k = i + 1, i + d do s = 2 * s + a[k][2] end out[i][3] = s",
      "local s, k = 0, 1 while k <= d do s, k = s + a[i][k] * k, k + 1 end out[i][4] = s + k",
      "for k = 1, d do out[i % 5 + 1][k] = out[i % 5 + 1][k] + a[i][k] end",
    }) do
      local f, rows = kernel_of("i, out, a, d", statements), { xpu.range(10, N) }
      assert_special(true, rows, f, out, a, 3)
      agree(rows, f, out, a, 3)
      local compiles = xpu.stats().compiles
      for _, d in ipairs({ 2, 9, 3, 0 }) do agree(rows, f, out, a, d) end
      assert.equal(compiles, xpu.stats().compiles, statements)
    end
  end)

  it("serves a small divisor", function()
    local a = numbered("f64", N)
    local function repeated(i, out, by) out[i] = a[(i - 1) // by + 1] + (i - 300) % by end
    assert_special(true, N, repeated, a:clone(), 3)
    for _, by in ipairs({ 3, 2, 1 }) do agree({ N }, repeated, a, by) end
    support.fails(function() xpu.parallel_for(N, repeated, a:clone(), 0) end, "'n//0'")
  end)

  it("is not made for a number that is as large as the launch", function()
    local a = numbered("f64", 20, 20)
    assert_special(false, { 20, 20 }, function(i, j, out) for k = 1, #a do out[i][j] = out[i][j] + a[i][k] end end,
      a:clone())
  end)

  it("takes a list's length and offsets, and sees them change", function()
    local a, out, n = numbered("f64", 30, 30), xpu.zeros(30, 30), 30
    local function sum(i, j, into, steps)
      local s = 0
      for _, step in ipairs(steps) do s = s + step.weight * a[(i + step[1] - 1) % n + 1][(j + step[2] - 1) % n + 1] end
      into[i][j] = s
    end
    local steps = { { 1, 0, weight = 0.5 }, { -1, 0, weight = 2.0 }, { 0, 1, weight = 4.0 }, { 0, -1, weight = 8.0 } }
    assert_special(true, { n, n }, sum, out, steps)
    agree({ n, n }, sum, out, steps)
    local compiles = xpu.stats().compiles
    steps[2].weight = 0.25
    agree({ n, n }, sum, out, steps)
    steps[3][2] = 2
    agree({ n, n }, sum, out, steps)
    steps[3][2], steps[5] = 1, { 3, 3, weight = 1.0 }
    agree({ n, n }, sum, out, steps)
    agree({ n, n }, sum, out, { steps[1] })
    assert.equal(compiles, xpu.stats().compiles)
  end)

  it("takes a short last axis into the body", function()
    for _, type in ipairs({ "f64", "u8" }) do
      local a, weights = numbered(type, N, 5), numbered(type, N)
      for _, statements in ipairs({
        "out[i][k] = a[i][k] + w[i] + gains[k]",
        "if a[i][k] > 40 then return end out[i][k] = a[#a + 1 - i][k] + k",
        "local s = 0 for j = 1, i % 4 do s = s + a[j][k] end out[i][k] = s",
      }) do
        local f, gains = kernel_of("i, k, out, a, w, gains", statements), { 1, 2, 3, 4, 5 }
        assert_special(true, { N, 3 }, f, xpu.zeros(N, 3, type), a, weights, gains)
        agree({ N, 3 }, f, xpu.zeros(N, 3, type), a, weights, gains)
        local compiles = xpu.stats().compiles
        for _, columns in ipairs({ 3, 5, xpu.range(2, 4) }) do agree({ N, columns }, f, a, a, weights, gains) end
        assert.equal(compiles, xpu.stats().compiles, statements)
      end
    end
  end)

  it("takes two such axes, and keeps each iteration's random numbers", function()
    local a, drawn = numbered("f64", N, 2, 3), {}
    agree({ N, 3, 2 }, function(e, i, j, out) out[e][i][j] = a[e][j][i] + e end, xpu.zeros(N, 3, 2))
    local function draw(i, k, out) out[i][k] = xpu.random(1000) + k end
    assert_special(true, { N, 2 }, draw, xpu.zeros(N, 2))
    for _, device in ipairs({ xpu.device(), "lua" }) do
      local out = xpu.zeros(N, 2, { device = device })
      math.randomseed(7)
      xpu.parallel_for({ N, 2 }, draw, out)
      drawn[#drawn + 1] = out:totable()
    end
    assert.same(drawn[2], drawn[1])
  end)

  it("reports the lowest fault by all its indices", function()
    local a, places, out = xpu.full(30, 9), xpu.ones(N, 2, 3, "i32"), xpu.zeros(N, 2, 3, "u8")
    local function take(i, j, k) out[i][j][k] = a[places[i][j][k]] * places[i][1][1] end
    assert_special(true, { N, 2, 3 }, take)
    for _, case in ipairs({ { 600, 1, 2, 10, "index 10" }, { 77, 2, 3, 11, "index 11" }, { 77, 2, 1, 0, "index 0" },
      { 9, 1, 1, 9, "cannot store" } }) do
      places[case[1]][case[2]][case[3]] = case[4]
      support.fails(function() xpu.parallel_for({ N, 2, 3 }, take) end, case[5],
        ("iteration %%(%d, %d, %d%%)"):format(table.unpack(case)))
    end
  end)

  it("gives a sum the bits that general code gives", function()
    local n = 50021
    local a = xpu.map(function(x) return 1 / (x + 3) end, numbered("f64", n, 4))
    local totals = {}
    for first = 2, 3 do
      -- Each chunk has a plan of its own, whose first launch decides what is special.
      local f = oracle.chunk(("\n"):rep(first) .. [[return function(i, a, d)
        local s = 0 for k = 1, d do s = s + a[i][k] ^ 2 end return s / i
      end]])()
      assert_special(true, n, f, a, first)
      xpu.parallel_reduce(n, f, a, first)
      totals[first] = { xpu.parallel_reduce(n, f, a, 2), (xpu.parallel_reduce(n, f, a, 3)) }
    end
    assert.same(totals[2], totals[3])
  end)
end)

describe("a transposition #compiled", function()
  it("takes strips where rows are a power of two apart, and serves other shapes too", function()
    for _, statements in ipairs({
      "out[i][j] = a[j][i]",
      "out[j][i] = a[i][j] + i",
      "if i < j then return end out[i][j] = a[i][j] - a[j][i]",
      "out[i][j] = a[j + 1][i - 1] + a[j][i + 1]",
    }) do
      local f = kernel_of("i, j, out, a", statements)
      local a, out, inside = numbered("f64", 128, 128), xpu.zeros(128, 128), { xpu.range(2, 126), xpu.range(3, 85) }
      if on_cpu and xpu.inspect(inside, f, out, a).notes:find("runs in [48] lanes") then
        support.matches(xpu.inspect(inside, f, out, a).notes, "takes strips")
      end
      agree(inside, f, out, a)
      local compiles = xpu.stats().compiles
      agree(inside, f, xpu.zeros(127, 127), numbered("f64", 127, 127))
      agree({ xpu.range(2, 97), xpu.range(2, 127) }, f, out, a)
      assert.equal(compiles, xpu.stats().compiles, statements)
    end
    local flat = numbered("f32", 128 * 67)
    agree({ 128, 67 }, function(i, j, out) out[(i - 1) * 67 + j] = flat[(j - 1) * 128 + i] end, flat)
    local cube = numbered("f64", 64, 3, 64)
    agree({ 59, 3, 64 }, function(i, j, k, out) out[i][j][k] = cube[k][j][i] end, cube)
    agree({ 59, 3, 64 }, function(i, j, k, out) out[k][j][i] = cube[i][j][k] end, cube)
  end)
end)

describe("a window round an index", function()
  it("is empty where its ends wrap round, or cross", function()
    local out = xpu.zeros(3, "i64")
    local function count(i, first, reach)
      local passes = 0
      for _ = i - reach, i + reach do passes = passes + 1 end
      out[i - first + 1] = passes
    end
    for _, case in ipairs({ { 1, 1, { 3, 3, 3 } }, { math.maxinteger - 2, 1, { 3, 3, 0 } }, { 1, -1, { 0, 0, 0 } } }) do
      xpu.parallel_for(xpu.range(case[1], case[1] + 2), count, case[1], case[2])
      assert.same(case[3], out:totable())
    end
    for _, first in ipairs({ 1, math.maxinteger - 2 }) do
      xpu.parallel_for(xpu.range(first, first + 2), function(i) count(i, first, 1) end)
      assert.same({ 3, 3, first == 1 and 3 or 0 }, out:totable())
    end
  end)
end)

describe("short rows #compiled", function()
  it("are joined in a stencil, whether or not they adjoin", function()
    local function blur(i, j, c, out, a) out[i][j][c] = (a[i - 1][j][c] + a[i][j - 1][c] + a[i][j + 1][c]) // 3 end
    local a, inside = numbered("u8", 6, 90, 4), { xpu.range(2, 6), xpu.range(2, 89) }
    agree({ inside[1], inside[2], 4 }, blur, a, a)
    agree({ inside[1], inside[2], 3 }, blur, a, a)
    local stack, plane = numbered("f64", 40, 3, 3), numbered("f64", 3, 3)
    local function differences(e, i, j, out, from) out[e][i][j] = from[e + 1][i][j] - from[e][i][j] end
    for _, range in ipairs({ { 39, 3, 3 }, { 39, 2, 3 }, { 39, 3, 2 } }) do agree(range, differences, stack, stack) end
    agree({ 40, 3, 3 }, function(e, i, j, out) out[e][i][j] = stack[e][i][j] * plane[i][j] end, stack)
  end)

  it("of narrow integers are packed, and left to other lanes if they are not as guessed", function()
    for _, type in ipairs({ "u8", "i16", "i32" }) do
      for _, statements in ipairs({
        "local p, q = a[i], out[i] q[1], q[2], q[3] = p[3], (77 * p[1] + 150 * p[2]) >> 8, p[1]",
        "for c = 1, 2 do out[i][c] = math.max(out[i][c], a[i][3 - c]) end",
        "for c = 1, 4 do out[i][c] = a[i][c] * a[i][4] // 255 end",
      }) do
        local f, columns = kernel_of("i, out, a", statements), tonumber(statements:match("c = 1, (%d)") or 3)
        for _, width in ipairs({ columns, columns + 1 }) do
          local a = numbered(type, N, width)
          agree({ N }, f, xpu.full(20, N, width, type), a)
        end
      end
    end
  end)

  it("may lie in a flat array, which ends with the last of them", function()
    for _, type in ipairs({ "f64", "u8" }) do
      for _, statements in ipairs({
        "for k = 1, 3 do out[3 * (i - 1) + k] = a[3 * (i - 1) + k] + out[3 * (i - 1) + k] end",
        "out[3 * i - 2], out[3 * i - 1], out[3 * i] = a[3 * i], a[3 * i - 1], a[3 * i - 2]",
        "out[3 * i - 2], out[3 * i] = a[3 * i - 2] + a[3 * i], a[3 * i]",
        "if i > 1 and i % 7 > 0 then for k = -2, 0 do out[3 * i + k] = a[3 * i + k] + a[3 * i + k - 3] end end",
        "local s = a[2 * i - 1] if s > 40 then s = s + a[2 * i] end out[2 * i], out[2 * i - 1] = s, s // 2",
      }) do
        local a = numbered(type, 3 * N)
        agree({ N }, kernel_of("i, out, a", statements), a, a)
      end
    end
  end)

  it("in a flat array may be read in tiles", function()
    local x = numbered("f64", 2 * N + 20)
    agree({ N }, function(i, out)
      for k = 1, #out do
        local at = 2 * i + k
        out[k][2 * i - 1], out[k][2 * i] = 2 * x[at - 1], 2 * x[at]
      end
    end, xpu.zeros(19, 2 * N))
  end)

  it("take updates in pairs, also in some lanes only", function()
    local a, to = numbered("f64", N, 3), numbered("i32", N)
    for _, type in ipairs({ "f64", "f32", "i64", "i32" }) do
      agree({ N }, function(i, out)
        if to[i] % 3 == 0 then return end
        local row = out[to[i] % 4 + 1]
        for k = 1, 3 do row[k + 4] = row[k + 4] + a[i][k] end
        row[8] = row[8] + 1
      end, xpu.ones(4, 8, type))
    end
    local Sums = xpu.struct({ { count = "i64" }, { x = "f64" }, { y = "f64" } })
    local sums, expected = xpu.zeros(5, Sums), xpu.zeros(5, Sums, { device = "cpu" })
    local function add(i, out)
      local s = out[to[i] % 5 + 1]
      s.count, s.x, s.y = s.count + 1, s.x + a[i][1], s.y - a[i][2]
    end
    xpu.parallel_for(N, add, sums)
    serially({ N }, add, expected)
    assert.same(expected:totable(), sums:totable())
  end)
end)
