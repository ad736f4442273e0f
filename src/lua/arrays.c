/* The array object: indexing, properties and iteration. Its view never changes once it is made. */
#include "lua/library.h"
#include "lua/split.h"
#include "lua/watch.h"

const xpu_class xpu_array_class = {"xpu.array", "an array"};

xpu_array *xpu_to_array(lua_State *L, int index) { return xpu_to_object(L, index, &xpu_array_class); }

static inline xpu_array *check_live_array(lua_State *L, int index) {
  xpu_array *array = xpu_to_array(L, index);
  if (!array) array = xpu_check_object(L, index, &xpu_array_class);
  xpu_check_live(L, array->memory);
  return array;
}

xpu_array *xpu_check_any_array(lua_State *L, int index) {
  xpu_end_assignments(L);
  return check_live_array(L, index);
}

xpu_array *xpu_check_array(lua_State *L, int index) {
  xpu_array *array = xpu_check_any_array(L, index);
  xpu_refuse_split(L, array);
  return array;
}

xpu_array *xpu_push_view(lua_State *L, int index, const xpu_array *view) {
  int user_values = XPU_OWNER + (xpu_has_parts(view) ? XPU_KEPT_PARTS : 0);
  xpu_array *array = xpu_new_object(L, &xpu_array_class, sizeof *view, user_values);
  *array = *view;
  array->split = false;
  lua_getiuservalue(L, index, XPU_OWNER);
  lua_setiuservalue(L, -2, XPU_OWNER);
  return array;
}

/* ---- Indexing ---- */

/* False if the index is outside the first dimension. */
static bool locate(const xpu_array *array, lua_Integer index, xpu_record *place) {
  lua_Unsigned position = (lua_Unsigned)index - (lua_Unsigned)array->dims->lower;
  *place = (xpu_record){array->type, array->memory, array->offset + position * (size_t)array->dims->stride};
  return position < (lua_Unsigned)array->dims->extent;
}

static void take_row(xpu_array *row, const xpu_array *array, size_t offset) {
  memcpy(row, array, offsetof(xpu_array, dims));
  row->offset = offset;
  row->rank--;
  row->split = false;
  for (int axis = 0; axis < row->rank; axis++) row->dims[axis] = array->dims[axis + 1];
}

/* Pushes a row or a struct of the array at position 1. */
static void push_part(lua_State *L, const xpu_array *array, lua_Integer index, const xpu_record *place) {
  int slot = XPU_OWNER + 1 + (int)(index & (XPU_KEPT_PARTS - 1));
  lua_getiuservalue(L, 1, slot);
  if (array->rank > 1) {
    const xpu_array *kept = xpu_to_array(L, -1);
    if (kept && kept->offset == place->offset) return;
    xpu_array row;
    take_row(&row, array, place->offset);
    xpu_push_view(L, 1, &row);
  } else {
    const xpu_record *kept = xpu_to_record(L, -1);
    if (kept && kept->offset == place->offset) return;
    xpu_push_reference(L, 1, place);
  }
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, 1, slot);
}

static void push_dimensions(lua_State *L, const xpu_array *array, bool as_ranges) {
  lua_createtable(L, array->rank, 0);
  xpu_make_printable(L);
  for (int axis = 0; axis < array->rank; axis++) {
    const xpu_dim *dim = &array->dims[axis];
    if (as_ranges)
      xpu_push_range(L, (xpu_axis){.first = dim->lower, .step = 1, .count = dim->extent});
    else
      lua_pushinteger(L, dim->extent);
    lua_rawseti(L, -2, axis + 1);
  }
}

static void push_property(lua_State *L, const xpu_array *array) {
  if (xpu_is_name(L, 2, "shape"))
    push_dimensions(L, array, false);
  else if (xpu_is_name(L, 2, "bounds"))
    push_dimensions(L, array, true);
  else if (xpu_is_name(L, 2, "size"))
    lua_pushinteger(L, xpu_array_count(array));
  else if (xpu_is_name(L, 2, "type"))
    xpu_push_type(L, array->type);
  else if (xpu_is_name(L, 2, "device"))
    xpu_push_device(L, array->device);
  else
    lua_pushnil(L);
}

