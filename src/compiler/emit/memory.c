/* Loads and stores of arrays, local arrays and the argument block. Memory is touched for live lanes
 * only. An address is the array's origin, where an element with all indices at 0 would be, plus an offset. */
#include "compiler/emit/emitter.h"

enum { NEAR_BYTES = 120 /* within what xpu_spare allows for */ };

const char *emit_array_input(emitter *e, int array, const char *what) {
  return EMIT_FORMAT(e, "%s_%d_%s", emit_identifier(e, e->kernel->arrays.at[array].name, "array"), array,
                     what);
}

const char *emit_descriptor(emitter *e, const ir_access *access) {
  const ir_array *array = &e->kernel->arrays.at[access->array];
  return EMIT_FORMAT(e, "block + %lld, %d", (long long)array->offset, array->rank);
}

static const char *shared_origin(emitter *e, const ir_array *array) {
  uint64_t offset = (uint64_t)array->offset;
  for (int k = 0; k < array->rank; k++)
    offset -= (uint64_t)array->shared[k].lower * (uint64_t)array->shared[k].stride;
  return EMIT_FORMAT(e, "xpu_shared(cx) + %s", emit_integer(e, (int64_t)offset));
}

static const char *global_origin(emitter *e, const ir_access *access) {
  if (!e->dialect->has_spaces) return EMIT_FORMAT(e, "xpu_origin(%s)", emit_descriptor(e, access));
  return EMIT_FORMAT(e, "cx->buffer_%lld + (xpu_int)xpu_origin_bits(%s)",
                     (long long)e->kernel->arrays.at[access->array].offset, emit_descriptor(e, access));
}

static emit_space space_of_array(const ir_array *array) { return array->shared ? EMIT_SHARED : EMIT_GLOBAL; }

/* The type of the scalar that a load or store touches. */
static const char *accessed_type(emitter *e, const ir_inst *inst, xpu_kind kind) {
  emit_space space = inst->op == IR_BLOCK_LOAD ? EMIT_IN_BLOCK : EMIT_OWN;
  if (inst->op == IR_LOAD || inst->op == IR_STORE)
    space = space_of_array(&e->kernel->arrays.at[inst->access->array]);
  return emit_in_space(e, space, emit_kind_type(kind));
}

const char *emit_origin(emitter *e, const ir_access *access) {
  const ir_array *array = &e->kernel->arrays.at[access->array];
  emit_array_facts *facts = &e->arrays[access->array];
  const char *name = emit_array_input(e, access->array, "origin");
  if (facts->declared_in == e->inputs_serial) return name;
  facts->declared_in = e->inputs_serial;
  /* Helpers, C functions and a team's loops reach the array by pointers of their own. */
  bool alone = array->exclusive && !facts->updated && !e->plan->helpers.count && !e->externs.count &&
               (e->plan->call || !e->team_loops.count);
  emit_add_launch_input(e, emit_in_space(e, space_of_array(array), alone ? "char *XPU_RESTRICT" : "char *"),
                        name, array->shared ? shared_origin(e, array) : global_origin(e, access));
  for (int k = 0; k < array->rank; k++)
    if (!emit_fixed_stride(e, access, k))
      emit_add_input(e, "xpu_int", emit_array_input(e, access->array, EMIT_FORMAT(e, "stride%d", k)),
                     EMIT_FORMAT(e, "xpu_dims(block + %lld)[%d].stride", (long long)array->offset, k));
  return name;
}

const char *emit_array_flag(emitter *e, int array, const char *name, const char *value) {
  return emit_add_launch_input(e, "xpu_bool", emit_array_input(e, array, name), value);
}

const char *emit_array_stride(emitter *e, const ir_access *access, int k) {
  int64_t fixed = emit_fixed_stride(e, access, k);
  return fixed ? emit_integer(e, fixed) : emit_array_input(e, access->array, EMIT_FORMAT(e, "stride%d", k));
}

static void add_term(emitter *e, xpu_text *sum, const char *index, const ir_access *access, int k) {
  xpu_text_printf(sum, "%s%s * %s", sum->length ? " + " : "", index, emit_array_stride(e, access, k));
}

