/* Struct values, and what each type can hold (struct.c). */
#ifndef XPU_COMPILER_FRONT_STRUCT_H
#define XPU_COMPILER_FRONT_STRUCT_H

#include "compiler/front/evaluator.h"

/* `from` as a value of `type` holds it: checked, rounded and, for a struct or fixed array, copied. */
value pe_convert(evaluator *e, const xpu_type *type, value from, const char *name);
value pe_zero(evaluator *e, const xpu_type *type);
value pe_construct(evaluator *e, const xpu_type *type, values arguments);
/* What reading a value of its own type yields: see xpu_type.read_as. */
value pe_as_read(evaluator *e, value v);
/* Reads and writes the scalars of a struct or fixed array, in layout order. */
void pe_flatten(evaluator *e, const xpu_type *type, value converted, ir_list *scalars);
value pe_assemble(evaluator *e, const xpu_type *type, ir_inst *(*next)(evaluator *, xpu_kind, void *),
                  void *context);
/* The field that a key names, or NULL. */
const xpu_field *pe_field_named(const xpu_type *type, value key);
/* A key as an index from `first` on, checked. `remark` goes on the message of a fault. */
ir_inst *pe_checked_index(evaluator *e, value key, ir_inst *first, ir_inst *count, const char *name,
                          const char *remark);
static inline ir_inst *pe_last_index(evaluator *e, ir_inst *first, ir_inst *count) {
  return pe_op(e, IR_SUB, pe_op(e, IR_ADD, first, count), pe_int(e, 1));
}
/* Checks that a value is a table, row or fixed array of `count` elements, and returns its first index. */
ir_inst *pe_check_list(evaluator *e, value list, ir_inst *count, const char *name);
value pe_no_such_field(evaluator *e, value record, value key);
/* What is not a field: a method, or an error. */
value pe_struct_member(evaluator *e, value record, value key);
value pe_struct_get(evaluator *e, value record, value key);
void pe_struct_set(evaluator *e, value record, value key, value item);

#endif
