-- The globals as they were when this loaded. The REPL's own files use them as `_ENV`, so that a line such as
-- `load = 0.5` cannot break the REPL and lose the user's variables. `_G` is still the real table.
local globals = {}
for name, value in pairs(_G) do globals[name] = value end
return globals
