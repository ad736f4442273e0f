/* Lua's base and table functions, as far as kernels can use them, and the list of all builtins. */
#include "compiler/front/shape.h"

static const pe_builtin *const groups[] = {pe_base_builtins, pe_math_builtins, pe_atomic_builtins,
                                           pe_team_builtins};

const pe_builtin *pe_builtin_at(int number) {
  for (int group = 0; group < XPU_COUNT(groups); group++)
    for (const pe_builtin *builtin = groups[group]; builtin->run; builtin++)
      if (number-- == 0) return builtin;
  return NULL;
}

const xpu_builtin_name *xpu_builtin(int number) {
  return pe_builtin_at(number) ? &pe_builtin_at(number)->name : NULL;
}

/* These come first in the list. */
enum { NEXT, NEXT_INDEX };

static const values nothing = {0};

static values bad_argument(evaluator *e, const pe_builtin *self, int k, const char *expected, value got) {
  pe_fault(e, "bad argument #%d to '%s': expected %s, got %s", k + 1, self->name.name, expected,
           pe_describe(e, got));
  return nothing;
}

static value as_number(evaluator *e, const pe_builtin *self, int k, value v) {
  PE_DISTRIBUTE(e, v, as_number(e, self, k, v));
  if (v.kind != V_NUMBER) bad_argument(e, self, k, "a number", v);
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
  pe_need_constant(e, n, reason);
  if (e->now.dead) return 0;
  if (!pe_is_constant(n)) pe_refuse(e, "%s", reason);
  return n->integer;
}

/* Makes a builtin see argument k as one thing at a time. */
#define ONE_CHOICE(k, v)                                                                                     \
  value v = pe_at(arguments, k);                                                                             \
  PE_DISTRIBUTE_ALL(e, v, self->run(e, self, pe_replacing(e, arguments, k, v)))

/* ---- Errors and printing ---- */

/* Adds what `tostring` would make of a value to a message. */
static void show(evaluator *e, value v, xpu_text *message, ir_list *shown) {
  const xpu_type *type = pe_record_type(e, v);
  if (v.kind == V_NUMBER || v.kind == V_BOOLEAN) {
    xpu_text_printf(message, "\1");
    XPU_PUSH(e->arena, *shown, v.inst);
  } else if (v.kind == V_STRING || v.kind == V_NIL) {
    const pe_text *text = v.kind == V_NIL ? pe_name(e, "nil").what : v.what;
    for (size_t k = 0; k < text->length; k++)
      xpu_text_add(message, (unsigned char)text->bytes[k] > 1 ? &text->bytes[k] : "?", 1);
  } else if (v.kind == V_MESSAGE) {
    xpu_text_printf(message, "%s", ((const pe_text *)v.what)->bytes);
    for (int k = 0; k < v.leaf_count; k++) XPU_PUSH(e->arena, *shown, pe_leaves(&v)[k]);
  } else if (type && type->read_as) {
    xpu_text_printf(message, "complex(");
    show(e, pe_index(e, v, pe_name(e, "re")), message, shown);
    xpu_text_printf(message, ", ");
    show(e, pe_index(e, v, pe_name(e, "im")), message, shown);
    xpu_text_printf(message, ")");
  } else {
    xpu_text_printf(message, "%s", pe_describe(e, v));
  }
}

value pe_message(evaluator *e, values parts) {
  xpu_text text = {.arena = e->arena};
  ir_list shown = {0};
  xpu_text_printf(&text, "%s", "");
  for (int k = 0; k < parts.count; k++) {
    value part = parts.at[k];
    PE_DISTRIBUTE(e, part, pe_message(e, pe_replacing(e, parts, k, part)));
    if (part.kind != V_STRING && part.kind != V_NUMBER)
      return pe_fault(e, "attempt to concatenate %s", pe_describe(e, part));
    show(e, part, &text, &shown);
  }
  if (shown.count > XPU_FAULT_VALUES)
    pe_refuse(e, "an error's message shows at most %d numbers", XPU_FAULT_VALUES);
  value message =
      pe_with_leaves(e, (value){.kind = V_MESSAGE, .what = pe_name(e, text.data).what}, shown.count);
  for (int k = 0; k < shown.count; k++) pe_leaves(&message)[k] = shown.at[k];
  return message;
}

