/* Takes a test that follows a block back to the block's jumps, where its outcome is known:
 *
 *   BLOCK b { .. JUMP b(1) .. JUMP b(2) }        BLOCK b { BLOCK t { .. JUMP t(1) .. JUMP b(2) } A }
 *   IF tag == 1 { A }  B                    ->   B
 *
 * A CHECK there moves back in the same way, and a JUMP there lends its target to the block's jumps. Folding
 * the moved tests is left to the next step. */
#include "compiler/passes/steps.h"

enum { LONGEST_PREFIX = 8 };

typedef struct plan {
  ir_inst *block, *test;
  ir_list prefix;                  /* the pure instructions between the two */
  XPU_LIST(ir_inst **) taken_uses; /* of the phis and the prefix, on the path where an IF is taken */
  bool abandoned;
  ir_inst *twin; /* the block that leads to that path */
} plan;

typedef struct note {
  plan *plan; /* of a block, its phis, its prefix and its test */
  ir_inst *copy;
} note;

typedef struct threader {
  ir_kernel *kernel;
  ir_flow flow;
  ir_table notes;
  XPU_LIST(plan *) plans; /* in the order of their tests, so each after those whose values it uses */
} threader;

static note *note_of(threader *t, const ir_inst *inst) { return ir_record(&t->notes, inst); }

static plan *plan_of(threader *t, const ir_inst *inst) {
  plan *p = note_of(t, inst)->plan;
  return p && !p->abandoned ? p : NULL;
}

/* A value as the latest copy of the plan's prefix has it. */
static ir_inst *copied(threader *t, const plan *p, ir_inst *value) {
  const note *about = note_of(t, value);
  return about->plan == p ? about->copy : value;
}

/* Appends the prefix as it is when the block's phis have these values. */
static void copy_prefix(threader *t, const plan *p, ir_list values, ir_region *out) {
  for (int k = 0; k < values.count; k++) note_of(t, p->block->phis.at[k])->copy = values.at[k];
  for (int k = 0; k < p->prefix.count; k++) {
    const ir_inst *inst = p->prefix.at[k];
    ir_inst *args[3];
    for (int a = 0; a < inst->args.count; a++) args[a] = copied(t, p, inst->args.at[a]);
    note_of(t, inst)->copy = ir_pure(&(ir_builder){t->kernel, out, inst->site}, inst->op, inst->type,
                                     inst->integer, inst->args.count, args);
  }
}

static bool sends_constant(const ir_inst *jump) {
  for (int k = 0; k < jump->args.count; k++)
    if (jump->args.at[k]->op == IR_CONST && !ir_is_float(jump->args.at[k]->type)) return true;
  return false;
}

/* Whether the test would be left at one jump at most. */
static bool pays(threader *t, const plan *p) {
  if (p->test->op == IR_JUMP) return p->prefix.count == 0 && p->test->target->op == IR_BLOCK;
  ir_list jumps = ir_place_of(&t->flow, p->block)->entries;
  int undecided = 0;
  for (int k = 0; k < jumps.count && undecided <= 1; k++) {
    bool decided = sends_constant(jumps.at[k]);
    if (decided) {
      copy_prefix(t, p, jumps.at[k]->args, &(ir_region){0});
      decided = copied(t, p, p->test->args.at[0])->op == IR_CONST;
    }
    undecided += !decided;
  }
  return undecided <= 1 && undecided < jumps.count;
}

static void propose(threader *t, ir_inst *block) {
  plan found = {.block = block, .test = block->next};
  for (; found.test && ir_is(found.test, IR_PURE) && found.prefix.count < LONGEST_PREFIX;
       found.test = found.test->next)
    XPU_PUSH(t->flow.arena, found.prefix, found.test);
  if (!found.test || (found.test->op != IR_IF && found.test->op != IR_CHECK && found.test->op != IR_JUMP))
    return;
  plan *p = XPU_COPY(t->flow.arena, &found, 1);
  note_of(t, block)->plan = note_of(t, p->test)->plan = p;
  for (int k = 0; k < block->phis.count; k++) note_of(t, block->phis.at[k])->plan = p;
  for (int k = 0; k < p->prefix.count; k++) note_of(t, p->prefix.at[k])->plan = p;
  p->abandoned = !pays(t, p);
}

