/* Views of an array as lines along one of its axes, for lua/xpu/array/axis.lua and cumsum.lua. */
#include "core/order.h"
#include "lua/loops.h"

#include <stdlib.h>

enum { OUTER, ALONG, INNER, DIMENSIONS };

enum {
  FEW_LINES = 8,      /* fewer side by side would not fill a vector */
  FEW_ELEMENTS = 1024 /* fewer take less time than transposing the result */
};

/* Counts from 0. */
static int check_axis(lua_State *L, int index, const xpu_array *array) {
  lua_Integer axis = luaL_checkinteger(L, index);
  luaL_argcheck(L, axis >= 1 && axis <= array->rank, index, "no such axis");
  return (int)axis - 1;
}

/* axis(operation, array, given): the number of an axis that may count back from -1, and the rank. */
static int axis_number(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 2);
  lua_Integer axis;
  if (!xpu_to_integer(L, 3, &axis) || axis == 0 || axis > array->rank || axis < -array->rank)
    xpu_raisef(L, "%s: %s has the axes 1 to %d, but got the axis %s", luaL_checkstring(L, 1),
               xpu_describe_operand(L, 2), array->rank, xpu_describe_operand(L, 3));
  lua_pushinteger(L, axis < 0 ? array->rank + 1 + axis : axis);
  lua_pushinteger(L, array->rank);
  return 2;
}

/* Joins the dimensions before `split` as OUTER and the rest as INNER, but for `axis`, which is -1 if the
 * array has lost it. False if their elements are not evenly spaced. Where INNER would be 1 it changes places
 * with OUTER, so that the last index is worth running in lanes. */
static bool find_lines(const xpu_array *array, int axis, int split, xpu_dim *dims) {
  xpu_array rest = *array;
  xpu_join_dimensions(array, axis, axis < 0 ? axis : axis + 1, &dims[ALONG]);
  if (axis >= 0) rest.dims[axis].extent = 1;
  if (!xpu_join_dimensions(&rest, 0, split, &dims[OUTER]) ||
      !xpu_join_dimensions(&rest, split, rest.rank, &dims[INNER]))
    return false;
  if (dims[INNER].extent == 1) xpu_swap_dims(dims, OUTER, INNER);
  return true;
}

/* A split that gives lines, or -1. That at the axis comes first, since only it suits a result that keeps the
 * axis whole. */
static int find_split(const xpu_array *array, int axis, xpu_dim *dims) {
  if (find_lines(array, axis, axis, dims)) return axis;
  for (int split = 1; split < array->rank; split++)
    if (find_lines(array, axis, split, dims)) return split;
  return -1;
}

/* lines(array, axis): a view [outer][position][inner], or nothing if there is none. */
static int lines(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  int axis = check_axis(L, 2, array);
  xpu_array view = *array;
  view.rank = DIMENSIONS;
  if (!find_lines(array, axis, axis, view.dims)) return 0;
  xpu_push_view(L, 1, &view);
  return 1;
}

/* line(array, axis [, whole]): unless a copy would be better, the length of its lines, whether they are best
 * read along rather than across, how many there are, and their first index. `whole` is for results that keep
 * the axis. */
static int line(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  int axis = check_axis(L, 2, array);
  xpu_dim dims[DIMENSIONS], after;
  int split = find_split(array, axis, dims);
  if (split < 0 || (split != axis && lua_toboolean(L, 3))) return 0;
  bool along = dims[INNER].extent < FEW_LINES || llabs(dims[ALONG].stride) < llabs(dims[INNER].stride);
  if (split != axis) { /* it is read as its copy would be, if that suits its memory or that does not matter */
    xpu_join_dimensions(array, axis + 1, array->rank, &after);
    if (along != (after.extent < FEW_LINES) && xpu_array_count(array) >= FEW_ELEMENTS) return 0;
    along = after.extent < FEW_LINES;
  }
  lua_pushinteger(L, dims[ALONG].extent);
  lua_pushboolean(L, along);
  lua_pushinteger(L, dims[OUTER].extent * dims[INNER].extent);
  lua_pushinteger(L, array->dims[axis].lower);
  return 4;
}

/* untranspose(array, axis): unless it is small or its dimensions are in the order of memory, a view in which
 * they are, the number of the axis there, and the numbers of the others among themselves. */
