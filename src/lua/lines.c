/* Views of an array as lines along one of its axes, for lua/xpu/array/axis.lua and cumsum.lua. Their
 * loops get booleans as 0 and 1. */
#include "core/order.h"
#include "lua/loops.h"

#include <math.h>
#include <stdlib.h>

enum { OUTER, ALONG, INNER, DIMENSIONS };

enum {
  FEW_LINES = 8,             /* fewer side by side would not fill a vector */
  FEW_ELEMENTS = 1024,       /* fewer take less time than transposing the result */
  MANY_LINES = 256,          /* are work for all threads without being cut */
  SHORT_SEARCH = 32,         /* elements take as long as joining the lanes of a search */
  SHORT_FLOAT_SEARCH = 48,   /* or so many, where that must look out for NaN */
  SHORT_CACHED_SEARCH = 112, /* or in the host's cache, where lanes that take a row each lose nothing */
  BLOCK = 8192,              /* elements for each team */
  FAN = 16,                  /* and for each iteration: as many as the processor can stream at once */
  CACHED_FAN = 128,          /* or more from the cache */
  MOST_CACHED = 1 << 16,
  MOST_IN_OUTER_CACHE = 1 << 21
};

/* What is made of each line: a total, the place of its best element, or a line as long. */
typedef enum purpose { REDUCE, LOCATE, SCAN } purpose;
static const char *const purposes[] = {"reduce", "locate", "scan", NULL};

typedef struct lines {
  int axis, split;
  xpu_dim dims[DIMENSIONS];
  bool by_teams; /* they are read along rather than across */
  xpu_int parts;
} lines;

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
  xpu_join_dimensions(array, axis, axis < 0 ? axis : axis + 1, -1, &dims[ALONG]);
  if (!xpu_join_dimensions(array, 0, split, axis, &dims[OUTER]) ||
      !xpu_join_dimensions(array, split, array->rank, axis, &dims[INNER]))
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
static int view_lines(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  int axis = check_axis(L, 2, array);
  xpu_array view = *array;
  view.rank = DIMENSIONS;
  if (!find_lines(array, axis, axis, view.dims)) return 0;
  xpu_push_view(L, 1, &view);
  return 1;
}

/* How the lines along `cut->axis` are best read and cut up. False if a copy of the array would be better. */
static bool divide(const xpu_array *array, purpose goal, lines *cut) {
  const xpu_dim *dims = cut->dims;
  cut->split = find_split(array, cut->axis, cut->dims);
  if (cut->split < 0 || (cut->split != cut->axis && goal == SCAN)) return false;
  bool along = dims[INNER].extent < FEW_LINES || llabs(dims[ALONG].stride) < llabs(dims[INNER].stride);
  if (cut->split !=
      cut->axis) { /* it is read as its copy would be, if that suits its memory or that does not matter */
    xpu_dim after;
    xpu_join_dimensions(array, cut->axis + 1, array->rank, -1, &after);
    if (along != (after.extent < FEW_LINES) && xpu_array_count(array) >= FEW_ELEMENTS) return false;
    along = after.extent < FEW_LINES;
  }
  const xpu_int length = dims[ALONG].extent, count = dims[OUTER].extent * dims[INNER].extent;
  const bool has_cached_rows = along && array->memory->on_host && length * count <= MOST_IN_OUTER_CACHE;
  const xpu_int short_search = !xpu_is_float(array->type) || count < FEW_LINES ? SHORT_SEARCH
                               : has_cached_rows                               ? SHORT_CACHED_SEARCH
                                                                               : SHORT_FLOAT_SEARCH;
  /* A thread of the host that has a line of booleans to itself stops at the one that decides. */
  const bool seeks = goal == LOCATE && array->type->kind == XPU_BOOL && array->memory->on_host;
  cut->by_teams = along && (seeks || length > (goal == LOCATE ? short_search : FAN));
  cut->parts = 1 + (cut->by_teams                   ? (length - 1) / BLOCK
                    : length * count <= MOST_CACHED ? (length - 1) / CACHED_FAN
                                                    : (length - 1) / FAN);
  if (goal != LOCATE || cut->parts == 1) return true;
  if (length <= short_search || (cut->by_teams && count >= MANY_LINES))
    cut->parts = 1;
  else if (!cut->by_teams) /* the second stage takes the parts in turn, so they should be few */
    cut->parts = (xpu_int)fmin((double)cut->parts, sqrt((double)length));
  return true;
}

/* line(array, axis, purpose): unless a copy would be better, the length of its lines, how many there are,
 * whether teams take them, in how many parts, and their first index. */
