/* Puts into words what a kernel reported as numbers: its fault, and its calls of `print`. */
#include "core/plan.h"

#include <stdio.h>
#include <stdlib.h>

/* As Lua's `tostring` writes it. */
static void add_value(xpu_text *text, ir_type type, xpu_slot value) {
  size_t start = text->length;
  if (type == IR_BOOL)
    xpu_text_printf(text, value.i ? "true" : "false");
  else if (type == IR_INT)
    xpu_text_printf(text, "%lld", value.i);
  else
    xpu_text_printf(text, "%.14g", value.f);
  if (ir_is_float(type) && !text->data[start + strspn(text->data + start, "-0123456789")])
    xpu_text_printf(text, ".0");
}

static void add_message(xpu_text *text, const ir_site *site, const xpu_slot *values) {
  for (int k = 0; k <= site->value_count; k++) {
    xpu_text_printf(text, "%s", site->text[k]);
    if (k < site->value_count) add_value(text, site->types[k], values[k]);
  }
}

static void add_iteration(xpu_text *text, const xpu_axis *axes, int rank, xpu_int iteration) {
  const xpu_axis *axis = &axes[rank - 1];
  if (rank > 1) add_iteration(text, axes, rank - 1, iteration / axis->count);
  uint64_t index = (uint64_t)axis->first + (uint64_t)(iteration % axis->count) * (uint64_t)axis->step;
  xpu_text_printf(text, "%s%lld", rank > 1 ? ", " : "", (long long)index);
}

void xpu_explain_fault(xpu_arena *arena, const ir_kernel *kernel, const xpu_launch *launch,
                       xpu_error *error) {
  const ir_site *site = kernel->sites.at[launch->fault.site - 1];
  xpu_text text = {.arena = arena};
  xpu_describe_place(&text, site);
  add_message(&text, site, launch->fault.values);
  if (launch->fault.iteration < 0) {
    xpu_text_printf(&text, " while combining results");
  } else {
    xpu_text_printf(&text, " in iteration %s", kernel->loop.rank > 1 ? "(" : "");
    add_iteration(&text, (const xpu_axis *)launch->block, kernel->loop.rank, launch->fault.iteration);
    xpu_text_printf(&text, "%s", kernel->loop.rank > 1 ? ")" : "");
  }
  if (kernel->named) xpu_text_printf(&text, " of '%s'", kernel->name);
  xpu_describe_callers(&text, site);
  xpu_fail(error, "%s", text.data);
  error->located = true;
}

static int by_iteration(const void *left, const void *right) {
  const xpu_printed *a = *(const xpu_printed *const *)left, *b = *(const xpu_printed *const *)right;
  return a->iteration != b->iteration ? (a->iteration < b->iteration ? -1 : 1) : (a > b) - (a < b);
}

/* Lines come in the order of a serial loop, which would have stopped at a fault. */
void xpu_show_printed(xpu_arena *arena, const ir_kernel *kernel, const xpu_launch *launch) {
  const xpu_printed **lines = XPU_NEW(arena, const xpu_printed *, launch->printed_count);
  for (size_t k = 0; k < launch->printed_count; k++) lines[k] = &launch->printed[k];
  qsort((void *)lines, launch->printed_count, sizeof(xpu_printed *), by_iteration);
  xpu_text text = {.arena = arena};
  for (size_t k = 0; k < launch->printed_count; k++) {
    if (launch->fault.site && launch->fault.iteration >= 0 && lines[k]->iteration > launch->fault.iteration)
      break;
    text.length = 0;
    add_message(&text, kernel->sites.at[lines[k]->site - 1], lines[k]->values);
    puts(text.data);
  }
  if (launch->printed_lost)
    printf("(xpu: %zu more lines did not fit in the device's buffer)\n", launch->printed_lost);
  fflush(stdout);
}
