/* Takes a short last axis, as over the channels of a picture, into the body:
 *
 *   parallel_for({ n, 3 }, function(i, k) b[i][k] = a[i][k] * w[i] end)
 *
 * becomes a loop over `i` with a copy of the body for each `k`. Lanes then each have a whole row, and what
 * depends on `k` alone is a constant. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

#include <stddef.h>

/* A longer row fills a vector by itself. It still gains if its index picks from a list, as that of the
 * directions in a lattice does. */
enum { MOST_COLUMNS = 7, MOST_LISTED = 19, MOST_INSTRUCTIONS = 512 /* of all columns */ };

typedef struct folder {
  ir_kernel *kernel;
  int size;
  bool fits, returns, picks_from_list;
  ir_table courses;
  int sites_before; /* those of the copy at hand */
} folder;

/* What is printed, and a fault in a helper, would not tell its column. */
static void examine(void *context, ir_inst *inst) {
  folder *f = context;
  f->size++;
  f->fits &= inst->op != IR_PRINT && !ir_calls(inst);
  f->picks_from_list |=
      inst->op == IR_BLOCK_LOAD && ir_course_of(&f->courses, inst).moves == 1U << (f->kernel->loop.rank - 1);
  f->returns |= inst->op == IR_RETURN;
}

static void take_own_site(void *context, ir_inst *inst) {
  const folder *f = context;
  if (inst->site && inst->site->id) inst->site = f->kernel->sites.at[f->sites_before + inst->site->id - 1];
}

static void repeat_sites(ir_kernel *kernel, int64_t times) {
  for (int k = 0, more = (int)(times - 1) * kernel->sites.count; k < more; k++) {
    ir_site *site = XPU_COPY(kernel->arena, kernel->sites.at[k], 1);
    XPU_PUSH(kernel->arena, kernel->sites, site);
    site->id = kernel->sites.count;
  }
}

static void fold(folder *f, xpu_axis axis) {
  ir_kernel *kernel = f->kernel;
  ir_region *body = &kernel->loop.body->body, old = *body;
  const int sites = kernel->sites.count;
  repeat_sites(kernel, axis.count);
  *body = (ir_region){0};
  ir_builder b = {kernel, body, old.first->site};
  ir_inst *index = ir_floating(kernel, IR_INDEX, IR_INT, --kernel->loop.rank, 0),
          *iteration = ir_floating(kernel, IR_ITERATION, IR_INT, 0, 0),
          *first = ir_binary(&b, IR_MUL, iteration, ir_int(kernel, axis.count));
  for (int column = 0; column < axis.count; column++) {
    ir_table copies = IR_TABLE(kernel->arena, ir_inst *);
    *ir_copy_of(&copies, index) = ir_int(kernel, axis.first + column);
    *ir_copy_of(&copies, iteration) = ir_binary(&b, IR_ADD, first, ir_int(kernel, column));
    f->sites_before = column * sites;
    ir_walk(ir_copy_as_block(&b, &copies, old)->body, take_own_site, f);
  }
  ir_emit(&b, IR_RETURN, IR_VOID, 0, NULL);
  ir_simplify(kernel, true);
}

int ir_fold_short_axes(ir_kernel *kernel, const ir_launch *launch, ir_guesses *guesses) {
  const ir_loop *loop = &kernel->loop;
  int columns = 1;
  while (loop->rank > 1 && loop->unit_step[loop->rank - 1] && !loop->combine && !kernel->teams) {
    const xpu_axis axis = ((const xpu_axis *)launch->block)[loop->rank - 1];
    if (axis.count > MOST_LISTED || !ir_is_thin(axis.count, launch->iterations / columns)) break;
    folder f = {.kernel = kernel, .fits = true, .courses = ir_find_courses(kernel)};
    ir_walk(loop->body->body, examine, &f);
    if (!f.fits || !f.returns || (axis.count > MOST_COLUMNS && !f.picks_from_list) ||
        f.size * axis.count > MOST_INSTRUCTIONS)
      break;
    const int64_t at = (loop->rank - 1) * (int64_t)sizeof axis;
    XPU_PUSH(kernel->arena, *guesses, (ir_guess){at + (int64_t)offsetof(xpu_axis, first), axis.first});
    XPU_PUSH(kernel->arena, *guesses, (ir_guess){at + (int64_t)offsetof(xpu_axis, count), axis.count});
    fold(&f, axis);
    columns *= (int)axis.count;
  }
  return columns;
}
