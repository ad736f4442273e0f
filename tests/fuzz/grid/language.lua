-- The language of the grid kernels, in the notation of grammar.lua. Their indices are (i), (j, i) or (k, j, i), and
-- launches.lua has their arrays. Words in capitals stand for what a kernel's setting fixes:
--
--   HERE, BACK, ROW   the iteration's indices, as "[j][i]"; in reverse; all but the last      FLAT   their position
--   LOW               the arrays' lower bound; the upper ones are ni, nj and nk
--   LEAST, MOST       what the integer outputs hold                 KEYS   the fields of a record
--
-- `r` rounds the interpreter's floats if the kernel's are single.
local language = {}
local leaves, rules = {}, {}

--- A kernel is one of these. Its inputs are read `at` that place, and `lacks` names the phrases that it does without.
language.forms = {
  { "plain", "$store\n$maybe_store" },
  { "narrow integers", "$whole_store\n$maybe_whole_store", lacks = "float index other" },
  { "one narrow store", "p HERE = $fitting", lacks = "float index other" },
  { "singles", "$rounded\n$maybe_rounded", lacks = "index other", float = "f32" },
  { "stencils", "$window\n$store\n$maybe_store", at = "$near" },
  { "records", "$fields\n$maybe_store\n$maybe_fields" },
  { "stretched indices", "$store\n$maybe_store", at = "$far" },
  { "rows", "$along\n$maybe_along" },
  { "stencils of integers", "$whole_store", at = "$shifted", lacks = "float index other" },
  { "sums along rows", "local ?int, ?float = 0, 0.0\n$walk\nu HERE, p HERE = @float, @int % 100" },
  { "short rows", "$pixel\n$maybe_pixel", lacks = "index", rank = 2 },
  { "rows of narrow integers", "$channels", lacks = "float index other", widths = { 2, 3, 4 },
    ints = { "u8", "u8", "i8", "u16", "i16" } },
  { "short loops", "local ?int, ?float = 0, 0.0\n$short\nu HERE, p HERE = @float, @int % 100", at = "$near" },
  { "sparse rows", "local ?int, ?float = 0, 0.0\n$sparse\nu HERE, p HERE = @float, @int % 100" },
  { "uneven loops", "local ?int, ?float, s = $int, $float, $seed\n$ragged\nu HERE, p HERE = @float, (@int + s) % 100" },
  { "colours", "$colour", independent = true },
  { "tallies", "$tally\n$maybe_store\n$maybe_tally", at = "$anywhere" },
  { "reductions", "$maybe_store\n$result", at = "$anywhere", reduces = true },
  { "short reductions", "$result", lacks = "index other", reduces = true },
  { "recurrences", "$recurrence\n$maybe_recurrence" },
  { "transpositions", "$turn\n$maybe_turn", lacks = "index other", rank = 2,
    extents = { 2, 3, 17, 37, 64, 67, 128, 128, 128, 131, 256 }, sizes = { 8192, 20000 } },
  { "mixtures", "local ?int, ?float = $int, $float\n$any\n$any\n$store", at = "$anywhere" },
}

--- What a reduction may return, by `op`. Sums of floats are exact, and no extreme is a zero with a sign.
language.results = {
  sum = { 3, "$int", "(($int & 255) * 0.25)", "$int, ($bool and 1 or 0)" }, ["and"] = { "$bool" }, ["or"] = { "$bool" },
  min = { "$int", "$float + 0.0" }, max = { "$int", "$float + 0.0" }, minloc = { "$int", "$float", "x HERE" },
  maxloc = { "$int", "$float", "a HERE" }, last = { "$int" },
}

-- One index. Here A is an axis.
local INDICES = {
  shifted = { 2, "A", "A - 1", "A + 1", 0.3, "A + $digit" },
  clamped = {
    5, "A", 2, "math.max(A - $reach, LOW)", 2, "math.min(A + $reach, nA)", "(A == LOW and nA or A - 1)",
    2, "(A - LOW + $digit) % (nA - LOW + 1) + LOW", "(A < nA and A + 1 or LOW)", "(A > LOW and A - 1 or A)",
    "math.min(math.max(A + $digit, LOW), nA)",
  },
  far = {
    4, "A", 3, "(A + LOW) // 2", "(A - LOW) // 3 + LOW", "(A - LOW >> 2) + LOW", "LOW + nA - A", 0.5, "LOW", 0.5, "nA",
    "math.min((A - LOW ~ bit) + LOW, nA)", "(A - LOW & ~bit) + LOW", 0.5, "math.min(2 * A - LOW, nA)",
    0.2, "(A - LOW ~ 1) + LOW", 0.5, "(A - LOW) % 5 + LOW",
  },
}