/* The offset for these indices, of which a NULL counts as 0 and those from `count` on as the lowest. */
static const char *offset(emitter *e, const ir_access *access, const char *const *indices, int count) {
  const ir_array *array = &e->kernel->arrays.at[access->array];
  xpu_text sum = {.arena = e->arena};
  int64_t constant = access->offset;
  for (int k = 0; k < count; k++) {
    if (indices[k]) add_term(e, &sum, indices[k], access, k);
    if (k >= array->rank) constant -= emit_fixed_stride(e, access, k);
  }
  for (int k = count; k < array->rank; k++)
    add_term(e, &sum,
             array->shared ? emit_integer(e, array->shared[k].lower)
                           : EMIT_FORMAT(e, "xpu_dims(block + %lld)[%d].lower", (long long)array->offset, k),
             access, k);
  if (constant || !sum.length)
    xpu_text_printf(&sum, "%s%s", sum.length ? " + " : "", emit_integer(e, constant));
  return sum.data;
}

const char *emit_first_lane_address(emitter *e, const ir_inst *inst, const char *const *indices) {
  return EMIT_FORMAT(e, "%s + (%s)", emit_origin(e, inst->access),
                     offset(e, inst->access, indices, ir_index_count(inst)));
}

emit_place emit_array_place(emitter *e, const ir_inst *inst) {
  const ir_access *access = inst->access;
  const ir_array *array = &e->kernel->arrays.at[access->array];
  emit_place at = {.pattern = emit_pattern_of(e, inst), .kind = access->kind};
  at.constant = array->exclusive && !array->written;
  at.streamed = emit_is_streamed(e, inst) && emit_takes_inputs(e);
  at.nearly_contiguous = at.pattern == EMIT_SCATTERED && emit_is_nearly_contiguous(e, inst);
  const char *scalars[2 * XPU_MAX_RANK] = {0};
  uint64_t displacement = 0;                 /* kept apart, so that neighbours share an address register */
  uint64_t known = (uint64_t)access->offset; /* what other constants add */
  xpu_text strides = {.arena = e->arena}, offsets = {.arena = e->arena};
  for (int k = 0, count = ir_index_count(inst); k < count; k++) {
    const ir_inst *index = inst->args.at[k];
    emit_shape shape = emit_shape_of(e, index);
    int64_t fixed = emit_fixed_stride(e, access, k);
    if (fixed && index->op == IR_CONST) known += (uint64_t)index->integer * (uint64_t)fixed;
    if (fixed && index->op == IR_ADD && index->args.at[1]->op == IR_CONST) {
      displacement += (uint64_t)index->args.at[1]->integer * (uint64_t)fixed;
      index = index->args.at[0];
    }
    if (shape.spread != EMIT_UNIFORM && at.pattern == EMIT_SCATTERED) {
      add_term(e, &offsets, emit_vector(e, index), access, k);
      continue;
    }
    scalars[k] = emit_value(e, index);
    if (shape.spread == EMIT_LINEAR) add_term(e, &strides, emit_stride(e, shape), access, k);
  }
  at.base = emit_first_lane_address(e, inst, scalars);
  if (displacement) at.base = EMIT_FORMAT(e, "%s + %s", at.base, emit_integer(e, (int64_t)displacement));
  at.beside = known + displacement + NEAR_BYTES < UINT64_C(2) * NEAR_BYTES ? (int)(known + displacement) : 0;
  at.stride = strides.data;
  at.offsets = offsets.data;
  return at;
}

static const char *local_array(emitter *e, int number, xpu_kind kind) {
  const ir_local *local = &e->kernel->locals.at[number];
  emit_local_facts *facts = &e->locals[number];
  const char *name = EMIT_FORMAT(e, "%s_%d_local", emit_identifier(e, local->name, "list"), number);
  if (facts->declared_in == e->serial) return name;
  facts->declared_in = e->serial;
  int64_t count =
      (int64_t)local->length * (e->in_lanes && facts->varying ? e->plan->lanes * e->plan->parts : 1);
  if (e->locals_in_scratch) {
    emit_declare(e, "char",
                 EMIT_FORMAT(e, "*const %s = cx->scratch + %lld", name, (long long)e->scratch_bytes));
    e->scratch_bytes += (count * (int64_t)sizeof(xpu_slot) + 63) / 64 * 64;
  } else {
    emit_declare(e, emit_kind_type(kind),
                 EMIT_FORMAT(e, "%s[%lld]%s", name, (long long)(count ? count : 1),
                             e->in_lanes ? " __attribute__((aligned(64)))" : ""));
  }
  return name;
}

