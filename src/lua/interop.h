/* What the bindings offer other libraries: addresses and handles (interop.c), and hand-written kernels
 * (native.c). */
#ifndef XPU_LUA_INTEROP_H
#define XPU_LUA_INTEROP_H

#include "lua/objects.h"

int xpu_array_pointer(lua_State *L);
/* For the new wrapped array on top of the stack, whose option "owner" is at the absolute `owner`. If it lies
 * in an array of xpu's, it keeps that alive and is freed with it. */
void xpu_tie_to_lender(lua_State *L, int owner);
void xpu_free_borrowers(lua_State *L, const xpu_memory *lender);
int xpu_device_handle(lua_State *L);
/* Pushes nil if the device has no handles. One may be NULL: HIP's is the number of the device. */
void xpu_push_handle(lua_State *L, const xpu_device *device, void *handle);
void xpu_open_interop(lua_State *L);
void xpu_open_native(lua_State *L);

#endif
