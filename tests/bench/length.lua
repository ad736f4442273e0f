-- Compiles and runs one kernel of LINES random lines, for GNU time to measure: see docs/limits.md.
-- Usage: lua5.4 tests/bench/length.lua LINES
local xpu = require("xpu")

--- Each @ becomes a variable, each $ a fraction and each ? the number of the line.
local SUM = "@ = @ * $ + @ * @ - $"
local FORMS = { SUM, SUM, SUM, SUM, SUM, SUM, "if @ > $ then @ = @ * $ else @ = @ + $ end", "@ = @ + math.sin(@ * $)",
  "@ = @ + x[i * ? % #x + 1]", "for j = 1, i % 3 do @ = @ * $ + j end" }

math.randomseed(1)
local lines = {}
for number = 1, assert(math.tointeger(arg[1]), "give the number of lines") do
  local variable = ("v%d"):format(number % 4 + 1)
  lines[number] = FORMS[math.random(#FORMS)]:gsub("@ = @", variable .. " = " .. variable)
    :gsub("@", function() return "v" .. math.random(4) end):gsub("%$", function() return math.random() end)
    :gsub("%?", number)
end
local kernel = assert(load(([[
  local x = ...
  return function(i)
    local v1, v2, v3, v4 = x[i], x[i], x[i], x[i]
    %s
    return v1 + v2 + v3 + v4
  end]]):format(table.concat(lines, "\n")), "=kernel"))(xpu.ones(1000))
xpu.parallel_reduce(1000, kernel)
assert(xpu.stats().compiles == 1, "the kernel was in the cache: set XPU_CACHE_DIR=/dev/null")
