-- Compares random kernels with the interpreter on the default device, and shrinks those that differ:
--
--   lua5.4 tests/fuzz/run.lua [first seed [number of kernels [kernels per compilation [number to shrink]]]]
--
-- The status is 0 if none differs.
local compare = require("tests.fuzz.compare")
local generate = require("tests.fuzz.generate")
local shrink = require("tests.fuzz.shrink")

local function argument(position, default)
  return math.tointeger(tonumber(arg[position] or default)) or error("not a whole number: " .. arg[position], 0)
end

local first, count, group, to_shrink = argument(1, 1), argument(2, 1000), argument(3, 6), argument(4, 3)
local last, failures, in_lanes = first + count - 1, 0, 0

local function check(from, to)
  local trees = {}
  for seed = from, to do trees[#trees + 1] = generate.kernel(seed) end
  local kind, details = compare.kernels(trees)
  if not kind then
    in_lanes = in_lanes + (compare.in_lanes and #trees or 0)
    return
  end
  local before = failures
  if from < to then
    for seed = from, to do check(seed, seed) end
    if failures > before then return end
  end
  failures = failures + 1
  print(("seed %s: %s: %s"):format(from == to and from or from .. " to " .. to .. " together", kind, details))
  if from == to and failures <= to_shrink then
    shrink(trees[1], kind)
    print(("-- shrunk: %s\n%s"):format(select(2, compare.kernels(trees)), generate.text(trees[1])))
  end
end

io.stdout:setvbuf("line")
for from = first, last, group do check(from, math.min(from + group - 1, last)) end
print(("%d kernels, %d differences, %d in lanes"):format(count, failures, in_lanes))
os.exit(failures == 0, true)
