-- Launches a grid kernel with several extents on the default device and on "lua", and says where they differ.
local xpu = require("xpu")
local difference = require("tests.fuzz.difference")
local generate = require("tests.fuzz.generate")
local launches = require("tests.fuzz.grid.launches")

local LAUNCHES = 6

--- `inspected` is what xpu.inspect says of the kernel that agreed last. The others count launches.
local compare = { launches = 0, faults = 0 }

function compare.source(trees)
  local axes = table.concat(trees[1].setting.axes, ", ")
  return ("local _ENV = ... return function(%s)\n%send"):format(axes, generate.text(trees[1]))
end

local function same(x) return x end
local function last(_, later) return later end

local function contents(array)
  if array.type ~= "c64" and array.type ~= "c128" then return array:totable() end
  return { re = array:field("re"):totable(), im = array:field("im"):totable() }
end

-- Returns the results and the outputs, or else the error.
local function run(chunk, setting, launch, arrays, device, how)
  local is_oracle = device == "lua"
  local env = { xpu = xpu, math = math, ipairs = ipairs, error = error }
  env.r = is_oracle and setting.is_single and launches.single or same
  for name, number in pairs(launch.numbers) do env[name] = number end
  local outputs = {}
  for name, array in pairs(arrays) do
    local copy = array.whole:clone():to(device)
    outputs[name] = array.is_output and copy or nil
    for user in pairs(array.users) do env[user] = array.view(copy, user == name) end
  end
  local range = { device = device, independent = setting.form.independent, table.unpack(launch.range) }
  range.precision = setting.is_single and not is_oracle and "f32" or nil
  range.op, range.init = setting.op == "last" and last or setting.op or nil, setting.op == "last" and -1 or nil
  local kernel, returned = chunk(env), xpu.zeros(1, "bool", { device = "lua" })
  local function note(...)
    if select("#", ...) > 0 then returned[1] = true end
    return ...
  end
  local arguments = { range, is_oracle and function(...) return note(kernel(...)) end or kernel }
  if setting.scans then
    outputs.scanned = xpu.zeros(launch.range, "i64", { device = device })
    table.insert(arguments, 2, outputs.scanned)
  end
  how = how or setting.scans and xpu.parallel_scan or setting.op and xpu.parallel_reduce or xpu.parallel_for
  local results = table.pack(pcall(how, table.unpack(arguments)))
  if not results[1] then return nil, tostring(results[2]) end
  for name, array in pairs(outputs) do outputs[name] = contents(array) end
  -- The interpreter cannot know the type of a result that no iteration gives.
  if returned[1] or not is_oracle then outputs.results = table.move(results, 2, results.n, 1, { n = results.n }) end
  return outputs
end

-- The devices word a fault differently, but give the same line, index or value, and iteration.
local function gist(message)
  local line, cause, iteration = message:match("^fuzz:(%d+): (.*) in iteration ([^\n]*)")
  return line and ("%s, %s, %s"):format(line, cause:match("^%a+ ?%a* %-?%d+") or cause:match("%a+"), iteration)
end

local function check(source, chunk, setting, number)
  local launch = launches.draw(setting, number, source:find("for c = .*[lc]%["))
  local arrays, described = {}, {}
  for name in source:gmatch("[%a_]+") do
    local owner = launches.owner(name, setting)
    if owner and not arrays[owner] then
      arrays[owner] = launches.array(owner, setting, launch)
      arrays[owner].users = {}
      table.insert(described, arrays[owner].description)
    end
    if owner then arrays[owner].users[name] = true end
  end
  local actual, message = run(chunk, setting, launch, arrays, xpu.device())
  local expected, fault = run(chunk, setting, launch, arrays, "lua")
  -- Arrays that share memory may race. The compiler also refuses what might, and overlooks reads that have no use.
  if setting.sharing and ("%s %s"):format(message, fault):find("independent = true") then return end
  local kind, details
  if message and not gist(message) then
    kind, details = "refusal", message
  elseif (message and gist(message)) ~= (fault and (gist(fault) or fault)) then
    kind, details = message and "fault" or "missed fault", ("%s, but Lua gives %s"):format(message, fault)
  elseif actual then
    details = difference("outputs", expected, actual)
    kind = details and "wrong value"
  end
  compare.launches, compare.faults = compare.launches + 1, compare.faults + (fault and 1 or 0)
  if not kind and number == 1 then
    local outputs = run(chunk, setting, launch, arrays, xpu.device(), xpu.inspect)
    compare.inspected = outputs and outputs.results[1]
  end
  if not kind then return end
  for _, range in ipairs(launch.range) do table.insert(described, tostring(range)) end
  for name, value in pairs(launch.numbers) do table.insert(described, ("%s = %s"):format(name, value)) end
  return kind, ("%s\n  op %s, %s precision, %s data, sharing %s; %s"):format(details, setting.op,
    setting.is_single and "single" or "double", launch.data, setting.sharing, table.concat(described, ", "))
end

--- As in ../compare.lua, for a list of one kernel.
function compare.kernels(trees)
  compare.inspected = nil
  local source = compare.source(trees)
  local chunk = assert(load(source, "=fuzz")) -- once, so that later launches meet the code that the first one made
  for number = 1, LAUNCHES do
    local kind, details = check(source, chunk, trees[1].setting, number)
    if kind then return kind, details end
  end
end

return compare
