/* Joins two branches that do the same costly arithmetic on different operands, as the two sides of an upwind
 * scheme do. The operands are chosen first, so lanes and warps that disagree do the work once.
 *
 *   IF c { JUMP b(x / y) }  JUMP b(u / v)    ->    JUMP b(select(c, x, u) / select(c, y, v)) */
#include "compiler/passes/steps.h"

enum { SLOW = 8, LONGEST_BRANCH = 256 };

typedef struct note {
  const ir_inst *side; /* the exit that this pure instruction comes before, in its branch */
  ir_inst *twin, *joint;
  bool counted;
} note;

typedef struct joiner {
  ir_kernel *kernel;
  xpu_arena *arena;
  ir_table notes;
  ir_inst *condition, *exits[2];
  ir_region joined;
  bool changed;
} joiner;

static note *note_of(joiner *j, const ir_inst *inst) { return ir_record(&j->notes, inst); }

static int cost_of(const ir_inst *inst) {
  if (inst->op == IR_MATH) return inst->integer < IR_MATH_copysign ? 4 * SLOW : 1;
  return inst->op == IR_DIV || inst->op == IR_SQRT || inst->op == IR_IDIV || inst->op == IR_MOD ||
                 inst->op == IR_REM
             ? SLOW
             : 1;
}

/* The exit that only pure instructions lead to from `first`, or NULL. Adds their cost to `cost`. */
static ir_inst *find_exit(joiner *j, ir_inst *first, int *cost) {
  ir_inst *exit = first;
  for (int length = 0; exit && ir_is(exit, IR_PURE) && length < LONGEST_BRANCH; length++) exit = exit->next;
  if (!exit || (exit->op != IR_JUMP && exit->op != IR_RETURN)) return NULL;
  for (; first != exit; first = first->next) {
    if (!ir_can_speculate(j->kernel, first)) return NULL;
    *note_of(j, first) = (note){.side = exit};
    *cost += cost_of(first);
  }
  return exit;
}

static bool are_alike(joiner *j, const ir_inst *a, const ir_inst *b) {
  return note_of(j, a)->side == j->exits[0] && note_of(j, b)->side == j->exits[1] && a->op == b->op &&
         a->type == b->type && a->integer == b->integer && a->args.at[0]->type == b->args.at[0]->type;
}

static int likeness(joiner *j, const ir_inst *a, const ir_inst *b) { return a == b || are_alike(j, a, b); }

static ir_inst *join(joiner *j, ir_inst *a, ir_inst *b) {
  if (a == b) return a;
  note *about = note_of(j, a);
  bool known = about->side == j->exits[0] && about->joint;
  if (known && about->twin == b) return about->joint;
  ir_builder out = {j->kernel, &j->joined, j->exits[0]->site};
  if (known || !are_alike(j, a, b))
    return ir_emit(&out, IR_SELECT, a->type, 3, (ir_inst *[]){j->condition, a, b});
  ir_inst *const *x = a->args.at, *const *y = b->args.at, *args[3];
  bool crossed = ir_is(a, IR_COMMUTES) && likeness(j, x[0], y[1]) + likeness(j, x[1], y[0]) >
                                              likeness(j, x[0], y[0]) + likeness(j, x[1], y[1]);
  for (int k = 0; k < a->args.count; k++) args[k] = join(j, x[k], y[k ^ crossed]);
  about->twin = b;
  about->joint = ir_emit(&out, a->op, a->type, a->args.count, args);
  about->joint->integer = a->integer;
  return about->joint;
}

/* Of what is still needed from the two branches for `inst`. */
static int cost_left(joiner *j, const ir_inst *inst) {
  note *about = note_of(j, inst);
  if ((about->side != j->exits[0] && about->side != j->exits[1]) || about->counted) return 0;
  about->counted = true;
  int cost = cost_of(inst);
  for (int k = 0; k < inst->args.count; k++) cost += cost_left(j, inst->args.at[k]);
  return cost;
}

static void append_before(ir_region *out, ir_inst *first, const ir_inst *exit) {
  for (ir_inst *next; first != exit; first = next) next = first->next, ir_append(out, first);
}

/* Appends what replaces the branch and the rest of its region, unless that would cost more than one side. */
static bool try_joining(joiner *j, ir_region *out, ir_inst *branch) {
  int costs[2] = {0}, cost = 0;
  ir_inst *taken = j->exits[0] = find_exit(j, branch->body.first, &costs[0]);
  ir_inst *other = j->exits[1] = taken ? find_exit(j, branch->next, &costs[1]) : NULL;
  if (!other || taken->op != other->op || taken->target != other->target || costs[0] < SLOW ||
      costs[1] < SLOW)
    return false;
  j->condition = branch->args.at[0];
  j->joined = (ir_region){0};
  ir_inst **values = XPU_NEW(j->arena, ir_inst *, other->args.count);
  for (int k = 0; k < other->args.count; k++) values[k] = join(j, taken->args.at[k], other->args.at[k]);
  XPU_EACH_INST (inst, j->joined) {
    cost += inst->op == IR_SELECT ? 0 : cost_of(inst);
    for (int k = 0; k < inst->args.count; k++) cost += cost_left(j, inst->args.at[k]);
  }
  if (cost > (costs[0] > costs[1] ? costs[0] : costs[1]) + SLOW / 2) return false;
  append_before(out, branch->body.first, taken);
  append_before(out, branch->next, other);
  append_before(out, j->joined.first, NULL);
  for (int k = 0; k < other->args.count; k++) other->args.at[k] = values[k];
  ir_append(out, other);
  return j->changed = true;
}

static void join_region(joiner *j, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (inst->body.first) join_region(j, &inst->body);
    if (inst->op == IR_IF && try_joining(j, &out, inst)) break;
    ir_append(&out, inst);
  }
  *region = out;
}

bool ir_join_twins(ir_kernel *kernel, xpu_arena *scratch) {
  joiner j = {.kernel = kernel, .arena = scratch, .notes = IR_TABLE(scratch, note)};
  IR_EACH_FUNCTION (function, kernel) join_region(&j, &function->body);
  return j.changed;
}
