/* Indexing, assignment and length for any value, with Lua's metamethods. */
#include "compiler/front/index.h"
#include "compiler/front/builtins.h"
#include "compiler/front/capture.h"
#include "compiler/front/fill.h"
#include "compiler/front/heap.h"
#include "compiler/front/message.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/sheets.h"
#include "compiler/front/struct.h"
#include "compiler/front/team.h"

#include <inttypes.h>

bool pe_is_function(evaluator *e, value v) { return strcmp(pe_type_name(e, v), "function") == 0; }

bool pe_is_table(evaluator *e, value v) {
  return (v.kind == V_OBJECT || v.kind == V_HOST) && strcmp(pe_type_name(e, v), "table") == 0;
}

const xpu_type *pe_record_type(evaluator *e, value v) {
  const pe_place *place = v.what;
  return v.kind == V_OBJECT                       ? pe_object_of(e, v)->type
         : v.kind == V_PLACE && !place->open_axes ? place->type
                                                  : NULL;
}

bool pe_is_fixed_key(evaluator *e, value *key) {
  pe_need_text(e, *key);
  if (key->kind == V_NIL || key->kind == V_STRING) return true;
  if (key->kind != V_NUMBER && key->kind != V_BOOLEAN)
    pe_refuse(e, "%s cannot be a key in a kernel; use a string or a number", pe_describe(e, *key));
  if (!pe_is_constant(key->inst)) return false;
  if (key->inst->type == IR_F64 && pe_is_whole(e, key->inst)->integer)
    key->inst = pe_op1(e, IR_TO_INT, key->inst);
  return true;
}

const char *pe_member_name(evaluator *e, const char *container, value key) {
  bool global = !container || strcmp(container, "_ENV") == 0;
  if (key.kind == V_STRING)
    return PE_FORMAT(e, "%s%s%s", global ? "" : container, global ? "" : ".",
                     ((const pe_text *)key.what)->bytes);
  if (pe_is_integer(key) && pe_is_constant(key.inst))
    return PE_FORMAT(e, "%s[%" PRId64 "]", container ? container : "", key.inst->integer);
  return container ? PE_FORMAT(e, "%s[]", container) : NULL;
}

value pe_lookup(evaluator *e, value table, value key, values keys, value otherwise) {
  pe_label *label = pe_open(e);
  for (const value *known = keys.at; known < keys.at + keys.count; known++) {
    if (known->kind != key.kind) continue;
    pe_branch branch = pe_if(e, pe_equal(e, key, *known, true).inst);
    if (!e->now.dead) pe_leave(e, label, PE_VALUES(e, pe_raw_index(e, table, *known)));
    pe_else(e, &branch);
  }
  pe_leave(e, label, PE_VALUES(e, otherwise));
  return pe_first(e, pe_close(e, label));
}

value pe_metatable(evaluator *e, value v) {
  PE_DISTRIBUTE(e, v, pe_metatable(e, v));
  if (pe_record_type(e, v)) return pe_methods(e, pe_record_type(e, v));
  return v.kind == V_OBJECT  ? pe_object_of(e, v)->metatable
         : pe_is_table(e, v) ? pe_host_metatable(e, v)
                             : pe_nil;
}

bool pe_mixes_classes(evaluator *e, value v) {
  if (v.kind != V_UNION) return false;
  value metatable = pe_metatable(e, v);
  return metatable.kind == V_NIL || metatable.kind == V_UNION;
}

static value member_or_nil(evaluator *e, value table, value key) {
  PE_DISTRIBUTE(e, table, member_or_nil(e, table, key));
  return pe_is_table(e, table) ? pe_raw_index(e, table, key) : pe_nil;
}

value pe_metamethod(evaluator *e, value v, const char *name) {
  value handler = member_or_nil(e, pe_metatable(e, v), pe_name(e, name));
  handler.name = name;
  return handler;
}

