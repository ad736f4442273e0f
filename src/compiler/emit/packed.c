/* A second copy of a body whose varying values are all booleans and narrow integers. It holds them in the
 * narrowest type that their bounds allow, so a register has up to eight times as many lanes. Singles that are
 * only compared and chosen among count too, as their 32 bits.
 *
 * The copy takes whole steps only. It reports nothing: where a check fails, or a uniform
 * operand is larger than it assumed, it gives up before any effect and leaves the step to the usual lanes. */
#include "compiler/emit/emitter.h"

static const char prelude[] = {
#include "prelude/lanes_packed.h.inc"
};

/* A boolean has all its bits set, or none. */
static const char *const spellings[IR_OP_COUNT] = {
    [IR_ADD] = "$0 + $1",
    [IR_SUB] = "$0 - $1",
    [IR_MUL] = "$0 * $1",
    [IR_MUL32] = "$0 * $1",
    [IR_NEG] = "-$0",
    [IR_ABS] = "XPU_CHOOSE($0 < 0, -$0, $0)",
    [IR_MIN] = "XPU_PACKED_EXTREME(\"vpmin\", $0, $1, <)",
    [IR_MAX] = "XPU_PACKED_EXTREME(\"vpmax\", $0, $1, >)",
    [IR_AND] = "$0 & $1",
    [IR_OR] = "$0 | $1",
    [IR_XOR] = "$0 ^ $1",
    [IR_NOT] = "~$0",
    [IR_SHL] = "$0 << $1",
    [IR_SHR] = "$0 >> $1",
    [IR_EQ] = "(xpu_packed)($0 == $1)",
    [IR_LT] = "(xpu_packed)($0 < $1)",
    [IR_LE] = "(xpu_packed)($0 <= $1)",
    [IR_SELECT] = "XPU_CHOOSE($0, $1, $2)",
};

static const char *const float_spellings[IR_OP_COUNT] = {
    [IR_MIN] = "XPU_CHOOSE(XPU_SINGLES($1) < XPU_SINGLES($0), $1, $0)",
    [IR_MAX] = "XPU_CHOOSE(XPU_SINGLES($0) < XPU_SINGLES($1), $1, $0)",
    [IR_EQ] = "(xpu_packed)(XPU_SINGLES($0) == XPU_SINGLES($1))",
    [IR_LT] = "(xpu_packed)(XPU_SINGLES($0) < XPU_SINGLES($1))",
    [IR_LE] = "(xpu_packed)(XPU_SINGLES($0) <= XPU_SINGLES($1))",
};

static const char *spelling_of(const ir_inst *inst) {
  return (ir_is_float(inst->args.at[0]->type) ? float_spellings : spellings)[inst->op];
}

/* As x86 names the size of an element. */
static char letter_of(xpu_kind kind) { return " bw d"[xpu_scalars[kind].size]; }

static bool is_varying(emitter *e, const ir_inst *inst) { return emit_spread_of(e, inst) == EMIT_VARYING; }

/* Such a sum may wrap round, since the copy can give up wherever it does: the check would fail there. */
static bool is_checked_sum(const ir_inst *inst) {
  return (inst->op == IR_ADD || inst->op == IR_SUB) && inst->next->op == IR_CHECK_RANGE &&
         inst->next->args.at[0] == inst;
}

/* Whether the copy takes operand `k` as a vector. */
static bool takes_vector(emitter *e, const ir_inst *inst, int k) {
  switch (inst->op) {
  case IR_CHECK:
  case IR_RETURN: return k == 0;
  case IR_IF: return emit_is_divergent(e, inst);
  case IR_CHECK_RANGE: return true;
  case IR_STORE: return k == inst->args.count - 1;
  case IR_JUMP: return is_varying(e, inst->target->phis.at[k]);
  case IR_LOOP: return is_varying(e, inst->phis.at[k]);
  default: return ir_is(inst, IR_PURE) && is_varying(e, inst);
  }
}

/* Whether the copy must test that operand `k` is like the elements of the arrays. */
static bool assumes(emitter *e, const ir_inst *inst, int k) {
  const ir_inst *operand = inst->args.at[k];
  return takes_vector(e, inst, k) && operand->type == IR_INT && !is_varying(e, operand) &&
         operand->op != IR_CONST && operand->op != IR_UNDEF;
}

