/* The code that a plan has for some launches on one device, and which those are. */
#ifndef XPU_CORE_VARIANT_H
#define XPU_CORE_VARIANT_H

#include "compiler/compile.h"
#include "compiler/passes.h"
#include "compiler/prove.h"
#include "core/cache.h"

typedef struct xpu_row_choice {
  const ir_array *array; /* NULL if the rows do not matter */
  int64_t last_at;       /* where the argument block has about the loop's last index, or 0 */
  bool by_teams;
  int better_axis; /* see ir_better_axis */
} xpu_row_choice;

typedef struct xpu_variant {
  xpu_device *device;
  const xpu_verdict *verdict; /* NULL if it was made for an empty range */
  xpu_program program;        /* without its source, once that is compiled */
  xpu_row_choice rows;
  bool is_choosy; /* about launches that have its verdict */
  /* Only special code has guesses. It comes before general code that was made with it. */
  ir_guesses guesses;
  size_t block_size;
  ir_strips strips;  /* of special code that takes those instead */
  const char *notes; /* until it is compiled */
  xpu_cached code;
  struct xpu_variant *next;
} xpu_variant;

static inline const xpu_dim *xpu_dims_in(const char *block, const ir_array *array) {
  return (const xpu_dim *)(block + array->offset + sizeof(xpu_slot));
}

/* Writes the source for a launch, in `arena`. Returns general code, or special code whose `next` is that. */
xpu_variant *xpu_write_variants(xpu_arena *arena, const xpu_compiled *compiled, const xpu_verdict *verdict,
                                const xpu_target *target, const xpu_launch *launch);

/* ---- serving.c ---- */

/* On a GPU, a team for each iteration pays only where the rows of its inner loops about fill a warp. */
enum { XPU_LONG_ROW = 24 };
/* On a CPU, few lanes are idle in a row of this length. */
enum { XPU_FULL_ROW = 24 };
bool xpu_has_long_rows(const xpu_row_choice *rows, const xpu_launch *launch);
/* How far before the last axis the one lies that should take its place in this launch, or 0. */
int xpu_axis_to_exchange(const xpu_row_choice *rows, int rank, const xpu_launch *launch);
bool xpu_variant_suits(const xpu_variant *v, const xpu_launch *launch);
/* The first in a list that serves a launch, or NULL. Any general code serves an empty range. */
static inline const xpu_variant *xpu_pick_variant(const xpu_variant *v, const xpu_device *device,
                                                  const xpu_verdict *verdict, const xpu_launch *launch) {
  for (; v; v = v->next)
    if (v->device == device &&
        (verdict ? v->verdict == verdict && (!v->is_choosy || xpu_variant_suits(v, launch))
                 : !v->guesses.count && !v->strips.stride_at))
      break;
  return v;
}

/* Whether the next two may have anything to do. */
static inline bool xpu_needs_adapting(const xpu_program *program) {
  return (program->exchanged_axis | program->columns | program->stripped_axis) != 0;
}
/* These come round the running of a launch, whose caller has the block to itself meanwhile. They give it the
 * axes that its program has, and then its own again. */
void xpu_adapt_launch(xpu_launch *launch);
void xpu_restore_launch(xpu_launch *launch, const xpu_compiled *compiled);

#endif
