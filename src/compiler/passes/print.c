/* Writes a kernel as text for people who work on the compiler. Nothing reads it back. */
#include "compiler/passes.h"

#include "compiler/passes/flow.h"

#include <inttypes.h>

static const char *const type_names[] = {"void", "bool", "int", "f64", "f32"};
static const char *const update_names[] = {"add", "min", "max", "and", "or", "xor", "exchange", "cas"};

static void print_value(xpu_text *out, const ir_inst *inst) {
  switch (inst->op) {
  case IR_CONST:
    if (ir_is_float(inst->type))
      xpu_text_printf(out, "%.17g%s", inst->number, inst->type == IR_F32 ? "f" : "d");
    else if (inst->type == IR_BOOL)
      xpu_text_printf(out, "%s", inst->integer ? "true" : "false");
    else
      xpu_text_printf(out, "%" PRId64, inst->integer);
    break;
  case IR_UNDEF: xpu_text_printf(out, "undef"); break;
  case IR_PARAM: xpu_text_printf(out, "%s@%" PRId64, xpu_scalars[inst->kind].name, inst->integer); break;
  case IR_INDEX: xpu_text_printf(out, "index%" PRId64, inst->integer); break;
  case IR_ITERATION: xpu_text_printf(out, "iteration"); break;
  default: xpu_text_printf(out, "%%%d", inst->id);
  }
}

static void print_list(xpu_text *out, ir_list list, bool typed) {
  xpu_text_printf(out, "(");
  for (int k = 0; k < list.count; k++) {
    if (k) xpu_text_printf(out, ", ");
    print_value(out, list.at[k]);
    if (typed) xpu_text_printf(out, ":%s", type_names[list.at[k]->type]);
  }
  xpu_text_printf(out, ")");
}

static void print_subject(xpu_text *out, const ir_inst *inst) {
  if (inst->access) xpu_text_printf(out, " %s#%d", inst->access->name, inst->access->array);
  switch (inst->op) {
  case IR_MATH: xpu_text_printf(out, " %s", ir_math_functions[inst->integer].name); break;
  case IR_ATOMIC:
  case IR_ACCUMULATE: xpu_text_printf(out, " %s", update_names[inst->integer]); break;
  case IR_BLOCK_LOAD: xpu_text_printf(out, " %s", xpu_scalars[inst->kind].name); break;
  case IR_RESULT:
  case IR_LOCAL_LOAD:
  case IR_LOCAL_STORE: xpu_text_printf(out, " #%" PRId64, inst->integer); break;
  case IR_CALL: xpu_text_printf(out, " %s.%d", inst->callee->name, inst->callee->body.first->id); break;
  case IR_TEAM_LOOP:
    xpu_text_printf(out, " %s.%d", inst->loop->body->name, inst->loop->body->body.first->id);
    break;
  case IR_EXTERN: xpu_text_printf(out, " %s", inst->external->name); break;
  case IR_JUMP: xpu_text_printf(out, " L%d", inst->target->id); break;
  case IR_BLOCK:
  case IR_LOOP:
    xpu_text_printf(out, " L%d", inst->id);
    print_list(out, inst->phis, true);
    break;
  default: break;
  }
}

static void print_remark(xpu_text *out, const ir_inst *inst) {
  if (inst->name) xpu_text_printf(out, "  -- %s", inst->name);
  if (!inst->site || !inst->site->id || !ir_is(inst, IR_EFFECT)) return;
  xpu_text_printf(out, "  -- line %d: ", inst->site->line);
  for (int k = 0; k <= inst->site->value_count; k++)
    xpu_text_printf(out, "%s%s", k ? "{}" : "", inst->site->text[k]);
}

static void print_region(xpu_text *out, ir_region region, int indent) {
  XPU_EACH_INST (inst, region) {
    xpu_text_printf(out, "%*s", indent, "");
    if (inst->type != IR_VOID || ir_calls(inst))
      xpu_text_printf(out, "%%%d:%s = ", inst->id, type_names[inst->type]);
    xpu_text_printf(out, "%s", ir_ops[inst->op].name);
    print_subject(out, inst);
    if (inst->args.count) print_list(out, inst->args, false);
    print_remark(out, inst);
    xpu_text_printf(out, "\n");
    print_region(out, inst->body, indent + 2);
  }
}

const char *ir_print(const ir_kernel *kernel) {
  xpu_text out = {.arena = kernel->arena};
  xpu_text_printf(&out, "kernel %s\n", kernel->name);
  for (int k = 0; k < kernel->arrays.count; k++) {
    const ir_array *array = &kernel->arrays.at[k];
    xpu_text_printf(&out, "array %s#%d: %s, rank %d, at %" PRId64 "%s%s%s%s\n", array->name, k,
                    array->element->name, array->rank, array->offset, array->contiguous ? ", contiguous" : "",
                    array->written ? ", written" : "", array->exclusive ? ", exclusive" : "",
                    array->privatised ? ", privatised" : "");
  }
  for (int k = 0; k < kernel->locals.count; k++)
    xpu_text_printf(&out, "local #%d: %s[%d]\n", k, type_names[kernel->locals.at[k].type],
                    kernel->locals.at[k].length);
  if (kernel->loop.identity.count) {
    xpu_text_printf(&out, "identity");
    print_list(&out, kernel->loop.identity, false);
    xpu_text_printf(&out, "\n");
  }
  IR_EACH_FUNCTION (function, kernel) {
    xpu_text_printf(&out, "function %s.%d", function->name ? function->name : "",
                    function->body.first ? function->body.first->id : 0);
    print_list(&out, function->arguments, true);
    for (int k = 0; k < function->results.count; k++)
      xpu_text_printf(&out, "%s %s", k ? "," : " ->", type_names[function->results.at[k]]);
    xpu_text_printf(&out, "\n");
    print_region(&out, function->body, 2);
  }
  return out.data;
}