/* ---- Choosing the type ---- */

typedef struct trial {
  emitter *e;
  xpu_kind kind;
  ir_table bounds;
  bool fits, combines;
} trial;

static void note_elements(void *context, ir_inst *inst) {
  emit_plan *plan = context;
  if (inst->op == IR_LOAD && inst->type == IR_INT)
    plan->elements = ir_either_bounds(plan->elements, ir_bounds_of(inst));
}

static bool holds(xpu_kind kind, ir_bounds bounds) {
  return xpu_scalars[kind].least <= bounds.least && bounds.greatest <= xpu_scalars[kind].greatest;
}

static ir_bounds bounds_of_operand(trial *t, const ir_inst *operand) {
  if (operand->type != IR_INT || operand->op == IR_UNDEF) return (ir_bounds){0, 0};
  if (operand->op == IR_CONST) return ir_bounds_of(operand);
  if (!is_varying(t->e, operand)) return t->e->plan->elements;
  if (operand->op == IR_PHI || operand->op == IR_ARGUMENT) return ir_bounds_of_kind(t->kind);
  return *(ir_bounds *)ir_record(&t->bounds, operand);
}

static ir_bounds bounds_of_result(trial *t, const ir_inst *inst) {
  if (inst->op == IR_LOAD) return ir_bounds_of(inst);
  if (is_checked_sum(inst)) return ir_bounds_of_kind(t->kind);
  ir_bounds x[3] = {{0}};
  for (int k = 0; k < inst->args.count; k++) x[k] = bounds_of_operand(t, inst->args.at[k]);
  switch (inst->op) {
  case IR_SELECT: return ir_either_bounds(x[1], x[2]);
  case IR_NEG: return ir_bounds_of_binary(IR_SUB, x[1], x[0]);
  case IR_ABS: return ir_either_bounds(x[0], ir_bounds_of_binary(IR_SUB, x[1], x[0]));
  case IR_NOT: return (ir_bounds){~x[0].greatest, ~x[0].least};
  case IR_SHL:
  case IR_SHR:
    t->fits &= x[0].least >= 0 && x[1].greatest < 8 * (int64_t)xpu_scalars[t->kind].size;
    return ir_bounds_of_binary(inst->op, x[0], x[1]);
  case IR_AND:
  case IR_OR:
  case IR_XOR: {
    ir_bounds bounds = ir_bounds_of_binary(inst->op, x[0], x[1]);
    return holds(t->kind, bounds) ? bounds : ir_bounds_of_kind(t->kind);
  }
  default: return ir_bounds_of_binary(inst->op, x[0], x[1]);
  }
}

static bool may_give_up(const trial *t, const ir_inst *inst) {
  return !t->combines && !emit_facts_of(t->e, inst)->follows_effect;
}

/* There are no masked accesses. A load that some lanes skip is made for all, if that stays in the array. */
static bool can_access(const trial *t, const ir_inst *inst) {
  emitter *e = t->e;
  const ir_access *access = inst->access;
  const ir_array *array = &e->kernel->arrays.at[access->array];
  ir_type type = inst->op == IR_LOAD ? inst->type : inst->args.at[inst->args.count - 1]->type;
  if (emit_pattern_of(e, inst) != EMIT_CONTIGUOUS ||
      xpu_scalars[access->kind].size > xpu_scalars[t->kind].size ||
      (type != ir_type_of(access->kind) && type != emit_natural_type(access->kind)))
    return false;
  return !emit_is_under_condition(e, inst) ||
         (inst->op == IR_LOAD && array->exclusive && !array->written && !array->shared &&
          !access->fixed_count && may_give_up(t, inst));
}

static bool is_supported(trial *t, const ir_inst *inst) {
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
  case IR_INDUCTION: return !is_varying(e, inst);
  default: return ir_is(inst, IR_PURE) && (!is_varying(e, inst) || spelling_of(inst));
  }
}

