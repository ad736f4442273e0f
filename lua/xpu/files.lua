-- Whole files, with errors at the user's line.
local raise = require("xpu.core").intrinsics.operands.raise

local files = {}

---@param path any
---@param bytes string
function files.write(path, bytes)
  if type(path) ~= "string" or path:find("\0", 1, true) then raise("a path must be a string without zero bytes") end
  local file, problem = io.open(path, "wb")
  if not file then return raise("cannot write " .. problem) end
  local written, cause = file:write(bytes)
  local closed, late_cause = file:close()
  if not (written and closed) then raise(("cannot write %s: %s"):format(path, cause or late_cause)) end
end

---@param path string
---@return string
function files.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

return files