leaves.digit = { "1", "2", "(-1)", "(-2)", "3", "two" }
leaves.reach = { 3, "1", "2", "two" }
leaves.seed = { "(FLAT * 2654435761 & 0x7fffffff)" }
leaves.anywhere = { 5, "HERE", 2, "$near", "$far" }
leaves.near = { "HERE", 2, "$shifted", 3, "$clamped" }

leaves.int = { 5, "a$at", 4, "b$at", 6, "@int", 2, "$digit", "$index", 0.5, "p HERE", 0.3, "$other_int", 0.3, "big" }
leaves.index = { 2, "i", "FLAT", "$axis" }
leaves.other_int = { "line[i]", "side[$row_axis]", "ia HERE[$key]", "cells HERE.id", "cells HERE.tags[2]" }
rules.int = {
  4, "($int + $int)", 2, "($int - $int)", 2, "($int * $int)", "($int * 3)", "($int & $int)", "($int | $int)",
  "($int ~ $int)", "($int >> $reach)", "($int << $reach)", 0.3, "($int >> $int)", 0.3, "($int << $int)",
  0.5, "(~ $int)", 0.5, "(- $int)", "($int // 3)", "($int // two)", "($int % 7)", 0.3, "($int % big)",
  0.2, "($int // $int)", "math.abs($int)", "math.min($int, $int)", "math.max($int, $int)",
  2, "($bool and $int or $int)",
}
leaves.fitting = {
  2, "$int", 2, "math.min(math.max($int, LEAST), MOST)", "math.min($int, MOST)", 2, "$int & MOST", "$int % 100",
}

leaves.float = { 5, "x$at", 4, "y$at", 6, "@float", "0.75", "scale", 0.5, "u HERE", "$other_float" }
leaves.other_float = {
  "xt BACK", "flat[FLAT]", "fine ROW[2 * i]", "fine ROW[2 * i - 1]", "x ROW[list HERE]", "xs HERE[$key]", "z HERE.im",
  "cells HERE.mass", "weights[i]", 2, "(($int & 255) * 0.125)",
}
rules.float = {
  4, "r($float + $float)", 2, "r($float - $float)", 3, "r($float * $float)", "r($float / $float)", "(- $float)",
  0.5, "r(math.sqrt($float))", 0.5, "math.abs($float)", 0.5, "math.min($float, $float)",
  0.5, "math.max($float, $float)", 0.5, "r($float * ($int & 255))", "($bool and $float or $float)",
}

leaves.bool = { 2, "m$at", 2, "(a$at > 1)", "(b$at & 1 == 0)", "($float > scale)", "($index % 3 == 0)", 0.5, "$edge" }
leaves.edge = { "($index == 1)", "(i == LOW or i == ni)", "(i > LOW and i < ni)" }
rules.bool = {
  2, "($int < $int)", "($int == $int)", 2, "($float < $float)", "($float >= $float)", "($bool and $bool)",
  "($bool or $bool)", "(not $bool)", 0.5, "($bool ~= $bool)",
}

leaves.whole_store = {
  4, "p HERE = $fitting", 2, "q HERE = $fitting", "f HERE = $bool", 0.5, "if $bool then q HERE = $fitting end",
  "if $bool then p HERE = $fitting else p HERE = $fitting end",
  0.5, "do local `int = 0 $open for _ = 1, two do $1 = $1 + $int end q HERE = $fitting $close end",
}
leaves.store = {
  5, "u HERE = $float", 2, "v HERE = $float", 3, "$whole_store", "if $bool then v HERE = $float end",
  0.5, "ut BACK = $float", 0.5, "flat_out[FLAT] = $float", 0.5, "fine_out ROW[2 * i - 1] = $float",
  0.5, "fine_out ROW[2 * i - 1], fine_out ROW[2 * i] = $float, $float", 0.3, "w HERE = xpu.complex($float, $float)",
  0.2, 'if $int & 255 == 77 then error("stop") end', 0.3, "if $bool then return end",
}

leaves.rounded = {
  3, "u HERE = $float", 2, "f HERE = $float $compare $float", 2, "f HERE = x HERE $compare scale and $bool",
  "v HERE = $float $compare scale and $float or $float", "u HERE = $float; v HERE = r(u HERE * $float)",
}
leaves.compare = { "<", "<=", ">", ">=", "==", "~=" }

