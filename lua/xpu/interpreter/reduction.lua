-- Combines the results of interpreted iterations, in their order, as parallel_reduce's options ask.
local layout = require("xpu.core").intrinsics.watch.layout

---@class xpu.Reduction
---@field options table
---@field rank integer
---@field kernel function
---@field count integer how many results there are
---@field totals any[]
---@field places integer[][] the indices that minloc and maxloc have found
local Reduction = {}
Reduction.__index = Reduction

local function below(total, value) return total == total and (value < total or value ~= value) end
local function above(total, value) return total == total and (value > total or value ~= value) end

local OPERATIONS = {
  sum = { takes = "number", identity = 0, combine = function(a, b) return a + b end },
  prod = { takes = "number", identity = 1, combine = function(a, b) return a * b end },
  min = { takes = "number", identity = math.huge, combine = function(a, b) return below(a, b) and b or a end },
  max = { takes = "number", identity = -math.huge, combine = function(a, b) return above(a, b) and b or a end },
  ["and"] = { takes = "boolean", identity = true, combine = function(a, b) return a and b end },
  ["or"] = { takes = "boolean", identity = false, combine = function(a, b) return a or b end },
  minloc = { takes = "number", improves = below },
  maxloc = { takes = "number", improves = above },
}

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

-- A new table of `f(key)` for each key of `model`, which will become a value like `model`.
local function map_fields(model, f)
  local result = {}
  for _, key in ipairs(keys_of(model)) do result[key] = f(key) end
  struct_types[result] = struct_types[model] or select(2, layout(model))
  return setmetatable(result, type(model) == "table" and getmetatable(model) or nil)
end

-- A copy that shares nothing with `value`, with each struct as a struct.
local function finished(value)
  if not is_composite(value) then return value end
  local fields = map_fields(value, function(key) return finished(value[key]) end)
  return struct_types[fields] and struct_types[fields](fields) or fields
end

local function is_complex(value) return tostring((select(2, layout(value)))) == "c128" end

local function fold(name, total, value)
  local operation = OPERATIONS[name]
  if is_complex(value) and (name == "sum" or name == "prod") then
    return total == nil and value or operation.combine(total, value)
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
function Reduction.new(options, rank, f)
  local self = setmetatable({ options = options, rank = rank, kernel = f, totals = {}, places = {} }, Reduction)
  if type(options.op) == "table" then self.count = #options.op end
  return self
end

function Reduction:op(position)
  local op = self.options.op or "sum"
  op = type(op) == "table" and op[position] or op
  if type(op) ~= "function" and not OPERATIONS[op] then error(("unknown op '%s'"):format(op), 0) end
  return op
end

-- With several results, a plain list holds an init for each.
function Reduction:init(position)
  local init = self.options.init
  local listed = type(init) == "table" and not getmetatable(init)
    and (self.count > 1 or type(self.options.op) == "table")
  if listed then init = init[position] end
  if init == nil and type(self:op(position)) == "function" then error("an op that is a function needs an init", 0) end
  return finished(init)
end

--- Adds what the iteration at `indices` returned.
function Reduction:add(indices, ...)
  local count = select("#", ...)
  if count == 0 or count == 1 and ... == nil then return end
  self.count = self.count or count
  if count ~= self.count then
    error(("the kernel returned %d results where %d are combined"):format(count, self.count), 0)
  end
  for position = 1, count do
    local op, total, value = self:op(position), self.totals[position], (select(position, ...))
    if total == nil then total = self:init(position) end
    if type(op) == "function" then
      total = op(total, finished(value))
    elseif not OPERATIONS[op].improves then
      total = fold(op, total, value)
    elseif fold(op, total, value) and (total == nil or OPERATIONS[op].improves(total, value)) then
      total, self.places[position] = value, table.move(indices, 1, self.rank, 1, {})
    end
    self.totals[position] = total
  end
end

--- What parallel_reduce returns.
function Reduction:results()
  self.count = self.count or listed_results(self.kernel)
  local results, n = {}, 0
  for position = 1, self.count do
    local operation, total = OPERATIONS[self:op(position)] or {}, self.totals[position]
    if total == nil then total = self:init(position) end
    if total == nil then total = operation.identity end
    results[n + 1], n = finished(total), n + 1
    if operation.improves then
      table.move(self.places[position] or {}, 1, self.rank, n + 1, results)
      n = n + self.rank
    end
  end
  local into = self.options.into
  if not into then return table.unpack(results, 1, n) end
  if into.size < n then error(("'into' has room for %d of the %d results"):format(into.size, n), 0) end
  local slots = into:slice()
  for k = 1, n do slots[k] = results[k] end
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
