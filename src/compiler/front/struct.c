/* Struct values and fixed arrays that an iteration makes, and the rule for what each type can hold. */
#include "compiler/front/struct.h"
#include "compiler/front/columns.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"

#include <inttypes.h>

static bool is_struct(const xpu_type *type) { return type->kind == XPU_STRUCT; }

static const xpu_type *member_type(const xpu_type *type, int k) {
  return is_struct(type) ? type->fields[k].type : type->element;
}

const xpu_field *pe_field_named(const xpu_type *type, value key) {
  const pe_text *text = key.what;
  return key.kind == V_STRING && is_struct(type) ? xpu_type_field(type, text->bytes, text->length) : NULL;
}

static value make_record(evaluator *e, const xpu_type *type, values members) {
  return e->now.dead ? pe_none : pe_new_object(e, V_OBJECT, (pe_object){.type = type, .items = members});
}

value pe_assemble(evaluator *e, const xpu_type *type, ir_inst *(*next)(evaluator *, xpu_kind, void *),
                  void *context) {
  if (xpu_is_scalar(type)) return pe_scalar(next(e, type->kind, context));
  if (type->count > PE_MAX_UNROLL)
    pe_refuse(e, "a kernel cannot copy a fixed array of more than %d elements as a whole; loop over them",
              PE_MAX_UNROLL);
  values members = {0};
  for (int k = 0; k < type->count; k++)
    XPU_PUSH(e->arena, members, pe_assemble(e, member_type(type, k), next, context));
  return make_record(e, type, members);
}

void pe_flatten(evaluator *e, const xpu_type *type, value converted, ir_list *scalars) {
  if (e->now.dead) return;
  if (xpu_is_scalar(type)) {
    XPU_PUSH(e->arena, *scalars, converted.inst);
    return;
  }
  values members = pe_load_items(e, pe_object_of(e, converted));
  for (int k = 0; k < type->count; k++) pe_flatten(e, member_type(type, k), members.at[k], scalars);
}

static ir_inst *zero(evaluator *e, xpu_kind kind, void *context) {
  (void)context;
  return kind <= XPU_F32 ? pe_float(e, 0) : kind == XPU_BOOL ? ir_bool(e->now.kernel, false) : pe_int(e, 0);
}

value pe_zero(evaluator *e, const xpu_type *type) { return pe_assemble(e, type, zero, NULL); }

static value cannot_store(evaluator *e, const xpu_type *type, value from, const char *name) {
  return pe_fault(e, "cannot store %s in '%s', which holds \"%s\"", pe_describe(e, from), name, type->name);
}

static value convert_scalar(evaluator *e, const xpu_type *type, value from, const char *name) {
  if (from.kind != (type->kind == XPU_BOOL ? V_BOOLEAN : V_NUMBER)) return cannot_store(e, type, from, name);
  if (type->kind == XPU_BOOL) return from;
  if (type->kind == XPU_F64) return pe_scalar(pe_to_float(e, from.inst));
  if (type->kind == XPU_F32) return pe_scalar(pe_op1(e, IR_ROUND_F32, pe_to_float(e, from.inst)));
  const char *message =
      PE_FORMAT(e, "cannot store \1 in '%s', whose \"%s\" holds whole numbers", name, type->name);
  ir_inst *n = pe_to_integer(e, from.inst, message);
  if (type->kind != XPU_I64 && !e->request->options.unchecked)
    pe_check_range(e, n, pe_int(e, type->least), pe_int(e, type->greatest),
                   PE_FORMAT(e, "%s from \1 to \1", message));
  return pe_scalar(n);
}

static value convert_or_zero(evaluator *e, const xpu_field *field, value from) {
  PE_DISTRIBUTE(e, from, convert_or_zero(e, field, from));
  return from.kind == V_NIL ? pe_zero(e, field->type) : pe_convert(e, field->type, from, field->name);
}

static value from_positions(evaluator *e, const xpu_type *type, values given) {
  values members = {0};
  for (int k = 0; k < type->count; k++)
    XPU_PUSH(e->arena, members, convert_or_zero(e, &type->fields[k], pe_at(given, k)));
  return make_record(e, type, members);
}