static int line(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  lines cut = {.axis = check_axis(L, 2, array)};
  if (!divide(array, (purpose)luaL_checkoption(L, 3, NULL, purposes), &cut)) return 0;
  lua_pushinteger(L, cut.dims[ALONG].extent);
  lua_pushinteger(L, cut.dims[OUTER].extent * cut.dims[INNER].extent);
  lua_pushboolean(L, cut.by_teams);
  lua_pushinteger(L, cut.parts);
  lua_pushinteger(L, array->dims[cut.axis].lower);
  return 5;
}

/* Whether it is worth reading in another order than that of its dimensions. The lines of a matrix are read in
 * the order of memory anyway. */
static bool is_out_of_order(const xpu_array *array) {
  if (array->rank < 3 || xpu_array_count(array) < FEW_ELEMENTS) return false;
  xpu_int inner = 0;
  for (int back = 0; back < array->rank; back++) {
    xpu_int stride = llabs(xpu_stride_at(array, back));
    if (stride && stride < inner) return true;
    if (stride) inner = stride;
  }
  return false;
}

/* untranspose(array, axis): if it is out of order, a view whose dimensions are in the order of memory, the
 * number of the axis there, and the numbers of the others among themselves. */
static int untranspose(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  int axis = check_axis(L, 2, array), backs[XPU_MAX_RANK], places[XPU_MAX_RANK] = {0};
  if (!is_out_of_order(array)) return 0;
  xpu_order_dimensions(array->rank, array, backs);
  xpu_array view = *array;
  for (int k = 0; k < array->rank; k++) {
    int own = array->rank - 1 - backs[k];
    view.dims[k] = array->dims[own];
    places[own] = k + 1;
  }
  xpu_push_view(L, 1, &view);
  lua_pushinteger(L, places[axis]);
  for (int k = 0; k < array->rank; k++)
    if (k != axis) lua_pushinteger(L, places[k] - (places[k] > places[axis]));
  return 1 + array->rank;
}

/* The argument is no array, or one with the `rank` of the operand, or one that lacks the axis. */
static void take_lines(lua_State *L, int rank, const lines *cut, xpu_argument *argument) {
  const xpu_array *array = argument->array;
  argument->rank = DIMENSIONS;
  if (!array) return;
  bool has_axis = array->rank == rank;
  luaL_argcheck(L,
                find_lines(array, has_axis ? cut->axis : -1,
                           cut->split - (!has_axis && cut->split > cut->axis), argument->dims),
                argument->index, "no view as lines");
}

/* Pushes an array of the type, with the parts of the lines of `array`: without the axis for one part, and
 * with all of it for none. Several lie farthest apart, so that each is read and written in order wherever the
 * lines lay. */
static xpu_array *push_result(lua_State *L, xpu_state *state, const xpu_array *array, const xpu_type *type,
                              const lines *cut) {
  xpu_array like = *array;
  like.type = type;
  int axis = cut->axis;
  if (cut->parts) like.dims[axis].extent = cut->parts;
  like.rank -= cut->parts == 1;
  for (int k = axis; cut->parts == 1 && k < like.rank; k++) like.dims[k] = like.dims[k + 1];
  for (int k = axis; cut->parts > 1 && k > 0; k--) xpu_swap_dims(like.dims, k, k - 1);
  xpu_array *result = xpu_new_array_in(L, state, &like);
  for (int k = 0; cut->parts > 1 && k < axis; k++) xpu_swap_dims(result->dims, k, k + 1);
  return result;
}

/* The arguments of a loop over lines. */
enum { RESULT, ARRAY, OTHERS, PARAMETER, ARGUMENTS };

/* The loop runs over { outer, parts, inner }. It takes lines of the result, the array and the others, and
 * then the parameter. Teams get the array's lines as [outer][inner][position]. */
