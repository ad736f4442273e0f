/* Drops a BLOCK that only does again what one before it did, as the second call of a helper with branches
 * does in
 *
 *   h[bin(x)] = h[bin(x)] + 1
 *
 * The proof then sees that both accesses are to one place. */
#include "compiler/passes/steps.h"

enum { REMEMBERED = 8 };

typedef struct finder {
  xpu_arena *arena;
  ir_table replacements, twins;
  ir_list paired; /* of the block at hand, with their `twins` */
  bool changed;
} finder;

/* A check that passed once passes again. */
static bool leaves_no_trace(const ir_inst *inst) {
  return !ir_is(inst, IR_EFFECT) || inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE ||
         inst->op == IR_BLOCK || inst->op == IR_IF || ir_is(inst, IR_ENDS);
}

static void pair(finder *f, ir_inst *first, ir_inst *again) {
  *ir_copy_of(&f->twins, again) = first;
  XPU_PUSH(f->arena, f->paired, again);
}

static bool match(finder *f, ir_inst *first, ir_inst *again) {
  if (first->op != again->op || first->type != again->type || first->integer != again->integer ||
      first->kind != again->kind || first->access != again->access ||
      first->args.count != again->args.count || first->phis.count != again->phis.count ||
      (again->op == IR_JUMP && ir_latest(&f->twins, again->target) != first->target))
    return false;
  for (int k = 0; k < again->args.count; k++)
    if (ir_latest(&f->twins, again->args.at[k]) != first->args.at[k]) return false;
  pair(f, first, again);
  for (int k = 0; k < again->phis.count; k++) pair(f, first->phis.at[k], again->phis.at[k]);
  ir_inst *a = first->body.first, *b = again->body.first;
  while (a && b && match(f, a, b)) a = a->next, b = b->next;
  return !a && !b;
}

/* If a block repeats one of the last `earlier` ones, has all its values give way to those. */
static bool replace(finder *f, ir_list earlier, ir_inst *block) {
  bool found = false;
  for (int k = earlier.count - 1; !found && k >= 0 && k >= earlier.count - REMEMBERED; k--) {
    found = match(f, earlier.at[k], block);
    for (; f->paired.count; f->paired.count--) {
      const ir_inst *again = f->paired.at[f->paired.count - 1];
      if (found) ir_replace(&f->replacements, again, *ir_copy_of(&f->twins, again));
      *ir_copy_of(&f->twins, again) = NULL;
    }
  }
  f->changed |= found;
  return found;
}

/* Returns whether the region leaves no trace. */
static bool visit(finder *f, ir_region *region) {
  ir_region out = {0};
  ir_list earlier = {0};
  bool is_quiet = true;
  IR_EACH_TAKEN (inst, *region) {
    if (!ir_substitute(&f->replacements, inst)) continue;
    const bool quiet = visit(f, &inst->body) && leaves_no_trace(inst);
    if (quiet && inst->op == IR_BLOCK && inst->next && replace(f, earlier, inst)) continue;
    if (!quiet) earlier.count = 0, is_quiet = false;
    if (quiet && inst->op == IR_BLOCK) XPU_PUSH(f->arena, earlier, inst);
    ir_append(&out, inst);
  }
  *region = out;
  return is_quiet;
}

bool ir_drop_repeats(ir_kernel *kernel, xpu_arena *scratch) {
  finder f = {scratch, IR_TABLE(scratch, ir_inst *), IR_TABLE(scratch, ir_inst *), {0}, false};
  IR_EACH_FUNCTION (function, kernel) visit(&f, &function->body);
  return f.changed;
}
