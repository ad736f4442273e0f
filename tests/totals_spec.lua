-- Sums and extremes of integers may be taken in any order and in narrow lanes, also by an inner loop along a row.
local oracle = require("tests.oracle")
local support = require("tests.support")
local xpu = require("xpu")

local N = 11
local RANGES = { u8 = { 0, 255 }, i8 = { -128, 127 }, u16 = { 0, 65535 }, i16 = { -32768, 32767 },
  u32 = { 0, (1 << 32) - 1 }, i32 = { -(1 << 31), (1 << 31) - 1 }, i64 = { -(1 << 62), 1 << 61 } }

--- A third of the elements are at each end of the type.
local function rows_of(type, length)
  local a, least, greatest = xpu.zeros(N, length, type), table.unpack(RANGES[type])
  for i = 1, N do
    for j = 1, length do
      local hash = (i * 7919 + j * j) * 2654435761 >> 7
      a[i][j] = hash % 3 == 0 and least or hash % 3 == 1 and greatest or least + hash % (greatest - least)
    end
  end
  return a
end

describe("a reduction of narrow integers", function()
  it("adds up every element once, whatever the length, in one result or several", function()
    for type in pairs(RANGES) do
      local a = rows_of(type, 333)
      local function terms(i, j) return a[i][j], a[i][j] > 100 and 1 or 0 end
      for _, length in ipairs({ 7, 64, 65, 127, 332 }) do
        local sum, count = 0, 0
        for i = 1, N do
          for j = 1, length do sum, count = sum + a[i][j], count + select(2, terms(i, j)) end
        end
        assert.same({ sum, count }, { xpu.parallel_reduce({ N, length }, terms) }, type .. " " .. length)
      end
    end
  end)

  it("may have nothing to add up", function()
    assert.same({}, xpu.parallel_reduce(300, function() return {} end))
    assert.same({ {}, 300 }, { xpu.parallel_reduce({ 300, op = "max" }, function(i) return {}, i end) })
    local sizes = xpu.ones(2)
    xpu.parallel_teams(2, function(team, t) sizes[t] = #team:parallel_reduce(300, function() return {} end) end)
    assert.same({ 0, 0 }, sizes:totable())
  end)

  it("goes on in 64 bits where a term outgrows its lane, and beside a store", function()
    for _, large in ipairs({ 1, 150, 197, 203 }) do
      local a, seen = xpu.ones(203, "i32"), xpu.zeros(203, "i32")
      a[large] = 1 << 30
      assert.equal(202 + (1 << 60), xpu.parallel_reduce(#a, function(i) return a[i] * a[i] end))
      assert.equal(202 + (1 << 30), xpu.parallel_reduce(#a, function(i)
        local x = a[i]
        seen[i] = ~seen[i]
        return x
      end))
      assert.equal(-203, seen:sum())
    end
  end)
end)

describe("an inner loop that collects integers along a row", function()
  local function agree(type, length, pass)
    local a = rows_of(type, length)
    oracle.agree(N, oracle.chunk(([[
      return function(i, emit)
        local s, t = i, -3
        if i ~= 4 then
          for j = 1, m do local x = a[i][j] %s end
        end
        emit(s) emit(t)
      end]]):format(pass), { a = a, q = a[2], m = length })())
  end

  it("gives the lanes to the row, for sums, counts and extremes #compiled", function()
    local a, counts = rows_of("u8", 100), xpu.zeros(N)
    local notes = xpu.inspect({ N, device = "cpu" }, function(i, rows, out)
      local sum = 0
      for j = 1, #rows[i] do sum = sum + rows[i][j] end
      out[i] = sum
    end, a:to("cpu"), counts:to("cpu")).notes
    if not notes:find("SIMD is turned off") then support.matches(notes, "the inner loop runs in %d+ lanes") end
  end)

  it("gives what the interpreter gives, on short rows and long ones", function()
    for type, pass in pairs({
      u8 = "if x ~= q[j] then s = s + 1 elseif x > 9 then t = t - x end",
      i8 = "s = s + math.abs(x - q[j]); t = t + x * x",
      u16 = "s = math.max(s, x // 3); if x - 7 < t then t = x - 7 end",
      i16 = "if x > 0 then for k = 1, x % 3 do t = t + k end s = s + x end",
      i32 = "s = s + x * q[j]",
      i64 = "s = x + s; t = math.min(t, x + j)",
    }) do
      for _, length in ipairs({ 5, 63, 64, 150 }) do agree(type, length, pass) end
    end
  end)

  it("keeps its order where a pass looks at the total so far", function()
    for _, pass in ipairs({ "s = s + x; t = t + s", "t = t + s; s = s + x", "s = x - s", "s = s + s + x",
      "if s < 900 then s = s + x end", "s = math.max(s + x - 120, 0)", "s = x > 9 and s + 1 or 0", "s, t = t + x, s",
      "s = s + x; t = math.max(t, s % 1000)", "s = s + x; if s > 5000 then break end" }) do
      agree("u8", 150, pass)
    end
  end)
end)
