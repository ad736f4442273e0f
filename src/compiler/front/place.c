/* Arrays, their rows, and structs that lie in arrays or in the argument block. Such a value is a reference:
 * indexing it checks the index and gives a narrower reference, until a scalar is loaded or stored. */
#include "compiler/front/evaluator.h"

#include <stddef.h>

static pe_place *place_of(value v) { return (pe_place *)v.what; }

static bool in_array(const pe_place *place) { return place->access.array >= 0; }

static const pe_place *intern(evaluator *e, pe_place like) {
  for (int k = 0; k < e->places.count; k++) {
    const pe_place *known = e->places.at[k];
    if (known->parent == like.parent && known->step == like.step &&
        known->access.array == like.access.array && known->type == like.type)
      return known;
  }
  like.access.name = xpu_arena_format(e->lasting, "%s", like.access.name);
  XPU_PUSH(e->lasting, e->places, XPU_COPY(e->lasting, &like, 1));
  return e->places.at[e->places.count - 1];
}

value pe_array(evaluator *e, int array) {
  const ir_array *info = &e->arrays.at[array];
  pe_place place = {.type = info->element,
                    .open_axes = info->rank,
                    .access = {.array = array, .name = info->name, .kind = info->element->kind}};
  return (value){.kind = V_PLACE, .what = intern(e, place)};
}

value pe_block_record(evaluator *e, const xpu_type *type, const char *name, ir_inst *offset) {
  pe_place place = {.type = type, .step = name, .access = {.array = -1, .name = name}};
  return (value){.kind = V_PLACE, .what = intern(e, place), .leaf_count = 1, .inst = offset};
}

ir_inst *pe_dim_member(evaluator *e, const pe_place *place, int axis, size_t member) {
  const ir_array *array = &e->arrays.at[place->access.array];
  if (array->shared) {
    xpu_int known;
    memcpy(&known, (const char *)&array->shared[array->rank - place->open_axes + axis] + member,
           sizeof known);
    return pe_int(e, known);
  }
  size_t offset =
      sizeof(xpu_slot) + (size_t)(array->rank - place->open_axes + axis) * sizeof(xpu_dim) + member;
  return pe_read_block(e, pe_int(e, array->offset + (int64_t)offset), XPU_I64);
}

/* Whether it is all of a distributed array, and not a row or an element of one. */
static bool is_split(const evaluator *e, const pe_place *place) {
  return in_array(place) && !place->parent && e->arrays.at[place->access.array].split;
}

static ir_inst *split_member(evaluator *e, const pe_place *place, size_t member) {
  return pe_dim_member(e, place, place->open_axes, member);
}

ir_inst *pe_extent(evaluator *e, const pe_place *place, int axis) {
  return axis == 0 && is_split(e, place) ? split_member(e, place, offsetof(ir_split, extent))
                                         : pe_dim_member(e, place, axis, offsetof(xpu_dim, extent));
}

static void refuse_if_split(evaluator *e, const pe_place *place) {
  if (is_split(e, place))
    pe_refuse(e, "'%s' is distributed, so a kernel cannot use all of it at once; index its rows",
              place->access.name);
}

static void local_bounds(evaluator *e, const pe_place *p, ir_inst **first, ir_inst **count) {
  *first = p->open_axes ? pe_dim_member(e, p, 0, offsetof(xpu_dim, lower)) : pe_int(e, 1);
  *count = p->open_axes ? pe_dim_member(e, p, 0, offsetof(xpu_dim, extent)) : pe_int(e, p->type->count);
}

void pe_place_bounds(evaluator *e, value place, ir_inst **first, ir_inst **count) {
  refuse_if_split(e, place.what);
  local_bounds(e, place.what, first, count);
}

ir_inst *pe_same_indices(evaluator *e, value a, value b) {
  ir_inst *same = ir_bool(e->now.kernel, true);
  for (int k = 0; k < a.leaf_count; k++)
    same = pe_op(e, IR_AND, same, pe_op(e, IR_EQ, pe_leaves(&a)[k], pe_leaves(&b)[k]));
  return same;
}

