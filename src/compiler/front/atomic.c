/* xpu.atomic in kernels. On an array's element it is one indivisible update; on an iteration's own table it
 * is a plain one. */
#include "compiler/front/builtins.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/struct.h"

static value updated(evaluator *e, ir_update update, value old, values operands) {
  value x = pe_at(operands, 0);
  switch (update) {
  case IR_UPDATE_ADD: return pe_arithmetic(e, EVENT_ADD, old, x);
  case IR_UPDATE_AND: return pe_arithmetic(e, EVENT_BAND, old, x);
  case IR_UPDATE_OR: return pe_arithmetic(e, EVENT_BOR, old, x);
  case IR_UPDATE_MIN: return pe_choose(e, pe_is_true(e, pe_order(e, EVENT_LT, x, old)), x, old);
  case IR_UPDATE_MAX: return pe_choose(e, pe_is_true(e, pe_order(e, EVENT_LT, old, x)), x, old);
  case IR_UPDATE_CAS: return pe_choose(e, pe_is_true(e, pe_equal(e, old, x, true)), pe_at(operands, 1), old);
  default: return x;
  }
}

/* A sum may be checked only as a total in 64 bits, which larger amounts could wrap round. */
static void check_amount(evaluator *e, const pe_place *place, ir_inst *amount) {
  const xpu_type *type = place->type;
  const ir_bounds known = ir_bounds_of(amount);
  if (!xpu_is_narrow(type->kind) || e->request->options.unchecked ||
      (known.least >= INT32_MIN && known.greatest <= UINT32_MAX))
    return;
  pe_check_range(e, amount, pe_int(e, type->least - type->greatest), pe_int(e, type->greatest - type->least),
                 PE_FORMAT(e, "cannot store a sum with \1 in '%s', whose \"%s\" can only change by \1 to \1",
                           place->access.name, type->name));
}

static value update_element(evaluator *e, const pe_builtin *self, value element, values operands) {
  const pe_place *place = element.what;
  const xpu_type *type = place->type;
  ir_update update = (ir_update)self->variant;
  bool replaces = update == IR_UPDATE_EXCHANGE || update == IR_UPDATE_CAS,
       bitwise = update == IR_UPDATE_AND || update == IR_UPDATE_OR;
  if (place->open_axes || !xpu_is_scalar(type) || (type->kind == XPU_BOOL && !replaces) ||
      (bitwise && xpu_is_float(type)))
    return pe_fault(e, "xpu.atomic.%s cannot update '%s' here: it needs a single %s", self->name.name,
                    place->access.name, bitwise ? "integer" : "number");
  /* What is added need not fit the element; the sum must. */
  const xpu_type *operand_type = update == IR_UPDATE_ADD || update == IR_UPDATE_AND
                                     ? &xpu_scalars[xpu_is_float(type) ? XPU_F64 : XPU_I64]
                                     : type;
  ir_inst *x[2];
  int count = update == IR_UPDATE_CAS ? 2 : 1;
  for (int k = 0; k < count; k++)
    x[k] = pe_convert(e, operand_type, pe_at(operands, k), place->access.name).inst;
  if (!e->now.dead && update == IR_UPDATE_ADD) check_amount(e, place, x[0]);
  if (e->now.dead) return pe_none;
  ir_inst *old = pe_access(e, IR_ATOMIC, ir_type_of(type->kind), element, count, x);
  old->integer = update;
  if (update == IR_UPDATE_ADD)
    pe_convert(e, type, pe_scalar(pe_op(e, IR_ADD, old, x[0])), place->access.name);
  return pe_scalar(old);
}

static value update_member(evaluator *e, const pe_builtin *self, value container, value key,
                           values operands) {
  PE_DISTRIBUTE(e, container, update_member(e, self, container, key, operands));
  PE_DISTRIBUTE(e, key, update_member(e, self, container, key, operands));
  if (container.kind == V_PLACE && ((const pe_place *)container.what)->access.array >= 0) {
    value element = pe_place_step(e, container, key);
    return e->now.dead ? pe_none : update_element(e, self, element, operands);
  }
  if (container.kind == V_NUMBER)
    return pe_fault(e,
                    "xpu.atomic.%s takes the array and the index apart: write (a, i, ...), not (a[i], ...)",
                    self->name.name);
  value old = pe_index(e, container, key);
  pe_assign(e, container, key, updated(e, (ir_update)self->variant, old, operands));
  return old;
}

static values run_atomic(evaluator *e, const pe_builtin *self, values arguments) {
  return PE_VALUES(e,
                   update_member(e, self, pe_at(arguments, 0), pe_at(arguments, 1), pe_from(arguments, 2)));
}

const pe_builtin pe_atomic_builtins[] = {
    {{"xpu.atomic", "add"}, run_atomic, IR_UPDATE_ADD},
    {{"xpu.atomic", "band"}, run_atomic, IR_UPDATE_AND},
    {{"xpu.atomic", "bor"}, run_atomic, IR_UPDATE_OR},
    {{"xpu.atomic", "cas"}, run_atomic, IR_UPDATE_CAS},
    {{"xpu.atomic", "exchange"}, run_atomic, IR_UPDATE_EXCHANGE},
    {{"xpu.atomic", "max"}, run_atomic, IR_UPDATE_MAX},
    {{"xpu.atomic", "min"}, run_atomic, IR_UPDATE_MIN},
    {{NULL, NULL}, NULL, 0},
};
