local support = require("tests.support")
local xpu = require("xpu")

local fails = support.fails

local function add(i, to, from) to[i] = to[i] + from[i] end

describe("a pointer #addresses", function()
  after_each(xpu.sync)

  it("is that of the view's first element, and sees what was written before and after", function()
    local a = xpu.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "i32")
    a[2][1] = 40
    local row = xpu.wrap(a[2]:pointer(), xpu.range(0, 2), "i32")
    assert.same({ 40, 5, 6 }, row:totable())
    a[2][2], row[2] = 50, 60
    assert.same({ 50, 60 }, { row[1], a[2][3] })
  end)

  it("waits for queued work", function()
    local a, queue = xpu.zeros(1000), xpu.queue()
    for _ = 1, 2 do
      local event = xpu.parallel_for({ #a, queue = queue }, add, a, xpu.ones(#a))
      a:pointer()
      assert.is_true(event:done())
    end
  end)

  it("is refused for a view with gaps, and after `free`", function()
    local a = xpu.zeros(2, 3)
    fails(function() a:transpose():pointer() end, "interop_spec.lua:%d+: .*clone it first")
    a:free()
    fails(function() a:pointer() end, "was freed")
  end)
end)

describe("a wrapped array #addresses", function()
  after_each(xpu.sync)

  it("is ordered with, copied like and judged with the array whose memory it has", function()
    local n, queues = 5000, { xpu.queue(), xpu.queue() }
    local a, ones = xpu.zeros(n), xpu.ones(n)
    local views = { a, xpu.wrap(a:pointer(), n) }
    for step = 1, 20 do xpu.parallel_for({ n, queue = queues[step % 2 + 1] }, add, views[step % 2 + 1], ones) end
    assert.equal(20, views[2][n])

    a:copy_from(xpu.linspace(1, n, n))
    local shifted, front = xpu.wrap(a:slice(xpu.range(2, n)):pointer(), n - 1), a:slice(n - 1)
    shifted:copy_from(front, queues[1])
    assert.same({ 1, 1, 2, n - 1 }, { a[1], a[2], a[3], a[n] })
    fails(function() xpu.parallel_for(n - 1, function(i) shifted[i] = 2 * front[i] end) end, "independent = true")
  end)

  it("keeps its owner alive, and neither counts nor releases the memory", function()
    local owner = xpu.full(7, 100)
    local owners = setmetatable({ owner }, { __mode = "v" })
    collectgarbage()
    local before = xpu.stats().bytes_in_use
    local wrapped = xpu.wrap(owner:pointer(), { 10, 10 }, { owner = owner })
    xpu.wrap(owner:pointer(), 100):free()
    owner = nil -- luacheck: ignore 311
    collectgarbage()
    assert.equal(before, xpu.stats().bytes_in_use)
    xpu.zeros(100)
    assert.same({ 7, 7 }, { owners[1][1], wrapped[10][10] })
  end)

  it("cannot outlast an array whose pointer it has", function()
    local a = xpu.full(7, 100)
    local first, second, third = xpu.wrap(a:pointer(), 100), xpu.wrap(a:pointer(), 1), xpu.wrap(a:pointer(), 1)
    local inner = xpu.wrap(first:slice(xpu.range(51, 60)):pointer(), 10)
    second:free()
    first:free()
    assert.equal(7, inner[10])
    local pointer = a:pointer()
    a:free()
    for _, wrapped in ipairs({ third, inner }) do fails(function() return wrapped[1] end, "was freed") end
    fails(function() xpu.wrap(pointer, 100, { owner = a }) end, "was freed")

    local alone = xpu.wrap(xpu.full(8, 100):pointer(), 100)
    collectgarbage()
    xpu.zeros(100)
    assert.equal(8, alone[100])
    fails(function() xpu.wrap(alone:slice(xpu.range(99, 100)):pointer(), 3) end, "24 bytes: .* ends after 16")
  end)

  it("is refused for what cannot be a pointer to its type", function()
    local bytes = xpu.zeros(16, "u8")
    fails(function() xpu.wrap(4096, 1) end, "takes a pointer, as a light userdata, but got 4096")
    fails(function() xpu.wrap(bytes, 1) end, "but got an array")
    fails(function() xpu.wrap(bytes:slice(xpu.range(2, 9)):pointer(), 1) end, "aligned to 8 bytes")
    fails(function() xpu.wrap(bytes:pointer(), 1, { own = true }) end, 'takes "device" and "owner"')
  end)
end)

describe("a handle", function()
  it("is nil where there are no streams, and then waits for the queue", function()
    local queue = xpu.queue("cpu")
    local event = xpu.zeros(1e5, { device = "cpu" }):copy_from(xpu.ones(1e5), queue)
    assert.is_nil(queue:handle())
    assert.is_true(event:done())
    assert.is_nil(xpu.device("cpu"):handle())
  end)

  it("is one stream for each queue, and one context for the device #gpu", function()
    local queue, device = xpu.queue(), xpu.device()
    assert.same({ "userdata", "userdata" }, { type(queue:handle()), type(device:handle()) })
    assert.equal(queue:handle(), queue:handle())
    assert.not_equal(queue:handle(), xpu.queue():handle())
    assert.equal(device:handle(), device:handle())
  end)

  it("lets another C module work in the stream, as in the example #addresses", function()
    local folder <close> = support.temp_dir()
    support.command({ "cc", "-shared", "-fPIC", "-I" .. (os.getenv("LUA_INCDIR") or "/usr/include/lua5.4"),
      "-o", folder.path .. "/recorder.so", "examples/recorder.c", "-ldl" })
    local expected = {}
    for step = 1, 8 do expected[step] = ("%d\t%.1f\n"):format(step, 1000 * 2 ^ step) end
    assert.equal(table.concat(expected), support.command({ support.lua, "examples/interop.lua" },
      { env = { LUA_CPATH = folder.path .. "/?.so;" .. package.cpath } }))
  end)
end)

describe("a native kernel", function()
  local Line = xpu.struct({ { shift = "i8" }, { scale = "f64" } })
  local SOURCE = [[
    struct Line { signed char shift; double scale; };
    template <typename T> __device__ T apply(Line line, T x) { return line.scale * x + line.shift; }
    __global__ void reverse(float *to, short n, Line line, const double *from) {
      __shared__ double tile[8];
      int start = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x;
      tile[threadIdx.x] = from[start + threadIdx.x];
      __syncthreads();
      if (start < n) to[start + threadIdx.x] = apply(line, tile[blockDim.x - 1 - threadIdx.x]);
    }]]
  local reverse = xpu.native({ name = "reverse", args = { "f32*", "i16", Line, "f64*" }, cuda = SOURCE, hip = SOURCE })
  local line = Line({ shift = -1, scale = 10 })

  it("takes arrays, numbers and structs, in order with other work #gpu #addresses", function()
    local to, from, queue = xpu.zeros(8, "f32"), xpu.linspace(1, 8, 8), xpu.queue()
    from[1] = 0.5
    assert.equal(0, select("#", reverse({ grid = { 2, 2 }, block = 2 }, to, 6, line, from)))
    assert.same({ 19, 4, 39, 29, 59, 49, 0, 0 }, to:totable())
    xpu.parallel_for({ 8, queue = xpu.queue() }, add, from, xpu.ones(8))
    local event = reverse({ grid = 1, block = 8, queue = queue }, to, 8, { scale = 1 }, from)
    assert.same({ 9, 8, 7, 6, 5, 4, 3, 1.5 }, to:totable())
    assert.is_true(event:done())
    reverse({ grid = 0, block = 8, queue = queue }, to, 8, line, from):wait()
    assert.equal(9, to[1])
  end)

  it("checks its arguments, and reports what the compiler and the driver refuse #gpu #addresses", function()
    local to, from, one = xpu.zeros(8, "f32"), xpu.zeros(16), { grid = 1, block = 8 }
    local AT = "^tests/interop_spec.lua:%d+: "
    fails(function() reverse(one, to, 8, line) end, AT .. "'reverse' takes 4 arguments, but got 3")
    fails(function() reverse(one, from, 8, line, from) end, "argument 1 of 'reverse' must be an array of f32")
    fails(function() reverse(one, to, 1 << 20, line, from) end, "i16")
    fails(function() reverse(one, to, 8, line, from:to("cpu")) end, "argument 4 of 'reverse' is on cpu")
    fails(function() reverse(one, to, 8, line, from:slice(xpu.range(1, 16, 2))) end, "clone it first")
    fails(function() reverse({ grid = 1, block = 1 << 20 }, to, 8, line, from) end, AT .. ".*launch")
    local event = reverse({ grid = 1, block = 1 << 20, queue = xpu.queue() }, to, 8, line, from)
    fails(function() event:wait() end, "launch")
    local broken = "__global__ void broken() { misspelt(); }"
    fails(function() xpu.native({ name = "broken", cuda = broken, hip = broken })(one) end, "misspelt")
  end)

  it("checks its description and its options #once", function()
    local AT = "^tests/interop_spec.lua:%d+: "
    fails(function() xpu.native({ name = "k" }) end, AT .. ".*needs its source")
    fails(function() xpu.native({ name = "k", cuda = "", source = "" }) end, "unknown field 'source'")
    fails(function() xpu.native({ name = "k()", cuda = "" }) end, AT .. ".*plain name")
    fails(function() reverse({ grid = 1 }) end, AT .. "the option 'block'")
    fails(function() reverse({ grid = 1.5, block = 1 }) end, AT .. "an extent of 'grid' must be a whole number")
    fails(function() reverse({ grid = 1, block = 1, blocks = 1 }) end, AT .. "unknown option 'blocks'")
    fails(function() reverse({ grid = 1, block = 1, device = "cpu" }) end, AT .. ".*it needs a GPU")
  end)
end)
