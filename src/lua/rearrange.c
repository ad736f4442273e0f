/* What sort.lua and select.lua leave to C on the CPU, where it is quicker than kernels. */
#include "core/sieve.h"
#include "core/sort.h"
#include "lua/library.h"

/* ---- Sorting. Each function gives nothing for a value that kernels must sort, or that is refused. ---- */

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

static bool has_whole_rows(const xpu_array *values, const xpu_array *keys) {
  xpu_dim row;
  return values->memory->device == keys->memory->device && values->dims->extent == keys->dims->extent &&
         xpu_join_dimensions(values, 1, values->rank, -1, &row) && row.extent > 0 &&
         row.stride == (xpu_int)values->type->size;
}

/* sort_short(keys, values): true, once it has sorted them. */
static int sort_short(lua_State *L) {
  const xpu_array *keys = to_short_keys(L),
                  *values = keys && xpu_to_array(L, 2) ? xpu_check_array(L, 2) : NULL;
  if (!keys || (values ? !has_whole_rows(values, keys) : !lua_isnoneornil(L, 2))) return 0;
  xpu_error error;
  if (!xpu_sort_short(keys, values, &error)) return give_up(L, &error);
  lua_pushboolean(L, true);
  return 1;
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

/* ---- Selecting ---- */

/* sift(vector, flags): a new vector of the elements on the host whose flags are true. It frees the flags,
 * which are new. */
static int sift(lua_State *L) {
  const xpu_array *vector = xpu_check_array(L, 1), *flags = xpu_check_array(L, 2);
  luaL_argcheck(L, vector->rank == 1 && vector->memory->on_host, 1, "a vector on the host");
  luaL_argcheck(L,
                flags->type->kind == XPU_BOOL && flags->memory->on_host && flags->dims->stride == 1 &&
                    xpu_same_extents(vector, flags),
                2, "a flag for each element");
  xpu_sieve sieve;
  xpu_array like = *vector;
  *like.dims = (xpu_dim){1, xpu_count_kept(&sieve, vector, xpu_address(flags->memory, flags->offset)), 0};
  const xpu_array *kept = xpu_new_array(L, &like);
  xpu_check_live(L, vector->memory);
  xpu_error error;
  if (!xpu_array_await(vector, false, &error)) xpu_raise(L, &error);
  xpu_copy_kept(&sieve, kept->memory->data);
  xpu_free(L, flags->memory);
  return 1;
}

const luaL_Reg xpu_rearranging_functions[] = {
    {"sift", sift}, {"sort_short", sort_short}, {"argsort_short", argsort_short}, {NULL, NULL}};
