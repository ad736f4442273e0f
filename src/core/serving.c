/* Tells which launches a variant suits, and shows a launch to its code as that expects it. */
#include "core/variant.h"

/* A last axis should about fill a vector. */
enum { LONG_AXIS = 8 };

/* The iterations share out a vector. */
bool xpu_has_long_rows(const xpu_row_choice *rows, const xpu_launch *launch) {
  if (!launch->iterations ||
      (rows->last_at && *(const xpu_int *)(launch->block + rows->last_at) < XPU_LONG_ROW))
    return false;
  const int64_t length = xpu_dims_in(launch->block, rows->array)[rows->array->rank - 1].extent;
  return length / (rows->array->rank == 1 ? launch->iterations : 1) >= XPU_LONG_ROW;
}

int xpu_axis_to_exchange(const xpu_row_choice *rows, int rank, const xpu_launch *launch) {
  if (!rows->better_axis) return 0;
  const xpu_axis *last = (const xpu_axis *)launch->block + rank - 1;
  const int64_t count = last[-rows->better_axis].count;
  return count >= LONG_AXIS || count >= last->count ? rows->better_axis : 0;
}

static bool meets_guesses(const xpu_variant *v, const xpu_launch *launch) {
  if (v->guesses.count && launch->block_size != v->block_size) return false;
  for (const ir_guess *guess = v->guesses.at; guess < v->guesses.at + v->guesses.count; guess++)
    if (*(const int64_t *)(launch->block + guess->offset) != guess->value) return false;
  return true;
}

static bool gains_by_strips(const xpu_variant *v, const xpu_launch *launch) {
  enum { COLLIDING_STRIDE = 512, SMALL = 1 << 13, LARGE = 1 << 20 };
  const xpu_axis *axes = (const xpu_axis *)launch->block;
  const xpu_int stride = *(const xpu_int *)(launch->block + v->strips.stride_at) % COLLIDING_STRIDE;
  return launch->iterations >= SMALL && axes[v->strips.axis].count >= XPU_FULL_ROW &&
         axes[v->program.rank - 1].count >= XPU_FULL_ROW &&
         (stride * v->strips.unit % COLLIDING_STRIDE == 0 ||
          (v->strips.suits_large && launch->iterations >= LARGE));
}

bool xpu_variant_suits(const xpu_variant *v, const xpu_launch *launch) {
  if (v->strips.stride_at) return gains_by_strips(v, launch);
  return meets_guesses(v, launch) &&
         (!v->rows.array || v->rows.by_teams == xpu_has_long_rows(&v->rows, launch)) &&
         v->program.exchanged_axis == xpu_axis_to_exchange(&v->rows, v->program.rank, launch);
}

/* Undoes itself. */
static void exchange_axes(const xpu_launch *launch) {
  const xpu_program *program = launch->program;
  if (!program->exchanged_axis) return;
  xpu_axis *last = (xpu_axis *)launch->block + program->rank - 1, kept = *last;
  *last = last[-program->exchanged_axis], last[-program->exchanged_axis] = kept;
}

void xpu_adapt_launch(xpu_launch *launch) {
  const xpu_program *program = launch->program;
  exchange_axes(launch);
  if (program->columns > 1) launch->iterations /= program->columns;
  if (!program->stripped_axis) return;
  xpu_axis *rows = (xpu_axis *)launch->block + program->rank - 1 - program->stripped_axis;
  rows->step = rows->count, rows->count = (rows->count - 1) / IR_STRIP + 1;
  launch->iterations = launch->iterations / rows->step * rows->count;
}

void xpu_restore_launch(xpu_launch *launch, const xpu_compiled *compiled) {
  if (launch->program->stripped_axis) {
    xpu_axis *rows = (xpu_axis *)launch->block + launch->program->rank - 1 - launch->program->stripped_axis;
    launch->iterations = launch->iterations / rows->count * rows->step;
    rows->count = rows->step, rows->step = 1;
  }
  exchange_axes(launch);
  const int columns = launch->program->columns;
  if (columns <= 1) return;
  launch->iterations *= columns;
  xpu_fault *fault = &launch->fault;
  if (!fault->site) return;
  const int sites = compiled->kernel->sites.count;
  if (fault->iteration >= 0) fault->iteration = fault->iteration * columns + (fault->site - 1) / sites;
  fault->site = (fault->site - 1) % sites + 1;
}
