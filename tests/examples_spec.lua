-- Every example checks itself; here each runs at a small size. Every Lua block of the manual runs too.
local lfs = require("lfs")
local support = require("tests.support")
local xpu = require("xpu")

local SMALL = {
  cavity = 24, cfunction = false, conjugate_gradient = 24, heat = 24, mandelbrot = 120, nas_ep = "S", nbody = 64,
  queues = 1000, structs = 500, teams = 2, vegas = 2e4, axpy = false,
}
-- These have specs of their own, which build or start what they need.
local ELSEWHERE = { interop = true }
-- Too long for the interpreter and for the stand-ins, which run threads one after another.
local LONG = { axpy = true, cavity = true, nas_ep = true }

local function files(folder, suffix)
  local names = {}
  for name in lfs.dir(folder) do names[#names + 1] = name:match("^(.*)%" .. suffix .. "$") end
  table.sort(names)
  return names
end

describe("the example", function()
  for _, name in ipairs(files("examples", ".lua")) do
    if not ELSEWHERE[name] and not name:find("^mpi") then
      it(name .. " passes" .. (LONG[name] and " #once" or ""), function()
        assert.is_not_nil(SMALL[name], "this example has no small size yet")
        local words = { support.lua, "examples/" .. name .. ".lua", SMALL[name] or nil }
        support.matches(support.command(words), "%d")
      end)
    end
  end
end)

describe("the Lua in #once", function()
  local pages = { "README.md" }
  for _, name in ipairs(files("docs", ".md")) do pages[#pages + 1] = "docs/" .. name .. ".md" end

  for _, page in ipairs(pages) do
    -- The blocks of a page make one script, with its lines where they are on the page.
    local lines, inside, any = {}, false, false
    for line in io.lines(page) do
      if line:find("^%s*```") then inside = line:find("```lua$") ~= nil end
      lines[#lines + 1] = inside and not line:find("^%s*```") and line or ""
      any = any or inside
    end
    if any then
      it(page .. " runs", function()
        local folder <close> = support.temp_dir()
        support.write(folder.path .. "/page.lua", table.concat(lines, "\n"))
        support.command({ support.lua, "-l", "xpu", "page.lua" },
          { directory = folder.path, env = { XPU_DEVICE = xpu.device().backend } })
      end)
    end
  end
end)
