local xpu = require("xpu")
local support = require("tests.support")
local fails = support.fails

-- 1, 2, 3, ... in row-major order.
local function counting(...)
  local size = xpu.zeros(...).size
  return xpu.linspace(1, size, size):reshape(...)
end

describe("making arrays", function()
  it("takes extents, a shape list, a type and options", function()
    assert.same({ { 0, 0, 0 }, { 0, 0, 0 } }, xpu.zeros(2, 3):totable())
    assert.same({ { 1 }, { 1 } }, xpu.ones({ 2, 1 }, "i8"):totable())
    assert.same({ 7, 7 }, xpu.full(7, 2, "u16", { device = "cpu" }):totable())
    assert.same({ true }, xpu.ones(1, "bool"):totable())
    assert.equal(xpu.device("cpu"), xpu.zeros(1, nil, { device = "cpu" }).device)
    local a = xpu.zeros(1e2, 3, 2)
    assert.same({ 100, 600, "f64", { 100, 3, 2 } }, { #a, a.size, a.type, a.shape })
    assert.equal("integer", math.type(a.shape[1]))
    assert.equal(xpu.device(), a.device)
    assert.equal(1, xpu.ones(1, 1, 1, 1, 1, 1, 1, 2)[1][1][1][1][1][1][1][2])
  end)

  it("takes nested tables and arrays", function()
    local a = xpu.array({ { 1, 2 }, { 3, 4 }, { 5, 6 } })
    assert.same({ "f64", { 3, 2 }, 4 }, { a.type, a.shape, a[2][2] })
    assert.same({ { 5, 6 }, { 1, 2 }, { 0, 9 } }, xpu.array({ a[3], a[1], { 0, 9 } }, "i32"):totable())
    assert.same(a:totable(), xpu.array(a):totable())
    assert.equal("bool", xpu.array({ true, false }).type)
    assert.equal("bool", xpu.full(false, 2).type)
  end)

  it("spaces values evenly, with exact ends", function()
    assert.same({ 0, 0.25, 0.5, 0.75, 1 }, xpu.linspace(0, 1, 5):totable())
    assert.same({ 9, 6, 3 }, xpu.linspace(9, 3, 3, "u8"):totable())
    assert.equal(0.7, xpu.linspace(0.1, 0.7, 1000)[1000])
    assert.same({ -1e308, 0, 1e308 }, xpu.linspace(-1e308, 1e308, 3):totable())
    for _, ends in ipairs({ { -49, 98 }, { -0.5, 1 }, { -2 ^ 60, 2 ^ 61 } }) do
      local values = xpu.linspace(ends[1], ends[2], 148)
      assert.same({ ends[1], 0, -ends[1], ends[2] }, { values[1], values[50], values[99], values[148] })
    end
    for _, step in ipairs({ 1, 0.25 }) do
      local values = xpu.linspace(step, 50001 * step, 50001)
      assert.same(require("tests.samples").tabulate({ 50001 }, function(k) return k * step end), values:totable())
    end
    for _, size in ipairs({ 0.1, 1e-300, 6 * 2 ^ -1074, 1.7976931348623157e308 }) do
      local values = xpu.linspace(-size, size, 100001)
      assert.same({ -size / 2, 0, size / 2 }, { values[25001], values[50001], values[75001] })
      assert.same({ size, size, size, size }, xpu.linspace(size, size, 4):totable())
    end
    assert.same({ 1e-30, 1e30 / 3, 2e30 / 3, 1e30 }, xpu.linspace(1e-30, 1e30, 4):totable())
    assert.equal(3 / 10, xpu.linspace(0, 1, 11)[4])
    assert.same({ 2 }, xpu.linspace(2, 5, 1):totable())
    assert.same({}, xpu.linspace(2, 5, 0):totable())
  end)

  it("spaces integers that doubles cannot hold", function()
    local long, least, greatest = (1 << 60) + 1, math.mininteger, math.maxinteger
    assert.same({ long, long + 2, long + 4 }, xpu.linspace(long, long + 4, 3, "i64"):totable())
    assert.same({ greatest, 0, -greatest }, xpu.linspace(greatest, -greatest, 3, "i64"):totable())
    assert.same({ least, greatest }, xpu.linspace(least, greatest, 2.0, "i64"):totable())
    assert.same({ { long }, {} }, { xpu.linspace(long, 0, 1, "i64"):totable(), xpu.linspace(0, 1, 0, "i64"):totable() })
    fails(function() xpu.linspace(0, long, 3, "i64") end, "array_spec.lua:%d+: ", "some are not whole")
  end)

  it("allows empty arrays", function()
    assert.same({ {}, {} }, xpu.zeros(2, 0):fill(1):clone():astype("i8"):totable())
    assert.same({ 0 }, xpu.array({}).shape)
    assert.same({ 0, 5 }, xpu.zeros(5, 0):transpose():reshape(0, 5).shape)
    assert.is_nil(xpu.zeros(0)[1])
  end)

  it("refuses bad arguments", function()
    local cyclic = {}
    cyclic[1] = cyclic
    for _, case in ipairs({
      { "whole number, but is 2.5", xpu.zeros, 2.5 },
      { 'whole number, but is "3"', xpu.zeros, "3" },
      { "whole number, but is nil", xpu.zeros },
      { "negative", xpu.zeros, 2, -1 },
      { "at least one extent", xpu.zeros, {} },
      { 'the key "device"', xpu.zeros, { 2, device = "cpu" } },
      { "at most 8 dimensions", xpu.zeros, 1, 1, 1, 1, 1, 1, 1, 1, 1 },
      { "step 1", xpu.zeros, xpu.range(1, 9, 2) },
      { 'unknown element type "f16".*f64, f32', xpu.zeros, 2, "f16" },
      { 'unknown option "devise"', xpu.zeros, 2, { devise = "cpu" } },
      { "out of place", xpu.zeros, 2, {}, "f32" },
      { "cannot store 300", xpu.full, 300, 2, "u8" },
      { "list of 2 values, but got one of 1", xpu.array, { { 1, 2 }, { 3 } } },
      { "list of 2 values, but got 3", xpu.array, { { 1, 2 }, 3 } },
      { 'cannot store "2"', xpu.array, { 1, "2" } },
      { 'the key "x"', xpu.array, { { x = 1 } } },
      { "takes a list", xpu.array, 5 },
      { "at most 8 dimensions", xpu.array, cyclic },
      { "finite number", xpu.linspace, 0, math.huge, 3 },
    }) do
      fails(function() case[2](table.unpack(case, 3)) end, "array_spec.lua:%d+: ", case[1])
    end
  end)
end)

describe("indexing on the host", function()
  it("reads nil outside and refuses to write there", function()
    local a = xpu.array({ 10, 20, 30 })
    for _, index in ipairs({ 0, 4, 1.5, math.mininteger, math.maxinteger, 0 / 0, "1", true }) do
      assert.is_nil(a[index])
      fails(function() a[index] = 1 end, "array_spec.lua:%d+: ", "index")
    end
    fails(function() a[4] = 1 end, "index 4 is outside the array %(1%.%.3%)")
    a[2.0] = 21
    assert.same({ 10, 21, 30 }, { table.unpack(a) })
    local sum = 0
    for i, value in ipairs(a) do
      sum = sum + i * value
    end
    assert.equal(142, sum)
  end)

  it("holds exactly the values of each integer type", function()
    for name, limits in pairs({
      i8 = { -128, 127 }, i16 = { -32768, 32767 }, i32 = { -(1 << 31), (1 << 31) - 1 },
      u8 = { 0, 255 }, u16 = { 0, 65535 }, u32 = { 0, (1 << 32) - 1 },
      i64 = { math.mininteger, math.maxinteger },
    }) do
      local a = xpu.zeros(3, name)
      a[1], a[2], a[3] = limits[1], limits[2], 3.0
      local below = name == "i64" and -1e19 or limits[1] - 1
      for _, bad in ipairs({ below, limits[2] + 1.0, 2.5, 0 / 0, math.huge, true, "1", {} }) do
        fails(function() a[3] = bad end, "cannot store", name)
      end
      assert.same({ limits[1], limits[2], 3 }, a:totable())
      assert.equal("integer", math.type(a[3]))
    end
  end)

  it("rounds floats and keeps booleans apart", function()
    local single, flags = xpu.array({ 0.1, 1e300, 3 }, "f32"), xpu.zeros(2, "bool")
    assert.same({ string.unpack("f", string.pack("f", 0.1)), math.huge, 3 }, single:totable())
    assert.equal("float", math.type(single[3]))
    flags[2] = true
    assert.same({ false, true }, flags:totable())
    fails(function() flags[1] = 1 end, "true or false")
    fails(function() single[1] = nil end, "cannot store nil")
  end)

  it("follows custom bounds", function()
    local a = xpu.zeros(xpu.range(0, 2), xpu.range(-1, 0))
    a[0][-1], a[2] = 5, { 6, 7 }
    assert.same({ { 5, 0 }, { 0, 0 }, { 6, 7 } }, a:totable())
    assert.same({ 3, 2 }, a.shape)
    assert.equal(xpu.range(-1, 0), a:clone().bounds[2])
    assert.equal(7, a:transpose()[0][2])
    assert.equal(5, a:slice()[1][1])
    assert.is_nil(a[3])
    fails(function() a[0][1] = 1 end, "%(%-1%.%.0%)")
    local indices = {}
    for i in pairs(a) do
      table.insert(indices, i)
    end
    assert.same({ 0, 1, 2 }, indices)
  end)

  it("copies a table or an array into a row, entirely or not at all", function()
    local a = xpu.zeros(3, 2, "u8")
    a[1], a[2] = { 1, 2 }, xpu.array({ 3, 4 })
    a[3] = a[1]
    a[1][1] = 9
    fails(function() a[2] = { 1, 2, 3 } end, "shapes differ")
    fails(function() a[2] = xpu.zeros(3) end, "f64%[3%] in u8%[2%]")
    fails(function() a[2] = { 5, 300 } end, "cannot store 300")
    fails(function() a[2] = xpu.array({ 5, 0.5 }) end, "cannot store 0.5")
    fails(function() a[2] = 5 end, "list of 2 values")
    assert.same({ { 9, 2 }, { 3, 4 }, { 1, 2 } }, a:totable())
  end)

  it("swaps and rotates rows as it would tables", function()
    local function shuffle(a, b)
      a[1], a[2] = a[2], a[1]
      a[1], a[2], a[3] = a[2], a[3], a[1]
      a[1], a[2], a[3] = a[3], a[1], a[2]
      a[2], a[2] = a[2], a[2]
      a[3], b[1] = b[1], a[3]
      b[2], b[3] = b[3], { -1, -2, -3 }
      local kept = a[1]
      a[1] = a[3]
      a[3] = kept
    end
    local a, b = counting(3, 3), counting(3, 3):transpose()
    local plain_a, plain_b = a:totable(), b:totable()
    shuffle(a, b)
    shuffle(plain_a, plain_b)
    assert.same({ plain_a, plain_b }, { a:totable(), b:totable() })
  end)

  it("keeps a row a view when it is assigned to", function()
    local a = counting(3, 2)
    local row = a[1]
    a[1] = { 7, 8 }
    row[2] = 9
    a[2] = row
    a[1] = { 0, 1 }
    assert.equal(0, row[1])
    a[3] = row
    assert.same({ { 0, 1 }, { 7, 9 }, { 0, 1 } }, a:totable())
  end)

  it("lets table.sort order numbers, and refuses it rows before any is moved", function()
    local a = xpu.array({ { 3, 1, 2 }, { 0, 0, 0 } })
    table.sort(a[1])
    fails(function() table.sort(a, function(x, y) return x[1] < y[1] end) end, "array_spec.lua:%d+: ", "totable")
    assert.same({ { 1, 2, 3 }, { 0, 0, 0 } }, a:totable())
  end)
end)

describe("views", function()
  it("share memory", function()
    local a = counting(3, 4)
    local inner = a:slice(xpu.range(2, 3), xpu.range(4, 1, -2))
    assert.same({ { 8, 6 }, { 12, 10 } }, inner:totable())
    inner[1][2], a:transpose()[1][3], a:reshape(2, 6)[2][1] = -6, -9, -7
    assert.same({ { 1, 2, 3, 4 }, { 5, -6, -7, 8 }, { -9, 10, 11, 12 } }, a:totable())
    assert.equal(a[2], a[2])
    assert.are_not.equal(a[2], a[2]:clone())
  end)

  it("take counts, lists and whole dimensions in a slice", function()
    local a = counting(3, 4)
    assert.same({ { 1, 2, 3, 4 } }, a:slice(1):totable())
    assert.same({ { 2 }, { 6 }, { 10 } }, a:slice(nil, xpu.range(2, 2)):totable())
    assert.same({ { 1, 2 }, { 5, 6 } }, a:slice({ 2, 2 }):totable())
    assert.same({ 0, 4 }, a:slice(xpu.range(9, 8)).shape)
    fails(function() a:slice(1, xpu.range(2, 5)) end, "2%.%.5 is outside dimension 2 of the array %(1%.%.4%)")
    fails(function() a:slice(xpu.range(0, 1)) end, "outside dimension 1")
    fails(function() a:slice(1, 1, 1) end, "one range for each dimension")
  end)

  it("reshape evenly spaced elements only", function()
    local a = counting(12)
    assert.same({ { 12, 9 }, { 6, 3 } }, a:slice(xpu.range(12, 1, -3)):reshape({ 2, 2 }):totable())
    assert.equal(1, a:reshape(xpu.range(0, 11))[0])
    fails(function() a:reshape(5, 2) end, "cannot reshape %[12%].* to %[5%]%[2%]")
    fails(function() a:reshape(1 << 62, 1 << 62) end, "cannot reshape")
    fails(function() a:reshape(3, 4):transpose():reshape(12) end, "clone it first")
  end)

  it("permute dimensions", function()
    local a = counting(2, 3, 4)
    assert.same({ 4, 3, 2 }, a:transpose().shape)
    assert.equal(a[2][3][1], a:transpose(2, 3, 1)[3][1][2])
    fails(function() a:transpose(1, 1, 2) end, "each of the dimensions 1 to 3 once")
  end)
end)

describe("moving elements", function()
  -- The larger size is beyond the limits for threads, for the mirror's blocks and for runs on a device.
  for _, size in ipairs({ { 5, 7 }, { 33, 4201 } }) do
    local n, m = size[1], size[2]

    local function check(a, expected)
      for i, row in ipairs(a:totable()) do
        for j, value in ipairs(row) do
          if value ~= expected(i, j) then error(("[%d][%d] is %s, not %s"):format(i, j, value, expected(i, j))) end
        end
      end
    end
    local function original(i, j) return (i - 1) * m + j end

    it(("fills only the view of a %d by %d array"):format(n, m), function()
      local a = counting(n, m)
      a:slice(xpu.range(2, n - 1), xpu.range(2, m - 1)):fill(0.5)
      a:slice(nil, xpu.range(m, 1, -3)):fill(0)
      check(a, function(i, j)
        if (m - j) % 3 == 0 then return 0 end
        return i > 1 and i < n and j > 1 and j < m and 0.5 or original(i, j)
      end)
    end)

    it(("clones, converts and moves a transposed %d by %d array"):format(n, m), function()
      local a = counting(n, m)
      local copies = { a:transpose():clone(), a:transpose():astype("i32"), a:transpose():to("cpu"):clone() }
      a:fill(0)
      for _, copy in ipairs(copies) do
        check(copy, function(j, i) return original(i, j) end)
        a:transpose():copy_from(copy:astype("f64"))
        check(a, original)
      end
    end)

    it(("copies between overlapping parts of a %d by %d array"):format(n, m), function()
      local a = counting(n, m)
      a:slice(xpu.range(2, n), xpu.range(2, m)):copy_from(a:slice(n - 1, m - 1))
      check(a, function(i, j) return (i == 1 or j == 1) and original(i, j) or original(i - 1, j - 1) end)
      a = counting(n, m)
      a:copy_from(a:slice(xpu.range(n, 1, -1), xpu.range(m, 1, -1)))
      check(a, function(i, j) return original(n + 1 - i, m + 1 - j) end)
    end)

    it(("names the first value of a %d by %d array that a type cannot hold"):format(n, m), function()
      local a = xpu.zeros(n, m)
      a[2][1], a[n][m] = 2.5, -1
      fails(function() a:astype("u8") end, 'cannot store 2.5 in "u8"')
    end)
  end

  it("converts between all real types", function()
    local types = { "f64", "f32", "i64", "i32", "i16", "i8", "u32", "u16", "u8" }
    for _, from in ipairs(types) do
      for _, to in ipairs(types) do
        assert.same({ 0, 1, 127 }, xpu.array({ 0, 1, 127 }, from):astype(to):totable())
      end
      assert.same({ 1, 0 }, xpu.array({ true, false }):astype(from):totable())
      assert.same({ true, false }, xpu.array({ 1, 0 }, from):astype("bool"):totable())
    end
    fails(function() xpu.array({ -1 }, "i8"):astype("u32") end, "cannot store %-1")
    fails(function() xpu.array({ 2 ^ 63 }):astype("i64") end, "cannot store")
    assert.same({ math.mininteger, (1 << 52) + 1 }, xpu.array({ -2 ^ 63, 2 ^ 52 + 1 }):astype("i64"):totable())
    for _, misfit in ipairs({ 0 / 0, math.huge, 2 ^ 52 - 0.5, -0.5, 2 ^ 32 }) do
      local long = xpu.full(200, 2500, "u8"):astype("f64")
      assert.equal(200, long:astype("u32")[2500])
      long[2100] = misfit
      fails(function() long:astype("u32") end, "cannot store")
    end
  end)

  it("copies only what matches, and loses nothing otherwise", function()
    local a = xpu.zeros(2, 2):copy_from({ { 1, 2 }, { 3, 4 } })
    fails(function() a:copy_from(xpu.zeros(4)) end, "f64%[4%] into one of f64%[2%]%[2%]")
    fails(function() a:copy_from(xpu.zeros(2, 2, "f32")) end, "f32", "astype")
    fails(function() a:copy_from({ { 0, 0 }, { 0, "x" } }) end, "cannot store")
    fails(function() a:fill("x") end, "cannot store")
    fails(function() a.fill(0) end, "expected an array, but got 0")
    assert.same({ { 1, 2 }, { 3, 4 } }, a:totable())
  end)

  it("keeps host writes and bulk operations in order", function()
    local a, b = xpu.zeros(20000), xpu.zeros(20000)
    a[1], a[9000], b[2] = 1, 2, 3
    b:copy_from(a)
    a:slice(xpu.range(8000, 20000)):fill(4)
    a[20000] = 5
    assert.same({ 1, 0, 2 }, { b[1], b[2], b[9000] })
    local c = a:clone()
    assert.same({ 1, 0, 4, 5 }, { c[1], c[7999], c[9000], c[20000] })
  end)
end)

describe("printing arrays", function()
  it("shows the type, shape, device and the ends of long dimensions", function()
    local device = tostring(xpu.device())
    assert.equal("xpu.array i32[2][0..1] on " .. device .. " {{1, 1}, {1, 1}}",
      tostring(xpu.ones(2, xpu.range(0, 1), "i32")))
    assert.equal("xpu.array u8[9] on " .. device .. " {1, 2, 3, ..., 7, 8, 9}", tostring(xpu.linspace(1, 9, 9, "u8")))
  end)
end)

describe("xpu.range #once", function()
  it("holds what a numeric for loop would", function()
    for _, case in ipairs({
      { 1, 10, 3 }, { 5, -5, -4 }, { 3, 2, 1 }, { 2, 3, -1 },
      { math.mininteger, math.maxinteger, 1 << 62 }, { math.maxinteger, math.mininteger, math.mininteger },
    }) do
      local range, count, last = xpu.range(table.unpack(case)), 0, case[1] - case[3]
      for i = case[1], case[2], case[3] do
        count, last = count + 1, i
      end
      assert.same({ count, case[1], last, case[3] }, { #range, range.first, range.last, range.step })
    end
    assert.equal("xpu.range(0, 1000)", tostring(xpu.range(0, 1e3)))
  end)

  it("refuses what is not a range", function()
    fails(function() xpu.range(1, 2.5) end, "whole number")
    fails(function() xpu.range(1, 2, 0) end, "must not be 0")
    fails(function() xpu.range(0, math.maxinteger) end, "too many")
  end)
end)
