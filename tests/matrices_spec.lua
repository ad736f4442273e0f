-- Local lists of rows and of records that are indexed, sorted or replaced at run time.
local xpu = require("xpu")
local agree = require("tests.oracle").agree
local support = require("tests.support")

local BIG = (1 << 60) + 1

local function matrix(rows, columns, element)
  local a = {}
  for r = 1, rows do
    a[r] = {}
    for c = 1, columns do a[r][c] = element(r, c) end
  end
  return a
end

local function list_of(count, item)
  local list = {}
  for k = 1, count do list[k] = item(k) end
  return list
end

local function ignore(value) if value == 0.123 then print(value) end end

--- Also demands code that is short, as it is unless each table takes a branch.
local function agree_briefly(lines, kernel)
  agree(19, kernel)
  if xpu.device().backend ~= "cpu" then return end
  local function count_lines(f) return select(2, xpu.inspect(19, f).source:gsub("\n", "")) end
  local own = count_lines(function(i) kernel(i, ignore) end) - count_lines(ignore)
  assert(own < lines, ("the kernel has %d lines"):format(own))
end

describe("a local matrix", function()
  local swaps = {
    rows = function(a, k, p) a[k], a[p] = a[p], a[k] end,
    elements = function(a, k, p) for c = 1, #a do a[k][c], a[p][c] = a[p][c], a[k][c] end end,
  }
  for name, swap in pairs(swaps) do
    it("is factorised by swapping " .. name, function()
      agree_briefly(5000, function(i, emit)
        local a = matrix(12, 12, function(r, c) return (i * r * r + c * c * c * 7 + r * c) % 31 / 4 end)
        for k = 1, #a do
          local p = k
          for r = k + 1, #a do
            if math.abs(a[r][k]) > math.abs(a[p][k]) then p = r end
          end
          if p ~= k then swap(a, k, p) end
          for r = k + 1, #a do
            local factor = a[r][k] / a[k][k]
            for c = k + 1, #a do a[r][c] = a[r][c] - factor * a[k][c] end
          end
        end
        local diagonal = list_of(#a, function(k) return a[k][k] end)
        emit(diagonal[1]); emit(diagonal[i % 12 + 1]); emit(diagonal[12])
      end)
    end)
  end

  it("is multiplied by helpers that make new ones", function()
    local function product(a, b)
      return matrix(#a, #b[1], function(r, c)
        local sum = 0
        for k = 1, #b do sum = sum + a[r][k] * b[k][c] end
        return sum
      end)
    end
    agree_briefly(6000, function(i, emit)
      local a = matrix(13, 13, function(r, c) return (i + r * c) % 7 / 16 end)
      local power = a
      for _ = 1, i % 4 do power = product(power, a) end
      emit(power[1][13]); emit(power[i % 13 + 1][i * i % 13 + 1])
    end)
  end)

  it("may start at 0, and grow as it is worked out", function()
    local n, letters = 60, xpu.array(matrix(19, 60, function(r, c) return (r * c * c + c) % 7 % 4 end), "u8")
    agree_briefly(20000, function(i, emit)
      local d = {}
      for r = 0, n do d[r] = { [0] = r } end
      for c = 0, n do d[0][c] = c end
      for r = 1, n do
        for c = 1, n do
          local change = letters[i][r] == letters[2][c] and 0 or 1
          d[r][c] = math.min(d[r - 1][c] + 1, d[r][c - 1] + 1, d[r - 1][c - 1] + change)
        end
      end
      emit(d[n][n]); emit(d[i - 1][i % 3]); emit(d[i][n + i % 2])
    end)
  end)

  it("takes and gives nil", function()
    agree(19, function(i, emit)
      local a = matrix(6, 5, function(r, c) return r * i + c end)
      a[i % 6 + 1][i % 5 + 1] = a[i * i % 6 + 1][i % 8]
      a[i * 5 % 6 + 1][i % 7] = nil
      for r = 1, 6 do for c = 1, 5 do emit(a[r][c]) end end
      emit(a[i % 6 + 1][i % 5 + 1])
    end)
  end)

  it("keeps integers beside floats whole", function()
    agree(19, function(i, emit)
      local tuples = list_of(12, function(k) return { BIG + k * i, k / 2, i / 4 } end)
      local steps = matrix(6, 6, function(r, c) return r == 1 and c or r / c end)
      emit(tuples[i % 12 + 1][i % 2 + 2]); emit(tuples[i % 12 + 1][1])
      emit(steps[i % 5 + 2][i % 6 + 1] + 0.0); emit(steps[1][i % 6 + 1] * BIG)
    end)
  end)

  it("faults at a row or a column that it lacks", function()
    local function store(i, row, column)
      local a = matrix(9, 9, function(r, c) return r * c * i / 2 end)
      a[i * i % 9 + row][i * i % 9 + column] = 0.5
      return a[1][1]
    end
    assert.equal(7, xpu.parallel_reduce(6, store, 1, 1))
    support.fails(function() xpu.parallel_reduce(6, store, 3, 1) end, "attempt to index a nil value")
    if xpu.device().backend == "lua" then return end
    support.fails(function() xpu.parallel_reduce(6, store, 1, 3) end, "key 10 would grow a table")
  end)
end)

describe("a local list of records", function()
  it("is changed through references", function()
    agree_briefly(4000, function(i, emit)
      local atoms = list_of(24, function(k) return { x = k * i % 11 / 2, force = 0, hits = 0, id = BIG + k } end)
      for a = 1, #atoms do
        for b = a + 1, #atoms do
          local p, q = atoms[a], atoms[b]
          local pull = 1 / (1 + (p.x - q.x) ^ 2)
          p.force, q.force = p.force + pull, q.force - pull
          if pull > 0.9 then p.hits, q.id = p.hits + 1, p.id end
        end
      end
      emit(atoms[i].force); emit(atoms[i].hits); emit(atoms[i + 5].id); emit(atoms[24].force)
    end)
  end)

  it("serves as a heap", function()
    agree_briefly(3000, function(i, emit)
      local heap = list_of(128, function() return { key = 0.0, at = { x = 0, y = 0 } } end)
      for count = 1, 6 * i do
        local k = count
        heap[k] = { key = count * i * 37 % 101 / 7, at = { x = count, y = BIG + i } }
        while k > 1 and heap[k // 2].key > heap[k].key do
          heap[k], heap[k // 2] = heap[k // 2], heap[k]
          k = k // 2
        end
      end
      emit(heap[1].key); emit(heap[1].at.x); emit(heap[i].at.y); emit(heap[i + 120] == nil); emit(#heap)
    end)
  end)

  it("holds vectors and complex numbers that are replaced", function()
    agree(19, function(i, emit)
      local vectors = list_of(40, function(k) return xpu.vec(k / 2, i / 2, 0.5) end)
      local waves = list_of(40, function(k) return xpu.complex(k, i) end)
      for pass = 1, 50 do
        local a, b = pass * i % 40 + 1, pass * pass % 40 + 1
        vectors[a], waves[a], waves[b] = vectors[a] - 0.5 * vectors[b], waves[a] + waves[b], waves[a] - waves[b]
      end
      emit(vectors[i].x); emit(vectors[2].z); emit(waves[i].re); emit(waves[40].im)
    end)
  end)

  local sequels = {
    ["changed through the list"] = function(list, _, i) list[i % 8 + 1].n = -1 end,
    ["changed through a variable"] = function(_, kept) kept.n = -2 end,
    ["given a metatable"] = function(_, kept) setmetatable(kept, { __index = { more = 3 } }) end,
    ["compared"] = function(list, kept, i) return list[i % 8 + 1] == kept end,
  }
  for name, sequel in pairs(sequels) do
    it("keeps the identity of a record that is moved and then " .. name, function()
      agree(19, function(i, emit)
        local list = list_of(8, function(k) return { n = k * i } end)
        local kept = list[3]
        list[i % 8 + 1], list[i * i % 8 + 1] = kept, list[i % 5 + 1]
        emit(sequel(list, kept, i))
        for k = 1, 8 do emit(list[k].n); emit(list[k].more) end
        emit(kept.n)
      end)
    end)
  end
end)
