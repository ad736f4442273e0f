-- Combines the results of interpreted iterations, in their order, as parallel_reduce's options ask.
local core = require("xpu.core")
local types = require("xpu.array.types")

local watch, is_array = core.intrinsics.watch, core.intrinsics.split.is_array
local layout = watch.layout

---@class xpu.Reduction
---@field options table
---@field rank integer
---@field kernel? function
---@field count integer how many results there are
---@field out? any the array of a scan, or a list of them
---@field partial? boolean whether it is one rank's share, which leaves out `init` and `into`
---@field totals any[]
---@field places integer[][] the indices that minloc and maxloc have found
local Reduction = {}
Reduction.__index = Reduction

local function multiply(a, b) return a * b end
local function below(total, value) return total == total and (value < total or value ~= value) end
local function above(total, value) return total == total and (value > total or value ~= value) end

local OPERATIONS = {
  sum = { takes = "number", identity = 0, combine = function(a, b) return a + b end },
  prod = { takes = "number", identity = 1, combine = multiply },
  min = { takes = "number", identity = math.huge, combine = function(a, b) return below(a, b) and b or a end },
  max = { takes = "number", identity = -math.huge, combine = function(a, b) return above(a, b) and b or a end },
  ["and"] = { takes = "boolean", identity = true, combine = function(a, b) return a and b end },
  ["or"] = { takes = "boolean", identity = false, combine = function(a, b) return a or b end },
  minloc = { takes = "number", identity = math.huge, improves = below },
  maxloc = { takes = "number", identity = -math.huge, improves = above },
}

local function is_callable(value) return type(value) == "function" or (debug.getmetatable(value) or {}).__call end

local function is_list(op) return type(op) == "table" and not is_callable(op) end

local function is_composite(value) return type(value) == "table" or layout(value) ~= nil end

