/* Strings that a kernel puts together (message.c). */
#ifndef XPU_COMPILER_FRONT_MESSAGE_H
#define XPU_COMPILER_FRONT_MESSAGE_H

#include "compiler/front/evaluator.h"

value pe_concatenate(evaluator *e, value a, value b);
/* A number or boolean as a string, by a conversion of C's printf or, for "", as `tostring` writes it. */
value pe_show_scalar(evaluator *e, ir_inst *scalar, const char *format);
/* Stands for the address that `tostring` gives of a table or a function. */
value pe_show_object(evaluator *e, value v);
/* For looking into a value: starts again or refuses if it is a V_MESSAGE. */
void pe_need_text(evaluator *e, value v);
/* Whether two strings surely differ, by their text before any number. */
bool pe_start_differently(value a, value b);
/* Emits a PRINT or a FAULT that shows a string. */
void pe_report(evaluator *e, ir_op op, value string);

#endif
