/* The value of each instruction at one launch: a constant, a linear form, a pair of facts, or unknown. */
#include "compiler/prove/launch.h"

#include <math.h>
#include <string.h>

/* Bounds the C stack. What lies farther back is unknown. */
enum { DEEPEST = 256 };

static prove_value truth(bool holds) {
  return (prove_value){true, {.i = holds}, .yes = holds ? NULL : &lin_never, .no = holds ? &lin_never : NULL};
}

static prove_value constant(prove_launch *launch, ir_type type, xpu_slot slot) {
  if (type == IR_BOOL) return truth(slot.i != 0);
  prove_value value = {.constant = true, .slot = slot};
  if (type == IR_INT) value.form = lin_constant(launch->arena, slot.i);
  if (type == IR_F64 && fabs(slot.f) <= 0x1p53 && slot.f == floor(slot.f))
    value.form = lin_constant(launch->arena, (int64_t)slot.f);
  return value;
}

static xpu_slot read_parameter(prove_launch *launch, const ir_inst *parameter) {
  XPU_PUSH(launch->arena, launch->consulted, parameter->integer);
  const char *bytes = launch->block + parameter->integer;
  switch (parameter->kind) {
#define X(kind, name, c_type, ...)                                                                           \
  case kind: {                                                                                               \
    c_type scalar;                                                                                           \
    memcpy(&scalar, bytes, sizeof scalar);                                                                   \
    return ir_is_float(parameter->type) ? (xpu_slot){.f = (double)scalar}                                    \
                                        : (xpu_slot){.i = (int64_t)scalar};                                  \
  }
    XPU_SCALARS(X)
#undef X
  default: return (xpu_slot){0};
  }
}

/* Whether every device computes what ir_evaluate does. */
static bool is_reproducible(const prove_launch *launch, const ir_inst *inst, const xpu_slot *operands) {
  xpu_math_mode mode = launch->study->kernel->options.math;
  if (!ir_is_float(inst->type)) return true;
  switch (inst->op) {
  case IR_ADD:
  case IR_SUB:
  case IR_MUL: return mode == XPU_MATH_EXACT;
  case IR_DIV:
  case IR_SQRT: return mode != XPU_MATH_FAST;
  case IR_MATH:
    return mode != XPU_MATH_FAST && inst->integer == IR_MATH_exp2 && operands[0].f == floor(operands[0].f);
  default: return true;
  }
}

static prove_value logic(xpu_arena *arena, ir_op op, const prove_value *a, const prove_value *b) {
  if (op == IR_NOT) return (prove_value){.yes = a->no, .no = a->yes};
  if (op == IR_AND)
    return (prove_value){.yes = lin_both(arena, a->yes, b->yes), .no = lin_either(arena, a->no, b->no)};
  if (op == IR_OR)
    return (prove_value){.yes = lin_either(arena, a->yes, b->yes), .no = lin_both(arena, a->no, b->no)};
  const lin_fact *same = lin_either(arena, lin_both(arena, a->yes, b->yes), lin_both(arena, a->no, b->no));
  const lin_fact *differ = lin_either(arena, lin_both(arena, a->yes, b->no), lin_both(arena, a->no, b->yes));
  if (op == IR_EQ) return (prove_value){.yes = same, .no = differ};
  return op == IR_XOR ? (prove_value){.yes = differ, .no = same} : (prove_value){0};
}

static prove_value selection(prove_launch *launch, const ir_inst *inst) {
  xpu_arena *arena = launch->arena;
  const prove_value *test = prove_value_of(launch, inst->args.at[0]);
  if (test->no == &lin_never) return *prove_value_of(launch, inst->args.at[1]);
  if (test->yes == &lin_never) return *prove_value_of(launch, inst->args.at[2]);
  const prove_value *a = prove_value_of(launch, inst->args.at[1]),
                    *b = prove_value_of(launch, inst->args.at[2]);
  if (inst->type != IR_BOOL)
    return (prove_value){.form = prove_choice(launch, test->yes, a->form, test->no, b->form)};
  return (prove_value){
      .yes = lin_either(arena, lin_both(arena, test->yes, a->yes), lin_both(arena, test->no, b->yes)),
      .no = lin_either(arena, lin_both(arena, test->yes, a->no), lin_both(arena, test->no, b->no))};
}

static prove_value operation(prove_launch *launch, const ir_inst *inst) {
  const prove_value *operands[3] = {prove_value_of(launch, inst->args.at[0])};
  xpu_slot slots[3] = {operands[0]->slot};
  bool all_constant = operands[0]->constant;
  for (int k = 1; k < inst->args.count; k++) {
    operands[k] = prove_value_of(launch, inst->args.at[k]);
    slots[k] = operands[k]->slot;
    all_constant &= operands[k]->constant;
  }
  if (all_constant && is_reproducible(launch, inst, slots))
    return constant(launch, inst->type, ir_evaluate(inst, slots));
  const prove_value *a = operands[0], *b = operands[1] ? operands[1] : a;
  ir_type from = inst->args.at[0]->type;
  if (from == IR_BOOL) return logic(launch->arena, inst->op, a, b);
  if (from == IR_F32 || inst->type == IR_F32) return (prove_value){0};
  return inst->type == IR_BOOL ? prove_comparison(launch, inst->op, a, b)
                               : prove_arithmetic(launch, inst, a, b);
}

