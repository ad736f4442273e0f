-- Times the rows of rows.lua on the CPU, in xpu and in its peers, and prints the ratios as Markdown.
-- Usage: lua5.4 tests/bench/run.lua [loop, class, "start" or "host" ...], from the top of the checkout.
-- PEERS narrows the peers, as in PEERS=gcc,clang, ROUNDS has all sides take several turns, and placement.lua
-- describes CORES. Only results that disagree, or a program that fails, make it fail.
--
-- Each side is a program of its own, so that no two keep threads waiting at once. It takes the seconds to spend on a
-- row, then four words for each row: loop, n, the elements of an array, and the inputs. For each row that it knows it
-- prints loop, n, the least seconds of one call, and a checksum of what the first call left. With OMP_NUM_THREADS=1
-- it counts CPU time, which other load disturbs less.
local xpu = require("xpu")
local classes = require("tests.bench.rows")
local measure = require("tests.bench.placement")
local peers = require("tests.bench.peers")
local report = require("tests.bench.report")

local duration, judged, geometric_mean = report.duration, report.judged, report.geometric_mean
local print_head, print_row = report.print_head, report.print_row

local ROUNDS, START_ROUNDS = tonumber(os.getenv("ROUNDS") or 1), 3

local function is_chosen(...)
  local chosen = " " .. table.concat(arg, " ") .. " "
  for _, name in ipairs({ ... }) do
    if chosen:find(" " .. name .. " ", 1, true) then return true end
  end
  return #arg == 0
end

local function cases_of(class)
  local cases = {}
  for _, row in ipairs(class) do
    for _, n in ipairs(is_chosen(class.name, row[1]) and row.sizes or {}) do
      cases[#cases + 1] = { row = row, n = n, cells = n ^ (row.rank or 1), key = row[1] .. " " .. n,
        large = n == row.sizes[#row.sizes] }
    end
  end
  return cases
end

--- For each case's key: xpu's seconds, and the seconds and the name of the fastest peer.
local function race(cases, rivals, mode)
  local outcomes = {}
  for _, case in ipairs(cases) do outcomes[case.key] = { ours = math.huge, theirs = math.huge } end
  for _ = 1, ROUNDS do
    local ours = measure(peers.xpu[mode], cases)
    for key, results in pairs(ours) do outcomes[key].ours = math.min(outcomes[key].ours, results[1].seconds) end
    for _, rival in ipairs(rivals) do
      local theirs = measure(rival[mode], cases)
      for _, case in ipairs(cases) do
        local outcome, expected = outcomes[case.key], ours[case.key][1].checksum
        for _, result in ipairs(theirs[case.key] or {}) do
          assert(math.abs(result.checksum - expected) <= (case.row.tolerance or 1e-9) * math.abs(expected),
            ("%s: xpu's checksum is %.17g, but %s's is %.17g"):format(case.key, expected, rival.name, result.checksum))
          if result.seconds < outcome.theirs then outcome.theirs, outcome.peer = result.seconds, rival.name end
        end
      end
    end
  end
  for _, outcome in pairs(outcomes) do outcome.ratio = outcome.peer and outcome.theirs / outcome.ours end
  return outcomes
end

--- Returns the geometric mean of the ratios.
local function show_class(class, rivals)
  local cases, large = cases_of(class), {}
  if #cases == 0 then return end
  for _, case in ipairs(cases) do large[#large + 1] = case.large and case or nil end
  local outcomes, ratios = race(cases, rivals, "exact"), {}
  local fast = class.name == "compute" and race(large, rivals, "fast")
  print_head(class.title, "Loop", "n", "xpu", "Fastest peer", "Ratio", fast and "Fast maths" or "GB/s")
  for _, case in ipairs(cases) do
    local row, outcome, last = case.row, outcomes[case.key], ""
    if outcome.ratio then
      if case.large and fast then last = judged(fast[case.key].ratio) end
      if case.large and row.bytes then last = ("%.0f"):format(row.bytes * case.cells / outcome.ours / 1e9) end
      print_row(row[1], case.n, duration(outcome.ours), duration(outcome.theirs) .. ", " .. outcome.peer,
        judged(outcome.ratio, case.large and row.written and 1.25 or class.least), last)
      ratios[#ratios + 1] = outcome.ratio
    end
  end
  if #ratios == 0 then return end
  print_row("geometric mean", "", "", "", judged(geometric_mean(ratios), class.mean), "")
  return geometric_mean(ratios)
end

local function show_vec()
  local row = { "lorenz" }
  local cases = { { row = row, key = "lorenz 32768", cells = 1 }, { row = row, key = "lorenz_vec 32768", cells = 1 } }
  local results = measure(peers.xpu.exact, cases)
  local scalars, vecs = results[cases[1].key][1], results[cases[2].key][1]
  assert(scalars.checksum == vecs.checksum, "lorenz_vec and lorenz disagree")
  print(("\nLorenz with `xpu.vec` runs at %s the speed of the same loop in scalars."):format(
    judged(scalars.seconds / vecs.seconds, 0.95)))
end

--- The least seconds of a whole process, with an empty cache and then with a warm one.
local function start_seconds(command)
  local cold, warm = math.huge, math.huge
  local function seconds()
    local before = xpu.clock()
    peers.output_of(command:format("build/bench/cache"))
    return xpu.clock() - before
  end
  for _ = 1, START_ROUNDS do
    peers.output_of("rm -rf build/bench/cache")
    cold, warm = math.min(cold, seconds()), math.min(warm, seconds())
  end
  return cold, warm
end

local function show_start(rivals)
  local cold, warm = start_seconds(peers.xpu.start)
  print_head("First result of a process", "System", "Cold", "Over xpu", "Warm cache", "Over xpu")
  print_row("xpu", duration(cold), "", duration(warm), "")
  for _, rival in ipairs(rivals) do
    if rival.start then
      local its_cold, its_warm = start_seconds(rival.start)
      print_row(rival.name, ("%.0f ms"):format(its_cold * 1e3), judged(its_cold / cold, 3),
        ("%.0f ms"):format(its_warm * 1e3), judged(its_warm / warm, 20))
    end
  end
end

local function show_host()
  print_head("On the host", "Work", "Time")
  for name, seconds in peers.output_of(peers.xpu.host):gmatch("([^\n]+)\t(%S+)") do
    print_row(name, duration(tonumber(seconds)))
  end
end

local rivals, names, means = peers.prepare(os.getenv("PEERS")), {}, {}
for k, rival in ipairs(rivals) do names[k] = rival.version end
print(("%s, against %s. A ratio is the peer's time over xpu's; bold ones miss their target."):format(
  xpu.device("cpu").name, table.concat(names, ", ")))
for _, class in ipairs(classes) do
  local mean = show_class(class, rivals)
  if not class.apart then means[#means + 1] = mean end
end
if #arg == 0 then
  print(("\nCompute, memory and small, with the same weight: %s."):format(judged(geometric_mean(means), 2)))
end
if is_chosen("lorenz_vec") then show_vec() end
if is_chosen("start") then show_start(rivals) end
if is_chosen("host") then show_host() end
