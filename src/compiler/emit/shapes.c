/* Finds which values are uniform, linear or varying across the lanes, and where lanes wait for each other.
 *
 * An IF on a varying condition diverges: the other lanes wait for its body. A BLOCK or LOOP diverges when a
 * jump to it leaves a divergent construct, since lanes then arrive at different times. Every other jump is a
 * plain goto. The analysis starts from knowing nothing and repeats until nothing changes. */
#include "compiler/emit/emitter.h"

#include <stddef.h>

typedef struct analysis {
  emitter *e;
  bool changed;
} analysis;

static const emit_shape uniform = {.spread = EMIT_UNIFORM}, varying = {.spread = EMIT_VARYING};

static emit_shape linear(uint64_t stride, const ir_inst *factor) {
  return stride ? (emit_shape){EMIT_LINEAR, (int64_t)stride, factor} : uniform;
}

static bool same(emit_shape a, emit_shape b) {
  return a.spread == b.spread && a.stride == b.stride && a.factor == b.factor;
}

static emit_shape index_shape(emitter *e, int axis) {
  if (e->plan->flat) return varying;
  if (axis < e->plan->loop->rank - 1) return uniform;
  if (e->plan->loop->unit_step[axis]) return linear(1, NULL);
  if (e->plan->call) {
    const ir_inst *step = e->plan->call->args.at[3 * axis + 1];
    return step->op == IR_CONST ? linear((uint64_t)step->integer, NULL) : varying;
  }
  return linear(1, emit_last_axis(e, offsetof(xpu_axis, step)));
}

static emit_shape known(emitter *e, const ir_inst *inst) {
  if (inst->op == IR_INDEX) return index_shape(e, (int)inst->integer);
  if (inst->op == IR_ITERATION) return linear(1, NULL);
  return ir_is(inst, IR_FLOATING) ? uniform : emit_facts_of(e, inst)->shape;
}

emit_shape emit_shape_of(emitter *e, const ir_inst *inst) {
  if (!e->in_lanes) return uniform;
  emit_shape shape = known(e, inst);
  return shape.spread == EMIT_UNKNOWN ? uniform : shape;
}

static void raise_to(analysis *a, const ir_inst *inst, emit_shape shape) {
  emit_shape *old = &emit_facts_of(a->e, inst)->shape;
  if (shape.spread == EMIT_UNKNOWN || old->spread == EMIT_VARYING || same(*old, shape)) return;
  *old = old->spread == EMIT_UNKNOWN ? shape : varying;
  a->changed = true;
}

static void set(analysis *a, bool *flag) {
  a->changed |= !*flag;
  *flag = true;
}

static emit_shape sum(emit_shape x, emit_shape y, uint64_t sign) {
  if (x.stride && y.stride && x.factor != y.factor) return varying;
  return linear((uint64_t)x.stride + sign * (uint64_t)y.stride, x.stride ? x.factor : y.factor);
}

static emit_shape product(emit_shape x, const ir_inst *by) {
  if (by->op == IR_CONST) return linear((uint64_t)x.stride * (uint64_t)by->integer, x.factor);
  return by->op == IR_PARAM && !x.factor ? linear((uint64_t)x.stride, by) : varying;
}

/* For an operation with a linear operand and no varying one. */
static emit_shape linear_result(emitter *e, const ir_inst *inst) {
  ir_inst *const *args = inst->args.at;
  emit_shape x = known(e, args[0]);
  switch (inst->op) {
  case IR_ADD: return sum(x, known(e, args[1]), 1);
  case IR_SUB: return sum(x, known(e, args[1]), UINT64_MAX);
  case IR_EQ:
  case IR_LE:
    return (inst->op == IR_EQ || emit_reaches_limit(inst)) && same(x, known(e, args[1])) ? uniform : varying;
  case IR_NEG: return sum(uniform, x, UINT64_MAX);
  case IR_MUL:
  case IR_MUL32: return x.stride ? product(x, args[1]) : product(known(e, args[1]), args[0]);
  case IR_SHL:
    return args[1]->op == IR_CONST ? linear((uint64_t)x.stride << (args[1]->integer & 63), x.factor)
                                   : varying;
  default: return varying;
  }
}

static emit_shape of_operands(emitter *e, const ir_inst *inst) {
  emit_spread widest = EMIT_UNIFORM;
  for (int k = 0; k < inst->args.count; k++) {
    emit_shape shape = known(e, inst->args.at[k]);
    if (shape.spread == EMIT_UNKNOWN) return shape;
    if (shape.spread > widest) widest = shape.spread;
  }
  if (widest != EMIT_LINEAR) return (emit_shape){.spread = widest};
  emit_shape shape = linear_result(e, inst);
  return shape.spread == EMIT_VARYING && e->interior ? emit_assumed_shape(e, inst) : shape;
}

static void send(analysis *a, ir_list values, ir_list receivers) {
  for (int k = 0; k < values.count; k++) raise_to(a, receivers.at[k], known(a->e, values.at[k]));
}

