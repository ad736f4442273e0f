-- Kernels on narrow elements, which the CPU packs more tightly than other lanes. Every device must agree with Lua.
local support = require("tests.support")
local xpu = require("xpu")

local packs = xpu.device().backend == "cpu" and os.getenv("XPU_SIMD") ~= "none"

-- Several steps of the widest packing, and a tail.
local N = 64 * 7 + 13
local RANGES = { u8 = { 0, 255 }, i8 = { -128, 127 }, u16 = { 0, 65535 }, i16 = { -32768, 32767 },
  u32 = { 0, (1 << 32) - 1 }, i32 = { -1 << 31, (1 << 31) - 1 } }

local function tabulate(n, f)
  local values = {}
  for i = 1, n do values[i] = f(i) end
  return values
end

local function scattered(type, seed, n)
  local least, greatest = table.unpack(RANGES[type])
  return tabulate(n or N, function(i) return least + (i * i + seed) * 2654435761 // 7 % (greatest - least + 1) end)
end

local function assert_packed(type, ...)
  if not packs then return end
  local notes = xpu.inspect(...).notes
  if notes:find("runs in %d+ lanes") then support.matches(notes, "packed as " .. type) end
end

describe("packed lanes", function()
  it("hold every value on the way to a result", function()
    for _, case in ipairs({
      { "u8", "u8", "u8", function(a, b) return a < b and a ~ b or math.max(a >> 3, b & 77) end },
      { "u8", "u16", "u16", function(a, b) return a * b end },
      { "u8", "i16", "i16", function(a, b) return math.abs(a - b) - ~a + (b << 2) end },
      { "i8", "i16", "i16", function(a, b) return math.min(-a, b) * b end },
      { "i16", "i32", "u8", function(a, b) return a * b & 255 end },
      { "u32", "u32", "bool", function(a, b) return a <= b and a ~= 0 end },
      { "u8", "u8", "u8", function(a, b) return a + b + a < 254 and 7 or math.min(a + b, 255) end },
      { "u8", "u16", "bool", function(a, b) return a + b == 255 end },
      { "i8", "i16", "i16", function(a, b) return (a * 9 + b) // 10 + b % 7 + a // 4 end },
      { "i32", "i32", "bool", function(a, b) return (a >> 1) * (b // 65536) - a > math.abs(b) end },
    }) do
      local from, packed, to, f = table.unpack(case)
      local x, y = scattered(from, 1), scattered(from, 5)
      local a, b, out = xpu.array(x, from), xpu.array(y, from), xpu.zeros(N, to)
      local function kernel(i) out[i] = f(a[i], b[i]) end
      assert_packed(packed, N, kernel)
      xpu.parallel_for(N, kernel)
      assert.same(tabulate(N, function(i) return f(x[i], y[i]) end), out:totable())
    end
  end)

  it("take a captured integer of any size", function()
    local x = scattered("u8", 2)
    local a, out = xpu.array(x, "u8"), xpu.zeros(N, "bool")
    local function kernel(i, limit) out[i] = a[i] < limit end
    assert_packed("u8", N, kernel, 100)
    for _, limit in ipairs({ 100, 0, 255, 256, -1, 356, math.mininteger }) do
      xpu.parallel_for(N, kernel, limit)
      assert.same(tabulate(N, function(i) return x[i] < limit end), out:totable())
    end
  end)

  it("take the interior of a grid whose edges wrap, clamp or branch", function()
    for _, kind in ipairs({ "u8", "i16", "i32" }) do
      local rows, x = 3, scattered(kind, 4, 3 * N)
      local a, grid = xpu.array(x, kind):reshape(rows, N), xpu.array(x, kind):reshape(rows, N):totable()
      for _, cell in ipairs({
        function(g, i, j, n) return math.max(g[i % rows + 1][(j - 2) % n + 1], g[i][j % n + 1]) end,
        function(g, i, j, n) return math.min(g[i][math.max(j - 70, 1)], g[i][math.min(j + 2, n)]) end,
        function(g, i, j, n) return (j == 200 or j >= n - 1) and 5 or g[i][j + 1] & g[i][j] end,
      }) do
        for _, n in ipairs({ 66, 130, N }) do
          local out, sum = xpu.zeros(rows, n, kind), 0
          local function kernel(i, j) out[i][j] = cell(a, i, j, n) end
          assert_packed(kind, out.shape, kernel)
          xpu.parallel_for(out.shape, kernel)
          local function row(i) return tabulate(n, function(j) return cell(grid, i, j, n) end) end
          local expected = tabulate(rows, row)
          assert.same(expected, out:totable())
          for k = 0, rows * n - 1 do sum = sum + expected[k // n + 1][k % n + 1] end
          assert.equal(sum, xpu.parallel_reduce(out.shape, function(i, j) return cell(a, i, j, n) end))
        end
      end
    end
  end)

  it("store only where the condition holds", function()
    for from, to in pairs({ u8 = "u8", i16 = "u8", u16 = "u16", i32 = "i16", u32 = "u8" }) do
      local x = scattered(from, 6)
      local a, out = xpu.array(x, from), xpu.full(99, N + 64, to)
      xpu.parallel_for(N, function(i)
        if a[i] & 8 == 0 then out[i] = a[i] & 63 end
      end)
      assert.same(tabulate(N + 64, function(i) return i <= N and x[i] & 8 == 0 and x[i] & 63 or 99 end), out:totable())
    end
  end)

  it("compare singles with any double as Lua does", function()
    local edges = { 0.1, 0.3, -0.1, 0.5, 0.0, 1e-46, 2 ^ -149, 1e39, -1e39, math.huge, -math.huge, 0 / 0, 3.4028235e38 }
    local a, out = xpu.array(tabulate(N, function(i) return edges[i % #edges + 1] end), "f32"), xpu.zeros(6, N, "bool")
    local function compare(x, limit) return x < limit, x <= limit, limit < x, limit <= x, x == limit, x > 0.1 end
    local function kernel(i, limit)
      out[1][i], out[2][i], out[3][i], out[4][i], out[5][i], out[6][i] = compare(a[i], limit)
    end
    local x = a:totable()
    for _, limit in ipairs(edges) do
      xpu.parallel_for(N, kernel, limit)
      assert.same(tabulate(N, function(i) return { compare(x[i], limit) } end), out:transpose():totable())
    end
    local row = out[1]
    assert_packed("u32", N, function(i, limit) row[i] = a[i] < limit end, 0.1)
  end)

  it("read an element under a condition, and none outside the array", function()
    local x = scattered("u8", 4)
    local a, short, out = xpu.array(x, "u8"), xpu.array(x, "u8"):slice(xpu.range(1, 300)):clone(), xpu.zeros(N, "u8")
    local function choose(i, from, rest)
      if from[i] > 200 then return 1 end
      return from[i] > 9 and rest[i] or 2
    end
    local function kernel(i) out[i] = choose(i, a, short) end
    a:slice(xpu.range(301, N)):fill(0)
    local range = { N, unchecked = true }
    assert_packed("u8", range, kernel)
    xpu.parallel_for(range, kernel)
    local y = a:totable()
    assert.same(tabulate(N, function(i) return choose(i, y, x) end), out:totable())
  end)

  it("report the first result that does not fit, and update no element twice", function()
    for _, at in ipairs({ 1, 64, 200, N }) do
      local a = xpu.full(-100, N, "i8")
      a[N] = -128
      a[at] = -127
      local ok, message = pcall(xpu.parallel_for, N, function(i) a[i] = a[i] - 2 end)
      assert.is_false(ok)
      support.matches(message, "%-129.*iteration " .. at .. "%f[%D]")
      for i, value in ipairs(a:totable()) do assert(i == at or i == N or value == -100 or value == -102) end
    end
  end)

  it("give the last result that fits its type, and refuse the next", function()
    local operators = {
      function(a, b) return a + b end, function(a, b) return a - b end, function(a, b) return a * b end,
      function(a, b) return a << b end, function(a, b) return a >> b end, function(a) return -a end,
    }
    for _, type in ipairs({ "u8", "i8", "u16", "i16", "u32", "i32" }) do
      local least, greatest = table.unpack(RANGES[type])
      local root = math.floor(math.sqrt(greatest))
      local edges = { least, least + 1, least // 2, -root - 1, -64, -2, -1, 0, 1, 2, 7, 15, 16, 31, 32, 64,
        root, root + 1, greatest // 2 + 1, greatest }
      local a, b = xpu.zeros(130, type), xpu.zeros(130, type)
      for _, f in ipairs(operators) do
        for k = 0, #edges * #edges - 1 do
          local x, y = edges[k // #edges + 1], edges[k % #edges + 1]
          if x >= least and y >= least then
            a[70], b[70] = x, y
            local ok, result = pcall(f, a, b)
            if f(x, y) >= least and f(x, y) <= greatest then
              assert.equal(f(x, y), ok and result[70])
            else
              assert.truthy(not ok and result:find(("cannot store %d "):format(f(x, y)), 1, true))
            end
          end
        end
      end
    end
  end)

  it("multiply every pair of bytes, in even and in odd lanes", function()
    for type, packed in pairs({ u8 = "u8", i8 = "i16" }) do
      local least, greatest = table.unpack(RANGES[type])
      local x, y = {}, {}
      for k = 0, 256 * 256 - 1 do
        local first, second = least + k // 256, least + k % 256
        if first * second >= least and first * second <= greatest then x[#x + 1], y[#y + 1] = first, second end
      end
      local a, b, out = xpu.array(x, type), xpu.array(y, type), xpu.zeros(#x, type)
      local function kernel(i, offset) out[i] = a[i + offset] * b[i + offset] end
      assert_packed(packed, #x - 1, kernel, 0)
      for offset = 0, 1 do
        xpu.parallel_for(#x - 1, kernel, offset)
        assert.same(tabulate(#x - 1, function(i) return x[i + offset] * y[i + offset] end), out:slice(#x - 1):totable())
        local ones = xpu.ones(N, type)
        ones[70 + offset] = 64
        support.fails(function() return ones * 4 end, "cannot store 256 ")
      end
    end
  end)

  it("keep a product of bytes whose idle neighbour does not fit", function()
    local x = tabulate(N, function(i) return i % 3 == 0 and 255 or i % 80 end)
    local a, out = xpu.array(x, "u8"), xpu.zeros(N, "u8")
    xpu.parallel_for(N, function(i) if a[i] < 80 then out[i] = a[i] * 3 end end)
    assert.same(tabulate(N, function(i) return x[i] < 80 and x[i] * 3 or 0 end), out:totable())
  end)

  it("tell products that singles would round to either side of a limit", function()
    local a, b = xpu.ones(N, "i32"), xpu.ones(N, "i32")
    for y = 3, 200 do
      a[71], b[71] = (1 << 31) // y, -y
      assert.equal((1 << 31) // y * -y, (a * b)[71])
      a[71] = a[71] + 1
      support.fails(function() return a * b end, "cannot store ")
    end
  end)

  it("divide and shift by any number that all lanes share", function()
    for _, type in ipairs({ "u8", "i16", "u32", "i32" }) do
      local x, least, greatest = scattered(type, 6), table.unpack(RANGES[type])
      x[1], x[2], x[3], x[4] = least, greatest, greatest - 1, 0
      local a, halves = xpu.array(x, type), xpu.array(x, type) & greatest
      for _, d in ipairs({ 1, 2, 3, 7, 64, 127, greatest // 2, greatest // 2 + 2, greatest - 1, greatest }) do
        assert.same(tabulate(N, function(i) return x[i] // d end), (a // d):totable())
        assert.same(tabulate(N, function(i) return x[i] % d end), (a % d):totable())
        assert.same(tabulate(N, function(i) return (x[i] & greatest) >> d end), (halves >> d):totable())
      end
      if least < 0 then assert.same(tabulate(N, function(i) return x[i] // -3 end), (a // -3):totable()) end
      assert.same(tabulate(N, function(i) return (x[i] & greatest) >> 2 end), (halves << -2):totable())
      support.matches(select(2, pcall(function() return a // 0 end)), "divide by zero")
    end
  end)

  it("tell signed elements from unsigned ones of their size", function()
    local signed, unsigned, out = xpu.full(-1, N, "i32"), xpu.full(1 << 31, N, "u32"), xpu.zeros(N, "bool")
    xpu.parallel_for(N, function(i) out[i] = signed[i] < unsigned[i] end)
    assert.is_true(out:min())
    local _, message = pcall(xpu.parallel_for, N, function(i) unsigned[i] = signed[i] end)
    support.matches(message, "cannot store %-1 .*iteration 1%f[%D]")
  end)

  it("update each element once where the last step is not a whole one", function()
    local a = xpu.full(3, N, "u8")
    xpu.parallel_for(N, function(i) a[i] = a[i] + 1 end)
    xpu.map(function(x) return x + 1 end, a, { into = a })
    assert.same({ 5, 5 }, { a:min(), a:max() })
  end)

  it("find the least and the greatest element in every place", function()
    for _, type in ipairs({ "u8", "i16", "u32", "i64", "f32", "f64" }) do
      local a = xpu.full(50, N, type)
      local least, greatest = table.unpack(RANGES[type] or { type == "i64" and math.mininteger or -math.huge, 500 })
      for at = 1, N - 1 do
        a[at], a[at + 1] = least, greatest
        assert.same({ least, greatest, at, at + 1 }, { a:min(), a:max(), a:argmin(), (a:argmax()) })
        a[at], a[at + 1] = 50, 50
      end
    end
  end)

  it("find the first of equal extremes, and the first NaN", function()
    local n = 40000
    for _, at in ipairs({ 1, 70, 16384, 16385, 33000, n - 1 }) do
      local bytes, singles = xpu.full(3, n, "u8"), xpu.full(3, n, "f32")
      bytes:slice(xpu.range(at, n)):fill(9)
      singles[at], singles[n], singles[n // 2] = 0 / 0, 0 / 0, math.huge
      assert.same({ at, at, at }, { bytes:argmax(), singles:argmax(), (singles:argmin()) })
      local most = singles:max()
      assert(most ~= most)
    end
  end)

  it("find the first extreme of a long row, wherever it is", function()
    for _, type in ipairs({ "u8", "i16", "f32", "f64" }) do
      local n = 4200
      local row = xpu.array(tabulate(n, function(i) return i * 90 // n end), type)
      for at = 1, n - 150, packs and 1 or 997 do
        local here, later = row[at], row[at + 150]
        row[at], row[at + 150] = 99, 99
        assert.equal(at, row:argmax())
        row[at], row[at + 150] = here, later
      end
    end
  end)

  it("find the first of two zeros, with its own sign", function()
    local a = xpu.full(1.0, N)
    a[66], a[129], a[N] = -0.0, 0.0, 0.0
    local least, at = xpu.parallel_reduce({ N, op = "minloc" }, function(i) return a[i] end)
    assert.same({ -math.huge, 66 }, { 1 / least, at })
  end)

  it("reduce along either axis", function()
    local rows, columns = 19, 150
    local x = scattered("i8", 3, rows * columns)
    local m = xpu.array(x, "i8"):reshape(rows, columns)
    local function row(i) return table.unpack(x, (i - 1) * columns + 1, i * columns) end
    local function column(j) return table.unpack(tabulate(rows, function(i) return x[(i - 1) * columns + j] end)) end
    assert.same(tabulate(rows, function(i) return math.max(row(i)) end), m:max(2):totable())
    assert.same(tabulate(columns, function(j) return math.min(column(j)) end), m:min(1):totable())
  end)
end)
