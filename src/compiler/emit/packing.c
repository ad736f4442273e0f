/* Decides whether a body gets a packed copy (packed.c), and of which type: the narrowest that holds every
 * varying value, by the bounds that follow from the arrays' types. Where no type is sure to, it is 32 bits,
 * in the hope that the values stay within those. */
#include "compiler/emit/packed.h"

typedef struct trial {
  emitter *e;
  bool hopes, combines, fits;
} trial;

bool emit_chooses_shift(const ir_inst *inst) {
  ir_inst *const *args = inst->args.at;
  return inst->op == IR_SELECT && emit_is_shift(args[1]) && args[2]->op == IR_SELECT &&
         emit_is_shift(args[2]->args.at[1]) && args[2]->args.at[1]->args.at[1]->op == IR_NEG;
}

bool emit_packs_operand(emitter *e, const ir_inst *inst, int k) {
  switch (inst->op) {
  case IR_CHECK: return k == 0;
  case IR_RETURN: return k == 0 || e->plan->adds_integers;
  case IR_IF: return emit_is_divergent(e, inst);
  case IR_CHECK_RANGE: return true;
  case IR_STORE: return k == inst->args.count - 1;
  case IR_JUMP: return emit_is_varying(e, inst->target->phis.at[k]);
  case IR_LOOP: return emit_is_varying(e, inst->phis.at[k]);
  default: return ir_is(inst, IR_PURE) && emit_is_varying(e, inst) && !(k == 2 && emit_chooses_shift(inst));
  }
}

bool emit_assumes_operand(emitter *e, const ir_inst *inst, int k) {
  const ir_inst *operand = inst->args.at[k];
  return emit_packs_operand(e, inst, k) && operand->type == IR_INT && !emit_is_varying(e, operand) &&
         operand->op != IR_CONST && operand->op != IR_UNDEF;
}

/* ---- Bounds ---- */

static ir_bounds type_bounds(const emitter *e) { return ir_bounds_of_kind(e->plan->packed_kind); }

static bool holds(ir_bounds outer, ir_bounds inner) {
  return outer.least <= inner.least && inner.greatest <= outer.greatest;
}

static ir_bounds clamped(ir_bounds bounds, ir_bounds to) {
  const ir_bounds least = {to.least, to.least}, greatest = {to.greatest, to.greatest};
  return ir_bounds_of_binary(IR_MIN, ir_bounds_of_binary(IR_MAX, bounds, least), greatest);
}

ir_bounds emit_packed_bounds(emitter *e, const ir_inst *operand) {
  if (operand->type != IR_INT || operand->op == IR_UNDEF) return (ir_bounds){0, 0};
  if (operand->op == IR_CONST) return ir_bounds_of(operand);
  if (!emit_is_varying(e, operand)) return e->plan->elements;
  if (operand->op == IR_PHI || operand->op == IR_ARGUMENT) return type_bounds(e);
  return emit_packed_value_of(e, operand)->bounds;
}

/* The copy gives up on a divisor below 1, a count beyond its bits, and a negative number that is shifted
 * right. */
static ir_bounds bounds_of_result(emitter *e, const ir_inst *inst) {
  if (inst->op == IR_LOAD) return ir_bounds_of(inst);
  ir_bounds x[3] = {{0}};
  for (int k = 0; k < inst->args.count; k++)
    if (emit_packs_operand(e, inst, k)) x[k] = emit_packed_bounds(e, inst->args.at[k]);
  if (emit_is_shift(inst)) x[1] = clamped(x[1], (ir_bounds){0, emit_packed_bits(e) - 1});
  if (emit_is_division(inst)) x[1] = clamped(x[1], (ir_bounds){1, INT64_MAX});
  switch (inst->op) {
  case IR_SELECT: return ir_either_bounds(x[1], x[2]);
  case IR_NEG: return ir_bounds_of_binary(IR_SUB, x[1], x[0]);
  case IR_ABS: return ir_either_bounds(x[0], ir_bounds_of_binary(IR_SUB, x[1], x[0]));
  case IR_NOT: return (ir_bounds){~x[0].greatest, ~x[0].least};
  case IR_SHR: return (ir_bounds){0, x[0].greatest < 0 ? 0 : x[0].greatest >> x[1].least};
  case IR_IDIV:
    return (ir_bounds){x[0].least < 0 ? ~(~x[0].least / x[1].least) : 0,
                       x[0].greatest < 0 ? 0 : x[0].greatest / x[1].least};
  case IR_AND:
  case IR_OR:
  case IR_XOR: {
    ir_bounds bounds = ir_bounds_of_binary(inst->op, x[0], x[1]);
    return holds(type_bounds(e), bounds) ? bounds : type_bounds(e);
  }
  default: return ir_bounds_of_binary(inst->op, x[0], x[1]);
  }
}

