/* Records whose fields all get the same arithmetic, as in `x[i][k] + dt * v[i][k]` for each k. It can then be
 * done on the vectors as memory holds them, and nothing is shuffled into fields and back. Each operation has
 * the same operands either way, in another lane. */
#include "compiler/emit/emitter.h"

#include <string.h>

enum { MOST_OPERATIONS = 32, MOST_SPREAD = 2 /* values that a record's fields share, which take shuffles */ };

typedef struct matcher {
  emitter *e;
  const ir_inst *store;
  int fields, number; /* of the vector that is wanted */
  int operations, spread;
  xpu_text loaded; /* that each record was read whole, after "&&" */
} matcher;

static int position(emitter *e, const ir_inst *inst) { return emit_facts_of(e, inst)->first; }

/* Whether an array is at `last` as it was at `first`. A store to a record waits for the last one to it. */
static bool is_unchanged(emitter *e, const ir_inst *first, const ir_inst *last) {
  const ir_array *array = &e->kernel->arrays.at[first->access->array];
  for (const ir_inst *inst = first; inst != last && array->written; inst = inst->next) {
    if (inst->body.first || ir_calls(inst)) return false;
    if (!emit_acts(inst) || !inst->access || inst->access->array != first->access->array) continue;
    ir_list together = emit_facts_of(e, inst)->together;
    if (!together.count || position(e, together.at[together.count - 1]) < position(e, last)) return false;
  }
  return array->exclusive;
}

/* NULL unless the values are the fields of one record, in order. */
static const char *match_loads(matcher *m, const ir_inst *const *values) {
  emitter *e = m->e;
  emit_record record = emit_record_of(e, values[0]);
  const ir_inst *first = values[0], *last = values[0];
  for (int k = 0; k < m->fields; k++) {
    if (record.fields != m->fields || emit_is_tiled(e, values[k]) ||
        values[k]->access->array != values[0]->access->array ||
        emit_field_beside(e, values[0], record, values[k]) != k ||
        emit_facts_of(e, values[k])->parent != emit_facts_of(e, m->store)->parent)
      return NULL;
    if (position(e, values[k]) < position(e, first)) first = values[k];
    if (position(e, values[k]) > position(e, last)) last = values[k];
  }
  if (!is_unchanged(e, first, last)) return NULL;
  xpu_text_printf(&m->loaded, " && %s", emit_was_read_whole(e, first));
  return emit_converted(e, emit_vector_as_read(e, first, m->number), emit_memory_type(first->access->kind),
                        first->type);
}

static const char *spread_over_fields(matcher *m, const ir_inst *const *values, bool are_same) {
  emitter *e = m->e;
  bool is_uniform = emit_spread_of(e, values[0]) == EMIT_UNIFORM;
  if (are_same && is_uniform) return emit_vector(e, values[0]);
  ir_type type = values[0]->type;
  if (type == IR_BOOL || (e->pieces > 1 && type != IR_F32) || (!is_uniform && ++m->spread > MOST_SPREAD))
    return NULL;
  const char *vectors[EMIT_MOST_FIELDS];
  for (int k = 0; k < m->fields; k++) vectors[k] = k && are_same ? vectors[0] : emit_vector(e, values[k]);
  return emit_join_fields(e, type, vectors, m->fields, m->number);
}

/* Where the fields are wanted apart as well, the work is done twice. */
static bool is_worth_it(const ir_inst *inst, bool wanted_apart) {
  return ir_is(inst, IR_PURE) && inst->op != IR_MATH && inst->op != IR_IDIV && inst->op != IR_MOD &&
         inst->op != IR_REM && !(wanted_apart && (inst->op == IR_DIV || inst->op == IR_SQRT));
}

/* One spelling serves all fields, so it may rely on nothing that is known of only some. */
static bool are_spelled_alike(emitter *e, const ir_inst *a, const ir_inst *b) {
  const char *one = emit_narrow_spelling(e, a), *other = emit_narrow_spelling(e, b);
  return one && other ? strcmp(one, other) == 0 : one == other;
}

static const char *match(matcher *m, const ir_inst *const *values, bool wanted_apart) {
  emitter *e = m->e;
  bool are_same = true, are_uniform = true, are_alike = true;
  for (int k = 0; k < m->fields; k++) {
    if (values[k]->type != values[0]->type) return NULL;
    wanted_apart |= emit_facts_of(e, values[k])->uses > 1;
    are_same &= values[k] == values[0];
    are_uniform &= emit_spread_of(e, values[k]) == EMIT_UNIFORM;
    are_alike &= values[k]->op == values[0]->op && emit_spread_of(e, values[k]) == EMIT_VARYING;
  }
  if (are_same || are_uniform) return spread_over_fields(m, values, are_same);
  if (are_alike && values[0]->op == IR_LOAD) return match_loads(m, values);
  if (!are_alike || !is_worth_it(values[0], wanted_apart) || ++m->operations > MOST_OPERATIONS) return NULL;
  for (int k = 1; k < m->fields; k++)
    if (!are_spelled_alike(e, values[0], values[k])) return NULL;
  const char *operands[3] = {"", "", ""};
  for (int j = 0; j < values[0]->args.count; j++) {
    const ir_inst *inner[EMIT_MOST_FIELDS];
    for (int k = 0; k < m->fields; k++) inner[k] = values[k]->args.at[j];
    if (!(operands[j] = match(m, inner, wanted_apart))) return NULL;
  }
  return EMIT_FORMAT(e, "(%s)", emit_expression(e, values[0], operands, true));
}

/* The loads of this field of other records that a value is made from; far below 0 if it has other fields. */
static int count_like_fields(emitter *e, const ir_inst *value, emit_record own, int *budget) {
  const emit_record record = emit_record_of(e, value);
  if (record.fields)
    return record.fields == own.fields && record.field == own.field ? 1 : -2 * MOST_OPERATIONS;
  int count = 0;
  for (int k = 0; k < value->args.count && ir_is(value, IR_PURE) && --*budget > 0; k++)
    count += count_like_fields(e, value->args.at[k], own, budget);
  return count;
}

bool emit_keeps_to_field(emitter *e, const ir_inst *store) {
  const emit_record record = emit_record_of(e, store);
  return record.sort != EMIT_STEP &&
         count_like_fields(e, store->args.at[store->args.count - 1], record, &(int){MOST_OPERATIONS}) > 0;
}

const char *emit_fields_alike(emitter *e, ir_list stores, const char **vectors) {
  const ir_inst *values[EMIT_MOST_FIELDS], *last = stores.at[stores.count - 1];
  matcher m = {.e = e, .store = last, .fields = emit_record_of(e, last).fields};
  if (stores.count != m.fields) return NULL;
  for (int k = 0; k < stores.count; k++)
    values[emit_record_of(e, stores.at[k]).field] = stores.at[k]->args.at[stores.at[k]->args.count - 1];
  for (; m.number < m.fields; m.number++) {
    m.operations = m.spread = 0, m.loaded = (xpu_text){.arena = e->arena};
    const char *vector = match(&m, values, false);
    if (!vector || !m.loaded.length) return NULL;
    vectors[m.number] = emit_converted(e, vector, values[0]->type, emit_memory_type(last->access->kind));
  }
  return m.loaded.data;
}
