-- xpu.sort, argsort, filter and histogram, against plain Lua.
local support = require("tests.support")
local xpu = require("xpu")
local samples = require("tests.samples")
local array, range, refuses, tabulate = xpu.array, xpu.range, samples.refuses, samples.tabulate

local function stable_order(list)
  local order = tabulate({ #list }, function(k) return k end)
  table.sort(order, function(i, j)
    local x, y = list[i], list[j]
    if x < y or y < x then return x < y end
    if (x ~= x) ~= (y ~= y) then return y ~= y end
    return i < j
  end)
  return order
end

-- Tells the zeros apart, and makes NaNs equal.
local function spelled(list, order)
  return tabulate({ #list }, function(k) return tostring(list[order and order[k] or k]) end)
end

local function assert_sorts(keys)
  local list = keys:totable()
  local order, positions = stable_order(list), array(tabulate({ #list }, function(k) return k end), "i64")
  assert.same(spelled(list, order), spelled(xpu.sort(keys:clone()):totable()))
  xpu.sort(keys, positions)
  assert.same(order, positions:totable())
  assert.same(spelled(list, order), spelled(keys:totable()))
end

describe("xpu.sort", function()
  it("is stable, with NaN last and equal zeros, at any length", function()
    local special = { 0.0, 0 / 0, -0.0, math.huge, -(0 / 0), -math.huge, 2.0 ^ -1074, -1e308, 0.1 }
    for _, length in ipairs({ 0, 1, 40, 256, 257, 600 }) do
      local numbers = samples.numbers(length, 20)
      local list = tabulate({ length }, function(k) return special[numbers[k]] or numbers[k] / 3 end)
      assert_sorts(array(list))
      assert_sorts(array(list, "f32"))
    end
  end)

  it("sorts integers over their whole range, and in several chunks", function()
    local list = samples.numbers(600, 1000)
    list[7], list[70], list[170] = math.maxinteger, math.mininteger, -1
    assert_sorts(array(list, "i64"))
    assert_sorts(array(samples.numbers(9001, 200), "i64"))
    assert_sorts(xpu.full(7, 600, "i64"))
  end)

  it("sorts short vectors of the extreme integers of each width", function()
    for element, ends in pairs({ u8 = { 0, 255 }, i16 = { -32768, 32767 }, u32 = { 0, (1 << 32) - 1 },
      i64 = { math.mininteger, math.maxinteger } }) do
      assert_sorts(array({ ends[2], 5, ends[1], ends[2], 4, ends[1], 5 }, element))
    end
  end)

  it("settles keys that share their top digits, in runs of any length", function()
    for _, run in ipairs({ 1, 5, 17, 32, 33, 300 }) do
      local noise = samples.numbers(600, 9)
      assert_sorts(array(tabulate({ 600 }, function(k) return (k * 7 % 600 // run << 40) + noise[k] end), "i64"))
    end
  end)

  it("settles a lone run that is too small a share for the sample to see", function()
    for _, run in ipairs({ 5, 17, 32, 33, 40 }) do
      assert_sorts(array(tabulate({ 3000 }, function(k) return k <= run and k * 17 % 41 or k << 40 end), "i64"))
    end
  end)

  it("sorts a long vector #compiled", function()
    assert_sorts(array(samples.numbers(140001, 1 << 14), "i64"))
  end)

  it("sorts clusters within clusters, on both sides of the longest short vector #compiled", function()
    for _, length in ipairs({ 1 << 14, (1 << 14) + 1 }) do
      local noise = samples.numbers(length, 30)
      assert_sorts(array(tabulate({ length }, function(k) return noise[k] << k * 7 % 58 end), "i64"))
      assert_sorts(array(tabulate({ length }, function(k) return k % 10 - 4.5 + noise[k] * 2.0 ^ -40 end)))
      assert_sorts(array(tabulate({ length }, function(k) return noise[k] + (k * 7 % length // 33 << 40) end), "i64"))
      assert_sorts(array(noise, "i8"))
    end
  end)

  it("sorts floats of both signs that have no NaN and no negative zero", function()
    for _, element in ipairs({ "f64", "f32" }) do
      assert_sorts(array({ 0.0, math.huge, -0.1, 2.0 ^ -149, -math.huge, -2.0 ^ -149, 0.1, -0.1, 0.0 }, element))
    end
  end)

  it("leaves keys that are in order, and finds a single one that is not #compiled", function()
    for _, length in ipairs({ 600, 17000 }) do
      for _, stray in ipairs({ 0, 2, 257, 258, length }) do
        local list = tabulate({ length }, function(k) return k == stray and -1 or k // 3 end)
        assert_sorts(array(list))
        local order = stable_order(list)
        assert.same(tabulate({ length }, function(k) return order[k] - 1 end),
          xpu.argsort(xpu.zeros(range(0, length - 1)):copy_from(list)):totable())
      end
    end
  end)

  it("reverses keys that fall, but not two that are equal", function()
    for _, length in ipairs({ 2, 301, xpu.device().backend == "cpu" and 17000 or 600 }) do
      for _, tie in ipairs({ 0, 2, length }) do
        local list = tabulate({ length }, function(k) return k == tie and 1.0 - k or -k + 0.0 end)
        assert.same(stable_order(list), xpu.argsort(array(list)):totable())
        assert_sorts(array(list))
      end
    end
    assert_sorts(array({ 0 / 0, 1, 0.0, -0.0, -1 }))
    assert_sorts(array(tabulate({ 600 }, function(k) return (k // 30 << 40) - k end), "i64"))
  end)

  it("sorts a view and leaves the rest", function()
    local a = array({ 1, 9, 5, 8, 3, 7 })
    xpu.sort(a:slice(range(5, 1, -2)))
    assert.same({ 5, 9, 3, 8, 1, 7 }, a:totable())
    local ghosted = xpu.sort(xpu.zeros(range(-1, 1)):copy_from({ 3, 1, 2 }))
    assert.same({ 1, 2, 3 }, { ghosted[-1], ghosted[0], ghosted[1] })
    assert.same({ false, true, true }, xpu.sort(array({ true, false, true })):totable())
  end)

  it("moves rows, and structs whose field is the key", function()
    local _, rows = xpu.sort(array({ 2, 3, 1 }), array({ { 1, 2 }, { 3, 4 }, { 5, 6 } }))
    assert.same({ { 5, 6 }, { 1, 2 }, { 3, 4 } }, rows:totable())
    local columns = array({ { 1, 3, 5 }, { 2, 4, 6 } })
    xpu.sort(array({ 2, 3, 1 }), columns:transpose())
    assert.same({ { 5, 1, 3 }, { 6, 2, 4 } }, columns:totable())
    local Cell = xpu.struct({ { id = "u8" }, { mass = "f64" } })
    local cells = array({ Cell(200, 1), Cell(3, 2) })
    xpu.sort(cells:field("id"), cells)
    assert.same({ { id = 3, mass = 2 }, { id = 200, mass = 1 } }, cells:totable())
  end)

  it("refuses what it cannot sort", function()
    local keys = xpu.zeros(3)
    refuses(function() return xpu.sort(keys, xpu.zeros(4, "u8")) end, "keys f64%[3%] and the values u8%[4%]")
    refuses(function() return xpu.sort(keys, math.max) end, "no comparison")
    refuses(function() return xpu.sort(xpu.zeros(2, 2)) end, "a vector of keys")
    refuses(function() return xpu.sort({ 2, 1 }) end, "needs an array, but got a table")
    refuses(function() return xpu.argsort(xpu.zeros(2, "c128")) end, "real numbers")
  end)
end)

describe("xpu.argsort", function()
  it("gives indices within the bounds, and leaves the keys", function()
    for _, length in ipairs({ 0, 5, 256, 600 }) do
      local list = samples.numbers(length, 9)
      local keys, order = xpu.zeros(range(0, length - 1), "i16"):copy_from(list), stable_order(list)
      assert.same(tabulate({ length }, function(k) return order[k] - 1 end), xpu.argsort(keys):totable())
      assert.same(list, keys:totable())
    end
  end)
end)

describe("xpu.filter", function()
  it("keeps the order, through all dimensions", function()
    local list = samples.numbers(4500, 50)
    for _, least in ipairs({ -60, 10, 50, 60 }) do
      local expected = {}
      for _, x in ipairs(list) do expected[#expected + 1] = x >= least and x or nil end
      assert.same(expected, xpu.filter(array(list):reshape(45, 100), function(x) return x >= least end):totable())
    end
    local ghosted = xpu.zeros(range(0, 2)):copy_from({ 5, -1, 7 })
    assert.same({ 5, 7 }, xpu.filter(ghosted, function(x) return x > 0 end):totable())
    assert.same({ 0 }, xpu.filter(xpu.zeros(0), error).shape)
  end)

  it("keeps runs, lone elements and ends of any width, in a view and over several threads #compiled", function()
    local Triple = xpu.struct({ { id = "u8" }, { y = "u8" }, { z = "u8" } })
    local function is_kept(k) return k % 5000 < 40 or k % 1001 == 0 or k > 60000 and k % 3 > 0 end
    for _, length in ipairs({ 39, 70001, 70002 }) do
      local ids = tabulate({ length }, function(k) return k % 100 + (is_kept(k) and 100 or 0) end)
      local expected = {}
      for _, id in ipairs(ids) do expected[#expected + 1] = id >= 100 and id or nil end
      local triples = xpu.zeros(length, Triple)
      triples:field("id"):copy_from(ids)
      assert.same(expected, xpu.filter(triples, function(t) return t.id >= 100 end):field("id"):totable())
      for _, a in ipairs({ triples:field("id"), array(ids, "u8"), array(ids, "i16"), array(ids, "f32"), array(ids) }) do
        assert.same(expected, xpu.filter(a, function(id) return id >= 100 end):totable())
      end
    end
  end)

  it("takes structs, and any true value", function()
    local Cell = xpu.struct({ { id = "u8" } })
    local kept = xpu.filter(array({ Cell(1), Cell(2), Cell(3) }), function(cell) return cell.id ~= 2 and 0 or nil end)
    assert.same({ { id = 1 }, { id = 3 } }, kept:totable())
  end)

  it("takes booleans as they are, and sees what the function captures at each call", function()
    assert.same({ false }, xpu.filter(array({ true, false, true }), function(flag) return not flag end):totable())
    for least = 1, 3 do
      local marks = array({ 3, 2, 1 })
      assert.equal(4 - least, #xpu.filter(array({ 1, 2, 3 }, "i64"), function(k) return marks[k] >= least end))
    end
  end)

  it("names the user's line in errors", function()
    refuses(function() return xpu.filter(xpu.zeros(2), function() error("bad") end) end, "bad")
    refuses(function() return xpu.filter(xpu.zeros(2), xpu.zeros(2, "bool")) end, "needs a function")
  end)
end)

describe("xpu.histogram", function()
  it("closes the last bin, and leaves out what is outside", function()
    local counts = xpu.histogram(array({ { 0, 0.99, 1, 3 }, { -0.01, 3.01, 0 / 0, math.huge } }), 3, 0, 3)
    assert.same({ "i64", { 2, 1, 1 } }, { counts.type, counts:totable() })
    assert.same({ 0, 0 }, xpu.histogram(xpu.zeros(0), 2, 0, 1):totable())
  end)

  it("puts each edge in its own bin", function()
    local bins, low, high = 49, 0.1, 1.3
    local edges = tabulate({ bins }, function(k) return low + (k - 1) * ((high - low) / bins) end)
    assert.same(tabulate({ bins }, function() return 1 end), xpu.histogram(array(edges), bins, low, high):totable())
  end)

  it("spans the finite elements by default", function()
    assert.same({ 2, 1 }, xpu.histogram(array({ 1, 2, 5, -math.huge, 0 / 0 }), 2):totable())
    assert.same({ 0, 4, 0 }, xpu.histogram(xpu.full(7, 4, "u8"), 3):totable())
    assert.same({ 0 }, xpu.histogram(array({ 0 / 0 }), 1):totable())
    assert.same({ 1, 1 }, xpu.histogram(array({ (1 << 60) - 1, (1 << 61) + 1 }, "i64"), 2):totable())
  end)

  it("refuses bins that make no sense", function()
    local a = xpu.zeros(2)
    refuses(function() return xpu.histogram(a, 0, 0, 1) end, "bins from 1 up, but got 0")
    refuses(function() return xpu.histogram(a, 2, 1, 1) end, "got 1 and 1")
    refuses(function() return xpu.histogram(a, 2, 0, math.huge) end, "got 0 and inf")
    refuses(function() return xpu.histogram(a, 2, 0) end, "got 0 and nil")
    refuses(function() return xpu.histogram(a, 100, 1e16, 1e16 + 2) end, "cannot tell 100 bins apart")
  end)
end)

describe("an argument that the library would ignore #once", function()
  it("is an error", function()
    local a = xpu.array({ 2, 1 })
    support.fails(function() xpu.argsort(a, "descend") end, 'argsort has no use for "descend"')
    support.fails(function() xpu.histogram(a, 2, 0, 4, a) end, "too many arguments")
    support.fails(function() a:to("cpu", xpu.queue()) end, "too many arguments")
    assert.equal(3, a:sum(nil, nil))
  end)
end)
