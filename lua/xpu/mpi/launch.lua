-- Launches over all ranks. Each rank compiles the kernel, even if it has no rows, and so learns which distributed
-- arrays it uses and how. From that alone all ranks agree on who runs what, and on which ghosts to refresh first.
local split = require("xpu.core").intrinsics.split
local array = require("xpu.mpi.array")
local Line = require("xpu.mpi.line")
local Partition = require("xpu.mpi.partition")
local reduce = require("xpu.mpi.reduce")

local job, storages, host_random = Line.job, array.storages, math.random

--- As in the core's xpu_pattern.
local FOR <const>, REDUCE <const>, TEAMS <const> = 0, 1, 3
--- A survey's results. Each array then has its number, whether it is written, and whether it is read at other rows.
local RANK <const>, FIRST <const>, STEP <const>, COUNT <const>, DRAWS <const>, ARRAYS <const> = 1, 2, 3, 4, 5, 6
local NO_OPTIONS = {}

-- The partition of the first array that is written, or else of the first that is read at the iteration's row.
local function leading_partition(survey)
  local leader, best = nil, 0
  for k = ARRAYS, #survey, 3 do
    local partition, claim = storages[survey[k]].partition, survey[k + 1] and 3 or survey[k + 2] and 1 or 2
    if claim > best and partition.first <= partition.last then leader, best = partition, claim end
  end
  return leader
end

-- Whether each iteration runs on the rank that owns its row.
local function runs_at_home(survey, partition, leader)
  local first, last = survey[FIRST], survey[FIRST] + (survey[COUNT] - 1) * survey[STEP]
  return partition == leader and math.min(first, last) >= leader.first and math.max(first, last) <= leader.last
end

-- A rank may have changed its rows on its own, and asking would take as long as sending them. So they always go.
local function refresh_ghosts(what, survey, leader)
  local transfers, stale, detail = {}, {}, 0
  for k = ARRAYS, #survey, 3 do
    local storage = storages[survey[k]]
    if not stale[storage] and (survey[k + 2] or not runs_at_home(survey, storage.partition, leader)) then
      local own = array.ghost_transfers(storage)
      table.move(own, 1, #own, #transfers + 1, transfers)
      stale[storage], detail = true, detail * 31 + storage.number
    end
  end
  if next(stale) then Line.collective(what, detail):exchange(transfers) end
end

-- Returns the survey, and the arguments that the core's launch takes before the user's.
local function prepare(what, pattern, ...)
  local survey = { split.survey(pattern, ...) }
  local leader, count = leading_partition(survey), survey[COUNT]
  local skipped, own
  refresh_ghosts(what, survey, leader)
  if leader then
    skipped, own = leader:share(survey[FIRST], survey[STEP], count)
  else
    skipped = Partition.before(count, job.rank)
    own = Partition.before(count, job.rank + 1) - skipped
  end
  local key = survey[DRAWS] and Line.collective(what):broadcast(host_random(0), 0) or 0
  return survey, skipped, own, key, leader ~= nil and survey[STEP] < 0
end

local function run(what, pattern, ...)
  local _, skipped, own, key = prepare(what, pattern, ...)
  split.launch(skipped, own, key, pattern, ...)
end

local launch = {}

function launch.parallel_for(...) run("mpi.parallel_for", FOR, ...) end

function launch.parallel_teams(...) run("mpi.parallel_teams", TEAMS, ...) end

function launch.parallel_reduce(range, ...)
  local what = "mpi.parallel_reduce"
  local survey, skipped, own, key, reversed = prepare(what, REDUCE, range, ...)
  return reduce.results(Line.collective(what), type(range) == "table" and range or NO_OPTIONS, survey[RANK], reversed,
    split.launch(skipped, own, key, REDUCE, range, ...))
end

return launch
