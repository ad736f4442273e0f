-- The module table: what the C core offers, and parts written in Lua that load when they are first used.
local core = require("xpu.core")

core.set_library((debug.getinfo(1, "S").source:gsub("%.lua$", "")))

---@class xpu
local xpu = { version = "0.1.0" }

for name, value in pairs(core) do
  xpu[name] = value
end
xpu.intrinsics, xpu.result_models, xpu.result_types, xpu.set_library = nil, nil, nil, nil

--- Where each part comes from: a whole module, or one field of it.
---@type table<string, { module: string, field?: string }>
local parts = {
  complex = { module = "xpu.complex" },
  dual = { module = "xpu.dual" },
  help = { module = "xpu.manual.help" },
  native = { module = "xpu.native" },
  normal = { module = "xpu.random", field = "normal" },
  profile = { module = "xpu.profile" },
  random = { module = "xpu.random", field = "random" },
  vec = { module = "xpu.vec" },
}

return setmetatable(xpu, {
  __index = function(_, name)
    local part = parts[name]
    if not part then return nil end
    local value = require(part.module)
    if part.field then value = value[part.field] end
    xpu[name] = value
    return value
  end,
  __pairs = function()
    for name in pairs(parts) do local _ = xpu[name] end
    return next, xpu
  end,
})
