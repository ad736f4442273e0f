/* Keeps in a variable what one pass of a `for` stores and the next reads, as in the sweeps of a tridiagonal
 * solve:
 *
 *   for j = 2, n do x[j] = x[j] - w[j] * x[j - 1] end
 *
 * Otherwise each pass would wait for memory, and longest where lanes move their elements one by one. */
#include "compiler/passes/available.h"
#include "compiler/passes/steps.h"

/* Accesses are compared in pairs, so a loop with more is left as it is. */
enum { MOST_ACCESSES = 64 };

typedef struct finder {
  ir_kernel *kernel;
  xpu_arena *arena;
  ir_table motions, replacements;
  const ir_inst *loop;
  ir_list accesses;
  int repeats; /* jumps to the loop */
  bool changed;
} finder;

static void collect(void *context, ir_inst *inst) {
  finder *f = context;
  if (inst->access || ir_calls(inst)) XPU_PUSH(f->arena, f->accesses, inst);
  f->repeats += inst->op == IR_JUMP && inst->target == f->loop;
}

/* Whether a load reads the place that another access had one `step` of the counter before. */
static bool follows(finder *f, const ir_inst *load, const ir_inst *earlier, int64_t step) {
  int moving = 0;
  for (int k = 0; k < load->args.count; k++) {
    int64_t now, before;
    if (ir_without_constant(load->args.at[k], &now) != ir_without_constant(earlier->args.at[k], &before))
      return false;
    const ir_motion motion = ir_motion_of(&f->motions, load->args.at[k]);
    const int64_t advance = motion == IR_FIXED ? 0 : motion == IR_WITH_COUNTER ? step : -step;
    if (motion == IR_IRREGULAR || (uint64_t)before - (uint64_t)now != (uint64_t)advance) return false;
    moving += advance != 0;
  }
  return moving;
}

static bool are_apart(const ir_inst *load, const ir_inst *write) {
  for (int k = 0; write->access == load->access && k < load->args.count; k++)
    if (load->args.at[k]->op == IR_CONST && write->args.at[k]->op == IR_CONST &&
        load->args.at[k] != write->args.at[k])
      return true;
  return false;
}

/* The one instruction in the loop that may change what a load reads, if that is a store which every pass
 * makes later. */
static ir_inst *sole_store(const finder *f, const ir_inst *load) {
  ir_inst *store = load->next;
  while (store && (store->op != IR_STORE || store->access != load->access || are_apart(load, store)))
    store = store->next;
  for (int k = 0; k < f->accesses.count && store; k++) {
    const ir_inst *other = f->accesses.at[k];
    if (other != store && ir_is(other, IR_EFFECT) && ir_may_touch(f->kernel, other, load->access) &&
        !are_apart(load, other))
      return NULL;
  }
  return store;
}

/* Makes the first pass's load before the loop, with the checks that come before it. */
static ir_inst *load_early(finder *f, ir_region *before, const ir_inst *loop, const ir_inst *load) {
  ir_table copies = IR_TABLE(f->arena, ir_inst *);
  for (int k = 0; k < loop->phis.count; k++) *ir_copy_of(&copies, loop->phis.at[k]) = loop->args.at[k];
  for (const ir_inst *inst = loop->body.first; inst != load->next; inst = inst->next)
    if (inst->op == IR_INDUCTION)
      *ir_copy_of(&copies, inst) = ir_latest(&copies, inst->args.at[0]);
    else if (inst->op != IR_STORE)
      ir_append(before, ir_copy_inst(f->kernel, &copies, inst));
  return before->last;
}

static bool is_carried(finder *f, ir_inst *load) { return ir_resolve(&f->replacements, load) != load; }

/* NULL unless the value has this type. */
static ir_inst *as_stored(const finder *f, ir_inst *store, ir_type type) {
  ir_inst *value = store->args.at[store->args.count - 1];
  if (value->type != type) return NULL;
  if (store->access->kind != XPU_F32 || type == IR_F32) return value;
  ir_inst *rounded = ir_new(f->kernel, IR_ROUND_F32, type, 1, &value);
  rounded->site = store->site, rounded->next = store->next;
  return store->next = rounded;
}

/* What a load will yield in the next pass: the value of the store, of a load that is one pass nearer to that,
 * or of one that reads ahead of it. */
static ir_inst *next_value(finder *f, const ir_inst *load, ir_inst *store, int64_t step) {
  if (follows(f, load, store, step)) return as_stored(f, store, load->type);
  for (int k = 0; k < f->accesses.count; k++) {
    ir_inst *nearer = f->accesses.at[k];
    if (nearer->access == load->access && is_carried(f, nearer) && follows(f, load, nearer, step))
      return ir_resolve(&f->replacements, nearer);
  }
  XPU_EACH_INST (ahead, f->loop->body)
    if (ahead->op == IR_LOAD && ir_same_place(load, store) && ahead->access == load->access &&
        follows(f, load, ahead, step))
      return ahead;
  return NULL;
}

static bool try_load(finder *f, ir_region *before, ir_inst *loop, ir_inst *load, int64_t step) {
  if (!f->kernel->arrays.at[load->access->array].exclusive ||
      ir_may_truncate(f->kernel, load->access->kind) || is_carried(f, load))
    return false;
  ir_inst *store = sole_store(f, load), *value = store ? next_value(f, load, store, step) : NULL;
  if (!value || value->type != load->type) return false;
  ir_inst *first = load_early(f, before, loop, load);
  XPU_PUSH(f->kernel->arena, loop->args, first);
  XPU_PUSH(f->kernel->arena, loop->body.last->args, value);
  ir_replace(&f->replacements, load, ir_add_phi(f->kernel, loop, load->type));
  return true;
}

/* Tries those that every pass makes, up to a check that follows a store and so may depend on it. */
static bool try_loads(finder *f, ir_region *before, ir_inst *loop, int64_t step) {
  bool has_stored = false;
  XPU_EACH_INST (inst, loop->body) {
    const bool checks = inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE;
    if (inst->op == IR_LOAD && try_load(f, before, loop, inst, step)) return true;
    has_stored |= inst->op == IR_STORE;
    if (checks ? has_stored : ir_is(inst, IR_EFFECT) && inst->op != IR_STORE) break;
  }
  return false;
}

static void visit(void *context, ir_region *before, ir_inst *loop) {
  finder *f = context;
  const ir_inst *counter = ir_counted_loop(loop).counter;
  if (!counter) return;
  f->loop = loop, f->accesses.count = f->repeats = 0;
  ir_walk(loop->body, collect, f);
  if (f->accesses.count > MOST_ACCESSES || f->repeats > 1) return;
  f->motions = ir_find_motions(f->arena, loop);
  while (try_loads(f, before, loop, counter->args.at[3]->integer)) f->changed = true;
}

bool ir_carry_recurrences(ir_kernel *kernel, xpu_arena *scratch) {
  finder f = {.kernel = kernel, .arena = scratch, .replacements = IR_TABLE(scratch, ir_inst *)};
  IR_EACH_FUNCTION (function, kernel) {
    ir_visit_loops(&function->body, visit, &f);
    if (f.changed) ir_substitute_all(&f.replacements, &function->body);
  }
  return f.changed;
}
