-- Whole programs, written as a scientist would write them. Each checks its own result.
local support = require("tests.support")

describe("the program", function()
  for path in support.command({ "find", "tests/programs", "-name", "*.lua" }):gmatch("[^\n]+") do
    it(path, function() support.matches(support.command({ support.lua, path }), "^PASS") end)
  end
end)
