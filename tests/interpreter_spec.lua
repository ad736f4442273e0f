-- The "lua" device: debuggers work, and its race detector tells races from what the race rules allow.
local xpu = require("xpu")
local oracle = require("tests.oracle")
local support = require("tests.support")

-- `statement` runs on line 6, for i from 1 to 8.
local function program(statement)
  return oracle.chunk([[local function new(...) return xpu.zeros(8, ...) end
    local on, Body = { device = "lua" }, xpu.struct({ { x = "f64" }, { v = { "f64", 2 } } })
    local x, y, k, bytes, z = xpu.linspace(1, 8, 8, on), new(on), new("i64", on), new("u8", on), new("c128", on)
    local grid, bodies, body, flags = new(3, on), new(Body, on), Body({}), new("bool", on)
    local result = xpu.parallel_reduce({ 8, independent = true }, function(i)
    ]] .. statement .. [[

    end)
    return { x = x, y = y, k = k, bytes = bytes, z = z, grid = grid, bodies = bodies, flags = flags,
      result = result }]])
end

describe("the race detector #once", function()
  for _, case in ipairs({
    { "if i > 1 then y[i] = y[i - 1] end", "y%[2%]: iteration 3 reads it and iteration 2 writes it" },
    { "y[i] = (y[i] + 2) / (y[1] + 3)", "y%[1%]: iteration %d writes it and iteration %d reads it" },
    { "if i < 8 then y[i] = y[i + 1] end", "y%[2%]: iteration 2 writes it and iteration 1 reads it" },
    { "if i > 1 then x[i] = x[i] + x[i - 1] end", "x%[2%]" },
    { "y[1] = x[i]; k[i] = y[1]", "y%[1%]" },
    { "x[1] = x[1] * 2", "x%[1%]" },
    { "y[1] = 0.5 * y[1] + i", "y%[1%]" },
    { "y[1] = i - y[1]", "y%[1%]" },
    { "k[1] = k[1] + 1; y[k[1]] = i", "k%[1%]" },
    { "k[1] = k[1] + 1; return k[1]", "k%[1%]" },
    { "if k[1] < 4 then k[1] = k[1] + 1 end", "k%[1%]" },
    { "if i % 2 == 0 then y[1] = y[1] + 1 else y[1] = math.max(y[1], 3) end", "y%[1%]" },
    { "if x[i] > y[1] then y[1], k[1] = x[i], i end", "y%[1%]" },
    { "if not flags[1] then flags[1] = true; y[i] = 1 end", "flags%[1%]" },
    { "xpu.atomic.add(k, 1, 1); y[i] = k[1]", "k%[1%]" },
    { "if i == 8 then k[1] = 0 else xpu.atomic.add(k, 1, 1) end", "k%[1%]" },
    { "grid[i] = grid[i % 8 + 1]", "grid%[2%]%[1%]" },
    { "bodies[i].v[2] = bodies[9 - i].v[2] + 1", "bodies%[4%]%.v%[2%]" },
    { "y[i] = y:slice(xpu.range(8, 1, -1))[i]", "y%[4%]" },
  }) do
    it("reports `" .. case[1] .. "`", function()
      support.fails(program(case[1]), "^kernel.lua:6: race on " .. case[2], "iteration %d.*iteration %d")
    end)
  end

  for _, case in ipairs({
    { "x[i] = x[i] * 2; x[i] = x[i] + 1", "x", 17, 8 },
    { "y[1] = i", "y", 8 },
    { "y[1] = y[1] + x[i] / 4", "y", 9 },
    { "local function less(a, b) return a - b end; for _ = 1, 2 do y[1] = less(y[1], i) end", "y", -72 },
    { "y[1] = math.min(-x[i], y[1])", "y", -8 },
    { "if x[9 - i] > y[1] then y[1] = x[9 - i] end", "y", 8 },
    { "k[1] = k[1] | 1 << i; k[2] = k[2] ~ i; k[3] = k[3] & i", "k", 510 },
    { "k[1] = k[1] + 2.0", "k", 16 },
    { "bytes[1] = bytes[1] + 31", "bytes", 248 },
    { "flags[1] = flags[1] or i == 3", "flags", true },
    { "z[1] = z[1] + xpu.complex(1, i)", "z", xpu.complex(8, 36) },
    { "y[1] = y[1] + 1; x[i] = x[i] * 3; y[xpu.atomic.add(k, 1, 1) // 8 + 2] = 1", "x", 24, 8 },
    { "bodies[i].x = bodies[9 - i].v[1] + 1; y[i] = bodies[i].x", "y", 1 },
    { "local bin = math.random(1); k[bin] = k[bin] + math.random(3, 3)", "k", 24 },
  }) do
    it("allows `" .. case[1] .. "`", function() assert.equal(case[3], program(case[1])()[case[2]][case[4] or 1]) end)
  end

  it("refuses an assignment to a captured struct", function()
    support.fails(program("body.v[1] = i"), "^kernel.lua:6: .*'body%.v%[1%]'.*parallel_reduce")
  end)

  it("undoes the assignments that it refuses", function()
    local total, list = 0, { 1 }
    support.fails(function()
      xpu.parallel_for({ 3, device = "lua" }, function(i) total, list[i + 1] = total + i, i end)
    end, "'total'")
    assert.same({ 0, { 1 } }, { total, list })
  end)

  it("calls a C function once, though it repeats iterations", function()
    local bump = xpu.cfunction({ name = "bump", args = { "f64*" }, source = "void bump(double *x) { ++*x; }" })
    local rows, count = xpu.zeros(3, 1, { device = "lua" }), xpu.zeros(1, { device = "lua" })
    xpu.parallel_for({ 3, device = "lua" }, function(i)
      count[1] = count[1] + 1
      bump(rows[i])
    end)
    assert.same({ { { 1 }, { 1 }, { 1 } }, 3 }, { rows:totable(), count[1] })
  end)

  it("prints once, though it repeats iterations", function()
    assert.equal("1\n-2\n-", support.output([[local h = xpu.zeros(1)
      xpu.parallel_for(2, function(i)
        h[1] = h[1] + 1; print(i); io.write("-")
      end)]], { env = { XPU_DEVICE = "lua" } }))
  end)
end)