static int untranspose(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  int axis = check_axis(L, 2, array), backs[XPU_MAX_RANK], places[XPU_MAX_RANK] = {0}, latest = 0;
  xpu_order_dimensions(array->rank, array, backs);
  xpu_array view = *array;
  bool in_order = true;
  for (int k = 0; k < array->rank; k++) {
    int own = array->rank - 1 - backs[k];
    view.dims[k] = array->dims[own];
    places[own] = k + 1;
    in_order &= own >= latest || view.dims[k].extent == 1;
    latest = own;
  }
  if (in_order || xpu_array_count(array) < FEW_ELEMENTS) return 0;
  xpu_push_view(L, 1, &view);
  lua_pushinteger(L, places[axis]);
  for (int k = 0; k < array->rank; k++)
    if (k != axis) lua_pushinteger(L, places[k] - (places[k] > places[axis]));
  return 1 + array->rank;
}

/* The value is no array, or one with the `rank` of the operand, or one that lacks the axis. */
static void take_lines(lua_State *L, int index, int rank, int axis, int split, xpu_argument *argument) {
  argument->index = index;
  argument->array = xpu_to_array(L, index);
  argument->rank = DIMENSIONS;
  if (!argument->array) return;
  bool has_axis = argument->array->rank == rank;
  luaL_argcheck(
      L,
      find_lines(argument->array, has_axis ? axis : -1, split - (!has_axis && split > axis), argument->dims),
      index, "no view as lines");
}

/* Pushes an array like `like`. Along a `cut` axis its elements lie farthest apart, so that each part is read
 * and written in order wherever the lines of the operand lay. */
static void push_result(lua_State *L, xpu_array *like, int axis, bool cut) {
  for (int k = axis; cut && k > 0; k--) xpu_swap_dims(like->dims, k, k - 1);
  xpu_array *result = xpu_new_array(L, like);
  for (int k = 0; cut && k < axis; k++) xpu_swap_dims(result->dims, k, k + 1);
}

/* over_lines(loop, array, axis, parts, type, others, parameter): a new array with `parts` elements along the
 * axis, or without the axis if that is 1. If it is nil, a line is one part and gives a line as long. The loop
 * runs over { outer, parts, inner }. It takes lines of the result, the array and `others`, which may lack the
 * axis or be nil, and then the parameter. Teams get the array's lines as [outer][inner][position]. */
static int over_lines(lua_State *L) {
  enum { LOOP = 1, ARRAY, AXIS, PARTS, TYPE, OTHERS, PARAMETER, RESULT };
  lua_settop(L, PARAMETER);
  xpu_job job;
  luaL_argexpected(L, xpu_start_job(L, LOOP, &job), LOOP, "loop");
  xpu_argument *into = &job.arguments[0], *from = &job.arguments[1];
  from->array = xpu_check_array(L, from->index = ARRAY);
  from->rank = DIMENSIONS;
  int rank = from->array->rank, axis = check_axis(L, AXIS, from->array),
      split = find_split(from->array, axis, from->dims);
  luaL_argcheck(L, split >= 0, ARRAY, "no view as lines");

  xpu_array like = *from->array;
  like.type = xpu_check_type(L, TYPE);
  xpu_dim *along = &like.dims[axis];
  bool shrinks = !lua_isnil(L, PARTS);
  xpu_int parts = luaL_optinteger(L, PARTS, 1);
  luaL_argcheck(L, parts > 0 && like.rank > 1, PARTS, "no result of that shape");
  bool keeps_axis = parts > 1 || !shrinks;
  if (shrinks) along->extent = parts;
  if (!keeps_axis) memmove(along, along + 1, (size_t)(--like.rank - axis) * sizeof *along);
  push_result(L, &like, axis, parts > 1);
  take_lines(L, RESULT, rank, axis, split, into);
  take_lines(L, OTHERS, rank, axis, split, &job.arguments[2]);
  take_lines(L, PARAMETER, rank, axis, split, &job.arguments[3]);
  job.count = 4;
  job.rank = DIMENSIONS;
  for (int k = 0; k < DIMENSIONS; k++) job.extents[k] = k == ALONG ? parts : into->dims[k].extent;
  job.cost = (from->dims[ALONG].extent + parts - 1) / parts;
  if (job.loop->pattern == XPU_PATTERN_TEAMS) xpu_swap_dims(from->dims, ALONG, INNER);
  if (job.cost > 0) xpu_run_job(L, &job);
  lua_pushvalue(L, RESULT);
  return 1;
}

const luaL_Reg xpu_line_functions[] = {
    {"axis", axis_number},        {"line", line}, {"lines", lines}, {"over_lines", over_lines},
    {"untranspose", untranspose}, {NULL, NULL}};
