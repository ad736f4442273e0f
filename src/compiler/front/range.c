/* Ranges inside kernels, for the loops of a team and the bounds of its arrays. */
#include "compiler/front/builtins.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/parallel.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/struct.h"
#include "compiler/front/team.h"

enum { FIRST, LAST, STEP };

static const xpu_field range_fields[] = {{"first", &xpu_scalars[XPU_I64], 0},
                                         {"last", &xpu_scalars[XPU_I64], 8},
                                         {"step", &xpu_scalars[XPU_I64], 16}};
const xpu_type pe_range_type = {
    .kind = XPU_STRUCT, .name = "xpu.range", .size = 24, .alignment = 8, .count = 3, .fields = range_fields};

bool pe_is_range(evaluator *e, value v) { return pe_record_type(e, v) == &pe_range_type; }

value pe_new_range(evaluator *e, ir_inst *first, ir_inst *last, ir_inst *step) {
  return pe_new_object(
      e, V_OBJECT,
      (pe_object){.type = &pe_range_type,
                  .items = PE_VALUES(e, pe_scalar(first), pe_scalar(last), pe_scalar(step))});
}

static ir_inst *is_empty(evaluator *e, ir_inst *first, ir_inst *last, ir_inst *step) {
  return pe_select(e, pe_op(e, IR_LT, pe_int(e, 0), step), pe_op(e, IR_LT, last, first),
                   pe_op(e, IR_LT, first, last));
}

static ir_inst *count_of(evaluator *e, ir_inst *first, ir_inst *last, ir_inst *step) {
  ir_inst *empty = is_empty(e, first, last, step), *distance = pe_op(e, IR_SUB, last, first);
  return pe_select(e, empty, pe_int(e, 0), pe_op(e, IR_ADD, pe_op(e, IR_IDIV, distance, step), pe_int(e, 1)));
}

static void check_span(evaluator *e, ir_inst *first, ir_inst *last, ir_inst *step) {
  ir_inst *distance = pe_op(e, IR_SUB, pe_op(e, IR_MAX, first, last), pe_op(e, IR_MIN, first, last));
  ir_inst *is_short = pe_op(e, IR_LT, pe_int(e, 0), pe_op(e, IR_ADD, distance, pe_int(e, 1)));
  pe_check(e, pe_op(e, IR_OR, is_short, is_empty(e, first, last, step)),
           "a kernel cannot count a range whose ends are 2^63 - 1 or more apart", NULL);
}

values pe_run_range(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *first = pe_integer_argument(e, self, arguments, FIRST),
          *last = pe_integer_argument(e, self, arguments, LAST);
  ir_inst *step =
      pe_at(arguments, STEP).kind == V_NIL ? pe_int(e, 1) : pe_integer_argument(e, self, arguments, STEP);
  pe_check(e, pe_op1(e, IR_NOT, pe_op(e, IR_EQ, step, pe_int(e, 0))), "the step of a range must not be 0",
           NULL);
  if (step != pe_int(e, 1)) {
    check_span(e, first, last, step);
    last = pe_op(e, IR_ADD, first,
                 pe_op(e, IR_MUL, pe_op(e, IR_SUB, count_of(e, first, last, step), pe_int(e, 1)), step));
  }
  return PE_VALUES(e, pe_new_range(e, first, last, step));
}

static ir_inst *member(const evaluator *e, value range, int which) {
  return pe_object_of(e, range)->items.at[which].inst;
}

/* An empty range that goes by 1 keeps the end that it was given, which is simpler for a loop to count with.
 */
value pe_range_member(evaluator *e, value range, value key) {
  const xpu_field *field = pe_field_named(&pe_range_type, key);
  if (field != &range_fields[LAST])
    return field ? pe_scalar(member(e, range, (int)(field - range_fields))) : pe_nil;
  ir_inst *first = member(e, range, FIRST), *last = member(e, range, LAST), *step = member(e, range, STEP);
  return pe_scalar(pe_select(e, is_empty(e, first, last, step), pe_op(e, IR_SUB, first, step), last));
}

ir_inst *pe_range_count(evaluator *e, value range) {
  check_span(e, member(e, range, FIRST), member(e, range, LAST), member(e, range, STEP));
  return count_of(e, member(e, range, FIRST), member(e, range, LAST), member(e, range, STEP));
}

ir_inst *pe_ranges_equal(evaluator *e, value a, value b) {
  ir_inst *equal = pe_op(e, IR_EQ, pe_range_count(e, a), pe_range_count(e, b));
  equal = pe_op(e, IR_AND, equal, pe_op(e, IR_EQ, member(e, a, FIRST), member(e, b, FIRST)));
  return pe_op(e, IR_AND, equal, pe_op(e, IR_EQ, member(e, a, STEP), member(e, b, STEP)));
}

static values axis_members(evaluator *e, value v) {
  PE_DISTRIBUTE_ALL(e, v, axis_members(e, v));
  if (pe_is_range(e, v)) {
    const value *members = pe_object_of(e, v)->items.at;
    ir_inst *count = count_of(e, members[FIRST].inst, members[LAST].inst, members[STEP].inst);
    return PE_VALUES(e, members[FIRST], members[STEP], pe_scalar(count));
  }
  if (v.kind != V_NUMBER) pe_refuse(e, "expected a count or a range, but got %s", pe_describe(e, v));
  return PE_VALUES(e, pe_integer(e, 1), pe_integer(e, 1),
                   pe_scalar(pe_to_integer(e, v.inst, "a count must be a whole number, but is \1")));
}

static pe_axis to_axis(evaluator *e, value v) {
  values members = axis_members(e, v);
  if (e->now.dead) return (pe_axis){pe_int(e, 1), pe_int(e, 1), pe_int(e, 1)};
  pe_check_range(e, members.at[2].inst, pe_int(e, 0), pe_int(e, INT64_MAX),
                 "a count of \1 is outside \1..\1");
  return (pe_axis){members.at[0].inst, members.at[1].inst, members.at[2].inst};
}

static void add_axes(evaluator *e, pe_parallel *p, value range, int depth) {
  if (depth < 2 && pe_is_table(e, range)) {
    value member;
    for (int k = 1; (member = pe_raw_index(e, range, pe_integer(e, k))).kind != V_NIL && !e->now.dead; k++)
      add_axes(e, p, member, depth + 1);
    return;
  }
  if (p->loop->rank == XPU_MAX_RANK) pe_refuse(e, "a range has at most %d dimensions", XPU_MAX_RANK);
  pe_axis axis = p->axes[p->loop->rank] = to_axis(e, range);
  p->loop->unit_step[p->loop->rank++] = axis.step == pe_int(e, 1);
}

void pe_read_axes(evaluator *e, pe_parallel *p, value range) {
  add_axes(e, p, range, 0);
  if (p->loop->rank == 0 && !e->now.dead) pe_refuse(e, "the range has no dimension");
}
