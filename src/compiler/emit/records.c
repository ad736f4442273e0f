/* Lanes that each have a short record: a struct, a complex number, a row of three, or every other element.
 * Their records adjoin, so whole vectors are moved, and shuffled to or from one vector for each field.
 * Without AVX-512 that needs all lanes to be live; otherwise, or if a guess at the layout is wrong, elements
 * move one at a time.
 */
#include "compiler/emit/emitter.h"

#include <string.h>

enum { MOST_LANES = 32, FARTHEST_STORE = 256 /* instructions */ };

static int scalar_size(const ir_inst *inst) { return (int)xpu_scalars[inst->access->kind].size; }

static int lanes_of(const emitter *e) { return e->plan->lanes * (e->packed ? e->plan->packing : 1); }

/* The one index that differs between the lanes, or -1. */
static int moving_index(emitter *e, const ir_inst *inst) {
  int moving = -1;
  for (int k = 0; k < ir_index_count(inst); k++) {
    if (emit_spread_of(e, inst->args.at[k]) == EMIT_UNIFORM) continue;
    if (moving >= 0) return -1;
    moving = k;
  }
  return moving;
}

static emit_record of_struct(emitter *e, const ir_inst *inst, const ir_array *array) {
  int64_t offset = inst->access->offset;
  for (int k = array->rank; k < ir_index_count(inst); k++) {
    if (inst->args.at[k]->op != IR_CONST) return (emit_record){0};
    offset += (inst->args.at[k]->integer - 1) * emit_fixed_stride(e, inst->access, k);
  }
  int64_t size = (int64_t)array->element->size, scalar = scalar_size(inst);
  if (offset % scalar || size % scalar || size > EMIT_MOST_FIELDS * scalar) return (emit_record){0};
  return (emit_record){(int)(size / scalar), (int)(offset / scalar), EMIT_STRUCT};
}

/* Rows are guessed to be as in the launch at hand, or else to have just the columns that the kernel names. */
static emit_record of_row(emitter *e, const ir_inst *inst, const ir_inst *column) {
  const emit_array_facts *facts = &e->arrays[inst->access->array];
  uint64_t span = (uint64_t)facts->last_column - (uint64_t)facts->first_column;
  if (column->op != IR_CONST || span >= EMIT_MOST_FIELDS) return (emit_record){0};
  return (emit_record){(int)span + 1, (int)(column->integer - facts->first_column), EMIT_ROW};
}

/* The last index of an access, apart from the constant that is added to it. */
static const ir_inst *split_index(const ir_inst *inst, int64_t *constant) {
  return ir_without_constant(inst->args.at[ir_index_count(inst) - 1], constant);
}

/* Whether two loads or stores differ only in that constant. */
static bool are_in_line(const ir_inst *a, const ir_inst *b) {
  int64_t ignored;
  return (b->op == IR_LOAD || b->op == IR_STORE) && a->access == b->access &&
         split_index(a, &ignored) == split_index(b, &ignored) &&
         !memcmp(a->args.at, b->args.at, (size_t)(ir_index_count(a) - 1) * sizeof(ir_inst *));
}

/* `x[3 * i + k]` is a field of a record if the code names that record's first and last elements too, with no
 * branch or check between, since all of it then lies in the array. Loads would wait for a store to part of
 * one. */
static emit_record of_stretch(emitter *e, const ir_inst *inst, int64_t step) {
  enum { FARTHEST = 64 };
  int64_t own, constant, stores = 0, least = INT64_MAX, greatest = INT64_MIN;
  const ir_inst *first = emit_facts_of(e, inst)->stretch;
  if (step < 2 || step > EMIT_MOST_FIELDS) return (emit_record){0};
  for (const ir_inst *other = first; other && emit_facts_of(e, other)->stretch == first;
       other = other->next) {
    if (!are_in_line(inst, other)) continue;
    split_index(other, &constant);
    stores += other->op == IR_STORE;
    if (constant < least) least = constant;
    if (constant > greatest) greatest = constant;
  }
  const uint64_t span = (uint64_t)greatest - (uint64_t)least;
  if (span >= FARTHEST || (span + 1) % (uint64_t)step || stores % step) return (emit_record){0};
  split_index(inst, &own);
  return (emit_record){(int)step, (int)((own - least) % step), EMIT_STRETCH};
}

