-- Compares random kernels with the interpreter on the default device, and shrinks those that differ:
--
--   lua5.4 tests/fuzz/run.lua [first seed [number of seeds [families [number to shrink]]]]
--
-- The families are "long,lean,grid,tallies,tables", or some of those. The status is 0 if no kernel differs.
local generate = require("tests.fuzz.generate")
local grid_compare = require("tests.fuzz.grid.compare")
local line_compare = require("tests.fuzz.compare")
local shrink = require("tests.fuzz.shrink")
local tables = require("tests.fuzz.tables")
local tallies = require("tests.fuzz.tallies")

--- A compilation takes a `group` of kernels. Only `every` so many seeds give one.
local FAMILIES = {
  { name = "long", make = generate.kernel, compare = line_compare, group = 6, every = 1 },
  { name = "lean", make = generate.lean_kernel, compare = line_compare, group = 1, every = 2 },
  { name = "grid", make = generate.grid_kernel, compare = grid_compare, group = 1, every = 1 },
  { name = "tallies", make = tallies.kernel, compare = tallies, group = 1, every = 1 },
  { name = "tables", make = tables.kernel, compare = tables, group = 1, every = 1 },
}

local function argument(position, default)
  return math.tointeger(tonumber(arg[position] or default)) or error("not a whole number: " .. arg[position], 0)
end

local first, count, chosen, to_shrink = argument(1, 1), argument(2, 1000), arg[3], argument(4, 3)
local last, kernels, failures = first + count - 1, 0, 0

-- What shows, in a kernel's notes or source, that it was compiled in a certain way.
local ways = {
  { "in lanes", "runs in %d+ lanes" }, { "across rows", ", across rows" }, { "in batches", "get other iterations" },
  { "with an interior copy", "define XPU_HAS_INTERIOR_COPY 1" }, { "with joined rows", "XPU_HAS_JOINED_COPY %(1" },
  { "packed", "packed as" }, { "with tiles", "%(column == 0%)" }, { "with records", "%) %? %(*XPU_PICK" },
  { "with fields alike", "&& is_whole_" }, { "with gathers", "%(xpu_all%(live[%w_]*%) %? xpu_permute" },
  { "with ranges checked early", "hasty && XPU_HARDLY_EVER%([^!]" }, { "spread", "lanes to its inner loops" },
  { "as teams", "each team is a block" }, { "with bands", "in bands of rows" },
  { "with private copies", "in private copies" }, { "with tickets", "xpu_take_tickets%(live" },
  { "with updates in pairs", "xpu_private_update_pairs%(live" }, { "with packed records", "XPU_PICK%(xpu_packed" },
  { "with special code", "has special code" }, { "in strips", "takes strips" },
}

local function count_ways(inspected, number)
  local text = inspected and inspected.notes .. inspected.source or ""
  for _, way in ipairs(ways) do way.count = text:find(way[2]) and (way.count or 0) + number or way.count end
end

local function check(family, from, to)
  local trees, compare = {}, family.compare
  for number = from, to do trees[#trees + 1] = family.make(number) end
  local kind, details = compare.kernels(trees)
  if not kind then return count_ways(compare.inspected, #trees) end
  local before = failures
  if from < to then
    for number = from, to do check(family, number, number) end
    if failures > before then return end
  end
  failures = failures + 1
  local seeds = from == to and from * family.every or from .. " to " .. to .. " together"
  print(("seed %s, %s: %s: %s"):format(seeds, family.name, kind, details))
  if from == to and failures <= to_shrink then
    shrink(compare, trees[1], kind)
    print(("-- shrunk: %s\n%s"):format(select(2, compare.kernels(trees)), generate.text(trees[1])))
  end
end

io.stdout:setvbuf("line")
for _, family in ipairs(FAMILIES) do
  if not chosen or chosen:find(family.name) then
    local from, to = (first - 1) // family.every + 1, last // family.every
    for start = from, to, family.group do check(family, start, math.min(start + family.group - 1, to)) end
    kernels = kernels + to - from + 1
  end
end
io.write(("%d kernels, %d differences"):format(kernels, failures))
for _, way in ipairs(ways) do io.write(way.count and (", %d %s"):format(way.count, way[1]) or "") end
io.write(tables.refusals > 0 and (", %d at a stated limit"):format(tables.refusals) or "")
print(("; %d of %d launches over grids fault"):format(grid_compare.faults, grid_compare.launches))
os.exit(failures == 0, true)