static values raise_error(evaluator *e, value message) {
  PE_DISTRIBUTE_ALL(e, message, raise_error(e, message));
  xpu_text text = {.arena = e->arena};
  ir_list shown = {0};
  xpu_text_printf(&text, "%s", "");
  show(e, message, &text, &shown);
  pe_fault_showing(e, text.data, shown.count, shown.at);
  return nothing;
}

static values run_error(evaluator *e, const pe_builtin *self, values arguments) {
  (void)self;
  return raise_error(e, pe_at(arguments, 0));
}

static values run_assert(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count == 0) return bad_argument(e, self, 0, "a value", pe_nil);
  value message = arguments.count > 1 ? arguments.at[1] : pe_name(e, "assertion failed!");
  pe_branch branch = pe_if(e, pe_op1(e, IR_NOT, pe_is_true(e, arguments.at[0])));
  raise_error(e, message);
  pe_else(e, &branch);
  if (pe_example(e, message).kind == V_MESSAGE) arguments.count = 1;
  return pe_replacing(e, arguments, 0, pe_assume_true(e, arguments.at[0], true));
}

int pe_message_position(value callee) {
  const pe_builtin *builtin = callee.kind == V_BUILTIN ? pe_builtin_at(callee.id) : NULL;
  return !builtin ? 0 : builtin->run == run_error ? 1 : builtin->run == run_assert ? 2 : 0;
}

static values run_print(evaluator *e, const pe_builtin *self, values arguments) {
  for (int k = 0; k < arguments.count; k++) {
    ONE_CHOICE(k, v);
  }
  while (arguments.count && arguments.at[arguments.count - 1].kind == V_NIL &&
         arguments.at[arguments.count - 1].id)
    arguments.count--;
  xpu_text text = {.arena = e->arena};
  ir_list shown = {0};
  xpu_text_printf(&text, "%s", "");
  for (int k = 0; k < arguments.count; k++) {
    if (k) xpu_text_printf(&text, "\t");
    show(e, arguments.at[k], &text, &shown);
  }
  if (shown.count > XPU_PRINT_VALUES)
    pe_refuse(e, "print shows at most %d numbers at a time in a kernel", XPU_PRINT_VALUES);
  ir_emit(&e->now.b, IR_PRINT, IR_VOID, shown.count, shown.at)->site =
      ir_message(e->now.kernel, e->now.b.site, text.data, shown.count, shown.at);
  return nothing;
}

/* ---- Types and metatables ---- */

static values run_type(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count == 0) return bad_argument(e, self, 0, "a value", pe_nil);
  ONE_CHOICE(0, v);
  return PE_VALUES(e, pe_name(e, pe_type_name(e, v)));
}

static values run_tonumber(evaluator *e, const pe_builtin *self, values arguments) {
  ONE_CHOICE(0, v);
  if (v.kind == V_STRING || arguments.count > 1)
    pe_refuse(e, "a kernel cannot read numbers from strings; do that before the launch");
  return PE_VALUES(e, v.kind == V_NUMBER ? v : pe_nil);
}

static values run_getmetatable(evaluator *e, const pe_builtin *self, values arguments) {
  ONE_CHOICE(0, v);
  if (v.kind == V_STRING || (v.kind == V_PLACE && !pe_record_type(e, v)) || pe_host(v, XPU_IS_OTHER))
    pe_refuse(e, "a kernel cannot see the metatable of %s", pe_describe(e, v));
  value mask = pe_metamethod(e, v, "__metatable");
  return PE_VALUES(e, pe_choose(e, pe_is_nil(e, mask), pe_metatable(e, v), mask));
}

