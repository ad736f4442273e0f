-- Lanes move short records as whole vectors: structs, rows and stepped elements. Every choice of fields must
-- reach its own places and no others, also where the layout is not the one that the kernel suggests.
local oracle = require("tests.oracle")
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

describe("short records #compiled", function()
  it("keep the fields of a struct that a kernel leaves alone", function()
    for _, case in ipairs({
      { "f64", 2, "a[i].f2 = b[i].f1" },
      { "f64", 4, "a[i].f4 = b[i].f2" },
      { "f64", 6, "a[i].f6 = a[i].f6 - 1; a[i].f1, a[i].f3 = a[i].f1 + a[i].f6, b[i].f5" },
      { "i64", 3, "a[i].f1, a[i].f2, a[i].f3 = a[i].f3, a[i].f1, a[i].f2" },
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

  it("write the elements of a step and none between them", function()
    local function make() return numbered(3, "f64"):reshape(3 * N) end
    agree("a[3 * i] = b[3 * i - 1]", make, flattened)
    for _, step in ipairs({ 2, 3, -2 }) do
      local range = step > 0 and xpu.range(1, 3 * N, step) or xpu.range(3 * N, 1, step)
      agree("a[i] = -b[i]", make, flattened, range)
    end
  end)
end)
