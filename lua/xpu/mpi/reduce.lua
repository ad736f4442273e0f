-- Combines one partial result of each rank, by the rules of parallel_reduce. Arrays combine element by element.
local xpu = require("xpu")
local intrinsics = require("xpu.core").intrinsics
local Line = require("xpu.mpi.line")
local Reduction = require("xpu.interpreter.reduction")

local operands, is_array = intrinsics.operands, intrinsics.split.is_array

local reduce = {}

local ELEMENTWISE = {
  sum = function(a, b) return a + b end,
  prod = function(a, b) return a * b end,
  min = function(a, b) return (b < a or b ~= b) and b or a end,
  max = function(a, b) return (b > a or b ~= b) and b or a end,
  ["and"] = function(a, b) return a and b end,
  ["or"] = function(a, b) return a or b end,
}

--- A partial result is a list of its totals, their places for minloc and maxloc, and how many there are. The usual
--- case, one number that needs nothing but its operator, goes as it is.
local TOTALS <const>, PLACES <const>, COUNT <const> = 1, 2, 3

local function fold(options, rank, partial, earlier, later)
  local reduction = Reduction.new(options, rank)
  reduction.partial, reduction.count = partial, math.max(earlier[COUNT], later and later[COUNT] or 0)
  for position = 1, reduction.count do
    for _, part in ipairs({ earlier, later }) do
      local total = part[TOTALS][position]
      if total ~= nil then reduction:combine(position, total, part[PLACES][position]) end
      if math.type(total) == "float" and math.type(reduction.totals[position]) == "integer" then
        reduction.totals[position] = reduction.totals[position] + 0.0
      end
    end
  end
  return reduction
end

local function locates(op) return op == "minloc" or op == "maxloc" end

local function operator_on_numbers(options)
  local op = options.op or "sum"
  return op ~= "and" and op ~= "or" and options.init == nil and not options.into and ELEMENTWISE[op]
end

local function as_list(partial) return type(partial) == "number" and { { partial }, {}, 1 } or partial end

-- The partial result of what a launch returned, and a model of those of other ranks.
local function listed(options, rank, ...)
  local rules, returned, totals, places, count, at = Reduction.new(options, rank), { ... }, {}, {}, 0, 1
  while at <= select("#", ...) do
    count = count + 1
    totals[count], at = returned[at], at + 1
    if locates(rules:op(count)) then places[count], at = table.move(returned, at, at + rank - 1, 1, {}), at + rank end
  end
  local models = totals
  if options.init ~= nil and next(totals) == nil then
    models, rules.count = {}, count
    for position = 1, count do models[position] = rules:init(position) end
  end
  return { totals, places, count }, { models }
end

--- Takes what this rank's share of a reduction returned, and returns what the whole one would.
---@param line xpu.mpi.Line
---@param options table of the launch
---@param rank integer of its range
---@param reversed boolean whether later ranks ran earlier iterations
---@param ... any
---@return any ...
function reduce.results(line, options, rank, reversed, ...)
  local operator, own, model = operator_on_numbers(options), (...), nil
  if not (operator and type(own) == "number" and select("#", ...) == 1) then own, model = listed(options, rank, ...) end
  local whole = line:combine(own, function(earlier, later)
    if reversed then earlier, later = later, earlier end
    local alike = math.type(earlier) and math.type(earlier) == math.type(later)
    if operator and alike then return operator(earlier, later) end
    local merged = fold(options, rank, true, as_list(earlier), as_list(later))
    return { Reduction.copy(merged.totals), merged.places, merged.count }
  end, model)
  if type(whole) == "number" then return whole end
  return fold(options, rank, false, whole):results()
end

-- ---- allreduce ----

local function merge_arrays(op, earlier, later)
  local fields = ELEMENTWISE[op] and intrinsics.fields(later.type)
  for _, field in ipairs(fields or {}) do merge_arrays(op, earlier:field(field.name), later:field(field.name)) end
  if not fields then xpu.map(ELEMENTWISE[op] or op, earlier, later, { into = later }) end
  return later
end

local function allreduce_array(line, array, op)
  if locates(op) then operands.raise(("mpi.allreduce cannot combine arrays by '%s'"):format(op)) end
  operands.measure("mpi.allreduce", array)
  if Line.job.size == 1 then return array:clone() end
  return line:combine(array, function(earlier, later)
    if not (is_array(later) and later.type == earlier.type and operands.same_shape(earlier, later)) then
      operands.raise(("mpi.allreduce got %s on one rank and %s on another"):format(operands.describe(earlier),
        operands.describe(later)))
    end
    return merge_arrays(op, earlier, later)
  end, array)
end

--- What mpi.allreduce does. A rank whose value is nil is left out.
---@param value any
---@param op? string|function
---@return any ...
function reduce.all(value, op)
  op = op or "sum"
  if not (ELEMENTWISE[op] or locates(op) or type(op) == "function") then
    operands.raise(('unknown op %s: use "sum", "prod", "min", "max", "minloc", "maxloc", "and", "or" or a function')
      :format(operands.describe(op)))
  end
  local line = Line.collective("mpi.allreduce")
  if is_array(value) then return allreduce_array(line, value, op) end
  if type(op) == "function" then
    return line:combine(value, function(earlier, later)
      if earlier == nil then return later elseif later == nil then return earlier end
      return op(earlier, later)
    end, value)
  end
  local options = { op = op }
  if not (type(value) == "number" and operator_on_numbers(options)) then
    local ok, cause = pcall(fold, options, 1, true, { { value }, { {} }, 1 })
    if not ok then operands.raise("mpi.allreduce: " .. tostring(cause):gsub("the kernel returned", "got")) end
  end
  if locates(op) then return reduce.results(line, options, 1, false, value, Line.job.rank) end
  return reduce.results(line, options, 1, false, value)
end

return reduce
