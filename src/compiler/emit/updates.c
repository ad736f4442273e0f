/* Updates of places that iterations share: by atomic operations, or in private copies that the frame merges.
 */
#include "compiler/emit/emitter.h"

#include <limits.h>

static const char *const updates[IR_UPDATE_CAS + 1] = {
    [IR_UPDATE_ADD] = "add",           [IR_UPDATE_MIN] = "min", [IR_UPDATE_MAX] = "max",
    [IR_UPDATE_AND] = "band",          [IR_UPDATE_OR] = "bor",  [IR_UPDATE_XOR] = "bxor",
    [IR_UPDATE_EXCHANGE] = "exchange", [IR_UPDATE_CAS] = "cas"};

/* Yields the old value. */
static const char *atomic_update(emitter *e, const ir_inst *inst) {
  ir_inst *const *values = inst->args.at + ir_index_count(inst);
  const char *target =
      EMIT_FORMAT(e, "%s, %s + (%s), %s", emit_kind_type(inst->access->kind), emit_origin(e, inst->access),
                  emit_offset_as(e, inst, emit_in_lane), emit_in_lane(e, values[0]));
  const bool is_shared = e->kernel->arrays.at[inst->access->array].shared;
  const char *atomic = e->dialect->has_spaces && is_shared ? "xpu_shared_atomic" : "xpu_atomic";
  if (e->target->dialect == XPU_DIALECT_C && inst->integer != IR_UPDATE_CAS) /* where a team is one thread */
    atomic = is_shared ? "xpu_private_update" : inst->op == IR_ACCUMULATE ? "xpu_accumulate" : atomic;
  if (inst->integer == IR_UPDATE_CAS)
    return EMIT_FORMAT(e, "%s_cas(%s, %s)", atomic, target, emit_in_lane(e, values[1]));
  return EMIT_FORMAT(e, "%s(%s, %s)", atomic, updates[inst->integer], target);
}

/* A narrow integer must move one way and in small steps, so
 * that a lane whose old value it could not hold also fails its check. */
bool emit_takes_tickets(emitter *e, const ir_inst *inst) {
  const ir_inst *value = inst->args.at[inst->args.count - 1];
  return e->in_lanes && inst->integer == IR_UPDATE_ADD && inst->type == IR_INT &&
         emit_pattern_of(e, inst) == EMIT_ONE_PLACE &&
         (inst->access->kind == XPU_I64 ||
          (value->op == IR_CONST && value->integer == (int32_t)value->integer));
}

void emit_atomic(emitter *e, const ir_inst *inst) {
  if (inst->type == IR_VOID) {
    emit_effect(e, NULL, atomic_update(e, inst));
    return;
  }
  if (emit_takes_tickets(e, inst)) {
    emit_assign(e, inst,
                EMIT_FORMAT(e, "xpu_take_tickets(" LIVE ", %s, %s + (%s), %s)",
                            emit_kind_type(inst->access->kind), emit_origin(e, inst->access),
                            emit_offset_as(e, inst, emit_value),
                            emit_vector(e, inst->args.at[inst->args.count - 1])));
    return;
  }
  const char *suffix = emit_suffix(inst->type, true), *old = emit_value(e, inst),
             *value = atomic_update(e, inst);
  emit_assign(e, inst, e->in_lanes ? EMIT_FORMAT(e, "xpu_splat_%s(0)", suffix) : "0");
  if (e->in_lanes) value = EMIT_FORMAT(e, "xpu_with_lane_%s(%s, lane, %s)", suffix, old, value);
  emit_effect(e, old, EMIT_FORMAT(e, "%s = %s", old, value));
}

static bool may_overflow(const ir_inst *accumulate) {
  xpu_kind kind = accumulate->access->kind;
  return accumulate->site && accumulate->site->id && xpu_is_narrow(kind) && kind != XPU_BOOL;
}

