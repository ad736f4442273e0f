-- `xpu info` and `xpu cache`: what this machine offers, and for each thing that it lacks, what to install.
local xpu = require("xpu")
local intrinsics = require("xpu.core").intrinsics
local pretty = require("xpu.pretty")
local without_place = require("xpu.command.protect").without_place

local info = {}

local function section(title, rows) print(("\n%s\n%s"):format(title, pretty.columns(rows))) end

local function finding(title, found, text) return { title, found and "ok" or "missing", text } end

local function try_kernel(device)
  local total = xpu.parallel_reduce({ 100, device = device }, function(i) return i end)
  assert(total == 5050, "it gave a wrong sum")
end

local function devices()
  local rows, has_default, default = {}, pcall(xpu.device)
  for _, device in ipairs(xpu.devices()) do
    local works, failure = pcall(try_kernel, device)
    local state = works and "runs kernels" or "fails: " .. without_place(failure)
    if device == default then state = "default, " .. state end
    table.insert(rows, { tostring(device), device.name, pretty.bytes(device.memory), state })
  end
  section("Devices", rows)
  if not has_default then print("  There is no default. " .. without_place(default)) end
end

--- A back end that lists no parts of its own still says what it lacks when its device is asked for.
local function findings(backend)
  local rows = {}
  for k, part in ipairs(backend) do rows[k] = finding(part.title, part.found, part.text) end
  if #rows > 0 then return rows end
  local found, device = pcall(xpu.device, backend.name)
  return { finding("a device", found, found and tostring(device) or without_place(device)) }
end

local function on_path(program)
  for folder in (os.getenv("PATH") or ""):gmatch("[^:]+") do
    local file <close> = io.open(folder .. "/" .. program)
    if file then return folder .. "/" .. program end
  end
end

local function tools()
  local readline, gnuplot = intrinsics.terminal.load_readline(), on_path("gnuplot")
  local mpi = package.searchpath("xpu.mpi.core", package.cpath)
  section("Other tools", {
    finding("MPI", mpi,
      mpi or "for xpu.mpi, install an MPI (on Debian: apt-get install libopenmpi-dev) and then build xpu again"),
    finding("readline", readline,
      readline or "for line editing in the REPL, install GNU readline (on Debian: apt-get install libreadline8)"),
    finding("gnuplot", gnuplot,
      gnuplot or "for xpu.plot and xpu.image, install gnuplot (on Debian: apt-get install gnuplot-nox)"),
  })
end

local function cache_text(clear)
  local folder, refused, entries, bytes = intrinsics.survey.cache(clear)
  if folder == "" then return "There is no kernel cache: set XPU_CACHE_DIR or HOME.", 0 end
  if refused then
    return folder .. " is not used: the cache must be a folder of your own that nobody else may write to.", 0
  end
  return ("%s: %d kernel%s, %s"):format(folder, entries, entries == 1 and "" or "s", pretty.bytes(bytes)), entries
end

---@return integer status
function info.info()
  print(("xpu %s, %s"):format(xpu.version, _VERSION))
  devices()
  for _, backend in ipairs(intrinsics.survey.backends()) do
    section(('For "%s"'):format(backend.name), findings(backend))
  end
  tools()
  section("Kernel cache", { { (cache_text(false)) } })
  return 0
end

---@param clear boolean
---@return integer status
function info.cache(clear)
  local text, before = cache_text(false)
  local left = 0
  if clear then
    text, left = cache_text(true)
    print(("Removed %d of %d kernels."):format(math.max(before - left, 0), before))
  end
  print(text)
  return left == 0 and 0 or 1
end

return info