static value step_to_field(evaluator *e, value place, const xpu_field *field) {
  pe_place next = {
      .type = field->type, .access = place_of(place)->access, .parent = place.what, .step = field};
  next.access.name = PE_FORMAT(e, "%s.%s", next.access.name, field->name);
  next.access.kind = field->type->kind;
  next.access.offset += (int64_t)field->offset;
  if (!in_array(&next)) place.inst = pe_op(e, IR_ADD, place.inst, pe_int(e, (int64_t)field->offset));
  place.what = intern(e, next);
  return place;
}

static value step_to_element(evaluator *e, value place, value key) {
  const pe_place *from = place.what;
  pe_place next = {
      .type = from->type, .open_axes = from->open_axes - 1, .access = from->access, .parent = from};
  ir_inst *first, *count;
  local_bounds(e, from, &first, &count);
  ir_inst *index = pe_checked_index(e, key, first, count, from->access.name,
                                    is_split(e, from) ? xpu_reach_remark(e->request->share) : "");
  if (!from->open_axes) {
    if (next.access.fixed_count == XPU_MAX_RANK)
      pe_refuse(e, "fixed arrays are nested more than %d deep", XPU_MAX_RANK);
    next.type = from->type->element;
    next.open_axes = 0;
    next.access.kind = next.type->kind;
    next.access.fixed[next.access.fixed_count].extent = from->type->count;
    next.access.fixed[next.access.fixed_count++].stride = (int64_t)next.type->size;
  }
  if (in_array(from)) {
    place = pe_with_leaves(e, place, place.leaf_count + 1);
    pe_leaves(&place)[place.leaf_count - 1] = index;
  } else {
    /* A constant offset is read ahead of any check, so it must be inside. */
    if (pe_is_constant(index) && (index->integer < 1 || index->integer > from->type->count)) index = first;
    place.inst = pe_op(e, IR_ADD, place.inst,
                       pe_op(e, IR_MUL, pe_op(e, IR_SUB, index, first), pe_int(e, (int64_t)next.type->size)));
  }
  place.what = intern(e, next);
  return place;
}

value pe_place_step(evaluator *e, value place, value key) {
  const pe_place *from = place.what;
  const xpu_field *field = from->open_axes ? NULL : pe_field_named(from->type, key);
  if (!field && !from->open_axes && from->type->kind == XPU_STRUCT) return pe_no_such_field(e, place, key);
  place.id = 0;
  place = field ? step_to_field(e, place, field) : step_to_element(e, place, key);
  return e->now.dead ? pe_none : place;
}

static void check_split_access(evaluator *e, ir_op op, value place) {
  const pe_place *to = place.what;
  refuse_if_split(e, to);
  ir_inst *row = pe_leaves(&place)[0];
  if (op == IR_LOAD)
    e->arrays.at[to->access.array].reaches |= row != ir_floating(e->now.kernel, IR_INDEX, IR_INT, 0, 0);
  else if (!e->request->options.unchecked)
    pe_check_range(e, row, split_member(e, to, offsetof(ir_split, first_owned)),
                   split_member(e, to, offsetof(ir_split, last_owned)),
                   PE_FORMAT(e, "cannot write to row \1 of '%s', which is a ghost (this rank owns \1..\1),",
                             to->access.name));
}

ir_inst *pe_access(evaluator *e, ir_op op, ir_type type, value place, int count, ir_inst *const *extra) {
  if (e->arrays.at[place_of(place)->access.array].split) check_split_access(e, op, place);
  ir_inst *inst = ir_emit(&e->now.b, op, type, place.leaf_count, pe_leaves(&place));
  for (int k = 0; k < count; k++) XPU_PUSH(e->arena, inst->args, extra[k]);
  inst->access = &place_of(place)->access;
  e->arrays.at[inst->access->array].written |= op != IR_LOAD;
  e->now.accesses++;
  return inst;
}

static bool is_scalar(const pe_place *place) { return !place->open_axes && xpu_is_scalar(place->type); }

/* ---- References that a whole-element assignment may outdate ----
 * `a[i], a[j] = a[j], a[i]` would copy one element over the other and then back. Where a place is both
 * overwritten and copied from, each reference to it has a cell: the reference, and whether it is outdated. */

static const xpu_type tracker = {.kind = XPU_STRUCT};

