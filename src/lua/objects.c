/* Tagged userdata and their metatables, and the checks of arguments that all classes need. */
#include "lua/objects.h"

void *xpu_check_object(lua_State *L, int index, const xpu_class *class) {
  void *object = xpu_to_object(L, index, class);
  if (!object) xpu_raisef(L, "expected %s, but got %s", class->noun, xpu_describe(L, index));
  return object;
}

void *xpu_new_object(lua_State *L, const xpu_class *class, size_t size, int user_values) {
  void *object = xpu_new_bare_object(L, class, size, user_values);
  lua_rawgetp(L, LUA_REGISTRYINDEX, class);
  lua_setmetatable(L, -2);
  return object;
}

void xpu_add_functions(lua_State *L, const luaL_Reg *functions) {
  lua_pushvalue(L, XPU_OPEN_STATE);
  luaL_setfuncs(L, functions, 1);
}

void xpu_add_intrinsics(lua_State *L, const char *group, const luaL_Reg *functions) {
  luaL_getsubtable(L, XPU_OPEN_MODULE, "intrinsics");
  if (group) {
    luaL_getsubtable(L, -1, group);
    lua_remove(L, -2);
  }
  xpu_add_functions(L, functions);
}

void xpu_define_class(lua_State *L, const xpu_class *class, const luaL_Reg *metamethods) {
  lua_newtable(L);
  xpu_add_functions(L, metamethods);
  lua_pushstring(L, class->name);
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "__name");
  lua_setfield(L, -2, "__metatable");
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, class);
}

void xpu_copy_metatable(lua_State *L, const xpu_class *class) {
  lua_newtable(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, class);
  for (lua_pushnil(L); lua_next(L, -2); lua_rawset(L, -5)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  lua_pop(L, 1);
}

void xpu_require(lua_State *L, const char *module) {
  lua_getglobal(L, "require");
  lua_pushstring(L, module);
  lua_call(L, 1, 1);
}

void xpu_make_weak(lua_State *L, const char *mode) {
  lua_newtable(L);
  lua_pushstring(L, mode);
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
}

void xpu_register_weak_table(lua_State *L, const void *key, const char *mode) {
  lua_newtable(L);
  xpu_make_weak(L, mode);
  lua_rawsetp(L, LUA_REGISTRYINDEX, key);
}

lua_Integer xpu_check_integer(lua_State *L, int index, const char *what) {
  lua_Integer value;
  if (xpu_to_integer(L, index, &value)) return value;
  lua_Number number = lua_tonumber(L, index);
  xpu_raisef(L, number >= 0x1p63 ? "%s is too large: %s" : "%s must be a whole number, but is %s", what,
             xpu_describe(L, index));
}

void xpu_refuse_more(lua_State *L, const char *function, int most) {
  for (int index = most + 1; index <= lua_gettop(L); index++)
    if (!lua_isnil(L, index))
      xpu_raisef(L, "too many arguments: %s has no use for %s", function, xpu_describe(L, index));
}

bool xpu_is_name(lua_State *L, int index, const char *name) {
  return lua_type(L, index) == LUA_TSTRING && lua_rawlen(L, index) == strlen(name) &&
         strcmp(lua_tostring(L, index), name) == 0;
}
