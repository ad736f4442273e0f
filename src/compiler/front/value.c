/* Making, comparing and describing the evaluator's values. */
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/team.h"

values pe_values(evaluator *e, int count, const value *from) {
  return (values){XPU_COPY(e->arena, from, count), count, count};
}

values pe_replacing(evaluator *e, values list, int k, value v) {
  list = pe_values(e, list.count, list.at);
  list.at[k] = v;
  return list;
}

value pe_scalar(ir_inst *inst) {
  return (value){.kind = inst->type == IR_BOOL ? V_BOOLEAN : V_NUMBER, .leaf_count = 1, .inst = inst};
}

value pe_integer(evaluator *e, int64_t n) { return pe_scalar(pe_int(e, n)); }

value pe_boolean(evaluator *e, bool b) { return pe_scalar(ir_bool(e->now.kernel, b)); }

value pe_string(evaluator *e, const char *bytes, size_t length) {
  for (int k = 0; k < e->texts.count; k++)
    if (e->texts.at[k]->length == length && memcmp(e->texts.at[k]->bytes, bytes, length) == 0)
      return (value){.kind = V_STRING, .what = e->texts.at[k]};
  pe_text text = {length, memcpy(xpu_arena_alloc(e->lasting, length + 1), bytes, length)};
  XPU_PUSH(e->lasting, e->texts, XPU_COPY(e->lasting, &text, 1));
  return (value){.kind = V_STRING, .what = e->texts.at[e->texts.count - 1]};
}

value pe_name(evaluator *e, const char *name) { return pe_string(e, name, strlen(name)); }

value pe_constant(evaluator *e, const xpu_sample *sample) {
  switch (sample->sort) {
  case XPU_IS_BOOLEAN: return pe_boolean(e, sample->scalar.i);
  case XPU_IS_INTEGER: return pe_integer(e, sample->scalar.i);
  case XPU_IS_FLOAT: return pe_scalar(pe_float(e, sample->scalar.f));
  case XPU_IS_STRING: return pe_string(e, sample->which, sample->detail[0]);
  default: return pe_nil;
  }
}

xpu_sample pe_sample(value constant) {
  const pe_text *text = constant.what;
  if (constant.kind == V_STRING)
    return (xpu_sample){.sort = XPU_IS_STRING, .which = text->bytes, .detail = {text->length}};
  if (constant.inst->type == IR_F64)
    return (xpu_sample){.sort = XPU_IS_FLOAT, .scalar.f = constant.inst->number};
  return (xpu_sample){.sort = constant.kind == V_BOOLEAN ? XPU_IS_BOOLEAN : XPU_IS_INTEGER,
                      .scalar.i = constant.inst->integer};
}

value pe_with_leaves(evaluator *e, value v, int count) {
  value copy = v;
  copy.leaf_count = count;
  if (count > 1) copy.leaves = XPU_NEW(e->arena, ir_inst *, count);
  for (int k = 0; k < count && k < v.leaf_count; k++) pe_leaves(&copy)[k] = pe_leaves(&v)[k];
  return copy;
}

bool pe_same(value a, value b) {
  if (a.kind != b.kind || a.what != b.what || a.id != b.id || a.leaf_count != b.leaf_count) return false;
  for (int k = 0; k < a.leaf_count; k++)
    if (pe_leaves(&a)[k] != pe_leaves(&b)[k]) return false;
  return true;
}

bool pe_has_object(value v) { return v.kind == V_OBJECT || v.kind == V_CELL || (v.kind == V_PLACE && v.id); }

bool pe_is_variable(value v) {
  if (v.kind == V_UNION) v = ((const pe_choices *)v.what)->at[0].value;
  return v.kind == V_CELL || v.kind == V_OUTER;
}

pe_choices pe_choices_of(evaluator *e, value v) {
  if (v.kind == V_UNION) return *(const pe_choices *)v.what;
  return (pe_choices){XPU_COPY(e->arena, (&(pe_choice){.value = v}), 1), v.kind != V_NONE, 1};
}

value pe_union(evaluator *e, ir_inst *tag, pe_choices choices) {
  if (choices.count > PE_MAX_CHOICES + 1)
    pe_refuse(
        e, "a value here can be any of more than %d tables, functions or strings; keep such data in an array",
        PE_MAX_CHOICES);
  for (int k = 0; k < choices.count; k++)
    if (choices.count == 1 || (pe_is_constant(tag) && tag->integer == choices.at[k].code))
      return choices.at[k].value;
  if (choices.count == 0) return pe_none;
  return (value){.kind = V_UNION, .what = XPU_COPY(e->arena, &choices, 1), .leaf_count = 1, .inst = tag};
}

