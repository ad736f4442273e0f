/* A second copy of a body whose varying values are all booleans and narrow integers. It holds them in the
 * type that packing.c chose, so a register has up to eight times as many lanes. Floats that are only
 * compared and chosen among count too, as their bits.
 *
 * The copy takes whole steps only. It reports nothing: where a check fails, or a value is not what it
 * assumed, it gives up before any effect and leaves the step to the usual lanes. */
#include "compiler/emit/packed.h"

static const char operations[] = {
#include "prelude/lanes_packed.h.inc"
};
static const char steps[] = {
#include "prelude/cpu_packed_steps.h.inc"
};

/* A boolean has all its bits set, or none. The third operand of a division is its quotient. */
static const char *const spellings[IR_OP_COUNT] = {
    [IR_ADD] = "$0 + $1",
    [IR_SUB] = "$0 - $1",
    [IR_MUL] = "$0 * $1",
    [IR_MUL32] = "$0 * $1",
    [IR_IDIV] = "$2",
    [IR_MOD] = "$0 - $2 * $1",
    [IR_NEG] = "-$0",
    [IR_ABS] = "XPU_PACKED_ABS($0)",
    [IR_MIN] = "XPU_PACKED_EXTREME(min, <, $0, $1)",
    [IR_MAX] = "XPU_PACKED_EXTREME(max, >, $0, $1)",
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
    [IR_MIN] = "XPU_FLOATS_EXTREME(min, <, $0, $1)",
    [IR_MAX] = "XPU_FLOATS_EXTREME(max, >, $0, $1)",
    [IR_EQ] = "(xpu_packed)(XPU_FLOATS($0) == XPU_FLOATS($1))",
    [IR_LT] = "(xpu_packed)(XPU_FLOATS($0) < XPU_FLOATS($1))",
    [IR_LE] = "(xpu_packed)(XPU_FLOATS($0) <= XPU_FLOATS($1))",
};

static const char *usual_spelling(const ir_inst *inst) {
  return (ir_is_float(inst->args.at[0]->type) ? float_spellings : spellings)[inst->op];
}

bool emit_can_spell_packed(const ir_inst *inst) { return usual_spelling(inst); }

/* As x86 names the size of an element. */
static char letter_of(xpu_kind kind) { return " bw d   q"[xpu_scalars[kind].size]; }

void emit_define_packing(emitter *e) {
  const ir_loop *loop = e->plan->loop;
  xpu_kind kind = e->plan->packed_kind;
  emit_redefine(e, "XPU_PACKING", "%d", e->plan->packing);
  emit_redefine(e, "XPU_PACKED_STEPS", "%s", "");
  emit_redefine(e, "XPU_PACKS_INTERIOR", "%d", e->plan->packs_interior);
  if (!e->plan->packing) return;
  emit_redefine(e, "XPU_PACKED_ELEMENT", "%s", emit_kind_type(kind));
  int bits = emit_packed_bits(e);
  bool has_floats = loop->combine && ir_is_float(loop->identity.at[0]->type);
  emit_redefine(e, "XPU_PACKED_NATURAL", "%s", emit_kind_type(bits == 16 ? XPU_U16 : XPU_U32));
  emit_redefine(e, "XPU_PACKED_FLOAT", "%s", bits == 32 ? "float" : "double");
  emit_redefine(e, "XPU_FLOATS_SUFFIX", "\"p%c\"", bits == 32 ? 's' : 'd');
  emit_redefine(e, "XPU_PACKED_EQUAL", "%s",
                has_floats ? "\"vcmpeq\" XPU_FLOATS_SUFFIX" : "\"vpcmpeq\" XPU_PACKED_SIZE");
  emit_redefine(e, "XPU_PACKED_SIZE", "\"%c\"", letter_of(kind));
  emit_redefine(e, "XPU_PACKED_SUFFIX", "\"%c\" XPU_PACKED_SIZE", xpu_scalars[kind].least < 0 ? 's' : 'u');
  emit_redefine(e, "XPU_PACKED_REPEATS", "%d", e->plan->may_repeat);
  emit_redefine(e, "XPU_PACKED_SUMS", "%d", e->plan->adds_integers);
  emit_redefine(e, "XPU_PACKED_TOTAL(x)", "%s", has_floats ? "XPU_FLOATS(x)" : "(x)");
  xpu_text_printf(&e->source, "%s%s", operations, steps);
}

