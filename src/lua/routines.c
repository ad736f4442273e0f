/* Reads the arguments of routines, and lets routines and Lua functions call one another. */
#include "lua/routines.h"

static const xpu_class routine_class = {"xpu.routine", "a routine"};

/* ---- Arguments ---- */

static int read_record(lua_State *L, xpu_argument *argument) {
  const xpu_record *record = xpu_to_record(L, argument->index);
  if (!record) return XPU_OF_OTHER;
  /* Reading a complex element or field gives a copy of this type. */
  if (record->type->read_as != record->type || record->memory) return XPU_OF_STRUCT;
  xpu_record_read(L, argument->index, argument->value);
  return XPU_OF_COMPLEX;
}

static int read_value(lua_State *L, xpu_argument *argument) {
  const int index = argument->index;
  switch (lua_type(L, index)) {
  case LUA_TNIL: return XPU_OF_NIL;
  case LUA_TBOOLEAN: argument->value->i = lua_toboolean(L, index); return XPU_OF_BOOLEAN;
  case LUA_TFUNCTION: return XPU_OF_FUNCTION;
  case LUA_TUSERDATA: return read_record(L, argument);
  case LUA_TNUMBER: break;
  default: return XPU_OF_OTHER;
  }
  if (lua_isinteger(L, index)) {
    argument->value->i = lua_tointeger(L, index);
    return XPU_OF_INTEGER;
  }
  argument->value->f = lua_tonumber(L, index);
  return XPU_OF_FLOAT;
}

void xpu_read_argument(lua_State *L, int index, xpu_argument *argument) {
  argument->index = index;
  argument->array = xpu_to_object(L, index, &xpu_array_class);
  argument->kind = argument->array ? xpu_kind_of_array(argument->array) : read_value(L, argument);
}

bool xpu_read_arguments(lua_State *L, xpu_state *state, int first, int count, xpu_arguments *given) {
  if (state->assigning) xpu_forget_overwritten(state);
  given->state = state;
  given->first = first;
  given->count = count;
  bool is_distributed = false;
  for (int k = 0; k < count && k <= XPU_MOST_OPERANDS; k++) {
    xpu_argument *argument = &given->room[1 + k];
    xpu_read_argument(L, first + k, argument);
    is_distributed |= argument->array && argument->array->split;
  }
  return is_distributed;
}

const char *xpu_kind_name(int kind) {
  static const char *const names[XPU_OPERAND_KINDS] = {
      [XPU_OF_C128] = "c128",       [XPU_OF_C64] = "c64",           [XPU_OF_NIL] = "nil",
      [XPU_OF_BOOLEAN] = "boolean", [XPU_OF_INTEGER] = "integer",   [XPU_OF_FLOAT] = "float",
      [XPU_OF_COMPLEX] = "complex", [XPU_OF_FUNCTION] = "function", [XPU_OF_STRUCT] = "struct",
      [XPU_OF_OTHER] = "other"};
  return kind < XPU_STRUCT ? xpu_scalars[kind].name : names[kind];
}

/* ---- Routines ---- */

void *xpu_new_routine(lua_State *L, xpu_routine_call *call, size_t size, int user_values) {
  xpu_routine *routine = memset(xpu_new_object(L, &routine_class, size, user_values), 0, size);
  lua_pushvalue(L, -1);
  *routine = (xpu_routine){call, luaL_ref(L, LUA_REGISTRYINDEX), INT_MAX};
  return routine;
}

xpu_routine *xpu_to_routine(lua_State *L, int index) { return xpu_to_object(L, index, &routine_class); }

int xpu_push_from_routine(lua_State *L, const xpu_routine *routine, int user_value) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, routine->reference);
  return lua_getiuservalue(L, -1, user_value);
}

static int call_lua(lua_State *L, xpu_routine *routine, xpu_arguments *given) {
  const int below = given->first + given->count - 1;
  lua_settop(L, below);
  xpu_push_from_routine(L, routine, 1);
  lua_rotate(L, given->first, 2);
  lua_call(L, given->count, LUA_MULTRET);
  return lua_gettop(L) - given->first;
}

xpu_routine *xpu_as_routine(lua_State *L, int index) {
  xpu_routine *routine = xpu_to_routine(L, index);
  if (routine) return routine;
  luaL_checktype(L, index, LUA_TFUNCTION);
  routine = xpu_new_routine(L, call_lua, sizeof *routine, 1);
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, 1);
  lua_copy(L, index, -1);
  lua_Debug function;
  lua_getinfo(L, ">u", &function);
  if (!function.isvararg) routine->most_arguments = function.nparams;
  return routine;
}

static int call_routine(lua_State *L) {
  xpu_routine *routine = xpu_check_object(L, 1, &routine_class);
  xpu_arguments given;
  xpu_read_arguments(L, xpu_state_of(L), 2, lua_gettop(L) - 1, &given);
  return routine->call(L, routine, &given);
}

void xpu_open_routines(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__call", call_routine}, {NULL, NULL}};
  xpu_define_class(L, &routine_class, metamethods);
  lua_pop(L, 1);
}
