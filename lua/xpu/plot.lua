-- xpu.plot: lines, in the terminal or in a file.
local fail = require("xpu.core").intrinsics.operands.raise
local gnuplot = require("xpu.gnuplot")

local function is_data(value) return type(value) == "userdata" or type(value) == "table" and value[1] ~= nil end

-- One series, a list of them, or the rows of a matrix.
local function to_series(values)
  local several = type(values) == "table" and is_data(values[1])
    or getmetatable(values) == "xpu.array" and #values.shape == 2 and #values > 0
  if not several then return { gnuplot.numbers(values, 1, "what is plotted") } end
  local series = {}
  for k, line in pairs(values) do
    series[type(values) == "table" and k or #series + 1] = gnuplot.numbers(line, 1, "each line")
  end
  return series
end

local function points(x, y, first)
  if x and #x ~= #y then fail(("x has %d values, but y has %d"):format(#x, #y)) end
  local packed = {}
  for k = 1, #y do
    packed[k] = string.pack("dd", x and x[k] or first + k - 1, math.abs(y[k]) < math.huge and y[k] or 0 / 0)
  end
  return table.concat(packed)
end

---@param x any
---@param y any
---@param options? string|table
local function plot(x, y, options)
  if type(y) == "function" or is_data(options) then
    fail("xpu.plot takes x, y and options; for a function give xpu.map(f, x), and for several lines { y1, y2 }")
  end
  if not is_data(y) and options == nil then x, y, options = nil, x, y end
  local first = getmetatable(y) == "xpu.array" and y.bounds[#y.shape].first or 1
  options = gnuplot.options(options, { labels = "table", logx = "boolean", logy = "boolean" })
  x = x and gnuplot.numbers(x, 1, "x")
  local script <close> = gnuplot.script(options)
  if options.logx then script:add("set logscale x") end
  if options.logy then script:add("set logscale y") end
  script:add("set autoscale xfix")
  if options.file then script:add("set grid") end
  local lines = {}
  for k, series in ipairs(to_series(y)) do
    local label = options.labels and options.labels[k]
    lines[k] = ("'%s' binary format='%%2double' using 1:2 with %s linewidth 2 %s"):format(
      script:file(points(x, series, first)), #series > 1 and "lines" or "points",
      label and "title " .. gnuplot.quote(label) or "notitle")
  end
  script:add("plot %s", table.concat(lines, ", "))
  script:draw(options)
end

return { plot = plot }