static bool is_within(const pe_place *place, const pe_place *whole) {
  while (place && place != whole) place = place->parent;
  return place;
}

static bool is_other_view(evaluator *e, const pe_place *a, const pe_place *b) {
  return a->access.array != b->access.array && pe_share_memory(e, a->access.array, b->access.array);
}

static bool is_tracked(evaluator *e, const pe_place *place) {
  for (int k = 0; k < e->places.count && place->copied; k++) {
    const pe_place *whole = e->places.at[k];
    if (whole->overwritten && (is_within(place, whole) || is_other_view(e, place, whole))) return true;
  }
  return false;
}

static int count_tracked(evaluator *e) {
  int count = 0;
  for (int k = 0; k < e->places.count; k++) count += is_tracked(e, e->places.at[k]);
  return count;
}

static void note_use(evaluator *e, bool *use) {
  if (*use) return;
  int before = count_tracked(e);
  *use = true;
  e->learned |= count_tracked(e) != before;
}

static value track(evaluator *e, value place) {
  if (is_tracked(e, place.what))
    place.id =
        pe_new_object(e, V_OBJECT,
                      (pe_object){.type = &tracker, .items = PE_VALUES(e, place, pe_boolean(e, false))})
            .id;
  return place;
}

static void outdate_references(evaluator *e, value target, value source) {
  note_use(e, &place_of(target)->overwritten);
  ir_inst *changes = source.what == target.what ? pe_op1(e, IR_NOT, pe_same_indices(e, source, target))
                                                : ir_bool(e->now.kernel, true);
  for (value cell = {.kind = V_OBJECT}; cell.id < e->now.heap.objects.count; cell.id++) {
    const pe_object *object = pe_object_of(e, cell);
    if (object->type != &tracker) continue;
    value reference = object->items.at[0];
    ir_inst *hit = is_within(reference.what, target.what)
                       ? pe_op(e, IR_AND, changes, pe_same_indices(e, target, reference))
                       : ir_bool(e->now.kernel, is_other_view(e, reference.what, target.what));
    pe_change(e, cell)->items.at[1].inst = pe_op(e, IR_OR, object->items.at[1].inst, hit);
  }
}

void pe_check_up_to_date(evaluator *e, value source) {
  if (source.kind != V_PLACE || !in_array(source.what) ||
      (!place_of(source)->open_axes && place_of(source)->type->read_as))
    return;
  note_use(e, &place_of(source)->copied);
  if (source.id)
    pe_check(e, pe_op1(e, IR_NOT, pe_object_of(e, source)->items.at[1].inst),
             PE_FORMAT(
                 e,
                 "this part of '%s' was overwritten after it was picked; to swap, copy one side first, as in "
                 "`local t = Body(a[i])`, or swap element by element",
                 place_of(source)->access.name),
             NULL);
}

/* ---- Reading ---- */

static value array_property(evaluator *e, value array, value key) {
  const pe_place *place = array.what;
  bool shape = pe_same(key, pe_name(e, "shape"));
  if (pe_same(key, pe_name(e, "type")) && xpu_is_scalar(place->type)) return pe_name(e, place->type->name);
  if (!shape && !pe_same(key, pe_name(e, "size")))
    pe_refuse(e, "a kernel cannot use '%s'; use it before the launch",
              pe_member_name(e, place->access.name, key));
  values extents = {0};
  ir_inst *size = pe_int(e, 1);
  for (int axis = 0; axis < place->open_axes; axis++) {
    XPU_PUSH(e->arena, extents, pe_scalar(pe_extent(e, place, axis)));
    size = pe_op(e, IR_MUL, size, extents.at[axis].inst);
  }
  return shape ? pe_new_object(e, V_OBJECT, (pe_object){.items = extents}) : pe_scalar(size);
}

