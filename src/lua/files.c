/* What lua/xpu/ cannot do with files in Lua: replace one whole, and move elements between arrays and files.
 * A layout is a string of packed xpu_stored entries, which that file derives from the array's type. */
#include "base/file.h"
#include "base/replace.h"
#include "core/stream.h"
#include "lua/objects.h"
#include "lua/watch.h"

#include <errno.h>

static const xpu_stored *check_layout(lua_State *L, int index) {
  return (const xpu_stored *)luaL_checkstring(L, index);
}

/* Returns nothing, or why it failed. */
static int push_failure(lua_State *L, bool done, const xpu_error *error) {
  if (!done) lua_pushstring(L, error->message);
  return !done;
}

/* Takes an array, a layout and an open file, and fills the array from the file's position. */
static int read_elements(lua_State *L) {
  const luaL_Stream *file = luaL_checkudata(L, 3, LUA_FILEHANDLE);
  xpu_error error;
  return push_failure(L, xpu_stream_read(file->f, xpu_check_array(L, 1), check_layout(L, 2), &error), &error);
}

/* Writes the arrays that the function at position 5, if there is one, returns until it returns none. */
static bool write_more(lua_State *L, int file, const xpu_stored *layout, xpu_error *error) {
  while (lua_isfunction(L, 5)) {
    lua_settop(L, 5);
    lua_pushvalue(L, 5);
    if (lua_pcall(L, 0, 1, 0) != LUA_OK)
      return xpu_fail(error, "%s", lua_isstring(L, -1) ? lua_tostring(L, -1) : "interrupted");
    const xpu_array *part = xpu_to_array(L, -1);
    if (!part) break;
    if (!xpu_stream_write(file, part, layout, error)) return false;
  }
  return true;
}

/* Takes an array, a layout, a path, a header and what write_more does, and replaces that file. */
static int write_elements(lua_State *L) {
  xpu_watch_refuse(L, "save an array");
  xpu_end_assignments(L);
  size_t header_size;
  const char *path = luaL_checkstring(L, 3), *header = luaL_checklstring(L, 4, &header_size);
  const xpu_stored *layout = check_layout(L, 2);
  const xpu_array *array = xpu_check_array(L, 1);
  xpu_error error = {0};
  xpu_replacement replacement;
  bool done = xpu_replace_begin(&replacement, path) &&
              xpu_replace_end(&replacement, xpu_file_write(replacement.file, header, header_size) &&
                                                xpu_stream_write(replacement.file, array, layout, &error) &&
                                                write_more(L, replacement.file, layout, &error));
  if (!done && !error.message[0]) xpu_fail(&error, "%s", strerror(errno));
  return push_failure(L, done, &error);
}

/* Takes a path and its new contents. */
static int write_file(lua_State *L) {
  if (lua_type(L, 1) != LUA_TSTRING || strlen(lua_tostring(L, 1)) != lua_rawlen(L, 1))
    xpu_raisef(L, "a path must be a string without zero bytes");
  size_t size;
  const char *path = lua_tostring(L, 1), *bytes = luaL_checklstring(L, 2, &size);
  xpu_replacement replacement;
  if (!xpu_replace_begin(&replacement, path) ||
      !xpu_replace_end(&replacement, xpu_file_write(replacement.file, bytes, size)))
    xpu_raisef(L, "cannot write %s: %s", path, strerror(errno));
  return 0;
}

void xpu_open_files(lua_State *L) {
  static const luaL_Reg functions[] = {{"write_file", write_file},
                                       {"read_elements", read_elements},
                                       {"write_elements", write_elements},
                                       {NULL, NULL}};
  xpu_add_intrinsics(L, NULL, functions);
}
