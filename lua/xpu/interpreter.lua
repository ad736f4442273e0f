-- The "lua" device: runs a launch in the interpreter, one iteration after another, and raises the errors
-- that a compiled kernel would. It also finds races; src/core/detector.h says how.
local intrinsics = require("xpu.core").intrinsics
local Captured = require("xpu.interpreter.captured")
local Reduction = require("xpu.interpreter.reduction")
local streams = require("xpu.random")

local host_random, host_print, PROBES = math.random, print, intrinsics.watch.PROBES
local LIBRARY = debug.getinfo(1, "S").source:gsub("interpreter%.lua$", "")
local CAPTURED = "cannot assign to '%s', which all iterations share: combine values with xpu.parallel_reduce, "
  .. "or store them in an array"
local RACE = "race on %s: iteration %s %s it and iteration %s %s it. Write to a second array, use xpu.atomic, "
  .. "or promise independent = true"
-- A planted value may keep a loop from ending. This many instructions take seconds.
local REPLAY_LIMIT = 1 << 30

---@class xpu.Launch
---@field options table
---@field axes integer[][] first, step and count
---@field kernel function
---@field arguments table the indices of the running iteration, then the extra arguments
---@field stream table
---@field iteration? integer the running one, from 0
---@field reduction? xpu.Reduction
---@field captured xpu.Captured
---@field watcher table from src/lua/watch.c
---@field site string|false the file and line of the launch
---@field muted? boolean whether `print` has been silenced
---@field racing? boolean whether the error under way names its own iterations
local Launch = {}
Launch.__index = Launch

function Launch:find_indices(iteration, indices)
  for axis = #self.axes, 1, -1 do
    local first, step, count = table.unpack(self.axes[axis])
    indices[axis], iteration = first + iteration % count * step, iteration // count
  end
  return indices
end

