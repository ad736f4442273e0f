/* Innermost loops on a GPU, which ask whether to stop between rounds of passes. One that counts needs its own
 * test only there too. A round then has a known length, so the compiler can unroll it and issue the loads of
 * several passes at once. */
#include "compiler/emit/emitter.h"
#include "compiler/passes/steps.h"

/* The passes go on while `low` <= `high`, and each brings them one nearer. */
typedef struct countdown {
  ir_inst *test; /* the IF that ends the loop; NULL if it does not count */
  const ir_inst *low, *high;
  bool strict; /* they end already when the two are equal */
} countdown;

static bool is_successor(const ir_inst *sum, const ir_inst *of) {
  return sum->op == IR_ADD && sum->args.at[0] == of && sum->args.at[1]->op == IR_CONST &&
         sum->args.at[1]->integer == 1;
}

static bool counts_up(const ir_inst *loop, const ir_inst *value) {
  value = ir_without_constant(value, &(int64_t){0});
  return value->op == IR_PHI && value->target == loop && value->type == IR_INT &&
         is_successor(loop->body.last->args.at[value->integer], value);
}

static bool is_below_limit(emitter *e, const ir_inst *loop, const ir_inst *low, const ir_inst *high) {
  return counts_up(loop, low) && emit_facts_of(e, high)->loop != loop;
}

/* `ipairs` goes on while first <= key and key <= last. The former holds for good once it has held. */
static countdown between_bounds(emitter *e, const ir_inst *loop, ir_inst *test, const ir_inst *inside) {
  for (int k = 0; inside->op == IR_AND && k < 2; k++) {
    const ir_inst *upper = inside->args.at[k], *lower = inside->args.at[1 - k];
    if (upper->op == IR_LE && lower->op == IR_LE && lower->args.at[1] == upper->args.at[0] &&
        is_below_limit(e, loop, upper->args.at[0], upper->args.at[1]) &&
        emit_facts_of(e, lower->args.at[0])->loop != loop)
      return (countdown){test, upper->args.at[0], upper->args.at[1], false};
  }
  return (countdown){0};
}

static countdown tested_first(emitter *e, const ir_inst *loop) {
  ir_inst *test = loop->body.first;
  while (ir_is(test, IR_PURE)) test = test->next;
  const ir_inst *ends = test->op == IR_IF ? test->args.at[0] : NULL;
  if (ends && ends->op == IR_NOT) return between_bounds(e, loop, test, ends->args.at[0]);
  if (!ends || (ends->op != IR_LT && ends->op != IR_LE) ||
      !is_below_limit(e, loop, ends->args.at[1], ends->args.at[0]))
    return (countdown){0};
  return (countdown){test, ends->args.at[1], ends->args.at[0], ends->op == IR_LE};
}

static void emit_up_to_test(emitter *e, const ir_inst *loop, const ir_inst *test) {
  emit_start_pass(e, loop);
  emit_stretch(e, loop->body.first, test);
}

/* `later` is the number of passes after the next. */
static void emit_round(emitter *e, const ir_inst *loop, const ir_inst *test, const char *later, bool tested) {
  emit_line(e, "XPU_COUNTED_ROUND(%s) {", later);
  e->repeating = tested;
  emit_up_to_test(e, loop, test);
  e->repeating = false;
  emit_stretch(e, test->next, NULL);
  emit_line(e, "}");
}

static bool emit_for(emitter *e, const ir_inst *loop) {
  const ir_counted counted = ir_counted_loop(loop);
  if (!counted.counter || counted.test->next != loop->body.last) return false;
  ir_inst *const *facts = counted.counter->args.at;
  if (emit_facts_of(e, facts[2])->loop == loop) return false;
  const char *ends[] = {emit_value(e, facts[2]), EMIT_FORMAT(e, "%s_next", emit_name(e, facts[0]))};
  const bool down = facts[3]->integer < 0;
  emit_line(e, "XPU_IN_ROUNDS {");
  emit_round(e, loop, counted.test, EMIT_FORMAT(e, "XPU_WRAP(%s, -, %s)", ends[down], ends[!down]), false);
  emit_stretch(e, counted.test, loop->body.last);
  emit_line(e, "}");
  return true;
}

static bool emit_while(emitter *e, const ir_inst *loop) {
  const countdown count = tested_first(e, loop);
  if (!count.test) return false;
  emit_line(e, "XPU_IN_ROUNDS {");
  emit_up_to_test(e, loop, count.test->next);
  emit_round(e, loop, count.test,
             EMIT_FORMAT(e, "(xpu_uint)%s - %s - %d", emit_value(e, count.high), emit_value(e, count.low),
                         count.strict),
             true);
  emit_line(e, "}");
  return true;
}

bool emit_counted_rounds(emitter *e, const ir_inst *loop) {
  const ir_list repeats = emit_facts_of(e, loop)->jumps;
  return repeats.count == 1 && repeats.at[0] == loop->body.last && (emit_for(e, loop) || emit_while(e, loop));
}
