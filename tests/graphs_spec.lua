-- Captured tables that link to one another, and those with many integer keys.
local xpu = require("xpu")
local agree = require("tests.oracle").agree
local support = require("tests.support")

local function compiles_during(f)
  local before = xpu.stats().compiles + xpu.stats().cache_hits
  f()
  return xpu.stats().compiles + xpu.stats().cache_hits - before
end

local function search_tree(low, high)
  if low > high then return nil end
  local middle = math.random(low, high)
  return { key = middle + 0.5, left = search_tree(low, middle - 1), right = search_tree(middle + 1, high) }
end

describe("linked tables", function()
  it("may be many, and new ones need no new code", function()
    local root
    local function descend(i, emit)
      local node, last, depth = root, nil, 0
      while node do
        last, depth = node, depth + 1
        if i * 997 < node.key then node = node.left else node = node.right end
      end
      emit(last.key); emit(depth); emit(last == root)
    end
    root = search_tree(1, 20000)
    agree(20, descend)
    assert.equal(0, compiles_during(function()
      for size = 1, 3 do
        root = search_tree(1, 3000 * size)
        root.key = size + 0.25
        agree(20, descend)
      end
    end))
  end)

  it("may form a long chain", function()
    local head
    for k = 1, 100000 do head = { value = k, next = head } end
    assert.equal(3 * 50000 * 100001, xpu.parallel_reduce(2, function(i)
      local sum, node = 0, head
      while node do sum, node = sum + i * node.value, node.next end
      return sum
    end))
  end)

  it("may form cycles through lists and records", function()
    local states = {}
    for k = 1, 5000 do states[k] = { reward = k % 17, edges = {} } end
    for k, state in ipairs(states) do
      for e = 1, k % 3 + 1 do state.edges[e] = { to = states[k * k * e % #states + 1], weight = e / 2 } end
    end
    agree(30, function(i, emit)
      local state, total = states[i], 0.0
      for step = 1, 50 do
        local edge = state.edges[step * i % #state.edges + 1]
        state, total = edge.to, total + edge.weight * edge.to.reward
      end
      emit(total); emit(state == states[state.reward + 1]); emit(state == state.edges[1].to)
    end)
  end)

  it("may be of several classes, and wait on a stack", function()
    local Leaf, Branch = {}, {}
    Leaf.__index, Branch.__index = Leaf, Branch
    function Leaf:weight(x) return self.mass * x end
    function Branch.weight() return 0.5 end
    local function grow(depth)
      if depth == 0 or depth < 6 and math.random(4) == 1 then return setmetatable({ mass = math.random() }, Leaf) end
      return setmetatable({ children = { grow(depth - 1), grow(depth - 1), grow(depth - 1) } }, Branch)
    end
    local root = grow(7)
    agree(9, function(i, emit)
      local stack, top, sum = {}, 1, 0.0
      for k = 1, 20 do stack[k] = k == 1 and root end
      while top > 0 do
        local node = stack[top]
        top, sum = top - 1, sum + node:weight(i)
        if node.children then
          for _, child in ipairs(node.children) do top, stack[top + 1] = top + 1, child end
        end
      end
      emit(sum)
    end)
  end)

  it("may lie in a list, with different metatables", function()
    local ring = {}
    for k = 1, 6 do ring[k] = setmetatable({ value = k }, k == 2 and {} or nil) end
    for k = 1, 6 do ring[k].next = ring[k % 6 + 1] end
    agree(6, function(i, emit)
      local node = ring[i]
      repeat emit(node.value); node = node.next until node == ring[i]
    end)
  end)

  it("leave the root its own types and sizes", function()
    local head
    for k = 1, 300 do head = { value = k / 2, size = k, next = head } end
    head.value, head.size = (1 << 60) + 1, 3
    agree(3, function(i, emit)
      local node, count, list = head, 0, {}
      while node do node, count = node.next, count + node.size end
      for k = 1, head.size do list[k] = k * i end
      emit(count); emit(head.value); emit(#list)
    end)
  end)

  it("may hold arrays", function()
    local finest
    for level = 1, 6 do finest = { cells = xpu.full(level, 4), coarser = finest } end
    agree(4, function(i, emit)
      local level = finest
      while level do emit(level.cells[i]); level = level.coarser end
    end)
  end)
end)

describe("an array that each iteration chooses from a list", function()
  local function arrays_of(count, make)
    local list = {}
    for k = 1, count do list[k] = make(k) end
    return list
  end

  it("has its own bounds, strides and elements", function()
    local Level = xpu.struct({ { energy = "f32" }, { weight = "u8" } })
    local ragged = arrays_of(70, function(k) return xpu.linspace(k, 2 * k, k % 7 + 2) end)
    local ghosted = arrays_of(5, function(k) return xpu.full(-k, xpu.range(-k, k), 3, "i16") end)
    local turned = arrays_of(4, function(k) return xpu.linspace(k, 9, 6 * k):reshape(2 * k, 3):transpose() end)
    local elements = arrays_of(6, function(k)
      return { levels = xpu.array({ { energy = k / 8, weight = k }, { energy = -k, weight = 200 + k } }, Level) }
    end)
    agree(70, function(i, emit)
      local row, k = ragged[i], i * i % 5 + 1
      emit(#row); emit(row[#row]); emit(ghosted[k][-k][i % 3 + 1]); emit(#ghosted[k][0])
      emit(turned[i % 4 + 1][i % 3 + 1][2 * (i % 4) + 2])
      local level = elements[i % 6 + 1].levels[i // 6 % 2 + 1]
      emit(level.energy); emit(level.weight)
    end)
    if xpu.device().backend == "lua" then return end
    support.fails(function() xpu.parallel_reduce(70, function(i) return ragged[i][3] end) end,
      "index 3 is outside '.*' %(1%.%.2%) in iteration 7")
  end)

  it("is seen by the race rules #compiled", function()
    local list = arrays_of(5, function() return xpu.ones(8) end)
    local function shift(i, out) out[i] = list[i % 5 + 1][i % 8 + 1] + 1 end
    xpu.parallel_for(8, shift, xpu.zeros(8))
    support.fails(function() xpu.parallel_for(8, shift, list[3]:reshape(8)) end, "possible race")
    if xpu.device().backend == "opencl" then return end
    support.fails(function() xpu.parallel_for(8, shift, xpu.wrap(list[3]:pointer(), 8)) end, "possible race")
  end)

  it("may be written too", function()
    local list = arrays_of(5, function(k) return xpu.full(k, 20) end)
    xpu.parallel_for(20, function(i)
      local own = list[i % 5 + 1]
      own[i] = own[i] * 2
      own[i] = own[i] + 1
    end)
    assert.same({ 3, 7, 3 }, { list[3][1], list[3][2], list[3][3] })
  end)
end)

describe("a captured table with integer keys", function()
  it("is searched, whatever keys it gains", function()
    local areas = { [math.mininteger] = { 0.5 }, [math.maxinteger] = { 1.5 }, [0] = { 2.5 } }
    for k = 1, 6000 do areas[k * k * 7 - 9000] = { k / 4 } end
    local function look_up(i, emit)
      local found = areas[i * i * 7 - 9000 + i % 2]
      emit(found and found[1]); emit(areas[math.maxinteger + i % 2][1]); emit(areas[(i - 1) / 2] ~= nil)
    end
    agree(40, look_up)
    areas[-8992] = { -1.0 }
    assert.equal(0, compiles_during(function() agree(40, look_up) end))
  end)

  it("is no list if it has gaps, and so gives nil for any key that it lacks", function()
    local counts = { 10, 20, nil, 40 }
    agree(8, function(i, emit) emit(counts[i - 3]) end)
  end)

  it("goes to pairs in the order of next", function()
    local rows, long = {}, {}
    for r = 1, 300 do
      rows[r] = {}
      for e = 1, r % 6 do rows[r][r * e * 31 % 1000] = 1 / (r + e) end
    end
    for k = 1, 5000 do long[k] = 1 / k end
    agree(300, function(i, emit)
      local sum = 0.0
      for column, value in pairs(rows[i]) do emit(column); emit(value) end
      for k, value in pairs(long) do sum = sum + value * (k % i) end
      emit(sum); emit(long[i]); emit((next(long, i)))
    end)
    support.fails(function() xpu.parallel_for(2, function(i) next(long, -i) end) end, "invalid key to 'next'")
  end)

  it("gives keys that the race rules can bound", function()
    local steps, z = {}, xpu.ones(8 * 120)
    for k = 1, 60 do steps[2 * k] = k end
    local function step(i, width)
      for k, value in pairs(steps) do z[(i - 1) * width + k] = z[(i - 1) * width + k] * 2 + value end
    end
    xpu.parallel_for(8, step, 120)
    assert.same({ 1, 3, 62 }, { z[121], z[122], z[960] })
    support.fails(function() xpu.parallel_for(8, step, 100) end, "race")
  end)

  it("may gain a key of another type", function()
    local weights = {}
    for k = 1, 60 do weights[3 * k] = k end
    local function total()
      local sum = 0
      for _, weight in pairs(weights) do sum = sum + weight end
      return sum
    end
    assert.equal(1830, xpu.parallel_reduce(1, total))
    weights.more = 170
    assert.equal(2000, xpu.parallel_reduce(1, total))
  end)
end)
