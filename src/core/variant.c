/* Takes a proved kernel through the passes that depend on the device and on the launch at hand. */
#include "core/variant.h"

#include "compiler/emit.h"
#include "compiler/passes/flow.h"

#include <string.h>

/* Lanes move whole rows of up to this, also for only some of their columns. */
enum { SHORT_ROW = 4 };
/* A launch of fewer iterations gets no special code. */
enum { FEWEST_SPECIAL = 256 };
/* Special code that is longer than the general by more bytes is mostly shuffles, and slow to compile and to
 * run. */
enum { MOST_EXTRA_SOURCE = 20000 };

static xpu_row_choice choose_rows(const xpu_compiled *compiled, ir_kernel *kernel, const xpu_target *target,
                                  const xpu_launch *launch) {
  if (target->dialect != XPU_DIALECT_CUDA || kernel->loop.combine)
    return (xpu_row_choice){.by_teams = target->dialect == XPU_DIALECT_C && target->simd != XPU_SIMD_NONE};
  const ir_rows found = ir_find_rows(kernel);
  const ir_inst *last = found.last;
  if (found.array < 0 || (last->op == IR_CONST && last->integer < XPU_LONG_ROW)) return (xpu_row_choice){0};
  last = ir_without_constant(last, &(int64_t){0});
  xpu_row_choice rows = {.array = &compiled->kernel->arrays.at[found.array]};
  if (last->op == IR_PARAM && last->kind == XPU_I64) rows.last_at = last->integer;
  rows.by_teams = xpu_has_long_rows(&rows, launch);
  return rows;
}

typedef struct order {
  const xpu_compiled *compiled;
  const xpu_verdict *verdict;
  const xpu_target *target;
  const xpu_launch *launch;
} order;

static xpu_variant *finish(const order *o, ir_kernel *kernel, const xpu_program *model, xpu_text notes) {
  const xpu_target *target = o->target;
  const xpu_launch *launch = o->launch;
  xpu_row_choice rows = choose_rows(o->compiled, kernel, target, launch);
  if (rows.by_teams && ir_spread_inner_loops(kernel, target->dialect == XPU_DIALECT_C))
    ir_simplify(kernel, true);
  /* OpenCL may divide singles less well, and flush the smallest to zero. */
  if (target->dialect != XPU_DIALECT_OPENCL && ir_narrow(kernel)) ir_simplify(kernel, true);
  if (target->dialect == XPU_DIALECT_CUDA) ir_spread_over_banks(kernel, (int64_t)target->shared_limit / 2);
  rows.better_axis = ir_better_axis(kernel);
  const int exchanged = xpu_axis_to_exchange(&rows, kernel->loop.rank, launch);
  if (exchanged) {
    ir_exchange_axes(kernel, exchanged);
    xpu_text_printf(&notes, "takes axis %d as its last, since that leads through memory\n",
                    kernel->loop.rank - exchanged);
  }
  const int64_t row = ((const xpu_axis *)launch->block)[kernel->loop.rank - 1].count;
  if (!exchanged && kernel->loop.rank > 1 && !kernel->loop.combine && !launch->any_shape &&
      ir_is_thin(row, launch->iterations))
    kernel->loop.usual_row = row;
  for (ir_array *array = kernel->arrays.at; array < kernel->arrays.at + kernel->arrays.count; array++) {
    if (array->shared || array->rank == 1 || kernel->loop.combine || launch->any_shape) continue;
    const xpu_dim last = xpu_dims_in(launch->block, array)[array->rank - 1];
    if (last.extent <= SHORT_ROW) array->usual_row = last;
  }
  ir_trace(kernel, "the verdict");
  xpu_variant v = {.verdict = o->verdict, .program = xpu_emit(kernel, target, model, &notes), .rows = rows};
  v.program.exchanged_axis = exchanged;
  v.is_choosy = rows.array || rows.better_axis;
  v.notes = notes.data;
  return XPU_COPY(kernel->arena, &v, 1);
}

static void find_rounding(void *context, ir_inst *inst) {
  *(bool *)context |= ir_calls(inst) || (ir_is_float(inst->type) && ir_is(inst, IR_PURE) &&
                                         inst->op != IR_SELECT && inst->op != IR_MIN && inst->op != IR_MAX);
}

/* Whether the order in which a loop combines its results may show in their bits. */
static bool rounds_totals(const ir_loop *loop) {
  bool rounds = false;
  if (loop->combine) ir_walk(loop->combine->body, find_rounding, &rounds);
  return rounds;
}

