-- Times the array library on the CPU against NumPy and a direct call of OpenBLAS, and checks that they agree.
-- Usage: lua5.4 tests/bench/library.lua [row ...], from the top of the checkout. PYTHON names a Python with NumPy.
-- Each side keeps its best time for a batch of calls, which is long enough to include collecting their garbage. The
-- two take turns, so that both meet whatever else the machine does.
local xpu = require("xpu")

xpu.use("cpu")

local TURNS, ROUNDS, LEAST_SECONDS = 3, 2, 0.03
local PYTHON = os.getenv("PYTHON") or "/usr/bin/python3"
-- On one thread, processor time will do, and other programs disturb that less.
local clock = os.getenv("OMP_NUM_THREADS") == "1" and os.clock or xpu.clock
local SIZES = { 100, 1000, 10000, 100000, 1000000, 10000000 }
local OPERANDS = "x, y, m, row, singles, counts, bytes, flags, image, turned, shorts, points, centre, inside, groups, "
  .. "mask, turned_image, turned_singles, cube, waves, alternate, wholes, phases"

-- A name, then the same work in Lua and in Python.
local MATHS = {
  { "add", "x + y", "x + y" },
  { "scale", "2.5 * x", "2.5 * x" },
  { "chain", "2.5 * x + y * y", "2.5 * x + y * y" },
  { "map", "xpu.map(function(a, b) return math.exp(-a * a) * b end, x, y)", "np.exp(-x * x) * y" },
  { "broadcast", "m - row", "m - row" },
  { "add_f32", "singles + singles", "singles + singles" },
  { "add_i32", "counts + counts", "counts + counts" },
  { "sum", "x:sum()", "x.sum()" },
  { "max", "x:max()", "x.max()" },
  { "argmin", "x:argmin()", "x.argmin() + 1" },
  { "std", "x:std()", "x.std()" },
  { "sum_axis_1", "m:sum(1)", "m.sum(0)" },
  { "sum_axis_2", "m:sum(2)", "m.sum(1)" },
  { "cumsum", "x:cumsum()", "x.cumsum()" },
  { "add_u8", "bytes + bytes", "bytes + bytes" },
  { "scale_u8", "2 * bytes", "2 * bytes" },
  { "divide_f32", "singles / singles", "singles / singles" },
  { "quotient_u8", "bytes // 3", "bytes // 3" },
  { "remainder_i32", "counts % 7", "counts % 7" },
  { "shift_u8", "bytes >> 2", "bytes >> 2" },
  { "product_i16", "shorts * shorts", "shorts * shorts" },
  { "product_i32", "counts * counts", "counts * counts" },
  { "short_rows", "points - centre", "points - centre" },
  { "and_bool", "flags & flags", "flags & flags" },
  { "max_u8", "bytes:max()", "bytes.max()" },
  { "max_i32", "counts:max()", "counts.max()" },
  { "max_f32", "singles:max()", "singles.max()" },
  { "max_u8_axis_1", "image:max(1)", "image.max(0)" },
  { "max_u8_axis_2", "image:max(2)", "image.max(1)" },
  { "argmax_u8", "bytes:argmax()", "bytes.argmax() + 1" },
  { "argmin_axis_1", "m:argmin(1)", "m.argmin(0) + 1" },
  { "argmin_axis_2", "m:argmin(2)", "m.argmin(1) + 1" },
  { "transposed", "turned + turned", "turned + turned" },
  { "root", "x ^ 0.5", "x ** 0.5" },
  { "cube", "x ^ 3", "x ** 3" },
  { "power", "x ^ 1.7", "x ** 1.7" },
}
local OTHERS = {
  { "dot", "xpu.dot(x, y)", "x.dot(y)" },
  { "norm", "xpu.norm(x)", "np.linalg.norm(x)" },
  { "compare", "xpu.map(function(a) return a > 0.5 end, x)", "x > 0.5" },
  { "any", "flags:max() and 1 or 0", "flags.max()" },
  { "sum_inside", "inside:sum(1)", "inside.sum(0)" },
  { "widen", 'bytes:astype("f64")', "bytes.astype(float)" },
  { "narrow", 'counts:astype("i16")', "counts.astype(np.int16)" },
  { "whole", 'wholes:astype("i64")', "wholes.astype(np.int64)" },
  { "linspace", "xpu.linspace(0, 1, #x)", "np.linspace(0, 1, len(x))" },
  { "row_major", "turned + turned", "np.add(turned, turned, order='C')" },
  { "row_major_u8", "image:transpose() * 2", "np.multiply(image.T, 2, order='C')" },
  { "filter", "xpu.filter(x, function(a) return a > 0.5 end)", "x[x > 0.5]" },
  { "filter_u8", "xpu.filter(bytes, function(a) return a > 50 end)", "bytes[bytes > 50]" },
  { "histogram", "xpu.histogram(x, 100, 0, 1)", "np.histogram(x, 100, (0, 1))[0]" },
  { "sort", "xpu.sort(x:clone())", "np.sort(x, kind='stable')" },
  { "argsort", "xpu.argsort(x)", "np.argsort(x, kind='stable') + 1" },
  { "sort_groups", "xpu.sort(groups:clone())", "np.sort(groups, kind='stable')" },
  { "sort_u8", "xpu.sort(bytes:clone())", "np.sort(bytes, kind='stable')" },
  { "sort_sorted", "xpu.sort(y:clone())", "np.sort(y, kind='stable')" },
  { "default_sort", "xpu.sort(x:clone())", "np.sort(x)" },
}
-- Where xpu is at its worst. These run only if they are named, or "hard" is. NumPy does no more than it must, so the
-- last entry says how its result differs: it has indices from 0, is worked out in singles, or has an "or" for a sum.
local HARD = {
  { "clone", "x:clone()", "x.copy()" },
  { "long_chain", "(x + y) * (x - y) / y", "(x + y) * (x - y) / y" },
  { "powers", "x ^ y", "x ** y" },
  { "map_library", "xpu.map(function(a) return math.abs(a) end, x)", "np.abs(x)" },
  { "map_two", "xpu.map(function(a, b) return a < b end, x, y)", "x < y" },
  { "map_type", 'xpu.map(function(a, b) return a + b end, x, y, { type = "f64" })', "np.add(x, y, dtype=float)" },
  { "place", "x:argmin()", "x.argmin()", "from 0" },
  { "place_f32", "singles:argmin()", "singles.argmin()", "from 0" },
  { "place_bool", "flags:argmax()", "flags.argmax()", "from 0" },
  { "places", "m:argmin(2)", "m.argmin(1)", "from 0" },
  { "places_bool", "mask:argmax(2)", "mask.argmax(1)", "from 0" },
  { "turned", "turned * 2.5", "turned * 2.5" },
  { "turned_u8", "turned_image * 2", "turned_image * 2" },
  { "turned_f32", "turned_singles + turned_singles", "turned_singles + turned_singles" },
  { "turned_cube", "cube * 2.5", "cube * 2.5" },
  { "cube_sum", "cube:sum(3)", "cube.sum(2)" },
  { "product_c64", "waves * waves", "waves * waves", "singles" },
  { "modulus_c64", "xpu.map(function(z) return z:abs() end, waves)", "np.abs(waves)", "singles" },
  { "dot_c64", "xpu.dot(waves, waves)", "np.vdot(waves, waves)", "singles" },
  { "product_c128", "phases * phases", "phases * phases" },
  { "dot_c128", "xpu.dot(phases, phases)", "np.vdot(phases, phases)" },
  { "dot_f32", "xpu.dot(singles, singles)", "singles.dot(singles)", "singles" },
  { "shift_f32", "singles + 0.1", "singles + 0.1", "singles" },
  { "powers_f32", "singles ^ singles", "singles ** singles", "singles" },
  { "log_f32", "xpu.map(math.log, singles)", "np.log(singles)", "singles" },
  { "tanh_f32", "xpu.map(xpu.math.tanh, singles)", "np.tanh(singles)", "singles" },
  { "square_i16", "shorts ^ 2", "shorts ** 2" },
  { "add_bool", "flags + flags", "flags + flags", "or" },
  { "lift", 'x:astype("c128")', "x.astype(complex)" },
  { "alternate_u8", "alternate + alternate", "alternate + alternate" },
  { "mirror_u8", "bytes:slice(xpu.range(#x, 1, -1)) + bytes", "bytes[::-1] + bytes" },
  { "shifts_i16", "shorts >> (shorts & 7)", "shorts >> (shorts & 7)" },
  { "checked_u8", 'wholes:astype("u8")', "wholes.astype(np.uint8)" },
  { "lift_u8", 'bytes:astype("c128")', "bytes.astype(complex)" },
  { "zeros", "xpu.zeros(#x)", "np.zeros(len(x))" },
  { "linspace_wide", "xpu.linspace(0, 0.1, #x)", "np.linspace(0, 0.1, len(x))" },
  { "differences", "x:slice(xpu.range(2, #x)) - x:slice(#x - 1)", "x[1:] - x[:-1]" },
  { "sort_falling", "xpu.sort(-y)", "np.sort(-y, kind='stable')" },
}
local TOLERANCES = { singles = 1e-2 }
local AS_NUMPY = { ["from 0"] = function(x) return x - 1 end, ["or"] = function(x) return x // 2 end }

local function is_named(name) return (" %s "):format(table.concat(arg, " ")):find((" %s "):format(name), 1, true) end
local function is_chosen(name) return #arg == 0 or is_named(name) end

local function output_of(command)
  local pipe = assert(io.popen(command))
  local output = pipe:read("a")
  assert(pipe:close(), "this failed: " .. command)
  return output
end

local function operands_of(n)
  local x, y, counts = xpu.zeros(n), xpu.zeros(n), xpu.zeros(n, "i32")
  xpu.parallel_for(n, function(i)
    x[i], y[i], counts[i] = (i * i % 1000003 * 7919 % 1000003 + i / n) / 1000004, i / n, i % 1000
  end)
  local rows = 10 ^ (#tostring(n) // 2)
  local m = x:reshape(rows, n / rows)
  local bytes, flags = (counts % 101):astype("u8"), xpu.map(function(a) return a > 0.5 end, x)
  local points = x:slice(n // 3 * 3):reshape(n // 3, 3)
  local singles, image, blocks = x:astype("f32"), bytes:reshape(m.shape), x:reshape(rows / 5, 5, n / rows)
  return x, y, m, m[1]:clone(), singles, counts, bytes, flags, image, m:transpose(), bytes:astype("i16"), points,
    points[1]:clone(), blocks:slice(nil, 4, n / rows - 1), counts % 10 + 1 + x / 2 ^ 30, flags:reshape(m.shape),
    image:transpose(), singles:reshape(m.shape):transpose(), blocks:transpose(), singles * xpu.complex(1, 2),
    bytes:slice(xpu.range(1, n, 2)), bytes:astype("f64"), x * xpu.complex(1, 2)
end

local function real_part(x) return type(x) == "number" and x or x.re end

local function checksum(result)
  if getmetatable(result) ~= "xpu.array" then return real_part(result) end
  local flat = (result * 1.0):reshape(result.size)
  return xpu.parallel_reduce(#flat, function(i) return real_part(flat[i]) * i end)
end

local function batch_seconds(calls, work, ...)
  local before = clock()
  for _ = 1, calls do work(...) end
  return (clock() - before) / calls
end

local function calls_for(n) return math.max(1, 4000000 // (n + 2000)) end

local function least_seconds(...)
  local best, rounds, start = math.huge, 0, clock()
  while rounds < ROUNDS or clock() - start < LEAST_SECONDS do
    best, rounds = math.min(best, batch_seconds(...)), rounds + 1
  end
  return best
end

local pipe = os.tmpname()
output_of(("rm %s && mkfifo %s"):format(pipe, pipe))
local questions <close> = assert(io.popen(("%s tests/bench/library.py > %s"):format(PYTHON, pipe), "w"))
local answers <close> = assert(io.open(pipe))
os.remove(pipe)

-- NumPy's least seconds for one call, and its checksum.
local function ask_numpy(n, calls, work)
  questions:write(("%d %d lambda %s: lambda: %s\n"):format(n, calls, OPERANDS, work)):flush()
  local seconds, sum = assert(answers:read("l"), "NumPy gave no answer"):match("(%S+) (%S+)")
  return tonumber(seconds), tonumber(sum)
end

local operands = {}

-- Prints NumPy's time over xpu's for each size, and adds those ratios to a list.
local function compare(ratios, name, ours, theirs, difference)
  local work_on = assert(load(("local xpu, %s = ... return function() return %s end"):format(OPERANDS, ours)))
  local cells, seconds = {}, {}
  for k, n in ipairs(SIZES) do
    operands[n] = operands[n] or { operands_of(n) }
    local work = work_on(xpu, table.unpack(operands[n]))
    local calls = calls_for(n) // (name:find("sort") and 50 or 1) + 1
    local actual, peer_seconds = checksum(AS_NUMPY[difference] and AS_NUMPY[difference](work()) or work()), math.huge
    for _ = 1, TURNS do
      local taken, expected = ask_numpy(n, calls, theirs)
      assert(math.abs(actual - expected) <= (TOLERANCES[difference] or 1e-8) * math.abs(expected),
        ("%s of %d: xpu's checksum is %.17g, but NumPy's is %.17g"):format(name, n, actual, expected))
      peer_seconds = math.min(peer_seconds, taken)
      seconds[k] = math.min(seconds[k] or math.huge, least_seconds(calls, work))
    end
    ratios[#ratios + 1] = peer_seconds / seconds[k]
    cells[k] = ("%7.2fx"):format(ratios[#ratios])
    collectgarbage()
  end
  print(("%-14s%s   %8.2f us %8.2f ms"):format(name, table.concat(cells), seconds[1] * 1e6, seconds[#SIZES] * 1e3))
end

print(("%s, against NumPy %s"):format(xpu.device().name,
  output_of(PYTHON .. " -c 'import numpy; print(numpy.__version__, end=str())'")))
print(("%-14s%8s%8s%8s%8s%8s%8s   %23s"):format("speed-up at", "1e2", "1e3", "1e4", "1e5", "1e6", "1e7",
  "xpu's time at 1e2, 1e7"))
local ratios = {}
for _, row in ipairs(MATHS) do
  if is_chosen(row[1]) then compare(ratios, table.unpack(row)) end
end
if #ratios == #MATHS * #SIZES then
  local all = xpu.array(ratios)
  print(("geometric mean %.2fx (target 2x), least %.2fx (target 0.8x)"):format(
    math.exp(xpu.map(math.log, all):mean()), all:min()))
end
for _, row in ipairs(OTHERS) do
  if is_chosen(row[1]) then compare({}, table.unpack(row)) end
end
for _, row in ipairs(HARD) do
  if is_named(row[1]) or is_named("hard") then compare({}, table.unpack(row)) end
end

if is_chosen("matmul") then
  output_of('mkdir -p build/bench && ${CC:-cc} -O2 -shared -fPIC -I"${LUA_INCDIR:-/usr/include/lua5.4}" '
    .. "tests/bench/gemm.c -o build/bench/gemm.so -lopenblas")
  local gemm = assert(package.loadlib("build/bench/gemm.so", "gemm"))
  for _, n in ipairs({ 64, 256, 1024, 2048 }) do
    local a, direct, calls = xpu.ones(n, n), gemm(n), 100000000 // (n * n * n) + 1
    assert(xpu.matmul(a, a)[n][n] == direct())
    local ours, theirs = math.huge, math.huge
    for _ = 1, 3 * TURNS do
      ours = math.min(ours, least_seconds(calls, xpu.matmul, a, a))
      theirs = math.min(theirs, least_seconds(calls, direct))
    end
    print(("matmul %4d: %9.3f ms, direct %9.3f ms, %.2fx (target 0.95x)"):format(n, ours * 1e3, theirs * 1e3,
      theirs / ours))
  end
end
