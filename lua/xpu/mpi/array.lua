-- Distributed arrays. Each rank stores its rows and their ghosts in one xpu array with global indices, and the
-- core (src/lua/split.h) shows the user the rows alone. This adds what involves other ranks.
local xpu = require("xpu")
local intrinsics = require("xpu.core").intrinsics
local Line = require("xpu.mpi.line")
local Partition = require("xpu.mpi.partition")
local wire = require("xpu.mpi.wire")

local job, split, raise, describe = Line.job, intrinsics.split, intrinsics.operands.raise, intrinsics.operands.describe

---@class xpu.mpi.Layout
---@field partition xpu.mpi.Partition
---@field ghost integer
---@field periodic boolean

---@class xpu.mpi.Storage: xpu.mpi.Layout what a distributed array and the views of its fields share
---@field number integer
---@field held any
---@field members table
---@field transfers? xpu.mpi.Transfer[] that refresh the ghosts

local array, methods = {}, {}

--- By number. The members of an array keep its storage alive.
---@type table<integer, xpu.mpi.Storage>
array.storages = setmetatable({}, { __mode = "v" })
local made = 0

--- The storage of a distributed array, and a plain view of this rank's rows. Nothing for any other value.
---@param value any
---@return xpu.mpi.Storage?, any
function array.open(value)
  local number, rows = split.parts(value)
  return array.storages[number], rows
end

local function expose(storage, held)
  local partition = storage.partition
  local all = xpu.range(partition.first, partition.last)
  return split.make(held, storage.members.rows, all, storage.number, storage.members)
end

--- A new array of zeros. All but the first of `bounds` are used.
---@param layout xpu.mpi.Layout
---@param bounds any[]
---@param element any
---@param device any
---@return any
function array.new(layout, bounds, element, device)
  local partition, ghost, periodic = layout.partition, layout.ghost, layout.periodic
  local rows = xpu.range(partition:held(job.rank, ghost, periodic))
  local held = xpu.zeros({ rows, table.unpack(bounds, 2) }, element, { device = device })
  made = made + 1
  local storage = { partition = partition, ghost = ghost, periodic = periodic, number = made, held = held }
  storage.members = setmetatable({ rows = xpu.range(partition:rows(job.rank)), ghost = ghost, periodic = periodic },
    { __index = methods, storage = storage })
  array.storages[made] = storage
  return expose(storage, held)
end

--- A new array that holds `part`, the rows of this rank.
---@param layout xpu.mpi.Layout
---@param part any
---@param device? any
---@return any
function array.holding(layout, part, device)
  local result = array.new(layout, part.bounds, part.type, device or part.device)
  result:part():copy_from(part)
  return result
end

local OPTIONS = { ghost = "number", periodic = "boolean", like = "userdata", device = false }

--- The layout that a user's options give to these rows.
---@param first integer
---@param count integer
---@param options table
---@return xpu.mpi.Layout
function array.layout(first, count, options)
  for name, value in pairs(options) do
    if OPTIONS[name] == nil then
      raise(("unknown option %s: a distributed array takes ghost, periodic, like and device"):format(describe(name)))
    elseif OPTIONS[name] and type(value) ~= OPTIONS[name] or name == "like" and not array.open(value) then
      raise(("the option '%s' must be a %s, but is %s"):format(name,
        name == "like" and "distributed array" or OPTIONS[name], describe(value)))
    end
  end
  local like = array.open(options.like)
  return {
    partition = Partition.new(first, count, like and like.partition),
    ghost = Line.check_number(options.ghost or 1, "the option 'ghost'", 1 << 31),
    periodic = options.periodic or false,
  }
end

local function check_agreement(name, result, layout)
  local facts = ("%s, ghost = %d, periodic = %s"):format(describe(result), layout.ghost, layout.periodic)
  local own = { facts, layout.partition.key .. wire.label(result.type) }
  local first = Line.collective("the making of an array"):broadcast(own, 0)
  if first[1] ~= own[1] or first[2] ~= own[2] then
    raise(("%s must make the same array on all ranks, but rank 0 has %s, and rank %d %s"):format(name, first[1],
      job.rank, facts))
  end
end