/* A step that only the launch knows is guessed to be 2. Only an array that is read or written, and not both,
 * qualifies: a vector that is read where another was just written has to wait for it. */
static emit_record of_steps(emitter *e, const ir_inst *inst, const ir_array *array, emit_shape shape) {
  int64_t step = shape.factor ? 2 : shape.stride;
  if (!array->exclusive || (array->written && e->arrays[inst->access->array].loaded) || step < 0 ||
      step > EMIT_MOST_FIELDS / 2)
    return (emit_record){0};
  return (emit_record){(int)step, 0, EMIT_STEP};
}

emit_record emit_record_of(emitter *e, const ir_inst *inst) {
  emit_record record = {0};
  if ((inst->op != IR_LOAD && inst->op != IR_STORE) || emit_pattern_of(e, inst) != EMIT_STRIDED ||
      (e->pieces > 1 && inst->access->kind != XPU_F32))
    return record;
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  int moving = moving_index(e, inst), last = array->rank - 1;
  if (moving < 0 || !array->contiguous || array->shared) return record;
  emit_shape shape = emit_shape_of(e, inst->args.at[moving]);
  bool by_one = shape.stride == 1 && !shape.factor, plain = (int)array->element->size == scalar_size(inst);
  if (moving == last && plain) {
    if (!shape.factor) record = of_stretch(e, inst, shape.stride);
    if (!record.fields) record = of_steps(e, inst, array, shape);
  } else if (moving == last && by_one)
    record = of_struct(e, inst, array);
  else if (moving == last - 1 && by_one && plain)
    record = of_row(e, inst, inst->args.at[last]);
  return record.fields > 1 && record.fields <= e->plan->lanes && e->plan->lanes >= 4 ? record
                                                                                     : (emit_record){0};
}

static bool can_mask(const emitter *e) { return e->target->simd == XPU_SIMD_AVX512; }

const char *emit_has_short_rows(emitter *e, const ir_inst *inst, emit_record record) {
  const int array = inst->access->array;
  return emit_array_flag(e, array, "has_short_rows",
                         EMIT_FORMAT(e, "xpu_has_rows(%s, %s, %d)", emit_descriptor(e, inst->access),
                                     emit_integer(e, e->arrays[array].first_column), record.fields));
}

/* Whether the vectors of this record may be moved: whole, or else `masked`. */
static const char *condition(emitter *e, const ir_inst *inst, emit_record record, const char *stride,
                             bool masked) {
  const char *layout = record.sort == EMIT_ROW
                           ? emit_has_short_rows(e, inst, record)
                           : EMIT_FORMAT(e, "%s == %d", stride, record.fields * scalar_size(inst));
  if ((record.sort == EMIT_ROW || record.sort == EMIT_STEP) && emit_takes_inputs(e) &&
      e->plan->has_whole_copy) {
    xpu_text_printf(&e->guesses, " && %s", layout);
    layout = EMIT_FORMAT(e, "(hasty || %s)", layout);
  }
  return EMIT_FORMAT(e, "!XPU_RARELY(!(%s%s))", layout, masked ? "" : " && xpu_all(" LIVE ")");
}

/* The address of a scalar, counted from the record of the part's first lane. */
static const char *address(emitter *e, const ir_inst *inst, emit_record record, const char *base,
                           int scalar) {
  return EMIT_FORMAT(e, "%s + (" PART_NUMBER " * %d + %d) * %d", base, record.fields * e->plan->lanes,
                     scalar - record.field, scalar_size(inst));
}

/* The mask of a vector from that scalar on, for the fields that have a bit in `wanted`; NULL if it has none.
 */
static const char *mask_from(emitter *e, emit_record record, int scalar, unsigned wanted) {
  unsigned whole = 0;
  for (int lane = 0; lane < e->plan->lanes; lane++)
    whole |= (wanted >> (scalar + lane) % record.fields & 1) << lane;
  if (!whole) return NULL;
  return can_mask(e) ? EMIT_FORMAT(e, "xpu_record_mask(" LIVE ", %d, %d, %#x, %#x)", record.fields, scalar,
                                   wanted, whole)
                     : EMIT_FORMAT(e, "xpu_mask_of(%#x)", whole);
}

/* Lane k of a new vector is lane `from[k].lane` of `from[k].vector`, or anything if that is NULL. */
typedef struct source {
  const char *vector;
  int lane;
} source;

