/* What `xpu info` and `xpu cache` show, as plain tables. */
#include "core/disk_cache.h"
#include "lua/console.h"

static void add_finding(void *context, const char *title, bool found, const char *text) {
  lua_State *L = context;
  lua_newtable(L);
  lua_pushstring(L, title);
  lua_setfield(L, -2, "title");
  lua_pushboolean(L, found);
  lua_setfield(L, -2, "found");
  lua_pushstring(L, text);
  lua_setfield(L, -2, "text");
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

/* Returns for each back end a list of { title =, found =, text = } that also has its `name`. */
static int backends(lua_State *L) {
  lua_newtable(L);
  for (int k = 0; xpu_backends[k]; k++) {
    lua_newtable(L);
    lua_pushstring(L, xpu_backends[k]->name);
    lua_setfield(L, -2, "name");
    if (xpu_backends[k]->survey) xpu_backends[k]->survey(add_finding, L);
    lua_rawseti(L, -2, k + 1);
  }
  return 1;
}

/* Takes whether to clear the cache first. Returns the members of xpu_cache_summary. */
static int cache(lua_State *L) {
  xpu_cache_summary summary;
  xpu_disk_cache_summarize(&summary, lua_toboolean(L, 1));
  lua_pushstring(L, summary.folder);
  lua_pushboolean(L, summary.refused);
  lua_pushinteger(L, summary.entries);
  lua_pushinteger(L, summary.bytes);
  return 4;
}

const luaL_Reg xpu_survey_functions[] = {{"backends", backends}, {"cache", cache}, {NULL, NULL}};
