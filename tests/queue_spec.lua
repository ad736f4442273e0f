local support = require("tests.support")
local xpu = require("xpu")

local fails, matches = support.fails, support.matches
local assert, error = assert, error

local function set(i, a, value) a[i] = value end
local function add(i, to, from) to[i] = to[i] + from[i] end
local function overrun(i, a) a[i + 1] = i end
local function element(i, a) return a[i] end

local function sum(a) return xpu.parallel_reduce(#a, element, a) end
local function part(a, first, last) return a:slice(xpu.range(first, last)) end

-- A gate holds up a queue until it is opened, and then sets `a` to ones, so that order can be seen without a
-- clock. Its kernel knows the flag only by its address, so xpu sees no reason to make the host wait. It spins on
-- the CPU, since a GPU's driver may wait for all kernels whenever it loads or frees something.
local pass = xpu.cfunction({ name = "pass", args = { "i64" }, returns = "f64",
  source = "double pass(int64_t flag) { while (!*(volatile double *)flag) {} return 1; }" })

local function gate(queue, a)
  a = a or xpu.zeros(1)
  local flag, ones = xpu.zeros(1, { device = "cpu" }), xpu.zeros(#a, { device = "cpu" })
  local address = tonumber(("%p"):format(flag:pointer()))
  xpu.parallel_for({ #a, queue = xpu.queue("cpu") }, function(i) ones[i] = pass(address) end)
  local event = a:copy_from(ones, queue)
  local function open() flag[1] = 1 end
  return setmetatable({ open = open, event = event }, { __close = function() open() event:wait() end })
end

describe("a queue", function()
  after_each(xpu.sync)

  it("runs RAJA's example of ten queues that each fill a slice", function()
    local n, queues = 1000000, 10
    local values, host = xpu.zeros(n, "i32"), xpu.zeros(n, "i32", { device = "cpu" })
    local gatherer = xpu.queue()
    for k = 1, queues do
      local range = xpu.range((k - 1) * n // queues + 1, k * n // queues)
      gatherer:wait_for(xpu.parallel_for({ n // queues, queue = xpu.queue() },
        function(i, slice, before) slice[i] = before + i end, values:slice(range), (k - 1) * n // queues))
    end
    host:copy_from(values, gatherer):wait()
    for i = 1, n do
      if host[i] ~= i then error(("element %d is %d"):format(i, host[i])) end
    end
  end)

  it("runs RAJA's example of a device from the command line", function()
    local folder <close> = support.temp_dir()
    support.write(folder.path .. "/extremes.lua", [[
      local xpu = require("xpu")
      local n, queue = 1000000, xpu.queue(arg[1])
      local host, a = xpu.zeros(n, "i32", { device = "cpu" }), xpu.zeros(n, "i32", { device = arg[1] })
      for i = 1, n do host[i] = i % 2 == 1 and 1 or -1 end
      host[500001], host[500002] = -100, 100
      a:copy_from(host, queue)
      local results = xpu.zeros(5, "i64", { device = arg[1] })
      xpu.parallel_reduce({ n, op = { "sum", "minloc", "maxloc" }, into = results, queue = queue },
        function(i) return a[i], a[i], a[i] end)
      print(table.concat(results:totable(), " "))]])
    assert.equal("0 -100 500001 100 500002\n",
      support.command({ support.lua, folder.path .. "/extremes.lua", xpu.device().spec },
        { env = { XPU_DEVICE = false } }))
  end)

  it("gives each of many launches its own arguments, whatever their size", function()
    local queue = xpu.queue()
    for _, bytes in ipairs({ 1024, 2048, 4096, 40960 }) do
      for length = bytes // 8 - 1, bytes // 8 + 1 do
        local list, seen = {}, xpu.zeros(20, 2)
        for launch = 1, #seen do
          for k = 1, length do list[k] = launch + k / 4 end
          xpu.parallel_for({ 2, queue = queue }, function(i) seen[launch][i] = list[i == 1 and 1 or #list] end)
        end
        for launch = 1, #seen do assert.same({ launch + 0.25, launch + length / 4 }, seen[launch]:totable()) end
      end
    end
  end)

  it("orders work on overlapping memory as it was issued, whatever the queues", function()
    local queues, n = { xpu.queue(), xpu.queue(), xpu.queue(), xpu.queue("cpu"), false }, 20000
    local arrays, models = { xpu.ones(n), xpu.ones(n), xpu.ones(n, { device = "cpu" }) }, { {}, {}, {} }
    for _, model in ipairs(models) do
      for i = 1, n do model[i] = 1 end
    end
    math.randomseed(4)
    for step = 1, 400 do
      local length = math.random(2) == 1 and math.random(8) or math.random(n // 3)
      local to, from, action = math.random(3), math.random(3), math.random(5)
      local at, source = math.random(n - length), math.random(n - length)
      local target, queue = part(arrays[to], at, at + length - 1), queues[math.random(#queues)] or nil
      local launches = to < 3 and queue ~= queues[4]
      if action == 1 then
        assert.equal(models[to][at], target[1])
        target[length], models[to][at + length - 1] = step, step
      elseif action == 2 and launches then
        xpu.parallel_for({ length, queue = queue }, set, target, step)
        for i = at, at + length - 1 do models[to][i] = step end
      elseif action == 3 and launches then
        xpu.parallel_for({ length, queue = queue }, add, target, part(arrays[3 - to], source, source + length - 1))
        for i = 0, length - 1 do models[to][at + i] = models[to][at + i] + models[3 - to][source + i] end
      else
        target:copy_from(part(arrays[from], source, source + length - 1), queue)
        table.move(models[from], source, source + length - 1, at, models[to])
      end
    end
    for k, model in ipairs(models) do assert.same(model, arrays[k]:totable()) end
  end)

  it("copies tables, strided views and structs, between all devices", function()
    local Pair = xpu.struct({ { id = "u8" }, { x = "f64" } })
    local last = xpu.zeros(2, 2, Pair)
    local values = { { { id = 1, x = 0.5 }, { id = 2, x = 1.5 } }, { { id = 3, x = 2.5 }, { id = 4, x = 3.5 } } }
    last:copy_from(values, xpu.queue())
    for _, device in ipairs(xpu.devices()) do
      local turned, back = xpu.zeros(2, 2, Pair, { device = device }), xpu.zeros(2, 2, Pair, { device = device })
      turned:copy_from(last:transpose(), xpu.queue(device))
      back:transpose():copy_from(turned, xpu.queue())
      last = back
    end
    assert.same(values, last:totable())
  end)

  it("takes scans, teams and reductions", function()
    local queues = { xpu.queue(), xpu.queue() }
    local ones, counts, rows, total = xpu.ones(12), xpu.zeros(12), xpu.zeros(3), xpu.zeros(1)
    local events = {
      xpu.parallel_scan({ 12, queue = queues[1] }, counts, element, ones),
      xpu.parallel_teams({ 3, queue = queues[2] }, function(team, row)
        rows[row] = team:parallel_reduce(4, function(k) return counts[4 * row - 4 + k] end)
      end),
      xpu.parallel_reduce({ 3, into = total, queue = queues[1] }, element, rows),
    }
    assert.equal(78, total[1])
    assert.same({ true, true, true }, { events[1]:done(), events[2]:done(), events[3]:done() })
    assert.same({ 10, 26, 42 }, rows:totable())
  end)

  it("returns an event for an empty range, and times events", function()
    local queue, a = xpu.queue(), xpu.zeros(1000)
    local start = xpu.clock()
    local first = xpu.parallel_for({ 0, queue = queue }, set, a, 1)
    xpu.parallel_for({ #a, queue = queue }, set, a, 2)
    local last = queue:record()
    local seconds = last:since(first)
    assert.is_true(first:done() and last:done())
    assert.is_true(seconds > 0 and seconds <= xpu.clock() - start)
    assert.equal(-seconds, first:since(last))
    assert.equal(2000, sum(a))
  end)

  it("refuses what it cannot do, at the caller's line", function()
    local queue, a = xpu.queue(), xpu.zeros(4)
    assert.equal(xpu.device(), queue.device)
    fails(function() xpu.parallel_reduce({ 4, queue = queue }, element, a) end, "^tests/queue_spec.lua:%d+: .*'into'")
    fails(function() xpu.parallel_for({ 4, queue = 1 }, set, a, 1) end, "expected a queue, but got 1")
    fails(function() a:copy_from(a, "cpu") end, "expected a queue")
    fails(function() queue:wait_for(queue) end, "expected an event")
    fails(function() xpu.queue("abacus") end, "unknown device")
    fails(function() xpu.parallel_for({ 4, queue = xpu.queue("lua"), device = "cpu" }, set, a, 1) end,
      "the queue is on lua, but the option 'device' is cpu")
  end)

  it("finishes work at once on the \"lua\" device", function()
    local queue, a = xpu.queue("lua"), xpu.zeros(4, { device = "lua" })
    assert.is_true(xpu.parallel_for({ 4, queue = queue }, set, a, 2):done())
    assert.is_true(a:clone():copy_from(a, queue):done())
  end)
end)

describe("work that is held up #compiled #addresses", function()
  after_each(xpu.sync)

  it("leaves the caller free to use other bytes, and to read what it only reads", function()
    local queue, a, b = xpu.queue(), xpu.zeros(30000), xpu.full(8, 4)
    local closed <close> = gate(queue, part(a, 1, 4))
    local event = xpu.parallel_for({ 4, queue = queue }, add, part(a, 5, 8), b)
    a[30000] = b[1]
    xpu.parallel_for(4, set, part(a, 9, 12), 3)
    assert.is_false(closed.event:done() or event:done())
    closed.open()
    assert.same({ 1, 8, 3, 8 }, { a[4], a[5], a[12], a[30000] })
  end)

  it("holds up a queue that waits for its event", function()
    local second = xpu.queue("cpu")
    local closed <close> = gate(xpu.queue())
    second:wait_for(closed.event)
    local mark = second:record()
    assert.is_false(mark:done())
    closed.open()
    mark:wait()
    assert.is_true(closed.event:done())
  end)

  it("keeps the memory of arrays that were dropped or freed", function()
    local queue, n = xpu.queue(), 1000
    local total, dropped, freed, fresh = xpu.zeros(n), xpu.full(2, n), xpu.full(3, n), {}
    local closed <close> = gate(queue)
    xpu.parallel_for({ n, queue = queue }, add, total, dropped)
    xpu.parallel_for({ n, queue = queue }, add, total, freed)
    dropped, queue = nil, nil -- luacheck: ignore 311
    freed:free()
    collectgarbage()
    for k = 1, 4 do fresh[k] = xpu.full(100, n) end
    assert.is_false(closed.event:done())
    closed.open()
    assert.equal(5 * n, sum(total))
    assert.equal(100 * n, sum(fresh[1]))
  end)

  it("stays in order when there are very many slices", function()
    local queues, a, b = { xpu.queue(), xpu.queue() }, xpu.zeros(300), xpu.zeros(300)
    local closed <close> = gate(queues[1], a)
    for i = 1, #a do
      xpu.parallel_for({ 1, queue = queues[i % 2 + 1] }, add, part(b, i, i), part(a, i, i))
      part(a, i, i):copy_from({ i }, queues[i % 3 // 2 + 1])
    end
    closed.open()
    assert.same({ 300, 45150 }, { sum(b), sum(a) })
  end)
end)

describe("a queued kernel's error", function()
  local FAULT = "^tests/queue_spec.lua:9: index 5 is outside 'a' %(1%.%.4%) in iteration 4"
  after_each(xpu.sync)

  it("is raised once, by the next wait on it or use of what it wrote", function()
    for _, use in ipairs({
      function(_, event) event:wait() end,
      function(_, event) event:since(event) end,
      function(_, _, queue) queue:wait() end,
      function(_, _, queue) local _ <close> = queue end,
      xpu.sync,
      xpu.clock,
      function(a) return a[2] end,
      function(a) a[2] = 1 end,
      function(a) a:fill(1) end,
      function(a) a:astype("f32") end,
      function(a) a:totable() end,
      function(a) a:clone() end,
      xpu.device().backend ~= "opencl" and function(a) a:pointer() end or nil,
    }) do
      local a, queue = xpu.zeros(4), xpu.queue()
      local event = xpu.parallel_for({ 4, queue = queue }, overrun, a)
      fails(function() use(a, event, queue) end, FAULT)
      use(a, event, queue)
    end
  end)

  it("is raised by a launch without a queue that reads what it wrote", function()
    local a = xpu.zeros(4)
    xpu.parallel_for({ 4, queue = xpu.queue() }, overrun, a)
    fails(function() sum(a) end, "index 5 is outside 'a'")
  end)

  it("is not raised by other queues and other memory", function()
    local whole, queue, other = xpu.zeros(8), xpu.queue(), xpu.queue()
    local event = xpu.parallel_for({ 4, queue = queue }, overrun, part(whole, 1, 4))
    xpu.parallel_for({ 4, queue = other }, set, part(whole, 5, 8), 2)
    other:wait()
    repeat until event:done()
    assert.equal(2, whole[5])
    fails(function() queue:wait() end, FAULT)
  end)

  it("passes to the work that depends on it", function()
    local a, b, queue, other = xpu.zeros(4), xpu.zeros(4), xpu.queue(), xpu.queue()
    xpu.parallel_for({ 4, queue = queue }, overrun, a)
    b:copy_from(a, other)
    a:free()
    fails(function() return b[1] end, FAULT)
    other:wait_for(xpu.parallel_for({ 4, queue = queue }, overrun, b))
    fails(function() other:wait() end, FAULT)
  end)

  it("counts the others that the same wait covers", function()
    local queue = xpu.queue()
    for _ = 1, 3 do xpu.parallel_for({ 4, queue = queue }, overrun, xpu.zeros(4)) end
    fails(function() queue:wait() end, FAULT, "2 more queued launches or copies failed")
    queue:wait()
  end)

  it("is shown at exit with what it printed, however the program ends", function()
    for _, ending in ipairs({ "", "os.exit(true)", "os.exit(true, true)" }) do
      matches(support.output([[
        local function kernel(i) print(i) assert(i == 1, "the second") end
        xpu.parallel_for({ 2, queue = xpu.queue() }, kernel)]] .. ending),
        "1\n2\n", "xpu: error in queued work that nothing waited for: .*the second in iteration 2")
    end
  end)
end)

describe("a process with queued work", function()
  local BUSY = [[
    local queue, a = xpu.queue(), xpu.zeros(1e5)
    local function busy()
      for _ = 1, 50 do xpu.parallel_for({ #a, queue = queue }, function(i) a[i] = a[i] + 1 end) end
    end
  ]]
  local THREADED = { env = { OMP_NUM_THREADS = "3" } }

  it("ends all of it on Ctrl-C in a wait, and goes on #compiled", function()
    matches(support.output([[
      local queue, a = xpu.queue(), xpu.zeros(2)
      local function collatz(i, x)
        while x ~= 0 do x = x % 2 == 0 and x // 2 or 3 * x + 1 end
        a[i] = 1
      end
      for _ = 1, 3 do xpu.parallel_for({ 2, queue = queue }, collatz, 27) end
      local sender <close> = io.popen("sleep 0.3; kill -INT $PPID")
      print(pcall(queue.wait, queue))
      xpu.sync()
      xpu.parallel_for({ 2, queue = queue }, collatz, 0)
      print(a[2])]]), "^false\t.*interrupted\n1.0$")
  end)

  it("leaves Ctrl-C to the program while nothing waits #once", function()
    matches(support.output([[
      local function endless(_, x) while x ~= 0 do x = x | 1 end return x end
      local event = xpu.parallel_reduce({ 1, into = xpu.zeros(1), queue = xpu.queue() }, endless, 1)
      local sender <close> = io.popen("sleep 0.3; kill -INT $PPID; sleep 0.5; kill -INT $PPID")
      print(pcall(function() repeat until event:done() end))
      print(pcall(xpu.sync))]]), "^false\t[^\n]*interrupted!\nfalse\t[^\n]*interrupted$")
  end)

  it("keeps the code of queued kernels when their plans are dropped #once", function()
    assert.equal("70.0", support.output([[
      local queue, a, slow = xpu.queue(), xpu.zeros(1), xpu.zeros(1e6)
      local function count(_, ...) a[1] = a[1] + 1 end
      for extras = 1, 70 do
        for _ = 1, 5 do slow:copy_from(slow:slice(xpu.range(#slow, 1, -1)), queue) end
        xpu.parallel_for({ 1, queue = queue, name = "count" }, count, table.unpack({}, 1, extras))
        collectgarbage()
      end
      print(a[1])]]):match("[^\n]*$"))
  end)

  it("may fork, and use its queues on both sides #once #no_tsan", function()
    assert.equal("true\t100.0", support.output(BUSY .. [[
      busy()
      local child = require("tests.host").in_child(function() assert(a[1] == 50) busy() busy() assert(a[1] == 150) end)
      busy()
      print(child, a[#a])]], THREADED))
  end)

  it("may exit at once #once", function()
    for run = 1, 30 do
      local ending = ({ "", "os.exit(true)", "os.exit(true, true)" })[run % 3 + 1]
      assert.same({ "", 0 }, { support.run(BUSY .. "busy() " .. ending, THREADED) })
    end
  end)

  it("may close Lua states in several threads #compiled", function()
    local source = 'local xpu = require("xpu") ' .. BUSY .. "busy() assert(a[7] == 50) busy()"
    assert.equal("true", support.output(('print(require("tests.host").in_threads(%q))'):format(source)))
  end)

  it("may use a queue in a coroutine, and in a finalizer that outlives xpu's own #no_asan", function()
    assert.equal("2.0\n3.0", support.command({ support.lua, "-e", [[
      local xpu, a
      local function set(value)
        a = xpu.zeros(1)
        a:copy_from({ value }, xpu.queue())
        print(a[1])
      end
      last = setmetatable({}, { __gc = function() set(3) end })
      xpu = require("xpu")
      coroutine.wrap(set)(2)]] }):sub(1, -2))
  end)
end)