function Launch:describe(iteration)
  return (#self.axes > 1 and "(%s)" or "%s"):format(table.concat(self:find_indices(iteration, {}), ", "))
end

function Launch:call(iteration)
  self.iteration, self.stream.iteration, self.stream.draws = iteration, iteration, 0
  return self.kernel(table.unpack(self:find_indices(iteration, self.arguments), 1, self.arguments.n))
end

-- ---- Errors ----

local function position(frame)
  return ("%s:%s"):format(frame.short_src, frame.currentline > 0 and frame.currentline or "?")
end

-- The Lua functions on a stack from `level` to the launch, or all of them.
local function frames_of(thread, level, stop)
  local frames = {}
  for depth = level + (thread == coroutine.running() and 1 or 0), math.huge do
    local frame = debug.getinfo(thread, depth, "Slnf")
    if not frame or frame.func == stop then return frames end
    if frame.what ~= "C" then frames[#frames + 1] = frame end
  end
end

local function is_users(frame) return frame.source:sub(1, #LIBRARY) ~= LIBRARY end

-- Words an error as compiled kernels do: at the user's line, with the iteration and the chain of helpers.
function Launch:explain(message, frames)
  if type(message) ~= "string" then return message end
  local kernel = debug.getinfo(self.kernel, "S")
  local chain = {}
  for _, frame in ipairs(frames) do
    local prefix = position(frame) .. ": "
    if message:sub(1, #prefix) == prefix then message = message:sub(#prefix + 1) end
    if is_users(frame) then chain[#chain + 1] = frame end
  end
  if self.site and message:sub(1, #self.site + 2) == self.site .. ": " then message = message:sub(#self.site + 3) end
  chain[1] = chain[1] or { short_src = kernel.short_src, currentline = kernel.linedefined }
  message = ("%s: %s"):format(position(chain[1]), message)
  if self.iteration and not self.racing then message = message .. " in iteration " .. self:describe(self.iteration) end
  if self.options.name then message = ("%s of '%s'"):format(message, self.options.name) end
  for k = 2, #chain do
    message = ("%s\n\tin '%s', called at %s"):format(message, chain[k - 1].name or "?", position(chain[k]))
  end
  return message
end

function Launch:word_conflict(element, writes, other, other_writes)
  if not other then return CAPTURED:format(element) end
  self.racing = true
  return RACE:format(element, self:describe(self.iteration), writes and "writes" or "reads", self:describe(other),
    other_writes and "writes" or "reads")
end

-- ---- Running an iteration again, out of a debugger's sight ----

-- Returns the thread, whether it finished, and its results or its error.
function Launch:replay(iteration, probe, hook, events)
  if not self.muted then self.captured:replace(host_print, function() end) end
  self.muted = true
  self.watcher:enter(iteration, probe)
  local thread = coroutine.create(function() return Reduction.copy({ self:call(iteration) }) end)
  debug.sethook(thread, function(event)
    if event == "count" then error("the iteration does not end") end
    hook(event)
  end, events or "", REPLAY_LIMIT)
  return thread, coroutine.resume(thread)
end

-- Raises the error for an assignment by one of the iterations from `first` to `last`, which it repeats to
-- find the line.
function Launch:refuse_assignment(slot, first, last)
  local frames = {}
  local function follow(event)
    if Captured.differs(slot) then error("found") end
    frames = frames_of(coroutine.running(), event == "return" and 4 or 3)
  end
  for iteration = first, last do
    self:replay(iteration, 1, follow, "lr")
    if self.captured:undo_assignments() then break end
    frames = {}
  end
  error(self:explain(CAPTURED:format(slot.name), frames), 0)
end

-- Raises the error that the iteration meets under a probe, if any.
function Launch:repeat_to_fail(iteration, probe)
  local thread, ok, message = self:replay(iteration, probe)
  if not ok then error(self:explain(message, frames_of(thread, 0)), 0) end
end

-- Raises an error unless the iteration merely accumulates into what it shares with others.
function Launch:examine(iteration)
  local finished, alike, expected = 0, true, nil
  for probe = 1, PROBES do
    local _, ok, outcome = self:replay(iteration, probe)
    if not self.watcher:roll_back() then return end
    if ok then
      finished, expected = finished | 1 << probe - 1, expected or outcome
      alike = alike and (not self.reduction or #expected == #outcome and Reduction.alike(expected, outcome))
    elseif not tostring(outcome):find("cannot store") then -- an honest update may overflow a planted value
      alike = false
    end
  end
  local witness = self.watcher:judge(finished, alike)
  if witness then self:repeat_to_fail(iteration, witness) end
end

-- ---- The launch ----

function Launch:run_iterations(first, last)
  for iteration = first, last do
    self.watcher:enter(iteration)
    if self.reduction then self.reduction:add(self.arguments, self:call(iteration)) else self:call(iteration) end
  end
end

-- Up to 5.4.4, Lua gives an integer division by zero an earlier line, unless a hook is set as in a replay.
function Launch:fail(message)
  if type(message) == "string" and (message:find("divide by zero") or message:find("'n[/%%]+0'")) then
    self:repeat_to_fail(self.iteration, 1)
  end
  error(message, 0)
end

function Launch:run(count)
  local function explain(message) return self:explain(message, frames_of(coroutine.running(), 2, Launch.run)) end
  -- Looking for assignments costs as much as there is to assign to, so it is spread over as many iterations.
  local batch = #self.captured.slots
  for first = 0, count - 1, batch + 1 do
    local last = first + math.min(batch, count - 1 - first)
    local ok, message = xpcall(self.run_iterations, explain, self, first, last)
    local assigned = self.captured:undo_assignments()
    if assigned then self:refuse_assignment(assigned, first, self.iteration) end
    if not ok then self:fail(message) end
  end
  if not self.watcher:contested() then return end
  for iteration = 0, count - 1 do self:examine(iteration) end
end

-- Only a launch that uses random numbers takes a key from Lua's generator.
local LAZY_KEY = {
  __index = function(stream)
    stream.key = host_random(0)
    return stream.key
  end,
}

local function launch(options, axes, kernel, reduction, ...)
  local count, extras = 1, table.pack(...)
  for _, axis in ipairs(axes) do count = count * axis[3] end
  local self = setmetatable({ options = options, axes = axes, kernel = kernel, reduction = reduction }, Launch)
  for _, frame in ipairs(frames_of(coroutine.running(), 1)) do
    self.site = self.site or is_users(frame) and position(frame)
  end
  do
    local captured <close> = Captured.survey(kernel, #axes, extras, options)
    local watcher <close> = intrinsics.watch.start(captured.objects, function(...) return self:word_conflict(...) end)
    local _ <close> = setmetatable({}, { __close = function() intrinsics.stream(nil) end })
    self.captured, self.watcher, self.stream = captured, watcher, setmetatable({ spare = 0 }, LAZY_KEY)
    captured:replace(host_random, streams.random)
    self.arguments = table.move(extras, 1, extras.n, #axes + 1, { n = #axes + extras.n })
    intrinsics.stream(self.stream)
    self:run(count)
  end
  if not reduction then return end
  local outcome = table.pack(pcall(reduction.results, reduction))
  self.iteration = nil
  if not outcome[1] then error(self:explain(outcome[2], {}), 0) end
  return table.unpack(outcome, 2, outcome.n)
end

local interpreter = {}

---@param options table the user's range table
---@param axes integer[][] first, step and count
---@param kernel function
function interpreter.parallel_for(options, axes, kernel, ...) launch(options, axes, kernel, nil, ...) end

---@param options table the user's range table
---@param axes integer[][] first, step and count
---@param kernel function
function interpreter.parallel_reduce(options, axes, kernel, ...)
  return launch(options, axes, kernel, Reduction.new(options, #axes, kernel), ...)
end

return interpreter