/* Upvalue 2 is the table of methods. */
static int array_index(lua_State *L) {
  const int key = lua_type(L, 2);
  int is_integer = false;
  const lua_Integer index = key == LUA_TNUMBER ? lua_tointegerx(L, 2, &is_integer) : 0;
  if (!is_integer) {
    if (key != LUA_TSTRING) {
      lua_settop(L, 2);
      xpu_watch_outside(L);
    }
    if (xpu_push_split_member(L)) return 1;
    lua_pushvalue(L, 2);
    if (lua_rawget(L, lua_upvalueindex(2)) == LUA_TNIL)
      push_property(L, xpu_whole_of(xpu_check_any_array(L, 1)));
    return 1;
  }
  const xpu_array *array = check_live_array(L, 1);
  if (array->split) array = xpu_reach_row(L, array, index);
  xpu_record place;
  bool inside = locate(array, index, &place);
  if (inside && !xpu_has_parts(array)) {
    xpu_push_place(L, 1, &place);
    return 1;
  }
  xpu_end_assignments(L);
  if (inside)
    push_part(L, array, index, &place);
  else
    xpu_push_outside(L);
  return 1;
}

static int array_newindex(lua_State *L) {
  const xpu_array *array = check_live_array(L, 1);
  lua_Integer index = xpu_check_integer(L, 2, "the index in an assignment to an array");
  if (array->split) array = xpu_reach_row(L, array, index);
  xpu_record place;
  if (!locate(array, index, &place)) {
    xpu_watch_outside(L);
    xpu_raisef(L, "index %lld is outside the array (%lld..%lld)", index, array->dims->lower,
               xpu_upper_bound(array->dims));
  }
  if (array->rank == 1) {
    xpu_assign(L, 3, &place);
  } else {
    xpu_array row;
    take_row(&row, array, place.offset);
    xpu_assign_view(L, 3, &row);
  }
  return 0;
}

/* ---- The other metamethods ---- */

static int array_length(lua_State *L) {
  const xpu_array *array = xpu_whole_of(xpu_check_any_array(L, 1));
  if (xpu_has_parts(array)) xpu_refuse_table_sort(L);
  lua_pushinteger(L, array->dims->extent);
  return 1;
}

/* Views of the same elements under the same indices are equal, so `a[1] == a[1]` as for nested tables. */
static int array_equal(lua_State *L) {
  const xpu_array *a = xpu_to_array(L, 1), *b = xpu_to_array(L, 2);
  bool equal = a && b && a->split == b->split && a->device == b->device && xpu_same_elements(a, b);
  for (int axis = 0; equal && axis < a->rank; axis++) equal = a->dims[axis].lower == b->dims[axis].lower;
  lua_pushboolean(L, equal);
  return 1;
}

static int array_next(lua_State *L) {
  const xpu_array *array = xpu_check_array(L, 1);
  lua_Integer index =
      lua_isnoneornil(L, 2) ? array->dims->lower : (lua_Integer)((lua_Unsigned)lua_tointeger(L, 2) + 1);
  lua_pushinteger(L, index);
  return lua_geti(L, 1, index) == LUA_TNIL ? 1 : 2;
}

static int array_pairs(lua_State *L) {
  xpu_check_array(L, 1);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, array_next, 1);
  lua_pushvalue(L, 1);
  return 2;
}

void xpu_open_arrays(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__newindex", array_newindex},
                                         {"__len", array_length},
                                         {"__eq", array_equal},
                                         {"__pairs", array_pairs},
                                         {"__tostring", xpu_array_tostring},
                                         {NULL, NULL}};
  xpu_define_class(L, &xpu_array_class, metamethods);
  xpu_add_array_operators(L);
  lua_pushvalue(L, XPU_OPEN_STATE);
  lua_newtable(L);
  xpu_add_functions(L, xpu_array_methods);
  xpu_add_array_reductions(L);
  lua_getfield(L, -1, "free");
  lua_setfield(L, -4, "__close");
  lua_pushcclosure(L, array_index, 2);
  lua_setfield(L, -2, "__index");
}
