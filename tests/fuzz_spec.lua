-- A quick slice of the random kernels. tests/fuzz/run.lua takes longer runs.
local support = require("tests.support")
local tables = require("tests.fuzz.tables")

local function fuzz(seed, count, families)
  return support.command({ support.lua, "tests/fuzz/run.lua", seed, count, families, 0 })
end

describe("random kernels", function()
  it("agree with the interpreter", function()
    support.matches(fuzz(1, 36, "long,lean"), "^54 kernels, 0 differences")
  end)

  it("agree with it over grids #compiled", function()
    support.matches(fuzz(1, 18, "grid"), "^18 kernels, 0 differences")
  end)

  it("agree with it on tables of their own #compiled", function()
    support.matches(fuzz(23, 10, "tables"), "^10 kernels, 0 differences")
  end)

  it("meet the limit on memory at a line, also within a single join of paths #once", function()
    local _, limit = tables.kernels({ tables.kernel(22) })
    support.matches(limit, "^fuzz:%d+: the kernel is too large to compile")
  end)

  it("survive a conversion of NaN in lanes that are off", function()
    support.matches(fuzz(17657, 6, "long,lean"), "^9 kernels, 0 differences")
  end)
end)