static const char *shuffle(emitter *e, ir_type type, source *from) {
  int lanes = lanes_of(e);
  for (;;) {
    const char *pair[2] = {NULL, NULL};
    xpu_text list = {.arena = e->arena};
    bool more = false;
    for (int k = 0; k < lanes; k++) {
      const char *vector = from[k].vector;
      int side = pair[0] && vector != pair[0];
      if (vector && !pair[side]) pair[side] = vector;
      more |= vector && vector != pair[side];
      xpu_text_printf(&list, ", %d", vector && vector == pair[side] ? side * lanes + from[k].lane : k);
    }
    if (!pair[0]) return NULL;
    const char *picked = EMIT_FORMAT(e, "XPU_PICK(%s, %s, %s%s)",
                                     e->packed        ? "xpu_packed"
                                     : type == IR_F32 ? "xpu_v32"
                                                      : "xpu_vi",
                                     pair[0], pair[1] ? pair[1] : pair[0], list.data);
    if (!more) return picked;
    for (int k = 0; k < lanes; k++)
      if (from[k].vector == pair[0] || from[k].vector == pair[1]) from[k] = (source){picked, k};
  }
}

/* While the count is even, the odd scalars are parted from the even ones, which serves several fields at
 * once. */
const char *emit_take_field(emitter *e, ir_type type, const char **vectors, int count, int field) {
  int lanes = lanes_of(e);
  source from[MOST_LANES] = {0};
  for (; count % 2 == 0; count /= 2, field /= 2)
    for (int number = 0; number < count / 2; number++) {
      for (int lane = 0, scalar = field % 2; lane < lanes; lane++, scalar += 2)
        from[lane] = (source){vectors[2 * number + scalar / lanes], scalar % lanes};
      vectors[number] = shuffle(e, type, from);
    }
  if (count == 1) return vectors[0];
  for (int lane = 0, scalar = field; lane < lanes; lane++, scalar += count)
    from[lane] = (source){vectors[scalar / lanes], scalar % lanes};
  return shuffle(e, type, from);
}

/* The array may end with the last lane's own element, so the last vector does too. */
static const char *take_steps(emitter *e, ir_type type, const char **vectors, int step) {
  int lanes = e->plan->lanes;
  source from[MOST_LANES] = {0};
  for (int lane = 0, scalar = 0; lane < lanes; lane++, scalar += step)
    from[lane] =
        (source){vectors[scalar / lanes], scalar % lanes + (scalar / lanes == step - 1 ? step - 1 : 0)};
  return shuffle(e, type, from);
}

const char *emit_was_read_whole(emitter *e, const ir_inst *load) {
  return EMIT_FORMAT(e, "is_whole_%d" PART, load->id);
}

const char *emit_vector_as_read(emitter *e, const ir_inst *load, int number) {
  return EMIT_FORMAT(e, "whole_%d_%d" PART, load->id, number);
}

static const char *load_vector(emitter *e, const ir_inst *load, emit_record record, const emit_place *at,
                               int number, bool masked) {
  bool steps = record.sort == EMIT_STEP;
  int scalar = number * e->plan->lanes - (steps && number == record.fields - 1 ? number : 0);
  const char *mask = masked ? mask_from(e, record, scalar, steps ? 1 : (1U << record.fields) - 1) : "XPU_ALL";
  return EMIT_FORMAT(e, "xpu_load_%s(%s, %s, 0)", xpu_scalars[at->kind].name, mask,
                     address(e, load, record, at->base, scalar));
}

static bool comes_before_store(emitter *e, const ir_inst *inst, emit_record record) {
  while (inst && !(inst->op == IR_STORE && emit_record_of(e, inst).fields == record.fields))
    inst = inst->next;
  return inst;
}

/* For fields.c. GCC makes worse code if the shuffles take these variables too. */
static void keep_as_read(emitter *e, const ir_inst *load, emit_record record, const emit_place *at) {
  xpu_text copies = {.arena = e->arena};
  for (int number = 0; number < record.fields; number++) {
    const char *name = emit_vector_as_read(e, load, number);
    emit_declare(e, emit_type(emit_memory_type(at->kind), true), name);
    xpu_text_printf(&copies, "%s = %s; ", name, load_vector(e, load, record, at, number, can_mask(e)));
  }
  emit_declare(e, "xpu_bool", emit_was_read_whole(e, load));
  emit_line(e, "if ((%s = %s)) { %s}", emit_was_read_whole(e, load),
            condition(e, load, record, at->stride, can_mask(e)), copies.data);
}

