-- Times what a script does between launches. Each line has the work, a tab, and the least CPU seconds of one.
local started = os.clock()
local xpu = require("xpu")
print('`require("xpu")`', os.clock() - started)

xpu.use("cpu")
local COUNT, ROUNDS = 100000, 5

local function time(name, work)
  local best = math.huge
  for _ = 1, ROUNDS do
    local before = os.clock()
    work()
    best = math.min(best, os.clock() - before)
  end
  print(name, best / COUNT)
end

local function time_each(name, work)
  time(name, function()
    for i = 1, COUNT do work(i) end
  end)
end

local vector, matrix = xpu.zeros(COUNT), xpu.zeros(COUNT, 2)
local points, list = xpu.zeros(COUNT, xpu.struct({ { x = "f64" }, { y = "f64" } })), vector:totable()
local range = xpu.range(2, 9)

time_each("read `a[i]`", function(i) return vector[i] end)
time_each("write `a[i]`", function(i) vector[i] = i end)
time_each("read `a[i][j]`", function(i) return matrix[i][2] end)
time_each("write `a[i].x`", function(i) points[i].x = i end)
time_each("`a:slice(range)`", function() return vector:slice(range) end)
time_each("`xpu.zeros(100)`", function() return xpu.zeros(100) end)
time("`xpu.array(list)`, for each element", function() xpu.array(list) end)
time("`a:totable()`, for each element", function() vector:totable() end)
