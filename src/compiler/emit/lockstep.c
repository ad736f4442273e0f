/* Splits a loop whose ends move with the index, as over pairs or a triangle:
 *
 *   for j = i + 1, n do ... end
 *
 * A copy takes the passes before some middle, and the loop itself the rest. One of the two then has the same
 * passes in all lanes, and the other at most as many as there are lanes. The first needs no test for each
 * lane and, where the lanes share their last pass, they also share what they read at `j`. */
#include "compiler/emit/emitter.h"
#include "compiler/passes/steps.h"

enum { LONGEST_LOOP = 160 /* instructions */ };

typedef struct splitter {
  emitter *e;
  bool changed;
} splitter;

static void find_team_loop(void *context, ir_inst *inst) { *(bool *)context |= inst->op == IR_TEAM_LOOP; }

static bool is_worth_splitting(emitter *e, const ir_inst *loop) {
  const emit_facts *facts = emit_facts_of(e, loop);
  ir_counted counted = ir_counted_loop(loop);
  if (!counted.counter || counted.test->next != loop->body.last || !emit_runs_to_limit(e, loop) ||
      facts->passes || facts->jumps.count != 1 || facts->last - facts->first > LONGEST_LOOP)
    return false;
  bool has_team_loop = false; /* whose plan serves one call */
  ir_walk(loop->body, find_team_loop, &has_team_loop);
  ir_inst *const *ends = counted.counter->args.at + 1;
  return !has_team_loop && ends[2]->integer == 1 && emit_is_divergent(e, counted.test) &&
         emit_spread_of(e, ends[0]) != EMIT_VARYING && emit_spread_of(e, ends[1]) != EMIT_VARYING &&
         emit_facts_of(e, ends[1])->loop != loop;
}

/* Lanes that start their common passes together come to them after different numbers of others. */
static bool may_start_together(emitter *e, const ir_inst *loop, const ir_inst *counter) {
  for (int k = 0; k < loop->phis.count; k++)
    if (loop->phis.at[k] != counter->args.at[0] && emit_spread_of(e, loop->phis.at[k]) != EMIT_VARYING)
      return false;
  return emit_spread_of(e, counter->args.at[2]) == EMIT_UNIFORM;
}

/* Runs the passes before `middle` in a copy of the loop, unless `has_none`. */
static void peel(ir_builder *b, ir_inst *loop, ir_inst *middle, ir_inst *has_none) {
  ir_kernel *kernel = b->kernel;
  ir_inst *block = ir_emit(b, IR_BLOCK, IR_VOID, 0, NULL);
  ir_builder inside = {kernel, &block->body, b->site};
  ir_builder skip = {kernel, &ir_emit(&inside, IR_IF, IR_VOID, 1, &has_none)->body, b->site};
  ir_emit(&skip, IR_JUMP, IR_VOID, loop->args.count, loop->args.at)->target = block;

  ir_inst *last = ir_binary(&inside, IR_SUB, middle, ir_int(kernel, 1));
  ir_table copies = IR_TABLE(kernel->arena, ir_inst *);
  ir_inst *copy = ir_copy_inst(kernel, &copies, loop);
  ir_append(&block->body, copy);
  ir_counted counted = ir_counted_loop(copy);
  counted.counter->args.at[2] = last;
  /* The body may use the old comparison too. */
  ir_inst *is_last = counted.test->args.at[0] =
      ir_new(kernel, IR_LE, IR_BOOL, 2, (ir_inst *[]){last, counted.counter});
  is_last->site = b->site, is_last->next = counted.counter->next, counted.counter->next = is_last;
  ir_list next = copy->body.last->args;
  counted.test->body = (ir_region){0};
  ir_emit(&(ir_builder){kernel, &counted.test->body, b->site}, IR_JUMP, IR_VOID, next.count, next.at)
      ->target = block;

  for (int k = 0; k < loop->args.count; k++) loop->args.at[k] = ir_add_phi(kernel, block, next.at[k]->type);
  ir_inst **facts = ir_counted_loop(loop).counter->args.at;
  loop->args.at[facts[0]->integer] = facts[1] = middle;
}

static void split(void *context, ir_region *before, ir_inst *loop) {
  splitter *s = context;
  if (!is_worth_splitting(s->e, loop)) return;
  const ir_inst *counter = ir_counted_loop(loop).counter;
  ir_inst *first = counter->args.at[1], *zero = ir_int(s->e->kernel, 0);
  ir_builder b = {s->e->kernel, before, counter->site};
  if (may_start_together(s->e, loop, counter)) {
    ir_inst *middle = ir_emit(&b, IR_GREATEST, IR_INT, 1, &first);
    peel(&b, loop, middle, ir_binary(&b, IR_EQ, middle, first));
  } else {
    /* A lane with so many passes that this wraps round keeps all of them from being peeled. */
    ir_inst *behind = ir_binary(&b, IR_SUB, first, counter->args.at[2]);
    ir_inst *fewest = ir_binary(&b, IR_MIN, ir_emit(&b, IR_GREATEST, IR_INT, 1, &behind), zero);
    peel(&b, loop, ir_binary(&b, IR_SUB, first, fewest), ir_binary(&b, IR_EQ, fewest, zero));
  }
  xpu_text_printf(s->e->notes, "%s:%d: lanes take the passes that they share in step\n", b.site->file,
                  b.site->line);
  s->changed = true;
}

void emit_greatest(emitter *e, const ir_inst *inst) {
  const ir_inst *value = inst->args.at[0];
  bool differs = emit_spread_of(e, value) != EMIT_UNIFORM;
  emit_assign(e, inst, differs ? "XPU_LEAST" : emit_value(e, value));
  const char *name = emit_value(e, inst);
  if (differs) emit_line(e, "%s = xpu_greatest(" LIVE ", %s, %s);", name, name, emit_vector(e, value));
}

void emit_plan_lockstep(emitter *e) {
  if (e->plan->lanes == 1 || e->plan->packing || e->plan->batched.call) return;
  splitter s = {.e = e};
  ir_visit_loops(&e->plan->loop->body->body, split, &s);
  if (s.changed) emit_prepare(e);
}
