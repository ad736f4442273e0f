-- The reductions of arrays, whole and along each axis, against plain Lua.
local xpu = require("xpu")
local samples = require("tests.samples")
local array, complex, range, refuses = xpu.array, xpu.complex, xpu.range, samples.refuses
local assert_close = samples.assert_close

local plain = {}

function plain.sum(list)
  local total = 0
  for _, x in ipairs(list) do total = total + x end
  return total
end

function plain.mean(list) return plain.sum(list) / #list end
function plain.min(list) return math.min(table.unpack(list)) end

function plain.std(list)
  local mean = plain.mean(list)
  return math.sqrt(plain.mean(samples.tabulate({ #list }, function(k) return (list[k] - mean) ^ 2 end)))
end

function plain.argmax(list)
  local best = 1
  for k, x in ipairs(list) do best = x > list[best] and k or best end
  return best
end

local function element(nested, indices)
  for _, index in ipairs(indices) do nested = nested[index] end
  return nested
end

-- The elements along an axis, where the other indices are these.
local function line_of(nested, length, axis, ...)
  local indices = { ... }
  table.insert(indices, axis, 0)
  return samples.tabulate({ length }, function(k)
    indices[axis] = k
    return element(nested, indices)
  end)
end

local function assert_along(a, axis, name)
  local nested, shape = a:totable(), a.shape
  local length = table.remove(shape, axis)
  assert_close(samples.tabulate(shape, function(...) return plain[name](line_of(nested, length, axis, ...)) end),
    a[name](a, axis):totable())
end

describe("reductions of a whole array", function()
  it("agree with plain Lua, on a view too", function()
    local inner = samples.array({ 40, 30 }):slice(range(2, 39), range(2, 29))
    local list = inner:clone():reshape(inner.size):totable()
    for _, name in ipairs({ "sum", "mean", "std", "min" }) do
      assert_close(plain[name](list), inner[name](inner))
      assert_close(plain[name](list), array(list)[name](array(list), 1))
    end
    local best = plain.argmax(list) - 1
    assert.same({ best // 28 + 1, best % 28 + 1 }, { inner:argmax() })
  end)

  it("give indices within the array's own bounds", function()
    local ghosts = xpu.zeros(range(0, 2), range(-1, 1))
    ghosts[0][1], ghosts[2][0] = -4, -4
    assert.same({ 0, 1 }, { ghosts:argmin() })
    assert.same({ 0, 2 }, { ghosts:transpose():argmin() })
    assert.equal(-8, ghosts:transpose():sum())
    assert.equal(1, ghosts[0]:argmin())
    local columns = ghosts:argmin(1)
    assert.same({ 0, 2, 0 }, { columns[-1], columns[0], columns[1] })
  end)

  it("take integers in 64 bits, booleans as 0 and 1, and complex numbers", function()
    local bytes, mask = xpu.full(200, 3, "u8"), array({ true, false, true })
    assert.same({ "integer", 600, 8000000 }, { math.type(bytes:sum()), bytes:sum(), bytes:prod() })
    assert.equal(2 ^ 62, xpu.full(1 << 62, 4, "i64"):mean())
    assert.same({ 2, true, false }, { mask:sum(), mask:max(), mask:min() })
    local z = array({ complex(1, 2), complex(3, 0) })
    assert.is_true(z:prod() == complex(3, 6) and z:mean() == complex(2, 1))
    assert_close(2, z:std(nil, 1))
  end)

  it("find the boolean that decides each line, early, late or never #compiled", function()
    for _, length in ipairs({ 3, 8, 9, 70, 20000 }) do
      local places = { 1, 2, math.min(8, length), math.min(9, length), length // 2 + 1, length }
      local flags = xpu.zeros(#places + 1, range(0, length - 1), "bool")
      for line, place in ipairs(places) do flags[line][place - 1], flags[line][length - 1] = true, true end
      local expected = samples.tabulate({ #flags }, function(line) return (places[line] or 1) - 1 end)
      assert.same({ expected, expected }, { flags:argmax(2):totable(), (~flags):argmin(2):totable() })
    end
  end)

  it("find the boolean that decides, early or late in a long vector #compiled", function()
    for _, place in ipairs({ 0, 1023, 1024, 269999 }) do
      local flags = xpu.zeros(range(0, 269999), "bool")
      assert.same({ false, false, 0 }, { flags:max(), flags:min(), flags:argmax() })
      flags[place] = true
      assert.same({ true, place, false, place }, { flags:max(), flags:argmax(), (~flags):min(), (~flags):argmin() })
    end
  end)

  it("find it in a matrix, a transpose and a block too", function()
    for _, place in ipairs({ { 1, 2 }, { 3, 100 }, { 11, 1 }, { 12, 7 }, { 120, 100 } }) do
      local flags, i, j = xpu.zeros(120, 101, "bool"), table.unpack(place)
      flags[i][j], flags[120][101] = true, true
      local block = flags:slice(120, 100)
      assert.same({ { i, j }, { i, j }, { j, i } },
        { { flags:argmax() }, { block:argmax() }, { flags:transpose():argmax() } })
      assert.same({ true, true, false }, { block:max(), block:transpose():max(), block:min() })
      flags[i][j] = false
      assert.is_false(block:max())
    end
  end)

  it("search rows on both sides of the length at which teams take over", function()
    for _, shape in ipairs({ { 9, 33 }, { 9, 48 }, { 9, 49 }, { 7, 48 }, { 9, 112 }, { 9, 113 } }) do
      local rows = array(samples.numbers(shape[1] * shape[2], 9)):reshape(shape)
      assert_along(rows, 2, "argmax")
      rows[7][20], rows[7][33] = 0 / 0, 0 / 0
      rows[1][1], rows[1][9], rows[2][shape[2]], rows[3][5], rows[3][6] = 0 / 0, 0 / 0, 0 / 0, -math.huge, -math.huge
      for _, places in ipairs({ rows:argmin(2), rows:transpose():clone():argmin(1) }) do
        assert.same({ 1, shape[2], 5, 20 }, { places[1], places[2], places[3], places[7] })
      end
    end
  end)

  it("lose no accuracy to a large mean", function()
    assert_close(math.sqrt(2 / 3), array({ 1e15 + 1, 1e15 + 2, 1e15 + 3 }):std())
  end)

  it("treat empty arrays and NaN", function()
    local none, holed = xpu.zeros(0), array({ { 1, 0 / 0, -1, 0 / 0 }, { 1, 2, 3, 4 } })
    assert.same({ "0.0", 1 }, { tostring(none:sum()), xpu.zeros(0, "c64"):prod().re })
    assert.same({ 1, 1 }, xpu.zeros(2, 0):prod(2):totable())
    assert.same({ 0 }, xpu.zeros(2, 0):min(1).shape)
    for _, x in ipairs({ none:mean(), none:std(), holed:min(), holed:min(2)[1] }) do assert.is_true(x ~= x) end
    assert.same({ 1, 2 }, { holed:argmin() })
    assert.same({ 2, 4 }, holed:argmax(2):totable())
    refuses(function() return none:max() end, "at least one element, but got f64%[0%]")
    refuses(function() return xpu.zeros(2, 0):argmin(2) end, "at least one element")
  end)

  it("refuse what they cannot take", function()
    local m = xpu.zeros(2, 3)
    for _, axis in ipairs({ 0, 3, -3, 1.5, "1", false }) do
      refuses(function() return m:sum(axis) end, "f64%[2%]%[3%] has the axes 1 to 2")
    end
    refuses(function() return m.sum() end, "needs an array, but got nil")
    refuses(function() return xpu.zeros(2, "c64"):max() end, "real numbers, but got c64%[2%]")
    refuses(function() return xpu.zeros(2, xpu.struct({ { x = "f64" } })):sum() end, ":field")
  end)
end)

describe("reductions along an axis", function()
  it("agree with plain Lua for short and long lines", function()
    local m = samples.array({ 70, 37 })
    for name in pairs(plain) do
      assert_along(m, 1, name)
      assert_along(m, 2, name)
    end
    for _, shape in ipairs({ { 2, 8200 }, { 300, 2 }, { 1, 33 }, { 33, 1 } }) do
      if shape[2] < 100 then assert_along(samples.array(shape), 1, "sum") end
      assert_along(samples.array(shape), 2, "sum")
    end
  end)

  it("find the first of equal extremes, and the first NaN, in whichever part of a long line", function()
    for _, shape in ipairs({ { 8300, 3 }, { 300, 9 } }) do
      local length = shape[1]
      local columns = xpu.zeros(range(0, length - 1), shape[2])
      columns[5][1], columns[length - 1][1], columns[length - 1][2] = 7, 7, 1
      columns[2][3], columns[length // 2][3], columns[length - 2][3] = math.huge, 0 / 0, 0 / 0
      local expected = { 5, length - 1, length // 2, table.unpack(xpu.zeros(shape[2] - 3, "i64"):totable()) }
      assert.same(expected, columns:argmax(1):totable())
      assert.same(expected, columns:transpose():argmax(2):totable())
      assert.same(expected, (-columns:transpose()):argmin(2):totable())
    end
  end)

  it("find the extremes of long lines of floats, and NaN in any place", function()
    for _, place in ipairs({ 1, 40, 77 }) do
      local rows = samples.array({ 3, 77 })
      rows[1][place], rows[2][place], rows[3][place] = 99, -99, 0 / 0
      local greatest, least = rows:max(2), rows:min(-1)
      assert.same({ 99, -99, true, true }, { greatest[1], least[2], greatest[3] ~= greatest[3], least[3] ~= least[3] })
    end
  end)

  it("take each axis of a view with gaps", function()
    local block = samples.array({ 4, 35, 3, 4 })
    for axis = 1, 4 do
      assert_along(block, axis, "sum")
      assert_along(block:slice(nil, range(35, 2, -1), 2):transpose(2, 1, 3, 4), axis, "sum")
    end
    assert.same(block:sum(4):totable(), block:sum(-1):totable())
  end)

  it("read a block inside another where it lies, with the bits that its copy gives", function()
    local inside = (samples.array({ 40, 38, 12 }) / 7):slice(nil, range(2, 37), range(2, 11))
    local small = inside:slice(2, 20, 3)
    for _, view in ipairs({ inside, inside:slice(nil, nil, 3), small, small:transpose() }) do
      for axis = 1, 3 do
        for _, name in ipairs({ "sum", "std", "argmax", "cumsum" }) do
          local copy = view:clone()
          assert.same(copy[name](copy, axis):totable(), view[name](view, axis):totable())
        end
      end
    end
  end)

  it("keep the order and the bounds of the other axes of a transposed array", function()
    local turned = samples.array({ 15, 1, 14, 5 }):transpose(4, 1, 2, 3)
    for axis = 1, 4 do
      for name in pairs(plain) do assert_along(turned, axis, name) end
    end
    local sums = xpu.zeros(range(0, 1), range(1, 200), range(5, 8)):transpose():sum(2)
    assert.same({ 5, 0 }, { sums.bounds[1].first, sums.bounds[2].first })
    assert.same({ 8 }, sums:reshape(8).shape)
  end)

  it("give the types that the manual says", function()
    local bytes, mask = xpu.full(200, 2, 40, "u8"), array({ { true, false }, { false, false } })
    local results = { bytes:sum(2), bytes:max(1), bytes:mean(1), mask:max(2), xpu.ones(2, 2, "c64"):std(1) }
    assert.same({ { "i64", 8000 }, { "u8", 200 }, { "f64", 200 }, { "bool", true }, { "f32", 0 } },
      samples.tabulate({ #results }, function(k) return { results[k].type, results[k][1] } end))
  end)
end)

describe("cumsum", function()
  it("runs along each axis, or through all elements", function()
    local m = array({ { 100, 120, 3 }, { 4, 5, 6 } }, "i8")
    assert.same({ 100, 220, 223, 227, 232, 238 }, m:cumsum():totable())
    assert.same({ { 100, 120, 3 }, { 104, 125, 9 } }, m:cumsum(1):totable())
    assert.same({ { 100, 220, 223 }, { 4, 9, 15 } }, m:cumsum(2):totable())
    assert.same({ 100, 104, 224, 229, 232, 238 }, m:transpose():cumsum():totable())
    assert.same({ 0, 2 }, xpu.zeros(0, 2):cumsum(1).shape)
  end)

  it("takes long lines, and keeps the bounds", function()
    local length = 2001
    local sums = xpu.ones(2, range(0, length - 1)):cumsum(2)
    assert.same(samples.tabulate({ 2, length }, function(_, k) return k end), sums:totable())
    assert.equal(1, sums[2][0])
  end)
end)
