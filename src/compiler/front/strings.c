/* The builtins that make strings, and those that show them: `print`, `error` and `assert`. */
#include "compiler/front/builtins.h"
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/message.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"

static value as_string(evaluator *e, value v) {
  PE_DISTRIBUTE(e, v, as_string(e, v));
  if (v.kind == V_NUMBER) return pe_show_scalar(e, v.inst, "");
  return pe_is_string(v) ? v : pe_fault(e, "'__tostring' must return a string");
}

static value text_by(evaluator *e, value handler, value v) {
  PE_DISTRIBUTE(e, handler, text_by(e, handler, v));
  if (handler.kind == V_NIL) return pe_show_object(e, v);
  return as_string(e, pe_first(e, pe_call(e, handler, PE_VALUES(e, v), 1)));
}

/* What `tostring` gives. */
static value text_of(evaluator *e, value v) {
  PE_DISTRIBUTE(e, v, text_of(e, v));
  if (e->now.dead || pe_is_string(v)) return v;
  if (v.kind == V_NUMBER || v.kind == V_BOOLEAN) return pe_show_scalar(e, v.inst, "");
  return v.kind == V_NIL ? pe_name(e, "nil") : text_by(e, pe_metamethod(e, v, "__tostring"), v);
}

static values run_tostring(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count == 0) return pe_bad_argument(e, self, 0, "a value", pe_nil);
  return PE_VALUES(e, text_of(e, arguments.at[0]));
}

/* `table.concat` heeds no metamethod. */
static value list_text(evaluator *e, value v) {
  PE_DISTRIBUTE(e, v, list_text(e, v));
  if (e->now.dead || v.kind == V_NUMBER || pe_is_string(v)) return v;
  return pe_fault(e, "invalid value for 'concat': it joins only strings and numbers");
}

static values run_concat(evaluator *e, const pe_builtin *self, values arguments) {
  PE_ONE_CHOICE(0, list);
  values items = pe_list_items(e, self, list, arguments, 2);
  value text = pe_name(e, "");
  for (int k = 0; k < items.count; k++) {
    if (k && pe_at(arguments, 1).kind != V_NIL) text = pe_concatenate(e, text, list_text(e, arguments.at[1]));
    text = pe_concatenate(e, text, list_text(e, items.at[k]));
  }
  return PE_VALUES(e, text);
}

static values run_rep(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *count = pe_integer_argument(e, self, arguments, 1);
  pe_need_constant(e, count, NULL);
  if (!pe_is_constant(count) || count->integer > PE_MAX_UNROLL)
    pe_refuse(e, "a kernel repeats a string at most %d times, which must be known at launch", PE_MAX_UNROLL);
  values copies = {0};
  for (int k = 0; k < count->integer; k++) XPU_PUSH(e->arena, copies, arguments.at[0]);
  return run_concat(
      e, self, PE_VALUES(e, pe_new_object(e, V_OBJECT, (pe_object){.items = copies}), pe_at(arguments, 2)));
}

/* ---- string.format ---- */

/* The length of the conversion that follows a '%', or 0 unless Lua takes it and a kernel can. */
static int conversion_length(const char *conversion) {
  char letter = conversion[strspn(conversion, "-+ #0123456789.")];
  if (!letter || !strchr("dixXoaAeEfgGs", letter)) return 0;
  const char *flags = letter == 's'           ? "-"
                      : strchr("di", letter)  ? "-+ 0"
                      : strchr("xXo", letter) ? "-#0"
                                              : "-+ #0";
  const char *at = conversion + strspn(conversion, flags);
  size_t width = strspn(at, "0123456789"),
         precision = at[width] == '.' ? strspn(at + width + 1, "0123456789") : 0;
  if (*at == '0' || width > 2 || precision > 2) return 0;
  at += width + (at[width] == '.') + precision;
  return *at == letter ? (int)(at + 1 - conversion) : 0;
}

static value pad(evaluator *e, const char *format, value v) {
  PE_DISTRIBUTE(e, v, pad(e, format, v));
  if (v.kind == V_NUMBER) return pe_show_scalar(e, v.inst, format);
  if (v.kind == V_BOOLEAN)
    return pad(e, format, pe_choose(e, v.inst, pe_name(e, "true"), pe_name(e, "false")));
  pe_need_text(e, v);
  if (v.kind == V_STRING) return pe_name(e, PE_FORMAT(e, format, ((const pe_text *)v.what)->bytes));
  return e->now.dead ? pe_none : pad(e, format, text_of(e, v));
}

