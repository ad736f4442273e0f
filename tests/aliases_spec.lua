-- Loops that pass tables from variable to variable keep Lua's sharing.
local xpu = require("xpu")
local agree = require("tests.oracle").agree
local support = require("tests.support")

describe("tables that a loop shuffles", function()
  it("keep the best so far", function()
    agree(11, function(i, emit)
      local current = { x = 1.5 }
      local best = current
      for k = 1, i do
        local trial = { x = (current.x * 7 + k) % 5 }
        if trial.x < 3 then current = trial end
        if current.x < best.x then best = current end
      end
      emit(current.x); emit(best.x); emit(best == current)
      best.x = 9.5
      emit(current.x)
    end)
  end)

  it("see each other's stores while they are one table", function()
    agree(19, function(i, emit)
      local a, b, c = { 1, 2 }, { 3, 4 }, { 5, 6 }
      for k = 1, i do
        if a[1] > b[1] then a, b = b, a end
        if b[1] > c[1] then b, c = c, b end
        local reflected = { (a[1] + b[2] * c[1]) % 11, k }
        if reflected[1] < c[1] then c = reflected elseif k % 2 == 0 then c, b = { a[1], 0 }, a else a = c end
        b[k % 2 + 1] = b[1] + 1
      end
      for _, t in ipairs({ a, b, c }) do emit(t[1]); emit(t[2]); emit(t == b) end
    end)
  end)

  it("may lie in other tables and in closures", function()
    agree(13, function(i, emit)
      local simplex, lowest = { { at = { 1 } }, { at = { 3 } }, { at = { 2 } } }, nil
      local function note(vertex)
        if not lowest or vertex.at[1] < lowest.at[1] then lowest = vertex end
      end
      for k = 1, i do
        for a = 1, 2 do
          for b = a + 1, 3 do
            if simplex[b].at[1] < simplex[a].at[1] then simplex[a], simplex[b] = simplex[b], simplex[a] end
          end
        end
        note(simplex[2])
        simplex[k % 3 + 1] = { at = k % 4 == 0 and simplex[1].at or { (simplex[1].at[1] * 5 + k) % 7 } }
        simplex[1].at[1] = simplex[1].at[1] + 1
      end
      for k = 1, 3 do emit(simplex[k].at[1]) end
      emit(lowest.at[1])
    end)
  end)
end)

describe("closures that meet where paths join", function()
  it("keep the variables that they share", function()
    local function pair()
      local n = 0
      return function(v) n = v end, function() return n end
    end
    agree(10, function(i, emit)
      local set, get = pair()
      if i % 5 == 0 then set = pair() end
      set(i)
      emit(get())
    end)
  end)

  it("keep the variable of the pass that made them", function()
    agree(6, function(i, emit)
      local chosen
      for k = 1, i do
        local x = k
        if k % 3 == 1 then chosen = function() x = x * 10; return x end end
        x = x + 1
      end
      emit(chosen()); emit(chosen())
    end)
  end)
end)

describe("a captured list of objects that hold arrays", function()
  it("can be indexed at run time", function()
    local Field = {}
    Field.__index = Field
    function Field:at(i) return self.scale * self.data[i] end
    local fields = {}
    for k = 1, 3 do fields[k] = setmetatable({ scale = k, data = xpu.full(10 ^ k, 3) }, Field) end
    assert.equal(3210, xpu.parallel_reduce(3, function(i) return fields[i]:at(i) end))
  end)
end)

describe("references into arrays #compiled", function()
  it("are refused as sources once overwritten, inside a table too", function()
    local Point = xpu.struct({ { x = "f64" } })
    local bodies = xpu.zeros(2, xpu.struct({ { pos = Point } }))
    support.fails(function()
      xpu.parallel_for(1, function() bodies[1], bodies[2] = { pos = bodies[2].pos }, { pos = bodies[1].pos } end)
    end, "overwritten")
    support.fails(function()
      xpu.parallel_for(1, function()
        local held = bodies[1]
        bodies[1] = bodies[2]
        bodies[2].pos.x = 1
        bodies[2] = held
      end)
    end, "overwritten")
  end)
end)

describe("a captured reference to an element", function()
  local Body = xpu.struct({ { x = "f64" }, { v = "f64" }, { tags = { "u8", 2 } } })

  it("is that element, and not a copy", function()
    local bodies = xpu.zeros(4, Body)
    local first, tags = bodies[1], bodies[2].tags
    assert.equal(5, xpu.parallel_reduce(1, function()
      bodies[1].x, tags[2] = 5, 7
      return first.x
    end))
    xpu.parallel_for(4, function(i) bodies[i].v = first.x + i end)
    assert.same({ 9, 7 }, { bodies[4].v, bodies[2].tags[2] })
  end)

  it("is subject to the race rules", function()
    local bodies = xpu.zeros(4, Body)
    local chosen = { bodies[2] }
    support.fails(function() xpu.parallel_for(4, function(i) bodies[i].x = chosen[1].x * 2 + i end) end, "race")
  end)
end)

describe("code that a launch does not run", function()
  it("may use what kernels cannot", function()
    local function total(verbose)
      return xpu.parallel_reduce(4, function(i)
        if verbose then io.write(("%d\n"):format(i)) end
        return i
      end)
    end
    assert.equal(10, total(false))
    if xpu.device().backend ~= "lua" then support.fails(function() total(true) end, "io.write") end
  end)
end)
