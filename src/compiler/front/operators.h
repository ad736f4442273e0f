/* Lua's operators and its conversions of numbers (arithmetic.c, compare.c). */
#ifndef XPU_COMPILER_FRONT_OPERATORS_H
#define XPU_COMPILER_FRONT_OPERATORS_H

#include "compiler/front/evaluator.h"

/* `b` repeats `a` for the unary ones. */
value pe_arithmetic(evaluator *e, bc_event event, value a, value b);
/* EVENT_LT or EVENT_LE. */
value pe_order(evaluator *e, bc_event event, value a, value b);
value pe_equal(evaluator *e, value a, value b, bool raw);
ir_inst *pe_compare_numbers(evaluator *e, ir_op op, ir_inst *a, ir_inst *b);
ir_inst *pe_unsigned_less(evaluator *e, ir_inst *a, ir_inst *b);
ir_inst *pe_to_float(evaluator *e, ir_inst *number);
/* An integer as a float, which must be exact wherever `matters` holds (NULL: always). */
ir_inst *pe_widen(evaluator *e, ir_inst *number, ir_inst *matters);
ir_inst *pe_fits_integer(evaluator *e, ir_inst *number);
ir_inst *pe_is_whole(evaluator *e, ir_inst *number);
/* A whole float as an integer; the message shows the float. */
ir_inst *pe_to_integer(evaluator *e, ir_inst *number, const char *message);
/* What Lua makes of a whole float: an integer, unless none can hold it. This is an integer, which turns back
 * into any such float and faults only if it is used as it is. The second, when all code is made, sees to
 * that. */
ir_inst *pe_integer_if_it_fits(evaluator *e, ir_inst *whole, const char *message);
void pe_check_used_integers(evaluator *e);
ir_inst *pe_math(evaluator *e, ir_math function, ir_inst *x, ir_inst *y);

#endif