/* ---- Trying a type ---- */

static bool may_give_up(const trial *t, const ir_inst *inst) {
  return !t->combines && !emit_facts_of(t->e, inst)->follows_effect;
}

/* Bytes have no shuffle across a register. */
static bool moves_records(emitter *e, ir_inst *inst) {
  enum { MOST_FIELDS = 4 };
  const emit_record record = emit_record_of(e, inst);
  return record.fields && record.fields <= MOST_FIELDS && record.sort != EMIT_STEP &&
         (emit_packed_bits(e) == 16 || emit_packed_bits(e) == 32) && !emit_is_under_condition(e, inst) &&
         (inst->op == IR_LOAD || emit_stores_to_record(e, inst, record).count == record.fields);
}

/* Only AVX-512 masks stores. A load that some lanes skip is made for all, if that stays in the array. */
static bool can_access(const trial *t, ir_inst *inst) {
  emitter *e = t->e;
  const ir_access *access = inst->access;
  const ir_array *array = &e->kernel->arrays.at[access->array];
  size_t size = xpu_scalars[access->kind].size, lane = xpu_scalars[e->plan->packed_kind].size;
  ir_type type = inst->op == IR_LOAD ? inst->type : inst->args.at[inst->args.count - 1]->type;
  if ((emit_pattern_of(e, inst) != EMIT_CONTIGUOUS && !moves_records(e, inst)) ||
      (ir_is_float(type) ? size != lane : size > lane) ||
      (type != ir_type_of(access->kind) && type != emit_natural_type(access->kind)))
    return false;
  if (!emit_is_under_condition(e, inst)) return true;
  if (inst->op == IR_STORE) return e->target->simd == XPU_SIMD_AVX512;
  return array->exclusive && !array->written && !array->shared && !access->fixed_count &&
         may_give_up(t, inst);
}

/* Few processors shift short lanes by a count each. */
static bool can_shift(const trial *t, const ir_inst *inst) {
  emitter *e = t->e;
  const ir_inst *count = inst->args.at[1];
  if (count->op == IR_CONST && !holds((ir_bounds){0, emit_packed_bits(e) - 1}, ir_bounds_of(count)))
    return false;
  if (emit_is_varying(e, count) && emit_packed_bits(e) < (e->target->simd == XPU_SIMD_AVX512 ? 16 : 32))
    return false;
  return may_give_up(t, inst) ||
         (count->op == IR_CONST && emit_packed_bounds(e, inst->args.at[0]).least >= 0);
}

/* All lanes multiply by one reciprocal, which takes the upper half of a product. */
static bool can_divide(const trial *t, const ir_inst *inst) {
  const ir_inst *divisor = inst->args.at[1];
  return !emit_is_varying(t->e, divisor) && (emit_packed_bits(t->e) == 16 || emit_packed_bits(t->e) == 32) &&
         (divisor->op == IR_CONST ? divisor->integer > 0 : may_give_up(t, inst));
}

static bool is_supported(const trial *t, ir_inst *inst) {
  emitter *e = t->e;
  switch (inst->op) {
  case IR_LOAD: return emit_spread_of(e, inst) == EMIT_UNIFORM || can_access(t, inst);
  case IR_STORE: return can_access(t, inst);
  case IR_CHECK:
  case IR_CHECK_RANGE:
  case IR_LOOP: return may_give_up(t, inst) && !emit_is_divergent(e, inst);
  case IR_BLOCK:
  case IR_IF:
  case IR_JUMP:
  case IR_RETURN: return true;
  case IR_INDUCTION: return !emit_is_varying(e, inst);
  default: break;
  }
  if (!ir_is(inst, IR_PURE) || !emit_is_varying(e, inst)) return ir_is(inst, IR_PURE);
  return emit_can_spell_packed(inst) && (!emit_is_shift(inst) || can_shift(t, inst)) &&
         (!emit_is_division(inst) || can_divide(t, inst)) &&
         (!emit_chooses_shift(inst) || may_give_up(t, inst));
}