leaves.window = {
  3, "local ?float = r(r(x$near + x$near) - r(x$near + y$near))", "local ?int = a$near + a$near + b$near",
  "local ?float = 0.0 for c = math.max(i - $reach, LOW), math.min(i + $reach, ni) do $1 = r($1 + x ROW[c]) end",
  "local ?int = 0 for c = -two, two do $1 = $1 + a ROW[(i + c - LOW) % (ni - LOW + 1) + LOW] end",
  "local ?float = 0.0 for c = i - 1, i + $reach do if c >= LOW and c <= ni then $1 = r($1 + y ROW[c]) end end",
}

-- `steps` is a captured list of offsets and weights.
leaves.short = {
  "for c = 1, few do @int = @int * 3 + c * $int end", "for c = few, 1, -1 do @float = r(r(@float * 0.5) + c) end",
  "do local c = 1 while c <= few do @int, c = @int + c * $int, c + $reach end @int = @int * 7 + c end",
  "for c = i - two, i + two do @int = @int * 3 + a ROW[$column] end", "$short\n$short", "if $bool then $short end",
  "for c = i - 1, i + 1 do @float = r(@float + x ROW[$column]) end", "for _ = 1, two do $short end",
  2, "for _, step in ipairs(steps) do local c = i + step[1]; @float = r(@float + r(step.weight * x ROW[$column])) end",
  "for n = 1, #steps do local c = i - steps[n][1]; if $bool then @int = @int + n * a ROW[$column] end end",
  0.5, "for c = 1, #steps do if $bool then break end @int = @int + steps[c][1] end", "$walk",
}
leaves.column = { "c", "math.min(math.max(c, LOW), ni)", "(c - LOW) % (ni - LOW + 1) + LOW" }

leaves.fields = {
  5, "for _, c in ipairs({ KEYS }) do us HERE[c] = $field end", 2, "if $bool then $fields end",
  "for _, c in ipairs({ KEYS }) do local old = us HERE[c]; us HERE[c] = $field; vs HERE[c] = r(old + $field) end",
  2, "for _, c in ipairs({ KEYS }) do ip HERE[c] = (ia HERE[c] + $int) & MOST end", "us HERE[$key] = $float",
  "for _, c in ipairs({ KEYS }) do if $bool then vs HERE[c] = $field end end", "vs HERE = xs$anywhere",
  0.5, "us HERE, vs HERE = vs HERE, us HERE", "ip HERE[$key] = $fitting", 0.5, "moved HERE = cells$anywhere",
  "moved HERE.mass, moved HERE.tags[$reach] = $float, $int & 127",
}
leaves.field = { 4, "xs HERE[c]", 3, "us HERE[c]", "vs HERE[c]", "scale", "x HERE", 0.5, "xs$near[c]", "xs HERE[$key]" }
rules.field = {
  3, "r($field + $field)", 2, "r($field * $field)", "r($field - $field)", "math.max($field, $field)",
  "($field < $field and $field or $field)",
}

leaves.channels = {
  4, "for _, c in ipairs({ KEYS }) do ip HERE[c] = $level end", "if $bool then $channels end",
  "$channels $whole_store", "p HERE = (ia HERE[$key] + ia HERE[$key]) & MOST",
}
leaves.level = { "$channel", 2, "$channel & MOST", "math.min(math.max($channel, LEAST), MOST)" }
leaves.channel = { 4, "ia HERE[c]", 2, "ia HERE[$key]", "ip HERE[c]", "ip HERE[$key]", "$int" }
rules.channel = { "($channel + $channel)", "($channel * $channel >> 8)", "math.max($channel, $channel)" }

leaves.pixel = {
  3, "u HERE = r(r(x HERE * weights[i]) + $shade)", 2, "v HERE = r($shade * $shade)", "p HERE = (a HERE + $tone) % 100",
  "if $tone > 1 then u HERE = r(u HERE + $shade) end",
}
leaves.shade = { 2, "y HERE", "weights[i]", "scale", "($tone * 0.5)", "heights[j]" }
leaves.tone = { "i", "j", "line[i]", "side[j]", "(b HERE & 255)", 0.5, "(b$above[i] & 255)" }

