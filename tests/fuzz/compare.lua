-- Runs random kernels on the default device and as ordinary Lua on ordinary tables, and says where the two differ.
-- Several kernels share one compilation: an argument of the launch selects among them.
local xpu = require("xpu")
local difference = require("tests.fuzz.difference")
local generate = require("tests.fuzz.generate")
local grammar = require("tests.fuzz.grammar")

local INTS = {
  0, 1, -1, 2, 3, -7, 64, math.maxinteger, 5, math.mininteger, 12, -63, 1 << 31, 6, (1 << 32) - 1, -2, 9, 4, 1 << 53,
  (1 << 53) + 1, 100, -(1 << 31), 7, math.mininteger + 1, 255, 8, -3, 0x5DEECE66D1234567, 10, 63, -100, 11, 0, 1, 13,
  -(1 << 53) - 1, 256,
}
local FLOATS = {
  0.5, -0.0, 3.0, 0 / 0, -2.5, 1e308, 0.1, 7.0, math.huge, -1.0, 0.0, 5e-324, 2.0 ^ 63, 1.5, -math.huge, 0.3, -7.25,
  2.0 ^ 53, 2.0 ^ 53, -2.0 ^ 63, 100.0, 1e-200, 4.0, -2.0 ^ 63, 1 / 3, -1e17, 2.0, 123.456, -0.75, 63.0, 1e9, -3.0,
  0.999, 1.0, 2.0 ^ 52 + 0.5, -1e-5, 6.0,
}
local N = 151 -- more than two of the widest steps, as a batch needs, and no multiple of any
for k = #INTS + 1, N do INTS[k], FLOATS[k] = INTS[k * 7 % 37 + 1], k % 5 == 0 and FLOATS[k % 37 + 1] or k / 8 - 9 end
local PARAMETERS = {
  n = 3, big = -0x123456789abcdef, a = 11, b = -4, x = 1.25, on = true, off = false, primes = { 2, 3, 5, 7, 11 },
}

local function filled(count, value)
  local list = {}
  for k = 1, count do list[k] = type(value) == "function" and value(k) or value end
  return list
end

local CellMethods = { total = function(cell) return cell.a * 3 + cell.b - cell.short end }
CellMethods.__index = CellMethods
local Cell = xpu.struct({ { a = "i64" }, { short = "i16" }, { b = "i64" }, { x = "f64" } }, CellMethods)
local OUTPUTS = {
  out_ints = "i64", out_floats = "f64", bytes = "u8", counts = "i64", others = "i64", peaks = "i64", flags = "bool",
  work = "i64", flat = "i64", squares = "i64", cells = Cell, twins = Cell, moved = "f64", pushed = "f64",
}
local INPUTS = {
  ints = "i64", floats = "f64", singles = "f32", grid = "f64", short_grid = "f32", triples = "f64", places = "i32",
}
local NAMES = {}
for name in pairs(INPUTS) do table.insert(NAMES, name) end
for name in pairs(OUTPUTS) do table.insert(NAMES, name) end
table.sort(NAMES)

local function rows_of(columns, shift)
  return filled(N, function(i)
    return filled(columns, function(j) return (i * 29 + j * j + shift) % 121 / 8 - 7 end)
  end)
end

local INPUT_VALUES = {
  ints = INTS, floats = FLOATS, singles = xpu.array(FLOATS, "f32"):totable(), grid = rows_of(29, 0),
  short_grid = rows_of(29, 1), triples = rows_of(3, 2), places = filled(N, function(k) return k * k % (N - 4) + 1 end),
}

local function fresh_outputs()
  local function row() return filled(generate.FLOAT_OUTPUTS, 0.0) end
  local function cell(k) return setmetatable({ a = k, short = -k, b = INTS[k], x = FLOATS[k] }, CellMethods) end
  return {
    out_ints = filled(N, 0), out_floats = filled(N, row), bytes = filled(N, 0), counts = filled(8, 0),
    others = filled(2, 0), peaks = filled(4, 0), flags = filled(8, false), flat = filled(3 * N, 5),
    work = filled(N, function(k) return { k, -1, INTS[k] } end), cells = filled(N, cell),
    squares = filled(N, function(k) return { { k, 2 }, { 3, -k } } end),
    twins = filled(N, function(k) return { cell(k), cell(N + 1 - k) } end),
    moved = rows_of(3, 3), pushed = rows_of(3, 4),
  }
end

--- `inspected` is what xpu.inspect says of the kernels that agreed last, on a CPU.
local compare = {}

-- The arithmetic on `ballast` changes nothing and runs once. Its loops look long, so that lanes seem to pay.
local KERNEL = [[
return function(i, which, skip)
  if skip[i] then return end
  local ballast = i + 0.0
  for _ = 3, p.n do for _ = 3, p.n do for _ = 3, p.n do for _ = 3, p.n do for _ = 3, p.n do
    ballast = ((ballast + 1.5) * 2 * 0.5 - 1.5) * 4 * 0.25
  end end end end end
  local result = chosen(i, which)
  if result and ballast == i then return result, { low = result & 255, last = { i } } end
end
]]