describe("the lua device #once", function()
  it("lets a debugger's hook see each iteration once, with its variables", function()
    local count, seen = xpu.zeros(1, { device = "lua" }), {}
    local function kernel(i)
      local square = i * i
      count[1] = count[1] + square
    end
    local breakpoint = debug.getinfo(kernel, "S").linedefined + 2
    debug.sethook(function(_, line)
      if line == breakpoint and debug.getinfo(2, "f").func == kernel then
        seen[#seen + 1] = select(2, debug.getlocal(2, 2))
      end
    end, "l")
    xpu.parallel_for({ 3, trap_nan = true }, kernel)
    xpu.parallel_for(2, kernel)
    debug.sethook()
    assert.same({ 1, 4, 9, 1, 4 }, seen)
  end)

  it("says once that it has no single precision", function()
    local output = support.output([[for _ = 1, 2 do
      xpu.parallel_for({ 1, device = "lua", precision = "f32" }, function() end)
    end]])
    assert.equal(1, select(2, output:gsub(':2: the "lua" device computes in double precision', "")))
  end)

  it("leaves math.random and the host's indexing as they were, after an error too", function()
    local random, a = math.random, xpu.zeros(2, { device = "lua" })
    local alias = random
    support.fails(function() xpu.parallel_for(3, function(i) a[i] = math.random() + alias() end) end, "index 3")
    assert.is_true(math.random == random and alias == random and a[3] == nil)
  end)

  it("lets a part of xpu load during a kernel that can reach the list of modules #once", function()
    assert.equal("3.0", support.output([[
      local half = xpu.cfunction({ name = "half", args = { "f64" }, returns = "f64",
        source = "double half(double x) { return x / 2; }" })
      local settings = { modules = package.loaded, half = half }
      print(xpu.parallel_reduce({ 3, device = "lua" }, function(i) return settings.half(i) end))]]))
  end)

  it("refuses launches and work on whole arrays inside a kernel", function()
    support.fails(program("xpu.parallel_for({ 1, device = 'lua' }, function() end)"), "^kernel.lua:6: .*launch")
    support.fails(program("grid[i]:fill(0)"), "^kernel.lua:6: .*fill")
    support.fails(program("grid[i]:copy_from(grid[1])"), "^kernel.lua:6: .*copy_from")
    support.fails(program("xpu.zeros(3)"), "^kernel.lua:6: .*array")
  end)
end)
