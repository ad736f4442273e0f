/* The host's side of the functions that the compiler knows by their address: xpu.math, xpu.atomic, the
 * random stream of an interpreted iteration, and `fail`. So each must be a C function of its own. */
#include "lua/launch.h"
#include "lua/watch.h"

/* clang-format off */
/*  X(name in Lua, name in IR_MATH_FUNCTIONS) */
#define MATH_FUNCTIONS(X) \
  X(acosh, acosh) X(asinh, asinh) X(atanh, atanh) X(cbrt, cbrt) X(copysign, copysign) X(cosh, cosh) \
  X(erf, erf) X(erfc, erfc) X(exp2, exp2) X(expm1, expm1) X(fma, fma) X(gamma, tgamma) X(hypot, hypot) \
  X(lgamma, lgamma) X(log10, log10) X(log1p, log1p) X(log2, log2) X(sinh, sinh) X(tanh, tanh)
/* clang-format on */

static int apply(lua_State *L, ir_math function) {
  xpu_slot operands[3] = {{0}};
  for (int k = 0; k < ir_math_functions[function].operands; k++) operands[k].f = luaL_checknumber(L, k + 1);
  lua_pushnumber(L, ir_evaluate_math(function, operands));
  return 1;
}

#define X(name, function)                                                                                    \
  static int math_##name(lua_State *L) { return apply(L, IR_MATH_##function); }
MATH_FUNCTIONS(X)
#undef X

const luaL_Reg xpu_math_functions[] = {
#define X(name, function) {#name, math_##name},
    MATH_FUNCTIONS(X)
#undef X
        {NULL, NULL}};

enum { CONTAINER = 1, KEY, OPERAND, REPLACEMENT, OLD };

/* Pushes the new value. */
static void push_updated(lua_State *L, ir_update update) {
  if (update == IR_UPDATE_ADD || update == IR_UPDATE_AND || update == IR_UPDATE_OR) {
    lua_pushvalue(L, OLD);
    lua_pushvalue(L, OPERAND);
    lua_arith(L, update == IR_UPDATE_ADD ? LUA_OPADD : update == IR_UPDATE_AND ? LUA_OPBAND : LUA_OPBOR);
  } else if (update == IR_UPDATE_CAS) {
    lua_pushvalue(L, lua_rawequal(L, OLD, OPERAND) ? REPLACEMENT : OLD);
  } else {
    bool replaces =
        update == IR_UPDATE_EXCHANGE || (update == IR_UPDATE_MIN ? lua_compare(L, OPERAND, OLD, LUA_OPLT)
                                                                 : lua_compare(L, OLD, OPERAND, LUA_OPLT));
    lua_pushvalue(L, replaces ? OPERAND : OLD);
  }
}

static int update_member(lua_State *L, ir_update update) {
  lua_settop(L, REPLACEMENT);
  if (!lua_istable(L, CONTAINER) && !xpu_to_array(L, CONTAINER) && !xpu_to_record(L, CONTAINER))
    xpu_raisef(L, "xpu.atomic needs an array, a struct or a table, but got %s", xpu_describe(L, CONTAINER));
  if (!lua_isnumber(L, OPERAND) && !lua_isboolean(L, OPERAND))
    xpu_raisef(L, "xpu.atomic needs a number, but got %s", xpu_describe(L, OPERAND));
  xpu_watch_as(L, XPU_WATCH_ATOMIC);
  lua_pushvalue(L, KEY);
  if (lua_gettable(L, CONTAINER) == LUA_TNIL)
    xpu_raisef(L, "xpu.atomic found nothing at the key %s", xpu_describe(L, KEY));
  lua_pushvalue(L, KEY);
  push_updated(L, update);
  lua_settable(L, CONTAINER);
  xpu_watch_as(L, XPU_WATCH_PLAIN);
  return 1;
}

#define ATOMIC_FUNCTIONS(X)                                                                                  \
  X(add, ADD) X(band, AND) X(bor, OR) X(cas, CAS) X(exchange, EXCHANGE) X(max, MAX) X(min, MIN)

#define X(name, update)                                                                                      \
  static int atomic_##name##_(lua_State *L) { return update_member(L, IR_UPDATE_##update); }
ATOMIC_FUNCTIONS(X)
#undef X

const luaL_Reg xpu_atomic_functions[] = {
#define X(name, update) {#name, atomic_##name##_},
    ATOMIC_FUNCTIONS(X)
#undef X
        {NULL, NULL}};

/* With an argument, sets the stream that later calls return. */
static int stream(lua_State *L) {
  static const char key = 0;
  if (lua_gettop(L)) lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &key);
  return 1;
}

/* As `error`, but at the user's line, however deep in xpu's own Lua it is called. */
static int fail(lua_State *L) { xpu_raisef(L, "%s", luaL_checkstring(L, 1)); }

const luaL_Reg xpu_intrinsic_functions[] = {{"stream", stream}, {"fail", fail}, {NULL, NULL}};
