/* `trap_nan` for interpreted kernels. The processor raises its "invalid" flag when an operation makes a NaN,
 * and a hook looks at it after each instruction. Comparing with a NaN raises the flag too, so the hook marks
 * every NaN that it has seen in a spare bit, which arithmetic passes on: only an unmarked one is new. */
#include "lua/watch.h"

#include <fenv.h>
#include <math.h>

static const uint64_t seen_bit = (uint64_t)1 << 40; /* which survives in a single */

/* The registry holds the active one under `trap_key`, with the function that reports as its user value. */
typedef struct trap {
  int line; /* of the instruction that ran last */
  lua_Hook debugger;
  int debugger_mask;
} trap;

static const char trap_key = 0;

/* Returns whether there were any to mark. */
static bool mark_nans(lua_State *L, const lua_Debug *frame) {
  bool found = false;
  for (int k = 1; lua_getlocal(L, frame, k); k++) {
    xpu_slot x = {.f = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : 0};
    lua_pop(L, 1);
    if (!isnan(x.f) || (uint64_t)x.i & seen_bit) continue;
    x.i = (xpu_int)((uint64_t)x.i | seen_bit);
    lua_pushnumber(L, x.f);
    lua_setlocal(L, frame, k);
    found = true;
  }
  return found;
}

static void hook(lua_State *L, lua_Debug *frame) {
  bool invalid = fetestexcept(FE_INVALID);
  int event = frame->event == LUA_HOOKTAILCALL ? LUA_HOOKCALL : frame->event;
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &trap_key) == LUA_TNIL) return; /* a coroutine outlived the trap */
  trap *t = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (mark_nans(L, frame) && invalid) {
    lua_getinfo(L, "Sn", frame);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &trap_key);
    lua_getiuservalue(L, -1, 1);
    lua_pushinteger(L, t->line);
    lua_pushstring(L, *frame->what == 'C' ? frame->name : NULL);
    lua_call(L, 2, 0);
  }
  if (event == LUA_HOOKCOUNT && lua_getinfo(L, "l", frame)) t->line = frame->currentline;
  if (t->debugger_mask & 1 << event && event != LUA_HOOKCOUNT) t->debugger(L, frame);
  feclearexcept(FE_INVALID);
}

int xpu_call_trapping_nan(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  int count = lua_gethookcount(L);
  trap *t = lua_newuserdatauv(L, sizeof *t, 1);
  *t = (trap){.debugger = lua_gethook(L), .debugger_mask = lua_gethookmask(L)};
  luaL_argcheck(L, t->debugger != hook, 1, "a trap is set already");
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  lua_copy(L, -1, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &trap_key);
  feclearexcept(FE_INVALID);
  lua_sethook(L, hook, t->debugger_mask | LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
  int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
  if (lua_gethook(L) == hook) lua_sethook(L, t->debugger, t->debugger_mask, count);
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &trap_key);
  return status == LUA_OK ? lua_gettop(L) - 1 : lua_error(L);
}
