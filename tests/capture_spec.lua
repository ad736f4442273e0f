-- What a kernel sees of the program round it: arguments, upvalues and globals, read afresh at each launch.
local xpu = require("xpu")
local oracle = require("tests.oracle")
local support = require("tests.support")

-- How many kernels `f` needs, whether or not the disk cache has them.
local function builds(f)
  local before = xpu.stats()
  f()
  local after = xpu.stats()
  return after.compiles + after.cache_hits - before.compiles - before.cache_hits
end

describe("capture", function()
  it("counts and compares ranges as the host does", function()
    local ranges = { xpu.range(1, 5), xpu.range(1, 5), xpu.range(9, 2, -3), xpu.range(9, 3, -3), xpu.range(3, 1) }
    local function code(i)
      local a, b = ranges[(i - 1) // 5 + 1], ranges[(i - 1) % 5 + 1]
      return #a + (a == b and 10 or 0) + (a == xpu.range(3, -i) and 100 or 0) + 1000 * #xpu.range(i, 20, 3)
    end
    local codes = xpu.zeros(25, "i64")
    xpu.parallel_for(25, function(i) codes[i] = code(i) end)
    for i = 1, 25 do assert.equal(code(i), codes[i]) end
  end)

  it("says of xpu's own objects what the host says", function()
    local methods = { __eq = function() return true end }
    local Any = xpu.struct({ { x = "f64" } }, methods)
    local range, any, plain = xpu.range(1, 4), Any(), xpu.zeros(1, xpu.struct({ { x = "f64" } }))
    oracle.agree(3, function(i, emit)
      emit(xpu.range(5, i).last); emit(xpu.range(2, i + 1, -2).last); emit(#xpu.range(math.maxinteger, -i))
      emit(range[i]); emit(range.other); emit(range == any); emit(any == range)
      emit(getmetatable(range) == "xpu.range"); emit(getmetatable(Any) == "xpu.type")
      emit(getmetatable(any) == methods); emit(getmetatable(plain[1]) == "xpu.struct")
    end)
  end)

  it("gives no answer about them that the host would not give #compiled", function()
    local Less = xpu.struct({ { x = "f64" } }, { __lt = function() return true end })
    local range, less, x = xpu.range(1, 4), Less(), xpu.ones(2)
    local keyed = { [range] = 1 }
    for pattern, kernel in pairs({
      ["range as a key"] = function() return keyed[range] end,
      ["can only go to print"] = function() return tostring(range) == "xpu.range(1, 4)" end,
      ["'pairs': expected a table, got a range"] = function() return pairs(range) ~= nil end,
      ["'rawlen'"] = function() return rawlen(x) end,
      ["#2 to 'rawequal'"] = function() return rawequal(1) end,
      ["attempt to compare"] = function() return less <= less end,
    }) do
      support.fails(function() xpu.parallel_reduce({ 1, op = "or" }, function() return not kernel() end) end, pattern)
    end
  end)

  it("gives no count for a range whose span wraps round #compiled", function()
    local wide = xpu.range(math.mininteger, 4, 4)
    support.fails(function() xpu.parallel_reduce(1, function() return #wide end) end, "cannot count a range")
  end)

  it("reads numbers afresh, with no new compilation", function()
    local scale, settings, list = 0, { nested = { shift = 0 } }, { 0.5 }
    local function run(k)
      local x = xpu.ones(k + 1)
      scale, settings.nested.shift = k, 100 * k
      for j = 1, k do list[j + 1] = j + 0.5 end
      local sum = xpu.parallel_reduce(#x, function(i, extra)
        return x[i] * scale + settings.nested.shift + list[i] + extra
      end, k)
      assert.equal((k + 1) * 102 * k + (k + 1) ^ 2 / 2, sum)
    end
    run(20)
    assert.equal(0, builds(function()
      for k = 21, 25 do run(k) end
    end))
  end)

  it("follows changes of type, string, presence and metatable", function()
    local p = { value = 3, mode = "double" }
    local function kernel()
      if p.off then return -1 end
      return (p.mode == "double" and 2 or 1) * p.value + (p.bonus or 0)
    end
    local function result() return xpu.parallel_reduce(1, kernel) end
    assert.equal("integer", math.type(result()))
    p.value = 0.25
    assert.equal(0.5, result())
    p.mode = "single"
    assert.equal(0.25, result())
    setmetatable(p, { __index = { bonus = 10 } })
    assert.equal(10.25, result())
    p.bonus = 20
    assert.equal(20.25, result())
    p.off = true
    assert.equal(-1, result())
    p.off = false
    assert.equal(20.25, result())
  end)

  it("runs the helper that is there now", function()
    local globals = { helper = function(x) return x + 1 end }
    local kernel = oracle.chunk("return function(i) return helper(i) * factor end", globals)()
    globals.factor = 1
    assert.equal(2, xpu.parallel_reduce(1, kernel))
    globals.helper, globals.factor = function(x) return x + 2 end, 10
    assert.equal(30, xpu.parallel_reduce(1, kernel))
    globals.helper = math.sqrt
    assert.equal(10, xpu.parallel_reduce(1, kernel))
  end)

  it("tells apart closures of one function, and the same closure twice", function()
    local function adder(n)
      return function(x) return x + n end
    end
    local function kernel(i, f, g) return f(i) * 100 + g(i) end
    local one, two = adder(1), adder(2)
    assert.same({ 202, 203, 302 },
      { xpu.parallel_reduce(1, kernel, one, one), xpu.parallel_reduce(1, kernel, one, two),
        xpu.parallel_reduce(1, kernel, two, one) })
  end)

  it("notices when two arrays or tables become one", function()
    local function kernel(i, a, b, s, t)
      a[i] = 1
      b[i] = 2
      return a[i] + (s == t and 10 or 0)
    end
    local x, y, t = xpu.zeros(1), xpu.zeros(1), {}
    assert.equal(1, xpu.parallel_reduce(1, kernel, x, y, t, {}))
    assert.equal(12, xpu.parallel_reduce(1, kernel, x, x, t, t))
    assert.equal(2, xpu.parallel_reduce(1, kernel, x, x:reshape(1), {}, t))
  end)

  it("ignores members that the kernel does not use, cycles included", function()
    local object = { gain = 3, file = io.stdout, task = coroutine.create(print), notes = ("x"):rep(1000) }
    object.self = object
    assert.equal(9, xpu.parallel_reduce(2, function(i) return i * object.self.self.gain end))
  end)

  it("indexes lists of anything at run time", function()
    local Point = xpu.struct({ { x = "f32" }, { id = "i16" } })
    local data = {
      ragged = { { 1.5 }, { 2.5, 3.5, 4.5 }, { 5.5, 6.5 } },
      records = { { mass = 1, kind = "a" }, { mass = 2, kind = "b", charge = -1 }, { mass = 3, kind = "a" } },
      arrays = { xpu.full(1, 2), xpu.full(2, 3), xpu.full(3, 4) },
      points = { Point({ x = 0.5 }), Point({ id = 2 }), Point({ x = 3, id = 3 }) },
      functions = { math.abs, function(x) return x * x end, function(x) return -x end },
      flags = { true, false, true },
      mixed = { 1, 2.5, 3 },
      from_zero = { [0] = 5, 6, 7 },
    }
    oracle.agree(3, function(i, emit)
      for _, value in ipairs(data.ragged[i]) do emit(value) end
      emit(data.records[i].mass); emit(data.records[i].kind == "a"); emit(data.records[i].charge)
      emit(#data.arrays[i]); emit(data.arrays[i][2]); emit(data.points[i].x); emit(data.points[i].id)
      emit(data.functions[i](-2.5)); emit(data.flags[i]); emit(data.mixed[i] + 0.5); emit(data.from_zero[i - 1])
    end)
  end)

  it("tells apart the elements of a list, and takes them as keys", function()
    local list = { {}, {}, {} }
    local weights = { [list[1]] = 10, [list[3]] = 30 }
    oracle.agree(3, function(i, emit) emit(list[i] == list[4 - i]) end)
    oracle.agree(3, function(i, emit) emit(weights[list[i]]) end)
  end)

  it("goes through the keys of tables in a list, though they differ", function()
    local reactions, rates = { { A = 1 }, { A = 2, B = 1 }, { C = 3 } }, { A = 0.5, B = 4.0, C = 0.25 }
    oracle.agree(3, function(i, emit)
      for name, order in pairs(reactions[i]) do emit(rates[name] * order) end
    end)
  end)

  it("notices when a list gains a far key", function()
    local mass = { 1.0, 4.0 }
    local function weigh(i, element) return mass[element] * i end
    assert.equal(4, xpu.parallel_reduce(1, weigh, 2))
    mass[26] = 55.8
    assert.equal(55.8, xpu.parallel_reduce(1, weigh, 26))
  end)

  it("takes long lists of arrays and of strings #once", function()
    local blocks, names = {}, {}
    for k = 1, 520 do blocks[k], names[k] = { cells = xpu.full(k, 1, "i64") }, "block " .. k end
    assert.same({ 260 * 521, 517 }, { xpu.parallel_reduce(520, function(k)
      return blocks[k].cells[1], names[k] == "block 517" and k or 0
    end) })
  end)

  it("passes lists and structs of any size", function()
    local function weigh(i, list) return list[i] * i end
    local function weigh_struct(i, value) return weigh(i, value.list) end
    for _, kibibytes in ipairs({ 1, 2, 4, 40 }) do
      for n = kibibytes * 128 - 1, kibibytes * 128 + 1 do
        local list, expected = {}, 0
        for k = 1, n do list[k], expected = n - k + 0.5, expected + (n - k + 0.5) * k end
        assert.equal(expected, xpu.parallel_reduce(n, weigh, list))
        if n % 128 == 1 then
          assert.equal(expected,
            xpu.parallel_reduce(n, weigh_struct, xpu.struct({ { list = { "f64", n } } })({ list = list })))
        end
      end
    end
  end)

  it("knows builtins by identity, whatever their names", function()
    local root, math = math.sqrt, { sqrt = function() return -1 end }
    assert.same({ 3, -1 }, { xpu.parallel_reduce(1, function() return root(9), math.sqrt(9) end) })
  end)

  it("loads a part of xpu that a kernel is the first to use", function()
    assert.equal("5.0", support.output("print(xpu.parallel_reduce(1, function() return xpu.vec(3, 4):norm() end))"))
  end)

  it("warns once about a function that keeps recompiling #compiled", function()
    local output = support.output([[
      warn("@on")
      for k = 1, 40 do xpu.parallel_reduce(1, function(_, label)
        return label == "x" and 1 or 2 end, "label" .. k)
      end]])
    assert.equal(1, select(2, output:gsub("compil[^\n]*", "")))
  end)
end)

describe("a kernel's source", function()
  it("may be loaded text, a stripped chunk, or share a line", function()
    local source = "local n = ... return function(i) return i * n end, function(i) return i + n end"
    for _, chunk in ipairs({ load(source), load(string.dump(load(source), true)) }) do
      local times, plus = chunk(10)
      assert.same({ 60, 36 }, { xpu.parallel_reduce(3, times), xpu.parallel_reduce(3, plus) })
    end
  end)

  it("may take the place in memory of one that was collected", function()
    for round = 1, 40 do
      local make = assert(load(("return function() return %d end"):format(round % 2)))
      assert.equal(round % 2 * 2, xpu.parallel_reduce(1, make()) + xpu.parallel_reduce(1, make()))
      collectgarbage()
    end
  end)

  it("may come from the standard input or the command line", function()
    local program = 'print(require("xpu").parallel_reduce(4, function(i) return i * i end))'
    assert.equal("30\n", support.command({ support.lua, "-" }, { input = program }))
    assert.equal("30\n", support.command({ support.lua, "-e", program }))
  end)
end)
