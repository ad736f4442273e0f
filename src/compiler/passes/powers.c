/* A captured exponent is often a small whole number. Such a power is then multiplied out, as a literal one
 * is. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

typedef struct expander {
  ir_kernel *kernel;
  ir_table replacements;
} expander;

static bool is_input(const ir_inst *inst) {
  return inst->op == IR_PARAM || (inst->op == IR_TO_FLOAT && is_input(inst->args.at[0]));
}

static ir_inst *is_exponent(ir_builder *b, ir_inst *y, int value) {
  return ir_binary(b, IR_EQ, y, ir_float(b->kernel, y->type, value));
}

static ir_inst *multiply_out(ir_builder *b, ir_inst *x, ir_inst *y) {
  ir_inst *square = ir_binary(b, IR_MUL, x, x), *power = ir_select(b, is_exponent(b, y, 2), square, x);
  power = ir_select(b, is_exponent(b, y, 3), ir_binary(b, IR_MUL, square, x), power);
  return ir_select(b, is_exponent(b, y, 4), ir_binary(b, IR_MUL, square, square), power);
}

/* Where the base is an input too, a branch would keep the C compiler from taking it all out of the loop. */
static ir_inst *expand(ir_builder *b, const ir_inst *power) {
  ir_inst *x = power->args.at[0], *y = power->args.at[1], *is_low = is_exponent(b, y, 1);
  for (int k = 2; k <= 4; k++) is_low = ir_binary(b, IR_OR, is_low, is_exponent(b, y, k));
  if (is_input(x))
    return ir_select(b, is_low, multiply_out(b, x, y),
                     ir_pure(b, IR_MATH, power->type, IR_MATH_pow, 2, power->args.at));
  ir_inst *block = ir_emit(b, IR_BLOCK, IR_VOID, 0, NULL);
  ir_builder high = {b->kernel, &block->body, b->site},
             low = {b->kernel, &ir_emit(&high, IR_IF, IR_VOID, 1, &is_low)->body, b->site};
  ir_inst *product = multiply_out(&low, x, y),
          *general = ir_pure(&high, IR_MATH, power->type, IR_MATH_pow, 2, power->args.at);
  ir_emit(&low, IR_JUMP, IR_VOID, 1, &product)->target = block;
  ir_emit(&high, IR_JUMP, IR_VOID, 1, &general)->target = block;
  return ir_add_phi(b->kernel, block, power->type);
}

static void visit(expander *e, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (!ir_substitute(&e->replacements, inst)) continue;
    visit(e, &inst->body);
    if (inst->op == IR_MATH && inst->integer == IR_MATH_pow && is_input(inst->args.at[1]))
      ir_replace(&e->replacements, inst, expand(&(ir_builder){e->kernel, &out, inst->site}, inst));
    else
      ir_append(&out, inst);
  }
  *region = out;
}

void ir_expand_powers(ir_kernel *kernel) {
  expander e = {kernel, IR_TABLE(kernel->arena, ir_inst *)};
  IR_EACH_FUNCTION (function, kernel) visit(&e, &function->body);
}
