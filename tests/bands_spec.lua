-- Loops that go down the columns of a large array, and so run in bands of rows. The same bodies run on Lua's tables.
local support = require("tests.support")
local xpu = require("xpu")

local is_large = xpu.device().backend == "cpu"
local N, M = is_large and 61 or 11, is_large and 9001 or 37

local function numbered(rows, columns, type)
  local a = xpu.zeros(rows, columns, type)
  xpu.parallel_for({ rows, columns }, function(i, j) a[i][j] = (i * 7919 + j * 104729) % 1009 / 8 end)
  return a
end

local function assert_in_bands(range, f, ...)
  local notes = xpu.inspect(range, f, ...).notes
  if notes:find("runs in %d+ lanes") then assert.matches("in bands of rows", notes) end
end

--- The body takes its index, the input and the output.
local function agree(body, a, out, range)
  range = range or xpu.range(1, M)
  local elements, expected = a:totable(), out:totable()
  for j = range.first, range.last, range.step do body(j, elements, expected) end
  xpu.parallel_for(range, body, a, out)
  assert.same(expected, out:totable())
end

describe("a loop in bands #compiled", function()
  it("goes on from all that it carried, up or down, whatever passes are left over", function()
    local function describe_column(j, a, out)
      if j % 11 == 0 then return end
      local mean, weight, best, place, odd = out[1][j] + j, 1.0, -1.0, 0, false
      for i = #a, 1, -1 do
        local x = a[i][j]
        mean, weight, odd = mean / 2 + weight * x, weight + 0.25, odd ~= (x > 60)
        if x > best then best, place = x, i end
      end
      out[1][j], out[2][j], out[3][j], out[4][j] = mean, weight, place, odd and 1 or 0
    end
    for rows = N - 6, N + 3, 3 do
      local a, out = numbered(rows, M), xpu.ones(4, M)
      assert_in_bands(M, describe_column, a, out)
      agree(describe_column, a, out, xpu.range(rows % 5 + 1, M))
    end
  end)

  it("stores once in each pass, also in single precision and in a flat array", function()
    local function running(j, a, out)
      local sum = 0.0
      for i = 1, #a do
        sum = sum + a[i][j]
        out[i][j] = out[i][j] + sum
      end
    end
    for _, type in ipairs({ "f64", "f32" }) do
      assert_in_bands(M, running, numbered(N, M, type), xpu.ones(N, M, type))
      agree(running, numbered(N, M, type), xpu.ones(N, M, type))
    end
    local function flat(j, a, out)
      local sum, place = 0.0, j
      for i = 1, N do sum, place = sum / 2 + a[(i - 1) * M + j], place + i end
      out[j] = sum + place
    end
    assert_in_bands(M, flat, xpu.zeros(N * M), xpu.zeros(M))
    agree(flat, numbered(N, M):reshape(N * M), xpu.zeros(M))
  end)

  it("neither reads nor stores again what comes before it, if it changes that", function()
    local function smooth(j, a, out)
      out[1][j] = j
      if j % 7 == 0 then return end
      out[2][j] = -j
      for i = 3, #a do out[i][j], out[i - 2][j] = out[i - 1][j] / 2 + a[i][j], out[i - 2][j] + i end
    end
    assert_in_bands(M, smooth, numbered(N, M), xpu.ones(N, M))
    agree(smooth, numbered(N, M), xpu.ones(N, M))
    agree(function(j, a, out)
      local first = out[1][j]
      for i = 1, #a do out[i][j] = first + a[i][j] end
    end, numbered(N, M), xpu.ones(N, M))
  end)

  it("goes on with a recurrence that starts from the array", function()
    local function sweep(j, a, out)
      for i = 2, #a do out[i][j] = a[i][j] - out[i - 1][j] / 3 end
    end
    assert_in_bands(M, sweep, numbered(N, M), xpu.ones(N, M))
    agree(sweep, numbered(N, M), xpu.ones(N, M))
    agree(function(j, _, out)
      local above = out[1][j]
      out[1][j] = 0
      for i = 2, #out do out[i][j], above = above, out[i][j] end
    end, xpu.zeros(1), numbered(40, 1000), xpu.range(1, 1000))
  end)

  it("leaves the remaining passes to the usual steps where few columns have any", function()
    agree(function(j, a, out)
      out[1][j] = j
      if j > 40 and j % 500 ~= 0 then return end
      for i = 2, #a do out[i][j], out[1][j] = out[i][j] + out[1][j], out[1][j] / 2 + a[i][j] end
    end, numbered(N, M), xpu.ones(N, M))
  end)

  it("is not one that hops along a row", function()
    local function filter(j, x, out)
      local sum = 0.0
      for k = 1, N do sum = sum + x[j + 2 * k - 1] end
      out[j] = sum
    end
    assert.not_matches("in bands", xpu.inspect(M, filter, xpu.zeros(M + 2 * N), xpu.zeros(M)).notes)
  end)

  it("takes several rows of a product together, though their passes differ", function()
    local inner, columns, rows = is_large and 1500 or 50, is_large and 101 or 9, is_large and 49 or 9
    local a, b = numbered(rows, inner), numbered(inner, columns)
    local function product(i, j, x, y, out)
      local sum = 0.0
      for k = 1, #y - 5 * i do sum = sum / 2 + x[i][k] * y[k][j] end
      out[i][j] = sum
    end
    local got, expected, x, y = xpu.zeros(rows, columns), xpu.zeros(rows, columns):totable(), a:totable(), b:totable()
    for i = rows, 1, -2 do
      for j = 1, columns do product(i, j, x, y, expected) end
    end
    assert_in_bands({ xpu.range(rows, 1, -2), columns }, product, a, b, got)
    xpu.parallel_for({ xpu.range(rows, 1, -2), columns }, product, a, b, got)
    assert.same(expected, got:totable())
  end)

  it("takes part in a reduction, and leaves the lowest fault to what follows it", function()
    local function column_sum(j, a, faulty)
      local sum = 0.0
      for i = 1, #a do sum = sum + a[i][j] end
      if j % faulty == 0 then error("after the loop") end
      return sum
    end
    local a = numbered(N, M)
    assert_in_bands(M, column_sum, a, M + 1)
    assert.equal(a:sum(), xpu.parallel_reduce(M, column_sum, a, M + 1))
    support.fails(function() xpu.parallel_reduce(M, column_sum, a, 19) end, "after the loop in iteration 19$")
  end)
end)