static void emit_checked_update(emitter *e, const ir_inst *inst) {
  const xpu_type *type = &xpu_scalars[inst->access->kind];
  const char *fits = EMIT_FORMAT(e, "fits_%d", inst->id);
  emit_declare(e, "xpu_bool", fits);
  emit_effect(
      e, fits,
      EMIT_FORMAT(e, "{ xpu_int old = %s; %s = xpu_fits(cx, %s, %d, xpu_update_%s(old, %s), %s, %s); %s}",
                  atomic_update(e, inst), fits, emit_iteration(e), inst->site->id, updates[inst->integer],
                  emit_in_lane(e, inst->args.at[inst->args.count - 1]), emit_integer(e, type->least),
                  emit_integer(e, type->greatest),
                  e->in_lanes ? EMIT_FORMAT(e, LIVE " = xpu_with_lane_vb(" LIVE ", lane, %s); ", fits) : ""));
  if (e->in_lanes)
    emit_leave_if_empty(e, inst);
  else
    emit_line(e, "if (!%s) return 0;", fits);
}

static const char *private_type(const ir_access *access) {
  return xpu_is_float(&xpu_scalars[access->kind]) ? "double" : "xpu_int";
}

/* The value that an update leaves everything unchanged with. */
static const ir_inst *neutral(emitter *e, const ir_inst *inst) {
  int64_t update = inst->integer;
  if (xpu_is_float(&xpu_scalars[inst->access->kind]))
    return ir_float(e->kernel, IR_F64,
                    update == IR_UPDATE_MIN   ? __builtin_inf()
                    : update == IR_UPDATE_MAX ? -__builtin_inf()
                                              : -0.0);
  if (update == IR_UPDATE_MIN || update == IR_UPDATE_MAX)
    return ir_int(e->kernel, update == IR_UPDATE_MIN ? INT64_MAX : INT64_MIN);
  return ir_int(e->kernel, update == IR_UPDATE_AND ? -1 : 0);
}

static const char *copied_span(emitter *e, const ir_access *access) {
  return EMIT_FORMAT(e, "xpu_copied_span(xpu_copied_below(cx), %s, %zu)", emit_descriptor(e, access),
                     e->kernel->arrays.at[access->array].element->size);
}

/* The copies lie one after another. */
static const char *first_slot(emitter *e, int number) {
  if (!number) return "0";
  const ir_access *before = e->privates.at[number - 1]->access;
  return emit_add_launch_input(e, "xpu_int", EMIT_FORMAT(e, "first_slot_of_copy%d", number),
                               EMIT_FORMAT(e, "%s + %s / %zu", first_slot(e, number - 1),
                                           copied_span(e, before), xpu_scalars[before->kind].size));
}

/* An input that the prelude's xpu_<what> works out from an array's descriptor. */
static const char *layout_input(emitter *e, const ir_access *access, const char *what) {
  return emit_add_launch_input(e, "xpu_int", emit_array_input(e, access->array, what),
                               EMIT_FORMAT(e, "xpu_%s(%s)", what, emit_descriptor(e, access)));
}

/* Adding across a vector takes several steps, so the parts are merged first. */
static const char *total_of_lanes(emitter *e, const ir_inst *inst, const char *values) {
  const ir_inst *identity = neutral(e, inst);
  const char *update = updates[inst->integer], *suffix = emit_suffix(identity->type, false),
             *none = emit_vector(e, identity), *total = EMIT_FORMAT(e, "total_%d", inst->id);
  emit_declare(e, emit_type(identity->type, true), total);
  emit_line(e, "%s = %s;", total, none);
  emit_line(e, "%s = xpu_merge_%s(%s, %s, xpu_select_v%s(" LIVE ", %s, %s));", total, update, suffix, total,
            suffix, values, none);
  return EMIT_FORMAT(e, "xpu_fold(XPU_ALL, %s, %s, %s, %s)", update, suffix, emit_constant(e, identity),
                     total);
}

/* A copy has slots for all of a struct's fields of one type. The check of a narrow one names a single field.
 */
