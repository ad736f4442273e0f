-- A quick slice of the random kernels. tests/fuzz/run.lua takes longer runs.
local support = require("tests.support")

describe("random kernels", function()
  it("agree with the interpreter", function()
    support.matches(support.command({ support.lua, "tests/fuzz/run.lua", 1, 36, 6, 0 }), "54 kernels, 0 differences")
  end)

  it("survive a conversion of NaN in lanes that are off", function()
    local output = support.command({ support.lua, "tests/fuzz/run.lua", 17657, 6 })
    support.matches(output, "9 kernels, 0 differences")
  end)
end)