-- These go along the rows of xl, yl, al, ul and pl, or down the columns of xc and uc.
leaves.span = { 5, "1, length", 2, "1, #xl HERE", "2, length - 1", "1, 3", "1, a HERE % length", 0.3, "length, 1, -1" }
leaves.element = {
  5, "xl HERE[c]", 2, "yl HERE[c]", "long[c]", "$float", "xc[c]HERE", "((al HERE[c] & 63) * 0.5)", 0.5, "ul HERE[c]",
  0.5, "xl HERE[math.max(c - 1, 1)]", 0.5, "xl$near[c]", 0.3, "yl HERE[(c + 1) // 2]", 0.2, "xl HERE[c + 1]",
}
rules.element = { "r($element + $element)", "r($element * $element)", 0.3, "(c % 2 == 0 and $element or $element)" }
leaves.along = {
  5, "for c = $span do ul HERE[c] = $element end", 2, "for c = $span do pl HERE[c] = (al HERE[c] + $int) & MOST end",
  "for c = $span do pl HERE[c] = al HERE[c] + $int end", "for c = $span do uc[c]HERE = $element end",
  "for c = $span do if $element > scale then ul HERE[c] = $element end end", "if $bool then $along end",
  "for _ = 1, two do $along end", "do $open local ?float = $float $along $close end", "$store $along",
}
leaves.walk = {
  5, "for c = $span do @float = r(@float + $element) end", 2, "for c = $span do @int = @int + al HERE[c] * $int end",
  "for c = $span do if $element > 7 then break end @float = r(@float - $element) end",
  "for c = $span do @float = math.max(@float, $element); @int = @int ~ al HERE[c] end",
  "do local c = $reach while c <= length do @float = r(@float + $element); c = c + 1 end end",
  "for c = $span do @float = r(@float + $element); ul HERE[c] = @float end",
}

-- A pass reads what a neighbouring pass stores. The spans leave two elements at each end.
leaves.inside = { 3, "3, length - 2", 2, "length - 2, 3, -1", "3 + i % 3, length - 2", 0.5, "3, length - 2, 2" }
leaves.beside = { 3, "c - 1", 3, "c + 1", "c", "c - 2", "c + 2", 0.3, "length - c", 0.3, "c - two + 1" }
leaves.target = { 4, "c", "c + 1", "c - 1" }
leaves.carried = { 6, "ul HERE[$beside]", "xl HERE[$beside]", "$element" }
rules.carried = { "r($carried + $carried)", "r(r(ul HERE[$beside] * 0.5) - $carried)" }
leaves.sweep = {
  5, "ul HERE[$target] = r(r(ul HERE[$beside] * 0.5) + $carried)", 3, "$sweep $sweep",
  2, "uc[$target]HERE = r(r(uc[$beside]HERE * xc[c]HERE) - uc[$beside]HERE)",
  2, "pl HERE[$target] = (pl HERE[$beside] * 3 + pl HERE[$beside] + c) & MOST", "pl HERE[c] = pl HERE[$beside] + 1",
  0.5, "if c % 3 > 0 then $sweep end", 0.5, "$sweep if $carried > 7 then break end",
}
leaves.recurrence = {
  6, "for c = $inside do $sweep end", "for _ = 1, two do $recurrence end", 0.5, "if $bool then $recurrence end",
}

leaves.turn = {
  4, "u HERE = xt BACK", 4, "ut BACK = x HERE", 2, "v HERE = r(xt BACK + $float)", 2, "ut BACK = $float",
  "p HERE = at BACK & MOST", "p HERE = at BACK", "if $bool then $turn end", 0.5, "if $bool then return end",
  0.3, "u HERE = r(u HERE * xt BACK)", 0.3, 'if at BACK & 255 == 77 then error("stop") end',
}

leaves.sparse = {
  4, "for c = starts[i], starts[i + 1] - 1 do @float = r(@float + r(values[c] * $entry)) end",
  "for c = starts[i + 1] - 1, starts[i], -1 do @int = @int * 3 + a ROW[columns[c]] end",
  "for c = starts[i], starts[i + 1] - 1 do if $entry > 5 then break end @int = @int + columns[c] end",
}
leaves.entry = { 5, "x ROW[columns[c]]", "weights[columns[c]]", "$float", "values[c + $digit]", "values[#values - c]" }

leaves.draw = { "s = s * 1103515245 + 12345 & 0x7fffffff\n" }
leaves.pass = {
  2, "@int = @int + (s >> 8)", 2, "@float = r(r(@float * 0.5) + (s & 63))", "if s & 96 == 0 then break end",
  "@float = r(@float + weights[s % (ni - LOW + 1) + LOW])", 0.3, "bins[s % #bins + 1] = bins[s % #bins + 1] + 1",
  0.2, 'if s & 0xffff0 == 0 then error("stop") end', 0.3, "if s & 0xff0 == 0 then return end",
}
leaves.ragged = {
  "while s >> 4 & 15 ~= 0 do $draw$pass\n$maybe_pass end", "for _ = 1, s >> 5 & 31 do $draw$pass\n$maybe_pass end",
  "repeat $draw$pass\n$maybe_pass until s >> 6 & 7 == 0",
}

