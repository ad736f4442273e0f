local xpu = require("xpu")
local support = require("tests.support")
local fails = support.fails

local Vec = xpu.struct({ { x = "f64" }, { y = "f64" }, { z = "f64" } })
local Body = xpu.struct({ { pos = Vec }, { id = "i32" }, { tags = { "u8", 4 } }, { trail = { Vec, 2 } } })

local function plain(value) return xpu.full(value, 1):totable()[1] end

describe("struct layout #once", function()
  it("is the C compiler's", function()
    local c_names = { f64 = "double", f32 = "float", i64 = "int64_t", i32 = "int32_t", i16 = "int16_t", i8 = "int8_t",
      u32 = "uint32_t", u16 = "uint16_t", u8 = "uint8_t", bool = "_Bool", c128 = "double _Complex",
      c64 = "float _Complex" }
    local types = { "f64", "f32", "i64", "i32", "i16", "i8", "u32", "u16", "u8", "bool", "c128", "c64" }
    local source = { "#include <stddef.h>", "#include <stdint.h>" }
    local function expect(expression, value)
      table.insert(source, ('_Static_assert(%s == %d, "xpu says %d");'):format(expression, value, value))
    end

    math.randomseed(1)
    for number = 1, 200 do
      local fields, members, name = {}, {}, "struct s" .. number
      for k = 1, math.random(6) do
        local element = types[math.random(math.random(2) == 1 and 12 or math.min(#types, 30))]
        local field, declarator = { element }, "f" .. k
        for _ = 1, math.random(-2, 2) do
          table.insert(field, math.random(3))
          declarator = ("%s[%d]"):format(declarator, field[#field])
        end
        fields[k] = { ["f" .. k] = #field > 1 and field or element }
        members[k] = ("%s %s;"):format(c_names[element], declarator)
      end
      local Struct = xpu.struct(fields)
      table.insert(source, ("%s { %s };"):format(name, table.concat(members, " ")))
      expect(("sizeof(%s)"):format(name), Struct.size)
      expect(("_Alignof(%s)"):format(name), Struct.alignment)
      for k = 1, #fields do
        expect(("offsetof(%s, f%d)"):format(name, k), Struct:offset("f" .. k))
      end
      table.insert(types, Struct)
      c_names[Struct] = name
    end

    local folder <close> = support.temp_dir()
    support.write(folder.path .. "/layout.c", table.concat(source, "\n"))
    support.command({ "sh", "-c", '${CC:-cc} -fsyntax-only "$0"', folder.path .. "/layout.c" })
  end)

  it("refuses bad definitions", function()
    for pattern, fields in pairs({
      ["takes a list of fields"] = { x = "f64" },
      ["list of fields"] = { { x = "f64" }, y = "f64" },
      ["field 1 of a struct must be a table with one name"] = { { x = "f64", y = "f64" } },
      ["field 2 of a struct"] = { { x = "f64" }, { "y", "f64" } },
      ["field 3 of a struct"] = { { x = "f64" }, { y = "f64" }, {} },
      ['two fields named "x"'] = { { x = "f64" }, { x = "i8" } },
      ['unknown element type "double"'] = { { x = "double" } },
      ["zero byte"] = { { ["x\0y"] = "f64" } },
      ["{type, length}"] = { { x = { "u8" } } },
      ["at least 1"] = { { x = { "u8", 0 } } },
      ["at most %d+ bytes"] = { { x = { "f64", 1 << 61 } } },
      ["holds at most"] = { { x = { "u8", 1 << 30 } }, { y = "u8" } },
      ["at most 8 dimensions"] = { { x = { { "u8", 1, 1, 1, 1, 1 }, 1, 1, 1, 1 } } },
    }) do
      fails(function() xpu.struct(fields) end, "struct_spec.lua:%d+: ", pattern)
    end
    fails(function()
      local Nested = Vec
      for _ = 1, 40 do
        Nested = xpu.struct({ { inner = Nested } })
      end
    end, "nest at most 32 deep")
    fails(function() Vec:offset("w") end, 'has no field "w"')
  end)
end)

describe("struct values #once", function()
  it("are made by name or by position, and the rest is zero", function()
    local zero = { x = 0, y = 0, z = 0 }
    assert.same({ id = 7, pos = { x = 1, y = 0, z = 0 }, tags = { 0, 0, 0, 0 }, trail = { zero, zero } },
      plain(Body({ id = 7, pos = { x = 1 } })))
    for _, value in ipairs({ Vec(1, 2), Vec({ 1, 2 }), Vec({ 1, y = 2 }), Vec(Vec(1, 2, 0)) }) do
      assert.same({ x = 1, y = 2, z = 0 }, plain(value))
    end
    assert.same(zero, plain(Vec()))
    assert.equal(3, Body(Vec(3)).pos.x)
  end)

  it("refuse what they cannot hold", function()
    local b = Body()
    fails(function() return Body({ mass = 1 }) end, 'struct {pos, id, tags, trail} has no field "mass"')
    fails(function() return Body({ id = 2.5 }) end, "cannot store 2.5", "field 'id'")
    fails(function() return Body({ tags = { 1, 2, 3, 4, 5 } }) end, "list of 4 values", "field 'tags'")
    fails(function() return Body({ pos = b }) end, "cannot convert", "field 'pos'")
    fails(function() return Vec(1, 2, 3, 4) end, "3 fields, but got 4")
    fails(function() return Vec({ 1, 2, 3, 4 }) end, "position 4")
    fails(function() return Vec({ 1, x = 2 }) end, "both by name and by position")
    fails(function() return b.mass end, "struct_spec.lua:%d+: ", 'no field "mass"')
    fails(function() b.mass = 1 end, 'no field "mass"')
    fails(function() b.tags[5] = 1 end, "index 5 is outside the fixed array %(1%.%.4%)")
    fails(function() return b + b end, "no metamethod '__add'")
  end)

  it("give references to their parts, which keep them alive", function()
    local b = Body()
    local point = b.trail[2]
    point.y, b.tags[4] = 5, 9
    assert.same({ 5, 9, 4 }, { b.trail[2].y, b.tags[4], #b.tags })
    assert.is_nil(b.tags[5])
    assert.equal(point, b.trail[2])
    point = Body(b).trail[2]
    collectgarbage()
    assert.are_not.equal(point, b.trail[2])
    assert.equal(5, point.y)
  end)

  it("can be iterated and printed", function()
    local Pair = xpu.struct({ { on = "bool" }, { grid = { "i8", 2, 2 } } })
    local pair, keys = Pair(false, { { 1, 2 }, { 3, 4 } }), {}
    for key in pairs(pair) do
      table.insert(keys, key)
    end
    assert.same({ "on", "grid" }, keys)
    assert.equal("{on = false, grid = {{1, 2}, {3, 4}}}", tostring(pair))
    assert.equal("Point", tostring(xpu.struct({ { x = "f32" } }, { __name = "Point" })))
  end)

  it("use methods and metamethods, also those added later or inherited", function()
    local methods = setmetatable({}, { __index = { double = function(self) return 2 * self.n end } })
    local Count = xpu.struct({ { n = "i64" } }, methods)
    local one, two = Count(1), Count(2)
    function methods.__add(a, b) return Count(a.n + b.n) end
    function methods.__mul(k, a) return Count(k * a.n) end
    function methods.__unm(a) return Count(-a.n) end
    function methods.__eq(a, b) return a.n == b.n end
    function methods.__lt(a, b) return a.n < b.n end
    function methods.__len(a) return a.n end
    function methods.__call(a, k) return coroutine.yield(a.n + k), k end
    function methods.__tostring(a) return "#" .. a.n end
    function methods.__index(_, key) return key .. "?" end
    function methods.__newindex(a, _, value) a.n = value end
    assert.equal("#-7", tostring(-(one + 3 * two)))
    assert.same({ true, false, true }, { one == Count(1), one == two, one < two })
    assert.same({ 2, 4, "why?" }, { #two, two:double(), two.why })
    local call = coroutine.wrap(function() return two(5) end)
    assert.equal(7, call())
    assert.same({ "back", 5 }, { call("back") })
    one.alias = 8
    assert.equal(8, one.n)
    assert.equal(methods, getmetatable(one))
    assert.equal("right", Vec() + setmetatable({}, { __add = function() return "right" end }))
  end)
end)

describe("arrays of structs", function()
  it("round-trip a padded struct, alone and as an element", function()
    local Inner = xpu.struct({ { f = "f32" }, { c = "i8" } })
    local Mixed = xpu.struct({ { a = "i8" }, { b = "f64" }, { c = "i16" }, { d = Inner }, { e = "i64" } })
    local fields = { a = -3, b = 0.1, c = -300, d = { f = 1.5, c = 7 }, e = math.mininteger + 1 }
    local array = xpu.zeros(3, Mixed)
    array[2] = Mixed(fields)
    assert.same({ 40, 20, 32 }, { Mixed.size, Mixed:offset("d"), Mixed:offset("e") })
    assert.same({ plain(Mixed()), fields, plain(Mixed()) }, array:clone():to("cpu"):totable())
    assert.equal(Mixed, array.type)
  end)

  it("give references, and copy on assignment and construction", function()
    local bodies, b = xpu.zeros(3, Body), Body({ id = 7 })
    local first = bodies[1]
    bodies[1].pos.x, bodies[2], bodies[3] = 2, b, { tags = { 1, 2, 3, 4 } }
    local copy = Body(first)
    b.id, first.pos.x = 8, 3
    fails(function() bodies[2] = { id = 1, pos = { x = "one" } } end, "cannot store")
    assert.same({ 3, 2, 7, 4 }, { bodies[1].pos.x, copy.pos.x, bodies[2].id, bodies[3].tags[4] })
  end)

  it("find their shape in nested tables", function()
    for _, case in ipairs({
      { { 2 }, Vec, { { 1, 2, 3 }, { x = 4 } } },
      { { 1, 2 }, Vec, { { { 1, 2, 3 }, { 4, 5, 6 } } } },
      { { 1, 2 }, Vec, { { Vec(), {} } } },
      { { 1 }, Body, { { { x = 1 }, 7 } } },
      { { 1 }, Body, { { Vec(), 7 } } },
      { { 1, 2 }, Body, { { { id = 1 }, { id = 2 } } } },
      { { 2, 2 }, "c64", { { 1, 2 }, { 3, { re = 4 } } } },
    }) do
      assert.same(case[1], xpu.array(case[3], case[2]).shape)
    end
    assert.equal(Vec, xpu.array({ Vec(), Vec() }).type)
    fails(function() xpu.array({ { w = 1 } }, Vec) end, 'no field "w"')
  end)

  it("have views of fields", function()
    local bodies = xpu.full(Body({ id = 1 }), 2)
    bodies:field("id")[2] = 5
    bodies:field("trail"):field("z"):fill(3)
    bodies:field("tags"):copy_from(xpu.array({ { 1, 2, 3, 4 }, { 5, 6, 7, 8 } }, "u8"))
    assert.same({ 1, 5 }, bodies:field("id"):totable())
    assert.same({ 0, 3, 7 }, { bodies[2].trail[2].y, bodies[2].trail[2].z, bodies[2].tags[3] })
    fails(function() bodies:field("mass") end, 'no field "mass"')
    fails(function() bodies:field("id"):field("x") end, 'i32 has no field "x"')
    fails(function() bodies:astype("f64") end, "cannot convert")
  end)

  it("swap elements and fields as tables would", function()
    local function shuffle(a, b)
      a[1], a[2] = a[2], a[1]
      a[1].pos, a[1].id, a[3].pos, a[3].id = a[3].pos, a[3].id, a[1].pos, a[1].id
      a[2].tags, b.tags = b.tags, a[2].tags
      b.trail[1], b.trail[2], b.pos = b.pos, b.trail[1], b.trail[2]
      a[1].trail[1], a[1].pos = a[1].pos, { x = -1, y = -2, z = -3 }
      b.trail[2], a[3] = a[3].pos, plain(Body())
    end
    local function sample(k)
      return Body({ k, k + 1 }, k, { k, 0, 0, k }, { { 10 * k }, { 100 * k } })
    end
    local a, b = xpu.array({ sample(1), sample(2), sample(3) }), sample(4)
    local plain_a, plain_b = a:totable(), plain(b)
    shuffle(a, b)
    shuffle(plain_a, plain_b)
    assert.same({ plain_a, plain_b }, { a:totable(), plain(b) })
  end)
end)

describe("complex arrays", function()
  it("give immutable copies in double precision", function()
    local a = xpu.array({ xpu.complex(1, 2), 3 }, "c64")
    local z = a[1]
    a[1] = z * z
    assert.equal(xpu.complex(1, 2), z)
    assert.same({ "c64", -3, 4, 3, 0 }, { a.type, a[1].re, a[1].im, a[2].re, a[2].im })
    fails(function() a[1].re = 5 end, "cannot be changed")
  end)

  it("convert from real arrays and have views of their parts", function()
    local a = xpu.array({ 1, 2 }, "i8"):astype("c64"):astype("c128")
    a:field("im")[2] = 7
    assert.equal("{1.0+0.0i, 2.0+7.0i}", tostring(a):match("{.*}"))
    fails(function() a:astype("f64") end, 'cannot convert "c128" to "f64"')
  end)

  it("load their methods when they are first named #once", function()
    assert.equal("nil\t1.0", support.output('print(package.loaded["xpu.complex"], xpu.ones(1, "c64")[1]:abs())'))
  end)
end)
