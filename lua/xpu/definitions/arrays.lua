-- Arrays and structs
-- See arrays.md, and library.md for operators and reductions.
---@meta _

---@class xpu
local xpu = {}

--- A new array of zeros. After the extents, or one list of them, may come an element type and then options.
---
--- ```lua
--- local u = xpu.zeros(xpu.range(0, 9), 3, "f32") -- rows 0 to 9
--- assert(u[0][3] == 0 and u.size == 30)
--- ```
---@param ... xpu.Extent|xpu.Extent[]|xpu.ElementType|xpu.ArrayOptions
---@return xpu.Array
function xpu.zeros(...) end

--- A new array of ones, with the arguments of `xpu.zeros`.
---@param ... xpu.Extent|xpu.Extent[]|xpu.ElementType|xpu.ArrayOptions
---@return xpu.Array
function xpu.ones(...) end

--- A new array with one value everywhere. The other arguments are those of `xpu.zeros`.
---@param value any # A number gives "f64" by default, and anything else its own type.
---@param ... xpu.Extent|xpu.Extent[]|xpu.ElementType|xpu.ArrayOptions
---@return xpu.Array
function xpu.full(value, ...) end

--- A new array with the shape and the values of nested lists.
---
--- ```lua
--- assert(xpu.array({ { 1, 2 }, { 3, 4 } }, "i32")[2][1] == 3)
--- ```
---@param values xpu.List|xpu.Array # The lists may hold arrays.
---@param ... xpu.ElementType|xpu.ArrayOptions # Optionally a type, and then options.
---@return xpu.Array
function xpu.array(values, ...) end

--- A new vector of `n` evenly spaced values, with both ends exact.
---@param first number
---@param last number
---@param n number
---@param ... xpu.ElementType|xpu.ArrayOptions # Optionally a type, and then options.
---@return xpu.Array
function xpu.linspace(first, last, n, ...) end

--- A new struct type, laid out as in C. Call it to make a value, or give it as the element type of an array.
---
--- ```lua
--- local Body = xpu.struct({ { mass = "f64" }, { pos = { "f32", 3 } } })
--- local bodies = xpu.zeros(10, Body)
--- bodies[2] = Body({ mass = 5 })
--- bodies[2].pos[3] = 1
--- assert(bodies:field("mass"):sum() == 5)
--- ```
---@param fields table[] # In order, each as `{ name = type }`. The type `{ type, n, ... }` is a fixed array.
---@param methods? table # Methods and metamethods of the values.
---@return xpu.StructType
function xpu.struct(fields, methods) end

--- "f64" (the default), "f32", "i64", "i32", "i16", "i8", "u32", "u16", "u8", "bool", "c128", "c64" or a struct type.
---@alias xpu.ElementType string|xpu.StructType

--- A plain Lua list, which may hold lists or arrays.
---@class xpu.List
---@field [integer] any

--- Where a new array goes.
---@class xpu.ArrayOptions
---@field device? xpu.Device|string # By default the default device.

--- Elements on one device, in up to 8 dimensions, indexed as `a[i]` or `a[i][j]` from 1. `#a` is the first extent.
--- Arithmetic and bitwise operators work element by element, with broadcasting, and make new arrays.
---@class xpu.Array
---@field [integer] any
---@field shape integer[] # The extents.
---@field bounds xpu.Range[] # A range for each dimension. It serves as a shape and as the range of a launch.
---@field size integer # The number of elements.
---@field type any # The name of the element type, or a struct type.
---@field device xpu.Device # Where it is.
---@operator len: integer
---@operator unm: xpu.Array
---@operator bnot: xpu.Array
---@operator add(any): xpu.Array
---@operator sub(any): xpu.Array
---@operator mul(any): xpu.Array
---@operator div(any): xpu.Array
---@operator idiv(any): xpu.Array
---@operator mod(any): xpu.Array
---@operator pow(any): xpu.Array
---@operator band(any): xpu.Array
---@operator bor(any): xpu.Array
---@operator bxor(any): xpu.Array
---@operator shl(any): xpu.Array
---@operator shr(any): xpu.Array
local Array = {}