/* Whether the body reads from this record before any branch or effect. In a hasty copy, every lane then has
 * one. */
static bool is_read_at_start(emitter *e, const ir_inst *load, emit_record record) {
  if (e->role != EMIT_BODY || !e->plan->has_whole_copy || record.sort >= EMIT_STRETCH) return false;
  const int shared = e->kernel->arrays.at[load->access->array].rank - (record.sort == EMIT_ROW);
  for (const ir_inst *inst = e->plan->loop->body->body.first;
       inst && inst->op != IR_IF && inst->op != IR_LOOP && !emit_acts(inst);
       inst = inst->op == IR_BLOCK ? inst->body.first : inst->next)
    if (inst->op == IR_LOAD && inst->access->array == load->access->array &&
        !memcmp(inst->args.at, load->args.at, shared * sizeof(ir_inst *)))
      return true;
  return false;
}

/* AVX2 shuffles quickly only within the halves of a register. Each half takes two records, then. */
static bool goes_by_halves(const emitter *e, ir_type type) {
  return e->target->simd == XPU_SIMD_AVX2 && e->pieces == 1 && type != IR_F32 && !e->packed;
}

/* The fields of a record share pairs of scalars. Steps stop at the last lane's own, as the array may. */
static const char *load_by_halves(emitter *e, const ir_inst *load, emit_record record, const emit_place *at) {
  source from[MOST_LANES] = {0};
  for (int lane = 0; lane < 2; lane++) {
    const int scalar = lane * record.fields + record.field;
    const int pair = record.sort == EMIT_STEP ? scalar - lane : scalar / 2 * 2;
    const char *halves =
        EMIT_FORMAT(e, "xpu_load_halves(%s, %s, %d)", emit_suffix(emit_memory_type(at->kind), false),
                    address(e, load, record, at->base, pair), 2 * record.fields);
    from[lane] = (source){halves, scalar - pair};
    from[lane + 2] = (source){halves, scalar - pair + 2};
  }
  return shuffle(e, emit_memory_type(at->kind), from);
}

static bool moves_own_pair(emitter *e, ir_inst *inst) {
  const emit_record record = emit_record_of(e, inst);
  if (record.fields != 2 || record.sort != EMIT_STRUCT || ir_index_count(inst) > 1 ||
      inst->args.at[0]->op != IR_INDEX)
    return false;
  if (inst->op == IR_LOAD) return inst->type == IR_F64;
  return inst->args.at[1]->type == IR_F64 && emit_stores_to_record(e, inst, record).count == 2 &&
         !emit_keeps_to_field(e, inst);
}

/* Special code must add in the order of the general code. It does, since a body that may mix leaves nothing
 * to guess. */
bool emit_may_mix_pairs(emitter *e) {
  const ir_loop *loop = e->plan->loop;
  if (!goes_by_halves(e, IR_F64) || loop->ordered || loop->store || loop->rank > 1 || e->plan->call ||
      e->kernel->is_special)
    return false;
  bool has_pairs = false;
  XPU_EACH_INST (inst, loop->body->body) {
    if (inst->op == IR_LOAD || inst->op == IR_STORE) {
      if (!moves_own_pair(e, inst)) return false;
      has_pairs = true;
      continue;
    }
    if (inst->op != IR_RETURN && (!ir_is(inst, IR_PURE) || inst->op == IR_MATH)) return false;
    for (int k = 0; k < inst->args.count; k++)
      if (inst->args.at[k]->type != IR_F64) return false;
  }
  return has_pairs;
}

/* A whole step gives its lanes the records 0, 2, 1 and 3, so nothing crosses between the halves. Singles are
 * widened first, straight from memory. */
static const char *load_mixed(emitter *e, const ir_inst *load, emit_record record, const emit_place *at,
                              const char *otherwise) {
  const ir_type type = emit_memory_type(at->kind);
  source from[MOST_LANES] = {0};
  for (int number = 0; number < 2; number++) {
    const char *vector = emit_converted(e, load_vector(e, load, record, at, number, false), type, IR_F64);
    for (int half = 0; half < 2; half++) from[2 * half + number] = (source){vector, 2 * half + record.field};
  }
  return EMIT_FORMAT(e, "(%s ? %s : %s)", condition(e, load, record, at->stride, false),
                     shuffle(e, IR_F64, from), emit_converted(e, otherwise, type, IR_F64));
}