static bool can_saturate(const emitter *e, const ir_inst *inst) {
  return inst->op == IR_ADD && type_bounds(e).least == 0 && emit_packed_bits(e) <= 16;
}

/* Whether a sum that has saturated does as well as the true one for operand `k`. */
static bool takes_saturated(emitter *e, const ir_inst *inst, int k) {
  bool compares = inst->op == IR_EQ || inst->op == IR_LT || inst->op == IR_LE;
  if (!compares && inst->op != IR_MIN) return inst->op == IR_ADD;
  return emit_packed_bounds(e, inst->args.at[1 - k]).greatest + compares <= type_bounds(e).greatest;
}

static bool can_take(const trial *t, const ir_inst *inst, int k) {
  emitter *e = t->e;
  const ir_inst *operand = inst->args.at[k];
  bool varies = emit_is_varying(e, operand);
  if (ir_is_float(operand->type) && !varies) return operand->type == IR_F32 && emit_packed_bits(e) == 32;
  if (emit_spread_of(e, operand) == EMIT_LINEAR || (ir_is(operand, IR_FLOATING) && varies)) return false;
  if (emit_assumes_operand(e, inst, k) && !may_give_up(t, inst)) return false;
  return emit_packed_value_of(e, operand)->saturates ? takes_saturated(e, inst, k)
                                                     : holds(type_bounds(e), emit_packed_bounds(e, operand));
}

/* Giving up on a result that leaves the type loses nothing if a check would fail there. Nothing is known of a
 * shift by a variable count. Signed bytes are multiplied sooner in a wider type. */
static bool may_wrap(const trial *t, const ir_inst *inst) {
  bool is_checked = inst->next->op == IR_CHECK_RANGE && inst->next->args.at[0] == inst;
  switch (inst->op) {
  case IR_MUL:
  case IR_MUL32:
    if (t->e->plan->packed_kind == XPU_I8) return false; /* fall through */
  case IR_ADD:
  case IR_SUB:
  case IR_NEG:
  case IR_ABS:
  case IR_SHL: break;
  default: return false;
  }
  for (int k = 0; k < inst->args.count; k++)
    if (emit_packed_value_of(t->e, inst->args.at[k])->saturates) return false;
  return may_give_up(t, inst) &&
         (t->hopes || is_checked || (inst->op == IR_SHL && inst->args.at[1]->op != IR_CONST));
}

static void try_instruction(void *context, ir_inst *inst) {
  trial *t = context;
  emitter *e = t->e;
  emit_packed_value *value = emit_packed_value_of(e, inst);
  if (!t->fits || !value->needed) return;
  for (int k = 0; k < inst->args.count; k++)
    t->fits &= !emit_packs_operand(e, inst, k) || can_take(t, inst, k);
  t->fits = t->fits && is_supported(t, inst);
  if (!t->fits || inst->type != IR_INT || !emit_is_varying(e, inst)) return;
  ir_bounds bounds = bounds_of_result(e, inst);
  bool leaves = !holds(type_bounds(e), bounds), wraps = leaves && may_wrap(t, inst);
  *value = (emit_packed_value){.needed = true,
                               .bounds = wraps ? clamped(bounds, type_bounds(e)) : bounds,
                               .may_wrap = wraps,
                               .saturates = leaves && !wraps && can_saturate(e, inst)};
}

static bool try_kind(emitter *e, xpu_kind kind, bool hopes) {
  const ir_loop *loop = e->plan->loop;
  trial t = {e, hopes, .fits = true};
  e->plan->packed_kind = kind;
  ir_walk(loop->body->body, try_instruction, &t);
  t.combines = true;
  if (emit_packs_combine(e->plan)) ir_walk(loop->combine->body, try_instruction, &t);
  return t.fits;
}

/* ---- The whole loop ---- */

typedef struct survey {
  emitter *e;
  ir_list all;
} survey;

