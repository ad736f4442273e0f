local manual = require("xpu.manual")
local support = require("tests.support")
local xpu = require("xpu")

--- The names of an object's methods: those in the table that its `__index` is, or has as an upvalue.
local function method_names(object)
  local names, index = {}, debug.getmetatable(object).__index
  local tables = { index, getmetatable(object) }
  for k = 1, type(index) == "function" and debug.getinfo(index, "u").nups or 0 do
    table.insert(tables, (select(2, debug.getupvalue(index, k))))
  end
  for _, methods in ipairs(tables) do
    for name, value in pairs(type(methods) == "table" and methods ~= _G and methods or {}) do
      if type(value) == "function" and not name:find("^__") then names[name] = true end
    end
  end
  return names
end

local function documented(name)
  local keys = {}
  for _, member in ipairs(manual.topics[name].members) do keys[member.key] = true end
  return keys
end

local function keys_of(container)
  local keys = {}
  for key in pairs(container) do keys[key] = true end
  return keys
end

describe("the definitions in lua/xpu/definitions/ #once", function()
  it("have exactly the names of the module and of its tables", function()
    assert.same(keys_of(xpu), documented("xpu"))
    for name, value in pairs(xpu) do
      if type(value) == "table" then assert.same(keys_of(value), documented("xpu." .. name)) end
    end
    assert.same(keys_of(xpu.stats()), documented("Stats"))
  end)

  it("have exactly the names of xpu.mpi", function()
    if not package.searchpath("xpu.mpi.core", package.cpath) then return pending("xpu was built without MPI") end
    local names, output = {}, support.output('for name in pairs(require("xpu.mpi")) do print("name " .. name) end')
    for name in output:gmatch("name (%S+)") do names[name] = true end
    assert.same(names, documented("mpi"))
  end)

  it("have every method of each class, and nothing that it lacks", function()
    local queue = xpu.queue()
    for _, object in ipairs({ xpu.zeros(1), xpu.range(1, 2), xpu.device(), queue, queue:record(), xpu.complex(1),
      xpu.struct({ { x = "f64" } }), xpu.vec(1, 2, 3, 4), xpu.dual(1) }) do
      local class = manual.class_of(object)
      local keys = documented(class)
      for name in pairs(method_names(object)) do assert(keys[name], class .. ":" .. name .. " is not described") end
      for name in pairs(keys) do assert(object[name] ~= nil, class .. " has no " .. name) end
    end
  end)

  it("are all read", function()
    local _, files = support.command({ "ls", "lua/xpu/definitions" }):gsub("\n", "")
    assert.equal(files, #manual.chapters)
  end)

  it("give help on every name", function()
    local output = support.output([[
      for name in pairs(require("xpu.manual").topics) do xpu.help(name) end]])
    for name, topic in pairs(manual.topics) do
      assert(name == "xpu" or topic.text[1]:find("%a"), name .. " has no description")
      assert(output:find(topic.heading, 1, true), name)
    end
  end)

  it("are what docs/reference.md was made from (if not, run `make reference`)", function()
    assert.is_true(support.command({ support.lua, "tests/reference.lua" }) == support.read("docs/reference.md"))
  end)
end)

describe("xpu.help #once", function()
  it("takes short names, functions and objects", function()
    support.matches(support.output([[
      xpu.help("erfc") xpu.help(xpu.atomic.cas) xpu.help(xpu.zeros(1).slice) xpu.help(xpu.range(1, 2))
      xpu.help("parallel_for") xpu.help()]]),
      "^xpu.math.erfc%(x%)", "\nxpu.atomic.cas%(container, key, expected, value%)", "\nArray:slice%(", "\nRange\n",
      "\nOptions\n  device ", "\nLaunches\n  parallel_for, ")
  end)

  it("suggests names for a word that is none", function()
    support.fails(function() xpu.help("gaussian") end, "no help on 'gaussian'; see xpu.normal")
    support.fails(function() xpu.help(print) end, "not one of xpu's")
  end)
end)
