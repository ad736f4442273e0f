/* Checks the indices of a loop in scalar code once, before it starts, as over a row of a sparse matrix. An
 * index that moves with the counter is within its bounds in all passes if it is in the first and in the last.
 *
 * Only the hasty copy of a body does so. It leaves an iteration that fails to the general copy, which finds
 * the pass and the check that come first. */
#include "compiler/emit/emitter.h"
#include "compiler/passes/steps.h"

static bool is_made_in(emitter *e, const ir_inst *loop, const ir_inst *value) {
  return emit_facts_of(e, value)->loop == loop;
}

/* An index in the pass where the counter is `count`; NULL if that takes a value which is not made yet. */
static const char *index_at(emitter *e, const ir_inst *loop, const ir_inst *index, const ir_inst *count) {
  if (!is_made_in(e, loop, index)) return emit_value(e, index);
  if (emit_motion_in(e, loop, index) == IR_FIXED) return NULL;
  if (index->op == IR_INDUCTION) return emit_value(e, count);
  const char *operands[] = {index_at(e, loop, index->args.at[0], count),
                            index_at(e, loop, index->args.at[1], count)};
  return operands[0] && operands[1] ? EMIT_FORMAT(e, "(%s)", emit_expression(e, index, operands, false))
                                    : NULL;
}

static void check_ends(emitter *e, const ir_inst *loop, const ir_inst *check) {
  ir_inst *const *args = check->args.at, *const *counter = emit_facts_of(e, loop)->counter->args.at;
  ir_motion motion = emit_motion_in(e, loop, args[0]);
  if ((motion != IR_WITH_COUNTER && motion != IR_AGAINST_COUNTER) || is_made_in(e, loop, args[1]) ||
      is_made_in(e, loop, args[2]))
    return;
  bool rises = (motion == IR_WITH_COUNTER) == (counter[3]->integer > 0);
  const char *least = index_at(e, loop, args[0], counter[rises ? 1 : 2]),
             *greatest = index_at(e, loop, args[0], counter[rises ? 2 : 1]);
  if (!least) return;
  /* Ends in the wrong order show an index that wraps round in between. */
  emit_line(e, "if (hasty && XPU_HARDLY_EVER(%s < %s || %s < %s || %s < %s)) return 0;", least,
            emit_value(e, args[1]), greatest, least, emit_value(e, args[2]), greatest);
  emit_facts_of(e, check)->checked_early = emit_facts_of(e, loop)->checked_early = true;
}

/* A search that ends early may have a limit beyond its array, and would then start afresh each time. */
void emit_check_ranges(emitter *e, const ir_inst *loop) {
  if (e->plan->lanes > 1 || !emit_may_start_afresh(e, loop) || !emit_runs_to_limit(e, loop)) return;
  XPU_EACH_INST (inst, loop->body)
    if (inst->op == IR_CHECK_RANGE) check_ends(e, loop, inst);
}

/* GCC would give each array of such a loop a pointer of its own, and keep two values of the counter. That is
 * dear in short rows, so the counter's next value is hidden from it, and is what the test compares. */
bool emit_tests_next_count(emitter *e, const ir_inst *test) {
  const ir_inst *loop = emit_facts_of(e, test)->loop;
  if (!loop || !emit_facts_of(e, loop)->checked_early || ir_counted_loop(loop).test->args.at[0] != test)
    return false;
  ir_inst *const *counter = emit_facts_of(e, loop)->counter->args.at;
  const ir_inst *next = loop->body.last->args.at[counter[0]->integer];
  if (emit_facts_of(e, next)->parent != loop || emit_facts_of(e, next)->first > emit_facts_of(e, test)->first)
    return false;
  emit_line(e, "XPU_HIDE_INTEGER(%s);", emit_value(e, next));
  emit_assign(e, test,
              EMIT_FORMAT(e, "%s == %s + %s", emit_value(e, next), emit_value(e, counter[2]),
                          emit_value(e, counter[3])));
  return true;
}
