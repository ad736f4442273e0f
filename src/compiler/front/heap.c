/* The objects that an iteration makes. Paths share an object until one of them changes it.
 *
 * A long list of numbers that is indexed at run time moves to a local array of the IR. If it may have
 * gaps, the array is twice as long, and its second half says which items are there. */
#include "compiler/front/heap.h"
#include "compiler/front/fill.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"

value pe_new_object(evaluator *e, value_kind kind, pe_object object) {
  object.birth = ++e->serial;
  object.stamp = e->now.heap.stamp;
  if (object.metatable.kind == V_NONE) object.metatable = pe_nil;
  XPU_PUSH(e->arena, e->now.heap.objects, XPU_COPY(e->arena, &object, 1));
  return (value){.kind = kind, .id = e->now.heap.objects.count - 1};
}

pe_object pe_copy_object(evaluator *e, const pe_object *object) {
  pe_object copy = *object;
  if (!object->local) copy.items = pe_values(e, object->items.count, object->items.at);
  copy.fields.at = XPU_COPY(e->arena, object->fields.at, object->fields.count);
  copy.fields.capacity = copy.fields.count;
  copy.borrows = false;
  return copy;
}

pe_object *pe_change(evaluator *e, value v) {
  pe_object **slot = &e->now.heap.objects.at[v.id];
  if ((*slot)->stamp != e->now.heap.stamp || (*slot)->borrows) {
    pe_object copy = pe_copy_object(e, *slot);
    copy.stamp = e->now.heap.stamp;
    *slot = XPU_COPY(e->arena, &copy, 1);
  }
  return *slot;
}

values pe_borrow_items(pe_object *object) {
  values items = object->items;
  object->items.capacity = items.count;
  return items;
}

pe_object *pe_lengthen(evaluator *e, value v) {
  pe_object **slot = &e->now.heap.objects.at[v.id];
  if ((*slot)->stamp == e->now.heap.stamp) return *slot;
  pe_object *earlier = *slot, *later = *slot = XPU_COPY(e->arena, earlier, 1);
  later->stamp = e->now.heap.stamp;
  later->borrows = true;
  later->items = pe_borrow_items(earlier);
  earlier->fields.capacity = earlier->fields.count;
  return later;
}

int pe_field_position(const pe_object *table, value key) {
  for (int k = 0; k < table->fields.count; k++)
    if (pe_same(table->fields.at[k].key, key)) return k;
  return -1;
}

pe_heap pe_fork(evaluator *e, pe_heap *heap) {
  int count = heap->objects.count;
  heap->stamp = ++e->serial;
  return (pe_heap){
      {XPU_COPY(e->arena, heap->objects.at, count), count, count}, ++e->serial, heap->truths, heap->filled};
}

pe_mark pe_mark_heap(evaluator *e) {
  e->now.heap.stamp = ++e->serial;
  return (pe_mark){e->now.heap.objects.count, e->now.heap.stamp};
}

value pe_box(evaluator *e, value *reg) {
  if (!pe_is_variable(*reg)) *reg = pe_new_object(e, V_CELL, (pe_object){.items = pe_values(e, 1, reg)});
  return *reg;
}

static ir_type local_type(const evaluator *e, int local) { return e->now.kernel->locals.at[local - 1].type; }

ir_type pe_item_type(evaluator *e, const pe_object *object) {
  if (object->local) return local_type(e, object->local);
  ir_type type = IR_VOID;
  for (const value *item = object->items.at; item < object->items.at + object->items.count; item++) {
    if ((item->kind != V_NUMBER && item->kind != V_BOOLEAN) || item->kind != object->items.at[0].kind)
      return IR_VOID;
    if (item->inst->type > type) type = item->inst->type;
  }
  return type;
}

int pe_new_local(evaluator *e, ir_type type, int count, bool gaps) {
  XPU_PUSH(e->arena, e->now.kernel->locals, (ir_local){"list", type, gaps ? 2 * count : count});
  return e->now.kernel->locals.count;
}

