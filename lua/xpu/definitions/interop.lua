-- C and vendor code
-- See language.md and queues.md.
---@meta _

---@class xpu
local xpu = {}

--- A C function that kernels can call on any device, and the host too. xpu checks neither bounds nor races behind
--- a pointer.
---
--- ```lua
--- local twice = xpu.cfunction({
---   name = "twice", args = { "f64" }, returns = "f64", source = "double twice(double x) { return 2 * x; }",
--- })
--- assert(xpu.parallel_reduce(3, function(i) return twice(i) end) == 12)
--- ```
---@param description xpu.CFunctionOptions
---@return fun(...: any): any
function xpu.cfunction(description) end

--- A hand-written GPU kernel. Launch it as `kernel({ grid =, block =, shared =, queue =, device = }, ...)`, where
--- `grid` and `block` are numbers or lists of up to three, and `shared` is in bytes.
---@param description xpu.NativeKernelOptions
---@return xpu.Native
function xpu.native(description) end

--- An array over memory that another library owns, and that xpu never frees. After the pointer come the arguments of
--- `xpu.zeros`. If the pointer is that of one of xpu's arrays, the result keeps that alive and is freed with it.
---@param pointer lightuserdata
---@param ... xpu.Extent|xpu.Extent[]|xpu.ElementType|xpu.WrapOptions
---@return xpu.Array
function xpu.wrap(pointer, ...) end

--- What `xpu.cfunction` takes.
---@class xpu.CFunctionOptions
---@field name string # Of the function, in C.
---@field source? string # Its definition.
---@field args? any[] # Element types, "f64*" for a pointer to numbers, or `{ Body }` for one to structs.
---@field returns? xpu.ElementType # By default it returns nothing.
---@field include? string[] # Headers, on the CPU only.
---@field link? string[] # Libraries, on the CPU only.

--- What `xpu.native` takes.
---@class xpu.NativeKernelOptions
---@field name string # Of the `__global__` function.
---@field args? any[] # As for `xpu.cfunction`.
---@field cuda? string # The source for NVIDIA's GPUs.
---@field hip? string # The source for AMD's GPUs.

--- What `xpu.wrap` takes last.
---@class xpu.WrapOptions
---@field device? xpu.Device|string # Where the memory is. By default the default device.
---@field owner? any # A value to keep alive for as long as the array is.
