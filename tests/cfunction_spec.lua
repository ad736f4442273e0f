-- xpu.cfunction: C routines called from kernels.
local xpu = require("xpu")
local support = require("tests.support")

describe("xpu.cfunction", function()
  it("returns any type to the host, unchanged", function()
    local Mixed = xpu.struct({ { x = "f64" }, { negative = "bool" } })
    local function call(returns, source)
      return xpu.cfunction({ name = "f", args = { "f64" }, returns = returns, source = source })(-0.0)
    end
    assert.equal(-math.huge, 1 / call("f64", "double f(double x) { return x; }"))
    assert.is_false(call("bool", "bool f(double x) { return x != 0; }"))
    local mixed = call(Mixed, "Mixed f(double x) { Mixed m = {x, 1 / x < 0}; return m; }")
    assert.same({ -math.huge, true }, { 1 / mixed.x, mixed.negative })
  end)

  it("blames the host's line for a wrong argument", function()
    local f = xpu.cfunction({ name = "f", args = { "u8" }, source = "void f(uint8_t x) {}" })
    support.fails(function() f() end, "cfunction_spec.lua:%d+: .*takes 1 argument, but got 0")
    support.fails(function() f(300) end, "cfunction_spec.lua:%d+: .*300")
    local g = xpu.cfunction({ name = "g", args = { "f64*" }, source = "void g(double *x) {}" })
    support.fails(function() g(3) end, "cfunction_spec.lua:%d+: argument 1 of 'g' .* of f64, but is 3")
    support.fails(function() g(xpu.zeros(2, "i32")) end, "cfunction_spec.lua:%d+: .*but is an array of i32")
    local gapped = xpu.zeros(2, 2, { device = "cpu" }):transpose()[1]
    support.fails(function() g(gapped) end, "cfunction_spec.lua:%d+: argument 1 of 'g' is a view with gaps")
  end)

  it("takes and returns scalars", function()
    local mix = xpu.cfunction({
      name = "mix", args = { "f64", "i32", "f32", "bool" }, returns = "f64",
      source = "double mix(double x, int n, float y, unsigned char negate) { return (negate ? -1 : 1) * (x * n + y); }",
    })
    local out = xpu.zeros(37)
    xpu.parallel_for(37, function(i)
      if i % 5 ~= 0 then out[i] = mix(i, 3, 0.5, i % 2 == 0) end
    end)
    for i = 1, 37 do assert.equal(i % 5 == 0 and 0 or (i % 2 == 0 and -1 or 1) * (3 * i + 0.5), out[i]) end
    support.fails(function() xpu.parallel_reduce(2, function(i) return mix(1, i << 40, 0, true) end) end, "i32")
    support.fails(function()
      xpu.parallel_reduce(2, function(i) return mix(i) end)
    end, "cfunction_spec.lua:%d+:", "mix")
  end)

  it("takes rows and local lists as pointers #addresses", function()
    local ramp = xpu.cfunction({
      name = "ramp", args = { "f64*", "i64", "f64" },
      source = "void ramp(double *row, long long n, double by) { while (n--) row[n] += n * by; }",
    })
    local rows = xpu.ones(20, 3)
    local sum = xpu.parallel_reduce(20, function(i)
      local list = { 0.5, 0.5 }
      ramp(rows[i], 3, i)
      ramp(list, 2, i)
      return list[2]
    end)
    assert.same({ 220, { 1, 21, 41 } }, { sum, rows[20]:totable() })
  end)

  it("may read a captured list or struct through a pointer, and not change it", function()
    local Pair = xpu.struct({ { x = "f32" }, { on = "bool" }, { n = "u8" } }, { __name = "Pair" })
    local touch = xpu.cfunction({
      name = "touch", args = { "f64*", { Pair }, "i64" }, returns = "f64",
      source = "double touch(double *t, Pair *p, long i) { t[0] += i == 3; p->n += i == 4; return t[0] + p->x; }",
    })
    local list, pair = { 0.25, 0 / 0, 0.1 }, Pair({ x = 2, on = true })
    local function kernel(i) return touch(list, pair, i) end
    local interprets = xpu.device() == xpu.device("lua")
    for _, precision in ipairs(interprets and { "f64" } or { "f64", "f32" }) do
      assert.equal(4.5, xpu.parallel_reduce({ 2, precision = precision }, kernel))
    end
    support.fails(function() xpu.parallel_reduce(3, kernel) end, "cfunction_spec.lua:%d+: ",
      interprets and "cannot assign to 'list%[1%]'" or "touch changed its argument 1, .* iteration 3")
    local pairs_of_host = { pair }
    local function through_list(i) return touch(list, pairs_of_host, i) + 0 end
    local function through_own_list(i) return touch(list, { pair }, i) + 0 end
    for _, changes in ipairs({ kernel, through_list, through_own_list }) do
      support.fails(function() xpu.parallel_reduce(xpu.range(4, 4), changes) end, "cfunction_spec.lua:%d+: ",
        interprets and "cannot assign to '.*%.n'" or "touch changed its argument 2")
    end
    assert.same({ 0.25, 0 }, { list[1], pair.n })
  end)

  it("leaves a list's numbers unrounded unless it changes them #addresses", function()
    local last = xpu.cfunction({
      name = "last", args = { "f32*", "bool" }, returns = "f64",
      source = "double last(float *t, bool sets) { if (sets) t[0] = 3, t[1] = -t[1]; return t[2]; }",
    })
    local captured = { 0.1, 0 / 0, 0.5 }
    assert.equal(1, xpu.parallel_reduce(2, function() return last(captured, false) end))
    assert.same({ 3, -math.huge, 0.1 }, { xpu.parallel_reduce(1, function()
      local own = { 0.1, 0.0, 0.1 }
      last(own, true)
      return own[1], 1 / own[2], own[3]
    end) })
  end)

  it("changes the structs and tables of a local list in place #addresses", function()
    local Cell = xpu.struct({ { x = "f64" }, { z = "c64" }, { t = { "i32", 2 } } }, { __name = "Cell" })
    local bump = xpu.cfunction({
      name = "bump", args = { { Cell } },
      source = "void bump(Cell *c) { for (int k = 0; k < 3; k++) c[k].x += 1, c[k].t[1] += 10 + k; }",
    })
    local function kernel(i)
      local struct, named, placed = Cell({ x = i, z = xpu.complex(1, 2) }), { x = 2 * i }, { 3 * i }
      local inner = struct.t
      bump({ struct, named, placed })
      return struct.x, inner[2], struct.z.im, named.x, named.t[2], placed[1]
    end
    assert.same({ 2, 10, 2, 3, 11, 4 }, { kernel(1) })
    assert.same({ 5, 20, 4, 8, 22, 11 }, { xpu.parallel_reduce(2, kernel) })
  end)

  it("keeps its change to a local list or struct that is its input too #addresses", function()
    local Point = xpu.struct({ { x = "f64" }, { y = "f32" } }, { __name = "Point" })
    local function doubler(element, c_type, member)
      local source = "void twice(%s *to, %s *from) { for (int k = 0; k < 2; k++) ((%s *)to)[k] = 2 * ((%s *)from)[k]; }"
      return xpu.cfunction({
        name = "twice", args = { element, element }, source = source:format(c_type, c_type, member, member),
      })
    end
    for element, c_type in pairs({ f64 = "double", f32 = "float", i32 = "int32_t" }) do
      local twice = doubler(element .. "*", c_type, c_type)
      assert.same({ 6, 20 }, { xpu.parallel_reduce(2, function(i)
        local list = { i, 5 }
        twice(list, list)
        return list[1], list[2]
      end) })
    end
    local twice = doubler("c64*", "void", "float")
    assert.same({ 6, 20, 0.2 }, { xpu.parallel_reduce(2, function(i)
      local list = { xpu.complex(i, 5), xpu.complex(0.1, 0) }
      twice(list, list)
      return list[1].re, list[1].im, list[2].re
    end) })
    local shift = xpu.cfunction({
      name = "shift", args = { { Point }, { Point } },
      source = "void shift(Point *to, Point *from) { to->x = from->x + 1, to->y = 4; }",
    })
    assert.same({ 5, 8 }, { xpu.parallel_reduce(2, function(i)
      local point = Point({ x = i, y = 0 / 0 })
      shift(point, point)
      return point.x, point.y
    end) })
  end)

  it("gives the host's list the sign of a zero", function()
    local list = { 0.0, 0 }
    xpu.cfunction({ name = "f", args = { "f64*" }, source = "void f(double *x) { x[0] = -x[0]; }" })(list)
    assert.same({ -math.huge, "integer" }, { 1 / list[1], math.type(list[2]) })
  end)

  it("takes and returns structs, whose types are declared for it #addresses", function()
    local Point = xpu.struct({ { x = "f64" }, { id = "i8" } }, { __name = "Point" })
    local exchange = xpu.cfunction({
      name = "exchange", args = { { Point }, Point }, returns = Point,
      source = "Point exchange(Point *p, Point q) { Point old = *p; *p = q; return old; }",
    })
    local points = xpu.array({ { x = 1.5, id = 1 }, { x = 2.5, id = 2 } }, Point)
    local function kernel(i)
      local mine = Point({ x = -1, id = 9 })
      local old = exchange(points[i], exchange(mine, Point({ x = 10 })))
      return old.x + mine.x
    end
    assert.equal(11.5, kernel(1))
    assert.equal(12.5, xpu.parallel_reduce(xpu.range(2, 2), kernel))
    assert.same({ { x = -1, id = 9 }, { x = -1, id = 9 } }, points:totable())
  end)

  it("calls its structs what its prototype calls them #addresses", function()
    local Vec = xpu.struct({ { x = "f64" }, { y = "f32" } })
    local Body = xpu.struct({ { pos = Vec }, { id = "i32" } })
    local shift = xpu.cfunction({
      name = "shift", args = { "f64", { Body }, Vec }, returns = Vec,
      source = [[/* shift(by) */ Point shift(double by, const struct Body *body, Point p) {
        p.x += by * body->pos.x + body->id;
        return p;
      }]],
    })
    local own = xpu.cfunction({
      name = "own", args = { Vec }, returns = "f64",
      source = "typedef struct { double u; float v; } pair; double own(pair p) { return p.u * p.v; }",
    })
    local bodies = xpu.full(Body({ pos = { x = 2 }, id = 5 }), 3, Body)
    assert.equal(60, xpu.parallel_reduce(3, function(i) return own(shift(i, bodies[i], Vec({ x = 1, y = 2 }))) end))
    local misfit = xpu.cfunction({
      name = "misfit", args = { Body }, source = "struct small { char c; }; void misfit(struct small s) {}",
    })
    support.fails(function() xpu.parallel_for(1, function() misfit(bodies[1]) end) end, "another_size")
  end)

  it("reports C that does not compile, and stays usable", function()
    support.fails(function()
      local broken = xpu.cfunction({ name = "broken", args = {}, returns = "f64",
        source = "double broken(void) { return mistake; }" })
      xpu.parallel_reduce(1, function() return broken() end)
    end, "mistake")
    support.fails(function() xpu.cfunction({ name = "f", args = { "f65" }, source = "" }) end, "f65")
    assert.equal(3, xpu.parallel_reduce(2, function(i) return i end))
  end)

  it("reaches a library on the CPU", function()
    local bessel = xpu.cfunction({ name = "j0", args = { "f64" }, returns = "f64", include = { "math.h" },
      link = { "m" } })
    assert.near(0.7651976865579666, xpu.parallel_reduce({ 1, device = "cpu" }, function(i) return bessel(i) end), 1e-15)
  end)
end)
