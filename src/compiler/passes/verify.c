/* Checks a kernel against the rules of ir.h, and names the first instruction that breaks one. */
#include "compiler/passes.h"

#include "compiler/passes/flow.h"

typedef struct status {
  bool defined;
  bool open; /* a construct whose body is being checked */
} status;

typedef struct verifier {
  const ir_kernel *kernel;
  const ir_function *function;
  ir_flow flow;
  ir_table statuses;
} verifier;

static status *status_of(verifier *v, const ir_inst *inst) { return ir_record(&v->statuses, inst); }

static bool all_of_type(const ir_inst *inst, int from, int to, ir_type type) {
  for (int k = from; k < to; k++)
    if (inst->args.at[k]->type != type) return false;
  return true;
}

static bool same_types(ir_list values, ir_list receivers) {
  if (values.count != receivers.count) return false;
  for (int k = 0; k < values.count; k++)
    if (values.at[k]->type != receivers.at[k]->type) return false;
  return true;
}

static bool suits_kind(ir_type type, xpu_kind kind) {
  return type == ir_type_of(kind) || (type == IR_F32 && kind == XPU_F32);
}

static bool pure_types_agree(const ir_inst *inst) {
  ir_type type = inst->type, first = inst->args.at[0]->type;
  int count = inst->args.count;
  bool uniform = all_of_type(inst, 0, count, type);
  switch (inst->op) {
  case IR_EQ: return type == IR_BOOL && all_of_type(inst, 0, count, first);
  case IR_LT:
  case IR_LE: return type == IR_BOOL && first != IR_BOOL && all_of_type(inst, 0, count, first);
  case IR_SELECT: return first == IR_BOOL && all_of_type(inst, 1, count, type);
  case IR_TO_FLOAT: return ir_is_float(type) && first != IR_BOOL;
  case IR_TO_INT: return type == IR_INT && ir_is_float(first);
  case IR_MATH: return uniform && ir_is_float(type) && count == ir_math_functions[inst->integer].operands;
  case IR_DIV:
  case IR_SQRT:
  case IR_FLOOR:
  case IR_CEIL:
  case IR_ROUND_F32: return uniform && ir_is_float(type);
  case IR_MUL32:
  case IR_IDIV:
  case IR_SHL:
  case IR_SHR: return uniform && type == IR_INT;
  case IR_AND:
  case IR_OR:
  case IR_XOR:
  case IR_NOT: return uniform && !ir_is_float(type);
  default: return uniform && type != IR_BOOL;
  }
}

static const char *check_access(const ir_kernel *kernel, const ir_inst *inst) {
  const ir_access *access = inst->access;
  if (!access || access->array < 0 || access->array >= kernel->arrays.count) return "names no array";
  const ir_array *array = &kernel->arrays.at[access->array];
  int indices = ir_index_count(inst), wanted = array->rank + access->fixed_count;
  if (inst->op == IR_ADDRESS ? indices > wanted : indices != wanted) return "has the wrong number of indices";
  if (!all_of_type(inst, 0, indices, IR_INT)) return "has an index that is no integer";
  if (ir_is(inst, IR_EFFECT) && !array->written) return "writes an array that is not marked as written";
  for (int k = indices; k < inst->args.count; k++)
    if (!suits_kind(inst->args.at[k]->type, access->kind)) return "writes a value of the wrong type";
  bool yields = inst->op == IR_LOAD || inst->op == IR_ATOMIC;
  return yields && !suits_kind(inst->type, access->kind) ? "yields the wrong type" : NULL;
}

static const char *check_local(const ir_kernel *kernel, const ir_inst *inst) {
  if (inst->integer < 0 || inst->integer >= kernel->locals.count) return "names no local array";
  const ir_inst *value = inst->op == IR_LOCAL_LOAD ? inst : inst->args.at[1];
  bool agree = inst->args.at[0]->type == IR_INT && value->type == kernel->locals.at[inst->integer].type;
  return agree ? NULL : "has the wrong types";
}