/* A block can be split only if each use of its values lies wholly on one side of the test. */
static void survey(void *context, ir_inst *inst) {
  threader *t = context;
  if (inst->op == IR_BLOCK) propose(t, inst);
  plan *own = plan_of(t, inst);
  if (own && own->test == inst) XPU_PUSH(t->flow.arena, t->plans, own);
  for (int k = 0; k < inst->args.count; k++) {
    plan *p = plan_of(t, inst->args.at[k]);
    if (!p || p == own || p->test->op == IR_CHECK) continue;
    const ir_scope *scope = ir_place_of(&t->flow, inst)->scope;
    const ir_place *sides = ir_place_of(&t->flow, p->test);
    if (p->test->op == IR_IF && ir_dominates(sides->inside, scope))
      XPU_PUSH(t->flow.arena, p->taken_uses, &inst->args.at[k]);
    else if (p->test->op == IR_JUMP || !ir_dominates(sides->after, scope))
      p->abandoned = true;
  }
}

/* Gives the taken side of an IF a block of its own, inside the old one. */
static void split(threader *t, plan *p) {
  ir_region body = {0};
  p->twin = ir_emit(&(ir_builder){t->kernel, &body, p->block->site}, IR_BLOCK, IR_VOID, 0, NULL);
  p->twin->body = p->block->body;
  for (int k = 0; k < p->block->phis.count; k++)
    ir_add_phi(t->kernel, p->twin, p->block->phis.at[k]->type)->name = p->block->phis.at[k]->name;
  copy_prefix(t, p, p->twin->phis, &body);
  for (int k = 0; k < p->taken_uses.count; k++) *p->taken_uses.at[k] = copied(t, p, *p->taken_uses.at[k]);
  body.last->next = p->test->body.first;
  body.last = p->test->body.last;
  p->block->body = body;
}

static void add_jump(threader *t, ir_inst *jump, ir_region *out) {
  for (const plan *p; (p = plan_of(t, jump->target));) {
    copy_prefix(t, p, jump->args, out);
    ir_builder b = {t->kernel, &(ir_region){0}, p->test->site};
    ir_inst *test = ir_emit(&b, p->test->op, IR_VOID, p->test->args.count, p->test->args.at);
    for (int k = 0; k < test->args.count; k++) test->args.at[k] = copied(t, p, test->args.at[k]);
    if (test->op == IR_JUMP) {
      test->target = p->test->target;
      jump = test;
      continue;
    }
    b.region = &test->body;
    if (test->op == IR_IF) ir_emit(&b, IR_JUMP, IR_VOID, jump->args.count, jump->args.at)->target = p->twin;
    ir_append(out, test);
    break;
  }
  ir_append(out, jump);
}

static void thread_region(threader *t, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    const plan *p = plan_of(t, inst);
    if (p && p->test == inst) continue;
    if (inst->body.first) thread_region(t, &inst->body);
    if (inst->op == IR_JUMP)
      add_jump(t, inst, &out);
    else
      ir_append(&out, inst);
  }
  *region = out;
}

bool ir_thread_jumps(ir_kernel *kernel, xpu_arena *scratch) {
  threader t = {kernel, ir_study(kernel, scratch), IR_TABLE(scratch, note), {0}};
  IR_EACH_FUNCTION (function, kernel) ir_walk(function->body, survey, &t);
  bool changed = false;
  for (int k = 0; k < t.plans.count; k++) {
    plan *p = t.plans.at[k];
    if (!p->abandoned && p->test->op == IR_IF) split(&t, p);
    changed |= !p->abandoned;
  }
  if (changed)
    IR_EACH_FUNCTION (function, kernel) thread_region(&t, &function->body);
  return changed;
}
