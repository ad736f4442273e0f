/* Works in single precision where that changes no bit of a result.
 *
 * A double has over twice the digits of a single. So a sum, difference, product, quotient or square root of
 * singles that is rounded to a double and then to a single comes out as if it was rounded once. This looks
 * for such an operation under each rounding to a single, and gives it and its operands twins that are single.
 * A comparison of a single with a number that the launch gives is done likewise. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

#include <float.h>

enum { DEPTH = 6 }; /* of operations that are looked through */

typedef struct facts {
  bool wanted, takes_twins, has_threshold;
  ir_inst *twin;
} facts;

typedef struct narrower {
  ir_kernel *kernel;
  ir_table facts;
  bool changed, stores_booleans;
} narrower;

static facts *facts_of(narrower *n, const ir_inst *inst) { return ir_record(&n->facts, inst); }

static bool is_whole_single(const ir_inst *integer) {
  ir_bounds bounds = ir_bounds_of(integer);
  return bounds.least >= -(1 << FLT_MANT_DIG) && bounds.greatest <= 1 << FLT_MANT_DIG;
}

/* Whether its twin would be this very double or, if it is `rounded` afterwards, the single nearest to it. */
static bool can_narrow(const ir_inst *value, bool rounded, int depth) {
  if (value->type != IR_F64 || depth == 0) return false;
  ir_inst *const *args = value->args.at;
  switch (value->op) {
  case IR_CONST: return rounded || (double)(float)value->number == value->number;
  case IR_LOAD: return value->access->kind == XPU_F32;
  case IR_ROUND_F32: return true;
  case IR_TO_FLOAT: return args[0]->type == IR_INT && is_whole_single(args[0]);
  case IR_SELECT: return can_narrow(args[1], rounded, depth - 1) && can_narrow(args[2], rounded, depth - 1);
  case IR_NEG:
  case IR_ABS: return can_narrow(args[0], rounded, depth - 1);
  case IR_ADD:
  case IR_SUB:
  case IR_MUL:
  case IR_DIV:
  case IR_SQRT:
    if (!rounded) return false; /* fall through */
  case IR_MIN:
  case IR_MAX:
  case IR_FLOOR:
  case IR_CEIL:
    return can_narrow(args[0], false, depth - 1) && can_narrow(args[value->args.count - 1], false, depth - 1);
  default: return false;
  }
}

static void want(narrower *n, const ir_inst *value) {
  if (value->type != IR_F64 || facts_of(n, value)->wanted) return;
  facts_of(n, value)->wanted = n->changed = true;
  if (value->op == IR_ROUND_F32) return;
  for (int k = 0; k < value->args.count; k++) want(n, value->args.at[k]);
}

static void find_roundings(void *context, ir_inst *inst) {
  ((narrower *)context)->stores_booleans |= inst->op == IR_STORE && inst->access->kind == XPU_BOOL;
  if (inst->op != IR_ROUND_F32 && (inst->op != IR_STORE || inst->access->kind != XPU_F32)) return;
  const ir_inst *operand = inst->args.at[inst->args.count - 1];
  if (!ir_is(operand, IR_PURE) || !can_narrow(operand, true, DEPTH)) return;
  facts_of(context, inst)->takes_twins = true;
  want(context, operand);
}

static bool is_threshold(const ir_inst *value) { return value->op == IR_CONST || value->op == IR_PARAM; }

/* Once some values are singles, those that are compared need not be widened either. Nor need those that give
 * an array of booleans, which may then be packed. */
static void find_comparisons(void *context, ir_inst *inst) {
  ir_inst *const *args = inst->args.at;
  if ((inst->op != IR_EQ && inst->op != IR_LT && inst->op != IR_LE) || args[0]->type != IR_F64) return;
  const bool narrows[] = {can_narrow(args[0], false, DEPTH), can_narrow(args[1], false, DEPTH)};
  if (narrows[0] && narrows[1])
    facts_of(context, inst)->takes_twins = true;
  else if (is_threshold(args[0]) != is_threshold(args[1]) && narrows[is_threshold(args[0])])
    facts_of(context, inst)->has_threshold = true;
  else
    return;
  for (int k = 0; k < 2; k++)
    if (narrows[k]) want(context, args[k]);
}

