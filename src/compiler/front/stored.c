/* The parts of tables that are kept in local arrays of the IR, because they are indexed at run time.
 *
 * A list of numbers moves there whole. If it may have gaps, a mark for each item says whether it is there,
 * and then comes its length, or -1 once a gap has opened. A single member that moves there is a V_STORED. */
#include "compiler/front/stored.h"
#include "compiler/front/fill.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"

static ir_type local_type(const evaluator *e, int local) { return pe_local_of(e, local)->type; }

ir_type pe_scalar_type(const evaluator *e, value member) {
  if (member.kind != V_NUMBER && member.kind != V_BOOLEAN && member.kind != V_STORED) return IR_VOID;
  return member.inst ? member.inst->type : local_type(e, member.id);
}

ir_type pe_item_type(evaluator *e, const pe_object *object) {
  if (object->local) return local_type(e, object->local);
  ir_type type = IR_VOID;
  for (int k = 0; k < object->items.count; k++)
    if (!pe_share_type(&type, pe_scalar_type(e, object->items.at[k]))) return IR_VOID;
  return type;
}

int pe_new_local(evaluator *e, ir_type type, int count, bool gaps) {
  XPU_PUSH(e->arena, e->now.kernel->locals, (ir_local){"list", type, gaps ? 2 * count + 1 : count});
  return e->now.kernel->locals.count;
}

static bool has_room_for_gaps(const evaluator *e, int local, int count) {
  return local && pe_local_of(e, local)->length > count;
}

bool pe_has_gaps(const evaluator *e, const pe_object *object) {
  return has_room_for_gaps(e, object->local, object->items.count);
}

ir_inst *pe_local_load(evaluator *e, int local, ir_inst *position) {
  ir_inst *load = ir_emit(&e->now.b, IR_LOCAL_LOAD, local_type(e, local), 1, &position);
  load->integer = local - 1;
  return load;
}

void pe_local_store(evaluator *e, int local, ir_inst *position, ir_inst *item) {
  if (item->type != local_type(e, local)) item = pe_widen(e, item, NULL);
  ir_emit(&e->now.b, IR_LOCAL_STORE, IR_VOID, 2, (ir_inst *[]){position, item})->integer = local - 1;
}

ir_inst *pe_is_there(evaluator *e, int local, int count, ir_inst *position) {
  ir_inst *mark = pe_local_load(e, local, pe_op(e, IR_ADD, position, pe_int(e, count)));
  return mark->type == IR_BOOL ? mark
                               : pe_op(e, IR_LT, mark->type == IR_INT ? pe_int(e, 0) : pe_float(e, 0), mark);
}

ir_inst *pe_kept_length(evaluator *e, int local, int count, ir_inst *start) {
  if (local_type(e, local) == IR_BOOL) return pe_int(e, -1);
  ir_inst *length = pe_local_load(e, local, pe_op(e, IR_ADD, start, pe_int(e, 2 * (int64_t)count)));
  return length->type == IR_INT ? length : pe_op1(e, IR_TO_INT, length);
}

static void keep_length(evaluator *e, int local, int count, ir_inst *start, ir_inst *length) {
  if (local_type(e, local) != IR_BOOL)
    pe_local_store(e, local, pe_op(e, IR_ADD, start, pe_int(e, 2 * (int64_t)count)),
                   local_type(e, local) == IR_INT ? length : pe_to_float(e, length));
}

static void store_mark(evaluator *e, int local, int count, ir_inst *position, ir_inst *is_there) {
  const ir_type type = local_type(e, local);
  ir_inst *mark = type == IR_BOOL  ? is_there
                  : type == IR_INT ? pe_select(e, is_there, pe_int(e, 1), pe_int(e, 0))
                                   : pe_select(e, is_there, pe_float(e, 1), pe_float(e, 0));
  pe_local_store(e, local, pe_op(e, IR_ADD, position, pe_int(e, count)), mark);
}

void pe_set_there(evaluator *e, int local, int count, ir_inst *start, ir_inst *position, ir_inst *is_there) {
  ir_inst *length = pe_kept_length(e, local, count, start), *key = pe_op(e, IR_ADD, position, pe_int(e, 1));
  ir_inst *was_there = pe_op(e, IR_LT, position, length);
  ir_inst *is_at_end = pe_op(e, IR_EQ, pe_select(e, is_there, position, key), length);
  ir_inst *changed = pe_select(e, is_at_end, pe_select(e, is_there, key, position), pe_int(e, -1));
  keep_length(e, local, count, start, pe_select(e, pe_op(e, IR_EQ, is_there, was_there), length, changed));
  store_mark(e, local, count, pe_op(e, IR_ADD, start, position), is_there);
}

void pe_store_item(evaluator *e, const pe_object *object, ir_inst *position, value item) {
  if (item.kind != V_NIL) pe_local_store(e, object->local, position, item.inst);
  if (pe_has_gaps(e, object))
    pe_set_there(e, object->local, object->items.count, pe_int(e, 0), position,
                 ir_bool(e->now.kernel, item.kind != V_NIL));
}

/* For a local array that is made for `count`. */
static void store_presences(evaluator *e, const pe_object *object, int local, int count) {
  const int had = object->items.count;
  ir_inst *zero = pe_int(e, 0);
  keep_length(e, local, count, zero, zero);
  pe_counting run = pe_begin_count(e, pe_int(e, had));
  pe_set_there(e, local, count, zero, run.index,
               pe_has_gaps(e, object) ? pe_is_there(e, object->local, had, run.index)
                                      : ir_bool(e->now.kernel, true));
  pe_end_count(e, &run);
  run = pe_begin_count(e, pe_int(e, count - had));
  store_mark(e, local, count, pe_op(e, IR_ADD, run.index, pe_int(e, had)), ir_bool(e->now.kernel, false));
  pe_end_count(e, &run);
}

