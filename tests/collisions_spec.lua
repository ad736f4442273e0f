-- Iterations that write to the same places give the right result whichever way a launch takes them: in private
-- copies, in the array itself, by atomic operations, or on one thread.
local support = require("tests.support")
local xpu = require("xpu")

--- Runs `f(i, out)` as a kernel and as a loop, each on a `view` of a new array, and compares the whole arrays.
local function agree(n, make, view, f)
  local actual, expected = make(), make()
  xpu.parallel_for(n, f, view(actual))
  local out = view(expected)
  for i = 1, n do f(i, out) end
  assert.same(expected:totable(), actual:totable())
end

--- Iterations and places: for one thread, for copies that one thread or all merge, and for too few to earn a copy.
local SIZES = { { 50, 5 }, { 20000, 37 }, { 30000, 1101 }, { 9000, 30000 } }

describe("accumulating #compiled", function()
  it("touches only the places that iterations update, in a view with gaps that runs backwards", function()
    for _, type_name in ipairs({ "f64", "f32", "i16" }) do
      for _, size in ipairs(SIZES) do
        agree(size[1], function() return xpu.full(7, 2 * size[2] + 3, type_name) end, function(whole)
          return whole:slice(xpu.range(2 * size[2] + 1, 3, -2))
        end, function(i, out)
          local k = i * 7 % #out + 1
          if k % 3 == 0 then out[k] = out[k] + 2 end
        end)
      end
    end
  end)

  it("takes neighbours together, and many lanes for one place", function()
    for _, type_name in ipairs({ "f64", "f32", "i32", "i64" }) do
      for _, columns in ipairs({ 5, 43 }) do
        agree(1500, function() return xpu.full(7, 4, columns, type_name) end, function(whole) return whole end,
          function(i, out)
            local row = out[i % 3 + 1]
            for k = 1, columns do
              if (i + k) % 5 > 0 then row[k] = row[k] + k end
            end
          end)
      end
      agree(700, function() return xpu.full(7, 703, type_name) end, function(whole) return whole end, function(i, out)
        out[i], out[703] = math.min(out[i], i % 9), math.min(out[703], (i - 300) * (i - 300) - 4)
        out[i + 1] = math.min(out[i + 1], i % 11)
      end)
    end
  end)

  it("leaves the other fields of a struct alone, even in lanes that are off", function()
    local Cell = xpu.struct({ { tag = "i64" }, { least = "f64" }, { first = "i64" } })
    local SIGNALLING_NAN = 0x7ff0000000000001
    for _, size in ipairs(SIZES) do
      agree(size[1], function()
        return xpu.full({ tag = SIGNALLING_NAN, least = 1e9, first = 1 << 40 }, size[2], Cell)
      end, function(whole) return whole end, function(i, cells)
        local cell = cells[i * 11 % #cells + 1]
        if i % 5 < 2 then
          cell.least, cell.first = math.min(cell.least, 5000.5 - i), math.min(cell.first, i)
        end
      end)
    end
  end)

  it("copies a small array whether or not a large one beside it earns a copy", function()
    for _, type_name in ipairs({ "f64", "f32" }) do
      for _, places in ipairs({ 300, 9000, 700000 }) do
        local function deposit(i, mesh, tally)
          local k = i * i % 300 * (places // 300) + 1
          mesh[k], tally[i % 4 + 1] = mesh[k] + 0.5, tally[i % 4 + 1] + 1
        end
        local n, mesh, tally, expected = 60000, xpu.zeros(places, type_name), xpu.zeros(4, "i64"), xpu.zeros(places)
        xpu.parallel_for(n, deposit, mesh, tally)
        assert.same({ n / 4, n / 4, n / 4, n / 4 }, tally:totable())
        assert.is_nil(xpu.inspect(n, deposit, mesh, tally).notes:find("atomic"))
        for i = 1, n do deposit(i, expected, tally) end
        assert.equal(0, xpu.norm(mesh - expected))
      end
    end
  end)

  local Body = xpu.struct({ { x = "f64" }, { fx = "f64" }, { fy = "f64" }, { most = "f64" }, { hits = "i32" } })
  local function bodies(count)
    return xpu.map(function(x) return { x = x, fx = 1, fy = 2, most = 3, hits = 4 } end, xpu.linspace(1, count, count),
      { type = Body })
  end
  local function rows(count) return xpu.linspace(1, 3 * count, 3 * count):reshape(3, count) end

  local function numbers_of(array)
    if array.type ~= Body then return array:totable() end
    local fields = {}
    for _, name in ipairs({ "x", "fx", "fy", "most", "hits" }) do fields[name] = array:field(name):totable() end
    return fields
  end

  -- Each makes an array of `m` places, and has a kernel.
  for _, case in ipairs({
    { "fields that are read", bodies, function(i, m, b)
      local p, q = b[i * 7 % m + 1], b[i * 11 % m + 1]
      local dx = p.x - q.x
      p.fx, p.fy = p.fx + dx, p.fy + 1
      q.fx = q.fx - 2 * dx
    end },
    { "fields that are updated in other ways", bodies, function(i, m, b)
      local p = b[i * 7 % m + 1]
      if i % 3 > 0 then p.fx, p.most, p.hits = p.fx + i, math.max(p.most, i), p.hits + 1 end
    end },
    { "other views of its memory", bodies, function(i, m, _, fx, fy)
      local k = i * 7 % m + 1
      if i % 3 > 0 then fx[k], fy[k] = fx[k] + i, math.min(fy[k], -i) end
    end, views = true },
    { "rows that are read and written", rows, function(i, m, a)
      local k = i * 7 % m + 1
      if i % 3 > 0 then a[3][k] = a[3][k] + a[2][k] end
      if i <= m then a[1][m + 1 - i] = -i end
    end },
    { "a narrow atomic sum", bodies, function(i, m, b) xpu.atomic.add(b[i * 7 % m + 1], "hits", i % 5 - 1) end },
  }) do
    it("gathers in copies beside " .. case[1], function()
      for _, size in ipairs(SIZES) do
        local function arguments(array)
          if case.views then return size[2], 0, array:field("fx"), array:field("fy") end
          return size[2], array
        end
        local actual, expected = case[2](size[2]), case[2](size[2])
        assert.is_nil(xpu.inspect(size[1], case[3], arguments(actual)).notes:find("atomic"))
        xpu.parallel_for(size[1], case[3], arguments(actual))
        for i = 1, size[1] do case[3](i, arguments(expected)) end
        assert.same(numbers_of(expected), numbers_of(actual))
      end
    end)
  end

  it("sums what a loop adds to one place, however the loop ends", function()
    for _, type_name in ipairs({ "f64", "f32", "i32" }) do
      agree(300, function() return xpu.full(7, 301, type_name) end, function(whole) return whole end, function(i, out)
        for j = i + 1, 300 do
          for k = 1, j % 3 do
            out[i], out[j] = out[i] + k, out[j] - 1
            if i * j % 97 == k then
              out[301] = out[301] + 1
              return
            end
          end
          if j == 400 then out[-i] = out[-i] + 1 end
          if j - i == 40 + i % 9 then break end
          out[i] = out[i] - 2
        end
        out[301] = out[301] - 3
      end)
    end
  end)

  it("gathers the tallies of teams, directly and through a shared array", function()
    local teams, direct, indirect = 40, xpu.zeros(50, "i32"), xpu.zeros(50)
    local function tally(team, t)
      local own = team:shared(50)
      team:parallel_for(5000, function(j)
        local k = (j + t) % 50 + 1
        direct[k], own[k] = direct[k] + 1, own[k] + 0.5
      end)
      team:parallel_for(50, function(k) indirect[k] = indirect[k] + own[k] end)
      indirect[1] = indirect[1] + 1
    end
    xpu.parallel_teams(teams, tally)
    assert.same({ 4000, 4000 }, { direct:min(), direct:max() })
    assert.same({ 2040, 2000, 100040 }, { indirect[1], indirect:min(), indirect:sum() })
  end)

  it("refuses a NaN that would make an extreme depend on the order, and skips any other", function()
    local values = xpu.array({ 3, 0 / 0, 1, 7 })
    local function run(start, update)
      local low = xpu.full(start, 2)
      xpu.parallel_for(4, function(i) update(low, i % 2 + 1, values[i]) end)
      return low:totable()
    end
    for _, update in ipairs({
      function(low, k, x) low[k] = low[k] < x and low[k] or x end,
      function(low, k, x) low[k] = math.min(x, low[k]) end,
      function(low, k, x) if x >= low[k] then return end low[k] = x end,
      function(low, k, x)
        local best = low[k]
        for pass = 1, #values do best = math.min(pass == 1 and x or 50.0, best) end
        low[k] = best
      end,
    }) do
      values[2] = 0 / 0
      support.fails(function() run(100, update) end, "a NaN makes this update of 'low'", "iteration 2")
      values[2] = 4
      support.fails(function() run(0 / 0, update) end, "start from math.huge", "iteration 1")
      assert.same({ 4, 1 }, run(100, update))
    end
    values[2] = 0 / 0
    assert.same({ 7, 1 }, run(100, function(low, k, x) low[k] = math.min(low[k], x) end))
    assert.same({ 7, 1 }, run(100, function(low, k, x) if x < low[k] then low[k] = x end end))
    assert.same({ 7, 1 }, run(100, function(low, k, x) if x == x then low[k] = math.min(x, low[k]) end end))
  end)

  it("sees that two calls of a helper name one place", function()
    local edges = xpu.array({ 0, 10, 20, 40, 80 })
    local function clamped(v)
      if v < 5 then return 1 elseif v > 90 then return 10 end
      return math.floor(v / 10) + 1
    end
    local function searched(v)
      local k = 1
      while k < #edges and edges[k + 1] <= v do k = k + 1 end
      return k
    end
    agree(3000, function() return xpu.zeros(10, 5) end, function(a) return a end, function(i, h)
      local x, y = i % 97, i % 89
      h[clamped(x)][searched(y)] = h[clamped(x)][searched(y)] + 1
    end)
    local h = xpu.zeros(10)
    support.fails(function()
      xpu.parallel_for(100, function(i) h[clamped(i)] = h[clamped(i + 1)] + 1 end)
    end, "possible race")
  end)

  it("does not put off an update that its own iteration reads", function()
    local n = 5000
    local a, seen, order = xpu.zeros(n + 8), xpu.zeros(n), xpu.linspace(n, 1, n):astype("i32")
    local function visit(i)
      xpu.atomic.add(a, i, i)
      a[n + i % 8 + 1] = a[n + i % 8 + 1] + 1
      seen[i] = a[i] + order[i]
    end
    xpu.parallel_for(n, visit)
    support.matches(xpu.inspect(n, visit).notes, "'a' is accumulated with atomic operations")
    assert.same({ n + 1, n + 1, n / 8 }, { seen:min(), seen:max(), a[n + 3] })
  end)

  it("loses nothing where two views of one array take updates", function()
    local n, whole = 200000, xpu.zeros(400000)
    local part = whole:slice(xpu.range(3, 18))
    xpu.parallel_for(n, function(i)
      whole[i % 16 + 3] = whole[i % 16 + 3] + 1
      part[i % 16 + 1] = part[i % 16 + 1] + 2
    end)
    assert.same({ 3 * n / 16, 3 * n / 16, 3 * n }, { part:min(), part:max(), whole:sum() })
  end)

  it("checks a narrow total after its updates in their order, whichever of them can overflow", function()
    for _, places in ipairs({ 4, 1000000 }) do
      local counts, to = xpu.zeros(places, "u8"), xpu.ones(10, "i32")
      xpu.parallel_for(2, function()
        for j = 1, #to do
          counts[1] = counts[1] + 1
          counts[to[j]] = counts[to[j]] - 1
        end
      end)
      assert.equal(0, counts[1])
      support.fails(function()
        xpu.parallel_for(100, function(_, passes)
          for _ = 1, passes do
            for _, weight in ipairs({ 0, 1 }) do counts[1] = counts[1] + weight end
          end
        end, 3)
      end, "u8")
      support.fails(function() xpu.parallel_for(4, function() xpu.atomic.add(counts, 2, 1 << 62) end) end, "u8")
    end
  end)

  it("loses no update of a helper that a reduction's op calls too", function()
    local tally = xpu.zeros(2, "i64")
    local body, op = require("tests.oracle").chunk(([[
      local function helper(x, k) %s xpu.atomic.add(tally, k, 1) return x end
      return function(x) %s return x end, function(a, b) helper(a, 2) return a + b end
    ]]):format(("x = (x * 7 + 1) ~ (x >> 3) "):rep(60), ("helper(x, 1) "):rep(90)), { tally = tally })()
    assert.equal(50005000, xpu.parallel_reduce({ 10000, op = op, init = 0 }, body))
    assert.equal(900000, tally[1])
    assert.is_true(tally[2] >= 9999)
  end)

  it("notices a total that is too large only once the copies are merged", function()
    local counts = xpu.zeros(64, "u8")
    counts[21] = 200
    assert.error_matches(function()
      xpu.parallel_for(6400, function(i) counts[i % 64 + 1] = counts[i % 64 + 1] + 1 end)
    end, "u8")
  end)
end)

describe("a kernel that is tried on one thread and on all #once", function()
  it("gives the same results at every launch", function()
    assert.equal("true", support.output([[
      local n, bins, last, sums = 40000, xpu.zeros(100, "i64"), xpu.zeros(100), {}
      local function visit(i, round)
        local k = i % 100 + 1
        bins[k], last[k] = bins[k] + 1, round
        return 1 / i
      end
      local right, terms, short_sums = true, xpu.full(0.1, 12000), {}
      for round = 1, 1000 do
        short_sums[round] = xpu.parallel_reduce(#terms, function(i) return terms[i] * terms[i] end)
        right = right and short_sums[round] == short_sums[1]
        sums[round] = xpu.parallel_reduce(n, visit, round)
        right = right and sums[round] == sums[1] and bins[round % 100 + 1] == 400 * round and last[7] == round
      end
      print(right)]], { env = { OMP_NUM_THREADS = "3" } }))
  end)
end)
