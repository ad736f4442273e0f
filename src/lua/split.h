/* Distributed arrays, as far as the core knows them; lua/xpu/mpi/ does the rest, and all that needs MPI.
 *
 * Such an array is a view of the rows that this rank owns, under their global indices. Only a kernel that
 * runs as a share of one of xpu.mpi's launches sees the ghosts too, so nothing else can read stale ones. */
#ifndef XPU_LUA_SPLIT_H
#define XPU_LUA_SPLIT_H

#include "compiler/ir.h"
#include "lua/objects.h"

/* What the object of an array holds if its view is `split`. */
typedef struct xpu_split_array {
  xpu_array own, held; /* without and with the ghosts */
  xpu_array whole;     /* only its bounds may be used */
  lua_Integer number;  /* that xpu.mpi knows it by */
} xpu_split_array;

/* These take the view in an array's object. */
static inline const xpu_array *xpu_whole_of(const xpu_array *array) {
  return array->split ? &((const xpu_split_array *)array)->whole : array;
}
static inline const xpu_array *xpu_rows_in_reach(lua_State *L, const xpu_array *array) {
  bool ghosts = array->split && xpu_state_of(L)->watcher && xpu_state_of(L)->shares;
  return ghosts ? &((const xpu_split_array *)array)->held : array;
}
/* The same for a split array that is being indexed, but it raises if the row exists and is out of reach. */
const xpu_array *xpu_reach_row(lua_State *L, const xpu_array *array, lua_Integer index);

/* Pushes xpu.mpi's member of the array at position 1 for the key at 2, if there is one. */
bool xpu_push_split_member(lua_State *L);

static inline void xpu_refuse_split(lua_State *L, const xpu_array *array) {
  if (array->split)
    xpu_raisef(L, "this cannot take a distributed array: use a:part() for this rank's rows, or a:gather()");
}
/* Raises if the place, which an interpreted kernel is about to write, is in a ghost. */
void xpu_refuse_ghost(lua_State *L, const xpu_record *place);

#endif
