/* Makes constants of the small integers that shape a launch's code, on the guess that later launches will
 * have them too: the ends of a short inner loop, a stencil's offsets from a captured list, and small
 * divisors. */
#include "compiler/passes.h"

#include "compiler/compile.h"
#include "compiler/passes/steps.h"

#include <stddef.h>

enum {
  LONGEST_LOOP = 32,  /* passes */
  LARGEST_BODY = 48,  /* instructions, beyond which counting the passes is little of the work */
  LEAST_REPEATS = 64, /* iterations for each pass, without which the number is probably the problem's size */
  LARGEST_DIVISOR = 10,
  FARTHEST_OFFSET = 3,
  FEWEST_OFFSETS = 4, /* one or two are more likely a shift or a parity, which moves on */
  DEPTH = 6,
  ROUNDS = 4
};

typedef struct guesser {
  ir_kernel *kernel;
  const ir_launch *launch;
  ir_guesses *guesses;
  ir_list found;              /* PARAMs */
  const ir_inst *loop, *base; /* for look_up_small */
  ir_table courses;
} guesser;

static int64_t value_of(const guesser *g, const ir_inst *param) {
  return *(const int64_t *)(g->launch->block + param->integer);
}

static bool is_integer_param(const ir_inst *inst) { return inst->op == IR_PARAM && inst->kind == XPU_I64; }

static bool is_within(const guesser *g, const ir_inst *param, int64_t most) {
  return is_integer_param(param) && value_of(g, param) >= -most && value_of(g, param) <= most;
}

static bool is_found(const guesser *g, const ir_inst *param) {
  for (int k = 0; k < g->found.count; k++)
    if (g->found.at[k] == param) return true;
  return false;
}

static void note(guesser *g, ir_inst *param) {
  if (!is_found(g, param)) XPU_PUSH(g->kernel->arena, g->found, param);
}

/* Knows the small numbers of the launch, which it notes. `base` counts as 0, and a phi of `loop` as its first
 * value. */
static bool look_up_small(void *context, ir_inst *inst, xpu_slot *value) {
  guesser *g = context;
  const int64_t most = g->launch->iterations / LEAST_REPEATS;
  value->i = 0;
  if (inst == g->base) return true;
  if (inst->op == IR_PHI && inst->target == g->loop)
    return ir_work_out(g->loop->args.at[inst->integer], look_up_small, g, value);
  if (!is_within(g, inst, most < LONGEST_LOOP ? most : LONGEST_LOOP)) return false;
  note(g, inst);
  value->i = value_of(g, inst);
  return true;
}

static bool evaluate(guesser *g, const ir_inst *loop, const ir_inst *base, ir_inst *inst, xpu_slot *value) {
  g->loop = loop, g->base = base;
  return ir_work_out(inst, look_up_small, g, value);
}

/* Whether small numbers alone give a loop a few passes, or at least one if it does not count. */
static bool is_short(guesser *g, const ir_inst *loop) {
  const ir_inst *test = ir_final_test(loop), *counter = ir_counted_loop(loop).counter;
  if (!test || ir_size_of_pass(g->kernel->arena, loop, test, LARGEST_BODY) > LARGEST_BODY) return false;
  xpu_slot first, last;
  if (!counter) return evaluate(g, loop, NULL, test->args.at[0], &first) && !first.i;
  ir_inst *const *facts = counter->args.at;
  const ir_inst *base = ir_unshifted(facts[1]) == ir_unshifted(facts[2]) ? ir_unshifted(facts[1]) : NULL;
  return evaluate(g, loop, base, facts[1], &first) && evaluate(g, loop, base, facts[2], &last) &&
         ((uint64_t)last.i - (uint64_t)first.i) * (uint64_t)facts[3]->integer - 1 < LONGEST_LOOP;
}

static void find_numbers(void *context, ir_inst *inst) {
  guesser *g = context;
  const int before = g->found.count;
  bool gains = inst->op == IR_TEAM_LOOP || (inst->op == IR_LOOP && is_short(g, inst));
  xpu_slot count;
  for (int axis = 0; inst->op == IR_TEAM_LOOP && gains && axis < inst->loop->rank; axis++)
    gains = evaluate(g, NULL, NULL, inst->args.at[3 * axis + 2], &count);
  if (!gains) g->found.count = before;
}

/* Whether an element's place is made of constants, and of the first index in the header that says where the
 * list is. */
