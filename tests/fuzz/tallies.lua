-- Kernels that accumulate: their language, in the notation of grammar.lua, and their comparison with a serial loop.
-- Every sum is exact, so its order does not matter. Unsigned and short integers only grow, so whether they overflow
-- does not depend on it either. T is the type of most arrays, and AMOUNT and SIGN suit it.
local xpu = require("xpu")
local difference = require("tests.fuzz.difference")
local generate = require("tests.fuzz.generate")

local leaves, rules = {}, {}

--- `inspected` is what xpu.inspect says of the kernel that agreed last.
local tallies = {}

local FORMS = {
  { "parallel_for", "$block" }, { "parallel_for", "$repeating $block" }, { "parallel_for", "$pairs $update" },
  { "parallel_for", "$update $own" }, { "parallel_reduce", "$repeating $update return $int" },
  { "parallel_teams", "local near = team:shared(8, T) $update $spread $update $spread $gather" },
}
local TYPES = { "f64", "f64", "f64", "f32", "f32", "i64", "i64", "i32", "u32", "i16", "u16", "i8", "u8" }
local OPTIONS = { {}, {}, {}, { independent = true }, { unchecked = true }, { trap_nan = true }, { precision = "f32" } }
-- Iterations, and passes of a loop. The first launch may get special code, which the last one then suits too.
local SIZES = { { 700, 2 }, { 1, 9 }, { 67, 70 }, { 700, 40 }, { 5000, 5 }, { 30000, 2 } }
local LARGE = 70000
local SUMS = {
  "h[k]", "cells[k].sum", "cells[k].pair[2]", "cells[k].pair[i % 2 + 1]", "sums[k]", "rows[2][k]", "odd[k]", "upper[k]",
}
local PEAKS = { "cells[k].peak", "peaks[k]", "rows[3][k]", "even[k]" }

leaves.int = { 3, "@int", 2, "i", "(i * i >> 3)", "3", "m" }
rules.int = { "($int + $int)", "($int * 7)", "($int ~ $int)", 0.5, "list[$int % m + 1]" }
leaves.bool = { "$int % 3 == 0", "$int % 17 > 1", "$int & 63 == 5", 0.3, "m > 20" }
leaves.place = { 3, "$int % m + 1", "1", "m", 2, "(i - 1) % m + 1", "math.min(i, m)" }
leaves.amount = { 2, "AMOUNT", "(($int & 1) * AMOUNT)", "(($int & 3) * SIGN * AMOUNT)" }
leaves.read = { "cells[$place].x", "xs[$place]", "rows[1][$place]", "lower[$place]" }
leaves.holder = { "h, $place", "cells[$place], 'sum'", "sums, $place", "rows[2], $place", "tally, 2" }
leaves.update = { "$change\n" }
leaves.change = {
  6, "do local k = $place $add end", 2, "do local k = $place $raise end", 3, "xpu.atomic.add($holder, $amount)",
  2, "do local k = $place $add k = $place $add end", "xpu.atomic.max(peaks, $place, $int % 100)",
  2, "do local k = $place h[k] = h[k] + $amount if $bool then h[k] = h[k] + $amount end end",
  "do local k = $place cells[k].bits = cells[k].bits ~ $int & 0xffff end", "tally[1] = tally[1] + $int",
  "do local k = $place cells[k].all = cells[k].all and list[$place] % 7 > 0 end",
  "do local k, t = $int * 911 % #large + 1, $int % 4 + 1 large[k], tally[t] = large[k] + $amount, tally[t] + 1 end",
  "do local k = xpu.atomic.add(counter, 1, 1) % 4 + 1 tally[k] = tally[k] + k end",
  6, "do local k = $place $neighbours end", 0.5, "if $int < 0 then h[m << 40] = h[m << 40] + 1 end",
}
leaves.neighbours = {
  "local pair = cells[k].pair pair[1], pair[2] = pair[1] + $amount, pair[2] + $amount",
  "for c = 1, math.min(passes, 4) do quads[k][c] = quads[k][c] + $amount end",
  "local row = quads[k] row[2] = row[2] + $amount $update row[3] = row[3] + $amount",
}
leaves.add, leaves.raise = {}, {}
for _, place in ipairs(SUMS) do
  table.insert(leaves.add, ("%s = %s + $amount"):format(place, place))
  table.insert(leaves.add, ("%s = $read * AMOUNT + %s"):format(place, place))
end
for k, place in ipairs(PEAKS) do leaves.raise[k] = ("%s = math.max(%s, $int %% 100)"):format(place, place) end

leaves.statement = {
  5, "$change", "local ?int = $int", "if $bool then @exit end", "if $bool then return end",
  "if $bool then $update return end", 3, "if $bool then $update goto @label end",
}
rules.statement = { "if $bool then $open$block$close end", "$repeating" }
leaves.repeating = {
  2, "for `int = 1, passes do $loop$update$block$close end\n",
  "for `int = 1, $int % 4 do $loop$block$update$close end\n",
  "do do `label $open for `int = i % 5, passes do $loop$update$block$close end $update$close end ::$1:: end\n",
  "for `int = 1, passes do do $loop `label $open$update$block$close $close end ::$2:: end\n",
  "do local s = i % 11 while s > 0 do s = s // 2 $loop$update$block$close end end\n",
}
leaves.pairs = {
  "for `int = i + 1, i + passes do $loop line[i], line[$1] = line[i] + $amount, line[$1] + AMOUNT\n$block$close end\n",
  "for `int = 1, passes do $loop line[$1] = line[$1] + $amount\n$update$close end\n",
}
leaves.own = { "xpu.atomic.add(line, i, 1) seen[i] = line[i]\n", "if i <= m then rows[4][i] = i % 100 end\n" }
leaves.spread = { "team:parallel_for(passes, function(`int) $function$block$nearby$close end)\n" }
leaves.nearby = { "do local k = $int % 8 + 1 near[k] = near[k] + $amount end", "xpu.atomic.add(near, 3, $amount)" }
leaves.gather = { "team:parallel_for(8, function(k) line[k] = line[k] + near[k] end)\n" }

