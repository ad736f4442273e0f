-- Devices and queues
-- See devices.md and queues.md.
---@meta _

---@class xpu
local xpu = {}

--- Every usable device.
---@return xpu.Device[]
function xpu.devices() end

--- The device with this spec, or the default one. If it is missing, the error says what was looked for.
---@param spec? string|xpu.Device # Such as "cpu", "cuda", "cuda:1", "hip", "opencl", or "lua" for the interpreter.
---@return xpu.Device
function xpu.device(spec) end

--- Sets the default device of this Lua state. At first it is `XPU_DEVICE`, else the first GPU, else "cpu".
---@param device xpu.Device|string
---@return xpu.Device
function xpu.use(device) end

--- Waits for all work, on every device and queue.
function xpu.sync() end

--- Waits for all work, and then reads a clock. Only differences between its readings mean anything.
---@return number # Seconds.
function xpu.clock() end

--- A new queue, which runs its launches and copies in order and apart from the caller. Work on overlapping memory
--- keeps the order in which it was issued, whatever its queues.
---
--- ```lua
--- local queue, x = xpu.queue(), xpu.zeros(1000)
--- local event = xpu.parallel_for({ #x, queue = queue }, function(i) x[i] = i end)
--- event:wait()
--- assert(event:done() and x[5] == 5)
--- ```
---@param device? xpu.Device|string
---@return xpu.Queue
function xpu.queue(device) end

--- Where arrays live and kernels run. It prints as its spec.
---@class xpu.Device
---@field spec string # Such as "cuda:0".
---@field name string # The maker's name for it.
---@field backend string # Such as "cuda".
---@field memory integer # In bytes.
local Device = {}

--- The vendor's context, for another library.
---@return lightuserdata? # `nil` on the CPU.
function Device:handle() end

--- What `xpu.queue` makes. Closing it waits for it.
---@class xpu.Queue
---@field device xpu.Device # Where its work runs.
local Queue = {}

--- Waits for all of its work, and raises the error of any kernel that failed.
function Queue:wait() end

--- Holds back its later work until an event has happened.
---@param event xpu.Event
---@return xpu.Event
function Queue:wait_for(event) end

--- An event that happens when the work issued so far is done.
---@return xpu.Event
function Queue:record() end

--- The vendor's stream, for another library.
---@return lightuserdata? # `nil` on the CPU.
function Queue:handle() end

--- The end of a queued launch or copy.
---@class xpu.Event
local Event = {}

--- Waits for it, and raises the kernel's error if there was one.
function Event:wait() end

--- Whether it has happened.
---@return boolean
function Event:done() end

--- Waits for both events, and gives the time between them.
---@param earlier xpu.Event
---@return number # Seconds.
function Event:since(earlier) end