static values run_setmetatable(evaluator *e, const pe_builtin *self, values arguments) {
  { ONE_CHOICE(1, metatable); }
  ONE_CHOICE(0, table);
  value metatable = pe_at(arguments, 1);
  if (!pe_is_table(e, table)) return bad_argument(e, self, 0, "a table", table);
  if (arguments.count < 2 || (metatable.kind != V_NIL && !pe_is_table(e, metatable)))
    return bad_argument(e, self, 1, "nil or a table", metatable);
  if (table.kind == V_HOST) pe_refuse_sharing(e, table.name ? table.name : "a captured table");
  pe_check(e, pe_is_nil(e, pe_metamethod(e, table, "__metatable")), "cannot change a protected metatable",
           NULL);
  if (pe_object_of(e, table)->token) pe_refuse(e, "give this table its metatable where it is made");
  pe_check_own(e, table, table.name);
  pe_change(e, table)->metatable = metatable;
  return PE_VALUES(e, table);
}

enum { RAW_GET, RAW_SET, RAW_EQUAL, RAW_LENGTH };

static values run_raw(evaluator *e, const pe_builtin *self, values arguments) {
  value a = pe_at(arguments, 0), b = pe_at(arguments, 1);
  switch (self->variant) {
  case RAW_GET: return PE_VALUES(e, pe_raw_index(e, a, b));
  case RAW_SET: pe_raw_assign(e, a, b, pe_at(arguments, 2)); return PE_VALUES(e, a);
  case RAW_EQUAL: return PE_VALUES(e, pe_equal(e, a, b, true));
  default: return PE_VALUES(e, pe_raw_length(e, a));
  }
}

/* ---- Lists of values ---- */

/* Calls that return different numbers of values on different paths leave marked nils at the end. */
static ir_inst *count_values(evaluator *e, values list) {
  ir_inst *count = pe_int(e, list.count);
  for (int k = 0; k < list.count; k++) {
    pe_choices choices = pe_choices_of(e, list.at[k]);
    for (const pe_choice *choice = choices.at; choice < choices.at + choices.count; choice++)
      if (choice->value.kind == V_NIL && choice->value.id)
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
    pe_branch branch =
        pe_if(e, last_possible ? ir_bool(e->now.kernel, true) : pe_op(e, IR_EQ, skipped, pe_int(e, k)));
    pe_leave(e, label, pe_from(list, k));
    pe_else(e, &branch);
  }
  pe_leave(e, label, nothing);
  return pe_close(e, label);
}

