/* Replaces values by others. Nothing lists a value's uses, so each is changed when a walk comes to it. */
#include "compiler/passes/steps.h"

void ir_replace(ir_table *replacements, const ir_inst *old, ir_inst *value) {
  if (!value->name && !ir_is(value, IR_FLOATING)) value->name = old->name;
  *(ir_inst **)ir_record(replacements, old) = value;
}

ir_inst *ir_resolve(ir_table *replacements, ir_inst *value) {
  for (ir_inst *next; (next = *(ir_inst **)ir_record(replacements, value));) value = next;
  return value;
}

bool ir_substitute(ir_table *replacements, ir_inst *inst) {
  ir_inst **args = inst->args.at;
  for (int k = 0; k < inst->args.count; k++) args[k] = ir_resolve(replacements, args[k]);
  /* The counter of a loop that never repeats has become its first value. */
  if (inst->op == IR_INDUCTION && args[0] == args[1]) ir_replace(replacements, inst, args[0]);
  return ir_resolve(replacements, inst) == inst;
}

void ir_substitute_all(ir_table *replacements, ir_region *region) {
  ir_region kept = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (!ir_substitute(replacements, inst)) continue;
    if (inst->body.first) ir_substitute_all(replacements, &inst->body);
    ir_append(&kept, inst);
  }
  *region = kept;
}
