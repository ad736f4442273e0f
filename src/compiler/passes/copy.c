/* Copies code within a kernel. What a copy uses is the latest copy of that, if there is one. */
#include "compiler/passes/steps.h"

ir_inst *ir_copy_inst(ir_kernel *kernel, ir_table *copies, const ir_inst *inst) {
  ir_inst *copy = *ir_copy_of(copies, inst) =
      ir_new(kernel, inst->op, inst->type, inst->args.count, inst->args.at);
  ir_inst blank = *copy;
  *copy = *inst;
  copy->id = blank.id, copy->args = blank.args, copy->phis = blank.phis, copy->body = blank.body;
  for (int k = 0; k < inst->args.count; k++) copy->args.at[k] = ir_latest(copies, inst->args.at[k]);
  for (int k = 0; k < inst->phis.count; k++)
    *ir_copy_of(copies, inst->phis.at[k]) = ir_add_phi(kernel, copy, inst->phis.at[k]->type);
  if (inst->op == IR_JUMP) copy->target = ir_latest(copies, inst->target);
  XPU_EACH_INST (inner, inst->body) ir_append(&copy->body, ir_copy_inst(kernel, copies, inner));
  return copy;
}

static void leave_block(void *block, ir_inst *inst) {
  if (inst->op == IR_RETURN) inst->op = IR_JUMP, inst->target = block;
}

ir_inst *ir_copy_as_block(ir_builder *b, ir_table *copies, ir_region body) {
  ir_inst *block = ir_emit(b, IR_BLOCK, IR_VOID, 0, NULL);
  XPU_EACH_INST (inst, body) ir_append(&block->body, ir_copy_inst(b->kernel, copies, inst));
  ir_walk(block->body, leave_block, block);
  return block;
}