static value from_table(evaluator *e, const xpu_type *type, value table) {
  values keys = pe_keys(e, table), given = {XPU_NEW(e->arena, value, type->count), (int)type->count, 0};
  for (int k = 0; k < given.count; k++) given.at[k] = pe_nil;
  for (const value *key = keys.at; key < keys.at + keys.count; key++) {
    const xpu_field *field = pe_field_named(type, *key);
    int64_t position = field ? field - type->fields : pe_is_integer(*key) ? key->inst->integer - 1 : -1;
    value item = pe_raw_index(e, table, *key);
    if (item.kind == V_NIL) continue;
    if (position < 0 || position >= type->count)
      return pe_fault(e, "%s has no field '%s'", type->name, pe_member_name(e, "_ENV", *key));
    if (given.at[position].kind != V_NIL)
      return pe_fault(e, "field '%s' is given both by name and by position", type->fields[position].name);
    given.at[position] = item;
  }
  return from_positions(e, type, given);
}

static value convert_struct(evaluator *e, const xpu_type *type, value from, const char *name) {
  const xpu_type *had = pe_record_type(e, from);
  if (pe_is_table(e, from)) return from_table(e, type, from);
  if (type->read_as && from.kind == V_NUMBER) return from_positions(e, type, PE_VALUES(e, from));
  if (!had || (had != type && !(had->read_as && had->read_as == type->read_as)))
    return cannot_store(e, type, from, name);
  values given = {0};
  for (int k = 0; k < type->count; k++) {
    value member = from.kind == V_OBJECT ? pe_object_of(e, from)->items.at[k]
                                         : pe_index(e, from, pe_name(e, type->fields[k].name));
    XPU_PUSH(e->arena, given, member);
  }
  return from_positions(e, type, given);
}

ir_inst *pe_check_list(evaluator *e, value list, ir_inst *count, const char *name) {
  ir_inst *first = pe_int(e, 1), *length = NULL;
  const xpu_type *type = pe_record_type(e, list);
  if (type ? is_struct(type) : list.kind != V_PLACE && !pe_is_table(e, list)) {
    pe_fault(e, "expected a list of values for '%s', but got %s", name, pe_describe(e, list));
    return first;
  }
  if (list.kind == V_PLACE && !type)
    pe_place_bounds(e, list, &first, &length);
  else
    length = pe_raw_length(e, list).inst;
  pe_branch branch = pe_if(e, pe_op1(e, IR_NOT, pe_op(e, IR_EQ, length, count)));
  pe_fault_showing(e,
                   PE_FORMAT(e, "the shapes differ: '%s' takes a list of \1 values, but got one of \1", name),
                   2, (ir_inst *[]){count, length});
  pe_else(e, &branch);
  return first;
}

static value convert_fixed_array(evaluator *e, const xpu_type *type, value from, const char *name) {
  pe_zero(e, type); /* refuses one that is too long */
  ir_inst *first = pe_check_list(e, from, pe_int(e, type->count), name);
  values members = {0};
  for (int k = 0; k < type->count && !e->now.dead; k++) {
    value key = pe_scalar(pe_op(e, IR_ADD, first, pe_int(e, k)));
    value item = from.kind == V_OBJECT ? pe_table_get(e, from, key) : pe_index(e, from, key);
    XPU_PUSH(e->arena, members, pe_convert(e, type->element, item, name));
  }
  return make_record(e, type, members);
}

static _Noreturn void refuse_replaced(evaluator *e, value part) {
  pe_refuse(e, "%s was part of a struct, and that part has been assigned to since; copy it first",
            pe_describe(e, part));
}

static bool is_store(const bc_instruction *i) { return i->op >= OP_SETTABUP && i->op <= OP_SETFIELD; }

/* Whether the running instruction is a later store of a multiple assignment. */
static bool continues_assignment(const evaluator *e) {
  const pe_frame *frame = e->now.frame;
  return frame && frame->pc > 0 && is_store(&frame->function->code[frame->pc]) &&
         is_store(&frame->function->code[frame->pc - 1]);
}

value pe_convert(evaluator *e, const xpu_type *type, value from, const char *name) {
  if (e->now.dead) return pe_none;
  PE_DISTRIBUTE(e, from, pe_convert(e, type, from, name));
  if (xpu_is_scalar(type)) return convert_scalar(e, type, from, name);
  pe_check_up_to_date(e, from);
  if (from.kind == V_OBJECT && pe_object_of(e, from)->replaced && !continues_assignment(e))
    refuse_replaced(e, from);
  return is_struct(type) ? convert_struct(e, type, from, name) : convert_fixed_array(e, type, from, name);
}

