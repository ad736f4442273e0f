-- Launches
-- A kernel is a plain Lua function. See launches.md and language.md.
---@meta _

---@class xpu
local xpu = {}

--- Runs `f(i, ...)` once for each index, in any order and at the same time. With several dimensions it is
--- `f(i, j, ...)`. The kernel may read whatever it captures, and write to arrays. A race is an error.
---
--- ```lua
--- local x = xpu.zeros(1000)
--- xpu.parallel_for(#x, function(i) x[i] = i * i end)
--- assert(x[12] == 144)
--- ```
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions # One dimension, or a list of them with any options.
---@param f function # The kernel.
---@param ... any # More arguments, which follow the indices.
---@return any # An event if there is a `queue`.
function xpu.parallel_for(range, f, ...) end

--- Combines what `f(i, ...)` returns for all indices: by default it adds. Several results are combined separately,
--- and tables field by field. An iteration that returns nothing is left out.
---
--- ```lua
--- local x = xpu.array({ 3, -1, 4 })
--- local lowest, where = xpu.parallel_reduce({ #x, op = "minloc" }, function(i) return x[i] end)
--- assert(lowest == -1 and where == 2)
--- ```
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions # One dimension, or a list of them with any options.
---@param f function # The kernel.
---@param ... any # More arguments, which follow the indices.
---@return any ... # The results; with `into` that array, and with a `queue` an event.
function xpu.parallel_reduce(range, f, ...) end

--- Sets `out[i]` to what `f` returned for the indices up to `i`, combined.
---
--- ```lua
--- local sums = xpu.zeros(4, "i64")
--- assert(xpu.parallel_scan(4, sums, function(i) return i end) == 10 and sums[3] == 6)
--- ```
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions # The indices, with any options.
---@param out xpu.Array|xpu.List # An array for each result.
---@param f function # The kernel.
---@param ... any # More arguments, which follow the index.
---@return any ... # The totals.
function xpu.parallel_scan(range, out, f, ...) end

--- Runs `f(team, i, ...)` once for each team. A team's own loops spread over its threads on a GPU and over SIMD lanes
--- on a CPU, and xpu places the barriers between them.
---
--- ```lua
--- local m, sums = xpu.ones(8, 100), xpu.zeros(8)
--- xpu.parallel_teams(8, function(team, i)
---   sums[i] = team:parallel_reduce(100, function(j) return m[i][j] end)
--- end)
--- assert(sums[8] == 100)
--- ```
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions # The teams, with any options.
---@param f fun(team: xpu.Team, ...: any) # The body.
---@param ... any # More arguments, which follow the indices.
---@return any # An event if there is a `queue`.
function xpu.parallel_teams(range, f, ...) end

--- The indices from `first` to `last`, both included, for a launch, a slice or the bounds of an array.
---@param first number
---@param last number
---@param step? number # 1 by default; it may be negative.
---@return xpu.Range
function xpu.range(first, last, step) end

--- Compiles a launch without running it, to show the generated code and what it depends on.
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions # As for the launch. It may also name a `target`.
---@param f function # The kernel.
---@param ... any # More arguments, which follow the indices.
---@return xpu.Inspection
function xpu.inspect(range, f, ...) end

--- Counts what this Lua state has done so far.
---@return xpu.Stats
function xpu.stats() end

--- As `math.random`: a float in [0, 1), or an integer from 1 to `m` or from `m` to `n`. In a kernel each iteration has
--- its own stream, which is the same on every device. `math.randomseed` fixes the streams.
---@param m? integer
---@param n? integer
---@return number
function xpu.random(m, n) end

--- A Gaussian random number, from the same stream as `xpu.random`.
---@param mean? number # 0 by default.
---@param deviation? number # 1 by default.
---@return number
function xpu.normal(mean, deviation) end

--- Updates of `container[key]` that no other iteration can split. Each returns the value from before.
---@class xpu.atomic
---@field add fun(container: any, key: any, value: number): any # Adds.
---@field min fun(container: any, key: any, value: number): any # Keeps the smaller.
---@field max fun(container: any, key: any, value: number): any # Keeps the larger.
---@field band fun(container: any, key: any, value: integer): any # Bitwise and.
---@field bor fun(container: any, key: any, value: integer): any # Bitwise or.
---@field exchange fun(container: any, key: any, value: any): any # Stores.
---@field cas fun(container: any, key: any, expected: any, value: any): any # Stores if it finds `expected`.
xpu.atomic = {}

--- One dimension: a count `n`, which stands for 1 to n, or a range. A whole float such as `1e6` is a count.
---@alias xpu.Extent number|xpu.Range

--- The list holds the dimensions of a launch, and these keys its options.
---@class xpu.LaunchOptions
---@field [integer] xpu.Extent|xpu.Extent[]
---@field device? xpu.Device|string # Where it runs. By default where its arrays are, else the default device.
---@field queue? xpu.Queue # Runs it apart from the caller.
---@field name? string # Its label in errors and profiles. By default the file and the line.
---@field precision? "f64"|"f32" # "f32" makes float arithmetic single.
---@field math? "exact"|"fused"|"fast" # "fused" lets `a * b + c` round once, and "fast" allows approximations.
---@field independent? boolean # A promise that iterations do not conflict, where xpu cannot prove it.
---@field unchecked? boolean # Leaves out the checks of bounds and of stored integers.
---@field trap_nan? boolean # Makes it an error to produce a NaN.
---@field op? any # "sum", "prod", "min", "max", "minloc", "maxloc", "and", "or", an associative function, or a list.
---@field init? any # What a reduction or a scan starts from. A function as `op` needs it.
---@field into? xpu.Array # Keeps the results of a reduction on the device.
---@field exclusive? boolean # A scan leaves element i out of `out[i]`.
---@field threads? integer # In each team.
---@field target? string # For `xpu.inspect`: a GPU that need not be there, such as "cuda:sm_90" or "hip:gfx90a".

--- Evenly spaced indices. `#range` is their count.
---@class xpu.Range
---@field first integer # The first index.
---@field last integer # The last index that it reaches.
---@field step integer # From one index to the next.
---@operator len: integer

--- What the body of `xpu.parallel_teams` receives first.
---@class xpu.Team
local Team = {}

--- An array of zeros that only this team has. Its size must be fixed for the launch.
---@param ... number|xpu.ElementType # The extents, and then optionally a type.
---@return xpu.Array
function Team:shared(...) end

--- As `xpu.parallel_for`, over the team's threads. The range may differ between teams.
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions
---@param f function
---@param ... any
function Team:parallel_for(range, f, ...) end

--- As `xpu.parallel_reduce`, over the team's threads. It takes `op` and `init`.
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions
---@param f function
---@param ... any
---@return any ...
function Team:parallel_reduce(range, f, ...) end

--- As `xpu.parallel_scan`, over the team's threads. It takes `op`, `init` and `exclusive`.
---@param range xpu.Extent|xpu.Extent[]|xpu.LaunchOptions
---@param out xpu.Array|xpu.List
---@param f function
---@param ... any
---@return any ...
function Team:parallel_scan(range, out, f, ...) end

--- What `xpu.inspect` finds.
---@class xpu.Inspection
---@field source string # The generated code.
---@field notes string # What it is specialised on, which checks remain, and whether it runs in lanes.
---@field binary? string # The compiled kernel, if there was a `target`.

--- What `xpu.stats` counts.
---@class xpu.Stats
---@field launches integer # Those of the library too.
---@field compiles integer # Runs of a C or GPU compiler.
---@field cache_hits integer # Kernels that came from a cache instead.
---@field bytes_in_use integer # By arrays that are not yet freed.