leaves.colour = {
  3, "if (SUM) % 2 == two % 2 then $relax end", "if SUM & 1 == 1 then $relax else v HERE = x HERE end",
  "do local i = 2 * i - LOW + (SUM - i) % 2; if i <= ni then $relax end end",
}
leaves.relax = {
  "if i > LOW and i < ni then u HERE = r(r(u ROW[i - 1] + u ROW[i + 1]) * $float) end",
  "u HERE = r(r(u ROW[math.max(i - 1, LOW)] + u ROW[math.min(i + 1, ni)]) + $float)",
  "if i > LOW then p HERE = (p ROW[i - 1] + $int) & MOST end",
}

leaves.tally = {
  3, "do local c = $int % #bins + 1; bins[c] = bins[c] + $reach end", "sums[i] = sums[i] + ($int & 255)",
  "do local c = $int & 7; peaks[c + 1] = math.max(peaks[c + 1], $int) end", "if $bool then $tally end",
  "totals[$row_axis] = totals[$row_axis] + ($int & 63) * 0.25", "if $bool then seen[list HERE] = true end",
  0.5, "xpu.atomic.add(sums, list HERE, $int & 255)",
}
leaves.any = { 2, "$store", "$window", "$fields", "$along", "$short", "$sparse", "$tally", "!float = $float" }
leaves.result = { 3, "return $value", "if $bool then return $value end" }

for kind in ("store whole_store rounded fields along recurrence turn pixel pass tally"):gmatch("%S+") do
  leaves["maybe_" .. kind] = { "", "$" .. kind }
end

local function each_axis(axes, text, between)
  local parts = {}
  for k, axis in ipairs(axes) do parts[k] = text:gsub("A", axis) end
  return table.concat(parts, between)
end

--- The templates for a setting of launches.lua, with its words filled in; and the same for any other text.
function language.of(setting)
  local axes, form, keys = setting.axes, setting.form, {}
  for k, key in ipairs(setting.keys) do keys[k] = ("%q"):format(key) end
  local outer, flat = table.move(axes, 1, #axes - 1, 1, {}), "0"
  for _, axis in ipairs(axes) do flat = each_axis({ axis }, "(" .. flat .. " * (nA - LOW + 1) + A - LOW)") end
  local words = {
    HERE = each_axis(axes, "[A]"), BACK = each_axis(axes, "]A["):reverse(), ROW = each_axis(outer, "[A]"),
    SUM = each_axis(axes, "A", " + "), FLAT = ("(%s + 1)"):format(flat), KEYS = table.concat(keys, ", "),
    LOW = ("(%d)"):format(setting.low), LEAST = setting.least, MOST = setting.most,
  }
  words.FLAT = words.FLAT:gsub("LOW", words.LOW)
  local function fill(text) return (text:gsub("(%w) ([HBR]%u+)", "%1%2"):gsub("%u%u+", words)) end

  local own = {
    at = { form.at or "HERE" }, axis = axes, row_axis = { axes[#axes - 1] or "i" }, key = keys,
    above = { (words.ROW:gsub("j", "math.max(j - 1, LOW)")) }, value = language.results[setting.op] or {},
  }
  for kind, templates in pairs(INDICES) do
    own[kind] = { each_axis(axes, ("[$%s_A]"):format(kind)) }
    for _, axis in ipairs(axes) do
      -- An index that is only shifted needs a margin around the range.
      local source = kind == "shifted" and setting.margins[axis] == 0 and { 20, "A", "A + 1" } or templates
      own[kind .. "_" .. axis] = source
    end
  end

  local function adapt(from, into)
    for kind, templates in pairs(from) do
      local axis, kept, weight = kind:match("_(%a)$"), {}, 1
      for _, entry in ipairs(templates) do
        if type(entry) == "number" then
          weight = entry
        else
          for lacking in (form.lacks or ""):gmatch("%a+") do
            if entry:find("$" .. lacking, 1, true) then weight = 0 end
          end
          table.move({ weight, fill(axis and each_axis({ axis }, entry) or entry) }, 1, 2, #kept + 1, kept)
          weight = 1
        end
      end
      into[kind] = kept
    end
    return into
  end
  return { leaves = adapt(own, adapt(leaves, {})), rules = adapt(rules, {}) }, fill
end

return language