static void visit_jump(analysis *a, const ir_inst *jump) {
  emitter *e = a->e;
  const ir_inst *target = jump->target;
  emit_facts *construct = emit_facts_of(e, target);
  for (const ir_inst *at = emit_facts_of(e, jump)->parent; at != target && !construct->divergent;
       at = emit_facts_of(e, at)->parent)
    if (emit_facts_of(e, at)->divergent) set(a, &construct->divergent);
  send(a, jump->args, target->phis);
  for (int k = 0; construct->divergent && k < jump->args.count; k++) {
    /* Lanes that all bring one instruction, which ran once meanwhile, keep its shape. */
    const ir_inst *value = jump->args.at[k], *loop = emit_facts_of(e, value)->loop;
    if (value == construct->jumps.at[0]->args.at[k] && !(loop && emit_contains(e, target, loop))) continue;
    emit_facts_of(e, target->phis.at[k])->blended = true;
    raise_to(a, target->phis.at[k], varying);
  }
}

/* One copy of a local array serves all lanes while they all store the same things at the same time. */
static void visit_local_store(analysis *a, const ir_inst *store) {
  bool differs = of_operands(a->e, store).spread > EMIT_UNIFORM;
  for (const emit_facts *at = emit_facts_of(a->e, store); at->parent && !differs;) {
    at = emit_facts_of(a->e, at->parent);
    differs = at->divergent && !at->is_function;
  }
  if (differs) set(a, &a->e->locals[store->integer].varying);
}

/* A batch mixes lanes from different steps, and hands the loop's phis back to it. It has a column for each
 * result, even one that the loop never sets. */
static void visit_batched_call(analysis *a, const ir_pausable *batched) {
  ir_list arguments = batched->call->callee->arguments;
  for (int k = 0; k < arguments.count; k++)
    if (known(a->e, k < batched->states ? batched->loop->phis.at[k] : arguments.at[k]).spread > EMIT_UNIFORM)
      raise_to(a, arguments.at[k], varying);
  ir_list results = batched->call->callee->body.last->args;
  for (int k = 0; k < results.count; k++) raise_to(a, results.at[k], varying);
}

static emit_shape result_shape(emitter *e, const ir_inst *result) {
  const ir_inst *call = result->args.at[0];
  if (call->op != IR_CALL) return varying;
  const ir_inst *end = call->callee->body.last;
  return end->op == IR_RETURN ? known(e, end->args.at[result->integer]) : uniform;
}

static void visit(void *context, ir_inst *inst) {
  analysis *a = context;
  emitter *e = a->e;
  switch (inst->op) {
  case IR_IF:
    if (known(e, inst->args.at[0]).spread == EMIT_VARYING) set(a, &emit_facts_of(e, inst)->divergent);
    break;
  case IR_LOOP: send(a, inst->args, inst->phis); break;
  case IR_JUMP: visit_jump(a, inst); break;
  case IR_CALL:
    send(a, inst->args, inst->callee->arguments);
    if (inst == e->plan->batched.call) visit_batched_call(a, &e->plan->batched);
    break;
  case IR_RESULT: raise_to(a, inst, result_shape(e, inst)); break;
  case IR_INDUCTION: raise_to(a, inst, known(e, inst->args.at[0])); break;
  case IR_GREATEST: raise_to(a, inst, uniform); break;
  case IR_ATOMIC: raise_to(a, inst, varying); break;
  case IR_LOCAL_STORE: visit_local_store(a, inst); break;
  case IR_LOCAL_LOAD:
    raise_to(a, inst, e->locals[inst->integer].varying ? varying : of_operands(e, inst));
    break;
  default:
    if (ir_is(inst, IR_PURE | IR_READS)) raise_to(a, inst, of_operands(e, inst));
  }
}

static void forget_values(emitter *e, ir_list values) {
  for (int k = 0; k < values.count; k++) {
    emit_facts *facts = emit_facts_of(e, values.at[k]);
    facts->shape = (emit_shape){0};
    facts->divergent = facts->blended = false;
    facts->together = (ir_list){0};
  }
}

static void forget(void *context, ir_inst *inst) {
  forget_values(context, (ir_list){&inst, 1, 1});
  forget_values(context, inst->phis);
}

static void forget_function(emitter *e, const ir_function *function) {
  forget_values(e, function->arguments);
  ir_walk(function->body, forget, e);
}

