/* Tables that an iteration makes. Their keys are known while compiling, so they never allocate: a key that
 * is not chooses among those that the table has, by selects or, in a long list, through a local array. */
#include "compiler/front/columns.h"
#include "compiler/front/fill.h"
#include "compiler/front/growth.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/reach.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"
#include "compiler/front/team.h"

enum { MOST_POSSIBLE_KEYS = 64 };

const char pe_growing_table[] = "this table's size is not known at launch; give it all its keys first, in a "
                                "constructor or in a loop whose limits are constants or captured numbers";

value pe_new_table(evaluator *e) { return pe_new_object(e, V_OBJECT, (pe_object){0}); }

static value get_fixed(evaluator *e, const pe_object *table, value key) {
  const int item = pe_item_position(key, table->items.count);
  if (item >= 0) return pe_load_item(e, table, item);
  const value *field = pe_member_at(table, key);
  return field ? pe_load_member(e, *field) : pe_nil;
}

static void move_to_registers(evaluator *e, value table) {
  if (!pe_object_of(e, table)->local) return;
  values items = pe_load_items(e, pe_object_of(e, table));
  pe_object *object = pe_change(e, table);
  object->items = items;
  object->local = 0;
}

static bool would_widen(evaluator *e, const pe_object *list) {
  for (int k = 0; k < list->items.count && !list->local; k++)
    if (pe_item_is_integer(e, list, k) != pe_item_is_integer(e, list, 0)) return true;
  return false;
}

static bool is_all_constant(const pe_object *list) {
  for (int k = 0; k < list->items.count; k++)
    if (!list->items.at[k].inst || !pe_is_constant(list->items.at[k].inst)) return false;
  return true;
}

/* A short list loses too much by being in memory if it has constants, or integers among floats. */
static bool belongs_in_memory(evaluator *e, const pe_object *list, value key, value item) {
  if (list->local || pe_is_worth_memory(list->items.count, false)) return true;
  return !e->spells_lists_out && !list->type && item.kind != V_NIL &&
         pe_is_worth_memory(list->items.count, pe_is_counted(e, key.inst)) &&
         (item.kind != V_NONE || !(is_all_constant(list) || would_widen(e, list)));
}

/* Puts the items in a local array that can take `item` too, if there can be one. */
static bool move_to_memory(evaluator *e, value table, value key, value item) {
  const pe_object *object = pe_object_of(e, table);
  ir_type type = pe_item_type(e, object);
  const bool had_gaps = pe_has_gaps(e, object), gaps = had_gaps || item.kind == V_NIL;
  if (!type || !belongs_in_memory(e, object, key, item)) return false;
  if (item.kind != V_NONE && item.kind != V_NIL && !pe_share_type(&type, pe_scalar_type(e, item)))
    return false;
  if (gaps != had_gaps && (e->spells_lists_out || would_widen(e, object))) return false;
  e->has_saved_on_lists |= gaps || !pe_is_worth_memory(object->items.count, false);
  pe_keep_items(e, table, type, gaps);
  return true;
}

static void append(evaluator *e, value table, value item) {
  for (;;) {
    pe_object *object = pe_lengthen(e, table);
    if (object->items.count == PE_MAX_UNROLL)
      pe_refuse(e, "a table in a kernel holds at most %d elements; use a row of an array", PE_MAX_UNROLL);
    XPU_PUSH(e->arena, object->items, item);
    int next = object->fields.count ? pe_field_position(object, pe_integer(e, object->items.count + 1)) : -1;
    if (next < 0) return;
    object = pe_change(e, table);
    item = object->fields.at[next].value;
    memmove(&object->fields.at[next], &object->fields.at[next + 1],
            (size_t)(--object->fields.count - next) * sizeof(pe_field));
  }
}

static void add_key(evaluator *e, value table, value key, value item) {
  if (pe_same(key, pe_integer(e, pe_object_of(e, table)->items.count + 1))) {
    append(e, table, item);
    return;
  }
  pe_object *object = pe_lengthen(e, table);
  XPU_PUSH(e->arena, object->fields, (pe_field){key, item});
}

static bool fits_in_place(evaluator *e, value stored, value item) {
  const ir_type type = pe_local_of(e, stored.id)->type;
  return pe_scalar_type(e, item) == type ||
         (type == IR_F64 && pe_is_integer(item) && pe_is_small_integer(item.inst));
}

