-- Builds or installs the peers of the GPU benchmarks, under build/. Each has a `name` and a `command`.
local peers = require("tests.bench.peers")

local PYTHON = os.getenv("PYTHON") -- one that has the packages already

local makers = {}

function makers.cuda()
  local built, why = peers.attempt("mkdir -p build/bench && nvcc -std=c++17 -O3 -arch=native --fmad=false "
    .. "--extended-lambda -o build/bench/cuda tests/bench/gpu/peer.cu 2>&1")
  return built and { name = "CUDA C", command = "build/bench/cuda" }, why
end

local function in_python(name, system, packages)
  for _, package in ipairs(PYTHON and {} or packages) do
    local version, why = peers.python_package(package)
    if not version then return nil, why end
  end
  return { name = name, command = ("%s -B tests/bench/gpu/peer.py %s"):format(PYTHON or peers.python, system) }
end

-- CuPy has a package for each release of the toolkit, and takes its inputs from Numba's side.
function makers.cupy()
  local said, why = peers.attempt("nvcc --version 2>&1")
  if not said then return nil, why end
  return in_python("CuPy", "cupy", { "numba", ("cupy-cuda%sx"):format(said:match("release (%d+)")) })
end

function makers.numba() return in_python("Numba-CUDA", "numba", { "numba-cuda" }) end

--- The peers that can be had, of those in a list with commas. It says why any other cannot.
return function(names)
  local ready = {}
  for name in (names or "cuda,cupy,numba"):gmatch("[^,]+") do
    local peer, why = assert(makers[name], "no such peer: " .. name)()
    ready[#ready + 1] = peer
    if not peer then print(("%s is skipped: %s\n"):format(name, why:match("([^\n]*)%s*$"))) end
  end
  return ready
end
