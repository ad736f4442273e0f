-- Calls what xpu offers with arguments chosen at random, while finalizers launch and free behind its back.
-- Any Lua error is a fine answer. It may write files in the current folder.
-- Usage: lua5.4 tests/misuse.lua SEED ROUNDS [verbose]
local xpu = require("xpu")

local seed, rounds, verbose = math.tointeger(arg[1]), math.tointeger(arg[2]), arg[3]
local random = math.random
math.randomseed(seed)

local function pick(list) return list[random(#list)] end

local METHODS = { "slice", "reshape", "transpose", "field", "fill", "copy_from", "clone", "astype", "to", "totable",
  "free", "pointer", "range", "sum", "prod", "mean", "std", "min", "max", "argmin", "argmax", "cumsum", "wait",
  "wait_for", "record", "handle", "done", "since", "sync", "offset", "set", "close", "trace", "save" }

local Point = xpu.struct({ { x = "f64" }, { near = { "i32", 2 } } })
local shared = {}
local function store(i) shared.array[i] = i + #shared.list end
local function add(i) return shared.array[i] + shared.list[i] end

--- Each makes a new object of one of xpu's classes.
local OBJECTS = {
  function() return xpu.zeros(4) end,
  function() return xpu.zeros(0) end,
  function() return xpu.ones(2, 2, "i32") end,
  function() return xpu.ones(2, 2, "i32")[2] end,
  function() return xpu.zeros(8):slice(xpu.range(8, 1, -2)) end,
  function() return xpu.zeros(xpu.range(math.maxinteger - 3, math.maxinteger)) end,
  function() return xpu.zeros(xpu.range(math.mininteger, math.mininteger + 3)) end,
  function() return xpu.zeros(3, Point) end,
  function() return xpu.zeros(3, Point)[2] end,
  function() return Point({ x = 1 }).near end,
  function() return xpu.struct({ { y = "u8" } }) end,
  function() return xpu.range(2, 3) end,
  function() return xpu.range(math.maxinteger, math.maxinteger - 2, -1) end,
  function() return xpu.range(math.mininteger, math.maxinteger, math.maxinteger) end,
  function() return xpu.device() end,
  function() return xpu.queue() end,
  function() return xpu.queue():record() end,
  function() return xpu.complex(1, 2) end,
  function() return xpu.vec(1, 2) end,
  function() return xpu.dual(1, 2) end,
  function() return xpu.wrap(xpu.zeros(4):pointer(), 2, 2) end,
  function() return xpu.cfunction({ name = "sqrt", args = { "f64" }, returns = "f64", include = "math.h" }) end,
  function() return xpu.native({ name = "nothing", cuda = "__global__ void nothing() {}" }) end,
  function() return xpu.progress(3) end,
  function() return xpu.profile(type, 1) end,
}

local cycle = {}
cycle[1], cycle.x, cycle.op = cycle, cycle, cycle
local sparse = {}
for bit = 62, 0, -1 do sparse[1 << bit] = 1 end
sparse[math.maxinteger], sparse[0], sparse[-1] = 1, 1, 1
local function fail() error(cycle) end
local hostile = setmetatable({}, { __index = fail, __len = fail, __tostring = fail, __call = fail, __name = 1 })

local SMALL = { 0, 1, 1, 2, 2, 3, 4, -1, 0.5, -0.0, 1e-320 }
--- No machine has room for an array of such a size, so none of them makes the test heavy.
local EXTREME = { math.maxinteger, math.mininteger, math.maxinteger - 1, 1 << 62, (1 << 61) + 1, -(1 << 53), 2 ^ 63,
  -2 ^ 63, 1e308, 1 / 0, -1 / 0, 0 / 0 }
local OTHERS = { true, false, "", "1", "x", "near", "f64", "i32", "u8", "cpu", "max", "shape", "%s%n", "f64\0",
  ("long"):rep(3000), {}, cycle, sparse, hostile, io.stdin, print, fail, store, add, coroutine.create(fail) }
local KEYS = { "op", "init", "into", "queue", "name", "device", "axis", "threads", "exclusive", "x", "type", "out" }

local in_use, resurrected = {}, {}

local function object()
  local made = pick(OBJECTS)()
  in_use[random(6)] = made
  return made
end

local function free(value) pcall(function() value:free() end) end

local function value(depth, numbers)
  local choice = random(12)
  if choice <= 3 then return object() end
  if choice <= 5 then return pick(SMALL) end
  if choice == 6 then return pick(numbers) end
  if choice == 7 then return resurrected[random(8)] end
  if choice == 8 then return in_use[random(6)] end
  if choice <= 10 or depth == 2 then return pick(OTHERS) end
  local list = {}
  for k = 1, random(0, 3) do list[k] = value(depth + 1, numbers) end
  if random(2) == 1 then list[pick(KEYS)] = value(depth + 1, numbers) end
  return list
end

--- Each has a `name`, the function to `call`, and perhaps what makes the object that it belongs to.
local targets = {}
local function add_functions(prefix, functions, make)
  for name, call in pairs(functions) do
    if type(call) == "function" and name ~= "__gc" then
      targets[#targets + 1] = { name = prefix .. name, call = call, make = make }
    end
  end
end
add_functions("xpu.", xpu)
add_functions("xpu.profile:", getmetatable(xpu.profile))
add_functions("xpu.math.", xpu.math)
add_functions("xpu.atomic.", xpu.atomic)
for k, make in ipairs(OBJECTS) do
  local sample, methods = make(), {}
  for _, name in ipairs(METHODS) do methods[name] = select(2, pcall(function() return sample[name] end)) end
  add_functions(("object %02d:"):format(k), methods, make)
  add_functions(("object %02d:"):format(k), debug.getmetatable(sample), make)
end
table.sort(targets, function(a, b) return a.name < b.name end)

local function refill() shared.array, shared.list = xpu.zeros(4), { 1, 2, 3, 4 } end

local MISCHIEF = {
  function() free(in_use[random(6)]) end,
  function() free(shared.array) end,
  function() shared.array, shared.list = nil, nil end,
  function() table.insert(shared.list, 5) end,
  function() xpu.parallel_for(4, store) end,
  function() xpu.parallel_for({ 4, queue = xpu.queue() }, store):wait() end,
  function() collectgarbage() end,
  refill,
}

--- While `meddling`, some finalizer runs at nearly every allocation.
local meddling = false
local meddler = {}
function meddler.__gc()
  setmetatable({}, meddler)
  if meddling and random(4) == 1 then pcall(pick(MISCHIEF)) end
end
setmetatable({}, meddler)

local function call_with_meddling(call, ...)
  collectgarbage("incremental", 4, 400, 30)
  collectgarbage()
  meddling = true
  pcall(call, ...)
  meddling = false
  collectgarbage("incremental", 200, 100, 13)
end

local function misuse(target)
  -- A launch over an extreme range is not wrong, but it never ends.
  local numbers = target.name:find("parallel") and SMALL or EXTREME
  local arguments = { n = random(0, 4) }
  for k = 1, arguments.n do arguments[k] = value(0, numbers) end
  if target.make and random(8) > 1 then arguments[1] = target.make() end
  if numbers == SMALL and random(4) > 1 then
    arguments = { { 4, [pick(KEYS)] = value(1, SMALL) }, pick({ store, add }), n = 2 }
  end
  if random(10) == 1 then free(arguments[random(2)]) end
  in_use[1], in_use[2] = arguments[1], arguments[2]
  if verbose then io.stderr:write(target.name, "\n") end
  local caller = random(40) == 1 and call_with_meddling or pcall
  caller(target.call, table.unpack(arguments, 1, arguments.n))
end

for round = 1, rounds do
  for _, target in ipairs(targets) do
    refill()
    misuse(target)
    -- This finalizer runs after the object's own.
    if random(20) == 1 then
      setmetatable({}, { __gc = function(holder) resurrected[random(8)] = holder[1] end })[1] = pick(OBJECTS)()
    end
  end
  for _, range in ipairs({ 4, { 4, queue = xpu.queue() } }) do
    refill()
    call_with_meddling(xpu.parallel_for, range, store)
  end
  repeat until pcall(xpu.sync)
  refill()
  assert(xpu.parallel_reduce(4, add) == 10, "a wrong sum after round " .. round)
end
print(#targets .. " functions survived")