/* One index into bytes at `start`. With several `copies`, those of one element lie side by side. */
static emit_place indexed_place(emitter *e, const char *start, const ir_inst *index, xpu_kind kind,
                                size_t scale, int copies) {
  emit_place at = {.pattern = copies > 1 ? EMIT_CONTIGUOUS : EMIT_ONE_PLACE, .kind = kind, .base = start};
  const char *own = copies > 1 ? EMIT_FORMAT(e, " + xpu_ramp(0, %zu, " PART_NUMBER ")", scale) : "";
  if (emit_spread_of(e, index) == EMIT_UNIFORM) {
    at.base = EMIT_FORMAT(e, "%s + %s * %zu", start, emit_value(e, index), scale * (size_t)copies);
  } else {
    at.pattern = EMIT_SCATTERED;
    at.offsets = EMIT_FORMAT(e, "%s * %zu%s", emit_vector(e, index), scale * (size_t)copies, own);
  }
  return at;
}

static emit_place place_of(emitter *e, const ir_inst *inst) {
  if (inst->op == IR_BLOCK_LOAD)
    return indexed_place(e, inst->integer == IR_AT_ADDRESS ? "(char *)0" : "block", inst->args.at[0],
                         inst->kind, 1, 1);
  if (inst->op != IR_LOCAL_LOAD && inst->op != IR_LOCAL_STORE) return emit_array_place(e, inst);
  static const xpu_kind kinds[] = {
      [IR_BOOL] = XPU_BOOL, [IR_INT] = XPU_I64, [IR_F64] = XPU_F64, [IR_F32] = XPU_F32};
  int number = (int)inst->integer;
  xpu_kind kind = kinds[e->kernel->locals.at[number].type];
  const char *start = EMIT_FORMAT(e, "(char *)%s", local_array(e, number, kind));
  int copies = e->in_lanes && e->locals[number].varying ? e->plan->lanes * e->plan->parts : 1;
  return indexed_place(e, start, inst->args.at[0], kind, xpu_scalars[kind].size, copies);
}

const char *emit_streaming(emitter *e) {
  e->streams = true;
  return "streaming";
}

/* The start of a call of the lanes prelude, up to the value that a store adds. */
static const char *vector_access(emitter *e, emit_place at, bool store) {
  const char *kind = xpu_scalars[at.kind].name;
  const char *verb = store ? "store" : "load";
  if (at.nearly_contiguous)
    return EMIT_FORMAT(e, "xpu_%s_near_%s(" LIVE ", %s, %s", verb, kind, at.base, at.offsets);
  if (at.pattern == EMIT_SCATTERED && store)
    return EMIT_FORMAT(e, "xpu_scatter_%s(" LIVE ", %s, %s", kind, at.base, at.offsets);
  if (at.pattern == EMIT_SCATTERED)
    return EMIT_FORMAT(e, "xpu_gather_%s(" LIVE ", %s, %s, %d", kind, at.base, at.offsets, at.beside);
  if (at.pattern != EMIT_CONTIGUOUS)
    return EMIT_FORMAT(e, "xpu_%s_strided_%s(" LIVE ", %s, %s, " PART_NUMBER, verb, kind, at.base,
                       at.stride ? at.stride : "0");
  if (at.streamed)
    return EMIT_FORMAT(e, "xpu_stream_%s(%s, " LIVE ", %s, " PART_NUMBER, kind, emit_streaming(e), at.base);
  return EMIT_FORMAT(e, "xpu_%s_%s(" LIVE ", %s, " PART_NUMBER, verb, kind, at.base);
}

const char *emit_converted(emitter *e, const char *vector, ir_type from, ir_type to) {
  if (from == to) return vector;
  return EMIT_FORMAT(e, "xpu_%s_of_%s(%s)", emit_suffix(to, true), emit_suffix(from, true), vector);
}

/* An element that the whole launch shares, such as a stencil's weight, is read once on a CPU: the C compiler
 * would fear that each store changes it. That comes before any check, so it has a test of its own. */
static const char *shared_element(emitter *e, const ir_inst *load, const char *value) {
  const ir_array *array = &e->kernel->arrays.at[load->access->array];
  if (e->target->dialect != XPU_DIALECT_C || !emit_takes_inputs(e) || e->plan->call || array->shared ||
      e->kernel->options.unchecked || e->inputs.count >= EMIT_MOST_INPUTS)
    return value;
  xpu_text inside = {.arena = e->arena};
  for (int k = 0; k < load->args.count; k++) {
    const ir_inst *index = load->args.at[k];
    if (index->op != IR_CONST && index->op != IR_PARAM) return value;
    xpu_text_printf(&inside, "%s && ",
                    k < array->rank ? EMIT_FORMAT(e, "xpu_has_more(block + %lld, %d, %s, 0)",
                                                  (long long)array->offset, k, emit_value(e, index))
                                    : EMIT_FORMAT(e, "XPU_IS_AMONG(%s, 1, %lld)", emit_value(e, index),
                                                  (long long)load->access->fixed[k - array->rank].extent));
  }
  return emit_add_input(e, emit_kind_type(load->access->kind),
                        EMIT_FORMAT(e, "%s_shared", emit_name(e, load)),
                        EMIT_FORMAT(e, "%s1 ? %s : 0", inside.data, value));
}

