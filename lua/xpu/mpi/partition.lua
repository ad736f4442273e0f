-- Which rank owns which rows. Rank r has those from cuts[r] up to cuts[r + 1], which may be none.
-- Equal partitions are one object.
local job = require("xpu.mpi.line").job

---@class xpu.mpi.Run ghost rows in a row, all copies of one rank's
---@field holder integer the rank that has the ghosts
---@field at integer the index of the first there
---@field owner integer
---@field row integer its index at the owner
---@field count integer

---@class xpu.mpi.Partition
---@field cuts table<integer, integer>
---@field first integer
---@field last integer
---@field key string
local Partition = {}
Partition.__index = Partition

local known = setmetatable({}, { __mode = "v" })

--- `count` things in parts that differ by 1 at most: how many come before the part of `rank`.
---@param count integer
---@param rank integer
---@return integer
function Partition.before(count, rank) return count // job.size * rank + math.min(rank, count % job.size) end

--- Even parts, or those of `like` with the ends moved.
---@param first integer
---@param count integer
---@param like? xpu.mpi.Partition
---@return xpu.mpi.Partition
function Partition.new(first, count, like)
  local cuts = { [0] = first, [job.size] = first + count }
  for rank = 1, job.size - 1 do
    local cut = like and like.cuts[rank] or first + Partition.before(count, rank)
    cuts[rank] = like and cut > like.last and first + count or math.max(first, math.min(cut, first + count))
  end
  local key = table.concat(cuts, " ", 0, job.size)
  local self = known[key] or { cuts = cuts, first = first, last = first + count - 1, key = key }
  known[key] = self
  return setmetatable(self, Partition)
end

--- The first and the last row of a rank.
---@param rank integer
---@return integer, integer
function Partition:rows(rank) return self.cuts[rank], self.cuts[rank + 1] - 1 end

--- The same with its ghosts. A rank without rows runs no iteration, and needs none.
---@param rank integer
---@param ghost integer
---@param periodic boolean
---@return integer, integer
function Partition:held(rank, ghost, periodic)
  local first, last = self:rows(rank)
  if first > last then return first, last end
  if periodic then return first - ghost, last + ghost end
  return math.max(first - ghost, self.first), math.min(last + ghost, self.last)
end

function Partition:owner(row)
  local low, high = 0, job.size - 1
  while low < high do
    local middle = (low + high) // 2
    if row < self.cuts[middle + 1] then high = middle else low = middle + 1 end
  end
  return low
end

--- The runs that this rank holds or owns, in an order that all ranks agree on.
---@param ghost integer
---@param periodic boolean
---@return xpu.mpi.Run[]
function Partition:runs(ghost, periodic)
  local runs = {}
  local function cover(holder, at, last)
    while at <= last do
      local row = (at - self.first) % (self.last - self.first + 1) + self.first
      local owner = self:owner(row)
      local count = math.min(last - at + 1, self.cuts[owner + 1] - row)
      if holder == job.rank or owner == job.rank then
        runs[#runs + 1] = { holder = holder, at = at, owner = owner, row = row, count = count }
      end
      at = at + count
    end
  end
  for holder = 0, job.size - 1 do
    local first, last = self:rows(holder)
    local lowest, highest = self:held(holder, ghost, periodic)
    cover(holder, lowest, first - 1)
    cover(holder, last + 1, highest)
  end
  return runs
end

--- How many indices of an axis come before this rank's, and how many are this rank's. Those beyond the rows go to
--- the ranks at the ends, so that each index runs once.
---@param first integer
---@param step integer
---@param count integer
---@return integer, integer
function Partition:share(first, step, count)
  local low, high = self:rows(job.rank)
  local last = first + (count - 1) * step
  if low > high then return 0, 0 end
  if low == self.first then low = math.min(low, first, last) end
  if high == self.last then high = math.max(high, first, last) end
  if step < 0 then low, high = high, low end
  local from, to = math.max(-((first - low) // step), 0), math.min((high - first) // step, count - 1)
  if from > to then return 0, 0 end
  return from, to - from + 1
end

return Partition