static void try_instruction(void *context, ir_inst *inst) {
  trial *t = context;
  emitter *e = t->e;
  t->fits = t->fits && is_supported(t, inst);
  for (int k = 0; t->fits && k < inst->args.count; k++) {
    const ir_inst *operand = inst->args.at[k];
    if (!takes_vector(e, inst, k)) continue;
    t->fits = (!ir_is_float(operand->type) ||
               (is_varying(e, operand) && xpu_scalars[t->kind].size == sizeof(float))) &&
              emit_spread_of(e, operand) != EMIT_LINEAR &&
              !(ir_is(operand, IR_FLOATING) && is_varying(e, operand)) &&
              (!assumes(e, inst, k) || may_give_up(t, inst)) && holds(t->kind, bounds_of_operand(t, operand));
  }
  if (t->fits && inst->type == IR_INT && is_varying(e, inst))
    *(ir_bounds *)ir_record(&t->bounds, inst) = bounds_of_result(t, inst);
}

/* The copy combines one number. For a minloc it then runs again, to see where that was. */
static bool can_reduce(emitter *e, const ir_loop *loop) {
  if (loop->store || loop->ordered) return false;
  if (emit_locates(loop)) return !emit_facts_of(e, loop->body->body.last)->follows_effect;
  return loop->identity.count == 1 && loop->identity.at[0]->type != IR_BOOL;
}

void emit_plan_packing(emitter *e) {
  static const xpu_kind kinds[] = {XPU_U8, XPU_I8, XPU_U16, XPU_I16, XPU_U32, XPU_I32};
  emit_plan *plan = e->plan;
  const ir_loop *loop = plan->loop;
  if (plan->lanes == 1 || plan->flat || e->pieces > 1 || (loop->combine && !can_reduce(e, loop))) return;
  plan->elements = (ir_bounds){0, 1};
  ir_walk(loop->body->body, note_elements, plan);
  for (int k = 0; k < XPU_COUNT(kinds) && !plan->packing; k++) {
    trial t = {e, kinds[k], IR_TABLE(e->arena, ir_bounds), .fits = true};
    ir_walk(loop->body->body, try_instruction, &t);
    t.combines = true;
    if (loop->combine) ir_walk(loop->combine->body, try_instruction, &t);
    if (!t.fits) continue;
    plan->packed_kind = kinds[k];
    plan->packing = (int)(sizeof(xpu_int) / xpu_scalars[kinds[k]].size);
  }
}

/* ---- Writing it ---- */

void emit_define_packing(emitter *e) {
  const ir_loop *loop = e->plan->loop;
  xpu_kind kind = e->plan->packed_kind;
  emit_redefine(e, "XPU_PACKING", "%d", e->plan->packing);
  emit_redefine(e, "XPU_PACKED_STEPS", "%s", "");
  if (!e->plan->packing) return;
  emit_redefine(e, "XPU_PACKED_ELEMENT", "%s", emit_kind_type(kind));
  emit_redefine(e, "XPU_PACKED_SUFFIX", "\"%c%c\"", xpu_scalars[kind].least < 0 ? 's' : 'u', letter_of(kind));
  emit_redefine(e, "XPU_PACKED_TOTAL(x)", "%s",
                loop->combine && ir_is_float(loop->identity.at[0]->type) ? "XPU_SINGLES(x)" : "(x)");
  xpu_text_printf(&e->source, "%s", prelude);
}

const char *emit_packed_splat(emitter *e, const ir_inst *inst) {
  return EMIT_FORMAT(e, "XPU_PACKED_SPLAT(%s(%s))", inst->type == IR_BOOL ? "-" : "", emit_value(e, inst));
}

/* The type of the elements in memory, and their address. */
static const char *place_of(emitter *e, const ir_inst *inst) {
  const char *indices[2 * XPU_MAX_RANK];
  xpu_kind kind = inst->access->kind == XPU_F32 ? XPU_I32 : inst->access->kind;
  for (int k = 0; k < ir_index_count(inst); k++) indices[k] = emit_value(e, inst->args.at[k]);
  return EMIT_FORMAT(e, "%s, %s", emit_kind_type(kind), emit_first_lane_address(e, inst, indices));
}

