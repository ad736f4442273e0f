/* Follows each operation that can make a NaN with a check, which passes if an operand was NaN already. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

#include <math.h>

/* What the user wrote, for the operations that can make a NaN; otherwise NULL. */
static const char *spelling(const ir_inst *inst) {
  if (!ir_is_float(inst->type)) return NULL;
  switch (inst->op) {
  case IR_ADD: return "+";
  case IR_SUB: return "-";
  case IR_MUL: return "*";
  case IR_DIV: return "/";
  case IR_MOD: return "%";
  case IR_REM: return "fmod";
  case IR_SQRT: return "sqrt";
  case IR_MATH:
    return inst->integer == IR_MATH_pow      ? "^"
           : inst->integer == IR_MATH_tgamma ? "gamma"
                                             : ir_math_functions[inst->integer].name;
  default: return NULL;
  }
}

static bool makes_nan(const ir_inst *inst) {
  if (!spelling(inst)) return false;
  if (inst->op != IR_ADD && inst->op != IR_SUB && inst->op != IR_MUL && inst->op != IR_DIV) return true;
  /* With these four, both operands must be zero or infinite. */
  for (int k = 0; k < 2; k++) {
    const ir_inst *operand = inst->args.at[k];
    if (operand->op == IR_CONST && operand->number != 0 && !isinf(operand->number)) return false;
  }
  return true;
}

/* An operation that is to be trapped must stay where the program has it, or its check could fail for nothing.
 */
bool ir_can_speculate(const ir_kernel *kernel, const ir_inst *inst) {
  return ir_is(inst, IR_PURE) && !(kernel->options.trap_nan && makes_nan(inst));
}

static void add_check(ir_builder *b, ir_inst *inst) {
  ir_inst *fine = ir_binary(b, IR_EQ, inst, inst);
  for (int k = 0; k < inst->args.count; k++)
    fine = ir_binary(b, IR_OR, fine,
                     ir_unary(b, IR_NOT, ir_binary(b, IR_EQ, inst->args.at[k], inst->args.at[k])));
  ir_emit(b, IR_CHECK, IR_VOID, 1, &fine);
}

static void check_atomic_sum(ir_builder *b, ir_inst *atomic) {
  ir_inst *operands[] = {atomic, atomic->args.at[atomic->args.count - 1]};
  for (int k = 0; k < 2; k++)
    if (operands[k]->type != IR_F64) operands[k] = ir_emit(b, IR_TO_FLOAT, IR_F64, 1, &operands[k]);
  add_check(b, ir_emit(b, IR_ADD, IR_F64, 2, operands));
}

void ir_trap_accumulation(ir_builder *b, ir_inst *sum) {
  sum->op = IR_ATOMIC;
  sum->type = IR_F64;
  check_atomic_sum(b, sum);
}

static const ir_site *blame(ir_kernel *kernel, const ir_inst *inst, const char *operation) {
  return ir_message(kernel, inst->site, xpu_arena_format(kernel->arena, "'%s' made a NaN", operation), 0,
                    NULL);
}

static void trap_region(ir_kernel *kernel, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (inst->body.first) trap_region(kernel, &inst->body);
    ir_append(&out, inst);
    if (makes_nan(inst)) {
      inst->site = blame(kernel, inst, spelling(inst));
      add_check(&(ir_builder){kernel, &out, inst->site}, inst);
    } else if (inst->op == IR_ATOMIC && inst->integer == IR_UPDATE_ADD && ir_is_float(inst->type)) {
      check_atomic_sum(&(ir_builder){kernel, &out, blame(kernel, inst, "xpu.atomic.add")}, inst);
    }
  }
  *region = out;
}

void ir_trap_nan(ir_kernel *kernel) {
  if (!kernel->options.trap_nan) return;
  IR_EACH_FUNCTION (function, kernel) trap_region(kernel, &function->body);
}
