-- Lanes move neighbouring elements as whole vectors: rows, structs and stepped elements. Each must reach its own
-- place and no other, also where the layout is not the one that the kernel suggests.
local oracle = require("tests.oracle")
local support = require("tests.support")
local xpu = require("xpu")

local N = 53

local function numbered(columns, type, first)
  local a = xpu.zeros(N, xpu.range(first or 1, (first or 1) + columns - 1), type)
  for i = 1, N do
    for k = 1, columns do a[i][(first or 1) + k - 1] = 10 * i + k end
  end
  return a
end

local function flattened(a) return a:clone():reshape(a.size):totable() end

--- Runs the statements as a kernel on one array from `make`, and as a loop on another.
local function agree(statements, make, show, range)
  local kernel = oracle.chunk("return function(i, a, b) " .. statements .. " end")()
  local a, b, lua_a, lua_b = make(), make(), make(), make()
  range = range or xpu.range(1, N)
  xpu.parallel_for(range, kernel, a, b)
  for i = range.first, range.last, range.step do kernel(i, lua_a, lua_b) end
  assert.same(show(lua_a), show(a), statements)
end

describe("inner loops along rows #compiled", function()
  local function make() return numbered(21, "f64") end
  local function make_long() return numbered(301, "f64") end

  it("give what the interpreter gives, whether or not their passes depend on each other", function()
    for _, statements in ipairs({
      "local w = b[i][1] for j = 2, i % 21 do a[i][j] = a[i][j] * w + b[i][j - 1] + i end a[i][1] = -w",
      "for k = 1, #b[i] - 9 do local w = b[i][k] for j = k, 21 do a[i][j] = a[i][j] + w * b[k][j] end end",
      "for j = 1, #a[i] do local x = b[i][j] while x > 9 do x = x / 3 end a[i][j] = x end",
      "for j = 2, #a[i] do a[i][j] = a[i][j - 1] + b[i][j] end",
      "for j = 2, 21 do b[i][j] = 1 / (4 - b[i][j - 1]) a[i][j] = (a[i][j] - a[i][j - 1]) * b[i][j] end",
      "for j = 4, 21 do a[i][j] = a[i][j - 3] / 7 + a[i][j - 1] / 3 - a[i][j - 2] end",
      "for last = 20, 17, -1 do for j = 1, last do a[i][j] = a[i][j] / 3 + a[i][j + 1] end end",
      "for j = 2, 20 do a[i][j] = a[i][j] + 0.5 * (a[i][j - 1] + a[i][j + 1]) end",
      "for j = 3, 19 do a[i][j] = (a[i][j + 2] + a[i][j + 1] - a[i][j] + a[i][j - 1]) / 3 - a[i][j - 2] end",
      "for j = i % 21, 1, -1 do a[i][j] = a[i][j] - a[i][j + 1] / 3 end",
      "for j = 1, 20 do a[i][21 - j] = a[i][22 - j] / 3 if a[i][21 - j] < i then break end end",
      "for j = 2, 21 do a[i][j] = a[i][j - 1] / 3 if j % 4 == 0 then a[i][j] = j end end",
      "local last = 0 for j = 1, #a[i] - 1 do last = b[i][j] * 2; a[i][j] = last end a[i][21] = last",
      "for j = 1, #a[i] do if b[i][j] % 16 == 0 then break end a[i][j] = 0 end",
      "local s = 0 for j = 1, #b[i] do s = s + b[i][j] end for j = 1, #a[i] do a[i][j] = b[i][j] / s end",
      "local s = 0 for j = 1, 19 do s = s / 2 + b[i][j] end for j = i % 9 + 1, 21 do a[i][j] = a[i][j] * s end",
      "if i % 3 > 0 then for j = 1, #a[i] do a[i][j] = i - j end end for j = 2, 21 do a[i][j] = a[i][j - 1] * 2 end",
    }) do
      agree(statements, make, flattened)
      agree(statements, make_long, flattened)
    end
    local function make_singles() return numbered(21, "f32") end
    agree("for j = 2, 21 do a[i][j] = b[i][j] - a[i][j - 1] / 3 end", make_singles, flattened)
  end)

  it("do not hide a fault that a lower iteration makes after them", function()
    local a = make_long()
    support.fails(function()
      xpu.parallel_for(N, function(i)
        local sum = 0
        for j = 1, 301 do sum = sum / 2 + a[i][j] end
        if i == 12 then error("before") end
        for j = 1, 301 do a[i][j] = sum end
        if i == 10 then error("after") end
      end)
    end, "after in iteration 10$")
  end)

  it("get a team for each row on a GPU, but only while the rows are long #cuda", function()
    local function has_teams(f, a, ...) return xpu.inspect(#a, f, a, ...).notes:find("each team is") ~= nil end
    local function number(i, a)
      for j = 1, #a[i] do a[i][j] = i * j end
    end
    for _, case in ipairs({ { 5000, 23 }, { 5000, 24, true }, { 3, 2500, true }, { 7, 3 } }) do
      local rows, columns = case[1], case[2]
      local a = xpu.zeros(rows, columns, "i64")
      xpu.parallel_for(rows, number, a)
      assert.equal(rows * (rows + 1) * columns * (columns + 1) // 4, a:sum())
      assert.equal(case[3] or false, has_teams(number, a))
    end
    local function start(i, a, length)
      for j = 1, length do a[i][j] = i * j end
    end
    assert.same({ false, true }, { has_teams(start, make_long(), 3), has_teams(start, make_long(), 300) })
  end)

  it("report the first fault of the lowest iteration, and take part in a reduction", function()
    local a = make()
    local function fill(i, from)
      for j = 1, i >= from and math.maxinteger or 21 do a[i][j] = j end
      return i
    end
    assert.equal(N * (N + 1) // 2, xpu.parallel_reduce(N, fill, N + 1))
    support.fails(function() xpu.parallel_reduce(N, fill, 30) end, "index 22 is outside .* in iteration 30")
    a = make_long()
    support.fails(function() xpu.parallel_for(N, fill, 30) end, "index 302 is outside .* in iteration 30")
  end)
end)

describe("a long transpose #compiled", function()
  it("reaches each element once, in whatever tiles", function()
    local rows, columns = 37, 1061
    local a, out = xpu.linspace(1, rows * columns, rows * columns):reshape(columns, rows), xpu.zeros(rows, columns)
    xpu.parallel_for(out.shape, function(i, j) out[i][j] = out[i][j] + a[j][i] end)
    assert.same(a:transpose():totable(), out:totable())
  end)
end)

describe("short records #compiled", function()
  it("keep the fields of a struct that a kernel leaves alone", function()
    for _, case in ipairs({
      { "f64", 2, "a[i].f2 = b[i].f1" },
      { "f64", 4, "a[i].f4 = b[i].f2" },
      { "f64", 6, "a[i].f6 = a[i].f6 - 1; a[i].f1, a[i].f3 = a[i].f1 + a[i].f6, b[i].f5" },
      { "i64", 3, "a[i].f1, a[i].f2, a[i].f3 = a[i].f3, a[i].f1, a[i].f2" },
      { "i16", 3, "a[i].f3, a[i].f1 = -b[i].f1, a[i].f2" },
      { "f32", 4, "a[i].f2 = b[i].f4 / 3; a[i].f3 = a[i].f2 * 3; if i > 20 then a[i].f1 = 0 end" },
    }) do
      local fields = {}
      for k = 1, case[2] do fields[k] = { ["f" .. k] = case[1] } end
      local Record = xpu.struct(fields)
      agree(case[3], function()
        local a = xpu.zeros(N, Record)
        for k = 1, case[2] do a:field("f" .. k):copy_from(numbered(case[2], case[1]):transpose()[k]) end
        return a
      end, function(a)
        local columns = {}
        for k = 1, case[2] do columns[k] = a:field("f" .. k):totable() end
        return columns
      end)
    end
  end)

  it("update rows, whether or not they have just the columns that the kernel names", function()
    for _, make in ipairs({
      function() return numbered(3, "f64") end,
      function() return numbered(5, "f64") end,
      function() return numbered(4, "f64", 0) end,
      function() return numbered(4, "f64"):slice(xpu.range(1, N), xpu.range(2, 4)) end,
    }) do
      agree("for k = 3, 1, -1 do a[i][k] = a[i][k] + 0.5 * b[i][k % 3 + 1] end", make, flattened)
    end
  end)

  it("give all fields the same arithmetic, each on the values that it had then", function()
    for _, type in ipairs({ "f64", "f32" }) do
      agree([[local weight = i / 4
        for k = 1, 3 do b[i][k] = b[i][k] * 2 - k; a[i][k] = math.max(a[i][k] + weight * b[i][k], 99.0) end
        if i % 3 ~= 0 then for k = 1, 3 do a[i][k] = a[i][k] - b[i][k] end end]],
        function() return numbered(3, type) end, flattened)
    end
    agree([[local x = b[i][1]; b[i][2] = 7; b[i][2] = b[i][2] + x
      a[i][1], a[i][2], a[i][3] = -x, -b[i][2], -b[i][3] ]], function() return numbered(3, "f64") end, flattened)
  end)

  it("write the elements of a step and none between them", function()
    local function make() return numbered(3, "f64"):reshape(3 * N) end
    agree("a[3 * i] = b[3 * i - 1]", make, flattened)
    agree("a[#a + 1 - i] = b[i] - b[99 - i] / 4", make, flattened)
    for _, step in ipairs({ 2, 3, -2 }) do
      local range = step > 0 and xpu.range(1, 3 * N, step) or xpu.range(3 * N, 1, step)
      agree("a[i] = -b[i]", make, flattened, range)
    end
  end)
end)

describe("lanes that each walk along a row", function()
  it("read their own elements, of any type and view, up to the end of the array", function()
    local function weigh(i, m, first, last, stop, sums)
      local row, sum = m[i], 0
      for j = first, last do
        sum = sum * 3 % 1009 + row[j]
        if row[j] == stop then break end
      end
      sums[i] = sum
    end
    for _, type in ipairs({ "f64", "f32", "i16" }) do
      for _, columns in ipairs({ 1, 8, 9, 23 }) do
        local whole = numbered(columns, type)
        for _, m in ipairs({ whole, whole:slice(xpu.range(N, 1, -1)), whole:slice(xpu.range(6, N, 2)) }) do
          local sums, expected = xpu.zeros(#m), {}
          for i = 1, #m do weigh(i, m, 1 + columns // 9, columns, 107, expected) end
          xpu.parallel_for(#m, weigh, m, 1 + columns // 9, columns, 107, sums)
          assert.same(expected, sums:totable())
        end
      end
    end
  end)

  it("may skip passes, and take their rows from a list", function()
    local m, list = numbered(29, "f64"), xpu.zeros(N, "i32")
    for i = 1, N do list[i] = i % 4 == 0 and -i or i * 17 % N + 1 end
    oracle.agree(N, function(i, emit)
      local own, listed = 0.0, 0.0
      for j = 0, 30 do
        if j > 1 and j ~= i then own = own / 2 + m[i][j - 1] end
      end
      for j = 1, list[i] > 0 and 29 - i % 3 or 0 do listed = listed / 2 + m[list[i]][j] end
      emit(own)
      emit(listed)
    end)
  end)

  it("may also read records", function()
    local m, pairs_of = numbered(29, "f64"), numbered(2, "f64")
    oracle.agree(N, function(i, emit)
      local sum = 0.0
      for j = 1, #m[i] do sum = sum / 2 + m[i][j] end
      emit(sum * pairs_of[i][1] - pairs_of[i][2])
    end)
  end)

  it("fault where a row ends, not where its tile does", function()
    local m = numbered(12, "f64"):reshape(12 * N)
    local function add_up(i, columns)
      local sum = 0
      for j = 1, columns do sum = sum + m[(i - 1) * 12 + j] end
      return sum
    end
    assert.equal(m:sum(), xpu.parallel_reduce(N, add_up, 12))
    support.fails(function() xpu.parallel_reduce(N, add_up, 13) end, "index 637 is outside 'm'.* in iteration 53$")
  end)
end)

describe("rows that are shorter than a vector", function()
  local function blend(i, j, c, from, weights, gains, to, sums)
    local value = weights[i][j] * from[i][j + 1][c] + gains[c - 1] * from[i][j - 1][c]
    to[i][j][c] = j % 5 == c and -value or value
    sums[c - 1] = sums[c - 1] + j
  end

  it("give each lane its own row and column, whether or not the rows adjoin", function()
    for _, type in ipairs({ "f64", "f32" }) do
      for _, case in ipairs({ { 1, 1 }, { 2, 2 }, { 3, 3 }, { 3, 4 }, { 4, 4 }, { 7, 7 }, { 8, 8 }, { 9, 9 } }) do
        local count, columns = case[1], xpu.range(2, case[2] + 1)
        local from, to = xpu.zeros(2, N, columns, type), xpu.zeros(2, N, columns, type)
        from[1], from[2] = numbered(case[2], type, 2), numbered(case[2], type, 2) + 3
        local weights, gains = numbered(2, type):transpose():clone(), numbered(1, type):reshape(N)
        local expected, sums, expected_sums = to:clone(), xpu.zeros(count), xpu.zeros(count)
        for i = 1, 2 do
          for j = 2, N - 1 do
            for c = 2, count + 1 do blend(i, j, c, from, weights, gains, expected, expected_sums) end
          end
        end
        xpu.parallel_for({ 2, xpu.range(2, N - 1), xpu.range(2, count + 1) }, blend, from, weights, gains, to, sums)
        assert.same({ flattened(expected), expected_sums:totable() }, { flattened(to), sums:totable() })
      end
    end
  end)

  it("are each run once where threads share them, and report the lowest fault", function()
    local ROWS = 30011
    local function add(p, i, j, to, from) to[p][i][j] = to[p][i][j] + from[i][j] * p end
    for _, columns in ipairs({ 1, 3, 4, 5, 7, 8 }) do
      local from = xpu.linspace(1, ROWS * 9, ROWS * 9):reshape(ROWS, 9)
      local to, expected = xpu.zeros(3, ROWS, 9), xpu.zeros(3, ROWS, 9)
      local odd, left = xpu.range(1, ROWS, 2), xpu.range(2, columns + 1)
      xpu.parallel_for({ 3, odd, left }, add, to, from)
      for p = 1, 3 do expected[p]:slice(odd, left):copy_from(from:slice(odd, left) * p) end
      assert.equal(0, xpu.norm((to - expected):reshape(to.size)))
      support.fails(function() xpu.parallel_for({ 3, odd, left }, add, to, from:slice(xpu.range(1, 20000))) end,
        "index 20001 is outside 'from'.* in iteration %(1, 20001, 2%)$")
    end
  end)

  it("get few vectors in a tall launch, whose code also serves wide ones #compiled", function()
    local function product(i, j, a, b, out)
      local sum = 0.0
      for k = 1, #b do sum = sum + a[i][k] * b[k][j] end
      out[i][j] = sum
    end
    local a, thin, wide = xpu.ones(2000, N), numbered(2, "f64"), numbered(75, "f64")
    local thin_out, wide_out, expected = xpu.zeros(#a, 2), xpu.zeros(#a, 75), xpu.matmul(a, wide)
    assert.is_nil(xpu.inspect(thin_out.shape, product, a, thin, thin_out).notes:match("[48] vectors at a time"))
    xpu.parallel_for(thin_out.shape, product, a, thin, thin_out)
    local before = xpu.stats().compiles
    xpu.parallel_for(wide_out.shape, product, a, wide, wide_out)
    assert.equal(before, xpu.stats().compiles)
    assert.same({ { expected[1][1], expected[1][2] }, expected[1]:totable() },
      { thin_out[#a]:totable(), wide_out[#a]:totable() })
  end)

  it("take part in a reduction, and report the lowest fault", function()
    local a, weights = xpu.ones(20011, 3, "i32"), xpu.ones(20011, "i32")
    local function weigh(i, c, w) return a[i][c] * w[i] * (i * 3 + c) end
    local last = 3 * #a + 3
    assert.equal(last * (last + 1) // 2 - 6, xpu.parallel_reduce(a.shape, weigh, weights))
    support.fails(function() xpu.parallel_reduce(a.shape, weigh, weights:slice(xpu.range(1, 777))) end,
      "index 778 is outside 'w'.* in iteration %(778, 1%)$")
  end)
end)

describe("a stretched index", function()
  it("gives each lane its own element, up to both ends of the array", function()
    local function refine(i, coarse, fine, shift)
      fine[i] = coarse[(i + shift) // 2] + 1000 * coarse[(i + shift - 2) // 3 + 1]
    end
    for _, type in ipairs({ "f64", "f32", "i16" }) do
      local coarse = numbered(1, type):reshape(N)
      for shift = 1, 4 do
        local fine, expected = xpu.zeros(2 * N + 1 - shift), {}
        for i = 1, #fine do refine(i, coarse, expected, shift) end
        xpu.parallel_for(#fine, refine, coarse, fine, shift)
        assert.same(expected, fine:totable())
      end
    end
  end)
end)

describe("the rows of a sparse matrix", function()
  local function add_row(i, first, last, shift, columns, x)
    local sum = 0
    for k = first[i], last[i] do sum = sum + x[columns[k + shift] ] * x[#columns + 1 - (k + shift)] end
    return sum
  end
  local function total(first, last, shift, columns)
    return xpu.parallel_reduce(#first, add_row, xpu.array(first, "i64"), xpu.array(last, "i64"), shift,
      xpu.array(columns, "i32"), xpu.array({ 1, 10, 100, 1000, 10000 }))
  end

  it("may be empty, and lie anywhere among the integers", function()
    local top = math.maxinteger
    assert.equal(1e3 + 1e3 + 1e4 + 1e4, total({ 1, 9, 3 }, { 2, -9, 4 }, 0, { 1, 2, 4, 5 }))
    assert.equal(1e4 + 1e4, total({ top - 1 }, { top }, 4 - top, { 1, 2, 4, 5 }))
  end)

  it("fault in the first pass that goes wrong", function()
    for _, case in ipairs({
      { { 1, 2 }, { 1, 7 }, 0, { 1, 2, 3, 4 }, "index 5 is outside 'columns'.* in iteration 2$" },
      { { 1, 2 }, { 1, 7 }, 0, { 1, 2, 6, 4 }, "index 6 is outside 'x'.* in iteration 2$" },
      { { 0, 2 }, { 3, 7 }, 0, { 1, 2, 3, 4 }, "index 0 is outside 'columns'.* in iteration 1$" },
      { { math.mininteger }, { math.maxinteger }, math.mininteger + 3, { 1, 2, 3, 4 }, "index 5 is outside 'columns'" },
    }) do
      support.fails(function() total(table.unpack(case, 1, 4)) end, case[5])
    end
  end)
end)

describe("an array beyond the cache #compiled", function()
  it("is gathered and scattered through lists that end anywhere", function()
    local far = xpu.zeros(3 << 20)
    for _, n in ipairs({ 1, 128, 137, 1000 }) do
      local pairs_of_places = xpu.zeros(n, 2, "i32")
      for i = 1, n do pairs_of_places[i] = { i * 3001, #far + 1 - i } end
      xpu.parallel_for(n, function(i) far[pairs_of_places[i][1] // 2] = i end)
      assert.equal(n * (n + 1) // 2, xpu.parallel_reduce(n, function(i)
        return far[pairs_of_places[i][1] // 2] + far[pairs_of_places[i][2]]
      end))
    end
  end)
end)

-- The leak check would read the forbidden pages.
describe("reading ahead #compiled #no_asan", function()
  it("stays within an array that has no memory beside it", function()
    if xpu.device().backend ~= "cpu" then return pending("only the CPU reads ahead") end
    assert.equal("1024\t1024\t500\t1024\t2048\t1022\t2040\t7", support.output([[
      -- Forbids the pages on both sides of two whole ones, and gives the index at which those start.
      local fence = xpu.cfunction({ name = "fence", args = { "i64*" }, returns = "i64",
        include = { "sys/mman.h", "unistd.h" }, source = [=[
          long long fence(long long *all) {
            long page = sysconf(_SC_PAGESIZE);
            char *start = (char *)(((long)all / page + 2) * page);
            int failed = mprotect(start - page, page, PROT_NONE) | mprotect(start + 2 * page, page, PROT_NONE);
            return failed ? 0 : (long long *)start - all + 1;
          }]=] })
      local all, far = xpu.ones(1 << 16, "i64"), xpu.ones(3 << 20, "i64")
      local first = xpu.parallel_reduce(1, function() return fence(all) end)
      local fenced = all:slice(xpu.range(first, first + 1023))
      local function add_row(i, m, gap)
        local sum = 0
        if i % gap ~= 0 then return sum end
        for j = 1, #m[i] do sum = sum + m[i][j] end
        return sum
      end
      local tail = fenced:slice(xpu.range(25, 1024)):reshape(100, 10)
      print(xpu.parallel_reduce(256, add_row, fenced:reshape(256, 4), 1),
        xpu.parallel_reduce(256, add_row, fenced:reshape(256, 4):slice(xpu.range(256, 1, -1)), 1),
        xpu.parallel_reduce(100, add_row, tail, 2),
        xpu.parallel_reduce(1024, function(i) return far[fenced[i] ] end),
        xpu.parallel_reduce(2048, function(i) return fenced[(i + 1) // 2] end),
        xpu.parallel_reduce(xpu.range(-2, 520), function(i, pair)
          if i > 1 and i <= #pair then return pair[i][1] + pair[i][2] end
        end, fenced:reshape(512, 2)),
        xpu.parallel_reduce(4, function(i, m, last)
          local sum = 0
          for j = -5, last do
            if j > 0 and j < 256 then sum = sum + m[i][j] + m[3 * fenced[i] + 1][j + 1] end
          end
          return sum
        end, fenced:reshape(4, 256), 270),
        xpu.parallel_reduce(9, function(i, at)
          if i > 2 then return fenced[at] end
          if i > 100 then return fenced[at + 1] end
        end, 1024))
      os.exit(0)
    ]]))
  end)
end)

describe("structs with fields of several sizes", function()
  local Particle = xpu.struct({ { x = "f64" }, { v = "f64" }, { age = "i32" }, { alive = "bool" } })
  local function make()
    local a = xpu.zeros(N, Particle)
    for i = 1, N do a[i] = { x = i / 4, v = 3 - i, age = i % 5, alive = i % 3 ~= 0 } end
    return a
  end
  local function fields(a) return { a:field("x"):totable(), a:field("v"):totable(), a:field("age"):totable() } end

  it("change only where their own fields say so", function()
    for _, statements in ipairs({
      "if a[i].alive then a[i].x = a[i].x + 0.5 * a[i].v end",
      "if b[i].alive and i < #b then a[i].x, a[i].v = b[i + 1].v, b[i].x end",
      "a[i].x = a[i].x + a[i].v; a[i].age = a[i].age + 1",
    }) do
      agree(statements, make, fields)
    end
  end)
end)
