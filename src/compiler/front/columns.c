/* A list whose records are sorted or replaced at run time, as in `force[i] = force[i] + f`, could soon hold
 * any of them anywhere. But such records are seldom changed, and then a copy is as good as the record. So the
 * list keeps a column of each member, and a V_SLOT for the item, and reading makes a new record.
 *
 * Which shapes go by value is learned at the first such store. All records that have been copied are marked.
 * If one is changed, or compared with another, the evaluator starts again with that shape going by reference.
 */
#include "compiler/front/columns.h"
#include "compiler/front/fill.h"
#include "compiler/front/index.h"
#include "compiler/front/paths.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"

enum { SHORTEST_LIST = 4, MOST_MEMBERS = 32 };

typedef struct pe_shape_of_record {
  uint64_t hash;
  bool by_value;
  bool is_replaced; /* and not just moved about */
} shape;

static uint64_t hash_of(const pe_object *table) {
  uint64_t keys = 0;
  for (int k = 0; k < table->fields.count; k++) keys += pe_mix(0, (uintptr_t)table->fields.at[k].key.what);
  const void *class = table->metatable.kind == V_HOST ? table->metatable.what : table->type;
  return pe_mix(pe_mix(keys, (uint64_t)table->items.count), (uintptr_t) class);
}

static shape *shape_of(evaluator *e, const pe_object *table) {
  const uint64_t hash = hash_of(table);
  for (int k = 0; k < e->shapes.count; k++)
    if (e->shapes.at[k].hash == hash) return &e->shapes.at[k];
  return NULL;
}

static int count_members(const pe_object *record) { return record->items.count + record->fields.count; }

static value *member_at(const pe_object *record, int k) {
  return k < record->items.count ? &record->items.at[k] : &record->fields.at[k - record->items.count].value;
}

static bool is_never_nil(evaluator *e, value v) { return pe_same(v, pe_assume_nil(e, v, false)); }

static bool can_be_copied(evaluator *e, const pe_object *record) {
  bool can = !e->spells_lists_out && !record->function && !record->replaced && !pe_has_gaps(e, record) &&
             !pe_is_being_filled(e, record) && count_members(record) > 0 &&
             count_members(record) <= MOST_MEMBERS &&
             (record->metatable.kind == V_NIL || pe_is_fixed_object(record->metatable));
  for (int k = 0; k < record->fields.count && can; k++) can = record->fields.at[k].key.kind == V_STRING;
  for (int k = record->local ? record->items.count : 0; k < count_members(record) && can; k++)
    can = is_never_nil(e, *member_at(record, k));
  return can;
}

static bool holds(evaluator *e, const pe_object *list, value table) {
  for (int k = 0; k < list->items.count && !list->local; k++) {
    const pe_choices choices = pe_choices_of(e, list->items.at[k]);
    for (int c = 0; c < choices.count; c++)
      if (pe_same(choices.at[c].value, table)) return true;
  }
  return false;
}

void pe_note_replacement(evaluator *e, const pe_object *list, value item) {
  const pe_choices choices = pe_choices_of(e, item);
  if (!choices.count || choices.at[0].value.kind != V_OBJECT || list->type ||
      list->items.count < SHORTEST_LIST)
    return;
  const pe_object *record = pe_object_of(e, choices.at[0].value);
  if (!shape_of(e, record)) {
    XPU_PUSH(e->lasting, e->shapes, (shape){.hash = hash_of(record), .by_value = can_be_copied(e, record)});
    if (shape_of(e, record)->by_value) pe_start_again(e);
  }
  if (shape_of(e, record)->is_replaced || holds(e, list, choices.at[0].value)) return;
  shape_of(e, record)->is_replaced = true;
  if (e->placings.count) pe_start_again(e);
}

bool pe_gets_replaced(evaluator *e, const pe_object *table) {
  const shape *known = shape_of(e, table);
  return known && known->is_replaced;
}

bool pe_goes_by_value(evaluator *e, value item) {
  const pe_choices *choices = item.what;
  for (int k = 0; item.kind == V_UNION && k < choices->count; k++)
    if (pe_goes_by_value(e, choices->at[k].value)) return true;
  const shape *known = item.kind == V_OBJECT ? shape_of(e, pe_object_of(e, item)) : NULL;
  return known && known->by_value && can_be_copied(e, pe_object_of(e, item));
}

void pe_need_identity(evaluator *e, value table) {
  const int copied_as = pe_object_of(e, table)->copied_as;
  if (!copied_as) return;
  e->shapes.at[copied_as - 1].by_value = false;
  pe_start_again(e);
}

/* A field of the list, with the slot for its key, is a record of that shape whose members are the columns. */
static value columns_of(evaluator *e, value list, value slot) {
  const value *columns = pe_member_at(pe_object_of(e, list), slot);
  return columns ? *columns : pe_nil;
}

value pe_slot_for(evaluator *e, value list, value item) {
  if (item.kind != V_OBJECT || pe_object_of(e, list)->type || pe_object_of(e, list)->token ||
      !pe_goes_by_value(e, item))
    return item;
  const value slot = {.kind = V_SLOT, .id = (int)(shape_of(e, pe_object_of(e, item)) - e->shapes.at) + 1};
  const value columns = columns_of(e, list, slot);
  const bool fits = columns.kind == V_NIL || (columns.kind == V_OBJECT &&
                                              pe_same_shape(pe_object_of(e, columns), pe_object_of(e, item)));
  return fits ? slot : item;
}