value pe_as_read(evaluator *e, value v) {
  const xpu_type *type = pe_record_type(e, v);
  return type && type->read_as && (v.kind == V_PLACE || type->read_as != type)
             ? pe_convert(e, type->read_as, v, type->name)
             : v;
}

static value construct_from(evaluator *e, const xpu_type *type, value only) {
  PE_DISTRIBUTE(e, only, construct_from(e, type, only));
  if (pe_is_table(e, only) || pe_record_type(e, only) == type) return pe_convert(e, type, only, type->name);
  return from_positions(e, type, PE_VALUES(e, only));
}

value pe_construct(evaluator *e, const xpu_type *type, values arguments) {
  if (arguments.count > type->count)
    return pe_fault(e, "%s has %" PRId64 " fields, but got %d values", type->name, type->count,
                    arguments.count);
  return pe_as_read(e, arguments.count == 1 ? construct_from(e, type, arguments.at[0])
                                            : from_positions(e, type, arguments));
}

ir_inst *pe_checked_index(evaluator *e, value key, ir_inst *first, ir_inst *count, const char *name,
                          const char *remark) {
  if (key.kind != V_NUMBER) {
    pe_fault(e, "cannot index '%s' with %s", name, pe_describe(e, key));
    return first;
  }
  ir_inst *index = pe_to_integer(e, key.inst, PE_FORMAT(e, "index \1 of '%s' is not an integer", name));
  if (!e->request->options.unchecked)
    pe_check_range(e, index, first, pe_last_index(e, first, count),
                   PE_FORMAT(e, "index \1 is outside '%s' (\1..\1)%s", name, remark));
  return index;
}

/* The key of a member among the record's items, or nil if `key` names none. */
static value position_of(evaluator *e, value record, value key) {
  const pe_object *object = pe_object_of(e, record);
  const xpu_type *type = object->type;
  if (object->replaced) refuse_replaced(e, record);
  if (!is_struct(type))
    return pe_scalar(pe_checked_index(e, key, pe_int(e, 1), pe_int(e, type->count),
                                      record.name ? record.name : type->name, ""));
  const xpu_field *field = pe_field_named(type, key);
  return field ? pe_integer(e, field - type->fields + 1) : pe_nil;
}

static value read_member(evaluator *e, value member) {
  PE_DISTRIBUTE(e, member, read_member(e, member));
  return member.kind == V_NIL ? pe_fault(e, "the index is outside the fixed array") : pe_as_read(e, member);
}

value pe_struct_get(evaluator *e, value record, value key) {
  value position = position_of(e, record, key);
  return position.kind == V_NIL ? pe_struct_member(e, record, key)
                                : read_member(e, pe_table_get(e, record, position));
}

/* On the host, references to a part that is assigned to see the new value. Here the part is replaced, so
 * such references may only be copied from, which is what a swap does. */
static values mark_replaced(evaluator *e, value part) {
  PE_DISTRIBUTE_ALL(e, part, mark_replaced(e, part));
  if (part.kind != V_OBJECT || pe_object_of(e, part)->type->read_as) return pe_nothing;
  pe_need_identity(e, part);
  pe_change(e, part)->replaced = true;
  for (int k = 0; !pe_object_of(e, part)->local && k < pe_object_of(e, part)->items.count; k++)
    mark_replaced(e, pe_object_of(e, part)->items.at[k]);
  return pe_nothing;
}

void pe_struct_set(evaluator *e, value record, value key, value item) {
  const xpu_type *type = pe_object_of(e, record)->type;
  value position = position_of(e, record, key);
  if (position.kind == V_NIL) pe_no_such_field(e, record, key);
  if (e->now.dead) return;
  const xpu_type *member = member_type(type, (int)position.inst->integer - 1);
  if (!xpu_is_scalar(member) && !pe_is_constant(position.inst)) {
    static const char reason[] =
        "a struct in a local fixed array can be replaced only at a constant index; assign its fields";
    pe_insist_on_constant(e, position.inst, reason);
  }
  item = pe_convert(e, member, item, pe_member_name(e, record.name, key));
  if (e->now.dead) return;
  if (!xpu_is_scalar(member)) mark_replaced(e, pe_table_get(e, record, position));
  pe_table_set(e, record, position, item);
}
