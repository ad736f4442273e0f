/* The list of all builtins, their arguments, and Lua's functions on types, metatables and lists. */
#include "compiler/front/builtins.h"
#include "compiler/front/capture.h"
#include "compiler/front/columns.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/team.h"

static const pe_builtin *const groups[] = {pe_iterator_builtins, pe_base_builtins,   pe_string_builtins,
                                           pe_math_builtins,     pe_atomic_builtins, pe_team_builtins};

const pe_builtin *pe_builtin_at(int number) {
  for (int group = 0; group < XPU_COUNT(groups); group++)
    for (const pe_builtin *builtin = groups[group]; builtin->run; builtin++)
      if (number-- == 0) return builtin;
  return NULL;
}

const xpu_builtin_name *xpu_builtin(int number) {
  return pe_builtin_at(number) ? &pe_builtin_at(number)->name : NULL;
}

values pe_bad_argument(evaluator *e, const pe_builtin *self, int k, const char *expected, value got) {
  pe_fault(e, "bad argument #%d to '%s': expected %s, got %s", k + 1, self->name.name, expected,
           pe_describe(e, got));
  return pe_nothing;
}

static value as_number(evaluator *e, const pe_builtin *self, int k, value v) {
  PE_DISTRIBUTE(e, v, as_number(e, self, k, v));
  if (v.kind != V_NUMBER) pe_bad_argument(e, self, k, "a number", v);
  return v;
}

ir_inst *pe_number_argument(evaluator *e, const pe_builtin *self, values arguments, int k) {
  value v = as_number(e, self, k, pe_at(arguments, k));
  return e->now.dead ? pe_int(e, 1) : v.inst;
}

ir_inst *pe_integer_argument(evaluator *e, const pe_builtin *self, values arguments, int k) {
  return pe_to_integer(
      e, pe_number_argument(e, self, arguments, k),
      PE_FORMAT(e, "bad argument #%d to '%s': \1 is not an integer", k + 1, self->name.name));
}

static int64_t need_integer(evaluator *e, const pe_builtin *self, ir_inst *n) {
  const char *reason =
      PE_FORMAT(e, "the number of values that '%s' works on must be known at launch", self->name.name);
  return pe_known_integer(e, n, reason);
}

/* ---- Types and metatables ---- */

static values run_type(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count == 0) return pe_bad_argument(e, self, 0, "a value", pe_nil);
  PE_ONE_CHOICE(0, v);
  return PE_VALUES(e, pe_name(e, pe_type_name(e, v)));
}

static values run_tonumber(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count == 0) return pe_bad_argument(e, self, 0, "a value", pe_nil);
  PE_ONE_CHOICE(0, v);
  if (pe_is_string(v) || arguments.count > 1)
    pe_refuse(e, "a kernel cannot read numbers from strings; do that before the launch");
  return PE_VALUES(e, v.kind == V_NUMBER ? v : pe_nil);
}

static values run_getmetatable(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count == 0) return pe_bad_argument(e, self, 0, "a value", pe_nil);
  PE_ONE_CHOICE(0, v);
  if (pe_is_string(v) || (v.kind == V_PLACE && !pe_record_type(e, v)) || pe_host(v, XPU_IS_OTHER))
    pe_refuse(e, "a kernel cannot see the metatable of %s", pe_describe(e, v));
  const char *class = pe_is_range(e, v)                ? "xpu.range"
                      : pe_record_type(e, v)           ? "xpu.struct"
                      : pe_host(v, XPU_IS_STRUCT_TYPE) ? "xpu.type"
                      : pe_host(v, XPU_IS_EXTERN)      ? "xpu.cfunction"
                                                       : NULL;
  if (class) { /* but a struct shows its methods */
    const value methods = pe_record_type(e, v) ? pe_metatable(e, v) : pe_nil;
    return PE_VALUES(e, methods.kind == V_NIL ? pe_name(e, class) : methods);
  }
  value mask = pe_metamethod(e, v, "__metatable");
  return PE_VALUES(e, pe_choose(e, pe_is_nil(e, mask), pe_metatable(e, v), mask));
}