static void mark_as_copied(evaluator *e, value record, value slot) {
  const bool has_twins = pe_object_of(e, record)->token;
  for (value v = {.kind = V_OBJECT}; v.id < e->now.heap.objects.count; v.id++)
    if ((v.id == record.id || (has_twins && pe_object_of(e, v)->token)) && !pe_object_of(e, v)->copied_as)
      pe_change(e, v)->copied_as = slot.id;
}

static values set_column(evaluator *e, value list, value column, value key, value member) {
  PE_DISTRIBUTE_ALL(e, column, set_column(e, list, column, key, member));
  /* A key that is not fixed may be any that the list has. */
  const values keys = pe_is_constant(key.inst) ? pe_nothing : pe_keys(e, list);
  for (const value *known = keys.at; known < keys.at + keys.count; known++)
    if (known->kind == V_NUMBER && pe_item_position(*known, pe_object_of(e, column)->items.count) < 0 &&
        pe_field_position(pe_object_of(e, column), *known) < 0)
      pe_table_set(e, column, *known, member);
  pe_table_set(e, column, key, member);
  return pe_nothing;
}

void pe_set_columns(evaluator *e, value list, value key, value slot, value record) {
  e->has_saved_on_lists = true;
  mark_as_copied(e, record, slot);
  const pe_object members = pe_load_object(e, pe_object_of(e, record));
  if (columns_of(e, list, slot).kind == V_NIL) {
    pe_object columns = pe_copy_object(e, &members);
    for (int k = 0; k < count_members(&columns); k++) *member_at(&columns, k) = pe_new_table(e);
    columns.token = NULL, columns.copied_as = slot.id; /* which also tells it from a list */
    const pe_field field = {slot, pe_new_object(e, V_OBJECT, columns)};
    XPU_PUSH(e->arena, pe_change(e, list)->fields, field);
  }
  const pe_object columns = pe_copy_object(e, pe_object_of(e, columns_of(e, list, slot)));
  for (int k = 0; k < count_members(&members) && !e->now.dead; k++) {
    const value *column = k < members.items.count
                              ? &columns.items.at[k]
                              : pe_member_at(&columns, members.fields.at[k - members.items.count].key);
    set_column(e, list, *column, key, *member_at(&members, k));
  }
}

static bool is_unsettled(evaluator *e, value list) {
  const pe_object *object = pe_object_of(e, list);
  if (object->local || object->function || object->items.count < SHORTEST_LIST) return false;
  bool has_record = false;
  for (int k = object->items.count; k-- > 0;) {
    if (pe_slot_for(e, list, object->items.at[k]).kind != V_SLOT) return false;
    has_record |= object->items.at[k].kind == V_OBJECT;
  }
  return has_record;
}

void pe_settle_lists(evaluator *e) {
  for (value list = {.kind = V_OBJECT, .id = e->now.team_objects};
       e->shapes.count && list.id < e->now.heap.objects.count; list.id++) {
    if (pe_object_of(e, list)->copied_as || !is_unsettled(e, list)) continue;
    for (int k = 0; k < pe_object_of(e, list)->items.count; k++)
      if (pe_object_of(e, list)->items.at[k].kind == V_OBJECT)
        pe_table_set(e, list, pe_integer(e, k + 1), pe_object_of(e, list)->items.at[k]);
  }
}

static value read_record(evaluator *e, value columns, value key, value slot) {
  PE_DISTRIBUTE(e, columns, read_record(e, columns, key, slot));
  pe_object record = pe_copy_object(e, pe_object_of(e, columns));
  for (int k = 0; k < count_members(&record); k++)
    *member_at(&record, k) = pe_assume_nil(e, pe_raw_index(e, *member_at(&record, k), key), false);
  record.token = NULL, record.copied_as = slot.id;
  return e->now.dead ? pe_none : pe_new_object(e, V_OBJECT, record);
}

value pe_from_columns(evaluator *e, value list, value key, value item) {
  if (item.kind == V_SLOT)
    return read_record(e, pe_assume_nil(e, columns_of(e, list, item), false), key, item);
  if (item.kind != V_UNION) return item;
  pe_choices choices = pe_choices_of(e, item);
  const value there = pe_assume_nil(e, item, false);
  if (there.kind == V_SLOT) { /* keeps the tag, and what is known of it */
    const value record = pe_from_columns(e, list, key, there);
    if (record.kind != V_OBJECT) return pe_choose(e, pe_is_nil(e, item), pe_nil, record);
    choices.at = XPU_COPY(e->arena, choices.at, choices.count);
    for (int k = 0; k < choices.count; k++)
      if (choices.at[k].value.kind == V_SLOT) choices.at[k].value = record;
    return pe_union(e, item.inst, choices);
  }
  for (int k = 0; k < choices.count; k++)
    if (choices.at[k].value.kind == V_SLOT) PE_DISTRIBUTE(e, item, pe_from_columns(e, list, key, item));
  return item;
}
