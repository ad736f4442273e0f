-- Four queues each fill a quarter of an array while the script goes on. A fifth waits for them and copies it home.
local xpu = require("xpu")

local n = math.tointeger(tonumber(arg[1]) or 4e6)
local squares, on_host = xpu.zeros(4 * n, "i64"), xpu.zeros(4 * n, "i64", { device = "cpu" })
local collector = xpu.queue()

for quarter = 0, 3 do
  local offset = quarter * n
  local part = squares:slice(xpu.range(offset + 1, offset + n))
  local filled = xpu.parallel_for({ n, queue = xpu.queue() }, function(i) part[i] = (offset + i) * (offset + i) end)
  collector:wait_for(filled)
end

local copied = on_host:copy_from(squares, collector)
print("Issued. Done already:", copied:done())
copied:wait()

assert(xpu.parallel_reduce({ #on_host, op = "and" }, function(i) return on_host[i] == i * i end), "a square is wrong")
print(("The last of %d squares is %d."):format(#on_host, on_host[#on_host]))
