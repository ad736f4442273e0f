/* Values as text: short descriptions for error messages, and what `tostring` gives for arrays and structs.
 * Long dimensions show only their two ends, so that printing any array is quick. */
#include "lua/split.h"

#include <inttypes.h>

enum { SHOWN_AT_EACH_END = 3 };

const char *xpu_shape_text(lua_State *L, const xpu_array *view) {
  luaL_checkstack(L, XPU_MAX_RANK, NULL);
  for (const xpu_dim *dim = view->dims; dim < view->dims + view->rank; dim++)
    if (dim->lower == 1)
      lua_pushfstring(L, "[%I]", dim->extent);
    else
      lua_pushfstring(L, "[%I..%I]", dim->lower, xpu_upper_bound(dim));
  lua_concat(L, view->rank);
  return lua_tostring(L, -1);
}

const char *xpu_describe(lua_State *L, int index) {
  index = lua_absindex(L, index);
  int type = lua_type(L, index);
  const xpu_record *record = xpu_to_record(L, index);
  if (type == LUA_TNONE || type == LUA_TNIL) return lua_pushstring(L, "nil");
  if (type == LUA_TNUMBER || type == LUA_TBOOLEAN) return luaL_tolstring(L, index, NULL);
  if (type == LUA_TSTRING) return lua_pushfstring(L, "\"%s\"", lua_tostring(L, index));
  if (record) return lua_pushfstring(L, "a %s", record->type->name);
  if (xpu_to_array(L, index)) return lua_pushstring(L, xpu_array_class.noun);
  if (type == LUA_TUSERDATA && luaL_getmetafield(L, index, "__name") == LUA_TSTRING)
    return lua_pushfstring(L, "a value of type %s", lua_tostring(L, -1));
  return lua_pushfstring(L, "a %s", lua_typename(L, type));
}

/* Splits the distance from a view's start into a position on each axis, and leaves what is within the
 * element. False if it is in no element. */
static bool split_offset(const xpu_array *view, xpu_int *offset, xpu_int *positions) {
  bool done[XPU_MAX_RANK] = {false};
  for (int axis = 0; axis < view->rank; axis++)
    if (view->dims[axis].stride < 0) *offset -= (view->dims[axis].extent - 1) * view->dims[axis].stride;
  if (*offset < 0 || xpu_array_count(view) == 0) return false;
  for (int left = view->rank; left > 0; left--) {
    int widest = -1;
    for (int axis = 0; axis < view->rank; axis++)
      if (!done[axis] &&
          (widest < 0 || imaxabs(view->dims[axis].stride) > imaxabs(view->dims[widest].stride)))
        widest = axis;
    const xpu_dim *dim = &view->dims[widest];
    xpu_int stride = imaxabs(dim->stride), steps = dim->extent > 1 && stride ? *offset / stride : 0;
    if (steps >= dim->extent) return false;
    *offset -= steps * stride;
    positions[widest] = dim->stride < 0 ? dim->extent - 1 - steps : steps;
    done[widest] = true;
  }
  return *offset < (xpu_int)view->type->size;
}

bool xpu_append_path(lua_State *L, const xpu_array *view, const char *address) {
  if (view->memory && (view->memory->freed || !xpu_is_on_host(view->memory))) return false;
  xpu_int offset = (xpu_int)((uintptr_t)address - (uintptr_t)xpu_address(view->memory, view->offset));
  xpu_int positions[XPU_MAX_RANK];
  if (!split_offset(view, &offset, positions)) return false;
  for (int axis = 0; axis < view->rank; axis++) {
    lua_pushfstring(L, "[%I]", (lua_Integer)(view->dims[axis].lower + positions[axis]));
    lua_concat(L, 2);
  }
  for (int64_t i = 0; view->type->kind == XPU_STRUCT && i < view->type->count; i++) {
    const xpu_field *field = &view->type->fields[i];
    if ((size_t)offset - field->offset >= field->type->size) continue;
    lua_pushfstring(L, ".%s", field->name);
    lua_concat(L, 2);
    xpu_array part;
    xpu_view_place(&(xpu_record){field->type, NULL, (uintptr_t)address - (size_t)offset + field->offset},
                   &part);
    return xpu_append_path(L, &part, address);
  }
  return true;
}

/* Replaces the value on top of the stack by its text. */
static void to_text(lua_State *L) {
  luaL_tolstring(L, -1, NULL);
  lua_remove(L, -2);
}

/* Replaces the array or fixed array on top of the stack by the text of its elements. */
static void to_list_text(lua_State *L, xpu_dim dim, int shown) {
  int list = lua_gettop(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_pushliteral(L, "{");
  for (xpu_int position = 0; position < dim.extent; position++) {
    bool skip = position == shown && dim.extent > 2 * shown + 1;
    if (skip) position = dim.extent - shown;
    lua_pushstring(L, skip ? ", ..., " : position ? ", " : "");
    lua_geti(L, list, dim.lower + position);
    const xpu_array *row = xpu_to_array(L, -1);
    if (row)
      to_list_text(L, row->dims[0], shown);
    else
      to_text(L);
    lua_concat(L, 3);
  }
  lua_pushliteral(L, "}");
  lua_concat(L, 2);
  lua_remove(L, list);
}

int xpu_array_tostring(lua_State *L) {
  const xpu_array *array = xpu_check_object(L, 1, &xpu_array_class);
  lua_pushfstring(L, "xpu.array %s%s on %s ", array->type->name, xpu_shape_text(L, xpu_whole_of(array)),
                  array->device->spec);
  if (array->memory->freed) {
    lua_pushliteral(L, "(freed)");
  } else if (array->split) {
    lua_pushfstring(L, "(distributed; this rank owns rows %I..%I)", array->dims->lower,
                    xpu_upper_bound(array->dims));
  } else {
    lua_pushvalue(L, 1);
    to_list_text(L, array->dims[0], array->rank > 2 ? 1 : SHOWN_AT_EACH_END);
  }
  lua_concat(L, 2);
  return 1;
}

int xpu_record_tostring(lua_State *L) {
  const xpu_record *record = xpu_check_object(L, 1, &xpu_record_class);
  const xpu_type *type = record->type;
  lua_settop(L, 1);
  if (type->kind == XPU_FIXED_ARRAY) {
    to_list_text(L, (xpu_dim){.lower = 1, .extent = type->count}, SHOWN_AT_EACH_END);
    return 1;
  }
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  for (int64_t i = 0; i < type->count; i++) {
    luaL_addstring(&text, i ? ", " : "{");
    luaL_addstring(&text, type->fields[i].name);
    luaL_addstring(&text, " = ");
    lua_getfield(L, 1, type->fields[i].name);
    to_text(L);
    luaL_addvalue(&text);
  }
  luaL_addchar(&text, '}');
  luaL_pushresult(&text);
  return 1;
}

static int table_tostring(lua_State *L) {
  xpu_require(L, "xpu.pretty");
  lua_getfield(L, -1, "contents");
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  return 1;
}

void xpu_make_printable(lua_State *L) {
  static const char metatable_key = 0;
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &metatable_key) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushcfunction(L, table_tostring);
    lua_setfield(L, -2, "__tostring");
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &metatable_key);
  }
  lua_setmetatable(L, -2);
}
