/* Hands the results of a reduction or scan to where they are wanted. */
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/parallel.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"

#include <math.h>

/* With no value yet, a `min` or `max` of integers is the greatest or least that the array can hold. */
static value as_limit(evaluator *e, const pe_outlet *out, value array, value result) {
  const pe_place *place = array.what;
  if (!out->limit || array.kind != V_PLACE || !pe_is_integer(result) || place->type->kind >= XPU_BOOL)
    return result;
  ir_inst *is_limit = pe_op(e, IR_EQ, result.inst, pe_int(e, out->limit));
  if (xpu_is_float(place->type))
    return pe_scalar(pe_select(e, is_limit, pe_float(e, copysign(HUGE_VAL, (double)out->limit)),
                               pe_to_float(e, result.inst)));
  return pe_scalar(pe_select(
      e, is_limit, pe_int(e, out->limit > 0 ? place->type->greatest : place->type->least), result.inst));
}

static void store_next(evaluator *e, pe_outlet *out, value v) {
  ir_inst *first, *count;
  pe_place_bounds(e, out->into, &first, &count);
  pe_check(e, pe_op(e, IR_LT, pe_int(e, out->delivered), count),
           "`into` has only \1 elements, too few for the results", count);
  pe_assign(e, out->into, pe_scalar(pe_op(e, IR_ADD, first, pe_int(e, out->delivered++))), v);
}

static void to_array(evaluator *e, pe_outlet *out, const pe_shape *shape, ir_inst **scalars) {
  const pe_place *into = out->into.what;
  if (into->open_axes > 1 || !xpu_is_scalar(into->type))
    store_next(e, out, pe_put_together(e, shape, scalars));
  else
    for (int k = 0; k < shape->scalars; k++)
      store_next(e, out, as_limit(e, out, out->into, pe_scalar(scalars[k])));
}

/* The indices that `minloc` gives are left out unless there are arrays for them. */
static void to_scan(evaluator *e, pe_outlet *out, value result) {
  if (out->delivered == out->values.count) return;
  value array = out->values.at[out->delivered++];
  if (pe_example(e, array).kind != V_PLACE)
    pe_refuse(e, "a scan writes to an array, but `out` is %s", pe_describe(e, array));
  for (int k = 0; k < out->indices.count - 1; k++) array = pe_index(e, array, out->indices.at[k]);
  pe_assign(e, array, out->indices.at[out->indices.count - 1], as_limit(e, out, array, result));
}

void pe_deliver(evaluator *e, pe_outlet *out, pe_shape *shape, ir_inst **scalars, ir_inst *there) {
  value result;
  switch (out->kind) {
  case PE_TO_ARRAY: to_array(e, out, shape, scalars); break;
  case PE_TO_SCAN: to_scan(e, out, pe_put_together(e, shape, scalars)); break;
  case PE_TO_TEAM:
    result = pe_put_together(e, shape, scalars);
    XPU_PUSH(e->arena, out->values, there ? pe_choose(e, there, result, pe_nil) : result);
    break;
  case PE_TO_HOST:
    pe_put_together(e, shape, scalars); /* checks that the fields of a struct can hold them */
    shape->shape.optional = there;
    XPU_PUSH(e->arena, e->compiled->results.members, &shape->shape);
    if (there) XPU_PUSH(e->arena, out->slots, there);
    for (int k = 0; k < shape->scalars; k++) XPU_PUSH(e->arena, out->slots, scalars[k]);
  }
}