local LEAN_KERNEL = [[
return function(i, _, skip)
  if skip[i] then return end
  local result = (function()
%s  return i end)()
  if %s then return result, { low = result & 255, last = { i } } end
end
]]

--- A chunk that takes the data and returns the kernel. A launch leaves out the iterations marked in `skip`.
function compare.source(trees)
  local head = ("local xpu, Cell, p, %s = ...\n"):format(table.concat(NAMES, ", "))
  if trees[1].form then return head .. LEAN_KERNEL:format(generate.text(trees[1]), trees[1].reduces) end
  local lines = { head, grammar.prelude, "local function chosen(i, which)\n" }
  for k, tree in ipairs(trees) do
    lines[#lines + 1] = ("if which == %d then return ((function()\n%send)()) end\n"):format(k, generate.text(tree))
  end
  return table.concat(lines) .. "end\n" .. KERNEL
end

local function instantiate(chunk, inputs, outputs)
  return chunk(xpu, Cell, PARAMETERS,
    table.unpack(filled(#NAMES, function(k) return inputs[NAMES[k]] or outputs[NAMES[k]] end)))
end

local function line_of_fault(message)
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if frame.source == "=fuzz" then return { line = frame.currentline, message = message } end
  end
end

local checked_inputs, input_arrays = {}, {}
for name, values in pairs(INPUT_VALUES) do
  input_arrays[name] = xpu.array(values, INPUTS[name])
  checked_inputs[name] = setmetatable({}, {
    __index = function(_, k) return values[k] or error("outside") end,
    __len = function() return N end,
  })
end

-- The outputs, the sum and the maxima of the results, and the faults by iteration.
local function interpret(chunk, which, skip)
  local out, totals, faults = fresh_outputs(), { 0, { low = -1, last = { 0 } } }, {}
  local bytes = out.bytes
  out.bytes = setmetatable({}, { __newindex = function(_, k, v) bytes[k] = v < 256 and v or error("too large") end })
  local kernel = instantiate(chunk, checked_inputs, out)
  debug.sethook(function() end, "", 1 << 30) -- without a hook, Lua 5.4.4 gives a division by zero an earlier line
  for i = 1, N do
    local ok, result, record = xpcall(kernel, line_of_fault, i, which, skip)
    if not ok then
      faults[i] = result
    elseif result then
      totals = { totals[1] + result, { low = math.max(totals[2].low, record.low), last = record.last } }
    end
  end
  debug.sethook()
  out.bytes = bytes
  return out, totals, faults
end

local function check(chunk, which, reduces)
  local arrays = {}
  local function launch(skip, how)
    for name, values in pairs(fresh_outputs()) do arrays[name] = xpu.array(values, OUTPUTS[name]) end
    local kernel = instantiate(chunk, input_arrays, arrays)
    local range = reduces and { N, op = { "sum", "max" }, init = { 0, { low = -1, last = { 0 } } } } or N
    how = how or reduces and xpu.parallel_reduce or xpu.parallel_for
    return pcall(function() return { how(range, kernel, which, xpu.array(skip, "bool")) } end)
  end
  local function failure(message)
    return tostring(message):find("in iteration") and "fault" or "refusal", tostring(message)
  end

  local skip = filled(N, false)
  local expected, totals, faults = interpret(chunk, which, skip)
  if next(faults) then
    local first
    for i = N, 1, -1 do
      if faults[i] then skip[i], first = true, i end
    end
    local ok, message = launch(filled(N, false))
    local lua_says = ("Lua fails at line %d for %d: %s"):format(faults[first].line, first, faults[first].message)
    if ok then return "missed fault", lua_says end
    local own_words = faults[first].message:match("stop.*") or ""
    if not message:find(("^fuzz:%d:.* in iteration %d%%f[%%D]"):format(faults[first].line, first))
      or not message:find(own_words .. " in iteration", 1, true) then
      return failure(message), ("%s, but %s"):format(message, lua_says)
    end
    expected, totals = interpret(chunk, which, skip)
  end
  local ok, result = launch(skip)
  if not ok then return failure(result) end
  local found = reduces and difference("results", totals, result)
  for name, array in pairs(arrays) do found = found or difference(name, expected[name], array:totable()) end
  if found then return "wrong value", found end
  if which == 1 and xpu.device().backend == "cpu" then
    compare.inspected = select(2, launch(skip, xpu.inspect))[1]
  end
end

--- Returns nothing if every kernel agrees with Lua; else the kind of difference, its details and the kernel's position.
function compare.kernels(trees)
  local chunk = assert(load(compare.source(trees), "=fuzz"))
  for which = 1, #trees do
    local kind, details = check(chunk, which, trees[which].reduces ~= false)
    if kind then return kind, details, which end
  end
end

return compare
