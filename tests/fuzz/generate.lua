-- Grows the tree of one random kernel from a seed. A node is a list of strings and nodes, with the `kind`
-- of phrase that it is. The same seed always gives the same tree.
local grammar = require("tests.fuzz.grammar")
local language = require("tests.fuzz.grid.language")
local launches = require("tests.fuzz.grid.launches")
local lean = require("tests.fuzz.lean")

local MOST_STATEMENTS, LEAN_STATEMENTS, NESTING, EXPRESSION_DEPTH, FLOAT_OUTPUTS = 16, 4, 3, 3, 12
local SIGILS = "[$@!?`]"

local Generator = {}
Generator.__index = Generator

function Generator:visible(kind, assignable)
  local names, jumps = {}, kind == "label" or kind == "exit"
  for k = #self.scope, 1, -1 do
    local variable = self.scope[k]
    if jumps and variable.kind == "function" then break end
    if variable.kind == kind and not (assignable and variable.constant) then names[#names + 1] = variable.name end
  end
  return names
end

function Generator:applies(template)
  for sigil, kind in template:gmatch("([@!])([%a_]+)") do
    if #self:visible(kind, sigil == "!") == 0 then return false end
  end
  return true
end

-- Weighted choice among the templates whose variables exist.
function Generator:choose(templates)
  local total, weight, chosen = 0, 1, nil
  for _, entry in ipairs(templates) do
    if type(entry) == "number" then
      weight = entry
    else
      if self:applies(entry) then
        total = total + weight
        if math.random() * total < weight then chosen = entry end
      end
      weight = 1
    end
  end
  return chosen
end

function Generator:open(how, constants)
  local scope = self.scope
  table.insert(self.marks, #scope)
  if how == "loop" then table.insert(scope, { kind = "exit", name = "break" }) end
  if how == "function" then table.insert(scope, { kind = "function" }) end
  table.move(constants, 1, #constants, #scope + 1, scope)
end

function Generator:close()
  for k = #self.scope, table.remove(self.marks) + 1, -1 do self.scope[k] = nil end
end

function Generator:block(length)
  local node = { kind = "block" }
  for k = 1, length do
    if k > 1 and self.statements <= 0 then break end
    self.statements = self.statements - 1
    local nests = #self.marks < NESTING and self.statements > 0 and math.random() < 0.35
    local templates = self.grammar[nests and "rules" or "leaves"].statement
    node[k] = self:expand("statement", self:choose(templates) .. "\n", 0)
  end
  return node
end

function Generator:phrase(kind, depth)
  local rules = self.grammar.rules[kind]
  local nests = rules and math.random() * EXPRESSION_DEPTH > depth + 0.5
  return self:expand(kind, self:choose(nests and rules or self.grammar.leaves[kind]), depth + 1)
end

function Generator:expand(kind, template, depth)
  local node, names, constants, declared, from = { kind = kind }, {}, {}, {}, 1
  for at, sigil, word, after in template:gmatch("()(" .. SIGILS .. ")(%w[%a_]*)()") do
    local part = ""
    if word:find("^%d") then
      part = names[tonumber(word:sub(1, 1))] .. word:sub(2)
    elseif sigil == "?" or sigil == "`" then
      self.names = self.names + 1
      local variable = { kind = word, name = "v" .. self.names, constant = sigil == "`" }
      table.insert(names, variable.name)
      table.insert(variable.constant and constants or declared, variable)
      part = word == "label" and "" or variable.name
    elseif sigil ~= "$" then
      local choices = self:visible(word, sigil == "!")
      part = choices[math.random(math.random(#choices))] -- favours the latest
    elseif word == "open" or word == "loop" or word == "function" then
      self:open(word, constants)
    elseif word == "close" then
      self:close()
    else
      part = word == "block" and self:block(math.random(3)) or self:phrase(word, depth)
    end
    table.insert(node, template:sub(from, at - 1))
    table.insert(node, part)
    from = after
  end
  table.insert(node, template:sub(from))
  table.move(declared, 1, #declared, #self.scope + 1, self.scope)
  return node
end

-- How the final value of each kind of variable is brought to light.
local AS_INTEGER = {
  int = "V", bool = "(V and 1 or 2)", maybe = "(V or V == nil and 5 or 6)", key = '(V == "a" and 1 or 2)',
  record = "V.a * 7 + V.b", point = "V.a * 7 + V.b", list = "total(table.unpack(V))",
}
local AS_FLOAT = { float = "V", mixed = "V * 1.0", record = "V.x", point = "V.x" }

function Generator:reveal()
  local node, slot = { kind = "block" }, 4
  local function add(text, variable)
    table.insert(node, { kind = "statement", (text:gsub("V", variable.name)), "\n" })
  end
  for _, variable in ipairs(self.scope) do
    if AS_INTEGER[variable.kind] then
      add("out_ints[i] = out_ints[i] * 31 + " .. AS_INTEGER[variable.kind], variable)
    end
    if AS_FLOAT[variable.kind] and slot < FLOAT_OUTPUTS then
      slot = slot + 1
      add(("out_floats[i][%d] = %s"):format(slot, AS_FLOAT[variable.kind]), variable)
    end
  end
  return node
end

local generate = { FLOAT_OUTPUTS = FLOAT_OUTPUTS }

local function new_generator(templates, statements)
  return setmetatable({ grammar = templates, scope = {}, marks = {}, names = 0, statements = statements }, Generator)
end

--- The body of a function of the index `i`.
function generate.kernel(seed)
  math.randomseed(seed)
  -- Most are short, because the C compiler's time grows with the length.
  local self = new_generator(grammar, 1 + math.random(math.random(MOST_STATEMENTS - 1)))
  local start = self:expand("statement", "local ?int, ?float = $int, $float\n", 1)
  local body = self:block(self.statements)
  return { kind = "kernel", { kind = "block", start }, body, self:reveal() }
end

--- The same for a lean kernel. Successive seeds take the forms in turn; `reduces` says how it is launched.
function generate.lean_kernel(seed)
  math.randomseed(seed)
  local self, form = new_generator(lean, LEAN_STATEMENTS), lean.forms[seed % #lean.forms + 1]
  local tree = { kind = "kernel", form = form[1], reduces = math.random(3) == 1 }
  tree[1] = self:expand("start", "local ?int, ?float = ints[i], floats[i]\n", 0)
  for part in form[2]:gmatch("[^\n]+") do table.insert(tree, self:expand("statement", part .. "\n", -1)) end
  table.insert(tree, self:reveal())
  return tree
end

--- The same for a kernel over a grid, whose `setting` says how it is launched.
function generate.grid_kernel(seed)
  local tree = { kind = "kernel", setting = launches.setting(seed) }
  local templates, fill = language.of(tree.setting)
  local self = new_generator(templates, 0)
  for part in fill(tree.setting.form[2]):gmatch("[^\n]+") do
    table.insert(tree, self:expand("statement", part .. "\n", -1))
  end
  return tree
end

--- What a template gives in another language, with about so many statements in its blocks.
function generate.statement(templates, template, statements)
  return new_generator(templates, statements):expand("statement", template, 0)
end

function generate.text(node)
  if type(node) == "string" then return node end
  local parts = {}
  for k, part in ipairs(node) do parts[k] = generate.text(part) end
  return table.concat(parts)
end

return generate
