/* Lua's comparisons. An integer and a float compare by their exact values, as in Lua. */
#include "compiler/front/capture.h"
#include "compiler/front/columns.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/message.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/team.h"

ir_inst *pe_unsigned_less(evaluator *e, ir_inst *a, ir_inst *b) {
  if (pe_is_constant(b) && b->integer >= 0)
    return pe_op(e, IR_AND, pe_op(e, IR_LE, pe_int(e, 0), a), pe_op(e, IR_LT, a, b));
  ir_inst *sign = pe_int(e, INT64_MIN);
  return pe_op(e, IR_LT, pe_op(e, IR_XOR, a, sign), pe_op(e, IR_XOR, b, sign));
}

static ir_inst *ordered(evaluator *e, ir_op op, bool integer_first, ir_inst *integer, ir_inst *other) {
  return integer_first ? pe_op(e, op, integer, other) : pe_op(e, op, other, integer);
}

/* Rounds the float to an integer on the side that keeps the answer. Cheap when the float is fixed. */
static ir_inst *as_integers(evaluator *e, ir_op op, bool integer_first, ir_inst *n, ir_inst *x) {
  if (op == IR_EQ) return pe_op(e, IR_AND, pe_is_whole(e, x), pe_op(e, IR_EQ, n, pe_op1(e, IR_TO_INT, x)));
  ir_inst *limit = pe_op1(e, IR_TO_INT, pe_op1(e, (op == IR_LT) == integer_first ? IR_CEIL : IR_FLOOR, x));
  return pe_select(e, pe_fits_integer(e, x), ordered(e, op, integer_first, n, limit),
                   ordered(e, op, integer_first, pe_float(e, 0), x));
}

/* Rounds the integer to a float, and lets the rounding decide a tie. Cheap when the integer is fixed. */
static ir_inst *as_floats(evaluator *e, ir_op op, bool integer_first, ir_inst *n, ir_inst *x) {
  ir_inst *rounded = pe_to_float(e, n), *on_tie = as_integers(e, op, integer_first, n, rounded);
  if (op == IR_EQ) return pe_op(e, IR_AND, on_tie, pe_op(e, IR_EQ, rounded, x));
  return pe_select(e, on_tie, ordered(e, IR_LE, integer_first, rounded, x),
                   ordered(e, IR_LT, integer_first, rounded, x));
}

ir_inst *pe_compare_numbers(evaluator *e, ir_op op, ir_inst *a, ir_inst *b) {
  if (pe_fact_of(e, a)->fits) a = pe_to_float(e, a);
  if (pe_fact_of(e, b)->fits) b = pe_to_float(e, b);
  if (a->type == b->type) return pe_op(e, op, a, b);
  bool integer_first = a->type == IR_INT;
  ir_inst *n = integer_first ? a : b, *x = integer_first ? b : a;
  return pe_is_launch_constant(n) ? as_floats(e, op, integer_first, n, x)
                                  : as_integers(e, op, integer_first, n, x);
}

value pe_either_metamethod(evaluator *e, value a, value b, const char *name) {
  value first = pe_metamethod(e, a, name);
  ir_inst *missing = pe_is_nil(e, first);
  if (pe_is_constant(missing) && !missing->integer) return first;
  return pe_choose(e, missing, pe_metamethod(e, b, name), pe_assume_nil(e, first, false));
}

static value ask_handler(evaluator *e, value handler, value a, value b) {
  return pe_scalar(pe_is_true(e, pe_first(e, pe_call(e, handler, PE_VALUES(e, a, b), 1))));
}

