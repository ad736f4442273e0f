/* Strings that a kernel puts together. One whose parts are all known is an ordinary string. Any other is a
 * V_MESSAGE, which can be passed round, joined, printed and raised, but not looked into: only the host ever
 * writes it out.
 *
 * A message's `what` is an interned pe_text of pieces that each end in a zero byte. They are the text before
 * the first leaf, then for each leaf its format and the text after it. */
#include "compiler/front/message.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"

/* It is never shown, and says that the text from here on is not what Lua would have. */
#define STAND_IN "\2"

static const char *string_rule(evaluator *e) {
  return PE_FORMAT(
      e,
      "a string that a kernel builds can only go to print, error or assert, and show at most %d numbers; "
      "use numbers or constant strings instead",
      XPU_PRINT_VALUES);
}

/* A message that grows in a loop has an end only once that loop is unrolled. */
static _Noreturn void bound_message(evaluator *e) {
  for (const pe_active_loop *at = e->now.loop; at; at = at->outer)
    if (at->heeded == PE_ROLLED) pe_need_unrolling(e, at->loop->inst, string_rule(e));
  pe_refuse(e, "%s", string_rule(e));
}

void pe_need_text(evaluator *e, value v) {
  if (v.kind != V_MESSAGE) return;
  for (int k = 0; k < v.leaf_count; k++) pe_need_constant(e, pe_leaves(&v)[k], NULL);
  pe_refuse(e, "%s", string_rule(e));
}

bool pe_start_differently(value a, value b) {
  const pe_text *left = a.what, *right = b.what;
  size_t known[] = {strcspn(left->bytes, "?\1" STAND_IN),
                    strcspn(right->bytes, "?\1" STAND_IN)}; /* see add_pieces */
  return strncmp(left->bytes, right->bytes, known[known[1] < known[0]]) != 0;
}

value pe_show_scalar(evaluator *e, ir_inst *scalar, const char *format) {
  xpu_text text = {.arena = e->arena};
  if (pe_is_constant(scalar)) {
    xpu_describe_value(&text, format, scalar->type, pe_sample(pe_scalar(scalar)).scalar);
    return pe_string(e, text.data, text.length);
  }
  /* Messages that are spelt alike join their leaves, so each type needs a spelling of its own. */
  if (scalar->type == IR_BOOL) format = "%-s";
  if (scalar->type == IR_INT && !*format) format = "%lld";
  xpu_text_add(&text, "", 1);
  xpu_text_add(&text, format, strlen(format) + 1);
  return (value){
      .kind = V_MESSAGE, .what = pe_string(e, text.data, text.length).what, .leaf_count = 1, .inst = scalar};
}

/* Adds a string to a message, in which the bytes 0 to 2 have other meanings. */
static void add_pieces(xpu_text *pieces, value string) {
  const pe_text *text = string.what;
  size_t start = pieces->length;
  xpu_text_add(pieces, text->bytes, text->length);
  for (size_t k = start; string.kind == V_STRING && k < pieces->length; k++)
    if ((unsigned char)pieces->data[k] <= 2) pieces->data[k] = '?';
}

value pe_show_object(evaluator *e, value v) {
  xpu_text text = {.arena = e->arena};
  xpu_text_printf(&text, STAND_IN);
  add_pieces(&text, pe_name(e, pe_describe(e, v)));
  return (value){.kind = V_MESSAGE, .what = pe_name(e, text.data).what};
}

static value join_strings(evaluator *e, value a, value b) {
  const pe_text *left = a.what, *right = b.what;
  int count = a.leaf_count + b.leaf_count;
  if (left->length + right->length > PE_MAX_UNROLL)
    pe_refuse(e, "a string that a kernel builds has at most %d bytes", PE_MAX_UNROLL);
  if (count > XPU_PRINT_VALUES) bound_message(e);
  xpu_text text = {.arena = e->arena};
  if (a.kind == V_STRING && b.kind == V_STRING) {
    xpu_text_add(&text, left->bytes, left->length);
    xpu_text_add(&text, right->bytes, right->length);
    return pe_string(e, text.data, text.length);
  }
  add_pieces(&text, a);
  add_pieces(&text, b);
  value joined = pe_with_leaves(e, a, count);
  for (int k = 0; k < b.leaf_count; k++) pe_leaves(&joined)[a.leaf_count + k] = pe_leaves(&b)[k];
  joined.kind = V_MESSAGE;
  joined.what = pe_string(e, text.data, text.length).what;
  return joined;
}

value pe_concatenate(evaluator *e, value a, value b) {
  if (e->now.dead) return pe_none;
  PE_DISTRIBUTE(e, a, pe_concatenate(e, a, b));
  PE_DISTRIBUTE(e, b, pe_concatenate(e, a, b));
  if ((a.kind != V_NUMBER && !pe_is_string(a)) || (b.kind != V_NUMBER && !pe_is_string(b)))
    return pe_arithmetic(e, EVENT_CONCAT, a, b);
  return join_strings(e, a.kind == V_NUMBER ? pe_show_scalar(e, a.inst, "") : a,
                      b.kind == V_NUMBER ? pe_show_scalar(e, b.inst, "") : b);
}

/* Emits `op` showing the first `count` of a string's leaves, and "?" for the others. */
static ir_site *emit_showing(evaluator *e, ir_op op, value string, int count) {
  xpu_text pieces = {.arena = e->arena}, message = {.arena = e->arena};
  add_pieces(&pieces, string);
  const char *piece = pieces.data, **formats = XPU_NEW(e->arena, const char *, string.leaf_count);
  xpu_text_printf(&message, "%s", piece);
  for (int k = 0; k < string.leaf_count; k++) {
    formats[k] = piece += strlen(piece) + 1;
    piece += strlen(piece) + 1;
    xpu_text_printf(&message, "%s%s", k < count ? "\1" : "?", piece);
  }
  for (char *mark = message.data; (mark = strstr(mark, STAND_IN));) memmove(mark, mark + 1, strlen(mark));
  ir_site *site = ir_message(e->now.kernel, e->now.b.site, message.data, count, pe_leaves(&string));
  site->formats = formats;
  ir_emit(&e->now.b, op, IR_VOID, count, pe_leaves(&string))->site = site;
  return site;
}

void pe_report(evaluator *e, ir_op op, value string) {
  if (e->now.dead) return;
  if (op == IR_FAULT && string.leaf_count > XPU_FAULT_VALUES) {
    ir_site *in_full = emit_showing(e, IR_PRINT, string, string.leaf_count);
    in_full->hidden = true;
    emit_showing(e, op, string, XPU_FAULT_VALUES)->in_full = in_full;
  } else {
    emit_showing(e, op, string, string.leaf_count);
  }
  if (op == IR_FAULT) pe_kill(e);
}