static void set_fixed(evaluator *e, value table, value key, value item) {
  const pe_object *before = pe_object_of(e, table);
  int count = before->items.count, position = pe_item_position(key, count + 1);
  if (position >= 0 && before->local) {
    if (position < count && item.kind != V_NIL && move_to_memory(e, table, key, item)) {
      pe_store_item(e, pe_object_of(e, table), pe_int(e, position), item);
      bool *integers = pe_integer_items(e, pe_object_of(e, table));
      integers[position] = pe_is_integer(item);
      pe_change(e, table)->integers = integers;
      return;
    }
    move_to_registers(e, table);
  }
  const value *member = pe_member_at(pe_object_of(e, table), key);
  if (member && member->kind == V_STORED && fits_in_place(e, *member, item)) {
    pe_local_store(e, member->id, pe_int(e, 0), item.inst);
    pe_member_at(pe_change(e, table), key)->inst = item.inst;
  } else if (member) {
    *pe_member_at(pe_change(e, table), key) = item;
  } else if (item.kind != V_NIL) {
    add_key(e, table, key, item);
  }
}

ir_inst *pe_is_item(evaluator *e, ir_inst *key, int count, ir_inst **position) {
  *position = pe_op(e, IR_SUB, key->type == IR_INT ? key : pe_op1(e, IR_TO_INT, key), pe_int(e, 1));
  return pe_op(e, IR_AND, pe_is_whole(e, key), pe_unsigned_less(e, *position, pe_int(e, count)));
}

static ir_inst *is_item(evaluator *e, value table, ir_inst *key, ir_inst **position) {
  return pe_is_item(e, key, pe_object_of(e, table)->items.count, position);
}

/* An item that might be nil would give the list gaps if it were stored again. */
static bool check_if_within(evaluator *e, value key, int count, ir_inst *inside) {
  if (!pe_is_integer(key) || !(pe_always_within(e, key.inst, count) ||
                               (key.inst->op == IR_INDUCTION && pe_stays_within(e, key.inst, count))))
    return false;
  pe_check(e, inside, "index \1 is outside this list", key.inst);
  return true;
}

value pe_item_or_nil(evaluator *e, value key, int count, ir_inst *inside, value item) {
  return check_if_within(e, key, count, inside) ? item : pe_or_nil(e, inside, item);
}

static bool holds_different_tables(evaluator *e, const pe_object *list) {
  bool *seen = XPU_NEW(e->arena, bool, e->now.heap.objects.count);
  for (const value *item = list->items.at; item < list->items.at + list->items.count; item++) {
    if (item->kind != V_OBJECT || seen[item->id]) return false;
    seen[item->id] = true;
  }
  return true;
}

static bool holds_one_slot(const pe_object *list) {
  for (int k = 0; k < list->items.count; k++)
    if (list->items.at[k].kind != V_SLOT || list->items.at[k].id != list->items.at[0].id) return false;
  return true;
}

/* The position is the union's tag. */
static value choose_table(evaluator *e, const pe_object *list, ir_inst *position, ir_inst *inside) {
  enum { MISSING = -1 };
  pe_choices choices = {0};
  for (int k = 0; k < list->items.count; k++) XPU_PUSH(e->arena, choices, (pe_choice){k, list->items.at[k]});
  if (!inside) return pe_union(e, position, choices);
  XPU_PUSH(e->arena, choices, (pe_choice){MISSING, pe_nil});
  return pe_union(e, pe_select(e, inside, position, pe_int(e, MISSING)), choices);
}

static values field_keys(evaluator *e, value table) {
  return pe_from(pe_keys(e, table), pe_object_of(e, table)->items.count);
}

static value get_item(evaluator *e, value table, value key) {
  const int count = pe_object_of(e, table)->items.count;
  if (key.kind != V_NUMBER || count == 0) return pe_nil;
  ir_inst *position, *inside = is_item(e, table, key.inst, &position);
  value item = pe_none;
  if (move_to_memory(e, table, key, pe_none)) {
    const pe_object *list = pe_object_of(e, table);
    position = pe_select(e, inside, position, pe_int(e, 0));
    item = pe_scalar(pe_local_load(e, list->local, position));
    if (item.inst->type == IR_F64 && pe_reads_integer(e, list, key))
      item.inst = pe_op1(e, IR_TO_INT, item.inst);
    if (pe_has_gaps(e, list))
      return pe_or_nil(e, pe_op(e, IR_AND, inside, pe_is_there(e, list->local, list->items.count, position)),
                       item);
  } else if (!pe_object_of(e, table)->type && holds_different_tables(e, pe_object_of(e, table))) {
    return choose_table(e, pe_object_of(e, table), position,
                        check_if_within(e, key, count, inside) ? NULL : inside);
  } else if (holds_one_slot(pe_object_of(e, table))) {
    item = pe_object_of(e, table)->items.at[0];
  } else {
    if (count > PE_MAX_CHOICES)
      pe_refuse(e, "a list of more than %d items that is indexed at run time must hold only numbers",
                PE_MAX_CHOICES);
    pe_label *label = pe_open(e);
    for (int k = 0; k < count; k++) {
      pe_leave_if(e, label,
                  k < count - 1 ? pe_op(e, IR_EQ, position, pe_int(e, k)) : ir_bool(e->now.kernel, true),
                  PE_VALUES(e, pe_load_item(e, pe_object_of(e, table), k)));
    }
    item = pe_first(e, pe_close(e, label));
  }
  return pe_object_of(e, table)->type ? item : pe_item_or_nil(e, key, count, inside, item);
}

