/* Makes memory run out on demand. It is linked into the sanitized module, whose allocators it wraps, and
 * scarcity.lua loads it from there. */
#include <ctype.h>
#include <errno.h>
#include <lauxlib.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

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

/* CUDA's driver runs out of memory too. Its functions take at most eleven integers or pointers, so each gets
 * a proxy that passes on that many. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define EACH_NUMBER(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05)
enum { CUDA_OUT_OF_MEMORY = 2, MOST_FUNCTIONS = 48 };
typedef int driver_function(PARAMETERS);
static driver_function *driver[MOST_FUNCTIONS];

#define DEFINE(n)                                                                                            \
  static int call_##n(PARAMETERS) {                                                                          \
    return refuses() ? CUDA_OUT_OF_MEMORY : driver[n](a, b, c, d, e, f, g, h, i, j, k);                      \
  }
#define NAME(n) call_##n,
EACH_NUMBER(DEFINE)
static driver_function *const proxies[] = {EACH_NUMBER(NAME)};

void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name) {
  static atomic_int count;
  void *function = __real_dlsym(library, name);
  bool can_fail =
      strncmp(name, "cu", 2) == 0 && isupper(name[2]) && !strstr(name, "Error") && !strstr(name, "Pop");
  if (!function || !can_fail) return function;
  int number = count++;
  driver[number] = function;
  return proxies[number];
}

static lua_Alloc usual_allocator;
static void *usual_context;

/* Lua drops a finalizer that it has no memory to call, and nothing can make up for that, so those are spared.
 */
static void *allocate_for_lua(void *L, void *old, size_t old_size, size_t size) {
  bool may_fail = size > (old ? old_size : 0) && lua_gc(L, LUA_GCISRUNNING) >= 0;
  return may_fail && refuses() ? NULL : usual_allocator(usual_context, old, old_size, size);
}

/* (first, last, f) calls f while those allocations fail, Lua's own among them. It returns how many were asked
 * for, and the error if there was one. */
static int call_with_scarcity(lua_State *L) {
  usual_allocator = lua_getallocf(L, &usual_context);
  made = 0;
  first_refused = luaL_checkinteger(L, 1);
  last_refused = luaL_checkinteger(L, 2);
  lua_setallocf(L, allocate_for_lua, L);
  bool failed = lua_pcall(L, 0, 0, 0) != LUA_OK;
  lua_setallocf(L, usual_allocator, usual_context);
  last_refused = 0;
  lua_pushinteger(L, made);
  lua_insert(L, 3);
  return 1 + failed;
}

__attribute__((visibility("default"))) int luaopen_scarcity(lua_State *L) {
  lua_pushcfunction(L, call_with_scarcity);
  return 1;
}
