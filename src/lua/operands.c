/* What the array library asks about its operands, and the simple views that it takes of them. Errors start
 * with the name of the operation. */
#include "lua/library.h"
#include "lua/routines.h"
#include "lua/split.h"

const char *xpu_describe_operand(lua_State *L, int index) {
  const xpu_array *array = xpu_to_array(L, index);
  if (!array) return xpu_describe(L, index);
  return lua_pushfstring(L, "%s%s", array->type->name, xpu_shape_text(L, xpu_whole_of(array)));
}

static int describe(lua_State *L) {
  xpu_describe_operand(L, 1);
  return 1;
}

/* raise(message): an error at the user's line. */
static int raise_message(lua_State *L) { xpu_raisef(L, "%s", luaL_checkstring(L, 1)); }

/* measure(operation, array): its type, rank, size and first index. */
static int measure(lua_State *L) {
  if (!xpu_to_array(L, 2))
    xpu_raisef(L, "%s needs an array, but got %s", luaL_checkstring(L, 1), xpu_describe(L, 2));
  const xpu_array *array = xpu_check_array(L, 2);
  xpu_push_type(L, array->type);
  lua_pushinteger(L, array->rank);
  lua_pushinteger(L, xpu_array_count(array));
  lua_pushinteger(L, array->dims->lower);
  return 4;
}

/* kinds(...): the kind of each value. */
static int kinds(lua_State *L) {
  for (int index = lua_gettop(L); index > 0; index--) {
    xpu_argument argument;
    xpu_read_argument(L, index, &argument);
    lua_pushstring(L, xpu_kind_name(argument.kind));
    lua_replace(L, index);
  }
  return lua_gettop(L);
}

/* empty(like, type [, shape]): a new array on the device of `like`, and by default with its bounds. */
static int empty(lua_State *L) {
  xpu_array like = *xpu_check_array(L, 1);
  like.type = xpu_check_type(L, 2);
  if (lua_gettop(L) > 2) xpu_check_shape(L, 3, &like);
  xpu_new_array(L, &like);
  return 1;
}

/* bits(array): a view of floats or booleans as the integers with the same bits; other arrays as they are. */
static int bits(lua_State *L) {
  xpu_array view = *xpu_check_array(L, 1);
  xpu_kind kind = view.type->kind;
  if (kind != XPU_F64 && kind != XPU_F32 && kind != XPU_BOOL) return 1;
  view.type = &xpu_scalars[kind == XPU_F64 ? XPU_I64 : kind == XPU_F32 ? XPU_I32 : XPU_U8];
  xpu_push_view(L, 1, &view);
  return 1;
}

/* bit_length(n): of an unsigned number. That of 0 counts as 1. */
static int bit_length(lua_State *L) {
  lua_pushinteger(L, 64 - __builtin_clzll((unsigned long long)luaL_checkinteger(L, 1) | 1));
  return 1;
}

/* is_on_host(array): whether its launches run on a few fast threads, as against thousands of slow ones. */
static int is_on_host(lua_State *L) {
  lua_pushboolean(L, xpu_check_array(L, 1)->device->backend->host_memory);
  return 1;
}

/* same_shape(a, b) */
static int same_shape(lua_State *L) {
  lua_pushboolean(L, xpu_same_extents(xpu_check_array(L, 1), xpu_check_array(L, 2)));
  return 1;
}

void xpu_check_same_device(lua_State *L, const char *operation, int first, int second) {
  const xpu_array *a = xpu_to_array(L, first), *b = xpu_to_array(L, second);
  if (a->memory->device != b->memory->device)
    xpu_raisef(L, "%s got %s on %s and %s on %s; move one with :to(device)", operation,
               xpu_describe_operand(L, first), a->device->spec, xpu_describe_operand(L, second),
               b->device->spec);
}

/* together(operation, a, b): checks that two arrays are on one device. */
static int together(lua_State *L) {
  xpu_check_array(L, 2);
  xpu_check_array(L, 3);
  xpu_check_same_device(L, luaL_checkstring(L, 1), 2, 3);
  return 0;
}

bool xpu_claim_operand(const xpu_array *array, bool written, xpu_error *error) {
  return xpu_array_await(array, written, error) && xpu_memory_before_launch(array->memory, written, error);
}

/* as_vector(array): its elements as a vector that starts at 1, or nothing if they are not evenly spaced. */
static int as_vector(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  if (array->rank == 1 && array->dims->lower == 1) return 1;
  xpu_array view = *array;
  view.rank = 1;
  if (!xpu_join_dimensions(array, 0, array->rank, -1, view.dims)) return 0;
  xpu_push_view(L, 1, &view);
  return 1;
}

const luaL_Reg xpu_operand_functions[] = {
    {"as_vector", as_vector}, {"bit_length", bit_length}, {"bits", bits},         {"describe", describe},
    {"empty", empty},         {"is_on_host", is_on_host}, {"kinds", kinds},       {"measure", measure},
    {"raise", raise_message}, {"same_shape", same_shape}, {"together", together}, {NULL, NULL}};
