/* Overloads: routines of up to two operands. Each asks the library once what to call for a pair of kinds of
 * operand, and then goes straight there. */
#include "lua/loops.h"

/* Its user value defines the routines. */
typedef struct overload {
  xpu_routine routine;
  xpu_routine *by_kinds[XPU_OPERAND_KINDS][XPU_OPERAND_KINDS];
} overload;

/* Its user value is a table of routines. */
static int call_by_value(lua_State *L, xpu_routine *routine, xpu_arguments *given) {
  xpu_push_from_routine(L, routine, 1);
  lua_pushvalue(L, given->first + 1);
  if (lua_rawget(L, -2) == LUA_TNIL) lua_getfield(L, -2, "otherwise");
  xpu_routine *chosen = xpu_to_routine(L, -1);
  return chosen->call(L, chosen, given);
}

static xpu_routine *define(lua_State *L, const xpu_routine *routine, int left, int right) {
  xpu_push_from_routine(L, routine, 1);
  lua_pushstring(L, xpu_kind_name(left));
  lua_pushstring(L, xpu_kind_name(right));
  lua_call(L, 2, 1);
  if (lua_istable(L, -1)) {
    xpu_new_routine(L, call_by_value, sizeof *routine, 1);
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, 1);
  }
  return xpu_as_routine(L, lua_gettop(L));
}

static int call_overload(lua_State *L, xpu_routine *routine, xpu_arguments *given) {
  if (given->count > 2) given->count = 2;
  const int left = given->count > 0 ? given->room[1].kind : XPU_OF_NIL,
            right = given->count > 1 ? given->room[2].kind : XPU_OF_NIL;
  xpu_routine **chosen = &((overload *)routine)->by_kinds[left][right];
  if (!*chosen) *chosen = define(L, routine, left, right);
  return (*chosen)->call(L, *chosen, given);
}

/* new_overload(define): define(left, right) takes two kinds, and gives a routine or a function; or a table of
 * routines by the value of the right operand, with one for all other values as `otherwise`. */
static int new_overload(lua_State *L) {
  ((xpu_routine *)xpu_new_routine(L, call_overload, sizeof(overload), 1))->most_arguments = 2;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

typedef struct choice {
  xpu_routine routine, *single, *otherwise;
} choice;

static int call_by_digits(lua_State *L, xpu_routine *routine, xpu_arguments *given) {
  const xpu_argument *number = &given->room[given->room[1].array ? 2 : 1];
  const double x = number->kind == XPU_OF_INTEGER ? (double)number->value->i : number->value->f;
  xpu_routine *chosen = (float)x == x ? ((choice *)routine)->single : ((choice *)routine)->otherwise;
  return chosen->call(L, chosen, given);
}

/* by_digits(single, otherwise): a routine for an overload to call with an array and a number, in either
 * order. It calls the first of the two if a single holds that number. */
static int by_digits(lua_State *L) {
  xpu_routine *single = xpu_as_routine(L, 1), *otherwise = xpu_as_routine(L, 2);
  choice *made = xpu_new_routine(L, call_by_digits, sizeof *made, 0);
  made->single = single;
  made->otherwise = otherwise;
  return 1;
}

void xpu_open_overloads(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"by_digits", by_digits}, {"new_overload", new_overload}, {NULL, NULL}};
  xpu_add_functions(L, functions);
}
