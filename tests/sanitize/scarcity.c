/* Makes memory run out on demand. It is linked into the sanitized module, whose allocators it wraps, and
 * scarcity.lua loads it from there. */
#include <errno.h>
#include <lauxlib.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

/* Allocations are numbered from 1 while a call lasts. */
static atomic_llong made, first_refused, last_refused;

static bool refuses(void) {
  long long number = ++made;
  bool refused = first_refused <= number && number <= last_refused;
  if (refused) errno = ENOMEM;
  return refused;
}

#define WRAP(name, parameters, arguments)                                                                    \
  void *__real_##name parameters;                                                                            \
  void *__wrap_##name parameters { return refuses() ? NULL : __real_##name arguments; }
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(strdup, (const char *text), (text))

int __wrap_asprintf(char **text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = refuses() ? -1 : vasprintf(text, format, arguments);
  va_end(arguments);
  return length;
}

static lua_Alloc usual_allocator;

static void *allocate_for_lua(void *context, void *old, size_t old_size, size_t size) {
  bool grows = size > (old ? old_size : 0);
  return grows && refuses() ? NULL : usual_allocator(context, old, old_size, size);
}

/* (first, last, f) calls f while those allocations fail, Lua's own among them. It returns how many were asked
 * for, and the error if there was one. */
static int call_with_scarcity(lua_State *L) {
  void *context;
  usual_allocator = lua_getallocf(L, &context);
  made = 0;
  first_refused = luaL_checkinteger(L, 1);
  last_refused = luaL_checkinteger(L, 2);
  lua_setallocf(L, allocate_for_lua, context);
  bool failed = lua_pcall(L, 0, 0, 0) != LUA_OK;
  lua_setallocf(L, usual_allocator, context);
  last_refused = 0;
  lua_pushinteger(L, made);
  lua_insert(L, 3);
  return 1 + failed;
}

__attribute__((visibility("default"))) int luaopen_scarcity(lua_State *L) {
  lua_pushcfunction(L, call_with_scarcity);
  return 1;
}
