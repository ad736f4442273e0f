-- Runs a parallel loop in the interpreter, one iteration after another, and raises the errors that a
-- compiled kernel would. It also finds races; src/core/detector.h says how.
local intrinsics = require("xpu.core").intrinsics
local Captured = require("xpu.interpreter.captured")
local Reduction = require("xpu.interpreter.reduction")
local streams = require("xpu.random")

local host_random, PRINTERS, PROBES = math.random, { print, io.write }, intrinsics.watch.PROBES
local LIBRARY = debug.getinfo(1, "S").source:gsub("interpreter[/\\]loop%.lua$", "")
local CAPTURED = "cannot assign to '%s', which all iterations share: combine values with xpu.parallel_reduce, "
  .. "or store them in an array"
local RACE = "race on %s%s: iteration %s %s it and iteration %s %s it. Write to a second array, or use "
  .. "xpu.atomic; independent = true does not make this right"
local PRECISION = 'xpu: warning: %s: the "lua" device computes in double precision, so launches with precision = "f32" '
  .. "round and overflow differently on it\n"
local warned_of_precision = false
-- A planted value may keep a loop from ending. This many instructions take seconds.
local REPLAY_LIMIT = 1 << 30

---@class xpu.InterpretedLoop
---@field options table
---@field axes table first, step and count of each; in one rank's share of a launch, also `key` and `offset`
---@field kernel function
---@field launch xpu.InterpretedLoop the outermost loop
---@field team? table what the kernel gets before its indices
---@field arguments table the indices of the running iteration, then the extra arguments
---@field stream table
---@field iteration? integer the running one, from 0
---@field reduction? xpu.Reduction
---@field captured xpu.Captured
---@field watcher table from src/lua/watch.c
---@field site string|false the file and line of the launch
---@field replaying? boolean whether iterations are being repeated, with `print` silenced
---@field conflict? boolean whether the error under way is about several iterations
local Loop = {}
Loop.__index = Loop

function Loop:find_indices(iteration, indices)
  for axis = #self.axes, 1, -1 do
    local first, step, count = table.unpack(self.axes[axis])
    indices[axis], iteration = first + iteration % count * step, iteration // count
  end
  return indices
end