static bool share_copy(const ir_inst *a, const ir_inst *b) {
  return a->integer == b->integer &&
         (a->access == b->access || (a->access->array == b->access->array &&
                                     a->access->kind == b->access->kind && !xpu_is_narrow(a->access->kind)));
}

static int private_number(const emitter *e, const ir_inst *inst) {
  int number = 0;
  while (number < e->privates.count && !share_copy(e->privates.at[number], inst)) number++;
  return number;
}

/* Whether an ACCUMULATE adds to the scalar after the one that `first` adds to, in a row or a struct. */
static bool adds_to_next(emitter *e, const ir_inst *first, const ir_inst *inst) {
  if (inst->op != IR_ACCUMULATE || private_number(e, inst) != private_number(e, first) ||
      inst->args.count != first->args.count || emit_facts_of(e, inst)->together.count)
    return false;
  uint64_t distance = (uint64_t)(inst->access->offset - first->access->offset);
  for (int k = 0; k < ir_index_count(inst); k++) {
    const ir_inst *a = first->args.at[k], *b = inst->args.at[k];
    const int64_t stride = emit_fixed_stride(e, inst->access, k);
    if (stride != emit_fixed_stride(e, first->access, k)) return false;
    if (a == b) continue;
    if (a->op != IR_CONST || b->op != IR_CONST || !stride) return false;
    distance += ((uint64_t)b->integer - (uint64_t)a->integer) * (uint64_t)stride;
  }
  return distance == xpu_scalars[inst->access->kind].size;
}

/* Lanes add to two neighbours as quickly as to one. The first of those then waits for the second. */
static void find_partner(emitter *e, ir_inst *first) {
  enum { FARTHEST = 64 };
  if (first->integer != IR_UPDATE_ADD || e->pieces > 1 || emit_facts_of(e, first)->together.count) return;
  ir_inst *inst = first->next;
  for (int distance = 0; inst && distance < FARTHEST && !adds_to_next(e, first, inst); distance++)
    inst = ir_is(inst, IR_PURE | IR_READS) || inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE ||
                   inst->op == IR_ACCUMULATE
               ? inst->next
               : NULL;
  if (!inst || !adds_to_next(e, first, inst)) return;
  const ir_list pair = {XPU_COPY(e->arena, ((ir_inst *[]){first, inst}), 2), 2, 2};
  emit_facts_of(e, first)->together = emit_facts_of(e, inst)->together = pair;
}

static const char *amounts(emitter *e, const ir_inst *inst) {
  const ir_inst *value = inst->args.at[inst->args.count - 1];
  return emit_converted(e, emit_vector(e, value), value->type, neutral(e, inst)->type);
}

