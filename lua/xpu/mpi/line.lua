-- A line carries the messages of one call between ranks. A collective call's has a tag made from its name and its
-- turn, so ranks that fall out of step never take each other's messages: they wait, and that is reported.
local xpu = require("xpu")
local intrinsics = require("xpu.core").intrinsics
local wire = require("xpu.mpi.wire")

if not package.preload["xpu.mpi.core"] and not package.searchpath("xpu.mpi.core", package.cpath) then
  error("xpu was built without MPI. Install one with its compiler mpicc (on Debian or Ubuntu: apt-get install "
    .. "libopenmpi-dev), then build or install xpu again", 0)
end
local job = require("xpu.mpi.core")

local bytes_of, raise, describe = intrinsics.split.bytes, intrinsics.operands.raise, intrinsics.operands.describe

--- As many as every MPI has.
local TAGS <const> = 32768
local ON_HOST = { device = "cpu" }

---@class xpu.mpi.Transfer
---@field peer integer
---@field sends? boolean
---@field text? string
---@field array? any
---@field staging? any a packed copy on the host, for an array that is not
---@field address? lightuserdata
---@field freed? lightuserdata
---@field size? integer

---@class xpu.mpi.Line
---@field what string the call, as the user knows it
---@field tag integer
---@field mark integer what sets a collective call's tags apart from those of others at the same turn
---@field users? boolean whether it is for the user's own messages
local Line = { job = job }
Line.__index = Line

local turn = 0

--- The line for the next collective call. Ranks must also agree on `detail`.
---@param what string
---@param detail? integer
---@return xpu.mpi.Line
function Line.collective(what, detail) return Line.recurring(what, detail):take_turn() end

--- The same for a call that is made again and again, each time after `take_turn`.
---@param what string
---@param detail? integer
---@return xpu.mpi.Line
function Line.recurring(what, detail)
  return setmetatable({ what = what, mark = #what * 257 + what:byte(-1) + (detail or 0) * 61, tag = 0 }, Line)
end

---@return xpu.mpi.Line
function Line:take_turn()
  turn = turn + 1
  self.tag = (turn * 8191 + self.mark) % TAGS
  return self
end

--- Returns `value` as an integer from 0 up to `limit`, or else raises an error about it.
---@param value any
---@param name string
---@param limit? integer the number of ranks, by default
---@return integer
function Line.check_number(value, name, limit)
  local number = type(value) == "number" and math.tointeger(value)
  limit = limit or job.size
  if number and number >= 0 and number < limit then return number end
  return raise(("%s must be a whole number from 0 to %d, but is %s"):format(name, limit - 1, describe(value)))
end

--- The line for `send` and `receive`.
---@param what string
---@param tag? integer
---@return xpu.mpi.Line
function Line.direct(what, tag)
  return setmetatable({ what = what, tag = Line.check_number(tag or 0, "a tag", TAGS), users = true }, Line)
end

local function stage(transfer)
  local array = transfer.array
  transfer.address, transfer.size, transfer.freed = bytes_of(array)
  if transfer.address then return end
  transfer.staging = xpu.zeros(array.shape, array.type, ON_HOST)
  if transfer.sends then transfer.staging:copy_from(array) end
  transfer.address, transfer.size, transfer.freed = bytes_of(transfer.staging)
end

local function unstage(transfer)
  local staging <close> = transfer.staging
  transfer.staging = nil
  if not transfer.sends then transfer.array:copy_from(staging) end
end

--- Carries out all transfers at once. With `posting`, they are sends of copies, and it does not wait for them.
---@param transfers xpu.mpi.Transfer[]
---@param posting? boolean
function Line:exchange(transfers, posting)
  for k = 1, #transfers do
    if transfers[k].array then stage(transfers[k]) end
  end
  local carry_out = posting and job.post or job.exchange
  carry_out(self.what, self.users, self.tag, job.route(transfers))
  for k = 1, #transfers do
    if transfers[k].staging then unstage(transfers[k]) end
  end
end

--- A function that carries out these transfers of arrays as the next collective call. Where they lie packed in the
--- host's memory it reads them only once, and its caller must see to it that they are not in use.
---@param transfers xpu.mpi.Transfer[]
---@return function
function Line:exchanger(transfers)
  for _, transfer in ipairs(transfers) do
    transfer.address, transfer.size, transfer.freed = bytes_of(transfer.array)
    if not transfer.address then return function() self:take_turn():exchange(transfers) end end
  end
  local what, route, exchange = self.what, job.route(transfers), job.exchange
  return function() exchange(what, false, self:take_turn().tag, route) end
end

local function add_arrays(transfers, arrays, peer, sends)
  for k = 1, #arrays do transfers[#transfers + 1] = { peer = peer, sends = sends, array = arrays[k] } end
  return transfers
end

---@param peer integer
---@param value any
function Line:send(peer, value)
  local text, arrays = wire.encode(value)
  self:exchange(add_arrays({ { peer = peer, sends = true, text = text } }, arrays, peer, true), self.users)
end

--- The next value from `peer`, or from anyone, and its sender. The other arguments are those of `wire.decode`.
---@param peer? integer
---@param model? any
---@param fills? boolean
---@return any, integer
function Line:receive(peer, model, fills)
  local text, sender = job.take(self.what, self.users, self.tag, peer)
  local value, arrays = wire.decode(text, model, fills)
  if arrays[1] then self:exchange(add_arrays({}, arrays, sender, false)) end
  return value, sender
end

--- Gives every rank the value of `root`, along a binomial tree.
---@param value any on other ranks, the model
---@param root integer
---@param fills? boolean
---@return any
function Line:broadcast(value, root, fills)
  local place, span = (job.rank - root) % job.size, 1
  while span < job.size and place & span == 0 do span = span * 2 end
  if place > 0 then value = self:receive((job.rank - span) % job.size, value, fills) end
  while span > 1 do
    span = span // 2
    if place + span < job.size then self:send((job.rank + span) % job.size, value) end
  end
  return value
end

--- Gives every rank the very same result of merging all values, in the order of the ranks.
---@param value any
---@param merge fun(earlier: any, later: any): any
---@param model? any
---@return any
function Line:combine(value, merge, model)
  local span = 1
  while span < job.size and job.rank & span == 0 do
    if job.rank + span < job.size then value = merge(value, (self:receive(job.rank + span, model))) end
    span = span * 2
  end
  if job.rank == 0 then return self:broadcast(value, 0) end
  self:send(job.rank - span, value)
  return self:broadcast(model, 0)
end

--- Raises the first rank's failure, if any has one, on all ranks.
---@param failure? string
function Line:share_failure(failure)
  failure = self:combine(failure, function(earlier, later) return earlier or later end)
  if failure then error(failure, 0) end
end

return Line
