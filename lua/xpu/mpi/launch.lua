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
local NAMES = { [FOR] = "mpi.parallel_for", [REDUCE] = "mpi.parallel_reduce", [TEAMS] = "mpi.parallel_teams" }
local NO_OPTIONS = {}

---@class xpu.mpi.Survey
---@field what string
---@field draws boolean
---@field first integer
---@field step integer
---@field count integer
---@field uses { storage: xpu.mpi.Storage, written: boolean, reaches: boolean }[]

---@return xpu.mpi.Survey
local function read_survey(text)
  local head, first, step, count, at = string.unpack("jjjj", text)
  local survey = { what = NAMES[head >> 1], draws = head & 1 == 1, first = first, step = step, count = count,
    uses = {} }
  while at < #text do
    local use
    use, at = string.unpack("j", text, at)
    table.insert(survey.uses, { storage = storages[use >> 2], written = use & 2 ~= 0, reaches = use & 1 ~= 0 })
  end
  return survey
end

-- The partition of the first array that is written, or else of the first that is read at the iteration's row.
local function leading_partition(survey)
  local leader, best = nil, 0
  for _, use in ipairs(survey.uses) do
    local partition, claim = use.storage.partition, use.written and 3 or use.reaches and 1 or 2
    if claim > best and partition.first <= partition.last then leader, best = partition, claim end
  end
  return leader
end

-- Whether each iteration runs on the rank that owns its row.
local function runs_at_home(survey, partition, leader)
  local first, last = survey.first, survey.first + (survey.count - 1) * survey.step
  return partition == leader and math.min(first, last) >= leader.first and math.max(first, last) <= leader.last
end

-- A rank may have changed its rows on its own, and asking would take as long as sending them. So they always go.
local function ghost_refresher(survey, leader)
  local transfers, stale, detail = {}, {}, 0
  for _, use in ipairs(survey.uses) do
    local storage = use.storage
    if not stale[storage] and (use.reaches or not runs_at_home(survey, storage.partition, leader)) then
      local own = array.ghost_transfers(storage)
      table.move(own, 1, #own, #transfers + 1, transfers)
      stale[storage], detail = true, detail * 31 + storage.number
    end
  end
  return next(stale) and Line.recurring(survey.what, detail):exchanger(transfers)
end

-- What this rank does for a launch.
local function new_schedule(survey)
  local leader = leading_partition(survey)
  local skipped, own
  if leader then
    skipped, own = leader:share(survey.first, survey.step, survey.count)
  else
    skipped = Partition.before(survey.count, job.rank)
    own = Partition.before(survey.count, job.rank + 1) - skipped
  end
  return { skipped = skipped, own = own, refresh = ghost_refresher(survey, leader) or false, what = survey.what,
    draws = survey.draws, reversed = leader ~= nil and survey.step < 0 }
end

--- By the text of their surveys. They last until the next collection, so that they keep no array alive.
local schedules = setmetatable({}, { __mode = "v" })

-- Each launch calls this before it runs: see src/lua/split.c.
split.set_scheduler(function(text)
  local schedule = schedules[text]
  if not schedule then
    schedule = new_schedule(read_survey(text))
    schedules[text] = schedule
  end
  if schedule.refresh then schedule.refresh() end
  local key = schedule.draws and Line.collective(schedule.what):broadcast(host_random(0), 0) or 0
  return schedule.skipped, schedule.own, key, schedule.reversed
end)

local launch, run = {}, split.launch

function launch.parallel_for(...) run(FOR, ...) end

function launch.parallel_teams(...) run(TEAMS, ...) end

local function combined(options, reversed, rank, ...)
  return reduce.results(Line.collective(NAMES[REDUCE]), options, rank, reversed, ...)
end

function launch.parallel_reduce(range, ...)
  return combined(type(range) == "table" and range or NO_OPTIONS, run(REDUCE, range, ...))
end

return launch
