/* Hands short vectors of keys on the CPU to core/sort.c. Each function gives nothing for any other value,
 * which lua/xpu/array/sort.lua then sorts with kernels, or refuses. */
#include "core/sort.h"
#include "lua/library.h"

static const xpu_array *to_short_keys(lua_State *L) {
  if (!xpu_to_array(L, 1) || xpu_state_of(L)->watcher) return NULL;
  const xpu_array *keys = xpu_check_array(L, 1);
  const bool fits = keys->rank == 1 && xpu_is_scalar(keys->type) && keys->dims->extent > 0 &&
                    keys->dims->extent <= XPU_MOST_IN_SHORT_SORT;
  return fits && keys->memory->on_host && !xpu_is_interpreter(keys->device) ? keys : NULL;
}

/* The kernels need room too, and they collect garbage for it. */
static int give_up(lua_State *L, const xpu_error *error) {
  if (!error->out_of_memory) xpu_raise(L, error);
  return 0;
}

/* sort_short(keys): the keys, if it has sorted them. */
static int sort_short(lua_State *L) {
  const xpu_array *keys = to_short_keys(L);
  bool done = false;
  xpu_error error;
  return keys && !xpu_sort_short(keys, &done, &error) ? give_up(L, &error) : done;
}

/* argsort_short(keys): their indices in sorted order. */
static int argsort_short(lua_State *L) {
  const xpu_array *keys = to_short_keys(L);
  if (!keys) return 0;
  xpu_array like = *keys;
  like.type = &xpu_scalars[XPU_I64];
  like.dims->lower = 1;
  const xpu_array *indices = xpu_new_array(L, &like);
  xpu_check_live(L, keys->memory);
  xpu_error error;
  return xpu_argsort_short(keys, (int64_t *)indices->memory->data, &error) ? 1 : give_up(L, &error);
}

const luaL_Reg xpu_rearranging_functions[] = {
    {"sort_short", sort_short}, {"argsort_short", argsort_short}, {NULL, NULL}};
