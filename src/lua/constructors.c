/* xpu.zeros, ones, full, array, linspace and wrap. Each ends with an optional type and optional options. */
#include "core/walk.h"
#include "lua/interop.h"

#include <float.h>
#include <math.h>
#include <sys/param.h>

/* ---- Arguments ---- */

static void add_dimension(lua_State *L, xpu_array *array, xpu_int lower, xpu_int extent) {
  if (array->rank == XPU_MAX_RANK) xpu_raisef(L, "an array has at most %d dimensions", XPU_MAX_RANK);
  array->dims[array->rank++] = (xpu_dim){.lower = lower, .extent = extent};
}

static void add_extent(lua_State *L, xpu_array *array, int index) {
  xpu_axis axis = xpu_check_axis(L, index, "an extent");
  if (axis.step != 1)
    xpu_raisef(L, "a range that sets an array's bounds must have step 1, not %lld", axis.step);
  add_dimension(L, array, axis.first, axis.count);
}

static void check_shape_list(lua_State *L, int list, xpu_array *array) {
  for (; lua_rawgeti(L, list, array->rank + 1) != LUA_TNIL; lua_pop(L, 1)) add_extent(L, array, -1);
  for (; lua_next(L, list); lua_pop(L, 1)) {
    lua_Integer key;
    if (!xpu_to_integer(L, -2, &key) || key < 1 || key > array->rank)
      xpu_raisef(L, "a shape is a list of extents, but this one has the key %s", xpu_describe(L, -2));
  }
  if (array->rank == 0) xpu_raisef(L, "a shape needs at least one extent");
}

int xpu_check_shape(lua_State *L, int first, xpu_array *array) {
  int next = first + 1;
  array->rank = 0;
  if (lua_istable(L, first)) {
    check_shape_list(L, first, array);
  } else {
    add_extent(L, array, first);
    while (lua_type(L, next) == LUA_TNUMBER || xpu_to_range(L, next)) add_extent(L, array, next++);
  }
  return next;
}

/* The option "owner" is for xpu.wrap, and takes the place of its pointer at position 1. */
static void check_options(lua_State *L, int options, xpu_array *array, bool wraps) {
  for (lua_pushnil(L); lua_next(L, options); lua_pop(L, 1)) {
    if (wraps && xpu_is_name(L, -2, "owner"))
      lua_copy(L, -1, 1);
    else if (xpu_is_name(L, -2, "device"))
      array->device = xpu_check_device(L, -1);
    else
      xpu_raisef(L, "unknown option %s: %s", xpu_describe(L, -2),
                 wraps ? "xpu.wrap takes \"device\" and \"owner\""
                       : "the only option of an array is \"device\"");
  }
}

/* Reads the arguments from `index` on. Sets the device, and the type if one is given. */
static void check_type_and_options(lua_State *L, int index, xpu_array *array, bool wraps) {
  int last = lua_gettop(L);
  if (!lua_istable(L, index)) {
    if (!lua_isnoneornil(L, index)) array->type = xpu_check_type(L, index);
    index++;
  }
  if (index <= last && lua_istable(L, index)) check_options(L, index++, array, wraps);
  for (; index <= last; index++)
    if (!lua_isnil(L, index))
      xpu_raisef(L, "argument %d, %s, is out of place: an array takes a type and then a table of options",
                 index, xpu_describe(L, index));
  if (!array->device) array->device = xpu_default_device(L);
}

/* The element type of an array of such values, when none is given. */
static const xpu_type *natural_type(lua_State *L, int index) {
  const xpu_array *array = xpu_to_array(L, index);
  const xpu_record *record = xpu_to_record(L, index);
  const xpu_type *type = array    ? array->type
                         : record ? record->type
                                  : &xpu_scalars[lua_isboolean(L, index) ? XPU_BOOL : XPU_F64];
  while (type->kind == XPU_FIXED_ARRAY) type = type->element;
  return type;
}

/* ---- Arrays of one value ---- */

static xpu_array *push_shaped(lua_State *L, int first, const xpu_type *usual) {
  xpu_array like = {.type = usual};
  check_type_and_options(L, xpu_check_shape(L, first, &like), &like, false);
  return xpu_new_array(L, &like);
}

static int zeros(lua_State *L) {
  enum { SHORT = 16 << 10 /* bytes, for which planning a fill is much of its time */ };
  const xpu_array *array = push_shaped(L, 1, &xpu_scalars[XPU_F64]);
  if (array->memory->on_host && array->memory->size <= SHORT)
    memset(array->memory->data, 0, array->memory->size);
  else
    xpu_fill(L, array, 0);
  return 1;
}

