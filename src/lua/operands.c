/* What the array library asks about its operands, and the views that it takes of them, which start at 1 and
 * have as few dimensions as will do. Errors start with the name of the operation, which is argument 1. */
#include "lua/library.h"
#include "lua/split.h"

#include <stdlib.h>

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

/* measure(operation, array): its type, rank and size. */
static int measure(lua_State *L) {
  if (!xpu_to_array(L, 2))
    xpu_raisef(L, "%s needs an array, but got %s", luaL_checkstring(L, 1), xpu_describe(L, 2));
  const xpu_array *array = xpu_check_array(L, 2);
  xpu_push_type(L, array->type);
  lua_pushinteger(L, array->rank);
  lua_pushinteger(L, xpu_array_count(array));
  return 3;
}

const char *xpu_kind_of(lua_State *L, int index) {
  const xpu_array *array = xpu_to_array(L, index);
  if (array) return xpu_is_number_like(array->type) ? array->type->name : "struct";
  if (lua_type(L, index) == LUA_TNUMBER) return lua_isinteger(L, index) ? "integer" : "float";
  const xpu_record *record = xpu_to_record(L, index);
  if (record) return record->type->read_as ? "complex" : "struct";
  return luaL_typename(L, index);
}

/* kinds(...): the kind of each value. */
static int kinds(lua_State *L) {
  for (int index = lua_gettop(L); index > 0; index--) {
    lua_pushstring(L, xpu_kind_of(L, index));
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

/* same_shape(a, b) */
static int same_shape(lua_State *L) {
  lua_pushboolean(L, xpu_same_extents(xpu_check_array(L, 1), xpu_check_array(L, 2)));
  return 1;
}

void xpu_check_same_device(lua_State *L, int first, int second) {
  const xpu_array *a = xpu_to_array(L, first), *b = xpu_to_array(L, second);
  if (a->memory->device != b->memory->device)
    xpu_raisef(L, "%s got %s on %s and %s on %s; move one with :to(device)", luaL_checkstring(L, 1),
               xpu_describe_operand(L, first), a->device->spec, xpu_describe_operand(L, second),
               b->device->spec);
}

/* together(operation, a, b): checks that two arrays are on one device. */
static int together(lua_State *L) {
  xpu_check_array(L, 2);
  xpu_check_array(L, 3);
  xpu_check_same_device(L, 2, 3);
  return 0;
}

/* The dimensions from `first` up to `end` as one. False if their elements are not evenly spaced. */
static bool join(const xpu_array *array, int first, int end, xpu_dim *joined) {
  xpu_array part = {.type = array->type, .rank = end - first};
  memcpy(part.dims, array->dims + first, (size_t)part.rank * sizeof(xpu_dim));
  *joined = (xpu_dim){1, xpu_array_count(&part), xpu_array_spacing(&part)};
  return joined->stride != 0;
}

static int check_axis(lua_State *L, const xpu_array *array) {
  lua_Integer axis = luaL_checkinteger(L, 2);
  luaL_argcheck(L, axis >= 1 && axis <= array->rank, 2, "no such axis");
  return (int)axis - 1;
}

static bool find_lines(const xpu_array *array, int axis, xpu_array *view) {
  xpu_dim outer, along, inner;
  if (!join(array, 0, axis, &outer) || !join(array, axis, axis + 1, &along) ||
      !join(array, axis + 1, array->rank, &inner))
    return false;
  *view = *array;
  view->rank = 3;
  view->dims[0] = inner.extent == 1 ? inner : outer;
  view->dims[1] = along;
  view->dims[2] = inner.extent == 1 ? outer : inner;
  return true;
}

/* lines(array, axis): a view [outer][axis][inner], or nothing if there is none. Where `inner` would be 1 it
 * changes places with `outer`, so that the last index is worth running in lanes. Then come its three extents,
 * and whether `outer` is 1 and the axis runs along memory. */
static int lines(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  xpu_array view;
  if (!find_lines(array, check_axis(L, array), &view)) return 0;
  xpu_push_view(L, 1, &view);
  const xpu_dim *dims = view.dims;
  for (int k = 0; k < 3; k++) lua_pushinteger(L, dims[k].extent);
  lua_pushboolean(L, dims[0].extent == 1 &&
                         (dims[2].extent == 1 || llabs(dims[1].stride) < llabs(dims[2].stride)));
  return 5;
}

/* without_axis(array, axis, type): a new array that lacks one dimension, and its view as lines of length 1.
 */
static int without_axis(lua_State *L) {
  xpu_array like = *xpu_check_array(L, 1), view;
  int axis = check_axis(L, &like);
  luaL_argcheck(L, like.rank > 1, 1, "a vector");
  like.type = xpu_check_type(L, 3);
  xpu_dim *gone = &like.dims[axis];
  size_t later = (size_t)(--like.rank - axis) * sizeof *gone;
  memmove(gone, gone + 1, later);
  like = *xpu_new_array(L, &like);
  memmove(gone + 1, gone, later);
  *gone = (xpu_dim){1, 1, 0};
  like.rank++;
  find_lines(&like, axis, &view);
  xpu_push_view(L, lua_gettop(L), &view);
  return 2;
}

/* indices(array, position): those of the element with this number in row-major order, from 0. */
static int indices(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  lua_Integer position = luaL_checkinteger(L, 2), later = xpu_array_count(array);
  luaL_argcheck(L, position >= 0 && position < later, 2, "no such element");
  for (const xpu_dim *dim = array->dims; dim < array->dims + array->rank; dim++) {
    later /= dim->extent;
    lua_pushinteger(L, dim->lower + position / later % dim->extent);
  }
  return array->rank;
}

/* as_vector(array): its elements as a vector that starts at 1, or nothing if they are not evenly spaced. */
static int as_vector(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  if (array->rank == 1 && array->dims->lower == 1) return 1;
  xpu_array view = *array;
  view.rank = 1;
  if (!join(array, 0, array->rank, view.dims)) return 0;
  xpu_push_view(L, 1, &view);
  return 1;
}

const luaL_Reg xpu_operand_functions[] = {{"as_vector", as_vector},
                                          {"bits", bits},
                                          {"describe", describe},
                                          {"empty", empty},

                                          {"indices", indices},
                                          {"kinds", kinds},
                                          {"lines", lines},
                                          {"measure", measure},
                                          {"same_shape", same_shape},
                                          {"raise", raise_message},
                                          {"together", together},
                                          {"without_axis", without_axis},
                                          {NULL, NULL}};
