-- The limits of docs/limits.md: each is reached, and then passed.
local support = require("tests.support")
local xpu = require("xpu")

local x, y = xpu.ones(4), xpu.zeros(4)

local function list_of(count, item)
  local list = {}
  for k = 1, count do list[k] = item(k) end
  return list
end

local function repeated(count, value) return list_of(count, function() return value end) end

local function wrapped(depth, value, wrap)
  for level = 1, depth do value = wrap(value, level) end
  return value
end

--- Compiles as far as the C source, which is where the limits of kernels lie.
local function compile(kernel, ...) xpu.inspect(4, kernel, ...) end

local function store(i, f) y[i] = f(x[i]) end

--- Each has a size that works, one that does not, what its error says, and a use of that size.
local LIMITS = {
  ["dimensions of an array"] = { 8, 9, "at most 8 dimensions", function(n) xpu.zeros(repeated(n, 1)) end },
  ["dimensions of a range"] = { 8, 9, "at most 8 dimensions",
    function(n) xpu.inspect(repeated(n, 1), function() end) end },
  ["iterations"] = { 1 << 31, 1 << 32, "more than 2^63", function(n) xpu.inspect({ n, n }, function() end) end },
  ["the size of a struct"] = { 1 << 30, (1 << 30) + 1, "at most 1073741824 bytes",
    function(n) xpu.struct({ { bytes = { "u8", n } } }) end },
  ["the nesting of structs"] = { 32, 33, "at most 32 deep",
    function(n) wrapped(n, "u8", function(inner) return xpu.struct({ { inner = inner } }) end) end },
  ["arguments of xpu.map"] = { 64, 65, "at most 64",
    function(n) xpu.map(math.max, table.unpack(repeated(n - 1, x))) end },
  ["arguments of a C function"] = { 32, 33, "at most 32",
    function(n) xpu.cfunction({ name = "f", source = "", args = repeated(n, "f64") }) end },
  ["threads"] = { 1024, 1025, "from 1 to 1024", function(n) xpu.inspect({ 1, threads = n }, function() end) end },
  ["a local table"] = { 4096, 4097, "4096 passes", function(n)
    compile(function(i)
      local list = {}
      for k = 1, n do list[k] = x[i] * k end
      y[i] = list[i]
    end)
  end },
  ["strings that one value can be"] = { 4096, 4097, "more than 4096",
    function(n) compile(function(i, names) y[i] = names[i] == "3" and 1 or 0 end, list_of(n, tostring)) end },
  ["the nesting of captured tables"] = { 1990, 2001, "at most 2000 deep", function(n)
    local kernel = load("local _, t = ... " .. ("t = t[1] "):rep(n) .. "return t")
    compile(kernel, wrapped(n, 0, function(t) return { t } end))
  end },
  ["closures that call one another"] = { 100, 102, "recursive", function(n)
    compile(store, wrapped(n, math.abs, function(inner) return function(v) return inner(v) + 1 end end))
  end },
  ["the nesting of a result"] = { 16, 17, "nested more than 16 deep",
    function(n) compile(load("return " .. ("{"):rep(n) .. "..." .. ("}"):rep(n))) end },
  ["the nesting of calls"] = { 450, 1001, "nested more than 1000 deep", function(n)
    compile(store, wrapped(n, math.abs, function(inner, level)
      local source = "local f = ... return function(v) if v > %d then return f(v) + 1 end return v end"
      return load(source:format(level))(inner)
    end))
  end },
}

describe("the limit #once", function()
  for name, limit in pairs(LIMITS) do
    it("on " .. name .. " is as stated", function()
      local within, beyond, message, use = table.unpack(limit)
      use(within)
      support.fails(function() use(beyond) end, (message:gsub("%p", "%%%0")))
    end)
  end

  it("on nesting is lower on a small stack #no_asan", function()
    support.matches(support.command({ "sh", "-c", 'ulimit -s 256 && exec "$0" -l xpu -e "$1"', support.lua, [[
      local f, done, message = math.abs, true, nil
      for level = 1, 1000 do
        f = load(("local f = ... return function(v) for k = 1, v do v = f(k) + %d end return v end"):format(level))(f)
        if done then done, message = pcall(xpu.inspect, 4, f) end
      end
      print(message)
      local list
      for _ = 1, 1900 do list = { next = list } end
      print(pcall(xpu.inspect, 4, load("local _, node = ... " .. ("node = node.next "):rep(1900)), list))]] }),
      "calls are nested too deeply for this thread's stack", "tables are nested too deeply for this")
  end)

  it("on nesting also ends cycles", function()
    local first, second = {}, {}
    setmetatable(first, { __index = second })
    setmetatable(second, { __index = first })
    support.fails(function() compile(function(i) y[i] = first.missing end) end, "nested more than 1000 deep")
    support.fails(function()
      compile(function()
        local cycle = {}
        cycle.next = cycle
        return cycle
      end)
    end, "nested more than 16 deep")
  end)
end)