static void update_private(emitter *e, ir_inst *inst, int number) {
  const ir_inst *value = inst->args.at[inst->args.count - 1], *identity = neutral(e, inst);
  const char *update = updates[inst->integer], *suffix = emit_suffix(identity->type, false);
  const char *lowest = layout_input(e, inst->access, "lowest");
  const char *start = emit_add_launch_input(
      e, "char *", emit_array_input(e, inst->access->array, EMIT_FORMAT(e, "private%d", number)),
      EMIT_FORMAT(e, "xpu_private_start(cx, %s, %s)", first_slot(e, number),
                  emit_descriptor(e, inst->access)));
  int scale = (int)(sizeof(xpu_slot) / xpu_scalars[inst->access->kind].size);
  emit_origin(e, inst->access);
  const emit_pattern pattern = emit_pattern_of(e, inst);
  const char *values = e->in_lanes ? amounts(e, inst) : NULL;
  if (pattern >= EMIT_STRIDED) {
    find_partner(e, inst);
    const ir_list pair = emit_facts_of(e, inst)->together;
    if (pair.count && pair.at[0] == inst) return;
    if (pair.count) inst = pair.at[0], values = EMIT_FORMAT(e, "%s, %s", amounts(e, inst), values);
    emit_line(e, "xpu_private_update_%s(" LIVE ", %s, %s, %s, %s, (%s - %s) * %d, %s, %s * %d, %s);",
              pair.count ? "pairs" : "lanes", update, suffix, emit_constant(e, identity), start,
              emit_offset_as(e, inst, emit_vector), lowest, scale,
              emit_integer(e, inst->access->offset * scale), layout_input(e, inst->access, "spacing"), scale,
              values);
    return;
  }
  const char *first =
      EMIT_FORMAT(e, "%s + (%s - %s) * %d", start, emit_offset_as(e, inst, emit_value), lowest, scale);
  if (pattern == EMIT_CONTIGUOUS) {
    emit_line(e, "xpu_private_update_row(" LIVE ", %s, %s, %s, %s, " PART_NUMBER ", %s);", update, suffix,
              identity->type == IR_INT ? "i64" : "f64", first, values);
    return;
  }
  const char *total = values ? total_of_lanes(e, inst, values) : emit_value(e, value);
  const char *once =
      EMIT_FORMAT(e, "xpu_private_update(%s, %s, %s, %s)", update, private_type(inst->access), first, total);
  emit_line(e, emit_is_team_level(e) ? "XPU_ONCE(%s);" : "%s;", once);
}

void emit_note_private(emitter *e, ir_inst *inst) {
  const int number = private_number(e, inst);
  if (number == e->privates.count) XPU_PUSH(e->arena, e->privates, inst);
  if (!may_overflow(e->privates.at[number])) e->privates.at[number] = inst;
}

void emit_accumulate(emitter *e, ir_inst *inst) {
  const int number = private_number(e, inst);
  bool privatised = number < e->privates.count;
  if (privatised) {
    const char *is_copied = EMIT_FORMAT(e, "%s > 0", copied_span(e, inst->access));
    emit_line(e, "if (XPU_RARELY(!%s)) {", emit_array_flag(e, inst->access->array, "is_copied", is_copied));
    emit_leave_if_hasty(e, inst);
  }
  (may_overflow(inst) ? emit_checked_update : emit_atomic)(e, inst);
  if (!privatised) return;
  emit_line(e, "} else {");
  update_private(e, inst, number);
  emit_line(e, "}");
}

/* Arrays whose scalars are as large as slots can serve one thread as its copies. Its idle lanes write back
 * what they find anywhere in them, so then no other thread may use that memory. */
static int in_place_shares(const emitter *e) {
  int shares = INT_MAX;
  for (int k = 0; k < e->privates.count; k++) {
    const ir_access *access = e->privates.at[k]->access;
    if (xpu_scalars[access->kind].size != sizeof(xpu_slot)) return 0;
    if (!e->kernel->arrays.at[access->array].exclusive || e->arrays[access->array].used_directly) shares = 1;
  }
  return shares;
}

void emit_define_privates(emitter *e) {
  xpu_text_printf(&e->source, "#define XPU_IN_PLACE_SHARES %d\n#define XPU_EACH_PRIVATE(X)",
                  in_place_shares(e));
  for (int k = 0; k < e->privates.count; k++) {
    const ir_inst *inst = e->privates.at[k], *identity = neutral(e, inst);
    const ir_array *array = &e->kernel->arrays.at[inst->access->array];
    const xpu_type *type = &xpu_scalars[inst->access->kind];
    xpu_text_printf(&e->source,
                    " \\\n  X(%d, %s, %zu, %s, %s, %s, %s, %d, %s, %s, xpu_load_%s, xpu_store_%s)", k,
                    emit_descriptor(e, inst->access), array->element->size, emit_kind_type(type->kind),
                    emit_suffix(identity->type, false), updates[inst->integer], emit_constant(e, identity),
                    may_overflow(inst) ? inst->site->id : 0, emit_integer(e, type->least),
                    emit_integer(e, type->greatest), type->name, type->name);
  }
  xpu_text_printf(&e->source, "\n");
}
