-- The traps of SIMD lanes: tails, divergence, faults in some lanes, and memory next to an array's ends.
-- On devices without lanes the same kernels must give the same answers.
local oracle = require("tests.oracle")
local support = require("tests.support")
local xpu = require("xpu")

local has_lanes = xpu.device().backend == "cpu" and os.getenv("XPU_SIMD") ~= "none"

--- Enough arithmetic to make lanes pay whatever else a kernel does. It is 0.0 for every integer below 2^40.
local function ballast(i)
  local x = i + 0.0
  for _ = 1, 200 do
    x = (x + 1.5) * 2 * 0.5 - 1.5
  end
  return x - i
end

--- A launch that fails the test if it could have run in lanes and does not.
local function in_lanes(launch)
  return function(range, f, ...)
    if has_lanes then
      local notes = xpu.inspect(range, f, ...).notes
      support.matches(type(notes) == "table" and table.concat(notes, "\n") or notes, "runs in %d+ lanes")
    end
    return launch(range, f, ...)
  end
end
local parallel_for, parallel_reduce = in_lanes(xpu.parallel_for), in_lanes(xpu.parallel_reduce)

local function tabulate(n, f)
  local values = {}
  for i = 1, n do
    values[i] = f(i)
  end
  return values
end

describe("lanes", function()
  it("write every element of a slice and none beside it, for each type and length", function()
    local types = { "f64", "f32", "i64", "i32", "i16", "i8", "u32", "u16", "u8" }
    local function copy(i, from, to)
      if ballast(i) == 0 and i % 5 ~= 0 then
        for k = 1, #types do
          to[k][i] = from[k][i] + 1
        end
      end
    end
    for _, n in ipairs({ 1, 2, 3, 7, 8, 9, 31, 33, 67 }) do
      local whole, from, to = {}, {}, {}
      for k, type in ipairs(types) do
        local sign = type:find("u") and 1 or -1
        whole[k] = xpu.full(99, n + 16, type)
        from[k] = xpu.array(tabulate(n, function(i) return sign * i end), type)
        to[k] = whole[k]:slice(xpu.range(4, n + 3))
      end
      parallel_for(n, copy, from, to)
      for k, type in ipairs(types) do
        local sign = type:find("u") and 1 or -1
        assert.same(tabulate(n + 16, function(at)
          local i = at - 3
          return i >= 1 and i <= n and i % 5 ~= 0 and sign * i + 1 or 99
        end), whole[k]:totable(), type)
      end
    end
  end)

  it("follow no index of a lane that is masked off", function()
    local n = 45
    local where = xpu.array(tabulate(n, function(i) return i % 3 == 0 and 1 << 44 or n + 1 - i end), "i64")
    local from, flags = xpu.array(tabulate(n, function(i) return -i end), "i16"), xpu.zeros(n, "bool")
    local to, never = xpu.zeros(n), xpu.zeros(n)
    parallel_for(n, function(i, far)
      if where[i] <= n then
        to[i], flags[where[i]] = from[where[i]] + ballast(i), i % 2 == 0
      elseif i > n then
        never[i] = from[far]
      end
    end, 1 << 44)
    assert.same(tabulate(n, function(i) return i % 3 == 0 and 0 or i - n - 1 end), to:totable())
    assert.same(tabulate(n, function(at) return (n + 1 - at) % 3 ~= 0 and (n + 1 - at) % 2 == 0 end), flags:totable())
  end)

  it("leave loops at different times, each with its own values", function()
    local function search(limit)
      local last
      for a = 1, 20 do
        last = a * a
        for b = 1, a do
          if (a + b) % 4 == 0 then goto continue end
          if a * b > limit then return a, b, last end
          ::continue::
        end
      end
      return 0, 0, last
    end
    oracle.agree(77, function(i, emit)
      local passes = 0
      local seen
      repeat
        passes = passes + 1
        seen = 3 * passes
      until seen >= i
      local a, b, last = search(6 * i)
      emit(passes) emit(seen) emit(a) emit(b) emit(last) emit(ballast(i))
    end)
  end)

  it("keep a local table for each lane, however large", function()
    for _, size in ipairs({ 5, 600 }) do
      local zeros = tabulate(size, function() return 0 end)
      local function pick(i)
        local own, shared = { table.unpack(zeros) }, { 10, 20, 30 }
        for k = 1, size do
          own[k] = k * i
        end
        if i % 2 == 0 then own[i % size + 1] = -1 end
        return own[(i * i) % size + 1] + shared[i % 3 + 1] + ballast(i)
      end
      local picked = xpu.zeros(50)
      parallel_for(50, function(i) picked[i] = pick(i) end)
      assert.same(tabulate(50, pick), picked:totable())
    end
  end)

  it("divide exactly", function()
    local integers = { 1, -1, 3, -7, 10007, (1 << 31) - 1, (1 << 50) - 1, -(1 << 50), (1 << 53) + 1,
      6364136223846793005, math.maxinteger, math.mininteger, math.maxinteger - 2, 0x7ffffffffffffc01, 49, 49 * 1000003 }
    local floats = { 0.1, -0.3, 1.0, 3.0, 1e-310, 1e300, -1e17, 2 ^ 53, 0.7, math.pi, -0.0, math.huge,
      6.0, 0.01, 1 / 3, 5e-324 }
    oracle.agree(256, function(i, emit)
      local p, q = (i - 1) % 16 + 1, (i - 1) // 16 + 1
      local a, b, x, y = integers[p], integers[q], floats[p], floats[q]
      emit(a // b) emit(a % b) emit(math.fmod(a, b)) emit(a // 8) emit(a % 1000) emit(a + 0.0)
      local rest = x % y
      emit(rest == rest and rest) emit(ballast(i))
    end)
  end)

  it("divide small integers exactly, just at and beside each multiple", function()
    local divisors = { 1, -1, 3, -3, 7, 49, -10007, 16777259, (1 << 47) + 5, (1 << 53) + 1, math.mininteger }
    oracle.agree(16 * #divisors, function(i, emit)
      local b = divisors[(i - 1) // 16 + 1]
      local multiple = ((1 << 48) - 2 >> i % 16 * 3) * (i % 2 * 2 - 1) // b * b
      for step = -1, 1 do
        local a = multiple + step
        local small = math.abs(b) > 1 << 40 and a % 5 - 2 or a
        emit(small // b) emit(small % b)
      end
      emit(ballast(i))
    end)
  end)

  it("give a value the same bits in a tail as in a full vector #compiled", function()
    local results = xpu.zeros(37)
    parallel_for(37, function(i) results[i] = math.exp(0.37 + ballast(i)) + math.sin(1.1 + ballast(i)) end)
    assert.same(tabulate(37, function() return results[1] end), results:totable())
  end)

  it("visit each index of stepped ranges and short rows once", function()
    local function light(i, j, k, marks) marks[i][j][k] = marks[i][j][k] + i * 100 + j * 10 + k end
    local function heavy(i, j, k, marks) light(i, j, k, marks) marks[i][j][k] = marks[i][j][k] + ballast(i + k) end
    for _, kernel in ipairs({ light, heavy }) do
      for _, last in ipairs({ 1, 5, 41 }) do
        local marks, expected = xpu.zeros(9, 4, last), xpu.zeros(9, 4, last):totable()
        xpu.parallel_for({ xpu.range(9, 1, -4), 4, xpu.range(1, last, 2) }, kernel, marks)
        for i = 9, 1, -4 do
          for j = 1, 4 do
            for k = 1, last, 2 do
              kernel(i, j, k, expected)
            end
          end
        end
        assert.same(expected, marks:totable())
      end
    end
  end)

  it("find the neighbours on periodic and clamped grids, and indices that are far outside", function()
    local types = { "f64", "u8" }
    local function neighbours(i, from, n, far)
      return from[i % n + 1] + 2 * from[(i - 2) % n + 1] + 4 * from[math.max(i - 1, 1)] + 8 * from[i < n and i + 1 or 1]
        + 16 * from[(i + far) % n + 1] + (i - 3) % -n
    end
    for _, type in ipairs(types) do
      for _, n in ipairs({ 1, 7, 40, 131 }) do
        local values = tabulate(n, function(i) return i * 7 % 251 end)
        local from, to, far = xpu.array(values, type), xpu.zeros(n), n == 40 and -1000 or n
        parallel_for(n, function(i) to[i] = neighbours(i, from, n, far) + ballast(i) end)
        assert.same(tabulate(n, function(i) return neighbours(i, values, n, far) end), to:totable())
      end
    end
  end)

  it("read every other element, and nothing after the last", function()
    for _, type in ipairs({ "f64", "f32" }) do
      local from, to = xpu.array(tabulate(127, function(i) return i * i end), type), xpu.zeros(64)
      parallel_for(64, function(i) to[i] = from[2 * i - 1] + ballast(i) end)
      assert.same(tabulate(64, function(i) return (2 * i - 1) ^ 2 end), to:totable())
    end
  end)

  it("update short rows in place, and report a fault in one", function()
    for _, width in ipairs({ 2, 3, 5, 6 }) do
      local rows, shifts = xpu.ones(5000, width), xpu.linspace(1, 4999, 4999)
      local function shift(i, k) rows[i][k] = rows[i][k] + shifts[i] * k end
      -- Only the first gets special code, which is faster as scalar code than in portable lanes.
      local launch = width == 2 and os.getenv("XPU_SIMD") ~= "portable" and parallel_for or xpu.parallel_for
      launch({ 4999, width }, shift)
      assert.same(tabulate(5000, function(i)
        return tabulate(width, function(k) return i < 5000 and 1 + shifts[i] * k or 1 end)
      end), rows:totable())
      support.fails(function() xpu.parallel_for({ 5000, width }, shift) end, "iteration %(5000, 1%)")
    end
  end)

  it("are twice as many for floats, beside which other types still work #compiled", function()
    local n = 77
    local floats, counts = xpu.array(tabulate(n, function(i) return i end), "f32"), xpu.zeros(n, "i16")
    local doubles, range = xpu.zeros(n), { n, precision = "f32" }
    local function halve(i)
      local x = floats[n + 1 - i]
      for _ = 1, 200 do
        x = (x + 1.5) * 2 * 0.5 - 1.5
      end
      if i % 3 ~= 0 then doubles[i], counts[i] = x / 2, x > 40 and i // 5 or -i end
    end
    local lanes = tonumber(xpu.inspect(range, halve).notes:match("runs in (%d+) lanes"))
    if lanes and lanes > 2 then
      assert.equal(2 * xpu.inspect(n, halve).notes:match("runs in (%d+) lanes"), lanes)
    end
    parallel_for(range, halve)
    assert.same(tabulate(n, function(i) return i % 3 ~= 0 and (n + 1 - i) / 2 or 0 end), doubles:totable())
    assert.same(tabulate(n, function(i) return i % 3 ~= 0 and (i < 38 and i // 5 or -i) or 0 end), counts:totable())
  end)

  it("combine results of every type when they are twice as many #compiled", function()
    local n = 77
    local floats = xpu.array(tabulate(n, function(i) return i end), "f32")
    local function square(i)
      local x = floats[i]
      return (x + 1.5) * (x - 1.5) + (x + 0.5) * (x - 0.5) - x * x + 2.5
    end
    local function reduce(op, f) return xpu.parallel_reduce({ n, op = op, precision = "f32" }, f) end
    assert.equal(n - 10, reduce("sum", function(i) return square(i) > 100 and 1 or 0 end))
    assert.equal(n * n, reduce("max", square))
    assert.is_true(reduce("or", function(i) return square(i) == 100 end))
  end)

  it("run rows as one only where they adjoin in every array", function()
    local function add(i, j, to, from) to[i][j] = to[i][j] + from[i][j] end
    for _, width in ipairs({ 3, 5 }) do
      local from = xpu.array(tabulate(40, function(i) return tabulate(width, function(j) return 10 * i + j end) end))
      local to = xpu.zeros(40, 3)
      parallel_for({ xpu.range(2, 39), 3 }, add, to, from)
      assert.same(tabulate(40, function(i)
        return tabulate(3, function(j) return i > 1 and i < 40 and 10 * i + j or 0 end)
      end), to:totable())
    end
  end)

  it("report the lowest fault, though a higher lane meets its own first", function()
    local steps = xpu.array(tabulate(5000, function(i) return i == 1234 and 40 or i > 1234 and 1 or 0 end), "i32")
    support.fails(function()
      parallel_for(5000, function(i)
        local count = ballast(i)
        -- A lane that went on after its fault would never leave.
        while steps[i] > 0 do
          count = count + 1
          if count >= steps[i] then error("gave up") end
        end
      end)
    end, "gave up", "iteration %(?1234")
  end)

  it("report the lowest fault after one at an index that all lanes share", function()
    local x, y, where = xpu.zeros(64), xpu.zeros(64), xpu.ones(64, "i64")
    x[18], where[17] = 1, 1000
    support.fails(function()
      xpu.parallel_for(64, function(i, far) y[i] = (x[i] > 0 and x[far] or 0.0) + x[where[i]] end, 99)
    end, "index 1000 .* in iteration 17")
  end)

  it("combine in index order when the operation does not commute", function()
    -- Maps x -> slope * x + offset, packed in one integer and composed.
    local function append(a, b)
      return (a // 4096 * (b // 4096) % 4093) * 4096 + (a % 4096 * (b // 4096) + b % 4096) % 4093
    end
    local function element(i) return (i % 7 + 2) * 4096 + i % 11 + math.floor(ballast(i)) end
    local expected = 4096
    for i = 1, 3001 do
      expected = append(expected, element(i))
    end
    assert.equal(expected, parallel_reduce({ 3001, op = append, init = 4096 }, element))
  end)

  it("add up when several hit one bin, with and without a private copy", function()
    local function count(i, bins)
      if i % 4 ~= 0 and ballast(i) == 0 then bins[i % 3 + 1] = bins[i % 3 + 1] + 1 end
    end
    for _, size in ipairs({ 3, 100000 }) do
      local bins = xpu.zeros(size, "u16")
      parallel_for(1200, count, bins)
      assert.same({ 300, 300, 300 }, { bins[1], bins[2], bins[3] })
    end
  end)

  it("update booleans", function()
    local any, taken = xpu.zeros(4, "bool"), xpu.zeros(2, 4, "bool")
    local firsts = parallel_reduce(40, function(i)
      local k = i % 4 + 1
      any[k] = any[k] or i == 7
      local swapped, set = xpu.atomic.exchange(taken[1], k, i > 0), xpu.atomic.cas(taken[2], k, false, i > 0)
      return (swapped and 0 or 1) + (set and 0 or 1) + ballast(i)
    end)
    assert.same({ false, false, false, true }, any:totable())
    assert.equal(8, firsts)
  end)

  it("stream a large output that starts anywhere #compiled", function()
    local n = (3 << 20) + 5
    local whole = xpu.zeros(n + 6)
    local part = whole:slice(xpu.range(4, n + 3))
    xpu.parallel_for(n, function(i) part[i] = i end)
    assert.equal(0, xpu.parallel_reduce(n + 6, function(at)
      return whole[at] == (at > 3 and at <= n + 3 and at - 3 or 0) and 0 or 1
    end))
  end)

  it("stream the rows of a large output wherever they start and end #compiled", function()
    for _, case in ipairs({ { 1031, 3, "f64" }, { 259, 2, "f32" }, { 40, 5, "f64" }, { 32, 1, "f64" } }) do
      local columns, first, element = table.unpack(case)
      local rows, last = (4 << 20) // (columns - 2 * first) + 1, columns + 1 - first
      local out = xpu.zeros(rows, columns, element)
      local function count_wrong(sign)
        return xpu.parallel_reduce({ rows, columns }, function(i, j)
          return out[i][j] == (j >= first and j <= last and sign * (i + 64 * j) or 0) and 0 or 1
        end)
      end
      xpu.parallel_for({ rows, xpu.range(first - 1, last - 1) }, function(i, j) out[i][j + 1] = i + 64 * (j + 1) end)
      assert.equal(0, count_wrong(1), columns)
      xpu.parallel_for(rows, function(i)
        for j = first, last do out[i][j] = -i - 64 * j end
      end)
      assert.equal(0, count_wrong(-1), columns)
    end
  end)

  it("multiply, divide and convert integers at the limits of each type", function()
    local limits = { i8 = 1 << 7, u8 = 1 << 8, i32 = 1 << 31, u32 = 1 << 32, i64 = 1 << 62 }
    for element, limit in pairs(limits) do
      local least = element:find("u") and 0 or -limit
      local values = xpu.array(tabulate(40, function(i)
        return ({ least + i // 4, limit - 1 - i // 4, i, (least + limit) // 2 + i })[i % 4 + 1]
      end), element)
      oracle.agree(39, function(i, emit)
        local a, b = values[i], values[i + 1]
        emit(a + ballast(i))
        emit(a * b)
        emit(a * 1103515245)
        emit(a * -0x3f58476d1ce4e5b9)
        emit((a & 0xffffffff) * (b << 7))
        emit(a // 7)
        emit(a % 7)
        emit(a // 16)
        emit(a * 65535 % 1000003)
        emit(a * 65537 // 140737488355327)
      end)
    end
  end)

  it("keep each complex number in its place, in whichever lane it is worked on", function()
    local complex = xpu.complex
    local function parts(z) return { z.re, z.im } end
    for _, types in ipairs({ { "c64", "c64" }, { "c64", "c128" }, { "c128", "c64" }, { "c128", "c128" } }) do
      for _, n in ipairs({ 1, 4, 7, 8, 21, 203 }) do
        local p = tabulate(n, function(i) return complex(i, 3 - i * i % 11) end)
        local q = tabulate(n, function(i) return complex(i % 5 - 2, i % 7) end)
        local x, y = xpu.array(p, types[1]), xpu.array(q, types[2])
        local all, weights, sum, weighted = xpu.zeros(n + 1, types[2]), xpu.linspace(1, n, n), complex(0, 0), 0
        for i = 1, n do sum, weighted = sum + p[i]:conj() * q[i], weighted + p[i].im * i end
        assert.same(parts(sum), parts(xpu.dot(x, y)))
        assert.equal(weighted, xpu.parallel_reduce(n, function(i) return x[i].im * i end))
        assert.equal(weighted, xpu.parallel_reduce(n, function(i) return x[i].im * weights[i] end))
        local out = all:slice(xpu.range(2, n + 1))
        xpu.parallel_for(n, function(i) out[i] = x[i] * y[i] end)
        xpu.parallel_for(n, function(i) out[i] = out[i] * complex(x[i].im, 2) end)
        assert.same(tabulate(n, function(i) return parts(p[i] * q[i] * complex(p[i].im, 2)) end),
          tabulate(n, function(i) return parts(out[i]) end))
        assert.same({ 0, 0 }, parts(all[1]))
      end
    end
  end)

  it("do the same arithmetic on the fields of a record, though only one of them is small", function()
    local n = 37
    local from = xpu.array(tabulate(n, function(i) return { -i, (i << 55) + 1 } end), "i64")
    local products, halves = xpu.zeros(n, 2, "i64"), xpu.zeros(n, 2)
    local function multiply(i) products[i][1], products[i][2] = from[i][1] * 1003, from[i][2] * 0x123456789 end
    local function halve(i) halves[i][1], halves[i][2] = (from[i][1] & 255) * 0.5, (from[i][2] & -2) * 0.5 end
    xpu.parallel_for(n, multiply)
    xpu.parallel_for(n, halve)
    assert.same(tabulate(n, function(i) return { -i * 1003, ((i << 55) + 1) * 0x123456789 } end), products:totable())
    assert.same(tabulate(n, function(i) return { (256 - i) / 2, i * 2 ^ 54 } end), halves:totable())
  end)

  it("round floats on both sides of 2^51 to integers, and back", function()
    local values = xpu.array(tabulate(64, function(i)
      return (i % 8 < 4 and 1 or -1) * (({ 0, 2.0 ^ 31, 2.0 ^ 51, 2.0 ^ 62 })[(i - 1) // 16 + 1] + (i % 4 - 2) * 0.75)
    end))
    oracle.agree(64, function(i, emit)
      local x = values[i] + ballast(i)
      emit(math.floor(x))
      emit(math.ceil(x))
      emit(math.ceil(x) * 1.0)
      emit(x - math.floor(x))
      emit(math.tointeger(x))
    end)
  end)
end)

describe("the CPU's threads #once", function()
  it("give sums and scans the same bits however many they are", function()
    local program = [[
      local sums = xpu.zeros(100003)
      print(("%a %a %a"):format(xpu.parallel_reduce({ 1013, 977 }, function(i, j) return 1 / (i + j * 0.3) end),
        xpu.parallel_scan(#sums, sums, function(i) return 1 / i end), sums[77777]))]]
    local function sum(threads) return support.output(program, { env = { OMP_NUM_THREADS = threads } }) end
    assert.same({ sum("1"), sum("1") }, { sum("2"), sum("7") })
  end)

  it("give a short sum the same bits after a long launch, whose threads it then takes", function()
    local x = xpu.zeros(5003)
    local function sum() return xpu.parallel_reduce(#x, function(i) return 1 / i end) end
    local alone = sum()
    xpu.parallel_for(#x, function(i)
      while x[i] < i % 7 do x[i] = x[i] + 0.5 end
    end)
    assert.equal(alone, sum())
  end)

  it("merge every share of their private copies", function()
    local program = [[
      local bins = xpu.zeros(70001, xpu.struct({ { hits = "i16" }, { weight = "f64" } }))
      xpu.parallel_for(70001 * 20, function(i)
        local bin = bins[i * 11 % #bins + 1]
        bin.hits, bin.weight = bin.hits + 1, bin.weight + 0.5
      end)
      print(xpu.parallel_reduce(#bins, function(i) return bins[i].hits == 20 and bins[i].weight == 10 and 1 or 0 end))]]
    for _, threads in ipairs({ "1", "3" }) do
      assert.equal(70001, tonumber(support.output(program, { env = { OMP_NUM_THREADS = threads } })))
    end
  end)

  it("stop a counted loop on Ctrl-C, however its limit is written", function()
    support.matches(support.output([[
      local x = xpu.ones(64)
      for _, limit in ipairs({ "n", "n > 0 and 0x7fffffffffffffff or 10" }) do
        local count = load("local x = ... return function(i, n) local s = 0 for _ = 1, " .. limit
          .. " do s = s * 0.5 + x[i] end x[i] = s end")(x)
        xpu.parallel_for(64, count, 0)
        local sender <close> = io.popen("sleep 0.3; kill -INT $PPID")
        print(pcall(xpu.parallel_for, 64, count, 1 << 60))
      end]]), "^false\t[^\n]*interrupted\nfalse\t[^\n]*interrupted$")
  end)

  it("stop on Ctrl-C only while the program does not ignore it", function()
    assert.equal("true\ntrue\nfalse", support.output([[
      local ignore = xpu.cfunction({ name = "ignore", args = { "i32" }, returns = "i32", include = { "signal.h" },
        source = "int ignore(int on) { return signal(SIGINT, on ? SIG_IGN : SIG_DFL) == SIG_IGN; }" })
      local now = xpu.cfunction({ name = "now", returns = "f64", args = {}, include = { "time.h" },
        source = "double now(void) { return (double)clock() / CLOCKS_PER_SEC; }" })
      local function set(on) return xpu.parallel_reduce(1, function() return ignore(on) end) end
      local function spin(_, seconds) local start = now() while now() - start < seconds do end end
      xpu.parallel_for(1, spin, 0.0)
      for _, on in ipairs({ 1, 1, 0 }) do
        set(on)
        local sender <close> = io.popen("sleep 0.2; kill -INT $PPID")
        print((pcall(xpu.parallel_for, 1, spin, on == 1 and 0.5 or math.huge)))
      end]]))
  end)

  it("stop an endless loop on Ctrl-C, and leave the interpreter's handler in place", function()
    local output = support.output([[
      local x = xpu.ones(100)
      local function spin(i) while x[i] > 0 do end end
      local function interrupt() return io.popen("sleep 0.3; kill -INT $PPID") end
      x:fill(0) xpu.parallel_for(100, spin) x:fill(1)
      for _, n in ipairs({ 1, 100 }) do
        local sender <close> = interrupt()
        print(pcall(xpu.parallel_for, n, spin))
      end
      local sender <close> = interrupt()
      print(pcall(function() while true do end end))]])
    support.matches(output, "^false\t[^\n]*interrupted\nfalse\t[^\n]*interrupted\nfalse\t[^\n]*interrupted!$")
  end)
end)
