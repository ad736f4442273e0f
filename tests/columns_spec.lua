-- A kernel whose first index leads through memory runs with its axes exchanged. Nothing but its speed may show that.
local support = require("tests.support")
local xpu = require("xpu")

local N, M, K = 37, 21, 5

local function is_exchanged(range, f, ...) return xpu.inspect(range, f, ...).notes:find("takes axis") ~= nil end

describe("a loop over a grid that is stored by columns", function()
  local function number(i, j, a) a[j][i] = a[j][i] + 100 * i + j end

  it("is exchanged, unlike one over short columns, over rows or over both #compiled", function()
    local a, b = xpu.zeros(M, N), xpu.zeros(N, M)
    assert.is_true(is_exchanged({ N, M }, number, a))
    assert.is_false(is_exchanged({ 3, M }, number, a))
    assert.is_false(is_exchanged({ N, M }, function(i, j) b[i][j] = 1 end))
    assert.is_false(is_exchanged({ N, M }, function(i, j) b[i][j] = a[j][i] end))
  end)

  it("visits each index once, with any steps, again and again, and on a queue", function()
    local queue <close> = xpu.queue()
    for _, range in ipairs({ { xpu.range(1, N), xpu.range(1, M) }, { xpu.range(N, 2, -3), xpu.range(4, M) },
      { xpu.range(5, 7), xpu.range(M, 1, -2) }, { xpu.range(3, N), xpu.range(2, 1) } }) do
      local a, expected = xpu.zeros(M, N), xpu.zeros(M, N):totable()
      for round = 1, 3 do
        xpu.parallel_for({ range[1], range[2], queue = round == 3 and queue or nil }, number, a)
        for i = range[1].first, range[1].last, range[1].step do
          for j = range[2].first, range[2].last, range[2].step do number(i, j, expected) end
        end
      end
      assert.same(expected, a:totable())
    end
  end)

  it("may have three axes in any order, in a flat array", function()
    for _, strides in ipairs({ { 1, N, N * M }, { M, 1, N * M }, { M * K, K, 1 }, { 1, N * K, N } }) do
      local kernel = load(("local a = ... return function(i, j, k) a[(i - 1) * %d + (j - 1) * %d + (k - 1) * %d + 1] = "
        .. "10000 * i + 100 * j + k end"):format(table.unpack(strides)))
      local a, expected = xpu.zeros(N * M * K, "i32"), {}
      xpu.parallel_for({ N, M, K }, kernel(a))
      for flat = 0, N * M * K - 1 do kernel(expected)(flat % N + 1, flat // N % M + 1, flat // (N * M) + 1) end
      assert.same(expected, a:totable())
    end
  end)

  it("adds up everything, and keeps the order of ties, functions and faults", function()
    local a = xpu.zeros(M, N)
    xpu.parallel_for({ N, M }, number, a)
    local function element(i, j) return a[j][i] end
    assert.equal(100 * M * N * (N + 1) / 2 + N * M * (M + 1) / 2, xpu.parallel_reduce({ N, M }, element))

    a[9][2], a[1][30] = -1, -1
    assert.same({ -1, 2, 9 }, { xpu.parallel_reduce({ N, M, op = "minloc" }, element) })
    local function first_negative(x, y) return x < 0 and x or y end
    a[9][2] = -2
    assert.equal(-2, xpu.parallel_reduce({ N, M, op = first_negative, init = 0.0 }, element))
    local function check(i, j)
      if a[j][i] < 0 then error("negative") end
    end
    support.fails(function() xpu.parallel_for({ N, M }, check) end, "negative.* in iteration %(2, 9%)")
  end)
end)