local function keys_of(composite)
  local keys = layout(composite)
  if keys then return keys end
  keys = {}
  for key in next, composite do keys[#keys + 1] = key end
  return keys
end

-- Totals of structs are kept in plain tables, so that narrow fields add in 64 bits; this holds their types.
local struct_types = setmetatable({}, { __mode = "k" })

local function struct_type(value) return struct_types[value] or select(2, layout(value)) end

-- A new table of `f(key, position)` for each key of `model`, which will become a value like `model`.
local function map_fields(model, f)
  local result = {}
  for position, key in ipairs(keys_of(model)) do result[key] = f(key, position) end
  struct_types[result] = struct_type(model)
  return setmetatable(result, type(model) == "table" and getmetatable(model) or nil)
end

-- A copy that shares nothing with `value`, with each struct as a struct.
local function finished(value)
  if not is_composite(value) then return value end
  local fields = map_fields(value, function(key) return finished(value[key]) end)
  return struct_types[fields] and struct_types[fields](fields) or fields
end

local function is_complex(value) return tostring((struct_type(value))) == "c128" end

local OWN = { prod = "__mul", min = "__lt", max = "__lt" }

-- The metamethod that gives op a meaning of its own for this table or struct.
local function own_operator(value, metamethod)
  local struct = struct_type(value)
  local metatable = struct and watch.methods(struct)[1] or type(value) == "table" and debug.getmetatable(value)
  return metatable and rawget(metatable, metamethod)
end

-- Dual and complex numbers are multiplied and ordered as numbers, where all else goes field by field.
local function has_own_meaning(name, value)
  return OWN[name] and own_operator(value, "__number") and own_operator(value, OWN[name])
end

local function fold_whole(name, total, value)
  if total == nil then return value end
  if name == "prod" then return total * value end
  if own_operator(value, "__le") and not (total <= total and value <= value) then -- one stands for NaN
    return total <= total and value or total
  end
  return (name == "min" and value < total or name == "max" and total < value) and value or total
end

local function fold(name, total, value)
  local operation = OPERATIONS[name]
  if is_complex(value) and name ~= "sum" and name ~= "prod" then
    error(('op "%s" needs a real number; give a function as op to combine such results'):format(name), 0)
  elseif name == "prod" and is_complex(value) or has_own_meaning(name, value) then
    return fold_whole(name, finished(total), finished(value))
  elseif is_composite(value) and not operation.improves then
    return map_fields(value, function(key)
      if is_composite(total) then return fold(name, total[key], value[key]) end
      return fold(name, total, value[key])
    end)
  elseif type(value) ~= operation.takes then
    error(('op "%s" combines %ss, but the kernel returned a %s'):format(name, operation.takes, type(value)), 0)
  elseif total == nil or operation.improves then
    return value
  end
  return operation.combine(total, value)
end

-- Moves past one of the bytecode's numbers, whose last byte has the top bit set.
local function after_number(code, at) return select(2, code:find("[\x80-\xff]", at)) + 1 end

-- The most values that a `return` of the function lists, which is all there is to go by if none is reached.
local function listed_results(f)
  if type(f) ~= "function" or debug.getinfo(f, "S").what == "C" then return 1 end
  local RETURN, HEADER <const> = 70, 32
  local code, most = string.dump(f, true), 1
  local at, length = after_number(code, after_number(code, after_number(code, HEADER + 1))) + 3, 0
  for k = at, after_number(code, at) - 1 do length = length << 7 | code:byte(k) & 0x7f end
  at = after_number(code, at)
  for k = 0, length - 1 do
    local instruction = string.unpack("I4", code, at + 4 * k)
    if instruction & 0x7f == RETURN then most = math.max(most, (instruction >> 16 & 0xff) - 1) end
  end
  return most
end

---@return xpu.Reduction
function Reduction.new(options, rank, f, out)
  local self = setmetatable({ options = options, rank = rank, kernel = f, out = out }, Reduction)
  self.totals, self.places = {}, {}
  if is_list(options.op) then self.count = #options.op end
  return self
end

function Reduction:op(position)
  local op = self.options.op or "sum"
  op = is_list(op) and op[position] or op
  if not OPERATIONS[op] and not is_callable(op) then error(("unknown op '%s'"):format(op), 0) end
  return op
end

-- With several results, a table lists an init for each.
function Reduction:init(position)
  local init = self.options.init
  if type(init) == "table" and (self.count > 1 or is_list(self.options.op)) then init = init[position] end
  if init == nil and not OPERATIONS[self:op(position)] then
    error("a function as op needs `init`, the value to start from", 0)
  end
  return finished(init)
end

function Reduction:combine(position, value, indices)
  local op, total = self:op(position), self.totals[position]
  if total == nil and not self.partial then total = self:init(position) end
  if not OPERATIONS[op] then
    value = finished(value)
    if total == nil then total = value else total = op(total, value) end
  elseif not OPERATIONS[op].improves then
    total = fold(op, total, value)
  elseif fold(op, total, value) and (total == nil or OPERATIONS[op].improves(total, value)) then
    total, self.places[position] = value, table.move(indices, 1, self.rank, 1, {})
  end
  self.totals[position] = total
end

-- The greatest or least integer that an array of that type holds.
local function extreme(is_greatest, element)
  local kind = types.kinds[element]
  if not kind or element == "i64" then return is_greatest and math.maxinteger or math.mininteger end
  return is_greatest and (1 << kind.digits) - 1 or kind.signed and -(1 << kind.digits) or 0
end

-- A value like `model`, of the type `element`, with `start` in every field. An integer's extremes stand for the
-- infinities. If it `is_flat`, its fields will be stored one by one, all as that type.
local function spread(start, model, op, element, is_flat)
  if is_composite(start) or model == nil or type(start) ~= "number" then return start end
  if is_complex(model) then return struct_type(model)(start) end
  if has_own_meaning(op, model) then
    error(('op "%s" needs `init` here: there is no value yet, and these have an operator of their own'):format(op), 0)
  end
  if is_array(model) then
    local row, items = model:slice(), {}
    for k = 1, #row do items[k] = finished(spread(start, row[k], op, element)) end
    return items
  elseif is_composite(model) then
    local fields = map_fields(model, function(key, position)
      return spread(start, model[key], op, is_flat and element or watch.member_type(model, position), is_flat)
    end)
    if is_flat then struct_types[fields] = nil end
    return fields
  end
  local kind = types.kinds[element]
  if kind and kind.level ~= types.INTEGER or not kind and math.type(model) == "float" then return start * 1.0 end
  return math.abs(start) == math.huge and extreme(start > 0, element) or start
end

-- What stands for result `position` while it has no value. The other arguments are the last of `spread`.
function Reduction:start(position, model, ...)
  local op = self:op(position)
  local operation = OPERATIONS[op] or {}
  if self.partial then -- another rank may have a value, which this must then leave as it is
    local ok, identity = pcall(spread, operation.identity, model, op, ...)
    if ok and model ~= nil and not operation.improves then return identity end
    return nil
  end
  ---@type any
  local start = self:init(position)
  if start == nil and (model ~= nil or not operation.improves) then start = operation.identity end
  return spread(start, model, op, ...)
end

-- The results so far, with their number. For one that has no value, `model(k)` gives the last arguments of `start`.
function Reduction:so_far(totals, places, model)
  local results, n, known = {}, 0, self.count
  self.count = known or listed_results(self.kernel)
  for position = 1, self.count do
    local operation, total = OPERATIONS[self:op(position)] or {}, totals[position]
    if total == nil then total = self:start(position, model(n + 1)) end
    results[n + 1], n = finished(total), n + 1
    if operation.improves then
      table.move(places[position] or {}, 1, self.rank, n + 1, results)
      n = n + self.rank
    end
  end
  self.count = known
  return results, n
end

function Reduction:store_prefix(indices, totals, places)
  local arrays, last = type(self.out) == "table" and self.out or { self.out }, indices[self.rank]
  if #arrays < (self.count or 1) then
    error(("the scan has %d results, so `out` must be a list of as many arrays"):format(self.count), 0)
  end
  local rows = table.move(arrays, 1, #arrays, 1, {})
  for k in ipairs(rows) do
    for axis = 1, self.rank - 1 do rows[k] = rows[k][indices[axis]] end
  end
  local results, n = self:so_far(totals, places, function(k)
    if rows[k] then return rows[k][last], rows[k].type end
  end)
  for k = 1, math.min(n, #rows) do rows[k][last] = results[k] == nil and 0 or results[k] end
end

--- Adds what the iteration at `indices` returned, leaving out each nil. A scan then stores the total so far.
function Reduction:add(indices, ...)
  local totals, places = self.totals, self.places
  if self.options.exclusive then
    self.totals = table.move(totals, 1, self.count or 0, 1, {})
    self.places = table.move(places, 1, self.count or 0, 1, {})
  end
  for position = select("#", ...), 1, -1 do
    local value = select(position, ...)
    if value ~= nil then
      if is_list(self.options.op) and position > self.count then
        error(("the kernel returns %d values, but `op` lists %d"):format(position, self.count), 0)
      end
      self.count = math.max(self.count or 0, position)
      self:combine(position, value, indices)
    end
  end
  if self.out then self:store_prefix(indices, totals, places) end
end

local function takes_numbers(into) return #into.shape == 1 and (#into == 0 or not is_composite(into:slice()[1])) end

-- An array of numbers takes the fields of tables and structs one after another.
local function store(into, results, count)
  local slots, stored, is_flat = into:slice(), 0, takes_numbers(into)
  local function put(value)
    if is_flat and is_composite(value) then
      for _, key in ipairs(keys_of(value)) do put(value[key]) end
      return
    end
    stored = stored + 1
    if stored > #into then error(("`into` has only %d elements, too few for the results"):format(#into), 0) end
    slots[stored] = value
  end
  for k = 1, count do put(results[k] == nil and 0 or results[k]) end
  return into
end

-- Only the compiler can tell what results with no value are like, and how many there are. Of a kernel that it
-- refuses, they pass as plain numbers.
function Reduction:ask_compiler(...)
  local range = { op = self.options.op, init = self.options.init }
  for axis = 1, self.rank do range[axis] = 1 end
  local models = table.pack(pcall(core.result_models, range, self.kernel, ...))
  if not models[1] then return {} end
  local improves = (OPERATIONS[range.op] or {}).improves
  if not self.count and models.n > 1 then self.count = (models.n - 1) // (improves and 1 + self.rank or 1) end
  return table.move(models, 2, models.n, 1, {})
end

--- What parallel_reduce returns. It takes the kernel's extra arguments.
function Reduction:results(...)
  local into, models = not self.partial and self.options.into, nil
  for position = 1, self.count or 1 do
    local op = into and self.options.init == nil and self:op(position)
    if (op == "min" or op == "max") and rawequal(self.totals[position], extreme(op == "min")) then
      self.totals[position] = nil -- as from ranks that had no value
    end
    if self.totals[position] == nil then models = models or self:ask_compiler(...) end
  end
  local results, n = self:so_far(self.totals, self.places, function(k)
    local model = models and models[k]
    if not into then return model end
    if takes_numbers(into) then return model or 0, into.type, true end
    return into:slice()[k], into.type
  end)
  if into then return store(into, results, n) end
  return table.unpack(results, 1, n)
end

--- Whether two results, or lists of results, hold the same values.
function Reduction.alike(a, b)
  if not (is_composite(a) and is_composite(b)) then return a == b or a ~= a and b ~= b end
  for _, key in ipairs(keys_of(a)) do
    if not Reduction.alike(a[key], b[key]) then return false end
  end
  return true
end

Reduction.copy = finished

return Reduction