value pe_raw_index(evaluator *e, value table, value key) {
  value item;
  if (pe_get_from_sheet(e, table, key, &item)) return item;
  PE_DISTRIBUTE(e, table, pe_raw_index(e, table, key));
  PE_DISTRIBUTE(e, key, pe_raw_index(e, table, key));
  if (e->now.dead || !pe_is_table(e, table))
    return pe_fault(e, "expected a table, got %s", pe_describe(e, table));
  if (key.kind == V_NIL) return pe_nil;
  return table.kind == V_HOST ? pe_host_get(e, table, key, PE_OUTSIDE_IS_NIL) : pe_table_get(e, table, key);
}

static value index_table(evaluator *e, value table, value key);

static value index_handler(evaluator *e, value handler, value container, value key) {
  PE_DISTRIBUTE(e, handler, index_handler(e, handler, container, key));
  if (handler.kind == V_NIL) return pe_nil;
  if (pe_is_function(e, handler)) return pe_first(e, pe_call(e, handler, PE_VALUES(e, container, key), 1));
  /* A class is no list, so it may lack any key. */
  return pe_is_table(e, handler) ? index_table(e, handler, key) : pe_index(e, handler, key);
}

static value index_table(evaluator *e, value table, value key) {
  value raw = pe_raw_index(e, table, key);
  ir_inst *missing = pe_is_nil(e, raw);
  value handler = pe_is_constant(missing) && !missing->integer ? pe_nil : pe_metamethod(e, table, "__index");
  if (handler.kind == V_NIL) return raw;
  pe_label *label = pe_open(e);
  pe_leave_if(e, label, pe_op1(e, IR_NOT, missing), PE_VALUES(e, pe_assume_nil(e, raw, false)));
  value inherited = index_handler(e, handler, table, key);
  pe_leave(e, label, PE_VALUES(e, inherited));
  return pe_first(e, pe_close(e, label));
}

value pe_struct_member(evaluator *e, value record, value key) {
  value methods = pe_metatable(e, record), handler = pe_nil;
  value method = methods.kind == V_NIL ? pe_nil : pe_index(e, methods, key);
  if (method.kind == V_NIL) handler = pe_metamethod(e, record, "__index");
  if (pe_is_function(e, handler)) return index_handler(e, handler, record, key);
  if (handler.kind != V_NIL) method = index_handler(e, handler, record, key);
  return method.kind != V_NIL ? method : pe_no_such_field(e, record, key);
}

value pe_no_such_field(evaluator *e, value record, value key) {
  return pe_fault(e, "%s has no field '%s'", pe_describe(e, record),
                  key.kind == V_STRING ? pe_member_name(e, NULL, key) : pe_type_name(e, key));
}

static value index_struct_type(evaluator *e, const xpu_type *type, value key) {
  if (pe_same(key, pe_name(e, "size"))) return pe_integer(e, (int64_t)type->size);
  if (pe_same(key, pe_name(e, "alignment"))) return pe_integer(e, (int64_t)type->alignment);
  if (pe_same(key, pe_name(e, "offset")))
    pe_refuse(e, "a kernel cannot ask for a field's offset; do that before the launch");
  return pe_nil;
}

static value cannot_index(evaluator *e, value v) {
  if (v.kind == V_HOST && !pe_is_function(e, v))
    pe_refuse(e, "a kernel cannot look into %s; read what it needs before the launch", pe_describe(e, v));
  return pe_fault(e, "attempt to index %s", pe_describe(e, v));
}

void pe_check_not_nil(evaluator *e, value container) {
  const value missing = {.kind = V_NIL, .name = container.name, .role = container.role};
  pe_check(e, pe_op1(e, IR_NOT, pe_is_nil(e, container)),
           PE_FORMAT(e, "attempt to index %s", pe_describe(e, missing)), NULL);
}

/* A field that is an array or a table in each of several captured tables keeps their tag. Otherwise V_NONE.
 */