/* No single lies between a threshold and the one nearest to it. So others compare with both alike, and that
 * one is compared in double precision, once for all iterations. */
static void round_threshold(narrower *n, ir_builder *b, ir_inst *comparison) {
  ir_inst **args = comparison->args.at, *singles[2], *doubles[2];
  const int own = is_threshold(args[1]);
  singles[own] = ir_pure(b, IR_TO_FLOAT, IR_F32, 0, 1, &args[own]);
  singles[!own] = facts_of(n, args[!own])->twin;
  doubles[own] = args[own];
  doubles[!own] = ir_unary(b, IR_TO_FLOAT, singles[own]);
  args[0] = comparison->op == IR_EQ ? ir_bool(n->kernel, false) : ir_binary(b, IR_LT, singles[0], singles[1]);
  args[1] = ir_binary(b, IR_AND, ir_binary(b, IR_EQ, singles[0], singles[1]),
                      ir_binary(b, comparison->op, doubles[0], doubles[1]));
  comparison->op = IR_OR;
}

static void take_twins(narrower *n, ir_inst *inst) {
  for (ir_inst **operand = inst->args.at; operand < inst->args.at + inst->args.count; operand++)
    if ((*operand)->type == IR_F64)
      *operand = (*operand)->op == IR_CONST ? ir_float(n->kernel, IR_F32, (*operand)->number)
                                            : facts_of(n, *operand)->twin;
}

/* A load becomes a conversion of its twin, so that memory is read once. */
static ir_inst *make_twin(narrower *n, ir_builder *b, ir_inst *inst) {
  if (inst->op == IR_ROUND_F32 || inst->op == IR_TO_FLOAT)
    return ir_pure(b, IR_TO_FLOAT, IR_F32, 0, 1, inst->args.at);
  ir_inst *twin = ir_emit(b, inst->op, IR_F32, inst->args.count, inst->args.at);
  twin->name = inst->name;
  take_twins(n, twin);
  if (inst->op == IR_LOAD) {
    twin->access = inst->access;
    inst->op = IR_TO_FLOAT;
    inst->access = NULL;
    inst->args = (ir_list){XPU_COPY(n->kernel->arena, &twin, 1), 1, 1};
  }
  return twin;
}

static void narrow_region(narrower *n, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    ir_builder b = {n->kernel, &out, inst->site};
    if (facts_of(n, inst)->takes_twins) {
      take_twins(n, inst);
      if (inst->op == IR_ROUND_F32) inst->op = IR_TO_FLOAT;
    }
    if (facts_of(n, inst)->has_threshold) round_threshold(n, &b, inst);
    if (facts_of(n, inst)->wanted) facts_of(n, inst)->twin = make_twin(n, &b, inst);
    narrow_region(n, &inst->body);
    ir_append(&out, inst);
  }
  *region = out;
}

bool ir_narrow(ir_kernel *kernel) {
  /* The other modes could fuse two single operations across the rounding between them. */
  if (kernel->options.math != XPU_MATH_EXACT) return false;
  narrower n = {.kernel = kernel, .facts = IR_TABLE(kernel->arena, facts)};
  IR_EACH_FUNCTION (function, kernel) ir_walk(function->body, find_roundings, &n);
  if (!n.changed && !n.stores_booleans) return false;
  IR_EACH_FUNCTION (function, kernel) ir_walk(function->body, find_comparisons, &n);
  if (!n.changed) return false;
  IR_EACH_FUNCTION (function, kernel) narrow_region(&n, &function->body);
  return true;
}
