/* What the `xpu` command cannot do in Lua. Each list becomes a table in `intrinsics`. */
#ifndef XPU_LUA_CONSOLE_H
#define XPU_LUA_CONSOLE_H

#include "lua/objects.h"

extern const luaL_Reg xpu_terminal_functions[], xpu_break_functions[], xpu_survey_functions[];

/* The presses of Ctrl-C that the command has caught so far. */
unsigned xpu_breaks_caught(void);

#endif
