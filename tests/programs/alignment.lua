-- Sequence analysis: reads with a known mutation are placed on a genome by edit distance; k-mers are counted.
local xpu = require("xpu")

local BASES, READ, K = 120, 16, 3
local MUTATIONS = { "none", "substitution", "deletion" }

math.randomseed(7)
local letters = {}
for k = 1, BASES do letters[k] = math.random(0, 3) end
local genome = xpu.array(letters, "u8")

local reads, truth = xpu.zeros(18, READ, "u8"), {}
for r = 1, #reads do
  local start, mutation = math.random(BASES - READ), MUTATIONS[r % 3 + 1]
  local read = table.move(letters, start, start + READ, 1, {})
  if mutation == "substitution" then read[8] = (read[8] + 1) % 4 end
  table.remove(read, mutation == "deletion" and 8 or #read)
  reads[r] = read
  truth[r] = { last = start + READ - (mutation == "deletion" and 0 or 1), edits = mutation == "none" and 0 or 1 }
end

-- Sellers' algorithm: calls `report(position, edits)` for the best match that ends at each position.
local function scan(pattern, text, report)
  local column = {}
  for k = 0, READ do column[k] = k end
  for position, base in ipairs(text) do
    local diagonal = column[0]
    for k = 1, READ do
      local cost = pattern[k] == base and 0 or 1
      diagonal, column[k] = column[k], math.min(diagonal + cost, column[k] + 1, column[k - 1] + 1)
    end
    report(position, column[READ])
  end
end

local Match = xpu.struct({ { last = "i32" }, { edits = "u8" }, { unique = "bool" } })
local matches = xpu.zeros(#reads, Match)

xpu.parallel_for(#reads, function(r)
  local best, where, ties = READ + 1, nil, 0
  scan(reads[r], genome, function(position, edits)
    if edits < best then
      best, where, ties = edits, position, 0
    elseif edits == best then
      ties = ties + 1
    end
  end)
  matches[r] = Match({ last = where, edits = best, unique = ties == 0 })
end)

local function window(sequence, from, length)
  local at = from - 1
  return function()
    at = at + 1
    if at < from + length then return sequence[at] end
  end
end

local function encode(sequence, from)
  local code = 0
  for base in window(sequence, from, K) do code = code << 2 | base end
  return code
end

local spectrum = xpu.zeros(xpu.range(0, (1 << 2 * K) - 1), "i32")
xpu.parallel_for(BASES - K + 1, function(i)
  local code = encode(genome, i)
  spectrum[code] = spectrum[code] + 1
end)

local ok, expected = true, {}
for r, answer in ipairs(truth) do
  ok = ok and matches[r].edits == answer.edits and (matches[r].last == answer.last or not matches[r].unique)
end
for i = 1, BASES - K + 1 do
  local code = encode(letters, i)
  expected[code] = (expected[code] or 0) + 1
end
for code = 0, #spectrum - 1 do ok = ok and spectrum[code] == (expected[code] or 0) end
print(("%s alignment: %d reads placed, %d %d-mers counted"):format(ok and "PASS" or "FAIL", #reads, BASES - K + 1, K))
os.exit(ok, true)