--- A view of a part, which starts at 1 in every dimension.
---@param ... xpu.Extent|nil # For each dimension a range, a count, or `nil` for all.
---@return xpu.Array
function Array:slice(...) end

--- A view with another shape. The elements must be evenly spaced: if they are not, `clone` first.
---@param ... xpu.Extent|xpu.Extent[]
---@return xpu.Array
function Array:reshape(...) end

--- A view with the dimensions reversed, or in the given order.
---@param ... integer
---@return xpu.Array
function Array:transpose(...) end

--- A view of one field of each struct, or of "re" or "im".
---@param name string
---@return xpu.Array
function Array:field(name) end

--- Sets every element.
---@param value any
---@return xpu.Array # The array itself.
function Array:fill(value) end

--- Copies into the array. The source may be on any device, and may overlap it.
---@param source xpu.Array|xpu.List # An array of the same type and extents, or nested lists.
---@param queue? xpu.Queue
---@return any # The array itself, or with a queue an event.
function Array:copy_from(source, queue) end

--- A copy with the same bounds.
---@return xpu.Array
function Array:clone() end

--- A copy with another element type. Floats round; any other value that does not fit is an error.
---@param type xpu.ElementType
---@return xpu.Array
function Array:astype(type) end

--- The array itself if it is on that device, and otherwise a copy there. "cpu" and "lua" share their memory.
---@param device xpu.Device|string
---@return xpu.Array
function Array:to(device) end

--- The elements as nested lists from 1, with plain tables for structs.
---@return table
function Array:totable() end

--- Releases the memory now, as `local a <close>` does. Any later use is an error, through a view too.
function Array:free() end

--- The address of the first element, on its device, for another library. The view must have no gaps.
---@return lightuserdata
function Array:pointer() end

--- The sum of all elements, or an array of the sums along an axis.
---@param axis? integer # From 1, or back from -1.
---@return any
function Array:sum(axis) end

--- The product of all elements, or an array of the products along an axis.
---@param axis? integer # From 1, or back from -1.
---@return any
function Array:prod(axis) end

--- The mean of all elements, or an array of the means along an axis.
---@param axis? integer # From 1, or back from -1.
---@return any
function Array:mean(axis) end

--- The standard deviation of all elements, or an array of those along an axis.
---@param axis? integer # From 1, or back from -1.
---@param correction? number # Subtracted from the count that divides the squares. 0 by default.
---@return any
function Array:std(axis, correction) end

--- The least element, or an array of those along an axis. NaN wins.
---@param axis? integer # From 1, or back from -1.
---@return any
function Array:min(axis) end

--- The greatest element, or an array of those along an axis. NaN wins.
---@param axis? integer # From 1, or back from -1.
---@return any
function Array:max(axis) end

--- The indices of the first least element, or an array of the indices along an axis.
---@param axis? integer # From 1, or back from -1.
---@return any ...
function Array:argmin(axis) end

--- The indices of the first greatest element, or an array of the indices along an axis.
---@param axis? integer # From 1, or back from -1.
---@return any ...
function Array:argmax(axis) end

--- Running sums along an axis, or else a vector of those of all elements in row-major order.
---@param axis? integer # From 1, or back from -1.
---@return xpu.Array
function Array:cumsum(axis) end

--- What `xpu.struct` makes. `T({ x = 1 })`, `T({ 1, 2 })` and `T(1, 2)` make a value, in which the fields that are
--- left out are zero. `T(value)` copies one.
---@class xpu.StructType
---@field size integer # In bytes.
---@field alignment integer # In bytes.
---@overload fun(...: any): any
local StructType = {}

--- Where a field starts, in bytes.
---@param name string
---@return integer
function StructType:offset(name) end
