-- xpu.plot, xpu.image and xpu.progress.
local lfs = require("lfs")
local support = require("tests.support")
local xpu = require("xpu")

describe("a picture #once", function()
  if not support.installed("gnuplot") then return pending("needs gnuplot, which is not installed") end

  it("is a PNG of the size asked for", function()
    local folder <close> = support.temp_dir()
    local path = folder.path .. "/it's \"ünusual\" `x` $(y).PNG"
    xpu.image({ { 1, 2, 0 / 0 }, { 4, math.huge, 6 } }, { file = path, width = 320, height = 200 })
    assert.same({ "\137PNG", 320, 200, 25 }, { string.unpack(">c4xxxxxxxxxxxxI4I4", support.read(path)) })
  end)

  it("keeps titles and labels as text", function()
    local folder <close> = support.temp_dir()
    local title = ("'\"; system('touch %s/ran') `touch %s/ran` @x a_b^c <&> é \\"):format(folder.path, folder.path)
    xpu.plot({ 1, 2, 3 }, { { 1, 4, 9 }, xpu.ones(3, "u8") },
      { file = folder.path .. "/p.svg", title = title, labels = { "100%", "two\nlines" } })
    local svg = support.read(folder.path .. "/p.svg"):gsub("&lt;", "<"):gsub("&gt;", ">"):gsub("&amp;", "&")
    assert.truthy(svg:find(title, 1, true))
    assert.truthy(svg:find(">100%<", 1, true))
    assert.is_nil(lfs.attributes(folder.path .. "/ran"))
  end)

  it("goes to standard output without a file", function()
    support.matches(support.output('xpu.plot({ 0, 10, 0 }, { title = "peak" })'), "peak", "10 %+", "%*%*")
    assert.equal("    ++++@@@@\n    ++++@@@@\n1 x 3, from 0 (blank) to 2 (@)",
      support.output("xpu.image({ { 0, 1, 2 } }, { width = 12 })"))
  end)

  it("takes views, bounds of any kind, booleans, and a single value", function()
    local folder <close> = support.temp_dir()
    local grid = xpu.ones(xpu.range(0, 3), xpu.range(-1, 1), "i16")
    for k, draw in ipairs({
      function(file) xpu.image(grid:transpose(), file) end,
      function(file) xpu.image(xpu.zeros(1, 5, "bool"), file) end,
      function(file) xpu.plot(grid, file) end,
      function(file) xpu.plot({ 7 }, file) end,
    }) do
      local file = ("%s/%d.svg"):format(folder.path, k)
      draw(file)
      support.matches(support.read(file), "</svg>")
    end
  end)

  it("says what is wrong, and leaves the old file", function()
    local folder <close> = support.temp_dir()
    local path = folder.path .. "/old.png"
    support.write(path, "old")
    support.fails(function() xpu.plot({ 1, 2 }, { 1, 2, 3 }, path) end, "pictures_spec.lua:%d+: x has 2 values")
    support.fails(function() xpu.plot({ -1, -2 }, { file = path, logy = true }) end, "gnuplot failed: %S")
    support.fails(function() xpu.image({ 1, 2 }, path) end, "2 dimensions")
    support.fails(function() xpu.plot({ 1, 2 }, "a.jpg") end, "%.png or %.svg")
    support.fails(function() xpu.plot({ 1, 2 }, { titel = "" }) end, "unknown option 'titel'")
    support.fails(function() xpu.plot({ 1, 2 }, folder.path .. "/no/a.png") end, "cannot write")
    assert.equal("old", support.read(path))
    local lua = assert(support.installed(support.lua))
    support.matches(support.start({ lua, "-l", "xpu", "-e", "xpu.plot({ 1, 2 })" }, { env = { PATH = folder.path } })(),
      "install gnuplot%-nox")
  end)
end)

describe("a progress bar #once", function()
  -- Each look at the clock finds a second gone.
  local loop = [[
    local intrinsics, seconds = require("xpu.core").intrinsics, 0
    function intrinsics.now() seconds = seconds + 1; return seconds end
    %s
    for i in xpu.progress(4, "steps") do io.stderr:write(i) end]]

  it("counts, and is silent without a terminal", function()
    assert.equal("1234", support.output(loop:format("")))
  end)

  it("shows the time left on a terminal, and then goes away", function()
    support.matches(support.output(loop:format("function intrinsics.terminal.size() return 80, 24 end")),
      "steps %[#+%.+%]  50%%  0:06 left", "\r\27%[K$")
  end)
end)
