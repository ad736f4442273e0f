/* The objects that an iteration makes. Paths share an object until one of them changes it. */
#include "compiler/front/heap.h"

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

bool pe_same_shape(const pe_object *a, const pe_object *b) {
  if (a->function != b->function || a->type != b->type || a->items.count != b->items.count ||
      a->fields.count != b->fields.count || a->metatable.kind != b->metatable.kind ||
      (a->metatable.kind == V_HOST && a->metatable.what != b->metatable.what))
    return false;
  for (int k = 0; k < a->fields.count; k++)
    if (pe_field_position(b, a->fields.at[k].key) < 0) return false;
  return true;
}

int pe_item_position(value key, int count) {
  return pe_is_integer(key) && pe_is_constant(key.inst) && key.inst->integer >= 1 &&
                 key.inst->integer <= count
             ? (int)key.inst->integer - 1
             : -1;
}

value *pe_member_at(const pe_object *table, value key) {
  const int item = pe_item_position(key, table->items.count),
            field = item < 0 ? pe_field_position(table, key) : -1;
  return field >= 0                   ? &table->fields.at[field].value
         : item >= 0 && !table->local ? &table->items.at[item]
                                      : NULL;
}

int pe_find_birth(const pe_heap *heap, int birth) {
  for (int id = 0; id < heap->objects.count; id++)
    if (heap->objects.at[id]->birth == birth) return id;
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
