-- Builds or installs the programs that run.lua compares, under build/. Each side has a command for "exact" and for
-- "fast" maths, and may have one for the first result of a process, in which %s is its cache folder.
local peers = {}

local LUA = os.getenv("LUA") or "lua5.4"
local PYTHON = "build/peers/bin/python"
local SECONDS = 0.1 -- for each row

--- What a command printed; or nil and that, if it failed.
local function attempt(command)
  local pipe = assert(io.popen(command))
  local output = pipe:read("a")
  if pipe:close() then return output end
  return nil, output
end

peers.attempt, peers.python = attempt, PYTHON

function peers.output_of(command)
  return assert(attempt(command) or nil, "this failed: " .. command)
end

--- For each case's key, a list of what the program printed.
function peers.measure(command, cases)
  local words = { command, SECONDS }
  for _, case in ipairs(cases) do
    local elements = math.max(1, (case.row.each or 1) * case.cells)
    words[#words + 1] = ("%s %d %s"):format(case.key, elements, case.row.inputs or "-")
  end
  local results = {}
  for key, seconds, checksum in peers.output_of(table.concat(words, " ")):gmatch("([%w_]+ %d+) (%S+) (%S+)\n") do
    results[key] = results[key] or {}
    table.insert(results[key], { seconds = tonumber(seconds), checksum = tonumber(checksum) or 0 / 0 })
  end
  return results
end

local FIRST_RESULT = 'local xpu = require("xpu") local a, out = xpu.ones(16), xpu.zeros(16) '
  .. "xpu.parallel_for(16, function(i) out[i] = 0.4 * a[i] end) assert(out[16] == 0.4)"
peers.xpu = { exact = LUA .. " tests/bench/peer.lua exact", fast = LUA .. " tests/bench/peer.lua fast",
  host = LUA .. " tests/bench/host.lua",
  start = ("XPU_DEVICE=cpu XPU_CACHE_DIR=%%s exec %s -e '%s'"):format(LUA, FIRST_RESULT) }

local function build_c(compiler)
  local peer = { name = compiler, exact = "build/bench/" .. compiler, fast = "build/bench/fast-" .. compiler }
  local flags = "-O3 -march=native -fopenmp -fno-math-errno"
  if peers.output_of("uname -m") == "x86_64\n" then flags = flags .. " -mprefer-vector-width=512" end
  for mode, more in pairs({ exact = "", fast = "-ffast-math" }) do
    local built, why = attempt(("mkdir -p build/bench && %s %s %s -w tests/bench/peer.c -o %s -lm 2>&1"):format(
      compiler, flags, more, peer[mode]))
    if not built then return nil, why end
  end
  peer.version = compiler .. " " .. peers.output_of(compiler .. " -dumpversion"):match("%S+")
  return peer
end

--- The version of a Python package in the peers' own environment, where it is installed first; or nil and why not.
function peers.python_package(package)
  local ask = ("%s -c 'from importlib.metadata import version; print(version(\"%s\"))' 2>&1"):format(PYTHON, package)
  local version, why = attempt(ask)
  if not version then
    io.stderr:write(("installing %s in build/peers\n"):format(package))
    version, why = attempt(("(python3 -m venv build/peers && %s -m pip install -q --retries 1 %s) 2>&1 && %s"):format(
      PYTHON, package, ask))
  end
  return version and version:match("(%S+)%s*$"), why
end

local function install(package)
  local version, why = peers.python_package(package)
  if not version then return nil, why end
  local command = ("%s tests/bench/peer.py %s "):format(PYTHON, package)
  return { name = package, version = package .. " " .. version, exact = command .. "exact",
    fast = command .. "fast",
    start = "NUMBA_CACHE_DIR=%s TI_OFFLINE_CACHE_FILE_PATH=build/bench/cache " .. command .. "exact" }
end

local makers = { gcc = build_c, clang = build_c, numba = install, taichi = install }

--- The peers that can be had, of those in a list with commas. It says why any other cannot.
function peers.prepare(names)
  local ready = {}
  for name in (names or "gcc,clang,numba,taichi"):gmatch("[^,]+") do
    local peer, why = assert(makers[name], "no such peer: " .. name)(name)
    ready[#ready + 1] = peer
    if not peer then print(("%s is skipped: %s\n"):format(name, why:match("([^\n]*)%s*$"))) end
  end
  return ready
end

return peers
