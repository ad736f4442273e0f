-- Seeded random index patterns, and the truth about each by brute force: whether iterations conflict, and on
-- which lines an index leaves its array. `lua5.4 tests/patterns.lua FIRST LAST` compares a span of seeds.
local xpu = require("xpu")

local patterns = {}

local random = math.random

local function pick(list)
  return list[random(#list)]
end

--- Fills each "$x" of a template with what `parts.x` makes.
local function expand(template, parts)
  return (template:gsub("%$(%a)", function(name) return parts[name]() end))
end

-- $v is a variable, $c a small number, $d a divisor, $e a smaller index and $t a condition.
local linear = { "$v", "$v", "$v + $c", "$c - $v", "$d * $v + $c", "$d * $v + $v", "p.m * $v + $v", "$c", "$v - $v" }
local nested = {
  "$e + $e", "$e - $e", "$d * $e", "$e // $d", "$e % $d", "$e // $d * 7 + $e % $d", "math.min($e, $e)",
  "math.max($e, $c)", "math.abs($e)", "$e & 6", "$e ~ 2", "$e | 1", "$e << 1", "$e >> 1 & 15", "$t and $e or $e",
  "math.floor($e / $d)", "math.ceil($e / 2)", "$e + p.f", "$e * $v", "$e + data[$e % 4 + 1]", "$e // -2",
  "$e + wide[1]", "i * (1 << 62) * 4 + $e", "math.fmod($e, $d)", "$e % -3",
}
local tests = {
  "$e < $e", "$e <= $c", "$e == $e", "$e ~= $c", "$v == $c", "$v > $v", "$e % 2 == p.c % 2", "$t and $t",
  "$t or $t", "not $t", "$e < p.f + 0.5", "p.c > 1",
}
local loops = {
  { "for k = $e, $e do", "end" },
  { "for k = 1, p.m do", "end" },
  { "for k = $e, $c, -$d do", "end" },
  { "for k = $e, 9, $d do", "end" },
  { "for k = $v + p.f, 6 do", "end" },
  { "do local k = $e while k <= $e do", "k = k + $d end end" },
  { "do local k = p.c + 1 while k < $e do", "k = k * 2 end end" },
  { "do local k = $e while k > 0 do", "k = k // 2 end end" },
  { "do local k = $e repeat", "k = k - 1 until k < $c end" },
  { "do local k = $e for q = 1, p.m do", "k = k + 1 end end" },
  { "do local k = $e for q = 1, 3 do", "if $t then k = k + 2 end end end" },
  { "do local k = $e if $t then k = $e out[1][1] = 0 end", "end" },
}
local actions = {
  read = "sum = sum + %s",
  write = "%s = sum",
  add = "%s = %s + 1",
}

--- A kernel's lines twice over: as they are, and with each access replaced by a call of `touch`.
local function write_kernel(rank, dimensions)
  local variables = { "i", rank == 2 and "j" or nil }
  local depth, parts = 0, {}
  local function grow(simple, rich)
    depth = depth + 1
    local text = expand(pick(random(depth + 2) == 1 and depth < 4 and rich or simple), parts)
    depth = depth - 1
    return "(" .. text .. ")"
  end
  function parts.v() return pick(variables) end
  function parts.c() return pick({ "1", "2", "3", "5", "p.c" }) end
  function parts.d() return pick({ "2", "3", "4", "p.m" }) end
  function parts.e() return grow(linear, nested) end
  function parts.t() return grow(depth < 3 and tests or { "$v < $c" }, tests) end

  local real, traced = {}, {}
  local function add(line, tracing)
    real[#real + 1], traced[#traced + 1] = line, tracing or line
  end
  add("local a, b, p, data, wide, out, touch = ...")
  add(("return function(%s) local sum = 0.0"):format(table.concat(variables, ", ")))
  local function access(indices, action)
    local array = pick({ "a", "a", "b" })
    local place = ("%s[%s]"):format(array, table.concat(indices, "]["))
    add(actions[action]:format(place, place),
      ("touch(%d, %q, %s, %s)"):format(#real + 1, action, array, table.concat(indices, ", ")))
  end
  for _ = 1, random(2) do
    if random(4) == 1 then add(expand("if $t then out[1][1] = sum return end", parts)) end
    local loop = random(3) == 1 and pick(loops)
    if loop then
      add(expand(loop[1], parts))
      table.insert(variables, "k")
    end
    local guarded = random(3) == 1
    if guarded then add(expand("if $t then", parts)) end
    local indices = {}
    for turn = 1, random(2, 3) do
      for d = 1, dimensions do
        -- Accesses that differ a little are the ones that are hard to tell apart.
        if turn == 1 or random(4) == 1 then indices[d] = parts.e() .. " + 24" end
        if random(5) == 1 then indices[d] = indices[d] .. pick({ " + 1", " - 1", " + p.m" }) end
      end
      access(indices, turn == 1 and "read" or pick({ "write", "write", "add" }))
      if guarded and turn == 2 and random(3) == 1 then add("else") end
    end
    if guarded then add("end") end
    if loop then
      add(expand(loop[2], parts))
      table.remove(variables)
    end
  end
  add("out[i % 8 + 1][1] = sum end")
  return table.concat(real, "\n"), table.concat(traced, "\n")
end

--- Two views of one array whose elements hold their own numbers.
local function make_views(dimensions)
  local side = pick({ 30, 64 })
  local size = dimensions == 1 and 2 * side or side * side
  local base = xpu.linspace(1, size, size)
  if dimensions == 1 then
    local function slice(...) return base:slice(xpu.range(...)) end
    local views = { base, base, slice(2, size), slice(1, size, 2), slice(size, 1, -1) }
    return pick(views), pick(views)
  end
  local square = base:reshape(side, side)
  local corner = square:slice(xpu.range(2, side), xpu.range(3, side))
  local views = { square, square, square:transpose(), corner, base:reshape(side // 2, side * 2) }
  return pick(views), pick(views)
end

--- Runs every iteration. Returns whether two conflict, and the set of lines with an index out of bounds.
local function brute_force(source, axes, ...)
  local touched, outside, racy, iteration = {}, {}, false, 0
  local function touch(line, action, array, i, j)
    local cell = array[i]
    if cell and j then cell = cell[j] end
    if not cell then
      outside[line] = true
      error(outside)
    end
    cell = math.floor(cell + 0.5)
    touched[cell] = touched[cell] or {}
    for other, by in pairs(touched[cell]) do
      racy = racy or action ~= other and by ~= iteration
    end
    touched[cell][action] = touched[cell][action] or iteration
  end
  local arguments = { ... }
  table.insert(arguments, touch)
  local kernel = assert(load(source))(table.unpack(arguments))
  local second = axes[2] or { 1, 1, 1 }
  for i = axes[1][1], axes[1][2], axes[1][3] do
    for j = second[1], second[2], second[3] do
      iteration = iteration + 1
      local ok, problem = pcall(kernel, i, j)
      assert(ok or problem == outside, problem)
    end
  end
  return racy, outside
end

--- The same iterations with a team for each `i`, which conflict in just the same cases.
local function in_teams(kernel, first, last, step)
  return function(team, i)
    team:parallel_for(xpu.range(first, last, step), function(j) kernel(i, j) end)
  end
end

--- Judges one seed's kernel at several launches, and adds to `tally`. Raises an error for any unsound verdict.
function patterns.compare(seed, tally)
  math.randomseed(seed)
  local rank, dimensions = random(2), random(2)
  local real, traced = write_kernel(rank, dimensions)
  local data, wide, out = xpu.array({ 2, 0, 1, 0 }, "u8"), xpu.array({ 1 }, "i64"), xpu.zeros(8, 1)
  local chunk = assert(load(real, "=pattern"))
  for launch = 1, 4 do
    local a, b = make_views(dimensions)
    local p = { c = random(0, 4), m = random(1, 6), f = random(0, 2) + 0.0 }
    local axes, range = {}, {}
    for axis = 1, rank do
      local first, step = random(0, 2), pick({ 1, 1, 1, 2, 3, -1 })
      axes[axis] = { first, first + step * random(0, 4), step }
      range[axis] = xpu.range(table.unpack(axes[axis]))
    end
    local racy, outside = brute_force(traced, axes, a, b, p, data, wide, out)
    local kernel = chunk(a, b, p, data, wide, out)
    if rank == 2 and launch == 4 then range, kernel = range[1], in_teams(kernel, table.unpack(axes[2])) end
    local accepted, result = pcall(xpu.inspect, range, kernel)
    local label = ("seed %d, launch %d:\n%s\n"):format(seed, launch, real)
    assert(accepted or result:find("possible race"), label .. tostring(result))
    -- A launch that faults may be stopped before the accesses that would conflict.
    local faults = next(outside) ~= nil
    assert(not (accepted and racy) or faults, label .. "a race was accepted")
    for line in pairs(accepted and outside or {}) do
      assert(result.notes:find(("pattern:%d: a check remains"):format(line), 1, true),
        ("%sline %d lost its check"):format(label, line))
    end
    local verdict = faults and "faulty" or racy and "racy" or accepted and "accepted" or "refused"
    tally[verdict] = tally[verdict] + 1
  end
end

--- Returns how many launches were faulty or racy, and how many race-free ones were accepted and refused.
function patterns.compare_all(first, last)
  local tally = { faulty = 0, racy = 0, accepted = 0, refused = 0 }
  for seed = first, last do
    patterns.compare(seed, tally)
  end
  return tally
end

if ... ~= "tests.patterns" then
  local tally = patterns.compare_all(tonumber(arg[1]), tonumber(arg[2]))
  print(("%d faulty launches kept their checks, %d racy ones were refused, %d of %d others were accepted"):format(
    tally.faulty, tally.racy, tally.accepted, tally.accepted + tally.refused))
end

return patterns