local function pick(list) return list[math.random(#list)] end

--- A tree, whose `setting` stays the same in all its launches.
function tallies.kernel(seed)
  math.randomseed(seed)
  local form = FORMS[seed % #FORMS + 1]
  local setting = { seed = seed, launch = form[1], type = pick(TYPES), options = pick(OPTIONS) }
  return { kind = "kernel", setting = setting, generate.statement({ leaves = leaves, rules = rules }, form[2], 6) }
end

function tallies.source(trees)
  local setting, text = trees[1].setting, generate.text(trees[1])
  -- Nested loops could take a single past its last exact sum.
  local is_short = setting.type:find("8") or setting.type:find("16")
    or setting.type == "f32" and text:find("passes.*passes")
  local words = {
    AMOUNT = is_short and "(i % rare == 0 and 1 or 0)" or setting.type:find("f") and "0.5" or "1",
    SIGN = (is_short or setting.type == "u32") and "1" or "-1",
  }
  local team = setting.launch == "parallel_teams" and "team, " or ""
  return ("local _ENV = ... return function(%si)\n%s\nend"):format(team, (text:gsub("%u+", words)))
end

-- The arrays that own their memory, and all that a kernel sees.
local function environment(type, n, passes, m, device)
  local function array(element, ...) return xpu.full(2, { ... }, element, { device = device }) end
  local Cell = xpu.struct({ { x = type }, { sum = type }, { bits = "i32" }, { peak = type }, { all = "bool" },
    { pair = { type, 2 } } })
  local cells, list = {}, {}
  for k = 1, m do
    cells[k], list[k] = { x = k % 3, sum = 1, bits = k, peak = 50, all = true, pair = { 2, 3 } }, k * k
  end
  local own = {
    cells = xpu.array(cells, Cell, { device = device }), viewed = xpu.array(cells, Cell, { device = device }),
    list = xpu.array(list, "i32", { device = device }), h = array(type, m), rows = array(type, 4, m),
    both = array(type, 2 * m), large = array(type, LARGE), line = array(type, n + passes + 8), seen = array(type, n),
    halves = array(type, 2, m), tally = array("i64", 4), counter = array(n % 2 == 0 and "i64" or "u32", 1),
    quads = array(type, m, 4),
  }
  return own, setmetatable({
    xs = own.viewed:field("x"), sums = own.viewed:field("sum"), peaks = own.viewed:field("peak"),
    odd = own.both:slice(xpu.range(1, 2 * m, 2)), even = own.both:slice(xpu.range(2 * m, 2, -2)),
    lower = own.halves[1], upper = own.halves[2], xpu = xpu, math = math,
    T = type, m = m, passes = passes, rare = n // 3 + 1,
  }, { __index = own })
end

local serial_team = {}
function serial_team.shared(_, n, type) return xpu.zeros(n, type, { device = "lua" }) end
function serial_team.parallel_for(_, n, body) for j = 1, n do body(j) end end

local function serially(range, kernel, is_team)
  local total = 0
  for i = 1, range[1] do total = total + (is_team and kernel(serial_team, i) or not is_team and kernel(i) or 0) end
  return total
end

--- As in compare.lua, for a list of one kernel.
function tallies.kernels(trees)
  local setting, source = trees[1].setting, tallies.source(trees)
  local chunk = assert(load(source, "=fuzz"))
  for number, size in ipairs(SIZES) do
    math.randomseed(setting.seed, number)
    local range, m = { size[1] }, pick({ 1, 7, 8, 50, 50, 900, 3000 })
    for name, value in pairs(setting.options) do range[name] = value end
    local function run(device, launch, ...)
      local own, env = environment(setting.type, size[1], size[2], m, device)
      local ok, result = pcall(launch, range, chunk(env), ...)
      local outputs = { result = setting.launch == "parallel_reduce" and result or nil }
      for name, array in pairs(own) do outputs[name] = (name ~= "large" or source:find(name)) and array:totable() end
      return ok and outputs, result
    end
    local expected, fault = run("lua", serially, setting.launch == "parallel_teams")
    if expected or not range.unchecked then
      local actual, message = run(xpu.device(), xpu[setting.launch])
      local details = expected and actual and difference("outputs", expected, actual)
      local kind = details and "wrong value" or actual and not expected and "missed fault"
        or not actual and (not message:find("cannot store") and "refusal" or expected and "fault")
      if kind then
        details = details or actual and fault or message
        return kind, ("%s\n  %s, %s, option %s, %d iterations, passes = %d, m = %d"):format(
          details, setting.launch, setting.type, next(setting.options), size[1], size[2], m)
      end
    end
    if number == 1 then tallies.inspected = select(2, run(xpu.device(), xpu.inspect)) end
  end
end

return tallies
