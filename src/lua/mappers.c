/* Mappers: routines that take a function, its operands and perhaps options. Each remembers the loops that
 * the library chose for such arguments, and tries those first. */
#include "lua/loops.h"

enum { KEY_BITS = 10 };

typedef struct mapper {
  xpu_routine routine;
  xpu_routine *otherwise;
  bool takes_options;
  struct known {
    int count; /* of arguments; negative if the last are options */
    const xpu_loop *loop;
  } known[1 << KEY_BITS];
} mapper;

static bool is_plain_table(lua_State *L, const xpu_argument *argument) {
  if (argument->kind != XPU_OF_OTHER || !lua_istable(L, argument->index)) return false;
  return !lua_getmetatable(L, argument->index);
}

/* Reads the value of the options as the result, if they have just `into` or just `type`. */
static bool take_only_option(lua_State *L, int options, xpu_argument *result) {
  lua_pushnil(L);
  if (!lua_next(L, options)) return false;
  xpu_read_argument(L, lua_gettop(L), result);
  bool fits = result->array ? xpu_is_name(L, -2, "into") && !result->array->split
                            : xpu_is_name(L, -2, "type") && lua_type(L, -1) == LUA_TSTRING;
  lua_pushvalue(L, -2);
  return fits && !lua_next(L, options);
}

/* The same for closures of one code with the same kinds of operand. */
static size_t key_of(const xpu_arguments *given, uint64_t digest) {
  for (int k = 2; k <= given->count; k++)
    digest = (digest + (uint64_t)given->room[k].kind) * 0x9e3779b97f4a7c15U;
  return digest >> (64 - KEY_BITS);
}

static int map(lua_State *L, xpu_routine *routine, xpu_arguments *given) {
  mapper *self = (mapper *)routine;
  const int count = given->count;
  struct known *known = NULL;
  bool has_options = false;
  if (count > 1 && count <= XPU_MOST_OPERANDS && given->room[1].kind == XPU_OF_FUNCTION) {
    has_options = self->takes_options && is_plain_table(L, &given->room[count]);
    const uint64_t digest = xpu_digest_of(L, given->state, given->first);
    known = &self->known[key_of(given, digest)];
    if (known->count == (has_options ? -count : count) &&
        (!has_options || take_only_option(L, given->room[count].index, given->room))) {
      xpu_job job;
      xpu_start_job(&job, given->state, known->loop, given->room, count + !has_options);
      job.if_known = !has_options;
      job.digest = digest;
      if (xpu_broadcast(L, &job)) return 1;
    }
  }
  self->otherwise->call(L, self->otherwise, given);
  if (known && lua_toboolean(L, -2))
    *known = (struct known){has_options ? -count : count, xpu_check_loop(L, -2)};
  return 1;
}

/* new_mapper(otherwise [, takes_options]): where it knows no loop that fits, it calls `otherwise`. That gives
 * nil or the loop to try next time, and then the result. For arguments with options, the loop takes a type or
 * an array to fill. Otherwise its type is a guess, so it runs only if that takes no compiling. */
static int new_mapper(lua_State *L) {
  xpu_routine *otherwise = xpu_as_routine(L, 1);
  const bool takes_options = lua_toboolean(L, 2);
  mapper *self = (mapper *)xpu_new_routine(L, map, sizeof(mapper), 0);
  self->otherwise = otherwise, self->takes_options = takes_options;
  return 1;
}

void xpu_open_mappers(lua_State *L) {
  static const luaL_Reg functions[] = {{"new_mapper", new_mapper}, {NULL, NULL}};
  xpu_add_functions(L, functions);
}
