-- xpu.profile. Times are checked against each other only.
local support = require("tests.support")
local xpu = require("xpu")

local function row_named(rows, name)
  for _, row in ipairs(rows) do
    if row.name == name then return row end
  end
end

describe("xpu.profile #compiled", function()
  it("counts launches, bytes and copies, queued ones too", function()
    local x, y, queue = xpu.ones(5000), xpu.zeros(1000, "f32"), xpu.queue()
    local report = xpu.profile(function(times)
      for k = 1, times do
        xpu.parallel_for({ 1000, name = "scale", queue = k == 1 and queue or nil }, function(i) y[i] = k * x[i] end)
      end
      x:clone()
    end, 3)
    local scale = row_named(report.kernels, "scale")
    assert.same({ 1, 3, 3 * 44000 }, { #report.kernels, scale.launches, scale.bytes })
    assert.is_true(scale.compile_time > 0 and scale.time > 0 and scale.time < report.time)
    assert.equal(scale.bytes / scale.time, scale.bandwidth)
    assert.same({ 1, 1, 40000 }, { #report.copies, report.copies[1].launches, report.copies[1].bytes })
    support.matches(tostring(report), "launches", "\nscale +%S+ +3 ")
    assert.same({}, xpu.profile(function() end).kernels)
  end)

  it("writes a trace that is JSON whatever the names hold #once", function()
    local folder <close> = support.temp_dir()
    local name = 'a "b"\n\\ é'
    xpu.profile(function() xpu.parallel_reduce({ 5, name = name }, function(i) return i end) end)
      :save(folder.path .. "/trace.json")
    local events = require("dkjson").decode(support.read(folder.path .. "/trace.json")).traceEvents
    local launch = events[#events]
    assert.same({ "X", name, "launch", "compile " .. name }, { launch.ph, launch.name, launch.cat, events[1].name })
    assert.is_true(events[1].ts + events[1].dur <= launch.ts)
  end)

  it("stops when its function fails, and is not nested #once", function()
    support.fails(function() xpu.profile(function() xpu.profile.start() end) end, "already")
    support.fails(xpu.profile.stop, "no profile")
  end)
end)
