/* Refusals, which stop the compiler, and faults and checks, which stop an iteration that reaches them. */
#include "compiler/front/report.h"
#include "compiler/front/capture.h"
#include "compiler/front/paths.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"

/* What is refused may lie behind `if verbose then`. So many such conditions are tried at their values. */
enum { MAX_SWITCHES = 6 };
enum { MAX_STEPS = 20000000, MAX_SIZE = 1000000, MAX_MEMORY = 1 << 30 };

void pe_stop_trying(evaluator *e) {
  e->learned = e->has_saved_on_lists = false;
  e->now.last_switch = NULL;
}

void pe_refuse(evaluator *e, const char *format, ...) {
  if (e->learned) pe_start_again(e);
  if (e->now.last_switch && e->switches_fixed++ < MAX_SWITCHES) pe_need_constant(e, e->now.last_switch, NULL);
  if (e->has_saved_on_lists && !e->spells_lists_out) {
    e->spells_lists_out = true;
    pe_capture_again(e);
  }
  pe_give_up_graphs(e);
  xpu_text text = {.arena = e->arena};
  const ir_site *site = e->now.b.site;
  if (site) xpu_describe_place(&text, site);
  va_list arguments;
  va_start(arguments, format);
  xpu_text_vprintf(&text, format, arguments);
  va_end(arguments);
  if (site) xpu_describe_callers(&text, site);
  xpu_fail(e->arena->error, "%s", text.data);
  e->arena->error->located = site;
  longjmp(*e->arena->escape, 1);
}

void pe_count_step(evaluator *e) {
  if (++e->steps <= MAX_STEPS && pe_size(e) <= MAX_SIZE && e->arena->total <= MAX_MEMORY) return;
  pe_stop_trying(e);
  pe_refuse(e, "the kernel is too large to compile; split it into several launches");
}

void pe_refuse_sharing(evaluator *e, const char *name) {
  pe_refuse(
      e,
      "cannot assign to '%s', which all iterations share: declare it `local` in the kernel, store into an "
      "array, or return the value and use xpu.parallel_reduce",
      name);
}

/* Emits an instruction whose last `shown` operands appear in its message. */
static void emit_report(evaluator *e, ir_op op, const char *message, int count, ir_inst *const *operands,
                        int shown) {
  ir_emit(&e->now.b, op, IR_VOID, count, operands)->site =
      ir_message(e->now.kernel, e->now.b.site, message, shown, shown ? operands + count - shown : NULL);
}

void pe_fault_showing(evaluator *e, const char *message, int count, ir_inst *const *shown) {
  if (e->now.dead) return;
  emit_report(e, IR_FAULT, message, count, shown, count);
  pe_kill(e);
}

value pe_fault(evaluator *e, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = xpu_arena_vformat(e->arena, format, arguments);
  va_end(arguments);
  pe_fault_showing(e, message, 0, NULL);
  return pe_none;
}

void pe_check(evaluator *e, ir_inst *condition, const char *message, ir_inst *shown) {
  if (e->now.dead || (pe_is_constant(condition) && condition->integer)) return;
  emit_report(e, IR_CHECK, message, shown ? 2 : 1, (ir_inst *[]){condition, shown}, shown ? 1 : 0);
}

void pe_check_range(evaluator *e, ir_inst *x, ir_inst *low, ir_inst *high, const char *message) {
  bool known = pe_is_constant(x) && pe_is_constant(low) && pe_is_constant(high);
  if (e->now.dead || (known && low->integer <= x->integer && x->integer <= high->integer)) return;
  emit_report(e, IR_CHECK_RANGE, message, 3, (ir_inst *[]){x, low, high}, 3);
}
