-- xpu.progress: a bar with the time left, on standard error and only if that is a terminal.
local intrinsics = require("xpu.core").intrinsics

local WIDTH <const>, INTERVAL <const> = 30, 0.1
-- Work that ends sooner than this shows no bar.
local DELAY <const> = 0.5

---@class xpu.Progress
---@field private label string
---@field private started number
---@field private due number when to draw next
---@field private drawn boolean
---@field private turn integer of the `for` loop that it drives
local Progress = {}
Progress.__index = Progress

local function duration(seconds)
  seconds = math.floor(math.min(seconds, 1e9) + 0.5)
  if seconds < 3600 then return ("%d:%02d"):format(seconds // 60, seconds % 60) end
  return ("%d:%02d:%02d"):format(seconds // 3600, seconds // 60 % 60, seconds % 60)
end

--- Says how much is done, and optionally that the total has changed.
---@param done number
---@param total? number
function Progress:set(done, total)
  self.done, self.total = done, total or self.total
  if self.due == math.huge or intrinsics.now() < self.due then return end
  local now, fraction = intrinsics.now(), self.total > 0 and math.max(0, math.min(1, done / self.total)) or 1
  local filled = math.floor(fraction * WIDTH)
  io.stderr:write(("\r%s[%s%s] %3d%%  %s left\27[K"):format(self.label, ("#"):rep(filled), ("."):rep(WIDTH - filled),
    math.floor(100 * fraction), fraction > 0 and duration((now - self.started) * (1 / fraction - 1)) or "?"))
  self.due, self.drawn = now + INTERVAL, true
end

function Progress:__tostring() return ("xpu.progress: %s%s of %s"):format(self.label, self.done, self.total) end

--- Takes the bar off the screen.
function Progress:close()
  if self.drawn then io.stderr:write("\r\27[K") end
  self.due, self.drawn = math.huge, false
end

Progress.__close = Progress.close

---@return integer?
function Progress:__call()
  self:set(self.turn)
  self.turn = self.turn + 1
  if self.turn <= self.total then return self.turn end
  self:close()
  return nil
end

--- A bar. In `for i in xpu.progress(n) do` it counts from 1 to n, and goes away however the loop ends.
---@param total number
---@param label? string
---@return xpu.Progress, nil, nil, xpu.Progress
local function progress(total, label)
  if type(total) ~= "number" or total ~= total or total < 0 then
    intrinsics.operands.raise(("the total of a progress bar must be 0 or more, but is %s"):format(total))
  end
  local now = intrinsics.now()
  local bar = setmetatable({
    total = total, done = 0, turn = 0, label = label and tostring(label):gsub("%c", " ") .. " " or "",
    started = now, due = intrinsics.terminal.size(io.stderr) and now + DELAY or math.huge, drawn = false,
  }, Progress)
  return bar, nil, nil, bar
end

return { progress = progress }