static int ones(lua_State *L) {
  const xpu_array *array = push_shaped(L, 1, &xpu_scalars[XPU_F64]);
  if (array->type->kind == XPU_BOOL)
    lua_pushboolean(L, true);
  else
    lua_pushinteger(L, 1);
  xpu_fill(L, array, lua_gettop(L));
  lua_pop(L, 1);
  return 1;
}

static int full(lua_State *L) {
  xpu_fill(L, push_shaped(L, 2, natural_type(L, 1)), 1);
  return 1;
}

/* ---- Arrays from values, which are written on the host first ---- */

/* Whether the table on top of the stack spells one element of this type, and not a list of them. Only its
 * first item decides; encoding checks the rest. */
static bool spells_element(lua_State *L, const xpu_type *type) {
  if (!lua_istable(L, -1)) {
    const xpu_record *record = xpu_to_record(L, -1);
    if (xpu_is_scalar(type)) return lua_type(L, -1) != LUA_TUSERDATA;
    return type->kind != XPU_STRUCT ? lua_isuserdata(L, -1)
                                    : type->read_as || (record && record->type == type);
  }
  if (xpu_is_scalar(type)) return false;
  luaL_checkstack(L, 3, NULL);
  int table = lua_gettop(L);
  bool spells;
  if (lua_rawgeti(L, table, 1) == LUA_TNIL)
    spells = !lua_next(L, table) || xpu_to_field(L, -2, type);
  else
    spells =
        !type->read_as && spells_element(L, type->kind == XPU_STRUCT ? type->fields->type : type->element);
  lua_settop(L, table);
  return spells;
}

/* Finds the shape, and the type unless it is set, by following first items from the value at position 1. */
static void measure(lua_State *L, xpu_array *like) {
  lua_pushvalue(L, 1);
  while (lua_istable(L, -1) && !(like->rank && like->type && spells_element(L, like->type))) {
    /* Without a first item, a table is an empty list or a struct with a mistake that encoding will name. */
    if (like->rank && like->type && !xpu_is_scalar(like->type) && lua_rawlen(L, -1) == 0) break;
    add_dimension(L, like, 1, (xpu_int)lua_rawlen(L, -1));
    lua_rawgeti(L, -1, 1);
    lua_remove(L, -2);
  }
  if (!like->type) like->type = natural_type(L, -1);
  xpu_array inner;
  if (xpu_to_view(L, -1, &inner))
    for (int axis = 0; axis < inner.rank; axis++) add_dimension(L, like, 1, inner.dims[axis].extent);
  if (like->rank == 0) xpu_raisef(L, "xpu.array takes a list of values, but got %s", xpu_describe(L, 1));
}

/* Leaves the host array on top of the stack, or else a converted copy, there. */
static int deliver(lua_State *L, xpu_array *values, const xpu_array *wanted) {
  if (values->type == wanted->type && xpu_memory_device(wanted->device) == values->device) {
    values->device = wanted->device;
  } else {
    xpu_push_converted(L, values, wanted->type, wanted->device);
    xpu_free(L, values->memory);
  }
  return 1;
}

static int from_values(lua_State *L) {
  xpu_array wanted = {0};
  luaL_checkany(L, 1);
  check_type_and_options(L, 2, &wanted, false);
  measure(L, &wanted);
  xpu_array like = wanted;
  like.device = xpu_host_device();
  xpu_array *values = xpu_new_array(L, &like);
  xpu_encode_view(L, 1, values, values->memory->data);
  return deliver(L, values, &wanted);
}

static double check_end(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TNUMBER || !isfinite(lua_tonumber(L, index)))
    xpu_raisef(L, "each end of a linspace must be a finite number, but got %s", xpu_describe(L, index));
  return lua_tonumber(L, index);
}

/* Value i is the sum of `base + step * i`, which is exact, and of what lies as far from `first` to `last`. */
typedef struct spacing {
  xpu_walk walk; /* over the values */
  double base, step, first, last;
  double scale; /* of that sum, so that nothing overflows on the way */
} spacing;

/* Leaves the ends so few digits that their weighted sums are exact, or lose only what no value could hold. So
 * whole values come out whole. Ends that are whole and small are like that already. */
static void split_off_step(spacing *line, double steps) {
  const double greatest = fmax(fabs(line->first), fabs(line->last));
  if (xpu_is_whole(line->first) && xpu_is_whole(line->last) && greatest * steps < 0x1p53) return;
  if (greatest > 0x1p1020) line->scale = 4;
  const double first = line->first / line->scale, last = line->last / line->scale;
  const double unit = fmax(ldexp(4 * DBL_EPSILON / line->scale, ilogb(greatest)), DBL_TRUE_MIN);
  line->base = trunc(first / unit) * unit;
  line->step = trunc((last - first) / unit / steps) * unit;
  line->first = first - line->base;
  line->last = last - (line->base + line->step * steps);
}

