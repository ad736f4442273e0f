/* Prepares the operands of the array library: checks them, and gives views that start at 1 and have as few
 * dimensions as will do. This is in C because it is most of what an operation on a small array costs.
 *
 * A broadcast view repeats elements by a stride of 0. It is only read, and never reaches the user. */
#include "lua/library.h"

#include <stdlib.h>

enum { MOST_OPERANDS = 64 };

/* Pushes "f64[3][0..9]" for an array, and the usual description of any other value. */
static const char *describe_operand(lua_State *L, int index) {
  const xpu_array *array = xpu_to_array(L, index);
  if (!array) return xpu_describe(L, index);
  return lua_pushfstring(L, "%s%s", array->type->name, xpu_shape_text(L, array));
}

static int describe(lua_State *L) {
  describe_operand(L, 1);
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

static const char *kind_of(lua_State *L, int index) {
  const xpu_array *array = xpu_to_array(L, index);
  if (array) return xpu_is_number_like(array->type) ? array->type->name : "struct";
  if (lua_type(L, index) == LUA_TNUMBER) return lua_isinteger(L, index) ? "integer" : "float";
  const xpu_record *record = xpu_to_record(L, index);
  if (record) return record->type->read_as ? "complex" : "struct";
  return luaL_typename(L, index);
}

/* kinds(...): for each value, an array's element type, "integer", "float", "complex", "struct" or its type.
 */
static int kinds(lua_State *L) {
  for (int index = lua_gettop(L); index > 0; index--) {
    lua_pushstring(L, kind_of(L, index));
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

static void check_same_device(lua_State *L, int first, int second) {
  const xpu_array *a = xpu_to_array(L, first), *b = xpu_to_array(L, second);
  if (a->memory->device != b->memory->device)
    xpu_raisef(L, "%s got %s on %s and %s on %s; move one with :to(device)", luaL_checkstring(L, 1),
               describe_operand(L, first), a->device->spec, describe_operand(L, second), b->device->spec);
}

/* together(operation, a, b): checks that two arrays are on one device. */
static int together(lua_State *L) {
  xpu_check_array(L, 2);
  xpu_check_array(L, 3);
  check_same_device(L, 2, 3);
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

/* ---- Broadcasting. Dimensions are counted back from the last, which is 0. ---- */

enum { OPERATION = 1, RESULT, FIRST_OPERAND };

typedef struct alignment {
  int count;
  const xpu_array *arrays[1 + MOST_OPERANDS]; /* the result, then the operands; NULL for a scalar */
  xpu_array shape;                            /* with the bounds and the device of the result */
  int rank;                                   /* of the loop */
  struct {
    int back; /* the last of the dimensions that it joins */
    xpu_int extent;
  } loop[XPU_MAX_RANK];
} alignment;

static xpu_dim dim_at(const xpu_array *array, int back) {
  return back < array->rank ? array->dims[array->rank - 1 - back] : (xpu_dim){1, 1, 0};
}

static xpu_int stride_at(const xpu_array *array, int back) {
  xpu_dim dim = dim_at(array, back);
  return dim.extent == 1 ? 0 : dim.stride;
}

/* Each dimension has the bounds of the first operand that is not stretched along it. */
static void find_shape(lua_State *L, alignment *all) {
  int first = 0;
  all->shape.rank = 0;
  for (int k = 1; k < all->count; k++) {
    const xpu_array *array = all->arrays[k] = xpu_to_array(L, RESULT + k);
    if (!array) continue;
    xpu_check_live(L, array->memory);
    if (!first) first = k;
    check_same_device(L, RESULT + first, RESULT + k);
    if (array->rank > all->shape.rank) all->shape.rank = array->rank;
  }
  if (!first) xpu_raisef(L, "%s needs at least one array", luaL_checkstring(L, OPERATION));
  all->shape.device = all->arrays[first]->device;
  for (int back = 0; back < all->shape.rank; back++) {
    int source = 0;
    for (int k = first; k < all->count; k++) {
      if (!all->arrays[k] || back >= all->arrays[k]->rank) continue;
      xpu_int extent = dim_at(all->arrays[k], back).extent;
      xpu_int so_far = source ? dim_at(all->arrays[source], back).extent : 1;
      if (!source || (so_far == 1 && extent != 1))
        source = k;
      else if (extent != 1 && extent != so_far)
        xpu_raisef(L, "%s cannot broadcast %s with %s: the extents %lld and %lld differ, and neither is 1",
                   luaL_checkstring(L, OPERATION), describe_operand(L, RESULT + source),
                   describe_operand(L, RESULT + k), so_far, extent);
    }
    all->shape.dims[all->shape.rank - 1 - back] = dim_at(all->arrays[source], back);
  }
}

/* An operand that the result overlaps is copied first, unless each element lies on its own result. */
static void take_given_result(lua_State *L, alignment *all) {
  const xpu_array *result = all->arrays[0] = xpu_check_array(L, RESULT);
  bool fits = result->rank >= all->shape.rank;
  for (int back = 0; fits && back < all->shape.rank; back++)
    fits = dim_at(&all->shape, back).extent == 1 ||
           dim_at(&all->shape, back).extent == dim_at(result, back).extent;
  if (!fits)
    xpu_raisef(L, "%s cannot put a result of shape %s into %s", luaL_checkstring(L, OPERATION),
               xpu_shape_text(L, &all->shape), describe_operand(L, RESULT));
  all->shape = *result;
  for (int k = 1; k < all->count; k++) {
    const xpu_array *array = all->arrays[k];
    if (!array) continue;
    check_same_device(L, RESULT + k, RESULT);
    if (!xpu_may_overlap(array, result) || xpu_same_elements(array, result)) continue;
    all->arrays[k] = xpu_push_converted(L, array, array->type, array->device);
    lua_replace(L, RESULT + k);
  }
}

static bool continues_loop(const alignment *all, int back) {
  if (all->rank == 0) return false;
  for (int k = 0; k < all->count; k++)
    if (all->arrays[k] &&
        stride_at(all->arrays[k], back) !=
            stride_at(all->arrays[k], all->loop[all->rank - 1].back) * all->loop[all->rank - 1].extent)
      return false;
  return true;
}

static void find_loop(alignment *all) {
  all->rank = 0;
  for (int back = 0; back < all->shape.rank; back++) {
    xpu_int extent = dim_at(&all->shape, back).extent;
    if (extent == 1) continue;
    if (!continues_loop(all, back)) {
      all->loop[all->rank].back = back;
      all->loop[all->rank++].extent = 1;
    }
    all->loop[all->rank - 1].extent *= extent;
  }
  if (all->rank > 0) return;
  all->loop[0].back = 0;
  all->loop[all->rank++].extent = 1;
}

/* Replaces an array by its view for the loop, and returns its letter in the signature. */
static char take_view(lua_State *L, const alignment *all, int k) {
  const xpu_array *array = all->arrays[k];
  if (all->rank == 1 && array->rank == 1 && array->dims->lower == 1 &&
      array->dims->extent == all->loop->extent)
    return 'a';
  bool column = all->rank > 1 && stride_at(array, all->loop->back) == 0 && k > 0;
  xpu_array view = *array;
  view.rank = all->rank - column;
  for (int axis = 0; axis < view.rank; axis++) {
    int number = all->rank - 1 - axis;
    view.dims[axis] = (xpu_dim){1, all->loop[number].extent, stride_at(array, all->loop[number].back)};
  }
  if (view.rank == 1 && view.dims->extent == 1) view.dims->stride = (xpu_int)view.type->size;
  xpu_push_view(L, RESULT + k, &view);
  lua_replace(L, RESULT + k);
  return column ? 'c' : 'a';
}

static void push_range(lua_State *L, const alignment *all) {
  if (all->rank > 1) lua_createtable(L, all->rank, 0);
  for (int axis = 0; axis < all->rank; axis++) {
    lua_pushinteger(L, all->loop[all->rank - 1 - axis].extent);
    if (all->rank > 1) lua_rawseti(L, -2, axis + 1);
  }
}

/* align(operation, result, ...): broadcasts the arrays among the operands. `result` is nil, an array, or the
 * type of a new one. Returns the result, a signature, the loop's range, and views of the result and the
 * operands. The signature is the loop's rank and then a letter for each of those: 'a' for an array that takes
 * all indices, 'c' for a column, which does not take the last, and 's' for a scalar. */
static int align(lua_State *L) {
  alignment all;
  all.count = lua_gettop(L) - OPERATION;
  if (all.count > 1 + MOST_OPERANDS)
    xpu_raisef(L, "%s takes at most %d operands", luaL_checkstring(L, OPERATION), MOST_OPERANDS);
  find_shape(L, &all);
  all.arrays[0] = NULL;
  if (xpu_to_array(L, RESULT)) {
    take_given_result(L, &all);
  } else if (!lua_isnil(L, RESULT)) {
    all.shape.type = xpu_check_type(L, RESULT);
    all.arrays[0] = xpu_new_array(L, &all.shape);
    lua_replace(L, RESULT);
  }
  lua_copy(L, RESULT, OPERATION);
  find_loop(&all);
  char signature[2 + MOST_OPERANDS];
  signature[0] = (char)('0' + all.rank);
  for (int k = 0; k < all.count; k++) signature[1 + k] = (char)(all.arrays[k] ? take_view(L, &all, k) : 's');
  lua_pushlstring(L, signature, 1 + (size_t)all.count);
  push_range(L, &all);
  lua_rotate(L, RESULT, 2);
  return lua_gettop(L);
}

const luaL_Reg xpu_operand_functions[] = {{"align", align},
                                          {"as_vector", as_vector},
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
