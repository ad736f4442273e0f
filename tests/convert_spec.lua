-- Copies and conversions in the host's memory, on runs that are long enough for lanes and tiles.
local xpu = require("xpu")
local samples = require("tests.samples")
local fails, range = require("tests.support").fails, xpu.range

local REALS = { "f64", "f32", "i64", "i32", "i16", "i8", "u32", "u16", "u8" }

describe("astype #once", function()
  local edges = { 0 / 0, math.huge, -math.huge, 0.5, -0.5, -0.0, 2.0 ^ 63, math.maxinteger, math.mininteger,
    1e-300, 1 + 2 ^ -52, -3 * 2 ^ 51, -3 * 2 ^ 52 }
  for _, bits in ipairs({ 0, 7, 8, 15, 16, 24, 31, 32, 51, 52, 53, 62 }) do
    for offset = -1, 1 do
      table.insert(edges, (1 << bits) + offset)
      table.insert(edges, offset - (1 << bits))
    end
  end

  local function store(a, value) a[#a // 2] = value end

  it("takes and refuses what storing one element does", function()
    for _, from in ipairs(REALS) do
      for _, to in ipairs(REALS) do
        local a, expected = xpu.ones(300, from), xpu.ones(300, to)
        for _, edge in ipairs(edges) do
          if pcall(store, a, edge) and not pcall(store, expected, a[150]) then
            fails(function() a:astype(to) end, "cannot store")
          elseif a[150] == a[150] and pcall(store, expected, a[150]) then
            assert.same(expected:totable(), a:astype(to):totable())
          end
        end
      end
    end
  end)

  it("keeps the order of doubles that become bytes, and checks every place", function()
    for to, least in pairs({ u8 = 0, i8 = -128 }) do
      local values = samples.tabulate({ 300 }, function(k) return least + k * 37 % 256 end)
      local a = xpu.array(values)
      assert.same(values, a:astype(to):totable())
      for at = 1, 300, 3 do
        a[at] = ({ least - 1, least + 256, 0.5, 2 ^ 32 })[at % 4 + 1]
        fails(function() a:astype(to) end, "cannot store")
        a[at] = 0
      end
    end
  end)

  it("makes any real number the real part of a complex one", function()
    for _, from in ipairs(REALS) do
      local a, count = xpu.zeros(#edges, from), 0
      for _, edge in ipairs(edges) do
        if edge == edge and pcall(a.fill, a:slice(range(count + 1, #a)), edge) then count = count + 1 end
      end
      for to, part in pairs({ c128 = "f64", c64 = "f32" }) do
        local z = a:astype(to)
        assert.same(a:astype(part):totable(), z:field("re"):totable())
        assert.same(xpu.zeros(#a):totable(), z:field("im"):totable())
      end
    end
    assert.same({ 1, 0 }, xpu.array({ true, false }):astype("c64"):field("re"):totable())
  end)

  it("takes views with gaps, and gives complex numbers", function()
    local a = samples.array({ 1500 }, "i16"):slice(range(1500, 1, -2))
    assert.same(a:totable(), a:astype("i8"):totable())
    for _, types in ipairs({ { "c64", "c128" }, { "c128", "c64" } }) do
      local z = a:astype(types[1])
      assert.same({ a:totable(), xpu.zeros(750):totable() }, { z:field("re"):totable(), z:field("im"):totable() })
      z:field("im"):fill(2)
      for _, view in ipairs({ z, z:slice(range(750, 1, -1)) }) do
        assert.same(view:totable(), view:astype(types[2]):totable())
      end
    end
  end)
end)

describe("a view with short rows or small steps #once", function()
  it("is copied, converted and filled element for element", function()
    for _, element in ipairs({ "i8", "i16", "f32", "f64" }) do
      for _, shape in ipairs({ { 300, 9 }, { 2, 301 } }) do
        for _, step in ipairs({ -1, 1, 2, 3, 4, 5 }) do
          local a, last = samples.array(shape):astype(element), shape[2] - 1
          local view = a:slice(nil, step < 0 and range(last, 1, -1) or range(1, last, step))
          local expected = samples.tabulate(view.shape, function(i, j) return view[i][j] end)
          assert.same({ expected, expected }, { view:clone():totable(), view:astype("i64"):totable() })
          local others = a:sum() - view:sum()
          view:fill(3)
          assert.equal(others + 3 * view.size, a:sum())
        end
      end
    end
  end)

  it("names the first element that cannot be converted", function()
    local a = xpu.zeros(100, 3)
    a[1][2], a[2][1] = 300, 400
    fails(function() a:slice(nil, 2):astype("u8") end, "cannot store 300")
  end)
end)

describe("a copy of a transpose #once", function()
  it("has its elements, whatever their size and the extents", function()
    for _, element in ipairs({ "i8", "i16", "f32", "f64", "c128" }) do
      for _, shape in ipairs({ { 3, 200 }, { 200, 3 }, { 16, 16 }, { 133, 37 }, { 67, 1024 }, { 17, 3, 140 } }) do
        local turned = samples.array(shape):astype(element):transpose()
        local expected = samples.tabulate(turned.shape, function(i, j, k)
          return tostring(k and turned[i][j][k] or turned[i][j])
        end)
        local copy = turned:clone()
        assert.same(expected, samples.tabulate(copy.shape, function(i, j, k)
          return tostring(k and copy[i][j][k] or copy[i][j])
        end))
      end
    end
  end)

  it("is shared among threads", function()
    local Triple = xpu.struct({ { a = "u8" }, { b = "u8" }, { c = "u8" } })
    for _, shape in ipairs({ { 701, 403 }, { 20, 20001 } }) do
      local numbers, triples = xpu.zeros(shape, "u8"), xpu.zeros(shape, Triple)
      xpu.parallel_for(shape, function(i, j) numbers[i][j], triples[i][j].c = (i + 3 * j) % 251, (i + 3 * j) % 251 end)
      local first, second = numbers:transpose():clone(), triples:transpose():clone()
      assert.is_true(xpu.parallel_reduce({ first.shape, op = "and" }, function(j, i)
        return first[j][i] == (i + 3 * j) % 251 and second[j][i].c == first[j][i]
      end))
    end
  end)
end)
