-- xpu.profile: where the time went, by kernel and by copy, as a table and as a trace for Perfetto.
local core = require("xpu.core")
local intrinsics = core.intrinsics

-- The layout of an xpu_profile_span.
local SPAN <const> = "iii8i8"

---@class xpu.Profile
---@field package raw { rows: table[], spans: string, start: integer, lost: integer }
local Report = {}
Report.__index = Report

local function tally(rows, activity)
  local list = {}
  for _, row in ipairs(rows) do
    local kind, name, device, count, nanoseconds, bytes = table.unpack(row)
    if kind == activity then
      local time = nanoseconds * 1e-9
      list[#list + 1] = { name = name, device = device, launches = count, compile_time = 0.0, time = time,
        bytes = bytes, bandwidth = time > 0 and bytes / time or 0.0 }
    end
  end
  table.sort(list, function(a, b) return a.time > b.time end)
  return list
end

-- The part of a compilation that serves all devices counts for the first that ran the kernel.
local function add_compile_times(rows, kernels)
  for _, row in ipairs(rows) do
    local kind, name, device, _, nanoseconds = table.unpack(row)
    for _, kernel in ipairs(kind == "compile" and kernels or {}) do
      if kernel.name == name and (device == "" or device == kernel.device) then
        kernel.compile_time = kernel.compile_time + nanoseconds * 1e-9
        break
      end
    end
  end
end

local function tabulate(lines, heading, unit, rows)
  local width = #heading
  for _, row in ipairs(rows) do width = math.max(width, utf8.len(row.name) or #row.name) end
  local function add(name, ...)
    lines[#lines + 1] = name .. (" "):rep(width - (utf8.len(name) or #name))
      .. ("  %-8s %9s %11s %11s %10s %8s"):format(...)
  end
  if #rows > 0 then add(heading, "device", unit, "compile ms", "device ms", "each us", "GB/s") end
  for _, row in ipairs(rows) do
    add(row.name:gsub("%c", " "), row.device, row.launches, ("%.1f"):format(row.compile_time * 1e3),
      ("%.3f"):format(row.time * 1e3), ("%.1f"):format(row.time / row.launches * 1e6),
      ("%.1f"):format(row.bandwidth * 1e-9))
  end
end

function Report:__tostring()
  local lines = {}
  tabulate(lines, "kernel", "launches", self.kernels)
  tabulate(lines, "copy", "copies", self.copies)
  lines[#lines + 1] = ("%.3f ms in all"):format(self.time * 1e3)
  return table.concat(lines, "\n")
end

local function json_string(text)
  local escaped = utf8.len(text) and '[%c"\\]' or '[%c"\\\128-\255]'
  return '"' .. text:gsub(escaped, function(byte) return ("\\u%04x"):format(byte:byte()) end) .. '"'
end

local function microseconds(nanoseconds) return ("%d.%03d"):format(nanoseconds // 1000, nanoseconds % 1000) end

--- The timeline, in the JSON format of Chrome's traces.
---@return string
function Report:trace()
  local raw, events = self.raw, {}
  for at = 1, #raw.spans, SPAN:packsize() do
    local number, thread, start, finish = SPAN:unpack(raw.spans, at)
    local kind, name, device = table.unpack(raw.rows[number + 1])
    events[#events + 1] = ('{"ph":"X","pid":1,"tid":%d,"cat":"%s","name":%s,"ts":%s,"dur":%s,"args":{"device":"%s"}}')
      :format(thread, kind, json_string(kind == "compile" and "compile " .. name or name),
        microseconds(start - raw.start), microseconds(finish - start), device)
  end
  return ('{"otherData":{"events_left_out":%d},"traceEvents":[\n%s\n]}\n'):format(raw.lost, table.concat(events, ",\n"))
end

--- Writes the trace to a file.
---@param path string
function Report:save(path) intrinsics.write_file(path, self:trace()) end

local profile = {}

--- Waits for all work, and starts to record.
function profile.start()
  core.sync()
  intrinsics.start_recording()
end

--- Waits for all work, and reports on what happened since the start.
---@return xpu.Profile
function profile.stop()
  local finished, failure = pcall(core.sync)
  local rows, spans, start, finish, lost = intrinsics.stop_recording()
  if not finished then error(failure, 0) end
  local kernels = tally(rows, "launch")
  add_compile_times(rows, kernels)
  return setmetatable({ kernels = kernels, copies = tally(rows, "copy"), time = (finish - start) * 1e-9,
    raw = { rows = rows, spans = spans, start = start, lost = lost } }, Report)
end

return setmetatable(profile, {
  __call = function(_, f, ...)
    if type(f) ~= "function" then intrinsics.operands.raise("xpu.profile takes a function, but got " .. tostring(f)) end
    local report
    do
      profile.start()
      local _ <close> = setmetatable({}, { __close = function() report = profile.stop() end })
      f(...)
    end
    return report
  end,
})