value pe_place_get(evaluator *e, value place, value key) {
  const pe_place *from = place.what;
  if (from->open_axes && key.kind == V_STRING) return array_property(e, place, key);
  if (!from->open_axes && from->type->kind == XPU_STRUCT && !pe_field_named(from->type, key))
    return pe_struct_member(e, place, key);
  place = pe_place_step(e, place, key);
  if (e->now.dead) return pe_none;
  const pe_place *to = place.what;
  if (!is_scalar(to)) return !to->open_axes && to->type->read_as ? pe_as_read(e, place) : track(e, place);
  xpu_kind kind = to->type->kind;
  return pe_scalar(in_array(to) ? pe_access(e, IR_LOAD, ir_type_of(kind), place, 0, NULL)
                                : pe_read_block(e, place.inst, kind));
}

/* ---- Writing ---- */

static void store_converted(evaluator *e, value place, value converted) {
  if (e->now.dead) return;
  if (is_scalar(place.what)) {
    ir_inst *scalar = converted.inst;
    bool rounds_anyway = scalar->op == IR_ROUND_F32 && place_of(place)->type->kind == XPU_F32;
    pe_access(e, IR_STORE, IR_VOID, place, 1, rounds_anyway ? scalar->args.at : &scalar);
    return;
  }
  values keys = pe_keys(e, converted), members = pe_load_items(e, pe_object_of(e, converted));
  for (int k = 0; k < keys.count; k++) store_converted(e, pe_place_step(e, place, keys.at[k]), members.at[k]);
}

static void copy_element(evaluator *e, value row, ir_inst *first, value list, ir_inst *list_first,
                         ir_inst *position) {
  value item = pe_index(e, list, pe_scalar(pe_op(e, IR_ADD, list_first, position)));
  if (!e->now.dead) pe_place_set(e, row, pe_scalar(pe_op(e, IR_ADD, first, position)), item);
}

/* Reads a row into local tables, so that it can be stored over itself. */
static value read_whole(evaluator *e, value v) {
  static const char reason[] = "this row is assigned from another view of the same memory, and is too long "
                               "to copy first; use a second array";
  if (v.kind != V_PLACE) return v;
  if (!place_of(v)->open_axes) return pe_convert(e, place_of(v)->type, v, place_of(v)->access.name);
  ir_inst *first, *count;
  pe_place_bounds(e, v, &first, &count);
  pe_need_constant(e, count, reason);
  if (!pe_is_constant(count) || count->integer > PE_MAX_CHOICES) pe_refuse(e, "%s", reason);
  values items = {0};
  for (int k = 0; k < count->integer; k++)
    XPU_PUSH(e->arena, items,
             read_whole(e, pe_index(e, v, pe_scalar(pe_op(e, IR_ADD, first, pe_int(e, k))))));
  return pe_new_object(e, V_OBJECT, (pe_object){.items = items});
}

static void store_row(evaluator *e, value row, value list) {
  pe_check_up_to_date(e, list);
  if (list.kind == V_PLACE && is_other_view(e, list.what, row.what)) list = read_whole(e, list);
  ir_inst *first, *count;
  pe_place_bounds(e, row, &first, &count);
  ir_inst *list_first = pe_check_list(e, list, count, place_of(row)->access.name);
  if (e->now.dead) return;
  if (list.kind == V_OBJECT && !pe_object_of(e, list)->local) {
    ir_inst *length = pe_table_length(e, list);
    for (int k = 0; pe_is_constant(length) && k < length->integer; k++)
      copy_element(e, row, first, list, list_first, pe_int(e, k));
    if (pe_is_constant(length)) return;
    pe_refuse(e, "the length of this list differs between iterations; store its elements one by one");
  }
  pe_counting each = pe_begin_count(e, count);
  copy_element(e, row, first, list, list_first, each.index);
  pe_end_count(e, &each);
}

static values store(evaluator *e, value place, value item) {
  const pe_place *to = place.what;
  if (!is_scalar(to)) PE_DISTRIBUTE_ALL(e, item, store(e, place, item));
  if (to->open_axes)
    store_row(e, place, item);
  else
    store_converted(e, place, pe_convert(e, to->type, item, to->access.name));
  if (!is_scalar(to)) outdate_references(e, place, item);
  return (values){0};
}

void pe_place_set(evaluator *e, value place, value key, value item) {
  if (!in_array(place.what)) pe_refuse_sharing(e, pe_member_name(e, place_of(place)->access.name, key));
  place = pe_place_step(e, place, key);
  if (!e->now.dead) store(e, place, item);
}
