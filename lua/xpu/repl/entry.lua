-- What the user typed, as a list of statements to run one by one, so that a failure leaves the locals that the earlier
-- ones made. Expressions count as statements. Lua's own parser decides where each ends.
local _ENV = require("xpu.globals")

---@class xpu.repl.Statement
---@field source string
---@field line integer where it starts in the entry

local entry = {}

---@return string? why the source does not compile
local function fault(source, name) return (select(2, load(source .. "\n", name, "t"))) end

--- Whether a statement may start at `at` that could not be taken as going on with the one before.
local function may_start(text, at)
  if text:sub(at - 1, at - 1) == ";" or text:sub(at - 2, at - 1) == "; " then return true end
  local word = text:match("^[%w_#]+", at)
  return word and word ~= "and" and word ~= "or" and text:find("^%s", at - 1)
end

--- The source as a whole statement, if it is one or is an expression that ends with its line or a semicolon.
local function finished(source)
  if fault(source .. "\n;;") then -- which also rules out `return`
    source = source:find("[;\n]%s*$") and "return " .. source
    if not source or fault(source) then return nil end
  end
  return fault(source .. "@") and source -- Anything compiles in a comment.
end

--- Labels and variables that are to be closed reach to the end of their block.
local function needs_block(source) return source:find("::") or source:find("<%s*close%s*>") end

---@return xpu.repl.Statement[]
local function split(text)
  local statements, from, line = {}, 1, 1
  for at in text:gmatch("[%s;]()%f[^%s;]") do
    local source = may_start(text, at) and finished(text:sub(from, at - 1))
    if source then
      if needs_block(source) then break end
      table.insert(statements, { source = source, line = line })
      from, line = at, line + select(2, source:gsub("\n", ""))
    end
  end
  table.insert(statements, { source = text:sub(from), line = line })
  return statements
end

--- The statements of an entry. A final expression becomes a `return`, and a final semicolon makes it `quiet`.
---@param text string
---@param name string of the chunk
---@param first_line integer
---@return xpu.repl.Statement[]|{ quiet: boolean }|nil
---@return string? message of a syntax error
---@return boolean? unfinished whether more lines may mend that
function entry.parse(text, name, first_line)
  local statements = split(text) --[[@as table]]
  local last = statements[#statements]
  statements.quiet = text:find(";%s*$") ~= nil
  local as_expression = fault("return " .. last.source)
  if not as_expression then
    last.source = "return " .. last.source
    return statements
  end
  local message = fault(("\n"):rep(first_line + last.line - 2) .. last.source, name)
  if not message then return statements end
  return nil, message, message:find("near <eof>$") ~= nil or as_expression:find("near <eof>$") ~= nil
end

return entry
