-- xpu.native: a hand-written GPU kernel, with a source for each back end that it supports. This file checks
-- the description and each launch's options; src/lua/native.c checks the arguments and launches.
local core = require("xpu.core")

local LANGUAGES = { cuda = true, hip = true }
local OPTIONS = { grid = true, block = true, shared = true, queue = true, device = true }
local LARGEST = 0x7fffffff

-- Drivers find a kernel by its plain name. Giving a declaration C linkage twice does no harm.
local function with_c_linkage(source, name)
  return (source:gsub("__global__[^{;]*", function(declaration)
    return declaration:find("%f[%w_]" .. name .. "%s*%(") and 'extern "C" ' .. declaration
  end))
end

-- The levels of these errors point at the line that launched.
local function check_count(value, what, least)
  local count = type(value) == "number" and math.tointeger(value)
  if count and count >= least and count <= LARGEST then return count end
  error(("%s must be a whole number from %d to %d, but is %s"):format(what, least, LARGEST, value), 4)
end

local function read_geometry(options)
  local geometry = {}
  for _, name in ipairs({ "grid", "block" }) do
    local extents = type(options[name]) == "table" and options[name] or { options[name] }
    if #extents < 1 or #extents > 3 then
      error(("the option '%s' must be a number or a list of one to three"):format(name), 3)
    end
    for axis = 1, 3 do
      local what, least = ("an extent of '%s'"):format(name), name == "grid" and 0 or 1
      geometry[#geometry + 1] = check_count(extents[axis] or 1, what, least)
    end
  end
  geometry[7] = check_count(options.shared or 0, "the option 'shared'", 0)
  return geometry
end

local function choose_device(options, ...)
  local queue = options.queue
  if queue ~= nil and getmetatable(queue) ~= "xpu.queue" then
    error(("expected a queue, but got %s"):format(queue), 3)
  end
  local device = options.device ~= nil and core.device(options.device) or queue and queue.device
  if queue and queue.device ~= device then
    error(("the queue is on %s, but the launch runs on %s"):format(queue.device, device), 3)
  end
  for k = 1, device and 0 or select("#", ...) do
    local argument = select(k, ...)
    if getmetatable(argument) == "xpu.array" then return argument.device end
  end
  return device or core.device()
end

---@class xpu.NativeOptions
---@field grid integer|integer[] blocks, in up to three dimensions
---@field block integer|integer[] threads in each block
---@field shared? integer bytes of dynamic shared memory for each block
---@field queue? userdata
---@field device? userdata|string

---@class xpu.Native
---@field name string
---@field sources table<string, string> by back end
---@field kernel userdata
local Native = { __name = "xpu.native" }

---@param options xpu.NativeOptions
---@param ... any
---@return userdata? event only with a queue
function Native:__call(options, ...)
  if type(options) ~= "table" then
    error("a native kernel takes a table with its grid and block first, but got " .. type(options), 2)
  end
  for name in pairs(options) do
    if not OPTIONS[name] then
      error(("unknown option '%s': a native kernel takes grid, block, shared, queue and device"):format(name), 2)
    end
  end
  local geometry, device = read_geometry(options), choose_device(options, ...)
  local source = self.sources[device.backend]
  if not source then
    error(("the native kernel '%s' has no source for the device \"%s\"%s"):format(self.name, device,
      LANGUAGES[device.backend] and (": give it in the field '%s'"):format(device.backend)
        or ": it needs a GPU of CUDA or HIP"), 2)
  end
  local event = core.intrinsics.launch_native(self.kernel, source, device, options.queue, geometry, ...)
  if event then return event end
end

function Native:__tostring() return "xpu.native: " .. self.name end

---@param description { name: string, args?: any[], cuda?: string, hip?: string }
---@return xpu.Native
return function(description)
  if type(description) ~= "table" then error("xpu.native takes a table, but got " .. type(description), 2) end
  local signature = core.cfunction({ name = description.name, args = description.args, source = "" })
  local sources = {}
  for field, value in pairs(description) do
    if LANGUAGES[field] then
      if type(value) ~= "string" or value:find("\0", 1, true) then
        error(("a native kernel's '%s' must be source text, but is %s"):format(field, type(value)), 2)
      end
      sources[field] = with_c_linkage(value, description.name)
    elseif field ~= "name" and field ~= "args" then
      error(("unknown field '%s': a native kernel has name, args, cuda and hip"):format(field), 2)
    end
  end
  if not next(sources) then error("a native kernel needs its source in the field 'cuda' or 'hip'", 2) end
  local kernel = core.intrinsics.new_native(signature)
  return setmetatable({ name = description.name, sources = sources, kernel = kernel }, Native)
end
