-- The busted command, for the interpreter that runs this file: the one on PATH may belong to another Lua.
require("busted.runner")({ standalone = false })