ir_inst *pe_is_chosen(evaluator *e, value v, int code) {
  return v.kind == V_UNION ? pe_op(e, IR_EQ, v.inst, pe_int(e, code)) : ir_bool(e->now.kernel, true);
}

ir_inst *pe_number_of_choice(evaluator *e, value v, pe_choices some, const int64_t *numbers) {
  const int64_t step = (numbers[1] - numbers[0]) / (some.at[1].code - some.at[0].code);
  const int64_t origin = numbers[0] - step * some.at[0].code;
  ir_inst *number = pe_op(e, IR_ADD, pe_op(e, IR_MUL, v.inst, pe_int(e, step)), pe_int(e, origin));
  for (int k = 1; k < some.count; k++)
    if (numbers[k] != origin + step * some.at[k].code)
      number = pe_select(e, pe_is_chosen(e, v, some.at[k].code), pe_int(e, numbers[k]), number);
  return number;
}

ir_inst *pe_is_nil(evaluator *e, value v) {
  ir_inst *nil = ir_bool(e->now.kernel, v.kind == V_NIL);
  if (v.kind != V_UNION) return nil;
  pe_choices choices = pe_choices_of(e, v);
  for (const pe_choice *choice = choices.at; choice < choices.at + choices.count; choice++)
    if (choice->value.kind == V_NIL) nil = pe_op(e, IR_OR, nil, pe_is_chosen(e, v, choice->code));
  return nil;
}

ir_inst *pe_is_true(evaluator *e, value v) {
  ir_inst *truth = pe_op1(e, IR_NOT, pe_is_nil(e, v));
  pe_choices choices = pe_choices_of(e, v);
  for (const pe_choice *choice = choices.at; choice < choices.at + choices.count; choice++)
    if (choice->value.kind == V_BOOLEAN)
      truth = pe_select(e, pe_is_chosen(e, v, choice->code), choice->value.inst, truth);
  return truth;
}

/* Keeps the choices that may be nil, false or anything else, as asked. */
static value narrow(evaluator *e, value v, bool nil, bool falsehood, bool truth) {
  pe_choices all = pe_choices_of(e, v), kept = {0};
  for (int k = 0; k < all.count; k++) {
    pe_choice choice = all.at[k];
    bool possible = choice.value.kind == V_NIL ? nil : truth;
    if (choice.value.kind == V_BOOLEAN) {
      const ir_inst *flag = choice.value.inst;
      possible = !pe_is_constant(flag) ? truth || falsehood : flag->integer ? truth : falsehood;
    }
    if (possible) XPU_PUSH(e->arena, kept, choice);
  }
  return kept.count == all.count ? v : pe_union(e, v.kind == V_UNION ? v.inst : pe_int(e, 0), kept);
}

value pe_assume_true(evaluator *e, value v, bool truth) { return narrow(e, v, !truth, !truth, truth); }

value pe_assume_nil(evaluator *e, value v, bool nil) { return narrow(e, v, nil, !nil, !nil); }

value pe_as_given(evaluator *e, value v) {
  if (v.kind == V_NIL) v.id = 0;
  const pe_choices *choices = v.what;
  for (int k = 0; v.kind == V_UNION && k < choices->count; k++)
    if (pe_is_absent(choices->at[k].value))
      return pe_choose(e, pe_is_nil(e, v), pe_nil, pe_assume_nil(e, v, false));
  return v;
}

const char *pe_type_name(evaluator *e, value v) {
  switch (v.kind) {
  case V_BOOLEAN: return "boolean";
  case V_NUMBER: return "number";
  case V_STRING:
  case V_MESSAGE: return "string";
  case V_BUILTIN: return "function";
  case V_TEAM:
  case V_PLACE: return "userdata";
  case V_OBJECT:
    return pe_object_of(e, v)->function ? "function" : pe_object_of(e, v)->type ? "userdata" : "table";
  case V_HOST:
    if (pe_host(v, XPU_IS_FUNCTION) || pe_host(v, XPU_IS_C_FUNCTION)) return "function";
    return pe_host(v, XPU_IS_TABLE)   ? "table"
           : pe_host(v, XPU_IS_OTHER) ? pe_host(v, XPU_IS_OTHER)->which
                                      : "userdata";
  default: return "nil";
  }
}

const char *pe_describe(evaluator *e, value v) {
  const char *what = pe_is_range(e, v)      ? "a range"
                     : pe_record_type(e, v) ? "a struct"
                     : v.kind == V_PLACE    ? "an array"
                                            : PE_FORMAT(e, "a %s value", pe_type_name(e, v));
  if (!v.name || !v.role) return v.name ? PE_FORMAT(e, "%s ('%s')", what, v.name) : what;
  const char *dot = strrchr(v.name, '.');
  return PE_FORMAT(e, "%s (%s '%s')", what, v.role, dot ? dot + 1 : v.name);
}
