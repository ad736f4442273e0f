-- What is particular to OpenCL. The rest of the suite runs on it too.
local xpu = require("xpu")
local support = require("tests.support")

local fails = support.fails

describe("OpenCL #once", function()
  it("is declared as CL/cl.h declares it", function()
    local _, status = support.start({ "sh", "-c", "${CC:-cc} -E -x c -" }, { input = "#include <CL/cl.h>" })()
    if status ~= 0 then
      assert.is_nil(os.getenv("CI"))
      return pending("the OpenCL headers are not installed")
    end
    support.command({ "sh", "-c", "${CC:-cc} -Isrc -fsyntax-only tests/opencl_declarations.c" })
  end)

  it("is never the default device, and says when it has none", function()
    assert.not_equal("opencl", support.output("print(xpu.device().backend)", { env = { XPU_DEVICE = false } }))
    local empty <close> = support.temp_dir()
    support.matches(support.run('xpu.device("opencl")', { env = { OCL_ICD_VENDORS = empty.path } }),
      '"opencl" is not available: OpenCL has 0 usable devices')
  end)

  it("has no targets but its devices", function()
    fails(function() xpu.inspect({ 1, target = "opencl:gen9" }, function() end) end, 'unknown target "opencl:gen9"')
  end)
end)

describe("an OpenCL device #opencl", function()
  it("gives a C function rows and structs through XPU_GLOBAL, and local lists without", function()
    local Point = xpu.struct({ { x = "f64" }, { id = "i8" } }, { __name = "Point" })
    local move = xpu.cfunction({
      name = "move", args = { { Point }, "f32*", "f64*" }, returns = Point,
      source = [[Point move(XPU_GLOBAL Point *p, const XPU_GLOBAL float *row, double *list) {
        Point old = *p;
        p->x += row[1] * list[0]++;
        return old;
      }]],
    })
    for _, device in ipairs({ "opencl", "cpu" }) do
      local points = xpu.full(Point({ x = 1, id = 5 }), 2, Point, { device = device })
      local rows = xpu.array({ { 1, 2 }, { 3, 4 } }, "f32", { device = device })
      assert.equal(2 * (5 + 11.5), xpu.parallel_reduce(2, function(i)
        local list = { 10.5 }
        return move(points[i], rows[i], list).id + list[1]
      end))
      assert.same({ 22, 43 }, points:field("x"):totable())
    end
  end)

  it("refuses by name what it cannot express", function()
    local a = xpu.zeros(2, 2)
    local clear = xpu.cfunction({ name = "clear", args = { "f64*" }, source = "void clear(double *x) { *x = 0; }" })
    fails(function() xpu.parallel_for(2, function(i) clear(a[i]) end) end, "must mark each pointer .* XPU_GLOBAL")
    fails(function() xpu.parallel_teams(1, function(team) clear(team:shared(2)) end) end,
      "OpenCL cannot run .* shared array to a C function")
    fails(function() a:pointer() end, "an array on opencl:0 has no pointer")
    fails(function() xpu.wrap(xpu.zeros(1, { device = "cpu" }):pointer(), 1) end, "cannot wrap a pointer on opencl:0")
    local bessel = xpu.cfunction({ name = "j0", args = { "f64" }, returns = "f64", source = "", link = { "m" } })
    fails(function() xpu.parallel_reduce(1, function(i) return bessel(i) end) end, "cannot link the library 'm'")
  end)

  it("takes as many arrays as it says it can", function()
    local function total(count)
      local arrays, terms = {}, {}
      for k = 1, count do arrays[k], terms[k] = xpu.full(k, 1, "i64"), ("arrays[%d][i]"):format(k) end
      local source = ("return function(i, arrays) return %s end"):format(table.concat(terms, " + "))
      return xpu.parallel_reduce(1, load(source)(), arrays)
    end
    local refusal = fails(function() total(300) end, "it uses 300 arrays")
    local limit = tonumber(refusal:match("limit on this device is (%d+)"))
    assert.equal(limit * (limit + 1) // 2, total(limit))
  end)

  it("refuses a forked child, which would wait for ever", function()
    assert.equal("true", support.output([[
      xpu.zeros(1)
      print(require("tests.host").in_child(function()
        assert(select(2, pcall(xpu.zeros, 1000)):find("forked after OpenCL started"))
      end))]]))
  end)

  it("gets source that Clang takes as OpenCL C 1.2 for SPIR, with no 128-bit integers", function()
    if not support.installed("clang") then return pending("clang is not installed") end
    local a, counts = xpu.zeros(4, 4, "f32"), xpu.zeros(4, "u8")
    local function check(report)
      local code = support.command({ "clang", "-x", "cl", "-cl-std=CL1.2", "--target=spir64", "-O0", "-w", "-emit-llvm",
        "-S", "-o", "-", "-" }, { input = report.source })
      support.matches(code, "spir_kernel")
      assert.is_nil(code:find("i128"))
    end
    check(xpu.inspect(4, function(i)
      print(i * 3000000000 // 7, math.huge)
      xpu.atomic.add(counts, i % 3 + 1, 1)
      return math.sin(a[i][i]) + math.random()
    end))
    check(xpu.inspect(4, function(team, t)
      local tile = team:shared(4, "i32")
      a[t][1] = team:parallel_scan(4, tile, function(i) return i * t end)
    end))
  end)

  it("runs a team's loop after a check, and in a loop whose length differs by team", function()
    local sums, counts = xpu.zeros(2), xpu.zeros(2, "i64")
    xpu.parallel_teams(2, function(team, r)
      sums[r] = team:parallel_reduce(xpu.range(6, 1, -r), function(i) return i end)
      for _ = 1, r % 3 + 1 do
        team:parallel_for(5, function() counts[r] = counts[r] + 1 end)
      end
    end)
    assert.same({ { 21, 12 }, { 10, 15 } }, { sums:totable(), counts:totable() })
  end)

  it("runs teams in work-groups of many, as it would on a GPU", function()
    local output = support.command({ support.lua, "tests/busted.lua", "--output=TAP", "tests/teams_spec.lua" },
      { env = { XPU_OPENCL_AS_GPU = "1" }, seconds = 900 })
    support.matches(output, "^ok 1 ")
  end)

  it("divides work as it would for a GPU", function()
    assert.equal("", support.output([[
      local function follows(a, b) return a.last + 1 == b.first and { first = a.first, last = b.last } or a end
      for _, n in ipairs({ 1, 65, 257, 200003 }) do
        local a, b = xpu.zeros(n, "i64"), xpu.zeros(n, "i64")
        xpu.parallel_for(n, function(i) a[i] = a[i] + i end)
        assert(xpu.parallel_scan(n, b, function(i) return a[i] end) == n * (n + 1) // 2)
        assert(xpu.parallel_reduce(n, function(i) return b[i] == i * (i + 1) // 2 and 1 or 0 end) == n)
        local run = xpu.parallel_reduce({ n, op = follows, init = { first = 0, last = 0 } },
          function(i) return { first = i, last = i } end)
        assert(run.last == n)
      end
      assert(xpu.inspect(1, function() end).notes:find("work%-groups of 64"))]],
      { env = { XPU_OPENCL_AS_GPU = "1" } }))
  end)
end)
