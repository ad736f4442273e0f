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
