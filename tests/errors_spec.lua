-- Faults and refusals name the file, the line and the cause, and leave xpu usable.
local xpu = require("xpu")
local oracle = require("tests.oracle")
local support = require("tests.support")

local function fails(source, ...) return support.fails(oracle.chunk(source), ...) end

-- `statement` runs on line 4, for i from 1 to 100.
local function kernel(statement)
  return [[local u, bytes, k, grid = xpu.zeros(100), xpu.zeros(100, "u8"), xpu.zeros(100, "i64"), xpu.zeros(100, 3)
    local list, record, total = { 1, 2, 3 }, { x = 1 }, 0
    xpu.parallel_for(100, function(i)
    ]] .. statement .. "\nend)"
end

describe("a fault in a kernel", function()
  it("names the line, the array, its bounds and the lowest iteration", function()
    assert.equal("kernel.lua:3: index 101 is outside 'u' (1..100) in iteration (100, 7)", fails([[
      local u, v = xpu.zeros(100), xpu.zeros(200, 9)
      xpu.parallel_for({ 200, xpu.range(7, 9) }, function(i, j)
        v[i][j] = u[i + 1]
      end)]]))
    assert.equal(6, xpu.parallel_reduce(3, function(i) return i end))
  end)

  for _, case in ipairs({
    { "u[i + 1] = 1", 100, "index 101 is outside 'u' %(1..100%)" },
    { "u[i] = grid[i][i // 10 + 1]", 30, "index 4 is outside 'grid.*%(1..3%)" },
    { "u[i] = grid[i][i * (1 << 61) + 1]", 1, "is outside 'grid" },
    { "u[i] = grid[(i + 1) / 2][1]", 2, "1%.5" },
    { "k[i] = 1 // (i - 40)", 40, "attempt to" },
    { "k[i] = 1 % (i - 40)", 40, "attempt to perform 'n%%+0'" },
    { "k[i] = (i + 2) / 3 | 1", 2, "integer representation" },
    { "k[i] = (i + 1) / 2", 2, "1%.5.*i64" },
    { "bytes[i] = i * 10", 26, "260.*u8" },
    { "for _ = 1, 2, i - 5 do end", 5, "step is zero" },
    { "if i % 17 == 0 then error('100% \"wrong\"') end", 17, '100%% "wrong"' },
    { "assert(i < 64, 'too far')", 64, "too far" },
    { "assert(i < 6, ('%-4d|%6.2f|%#x|%s'):format(i, i / 7, 255, i > 0))", 6, "6   |  0%.86|0xff|true in" },
    { "local function need(ok, text) assert(ok, text) end; need(i < 8, 'at ' .. tostring(i / 2))", 8, "at 4%.0 in" },
    { "if i > 8 then error(table.concat({ i, -i, i / 2, 2 * i, i * i }, ' ')) end", 9, "9 %-9 4%.5 18 81 in" },
    { "print(('%d'):format(i + 0.5))", 1, "integer" },
    { "print(table.concat({ i, setmetatable({}, { __concat = function() return 'x' end }) }))", 1, "concat" },
    { "assert(i ~= 3 and i)", 3, "assertion failed" },
    { "local x = i < 9 and i or nil; u[i] = x + 1", 9, "arithmetic on a nil value" },
    { "local t = i < 9 and record or nil; u[i] = t.x", 9, "index a nil value" },
    { "u[i] = math.random(5 - i)", 6, "interval is empty" },
    { "u[i] = (xpu.vec(1, 2) + (i < 4 and 1 or xpu.vec(1, 2, 3))).x", 4, "different dimensions" },
  }) do
    it("is found in `" .. case[1] .. "`", function()
      fails(kernel(case[1]), "^kernel.lua:4: ", case[3], "in iteration " .. case[2] .. "%f[%D]")
    end)
  end

  it("shows the chain of helpers", function()
    fails([[local a = xpu.zeros(5)
      local function inner(row, at) return row[at] + 1 end
      local function outer(at) return inner(a, at) + 1 end
      xpu.parallel_reduce(9, function(i) return outer(i) + 1 end)]],
      "^kernel.lua:2: index 6 is outside", "inner.*kernel.lua:3", "outer.*kernel.lua:4")
  end)

  it("ends its iteration, even in a loop that would never end", function()
    fails(kernel("local at = i; while u[at] == 0 do at = at + 1 end"), "index 101", "in iteration 1%f[%D]")
  end)

  it("carries the launch's name", function()
    fails([[xpu.parallel_for({ 3, name = "warm up" }, function() error("cold") end)]], "cold", "warm up")
  end)

  it("is raised where Lua would go on with nil or a float #compiled", function()
    fails(kernel("if list[i] then u[i] = 1 end"), "^kernel.lua:4: index 4 is outside 'list' %(1..3%)")
    fails(kernel("u[i] = math.floor(1e18 * i)"), "^kernel.lua:4: ", "integer", "iteration 10%f[%D]")
    fails(kernel("u[i] = math.modf(1e18 * i) * 0"), "^kernel.lua:4: math.modf", "iteration 10%f[%D]")
    fails(kernel("u[i] = (i > 50 and (1 << 53) + i or 0.5) - (1 << 53)"), "^kernel.lua:4: ", "iteration 51%f[%D]")
  end)
end)

describe("a mistake in a kernel", function()
  for _, case in ipairs({
    { "u[i] = record.y + 1", "nil value .*y'" },
    { "u[i] = undefined(i)", "nil value .*'undefined'" },
    { "u[i] = record < 1 and 1 or 0", "compare" },
    { "u[i] = true", "f64" },
    { "u[i] = math.sin(record)", "sin" },
    { "total = total + u[i] + 1", "'total'.*parallel_reduce" },
    { "scratch = i", "'scratch'.*parallel_reduce" },
    { "record.x = i + 1", "record" },
    { "list[i] = 0", "list" },
    { "u[i] = u[101 - i] + i", "independent" },
  }) do
    it("is reported in `" .. case[1] .. "`", function() fails(kernel(case[1]), "^kernel.lua:4: ", case[2]) end)
  end

  it("does not matter on a path that is never taken", function()
    assert.has_no.errors(oracle.chunk(kernel("if record.debug then io.write(record.debug.level .. '') end")))
    assert.has_no.errors(oracle.chunk(kernel("if u[i] > 0 then u[i] = record.y + 1 end")))
  end)

  for _, case in ipairs({
    { "local function f(n) return n < 2 and 1 or n * f(n - 1) end; k[i] = f(i)", "recurs" },
    { "u[i] = #('at ' .. i)", "string" },
    { "u[i] = record['x' .. i]", "string" },
    { "u[i] = tostring(i) == '7' and 1 or 0", "string" },
    { "local s = ''; for j = 1, i do s = s .. j end; print(s)", "string" },
    { "print(('%q'):format(i))", "%%q" },
    { "local t = {}; while #t < k[i] + i do t[#t + 1] = 1 end; u[i] = #t", "table" },
    { "u[i] = os.time()", "time" },
    { "u[i] = xpu.zeros(3)[1]", "zeros" },
  }) do
    it("is refused in `" .. case[1] .. "` #compiled", function() fails(kernel(case[1]), "^kernel.lua:4: ", case[2]) end)
  end
end)

describe("a launch", function()
  it("rejects bad arguments at the caller's line", function()
    fails("xpu.parallel_for(2.5, function() end)", "^kernel.lua:1: ", "2%.5")
    fails("xpu.parallel_for({ 2, indepedent = true }, function() end)", "^kernel.lua:1: ", "indepedent")
    fails("xpu.parallel_for(2)", "^kernel.lua:1: ", "function")
    fails("local a = xpu.zeros(2); a:free(); xpu.parallel_for(2, function(i) a[i] = 1 end)", "^kernel.lua:1: ", "freed")
  end)
end)
