/* What lua/xpu/profile.lua and progress.lua need of C: the recording and the time. */
#include "core/profile.h"
#include "lua/objects.h"

static const xpu_class recording_class = {"xpu.recording", "a recording"};

static int now(lua_State *L) {
  lua_pushnumber(L, (double)xpu_now() * 1e-9);
  return 1;
}

static int start_recording(lua_State *L) {
  xpu_error error;
  if (!xpu_profile_start(&error)) xpu_raise(L, &error);
  return 0;
}

/* Takes a recording over from the core before anything can raise, so that the collector frees it. Returns the
 * rows as a list of { activity, name, device, count, nanoseconds, bytes }, the spans as packed bytes, the
 * start, the end and the number of spans that were not kept. */
static int stop_recording(lua_State *L) {
  static const char *const activities[] = {"compile", "launch", "copy"};
  xpu_recording *recording =
      memset(xpu_new_object(L, &recording_class, sizeof *recording, 0), 0, sizeof *recording);
  xpu_error error;
  if (!xpu_profile_stop(recording, &error)) xpu_raise(L, &error);
  lua_createtable(L, recording->row_count, 0);
  for (int k = 0; k < recording->row_count; k++) {
    const xpu_profile_row *row = &recording->rows[k];
    lua_createtable(L, 6, 0);
    lua_pushstring(L, activities[row->activity]);
    lua_pushstring(L, row->name);
    lua_pushstring(L, row->device ? row->device->spec : "");
    lua_pushinteger(L, row->count);
    lua_pushinteger(L, row->nanoseconds);
    lua_pushinteger(L, row->bytes);
    for (int member = 6; member > 0; member--) lua_rawseti(L, -1 - member, member);
    lua_rawseti(L, -2, k + 1);
  }
  lua_pushlstring(L, (const char *)recording->spans,
                  (size_t)recording->span_count * sizeof *recording->spans);
  lua_pushinteger(L, recording->start);
  lua_pushinteger(L, recording->end);
  lua_pushinteger(L, recording->spans_lost);
  xpu_recording_free(recording);
  return 5;
}

static int finalize(lua_State *L) {
  xpu_recording_free(xpu_check_object(L, 1, &recording_class));
  return 0;
}

void xpu_open_timing(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"now", now}, {"start_recording", start_recording}, {"stop_recording", stop_recording}, {NULL, NULL}};
  static const luaL_Reg metamethods[] = {{"__gc", finalize}, {NULL, NULL}};
  xpu_add_intrinsics(L, NULL, functions);
  xpu_define_class(L, &recording_class, metamethods);
}
