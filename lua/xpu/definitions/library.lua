-- The library
-- These are for the host. See library.md, npy.md and vegas.md.
---@meta _

---@class xpu
local xpu = {}

--- The array of `f(a[i], b[i], ...)`, from one kernel and with no temporary arrays. Arrays are broadcast, and other
--- operands are passed as they are.
---
--- ```lua
--- local x = xpu.linspace(-1, 1, 5)
--- assert(xpu.map(function(v, low) return math.max(v, low) end, x, 0.0):sum() == 1.5)
--- ```
---@param f any # The kernel.
---@param ... any|xpu.MapOptions # The operands. A plain table at the end holds options.
---@return xpu.Array
function xpu.map(f, ...) end

--- The sum of the products of the elements of two arrays of one shape. A complex `x` is conjugated.
---@param x xpu.Array
---@param y xpu.Array
---@return any
function xpu.dot(x, y) end

--- The Euclidean norm of all elements, free of overflow and underflow on the way.
---@param x xpu.Array
---@return number
function xpu.norm(x) end

--- Adds `alpha * x` to `y`.
---@param alpha number|xpu.Complex
---@param x xpu.Array
---@param y xpu.Array
---@return xpu.Array # `y`.
function xpu.axpy(alpha, x, y) end

--- The matrix product. A vector is a row on the left and a column on the right.
---@param a xpu.Array
---@param b xpu.Array
---@return any # An array, or for two vectors a number.
function xpu.matmul(a, b) end

--- Sorts a vector in place. Equal keys keep their order, and NaN comes last.
---@param keys xpu.Array # Real numbers or booleans.
---@param values? xpu.Array # Its elements or rows move with their keys.
---@return xpu.Array ... # The arguments.
function xpu.sort(keys, values) end

--- The indices of the keys in sorted order.
---@param keys xpu.Array
---@return xpu.Array
function xpu.argsort(keys) end

--- A vector of the elements for which `f` gives a true value, in row-major order.
---@param a xpu.Array
---@param f function # A kernel that takes an element.
---@return xpu.Array
function xpu.filter(a, f) end

--- The counts of the elements in equal bins. NaN and values outside are left out.
---@param a xpu.Array
---@param bins number
---@param low? number # By default the bins span the finite elements.
---@param high? number # The last bin includes it.
---@return xpu.Array
function xpu.histogram(a, bins, low, high) end

--- Writes an array as a NumPy `.npy` file. If that fails, the old file is still whole.
---@param path string
---@param a xpu.Array
function xpu.save(path, a) end

--- Reads a NumPy `.npy` file into a new array.
---@param path string
---@param ... xpu.ElementType|xpu.ArrayOptions # Optionally a type to convert to, and then options.
---@return xpu.Array
function xpu.load(path, ...) end

--- Integrates over a box by adaptive Monte Carlo (VEGAS+).
---
--- ```lua
--- local result = xpu.vegas(function(x) return x[1] * x[2] end, { { 0, 1 }, { 0, 2 } }, { calls = 1000 })
--- assert(math.abs(result.value - 1) < 0.05)
--- ```
---@param f any # A kernel that takes a point, and returns one number, several, or a list of them.
---@param region number[][] # `{ low, high }` for each axis.
---@param options? xpu.VegasOptions
---@return xpu.VegasResult
function xpu.vegas(f, region, options) end

--- What `xpu.map` gives its result.
---@class xpu.MapOptions
---@field type? xpu.ElementType # By default it follows what `f` returns.
---@field into? xpu.Array # An array to fill and return. It may be an operand.

--- How `xpu.vegas` samples.
---@class xpu.VegasOptions
---@field calls? number # Samples in each iteration: 100,000 by default.
---@field iterations? number # How many count towards the result: 10 by default. With a tolerance, the most.
---@field warmup? number # Iterations before those, which only train the map. 10 by default.
---@field rtol? number # Stops when the relative error is this small.
---@field atol? number # Stops when the error is this small.
---@field alpha? number # How quickly the map adapts, from 0 (not at all) to 2.
---@field beta? number # How far samples move to the strata that need them, from 0 to 1.
---@field map? table # That of an earlier result, to start from.
---@field device? xpu.Device|string # By default the default device.
---@field math? "exact"|"fused"|"fast" # As for a launch.
---@field progress? fun(done: number, planned: number) # Hears how many samples are done.
---@field group? table # The `rank`, `size` and `allreduce` of processes that share the work.

--- What `xpu.vegas` finds. With several integrands, `value` and `error` are lists.
---@class xpu.VegasResult
---@field value any # The integral.
---@field error any # Its standard deviation.
---@field covariance? number[][] # Between several integrands.
---@field chi2_dof number # About 1 if the iterations agree.
---@field q number # The probability of a larger chi-squared.
---@field converged boolean # Whether the result can be trusted, and meets any tolerance.
---@field warning? string # Why it has not converged.
---@field calls integer # Samples in all.
---@field iterations table[] # The `value`, `error` and `calls` of each.
---@field map table # What the run has learnt, for another to start from.
local VegasResult = {}

--- A table of the iterations, and then the result.
---@return string
function VegasResult:summary() end