const char *emit_packed_splat(emitter *e, const ir_inst *inst) {
  if (inst->type == IR_F32) return EMIT_FORMAT(e, "XPU_FLOATS_SPLAT(%s)", emit_value(e, inst));
  return EMIT_FORMAT(e, "XPU_PACKED_SPLAT(%s(%s))", inst->type == IR_BOOL ? "-" : "", emit_value(e, inst));
}

/* The type of the elements in memory, and their address: of the vector with that `number`, if they are
 * records. */
static const char *place_of(emitter *e, const ir_inst *inst, int number) {
  const char *indices[2 * XPU_MAX_RANK];
  xpu_kind kind = inst->access->kind == XPU_F32   ? XPU_I32
                  : inst->access->kind == XPU_F64 ? XPU_I64
                                                  : inst->access->kind;
  for (int k = 0; k < ir_index_count(inst); k++) indices[k] = emit_value(e, inst->args.at[k]);
  const int scalar = number * e->plan->lanes * e->plan->packing - emit_record_of(e, inst).field;
  return EMIT_FORMAT(e, "%s, %s + %d", emit_kind_type(kind), emit_first_lane_address(e, inst, indices),
                     scalar * (int)xpu_scalars[kind].size);
}

static void check_rows(void *context, ir_inst *inst) {
  const emit_record record = emit_record_of(context, inst);
  if (record.sort == EMIT_ROW)
    emit_line(context, "if (XPU_RARELY(!%s)) return 0;", emit_has_short_rows(context, inst, record));
}

void emit_begin_packed_body(emitter *e) { ir_walk(e->plan->loop->body->body, check_rows, e); }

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
  const emit_record record = emit_record_of(e, load);
  const int count = record.fields ? record.fields : 1;
  const char *vectors[EMIT_MOST_FIELDS];
  for (int k = 0; k < count; k++)
    vectors[k] = letter_of(from) == letter_of(to)
                     ? EMIT_FORMAT(e, "XPU_PACKED_LOAD(%s)", place_of(e, load, k))
                     : EMIT_FORMAT(e, "XPU_PACKED_WIDEN(\"vpmov%cx%c%c\", %s)",
                                   xpu_scalars[from].least < 0 ? 's' : 'z', letter_of(from), letter_of(to),
                                   place_of(e, load, k));
  const char *value = emit_take_field(e, IR_INT, vectors, count, record.field);
  return load->type == IR_BOOL ? EMIT_FORMAT(e, "(xpu_packed)(%s != 0)", value) : value;
}

static const char *stored(emitter *e, const ir_inst *store) {
  const char *value = emit_vector(e, store->args.at[store->args.count - 1]);
  return store->access->kind == XPU_BOOL ? EMIT_FORMAT(e, "%s & 1", value) : value;
}

static void store_records(emitter *e, ir_inst *inst, emit_record record) {
  const ir_list stores = emit_stores_to_record(e, inst, record);
  if (stores.at[stores.count - 1] != inst) return;
  const char *values[EMIT_MOST_FIELDS];
  for (int k = 0; k < stores.count; k++)
    values[emit_record_of(e, stores.at[k]).field] = stored(e, stores.at[k]);
  for (int k = 0; k < record.fields; k++)
    emit_line(e, "XPU_PACKED_STORE(%s, %s);", place_of(e, inst, k),
              emit_join_fields(e, IR_INT, values, record.fields, k));
}

