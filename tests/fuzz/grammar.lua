-- The language of the random kernels: for each kind of phrase, the templates that make one.
-- Every kernel ends, and stays clear of the stated differences between kernels and the interpreter.
--
--   $kind   a phrase of that kind            @kind   a visible variable        !kind   one that may be assigned
--   ?kind   declares a variable, visible after the statement                   $1, $2  the names declared so far
--   `kind   declares a constant, visible in the scopes that the template opens
--   $open, $loop, $function ... $close   a scope                               $block  some statements
--
-- A number before a template is its weight. All functions take and return an integer and a float.
local grammar = { leaves = {}, rules = {} }
local leaves, rules = grammar.leaves, grammar.rules

--- What the templates use, apart from the inputs and outputs.
grammar.prelude = [[
local Point = {}
Point.__index = Point
local function point(a, b, x) return setmetatable({ a = a, b = b, x = x }, Point) end
function Point.__add(l, r) return point(l.a + r.a, l.b ~ r.b, l.x + r.x) end
function Point.__unm(r) return point(r.b, -r.a, -r.x) end
function Point.__lt(l, r) return l.a < r.a end
function Point.__call(r, k) return r.a * k + r.b end
function Point:bump(k) self.a = self.a + k return self end
local Heavy = setmetatable({}, Point)
for _, event in ipairs({ "__add", "__unm", "__lt", "__call" }) do Heavy[event] = Point[event] end
Heavy.__index = Heavy
local function heavy(a, b, x) return setmetatable({ a = a, b = b, x = x }, Heavy) end
function Point:weight() return self.b end
function Heavy:weight() return 3 * Point.weight(self) + 1 end
local Window = { __len = function() return 3 end }
function Window.__index(window, k) return window.list[k] * 2 end
function Window.__newindex(window, k, value) window.list[k] = value // 2 end
local function window(list) return setmetatable({ list = list }, Window) end
local function dot(row, list)
  local sum = 0
  for k = 1, #row do sum = sum + row[k] * list[k] end
  return sum
end
local rules = { add = function(a, b) return a + b end, mix = function(a, b) return a ~ b << 1 end, max = math.max }
local species = { { name = "add", charge = 1 }, { name = "mix", charge = -2, spin = 1 }, { name = "max", charge = 0 } }
local function swap(r) r.a, r.b = r.b, r.a end
local function pass(...) return ... end
local function total(...)
  local sum = 0
  for k = 1, select("#", ...) do sum = sum * 3 + select(k, ...) end
  return sum
end
local function twice(f, ...) return f(f(...)) end
local function countdown(n)
  return function()
    n = n - 1
    if n >= 0 then return n end
  end
end
]]

leaves.int = {
  12, "@int", 4, "ints[i]", 2, "i", 3, "$digit", "p.n", "p.big", "@record.a", "@record.b", "@point.a", "@list[1]",
  "#@list", "$extreme", "cells[i].a", "cells[i].short", "work[i][2]", 0.5, "(i > 1 and ints[i - 1] or 0)",
  0.5, "(2 * i <= #ints and ints[2 * i] or -1)", 0.5, "ints[#ints + 1 - i]", 0.5, "ints[p.n]",
}
leaves.digit = { "0", "1", "2", "3", "7", "(-1)", "(-5)" }
leaves.extreme = {
  "math.maxinteger", "math.mininteger", "63", "64", "(-64)", "0xffffffff", "0x80000000", "9007199254740993", "1000003",
}
rules.int = {
  4, "($int + $int)", 3, "($int - $int)", 3, "($int * $int)", "(- $int)", "math.abs($int)",
  "($int // ($int | 1))", "($int % ($int | 1))", "($int // 4)", "($int // -3)", "($int % 8)", "($int % 7)",
  "($int % -4)", 0.2, "($int // $int)", 0.2, "($int % $int)", 0.5, "math.fmod($int, $int | 2)",
  "($int & $int)", "($int | $int)", "($int ~ $int)", "(~ $int)", "($int << $int)", "($int >> $int)",
  "($int << $digit)", "($int >> 32)", 0.5, "(($int & 0xffffffff) * ($int >> 32))",
  "math.min($int, $int)", "math.max($int, $int, $int)", 3, "($bool and $int or $int)", 2, "($maybe or $int)",
  0.3, "(math.floor($float) | 0)", 0.3, "(math.ceil($float % 1000) | 0)", 0.1, "($float | 0)",
  "ints[$int % #ints + 1]", 0.3, "ints[$small + i]", "p.primes[$int % #p.primes + 1]", "p[$key]",
  2, "work[i][$int % 3 + 1]", 3, "@list[$int % 3 + 1]", 2, "@record[$key]", "$record.b", "$point.b", "@point($int)",
  3, "(@func($int, $float))", "(twice(@func, $int, $float))", "total($int, $int)", "total(table.unpack(@list))",
  0.5, "(select(-1, pass($int, $int)))", 0.5, "(select($small % 2 + 1, $int, $int))",
  "$point:weight()", "rules[$rule]($int, $int)", 0.5, "species[$int % 3 + 1].charge", 0.5, "#$rule",
  0.5, "dot(work[i], @list)", 0.5, "dot(window(@list), work[i])", 0.5, "cells[i]:total()",
  0.5, "Cell({ a = $int, b = $int }):total()", 0.5, "(math.modf($int / 4096))", 0.5, "squares[i][2][$int % 2 + 1]",
  0.5, "(xpu.vec($int, $int) * $int):dot(xpu.vec(1, $int))", 0.5, "flat[(i - 1) * 3 + $small % 3 + 1]",
}
leaves.small = { "1", "2", "4", "(i % 5)", "(ints[i] & 3)", "(@int % 6)", "p.n" }

leaves.float = {
  12, "@float", 5, "floats[i]", "p.x", "@record.x", "@point.x", 2, "(@mixed * 1.0)", "0.1", "2.0", "(-1.5)",
  "$extreme_float", "cells[i].x", "singles[i]",
}
leaves.extreme_float = { "0.0", "(-0.0)", "math.huge", "(0 / 0)", "1e308", "5e-324", "0x1p63", "(-0x1p63)", "0x1p53" }
rules.float = {
  4, "($float + $float)", 3, "($float - $float)", 4, "($float * $float)", 2, "($float / $float)", "(- $float)",
  "($float * $float + $float)", "($float + $int)", "($int * $float)", "($int / $int)", "($float / $digit)",
  "($float // $float)", "($float % $float)", "($float % 2)", 0.5, "math.fmod($float, $float)", "($float ^ 2)",
  "math.sqrt($float)", "math.abs($float)", "math.min($float, $float)", "math.max($float, $float)",
  0.5, "select(2, math.modf($float)) * 1.0",
  3, "($bool and $float or $float)", 0.5, "(($bool and $small or $float) + 0.5)",
  "floats[$int % #floats + 1]", "$point.x", 2, "(select(2, @func($int, $float)))",
  0.5, "(xpu.complex($float, $float) * xpu.complex($float, 2) + $float).im",
  0.5, "(xpu.dual($float, 1) * xpu.dual($float, $float) / $float).slope",
  0.5, "(xpu.vec($float, $float) - $float):norm()", 0.3, "xpu.math.fma($float, $float, $float)",
}

leaves.bool = { 4, "@bool", 2, "(i % 3 == 0)", 2, "(ints[i] & 1 == 0)", 2, "(floats[i] > 0)", "(i > 20)", "p.on",
  "p.off" }
leaves.simple = { "@bool", "(ints[i] > 3)", "(floats[i] < 0 or ints[i] == 2)" }
leaves.compare = { "<", "<=", ">", ">=", "==", "~=" }
rules.bool = {
  5, "($int $compare $int)", 4, "($float $compare $float)", 2, "($int $compare $float)", "($float $compare $int)",
  2, "($int $compare $digit)", "($float $compare $digit)", 3, "($int & 2 == 0)", 2, "(not $bool)",
  2, "($bool and $bool)", 2, "($bool or $bool)", "($bool == $bool)", "math.ult($int, $int)", "(not $maybe)",
  "($maybe == nil)", "($maybe == $int)", 0.5, '(type($maybe) == "number")', "($key == $key)", "($point < $point)",
  0.5, "(@record == @record)",
}

-- An integer, nil or false.
leaves.maybe = { 4, "@maybe", "(i % 2 == 0 and i)", "(ints[i] > 0 and ints[i] or nil)" }
rules.maybe = {
  2, "($bool and $int)", 2, "($bool and $int or nil)", "($maybe or $maybe)", "($maybe and $maybe)",
  "math.tointeger($float)", "@list[$small + $digit]", "species[$int % 3 + 1].spin",
}

leaves.key = { 3, "@key", '"a"', '"b"' }
rules.key = { "($bool and $key or $key)" }

leaves.rule = { '"add"', '"mix"', 2, "species[i % 3 + 1].name" }
rules.rule = { "($bool and $rule or $rule)", "species[$int % 3 + 1].name" }

leaves.record = { 4, "@record", 0.5, "cells[i]", "({ a = i, b = 2, x = 0.5 })" }
rules.record = { 3, "({ a = $int, b = $int, x = $float })", "($bool and $record or $record)" }

leaves.point = { 4, "@point", "point(1, i, floats[i])" }
rules.point = {
  3, "point($int, $int, $float)", "heavy($int, $int, $float)", "($point + $point)", "(- $point)", "$point:bump($int)",
  "($bool and $point or $point)",
}

leaves.statement = {
  4, "local ?int = $int", 4, "local ?float = $float", "local ?bool = $bool", "local ?maybe = $maybe",
  0.5, "local ?key = $key", "local ?mixed = $digit", 1.5, "local ?record = $record", "local ?point = $point",
  "local ?list = { $int, $int, $int }", 0.5, "local ?list = { $int, $int, $int, $int, pass($int, $int) }",
  0.3, "local ?list = @list", 2, "local ?int, ?float = @func($int, $float)", "local ?func = $bool and @func or @func",
  8, "!int = $int", 6, "!float = $float", 2, "!bool = $bool", 2, "!maybe = $maybe", "!key = $key",
  2, "!mixed = @mixed + $float", "!mixed = $digit", "!int, !int = $int, $int", "!float, !int = @float, @int",
  "!record = $record", "!point = $point", 2, "@record.a = $int", "@record.x = $float", "@record[$key] = $int",
  "swap($record)", "@point:bump($int)", "@point.x = $float", 3, "@list[$int % 3 + 1] = $int", "@list[2] = $int",
  2, "@func($int, $float)", 3, "out_ints[i] = out_ints[i] * 31 + $int", 2, "out_floats[i][$small % 4 + 1] = $float",
  0.3, "bytes[i] = $int % 300", "do local bin = $int % #counts + 1; counts[bin] = counts[bin] + $int end",
  0.5, "do local bin = $small % #peaks + 1; peaks[bin] = math.max(peaks[bin], $int) end",
  2, "work[i][$int % 3 + 1] = $int", "work[i][2] = work[i][2] + $int", "cells[i].a = $int", "cells[i].x = $float",
  0.5, "table.sort(@list)", 0.3, "table.sort(@list, function(a, b) return a > b end)",
  0.3, "do local list = @list; table.insert(list, 2, table.remove(list)) end",
  0.5, "cells[i].short = $int % 65536 - 32768",
  0.5, "squares[i][1], squares[i][2] = squares[i][2], squares[i][1]", 0.5, "squares[i][$int % 2 + 1][1] = $int",
  0.3, "twins[i][1], twins[i][2] = twins[i][2], twins[i][1]", 0.3, "twins[i][$int % 2 + 1].a = $int",
  0.5, "flat[(i - 1) * 3 + $small % 3 + 1] = $int", 0.5, "window(@list)[$int % 3 + 1] = $int",
  0.5, "do local bin, hit = $int % #flags + 1, $bool; flags[bin] = flags[bin] or hit and $simple end",
  0.5, "do local side, amount = $bool and counts or others, $int; side[2] = side[2] + amount end",
  0.3, "xpu.atomic.add(counts, $int % #counts + 1, $int)",
  0.2, 'if $bool and $bool then error(("stop %5d %s %.2f"):format($int, $maybe, i / 7) .. $rule .. $int) end',
  5, "if $bool then @exit end", 4, "if $bool then goto @label end", "if $bool then return $int, $float end",
  0.2, 'if $bool and $bool then error("stop") end', 0.2, 'assert($bool or $bool, "stop")',
}
rules.statement = {
  5, "if $bool then $open\n$block$close end",
  5, "if $bool then $open\n$block$close else $open\n$block$close end",
  2, "if $bool then $open\n$block$close elseif $bool then $open\n$block$close else $open\n$block$close end",
  "if $maybe then $open\n$block$close end",
  3, "for `int = 1, $small do $loop\n$block$close end",
  "for `int = 1, 3 do $loop\n$block$close end",
  "for `int = $small + 3, $small, -2 do $loop do\n$block$close end end",
  2, "for `int = $small, 6 do $open for `int = $1, $small do $loop\n$block$close end $close end",
  0.5, "for `int = math.maxinteger - $small, math.maxinteger do $loop\n$block$close end",
  0.5, "for `int = math.mininteger + $small, -math.huge, -1 do $loop\n$block$close end",
  0.5, "for `int = $digit, $small + 0.5, $small - 2 do $loop\n$block$close end",
  "for `float = $small / 3, 1.5, 0.4 do $loop\n$block$close end",
  2, "for `int, `int in ipairs(@list) do $loop\n$block$close end",
  0.5, "for _, `int in pairs({ a = $int, b = $int }) do out_ints[i] = out_ints[i] + $1 end",
  "for `int = 1, #work[i] do $loop work[i][$1] = work[i][$1] + $int\n$block$close end",
  "for `int = math.max(1, i - 2), math.min(#ints, i) do $loop local `int = ints[$1] $open\n$block$close $close end",
  "do local found = {} for k = 1, 3 do if $bool then found[#found + 1] = $int + k end end "
    .. "for `int, `int in ipairs(found) do $loop\n$block$close end end",
  "for `int in countdown($small) do $loop\n$block$close end",
  2, "do local `int = 0 $open while $1 < 5 and $bool do $loop $1 = $1 + 1\n$block$close end $close end",
  "do local `int = 0 while true do $loop $1 = $1 + 1 if $1 > $small then break end\n$block$close end end",
  2, "do local `int = 0 repeat $loop $1 = $1 + 1\n$block until $1 > 4 or $bool $close end",
  2, "for `int = 1, $small do do $loop `label $open\n$block$close $close end ::$2:: end",
  2, "do do `label $open for `int = 1, $small do $loop\n$block$close end\n$block$close end ::$1:: end",
  0.5, "do local `int = 0 ::$1_top:: do $open $1 = $1 + 1\n$block$close end if $1 < $small then goto $1_top end end",
  4, "local function ?func(`int, `float) $function\n$block return $int, $float $close end",
  "local function ?func(...) local `int, `float = ... $function\n$block return @func(...) $close end",
}

return grammar