static void give_up_unless_inside(emitter *e, const ir_inst *load) {
  for (int k = 0; k < ir_index_count(load); k++) {
    emit_shape shape = emit_shape_of(e, load->args.at[k]);
    emit_line(e, "if (XPU_RARELY(!XPU_PACKED_INSIDE(xpu_dims(block + %lld)[%d], %s, %s))) return 0;",
              (long long)e->kernel->arrays.at[load->access->array].offset, k, emit_value(e, load->args.at[k]),
              shape.spread == EMIT_LINEAR ? emit_stride(e, shape) : "0");
  }
}

static const char *loaded(emitter *e, const ir_inst *load) {
  xpu_kind from = load->access->kind, to = e->plan->packed_kind;
  const char *value =
      letter_of(from) == letter_of(to)
          ? EMIT_FORMAT(e, "XPU_PACKED_LOAD(%s)", place_of(e, load))
          : EMIT_FORMAT(e, "XPU_PACKED_WIDEN(\"vpmov%cx%c%c\", %s)", xpu_scalars[from].least < 0 ? 's' : 'z',
                        letter_of(from), letter_of(to), place_of(e, load));
  return load->type == IR_BOOL ? EMIT_FORMAT(e, "(xpu_packed)(%s != 0)", value) : value;
}

/* What is not 0 in the lanes that fail. The range of an element type has a power of two of values. */
static const char *failure_of(const ir_inst *check) {
  if (check->op == IR_CHECK) return "~$0";
  const ir_inst *first = check->args.at[1], *last = check->args.at[2];
  int64_t span = first->op == IR_CONST && last->op == IR_CONST ? last->integer - first->integer : -1;
  return span >= 0 && !(span & (span + 1)) ? "($0 - $1) & ~($2 - $1)" : "($0 < $1) | ($0 > $2)";
}

/* Likewise, where $2 is the sum or difference of $0 and $1, and has wrapped round. */
static const char *wrapping_of(const emitter *e, const ir_inst *sum) {
  if (xpu_scalars[e->plan->packed_kind].least == 0) return sum->op == IR_ADD ? "$2 < $0" : "$0 < $1";
  return sum->op == IR_ADD ? "(($0 ^ $2) & ($1 ^ $2)) < 0" : "(($0 ^ $1) & ($0 ^ $2)) < 0";
}

static void give_up_if_any(emitter *e, const char *spelling, const char *const *operands) {
  emit_line(e, "if (XPU_RARELY(XPU_PACKED_ANY(" LIVE " & (%s)))) return 0;",
            emit_spell(e, spelling, operands, "", ""));
}

bool emit_packed(emitter *e, const ir_inst *inst) {
  const char *x[3] = {"", "", ""};
  for (int k = 0, count = 0; k < inst->args.count; k++) {
    if (assumes(e, inst, k))
      emit_line(e, "if (XPU_RARELY(%s < %s || %s > %s)) return 0;", emit_value(e, inst->args.at[k]),
                emit_integer(e, e->plan->elements.least), emit_value(e, inst->args.at[k]),
                emit_integer(e, e->plan->elements.greatest));
    if (takes_vector(e, inst, k) && count < XPU_COUNT(x)) x[count++] = emit_vector(e, inst->args.at[k]);
  }
  if (inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE) {
    give_up_if_any(e, failure_of(inst), x);
  } else if (inst->op == IR_STORE) {
    emit_line(e, "XPU_PACKED_STORE(%s, %s%s);", place_of(e, inst), x[0],
              inst->access->kind == XPU_BOOL ? " & 1" : "");
  } else if (inst->op == IR_RETURN) {
    if (inst->args.count) emit_line(e, "*out = %s;", x[0]);
    emit_line(e, "return 1;");
  } else if (inst->type != IR_VOID && is_varying(e, inst)) {
    if (inst->op == IR_LOAD && emit_is_under_condition(e, inst)) give_up_unless_inside(e, inst);
    emit_assign(e, inst, inst->op == IR_LOAD ? loaded(e, inst) : emit_spell(e, spelling_of(inst), x, "", ""));
    x[2] = emit_value(e, inst);
    if (is_checked_sum(inst)) give_up_if_any(e, wrapping_of(e, inst), x);
  } else {
    return false;
  }
  return true;
}