/* The operands from `first` on are what the site's message shows. */
static const char *check_message(const ir_kernel *kernel, const ir_inst *inst, int first) {
  const ir_site *site = inst->site;
  if (site->id < 1 || site->id > kernel->sites.count) return "has no message";
  if (site->value_count != inst->args.count - first) return "has other values than its message shows";
  if (site->value_count > (inst->op == IR_PRINT ? XPU_PRINT_VALUES : XPU_FAULT_VALUES))
    return "shows too many values";
  for (int k = 0; k < site->value_count; k++)
    if (site->types[k] != inst->args.at[first + k]->type) return "shows a value of the wrong type";
  return NULL;
}

static const char *check_call(const verifier *v, const ir_inst *inst) {
  for (int k = 0; k < v->kernel->helpers.count && v->kernel->helpers.at[k] != v->function; k++)
    if (v->kernel->helpers.at[k] == inst->callee)
      return same_types(inst->args, inst->callee->arguments) ? NULL : "does not match its helper";
  return "names no earlier helper";
}

static const char *check_result(const ir_inst *inst) {
  const ir_inst *call = inst->args.at[0];
  if (call->op != IR_CALL) return ir_calls(call) ? NULL : "is not of a call";
  bool matches =
      inst->integer < call->callee->results.count && call->callee->results.at[inst->integer] == inst->type;
  return matches ? NULL : "does not match its helper";
}

static const char *check_return(const ir_function *function, const ir_inst *inst) {
  if (inst->args.count != function->results.count) return "has the wrong number of results";
  for (int k = 0; k < inst->args.count; k++)
    if (inst->args.at[k]->type != function->results.at[k]) return "has a result of the wrong type";
  return NULL;
}

static bool iterates(const verifier *v) {
  const ir_loop *loop = ir_loop_of(v->kernel, v->function);
  return loop && (v->function == loop->body || v->function == loop->store);
}

static const char *check_team_loop(const verifier *v, const ir_inst *inst) {
  int limits = 3 * inst->loop->rank;
  if (v->function != v->kernel->loop.body) return "is not in the launch's body";
  ir_list taken = {inst->args.at + limits, inst->args.count - limits, 0};
  return all_of_type(inst, 0, limits, IR_INT) && same_types(taken, inst->loop->body->arguments)
             ? NULL
             : "does not match its loop";
}

static const char *check_operands(verifier *v, const ir_inst *inst) {
  int wanted = ir_ops[inst->op].operands;
  if (wanted >= 0 && inst->args.count != wanted) return "has the wrong number of operands";
  for (int k = 0; k < inst->args.count; k++) {
    const ir_inst *arg = inst->args.at[k];
    if (!arg) return "lacks an operand";
    if (arg->type == IR_VOID && inst->op != IR_RESULT && arg->op != IR_ADDRESS)
      return "uses what has no value";
    if ((arg->op == IR_INDEX || arg->op == IR_ITERATION) && !iterates(v))
      return "uses the iteration outside the body";
    if (ir_is(arg, IR_FLOATING)) continue;
    if (!status_of(v, arg)->defined ||
        !ir_dominates(ir_place_of(&v->flow, arg)->scope, ir_place_of(&v->flow, inst)->scope))
      return xpu_arena_format(v->kernel->arena, "is not dominated by %%%d", arg->id);
  }
  return NULL;
}

