-- Many processes
-- See mpi.md.

---@meta _

--- `local mpi = require("xpu.mpi")` joins the MPI job, or starts one of a single rank. All ranks must make the same
--- calls in the same order, apart from `send` and `receive`.
---@class xpu.mpi
---@field rank integer # This process, from 0.
---@field size integer # The number of processes.
local mpi = {}

--- As `xpu.zeros`, with the first axis split over the ranks. Indices are global.
---@param ... xpu.Extent|xpu.Extent[]|xpu.ElementType|xpu.DistributedOptions
---@return xpu.DistributedArray
function mpi.zeros(...) end

--- As `xpu.ones`, distributed.
---@param ... xpu.Extent|xpu.Extent[]|xpu.ElementType|xpu.DistributedOptions
---@return xpu.DistributedArray
function mpi.ones(...) end

--- As `xpu.full`, distributed.
---@param value any
---@param ... xpu.Extent|xpu.Extent[]|xpu.ElementType|xpu.DistributedOptions
---@return xpu.DistributedArray
function mpi.full(value, ...) end

--- As `xpu.parallel_for`, over global indices. Each rank runs the rows that it owns, after any stale ghost rows have
--- been refreshed.
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions
---@param f function
---@param ... any
function mpi.parallel_for(range, f, ...) end

--- As `xpu.parallel_reduce`, over global indices. Every rank gets the results.
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions
---@param f function
---@param ... any
---@return any ...
function mpi.parallel_reduce(range, f, ...) end

--- As `xpu.parallel_teams`, over global indices.
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions
---@param f fun(team: xpu.Team, ...: any)
---@param ... any
function mpi.parallel_teams(range, f, ...) end

--- Returns when every rank has called it, and has finished its work.
function mpi.barrier() end

--- Combines the values of all ranks, and gives each the result. Arrays combine element by element.
---@param value any
---@param op? string|function # As for `xpu.parallel_reduce`.
---@return any ...
function mpi.allreduce(value, op) end

--- The value of one rank, on every rank. An array that fits it is filled.
---@param value any
---@param root? integer # 0 by default.
---@return any
function mpi.broadcast(value, root) end

--- On one rank, the list of all ranks' values, or the whole of a distributed array. The others get `nil`.
---@param value any
---@param root? integer # 0 by default.
---@return any
function mpi.gather(value, root) end

--- Sends a copy of a value, and does not wait for it to be received.
---@param value any
---@param to integer
---@param tag? integer # 0 by default.
function mpi.send(value, to, tag) end

--- Waits for the next value that was sent to this rank.
---@param ... xpu.Array|integer # Each optional: an array to fill, the sender, and the tag.
---@return any # The value.
---@return integer # Its sender.
function mpi.receive(...) end

--- Writes the whole of a distributed array as one `.npy` file.
---@param path string
---@param a xpu.Array
function mpi.save(path, a) end

--- Reads a `.npy` file into a distributed array, on any number of ranks.
---@param path string
---@param ... xpu.ElementType|xpu.DistributedOptions # Optionally a type to convert to, and then options.
---@return xpu.DistributedArray
function mpi.load(path, ...) end

--- As `xpu.vegas`, with the samples spread over the ranks. All get the same result.
---@param f any
---@param region number[][]
---@param options? xpu.VegasOptions
---@return xpu.VegasResult
function mpi.vegas(f, region, options) end

--- How a distributed array is laid out.
---@class xpu.DistributedOptions
---@field ghost? integer # Rows on each side that a rank may read from its neighbours. 1 by default.
---@field periodic? boolean # Whether the ghost rows wrap round.
---@field like? xpu.DistributedArray # An array whose split of the rows to follow.
---@field device? xpu.Device|string # By default the default device.

--- An array of which each rank holds some rows. Its shape and indices are those of the whole.
---@class xpu.DistributedArray : xpu.Array
---@field rows xpu.Range # Those that this rank owns.
---@field part fun(self: xpu.DistributedArray): xpu.Array # A plain view of this rank's rows.
---@field owns fun(self: xpu.DistributedArray, row: integer): boolean # Whether this rank owns the row.
---@field gather fun(self: xpu.DistributedArray, root?: integer): xpu.Array? # The whole array, on `root` or rank 0.
