-- A spec that only `make sanitize` runs, since it needs the allocators of scarcity.c.
local xpu = require("xpu")

local call_with_scarcity = package.loadlib(package.searchpath("xpu.core", package.cpath), "luaopen_scarcity")()

local fresh_kernels = 0

--- A function that has no plan yet, but the same machine code as the last.
local function fresh(body, ...)
  fresh_kernels = fresh_kernels + 1
  return load(("local a, t = ... return function(i) local _ = %d %s end"):format(fresh_kernels, body), "=kernel")(...)
end

local WORK = {
  ["making and copying arrays"] = function()
    local a = xpu.array({ { 1, 2 }, { 3, 4 } })
    a:copy_from(a:transpose())
    assert(a:astype("i32"):clone():totable()[1][2] == 3 and #tostring(a) > 0)
  end,
  ["using structs"] = function()
    local Point = xpu.struct({ { x = "f64" }, { near = { "i32", 2 } } })
    local points = xpu.zeros(2, Point):fill(Point(1, { 2, 3 }))
    points[1], points[2] = points[2], { x = 5 }
    assert(points[1].near[2] == 3 and points:field("x")[2] == 5)
  end,
  ["compiling and launching"] = function()
    local list = {}
    for k = 1, 300 do list[k] = 1 end
    assert(xpu.parallel_reduce(4, fresh("return { sum = a[i] + t[i] }", xpu.ones(4), list)).sum == 8)
  end,
  ["adding into shared bins"] = function()
    local bins = xpu.zeros(2)
    xpu.parallel_for(1e5, fresh("a[i % 2 + 1] = a[i % 2 + 1] + 1", bins))
    assert(bins[1] == 5e4)
  end,
  ["reporting a fault"] = function()
    local _, message = pcall(xpu.parallel_for, 5, fresh("a[i] = 1", xpu.zeros(4)))
    assert(message:find("index 5"), message)
  end,
  ["the array library"] = function()
    local a = xpu.array({ 3, 1, 2 })
    assert((2 * a + a):sum() == 18 and xpu.argsort(a)[1] == 2)
  end,
  ["wrapping a pointer"] = function() assert(xpu.wrap(xpu.ones(4):pointer(), 2, 2)[2][2] == 1) end,
  ["queueing"] = function()
    local a, b, queue = xpu.zeros(4), xpu.zeros(4), xpu.queue()
    xpu.parallel_for({ 4, queue = queue }, fresh("a[i] = i", a))
    b:copy_from(a, queue)
    a:free()
    queue:wait()
    assert(b[4] == 4)
  end,
}

describe("running out of memory", function()
  for name, work in pairs(WORK) do
    it("at each point of " .. name .. " is an error that leaves nothing broken", function()
      work()
      local errors = 0
      for first = 1, call_with_scarcity(0, 0, work) do
        for _, last in ipairs({ first, math.maxinteger }) do
          local _, message = call_with_scarcity(first, last, work)
          assert(not message or tostring(message):find("memory"), message)
          errors = errors + (message and 1 or 0)
          pcall(xpu.sync)
        end
        work()
      end
      assert.is_true(errors > 0)
    end)
  end
end)