static value convert(evaluator *e, const pe_builtin *self, values arguments, int k, const char *conversion,
                     int length) {
  char letter = conversion[length - 1];
  bool integer = strchr("dixXo", letter);
  const char *format = PE_FORMAT(e, "%%%.*s%s%c", length - 1, conversion, integer ? "ll" : "", letter);
  if (k >= arguments.count) return pe_fault(e, "bad argument #%d to 'format' (no value)", k + 1);
  if (letter == 's') return length == 1 ? text_of(e, arguments.at[k]) : pad(e, format, arguments.at[k]);
  return pe_show_scalar(e,
                        integer ? pe_integer_argument(e, self, arguments, k)
                                : pe_to_float(e, pe_number_argument(e, self, arguments, k)),
                        format);
}

static values run_format(evaluator *e, const pe_builtin *self, values arguments) {
  PE_ONE_CHOICE(0, format);
  pe_need_text(e, format);
  if (format.kind != V_STRING) return pe_bad_argument(e, self, 0, "a string", format);
  const pe_text *text = format.what;
  value result = pe_name(e, "");
  int used = 0;
  for (const char *at = text->bytes, *end = at + text->length; at < end && !e->now.dead;) {
    const char *percent = memchr(at, '%', (size_t)(end - at));
    bool doubled = percent && percent[1] == '%';
    result = pe_concatenate(e, result, pe_string(e, at, (size_t)((percent ? percent + doubled : end) - at)));
    if (!percent) break;
    int length = doubled ? 1 : conversion_length(percent + 1);
    if (!length)
      pe_refuse(e, "a kernel cannot format by '%.8s'; it knows %%d, %%x, %%f, %%e, %%g, %%a and %%s",
                percent);
    if (!doubled)
      result = pe_concatenate(e, result, convert(e, self, arguments, ++used, percent + 1, length));
    at = percent + 1 + length;
  }
  return PE_VALUES(e, result);
}

value pe_string_member(evaluator *e, value key) {
  if (key.kind != V_STRING) return pe_nil;
  if (!pe_same(key, pe_name(e, "format")) && !pe_same(key, pe_name(e, "rep")))
    pe_refuse(e, "a kernel cannot use the string method '%s'; do that before the launch",
              pe_member_name(e, NULL, key));
  return pe_index(e, pe_library(e, "string"), key);
}

/* ---- Errors and printing ---- */

static values report(evaluator *e, ir_op op, value text) {
  PE_DISTRIBUTE_ALL(e, text, report(e, op, text));
  pe_report(e, op, text);
  return pe_nothing;
}

static values run_error(evaluator *e, const pe_builtin *self, values arguments) {
  (void)self;
  return report(e, IR_FAULT, text_of(e, pe_at(arguments, 0)));
}

static values run_assert(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count == 0) return pe_bad_argument(e, self, 0, "a value", pe_nil);
  pe_branch branch = pe_if(e, pe_op1(e, IR_NOT, pe_is_true(e, arguments.at[0])));
  if (!e->now.dead)
    run_error(e, self,
              arguments.count > 1 ? pe_from(arguments, 1) : PE_VALUES(e, pe_name(e, "assertion failed!")));
  pe_else(e, &branch);
  return pe_replacing(e, arguments, 0, pe_assume_true(e, arguments.at[0], true));
}

/* A result that was not returned at all takes no column. */
static value column(evaluator *e, value v, const char *gap) {
  PE_DISTRIBUTE(e, v, column(e, v, gap));
  return pe_is_absent(v) ? pe_name(e, "") : pe_concatenate(e, pe_name(e, gap), text_of(e, v));
}

static values run_print(evaluator *e, const pe_builtin *self, values arguments) {
  (void)self;
  value line = pe_name(e, "");
  for (int k = 0; k < arguments.count; k++)
    line = pe_concatenate(e, line, column(e, arguments.at[k], k ? "\t" : ""));
  return report(e, IR_PRINT, line);
}

const pe_builtin pe_string_builtins[] = {
    {{"_G", "assert"}, run_assert, 0},
    {{"_G", "error"}, run_error, 0},
    {{"_G", "print"}, run_print, 0},
    {{"_G", "tostring"}, run_tostring, 0},
    {{"string", "format"}, run_format, 0},
    {{"string", "rep"}, run_rep, 0},
    {{"table", "concat"}, run_concat, 0},
    {{"xpu.intrinsics", "fail"}, run_error, 0},
    {{NULL, NULL}, NULL, 0},
};