static value field_of_each(evaluator *e, value tables, value key) {
  pe_choices fields = {0}, all = pe_choices_of(e, pe_assume_nil(e, tables, false));
  for (const pe_choice *choice = all.at; choice < all.at + all.count; choice++) {
    if (!pe_is_fixed_object(choice->value) || !pe_is_table(e, choice->value)) return pe_none;
    value field = pe_raw_index(e, choice->value, key);
    if (!pe_is_fixed_object(field)) return pe_none;
    XPU_PUSH(e->arena, fields, (pe_choice){choice->code, field});
  }
  if (fields.count < 2) return pe_none;
  pe_check_not_nil(e, tables);
  return pe_union(e, tables.inst, fields);
}

/* As what is read from a list is. Such a key goes first, so that a sheet gets a number. */
static bool is_number_or_nil(evaluator *e, value key) {
  return key.kind == V_UNION && pe_assume_nil(e, key, false).kind == V_NUMBER;
}

value pe_index(evaluator *e, value container, value key) {
  if (e->now.dead) return pe_none;
  value field =
      container.kind == V_UNION && key.kind == V_STRING ? field_of_each(e, container, key) : pe_none;
  if (field.kind != V_NONE || pe_get_from_sheet(e, container, key, &field) ||
      pe_get_from_chosen(e, container, key, &field))
    return field;
  if (container.kind == V_UNION && is_number_or_nil(e, key))
    PE_DISTRIBUTE(e, key, pe_index(e, container, key));
  PE_DISTRIBUTE(e, container, pe_index(e, container, key));
  PE_DISTRIBUTE(e, key, pe_index(e, container, key));
  pe_need_text(e, key);
  if (pe_is_string(container)) return pe_string_member(e, key);
  const xpu_sample *type = pe_host(container, XPU_IS_STRUCT_TYPE);
  if (type) return index_struct_type(e, type->which, key);
  if (container.kind == V_TEAM) return pe_team_member(e, key);
  if (container.kind == V_PLACE) return pe_place_get(e, container, key);
  if (pe_is_range(e, container)) return pe_range_member(e, container, key);
  if (pe_record_type(e, container)) return pe_struct_get(e, container, key);
  if (!pe_is_table(e, container)) return cannot_index(e, container);
  if (container.kind == V_HOST && key.kind == V_NUMBER && !pe_is_constant(key.inst) &&
      pe_metamethod(e, container, "__index").kind == V_NIL)
    return pe_host_get(e, container, key, PE_OUTSIDE_FAULTS);
  return index_table(e, container, key);
}

values pe_raw_assign(evaluator *e, value table, value key, value item) {
  if (pe_set_in_sheet(e, table, key, item)) return pe_nothing;
  PE_DISTRIBUTE_ALL(e, table, pe_raw_assign(e, table, key, item));
  PE_DISTRIBUTE_ALL(e, key, pe_raw_assign(e, table, key, item));
  if (e->now.dead || !pe_is_table(e, table))
    pe_fault(e, "expected a table, got %s", pe_describe(e, table));
  else if (table.kind == V_HOST)
    pe_refuse_sharing(e, pe_member_name(e, table.name ? table.name : "table", key));
  else if (key.kind == V_NIL)
    pe_fault(e, "table index is nil");
  else
    pe_table_set(e, table, key, item);
  return pe_nothing;
}

static values assign_table(evaluator *e, value table, value key, value item, value handler) {
  PE_DISTRIBUTE_ALL(e, handler, assign_table(e, table, key, item, handler));
  if (handler.kind == V_NIL) return pe_raw_assign(e, table, key, item);
  pe_label *label = pe_open(e);
  pe_branch branch = pe_if(e, pe_is_nil(e, pe_raw_index(e, table, key)));
  pe_leave(e, label,
           pe_is_function(e, handler) ? pe_call(e, handler, PE_VALUES(e, table, key, item), 0)
                                      : pe_assign(e, handler, key, item));
  pe_else(e, &branch);
  pe_leave(e, label, pe_raw_assign(e, table, key, item));
  return pe_close(e, label);
}