/* Which code serves a launch must not show in the order of a sum. Only along a single axis do the lanes alone
 * set that. */
static bool may_specialise(const order *o, const ir_kernel *kernel) {
  for (int k = 0; k < kernel->team_loops.count; k++)
    if (rounds_totals(kernel->team_loops.at[k])) return false;
  return o->target->dialect == XPU_DIALECT_C && o->launch->iterations >= FEWEST_SPECIAL &&
         !o->launch->any_shape && !o->compiled->from_library &&
         (kernel->loop.rank == 1 || !rounds_totals(&kernel->loop));
}

/* Has the back end cut launches up for one program as it does for the other. */
static bool take_same_order(xpu_program *program, const xpu_program *model) {
  program->cost = model->cost, program->uneven = model->uneven, program->lengths = model->lengths;
  program->batch = model->batch, program->packing = model->packing;
  return program->lanes == model->lanes && program->parts == model->parts;
}

/* Whether a program has a way of its own to make long rows of short ones. */
static bool fills_lanes(const xpu_program *program, const xpu_launch *launch) {
  int64_t row = 1;
  for (int back = 0; back <= program->joined_axes; back++)
    row *= ((const xpu_axis *)launch->block)[program->rank - 1 - back].count;
  return program->exchanged_axis || row >= XPU_FULL_ROW;
}

static xpu_variant *in_strips(const order *o, ir_kernel *kernel, xpu_text notes, xpu_variant *general) {
  const bool has_tiles = o->target->simd >= XPU_SIMD_AVX2 && !general->rows.better_axis;
  const ir_strips strips = has_tiles ? ir_take_strips(kernel) : (ir_strips){0};
  if (!strips.stride_at) return general;
  xpu_text_printf(&notes, "takes strips of rows where those compete for the cache\n");
  xpu_variant special = {.verdict = o->verdict,
                         .program = xpu_emit(kernel, o->target, NULL, &notes),
                         .is_choosy = true,
                         .strips = strips,
                         .next = general};
  special.program.stripped_axis = kernel->loop.rank - 1 - strips.axis;
  special.program.exchanged_axis = strips.exchanges ? special.program.stripped_axis : 0;
  special.notes = notes.data;
  return XPU_COPY(kernel->arena, &special, 1);
}

static xpu_variant *specialise(const order *o, ir_kernel *kernel, xpu_text notes, xpu_variant *general) {
  const xpu_launch *launch = o->launch;
  const ir_launch first = {launch->block, (int64_t)launch->block_size, launch->iterations};
  ir_guesses guesses = {0};
  ir_guess_numbers(kernel, &first, &guesses);
  const int columns =
      fills_lanes(&general->program, launch) ? 1 : ir_fold_short_axes(kernel, &first, &guesses);
  if (columns > 1) ir_guess_numbers(kernel, &first, &guesses);
  if (!guesses.count) return in_strips(o, kernel, notes, general);
  xpu_text_printf(&notes,
                  "has special code for this launch's small numbers, beside general code for any others\n");
  const xpu_program *model = rounds_totals(&kernel->loop) ? &general->program : NULL;
  kernel->is_special = true;
  xpu_variant *special = finish(o, kernel, model, notes);
  if (strlen(special->program.source) > strlen(general->program.source) + MOST_EXTRA_SOURCE) return general;
  if (model && !take_same_order(&special->program, model)) return general;
  special->program.columns = columns;
  special->is_choosy = true;
  special->guesses = guesses;
  special->block_size = launch->block_size;
  special->next = general;
  return special;
}

static xpu_text copy_of(const xpu_text *text) {
  xpu_text copy = {.arena = text->arena};
  xpu_text_printf(&copy, "%s", text->data);
  return copy;
}

xpu_variant *xpu_write_variants(xpu_arena *arena, const xpu_compiled *compiled, const xpu_verdict *verdict,
                                const xpu_target *target, const xpu_launch *launch) {
  const order o = {compiled, verdict, target, launch};
  xpu_text notes = {.arena = arena};
  xpu_text_printf(&notes, "%s", compiled->notes);
  ir_kernel *kernel = ir_clone(compiled->kernel, arena);
  if (verdict) xpu_apply_verdict(verdict, kernel, &notes);
  ir_expand_powers(kernel);
  ir_simplify(kernel, true);
  if (!may_specialise(&o, kernel)) return finish(&o, kernel, NULL, notes);
  xpu_variant *general = finish(&o, ir_clone(kernel, arena), NULL, copy_of(&notes));
  return specialise(&o, kernel, notes, general);
}
