-- xpu.image: a matrix as a heat map, with its first row at the top.
local core = require("xpu.core")
local gnuplot = require("xpu.gnuplot")

-- From dark blue through green to yellow, so that brightness rises with the value.
local PALETTE = { { 60, 10, 90 }, { 55, 85, 140 }, { 35, 145, 140 }, { 100, 200, 95 }, { 250, 230, 40 } }
local SHADES = " .:-=+*#%@"

local function finite_range(rows, options)
  local low, high = math.huge, -math.huge
  for _, row in ipairs(rows) do
    for _, value in ipairs(row) do
      if math.abs(value) < math.huge then low, high = math.min(low, value), math.max(high, value) end
    end
  end
  low, high = options.low or (low <= high and low or 0), options.high or (low <= high and high or 1)
  if low == high then high = low + math.max(1, math.abs(low)) end
  if low < high then return low, high end
  return core.intrinsics.operands.raise("the option 'low' must be below 'high'")
end

local function colour(fraction)
  local position = fraction * (#PALETTE - 1)
  local k = math.min(math.floor(position), #PALETTE - 2)
  local from, to, parts = PALETTE[k + 1], PALETTE[k + 2], {}
  for c = 1, 3 do parts[c] = math.floor(from[c] + (position - k) * (to[c] - from[c])) end
  return table.concat(parts, ";")
end

-- gnuplot's text terminal cannot shade, so this draws the cells itself: two to a character, where there is colour.
local function show(rows, low, high, options)
  local scale = math.min((options.width or 78) / #rows[1], 2 * (options.height or 22) / #rows)
  local columns, lines = math.max(1, math.floor(scale * #rows[1])), math.max(1, math.floor(scale * #rows / 2))
  local function fraction(line, column)
    local value = rows[math.ceil(line / lines * #rows)][math.ceil((column - 0.5) / columns * #rows[1])]
    return value == value and math.max(0, math.min(1, (value - low) / (high - low))) or 0
  end
  local coloured = core.intrinsics.terminal.size(io.stdout)
  if options.title then print((options.title:gsub("%c", " "))) end
  for line = 1, lines do
    local cells = {}
    for column = 1, columns do
      local shade = 1 + math.floor(fraction(line - 0.5, column) * (#SHADES - 1) + 0.5)
      cells[column] = not coloured and SHADES:sub(shade, shade) or ("\27[38;2;%sm\27[48;2;%sm\u{2580}"):format(
        colour(fraction(line - 0.75, column)), colour(fraction(line - 0.25, column)))
    end
    print(table.concat(cells) .. (coloured and "\27[0m" or ""))
  end
  print(("%d x %d, from %.4g (%s) to %.4g (%s)"):format(#rows, #rows[1], low, coloured and "dark" or "blank", high,
    coloured and "bright" or "@"))
end

-- Lua reads this form back whatever the locale, and so does gnuplot.
local function number(x) return (("%.17g"):format(x):gsub(",", ".")) end

local function save(rows, low, high, options, top, left)
  local script <close> = gnuplot.script(options)
  local packed, stops = {}, {}
  for k, row in ipairs(rows) do
    for column, value in ipairs(row) do row[column] = string.pack("d", value) end
    packed[k] = table.concat(row)
  end
  for k, rgb in ipairs(PALETTE) do stops[k] = ("%d '#%02x%02x%02x'"):format(k, table.unpack(rgb)) end
  script:add("set palette defined (%s)", table.concat(stops, ", "))
  script:add("set cbrange [%s:%s]", number(low), number(high))
  script:add("set xrange [%d - 0.5:%d - 0.5]", left, left + #rows[1])
  script:add("set yrange [%d - 0.5:%d - 0.5]; set tics out", top + #rows, top)
  if #rows < 4 * #rows[1] and #rows[1] < 4 * #rows then script:add("set size ratio -1") end
  script:add("plot '%s' binary array=(%d,%d) origin=(%d,%d) format='%%double' with image %s notitle",
    script:file(table.concat(packed)), #rows[1], #rows, left, top, math.min(#rows, #rows[1]) == 1 and "pixels" or "")
  script:draw(options)
end

---@param matrix any
---@param options? string|table
local function image(matrix, options)
  options = gnuplot.options(options, { low = "number", high = "number" })
  local rows = gnuplot.numbers(matrix, 2, "an image"):totable()
  local low, high = finite_range(rows, options)
  if not options.file then return show(rows, low, high, options) end
  local bounds = type(matrix) == "userdata" and matrix.bounds or { { first = 1 }, { first = 1 } }
  return save(rows, low, high, options, bounds[1].first, bounds[2].first)
end

return { image = image }