static const char *load_field(emitter *e, const ir_inst *load, emit_record record, const emit_place *at,
                              bool masked, const char *otherwise) {
  const char *vectors[EMIT_MOST_FIELDS] = {0};
  for (int number = 0; number < record.fields; number++)
    vectors[number] = load_vector(e, load, record, at, number, masked);
  ir_type type = emit_memory_type(at->kind);
  const char *may_move = condition(e, load, record, at->stride, masked);
  if (!masked && is_read_at_start(e, load, record)) may_move = EMIT_FORMAT(e, "(hasty || %s)", may_move);
  return EMIT_FORMAT(
      e, "(%s ? %s : %s)", may_move,
      goes_by_halves(e, type) && scalar_size(load) == sizeof(xpu_slot) ? load_by_halves(e, load, record, at)
      : record.sort == EMIT_STEP ? take_steps(e, type, vectors, record.fields)
                                 : emit_take_field(e, type, vectors, record.fields, record.field),
      otherwise);
}

const char *emit_record_load(emitter *e, const ir_inst *inst, emit_record record, const emit_place *at,
                             const char *otherwise) {
  if (e->plan->mixes_pairs) return load_mixed(e, inst, record, at, otherwise);
  if (record.sort != EMIT_STEP && comes_before_store(e, inst, record)) keep_as_read(e, inst, record, at);
  if (can_mask(e)) otherwise = load_field(e, inst, record, at, true, otherwise);
  return load_field(e, inst, record, at, false, otherwise);
}

int emit_field_beside(emitter *e, const ir_inst *first, emit_record record, const ir_inst *inst) {
  emit_record other = emit_record_of(e, inst);
  if (other.sort != record.sort || other.fields != record.fields || record.sort == EMIT_STEP ||
      inst->access->kind != first->access->kind)
    return -1;
  if (record.sort == EMIT_STRETCH) {
    int64_t a, b;
    split_index(first, &a), split_index(inst, &b);
    return are_in_line(first, inst) &&
                   (uint64_t)b - (uint64_t)a == (uint64_t)(other.field - emit_record_of(e, first).field) &&
                   emit_facts_of(e, first)->stretch == emit_facts_of(e, inst)->stretch
               ? other.field
               : -1;
  }
  int shared = e->kernel->arrays.at[first->access->array].rank - (record.sort == EMIT_ROW);
  for (int k = 0; k < shared; k++)
    if (inst->args.at[k] != first->args.at[k]) return -1;
  return other.field;
}

ir_list emit_stores_to_record(emitter *e, ir_inst *store, emit_record record) {
  ir_list stores = emit_facts_of(e, store)->together;
  if (stores.count) return stores;
  XPU_PUSH(e->arena, stores, store);
  unsigned stored = 1U << record.field;
  ir_inst *inst = e->kernel->arrays.at[store->access->array].exclusive ? store->next : NULL;
  for (int distance = 0; inst && distance < FARTHEST_STORE; inst = inst->next, distance++) {
    if (ir_is(inst, IR_PURE) || inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE) continue;
    if (inst->op != IR_LOAD && inst->op != IR_STORE) break;
    if (inst->access->array != store->access->array) continue;
    int field = emit_field_beside(e, store, record, inst);
    if (field < 0 || stored >> field & 1) break;
    if (inst->op == IR_LOAD) continue;
    stored |= 1U << field;
    XPU_PUSH(e->arena, stores, inst);
  }
  for (int k = 0; k < stores.count; k++) emit_facts_of(e, stores.at[k])->together = stores;
  return stores;
}

/* The reverse of emit_take_field: vector `number` of the records whose `count` fields are every `gap`-th of
 * `values`. */
static const char *join_fields(emitter *e, ir_type type, const char **values, int count, ptrdiff_t gap,
                               int number) {
  if (count == 1) return values[0];
  int lanes = lanes_of(e);
  const char *halves[2] = {0};
  for (int k = 0; k < 2 && count % 2 == 0; k++)
    halves[k] = join_fields(e, type, values + k * gap, count / 2, 2 * gap, number / 2);
  source from[MOST_LANES] = {0};
  for (int lane = 0, scalar = number * lanes; lane < lanes; lane++, scalar++)
    from[lane] = count % 2 ? (source){values[scalar % count * gap], scalar / count}
                           : (source){halves[scalar % 2], scalar / 2 % lanes};
  return shuffle(e, type, from);
}