static const char *check_meaning(verifier *v, const ir_inst *inst) {
  ir_inst *const *args = inst->args.at;
  if (ir_is(inst, IR_PURE)) return inst->args.count && pure_types_agree(inst) ? NULL : "has the wrong types";
  switch (inst->op) {
  case IR_LOAD:
  case IR_STORE:
  case IR_ATOMIC:
  case IR_ACCUMULATE:
  case IR_ADDRESS: return check_access(v->kernel, inst);
  case IR_LOCAL_LOAD:
  case IR_LOCAL_STORE: return check_local(v->kernel, inst);
  case IR_BLOCK_LOAD:
    return args[0]->type == IR_INT && suits_kind(inst->type, inst->kind) ? NULL : "has the wrong types";
  case IR_INDUCTION:
    if (args[0]->op != IR_PHI || args[0]->target->op != IR_LOOP) return "is not of a loop's phi";
    return all_of_type(inst, 0, 4, inst->type) ? NULL : "has the wrong types";
  case IR_CHECK:
    return inst->args.count && args[0]->type == IR_BOOL ? check_message(v->kernel, inst, 1)
                                                        : "tests no boolean";
  case IR_CHECK_RANGE:
    return all_of_type(inst, 0, 3, IR_INT) ? check_message(v->kernel, inst, 0) : "tests no integers";
  case IR_PRINT:
  case IR_FAULT: return check_message(v->kernel, inst, 0);
  case IR_CALL: return check_call(v, inst);
  case IR_TEAM_LOOP: return check_team_loop(v, inst);
  case IR_RESULT: return check_result(inst);
  case IR_RETURN: return check_return(v->function, inst);
  case IR_IF: return args[0]->type == IR_BOOL ? NULL : "tests no boolean";
  case IR_LOOP: return same_types(inst->args, inst->phis) ? NULL : "does not match its phis";
  case IR_JUMP:
    if (!status_of(v, inst->target)->open) return "names no enclosing block or loop";
    return same_types(inst->args, inst->target->phis) ? NULL : "does not match its target's phis";
  case IR_BLOCK:
  case IR_EXTERN: return NULL;
  default: return "belongs in no region";
  }
}

static const char *check_position(verifier *v, const ir_inst *inst, ir_region region) {
  if (inst->id >= v->kernel->inst_count || status_of(v, inst)->defined) return "has no id of its own";
  if (!inst->site) return "has no site";
  if (!inst->next && region.last != inst) return "is not known as its region's last";
  bool ends = ir_is(inst, IR_ENDS) || (inst->op == IR_BLOCK && !ir_place_of(&v->flow, inst)->entries.count);
  if (ends == (inst->next != NULL))
    return ends ? "is followed by code that is never reached" : "ends a region";
  bool has_body = inst->op == IR_BLOCK || inst->op == IR_LOOP || inst->op == IR_IF;
  if (has_body != (inst->body.first != NULL)) return has_body ? "has no body" : "has a body";
  for (int k = 0; k < inst->phis.count; k++)
    if (inst->phis.at[k]->target != inst || inst->phis.at[k]->integer != k) return "has a misplaced phi";
  return NULL;
}

static const char *check_region(verifier *v, ir_region region) {
  XPU_EACH_INST (inst, region) {
    const char *problem = check_position(v, inst, region);
    if (!problem) problem = check_operands(v, inst);
    if (!problem) problem = check_meaning(v, inst);
    if (problem)
      return xpu_arena_format(v->kernel->arena, "%s %%%d %s", ir_ops[inst->op].name, inst->id, problem);
    *status_of(v, inst) = (status){.defined = true, .open = inst->op == IR_BLOCK || inst->op == IR_LOOP};
    for (int k = 0; k < inst->phis.count; k++) status_of(v, inst->phis.at[k])->defined = true;
    if ((problem = check_region(v, inst->body))) return problem;
    status_of(v, inst)->open = false;
  }
  return NULL;
}

const char *ir_verify(const ir_kernel *kernel) {
  IR_EACH_FUNCTION (function, kernel) {
    if (!function->body.first) return "a function has no body";
  }
  verifier v = {kernel, NULL, ir_study(kernel, kernel->arena), IR_TABLE(kernel->arena, status)};
  IR_EACH_FUNCTION (function, kernel) {
    v.function = function;
    for (int k = 0; k < function->arguments.count; k++) {
      if (function->arguments.at[k]->integer != k) return "a function has a misplaced argument";
      status_of(&v, function->arguments.at[k])->defined = true;
    }
    const char *problem = check_region(&v, function->body);
    if (problem) return problem;
  }
  return NULL;
}
