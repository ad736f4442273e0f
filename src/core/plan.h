/* A plan is what one compilation of a function yields: its capture, its IR, and the variants of its code that
 * launches have needed so far, one for each device and verdict of the prover. One thread uses it at a time.
 */
#ifndef XPU_CORE_PLAN_H
#define XPU_CORE_PLAN_H

#include "compiler/compile.h"
#include "compiler/prove.h"
#include "core/cache.h"

/* Start it zeroed. */
typedef struct xpu_plan {
  xpu_arena arena, draft;
  xpu_compiled *compiled;
  xpu_prover *prover;
  struct xpu_variant *variants;
  bool is_choosy; /* one of them is */
  /* The launch that was prepared last: its block, or NULL after a failure, and its code. */
  const char *prepared;
  const struct xpu_variant *prepared_variant;
  xpu_arena scratch; /* emptied when a variant has been built */
  int queued;        /* launches that `schedule` has yet to retire */
  struct xpu_schedule *schedule;
} xpu_plan;

bool xpu_plan_compile(xpu_plan *plan, xpu_host *host, const xpu_request *request, xpu_error *error);
/* May be called twice. Waits for its queued launches. */
void xpu_plan_free(xpu_plan *plan);

typedef enum xpu_code_source { XPU_FROM_PLAN, XPU_FROM_CACHE, XPU_FROM_COMPILER } xpu_code_source;

/* Judges the launch, finds or builds its code, runs it and shows what it printed. A fault is an error.
 * A launch that did not begin is left without a program. */
bool xpu_plan_launch(xpu_plan *plan, xpu_device *device, xpu_launch *launch, xpu_code_source *source,
                     xpu_error *error);

/* The same for the block that was prepared last, in which nothing has changed since that xpu_plan_heeds, and
 * no address but as xpu_prove_moved allows. */
bool xpu_plan_launch_again(xpu_plan *plan, xpu_launch *launch, xpu_error *error);
/* Whether the word at this offset, which is no part of a shape, may have decided that launch's code. */
static inline bool xpu_plan_heeds(const xpu_plan *plan, int64_t offset, bool is_float) {
  return (plan->is_choosy && !is_float) || xpu_prover_heeds(plan->prover, offset);
}

/* The first part of xpu_plan_launch, which sets the launch's program. `program` is NULL, unless the plan was
 * never compiled and stands for this hand-written kernel. */
xpu_module *xpu_plan_prepare(xpu_plan *plan, xpu_device *device, const xpu_program *program,
                             xpu_launch *launch, xpu_code_source *source, xpu_error *error);
/* The last part: shows and frees what it printed, and fails if it faulted. It leaves the plan untouched. */
bool xpu_plan_report(const xpu_plan *plan, const xpu_launch *launch, xpu_error *error);

/* Whether a launch failed for want of memory before its kernel ran, and so may be tried again. */
static inline bool xpu_was_starved(const xpu_launch *launch, const xpu_error *error) {
  return error->out_of_memory && !launch->begun;
}

/* Runs a prepared launch, on any thread, and leaves its report for later. */
bool xpu_plan_run(const xpu_plan *plan, xpu_device *device, xpu_module *module, xpu_launch *launch,
                  xpu_error *error);

/* The texts live until the plan is next used. */
typedef struct xpu_inspection {
  const char *source, *notes;
  xpu_binary binary; /* only for a named target */
} xpu_inspection;

/* `target` is NULL, or names a back end and an architecture: "cuda:sm_90". */
bool xpu_plan_inspect(xpu_plan *plan, xpu_device *device, const char *target, const xpu_launch *launch,
                      xpu_inspection *inspection, xpu_error *error);

/* ---- Messages from a kernel (messages.c) ---- */

/* Both use `arena` for their text. */
void xpu_explain_fault(xpu_arena *arena, const ir_kernel *kernel, const xpu_launch *launch, xpu_error *error);
void xpu_show_printed(xpu_arena *arena, const ir_kernel *kernel, const xpu_launch *launch);

#endif
