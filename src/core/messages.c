/* Puts into words what a kernel reported as numbers: its fault, and its calls of `print`. */
#include "core/plan.h"

#include <stdio.h>
#include <stdlib.h>

static void add_fault_message(xpu_text *text, const ir_site *site, const xpu_launch *launch) {
  const xpu_fault *fault = &launch->fault;
  for (size_t k = 0; site->in_full && k < launch->printed_count; k++) {
    const xpu_printed *line = &launch->printed[k];
    if (line->site != site->in_full->id || line->iteration != fault->iteration ||
        memcmp((const char *)line->values, (const char *)fault->values, sizeof fault->values) != 0)
      continue;
    xpu_describe_message(text, site->in_full, line->values);
    return;
  }
  xpu_describe_message(text, site, fault->values);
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
  add_fault_message(&text, site, launch);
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
    const ir_site *site = kernel->sites.at[lines[k]->site - 1];
    if (site->hidden) continue;
    text.length = 0;
    xpu_describe_message(&text, site, lines[k]->values);
    puts(text.data);
  }
  if (launch->printed_lost && text.data)
    printf("(xpu: %zu more lines did not fit in the device's buffer)\n", launch->printed_lost);
  fflush(stdout);
}
