-- Compares random kernels with the interpreter on the default device, and shrinks those that differ:
--
--   lua5.4 tests/fuzz/run.lua [first seed [number of kernels [kernels per compilation [number to shrink]]]]
--
-- Every other seed also gives a lean kernel. The status is 0 if none differs.
local compare = require("tests.fuzz.compare")
local generate = require("tests.fuzz.generate")
local shrink = require("tests.fuzz.shrink")

local function argument(position, default)
  return math.tointeger(tonumber(arg[position] or default)) or error("not a whole number: " .. arg[position], 0)
end

local first, count, group, to_shrink = argument(1, 1), argument(2, 1000), argument(3, 6), argument(4, 3)
local last, failures = first + count - 1, 0

-- What shows, in a kernel's notes or source, that it ran in a certain way.
local ways = {
  { "in lanes", "runs in %d+ lanes" }, { "in batches", "get other iterations" },
  { "with an interior copy", "define XPU_HAS_INTERIOR_COPY 1" }, { "with tiles", "%(column == 0%)" },
  { "with fields alike", "&& is_whole_" }, { "with ranges checked early", "hasty && XPU_HARDLY_EVER%([^!]" },
}

local function count_ways(kernels)
  local text = compare.inspected and compare.inspected.notes .. compare.inspected.source or ""
  for _, way in ipairs(ways) do way.count = (way.count or 0) + (text:find(way[2]) and kernels or 0) end
end

local function check(make, from, to)
  local trees = {}
  for seed = from, to do trees[#trees + 1] = make(seed) end
  local kind, details = compare.kernels(trees)
  if not kind then return count_ways(#trees) end
  local before = failures
  if from < to then
    for seed = from, to do check(make, seed, seed) end
    if failures > before then return end
  end
  failures = failures + 1
  local seeds = from == to and from or from .. " to " .. to .. " together"
  if trees[1].form then seeds = 2 * from .. ", lean" end
  print(("seed %s: %s: %s"):format(seeds, kind, details))
  if from == to and failures <= to_shrink then
    shrink(trees[1], kind)
    print(("-- shrunk: %s\n%s"):format(select(2, compare.kernels(trees)), generate.text(trees[1])))
  end
end

io.stdout:setvbuf("line")
for from = first, last, group do check(generate.kernel, from, math.min(from + group - 1, last)) end
for half = (first + 1) // 2, last // 2 do check(generate.lean_kernel, half, half) end
io.write(("%d kernels, %d differences"):format(count + last // 2 - (first - 1) // 2, failures))
for _, way in ipairs(ways) do io.write((", %d %s"):format(way.count or 0, way[1])) end
print()
os.exit(failures == 0, true)