static values run_setmetatable(evaluator *e, const pe_builtin *self, values arguments) {
  { PE_ONE_CHOICE(1, metatable); }
  PE_ONE_CHOICE(0, table);
  value metatable = pe_at(arguments, 1);
  if (!pe_is_table(e, table)) return pe_bad_argument(e, self, 0, "a table", table);
  if (arguments.count < 2 || (metatable.kind != V_NIL && !pe_is_table(e, metatable)))
    return pe_bad_argument(e, self, 1, "nil or a table", metatable);
  if (table.kind == V_HOST) pe_refuse_sharing(e, table.name ? table.name : "a captured table");
  pe_check(e, pe_is_nil(e, pe_metamethod(e, table, "__metatable")), "cannot change a protected metatable",
           NULL);
  if (pe_object_of(e, table)->token) pe_refuse(e, "give this table its metatable where it is made");
  pe_check_own(e, table, table.name);
  pe_need_identity(e, table);
  pe_change(e, table)->metatable = metatable;
  return PE_VALUES(e, table);
}

enum { RAW_GET, RAW_SET, RAW_EQUAL };

static values run_raw_length(evaluator *e, const pe_builtin *self, values arguments) {
  PE_ONE_CHOICE(0, v);
  if (!pe_is_table(e, v) && !pe_is_string(v)) return pe_bad_argument(e, self, 0, "a table or a string", v);
  return PE_VALUES(e, pe_raw_length(e, v));
}

static values run_raw(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count < (self->variant == RAW_SET ? 3 : 2))
    return pe_bad_argument(e, self, arguments.count, "a value", pe_nil);
  value a = pe_at(arguments, 0), b = pe_at(arguments, 1);
  switch (self->variant) {
  case RAW_GET: return PE_VALUES(e, pe_raw_index(e, a, b));
  case RAW_SET: pe_raw_assign(e, a, b, pe_at(arguments, 2)); return PE_VALUES(e, a);
  default: return PE_VALUES(e, pe_equal(e, a, b, true));
  }
}

/* ---- Lists of values ---- */

/* Calls that return different numbers of values on different paths leave marked nils at the end. */
static ir_inst *count_values(evaluator *e, values list) {
  ir_inst *count = pe_int(e, list.count);
  for (int k = 0; k < list.count; k++) {
    pe_choices choices = pe_choices_of(e, list.at[k]);
    for (const pe_choice *choice = choices.at; choice < choices.at + choices.count; choice++)
      if (pe_is_absent(choice->value))
        count = pe_op(e, IR_SUB, count,
                      pe_select(e, pe_is_chosen(e, list.at[k], choice->code), pe_int(e, 1), pe_int(e, 0)));
  }
  return count;
}

static values run_select(evaluator *e, const pe_builtin *self, values arguments) {
  values list = pe_from(arguments, 1);
  ir_inst *count = count_values(e, list);
  if (pe_same(pe_at(arguments, 0), pe_name(e, "#"))) return PE_VALUES(e, pe_scalar(count));
  ir_inst *n = pe_integer_argument(e, self, arguments, 0);
  pe_prefer_constant(e, n, PE_UNROLL_IF_CONSTANT);
  ir_inst *skipped = pe_select(e, pe_op(e, IR_LT, n, pe_int(e, 0)), pe_op(e, IR_ADD, count, n),
                               pe_op(e, IR_SUB, n, pe_int(e, 1)));
  pe_check(e, pe_op(e, IR_LE, pe_int(e, 0), skipped), "bad argument #1 to 'select': index \1 is out of range",
           n);
  pe_label *label = pe_open(e);
  ir_bounds reach = ir_bounds_of(n);
  for (int k = 0; k < list.count; k++) {
    bool last_possible = reach.least > 0 && reach.greatest == k + 1;
    pe_leave_if(e, label,
                last_possible ? ir_bool(e->now.kernel, true) : pe_op(e, IR_EQ, skipped, pe_int(e, k)),
                pe_from(list, k));
  }
  pe_leave(e, label, pe_nothing);
  return pe_close(e, label);
}

