-- What surrounds a grid kernel: a setting, which fixes its types and layouts, and launches with extents and data of
-- their own. An array's layout and values depend on its name and the seeds alone, so they survive shrinking.
local xpu = require("xpu")
local language = require("tests.fuzz.grid.language")

local launches = {}

local LIMITS = {
  u8 = { 0, 255 }, i8 = { -128, 127 }, u16 = { 0, 65535 }, i16 = { -32768, 32767 }, u32 = { 0, (1 << 32) - 1 },
  i32 = { -(1 << 31), (1 << 31) - 1 }, i64 = { -(1 << 62), (1 << 62) - 1 },
}
local WHOLE = { "u8", "u8", "i8", "u16", "i16", "u32", "i32", "i32", "i64" }
local EXTENTS = { 1, 2, 3, 3, 4, 5, 7, 8, 13, 16, 17, 31, 32, 37, 64, 67, 101, 128, 131, 256, 257, 331 }
local ODD_FLOATS = { 0 / 0, math.huge, -math.huge, -0.0, 0.0, 0x1p-140, 0x1p127, 0.5, 0x1.99999ap-4 }
local MOST_ITERATIONS, MOST_ELEMENTS = 6000, 20000

--- By shape, the names of the arrays and what they hold. Those that kernels write come after the bar.
local ARRAYS = {
  grid = "a:int b:int x:float y:float m:bool list:place z:complex cells:cell | "
    .. "p:out q:out u:float v:float f:bool w:complex moved:cell",
  record = "xs:float ia:int | us:float vs:float ip:out", turned = "xt:float at:int | ut:float",
  rows = "xl:float yl:float al:int | ul:float pl:out", columns = "xc:float | uc:float", long = "long:float |",
  flat = "flat:float | flat_out:float", fine = "fine:float | fine_out:float", starts = "starts:start |",
  line = "line:int weights:float | sums:count seen:bool", side = "side:int heights:float | totals:total",
  entries = "columns:place values:float |", bins = "| bins:count peaks:i64",
}
--- The inputs that may share memory with an output.
local PARTNERS = { x = "u", y = "v", a = "p", xs = "us", ia = "ip", xl = "ul", al = "pl", fine = "fine_out" }
local arrays = {}
for shape, text in pairs(ARRAYS) do
  for at, name, role in text:gmatch("()([%w_]+):(%w+)") do
    arrays[name] = { shape = shape, role = role, is_output = at > text:find("|") }
  end
end