values pe_assign(evaluator *e, value container, value key, value item) {
  if (e->now.dead || pe_set_in_sheet(e, container, key, item)) return pe_nothing;
  if (container.kind == V_UNION && is_number_or_nil(e, key))
    PE_DISTRIBUTE_ALL(e, key, pe_assign(e, container, key, item));
  PE_DISTRIBUTE_ALL(e, container, pe_assign(e, container, key, item));
  PE_DISTRIBUTE_ALL(e, key, pe_assign(e, container, key, item));
  pe_need_text(e, key);
  const xpu_type *type = pe_record_type(e, container);
  if (type && (type->read_as || type == &pe_range_type))
    pe_fault(e, "a %s cannot be changed; make a new one", type->read_as ? "complex number" : "range");
  else if (type && type->kind == XPU_STRUCT && !pe_field_named(type, key) &&
           pe_is_function(e, pe_metamethod(e, container, "__newindex")))
    pe_call(e, pe_metamethod(e, container, "__newindex"), PE_VALUES(e, container, key, item), 0);
  else if (container.kind == V_PLACE)
    pe_place_set(e, container, key, item);
  else if (type)
    pe_struct_set(e, container, key, item);
  else if (pe_is_table(e, container))
    assign_table(e, container, key, item, pe_metamethod(e, container, "__newindex"));
  else
    cannot_index(e, container);
  return pe_nothing;
}

value pe_raw_length(evaluator *e, value table) {
  value length;
  if (pe_length_of_chosen(e, table, &length)) return length;
  PE_DISTRIBUTE(e, table, pe_raw_length(e, table));
  const xpu_type *type = pe_record_type(e, table);
  pe_need_text(e, table);
  if (table.kind == V_STRING) return pe_integer(e, (int64_t)((const pe_text *)table.what)->length);
  if (type && type->kind == XPU_FIXED_ARRAY) return pe_integer(e, type->count);
  if (type == &pe_range_type) return pe_scalar(pe_range_count(e, table));
  if (table.kind == V_PLACE && !type) return pe_scalar(pe_extent(e, table.what, 0));
  if (!pe_is_table(e, table)) return pe_fault(e, "attempt to get length of %s", pe_describe(e, table));
  return pe_scalar(table.kind == V_HOST ? pe_host_length(e, table) : pe_table_length(e, table));
}

static value length_by(evaluator *e, value v, value handler) {
  PE_DISTRIBUTE(e, handler, length_by(e, v, handler));
  return handler.kind == V_NIL ? pe_raw_length(e, v)
                               : pe_first(e, pe_call(e, handler, PE_VALUES(e, v, v), 1));
}

value pe_length(evaluator *e, value v) { return length_by(e, v, pe_metamethod(e, v, "__len")); }

values pe_keys(evaluator *e, value v) {
  const xpu_type *type = pe_record_type(e, v);
  if (!type && v.kind == V_HOST) return pe_host_keys(e, v);
  if (!type) pe_need_items(e, pe_object_of(e, v), pe_object_of(e, v)->items.count);
  values keys = {0};
  for (int k = 0; k < (type ? type->count : pe_object_of(e, v)->items.count); k++)
    XPU_PUSH(e->arena, keys,
             type && type->kind == XPU_STRUCT ? pe_name(e, type->fields[k].name) : pe_integer(e, k + 1));
  for (int k = 0; !type && k < pe_object_of(e, v)->fields.count; k++)
    if (pe_object_of(e, v)->fields.at[k].key.kind != V_SLOT)
      XPU_PUSH(e->arena, keys, pe_object_of(e, v)->fields.at[k].key);
  return keys;
}
