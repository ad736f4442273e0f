-- What is particular to GPUs. The language itself is tested by running every other spec on them.
local xpu = require("xpu")
local support = require("tests.support")

describe("a GPU launch #gpu", function()
  it("sees its own arguments, by value or through a buffer, while earlier launches are queued", function()
    local launches = 40
    local ways = {}
    for _, length in ipairs({ 100, 470, 490, 4050, 4080, 5120 }) do
      local value = xpu.struct({ { numbers = { "i64", length } } })({})
      local out = xpu.zeros(launches, "i64")
      local function kernel(i)
        out[i] = value.numbers[1] + value.numbers[i] + value.numbers[length]
      end
      local expected = {}
      for k = 1, launches do
        value.numbers[k], value.numbers[length] = 1000 * k, k
        xpu.parallel_for(xpu.range(k, k), kernel)
        expected[k] = 1000 + 1000 * k + k
      end
      assert.same(expected, out:totable())
      ways[length] = xpu.inspect(1, kernel).notes
    end
    support.matches(ways[100], "by value")
    support.matches(ways[5120], "through a device buffer")
  end)

  it("gives each iteration of an awkward range its own indices", function()
    local function misplaced(a, b, c)
      local seen = xpu.zeros(a, b, c, "i32")
      xpu.parallel_for({ a, b, c }, function(i, j, k)
        seen[i][j][k] = seen[i][j][k] + ((i - 1) * b + j - 1) * c + k
      end)
      local flat = seen:reshape(a * b * c)
      return xpu.parallel_reduce(#flat, function(i)
        return flat[i] == i and 0 or 1
      end)
    end
    for _, shape in ipairs({ { 1, 1, 1 }, { 1021, 1, 3 }, { 3, 257, 641 }, { 5, 64, 1024 }, { 1, 1025, 1 },
      { 3, 43, 510 } }) do
      assert.equal(0, misplaced(table.unpack(shape)))
    end
  end)

  it("finds the indices of iterations beyond 2^31 #no_gpu_sanitizer", function()
    local n, m = 46349, 46351
    assert.equal(n * (n + 1) // 2 * (m * (m + 1) // 2), xpu.parallel_reduce({ n, m }, function(i, j)
      return i * j
    end))
  end)

  it("stops a huge range at its lowest fault", function()
    support.fails(function()
      xpu.parallel_for({ 1000003, 999983, 7 }, function(_, j, k)
        if j >= 100 and k == 5 then
          error("far enough")
        end
      end)
    end, "far enough", "%(1, 100, 5%)")
  end)

  it("reduces patches of rows, each block several, and finds their lowest fault", function()
    local n, m = 1203, 1021
    local function term(i, j, bad)
      if i > bad and j >= (i == bad + 1 and 900 or 1) then error("too far") end
      return i * j
    end
    assert.equal(n * (n + 1) // 2 * (m * (m + 1) // 2), xpu.parallel_reduce({ n, m }, term, n))
    support.fails(function() xpu.parallel_reduce({ n, m }, term, 801) end, "too far", "%(802, 900%)")
  end)

  it("takes each pass of a loop that counts once, whatever is left after whole rounds", function()
    local lengths = xpu.array({ 0, 1, 2, 1023, 1024, 1025, 2048, 2049, 5000 }, "i64")
    local out, ramp = xpu.zeros(#lengths, 4, "i64"), xpu.linspace(1, 2049, 2049):astype("i64")
    local function hashes(i, into)
      local up, down, edge = 0, 0, 0
      for k = 1, lengths[i] do up = 31 * up + k * lengths[2] end
      for k = lengths[i], 1, -1 do down = 31 * down + k end
      for k = math.maxinteger - lengths[i], math.maxinteger do edge = 31 * edge + k end
      local k, below = 5, 0
      while k < lengths[i] + 5 do k, below = k + 1, 31 * below + k end
      while k <= 2 * lengths[i] do k, below = k + 1, 31 * below + k end
      for position, value in ipairs(i % 2 == 0 and ramp or lengths) do edge = 31 * edge + position * value end
      for position, value in ipairs(ramp) do
        if position == lengths[i] then break end
        up = 31 * up + value
      end
      into[i][1], into[i][2], into[i][3], into[i][4] = up, down, edge, below
    end
    local expected = out:totable()
    for i = 1, #lengths do hashes(i, expected) end
    xpu.parallel_for(#lengths, hashes, out)
    assert.same(expected, out:totable())
  end)

  it("gives the same sums in blocks of every size", function()
    local function term(i, j, passes)
      local sum = 0
      for k = 1, passes do sum = sum + (i * j ~ k) end
      return sum
    end
    local totals = xpu.zeros(40000, "i64")
    for _, n in ipairs({ 1, 33, 700, 5000, 40000 }) do
      assert.equal(5 * n * (n + 1), xpu.parallel_reduce({ n, 4 }, function(i, j) return term(i, j, n // n) ~ 1 end))
      xpu.parallel_teams(n, function(team, t)
        totals[t] = team:parallel_reduce(t % 3 * 150, function() return t end)
      end)
      assert.equal(0, xpu.parallel_reduce(n, function(t) return totals[t] ~ t % 3 * 150 * t end))
    end
  end)

  it("keeps shared arrays apart when one is read by columns", function()
    local out = xpu.zeros(2, 8, 16, "i32")
    xpu.parallel_teams(1, function(team)
      local before, tile, after = team:shared(16, "i32"), team:shared(2, 16, 8, "i32"), team:shared(16, "i32")
      team:parallel_for(16, function(k) before[k], after[k] = 1000 * k, 100000 * k end)
      team:parallel_for({ 2, 16, 8 }, function(p, i, j) tile[p][i][j] = (p * 16 + i) * 8 + j end)
      team:parallel_for({ 2, 8, 16 }, function(p, j, i) out[p][j][i] = tile[p][i][j] + before[i] + after[i] end)
    end)
    assert.equal(0, xpu.parallel_reduce(out.shape, function(p, j, i)
      return out[p][j][i] ~ (p * 16 + i) * 8 + j + 101000 * i
    end))
  end)

  it("reads zeros from a shared array that nothing writes", function()
    local sums = xpu.ones(2)
    xpu.parallel_teams(2, function(team, t)
      local zeros = team:shared(300)
      sums[t] = team:parallel_reduce(300, function(i) return zeros[i] end) + zeros[t]
    end)
    assert.same({ 0, 0 }, sums:totable())
  end)

  it("multiplies complex matrices that are not aligned as the maker's BLAS wants", function()
    local Row = xpu.struct({ { before = "f64" }, { z = "c128" }, { after = "f64" } })
    local column = xpu.full(Row({ z = xpu.complex(0, 2) }), 3, 1, Row):field("z")
    assert.is_true(xpu.matmul(column:transpose(), column)[1][1] == xpu.complex(-12, 0))
  end)

  it("combines in index order across threads, warps and blocks", function()
    local function join(a, b)
      return { first = a.first, last = b.last, gaps = a.gaps + b.gaps + (b.first == a.last + 1 and 0 or 1) }
    end
    for _, n in ipairs({ 1, 33, 1025, 700001 }) do
      local init = { first = 0, last = 0, gaps = 0 }
      assert.same({ first = 0, last = n, gaps = 0 }, xpu.parallel_reduce({ n, op = join, init = init }, function(i)
        return { first = i, last = i, gaps = 0 }
      end))
    end
  end)

  it("scans in index order through every level of its tree of tiles", function()
    -- Maps x -> a * x + b do not commute, and wrap round exactly.
    local Map = xpu.struct({ { a = "i64" }, { b = "i64" } })
    local function compose(f, g)
      return Map({ a = g.a * f.a, b = g.a * f.b + g.b })
    end
    local n = 1024 * 32 * 33 + 5
    local out = xpu.zeros(n, Map)
    local total = xpu.parallel_scan({ n, op = compose, init = Map({ a = 1 }), exclusive = true }, out, function(i)
      return Map({ a = 2 * i + 1, b = i })
    end)
    assert.same({ 1, 0 }, { out[1].a, out[1].b })
    assert.equal(0, xpu.parallel_reduce(n - 1, function(i)
      return out[i + 1].b == (2 * i + 1) * out[i].b + i and 0 or 1
    end))
    assert.equal((2 * n + 1) * out[n].b + n, total.b)
  end)

  it("ends a scan of floats with the bits of its total", function()
    for _, n in ipairs({ 5, 2048, 70001 }) do
      local out = xpu.zeros(n)
      local total = xpu.parallel_scan(n, out, function(i)
        return 1 / i
      end)
      assert.equal(total, out[n])
    end
  end)

  it("gives a team more shared memory than a kernel has by default", function()
    local sums = xpu.zeros(2, "i64")
    xpu.parallel_teams({ 2, threads = 1000 }, function(team, t)
      local numbers = team:shared(7000, "i64")
      team:parallel_for(7000, function(i)
        numbers[i] = i * t
      end)
      sums[t] = team:parallel_reduce(7000, function(i)
        return numbers[7001 - i]
      end)
    end)
    assert.same({ 24503500, 49007000 }, sums:totable())
  end)

  it("combines results too large for all warps to share at once", function()
    local Wide = xpu.struct({ { numbers = { "i64", 129 } } })
    local total = xpu.parallel_reduce(1000, function(i)
      local wide = Wide({})
      wide.numbers[1], wide.numbers[129] = 1, i
      return wide
    end)
    assert.same({ 1000, 500500 }, { total.numbers[1], total.numbers[129] })
  end)

  it("updates narrow elements atomically, leaving their neighbours alone", function()
    local Cell = xpu.struct({ { a = "u8" }, { b = "i8" }, { c = "i16" }, { d = "f32" }, { e = "u32" }, { f = "f64" } })
    local cells = xpu.zeros(3, Cell)
    xpu.parallel_for(100, function(i)
      local cell = cells[2]
      xpu.atomic.add(cell, "a", 2)
      xpu.atomic.min(cell, "b", -i)
      xpu.atomic.add(cell, "c", -i)
      xpu.atomic.add(cell, "d", 2.0 ^ -140)
      xpu.atomic.max(cell, "e", 4000000000 - i)
      xpu.atomic.min(cell, "f", -i / 4)
    end)
    local zero = { a = 0, b = 0, c = 0, d = 0, e = 0, f = 0 }
    local updated = { a = 200, b = -100, c = -5050, d = 100 * 2.0 ^ -140, e = 3999999999, f = -25 }
    assert.same({ zero, updated, zero }, cells:totable())
  end)

  it("accumulates 64-bit sums of either sign, in shared memory or without it", function()
    for _, length in ipairs({ 3, 4000 }) do
      local sums, expected = xpu.zeros(length, "i64"), xpu.zeros(length, "i64"):totable()
      local function add(i, into)
        local k = i % length + 1
        into[k] = into[k] + i * 0x9e3779b97f4a7c15
      end
      xpu.parallel_for(20000, add, sums)
      for i = 1, 20000 do
        add(i, expected)
      end
      assert.same(expected, sums:totable())
    end
  end)

  it("reports one whole fault when many threads fail while combining", function()
    local function refuse(a, b)
      if a > 0 and b > 0 then
        error(a * 0x0101010101)
      end
      return a + b
    end
    local message = support.fails(function()
      xpu.parallel_reduce({ 200, op = refuse, init = 0 }, function(i)
        return i
      end)
    end)
    assert.equal(0, message:match("%d%d%d%d%d%d%d%d%d%d+") % 0x0101010101)
  end)

  it("keeps the first prints that fit, and counts the others", function()
    local output = support.output("xpu.parallel_for(65536 + 7, function() print(1) end)")
    assert.equal(65536, select(2, output:gsub("%f[^\n%z]1\n", "")))
    support.matches(output, "%f[%d]7%f[%D]")
  end)

  it("gets its own results and faults while other threads use the device", function()
    assert.is_true(require("tests.host").in_threads([[
      local xpu = require("xpu")
      local mine = tonumber(tostring({}):match("0x%x+"))
      local x = xpu.full(mine, 2000, "i64")
      local function element(i) return x[i] end
      for round = 1, 30 do
        assert(xpu.parallel_reduce(2000 - round, element) == (2000 - round) * mine)
        local _, message = pcall(xpu.parallel_reduce, xpu.range(mine + round, mine + 99), element)
        assert(message:find("index " .. mine + round, 1, true))
      end]]))
  end)

  for kind, factors in pairs({ arithmetic = "nil ", loads = "xpu.full(0.5, 2) " }) do
    it("is stopped by Ctrl-C in a loop of " .. kind .. ", and the next one works #no_gpu_sanitizer", function()
      support.matches(support.output("local factors = " .. factors .. [[
        local function spin(n)
          return xpu.parallel_reduce(5000, function(i)
            local x = i + 0.5
            while x ~= n do x = x * (factors and factors[x > 1 and 1 or 2] or 0.5) end
            return 1
          end)
        end
        spin(0.0)
        local signal <close> = io.popen("sleep 1; kill -INT $PPID")
        print(pcall(spin, -1.0))
        print(spin(0.0))
      ]]), "^false\t.*interrupted.*\n5000$")
    end)
  end
end)

describe("a GPU's memory #gpu", function()
  it("is filled with patterns of any size, to the last byte", function()
    local Odd = xpu.struct({ { bytes = { "u8", 3 } } })
    for _, n in ipairs({ 1, 5461, 5462, 100003 }) do
      local odd = xpu.zeros(n + 1, Odd)
      odd:slice(xpu.range(1, n)):fill(Odd({ bytes = { 1, 2, 3 } }))
      assert.equal(321 * n, xpu.parallel_reduce(n + 1, function(i)
        return odd[i].bytes[1] + 10 * odd[i].bytes[2] + 100 * odd[i].bytes[3]
      end))
    end
  end)

  it("keeps each upload, though the host changes its source at once", function()
    local gpu = xpu.device()
    for _, n in ipairs({ 1000, 200000, 700001 }) do
      local source, copies = xpu.zeros(n, { device = "cpu" }), {}
      for k = 1, 8 do
        source:fill(k)
        copies[k] = source:to(gpu)
      end
      for k, copy in ipairs(copies) do
        assert.same({ k, k }, { copy[1], copy[n] })
      end
      local ramp = xpu.linspace(1, n, n):to("cpu"):to(gpu):to("cpu")
      for i = 1, n, 997 do
        assert.equal(i, ramp[i])
      end
    end
  end)
end)
