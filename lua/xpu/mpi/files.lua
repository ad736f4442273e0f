-- Distributed arrays as .npy files of the whole, which no rank ever has to hold. Rank 0 writes the ranks' rows in
-- turn, and each rank reads its own. A failure on one rank is raised on all.
local xpu = require("xpu")
local operands = require("xpu.core").intrinsics.operands
local array = require("xpu.mpi.array")
local Line = require("xpu.mpi.line")
local npy = require("xpu.npy")

local job = Line.job

local files = {}

local function failure_of(ok, message) return not ok and tostring(message) or nil end

local function write_parts(line, path, whole, own)
  local rank, part = 0, nil
  local function next_part()
    if part then part:free() end
    rank = rank + 1
    if rank >= job.size then return nil end
    line:send(rank, true) -- so that parts do not pile up here
    part = line:receive(rank)
    return part
  end
  local failure = failure_of(pcall(npy.save_parts, path, own, whole.shape, next_part))
  for waiting = rank + 1, job.size - 1 do line:send(waiting, false) end
  return failure
end

--- What mpi.save does. Of an array that is not distributed, it saves the one of rank 0.
---@param path string
---@param whole any
function files.save(path, whole)
  local line, storage, own = Line.collective("mpi.save"), array.open(whole)
  local failure
  if job.rank == 0 and storage then
    failure = write_parts(line, path, whole, own)
  elseif job.rank == 0 then
    failure = failure_of(pcall(npy.save, path, whole))
  elseif storage and line:receive(0) then
    line:send(0, own)
  end
  line:share_failure(failure)
end

local function load_into(path, target)
  local partition, own = array.open(target).partition, target.rows
  local part <close> = npy.load_rows(path, target.type, { device = target.device }, function(count)
    if count ~= #target then error(("it has %d rows, but %s was given"):format(count, operands.describe(target)), 0) end
    return xpu.range(own.first - partition.first + 1, own.last - partition.first + 1)
  end)
  target:part():copy_from(part)
  return target
end

local function load(path, element, options)
  if array.open(element) then return load_into(path, element) end
  if type(element) == "table" and options == nil then element, options = nil, element end
  options = options or {}
  local layout
  local part <close> = npy.load_rows(path, element, { device = options.device }, function(count)
    layout = array.layout(1, count, options)
    return xpu.range(layout.partition:rows(job.rank))
  end)
  return array.holding(layout, part)
end

--- What mpi.load does.
---@param ... any
---@return any
function files.load(...)
  local ok, outcome = pcall(load, ...)
  Line.collective("mpi.load"):share_failure(failure_of(ok, outcome))
  return outcome
end

return files
