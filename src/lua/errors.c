/* Raises Lua errors that start with the file and line of the user's own code. */
#include "lua/objects.h"

#include <stdio.h>

bool xpu_is_library(lua_State *L, const char *source) {
  size_t length = 0;
  lua_getfield(L, LUA_REGISTRYINDEX, XPU_LIBRARY_KEY);
  const char *library = lua_tolstring(L, -1, &length);
  lua_pop(L, 1);
  return library && strncmp(source, library, length) == 0 &&
         (source[length] == '/' || strcmp(source + length, ".lua") == 0);
}

/* Pushes "file:line: " for the nearest caller that is neither C nor one of xpu's Lua files. */
static void push_position(lua_State *L) {
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    if (frame.currentline > 0 && !xpu_is_library(L, frame.source)) {
      lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
      return;
    }
  }
  lua_pushliteral(L, "");
}

void xpu_raise(lua_State *L, const xpu_error *error) {
  luaL_checkstack(L, 3, NULL);
  if (!error->located) push_position(L);
  lua_pushstring(L, error->message);
  lua_concat(L, error->located ? 1 : 2);
  lua_error(L);
  __builtin_unreachable();
}

void xpu_raisef(lua_State *L, const char *format, ...) {
  xpu_error error = {.located = false};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
  xpu_raise(L, &error);
}

void xpu_raise_freed(lua_State *L) { xpu_raisef(L, "the array was freed"); }
