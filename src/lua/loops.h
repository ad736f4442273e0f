/* The loops of the array library (see lua/xpu/array/loops.lua), and their launches. The arguments of a launch
 * are views that only C holds; they become Lua objects only if it cannot take a shortcut. */
#ifndef XPU_LUA_LOOPS_H
#define XPU_LUA_LOOPS_H

#include "compiler/compile.h"
#include "lua/library.h"
#include "lua/routines.h"

enum { XPU_MOST_IN_SHORTCUT = 12 /* arguments */ };

typedef struct xpu_loop {
  xpu_routine routine;
  const char *operation; /* names it in errors */
  xpu_pattern pattern;
  const xpu_type *type; /* of its results, or NULL if each call says */
  bool same_shape;      /* its arrays are not broadcast */
  bool unary;           /* it ignores all operands but the first, such as the copy that Lua gives __unm */
  bool is_operator;     /* it has a type, and runs none of the user's code */
  bool needs_element;   /* it is a reduction with no identity */
  bool locates;         /* it gives the indices of an element */
  int sought;           /* over booleans, the one that decides its result when it is met; else -1 */
} xpu_loop;

static inline bool xpu_stores(const xpu_loop *loop) {
  return loop->pattern == XPU_PATTERN_FOR || loop->pattern == XPU_PATTERN_SCAN;
}

/* The user values of a loop. */
enum { XPU_LOOP_OPERATION = 1, XPU_LOOP_LAUNCH, XPU_LOOP_KERNELS, XPU_LOOP_OPTIONS };

/* One launch of a loop. Its arrays are on one device. The first argument of a scan receives the results. */
typedef struct xpu_job {
  xpu_state *state;
  const xpu_loop *loop;
  bool if_known;   /* where it would have to compile, it does not run and gives false */
  bool quiet;      /* a shortcut that faults says that it must go the long way */
  bool any_shape;  /* see xpu_prove_any_shape */
  uint64_t digest; /* of the user's function, or 0 if it is not known yet */
  int rank;
  xpu_int extents[XPU_MAX_RANK];
  int64_t cost; /* see xpu_launch */
  /* A bit for each array that is indexed in a way of its own. A vector has one element, which all iterations
   * read. A matrix is turned: its two indices have changed places, and the range's first axis counts bands of
   * rows. */
  unsigned special;
  int band; /* the rows in one, or 0 */
  int count;
  xpu_argument *arguments;
} xpu_job;

/* Leaves the range and the views to the caller. */
static inline void xpu_start_job(xpu_job *job, xpu_state *state, const xpu_loop *loop,
                                 xpu_argument *arguments, int count) {
  job->state = state;
  job->loop = loop;
  job->if_known = job->quiet = job->any_shape = false;
  job->digest = job->special = 0;
  job->band = 0;
  job->arguments = arguments;
  job->count = count;
}

static inline void xpu_swap_dims(xpu_dim *dims, int first, int second) {
  xpu_dim kept = dims[first];
  dims[first] = dims[second];
  dims[second] = kept;
}

/* The array, or if it has booleans a view of them as 0 and 1, which `room` holds. */
static inline const xpu_array *xpu_as_numbers(const xpu_array *array, xpu_array *room) {
  if (array->type->kind != XPU_BOOL) return array;
  *room = *array;
  room->type = &xpu_scalars[XPU_U8];
  return room;
}

/* All but the last add their functions to the table on top of the stack. */
void xpu_open_lines(lua_State *L);
void xpu_open_loops(lua_State *L);
void xpu_open_mappers(lua_State *L);
void xpu_open_overloads(lua_State *L);
void xpu_open_shortcuts(lua_State *L);

/* ---- loops.c ---- */

const xpu_loop *xpu_check_loop(lua_State *L, int index);
/* Leaves what the launch returns on top of the stack, and says how many values that is. */
int xpu_run_job(lua_State *L, const xpu_job *job);
/* The same the long way, by calling the function on top of the stack. Its results take its place. */
int xpu_launch_job(lua_State *L, const xpu_job *job);
/* Raises the error of a launch, which is on top of the stack. */
_Noreturn void xpu_pass_on(lua_State *L, const xpu_job *job);

/* ---- broadcast.c ---- */

/* Runs a job, and returns as a C function does. If its loop stores, the first argument is room for the
 * result; unless the loop has a type, that comes as a type or an array to fill. */
int xpu_broadcast(lua_State *L, xpu_job *job);

/* ---- shortcut.c ---- */

/* Pushes the launch for jobs that are `if_known`. */
void xpu_push_known_launch(lua_State *L);
/* A number that closures of the same code share, for the function at an absolute index. */
uint64_t xpu_digest_of(lua_State *L, const xpu_state *state, int index);
/* As xpu_run_job, or -1 if the job must go the long way. */
int xpu_take_shortcut(lua_State *L, const xpu_job *job);

#endif
