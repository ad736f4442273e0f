-- Makes a failing kernel smaller, one edit at a time, for as long as it fails in the same way.
local generate = require("tests.fuzz.generate")

local SIMPLEST = { statement = "", block = "", int = "i", float = "0.5", bool = "(i > 20)", small = "2" }

-- The outermost phrases inside `node` that could stand in its place.
local function stand_ins(node, kind, found)
  for _, part in ipairs(node) do
    if part.kind == kind then
      found[#found + 1] = part
    elseif type(part) == "table" then
      stand_ins(part, kind, found)
    end
  end
  return found
end

-- A variable that has lost its declaration is a global, whose name survives stripping.
local function well_formed(compare, tree)
  local chunk = load(compare.source({ tree }))
  return chunk and not string.dump(chunk, true):find("\4[\x83-\x85]v%d")
end

--- Edits `tree` in place. `compare` is the module that found a difference of that `kind`.
return function(compare, tree, kind)
  local function try(parent, k, replacement)
    local old = parent[k]
    if #generate.text(replacement) >= #generate.text(old) then return false end
    parent[k] = replacement
    if well_formed(compare, tree) and compare.kernels({ tree }) == kind then return true end
    parent[k] = old
    return false
  end

  local function simplify(parent, k)
    local node = parent[k]
    if SIMPLEST[node.kind] and try(parent, k, SIMPLEST[node.kind]) then return true end
    for _, inner in ipairs(stand_ins(node, node.kind == "statement" and "block" or node.kind, {})) do
      if try(parent, k, inner) then return true end
    end
    return false
  end

  -- From the end backwards, so that uses go before their declarations.
  local function sweep(node)
    local changed = false
    for k = #node, 1, -1 do
      while type(node[k]) == "table" and simplify(node, k) do changed = true end
      if type(node[k]) == "table" then changed = sweep(node[k]) or changed end
    end
    return changed
  end

  repeat until not sweep(tree)
end
