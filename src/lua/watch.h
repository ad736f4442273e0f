/* How the host's element accesses are watched while the "lua" device runs a kernel. Each function may raise,
 * runs no Lua code otherwise, and costs one test when no kernel is running. */
#ifndef XPU_LUA_WATCH_H
#define XPU_LUA_WATCH_H

#include "core/detector.h"
#include "lua/bindings.h"

void xpu_open_watch(lua_State *L);

/* Whether the code that is running is part of a kernel. */
bool xpu_is_watched(lua_State *L);
/* Call before reading or writing `count` adjacent values, while there is a watcher. */
void xpu_watch_access(lua_State *L, const xpu_record *place, size_t count, bool write);

typedef enum xpu_watch_mode { XPU_WATCH_PLAIN, XPU_WATCH_ATOMIC, XPU_WATCH_NOTHING } xpu_watch_mode;
/* Says how the accesses to arrays from now on count, until the iteration ends. Returns how they counted so
 * far. */
xpu_watch_mode xpu_watch_as(lua_State *L, xpu_watch_mode mode);
/* Call when the kernel may have written memory unseen, so that its iterations cannot be repeated. */
void xpu_watch_unseen_write(lua_State *L);

/* Call when the key at position 2 is not in the array or fixed array at position 1. In a kernel that is an
 * error, unless the key is a name or an iterator is looking for the end. */
void xpu_watch_outside(lua_State *L);
/* Pushes what reading such a key gives. */
static inline void xpu_push_outside(lua_State *L) {
  xpu_watch_outside(L);
  lua_pushnil(L);
}
/* Raises if a kernel is being watched; `what` is something that kernels cannot do. */
void xpu_watch_refuse(lua_State *L, const char *what);
/* Call before freeing memory. */
void xpu_watch_free(lua_State *L, const xpu_memory *memory);

/* watch.trap_nan(report, f, ...) calls f. If that makes a NaN, `report` gets the line that ran last and the
 * name of the C function at fault, if any, and must raise an error (nan_trap.c). */
int xpu_call_trapping_nan(lua_State *L);

#endif
