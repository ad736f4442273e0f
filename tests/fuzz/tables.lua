-- Kernels that work on lists of their own tables: their language, in the notation of grammar.lua, and their comparison
-- with the interpreter. All items of a kernel have one layout. Integers never share a member with floats, so they must
-- stay integers; a `number` may be a small integer that turns into a float. An iteration's result is a hash, `h`.
local xpu = require("xpu")
local generate = require("tests.fuzz.generate")

--- `refusals` counts the kernels that ran into a stated limit, while compiling or in some iteration.
local tables = { refusals = 0 }

local ITERATIONS = 37
local COUNTS, WIDTHS = { 2, 3, 4, 4, 5, 5, 6, 7, 9, 9, 10, 12, 14, 40 }, { 2, 3, 4, 5, 6, 9, 12, 14, 18, 21 }
-- The errors that the docs allow. Faults are excused only where a list grows, or a key or value is marked `stray`.
local REFUSALS = { "size is not known at launch", "'unpack' works on", "too large to compile" }
local FAULTS = { "would grow a table", "outside this list", "table with gaps" }

local PRELUDE = [[
local _ENV = ...
local Class = {}
Class.__index = Class
function Class:weight() return self.id * 3 end
function Class:bump(k) self.id = self.id + k end
local Other = { __index = { weight = function(self) return ~self.id end, bump = Class.bump } }
local Pair = xpu.struct({ { x = "f64" }, { n = "i64" } })
local Body = xpu.struct({ { id = "i64" }, { pos = Pair }, { on = "bool" } })
local function stray(k) return k end
local function int(h, v) return h * 31 + (math.type(v) == "integer" and v or v == nil and 5 or 6) end
local function number(h, v) return h * 31 + (v and math.floor(v * 0x1p30) or 5) end
local function bool(h, v) return h * 31 + (v and 1 or v == nil and 2 or 3) end
local function name(h, v) return h * 31 + (v and #v or 0) end
local function stir(h) ]] .. ("h = h * 5 ~ h >> 7 "):rep(60) .. [[return h end
local function lengthen(h) return ]] .. ("stir("):rep(24) .. "h" .. (")"):rep(24) .. " end\n"

-- How to make an item, and its members of each kind. A `cell` is the kind of all members of a row.
local LAYOUTS = {
  { cell = "int" }, { cell = "int" }, { cell = "int" }, { cell = "number" }, { cell = "number" }, { cell = "bool" },
  { "{ id = $int, x = $number }", int = ".id", number = ".x" },
  { "{ id = $int, n = $int, x = $number, on = $bool }", int = ".id .n", number = ".x", bool = ".on" },
  { "{ $int, $number, $int, $number }", "{ $int, 0, 0, 0 }", int = "[1] [3]", number = "[2] [4]" },
  { "{ id = $int, tag = $name }", "{ id = $int, tag = $name, n = $bool and $int or nil }", int = ".id", name = ".tag",
    optional = ".n" },
  { "{ id = $int, pos = { x = $number, n = $int } }", int = ".id .pos.n", number = ".pos.x", part = ".pos" },
  { "{ id = $int, pos = { $int, $int, $int, $int } }", int = ".id .pos[h%4+1] .pos[2]", part = ".pos" },
  { "setmetatable({ id = $int, x = $number }, Class)", "setmetatable({ id = $int, x = $number }, Other)", int = ".id",
    number = ".x", methods = true },
  { "{ id = $int, x = $number }", "{ id = $int, x = $number, spare = i }", int = ".id", number = ".x" },
  { "xpu.vec($number, $number, $number)", number = "[1] [2] [3] .y", adds = true },
  { "xpu.complex($float, $float)", number = ".re .im", adds = true, is_fixed = true },
  { "Pair({ x = $number, n = $int })", int = ".n", number = ".x" },
  { "Body({ id = $int, pos = { x = $float }, on = $bool })", int = ".id .pos.n", number = ".pos.x", bool = ".on" },
}

local COMMON = {
  int = { 3, "i", 2, "data[i]", 2, "@int", 2, "@index", "@column", "3", "0", "(i * 0x20000000000001)", "(h >> 9)" },
  float = { "(i / 8)", "0.5", "(data[i] % 64 / 4)", "(@index * 0.25)" },
  number = { 3, "$float", "0", 0.3, "(i % 3)" },
  bool = { "(i % 3 == 0)", "(data[i] & 4 == 0)", "(h & 64 == 0)", "(@index % 2 == 0)", 0.3, "true", 0.3, "false" },
  name = { '"a"', '"bc"', '($bool and "a" or "def")' },
  index = {
    6, "@index", "LOW", "HIGH", "2", 3, "(data[i] % COUNT + LOW)", "(i % COUNT + LOW)", 2, "($int % COUNT + LOW)",
    "(HIGH + LOW - @index)", "(@index % COUNT + LOW)",
  },
  column = {
    8, "@column", "LOW", "LAST", "2", 2, "(i * 5 % WIDTH + LOW)", 2, "($int % WIDTH + LOW)", "(@index % WIDTH + LOW)",
  },
  key = { "0", "1", 2, "2", "3", 2, "4", "5", "6" },
  list = { 5, "a", 2, "b", "@list" },
  item = { 6, "$list[$index]", 3, "@item", 0.2, "$list[$index + 0.0]" },
  new = { "$fresh" },
  second = { 2, "$built", "a", "{} for k = LOW, HIGH do b[k] = a[k] end" },
  spread = { "h = h + team:parallel_reduce(HIGH, function(`index) $function return show($int, $item) $close end)\n" },
  building = {
    4, "{} for `index = LOW, HIGH do $open list[$1] = $fresh $close end",
    "{} for `index = HIGH, LOW, -1 do $open list[$1] = $fresh $close end",
  },
  built = { "(function() local list = $building return list end)()" },
  reveal = {
    2, "for k = LOW, HIGH do h = show(show(h, a[k]), b[k]) end",
    "h = show(show(show(h, a[LOW]), a[HIGH]), b[2])", "h = show(show(h, a[i % COUNT + LOW]), b[h % COUNT + LOW])",
  },
}

-- A kernel gets only some of these, since one statement can decide how all its lists are kept.
local STATEMENTS = {
  "local ?item = $item", "local ?item = $item", "!item = $item", "local ?list = $list", "local ?list = $built",
  "a, b = b, a", "b = $built", "!list = $list", "$list[$index] = $new", "$list[$index] = $new", "$list[$index] = $item",
  "do local l, p, q = $list, $index, $index l[p], l[q] = l[q], l[p] end", "h = bool(h, $item == $item)",
  "do local p, q = $index, $index a[p], a[q] = a[q], a[p] end", "do local p = $index a[p], b[p] = b[p], a[p] end",
  "local ?list = {} for k = LOW, HIGH do $1[k] = $list[HIGH + LOW - k] end", "h = int(h, #$list)",
  "table.sort($list, function(p, q) return rank(p) < rank(q) end)", "h = show(h, (select(2, table.unpack($list))))",
  "do local l = $list table.insert(l, 1, table.remove(l)) end", "table.move($list, LOW, HIGH - 1, LOW + 1)",
  "do local l = $list l[#l + 1] = $new h = show(h, table.remove(l, i % #l + 1)) end",
  "do local sum = 0 for k, v in pairs($list) do sum = sum + show(k, v) end h = int(h, sum) end",
  "do local best = $item for k = LOW, HIGH do if rank(a[k]) < rank(best) then best = a[k] end end "
    .. "h = show(h, best) end",
  "do local l = {} for k = LOW, HIGH do if rank(a[k]) > 0.7 then l[#l + 1] = a[k] end end h = show(h, l[i % 3]) end",
  "local ?maybe, ?maybe = (function() local list = $building h = show(h, list[$index]) "
    .. "if $bool then return list[2] end return nil, list[$index] end)()",
  "local ?item, ?maybe = (function() local list = $building h = show(h, list[$index]) return list[2], list[LOW] end)()",
  "do local l, k = $list, $index local v = l[k] while k > LOW and rank(l[k - 1]) > rank(v) do "
    .. "l[k], k = l[k - 1], k - 1 end l[k] = v end",
}
local ALWAYS = {
  "h = show(h, $item)", "local ?int = $int", "if $bool then @exit end", 2, "if $bool then goto @label end",
  3, "h = show(h, @maybe)", 2, "!maybe = $new", "!maybe = @maybe", "!maybe = $bool and $item", "!item = @maybe or $new",
  5, "h = show(h, @helper($list, $item, $index))", 3, "local ?item = @helper($list, $item, $index)",
}
-- On `bag`, a list of integers that grows and shrinks, `heap`, whose items `n` counts, and `sparse`, which has gaps.
local BAG = {
  5, "if $bool then bag[#bag + 1] = $int end", 2, "bag[#bag + 1] = $int", "table.insert(bag, $int)",
  "if $bool then table.insert(bag, 1, $int) end", 2, "h = int(h, table.remove(bag))", "h = int(h, #bag)",
  "if #bag > 1 then h = int(h, table.remove(bag, i % #bag + 1)) end", "if #bag > 0 then bag[#bag] = nil end",
  "if #bag > 0 then bag[h % #bag + 1] = $int end", "h = int(h, bag[$index])", "h = int(h, bag[2])", "table.sort(bag)",
  "for _, v in ipairs(bag) do h = int(h, v) end", 0.5, "if $bool then bag = {} end", 0.5, "bag = { $int, i }",
  3, "if $bool then n = n + 1 heap[n] = $int end", "if n > 0 then h, heap[n], n = int(h, heap[n]), nil, n - 1 end",
  0.5, "bag, heap, n = heap, bag, #bag",
  "for k = 1, 30 do bag[#bag + 1] = data[k] + i if (h + k) % 23 == 0 then break end end",
  "bag = {} for k = 1, 30 do bag[k] = data[k] + i if (h + k) % 23 == 0 then break end end",
  3, "if $bool then sparse[$key] = $int end", "sparse[$key] = nil", "h = int(int(h, sparse[$key]), sparse[h % 8])",
}
local NESTS = {
  2, "if $bool then $open\n$block$close end", 2, "if $bool then $open\n$block$close else $open\n$block$close end",
  3, "for `index = LOW, HIGH do $loop\n$block$close end", "for `index = $index, HIGH do $loop\n$block$close end",
  "for `index = $index, LOW, -1 do $loop\n$block$close end", 2, "for `int = 1, i % 4 do $loop\n$block$close end",
  "for `int = 1, 3 do $loop\n$block$close end", "for `int = 1, 20 do $loop\n$block$close end",
  "for `index, `item in ipairs($list) do $loop\n$block$close end",
  "for `int = 1, passes do $loop\n$block a, b = b, a $close end",
  "do local s = data[i] % 11 while s > 0 do s = s // 2 $loop\n$block$close end end",
  "for `index = LOW, HIGH do do $loop `label $open\n$block$close $close end ::$2:: end",
  "do do `label $open for `index = LOW, HIGH do $loop\n$block$close end\n$block$close end ::$1:: end",
  "local function ?helper(`list, `item, `index) $function local _ = stir(i)\n$block return $item $close end\n"
    .. "h = show(h, $1($list, $item, $index)) h = show(h, $1($list, $item, $index))",
}
local BODY = "local h = i local a = $built\nlocal b = $second\n$block$block$block$reveal\n"
local WITH_BAG = "local bag, heap, n, sparse = %s, {}, 0, { i, [3] = 3, [5] = i } " .. BODY
  .. "for k = 1, #bag do h = int(h, bag[k]) end h = int(int(h, #heap), heap[i %% 7])\n"
  .. "for k = 0, 6 do h = int(h, sparse[k]) end\n"
local FORMS = {
  BODY, BODY, BODY, BODY, BODY, WITH_BAG:format("{}"), WITH_BAG:format("{ i, 3 }"),
  "local _ = lengthen(i) " .. BODY,
  "local h = team:parallel_reduce(3, function(j) local i = (i + j) % 37 + 1\n" .. BODY .. "return h end)\n",
  "local h = i local a = $built\nlocal b = $second\n$block$spread$block$spread$reveal\n",
}

local function pick(list) return list[math.random(#list)] end
local function add(list, ...) table.move({ ... }, 1, select("#", ...), #list + 1, list) end

local function listed(count, low, template)
  return ("{ %s%s }"):format(low == 0 and "[0] = " or "", template:rep(count, ", "))
end

-- What a cell is made from while its row grows: its neighbours, some of which are not there yet.
local PEEKS = {
  4, "row[c - 1]", "row[c - 2]", "row[c - 4]", 0.3, "row[c]", 0.3, "row[c + 1]", 0.5, "row[LOW]", 0.3, "row[LAST]",
  3, "(r > LOW and list[r - 1][c] or nil)", "(r > LOW and list[r - 1][c + 1] or nil)", 0.5, "list[r][c - 1]",
  0.5, "list[i % (r + 1 - LOW) + LOW][c]", 0.5, "list[LOW][c]",
}
local STEPS = {
  int = "($peek or 1) * 3 + ($peek or 2) + data[c + 1]", number = "(($peek or 1) + ($peek or 0.5) + i / 4) / 3",
  bool = "(not $peek) ~= ($peek == (data[c + 1] & 8 == 0))",
}
local GROWTH = {
  3, "for c = LOW, LAST do row[c] = $step end", 2, "row[LOW] = $cell for c = LOW + 1, LAST do row[c] = $step end",
  "for c = LOW, LAST do if $bool then row[c] = $cell else row[c] = $step end end",
  "for c = LOW, LAST do row[c] = $step if $bool then row[c] = $step end end",
  "for c = LOW, LAST do row[c] = $step if $bool and c > LOW then row[c - 1] = $cell end end",
  "for k = LOW + 2, LAST + 2 do local c = k - 2 row[c] = $step end",
  "for c = LOW, 2 do row[c] = $cell end for c = 3, LAST do row[c] = $step end",
  "for c = LOW, LAST do row[c] = $step if $bool then goto on end row[c] = $cell ::on:: end",
}

local function add_rows(leaves, statements, nests, cell, size)
  local function fill(text) return (text:gsub("CELL", cell)) end
  leaves.cell, leaves.step, leaves.peek, leaves.growth = { "$" .. cell }, { STEPS[cell] }, PEEKS, GROWTH
  leaves.fresh = {
    "(function() local row = {} for `column = LOW, LAST do $open row[$1] = $cell $close end return row end)()",
    listed(size.WIDTH, size.LOW, cell == "bool" and "false" or "0"),
    size.WIDTH < 7 and listed(size.WIDTH, size.LOW, "$cell") or nil,
  }
  add(leaves.building,
    3, "{} for `index = LOW, HIGH do list[$1] = {} for `column = LOW, LAST do $open list[$1][$2] = $cell $close "
      .. "end end",
    6, "{} for r = LOW, HIGH do local row = {} list[r] = row $growth end",
    "{} for r = LOW, HIGH do list[r] = { [LOW] = $cell } end for c = LOW, LAST do list[LOW][c] = $cell end "
      .. "for r = LOW + 1, HIGH do for c = LOW + 1, LAST do local row = list[r] list[r][c] = $step end end")
  add(statements, "do local list, r, row = $list, $index, {} $growth list[r] = row end",
    "do local list, r, row = $list, $index, {} list[r] = row $growth end")
  add(statements, "h = int(h, #$item)", fill("h = CELL(h, (select(2, table.unpack($item))))"),
    fill("for _, v in ipairs($item) do h = CELL(h, v) end"),
    "do local r = $item table.insert(r, 1, table.remove(r)) end",
    "do local p, q = $item, $item for c = LOW, LAST do p[c], q[c] = q[c], p[c] end end",
    cell ~= "bool" and "table.sort($item)" or nil)
  add(nests, 4, "for `column = LOW, LAST do $loop\n$block$close end",
    "for `column = $column, LAST do $loop\n$block$close end",
    3, "for `index = LOW, HIGH do for `column = LOW, LAST do $loop\n$block$close end end")
end

-- The templates of one kernel, and the functions `show` and `rank` for its items.
local function language(layout, size, has_bag)
  local leaves, statements, nests = {}, { table.unpack(STATEMENTS) }, { table.unpack(NESTS) }
  for kind, templates in pairs(COMMON) do leaves[kind] = { table.unpack(templates) } end
  local rules = {
    int = { "($int + $int)", "($int * 7 ~ i)" }, float = { "(($number - $float) * 0.5)" },
    bool = { "($int & 2 == 0)", "($float > 1.5)" },
    item = { 8, "$list[$index]", 4, "@item", "($bool and $item or $item)" },
  }
  local has_gaps, strays, changes = math.random(5) == 1, math.random(6) == 1, math.random(3) > 1 or layout.cell
  leaves.fresh = { 2, layout[1], math.random(2) == 1 and layout[2] or nil }
  if layout.cell then add_rows(leaves, statements, nests, layout.cell, size) end
  if size.COUNT < 7 then add(leaves.building, 2, listed(size.COUNT, size.LOW, "$fresh")) end
  add(leaves.building, "{} for `index = LOW, HIGH do $open list[$1] = $1 % 3 == 0 and $fresh or $fresh $close end")
  if size.LOW == 1 then add(leaves.building, "{} for `index = 1, HIGH do $open list[#list + 1] = $fresh $close end") end

  local always, show, rank = { table.unpack(ALWAYS) }, {}, nil
  local reads = { int = "int", number = "float", bool = "bool", optional = "int" }
  local defaults = { int = "7", number = "0.25", bool = "false", optional = "7" }
  for _, kind in ipairs({ "int", "number", "bool", "name", "optional" }) do
    local hash = kind == "optional" and "int" or kind
    for member in (layout.cell == kind and "[$column]" or layout[kind] or ""):gmatch("%S+") do
      local may_lack = kind == "optional" or has_gaps and layout.cell
      local read = may_lack and ("($item%s or %s)"):format(member, defaults[kind]) or "$item" .. member
      if reads[kind] then add(rules[reads[kind]], 2, kind == "number" and "(" .. read .. " + 0.0)" or read) end
      add(always, ("h = %s(h, $item%s)"):format(hash, member))
      if changes and not layout.is_fixed then
        add(always, layout.cell and 6 or 1, (";$item%s = $%s"):format(member, hash))
        add(statements, (";$item%s = $item%s"):format(member, member))
        if may_lack then add(always, 2, (";$item%s = stray(nil)"):format(member)) end
      end
      add(show, (layout.cell and "for c = LOW, LAST do h = %s(h, v[c]) end" or "h = %s(h, v%s)"):format(hash, member))
      rank = rank or ("(%s(0, v%s) %% 61 / 30)"):format(hash, layout.cell and "[2]" or member)
    end
  end
  if layout.part then add(statements, ";$item.pos = $item.pos", "h = bool(h, $item.pos == $item.pos)") end
  if layout.methods then add(rules.int, "$item:weight()") add(statements, ";$item:bump($int)") end
  if layout.adds then add(leaves.new, 2, "(($item + $item) * 0.5)") end
  if strays then
    add(leaves.index, "stray(data[i] % (COUNT + 9) // 8 * COUNT + 1)", "stray(@index + 1)", "stray(i % (COUNT + 2))")
    add(leaves.column, "stray(i % (WIDTH + 2))", "stray(@column - 1)")
    add(always, "h = show(h, $list[stray($int % (COUNT + 3) - 1)])")
  end
  if has_gaps and (not layout.cell or math.random(3) == 1) then
    add(always, 2, "$list[$index] = stray(nil)", "$list[$index] = $bool and $new or stray(nil)")
    leaves.item, rules.item = { "$list[$index]", 6, "($list[$index] or $fresh)", 3, "@item" }, nil
  end
  for _ = 1, math.random(2, 7) do add(always, 2, pick(statements)) end
  if has_bag then leaves.bagging = BAG add(always, 25, "$bagging") end
  leaves.statement, rules.statement = always, nests
  return { leaves = leaves, rules = rules },
    ("local function show(h, v) if not v then return h + 1 end %s return h end\n"):format(table.concat(show, " "))
    .. ("local function rank(v) return %s end\n"):format(rank)
end

--- A tree, whose `size` gives the numbers for the words in capitals.
function tables.kernel(seed)
  math.randomseed(seed)
  local low, count, form = math.random(4) == 1 and 0 or 1, pick(COUNTS), pick(FORMS)
  count = math.max(count, 3 - low)
  local width = count > 20 and 3 or math.random(2) == 1 and count or math.max(pick(WIDTHS), 3 - low)
  local size = { LOW = low, COUNT = count, HIGH = count + low - 1, WIDTH = width, LAST = width + low - 1 }
  local templates, helpers = language(pick(LAYOUTS), size, form:find("bag"))
  local is_captured = math.random(3) == 1
  local tree = generate.statement(templates, form, math.random(4, 11))
  tree.size, tree.helpers, tree.is_captured = size, helpers, is_captured
  tree.is_team = form:find("team") or form:find("spread")
  return tree
end

function tables.source(trees)
  local tree = trees[1]
  local text = ("%s%sreturn function(%si) if skip[i] then return end\n%sout[i] = h end"):format(
    PRELUDE, tree.helpers, tree.is_team and "team, " or "", generate.text(tree))
  return tree.is_captured and text or (text:gsub("%u+", tree.size))
end

local serial_team = {}
function serial_team.parallel_reduce(_, n, body)
  local sum = 0
  for j = 1, n do sum = sum + body(j) end
  return sum
end

-- Lua leaves the order of ties open, and kernels keep it.
local stable = setmetatable({}, { __index = table })
function stable.sort(list, before)
  for last = 2, #list do
    for k = last, 2, -1 do
      if not (before or function(p, q) return p < q end)(list[k], list[k - 1]) then break end
      list[k], list[k - 1] = list[k - 1], list[k]
    end
  end
end

local function environment(tree, own)
  for word, number in pairs(tree.size) do own[word] = number end
  own.xpu, own.passes = xpu, 3
  return setmetatable(own, { __index = _G })
end

local function is_among(patterns, text)
  for _, pattern in ipairs(patterns) do
    if text:find(pattern) then return true end
  end
end

--- As in compare.lua, for a list of one kernel; the details are also given for a stated limit, which is no difference.
--- Each iteration that faults is left out of the next launch.
function tables.kernels(trees)
  local tree, data, expected, faults = trees[1], {}, {}, {}
  local chunk, text = assert(load(tables.source(trees), "=fuzz")), generate.text(tree)
  for i = 1, ITERATIONS do data[i] = i * 0x9E3779B97F4A7C15 >> i % 3 * 20 end
  local plain = chunk(environment(tree, { data = data, out = expected, skip = {}, table = stable }))
  for i = 1, ITERATIONS do faults[i] = select(2, pcall(plain, tree.is_team and serial_team or i, i)) end

  local out, skip = xpu.zeros(ITERATIONS, "i64"), xpu.zeros(ITERATIONS, "bool")
  local kernel = chunk(environment(tree, { data = xpu.array(data, "i64"), out = out, skip = skip }))
  local may_fault, limit = is_among({ "stray", "heap", "#l %+ 1" }, text), nil
  repeat
    local ok, message = pcall(tree.is_team and xpu.parallel_teams or xpu.parallel_for, ITERATIONS, kernel)
    local i = not ok and tonumber(message:match("in iteration (%d+)") or message:match("in team (%d+)"))
    if not ok and not faults[i] then
      local is_allowed = not i and is_among(REFUSALS, message) or may_fault and is_among(FAULTS, message)
      if not is_allowed then return i and "fault" or "refusal", message end
      tables.refusals, limit = tables.refusals + (limit and 0 or 1), message
      if not i then return nil, limit end
    end
    if i then skip[i] = true end
  until ok
  for i = 1, ITERATIONS do
    if not skip[i] and faults[i] then return "missed fault", ("Lua fails for %d: %s"):format(i, faults[i]) end
    if not skip[i] and out[i] ~= expected[i] then
      return "wrong value", ("out[%d] is %d, but Lua gives %d"):format(i, out[i], expected[i])
    end
  end
  return nil, limit
end

return tables
