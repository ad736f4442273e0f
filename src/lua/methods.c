/* The methods of arrays: those that make views, and those that move elements. */
#include "lua/interop.h"
#include "lua/queues.h"
#include "lua/watch.h"

/* ---- Views ---- */

static void slice_axis(lua_State *L, int index, xpu_array *view, int axis) {
  xpu_dim *dim = &view->dims[axis];
  xpu_axis range = xpu_check_axis(L, index, "a count in a slice");
  if (range.count > 0) {
    lua_Integer last = xpu_last_index(range);
    lua_Integer upper = xpu_upper_bound(dim);
    if (dim->extent == 0 || range.first < dim->lower || range.first > upper || last < dim->lower ||
        last > upper)
      xpu_raisef(L, "the slice %lld..%lld is outside dimension %d of the array (%lld..%lld)", range.first,
                 last, axis + 1, dim->lower, upper);
    view->offset += (size_t)((range.first - dim->lower) * dim->stride);
  }
  if (range.count > 1) dim->stride *= range.step;
  dim->extent = range.count;
}

static int slice(lua_State *L) {
  xpu_array view = *xpu_check_array(L, 1);
  bool listed = lua_gettop(L) == 2 && lua_istable(L, 2);
  lua_Unsigned given = listed ? lua_rawlen(L, 2) : (lua_Unsigned)lua_gettop(L) - 1;
  if (given > (lua_Unsigned)view.rank)
    xpu_raisef(L, "a slice has one range for each dimension: the array has %d, but got %llu", view.rank,
               given);
  lua_settop(L, 1 + view.rank);
  for (int axis = 0; axis < view.rank; axis++) {
    if (listed) lua_rawgeti(L, 2, axis + 1);
    int index = listed ? lua_gettop(L) : 2 + axis;
    if (!lua_isnil(L, index)) slice_axis(L, index, &view, axis);
    view.dims[axis].lower = 1;
  }
  xpu_push_view(L, 1, &view);
  return 1;
}

static int reshape(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  xpu_array view = *array;
  int next = xpu_check_shape(L, 2, &view);
  if (next <= lua_gettop(L))
    xpu_raisef(L, "an extent must be a whole number, but is %s", xpu_describe(L, next));
  size_t size;
  if (!xpu_array_pack(&view, &size) || xpu_array_count(&view) != xpu_array_count(array))
    xpu_raisef(L, "cannot reshape %s, which has %lld elements, to %s", xpu_shape_text(L, array),
               (long long)xpu_array_count(array), xpu_shape_text(L, &view));
  int64_t spacing = xpu_array_spacing(array);
  if (!spacing) xpu_raisef(L, "cannot reshape a view whose elements are not evenly spaced: clone it first");
  for (int axis = 0; axis < view.rank; axis++)
    view.dims[axis].stride = view.dims[axis].stride / (int64_t)view.type->size * spacing;
  xpu_push_view(L, 1, &view);
  return 1;
}

/* Reverses the dimensions, or takes them in the order given. */
static int transpose(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  xpu_array view = *array;
  int given = lua_gettop(L) - 1;
  bool taken[XPU_MAX_RANK] = {false};
  for (int axis = 0; axis < view.rank; axis++) {
    lua_Integer source = view.rank - axis;
    if (given && (given != view.rank || !xpu_to_integer(L, 2 + axis, &source) || source < 1 ||
                  source > view.rank || taken[source - 1]))
      xpu_raisef(L, "transpose takes no arguments, or each of the dimensions 1 to %d once", view.rank);
    taken[source - 1] = true;
    view.dims[axis] = array->dims[source - 1];
  }
  xpu_push_view(L, 1, &view);
  return 1;
}

static int field(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  xpu_array view = xpu_array_field(array, xpu_check_field(L, 2, array->type));
  if (!xpu_array_unfold(&view))
    xpu_raisef(L, "a view of field %s would have more than %d dimensions", xpu_describe(L, 2), XPU_MAX_RANK);
  xpu_push_view(L, 1, &view);
  return 1;
}