static void store(emitter *e, ir_inst *inst) {
  const char from = letter_of(e->plan->packed_kind), to = letter_of(inst->access->kind);
  const emit_record record = emit_record_of(e, inst);
  if (record.fields)
    store_records(e, inst, record);
  else if (!emit_is_under_condition(e, inst))
    emit_line(e, "XPU_PACKED_STORE(%s, %s);", place_of(e, inst, 0), stored(e, inst));
  else
    emit_line(e, "XPU_PACKED_STORE_LIVE(\"%s\", %s, %s);",
              from == to ? EMIT_FORMAT(e, "vmovdqu%d", emit_packed_bits(e))
                         : EMIT_FORMAT(e, "vpmov%c%c", from, to),
              place_of(e, inst, 0), stored(e, inst));
}

/* What is not 0 in the lanes that fail. The range of an element type has a power of two of values. */
static const char *failure_of(const ir_inst *check) {
  if (check->op == IR_CHECK) return "~$0";
  const ir_inst *first = check->args.at[1], *last = check->args.at[2];
  int64_t span = first->op == IR_CONST && last->op == IR_CONST ? last->integer - first->integer : -1;
  return span >= 0 && !(span & (span + 1)) ? "($0 - $1) & ~($2 - $1)" : "($0 < $1) | ($0 > $2)";
}

/* Likewise, where the result $2 has wrapped round, and perhaps in a few more. */
static const char *wrapping_of(const emitter *e, const ir_inst *inst) {
  bool is_signed = xpu_scalars[e->plan->packed_kind].least < 0;
  switch (inst->op) {
  case IR_ADD:
    if (is_signed) return "($0 ^ $2) & ($1 ^ $2) & XPU_PACKED_SIGN";
    return emit_packed_bits(e) <= 16 ? "XPU_SATURATED_SUM($0, $1) ^ $2" : "$2 < $0";
  case IR_SUB: return is_signed ? "($0 ^ $1) & ($0 ^ $2) & XPU_PACKED_SIGN" : "$0 < $1";
  case IR_NEG:
  case IR_ABS: return is_signed ? "$0 & $2 & XPU_PACKED_SIGN" : "$0 & $2";
  case IR_SHL: return "$2 >> $1 ^ $0";
  default:
    if (e->plan->packed_kind == XPU_U8) return "XPU_SPOILED_BYTES($0, $1)";
    if (e->plan->packed_kind == XPU_I32) return "XPU_HUGE_PRODUCT($0, $1)";
    return is_signed ? "XPU_HIGH_PRODUCT(\"\", signed, $0, $1) ^ $2 >> (XPU_PACKED_BITS - 1)"
                     : "XPU_HIGH_PRODUCT(\"u\", unsigned, $0, $1)";
  }
}

static void give_up_if_any(emitter *e, const char *spelling, const char *const *operands) {
  emit_line(e, "if (XPU_RARELY(XPU_PACKED_ANY(" LIVE " & (%s)))) return 0;",
            emit_spell(e, spelling, operands, "", ""));
}

static void give_up_unless_within(emitter *e, const ir_inst *uniform, ir_bounds bounds) {
  if (uniform->op != IR_CONST)
    emit_line(e, "if (XPU_RARELY(%s < %s || %s > %s)) return 0;", emit_value(e, uniform),
              emit_integer(e, bounds.least), emit_value(e, uniform), emit_integer(e, bounds.greatest));
}

/* Returns the count. A scalar gets other instructions than a vector, which all sizes of lane have. */
static const char *prepare_shift(emitter *e, const ir_inst *shift, const char *const *x) {
  const ir_inst *count = shift->args.at[1];
  int last = emit_packed_bits(e) - 1;
  if (shift->op == IR_SHR && emit_packed_bounds(e, shift->args.at[0]).least < 0)
    give_up_if_any(e, "$0 < 0", x);
  if (!emit_is_varying(e, count)) {
    give_up_unless_within(e, count, (ir_bounds){0, last});
    return EMIT_FORMAT(e, "(XPU_PACKED_ELEMENT)%s", emit_value(e, count));
  }
  give_up_if_any(e, EMIT_FORMAT(e, "$1 >> %d", __builtin_popcount((unsigned)last)), x);
  return EMIT_FORMAT(e, "(%s & %d)", x[1], last);
}