value pe_order(evaluator *e, bc_event event, value a, value b) {
  PE_DISTRIBUTE(e, a, pe_order(e, event, a, b));
  PE_DISTRIBUTE(e, b, pe_order(e, event, a, b));
  if (a.kind == V_NUMBER && b.kind == V_NUMBER)
    return pe_scalar(pe_compare_numbers(e, event == EVENT_LT ? IR_LT : IR_LE, a.inst, b.inst));
  if (pe_is_string(a) && pe_is_string(b)) {
    pe_need_text(e, a);
    pe_need_text(e, b);
    const pe_text *left = a.what, *right = b.what;
    if (strlen(left->bytes) != left->length || strlen(right->bytes) != right->length)
      pe_refuse(e, "a kernel cannot order strings that hold a zero byte");
    return pe_boolean(e, strcoll(left->bytes, right->bytes) < (event == EVENT_LE));
  }
  value handler = pe_either_metamethod(e, a, b, event == EVENT_LT ? "__lt" : "__le");
  if (handler.kind != V_NIL) return ask_handler(e, handler, a, b);
  /* Lua built for compatibility with 5.3, as it usually is, tries `not (b < a)`. */
  handler = event == EVENT_LE && !pe_record_type(e, a) ? pe_either_metamethod(e, b, a, "__lt") : pe_nil;
  if (handler.kind != V_NIL) return pe_scalar(pe_op1(e, IR_NOT, ask_handler(e, handler, b, a).inst));
  return pe_fault(e, "attempt to compare %s with %s", pe_describe(e, a), pe_describe(e, b));
}

/* NULL if that cannot be told. */
static ir_inst *is_identical(evaluator *e, value a, value b) {
  if (a.kind == V_NUMBER && b.kind == V_NUMBER) return pe_compare_numbers(e, IR_EQ, a.inst, b.inst);
  if (pe_is_string(a) && pe_is_string(b)) {
    if (pe_start_differently(a, b)) return ir_bool(e->now.kernel, false);
    pe_need_text(e, a);
    pe_need_text(e, b);
  }
  if (a.kind != b.kind) return ir_bool(e->now.kernel, false);
  if (a.kind == V_BOOLEAN) return pe_op(e, IR_EQ, a.inst, b.inst);
  if (a.kind == V_PLACE) {
    const pe_place *left = a.what, *right = b.what;
    bool in_arrays = left->access.array >= 0 && right->access.array >= 0;
    if ((in_arrays && !pe_share_memory(e, left->access.array, right->access.array)) ||
        left->type != right->type || left->open_axes != right->open_axes)
      return ir_bool(e->now.kernel, false);
    return left == right && in_arrays ? pe_same_indices(e, a, b) : NULL;
  }
  /* Until something is read from the elements of a list, their records are empty and lie in one place. */
  if (a.kind == V_NIL || (pe_same(a, b) && !a.leaf_count)) return ir_bool(e->now.kernel, true);
  if (a.kind == V_OBJECT && pe_object_of(e, a)->copied_as) pe_need_identity(e, b);
  if (a.kind == V_OBJECT) return pe_are_copies(e, a, b);
  if (a.kind == V_HOST) return pe_op(e, IR_EQ, pe_host_identity(e, a), pe_host_identity(e, b));
  return ir_bool(e->now.kernel, false);
}

value pe_equal(evaluator *e, value a, value b, bool raw) {
  if (b.kind == V_NIL) return pe_scalar(pe_is_nil(e, a));
  PE_DISTRIBUTE(e, a, pe_equal(e, a, b, raw));
  PE_DISTRIBUTE(e, b, pe_equal(e, a, b, raw));
  if (pe_is_range(e, a) != pe_is_range(e, b)) return pe_boolean(e, false);
  if (pe_is_range(e, a)) {
    if (raw) pe_refuse(e, "a kernel cannot tell whether two ranges are one object; compare them with ==");
    return pe_scalar(pe_ranges_equal(e, a, b));
  }
  bool tables = pe_is_table(e, a) && pe_is_table(e, b),
       records = pe_record_type(e, a) && pe_record_type(e, b);
  value handler = !raw && (tables || records) ? pe_either_metamethod(e, a, b, "__eq") : pe_nil;
  ir_inst *identical = is_identical(e, a, b);
  if (handler.kind == V_NIL && !identical)
    pe_refuse(e, "a kernel cannot tell whether these are the same array, row or struct; compare their fields "
                 "or indices");
  if (handler.kind == V_NIL) return pe_scalar(identical);
  pe_label *label = pe_open(e);
  pe_leave_if(e, label, identical ? identical : ir_bool(e->now.kernel, false),
              PE_VALUES(e, pe_boolean(e, true)));
  value answer = ask_handler(e, handler, a, b);
  pe_leave(e, label, PE_VALUES(e, answer));
  return pe_first(e, pe_close(e, label));
}
