/* xpu.range: the immutable list of values that a numeric `for` over integers takes. */
#include "lua/objects.h"

const xpu_class xpu_range_class = {"xpu.range", "a range"};

xpu_range *xpu_to_range(lua_State *L, int index) { return xpu_to_object(L, index, &xpu_range_class); }

void xpu_push_range(lua_State *L, xpu_axis axis) {
  xpu_range *range = xpu_new_object(L, &xpu_range_class, sizeof *range, 0);
  range->axis = axis;
}

lua_Integer xpu_check_count(lua_State *L, int index, const char *what) {
  const lua_Integer count = xpu_check_integer(L, index, what);
  if (count < 0) xpu_raisef(L, "%s must not be negative, but is %lld", what, count);
  return count;
}

static int new_range(lua_State *L) {
  lua_Integer first = xpu_check_integer(L, 1, "the first index of a range");
  lua_Integer last = xpu_check_integer(L, 2, "the last index of a range");
  lua_Integer step = lua_isnoneornil(L, 3) ? 1 : xpu_check_integer(L, 3, "the step of a range");
  if (step == 0) xpu_raisef(L, "the step of a range must not be 0");
  xpu_axis axis = {.first = first, .step = step};
  if (step > 0 ? first <= last : first >= last) {
    lua_Unsigned distance = (lua_Unsigned)last - (lua_Unsigned)first;
    lua_Unsigned steps = step > 0 ? distance / (lua_Unsigned)step : -distance / -(lua_Unsigned)step;
    if (steps >= LUA_MAXINTEGER)
      xpu_raisef(L, "the range from %lld to %lld has too many indices", first, last);
    axis.count = (xpu_int)steps + 1;
  }
  xpu_push_range(L, axis);
  return 1;
}

static xpu_axis check_range(lua_State *L, int index) {
  return ((xpu_range *)xpu_check_object(L, index, &xpu_range_class))->axis;
}

static int range_index(lua_State *L) {
  xpu_axis axis = check_range(L, 1);
  if (xpu_is_name(L, 2, "first"))
    lua_pushinteger(L, axis.first);
  else if (xpu_is_name(L, 2, "last"))
    lua_pushinteger(L, xpu_last_index(axis));
  else if (xpu_is_name(L, 2, "step"))
    lua_pushinteger(L, axis.step);
  else
    lua_pushnil(L);
  return 1;
}

static int range_length(lua_State *L) {
  lua_pushinteger(L, check_range(L, 1).count);
  return 1;
}

static int range_equal(lua_State *L) {
  const xpu_range *a = xpu_to_range(L, 1), *b = xpu_to_range(L, 2);
  lua_pushboolean(L, a && b && memcmp(a, b, sizeof *a) == 0);
  return 1;
}

static int range_tostring(lua_State *L) {
  xpu_axis axis = check_range(L, 1);
  lua_pushfstring(L, axis.step == 1 ? "xpu.range(%I, %I)" : "xpu.range(%I, %I, %I)", axis.first,
                  xpu_last_index(axis), axis.step);
  return 1;
}

const luaL_Reg xpu_range_functions[] = {{"range", new_range}, {NULL, NULL}};

void xpu_open_ranges(lua_State *L) {

  static const luaL_Reg metamethods[] = {{"__index", range_index},
                                         {"__len", range_length},
                                         {"__eq", range_equal},
                                         {"__tostring", range_tostring},
                                         {NULL, NULL}};
  xpu_add_functions(L, xpu_range_functions);
  xpu_define_class(L, &xpu_range_class, metamethods);
}
