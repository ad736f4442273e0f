-- The language of the lean kernels, in the notation of grammar.lua. Each is short, is compiled by itself and has the
-- form of a loop that lanes treat in a way of its own, which long kernels hardly ever have.
local leaves, rules = {}, {}

--- A kernel is one of these, each under the name of what it aims at.
local forms = {
  { "batches", "$seed $quiet\n$ragged\n$block" },
  { "edges", "$seed local ?float, ?float = floats[$edge], $near\n$quiet\n$window\n$quiet" },
  { "tiles", "$seed $walk\n$quiet" },
  { "records", "$seed $fields\n$quiet\n$fields" },
  { "lists", "$seed $quiet\n$list\n$quiet" },
  { "mixed", "$seed $any\n$any\n$any" },
}

leaves.any = { "$ragged", "$window", 2, "$walk", 3, "$fields", "$list" }

leaves.seed = { "local x = i * 2654435761 & 0x7fffffff\n" }
leaves.draw = { "x = x * 1103515245 + 12345 & 0x7fffffff\n" }
leaves.digit = { "0", "1", "2", "3", "(-1)", "(-2)" }

leaves.int = { 6, "@int", 2, "i", "$digit", "p.n" }
rules.int = {
  2, "($int + $int)", "($int - $int)", "($int * $int)", "($int ~ $int)", "($int >> 3)", 0.5, "($int % 7)",
  "($bool and $int or $int)", 0.3, "ints[($int & 63) + 1]", 0.3, "ints[places[i]]",
}
leaves.float = { 6, "@float", "0.5", "p.x" }
rules.float = {
  2, "($float + $float)", "($float - $float)", "($float * 0.25)", "(($int & 255) * 0.125)",
  "($bool and $float or $float)", 0.3, "grid[i][($int & 15) + 1]",
}
leaves.bool = { "(@int & 4 == 0)", "(i % 3 == 0)", 0.3, "p.on", 0.3, "(i < #ints)", 0.3, "(i == 1)" }
rules.bool = { "($float < $float)", "($int & 7 == 0)", "($bool and $bool)", "($bool or $bool)", "(not $bool)" }

-- These have no effect on an array.
leaves.quiet = {
  3, "!int = $int", 4, "!float = $float", "if $bool then !float = $float end", "if $bool then return $int end",
  0.3, 'if $int & 127 == 5 then error("stop") end',
}
leaves.statement = {
  6, "$quiet", 2, "if $bool then @exit end", "if $bool then goto @label end",
  0.5, "do local bin = ($int & 7) + 1; counts[bin] = counts[bin] + 1 end",
}
rules.statement = { "if $bool then $open\n$block$close end", "if $bool then $open\n$block$close else $quiet end" }

leaves.ragged = {
  "for `int = 1, x >> 5 & 31 do do $loop `label $open $draw$block$close $close end ::$2:: end",
  "for `int = i, i + p.a * 3 do $loop $draw if x >> 9 & 7 == 0 then break end\n$block$close end",
  "while x >> 4 & 15 ~= 0 do $loop $draw$block$close end",
  "do local `int = 0 repeat $loop $1 = $1 + 1 $draw$block until $1 > 50 or x >> 6 & 7 == 0 $close end",
}

leaves.near = { 3, "grid[$edge][2]", 3, "floats[$edge]", "(ints[$edge] * 0.5)", "singles[$edge]" }
leaves.edge = {
  3, "($shifted + $digit) % #ints + 1", 3, "math.min(math.max($shifted + $digit, 1), #ints)",
  "(i == 1 and #ints or i - 1)", "(i < #ints and i + 1 or 1)", "(i - 1) // 37 + 1", "(i - 1) % 40 + 1",
  "math.max(i - p.n, 1)", "(i + 1) // 2", "(i + p.a) // 3 + p.n", "(i >> 2) + 1", "(i - 1 & ~32) + 1",
  "(i - 1 & p.b) + 1", "#ints + 1 - i",
}
leaves.shifted = { 4, "i", "2 * i", "i + p.a", "#ints - i" }
leaves.window = {
  3, "!float = @float + $near - $near",
  2, "for `int = math.max(i - p.n, 1), math.min(i + p.a, #ints) do $loop !float = @float + floats[$1]\n"
    .. "$block$close end",
  "for `int = -p.n, p.n do !float = @float + floats[(i + $1) % #ints + 1] end",
  "for `int = i - 2, i + p.n do if $1 >= 1 and $1 <= #ints then !int = @int + ints[$1] end end",
}

leaves.walk = {
  3, "for `int = $first, $last do $loop !float = @float + $row[$1 + $offset]\n$quiet $close end",
  "for `int = $first, $last do $loop if $row[$1] > 7 then break end !float = @float - $row[$1] * floats[$1] $close end",
}
leaves.row = { 3, "grid[i]", "grid[#grid + 1 - i]", 2, "short_grid[i]" }
leaves.first = { 3, "1", "2", "p.n" }
leaves.last = { 3, "p.a * 2", "19", "p.a + (x >> 7 & 7)", "#grid[i] - 1" }
leaves.offset = { 3, "0", "1", "(p.n - 2)" }

leaves.fields = {
  4, "for k = 1, 3 do moved[i][k] = $field end",
  2, "for k = 1, 3 do moved[i][k] = $field; work[i][k] = work[i][k] + $int end",
  "for k = 1, 3 do local old = moved[i][k]; moved[i][k] = $field; pushed[i][k] = old + $field end",
  "for k = 3, 1, -1 do pushed[i][k] = $field end", "for k = 1, 3, 2 do moved[i][k] = $field end",
  "for k = 1, 3 do if $bool then pushed[i][k] = $field end end",
  2, "if $bool then for k = 1, 3 do moved[i][k] = $field end end",
  "if $bool then cells[i].a, cells[i].x = cells[i].b + $int, $float end",
  "if 2 * i < #ints and $bool then flat[3 * i - 1], !float = ints[2 * i], @float + singles[2 * i + 1] end",
}
leaves.field = {
  4, "moved[i][k]", 2, "pushed[i][k]", 4, "triples[i][k]", 0.4, "triples[i][4 - k]", 0.4, "moved[i][k % 3 + 1]", "p.x",
  "(p.primes[k] * 0.5)", "@float",
}
rules.field = {
  3, "($field + $field)", 2, "($field * $field)", "($field - $field)", 0.3, "($field / $field)", "(- $field)",
  "math.max($field, $field)", "($field < $field and $field or $field)",
}

leaves.list = {
  3, "for k = places[i], places[i] + $length do $loop !float = @float + $listed\n$block$close end",
  2, "for k = places[i], places[i] + $length do !float = @float + $listed * $listed end",
}
leaves.length = { 3, "(x >> 6 & 7) - 2", "p.n", "places[#places + 1 - i] // 16" }
leaves.listed = { 3, "floats[places[k]]", 2, "grid[k][3]", "floats[k + $digit]", "(ints[places[k] + p.a * 2] * 0.5)" }

return { forms = forms, leaves = leaves, rules = rules }