static prove_value range_check(prove_launch *launch, const ir_inst *check) {
  if (check->args.at[0]->type == IR_F32) return (prove_value){0};
  const prove_value *value = prove_value_of(launch, check->args.at[0]);
  prove_value above = prove_comparison(launch, IR_LE, prove_value_of(launch, check->args.at[1]), value);
  prove_value below = prove_comparison(launch, IR_LE, value, prove_value_of(launch, check->args.at[2]));
  return logic(launch->arena, IR_AND, &above, &below);
}

/* Memory that nothing writes gives every iteration the same element at the same indices. */
static const lin_form *element(prove_launch *launch, const ir_inst *load) {
  if (load->type != IR_INT) return NULL;
  const xpu_type *type = &xpu_scalars[load->access ? load->access->kind : load->kind];
  const lin_form *form = lin_unknown(launch->arena, (lin_range){type->least, type->greatest});
  bool common = !load->access || launch->steady[load->access->array];
  for (int k = 0; k < load->args.count; k++)
    common &= !prove_place_of(launch->study, load->args.at[k])->varies;
  form->terms[0].variable->reach = common ? LIN_IN_LAUNCH : LIN_TOGETHER;
  return form;
}

int64_t prove_gain(const prove_launch *launch, int64_t offset) {
  for (int k = 0; k < launch->moving.count; k++)
    if (launch->moving.at[k].offset == offset) return launch->moving.at[k].gain;
  return 0;
}

const lin_form *prove_word_form(prove_launch *launch, int64_t offset) {
  const int64_t gain = prove_gain(launch, offset), value = prove_word_at(launch->block, offset);
  return gain ? lin_scale(launch->arena, launch->turn, gain, value) : lin_constant(launch->arena, value);
}

static prove_value parameter(prove_launch *launch, const ir_inst *inst) {
  /* No two launches agree on their key, so a proof that consulted it would serve only one. */
  if (inst->integer && inst->integer == launch->study->kernel->random_key)
    return (prove_value){.form = element(launch, inst)};
  if (inst->kind == XPU_I64 && inst->type == IR_INT && prove_gain(launch, inst->integer))
    return (prove_value){.form = prove_word_form(launch, inst->integer)};
  return constant(launch, inst->type, read_parameter(launch, inst));
}

/* Arithmetic relies on forms that fit 64 bits, which the later ranges of a series need not. */
static const lin_form *own_index(prove_launch *launch, const ir_inst *inst) {
  const xpu_axis *axis = (const xpu_axis *)launch->block + inst->integer;
  const lin_form *first = prove_word_form(launch, (const char *)&axis->first - launch->block),
                 *index = lin_sum(launch->arena, first, axis->step, launch->positions[inst->integer]);
  if (!index) return NULL;
  const lin_range range = lin_range_of(index);
  return range.least >= INT64_MIN && range.greatest <= INT64_MAX ? index : NULL;
}

static prove_value evaluate(prove_launch *launch, const ir_inst *inst) {
  switch (inst->op) {
  case IR_CONST:
    return constant(launch, inst->type,
                    ir_is_float(inst->type) ? (xpu_slot){.f = inst->number} : (xpu_slot){.i = inst->integer});
  case IR_PARAM: return parameter(launch, inst);
  case IR_INDEX:
    return (prove_value){.form = inst->target ? prove_team_index(launch, inst) : own_index(launch, inst)};
  case IR_LOAD:
  case IR_BLOCK_LOAD: return (prove_value){.form = element(launch, inst)};
  case IR_INDUCTION: return (prove_value){.form = prove_induction(launch, inst)};
  case IR_PHI: return prove_phi(launch, inst);
  case IR_SELECT: return selection(launch, inst);
  case IR_CHECK_RANGE: return range_check(launch, inst);
  case IR_CHECK:
  case IR_IF: return *prove_value_of(launch, inst->args.at[0]);
  default: return ir_is(inst, IR_PURE) ? operation(launch, inst) : (prove_value){0};
  }
}

void prove_assign(prove_launch *launch, const ir_inst *inst, prove_value value) {
  if (launch->values[inst->id]) return;
  if (inst->type == IR_INT && !value.form)
    value.form = lin_unknown(launch->arena, (lin_range){INT64_MIN, INT64_MAX});
  const prove_place *place = prove_place_of(launch->study, inst);
  for (int k = 0; place->stage == PROVE_BODY && !place->team_loop && value.form && k < value.form->count; k++)
    if (!value.form->terms[k].variable->reach) value.form->terms[k].variable->reach = LIN_IN_TEAM;
  launch->values[inst->id] = XPU_COPY(launch->arena, &value, 1);
}

const prove_value *prove_value_of(prove_launch *launch, const ir_inst *inst) {
  static const prove_value unknown;
  if (launch->values[inst->id]) return launch->values[inst->id];
  if (prove_place_of(launch->study, inst)->opaque) return &unknown;
  bool within_reach = launch->depth++ < DEEPEST || ir_is(inst, IR_FLOATING);
  prove_assign(launch, inst, within_reach ? evaluate(launch, inst) : unknown);
  launch->depth--;
  return launch->values[inst->id];
}
