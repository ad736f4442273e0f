-- Runs gnuplot for xpu.plot and xpu.image. The user's words reach it only as quoted text in a script, and numbers
-- as binary files. gnuplot never learns the name of the picture's file, and the shell sees only temporary names.
local xpu = require("xpu")
local core = require("xpu.core")

local gnuplot = {}

local fail, write = core.intrinsics.operands.raise, core.intrinsics.write_file

local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

--- A string literal in which every character that could mean something to gnuplot is an escape.
---@param text any
---@return string
function gnuplot.quote(text)
  local plain = tostring(text):gsub("[\0-\9\11-\31]", " ")
  if not utf8.len(plain) then fail(("a picture's text must be UTF-8, but is %q"):format(plain)) end
  return '"' .. plain:gsub("[^A-Za-z ]", function(byte) return ("\\%03o"):format(byte:byte()) end) .. '"'
end

--- The options of a picture: a file's name, or a table with the common keys and those in `extra`.
---@param given string|table|nil
---@param extra table<string, string> the Lua type of each
---@return table
function gnuplot.options(given, extra)
  if type(given) ~= "table" then given = { file = given } end
  local common = { file = "string", title = "string", xlabel = "string", ylabel = "string", width = "number",
    height = "number" }
  for key, value in pairs(given) do
    local expected = common[key] or extra[key]
    if not expected then fail(("unknown option '%s'"):format(key)) end
    if type(value) ~= expected then fail(("the option '%s' must be a %s, but is %s"):format(key, expected, value)) end
  end
  for _, key in ipairs({ "width", "height" }) do
    local size = given[key] or 20
    if size % 1 ~= 0 or size < 8 or size > 10000 then
      fail(("the %s must be a whole number from 8 to 10000"):format(key))
    end
  end
  return given
end

--- An array or nested lists as doubles on the CPU, from index 1.
---@param values any
---@param rank integer
---@param what string
---@return any
function gnuplot.numbers(values, rank, what)
  local array = type(values) == "table" and xpu.array(values, { device = "cpu" }) or values
  if getmetatable(array) ~= "xpu.array" or #array.shape ~= rank or array.size == 0 then
    fail(("%s must be an array or a list of numbers with %d dimension%s, and not empty"):format(
      what, rank, rank == 1 and "" or "s"))
  end
  array = array:to("cpu"):clone():reshape(array.shape)
  if array.type ~= "bool" then return array:astype("f64") end
  return xpu.map(function(flag) return flag and 1.0 or 0.0 end, array)
end

---@class xpu.Script
---@field [integer] string its lines
---@field files string[] to remove afterwards
local Script = {}
Script.__index = Script

function Script:__close()
  for _, path in ipairs(self.files) do os.remove(path) end
end

--- The name of a new temporary file with these contents.
---@param bytes string
---@return string
function Script:file(bytes)
  local path = os.tmpname()
  self.files[#self.files + 1] = path
  write(path, bytes)
  return path
end

---@param format string
---@param ... any
function Script:add(format, ...) self[#self + 1] = format:format(...) end

--- Draws, into the file that the options name or else on standard output.
---@param options table
function Script:draw(options)
  local picture, messages = self:file(""), self:file("")
  local _, _, status = os.execute(("gnuplot -d %s >%s 2>%s </dev/null"):format(
    self:file(table.concat(self, "\n") .. "\n"), picture, messages))
  if status == 127 then fail("pictures need gnuplot; on Debian or Ubuntu: sudo apt-get install gnuplot-nox") end
  if status ~= 0 then fail("gnuplot failed: " .. (read(messages):match("line %d+: ([^\n]*)%s*$") or read(messages))) end
  if options.file then return write(options.file, read(picture)) end
  io.write((read(picture):gsub("\f", ""):gsub(" +\n", "\n")))
end

local TERMINALS = { png = "pngcairo", svg = "svg background 'white'" }

--- A script that has chosen the terminal and set the titles.
---@param options table
---@return xpu.Script
function gnuplot.script(options)
  local script = setmetatable({ "set encoding utf8", files = {} }, Script)
  if options.file then
    local terminal = TERMINALS[(options.file:match("%.(%w+)$") or ""):lower()]
    if not terminal then fail(("a picture's file must end in .png or .svg, but is '%s'"):format(options.file)) end
    script:add("set terminal %s noenhanced size %d,%d", terminal, options.width or 800, options.height or 560)
  else
    script:add("set terminal dumb noenhanced size %d,%d %s", options.width or 79, options.height or 24,
      core.intrinsics.terminal.size(io.stdout) and "ansi" or "mono")
  end
  for _, label in ipairs({ "title", "xlabel", "ylabel" }) do
    if options[label] then script:add("set %s %s", label, gnuplot.quote(options[label])) end
  end
  return script
end

return gnuplot