static bool interpolate(const xpu_walk *walk, size_t to, size_t from, int64_t count, xpu_error *error) {
  (void)from, (void)error;
  const spacing line = *(const spacing *)walk;
  const double steps = (double)(walk->count - 1);
  /* Only counters of 32 bits convert in lanes. */
  for (int64_t begin = (int64_t)(to / sizeof(double)), end = begin + count; begin < end; begin += INT32_MAX) {
    double *value = (double *)walk->to->memory->data + begin;
    const int32_t length = (int32_t)MIN(end - begin, INT32_MAX);
#pragma omp simd
    for (int32_t k = 0; k < length; k++) {
      const double i = (double)begin + k;
      value[k] =
          (line.base + line.step * i + (line.first * (steps - i) + line.last * i) / steps) * line.scale;
    }
  }
  return true;
}

static xpu_array *push_fractions(lua_State *L, xpu_array *like, double first, double last) {
  like->type = &xpu_scalars[XPU_F64];
  xpu_array *values = xpu_new_array(L, like);
  double *value = (double *)values->memory->data;
  xpu_int steps = like->dims->extent - 1;
  spacing line = {.first = first, .last = last, .scale = 1};
  xpu_walk_plan(&line.walk, values, values, values);
  if (steps > 1) {
    split_off_step(&line, (double)steps);
    xpu_walk_parallel(&line.walk, interpolate, NULL);
  }
  if (steps > 0) value[steps] = last;
  if (steps >= 0) value[0] = first;
  return values;
}

/* Doubles would round the longer integers, and could make a fraction look whole. */
static xpu_array *push_integers(lua_State *L, xpu_array *like, xpu_int first, xpu_int last) {
  const xpu_int count = like->dims->extent;
  const uint64_t length = last < first ? (uint64_t)first - (uint64_t)last : (uint64_t)last - (uint64_t)first,
                 steps = count > 1 ? (uint64_t)count - 1 : 1,
                 step = last < first ? -(length / steps) : length / steps;
  if (length % steps)
    xpu_raisef(L, "cannot store %lld evenly spaced values from %lld to %lld in \"i64\": some are not whole",
               count, first, last);
  like->type = &xpu_scalars[XPU_I64];
  xpu_array *values = xpu_new_array(L, like);
  uint64_t *value = (uint64_t *)values->memory->data;
  for (xpu_int i = 0; i < count; i++) value[i] = (uint64_t)first + (uint64_t)i * step;
  return values;
}

static int linspace(lua_State *L) {
  double first = check_end(L, 1), last = check_end(L, 2);
  xpu_array like = {.device = xpu_host_device()}, wanted = {.type = &xpu_scalars[XPU_F64]};
  add_extent(L, &like, 3);
  check_type_and_options(L, 4, &wanted, false);
  lua_Integer from, to;
  if (wanted.type->kind == XPU_I64 && xpu_to_integer(L, 1, &from) && xpu_to_integer(L, 2, &to))
    return deliver(L, push_integers(L, &like, from, to), &wanted);
  return deliver(L, push_fractions(L, &like, first, last), &wanted);
}

/* ---- Arrays over another library's memory ---- */

static int wrap(lua_State *L) {
  if (!lua_islightuserdata(L, 1))
    xpu_raisef(L, "xpu.wrap takes a pointer, as a light userdata, but got %s", xpu_describe(L, 1));
  void *data = lua_touserdata(L, 1);
  xpu_array like = {.type = &xpu_scalars[XPU_F64]};
  check_type_and_options(L, xpu_check_shape(L, 2, &like), &like, true);
  if (like.device->backend->opaque_memory)
    xpu_raisef(L, "cannot wrap a pointer on %s: its memory has no addresses", like.device->spec);
  if (!data) xpu_raisef(L, "cannot wrap a null pointer");
  if ((uintptr_t)data % like.type->alignment)
    xpu_raisef(L, "cannot wrap the pointer as %s, which must be aligned to %zu bytes", like.type->name,
               like.type->alignment);
  xpu_wrap_array(L, &like, data, 1);
  xpu_tie_to_lender(L, 1);
  return 1;
}

void xpu_open_constructors(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"zeros", zeros},       {"ones", ones}, {"full", full}, {"array", from_values},
      {"linspace", linspace}, {"wrap", wrap}, {NULL, NULL}};
  xpu_add_functions(L, functions);
}
