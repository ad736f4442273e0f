/* Broadcasts the operands of a loop of the array library (see lua/xpu/array/loops.lua), and runs it. This is
 * in C because it is most of what an operation on a small array costs.
 *
 * Dimensions are counted back from the last, which is 0. A broadcast view repeats elements by a stride of 0;
 * it is only read, and never reaches the user. */
#include "lua/library.h"

#include <stdlib.h>

enum { MOST_OPERANDS = 64 };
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
    xpu_check_same_device(L, RESULT + first, RESULT + k);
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
                   luaL_checkstring(L, OPERATION), xpu_describe_operand(L, RESULT + source),
                   xpu_describe_operand(L, RESULT + k), so_far, extent);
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
               xpu_shape_text(L, &all->shape), xpu_describe_operand(L, RESULT));
  all->shape = *result;
  for (int k = 1; k < all->count; k++) {
    const xpu_array *array = all->arrays[k];
    if (!array) continue;
    xpu_check_same_device(L, RESULT + k, RESULT);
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

/* Lists the dimensions from the innermost loop outwards: in row-major order, or by the strides of `guide`. */
static void order_dimensions(int rank, const xpu_array *guide, int *order) {
  for (int back = 0; back < rank; back++) {
    int at = back;
    for (; guide && at > 0 && llabs(stride_at(guide, order[at - 1])) > llabs(stride_at(guide, back)); at--)
      order[at] = order[at - 1];
    order[at] = back;
  }
}

static void find_loop(alignment *all, bool in_any_order) {
  const xpu_array *guide = NULL;
  for (int k = 1; in_any_order && !guide && k < all->count; k++) guide = all->arrays[k];
  int order[XPU_MAX_RANK];
  order_dimensions(all->shape.rank, guide, order);
  all->rank = 0;
  for (int k = 0; k < all->shape.rank; k++) {
    int back = order[k];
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

/* As `align`, but for the last values on the stack, which stay the last. */
static void align_below(lua_State *L, int others) {
  alignment all;
  all.count = lua_gettop(L) - others - OPERATION;
  if (all.count > 1 + MOST_OPERANDS)
    xpu_raisef(L, "%s takes at most %d operands", luaL_checkstring(L, OPERATION), MOST_OPERANDS);
  find_shape(L, &all);
  all.arrays[0] = NULL;
  if (xpu_to_array(L, RESULT)) {
    take_given_result(L, &all);
  } else if (lua_toboolean(L, RESULT)) {
    all.shape.type = xpu_check_type(L, RESULT);
    all.arrays[0] = xpu_new_array(L, &all.shape);
    lua_replace(L, RESULT);
  }
  lua_copy(L, RESULT, OPERATION);
  find_loop(&all, lua_isnil(L, RESULT));
  char signature[2 + MOST_OPERANDS];
  signature[0] = (char)('0' + all.rank);
  for (int k = 0; k < all.count; k++) signature[1 + k] = (char)(all.arrays[k] ? take_view(L, &all, k) : 's');
  lua_pushlstring(L, signature, 1 + (size_t)all.count);
  push_range(L, &all);
  lua_rotate(L, RESULT, 2);
}

/* align(operation, result, ...): broadcasts the arrays among the operands. `result` is an array, the type of
 * a new one, or false for none; nil also lets the loop follow memory and not row-major order. Returns the
 * result, a signature, the loop's range, and views of the result and the operands. The signature is the
 * loop's rank and then a letter for each of those: 'a' for an array that takes all indices, 'c' for a column,
 * which does not take the last, and 's' for a scalar. */
static int align(lua_State *L) {
  align_below(L, 0);
  return lua_gettop(L);
}

/* ---- Running loops ---- */

/* The upvalues, after the state, of the functions below. */
#define LAUNCH lua_upvalueindex(2)
#define PASS_ON lua_upvalueindex(3)
#define DEFINE lua_upvalueindex(4)
#define DEFINED lua_upvalueindex(5)

/* Takes the arguments of `align`, and then the loop. Returns the result. */
static int run_last(lua_State *L) {
  lua_pushvalue(L, OPERATION);
  align_below(L, 2);
  /* The result, the signature, the range, the views, the loop and the operation. */
  lua_rotate(L, 1, 2);
  enum { LOOP = 1, NAME, KEPT, SIGNATURE, RANGE };
  lua_pushvalue(L, SIGNATURE);
  lua_gettable(L, LOOP);
  lua_insert(L, RANGE + 1);
  lua_copy(L, LAUNCH, SIGNATURE);
  if (lua_pcall(L, lua_gettop(L) - SIGNATURE, 0, 0) == LUA_OK) return 1;
  lua_copy(L, PASS_ON, LOOP);
  lua_remove(L, KEPT);
  lua_call(L, 2, 0);
  return 0;
}

static int run(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  luaL_checkany(L, 3);
  lua_rotate(L, 2, -1);
  return run_last(L);
}

/* The names of kinds are constants, so their addresses serve as keys. */
static int operate(lua_State *L) {
  lua_settop(L, 2);
  const char *left = xpu_kind_of(L, 1), *right = xpu_kind_of(L, 2);
  enum { ROW = 3, DEFINITION };
  if (lua_rawgetp(L, DEFINED, left) == LUA_TNIL) {
    lua_newtable(L);
    lua_copy(L, -1, ROW);
    lua_rawsetp(L, DEFINED, left);
  }
  if (lua_rawgetp(L, ROW, right) == LUA_TNIL) {
    lua_copy(L, DEFINE, DEFINITION);
    lua_pushstring(L, left);
    lua_pushstring(L, right);
    lua_call(L, 2, 1);
    lua_pushvalue(L, DEFINITION);
    lua_rawsetp(L, ROW, right);
  }
  if (!lua_istable(L, DEFINITION)) {
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 2);
    lua_call(L, 2, 1);
    return 1;
  }
  lua_rawgeti(L, DEFINITION, 1);
  lua_rawgeti(L, DEFINITION, 2);
  lua_rotate(L, 1, 2);
  lua_rawgeti(L, -1, 3);
  lua_replace(L, -3);
  lua_pop(L, 1);
  return run_last(L);
}

static int push_with_upvalues(lua_State *L, lua_CFunction function) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_pushcclosure(L, function, lua_gettop(L));
  return 1;
}

/* new_runner(launch, pass_on) makes run(operation, loop, result, ...), which launches the loop's kernel for
 * the signature and returns the result. It gives pass_on the operation and any error of the launch. */
static int new_runner(lua_State *L) {
  lua_settop(L, 2);
  return push_with_upvalues(L, run);
}

/* new_operator(launch, pass_on, define) makes a metamethod. For each pair of kinds of operand, define(left,
 * right) gives either a function or the list { operation, result, loop } to run. */
static int new_operator(lua_State *L) {
  lua_settop(L, 3);
  lua_newtable(L);
  return push_with_upvalues(L, operate);
}

const luaL_Reg xpu_broadcast_functions[] = {
    {"align", align}, {"new_operator", new_operator}, {"new_runner", new_runner}, {NULL, NULL}};
