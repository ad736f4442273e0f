/* Ctrl-C in the `xpu` command: it raises an error in the code that is running, and never ends the process.
 *
 * A signal handler can do no more to Lua than set a hook, and a hook belongs to one coroutine. So the
 * functions that resume coroutines are replaced by ones that note which is running. Only the command calls
 * any of this, from its one thread. Compiled kernels stop by other means: see base/interrupt.h. */
#include "lua/console.h"

#include <signal.h>
#include <stdatomic.h>

static lua_State *_Atomic running; /* NULL between the calls of `run` */
static atomic_uint caught;
static unsigned caught_before_run;

unsigned xpu_breaks_caught(void) { return caught; }

static unsigned presses(void) { return running ? caught - caught_before_run : 0; }

/* The first press lets the program clean up. After a second, every instruction fails, so that not even a loop
 * around `pcall` goes on. */
static void stop(lua_State *L, lua_Debug *event) {
  (void)event;
  if (presses() < 2) lua_sethook(L, NULL, 0, 0);
  if (presses() == 0) return;
  luaL_error(L, "interrupted!");
}

static void arm(lua_State *L) { lua_sethook(L, stop, LUA_MASKCOUNT, 1); }

static void on_signal(int number) {
  (void)number;
  caught++;
  lua_State *L = running;
  if (L) arm(L);
}

/* Calls upvalue 1, which resumes a coroutine: upvalue 2 if there is one, else the first argument. */
static int resume(lua_State *L) {
  lua_State *resumed = lua_tothread(L, lua_isnone(L, lua_upvalueindex(2)) ? 1 : lua_upvalueindex(2));
  luaL_argexpected(L, resumed, 1, "coroutine");
  lua_State *outer = running;
  unsigned caught_before = caught;
  /* The copy on the stack keeps the coroutine alive for as long as a signal may reach it. */
  lua_pushvalue(L, 1);
  lua_insert(L, 1);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 2);
  if (outer) running = resumed;
  int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
  running = outer;
  if (status != LUA_OK) return lua_error(L);
  if (outer && caught != caught_before) arm(outer);
  return lua_gettop(L) - 1;
}

/* Upvalue 1 is Lua's `coroutine.wrap`, whose results have their coroutine as upvalue 1. */
static int wrap(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  lua_getupvalue(L, -1, 1);
  lua_pushcclosure(L, resume, 2);
  return 1;
}

static void replace(lua_State *L, const char *name, lua_CFunction replacement) {
  lua_getfield(L, 1, name);
  lua_pushcclosure(L, replacement, 1);
  lua_setfield(L, 1, name);
}

/* Takes the `coroutine` library. From now on Ctrl-C is caught, and it also ends a wait for input. */
static int start(lua_State *L) {
  replace(L, "resume", resume);
  replace(L, "wrap", wrap);
  sigaction(SIGINT, &(struct sigaction){.sa_handler = on_signal}, NULL);
  return 0;
}

/* As `xpcall` with no arguments for the function, and Ctrl-C stops it. */
static int run(lua_State *L) {
  lua_settop(L, 2);
  lua_pushvalue(L, 1);
  caught_before_run = caught;
  running = L;
  int status = lua_pcall(L, 0, LUA_MULTRET, 2);
  running = NULL;
  lua_pushboolean(L, status == LUA_OK);
  lua_replace(L, 2);
  return lua_gettop(L) - 1;
}

static int count(lua_State *L) {
  lua_pushinteger(L, caught);
  return 1;
}

const luaL_Reg xpu_break_functions[] = {{"start", start}, {"run", run}, {"count", count}, {NULL, NULL}};
