/* The C side of the array library in lua/xpu/array/. */
#ifndef XPU_LUA_LIBRARY_H
#define XPU_LUA_LIBRARY_H

#include "lua/objects.h"

/* Each adds functions that load on first use to the table on top of the stack (library.c). */
void xpu_add_array_operators(lua_State *L);
void xpu_add_array_reductions(lua_State *L);
void xpu_open_library(lua_State *L);

/* What the library asks about its operands, and the views that it takes of them (operands.c). */
extern const luaL_Reg xpu_operand_functions[];
/* The way to BLAS (product.c). */
extern const luaL_Reg xpu_product_functions[];

#endif
