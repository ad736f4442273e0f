-- Many processes. Loading this joins the job, or starts one of a single rank, and gives the rank its device and
-- its share of the cores. docs/mpi.md has the rules.
local xpu = require("xpu")
local intrinsics = require("xpu.core").intrinsics
local Line = require("xpu.mpi.line")
local array = require("xpu.mpi.array")
local files = require("xpu.mpi.files")
local launch = require("xpu.mpi.launch")
local reduce = require("xpu.mpi.reduce")

local job, split, operands = Line.job, intrinsics.split, intrinsics.operands

-- The ranks of a node take its GPUs in turn, unless the user has named one.
local function choose_device()
  local backend = xpu.device().backend
  if backend == "cpu" or backend == "lua" or xpu.device() ~= xpu.device(backend) then return end
  if (os.getenv("XPU_DEVICE") or ""):find(":") then return end
  local count = 1
  while count <= job.node_rank and pcall(xpu.device, ("%s:%d"):format(backend, count)) do count = count + 1 end
  xpu.use(("%s:%d"):format(backend, job.node_rank % count))
end

split.join(job.rank, job.threads)
choose_device()

local mpi = {
  rank = job.rank,
  size = job.size,
  allreduce = reduce.all,
  load = files.load,
  parallel_for = launch.parallel_for,
  parallel_reduce = launch.parallel_reduce,
  parallel_teams = launch.parallel_teams,
  save = files.save,
}

--- Returns when every rank has called it, and has finished its queued and GPU work.
function mpi.barrier()
  xpu.sync()
  Line.collective("mpi.barrier"):share_failure(nil)
end

--- The value of `root`, on every rank. An array that fits it is filled.
---@param value any
---@param root? integer 0 by default
---@return any
function mpi.broadcast(value, root)
  root = Line.check_number(root or 0, "the root")
  return Line.collective("mpi.broadcast", root):broadcast(value, root, true)
end

--- On `root`, the list of all ranks' values, or the whole of a distributed array. Elsewhere nil.
---@param value any
---@param root? integer 0 by default
---@return any
function mpi.gather(value, root)
  if array.open(value) then return value:gather(root) end
  root = Line.check_number(root or 0, "the root")
  local line, values = Line.collective("mpi.gather", root), {}
  if job.rank ~= root then
    line:send(root, value)
    return nil
  end
  for rank = 0, job.size - 1 do
    if rank == root then values[rank + 1] = value else values[rank + 1] = line:receive(rank, value) end
  end
  return values
end

--- Sends a copy of the value, and does not wait for it to be received.
---@param value any
---@param to integer
---@param tag? integer 0 by default
function mpi.send(value, to, tag) Line.direct("mpi.send", tag):send(Line.check_number(to, "the receiver"), value) end

--- `receive([array,] [from [, tag]])`: the next value from that rank or from any, and its sender.
---@param ... any
---@return any, integer
function mpi.receive(...)
  local into = split.is_array((...)) and ... or nil
  local from, tag = select(into and 2 or 1, ...)
  if into then operands.measure("mpi.receive", into) end
  from = from and Line.check_number(from, "the sender")
  local value, sender = Line.direct("mpi.receive", tag):receive(from, into, true)
  if into and not rawequal(value, into) then
    operands.raise(("mpi.receive got %s from rank %d, which does not fit %s"):format(operands.describe(value), sender,
      operands.describe(into)))
  end
  return value, sender
end

--- As xpu.zeros, with the first axis split over the ranks. The options are ghost, periodic, like and device.
---@param ... any
---@return any
function mpi.zeros(...) return (array.zeros("mpi.zeros", "f64", ...)) end

--- As xpu.ones, distributed.
---@param ... any
---@return any
function mpi.ones(...)
  local result = array.zeros("mpi.ones", "f64", ...)
  return result:fill(result.type == "bool" or 1)
end

--- As xpu.full, distributed.
---@param value any
---@param ... any
---@return any
function mpi.full(value, ...)
  local model <close> = xpu.full(type(value) == "table" and 0 or value, 0)
  return array.zeros("mpi.full", model.type, ...):fill(value)
end

--- As xpu.vegas, with the samples spread over the ranks. All get the same result.
---@param f function
---@param limits number[][]
---@param options? table
---@return table
function mpi.vegas(f, limits, options)
  if options ~= nil and type(options) ~= "table" then return (xpu.vegas(f, limits, options)) end
  local shared = { group = mpi }
  for name, value in pairs(options or {}) do shared[name] = value end
  return (xpu.vegas(f, limits, shared))
end

return mpi --[[@as xpu.mpi]]
