/* Makes float arithmetic single, for `precision = "f32"`.
 *
 * Whatever an integer or a loop's count is computed from stays double, so the option moves no index and fails
 * no conversion. Combining the results of a reduction stays double too, as does what a team hands to its
 * loops. Values that enter the kernel or come from an integer keep their type, and each use converts what it
 * needs; the next simplification shares the conversions and takes them out of loops. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

typedef struct lowerer {
  ir_kernel *kernel;
  ir_flow flow;
  ir_table wide; /* the values that stay double */
  ir_list pending;
  bool *wide_locals;
} lowerer;

static bool is_wide(lowerer *l, const ir_inst *inst) { return *(bool *)ir_record(&l->wide, inst); }

/* ---- Finding what stays double ---- */

static void widen(lowerer *l, ir_inst *value) {
  if (!ir_is_float(value->type) || ir_is(value, IR_FLOATING) || is_wide(l, value)) return;
  *(bool *)ir_record(&l->wide, value) = true;
  XPU_PUSH(l->flow.arena, l->pending, value);
}

static void widen_all(lowerer *l, ir_list values) {
  for (int k = 0; k < values.count; k++) widen(l, values.at[k]);
}

static bool is_fixed_during(lowerer *l, const ir_inst *value, const ir_inst *loop) {
  return ir_depth(ir_place_of(&l->flow, value)->scope) <= ir_place_of(&l->flow, loop)->scope->depth;
}

static bool is_step_of(lowerer *l, const ir_inst *next, const ir_inst *phi) {
  return (next->op == IR_ADD || next->op == IR_SUB) && next->args.at[0] == phi &&
         is_fixed_during(l, next->args.at[1], phi->target);
}

/* Whether `value` goes towards a fixed `limit` in equal steps, as the counter of a `for` over floats does. */
static bool counts_to(lowerer *l, const ir_inst *value, const ir_inst *limit) {
  const ir_inst *phi = value->op == IR_ADD || value->op == IR_SUB ? value->args.at[0] : value;
  if (phi->op != IR_PHI || phi->target->op != IR_LOOP || !is_fixed_during(l, limit, phi->target))
    return false;
  ir_list entries = ir_place_of(&l->flow, phi->target)->entries;
  const ir_inst *next = entries.at[entries.count - 1]->args.at[phi->integer];
  return (value == phi || value == next) && is_step_of(l, next, phi);
}

static void widen_if_counting(void *context, ir_inst *inst) {
  lowerer *l = context;
  ir_inst *const *args = inst->args.at;
  bool orders = inst->op == IR_LT || inst->op == IR_LE;
  if (inst->op == IR_TO_INT || inst->op == IR_TEAM_LOOP ||
      (orders && (counts_to(l, args[0], args[1]) || counts_to(l, args[1], args[0]))))
    widen_all(l, inst->args);
}

static void widen_sources(lowerer *l, const ir_inst *value) {
  if (ir_is(value, IR_PURE)) widen_all(l, value->args);
  if (value->op == IR_LOCAL_LOAD) {
    if (l->wide_locals[value->integer]) return;
    l->wide_locals[value->integer] = true;
  }
  ir_sources sources = ir_sources_of(&l->flow, value);
  for (int k = 0; k < sources.senders.count; k++) widen(l, sources.senders.at[k]->args.at[sources.position]);
  /* A helper's result is double for all its callers if it is for one. */
  if (value->op == IR_RESULT && sources.senders.count)
    value->args.at[0]->callee->results.at[value->integer] = IR_F64;
}

static void find_wide(lowerer *l) {
  ir_kernel *kernel = l->kernel;
  for (int k = 0; k < kernel->helpers.count; k++) {
    ir_function *helper = kernel->helpers.at[k];
    for (int r = 0; r < helper->results.count; r++)
      if (helper->results.at[r] == IR_F64) helper->results.at[r] = IR_F32;
  }
  IR_EACH_FUNCTION (function, kernel) {
    ir_walk(function->body, widen_if_counting, l);
    const ir_loop *loop = ir_loop_of(kernel, function);
    if (loop) widen_all(l, function->arguments);
    if (!loop || function == loop->body) continue;
    ir_list returns = ir_links_of(&l->flow, function)->returns;
    for (int k = 0; k < returns.count; k++) widen_all(l, returns.at[k]->args);
  }
  while (l->pending.count) widen_sources(l, l->pending.at[--l->pending.count]);
  for (int k = 0; k < kernel->locals.count; k++)
    if (kernel->locals.at[k].type == IR_F64 && !l->wide_locals[k]) kernel->locals.at[k].type = IR_F32;
}

/* ---- Retyping ---- */

static bool is_from_integer(const ir_inst *value) {
  return value->op == IR_TO_FLOAT && value->args.at[0]->type == IR_INT;
}

