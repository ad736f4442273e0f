/* The shape of a reduction's result: a number, a boolean, or a table or struct of such, taken apart into its
 * scalars and put together again. */
#include "compiler/front/shape.h"
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/struct.h"
#include "compiler/front/team.h"

enum { MAX_DEPTH = 16 };

value pe_example(evaluator *e, value v) {
  pe_choices choices = pe_choices_of(e, pe_assume_nil(e, v, false));
  for (int k = 0; k < choices.count; k++)
    if (choices.at[k].value.kind != V_NUMBER || k == choices.count - 1)
      return choices.at[k].value; /* a number may pass as a complex one */
  return pe_nil;
}

static pe_shape *find_shape(evaluator *e, value v, int depth) {
  pe_shape *shape = XPU_NEW(e->arena, pe_shape, 1);
  v = pe_example(e, v);
  if (v.kind == V_NUMBER || v.kind == V_BOOLEAN) {
    shape->shape.scalar = v.inst->type;
    shape->scalars = 1;
    return shape;
  }
  const xpu_type *type = shape->shape.type = pe_record_type(e, v);
  if (type ? type == &pe_range_type : !pe_is_table(e, v))
    pe_refuse(e, "cannot reduce %s: a kernel returns numbers, booleans, or tables and structs of them",
              type ? "a range" : pe_describe(e, v));
  if (depth == MAX_DEPTH) pe_refuse(e, "the tables in a result are nested more than %d deep", MAX_DEPTH);
  shape->metatable = type ? pe_nil : pe_metatable(e, v);
  shape->shape.metatable = pe_host_keep(e, shape->metatable);
  if (shape->metatable.kind != V_NIL && !shape->shape.metatable)
    pe_refuse(e, "a result's metatable must be the same table, made outside the kernel, in every iteration");
  values keys = pe_keys(e, v);
  for (int k = 0; k < keys.count; k++) {
    value item = type ? pe_index(e, v, keys.at[k]) : pe_raw_index(e, v, keys.at[k]);
    if (item.kind == V_NIL) continue;
    pe_shape *member = find_shape(e, item, depth + 1);
    member->shape.key = pe_sample(keys.at[k]);
    shape->scalars += member->scalars;
    XPU_PUSH(e->arena, shape->shape.members, &member->shape);
  }
  return shape;
}

pe_shape *pe_shape_of(evaluator *e, value v) {
  /* The example may not be the choice that holds, so what is read from it must not be kept. */
  pe_branch real = {pe_fork(e, &e->now.heap), e->now.b, false};
  e->now.b.region = XPU_NEW(e->arena, ir_region, 1);
  pe_shape *shape = find_shape(e, v, 0);
  pe_else(e, &real);
  return shape;
}

static void check_no_other_keys(evaluator *e, const pe_shape *shape, value table, const char *what) {
  values keys = pe_keys(e, table);
  for (int k = 0; k < keys.count; k++) {
    bool known = false;
    for (int j = 0; j < shape->shape.members.count; j++)
      known |= pe_same(keys.at[k], pe_constant(e, &pe_member_shape(shape, j)->shape.key));
    if (!known)
      pe_check(e, pe_is_nil(e, pe_raw_index(e, table, keys.at[k])),
               PE_FORMAT(e, "%s has the key '%s', which other results lack", what,
                         pe_member_name(e, "_ENV", keys.at[k])),
               NULL);
  }
}

values pe_take_apart(evaluator *e, const pe_shape *shape, value v, const char *what) {
  PE_DISTRIBUTE_ALL(e, v, pe_take_apart(e, shape, v, what));
  values scalars = {0};
  ir_type scalar = shape->shape.scalar;
  if (scalar && v.kind == (scalar == IR_BOOL ? V_BOOLEAN : V_NUMBER)) return PE_VALUES(e, v);
  if (shape->shape.type && shape->shape.type->read_as && v.kind == V_NUMBER)
    v = pe_convert(e, shape->shape.type, v, what);
  bool table = pe_is_table(e, v);
  if (scalar || (!table && !pe_record_type(e, v))) {
    pe_fault(e, "%s must be %s, like the other results, but is %s", what,
             !scalar             ? "a table or struct"
             : scalar == IR_BOOL ? "a boolean"
                                 : "a number",
             pe_describe(e, v));
    return scalars;
  }
  if (table) check_no_other_keys(e, shape, v, what);
  for (int k = 0; k < shape->shape.members.count && !e->now.dead; k++) {
    value key = pe_constant(e, &pe_member_shape(shape, k)->shape.key),
          item = table ? pe_raw_index(e, v, key) : pe_index(e, v, key);
    item.name = pe_member_name(e, "_ENV", key);
    values part = pe_take_apart(e, pe_member_shape(shape, k), item, PE_FORMAT(e, "a field of %s", what));
    for (int j = 0; j < part.count; j++) XPU_PUSH(e->arena, scalars, part.at[j]);
  }
  return scalars;
}

value pe_put_together(evaluator *e, const pe_shape *shape, ir_inst *const *scalars) {
  if (shape->shape.scalar) return pe_scalar(scalars[0]);
  value table = pe_new_object(e, V_OBJECT, (pe_object){.metatable = shape->metatable});
  for (int k = 0; k < shape->shape.members.count; scalars += pe_member_shape(shape, k++)->scalars)
    pe_table_set(e, table, pe_constant(e, &pe_member_shape(shape, k)->shape.key),
                 pe_put_together(e, pe_member_shape(shape, k), scalars));
  return shape->shape.type ? pe_convert(e, shape->shape.type, table, "the result") : table;
}

void pe_retype(pe_shape *shape, const ir_type *types) {
  if (shape->shape.scalar) shape->shape.scalar = types[0];
  for (int k = 0; k < shape->shape.members.count; types += pe_member_shape(shape, k++)->scalars)
    pe_retype(pe_member_shape(shape, k), types);
}