static void emit_load(emitter *e, const ir_inst *inst) {
  emit_place at = place_of(e, inst);
  const char *value;
  emit_look_ahead(e, inst, &at);
  if (at.pattern != EMIT_ONE_PLACE) {
    emit_record record = emit_record_of(e, inst);
    value = EMIT_FORMAT(e, "%s)", vector_access(e, at, false));
    if (emit_is_tiled(e, inst))
      value = emit_tile_column(e, inst);
    else if (record.fields)
      value = emit_record_load(e, inst, record, &at, value);
    else
      value = emit_gather(e, inst, value);
    if (!e->plan->mixes_pairs) value = emit_converted(e, value, emit_memory_type(at.kind), inst->type);
  } else {
    value = EMIT_FORMAT(e, "%s(%s, %s)", at.constant ? "XPU_LOAD_CONSTANT" : "XPU_AT",
                        accessed_type(e, inst, at.kind), at.base);
    if (at.constant) value = shared_element(e, inst, value);
    if (emit_spread_of(e, inst) == EMIT_VARYING)
      value = EMIT_FORMAT(e, "xpu_splat_%s(%s)", emit_suffix(inst->type, true), value);
  }
  emit_assign(e, inst, value);
}

const char *emit_stored_vector(emitter *e, const ir_inst *store) {
  const ir_inst *value = store->args.at[store->args.count - 1];
  return emit_converted(e, emit_vector(e, value), value->type, emit_memory_type(place_of(e, store).kind));
}

const char *emit_vector_store(emitter *e, const ir_inst *store) {
  return EMIT_FORMAT(e, "%s, %s)", vector_access(e, place_of(e, store), true), emit_stored_vector(e, store));
}

static void emit_store(emitter *e, ir_inst *inst) {
  emit_place at = place_of(e, inst);
  const ir_inst *value = inst->args.at[inst->args.count - 1];
  emit_record record = emit_record_of(e, inst);
  if (!record.fields || record.sort == EMIT_STEP) emit_look_ahead(e, inst, &at);
  if (record.fields) {
    const ir_list stores = emit_stores_to_record(e, inst, record);
    if (stores.at[stores.count - 1] == inst) emit_record_stores(e, stores, &at);
    return;
  }
  if (at.pattern != EMIT_ONE_PLACE || emit_spread_of(e, value) != EMIT_UNIFORM) {
    emit_line(e, "%s;", emit_vector_store(e, inst));
    return;
  }
  const char *store =
      EMIT_FORMAT(e, "XPU_AT(%s, %s) = %s", accessed_type(e, inst, at.kind), at.base, emit_value(e, value));
  emit_line(e, inst->op == IR_STORE && emit_is_team_level(e) ? "XPU_ONCE(%s);" : "%s;", store);
}

const char *emit_offset_as(emitter *e, const ir_inst *inst, const char *(*read)(emitter *, const ir_inst *)) {
  const char *indices[2 * XPU_MAX_RANK] = {0};
  int count = ir_index_count(inst);
  for (int k = 0; k < count; k++) indices[k] = read(e, inst->args.at[k]);
  return offset(e, inst->access, indices, count);
}

static void emit_address(emitter *e, const ir_inst *inst) {
  const char *bytes =
      emit_offset_as(e, inst, emit_spread_of(e, inst) == EMIT_VARYING ? emit_vector : emit_value);
  emit_assign(e, inst, EMIT_FORMAT(e, "(xpu_int)%s + (%s)", emit_origin(e, inst->access), bytes));
}

void emit_memory(emitter *e, ir_inst *inst) {
  emit_follow_indices(e, inst);
  switch (inst->op) {
  case IR_STORE:
  case IR_LOCAL_STORE: emit_store(e, inst); break;
  case IR_ATOMIC: emit_atomic(e, inst); break;
  case IR_ACCUMULATE: emit_accumulate(e, inst); break;
  case IR_ADDRESS: emit_address(e, inst); break;
  default: emit_load(e, inst);
  }
}
