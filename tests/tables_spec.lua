-- Tables, objects and structs that a kernel makes for itself.
local xpu = require("xpu")
local agree = require("tests.oracle").agree

describe("local tables", function()
  it("hold records and lists, nested and mutable", function()
    agree(9, function(i, emit)
      local t = { 10, 20, 30, name = "x", inner = { x = i, list = { 0.5, 1.5 } } }
      t.inner.x, t[2], t.fresh = t.inner.x * 2, i, true
      t.inner.list[i % 2 + 1] = -1.0
      emit(#t); emit(t[2]); emit(t[4]); emit(t.absent); emit(t.fresh); emit(t[i]); emit(t[2.0]); emit(t.name == "x")
      emit(t.inner.x); emit(t.inner.list[1]); emit(t.inner.list[2]); emit(type(t.inner) == "table")
      if i > 4 then t.fresh = nil end
      emit(t.fresh)
    end)
  end)

  it("stay in memory while rows that a search has found change places", function()
    local function eliminate(i, emit)
      local a = {}
      for k = 1, 100 do a[k] = (k * k * i) % 17 + 0.5 end
      for p = 1, 10 do
        local best = p
        for r = p + 1, 10 do
          if math.abs(a[10 * r - 10 + p]) > math.abs(a[10 * best - 10 + p]) then best = r end
        end
        for k = 1, 10 do a[10 * p - 10 + k], a[10 * best - 10 + k] = a[10 * best - 10 + k], a[10 * p - 10 + k] end
      end
      for k = 1, 100, 7 do emit(a[k]) end
    end
    agree(9, eliminate)
    if xpu.device().backend == "lua" then return end
    local kept = xpu.zeros(9)
    local source = xpu.inspect(9, function(i) eliminate(i, function(x) kept[i] = kept[i] + x end) end).source
    assert.is_true(select(2, source:gsub("\n", "")) < 8000)
  end)

  it("may get gaps while they stay in memory", function()
    for _, item in ipairs({ "k * i", "k / i", "k % i == 0" }) do
      agree(9, require("tests.oracle").chunk((([[return function(i, emit)
        local t, u = {}, {}
        for k = 1, 12 do t[k], u[k] = ITEM, ITEM end
        local a, b = i, 13 - i % 4
        while a < b - 1 do
          t[a], t[b - 1] = t[b - 1], t[a]
          a, b = a + 2, b - 1
          if a == 6 then t, u = u, t end
        end
        t[#t + 1] = u[i]
        while i > 4 and u[a] ~= nil do u[a], a = u[a + 1], a + 1 end
        emit(#t); emit(#u); emit(u[12]); emit(t[13])
        u[i + 8] = nil
        u[i % 3 + 10] = t[i]
        for k = 1, 13 do emit(t[k]); emit(u[k]) end
      end]]):gsub("ITEM", { ITEM = item })))())
    end
  end)

  it("give nil just outside a long list, however the key came about", function()
    agree(9, function(i, emit)
      local t, at = {}, 1
      for k = 1, 40 do t[k] = k + i / 4 end
      for k = 1, 40 do
        if t[k] > 3 * i then at = at + 1 end
        if k < 3 then emit(t[math.floor(k * 0.5) * 2]) end
      end
      emit(t[at]); emit(t[i > 4 and 41 or 40])
    end)
  end)

  describe("that a long loop fills", function()
    local x = xpu.linspace(1, 900, 900):reshape(9, 100)
    local counts = x:astype("i32")
    local function kernel(loop, n)
      return require("tests.oracle").chunk(([[return function(i, emit)
        local spare, t, u = {}, {}, { 1.5 }
        %s
        emit(#t); emit(#u); emit(#spare); emit(t[1]); emit(t[2]); emit(t[34]); emit(t[n]); emit(t[n + 1]); emit(u[n])
      end]]):format(loop), { x = x, counts = counts, n = n, short = { 1.5, 2 } })()
    end
    local function length_of(f) return #xpu.inspect(9, f, function() end).source end

    for _, loop in ipairs({
      "for k = 1, n do t[k] = x[i][k] / 3 end",
      "for k = 0, n - 1 do t[k + 1] = counts[i][k + 1] * 2 end",
      "for k = 1, n do t[k] = x[i][k] % 3 > 1 end",
      "t[1] = 0.5 for k = 2, n do local m = 4 - u[k - 1] u[k] = 1 / m t[k] = (x[i][k] - t[k - 1]) / m * u[1] end",
      "for k = 1, n do if x[i][k] % 3 > 1 then t[k] = x[i][k] else t[k] = 0.5 end t[k] = t[k] * 2 end",
      "for k = 1, n do t[k] = 0.0 for j = k, 100 do t[k] = t[k] + x[i][j] end end",
      "local s = 0 for k = 1, n do local p = { x[i][k], spare } s = s + p[1] t[k], u.last = s, p[1] end emit(u.last)",
    }) do
      it("take no more code for being longer: " .. loop, function()
        local reading_any = loop .. " emit(t[i + 30])"
        agree(9, kernel(reading_any, 40))
        if xpu.device().backend == "lua" then return end
        assert.is_true(length_of(kernel(reading_any, 100)) < length_of(kernel(reading_any, 40)) + 200)
      end)
    end

    for _, loop in ipairs({
      "for k = 1, n do t[k] = x[i][k] + #t end",
      "for k = 1, n do t[k] = (t[k] or 0.5) + x[i][k] end",
      "for k = 1, n do t[k] = (t[k + 1] or 0.5) + (t[k - 1] or 0.25) + x[i][k] end",
      "for k = 1, n do t[k] = (t[34] or 0.5) + x[i][k] end",
      "for k = 1, n do if k < 34 then t[k] = x[i][k] end end",
      "for k = 1, n do t[k] = x[i][k] if k == 33 then break end end",
      "for k = 1, n do t[k] = x[i][k] if k == 2 then for _ in pairs(t) do emit(true) end end end",
      "for k = 1, n do t[k] = k < 34 and x[i][k] end",
      "local s = 0 for k = 1, n do s = s + k t[k] = s end for k = 1, t[3] do spare[k] = i end",
      "t[1] = 0.5 for k = 2, n do t[k] = counts[i][k] end",
      "t[1] = 0 for k = 2, n do t[k] = x[i][k] * 0 + 1 / -t[k - 1] end",
      "for k = 1, n do t[k] = counts[i][k] t[k] = t[k] * 6364136223846793005 % 1000 / 2 end",
      "local count = 0 for k = 1, n do t[k], count = x[i][k], count + 1 end t[count + 1] = 7.0",
      "for k = 1, n do t[k] = x[i][k] * (short[k] or 1) end",
      "for k = 1, 12 do t[k] = x[i][k] end t[i] = nil for k = 1, 12 do t[k] = t[k] or 0.0 end emit(table.unpack(t))",
      "t = { 1, 2.5, 1 << 60, 4, 5, 6, 7, 8, 9, 10, 11, 12 } t[i % 2 + 12] = nil emit(t[3])",
      "t = { 0, 0, 0 } for k = 1, i do local j = math.min(counts[1][k] & 7, 3) + 1 if j < 4 then t[j] = k end end",
    }) do
      it("hold only what has been stored: " .. loop, function() agree(9, kernel(loop, 35)) end)
    end
  end)

  it("are filled by loops whose length is known at launch", function()
    local function run(n)
      agree(7, function(i, emit)
        local list, grid = {}, {}
        for k = 1, n do list[k] = (k * 7 + i * 5) % 11 end
        for k = 2, #list do
          local at, value = k, list[k]
          while at > 1 and list[at - 1] > value do list[at], at = list[at - 1], at - 1 end
          list[at] = value
        end
        for _, value in ipairs(list) do emit(value) end
        for row = 1, 6 do
          grid[row] = {}
          for column = 1, 5 do grid[row][column] = row * i + column / 2 end
        end
        emit(grid[i % 6 + 1][i % 5 + 1]); emit(#grid); emit(#grid[2])
      end)
    end
    run(3)
    run(12)
  end)

  it("are references: an alias sees every change", function()
    local function bump(t) t.n = t.n + 1 end
    agree(8, function(i, emit)
      local a, b = { n = i }, { n = 100 }
      local same, holder = a, { first = a }
      bump(same); bump(holder.first)
      emit(a.n); emit(a == same); emit(a == b); emit(a == holder.first)
      local chosen = i % 2 == 0 and a or b
      bump(chosen)
      a.n = a.n * 2
      emit(a.n); emit(b.n); emit(chosen.n); emit(chosen == a)
    end)
  end)

  it("are built from a window round the index, or by a loop with a small bound", function()
    local radius = 2
    agree(9, function(i, emit)
      local inside, by_offset, few = {}, {}, {}
      for k = i - radius, i + radius do
        if k >= 1 and k <= 9 then inside[#inside + 1] = k * k end
      end
      for k = i + radius, i - radius, -1 do by_offset[k - i] = k end
      for k = 1, math.min(i, 4) do few[k] = i end
      emit(#inside); emit(inside[#inside]); emit(by_offset[-2]); emit(#few)
    end)
  end)

  it("serve as sets of a few possible keys", function()
    agree(9, function(i, emit)
      local seen = {}
      for k = 1, 4 do
        emit(seen[i * k % 6])
        seen[i * k % 6] = k
      end
      local sum = 0
      for key, last in pairs(seen) do sum = sum + 10 * key + last end
      emit(sum)
    end)
  end)

  it("swap roles from pass to pass", function()
    agree(6, function(i, emit)
      local old, new = { 1, 0, 0, 0, 0, 0 }, { 0, 0, 0, 0, 0, 0 }
      for _ = 1, i do
        for k = 1, 6 do new[k] = old[k] + (old[k - 1] or 0) end
        old, new = new, old
      end
      for k = 1, 6 do emit(old[k]); emit(new[k]) end
    end)
  end)

  it("are new in each pass of a loop", function()
    agree(8, function(i, emit)
      local state, previous, best = { x = 1, y = 0 }, nil, nil
      for k = 1, i - 1 do
        previous, state = state, { x = state.x + state.y, y = state.x }
        if k % 3 == 0 then best = state end
      end
      emit(state.x); emit(previous and previous.x); emit(best and best.y)
    end)
  end)

  it("take names as keys, and give theirs to pairs", function()
    local weights = { mass = 2, charge = 30, spin = 500 }
    agree(6, function(i, emit)
      local particle, sum = { mass = i, charge = -1, spin = 3 }, 0
      particle[i > 3 and "mass" or "spin"] = 7
      for name, value in pairs(particle) do sum = sum + value * weights[name] end
      for name, weight in pairs(weights) do particle[name] = particle[name] + weight end
      emit(sum); emit(particle.mass); emit(particle.spin)
    end)
  end)

  it("may be one of several records, or a captured one", function()
    local default = { x = -1.0, y = -2.0 }
    agree(9, function(i, emit)
      local points = { { x = 1.0, y = 2.0 }, { x = i + 0.5, y = 4.0 }, { x = 5.0, y = 6.0 } }
      points[i % 3 + 1].y = 0.25
      local point = points[i] or default
      emit(point.x); emit(point.y); emit(points[2].y)
    end)
  end)
end)

describe("objects in kernels", function()
  it("have every metamethod", function()
    local Box = {}
    local function box(n) return setmetatable({ n = n }, Box) end
    local function unbox(x) return type(x) == "table" and x.n or x end
    for k, name in ipairs({ "add", "sub", "mul", "div", "mod", "pow", "idiv", "band", "bor", "bxor", "shl", "shr",
      "concat" }) do
      Box["__" .. name] = function(a, b) return k * 10000 + unbox(a) * 100 + unbox(b) end
    end
    function Box.__unm(a) return box(-a.n) end
    function Box.__bnot(a) return ~a.n end
    function Box.__len(a) return a.n * 2 end
    function Box.__eq(a, b) return a.n == b.n end
    function Box.__lt(a, b) return unbox(a) < unbox(b) end
    function Box.__le(a, b) return unbox(a) <= unbox(b) and 1 or nil end
    function Box.__call(self, x, y) return self.n + x, y end
    function Box.__index(self, key) return self.n + key end
    function Box.__newindex(self, key, value) self.n = key * value end
    agree(5, function(i, emit)
      local a, b = box(i), box(3)
      emit(a + b); emit(1 + a); emit(a + 1); emit(a - 1); emit(1 - a); emit(a * 2); emit(2 * a); emit(a / b)
      emit(a % 2)
      emit(a ^ 2); emit(2 // a); emit(a & 1); emit(1 | a); emit(a ~ b); emit(a << 1); emit(1 << a); emit(a >> 1)
      emit(a .. b)
      emit((-a).n); emit(~a); emit(#a); emit(a == b); emit(a ~= b); emit(a < b); emit(a >= b); emit(a > 2); emit(2 <= a)
      emit(select(2, a(1, 2))); emit(a[7]); emit(rawget(a, 7)); emit(rawequal(a, b)); emit(getmetatable(a) == Box)
      a[i] = 5
      emit(a.n)
    end)
  end)

  it("inherit, override and dispatch by iteration", function()
    local Shape = { sides = 0 }
    Shape.__index = Shape
    function Shape:new(fields)
      return setmetatable(fields, self)
    end
    function Shape:density() return self.mass / self:area() end
    local Disc, Square = Shape:new({}), Shape:new({ sides = 4 })
    Disc.__index, Square.__index = Disc, Square
    function Disc:area() return math.pi * self.radius ^ 2 end
    function Square:area() return self.side * self.side end
    local catalogue = { Disc:new({ radius = 2, mass = 1 }), Square:new({ side = 3.5, mass = 2 }) }
    agree(6, function(i, emit)
      local shape = i % 2 == 0 and Disc:new({ radius = i, mass = 3 }) or Square:new({ side = i / 2, mass = 5 })
      emit(shape:density()); emit(shape.sides); emit(shape.radius); emit(catalogue[i % 2 + 1]:density())
    end)
  end)
end)

describe("structs in kernels", function()
  local Pair = xpu.struct({ { weight = "f32" }, { tag = "i8" } }, {
    scaled = function(self, by) return self.weight * by end,
    __len = function(self) return self.tag end,
  })
  local Mixed = xpu.struct({ { a = "i8" }, { b = "f64" }, { c = "i16" }, { pair = Pair }, { d = "i64" },
    { e = { "u8", 3 } } })

  it("are built, changed and copied as on the host", function()
    agree(5, function(i, emit)
      local m = Mixed({ a = -i, b = i, pair = { weight = 0.1 }, e = { 1, 2, 3 } })
      local alias, copy, pair = m, Mixed(m), m.pair
      alias.c, pair.tag, m.e[i % 3 + 1] = 300.0, i, 255
      emit(m.a); emit(m.b); emit(m.c); emit(m.d); emit(copy.c); emit(m.pair:scaled(3)); emit(#m.pair); emit(#m.e)
      for _, byte in ipairs(m.e) do emit(byte) end
      copy.pair = m.pair
      pair.tag = 0
      emit(copy.pair.tag)
    end)
  end)

  it("make the round trip alone and in an array", function()
    local one = Mixed({ a = -128, b = 0.1, c = -32768, pair = { weight = 1.5, tag = 127 }, d = math.mininteger + 1 })
    local from, to = xpu.full(one, 19, Mixed), xpu.zeros(19, 2, Mixed)
    xpu.parallel_for(19, function(i, value) to[i][1], to[i][2] = value, from[i] end, one)
    for _, m in ipairs(to[19]) do
      assert.same({ -128, 0.1, -32768, 1.5, 127, math.mininteger + 1 },
        { m.a, m.b, m.c, m.pair.weight, m.pair.tag, m.d })
    end
  end)

  it("refer to their element, which a table may replace", function()
    local pairs_, rows = xpu.zeros(5, Pair), xpu.zeros(5, 3)
    xpu.parallel_for(5, function(i)
      local element, before = pairs_[i], Pair(pairs_[i])
      pairs_[i] = { weight = i, tag = 2 }
      element.tag = element.tag + 1
      rows[i] = { element.weight, before.weight, pairs_[i].tag }
    end)
    assert.same({ 4, 0, 3 }, rows[4]:totable())
  end)

  it("are swapped and rotated as tables would be", function()
    local Motion = xpu.struct({ { now = Pair }, { before = Pair } })
    local function after(launch)
      local list, rows = xpu.zeros(10, Motion), xpu.linspace(1, 90, 90):reshape(15, 2, 3)
      for k = 1, 10 do list[k].now.weight = k end
      launch(5, function(i)
        list[i], list[i + 5] = list[i + 5], list[i]
        local own = list[i]
        own.before, own.now = own.now, { weight = -i }
        rows[i], rows[i + 5], rows[i + 10] = rows[i + 5], rows[i + 10], rows[i]
        local row = rows[i + 5]
        row[1], row[2] = row[2], row[1]
      end)
      return { list:totable(), rows:totable() }
    end
    assert.same(after(function(n, f) for i = 1, n do f(i) end end), after(xpu.parallel_for))
    local m = xpu.array({ { 1, 2 }, { 3, 4 } })
    xpu.parallel_for(1, function(i)
      local held = m[i]
      m[i] = m[i + 1]
      m[i + 1] = held
    end)
    assert.same({ { 3, 4 }, { 1, 2 } }, m:totable())
  end)
end)

describe("arrays in kernels", function()
  it("have their length, shape and rows", function()
    local a = xpu.array({ { 1, 2, 3 }, { 4, 5, 6 } })
    local other, turned = xpu.array({ 7, 8 }), a:transpose()
    local function sum(row)
      local total = 0.0
      for _, value in ipairs(row) do total = total + value end
      return total
    end
    agree(2, function(i, emit)
      emit(#a); emit(#a[i]); emit(a.size); emit(a.shape[2]); emit(a.type == "f64"); emit(type(a) == "userdata")
      emit(sum(a[i])); emit(sum(turned[i])); emit(sum(i == 1 and other or a[1]))
    end)
  end)
end)