static void note(void *context, ir_inst *inst) {
  survey *s = context;
  emit_plan *plan = s->e->plan;
  XPU_PUSH(s->e->arena, s->all, inst);
  if (inst->op == IR_LOAD && inst->type == IR_INT)
    plan->elements = ir_either_bounds(plan->elements, ir_bounds_of(inst));
  if (inst->op == IR_STORE)
    plan->may_repeat &=
        s->e->kernel->arrays.at[inst->access->array].exclusive && !s->e->arrays[inst->access->array].loaded;
}

/* The copy leaves out the arithmetic of which it takes no vector. */
static void find_needed(emitter *e, ir_list all) {
  for (int at = all.count - 1; at >= 0; at--) {
    const ir_inst *inst = all.at[at];
    emit_packed_value *value = emit_packed_value_of(e, inst);
    value->needed |= !ir_is(inst, IR_PURE) || !emit_is_varying(e, inst);
    for (int k = 0; value->needed && k < inst->args.count; k++)
      emit_packed_value_of(e, inst->args.at[k])->needed |= emit_packs_operand(e, inst, k);
  }
}

static bool adds_integers(const ir_loop *loop) {
  const ir_inst *end = loop->combine->body.last;
  ir_inst *const *operands = loop->combine->arguments.at;
  XPU_EACH_INST (inst, loop->combine->body)
    if (inst->op != (inst == end ? IR_RETURN : IR_ADD)) return false;
  for (int k = 0; k < end->args.count; k++) {
    const ir_inst *sum = end->args.at[k];
    if (sum->op != IR_ADD || sum->type != IR_INT || sum->args.at[0] != operands[k] ||
        sum->args.at[1] != operands[end->args.count + k])
      return false;
  }
  return true;
}

/* Sums are widened as they are taken. Otherwise the copy combines one number, which only an extreme keeps
 * within a type. For a minloc it then runs again, to see where that was. */
static bool can_reduce(emitter *e, const ir_loop *loop) {
  if (loop->store || loop->ordered) return false;
  e->plan->adds_integers = adds_integers(loop);
  if (e->plan->adds_integers) return true;
  if (emit_locates(loop)) return !emit_facts_of(e, loop->body->body.last)->follows_effect;
  return loop->identity.count == 1 && loop->identity.at[0]->type != IR_BOOL;
}

static bool choose_kind(emitter *e) {
  static const xpu_kind kinds[] = {XPU_U8, XPU_I8, XPU_U16, XPU_I16, XPU_U32, XPU_I32};
  emit_plan *plan = e->plan;
  const ir_loop *loop = plan->loop;
  plan->elements = (ir_bounds){0, 1};
  plan->may_repeat = true;
  plan->packed_values = IR_TABLE(e->arena, emit_packed_value);
  survey s = {.e = e};
  ir_walk(loop->body->body, note, &s);
  if (emit_packs_combine(plan)) ir_walk(loop->combine->body, note, &s);
  find_needed(e, s.all);
  bool fits = false;
  for (int k = 0; k < XPU_COUNT(kinds) && !fits; k++) fits = try_kind(e, kinds[k], false);
  if (!fits) fits = try_kind(e, plan->elements.greatest > INT32_MAX ? XPU_U32 : XPU_I32, true);
  /* With no more lanes, it is still quicker to read elements twice than to carry their places along. And a
   * team's loop, which may be short, takes its steps one by one, so each extreme would wait for the last. */
  bool is_in_team = plan->call && loop->combine && ir_is_float(loop->identity.at[0]->type);
  if (!fits && !plan->adds_integers && (emit_locates(loop) || is_in_team) &&
      loop->body->body.last->args.at[0]->op == IR_LOAD)
    fits = try_kind(e, XPU_I64, false);
  return fits;
}

void emit_plan_packing(emitter *e) {
  emit_plan *plan = e->plan;
  if (plan->lanes == 1 || plan->flat || e->pieces > 1 || (plan->loop->combine && !can_reduce(e, plan->loop)))
    return;
  bool fits = choose_kind(e);
  if (!fits && plan->has_interior_copy) {
    emit_assume_interior(e, true);
    fits = plan->packs_interior = choose_kind(e);
    emit_assume_interior(e, false);
  }
  if (fits) plan->packing = 64 / emit_packed_bits(e);
}