value pe_table_get(evaluator *e, value table, value key) {
  value item;
  if (pe_get_while_filling(e, table, key, &item)) return item;
  if (pe_is_fixed_key(e, &key))
    return pe_from_columns(e, table, key, get_fixed(e, pe_object_of(e, table), key));
  pe_prefer_constant(e, key.inst, PE_UNROLL_IF_SMALL);
  pe_settle_lists(e);
  item = pe_from_columns(e, table, key, get_item(e, table, key));
  return pe_lookup(e, table, key, field_keys(e, table), item);
}

bool pe_may_grow(evaluator *e, value table, value key) {
  const pe_object *object = pe_object_of(e, table);
  int64_t low, high;
  if (object->type) return false;
  if (object->items.count == 0 && object->fields.count == 0) return true;
  if (pe_stays_within(e, key.inst, object->items.count) || !pe_reach(e, key.inst, &low, &high)) return false;
  for (int64_t k = low; k <= high; k++)
    if ((k < 1 || k > object->items.count) && pe_field_position(object, pe_integer(e, k)) < 0) return true;
  return false;
}

static ir_inst *replace_if_chosen(evaluator *e, value table, value key, value candidate, value item) {
  if (candidate.kind != key.kind) return ir_bool(e->now.kernel, false);
  ir_inst *chosen = pe_equal(e, key, candidate, true).inst;
  const value before = get_fixed(e, pe_object_of(e, table), candidate);
  if (!pe_same(item, before)) set_fixed(e, table, candidate, pe_choose(e, chosen, item, before));
  return chosen;
}

static values set_varying(evaluator *e, value table, value key, value item) {
  /* Paths that part now must not each have the list in an array of their own. */
  if (key.kind == V_NUMBER && item.kind == V_UNION && !pe_is_constant(pe_is_nil(e, item)))
    move_to_memory(e, table, key, pe_nil);
  const pe_object *list = pe_object_of(e, table);
  if (list->local || (pe_item_type(e, list) && pe_is_worth_memory(list->items.count, false)))
    PE_DISTRIBUTE_ALL(e, item, set_varying(e, table, key, item));
  ir_inst *position = NULL, *found = ir_bool(e->now.kernel, false);
  bool in_memory = key.kind == V_NUMBER && move_to_memory(e, table, key, item);
  values keys = in_memory ? field_keys(e, table) : pe_keys(e, table);
  if (!in_memory) move_to_registers(e, table);
  for (int k = 0; k < keys.count; k++)
    found = pe_op(e, IR_OR, found, replace_if_chosen(e, table, key, keys.at[k], item));
  if (key.kind == V_NUMBER)
    found = pe_op(e, IR_OR, is_item(e, table, key.inst, &position),
                  in_memory || pe_object_of(e, table)->fields.count ? found : ir_bool(e->now.kernel, false));
  if (item.kind != V_NIL) {
    if (pe_is_constant(found) && !found->integer) pe_refuse(e, "%s", pe_growing_table);
    pe_check(e, found, PE_FORMAT(e, "key \1 would grow a table: %s", pe_growing_table), key.inst);
  }
  if (!in_memory) return pe_nothing;
  if (item.kind != V_NIL && !pe_is_integer(item)) pe_change(e, table)->integers = NULL;
  pe_label *label = pe_open(e);
  pe_branch branch = pe_if(e, keys.count || item.kind == V_NIL ? is_item(e, table, key.inst, &position)
                                                               : ir_bool(e->now.kernel, true));
  pe_store_item(e, pe_object_of(e, table), position, item);
  pe_leave(e, label, pe_nothing);
  pe_else(e, &branch);
  pe_leave(e, label, pe_nothing);
  return pe_close(e, label);
}

/* `t[#t + 1] = x` under a condition: the list gets one more item, which may be nil. */
static void make_room(evaluator *e, value table, value key) {
  int64_t low, high;
  if (!pe_reach(e, key.inst, &low, &high) || high != pe_object_of(e, table)->items.count + 1) return;
  const pe_object *list = pe_object_of(e, table);
  if (pe_has_gaps(e, list) && !list->fields.count && high <= PE_MAX_UNROLL) {
    pe_lengthen_with_gaps(e, table, pe_item_type(e, list), (int)high);
    return;
  }
  move_to_registers(e, table);
  append(e, table, pe_nil);
}

