-- The operators of arrays and xpu.map: broadcasting, types, views and errors.
local xpu = require("xpu")
local samples = require("tests.samples")
local support = require("tests.support")
local array, complex, range, refuses = xpu.array, xpu.complex, xpu.range, samples.refuses

local function assert_array(element, values, actual)
  assert.same({ element, values }, { actual.type, actual:totable() })
end

describe("operators of arrays", function()
  it("give Lua's answer for each element", function()
    local x, y = { -7, 6, -1, 9 }, { 2, -5, 3, 2 }
    for _, symbol in ipairs({ "+", "-", "*", "/", "//", "%", "&", "|", "~", "<<", ">>" }) do
      local operator = load(("local a, b = ... return a %s b"):format(symbol))
      assert.same(samples.tabulate({ 4 }, function(i) return operator(x[i], y[i]) end),
        operator(array(x, "i64"), array(y, "i64")):totable(), symbol)
    end
    assert_array("f64", { 2.0 ^ 80, 9 }, array({ 1 << 40, -3 }, "i64") ^ 2)
    samples.assert_close({ 2.0 ^ 20, 2 }, array({ 1 << 40, 4 }, "i64") ^ 0.5)
    samples.assert_close({ 0.25, 8 }, 2 ^ array({ -2, 3 }))
    assert_array("f64", { -1.5, 2 }, -array({ 1.5, -2 }))
    assert_array("u8", { 255, 55 }, ~array({ 0, 200 }, "u8"))
  end)

  it("raise to the powers that need no pow as pow does, at zeros and infinities too", function()
    local x = { 0.0, -0.0, math.huge, -math.huge, 4, -4, 0.25 }
    local function shown(value) return value ~= value and "nan" or ("%.13g"):format(value) end
    for _, exponent in ipairs({ -2, -0.5, 0.5, 1.5, 3.0, 2.5 }) do
      local powers = (array(x) ^ exponent):totable()
      for i, base in ipairs(x) do assert.equal(shown(base ^ exponent), shown(powers[i])) end
    end
  end)

  it("raise the integer 0 as pow does", function()
    local powers = (array({ 0, 2 }, "u8"):reshape(2, 1) ^ array({ 5, 0, -1, 0 / 0 })):totable()
    assert.same({ "0.0 1.0 inf", true, 32 }, { table.concat(powers[1], " ", 1, 3), powers[1][4] ~= powers[1][4],
      powers[2][1] })
  end)

  it("raise singles as pow does, whatever the base and the exponent", function()
    local values = { 0.0, -0.0, math.huge, -math.huge, 0 / 0, 1, -3, 3, 10, 0.3, 1.7, 2 ^ -140, 3e38, -25, 70 }
    local x = array(values, "f32")
    local powers, expected = (x:reshape(#x, 1) ^ x):totable(), xpu.zeros(#x, #x, "f32")
    for i = 1, #x do
      for j = 1, #x do
        expected[i][j] = x[i] ^ x[j]
        assert.equal(("%q"):format(expected[i][j]), ("%q"):format(powers[i][j]), ("%g ^ %g"):format(x[i], x[j]))
      end
    end
  end)

  it("broadcast rows, columns and single elements", function()
    local m, row, column = array({ { 1, 2, 3 }, { 4, 5, 6 } }), array({ 10, 20, 30 }), array({ { 100 }, { 200 } })
    assert.same({ { 11, 22, 33 }, { 14, 25, 36 } }, (m + row):totable())
    assert.same({ { 110, 120, 130 }, { 210, 220, 230 } }, (row + column):totable())
    assert.same({ 17, 27, 37 }, (row + array({ 7 })):totable())
    assert.same({ { 8 } }, (array({ { 1 } }) + array({ 7 })):totable())
    assert.same({ 0, 3 }, (xpu.zeros(0, 1) + row).shape)
    local a, b = samples.array({ 2, 1, 3, 4 }), samples.array({ 5, 1, 4 })
    assert.same(samples.tabulate({ 2, 5, 3, 4 }, function(i, j, k, l) return a[i][1][k][l] + b[j][1][l] end),
      (a + b):totable())
  end)

  it("do not take arrays of one size for arrays of one shape", function()
    local row, column = array({ { 1, 2 } }), array({ { 10 }, { 20 } })
    assert.same({ { 11, 12 }, { 21, 22 } }, (row + column):totable())
    assert.same({ { 2, 4 } }, (row[1] + row):totable())
    refuses(function() return xpu.zeros(2, 3) + xpu.zeros(3, 2) end, "cannot broadcast")
    refuses(function() return xpu.dot(row, column) end, "arrays of one shape")
  end)

  it("pair the elements of views by position, and keep the first operand's bounds", function()
    local m = samples.array({ 6, 6 })
    local turned, backwards = m:transpose(), m:slice(range(6, 1, -1), range(6, 1, -1))
    assert.same(samples.tabulate({ 6, 6 }, function(i, j) return m[j][i] + m[7 - i][7 - j] end),
      (turned + backwards):totable())
    local ghosts = xpu.ones(range(0, 2)) + array({ 1, 2, 3 })
    assert.same({ 2, 4, nil }, { ghosts[0], ghosts[2], ghosts[3] })
  end)

  it("promote types as the manual's table says #once", function()
    local promote, columns, checked = require("xpu.array.types").promote, nil, 0
    for line in support.read("docs/library.md"):match("## Types(.-)\n## "):gmatch("\n|([^\n]*)") do
      local cells = {}
      for cell in line:gmatch("[%w]+") do cells[#cells + 1] = cell end
      for k = 2, columns and #cells or 0 do
        local row, column = cells[1], columns[k - 1]
        assert.same({ cells[k], cells[k] }, { promote(row, column), promote(column, row) }, line)
        checked = checked + 1
      end
      columns = columns or cells
    end
    assert.equal(16 * 12, checked)
  end)

  it("give results of the promoted type", function()
    assert_array("i16", { 72 }, array({ 200 }, "u8") + array({ -128 }, "i8"))
    assert_array("f32", { 0.75 }, array({ 1.5 }, "f32") * 0.5)
    assert_array("f64", { 1.5 }, array({ 3 }, "i32") / 2)
    local mask = array({ true, false })
    assert_array("f64", { 3, 0 }, mask * array({ 3, 4 }))
    assert_array("i64", { 2, 0 }, mask + mask)
    assert_array("bool", { false, true }, ~mask & true)
    local turned = complex(0, 1) * array({ complex(1, 2), 3 }, "c64")
    assert.same({ "c64", true, true }, { turned.type, turned[1] == complex(-2, 1), turned[2] == complex(0, 3) })
  end)

  it("round singles as if they had been worked out as doubles", function()
    local edges = { 0.1, -0.7, 3e38, 1e-30, 1e-44, 1 + 2 ^ -23, 2 ^ -24, 3, 0.0, -0.0, math.huge, 0 / 0 }
    local x, y = array(edges, "f32"):reshape(#edges, 1), array(edges, "f32")
    local function assert_rounded(f, result)
      for i = 1, #edges do
        for j = 1, #edges do
          assert.equal(("%q"):format(array({ f(x[i][1], y[j]) }, "f32")[1]), ("%q"):format(result[i][j]))
        end
      end
    end
    for _, f in ipairs({ function(a, b) return a + b end, function(a, b) return a / b end }) do
      assert_rounded(f, f(x, y))
    end
    local rows = x * xpu.ones(#edges, "f32")
    for _, number in ipairs({ 3, 2.5, 0.1, (1 << 24) + 1, 2 ^ -160, 2 ^ 130, 0 }) do
      assert_rounded(function(a) return a / number end, rows / number)
      assert_rounded(function(a) return number - a end, number - rows)
    end
    -- A second operation, or a constant that is no single, needs the digits of a double.
    for _, f in ipairs({
      function(a, b) return a < b and -math.sqrt(math.max(a, b)) or a * b end,
      function(a, b) return a * a - b end,
      function(a, b) return a > 0.1 and a * 0.1 or b / 3 end,
      function(a, b) return a > 0.1 and 0.1 or b / 3 end,
    }) do
      assert_rounded(f, xpu.map(f, x, y))
    end
  end)

  it("give a row-major result for transposes", function()
    local a, b = samples.array({ 181, 197 }), samples.array({ 183, 200 }):astype("f32"):slice(181, 197)
    local row, column = a:transpose()[1], a[1]:reshape(197, 1)
    for _, case in ipairs({
      { b:transpose(), function(i, j) return b[j][i] end },
      { row, function(_, j) return row[j] end },
      { column, function(i) return a[1][i] end },
    }) do
      assert.same(samples.tabulate({ 197, 181 }, function(i, j) return a[j][i] - case[2](i, j) end),
        (a:transpose() - case[1]):reshape(197, 181):totable())
    end
  end)

  it("take a transpose in bands of either height, with a short last one", function()
    for _, shape in ipairs({ { 128, 21 }, { 9, 131 }, { 128, 35 }, { 17, 16 } }) do
      local a = samples.array(shape)
      assert.same(samples.tabulate({ shape[2], shape[1] }, function(i, j) return a[j][i] * 2.5 end),
        (a:transpose() * 2.5):totable())
    end
  end)

  it("give the same for transposes of any rank and type as for their copies", function()
    local function assert_alike(expected, actual)
      assert.equal(0, xpu.norm(expected:reshape(actual.size) - actual:reshape(actual.size)))
    end
    for _, case in ipairs({
      { "i8", { 5, 3, 4 } }, { "i8", { 19, 2, 21 } }, { "f64", { 70, 1, 3, 180 } }, { "f64", { 128, 3, 128 } },
      { "i32", { 261, 253 } },
    }) do
      local a = samples.array(case[2], case[1]):transpose()
      local copy = a:clone()
      assert_alike(copy + copy, a + a)
      assert_alike(copy - copy[1], a - a[1])
    end
  end)

  it("take long views of narrow elements that do not adjoin, and keep the first one's bounds", function()
    local a, wide = samples.array({ 50, 150 }, "i8"), samples.array({ 50, 50 }, "i16")
    local ghosted = xpu.zeros(range(0, 49), range(-1, 48), "i16"):copy_from(wide):transpose()
    for _, view in ipairs({ a:slice(nil, range(2, 150, 3)), a:slice(nil, range(50, 1, -1)), ghosted }) do
      local rows, others = view:totable(), wide:totable()
      local expected = samples.tabulate({ 50, 50 }, function(i, j) return rows[i][j] - others[i][j] end)
      assert_array("i16", expected, view - wide)
      assert.same(rows, view:totable())
    end
    assert.equal(ghosted[-1][0] + wide[1][1], (ghosted + wide)[-1][0])
    a[2][149], a[2][1], a[3][150] = 127, 126, 125
    refuses(function() return a:slice(nil, range(150, 1, -1)) * 2 end, "cannot store 254")
  end)

  it("name the first fault of a transpose in row-major order, and draw its random numbers in that order", function()
    local a = xpu.ones(30, 40, "u8")
    a[1][40], a[30][1] = 201, 200
    refuses(function() return a:transpose() * 2 end, "cannot store 400", "iteration %(1, 30%)")
    local function noisy(operand)
      math.randomseed(7)
      return xpu.map(function(x) return x + xpu.random(1000) end, operand):totable()
    end
    assert.same(noisy(a:transpose():clone()), noisy(a:transpose()))
  end)

  it("keep the checks that a new number needs, whatever the shapes before it", function()
    local x = xpu.full(100, 50, "u8")
    for length = 1, 3 do
      assert.same({ 200, 25 }, { (x:slice(length) * 2)[length], (x:slice(length) // 4)[length] })
      refuses(function() return x:slice(length + 10) * 3 end, "cannot store 300")
      refuses(function() return x:slice(length + 20) // 0 end, "attempt to")
    end
  end)

  it("stretch a single element of any rank along a long array", function()
    local x, one = samples.array({ 9, 11 }, "i8"), xpu.full(3, range(5, 5), 1, "i8")
    assert.same((x + 3):totable(), (x + one):totable())
    assert.same((3 - x):totable(), (one[5] - x):totable())
  end)

  it("take the complex number of each call", function()
    local x, lying = array({ 1.0, 2.0 }), array({ complex(7, 8) })
    for _, z in ipairs({ complex(1, 2), complex(3, -4), lying[1] }) do assert.is_true((x * z)[2] == 2 * z) end
  end)

  it("broadcast over many short rows", function()
    local points, centre = samples.array({ 2, 20, 3 }), samples.array({ 2, 1, 3 })
    assert.same(samples.tabulate({ 2, 20, 3 }, function(i, j, k) return points[i][j][k] - centre[i][1][k] end),
      (points - centre):totable())
  end)

  it("use the metamethods of structs", function()
    local methods = {}
    local Pair = xpu.struct({ { x = "f64" }, { n = "i32" } }, methods)
    function methods.__mul(k, p) return Pair(k * p.x, p.n + 1) end
    assert_array(Pair, { { x = 3, n = 8 }, { x = 6, n = 8 } }, array({ 2, 4 }) * xpu.full(Pair(1.5, 7), 2))
  end)

  it("show both sides and the user's line in errors", function()
    local m, bytes = xpu.zeros(2, 3), array({ 1, 200 }, "u8")
    refuses(function() return m + xpu.zeros(4, "f32") end, "f64%[2%]%[3%] with f32%[4%]")
    refuses(function() return m & bytes end, "& does not apply to f64%[2%]%[3%] and u8%[2%]")
    refuses(function() return m + "1" end, 'f64%[2%]%[3%] and "1"')
    refuses(function() return m * { 1, 2, 3 } end, "and a table")
    refuses(function() return bytes + bytes end, "the operator %+: cannot store 400")
    refuses(function() return bytes // 0 end, "the operator //")
    m:free()
    refuses(function() return m + 1 end, "freed")
  end)

  it("see new numbers, shapes, strides and elements each time", function()
    local a = array({ 1, 2, 3, 4, 5, 6 })
    for round = 1, 2 do
      a[1] = round
      assert.same({ round + 0.5, 2.5 }, (a:slice(2) + 0.5):totable())
      assert.same({ round + 7, 10, 12 }, (a:slice(range(1, 6, 2)) + 7):totable())
      assert.same({ 6.25, 5.25 }, (a:slice(range(6, 5, -1)) + 0.25):totable())
      assert.same({ 2 * round, 4 }, (a + a):slice(2):totable())
      assert.same({ round + 3, 6 }, (a:slice(2) + a:slice(range(3, 4))):totable())
      refuses(function() return array({ 250 + round }, "u8") + 5 end, "the operator %+: cannot store " .. 255 + round)
    end
  end)

  it("wait for queued work on their operands", function()
    local a, queue = xpu.zeros(1000), xpu.queue()
    for round = 1, 3 do
      xpu.parallel_for({ #a, queue = queue }, function(i) a[i] = round end)
      assert.equal(2000 * round, (2 * a):sum())
    end
  end)

  it("refuse arrays on two devices #cuda", function()
    local here, there = xpu.zeros(2), xpu.zeros(2, { device = "cpu" })
    for _, f in ipairs({ xpu.dot, xpu.matmul, xpu.sort, function(a, b) return a + b end }) do
      support.fails(function() f(here, there) end, "elementwise_spec.lua:%d+: ",
        "f64%[2%] on cuda:0 and f64%[2%] on cpu")
    end
  end)
end)

describe("xpu.map", function()
  local x = array({ -1.5, 0.5, 2.5 })

  it("is one launch over broadcast arrays and plain values", function()
    local before = xpu.stats().launches
    local result = xpu.map(function(a, k, b) return a * k + b end, x, 2, array({ { 10 }, { 20 } }, "i16"))
    assert.equal(before + 1, xpu.stats().launches)
    assert_array("f64", { { 7, 11, 15 }, { 17, 21, 25 } }, result)
  end)

  it("has the type that the function returns on any path", function()
    assert_array("i64", { -2, 0, 2 }, xpu.map(math.floor, x))
    assert_array("bool", { false, true, true }, xpu.map(function(a) return a > 0 end, x))
    assert_array("f64", { 0, 0.5, 2.5 }, xpu.map(function(a) return a > 0 and a or 0 end, x))
    assert_array("f32", { 1.5, 0.5, 2.5 }, xpu.map(math.abs, x:astype("f32")))
    assert_array("c128", {}, xpu.map(complex, xpu.zeros(0), 1))
  end)

  it("follows the type when only what the function captures has changed", function()
    for _, case in ipairs({ { 0.5, "f64" }, { 2, "i64" }, { true, "bool" }, { 1.5, "f64" }, { 3, "i64" } }) do
      local value, element = table.unpack(case)
      for _ = 1, 2 do assert_array(element, { value, value, value }, xpu.map(function() return value end, x)) end
    end
    for _, compares in ipairs({ true, false, true }) do
      local result = xpu.map(function(a) if compares then return a > 0 end return a end, x)
      assert.equal(compares and "bool" or "f64", result.type)
    end
  end)

  it("sees at each call the numbers, helpers and arrays that the function captures", function()
    local settings = { scale = 1.0, round = math.floor }
    local function f(a) return settings.round(a * settings.scale) end
    local function check(...)
      for _ = 1, 2 do assert.same({ ... }, xpu.map(f, x):totable()) end
    end
    check(-2, 0, 2)
    settings.scale = 3.0
    check(-5, 1, 7)
    settings.round = math.ceil
    check(-4, 2, 8)
    for _, offset in ipairs({ 1, 2 }) do
      local list, other = { 0, offset }, array({ offset })
      assert.same({ 0, 0, offset }, xpu.map(function(a) return list[a > 1 and 2 or 1] end, x):totable())
      assert.same({ offset, offset, offset }, xpu.map(function() return other[1] end, x):totable())
    end
    local function draw() return math.random() end
    assert.not_same(xpu.map(draw, x):totable(), xpu.map(draw, x):totable())
  end)

  it("sees a table or a library's function give way to another kind of value", function()
    local outer = { inner = { round = math.floor }, after = math.abs }
    local function f(a) return outer.after(outer.inner.round(a)) end
    local function check(...)
      for _ = 1, 2 do assert.same({ ... }, xpu.map(f, x):totable()) end
    end
    check(2, 0, 2)
    outer.inner = { round = function(a) return math.floor(a) + 5 end }
    check(3, 5, 7)
    outer.inner.round = setmetatable({}, { __call = function(_, a) return math.ceil(a) end })
    check(1, 1, 3)
    for _, other in ipairs({ math.floor, 7 }) do
      outer.inner = other
      support.fails(function() return xpu.map(f, x) end, "index")
    end
  end)

  it("checks a captured array afresh at each call", function()
    local places, from = array({ 3, 1, 4 }, "i64"), nil
    local function pick(k) return from[k] end
    for round = 1, 3 do
      from = array({ 10, 20, 30, 40 }) * round
      assert.same({ 30 * round, 10 * round, 40 * round }, xpu.map(pick, places):totable())
    end
    xpu.parallel_for({ #from, queue = xpu.queue() }, function(i) from[i] = i end)
    assert.same({ 3, 1, 4 }, xpu.map(pick, places):totable())
    from = xpu.ones(3)
    support.fails(function() return xpu.map(pick, places) end, "index 4 is outside")
    from = xpu.ones(4)
    from:free()
    support.fails(function() return xpu.map(pick, places) end, "freed")
  end)

  it("lets a function count in a captured array, once for each element of a transpose", function()
    local counts, turned = xpu.zeros(2, "i64"), xpu.ones(30, 40, "i64"):transpose()
    local function count(k)
      counts[k] = counts[k] + 1
      return k
    end
    for round = 1, 3 do assert.same({ 1200, 1200 * round }, { xpu.map(count, turned):sum(), counts[1] }) end
  end)

  it("takes a type, or an array to fill that may overlap the operands", function()
    local function double(a) return 2 * a end
    assert_array("i8", { -3, 1, 5 }, xpu.map(double, x, { type = "i8" }))
    local Flagged = xpu.struct({ { on = "bool" } })
    local function flag(a) return Flagged(a > 0) end
    refuses(function() return xpu.map(flag, x) end, "structs with booleans")
    assert_array(Flagged, { { on = false }, { on = true }, { on = true } }, xpu.map(flag, x, { type = Flagged }))
    local y = array({ 1, 2, 3, 4 })
    assert.is_true(rawequal(y, xpu.map(double, y, { into = y })))
    xpu.map(double, y:slice(3), { into = y:slice(range(2, 4)) })
    assert.same({ 2, 4, 8, 12 }, y:totable())
    assert.same({ { -3, 1, 5 }, { -3, 1, 5 } }, xpu.map(double, x, { into = xpu.zeros(2, 3) }):totable())
    xpu.map(double, x:slice(2), { into = y:slice(range(4, 1, -3)) })
    assert.same({ 1, 4, 8, -3 }, y:totable())
  end)

  it("names the operands in a race as the user counts them #compiled", function()
    local a, b = array({ 1, 2 }, "i64"), array({ 2, 1 }, "i64")
    refuses(function() return xpu.map(function(_, y) b[1] = y return y end, a, b) end, "writes 'second_operand'")
    refuses(function() return xpu.map(function(k) return b[k] end, a, { into = b }) end, "'result' where .* in 'f'%);")
  end)

  it("names the user's line in errors", function()
    refuses(function() return xpu.map(function(a) return a > 0 and a or error("negative") end, x) end, "negative")
    refuses(function() return xpu.map(function(a) return { a } end, x) end, "tables")
    refuses(function() return xpu.map(x, math.abs) end, "needs a function, but got f64%[3%]")
    refuses(function() return xpu.map(math.abs, 1) end, "at least one array")
    refuses(function() return xpu.map(math.abs, x, { 1, 2, 3 }) end, "unknown option")
    refuses(function() return xpu.map(math.abs, x, { into = xpu.zeros(2) }) end, "%[3%] into f64%[2%]")
  end)
end)

describe("an operator on structs", function()
  it("takes a table as its operand, though that looks like the options of xpu.map", function()
    local Point = xpu.struct({ { x = "f64" } }, { __add = function(p, how) return p.x + #how.type end })
    local points = xpu.zeros(2, Point)
    for _ = 1, 2 do assert.same({ 3, 3 }, (points + { type = "f32" }):totable()) end
  end)
end)
