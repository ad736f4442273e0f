-- The cases of the GPU benchmarks: the rows of ../rows.lua, with sizes that fill a GPU and pass its cache, and tiny
-- ones that only show that all works. No array has 2^31 elements.
local facts = {}
for _, class in ipairs(require("tests.bench.rows")) do
  for _, row in ipairs(class) do facts[row[1]] = facts[row[1]] or row end
end

local STREAM, PLACES = 1 << 26, 32000057 -- a prime, as loops.lua needs

--- `against` names the peer that the target is for. A memory row may reach it against the copy instead.
local classes = {
  { name = "compute", title = "Compute", against = "CUDA C", target = 0.95,
    { "mandelbrot", 4096, 17 }, { "kepler", 1 << 23 }, { "black_scholes", 1 << 25 }, { "lorenz", 1 << 20 },
    { "nas_ep", 1 << 18, 5 }, { "n_body", 1 << 16 }, { "docking", 1 << 19 }, { "transport", 1 << 22, 1031 },
    { "hllc", 1 << 24 }, { "hash_search", 1 << 28, 9001 } },
  { name = "memory", title = "Memory", against = "CUDA C", target = 0.95,
    { "copy", STREAM }, { "mul", STREAM }, { "add", STREAM }, { "triad", STREAM }, { "dot", STREAM },
    { "heat", 8192, 17 }, { "heat_3d", 400, 7 }, { "boltzmann", 2800, 17 }, { "sparse_cg", 1 << 22, 2039 },
    { "transpose", 8000, 17 }, { "gather", PLACES }, { "scatter", PLACES }, { "scatter_add", PLACES },
    { "histogram", STREAM }, { "particles", 1 << 23 }, { "rows_of_3", 1 << 24 }, { "stepped", STREAM },
    { "scan", STREAM } },
  { name = "awkward", title = "Awkward", against = "CUDA C", target = 0.95,
    { "row_loop", 8191, 37 }, { "row_sums", 8191, 37 }, { "primes", 3000017 }, { "life", 16001, 17 },
    { "periodic", 8191, 17 }, { "window", PLACES }, { "n_body", 4099 }, { "lorenz", 10007 } },
  { name = "teams", title = "Teams", against = "CUDA C", target = 0.95,
    { "team_matmul", 2048, 64 }, { "team_transpose", 8000, 64 } },
  { name = "small", title = "Small", against = "CuPy", target = 2,
    { "add", 16, 16 }, { "time_steps", 100, 100 }, { "time_steps", 10000 }, { "sparse_cg", 5003, 2039 },
    { "sparse_cg", 100003, 2053 } },
}

--- The classes, each with the cases that the words name, in the form of peers.measure. No name chooses all, and the
--- word "tiny" those sizes.
return function(words)
  local named, chosen = {}, {}
  for _, word in ipairs(words) do named[word] = true end
  local all = #words == (named.tiny and 1 or 0)
  for _, class in ipairs(classes) do
    local cases = { title = class.title, name = class.name, against = class.against, target = class.target }
    for _, case in ipairs(class) do
      local row, n = facts[case[1]], named.tiny and (case[3] or 257) or case[2]
      if all or named[class.name] or named[case[1]] then
        cases[#cases + 1] = { row = row, n = n, cells = n ^ (row.rank or 1), key = row[1] .. " " .. n }
      end
    end
    chosen[#chosen + 1] = cases[1] and cases
  end
  return chosen
end