static values run_unpack(evaluator *e, const pe_builtin *self, values arguments) {
  ONE_CHOICE(0, list);
  values limits = PE_VALUES(e, list, pe_at(arguments, 1), pe_at(arguments, 2)), items = {0};
  if (limits.at[1].kind == V_NIL) limits.at[1] = pe_integer(e, 1);
  if (limits.at[2].kind == V_NIL) limits.at[2] = pe_length(e, list);
  int64_t first = need_integer(e, self, pe_integer_argument(e, self, limits, 1));
  int64_t last = need_integer(e, self, pe_integer_argument(e, self, limits, 2));
  if (first > last) return nothing;
  if ((uint64_t)last - (uint64_t)first >= PE_MAX_UNROLL)
    pe_refuse(e, "a kernel cannot unpack more than %d values", PE_MAX_UNROLL);
  for (int k = 0; k <= last - first; k++)
    XPU_PUSH(e->arena, items, pe_index(e, list, pe_integer(e, first + k)));
  return items;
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

/* ---- Iterators ---- */

/* A `for` does not look at the value that comes with the final nil, so its variable need not be a union. */
static values no_more(evaluator *e) {
  const pe_frame *frame = e->now.frame;
  return frame && frame->function->code[frame->pc].op == OP_TFORCALL ? PE_VALUES(e, pe_nil, pe_none)
                                                                     : PE_VALUES(e, pe_nil);
}

/* Returns the key and its value if that is not nil, and otherwise goes on. */
static void yield_unless_nil(evaluator *e, pe_label *label, value key, value item) {
  pe_branch branch = pe_if(e, pe_op1(e, IR_NOT, pe_is_nil(e, item)));
  pe_leave(e, label, PE_VALUES(e, key, pe_assume_nil(e, item, false)));
  pe_else(e, &branch);
}

static values run_next(evaluator *e, const pe_builtin *self, values arguments) {
  { ONE_CHOICE(1, key); }
  ONE_CHOICE(0, table);
  if (!pe_is_table(e, table) && !pe_record_type(e, table)) return bad_argument(e, self, 0, "a table", table);
  values keys = pe_keys(e, table);
  value key = pe_at(arguments, 1);
  if (key.kind != V_NIL && !pe_is_fixed_key(e, &key)) {
    pe_label *label = pe_open(e);
    for (int k = 0; k < keys.count; k++) {
      pe_branch branch = pe_if(e, pe_equal(e, key, keys.at[k], true).inst);
      if (!e->now.dead) pe_leave(e, label, run_next(e, self, PE_VALUES(e, table, keys.at[k])));
      pe_else(e, &branch);
    }
    pe_fault(e, "invalid key to 'next'");
    return pe_close(e, label);
  }
  int k = 0;
  while (key.kind != V_NIL && k < keys.count && !pe_same(keys.at[k], key)) k++;
  if (key.kind != V_NIL && k++ == keys.count) return PE_VALUES(e, pe_fault(e, "invalid key to 'next'"));
  pe_label *label = pe_open(e);
  for (; k < keys.count && !e->now.dead; k++)
    yield_unless_nil(e, label, keys.at[k],
                     pe_is_table(e, table) ? pe_raw_index(e, table, keys.at[k])
                                           : pe_index(e, table, keys.at[k]));
  pe_leave(e, label, no_more(e));
  return pe_close(e, label);
}

static values run_next_index(evaluator *e, const pe_builtin *self, values arguments) {
  ONE_CHOICE(0, list);
  const xpu_type *type = pe_record_type(e, list);
  value key = pe_scalar(pe_op(e, IR_ADD, pe_integer_argument(e, self, arguments, 1), pe_int(e, 1)));
  pe_label *label = pe_open(e);
  if (type ? type->kind == XPU_FIXED_ARRAY : list.kind == V_PLACE) {
    ir_inst *first = pe_int(e, 1), *count = type ? pe_int(e, type->count) : NULL;
    if (!type) pe_place_bounds(e, list, &first, &count);
    ir_inst *inside = pe_op(e, IR_AND, pe_op(e, IR_LE, first, key.inst),
                            pe_op(e, IR_LE, key.inst, pe_last_index(e, first, count)));
    if (pe_is_constant(key.inst)) pe_need_constant(e, inside, NULL); /* the loop is being unrolled */
    pe_branch branch = pe_if(e, inside);
    yield_unless_nil(e, label, key, pe_index(e, list, key));
    pe_else(e, &branch);
  } else {
    bool plain = pe_host(list, XPU_IS_TABLE) && pe_metamethod(e, list, "__index").kind == V_NIL;
    yield_unless_nil(e, label, key,
                     plain ? pe_host_get(e, list, key, PE_OUTSIDE_ENDS) : pe_index(e, list, key));
  }
  pe_leave(e, label, no_more(e));
  return pe_close(e, label);
}

static values run_pairs(evaluator *e, const pe_builtin *self, values arguments) {
  ONE_CHOICE(0, v);
  value handler = pe_metamethod(e, v, "__pairs");
  if (handler.kind != V_NIL) return pe_call(e, handler, PE_VALUES(e, v), 3);
  if (v.kind == V_PLACE && !pe_record_type(e, v)) {
    ir_inst *first, *count;
    pe_place_bounds(e, v, &first, &count);
    return PE_VALUES(e, (value){.kind = V_BUILTIN, .id = NEXT_INDEX}, v,
                     pe_scalar(pe_op(e, IR_SUB, first, pe_int(e, 1))));
  }
  if (!pe_is_table(e, v) && !pe_record_type(e, v)) return bad_argument(e, self, 0, "a table", v);
  return PE_VALUES(e, (value){.kind = V_BUILTIN, .id = NEXT}, v, pe_nil);
}

static values run_ipairs(evaluator *e, const pe_builtin *self, values arguments) {
  if (pe_at(arguments, 0).kind == V_NIL) return bad_argument(e, self, 0, "a table", pe_at(arguments, 0));
  return PE_VALUES(e, (value){.kind = V_BUILTIN, .id = NEXT_INDEX}, arguments.at[0], pe_integer(e, 0));
}

int pe_fixed_passes(evaluator *e, value iterator, value state, pe_unrolling *unrolling) {
  if (iterator.kind != V_BUILTIN || iterator.id > NEXT_INDEX) return -1;
  int most = 0;
  pe_choices choices = pe_choices_of(e, state);
  for (const pe_choice *choice = choices.at; choice < choices.at + choices.count; choice++) {
    value v = choice->value;
    bool by_keys = iterator.id == NEXT ? pe_is_table(e, v) || pe_record_type(e, v)
                                       : pe_host(v, XPU_IS_TABLE) && pe_host_is_enumerated(v);
    if (!by_keys && pe_host(v, XPU_IS_TABLE) && *unrolling >= PE_UNROLL_IF_SMALL && choices.count == 1) {
      ir_inst *length = pe_host_length(e, v);
      pe_prefer_fixed_lengths(e, length);
      return pe_is_constant(length) && pe_metamethod(e, v, "__index").kind == V_NIL ? (int)length->integer
                                                                                    : -1;
    }
    if (!by_keys &&
        (v.kind != V_OBJECT || (pe_object_of(e, v)->items.count == 0 && pe_metatable(e, v).kind != V_NIL)))
      return -1;
    int passes = by_keys ? pe_keys(e, v).count : pe_object_of(e, v)->items.count;
    if (by_keys) *unrolling = PE_UNROLL;
    if (passes > most) most = passes;
  }
  return most;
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

static values run_string_function(evaluator *e, const pe_builtin *self, values arguments) {
  (void)self, (void)arguments;
  pe_refuse_string(e);
}

const pe_builtin pe_base_builtins[] = {
    [NEXT] = {{"_G", "next"}, run_next, 0},
    [NEXT_INDEX] = {{NULL, "ipairs"}, run_next_index, 0},
    {{"_G", "assert"}, run_assert, 0},
    {{"_G", "error"}, run_error, 0},
    {{"_G", "getmetatable"}, run_getmetatable, 0},
    {{"_G", "ipairs"}, run_ipairs, 0},
    {{"_G", "pairs"}, run_pairs, 0},
    {{"_G", "print"}, run_print, 0},
    {{"_G", "rawequal"}, run_raw, RAW_EQUAL},
    {{"_G", "rawget"}, run_raw, RAW_GET},
    {{"_G", "rawlen"}, run_raw, RAW_LENGTH},
    {{"_G", "rawset"}, run_raw, RAW_SET},
    {{"_G", "select"}, run_select, 0},
    {{"_G", "setmetatable"}, run_setmetatable, 0},
    {{"_G", "tonumber"}, run_tonumber, 0},
    {{"_G", "tostring"}, run_string_function, 0},
    {{"_G", "type"}, run_type, 0},
    {{"string", "format"}, run_string_function, 0},
    {{"string", "rep"}, run_string_function, 0},
    {{"table", "concat"}, run_string_function, 0},
    {{"table", "insert"}, pe_run_in_lua, 0},
    {{"table", "move"}, pe_run_in_lua, 0},
    {{"table", "pack"}, run_pack, 0},
    {{"table", "remove"}, pe_run_in_lua, 0},
    {{"table", "sort"}, pe_run_in_lua, 0},
    {{"table", "unpack"}, run_unpack, 0},
    {{"xpu.intrinsics", "stream"}, run_stream, 0},
    {{NULL, NULL}, NULL, 0},
};
