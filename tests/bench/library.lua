-- Times the array library on the CPU against NumPy and a direct call of OpenBLAS, and checks that they agree.
-- Usage: lua5.4 tests/bench/library.lua [row ...], from the top of the checkout. PYTHON names a Python with NumPy.
-- Each side keeps its best time for a batch of calls, which is long enough to include collecting their garbage.
local xpu = require("xpu")

xpu.use("cpu")

local ROUNDS, LEAST_SECONDS = 3, 0.08
local PYTHON = os.getenv("PYTHON") or "/usr/bin/python3"
-- On one thread, processor time will do, and other programs disturb that less.
local clock = os.getenv("OMP_NUM_THREADS") == "1" and os.clock or xpu.clock
local SIZES = { 100, 1000, 10000, 100000, 1000000, 10000000 }
local OPERANDS = "x, y, m, row, singles, counts, bytes, flags, image, turned, shorts, points, centre, inside, groups"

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
  { "row_major", "turned + turned", "np.add(turned, turned, order='C')" },
  { "row_major_u8", "image:transpose() * 2", "np.multiply(image.T, 2, order='C')" },
  { "filter", "xpu.filter(x, function(a) return a > 0.5 end)", "x[x > 0.5]" },
  { "histogram", "xpu.histogram(x, 100, 0, 1)", "np.histogram(x, 100, (0, 1))[0]" },
  { "sort", "xpu.sort(x:clone())", "np.sort(x, kind='stable')" },
  { "argsort", "xpu.argsort(x)", "np.argsort(x, kind='stable') + 1" },
  { "sort_groups", "xpu.sort(groups:clone())", "np.sort(groups, kind='stable')" },
  { "default_sort", "xpu.sort(x:clone())", "np.sort(x)" },
}

local function is_chosen(name)
  return #arg == 0 or (" %s "):format(table.concat(arg, " ")):find((" %s "):format(name), 1, true)
end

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
  return x, y, m, m[1]:clone(), x:astype("f32"), counts, bytes, flags, bytes:reshape(rows, n / rows), m:transpose(),
    bytes:astype("i16"), points, points[1]:clone(), x:reshape(rows / 5, 5, n / rows):slice(nil, 4, n / rows - 1),
    counts % 10 + 1 + x / 2 ^ 30
end

local function checksum(result)
  if type(result) == "number" then return result end
  local flat = (result * 1.0):reshape(result.size)
  return xpu.parallel_reduce(#flat, function(i) return flat[i] * i end)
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

-- Prints NumPy's time over xpu's for each size, and adds those ratios to a list.
local function compare(ratios, name, ours, theirs)
  local work = assert(load(("local xpu = ... return function(%s) return %s end"):format(OPERANDS, ours)))(xpu)
  local cells, seconds = {}, {}
  for k, n in ipairs(SIZES) do cells[k] = ("%d %d"):format(n, calls_for(n) // (name:find("sort") and 50 or 1) + 1) end
  local report = output_of(('%s tests/bench/library.py "lambda %s: %s" %s'):format(PYTHON, OPERANDS, theirs,
    table.concat(cells, " ")))
  local next_number = report:gmatch("%S+")
  for k, n in ipairs(SIZES) do
    local peer_seconds, expected = tonumber(next_number()), tonumber(next_number())
    local actual = checksum(work(operands_of(n)))
    assert(math.abs(actual - expected) <= 1e-8 * math.abs(expected),
      ("%s of %d: xpu's checksum is %.17g, but NumPy's is %.17g"):format(name, n, actual, expected))
    seconds[k] = least_seconds(tonumber(cells[k]:match("%d+$")), work, operands_of(n))
    ratios[#ratios + 1] = peer_seconds / seconds[k]
    cells[k] = ("%7.2fx"):format(ratios[#ratios])
    collectgarbage()
  end
  print(("%-13s%s   %8.2f us %8.2f ms"):format(name, table.concat(cells), seconds[1] * 1e6, seconds[#SIZES] * 1e3))
end

print(("%s, against NumPy %s"):format(xpu.device().name,
  output_of(PYTHON .. " -c 'import numpy; print(numpy.__version__, end=str())'")))
print(("%-13s%8s%8s%8s%8s%8s%8s   %23s"):format("speed-up at", "1e2", "1e3", "1e4", "1e5", "1e6", "1e7",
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

if is_chosen("matmul") then
  output_of('mkdir -p build/bench && ${CC:-cc} -O2 -shared -fPIC -I"${LUA_INCDIR:-/usr/include/lua5.4}" '
    .. "tests/bench/gemm.c -o build/bench/gemm.so -lopenblas")
  local gemm = assert(package.loadlib("build/bench/gemm.so", "gemm"))
  for _, n in ipairs({ 64, 256, 1024, 2048 }) do
    local a, direct, calls = xpu.ones(n, n), gemm(n), 100000000 // (n * n * n) + 1
    assert(xpu.matmul(a, a)[n][n] == direct())
    local ours, theirs = math.huge, math.huge
    for _ = 1, ROUNDS do
      ours = math.min(ours, least_seconds(calls, xpu.matmul, a, a))
      theirs = math.min(theirs, least_seconds(calls, direct))
    end
    print(("matmul %4d: %9.3f ms, direct %9.3f ms, %.2fx (target 0.95x)"):format(n, ours * 1e3, theirs * 1e3,
      theirs / ours))
  end
end