static bool note_first(guesser *g, ir_inst *inst, int64_t list, int depth) {
  const int64_t first = list - (int64_t)(offsetof(xpu_list_header, start) - offsetof(xpu_list_header, first));
  if (is_integer_param(inst) && inst->integer == first) note(g, inst);
  bool known = inst->op == IR_CONST || is_found(g, inst) || (depth && ir_is(inst, IR_PURE));
  for (int k = 0; known && k < inst->args.count; k++)
    known = note_first(g, inst->args.at[k], list, depth - 1);
  return known;
}

/* Once an index is a constant, only the list's header stands between the code and the element. */
static void find_list(void *context, ir_inst *inst) {
  guesser *g = context;
  if (inst->op != IR_BLOCK_LOAD || inst->integer == IR_AT_ADDRESS) return;
  ir_inst *list = inst->args.at[0];
  while (list->op == IR_ADD) list = list->args.at[is_integer_param(list->args.at[1])];
  if (!is_integer_param(list)) return;
  const int before = g->found.count;
  note(g, list);
  if (!note_first(g, inst->args.at[0], list->integer, DEPTH)) g->found.count = before;
}

static void find_divisor(void *context, ir_inst *inst) {
  guesser *g = context;
  ir_inst *by = inst->op == IR_IDIV || inst->op == IR_MOD ? inst->args.at[1] : NULL;
  if (by && is_within(g, by, LARGEST_DIVISOR) && value_of(g, by) > 1 &&
      ir_course_of(&g->courses, inst).moves >> (g->kernel->loop.rank - 1))
    note(g, by);
}

static void find_offset(void *context, ir_inst *inst) {
  guesser *g = context;
  for (int k = 0; k < 2 && (inst->op == IR_ADD || inst->op == IR_SUB); k++)
    if (inst->args.at[k]->op == IR_INDEX && is_within(g, inst->args.at[1 - k], FARTHEST_OFFSET))
      note(g, inst->args.at[1 - k]);
}

static void put_in(void *context, ir_inst *inst) {
  const guesser *g = context;
  for (ir_inst **operand = inst->args.at; operand < inst->args.at + inst->args.count; operand++)
    if (is_integer_param(*operand) && is_found(g, *operand))
      *operand = ir_int(g->kernel, value_of(g, *operand));
}

/* An element at a known place is read as any other argument is. */
static void read_directly(void *context, ir_inst *inst) {
  const guesser *g = context;
  for (ir_inst **operand = inst->args.at; operand < inst->args.at + inst->args.count; operand++) {
    const ir_inst *load = *operand, *place = load->op == IR_BLOCK_LOAD ? load->args.at[0] : NULL;
    if (place && place->op == IR_CONST && place->integer >= 0 &&
        place->integer <= g->launch->block_size - (int64_t)xpu_scalars[load->kind].size)
      *operand = ir_floating(g->kernel, IR_PARAM, load->type, place->integer, load->kind);
  }
}

static void visit_all(guesser *g, void (*visit)(void *context, ir_inst *inst)) {
  IR_EACH_FUNCTION (function, g->kernel) ir_walk(function->body, visit, g);
}

/* Guesses what `find` finds, if that is so many numbers. */
static bool guess(guesser *g, void (*find)(void *context, ir_inst *inst), int fewest) {
  g->found.count = 0;
  visit_all(g, find);
  if (g->found.count < fewest) return false;
  for (int k = 0; k < g->found.count; k++)
    XPU_PUSH(g->kernel->arena, *g->guesses, (ir_guess){g->found.at[k]->integer, value_of(g, g->found.at[k])});
  visit_all(g, put_in);
  ir_simplify(g->kernel, true);
  return true;
}

void ir_guess_numbers(ir_kernel *kernel, const ir_launch *launch, ir_guesses *guesses) {
  guesser g = {.kernel = kernel, .launch = launch, .guesses = guesses};
  for (int round = 0; round < ROUNDS; round++) {
    const bool has_loops = guess(&g, find_numbers, 1);
    if (guesses->count && guess(&g, find_list, 1)) {
      visit_all(&g, read_directly);
      ir_simplify(kernel, true);
    } else if (!has_loops) {
      break;
    }
  }
  guess(&g, find_offset, FEWEST_OFFSETS);
  g.courses = ir_find_courses(kernel);
  guess(&g, find_divisor, 1);
}
