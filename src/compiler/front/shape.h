/* See shape.c. */
#ifndef XPU_COMPILER_FRONT_SHAPE_H
#define XPU_COMPILER_FRONT_SHAPE_H

#include "compiler/front/evaluator.h"

typedef struct pe_shape {
  xpu_shape shape; /* its members are pe_shapes too */
  value metatable;
  int scalars;
} pe_shape;

static inline pe_shape *pe_member_shape(const pe_shape *shape, int k) {
  return (pe_shape *)shape->shape.members.at[k];
}

/* One of the things other than nil that `v` may be, or nil. */
value pe_example(evaluator *e, value v);
pe_shape *pe_shape_of(evaluator *e, value v);
/* The scalars of `v`, or a fault that calls it `what`. */
values pe_take_apart(evaluator *e, const pe_shape *shape, value v, const char *what);
value pe_put_together(evaluator *e, const pe_shape *shape, ir_inst *const *scalars);
/* Sets the type of each scalar. */
void pe_retype(pe_shape *shape, const ir_type *types);

#endif