/* `seen[n % 10] = true` in an empty table: it gets every key that there can be, with nil for a value. */
static void add_possible_keys(evaluator *e, value table, value key) {
  ir_bounds reach = pe_is_integer(key) ? ir_bounds_of(key.inst) : (ir_bounds){0, INT64_MAX};
  uint64_t span = (uint64_t)reach.greatest - (uint64_t)reach.least;
  if (span >= MOST_POSSIBLE_KEYS) pe_insist_on_constant(e, key.inst, pe_growing_table);
  for (int k = 0; k <= (int)span; k++) add_key(e, table, pe_integer(e, reach.least + k), pe_nil);
}

static void set(evaluator *e, value table, value key, value item) {
  pe_need_identity(e, table);
  if (pe_set_while_filling(e, table, key, item)) return;
  const bool has_room = pe_has_room(e, table, key, item);
  if (pe_is_fixed_key(e, &key)) {
    if (key.kind == V_NUMBER && key.inst->number != key.inst->number) pe_fault(e, "table index is NaN");
    set_fixed(e, table, key, item);
    return;
  }
  if (!has_room && pe_may_grow(e, table, key)) {
    pe_try_filling(e, table, key, item);
    pe_need_constant(e, key.inst, pe_growing_table);
    if (item.kind != V_NIL && pe_keys(e, table).count == 0) add_possible_keys(e, table, key);
    if (item.kind != V_NIL) make_room(e, table, key);
  }
  pe_prefer_constant(e, key.inst, PE_UNROLL_IF_SMALL);
  pe_note_replacement(e, pe_object_of(e, table), item);
  set_varying(e, table, key, item);
}

static values set_everywhere(evaluator *e, value table, value key, value item) {
  if (key.kind == V_NUMBER && pe_goes_by_value(e, item))
    PE_DISTRIBUTE_ALL(e, item, set_everywhere(e, table, key, item));
  const value held = key.kind == V_NUMBER ? pe_slot_for(e, table, item) : item;
  pe_set_in_copies(e, table, key, held, set);
  set(e, table, key, held);
  if (held.kind == V_SLOT && !e->now.dead) pe_set_columns(e, table, key, held, item);
  return pe_nothing;
}

void pe_table_set(evaluator *e, value table, value key, value item) {
  pe_check_own(e, table, table.name);
  set_everywhere(e, table, key, pe_as_given(e, item));
}

static const char holes[] = "the length of a table with gaps is not defined";

static ir_inst *count_items_there(evaluator *e, const pe_object *list) {
  const int count = pe_new_local(e, IR_INT, 1, false);
  ir_inst *zero = pe_int(e, 0);
  pe_local_store(e, count, zero, zero);
  ir_inst *kept = pe_kept_length(e, list->local, list->items.count, zero),
          *is_kept = pe_op(e, IR_LE, zero, kept);
  pe_counting each = pe_begin_count(e, pe_select(e, is_kept, zero, pe_int(e, list->items.count)));
  ir_inst *is_there = pe_is_there(e, list->local, list->items.count, each.index),
          *so_far = pe_local_load(e, count, zero);
  pe_check(e, pe_op(e, IR_OR, pe_op1(e, IR_NOT, is_there), pe_op(e, IR_EQ, so_far, each.index)), holes, NULL);
  pe_local_store(e, count, zero, pe_op(e, IR_ADD, so_far, pe_select(e, is_there, pe_int(e, 1), zero)));
  pe_end_count(e, &each);
  /* Its bounds show how far `t[#t + 1]` and a loop over the list may reach. */
  ir_inst *length =
      pe_op(e, IR_MIN, pe_op(e, IR_MAX, pe_op(e, IR_MAX, pe_local_load(e, count, zero), kept), zero),
            pe_int(e, list->items.count));
  pe_fact_of(e, length)->counts = list->items.count;
  return length;
}

ir_inst *pe_table_length(evaluator *e, value table) {
  const pe_object *object = pe_object_of(e, table);
  pe_need_items(e, object, object->items.count);
  ir_inst *length = pe_int(e, object->items.count), *ended = ir_bool(e->now.kernel, false);
  if (pe_has_gaps(e, object)) length = count_items_there(e, object);
  for (int k = 0; k < object->items.count && !object->local; k++) {
    ir_inst *nil = pe_is_nil(e, object->items.at[k]);
    pe_check(e, pe_op(e, IR_OR, pe_op1(e, IR_NOT, ended), nil), holes, NULL);
    length = pe_op(e, IR_SUB, length, pe_select(e, nil, pe_int(e, 1), pe_int(e, 0)));
    ended = nil;
  }
  for (const pe_field *field = object->fields.at; field < object->fields.at + object->fields.count; field++)
    if (pe_is_integer(field->key) && field->key.inst->integer > 0)
      pe_check(e, pe_is_nil(e, field->value), holes, NULL);
  return length;
}
