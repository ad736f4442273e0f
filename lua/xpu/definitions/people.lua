-- Help, pictures and profiles
-- See repl.md and pictures.md.
---@meta _

---@class xpu
local xpu = {}

--- The version of xpu, such as "0.1.0".
---@type string
xpu.version = ""

--- Prints what the reference says about a name or a value, or with no argument a list of all the names.
--- In the REPL, `?name` does the same.
---@param topic? any # Such as "zeros", "xpu.math.erf", "Array:sum", `xpu.map` or an array.
function xpu.help(topic) end

--- Draws lines, in the terminal or to a file. It needs gnuplot. `x` may be left out: it then counts from 1.
---
--- ```lua
--- local x = xpu.linspace(0, 10, 100)
--- xpu.plot(x, xpu.map(math.sin, x), { title = "sin x" })
--- ```
---@param x xpu.Array|xpu.List
---@param y? xpu.Array|xpu.List|string # One line, a list of lines, or a matrix with a line in each row.
---@param options? xpu.PlotOptions|string # A string is the `file`.
function xpu.plot(x, y, options) end

--- Draws a matrix as a heat map, with its first row at the top. A file needs gnuplot.
---@param matrix xpu.Array|xpu.List
---@param options? xpu.ImageOptions|string # A string is the `file`.
function xpu.image(matrix, options) end

--- A bar that shows the time left on standard error, if that is a terminal. In a `for` it counts from 1 to `total`.
---
--- ```lua
--- local x = xpu.zeros(100)
--- for step in xpu.progress(10, "steps") do x:fill(step) end
--- ```
---@param total number
---@param label? string
---@return xpu.Progress # With the other values that a `for` needs.
function xpu.progress(total, label) end

--- `xpu.profile(f, ...)` calls `f` and reports on its launches and copies. Meanwhile each waits for its device.
---
--- ```lua
--- print(xpu.profile(function() return xpu.ones(1000):sum() end))
--- ```
---@class xpu.profile
---@field start fun(): nil # Waits for all work, and starts to record.
---@field stop fun(): xpu.Profile # Waits for all work, and reports on what happened since the start.
---@overload fun(f: function, ...: any): xpu.Profile
xpu.profile = {}

--- What plots and images share.
---@class xpu.PictureOptions
---@field file? string # A name that ends in ".png" or ".svg". Without it the picture goes to standard output.
---@field title? string # Above the picture.
---@field xlabel? string # Along the horizontal axis.
---@field ylabel? string # Along the vertical axis.
---@field width? integer # In pixels, or in characters for the terminal.
---@field height? integer # Likewise.

--- What `xpu.plot` also takes.
---@class xpu.PlotOptions : xpu.PictureOptions
---@field labels? string[] # A name for each line.
---@field logx? boolean # Makes that axis logarithmic.
---@field logy? boolean # Likewise.

--- What `xpu.image` also takes.
---@class xpu.ImageOptions : xpu.PictureOptions
---@field low? number # The start of the colour scale. By default the least finite value.
---@field high? number # Its end. By default the greatest.

--- What `xpu.progress` makes.
---@class xpu.Progress
---@field total number # The work in all.
---@field done number # The work so far.
---@field set fun(self: xpu.Progress, done: number, total?: number): nil # Says how much is done.
---@field close fun(self: xpu.Progress): nil # Takes the bar off the screen.
---@overload fun(): integer?

--- What `xpu.profile` finds. It prints as a table.
---@class xpu.Profile
---@field kernels xpu.ProfileRow[] # The slowest first. Kernels with one name share a row.
---@field copies xpu.ProfileRow[] # Likewise.
---@field time number # Seconds from start to stop.
---@field trace fun(self: xpu.Profile): string # The timeline, as JSON that Perfetto opens.
---@field save fun(self: xpu.Profile, path: string): nil # Writes the trace to a file.

--- A kernel or a kind of copy in a profile.
---@class xpu.ProfileRow
---@field name string # Its label.
---@field device string # Where it ran.
---@field launches integer # How often.
---@field compile_time number # Seconds.
---@field time number # Seconds on the device, in all.
---@field bytes integer # The sizes of its arrays, over all launches.
---@field bandwidth number # Bytes a second.
