/* The C side of the array library in lua/xpu/array/. Its algorithms are kernels there; what is here prepares
 * their launches, which is most of what an operation on a small array costs. */
#ifndef XPU_LUA_LIBRARY_H
#define XPU_LUA_LIBRARY_H

#include "lua/objects.h"

/* Each adds functions that load on first use to the table on top of the stack (library.c). */
void xpu_add_array_operators(lua_State *L);
void xpu_add_array_reductions(lua_State *L);
void xpu_open_library(lua_State *L);

/* What the library calls: `intrinsics.operands`. */
extern const luaL_Reg xpu_operand_functions[], xpu_product_functions[], xpu_rearranging_functions[];

/* ---- Operands (operands.c) ---- */

/* Pushes "f64[3][0..9]" for an array, and the usual description of any other value. */
const char *xpu_describe_operand(lua_State *L, int index);
/* For two arrays. */
void xpu_check_same_device(lua_State *L, const char *operation, int first, int second);
/* Call before an unqueued launch or product uses the array. */
bool xpu_claim_operand(const xpu_array *array, bool written, xpu_error *error);

#endif