--- Takes the name of the call, a type to use if none is given, and then what xpu.zeros takes.
---@param name string
---@param usual any
---@param ... any
---@return any
function array.zeros(name, usual, ...)
  local arguments, options = table.pack(...), {}
  if arguments.n > 1 and type(arguments[arguments.n]) == "table" then
    options, arguments[arguments.n] = arguments[arguments.n], nil
  end
  local listed = type(arguments[1]) == "table"
  local shape, last = listed and table.move(arguments[1], 1, #arguments[1], 1, {}) or arguments, arguments.n
  while last > 1 and arguments[last] == nil do last = last - 1 end
  local rows = shape[1]
  if type(rows) == "number" and math.tointeger(rows) and rows >= 0 then rows = xpu.range(1, rows) end
  if type(rows) ~= "userdata" or rows.step ~= 1 then
    raise(("the first extent of %s must be a count or a range with step 1, but is %s"):format(name, describe(rows)))
  end
  -- An array without rows checks the other arguments.
  shape[1] = 0
  local model <close> = xpu.zeros(listed and shape or 0, table.unpack(arguments, 2, last))
  local typed = last > (listed and 1 or #model.shape)
  local layout = array.layout(rows.first, #rows, options)
  local result = array.new(layout, model.bounds, typed and model.type or usual, options.device)
  check_agreement(name, result, layout)
  return result
end

--- The transfers that bring an array's ghosts up to date.
---@param storage xpu.mpi.Storage
---@return xpu.mpi.Transfer[]
function array.ghost_transfers(storage)
  if storage.transfers then return storage.transfers end
  local transfers = {}
  local function add(peer, sends, first, count)
    local rows = storage.held:slice(xpu.range(first, first + count - 1))
    transfers[#transfers + 1] = { peer = peer, sends = sends, array = rows }
  end
  for _, run in ipairs(storage.partition:runs(storage.ghost, storage.periodic)) do
    if run.holder == job.rank then add(run.owner, false, run.at, run.count) end
    if run.owner == job.rank then add(run.holder, true, run.row, run.count) end
  end
  storage.transfers = transfers
  return transfers
end

--- This rank's rows of `other`, which must be laid out as `storage` is, if it is distributed at all.
---@param storage xpu.mpi.Storage
---@param other any
---@return any
function array.aligned_part(storage, other)
  local theirs, part = array.open(other)
  if theirs and theirs.partition ~= storage.partition then
    raise(("distributed arrays with the rows %d..%d and %d..%d are not split alike; see the option 'like'"):format(
      storage.partition.first, storage.partition.last, theirs.partition.first, theirs.partition.last))
  end
  return part
end

-- ---- Methods ----

local function open(self)
  local storage, part = array.open(self)
  return storage or raise("expected a distributed array, but got " .. describe(self)), part
end

function methods:part() return (select(2, open(self))) end

function methods:owns(row)
  local first, last = open(self).partition:rows(job.rank)
  return first <= row and row <= last
end

function methods:gather(root)
  root = Line.check_number(root or 0, "the root")
  local storage, part = open(self)
  local line = Line.collective("a:gather", root)
  if job.rank ~= root then
    line:exchange({ { peer = root, sends = true, array = part } })
    return nil
  end
  local whole, transfers = xpu.zeros(self.bounds, self.type, { device = self.device }), {}
  for rank = 0, job.size - 1 do
    local rows = whole:slice(xpu.range(storage.partition:rows(rank)))
    if rank == root then rows:copy_from(part) else transfers[#transfers + 1] = { peer = rank, array = rows } end
  end
  line:exchange(transfers)
  return whole
end

function methods:fill(value)
  self:part():fill(value)
  return self
end

-- The source is distributed too, or is the whole array on every rank.
function methods:copy_from(source, queue)
  if queue then raise("a copy to a distributed array cannot be given a queue; copy to a:part()") end
  local storage, part = open(self)
  local rows = array.aligned_part(storage, source)
  if not rows then
    if type(source) == "table" then source = xpu.array(source, self.type, { device = "cpu" }) end
    if not split.is_array(source) or #source ~= #self then
      raise(("cannot copy %s into %s"):format(describe(source), describe(self)))
    end
    local shift = source.bounds[1].first - storage.partition.first
    rows = source:slice(xpu.range(self.rows.first + shift, self.rows.last + shift))
  end
  part:copy_from(rows)
  return self
end

function methods:clone() return array.holding(open(self)) end

function methods:astype(element)
  local storage, part = open(self)
  local converted <close> = part:astype(element)
  return array.holding(storage, converted)
end

function methods:to(device)
  local storage, part = open(self)
  return xpu.device(device) == self.device and self or array.holding(storage, part, device)
end

function methods:field(name)
  local storage = open(self)
  return expose(storage, select(3, split.parts(self)):field(name))
end

return array
