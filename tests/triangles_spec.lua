-- Loops whose ends move with the index are split, so that lanes take most passes in step. Each iteration must still
-- take just its own passes, in their order.
local oracle = require("tests.oracle")
local support = require("tests.support")
local xpu = require("xpu")

local N = 75
local points = xpu.zeros(N, 3)
for i = 1, N do points[i] = { i / 7, i % 5, 1 / i } end

describe("a loop whose ends move with the index", function()
  it("takes each of its passes once, in order", function()
    for _, ends in ipairs({ "i + 1, n", "1, i", "1, n - i", "2 * i - 40, n - 9", "n + 1 - i, n", "i, 2 * i - 30" }) do
      oracle.agree(N, oracle.chunk(([[
        return function(i, emit)
          local sum, hash, last = 0.0, i, 0
          for j = %s do
            local p = points[j %% n + 1]
            sum, hash = sum * 0.75 + p[1] * p[3] - points[i][2], hash * 31 + j
            if j >= n then last = last + j end
          end
          emit(sum) emit(hash) emit(last)
        end]]):format(ends), { n = N, points = points })())
    end
  end)

  it("may count its own passes, hold another such loop, and run in only some iterations", function()
    oracle.agree(N, function(i, emit)
      local count, sum = 0, 0
      if i % 3 ~= 1 then
        for j = i, N do
          count = count + 1
          for k = 1, i - 60 do sum = sum + points[count][1] * points[k][3] * j end
        end
      end
      emit(count)
      emit(sum + 0.0)
    end)
  end)

  it("may lie at either end of the integers", function()
    for _, top in ipairs({ math.maxinteger, math.mininteger + N }) do
      oracle.agree(N, function(i, emit)
        local hash = i
        for j = top - N + i, top do hash = hash * 31 + j end
        for j = top - N, top - i + 1 do hash = hash * 37 + j end
        emit(hash)
      end)
    end
  end)

  it("reports the lowest iteration that faults, whichever comes to its fault first", function()
    local function add_up(i, from)
      local sum = 0
      for j = i + 1, N do sum = sum + points[i >= from and j + i - from + 1 or j][1] end
      return sum
    end
    for _, from in ipairs({ 1, 13, 40 }) do
      support.fails(function() xpu.parallel_reduce(N, add_up, from) end,
        "index 76 is outside 'points'.* in iteration " .. from .. "$")
    end
  end)

  it("is split on a CPU with lanes #once", function()
    support.matches(xpu.inspect(N, function(i)
      local sum = 0
      for j = i + 1, N do sum = sum + 1 / (points[i][1] - points[j][1]) end
      return sum
    end).notes, "lanes take the passes that they share in step")
  end)
end)
