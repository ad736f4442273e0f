/* What a path has found out about the items of lists. Once `t[k] > x` has passed, `t[k]` is not nil, and so
 * `t[k + 1] = t[k]` leaves a list of numbers, which can stay in a local array. */
#include "compiler/front/paths.h"
#include "compiler/front/static.h"

enum { DEEPEST = 8, MOST_RECENT = 8 };

static int count_of(const pe_truth *truths) { return truths ? truths->count : 0; }

void pe_note_choice(evaluator *e, value whole, const pe_choice *choice) {
  const ir_inst *condition = pe_fact_of(e, whole.inst)->evidence;
  if (!condition || choice->code != pe_fact_of(e, whole.inst)->code) return;
  const pe_truth *earlier = e->now.heap.truths;
  e->now.heap.truths = XPU_COPY(e->arena, (&(pe_truth){condition, earlier, count_of(earlier) + 1}), 1);
}

const pe_truth *pe_common_truths(const pe_truth *a, const pe_truth *b) {
  while (a != b)
    if (count_of(a) > count_of(b))
      a = a->earlier;
    else
      b = b->earlier;
  return a;
}

/* An index means something else inside a team's loop. */
static bool are_equal(const ir_inst *a, const ir_inst *b, int depth) {
  if (a == b) return a->op != IR_INDEX && a->op != IR_ITERATION;
  if (!depth || !ir_is(a, IR_PURE) || a->op != b->op || a->type != b->type || a->integer != b->integer)
    return false;
  for (int k = 0; k < a->args.count; k++)
    if (!are_equal(a->args.at[k], b->args.at[k], depth - 1)) return false;
  return true;
}

value pe_or_nil(evaluator *e, ir_inst *condition, value item) {
  const pe_truth *truth = e->now.heap.truths;
  for (int k = 0; truth && k < MOST_RECENT; k++, truth = truth->earlier)
    if (are_equal(truth->condition, condition, DEEPEST)) return item;
  value either = pe_choose(e, condition, item, pe_nil);
  if (either.kind != V_UNION || (item.kind != V_NUMBER && item.kind != V_SLOT)) return either;
  pe_choices choices = pe_choices_of(e, either);
  pe_fact *fact = pe_fact_of(e, either.inst);
  fact->evidence = condition;
  fact->code = choices.at[choices.at[0].value.kind == V_NIL].code;
  return either;
}