static const char *quotient(emitter *e, const ir_inst *division, const char *dividend) {
  const ir_inst *divisor = division->args.at[1];
  if (divisor->op == IR_CONST && __builtin_popcountll((uint64_t)divisor->integer) == 1)
    return EMIT_FORMAT(e, "(%s >> %d)", dividend, __builtin_ctzll((uint64_t)divisor->integer));
  give_up_unless_within(e, divisor, (ir_bounds){1, INT64_MAX});
  const char *reciprocal = EMIT_FORMAT(e, "xpu_reciprocal_of(%s)", emit_value(e, divisor));
  /* The C compiler would not take all of it out of the loop. */
  if (divisor->op == IR_PARAM)
    reciprocal =
        emit_add_input(e, "xpu_reciprocal", EMIT_FORMAT(e, "reciprocal_%d", division->id), reciprocal);
  return EMIT_FORMAT(e, "xpu_packed_quotient(%s, %s)", dividend, reciprocal);
}

/* Whether this is `b == b and best or b` in the `combine` of a minloc or maxloc. */
static bool passes_nan_on(const emitter *e, const ir_inst *inst) {
  if (inst->op != IR_SELECT || e->role != EMIT_COMBINE || !emit_locates(e->plan->loop)) return false;
  const ir_inst *test = inst->args.at[0], *value = inst->args.at[2];
  return test->op == IR_EQ && test->args.at[0] == value && test->args.at[1] == value;
}

static const char *spelling_of(emitter *e, const ir_inst *inst) {
  const emit_packed_value *value = emit_packed_value_of(e, inst);
  if (value->saturates) return "XPU_SATURATED_SUM($0, $1)";
  /* The usual lanes look for the first NaN, so any will do here, such as a mask. */
  if (passes_nan_on(e, inst)) return "$1 | (xpu_packed)(XPU_FLOATS($2) != XPU_FLOATS($2))";
  if (value->may_wrap && (inst->op == IR_MUL || inst->op == IR_MUL32) && emit_packed_bits(e) == 8)
    return "XPU_BYTE_PRODUCT($0, $1)";
  return usual_spelling(inst);
}

static void emit_operation(emitter *e, const ir_inst *inst, const char **x) {
  const emit_packed_value *value = emit_packed_value_of(e, inst);
  const char *spelling = spelling_of(e, inst);
  if (emit_is_shift(inst)) x[1] = prepare_shift(e, inst, x);
  if (emit_is_division(inst)) x[2] = quotient(e, inst, x[0]);
  if (emit_chooses_shift(inst)) {
    give_up_if_any(e, "~$0", x);
    spelling = "$1";
  }
  emit_assign(e, inst, emit_spell(e, spelling, x, "", ""));
  x[2] = emit_value(e, inst);
  if (value->may_wrap) give_up_if_any(e, wrapping_of(e, inst), x);
}

bool emit_packed(emitter *e, ir_inst *inst) {
  if (!emit_packed_value_of(e, inst)->needed) return true;
  const char *x[3] = {"", "", ""};
  for (int k = 0, count = 0; k < inst->args.count; k++) {
    if (emit_assumes_operand(e, inst, k)) give_up_unless_within(e, inst->args.at[k], e->plan->elements);
    if (emit_packs_operand(e, inst, k) && count < XPU_COUNT(x)) x[count++] = emit_vector(e, inst->args.at[k]);
  }
  if (inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE) {
    give_up_if_any(e, failure_of(inst), x);
  } else if (inst->op == IR_STORE) {
    store(e, inst);
  } else if (inst->op == IR_RETURN) {
    for (int k = 0; k < inst->args.count && emit_packs_operand(e, inst, k); k++)
      emit_line(e, "out[%d] = %s;", k, emit_vector(e, inst->args.at[k]));
    emit_line(e, "return 1;");
  } else if (inst->type == IR_VOID || !emit_is_varying(e, inst)) {
    return false;
  } else if (inst->op == IR_LOAD) {
    if (emit_is_under_condition(e, inst)) give_up_unless_inside(e, inst);
    emit_assign(e, inst, loaded(e, inst));
  } else {
    emit_operation(e, inst, x);
  }
  return true;
}