void emit_find_shapes(emitter *e) {
  const emit_plan *plan = e->plan;
  const ir_loop *loop = plan->loop;
  const ir_function *roots[] = {loop->body, loop->store, emit_combines_lanes(loop) ? loop->combine : NULL};
  const int partial_results[] = {0, loop->identity.count, 2 * loop->identity.count};
  analysis a = {e, true};
  for (int k = 0; k < e->kernel->locals.count; k++) e->locals[k].varying = false;
  for (int k = 0; k < plan->helpers.count; k++) forget_function(e, plan->helpers.at[k]);
  for (int r = 0; r < XPU_COUNT(roots); r++) {
    if (!roots[r]) continue;
    forget_function(e, roots[r]);
    for (int k = 0; k < roots[r]->arguments.count; k++)
      raise_to(&a, roots[r]->arguments.at[k], k < partial_results[r] ? varying : uniform);
  }
  /* Arguments flow from callers and results from callees, so the helpers are visited in both orders. */
  while (a.changed) {
    a.changed = false;
    for (int k = 0; k < plan->helpers.count; k++) ir_walk(plan->helpers.at[k]->body, visit, &a);
    for (int r = 0; r < XPU_COUNT(roots); r++)
      if (roots[r]) ir_walk(roots[r]->body, visit, &a);
    for (int k = plan->helpers.count; k-- > 0;) ir_walk(plan->helpers.at[k]->body, visit, &a);
  }
}

int64_t emit_fixed_stride(const emitter *e, const ir_access *access, int k) {
  const ir_array *array = &e->kernel->arrays.at[access->array];
  if (k >= array->rank) return access->fixed[k - array->rank].stride;
  if (array->shared) return array->shared[k].stride;
  return k == array->rank - 1 && array->contiguous ? (int64_t)array->element->size : 0;
}

emit_pattern emit_pattern_of(emitter *e, const ir_inst *inst) {
  bool moves = false, fixed = true;
  uint64_t bytes = 0;
  for (int k = 0, count = ir_index_count(inst); k < count; k++) {
    emit_shape shape = emit_shape_of(e, inst->args.at[k]);
    if (shape.spread == EMIT_VARYING) return EMIT_SCATTERED;
    if (shape.spread == EMIT_UNIFORM) continue;
    int64_t stride = emit_fixed_stride(e, inst->access, k);
    moves = true;
    fixed &= stride && !shape.factor;
    bytes += (uint64_t)stride * (uint64_t)shape.stride;
  }
  if (!moves) return EMIT_ONE_PLACE;
  return fixed && bytes == xpu_scalars[inst->access->kind].size ? EMIT_CONTIGUOUS : EMIT_STRIDED;
}

enum { INDEX_DEPTH = 6 };

/* Whether a bitwise operation may well leave the low bits of its other operand alone. */
static bool keeps_runs(emitter *e, const ir_inst *inst, const ir_inst *bits) {
  if (bits->op != IR_CONST) return emit_spread_of(e, bits) == EMIT_UNIFORM;
  return (inst->op == IR_AND ? ~bits->integer : bits->integer) % EMIT_SHORTEST_PERIOD == 0;
}

/* Whether an integer is a loop's index but for a shift, a clamp or a wrap, as at the edges of a grid, or for
 * some bits, as in a butterfly. */
static bool follows_index(emitter *e, const ir_inst *inst, int depth) {
  if (inst->op == IR_INDEX) return true;
  if (depth == 0) return false;
  ir_list sources = inst->args;
  switch (inst->op) {
  case IR_PHI:
    sources = inst->target->op == IR_BLOCK ? emit_facts_of(e, inst->target)->jumps : (ir_list){0};
    for (int k = 0; k < sources.count && k < 4; k++)
      if (follows_index(e, sources.at[k]->args.at[inst->integer], depth / 2)) return true;
    return false;
  case IR_MOD:
    return (sources.at[1]->op != IR_CONST || sources.at[1]->integer >= EMIT_SHORTEST_PERIOD) &&
           follows_index(e, sources.at[0], depth - 1);
  case IR_AND:
  case IR_OR:
  case IR_XOR:
    for (int k = 0; k < 2; k++)
      if (keeps_runs(e, inst, sources.at[k]) && follows_index(e, sources.at[1 - k], depth - 1)) return true;
    return false;
  case IR_SELECT:
    return follows_index(e, sources.at[1], depth - 1) || follows_index(e, sources.at[2], depth - 1);
  case IR_ADD:
  case IR_SUB:
  case IR_MIN:
  case IR_MAX:
    return follows_index(e, sources.at[0], depth - 1) || follows_index(e, sources.at[1], depth - 1);
  default: return false;
  }
}

bool emit_wraps_index(emitter *e, const ir_inst *inst) {
  /* A quotient beside the remainder shows a flat index that is being split. */
  return inst->op == IR_MOD && inst->type == IR_INT && inst->args.at[1]->op != IR_CONST &&
         !emit_facts_of(e, inst->args.at[1])->loop && !emit_facts_of(e, inst->args.at[0])->is_divided &&
         follows_index(e, inst, INDEX_DEPTH);
}

bool emit_is_nearly_contiguous(emitter *e, const ir_inst *inst) {
  int last = ir_index_count(inst) - 1;
  if (last < 0 || (inst->op != IR_LOAD && inst->op != IR_STORE)) return false;
  const ir_inst *index = inst->args.at[last];
  return emit_fixed_stride(e, inst->access, last) == (int64_t)xpu_scalars[inst->access->kind].size &&
         emit_spread_of(e, index) == EMIT_VARYING && follows_index(e, index, INDEX_DEPTH);
}
