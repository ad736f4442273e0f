/* Overloads, which act as functions of up to two operands. Each asks the library once what to call for a pair
 * of kinds of operand, and then goes straight there. */
#include "lua/loops.h"

static const xpu_class overload_class = {"xpu.overload", "an overload"};

/* Its user values. */
enum { DEFINE = 1, DEFINITIONS };

/* Pushes some values, of which the last is the definition for the operands at positions 1 and 2. */
static void push_definition(lua_State *L, int overload, const xpu_array *first, const xpu_array *second) {
  const char *left = xpu_kind_of(L, 1, first), *right = xpu_kind_of(L, 2, second);
  lua_getiuservalue(L, overload, DEFINITIONS);
  if (lua_rawgetp(L, -1, left) == LUA_TNIL) {
    lua_newtable(L);
    lua_copy(L, -1, -2);
    lua_rawsetp(L, -3, left);
  }
  if (lua_rawgetp(L, -1, right) != LUA_TNIL) return;
  lua_getiuservalue(L, overload, DEFINE);
  lua_pushstring(L, left);
  lua_pushstring(L, right);
  lua_call(L, 2, 1);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, -4, right);
}

static int apply(lua_State *L, int overload, int count, const xpu_array *first, const xpu_array *second) {
  push_definition(L, overload, first, second);
  xpu_job job;
  if (xpu_start_job(L, lua_gettop(L), &job)) return xpu_broadcast(L, &job, 0, 1, 1 + count);
  if (lua_istable(L, job.index)) {
    lua_pushvalue(L, 2);
    if (lua_rawget(L, job.index) == LUA_TNIL) lua_getfield(L, job.index, "otherwise");
    if (xpu_start_job(L, lua_gettop(L), &job)) return xpu_broadcast(L, &job, 0, 1, 1 + count);
  }
  for (int index = 1; index <= count; index++) lua_pushvalue(L, index);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L) - job.index + 1;
}

bool xpu_try_overload(lua_State *L, int index, int *results) {
  if (!xpu_to_object(L, index, &overload_class)) return false;
  const xpu_array *first = xpu_to_array(L, 1), *second = xpu_to_array(L, 2);
  if ((first && first->split) || (second && second->split)) return false;
  int count = lua_gettop(L);
  if (count != 2) lua_settop(L, 2);
  *results = apply(L, index, count < 2 ? count : 2, first, second);
  return true;
}

static int call_overload(lua_State *L) {
  lua_settop(L, 3);
  lua_rotate(L, 1, -1);
  return apply(L, 3, 2, xpu_to_array(L, 1), xpu_to_array(L, 2));
}

/* new_overload(define): define(left, right) takes two kinds, and gives a loop or a function; or a table of
 * those by the value of the right operand, with one for all other values as `otherwise`. */
static int new_overload(lua_State *L) {
  lua_settop(L, DEFINE);
  lua_newtable(L);
  xpu_new_object(L, &overload_class, 1, DEFINITIONS);
  lua_insert(L, 1);
  lua_setiuservalue(L, 1, DEFINITIONS);
  lua_setiuservalue(L, 1, DEFINE);
  return 1;
}

void xpu_open_overloads(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__call", call_overload}, {NULL, NULL}},
                        functions[] = {{"new_overload", new_overload}, {NULL, NULL}};
  xpu_define_class(L, &overload_class, metamethods);
  lua_pop(L, 1);
  xpu_add_functions(L, functions);
}
