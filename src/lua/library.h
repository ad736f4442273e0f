/* The C side of the array library in lua/xpu/array/. */
#ifndef XPU_LUA_LIBRARY_H
#define XPU_LUA_LIBRARY_H

#include "lua/objects.h"

/* Each adds functions that load on first use to the table on top of the stack (library.c). */
void xpu_add_array_operators(lua_State *L);
void xpu_add_array_reductions(lua_State *L);
void xpu_open_library(lua_State *L);

/* What the library calls: `intrinsics.operands` (operands.c, broadcast.c, product.c). */
extern const luaL_Reg xpu_operand_functions[], xpu_broadcast_functions[], xpu_product_functions[];

/* Pushes "f64[3][0..9]" for an array, and the usual description of any other value. */
const char *xpu_describe_operand(lua_State *L, int index);
/* An array's element type, "integer", "float", "complex", "struct" (for their arrays too), or a type of
 * Lua's. */
const char *xpu_kind_of(lua_State *L, int index);
/* For two arrays. Argument 1 names the operation. */
void xpu_check_same_device(lua_State *L, int first, int second);

#endif
