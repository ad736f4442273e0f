local support = require("tests.support")

describe("a program that misuses xpu #once", function()
  it("gets Lua errors, and can go on", function()
    local folder <close> = support.temp_dir()
    local words = { support.lua, require("lfs").currentdir() .. "/tests/misuse.lua", 1, 2 }
    support.matches(support.command(words, { seconds = 600, directory = folder.path }), "functions survived")
  end)

  it("may walk through captured tables that refer to one another, however many ways there are", function()
    assert.equal("4", support.output([[
      local node = { x = 1, near = {} }
      for k = 1, 200 do node.near[k] = node end
      print(xpu.parallel_reduce(4, function(i) return node.near[i].near[i].near[i].near[i].x end))]]))
  end)

  it("is refused millions of tables in lists of lists #once", function()
    support.matches(support.output([[
      local rows, cell = {}, { x = 1 }
      for r = 1, 1100 do rows[r] = {} for c = 1, 2000 do rows[r][c] = cell end end
      print(pcall(xpu.inspect, 4, function(i) return rows[i][i].x end))]]), "leads to more than 2097152 tables")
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

  it("may bring back a queue whose own finalizer then runs in the middle of a call", function()
    assert.equal("", support.output([[
      local a, b = xpu.zeros(4), xpu.zeros(4)
      local function store(i) a[i] = i end
      local uses = {
        function(queue) queue:record() end,
        function(queue) b:copy_from(a, queue) end,
        function(queue, range) range.queue = queue xpu.parallel_for(range, store) end,
      }
      for _, use in ipairs(uses) do
        use(xpu.queue(), { 4 })
        collectgarbage("incremental", 100, 100, 1)
        local range, queue = { 4, queue = false }, nil
        local holder = { xpu.queue() }
        for _ = 1, 500 do holder[#holder + 1] = setmetatable({}, { __gc = type }) end -- these come between
        holder = not setmetatable(holder, { __gc = function(self) queue = self[1] end })
        repeat collectgarbage("step") until queue
        local done, message
        repeat done, message = pcall(use, queue, range) xpu.sync() until not done
        assert(message:find("expected a queue, but got one that was collected"), message)
      end]]))
  end)

  it("may let an interpreted launch end a coroutine with an error", function()
    assert.equal("false\ttrue\t1.0", support.output([[
      local a, random = xpu.zeros(4), math.random
      local function launch() xpu.parallel_for({ 5, device = "lua" }, function(i) a[i] = math.random() end) end
      print(coroutine.resume(coroutine.create(launch)), math.random == random, xpu.ones(1)[1])]]))
  end)

  it("may use arrays in a finalizer that interrupts an interpreted kernel", function()
    assert.equal("4.0\t8.0", support.output([[
      warn("@on")
      collectgarbage("stop")
      local a, log = xpu.zeros(4), xpu.zeros(2)
      local function note()
        log[1] = log[1] + xpu.ones(1)[1]
        xpu.parallel_for({ 2, device = "lua" }, function() log[2] = log[2] + 1 end)
      end
      for _ = 1, 4 do setmetatable({}, { __gc = note }) end
      xpu.parallel_for({ 4, device = "lua" }, function(i) a[i] = collectgarbage() end)
      print(log[1], log[2])]]))
  end)

  it("may leave one queued error unraised, and raise many more #no_asan", function()
    local growth = support.output([[
      local a, queue = xpu.zeros(4), xpu.queue()
      local function overrun(i, to) to[i] = 1 end
      local function kilobytes() return io.open("/proc/self/status"):read("a"):match("VmRSS:%s*(%d+)") end
      local function fail(times)
        for _ = 1, times do
          xpu.parallel_for({ 5, queue = queue, name = ("n"):rep(1000) }, overrun, a)
          assert(not pcall(queue.wait, queue))
        end
      end
      xpu.parallel_for({ 5, queue = xpu.queue() }, overrun, xpu.zeros(4))
      fail(1000)
      local before = kilobytes()
      fail(5000)
      print(kilobytes() - before, pcall(xpu.sync))]])
    assert.is_true(tonumber(growth:match("%S+")) < 2000, growth)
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