static int launch(lua_State *L, const xpu_loop *loop, xpu_arguments *given, const xpu_type *type,
                  const lines *cut) {
  xpu_job job;
  xpu_start_job(&job, given->state, loop, given->room, ARGUMENTS);
  xpu_argument *into = &job.arguments[RESULT], *from = &job.arguments[ARRAY];
  xpu_array room;
  const xpu_array *array = from->array = xpu_as_numbers(from->array, &room);
  into->array = push_result(L, given->state, array, type, cut);
  into->index = lua_gettop(L);
  take_lines(L, array->rank, cut, into);
  from->rank = DIMENSIONS;
  memcpy(from->dims, cut->dims, sizeof cut->dims);
  for (int k = OTHERS; k < ARGUMENTS; k++) take_lines(L, array->rank, cut, &job.arguments[k]);
  job.any_shape = true;
  job.rank = DIMENSIONS;
  xpu_int parts = cut->parts ? cut->parts : 1;
  for (int k = 0; k < DIMENSIONS; k++) job.extents[k] = k == ALONG ? parts : into->dims[k].extent;
  job.cost = parts > 1 ? (from->dims[ALONG].extent + parts - 1) / parts : from->dims[ALONG].extent;
  if (job.loop->pattern == XPU_PATTERN_TEAMS) {
    xpu_swap_dims(from->dims, ALONG, INNER);
    /* A team takes more narrow elements at a time. */
    if (array->type->size < sizeof(float) && job.cost > FAN)
      job.cost = job.cost * (xpu_int)array->type->size / (xpu_int)sizeof(float);
  }
  if (job.cost > 0) xpu_run_job(L, &job);
  lua_pushvalue(L, into->index);
  return 1;
}

/* over_lines(array, others, parameter, axis, loop, parts, type): a new array with `parts` elements along the
 * axis, or without the axis if that is 1. If it is nil, a line gives a line as long. `others` may lack the
 * axis or be nil. */
static int over_lines(lua_State *L) {
  enum { AXIS = ARGUMENTS, LOOP, PARTS, TYPE };
  const xpu_array *array = xpu_check_array(L, ARRAY);
  lines cut = {.axis = check_axis(L, AXIS, array), .parts = luaL_optinteger(L, PARTS, 0)};
  cut.split = find_split(array, cut.axis, cut.dims);
  luaL_argcheck(L, cut.split >= 0, ARRAY, "no view as lines");
  luaL_argcheck(L, cut.parts >= 0 && array->rank > 1, PARTS, "no result of that shape");
  xpu_arguments given;
  xpu_read_arguments(L, xpu_state_of(L), ARRAY, PARAMETER, &given);
  return launch(L, xpu_check_loop(L, LOOP), &given, xpu_check_type(L, TYPE), &cut);
}

typedef struct method {
  xpu_routine routine, *otherwise;
  const xpu_loop *across, *by_teams;
  const xpu_type *type;
  purpose goal;
} method;

static int in_one_stage(lua_State *L, xpu_routine *routine, xpu_arguments *given) {
  const method *how = (method *)routine;
  const xpu_array *array = given->room[ARRAY].array;
  xpu_check_live(L, array->memory);
  const xpu_int axis = given->room[ARRAY + 1].value->i;
  lines cut;
  cut.axis = (int)(axis < 0 ? array->rank + axis : axis - 1);
  if (array->rank == 1 || !axis || axis < -array->rank || axis > array->rank || is_out_of_order(array) ||
      !divide(array, how->goal, &cut) || cut.parts != 1 || cut.dims[ALONG].extent == 0)
    return how->otherwise->call(L, how->otherwise, given);
  xpu_argument *others = &given->room[OTHERS], *parameter = &given->room[PARAMETER];
  others->kind = XPU_OF_NIL;
  parameter->kind = XPU_OF_INTEGER;
  parameter->array = NULL;
  parameter->value->i = how->goal == LOCATE ? array->dims[cut.axis].lower : cut.dims[ALONG].extent;
  return launch(L, cut.by_teams ? how->by_teams : how->across, given, how->type, &cut);
}

/* new_line_method(otherwise, across, by_teams, type, purpose): a routine for an overload to call with an
 * array and an integer. Where one stage will do, it launches one of the two loops with no Lua code in
 * between. The parameter is the first index of a search, or else the length of a line. */
static int new_line_method(lua_State *L) {
  method how = {.across = xpu_check_loop(L, 2),
                .by_teams = xpu_check_loop(L, 3),
                .type = xpu_check_type(L, 4),
                .goal = (purpose)luaL_checkoption(L, 5, NULL, purposes),
                .otherwise = xpu_as_routine(L, 1)};
  luaL_argcheck(L, xpu_is_number_like(how.type), 4, "a type that may be collected");
  method *made = xpu_new_routine(L, in_one_stage, sizeof how, 0);
  how.routine = made->routine;
  *made = how;
  return 1;
}

static const luaL_Reg functions[] = {{"axis", axis_number},
                                     {"line", line},
                                     {"lines", view_lines},
                                     {"new_line_method", new_line_method},
                                     {"over_lines", over_lines},
                                     {"untranspose", untranspose},
                                     {NULL, NULL}};

void xpu_open_lines(lua_State *L) {
  xpu_add_functions(L, functions);
  lua_pushinteger(L, BLOCK);
  lua_setfield(L, -2, "BLOCK");
}