static ir_type lowered_type(lowerer *l, const ir_inst *inst) {
  if (inst->type != IR_F64) return inst->type;
  switch (inst->op) {
  case IR_LOAD: return inst->access->kind == XPU_F32 ? IR_F32 : IR_F64;
  case IR_LOCAL_LOAD: return l->kernel->locals.at[inst->integer].type;
  case IR_RESULT:
    return inst->args.at[0]->op == IR_CALL ? inst->args.at[0]->callee->results.at[inst->integer] : IR_F64;
  case IR_FLOOR:
  case IR_CEIL: return inst->args.at[0]->type; /* exact, and how a float is checked to be whole */
  case IR_TO_FLOAT:
  case IR_BLOCK_LOAD:
  case IR_ATOMIC: return IR_F64;
  default: return is_wide(l, inst) ? IR_F64 : IR_F32;
  }
}

static void retype_all(lowerer *l, ir_list values) {
  for (int k = 0; k < values.count; k++) values.at[k]->type = lowered_type(l, values.at[k]);
}

/* A comparison is single if it judges single arithmetic, unless the other side must be exact. */
static ir_type comparison_type(lowerer *l, const ir_inst *inst) {
  ir_type type = IR_F64;
  for (int k = 0; k < 2; k++) {
    const ir_inst *operand = inst->args.at[k];
    if (is_wide(l, operand) || is_from_integer(operand)) return IR_F64;
    if (operand->type == IR_F32) type = IR_F32;
  }
  return type;
}

/* The type that a float operand must have. */
static ir_type wanted_type(lowerer *l, const ir_function *function, const ir_inst *inst, int position) {
  switch (inst->op) {
  case IR_EQ:
  case IR_LT:
  case IR_LE: return comparison_type(l, inst);
  case IR_STORE: return inst->access->kind == XPU_F32 ? IR_F32 : IR_F64;
  case IR_LOCAL_STORE: return l->kernel->locals.at[inst->integer].type;
  case IR_LOOP: return inst->phis.at[position]->type;
  case IR_JUMP: return inst->target->phis.at[position]->type;
  case IR_CALL: return inst->callee->arguments.at[position]->type;
  case IR_RETURN: return function->results.at[position];
  default: return ir_is(inst, IR_PURE) && inst->type == IR_F32 ? IR_F32 : IR_F64;
  }
}

static ir_inst *convert(ir_builder *b, ir_inst *value, ir_type type) {
  if (value->op == IR_UNDEF) return ir_floating(b->kernel, IR_UNDEF, type, 0, 0);
  if (value->type == type) return value;
  return ir_pure(b, IR_TO_FLOAT, type, 0, 1, is_from_integer(value) ? value->args.at : &value);
}

/* Whether `inst` makes a fraction below 1 from 53 bits, as a random number is made. */
static bool is_fraction(const ir_inst *inst) {
  ir_inst *const *args = inst->args.at;
  return inst->op == IR_MUL && is_from_integer(args[0]) && args[1]->op == IR_CONST &&
         args[1]->number == 0x1p-53 && ir_bounds_of(args[0]->args.at[0]).greatest < INT64_C(1) << 53;
}

static void convert_operands(lowerer *l, const ir_function *function, ir_builder *b, ir_inst *inst) {
  ir_inst **args = inst->args.at;
  bool fraction = inst->type == IR_F32 && is_fraction(inst);
  ir_type compared = IR_VOID;
  for (int k = 0; k < inst->args.count; k++) {
    if (!ir_is_float(args[k]->type)) continue;
    /* Both sides of a comparison get the type that they asked for before either was converted. */
    ir_type type = compared ? compared : wanted_type(l, function, inst, k);
    if (inst->type == IR_BOOL) compared = type;
    args[k] = convert(b, args[k], type);
  }
  /* The nearest single could be 1, and programs count on 1 - math.random() not being 0. */
  if (fraction) args[0] = ir_binary(b, IR_MIN, args[0], ir_float(l->kernel, IR_F32, 0x1.fffffep52));
}

static void lower_region(lowerer *l, const ir_function *function, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    inst->type = lowered_type(l, inst);
    retype_all(l, inst->phis);
    convert_operands(l, function, &(ir_builder){l->kernel, &out, inst->site}, inst);
    if (inst->body.first) lower_region(l, function, &inst->body);
    ir_append(&out, inst);
  }
  *region = out;
}

void ir_lower_precision(ir_kernel *kernel) {
  if (!kernel->options.single_precision) return;
  lowerer l = {.kernel = kernel,
               .flow = ir_study(kernel, kernel->arena),
               .wide = IR_TABLE(kernel->arena, bool),
               .wide_locals = XPU_NEW(kernel->arena, bool, kernel->locals.count)};
  find_wide(&l);
  IR_EACH_FUNCTION (function, kernel) {
    retype_all(&l, function->arguments);
    lower_region(&l, function, &function->body);
  }
}