function Loop:describe(iteration)
  return (#self.axes > 1 and "(%s)" or "%s"):format(table.concat(self:find_indices(iteration, {}), ", "))
end

function Loop:label() return self.options.name and (" of '%s'"):format(self.options.name) or "" end

function Loop:call(iteration)
  local stream, arguments = self.stream, self:find_indices(iteration, self.arguments)
  self.iteration, stream.iteration, stream.draws, stream.forks = iteration, iteration + (self.axes.offset or 0), 0, 0
  if self.team then return self.kernel(self.team, table.unpack(arguments, 1, arguments.n)) end
  return self.kernel(table.unpack(arguments, 1, arguments.n))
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

-- The class of errors that a team's loop has already put into words.
local Explained = {}

-- The class of errors from `trap_nan`, which come when the interpreter has moved on from the line at fault.
local MadeNan = {}

local function made_nan(line, by) error(setmetatable({ line = line, by = by }, MadeNan)) end

function Loop:raise(message)
  if self.launch ~= self and type(message) == "string" then message = setmetatable({ text = message }, Explained) end
  error(message, 0)
end

-- Words an error as compiled kernels do: at the user's line, with the iteration and the chain of helpers.
function Loop:explain(message, frames)
  if getmetatable(message) == Explained then return message.text end
  if type(message) ~= "string" then return message end
  local launch, chain = self.launch, {}
  for _, frame in ipairs(frames) do
    local prefix = position(frame) .. ": "
    if message:sub(1, #prefix) == prefix then message = message:sub(#prefix + 1) end
    if is_users(frame) then chain[#chain + 1] = frame end
  end
  if self.site and message:sub(1, #self.site + 2) == self.site .. ": " then message = message:sub(#self.site + 3) end
  if not chain[1] and self.iteration and type(self.kernel) == "function" then -- it made a tail call
    local kernel = debug.getinfo(self.kernel, "S")
    chain[1] = { short_src = kernel.short_src, currentline = kernel.linedefined }
  end
  message = ("%s: %s"):format(chain[1] and position(chain[1]) or self.site or "?", message)
  if launch.iteration and not launch.conflict then
    message = ("%s in iteration %s%s"):format(message, launch:describe(launch.iteration), launch:label())
  end
  for k = 2, #chain do
    message = ("%s\n\tin '%s', called at %s"):format(message, chain[k - 1].name or "?", position(chain[k]))
  end
  return message
end

function Loop:word_conflict(element, writes, other, other_writes)
  local launch = self.launch
  launch.conflict = true
  if not other then return CAPTURED:format(element) end
  return RACE:format(element, launch ~= self and " in team " .. launch:describe(launch.iteration) or "",
    self:describe(self.iteration) .. launch:label(), writes and "writes" or "reads",
    self:describe(other), other_writes and "writes" or "reads")
end

-- ---- Running an iteration again, out of a debugger's sight ----

-- Returns the thread, whether it finished, and its results or its error.
function Loop:replay(iteration, probe, hook, events)
  for _, printer in ipairs(self.replaying and {} or PRINTERS) do self.captured:replace(printer, function() end) end
  self.replaying = true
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
function Loop:refuse_assignment(slot, first, last)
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
  self:raise(self:explain(self:word_conflict(slot.name), frames))
end

-- Raises the error that the iteration meets under a probe, if any.
function Loop:repeat_to_fail(iteration, probe)
  local thread, ok, message = self:replay(iteration, probe)
  if not ok then self:raise(self:explain(message, frames_of(thread, 0))) end
end

-- Raises an error unless the iteration merely accumulates into what it shares with others.
function Loop:examine(iteration)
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

-- ---- The loop ----

function Loop:run_iterations(first, last)
  for iteration = first, last do
    if self.watcher then self.watcher:enter(iteration) end
    if self.reduction then self.reduction:add(self.arguments, self:call(iteration)) else self:call(iteration) end
  end
end

-- Up to 5.4.4, Lua gives an integer division by zero an earlier line, unless a hook is set as in a replay.
function Loop:fail(message)
  if type(message) == "string" and (message:find("divide by zero") or message:find("'n[/%%]+0'")) then
    self:repeat_to_fail(self.iteration, 1)
  end
  self:raise(message)
end

function Loop:run_watched(count)
  local function explain(message)
    local frames = frames_of(coroutine.running(), 2, Loop.run_watched)
    if getmetatable(message) ~= MadeNan then return self:explain(message, frames) end
    table.remove(frames, 1) -- made_nan itself
    if frames[1] and not message.by then frames[1].currentline = message.line end
    return self:explain(("%s made a NaN"):format(message.by and ("'%s'"):format(message.by) or "an operation"), frames)
  end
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

-- Only a loop that uses random numbers needs a key, and takes a launch's from Lua's generator.
local function new_stream(parent, key)
  local team = parent and parent.stream
  local forks = team and team.forks
  if team then team.forks = forks + 1 end
  return setmetatable({ spare = 0, key = key }, {
    __index = function(stream)
      stream.key = team
        and streams.fork({ key = team.key, iteration = team.iteration, forks = forks })
        or host_random(0) ~ intrinsics.split.salt()
      return stream.key
    end,
  })
end

--- A loop of `kernel` over `axes`: a launch, or with `parent` one of a team's.
---@param axes table
---@param reduction? xpu.Reduction
---@param parent? xpu.InterpretedLoop
---@return xpu.InterpretedLoop
function Loop.new(options, axes, kernel, reduction, parent)
  local self = setmetatable({ options = options, axes = axes, kernel = kernel, reduction = reduction }, Loop)
  self.launch, self.stream = parent or self, new_stream(parent, axes.key)
  for _, frame in ipairs(frames_of(coroutine.running(), 1)) do
    self.site = self.site or is_users(frame) and frame.currentline > 0 and position(frame)
  end
  -- The library asks for single precision only where that changes no result.
  if options.precision == "f32" and not warned_of_precision
    and (type(kernel) ~= "function" or is_users(debug.getinfo(kernel, "S"))) then
    warned_of_precision = true
    io.stderr:write(PRECISION:format(self.site or "?"))
  end
  return self
end

--- Runs all iterations with these extra arguments, and returns the reduction's results.
function Loop:run(...)
  local count, extras, launch = 1, table.pack(...), self.launch
  for _, axis in ipairs(self.axes) do count = count * axis[3] end
  self.arguments = table.move(extras, 1, extras.n, #self.axes + 1, { n = #self.axes + extras.n })
  do
    local outer = intrinsics.stream()
    local _ <close> = setmetatable({}, { __close = function() intrinsics.stream(outer) end })
    intrinsics.stream(self.stream)
    if launch.replaying then -- this loop was watched when its team first ran
      self:run_iterations(0, count - 1)
    else
      local captured <close> = Captured.survey(self, extras)
      local watcher <close> = intrinsics.watch.start(captured.objects, function(...) return self:word_conflict(...) end)
      self.captured, self.watcher = captured, watcher
      captured:replace(host_random, streams.random)
      if launch == self and self.options.trap_nan then
        intrinsics.watch.trap_nan(made_nan, self.run_watched, self, count)
      else
        self:run_watched(count)
      end
    end
  end
  if not self.reduction then return end
  local outcome = table.pack(pcall(self.reduction.results, self.reduction, ...))
  self.iteration = nil
  if not outcome[1] then self:raise(self:explain(outcome[2], {})) end
  return table.unpack(outcome, 2, outcome.n)
end

return Loop
