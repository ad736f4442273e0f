local xpu = require("xpu")
local support = require("tests.support")
local fails = support.fails

local function bytes_in_use() return xpu.stats().bytes_in_use end

local function collect_all()
  collectgarbage()
  collectgarbage()
end

-- Drops `value` and returns it again, after the finalizers of the same collection have run.
local function resurrect(make)
  local survivor
  local function drop() setmetatable({ make() }, { __gc = function(self) survivor = self[1] end }) end
  drop()
  collect_all()
  return survivor
end

describe("releasing memory", function()
  before_each(collect_all)

  it("happens at free, at the end of a scope and at collection", function()
    local before = bytes_in_use()
    local a = xpu.zeros(1000)
    do
      local b <close> = xpu.zeros(10, "u8")
      assert.equal(before + 8000 + #b, bytes_in_use())
    end
    a:free()
    a:free()
    assert.equal(before, bytes_in_use())
    xpu.zeros(1000)
    collect_all()
    assert.equal(before, bytes_in_use())
  end)

  it("makes every later use an error, through views too", function()
    local Cell = xpu.struct({ { inner = { "f64", 2 } } })
    local a = xpu.zeros(2, 2, Cell)
    local row, cell, inner, other = a[1], a[1][1], a[1][1].inner, xpu.zeros(2, 2, Cell)
    a:transpose():free()
    for _, use in ipairs({
      function() return a[1] end,
      function() return #a end,
      function() return a.shape end,
      function() row[1] = {} end,
      function() return row:clone() end,
      function() return cell.inner end,
      function() return Cell(cell) end,
      function() inner[1] = 1 end,
      function() other[1] = row end,
      function() return other:copy_from(a) end,
      function() return xpu.array({ row }) end,
    }) do
      fails(use, "memory_spec.lua:%d+: the array was freed")
    end
    support.matches(tostring(a), "%(freed%)")
  end)

  it("waits for the last view", function()
    local function parts()
      local a = xpu.full(xpu.struct({ { pair = { "i32", 2 } } })({ { 3, 4 } }), 2, 2)
      return a[2][2].pair, a:clone():field("pair")[1]
    end
    local pair, row = parts()
    collect_all()
    xpu.zeros(2, 2, "i64")
    assert.same({ 4, { { 3, 4 }, { 3, 4 } } }, { pair[2], row:totable() })
  end)

  it("hands out reused memory as zeros", function()
    local a = xpu.ones(5000)
    a[1] = 2
    a:free()
    assert.equal(("0"):rep(5000), table.concat(xpu.zeros(5000, "i64"):totable()))
  end)

  it("turns a resurrected array into a freed one", function()
    local a = resurrect(function() return xpu.ones(3, 3)[2] end)
    fails(function() return a[1] end, "freed")
  end)

  it("survives a finalizer that frees an array in use", function()
    local a = xpu.zeros(20000, 2)
    collectgarbage("restart")
    setmetatable({}, { __gc = function() a:free() end })
    fails(function()
      while true do
        a:totable()
      end
    end, "freed")
  end)
end)

describe("struct types #once", function()
  it("are collected when nothing uses them", function()
    local weak = setmetatable({}, { __mode = "k" })
    local function use()
      local Point = xpu.struct({ { x = { "f32", 2 } } })
      weak[Point], xpu.zeros(1, Point)[1] = true, Point()
    end
    use()
    collect_all()
    assert.is_nil(next(weak))
  end)

  it("come back with a resurrected value", function()
    local value = resurrect(function()
      local Inner = xpu.struct({ { n = "i8" } }, { twice = function(self) return 2 * self.n end })
      return xpu.struct({ { items = { Inner, 2 } } })({ items = { { 1 }, { 2 } } })
    end)
    assert.equal(4, xpu.full(value, 1)[1].items[2]:twice())
  end)
end)

describe("dropped arrays", function()
  -- Each array is kept for a few rounds, so that the generational collector takes it for an old one.
  local program = [[
    collectgarbage(%q)
    local count, bytes, peak = %d, %d, 0
    for _ = 1, count do
      local a = xpu.zeros(bytes, "u8")
      for _ = 1, 3 do collectgarbage("step") end
      peak = math.max(peak, xpu.stats().bytes_in_use + 0 * #a)
    end
    print(peak, io.open("/proc/self/status"):read("a"):match("VmHWM:%%s*(%%d+)") * 1024)]]

  local function peaks(mode, count, bytes)
    local in_use, resident = support.output(program:format(mode, count, bytes)):match("(%d+)\t(%d+)")
    return tonumber(in_use), tonumber(resident)
  end

  for _, mode in ipairs({ "incremental", "generational" }) do
    it("that were freed do not pile up in Lua's heap under the " .. mode .. " collector #once", function()
      assert.is_true(tonumber(support.output(([[
        collectgarbage(%q)
        local peak = 0
        for _ = 1, 3e5 do
          xpu.zeros(1):free()
          peak = math.max(peak, collectgarbage("count"))
        end
        print(peak)]]):format(mode))) < 10e3)
    end)

    it("of 2 MB stay bounded under the " .. mode .. " collector", function()
      assert.is_true(peaks(mode, 200, 2e6) < 40e6)
    end)
  end

  it("that were temporaries are reused before they leave the cache #once", function()
    assert.is_true(tonumber(support.output([[
      collectgarbage("generational")
      local peak = 0
      for _ = 1, 200 do
        xpu.zeros(1e5, "u8")
        peak = math.max(peak, xpu.stats().bytes_in_use)
      end
      print(peak)]])) < 1e6)
  end)

  it("of 10 MB that were temporaries cost no full collection #once", function()
    assert.equal("false", support.output([[
      collectgarbage("generational")
      local old, collected = nil, false
      old = setmetatable({}, { __gc = function() collected = true end })
      collectgarbage()
      old = nil
      for _ = 1, 10 do xpu.zeros(1e7, "u8") end
      print(collected)]]):match("%a+"))
  end)

  it("that were operands in a formula do not grow old #once", function()
    local mean = support.output([[
      collectgarbage("generational")
      local x, total = xpu.ones(1e5), 0
      for round = 1, 200 do
        local _ = (2.5 * x + x * x)[1]
        if round > 100 then total = total + xpu.stats().bytes_in_use end
      end
      print(total / 100 / 8e5)]])
    assert.is_true(tonumber(mean) < 9, mean)
  end)

  it("of 100 MB keep the process small, 1,000 times over #once", function()
    local in_use, resident = peaks("generational", 1000, 100e6)
    assert.is_true(in_use <= 200e6 and resident < 500e6, ("%d in use, %d resident"):format(in_use, resident))
  end)

  it("of ever new sizes do not pile up in the pool #once", function()
    local resident = support.output([[
      for size = 20, 400, 16 do xpu.zeros(size * 1e6, "u8"):free() end
      print(io.open("/proc/self/status"):read("a"):match("VmHWM:%s*(%d+)") * 1024)]])
    assert.is_true(tonumber(resident) < 1.8e9, resident)
  end)
end)

describe("shared use of memory", function()
  it("lets the host and kernels take turns, through different views", function()
    local a = xpu.zeros(3, 5000, "i32")
    local flat, last = a:reshape(a.size), a[3]
    for round = 1, 3 do
      a[1][1], last[5000] = a[1][1] + 10, last[5000] + 100
      xpu.parallel_for(#flat, function(i) flat[i] = flat[i] + 1 end)
      assert.same({ 11 * round, round, 101 * round }, { a[1][1], a[2][2], last[5000] })
    end
  end)

  it("keeps the host's writes to a GPU array larger than its cache #cuda", function()
    local a <close> = xpu.zeros(9000, 32768, "u8")
    for i = 1, #a do
      a[i][i] = i % 251
    end
    local diagonal = a:reshape(a.size):slice(xpu.range(1, a.size, 32769))
    for i, value in ipairs(diagonal:totable()) do
      assert.equal(i % 251, value)
    end
    assert.equal(#a, #diagonal)
  end)

  it("gives Lua states in several threads separate arrays from one pool", function()
    assert.is_true(require("tests.host").in_threads([[
      local xpu = require("xpu")
      local mine = tonumber(tostring({}):match("0x%x+"))
      for round = 1, 300 do
        local a <close> = xpu.full(mine, 100 + round % 3, "i64")
        local b <close> = a:clone()
        assert(a[1] == mine and b[#b] == mine)
      end]]))
  end)

  it("fills large arrays in a forked child #once", function()
    assert.equal("true", support.output([[
      xpu.ones(1e6)
      print(require("tests.host").in_child(function() assert(xpu.ones(1e6)[1e6] == 1) end))]]))
  end)
end)

describe("running out of memory", function()
  it("refuses absurd sizes, and the state stays usable", function()
    for _, shape in ipairs({ { 1e15 }, { math.maxinteger }, { 1 << 32, 1 << 32 }, { 1 << 61 }, { 0, 1 << 62, 4 },
      { xpu.range(math.mininteger, -2) }, { 1e300 } }) do
      fails(function() xpu.zeros(shape) end, "memory_spec.lua:%d+: .*too large")
    end
    fails(function() xpu.zeros(1e15, 0):totable() end, "too large for a Lua table")
    assert.equal(1, xpu.ones(1)[1])
  end)

  it("collects garbage, empties the pool and tries again #once #no_asan", function()
    local program = [[
      local xpu = require("xpu")
      collectgarbage("stop")
      for size = 200, 300, 10 do xpu.zeros(size * 1e6, "u8") end
      local kept = {}
      print(select(2, pcall(function() for i = 1, 10 do kept[i] = xpu.zeros(200e6, "u8") end end)))
      kept = nil
      print(xpu.ones(300e6, "u8")[300e6])]]
    local output = support.command({ "sh", "-c", 'ulimit -v 800000 && exec "$0" -e "$1"', support.lua, program },
      { env = { XPU_DEVICE = "cpu", OMP_NUM_THREADS = "1" } })
    support.matches(output, "^%(command line%):5: out of memory", "\n1\n$")
  end)

  -- Takes all of the default device's memory but a few hundred KiB, in arrays that only `litter` keeps.
  local EXHAUST = [[
    local xpu, litter = require("xpu"), nil
    local function exhaust(size, least)
      collectgarbage("stop")
      litter = {}
      while size > (least or 2e5) do
        local made, array = pcall(xpu.zeros, size, "u8")
        if made then litter[#litter + 1] = array else size = size // 2 end
      end
    end
  ]]

  it("does so for a launch's scratch memory, which threads share if they must #once #no_asan", function()
    local program = EXHAUST .. [[
      local runs = xpu.zeros(8, "i64")
      local function count(team, t)
        local tile = team:shared(6e6)
        team:parallel_for(#tile, function(i) tile[i] = 1 end)
        runs[t] = runs[t] + team:parallel_reduce(#tile, function(i) return tile[i] end) // #tile
      end
      xpu.parallel_teams(8, count)
      local room_for_one = xpu.zeros(7e6)
      exhaust(2^28)
      print(select(2, pcall(xpu.parallel_teams, 8, count)))
      room_for_one = nil
      xpu.parallel_teams(8, count)
      print(table.concat(runs:totable()))]]
    local output = support.command({ "sh", "-c", 'ulimit -v 800000 && exec "$0" -e "$1"', support.lua, program },
      { env = { XPU_DEVICE = "cpu", OMP_NUM_THREADS = "2", MALLOC_ARENA_MAX = "1" } })
    support.matches(output, "out of memory for the kernel's local and shared arrays\n22222222\n$")
  end)

  it("does so for a launch's buffers on a GPU #standin", function()
    local output = support.run(EXHAUST .. [[
      xpu.use("cuda:1")
      local function show(i) print(i) end
      exhaust(2^28)
      local launches = xpu.stats().launches
      print(select(2, pcall(xpu.parallel_for, 1, show)))
      litter = nil
      xpu.parallel_for(1, show)
      print(xpu.stats().launches - launches)]])
    support.matches(output, "could not allocate .* for cuda:1", "\n1\n1\n$")
  end)

  it("does so for loading a hand-written kernel #standin", function()
    local output = support.run(EXHAUST .. [[
      xpu.use("cuda:1")
      local a, queue = xpu.zeros(1), xpu.queue()
      for k, options in ipairs({ { grid = 1, block = 1 }, { grid = 1, block = 1, queue = queue } }) do
        local add = xpu.native({ name = "add", args = { "f64*" },
          cuda = 'extern "C" __global__ void add(double *a) { *a += ' .. k .. '; }' })
        exhaust(2^28, 100)
        print((pcall(add, options, a)))
        litter = nil
        add(options, a)
      end
      print(a[1])]])
    assert.equal("false\nfalse\n3.0\n", output)
  end)
end)

describe("objects #once", function()
  local Point = xpu.struct({ { x = "f64" } })
  local objects = { xpu.zeros(2), Point(), Point, xpu.range(1, 2), xpu.device() }

  it("hide their metatables", function()
    for _, object in ipairs(objects) do
      assert.equal("string", type(getmetatable(object)))
    end
  end)

  it("are never mistaken for one another", function()
    for _, object in ipairs(objects) do
      for event, metamethod in pairs(debug.getmetatable(object)) do
        for _, other in ipairs({ io.stdout, 1, {}, table.unpack(objects) }) do
          if type(metamethod) == "function" and event ~= "__eq" and not rawequal(other, object) then
            assert.is_false(pcall(metamethod, other, 1, 1), event)
          end
        end
      end
    end
  end)
end)