static bool has_room_for_gaps(const evaluator *e, int local, int count) {
  return local && e->now.kernel->locals.at[local - 1].length > count;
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

static ir_inst *presence(evaluator *e, int local, bool is_there) {
  return local_type(e, local) == IR_BOOL ? ir_bool(e->now.kernel, is_there) : pe_int(e, is_there);
}

ir_inst *pe_is_there(evaluator *e, const pe_object *object, ir_inst *position) {
  ir_inst *mark = pe_local_load(e, object->local, pe_op(e, IR_ADD, position, pe_int(e, object->items.count)));
  return mark->type == IR_BOOL ? mark
                               : pe_op(e, IR_LT, mark->type == IR_INT ? pe_int(e, 0) : pe_float(e, 0), mark);
}

void pe_store_item(evaluator *e, const pe_object *object, ir_inst *position, value item) {
  if (item.kind != V_NIL) pe_local_store(e, object->local, position, item.inst);
  if (pe_has_gaps(e, object))
    pe_local_store(e, object->local, pe_op(e, IR_ADD, position, pe_int(e, object->items.count)),
                   presence(e, object->local, item.kind != V_NIL));
}

static void store_presences(evaluator *e, const pe_object *object, int local) {
  pe_counting run = pe_begin_count(e, pe_int(e, object->items.count));
  ir_inst *position = pe_op(e, IR_ADD, run.index, pe_int(e, object->items.count));
  pe_local_store(e, local, position,
                 pe_has_gaps(e, object) ? pe_local_load(e, object->local, position)
                                        : presence(e, local, true));
  pe_end_count(e, &run);
}

void pe_store_items(evaluator *e, const pe_object *object, int local, int count) {
  if (has_room_for_gaps(e, local, count)) store_presences(e, object, local);
  pe_need_items(e, object, object->items.count);
  const value *items = object->items.at;
  for (int first = 0, end; first < object->items.count; first = end) {
    end = object->local ? object->items.count : first + 1;
    while (end < object->items.count && items[end].inst == items[first].inst) end++;
    if (!object->local && end == first + 1) {
      pe_local_store(e, local, pe_int(e, first), items[first].inst);
      continue;
    }
    pe_counting run = pe_begin_count(e, pe_int(e, end - first));
    ir_inst *position = pe_op(e, IR_ADD, run.index, pe_int(e, first));
    pe_local_store(e, local, position,
                   object->local ? pe_local_load(e, object->local, position) : items[first].inst);
    pe_end_count(e, &run);
  }
}

bool pe_item_is_integer(evaluator *e, const pe_object *object, int position) {
  if (!object->local) return pe_is_integer(object->items.at[position]);
  return local_type(e, object->local) == IR_INT || (object->integers && object->integers[position]);
}

bool *pe_integer_items(evaluator *e, const pe_object *object) {
  bool *integers = XPU_NEW(e->arena, bool, object->items.count);
  for (int k = 0; k < object->items.count; k++) integers[k] = pe_item_is_integer(e, object, k);
  return integers;
}

value pe_load_item(evaluator *e, const pe_object *object, int position) {
  if (!object->local) return object->items.at[position];
  pe_need_items(e, object, position + 1);
  ir_inst *item = pe_local_load(e, object->local, pe_int(e, position));
  const value there = pe_scalar(
      item->type == IR_F64 && pe_item_is_integer(e, object, position) ? pe_op1(e, IR_TO_INT, item) : item);
  if (!pe_has_gaps(e, object)) return there;
  pe_choice either[] = {{0, pe_nil}, {1, there}};
  ir_inst *tag = pe_select(e, pe_is_there(e, object, pe_int(e, position)), pe_int(e, 1), pe_int(e, 0));
  return pe_union(e, tag, (pe_choices){XPU_COPY(e->arena, either, 2), 2, 2});
}

values pe_load_items(evaluator *e, const pe_object *object) {
  if (!object->local) return object->items;
  values items = {0};
  for (int k = 0; k < object->items.count; k++) XPU_PUSH(e->arena, items, pe_load_item(e, object, k));
  return items;
}
