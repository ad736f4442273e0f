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
