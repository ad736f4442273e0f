-- The Mandelbrot set and its area: lua5.4 mandelbrot.lua [pixels a side [picture.png]]
local xpu = require("xpu")

local n, limit = tonumber(arg[1]) or 1024, 500
local pixel = 2.5 / n
local shade = xpu.zeros(n, n)

local function escape_time(c)
  local z = xpu.complex(0, 0)
  for step = 1, limit do
    z = z * z + c
    if z.re ^ 2 + z.im ^ 2 > 4 then return step end
  end
end

local area = xpu.parallel_reduce(shade.shape, function(i, j)
  local steps = escape_time(xpu.complex((j - 0.5) * pixel - 2, (i - 0.5) * pixel - 1.25))
  if not steps then return pixel ^ 2 end
  shade[i][j] = math.log(steps)
end)

assert(math.abs(area - 1.5066) < 0.05, "the area is not near 1.5066")
xpu.image(shade, { title = ("Area %.4f"):format(area), file = arg[2] })
