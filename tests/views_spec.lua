-- Kernels that reach one piece of memory through several views, and values that must fit where they go.
local xpu = require("xpu")
local agree = require("tests.oracle").agree
local support = require("tests.support")

describe("two views of one array", function()
  it("let a row be assigned from itself, reversed", function()
    local m, other = xpu.array({ { 1, 2, 3, 4 } }), xpu.array({ { 5, 6, 7, 8 } })
    local function reverse(from)
      local mirror = from:slice(nil, xpu.range(4, 1, -1))
      xpu.parallel_for(1, function(i) m[i] = mirror[i] end)
      return m[1]:totable()
    end
    assert.same({ { 8, 7, 6, 5 }, { 5, 6, 7, 8 } }, { reverse(other), reverse(m) })
  end)

  it("let structs be swapped between them", function()
    local Point = xpu.struct({ { x = "f64" } })
    local both = xpu.full({ p = { x = 1 }, q = { x = 2 } }, 3, xpu.struct({ { p = Point }, { q = Point } }))
    local p, q = both:field("p"), both:field("q")
    xpu.parallel_for(3, function(i) both[i].p, both[i].q = q[i], p[i] end)
    assert.same({ p = { x = 2 }, q = { x = 1 } }, both:totable()[3])
  end)

  it("are not called different when they may be the same #compiled", function()
    local x = xpu.zeros(3)
    local function same(y) return xpu.parallel_reduce({ 1, op = "and" }, function() return x == y end) end
    assert.same({ true, false }, { same(x), same(xpu.zeros(3)) })
    support.fails(function() same(x:reshape(3)) end, "cannot tell")
  end)
end)

describe("rows of two arrays", function()
  it("change places all at once, though some of them may be the same row", function()
    local function rotated(launch)
      local a, b = xpu.linspace(1, 54, 54):reshape(9, 3, 2), xpu.linspace(-1, -54, 54):reshape(9, 3, 2)
      launch(9, function(i)
        local j, left, right = i % 3 + 1, a[i], b[i]
        right[j], right[2], left[1] = left[j], left[1], right[j]
      end)
      return { a:totable(), b:totable() }
    end
    assert.same(rotated(function(n, f) for i = 1, n do f(i) end end), rotated(xpu.parallel_for))
  end)
end)

describe("a local struct", function()
  local Point = xpu.struct({ { x = "f64" } })
  local methods = { __newindex = function(self, _, x) self.p.x = x end }
  methods.__index = methods
  local Pair = xpu.struct({ { p = Point }, { q = Point } }, methods)

  it("swaps its parts, and has its metamethods", function()
    agree(3, function(i, emit)
      local pair = Pair({ q = { x = i } })
      pair.first = -1
      pair.p, pair.q = pair.q, pair.p
      emit(pair.p.x); emit(pair.q.x)
    end)
    support.fails(function() xpu.parallel_reduce(1, function() return Pair().r end) end, "no field")
  end)

  it("gives no outdated copy of a part #compiled", function()
    support.fails(function()
      xpu.parallel_reduce(1, function()
        local pair = Pair()
        local part = pair.p
        pair.p = Point(9)
        return Point(part).x
      end)
    end, "assigned to since")
  end)

  it("is a reduction's result only if its fields can hold the totals", function()
    local Count = xpu.struct({ { n = "u8" } })
    local function count(n) return xpu.parallel_reduce(n, function() return Count(1) end).n end
    assert.equal(255, count(255))
    support.fails(function() count(256) end, "u8")
  end)
end)

describe("a long local list", function()
  it("keeps its integers beside a float", function()
    agree(4, function(i, emit)
      local list = { 3, 1, 2, 2, 2, 2, 2, 2, 2, 2 }
      emit(list[i])
      list[2] = 0.5
      for _ = 1, i do list[3] = list[3] + list[i] / 2 end
      emit(list[1] * 6148914691236517205); emit(list[2])
    end)
  end)

  it("is stored into at a captured index without compiling again #compiled", function()
    local function first_after_store(k)
      return xpu.parallel_reduce(1, function()
        local list = { 1, 2, 3 }
        list[k] = 10
        return list[1] + #list
      end)
    end
    assert.equal(4, first_after_store(2))
    local before = xpu.stats()
    assert.same({ 13, 4 }, { first_after_store(1), first_after_store(3) })
    assert.equal(before.compiles + before.cache_hits, xpu.stats().compiles + xpu.stats().cache_hits)
    assert.equal(5, first_after_store(4))
  end)
end)

describe("the least or greatest so far #compiled", function()
  it("is not left at a NaN that Lua would replace", function()
    local function highest(start)
      local h = xpu.full(start, 2)
      xpu.parallel_for(41, function(i) h[i % 2 + 1] = math.max(i + 0.0, h[i % 2 + 1]) end)
      return h:totable()
    end
    assert.same({ 40, 41 }, highest(0))
    support.fails(function() highest(0 / 0) end, "a NaN makes this update of 'h'")
  end)
end)
