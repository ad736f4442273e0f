-- The rows of `make bench`. `sizes` are values of n: first one whose data fit the cache, then one far beyond it.
-- A peer's arrays hold `each` * n ^ `rank` elements, and `inputs` has a letter for each thing that it must prepare:
-- the inputs a, b and c, s for a in single precision, p for places, m for a sparse matrix, o for an output that
-- starts as a. `bytes` is the least traffic to memory for each of n ^ `rank`; `written` marks a large output that is
-- never read. Results must agree to 1e-9, or to `tolerance`.
local STREAM, INDEXED = { 30011, 1 << 24 }, { 30011, 8000009 }

return {
  { name = "compute", title = "Compute", mean = 3, least = 0.95,
    { "mandelbrot", sizes = { 127, 1024 }, rank = 2, tolerance = 1e-4 }, -- C fuses, and the edge is chaotic
    { "kepler", sizes = { 10007, 1 << 19 }, inputs = "ab" },
    { "black_scholes", sizes = { 10007, 1 << 21 }, inputs = "abc" },
    { "lorenz", sizes = { 1009, 1 << 15 }, inputs = "abc" },
    { "nas_ep", sizes = { 251, 1 << 13 }, each = 12 },
    { "n_body", sizes = { 509, 4096 }, each = 4, inputs = "a" },
    { "docking", sizes = { 509, 1 << 13 }, each = 4, inputs = "s", tolerance = 1e-4 },
    { "transport", sizes = { 10007, 1 << 18 }, inputs = "ab" },
    { "hllc", sizes = { 10007, 1 << 21 }, each = 3, inputs = "abc" },
    { "hash_search", sizes = { 100003, 1 << 24 }, each = 0 },
  },
  { name = "memory", title = "Memory", least = 0.95,
    { "copy", sizes = STREAM, inputs = "a", bytes = 16, written = true },
    { "mul", sizes = STREAM, inputs = "a", bytes = 16, written = true },
    { "add", sizes = STREAM, inputs = "ab", bytes = 24, written = true },
    { "triad", sizes = STREAM, inputs = "ab", bytes = 24, written = true },
    { "dot", sizes = STREAM, inputs = "ab", bytes = 16 },
    { "heat", sizes = { 211, 4096 }, rank = 2, inputs = "a", bytes = 16, written = true },
    { "heat_3d", sizes = { 37, 256 }, rank = 3, inputs = "a", bytes = 16, written = true },
    { "boltzmann", sizes = { 67, 1500 }, rank = 2, each = 9, inputs = "a", bytes = 144, written = true },
    { "sparse_cg", sizes = { 5003, 1 << 21 }, inputs = "am", bytes = 736 },
    { "transpose", sizes = { 211, 4000 }, rank = 2, inputs = "a", bytes = 16, written = true },
    { "gather", sizes = INDEXED, inputs = "ap", bytes = 20 },
    { "scatter", sizes = INDEXED, inputs = "ap", bytes = 20 },
    { "scatter_add", sizes = INDEXED, inputs = "ap", bytes = 13 },
    { "histogram", sizes = STREAM, inputs = "a", bytes = 8 },
    { "particles", sizes = { 10007, 1 << 22 }, each = 6, inputs = "o", bytes = 96 },
    { "rows_of_3", sizes = { 10007, 1 << 22 }, each = 3, inputs = "a", bytes = 72 },
    { "stepped", sizes = STREAM, inputs = "a", bytes = 24 },
    { "scan", sizes = STREAM, inputs = "a", bytes = 16 },
  },
  { name = "small", title = "Small", mean = 2,
    { "time_steps", sizes = { 100, 1000, 10000 }, inputs = "oa" },
    { "dot", sizes = { 100, 1000, 10000 }, inputs = "ab" },
    { "triad", sizes = { 16 }, inputs = "ab" },
  },
  { name = "teams", title = "Teams", least = 0.95, apart = true,
    { "team_matmul", sizes = { 512 }, rank = 2, inputs = "ab" },
    { "team_transpose", sizes = { 4000 }, rank = 2, inputs = "a" },
  },
}
