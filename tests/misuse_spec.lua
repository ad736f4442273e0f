local support = require("tests.support")

describe("a program that misuses xpu #once", function()
  it("gets Lua errors, and can go on", function()
    support.matches(support.command({ support.lua, "tests/misuse.lua", 1, 2 }, { seconds = 600 }), "functions survived")
  end)

  it("is refused a walk through captured tables that refer to one another", function()
    support.matches(support.output([[
      local node = { x = 1, near = {} }
      for k = 1, 200 do node.near[k] = node end
      print(pcall(xpu.inspect, 4, function(i) return node.near[i].near[i].near[i].near[i].x end))]]),
      "'node%.near%[%]%.near%[%]%.near' leads to more than 2097152 tables")
  end)

  it("may compile ever new functions beside a large heap, which the collector seldom passes over #no_asan", function()
    local growth = support.output([[
      local function megabytes() return io.open("/proc/self/status"):read("a"):match("VmRSS:%s*(%d+)") // 1024 end
      local ballast = ("x"):rep(1 << 24)
      collectgarbage("generational")
      collectgarbage()
      local function launch(from, to)
        for k = from, to do xpu.parallel_reduce(1, load("local _ = " .. k .. " return 1", "=kernel")) end
      end
      launch(1, 2000)
      local before = megabytes()
      launch(2001, 5000)
      print(megabytes() - before, #ballast)]])
    assert.is_true(tonumber(growth:match("%S+")) < 40, growth)
  end)

  it("may drop a launch's arrays and options while it is under way", function()
    assert.equal("true", support.output([[
      local held, options = { a = xpu.zeros(4) }, { 4, name = ("n"):rep(100) }
      local seen, random = setmetatable({ held.a }, { __mode = "v" }), xpu.random
      local alive
      function math.random() -- a launch calls it for the key of its random numbers
        held.a, options.name = nil, nil
        collectgarbage()
        collectgarbage()
        alive = seen[1] ~= nil
        return 1
      end
      xpu.parallel_for(options, function(i) held.a[i] = random() end)
      print(alive)]]))
  end)
end)