/* ---- Elements ---- */

void xpu_fill(lua_State *L, const xpu_array *array, int index) {
  xpu_number_bytes number;
  size_t size = array->type->size;
  void *element = size <= sizeof number ? number : lua_newuserdatauv(L, size, 0);
  if (index)
    xpu_encode(L, index, array->type, element);
  else
    memset(element, 0, size);
  xpu_check_live(L, array->memory);
  xpu_error error;
  if (!xpu_array_fill(array, element, &error)) xpu_raise(L, &error);
  if (element != number) lua_pop(L, 1);
}

static int fill(lua_State *L) {
  xpu_watch_refuse(L, "fill an array");
  xpu_refuse_more(L, "fill", 2);
  lua_settop(L, 2);
  xpu_fill(L, xpu_check_array(L, 1), 2);
  lua_settop(L, 1);
  return 1;
}

enum { COPY_QUEUE = 3 };

/* Pushes what copy_from returns. */
static void copy_elements(lua_State *L, const xpu_array *to, const xpu_array *from) {
  if (lua_isnil(L, COPY_QUEUE)) {
    xpu_convert(L, to, from);
    lua_pushvalue(L, 1);
    return;
  }
  xpu_ticket ticket = xpu_new_event(L, COPY_QUEUE);
  xpu_check_live(L, to->memory);
  xpu_check_live(L, from->memory);
  xpu_error error;
  xpu_set_event(L, ticket, xpu_queue_copy(ticket.queue, to, from, &error), &error);
}

static int copy_from(lua_State *L) {
  xpu_watch_refuse(L, "call copy_from");
  const xpu_array *to = xpu_check_array(L, 1);
  lua_settop(L, COPY_QUEUE);
  if (lua_istable(L, 2)) {
    xpu_array like = *to;
    like.device = xpu_host_device();
    const xpu_array *values = xpu_new_array(L, &like);
    xpu_encode_view(L, 2, values, values->memory->data);
    copy_elements(L, to, values);
    xpu_free(L, values->memory);
  } else {
    const xpu_array *from = xpu_check_array(L, 2);
    if (to->type != from->type || !xpu_same_extents(to, from))
      xpu_raisef(L, "cannot copy an array of %s%s into one of %s%s: %s", from->type->name,
                 xpu_shape_text(L, from), to->type->name, xpu_shape_text(L, to),
                 to->type == from->type ? "the shapes differ" : "the types differ, and astype converts");
    copy_elements(L, to, from);
  }
  return 1;
}

static int clone_array(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  xpu_push_converted(L, array, array->type, array->device);
  return 1;
}

static int astype(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  xpu_push_converted(L, array, xpu_check_type(L, 2), array->device);
  return 1;
}

static int to_device(lua_State *L) {
  xpu_refuse_more(L, "to", 2);
  const xpu_array *array = xpu_check_array(L, 1);
  xpu_device *device = xpu_check_device(L, 2);
  if (device == array->device)
    lua_settop(L, 1);
  else if (xpu_memory_device(device) == array->memory->device)
    xpu_push_view(L, 1, array)->device = device;
  else
    xpu_push_converted(L, array, array->type, device);
  return 1;
}

static int totable(lua_State *L) {
  xpu_push_table(L, xpu_check_array(L, 1));
  return 1;
}

static int free_array(lua_State *L) {
  const xpu_array *array = xpu_check_object(L, 1, &xpu_array_class);
  xpu_end_assignments(L);
  xpu_free(L, array->memory);
  return 0;
}

const luaL_Reg xpu_array_methods[] = {
    {"slice", slice},  {"reshape", reshape},     {"transpose", transpose}, {"field", field},
    {"fill", fill},    {"copy_from", copy_from}, {"clone", clone_array},   {"astype", astype},
    {"to", to_device}, {"totable", totable},     {"free", free_array},     {"pointer", xpu_array_pointer},
    {NULL, NULL}};