values pe_list_items(evaluator *e, const pe_builtin *self, value list, values arguments, int k) {
  values limits = pe_values(e, arguments.count, arguments.at), items = {0};
  while (limits.count < k + 2) XPU_PUSH(e->arena, limits, pe_nil);
  if (limits.at[k].kind == V_NIL) limits.at[k] = pe_integer(e, 1);
  if (limits.at[k + 1].kind == V_NIL) limits.at[k + 1] = pe_length(e, list);
  int64_t first = need_integer(e, self, pe_integer_argument(e, self, limits, k));
  int64_t last = need_integer(e, self, pe_integer_argument(e, self, limits, k + 1));
  if (first > last) return pe_nothing;
  if ((uint64_t)last - (uint64_t)first >= PE_MAX_UNROLL)
    pe_refuse(e, "'%s' takes at most %d values in a kernel", self->name.name, PE_MAX_UNROLL);
  for (int j = 0; j <= last - first; j++)
    XPU_PUSH(e->arena, items, pe_index(e, list, pe_integer(e, first + j)));
  return items;
}

static values run_unpack(evaluator *e, const pe_builtin *self, values arguments) {
  PE_ONE_CHOICE(0, list);
  return pe_list_items(e, self, list, arguments, 1);
}

static values run_pack(evaluator *e, const pe_builtin *self, values arguments) {
  (void)self;
  value table = pe_new_table(e);
  for (int k = 0; k < arguments.count; k++) pe_table_set(e, table, pe_integer(e, k + 1), arguments.at[k]);
  pe_table_set(e, table, pe_name(e, "n"), pe_scalar(count_values(e, arguments)));
  return PE_VALUES(e, table);
}

values pe_run_in_lua(evaluator *e, const pe_builtin *self, values arguments) {
  value module = pe_library(e, strcmp(self->name.library, "math") == 0 ? "xpu.random" : "xpu.lists");
  return pe_call(e, pe_index(e, module, pe_name(e, self->name.name)), arguments, PE_ALL);
}

static values run_stream(evaluator *e, const pe_builtin *self, values arguments) {
  (void)self, (void)arguments;
  if (e->now.combining) pe_refuse(e, "a reduction's op cannot draw random numbers");
  if (!e->capture->random_key) {
    e->capture->random_key = pe_reserve(e, 2 * sizeof(xpu_slot));
    pe_start_again(e);
  }
  return PE_VALUES(e, (value){.kind = V_OBJECT, .id = 0});
}

const pe_builtin pe_base_builtins[] = {
    {{"_G", "getmetatable"}, run_getmetatable, 0},
    {{"_G", "rawequal"}, run_raw, RAW_EQUAL},
    {{"_G", "rawget"}, run_raw, RAW_GET},
    {{"_G", "rawlen"}, run_raw_length, 0},
    {{"_G", "rawset"}, run_raw, RAW_SET},
    {{"_G", "select"}, run_select, 0},
    {{"_G", "setmetatable"}, run_setmetatable, 0},
    {{"_G", "tonumber"}, run_tonumber, 0},
    {{"_G", "type"}, run_type, 0},
    {{"table", "insert"}, pe_run_in_lua, 0},
    {{"table", "move"}, pe_run_in_lua, 0},
    {{"table", "pack"}, run_pack, 0},
    {{"table", "remove"}, pe_run_in_lua, 0},
    {{"table", "sort"}, pe_run_in_lua, 0},
    {{"table", "unpack"}, run_unpack, 0},
    {{"xpu.intrinsics", "stream"}, run_stream, 0},
    {{NULL, NULL}, NULL, 0},
};