void pe_store_items(evaluator *e, const pe_object *object, int local, int count) {
  if (has_room_for_gaps(e, local, count)) store_presences(e, object, local, count);
  pe_need_items(e, object, object->items.count);
  const value *items = object->local ? NULL : pe_load_items(e, object).at;
  for (int first = 0, end; first < object->items.count; first = end) {
    end = object->local ? object->items.count : first + 1;
    while (end < object->items.count && items[end].inst == items[first].inst) end++;
    if (!object->local && end == first + 1) {
      pe_local_store(e, local, pe_int(e, first), items[first].inst);
      continue;
    }
    pe_counting run = pe_begin_count(e, pe_int(e, end - first));
    ir_inst *position = pe_op(e, IR_ADD, run.index, pe_int(e, first));
    ir_inst *item = object->local ? pe_local_load(e, object->local, position) : items[first].inst;
    if (pe_has_gaps(e, object) && item->type != local_type(e, local))
      item = pe_widen(e, item, pe_is_there(e, object->local, object->items.count, position));
    pe_local_store(e, local, position, item);
    pe_end_count(e, &run);
  }
}

bool pe_item_is_integer(evaluator *e, const pe_object *object, int position) {
  if (!object->local) return pe_scalar_type(e, object->items.at[position]) == IR_INT;
  return local_type(e, object->local) == IR_INT || (object->integers && object->integers[position]);
}

bool pe_reads_integer(evaluator *e, const pe_object *list, value key) {
  const int only = pe_item_position(key, list->items.count);
  if (only >= 0) return pe_item_is_integer(e, list, only);
  for (int k = 0; k < list->items.count; k++)
    if (!pe_item_is_integer(e, list, k)) return false;
  return true;
}

bool *pe_integer_items(evaluator *e, const pe_object *object) {
  bool *integers = XPU_NEW(e->arena, bool, object->items.count);
  for (int k = 0; k < object->items.count; k++) integers[k] = pe_item_is_integer(e, object, k);
  return integers;
}

value pe_load_member(evaluator *e, value member) {
  if (member.kind != V_STORED) return member;
  return pe_scalar(member.inst ? member.inst : pe_local_load(e, member.id, pe_int(e, 0)));
}

value pe_load_item(evaluator *e, const pe_object *object, int position) {
  if (!object->local) return pe_load_member(e, object->items.at[position]);
  pe_need_items(e, object, position + 1);
  ir_inst *item = pe_local_load(e, object->local, pe_int(e, position));
  const value there = pe_scalar(
      item->type == IR_F64 && pe_item_is_integer(e, object, position) ? pe_op1(e, IR_TO_INT, item) : item);
  if (!pe_has_gaps(e, object)) return there;
  pe_choice either[] = {{0, pe_nil}, {1, there}};
  ir_inst *tag = pe_select(e, pe_is_there(e, object->local, object->items.count, pe_int(e, position)),
                           pe_int(e, 1), pe_int(e, 0));
  return pe_union(e, tag, (pe_choices){XPU_COPY(e->arena, either, 2), 2, 2});
}

values pe_load_items(evaluator *e, const pe_object *object) {
  values items = {0};
  for (int k = 0; k < object->items.count; k++) XPU_PUSH(e->arena, items, pe_load_item(e, object, k));
  return items;
}

bool pe_is_stored(const pe_object *object) {
  bool is_stored = object->local;
  for (int k = 0; k < object->items.count && !is_stored; k++)
    is_stored = object->items.at[k].kind == V_STORED;
  for (int k = 0; k < object->fields.count; k++) is_stored |= object->fields.at[k].value.kind == V_STORED;
  return is_stored;
}

pe_object pe_load_object(evaluator *e, const pe_object *object) {
  pe_object copy = pe_copy_object(e, object);
  copy.items = pe_load_items(e, object);
  copy.local = 0;
  for (int k = 0; k < copy.fields.count; k++)
    copy.fields.at[k].value = pe_load_member(e, copy.fields.at[k].value);
  return copy;
}

bool pe_is_small_integer(const ir_inst *inst) {
  return inst && pe_is_constant(inst) && inst->type == IR_INT && inst->integer == (int32_t)inst->integer;
}

int pe_keep_member(evaluator *e, value table, value key, ir_type type) {
  const value member = *pe_member_at(pe_object_of(e, table), key);
  if (member.kind == V_STORED && local_type(e, member.id) == type) return member.id;
  const value stored = {
      .kind = V_STORED, .id = pe_new_local(e, type, 1, false), .inst = pe_load_member(e, member).inst};
  pe_local_store(e, stored.id, pe_int(e, 0), stored.inst);
  *pe_member_at(pe_change(e, table), key) = stored;
  return stored.id;
}

int pe_keep_items(evaluator *e, value table, ir_type type, bool gaps) {
  const pe_object *list = pe_object_of(e, table);
  if (list->local && local_type(e, list->local) == type && pe_has_gaps(e, list) == gaps) return list->local;
  const int local = pe_new_local(e, type, list->items.count, gaps);
  pe_store_items(e, list, local, list->items.count);
  pe_change(e, table)->integers = pe_integer_items(e, list);
  return pe_change(e, table)->local = local;
}

void pe_lengthen_with_gaps(evaluator *e, value table, ir_type type, int count) {
  const int local = pe_new_local(e, type, count, true);
  pe_store_items(e, pe_object_of(e, table), local, count);
  pe_object *list = pe_change(e, table);
  bool *integers = XPU_NEW(e->arena, bool, count);
  for (int k = 0; k < list->items.count; k++) integers[k] = pe_item_is_integer(e, list, k);
  list->items = (values){.count = count}, list->local = local, list->integers = integers;
}