local function pick(list) return list[math.random(#list)] end
local function one_in(n) return math.random(n) == 1 end

local function reversed(list)
  local result = {}
  for k, element in ipairs(list) do result[#list + 1 - k] = element end
  return result
end

--- Rounds to single precision.
function launches.single(x) return (string.unpack("f", string.pack("f", x))) end

--- Draws what stays the same in all launches of a kernel.
function launches.setting(seed)
  math.randomseed(seed)
  local form = language.forms[seed % #language.forms + 1]
  local rank = math.max(pick({ 1, 1, 2, 2, 2, 3 }), form.rank or 1)
  local setting = {
    seed = seed, form = form, axes = { table.unpack({ "k", "j", "i" }, 4 - rank) }, margins = {}, steps = {}, keys = {},
    low = pick({ 1, 1, 1, 1, 1, 0, -1, -40, 1000 }), int = pick(form.ints or WHOLE), mixes = one_in(3),
    float = form.float or pick({ "f64", "f32" }), has_views = one_in(3), has_structs = one_in(2),
    is_single = one_in(5), sharing = one_in(5) and not form.independent and pick({ "in place", "interleaved" }),
    op = form.reduces and pick({ "sum", "sum", "min", "max", "minloc", "maxloc", "and", "or", "last" }),
  }
  setting.short_axes = not form.extents and (form.rank or one_in(2)) and math.min(math.random(2), rank - 1) or 0
  setting.scans = setting.op == "last" and one_in(2)
  setting.out = one_in(3) and pick(WHOLE) or setting.int
  setting.least, setting.most = table.unpack(LIMITS[setting.out])
  for k, axis in ipairs(setting.axes) do
    local is_channel = rank - k < setting.short_axes and not one_in(3)
    setting.margins[axis] = not is_channel and (form.at and not one_in(3) or one_in(6)) and pick({ 1, 3 }) or 0
    setting.steps[axis] = one_in(8) and not setting.scans and pick({ 2, 2, 3, -1, -2 }) or 1
  end
  for k = 1, pick(form.widths or { 2, 2, 3, 3, 4, 5, 8 }) do setting.keys[k] = setting.has_structs and "f" .. k or k end
  setting.is_tall = not one_in(4)
  return setting
end

local Steps = {}
function Steps:__tostring()
  local words = {}
  for k, step in ipairs(self) do words[k] = ("{ %d, weight = %s }"):format(step[1], step.weight) end
  return ("{ %s }"):format(table.concat(words, ", "))
end

-- What special code takes as constants, and the counts of the short axes. Odd launches all have the same.
local function small_numbers(setting, number)
  math.randomseed(setting.seed, number % 2 == 1 and 0 or -number)
  local steps = setmetatable({}, Steps)
  for k = 1, math.random(5) do steps[k] = { pick({ -1, -1, 0, 1, 1, 2, -3 }), weight = k * 0.5 } end
  return { two = pick({ 1, 2, 2, 3 }), few = pick({ 0, 1, 2, 3, 3, 4, 5, 9 }), steps = steps },
    { pick({ 1, 2, 2, 3, 3, 4, 4, 5, 7 }), math.random(3) }
end

--- Draws launch `number`: the upper bounds `ni`, `nj` and `nk`, the other numbers that kernels see, and the `range`.
function launches.draw(setting, number, has_long_rows)
  local numbers, short = small_numbers(setting, number)
  math.randomseed(setting.seed, number)
  local launch = { number = number, data = pick({ "small", "small", "spiked", "wide" }), range = {}, bounds = {} }
  numbers.big = pick({ 5, 200, 70000, -3, 1 << 40 })
  numbers.scale = pick({ 0.5, -3 / 8, setting.is_single and 3.0 or 0.1 })
  numbers.bit, numbers.length = 1 << math.random(0, 5), has_long_rows and pick(EXTENTS) + 2 or 3
  local is_tall = number == 1 and setting.is_tall -- as special code needs
  if is_tall then numbers.length = math.min(numbers.length, numbers.few + 3) end
  local rank, short_axes = #setting.axes, number % 4 > 0 and numbers.length < 20 and setting.short_axes or 0
  local choices = setting.form.extents or EXTENTS
  local sizes = setting.form.sizes or { 0, math.min(MOST_ITERATIONS, math.max(MOST_ELEMENTS // numbers.length, 400)) }
  local extents, size
  repeat
    extents, size = {}, 1
    for k, axis in ipairs(setting.axes) do
      extents[k] = (rank - k < short_axes and short[rank - k + 1] or pick(choices)) + 2 * setting.margins[axis]
      if rank == 1 and one_in(3) then extents[k] = extents[k] + math.random(3000) end
      size = size * extents[k]
    end
  until size >= sizes[1] and size <= sizes[2]
  if is_tall then
    local rows = math.max(extents[1], math.min(400 + extents[1], MOST_ITERATIONS * extents[1] // size))
    extents[1], size = rows, size // extents[1] * rows
  end
  for k, axis in ipairs(setting.axes) do
    local low, high, step = setting.low, setting.low + extents[k] - 1, setting.steps[axis]
    local first, last = low + setting.margins[axis], high - setting.margins[axis]
    numbers["n" .. axis], launch.bounds[k] = high, { low, high }
    launch.range[k] = step > 0 and xpu.range(first, last, step) or xpu.range(last, first, step)
  end
  launch.numbers, launch.size = numbers, size
  return launch
end

local function bounds_of(shape, setting, launch)
  local grid, rank, length = launch.bounds, #launch.bounds, { 1, launch.numbers.length }
  local line = grid[rank]
  local function grid_with(at, bounds)
    local list = { table.unpack(grid) }
    list[at] = bounds
    return list
  end
  return ({
    grid = grid, turned = reversed(grid), line = { line }, side = { grid[rank - 1] or line },
    record = setting.has_structs and grid or grid_with(rank + 1, { 1, #setting.keys }), long = { length },
    rows = grid_with(rank + 1, length), columns = { length, table.unpack(grid) }, bins = { { 1, 11 } },
    fine = grid_with(rank, { 2 * line[1] - 1, 2 * line[2] }), starts = { { line[1], line[2] + 1 } },
    entries = { { 1, 5 * (line[2] - line[1] + 1) } }, flat = { { 1, launch.size } },
  })[shape]
end

local Cell = xpu.struct({ { mass = "f32" }, { id = "i32" }, { tags = { "i32", 2 } } })
local structs = {}

local function struct_of(type, keys)
  local name, fields = ("%s %s"):format(type, table.concat(keys)), {}
  for k, key in ipairs(keys) do fields[k] = { [key] = type } end
  structs[name] = structs[name] or xpu.struct(fields)
  return structs[name]
end

local function type_of(role, setting)
  local mixed = setting.mixes and one_in(2)
  return ({
    int = mixed and pick(WHOLE) or setting.int, float = mixed and pick({ "f32", "f64" }) or setting.float,
    out = setting.out, place = pick({ "i32", "i64", "i16" }), start = pick({ "i32", "i64", "u32" }), cell = Cell,
    complex = setting.float == "f32" and "c64" or "c128", count = pick({ "i64", "i32" }), total = "f64",
  })[role] or role
end

-- A function that draws the k-th element. Only in "spiked" launches do lists lead outside their arrays.
local function elements(role, type, setting, launch, count)
  local function rarely() return launch.data == "spiked" and one_in(count // 2 + 1) end
  local function float()
    if launch.data ~= "small" and one_in(40) then return pick(ODD_FLOATS) end
    local value = math.random() * 16 - 8
    return setting.is_single and launches.single(value) or value
  end
  local function whole()
    local least, most = table.unpack(LIMITS[type])
    if launch.data == "wide" then return one_in(8) and pick({ least, most }) or math.random(least, most) end
    return rarely() and pick({ least, most }) or math.random(0, 5)
  end
  return ({
    float = float, int = whole, out = whole, bool = function() return one_in(2) end,
    complex = function() return xpu.complex(float(), float()) end,
    cell = function(k) return { mass = float(), id = k * 7919, tags = { k % 256 - 128, k % 1000 } } end,
    place = function() return rarely() and setting.low - 1 or math.random(setting.low, launch.numbers.ni) end,
    start = function(k) return rarely() and 5 * count or math.max(5 * k - math.random(4, 12), 1) end,
  })[role] or function() return 0 end
end

-- How a view lies in its array. Each takes the view's bounds, and gives the array's and a function that takes the view.
local function sliced(step, margin)
  return function(bounds)
    local whole, ranges = {}, {}
    for k, axis in ipairs(bounds) do
      local by = k == #bounds and step or 1
      local last = margin + (axis[2] - 1) * math.abs(by) + 1
      whole[k] = { 1, last + margin }
      ranges[k] = by > 0 and xpu.range(margin + 1, last, by) or xpu.range(last, margin + 1, by)
    end
    return whole, function(array) return array:slice(table.unpack(ranges)) end
  end
end
local LAYOUTS = { inset = sliced(1, 1), stepped = sliced(2, 0), sparse = sliced(3, 2), reversed = sliced(-1, 0) }

function LAYOUTS.plain(bounds)
  return bounds, function(array) return array end
end

function LAYOUTS.transposed(bounds)
  return reversed(bounds), function(array) return array:transpose() end
end

-- Two views whose rows alternate, or their elements if they have one dimension.
function LAYOUTS.interleaved(bounds)
  local whole, order, at = { table.unpack(bounds) }, {}, math.max(#bounds, 2)
  table.insert(whole, at, { 1, 2 })
  for k = 1, #whole do table.insert(order, k == at and 1 or k, k) end
  return whole, function(array, is_owner) return array:transpose(table.unpack(order))[is_owner and 1 or 2] end
end

--- The name of the array whose memory a kernel's array of that name uses; nothing if it has no such array.
function launches.owner(name, setting)
  return setting.sharing and PARTNERS[name] or arrays[name] and name
end

--- Makes an array on the "lua" device. Its `view(copy, is_owner)` is what a kernel sees of a copy of the `whole`.
function launches.array(name, setting, launch)
  local array, own_seed = arrays[name], setting.seed << 32 | tonumber(name:gsub("_", ""), 36) % 1000003
  math.randomseed(own_seed)
  local type, layout = type_of(array.role, setting), "plain"
  if setting.sharing == "interleaved" and array.is_output then
    layout = "interleaved"
  elseif setting.has_views and one_in(4) then
    layout = "transposed"
  elseif setting.has_views and setting.low == 1 and one_in(2) then -- slices start at 1
    layout = pick({ "inset", "inset", "stepped", "sparse", "reversed" })
  end
  local bounds, view = LAYOUTS[layout](bounds_of(array.shape, setting, launch))
  local ranges, count, values = {}, 1, {}
  for k, axis in ipairs(bounds) do ranges[k], count = xpu.range(axis[1], axis[2]), count * (axis[2] - axis[1] + 1) end

  math.randomseed(own_seed, launch.number)
  local element = elements(array.role, type, setting, launch, count)
  local keys = array.shape == "record" and setting.has_structs and setting.keys
  for k = 1, count do
    values[k] = keys and {} or element(k)
    for _, key in ipairs(keys or {}) do values[k][key] = element(k) end
  end
  return {
    whole = xpu.array(values, keys and struct_of(type, keys) or type, { device = "lua" }):reshape(ranges), view = view,
    is_output = array.is_output, description = ("%s: %s %s"):format(name, layout, type == Cell and "cells" or type),
  }
end

return launches
