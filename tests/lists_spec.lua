-- Lua's table functions, lists that grow within a bound, and messages that show numbers.
local xpu = require("xpu")
local agree = require("tests.oracle").agree
local support = require("tests.support")

-- The test runner replaces these globals.
local plain = load("return assert, error", "=plain", "t", package.loaded._G)

describe("local lists", function()
  it("can be sorted, short or long, and by any order", function()
    agree(9, function(i, emit)
      local short, long = { i % 4, 2, 7 - i, i * i % 5, 1 }, {}
      for k = 1, 14 do long[k] = (k * i * 37) % 23 / 2 end
      table.sort(short)
      table.sort(long, function(a, b) return a > b end)
      for _, list in ipairs({ short, long }) do
        for k = 1, #list do emit(list[k]) end
      end
    end)
  end)

  it("stay in memory when an item that was compared moves, and get a gap when one that is missing does", function()
    local function sort_some(i, emit)
      local list = {}
      for k = 1, 40 do list[k] = (i * k * k + k) % 53 end
      for last = 2, 40 do
        local item, k = list[last], last - 1
        while k >= 1 and list[k] > item do list[k + 1], k = list[k], k - 1 end
        list[k + 1] = item
      end
      emit(list[1] + 100 * list[20] + 10000 * list[40])
    end
    agree(9, sort_some)
    if xpu.device().backend == "cpu" then
      assert.is_nil(xpu.inspect(9, function(i) sort_some(i, print) end).source:find("== 37LL"))
    end
    agree(14, function(i, emit)
      local list, k = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 }, i + 0
      if i % 2 == 0 and i < 11 and list[k] > 0 then emit(list[k]) end
      list[i % 10 + 1] = list[k]
      emit(list[i % 10 + 1])
    end)
  end)

  it("take insert, remove and move", function()
    agree(7, function(i, emit)
      local list = { 10, 20, i }
      table.insert(list, 40)
      table.insert(list, i % 5 + 1, -i)
      emit(table.remove(list, i % 3 + 1))
      table.move(list, 1, 3, 2)
      emit(table.remove(list))
      emit(#list); emit(list[1]); emit(list[2]); emit(list[3])
    end)
  end)

  it("may grow under a condition in long loops, by any spelling", function()
    local x, n = xpu.linspace(0, 1, 700), 700
    agree(21, function(i, emit)
      local near, values, count, signs = {}, { 0.5 }, 1, {}
      for j = 1, n do
        if math.abs(x[j] - i / 20) < 0.02 then table.insert(near, j) end
        for sign = -1, 1, 2 do
          if j * i % 97 == sign + 1 then count = count + 1; values[count] = sign * x[j] end
        end
      end
      for row = 1, 9 do
        for column = 1, row do
          if (row * column + i) % 3 > 0 then near[#near + 1] = -column; signs[#signs + 1] = row > i end
        end
      end
      table.remove(near, 2)
      near[#near + 1] = i
      if i % 3 == 0 then near[#near + 1] = -i end
      table.sort(values)
      emit(#near); emit(near[2]); emit(near[#near - 1]); emit(near[#near + 1])
      emit(#values); emit(values[1]); emit(values[count]); emit(#signs); emit(signs[i])
    end)
  end)

  it("keep what lies beyond a gap that only some paths close", function()
    agree(4, function(i, emit)
      local list = { 10, 20, [4] = 40, [5] = 50, [7] = 70 }
      if i % 2 == 0 then list[3] = 30 end
      if i > 2 then list[6] = 60 end
      for k = 1, 8 do emit(list[k]) end
      emit(list[i + 3])
    end)
  end)

  it("may turn to floats, whatever their gaps once held", function()
    agree(9, function(i, emit)
      local list = {}
      for k = 1, 30 do if k * i % 3 < 2 then list[#list + 1] = k end end
      list[#list + 1] = math.maxinteger - i
      list[#list] = nil
      for k = 1, #list do list[k] = list[k] / 2 end
      emit(#list); emit(list[i])
    end)
  end)

  it("may be filtered from other lists and from arrays", function()
    local x, primes = xpu.linspace(0, 1, 400), {}
    for k = 1, 600 do primes[k] = k * k + k + 41 end
    local function filter(list, keeps)
      local kept = {}
      for _, value in ipairs(list) do if keeps(value) then kept[#kept + 1] = value end end
      return kept
    end
    agree(9, function(i, emit)
      local odd = filter(filter(primes, function(p) return p % 10 ~= i end), function(p) return p % 7 > i end)
      local small = filter(x, function(v) return v < i / 9 end)
      local pairs_of, count = {}, 0
      for k, p in ipairs(primes) do
        if p % 11 ~= i then count = count + 2; pairs_of[count - 1], pairs_of[count] = k, p end
      end
      emit(#pairs_of); emit(pairs_of[count])
      emit(#odd); emit(odd[3]); emit(#small); emit(small[#small])
    end)
  end)

  it("may be cut short by a break", function()
    agree(21, function(i, emit)
      local orbit, steps, x = {}, {}, i / 23
      for t = 1, 300 do
        x = 3.9 * x * (1 - x)
        orbit[#orbit + 1], steps[t] = x, t * i
        if x > 0.9745 then break end
      end
      emit(#orbit); emit(orbit[#orbit]); emit(orbit[20]); emit(#steps); emit(steps[30])
    end)
  end)

  it("know their length again once a gap has closed", function()
    agree(12, function(i, emit)
      local list = {}
      for k = 1, 30 do if k * i % 4 > 0 or k < 14 then list[#list + 1] = k end end
      list[i] = nil
      list[i] = -i
      emit(#list); emit(list[i])
    end)
  end)

  it("keep their size in a loop that inserts and removes", function()
    local passes = 5000
    agree(9, function(i, emit)
      local least = { 500, 600, 700, 800 }
      for j = 1, passes do
        local distance = j * j * i % 9973
        for k = 1, 4 do
          if distance < least[k] then table.insert(least, k, distance); table.remove(least); break end
        end
      end
      emit(#least); emit(least[1]); emit(least[4])
    end)
  end)

  it("may change size from pass to pass", function()
    local degree, layers = 10, { { { 1, 2 }, { 3, 4 }, { 5, 6 } }, { { 1, -1, 2 } } }
    agree(5, function(i, emit)
      local points = { i / 2, 2.5, 3.5, 5.5 }
      while #points > 1 do
        local fewer = {}
        for k = 1, #points - 1 do fewer[k] = 0.25 * points[k] + 0.75 * points[k + 1] end
        points = fewer
      end
      local pascal = { { i } }
      for r = 2, degree // 2 do
        pascal[r] = { i }
        for c = 2, r do pascal[r][c] = pascal[r][c - 1] + pascal[r - 1][c - 1] end
      end
      local x = { i, 1 }
      for l = 1, #layers do
        local weights, y = layers[l], {}
        for r = 1, #weights do
          local sum = 0
          for c = 1, #x do sum = sum + weights[r][c] * x[c] end
          y[r] = sum
        end
        x = y
      end
      emit(points[1]); emit(pascal[5][5]); emit(x[1]); emit(#x)
    end)
  end)

  it("end where their class has no such key", function()
    local Signal = {}
    Signal.__index = Signal
    local captured = setmetatable({ 1, 2, 3 }, Signal)
    agree(5, function(i, emit)
      local own, sum = setmetatable({}, Signal), 0
      for k = 1, 40 do own[k] = k * i end
      for _, value in ipairs(own) do sum = sum + value end
      emit(sum); emit(own[38 + i]); emit(captured[i])
    end)
  end)

  it("may grow under a condition, if only so far", function()
    agree(12, function(i, emit)
      local divisors = {}
      for d = 1, 4 do
        if i % d == 0 then divisors[#divisors + 1] = d end
      end
      emit(#divisors)
      for _, d in ipairs(divisors) do emit(d) end
    end)
  end)
end)

describe("a captured list with a default", function()
  it("shows keys that it gains beyond its end", function()
    local weights = setmetatable({ 1, 2 }, { __index = function() return 0 end })
    local function total() return xpu.parallel_reduce(9, function(i) return weights[i] end) end
    assert.equal(3, total())
    weights[7] = 10
    assert.equal(13, total())
  end)
end)

describe("a missing result", function()
  it("counts as a value once it is in a variable", function()
    local function maybe(i) if i > 1 then return i end end
    local function count(...) return select("#", ...) end
    local function count_first(first) return count(first) end
    agree(2, function(i, emit) emit(count(maybe(i))); emit(count_first(maybe(i))) end)
  end)
end)

describe("pairs over an array", function()
  it("starts at its lower bound", function()
    local a = xpu.full(2, xpu.range(-1, 3))
    assert.equal(10, xpu.parallel_reduce(1, function()
      local sum = 0
      for k, v in pairs(a) do sum = sum + k * v end
      return sum
    end))
  end)
end)

describe("a list whose length may differ between iterations", function()
  it("is stored in a row that it fits", function()
    local rows = xpu.zeros(3, 2)
    local function kernel(i, longest)
      local list = { i }
      if i <= longest then list[#list + 1] = -i end
      rows[i] = list
    end
    xpu.parallel_for(3, kernel, 3)
    assert.same({ { 1, -1 }, { 2, -2 }, { 3, -3 } }, rows:totable())
    support.fails(function() xpu.parallel_for(3, kernel, 2) end, "list of 2 values, but got one of 1.* iteration 3")
  end)
end)

describe("a message", function()
  it("may join text and numbers", function()
    local _, raise = plain()
    support.fails(function()
      xpu.parallel_for(5, function(i)
        if i > 2 then raise("cell " .. i .. " holds " .. i / 2) end
      end)
    end, "cell 3 holds 1%.5")
  end)
end)