const char *emit_join_fields(emitter *e, ir_type type, const char **values, int count, int number) {
  if (!goes_by_halves(e, type)) return join_fields(e, type, values, count, 1, number);
  source whole[MOST_LANES] = {0};
  for (int lane = 0; lane < 4; lane += 2) {
    const int scalar = (4 * number + lane) % (2 * count), half = (4 * number + lane) / (2 * count);
    source pairs[MOST_LANES] = {0};
    for (int k = 0; k < 4; k++)
      pairs[k] = (source){values[(scalar + k % 2) % count], (scalar + k % 2) / count + k / 2 * 2};
    const char *vector = shuffle(e, type, pairs);
    for (int k = 0; k < 2; k++) whole[lane + k] = (source){vector, 2 * half + k};
  }
  return shuffle(e, type, whole);
}

bool emit_fills_record(emitter *e, const ir_inst *store) {
  const emit_record record = emit_record_of(e, store);
  const ir_inst *parent = emit_facts_of(e, store)->parent;
  unsigned stored = 0;
  for (const ir_inst *inst = parent ? parent->body.first : e->plan->loop->body->body.first; inst;
       inst = inst->next) {
    const bool is_beside = inst->op == IR_STORE && inst->access->array == store->access->array;
    const int field = is_beside ? emit_field_beside(e, store, record, inst) : -1;
    if (field >= 0) stored |= 1U << field;
  }
  return stored + 1 == 1U << record.fields;
}

/* The reverse of load_mixed. */
static const char *join_mixed(emitter *e, ir_list stores, int number) {
  source from[MOST_LANES] = {0};
  for (int k = 0; k < stores.count; k++) {
    const char *vector = emit_vector(e, stores.at[k]->args.at[1]);
    for (int half = 0; half < 2; half++)
      from[2 * half + emit_record_of(e, stores.at[k]).field] = (source){vector, 2 * half + number};
  }
  return emit_converted(e, shuffle(e, IR_F64, from), IR_F64, emit_memory_type(stores.at[0]->access->kind));
}

void emit_record_stores(emitter *e, ir_list stores, const emit_place *at) {
  const ir_inst *last = stores.at[stores.count - 1];
  emit_record record = emit_record_of(e, last);
  /* AVX2 stores four elements sooner than one vector under a mask. */
  if (!can_mask(e) && stores.count < record.fields) {
    for (int k = 0; k < stores.count; k++) emit_line(e, "%s;", emit_vector_store(e, stores.at[k]));
    return;
  }
  int lanes = e->plan->lanes;
  const char *values[EMIT_MOST_FIELDS] = {0}, *kind = xpu_scalars[at->kind].name;
  unsigned stored = 0;
  for (int k = 0; k < stores.count; k++) {
    int field = emit_record_of(e, stores.at[k]).field;
    values[field] = emit_stored_vector(e, stores.at[k]);
    stored |= 1U << field;
  }
  const char *vectors[EMIT_MOST_FIELDS],
      *if_alike = e->plan->mixes_pairs ? NULL : emit_fields_alike(e, stores, vectors);
  xpu_text whole = {.arena = e->arena}, apart = {.arena = e->arena};
  for (int number = 0; number < record.fields; number++) {
    const char *mask = mask_from(e, record, number * lanes, stored);
    bool streamed = at->streamed && stores.count == record.fields;
    if (mask)
      xpu_text_printf(&whole, "xpu_%s_%s(%s%s%s, %s, 0, %s); ", streamed ? "stream" : "store", kind,
                      streamed ? emit_streaming(e) : "", streamed ? ", " : "", mask,
                      address(e, last, record, at->base, number * lanes),
                      e->plan->mixes_pairs ? join_mixed(e, stores, number)
                      : if_alike
                          ? vectors[number]
                          : emit_join_fields(e, emit_memory_type(at->kind), values, record.fields, number));
  }
  for (int k = 0; k < stores.count; k++) xpu_text_printf(&apart, "%s; ", emit_vector_store(e, stores.at[k]));
  emit_line(e, "if (%s%s) { %s} else { %s}", condition(e, last, record, at->stride, can_mask(e)),
            if_alike ? if_alike : "", whole.data, apart.data);
}
