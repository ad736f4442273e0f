/* Arrays, their rows, and structs that lie in arrays or in the argument block. Such a value is a reference:
 * indexing it checks the index and gives a narrower reference, until a scalar is loaded or stored. */
#include "compiler/front/place.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"
#include "compiler/front/struct.h"

#include <stddef.h>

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
  return pe_in_array(place) && !place->parent && e->arrays.at[place->access.array].split;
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
      .type = field->type, .access = pe_place_of(place)->access, .parent = place.what, .step = field};
  next.access.name = PE_FORMAT(e, "%s.%s", next.access.name, field->name);
  next.access.kind = field->type->kind;
  next.access.offset += (int64_t)field->offset;
  if (!pe_in_array(&next)) place.inst = pe_op(e, IR_ADD, place.inst, pe_int(e, (int64_t)field->offset));
  place.what = intern(e, next);
  return place;
}

value pe_place_element(evaluator *e, value place, ir_inst *index) {
  const pe_place *from = place.what;
  pe_place next = {
      .type = from->type, .open_axes = from->open_axes - 1, .access = from->access, .parent = from};
  if (!from->open_axes) {
    if (next.access.fixed_count == XPU_MAX_RANK)
      pe_refuse(e, "fixed arrays are nested more than %d deep", XPU_MAX_RANK);
    next.type = from->type->element;
    next.open_axes = 0;
    next.access.kind = next.type->kind;
    next.access.fixed[next.access.fixed_count].extent = from->type->count;
    next.access.fixed[next.access.fixed_count++].stride = (int64_t)next.type->size;
  }
  if (pe_in_array(from)) {
    place = pe_with_leaves(e, place, place.leaf_count + 1);
    pe_leaves(&place)[place.leaf_count - 1] = index;
  } else {
    ir_inst *first = pe_int(e, 1);
    /* A constant offset is read ahead of any check, so it must be inside. */
    if (pe_is_constant(index) && (index->integer < 1 || index->integer > from->type->count)) index = first;
    place.inst = pe_op(e, IR_ADD, place.inst,
                       pe_op(e, IR_MUL, pe_op(e, IR_SUB, index, first), pe_int(e, (int64_t)next.type->size)));
  }
  place.what = intern(e, next);
  return place;
}

static value step_to_element(evaluator *e, value place, value key) {
  const pe_place *from = place.what;
  ir_inst *first, *count;
  local_bounds(e, from, &first, &count);
  return pe_place_element(e, place,
                          pe_checked_index(e, key, first, count, from->access.name,
                                           is_split(e, from) ? xpu_reach_remark(e->request->share) : ""));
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
  if (e->arrays.at[pe_place_of(place)->access.array].split) check_split_access(e, op, place);
  ir_inst *inst = ir_emit(&e->now.b, op, type, place.leaf_count, pe_leaves(&place));
  for (int k = 0; k < count; k++) XPU_PUSH(e->arena, inst->args, extra[k]);
  inst->access = &pe_place_of(place)->access;
  e->arrays.at[inst->access->array].written |= op != IR_LOAD;
  e->now.accesses++;
  return inst;
}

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
  if (!pe_is_scalar(to))
    return !to->open_axes && to->type->read_as ? pe_as_read(e, place) : pe_track(e, place);
  xpu_kind kind = to->type->kind;
  return pe_scalar(pe_in_array(to) ? pe_access(e, IR_LOAD, ir_type_of(kind), place, 0, NULL)
                                   : pe_read_block(e, place.inst, kind));
}
