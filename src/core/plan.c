/* Drives the compiler, the caches and a back end for one plan. */
#include "core/plan.h"

#include "base/threads.h"
#include "core/pool.h"
#include "core/profile.h"
#include "core/queue.h"
#include "core/variant.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

/* Makes the arenas, and the compiler's refusals, return `failed` from the calling function. */
#define RETURN_ON_ESCAPE(plan, error, failed)                                                                \
  jmp_buf escape;                                                                                            \
  (plan)->arena.escape = (plan)->draft.escape = (plan)->scratch.escape = &escape;                            \
  (plan)->arena.error = (plan)->draft.error = (plan)->scratch.error = (error);                               \
  if (setjmp(escape)) return failed

bool xpu_plan_compile(xpu_plan *plan, xpu_host *host, const xpu_request *request, xpu_error *error) {
  RETURN_ON_ESCAPE(plan, error, false);
  int64_t start = xpu_span_start();
  plan->compiled = xpu_compile(&plan->arena, &plan->draft, host, request);
  plan->prover = xpu_prover_new(plan->compiled->kernel);
  xpu_span_end(start, XPU_COMPILING, plan->compiled->kernel->name, NULL, 0);
  return true;
}

void xpu_plan_free(xpu_plan *plan) {
  if (plan->queued) xpu_schedule_drain(plan->schedule);
  for (xpu_variant *v = plan->variants; v; v = v->next) xpu_cache_release(&v->code);
  xpu_arena_free(&plan->arena);
  xpu_arena_free(&plan->draft);
  xpu_arena_free(&plan->scratch);
  *plan = (xpu_plan){0};
}

static XPU_HOT bool judge(xpu_plan *plan, const xpu_launch *launch, const xpu_verdict **verdict,
                          xpu_error *error) {
  *verdict = launch->iterations
                 ? (launch->any_shape ? xpu_prove_any_shape : xpu_prove)(plan->prover, launch->block, error)
                 : NULL;
  return *verdict || !launch->iterations;
}

static const char *name_of(const xpu_plan *plan, const xpu_program *program) {
  return plan->compiled ? plan->compiled->kernel->name : program->symbol;
}

typedef struct build {
  xpu_variant *variant;
  const xpu_target *target;
  bool found, compiled;
  xpu_error error;
  sem_t done;
} build;

static void *run_build(void *context) {
  build *b = context;
  xpu_variant *v = b->variant;
  b->found = xpu_cache_acquire(v->device, b->target, &v->program, &v->code, &b->compiled, &b->error);
  sem_post(&b->done);
  return NULL;
}

/* Special and general code are compiled side by side, so that a launch which the first does not suit need not
 * wait for the compiler again. */
static bool build_variants(xpu_variant *first, const xpu_target *target, bool *compiled, xpu_error *error) {
  build builds[2];
  int count = 0;
  for (xpu_variant *v = first; v; v = v->next, count++) {
    builds[count] = (build){.variant = v, .target = target};
    sem_init(&builds[count].done, 0, 0);
    if (!v->next || !xpu_start_thread(run_build, &builds[count])) run_build(&builds[count]);
  }
  bool found = true;
  for (build *b = builds; b < builds + count; b++) {
    TEMP_FAILURE_RETRY(sem_wait(&b->done));
    sem_destroy(&b->done);
    if (!b->found) *error = b->error;
    found &= b->found, *compiled |= b->compiled;
  }
  for (xpu_variant *v = first; v && !found; v = v->next) xpu_cache_release(&v->code);
  return found;
}

/* A copy that outlasts the source. */
static xpu_variant *keep(xpu_plan *plan, const xpu_variant *draft, xpu_device *device) {
  xpu_variant *v = XPU_COPY(&plan->arena, draft, 1);
  v->device = device;
  plan->is_choosy |= v->is_choosy;
  v->program.symbol = xpu_arena_format(&plan->arena, "%s", draft->program.symbol);
  v->guesses.at = XPU_COPY(&plan->arena, draft->guesses.at, draft->guesses.count);
  if (draft->next) v->next = keep(plan, draft->next, device);
  return v;
}

/* `native` is the hand-written program, or NULL. */
static XPU_OUTLINED const xpu_variant *add_variants(xpu_plan *plan, xpu_device *device,
                                                    const xpu_verdict *verdict, const xpu_launch *launch,
                                                    const xpu_program *native, xpu_code_source *source,
                                                    xpu_error *error) {
  RETURN_ON_ESCAPE(plan, error, NULL);
  int64_t start = xpu_span_start();
  xpu_target target;
  if (!device->backend->target(device, NULL, &target, error)) return NULL;
  xpu_arena_free(&plan->scratch);
  xpu_variant *first =
      keep(plan,
           native ? &(xpu_variant){.program = *native}
                  : xpu_write_variants(&plan->scratch, plan->compiled, verdict, &target, launch),
           device);
  bool compiled = false, found = build_variants(first, &target, &compiled, error);
  xpu_arena_free(&plan->scratch);
  if (!found) return NULL;
  xpu_variant **end = &first;
  for (; *end; end = &(*end)->next)
    (*end)->program.source = (*end)->notes = NULL, (*end)->program.link = NULL;
  *end = plan->variants;
  xpu_span_end(start, XPU_COMPILING, name_of(plan, &first->program), device, 0);
  *source = compiled ? XPU_FROM_COMPILER : XPU_FROM_CACHE;
  plan->variants = first;
  return xpu_pick_variant(first, device, verdict, launch);
}

static XPU_HOT xpu_module *prepare(xpu_plan *plan, xpu_device *device, const xpu_program *program,
                                   xpu_launch *launch, xpu_code_source *source, xpu_error *error) {
  *source = XPU_FROM_PLAN;
  plan->prepared = NULL;
  const xpu_verdict *verdict = NULL;
  if (!program && !judge(plan, launch, &verdict, error)) return NULL;
  const xpu_variant *v = xpu_pick_variant(plan->variants, device, verdict, launch);
  if (!v) v = add_variants(plan, device, verdict, launch, program, source, error);
  if (!v) return NULL;
  plan->prepared = launch->block, plan->prepared_variant = v;
  launch->program = &v->program;
  return v->code.module;
}

xpu_module *xpu_plan_prepare(xpu_plan *plan, xpu_device *device, const xpu_program *program,
                             xpu_launch *launch, xpu_code_source *source, xpu_error *error) {
  return prepare(plan, device, program, launch, source, error);
}

static bool explain(xpu_arena *arena, const ir_kernel *kernel, const xpu_launch *launch, xpu_error *error) {
  jmp_buf escape;
  *arena = (xpu_arena){.escape = &escape, .error = error};
  if (setjmp(escape)) return false;
  if (launch->printed) xpu_show_printed(arena, kernel, launch);
  if (launch->fault.site) xpu_explain_fault(arena, kernel, launch, error);
  return !launch->fault.site;
}

static XPU_OUTLINED bool report(const xpu_plan *plan, const xpu_launch *launch, xpu_error *error) {
  xpu_arena arena;
  bool sound = explain(&arena, plan->compiled->kernel, launch, error);
  xpu_arena_free(&arena);
  free(launch->printed);
  return sound;
}

bool xpu_plan_report(const xpu_plan *plan, const xpu_launch *launch, xpu_error *error) {
  return (!launch->printed && !launch->fault.site) || report(plan, launch, error);
}

static XPU_OUTLINED int64_t array_bytes(const ir_kernel *kernel, const char *block) {
  int64_t total = 0;
  for (const ir_array *array = kernel->arrays.at; array < kernel->arrays.at + kernel->arrays.count; array++) {
    if (array->shared) continue;
    const xpu_dim *dims = xpu_dims_in(block, array);
    int64_t bytes = (int64_t)array->element->size;
    for (int k = 0; k < array->rank; k++) bytes *= dims[k].extent;
    total += bytes;
  }
  return total;
}

static XPU_HOT bool run(const xpu_plan *plan, xpu_device *device, xpu_module *module, xpu_launch *launch,
                        xpu_error *error) {
  int64_t start = xpu_span_start();
  const bool adapts = xpu_needs_adapting(launch->program);
  if (adapts) xpu_adapt_launch(launch);
  bool ran = device->backend->launch(device, module, launch, error);
  if (!ran && xpu_was_starved(launch, error)) {
    xpu_drain_pools();
    ran = device->backend->launch(device, module, launch, error);
  }
  if (adapts) xpu_restore_launch(launch, plan->compiled);
  if (!ran) return false;
  if (start)
    xpu_span_end(start, XPU_LAUNCHING, name_of(plan, launch->program), device,
                 plan->compiled ? array_bytes(plan->compiled->kernel, launch->block) : 0);
  return true;
}

bool xpu_plan_run(const xpu_plan *plan, xpu_device *device, xpu_module *module, xpu_launch *launch,
                  xpu_error *error) {
  return run(plan, device, module, launch, error);
}

static XPU_HOT bool run_and_report(const xpu_plan *plan, xpu_device *device, xpu_module *module,
                                   xpu_launch *launch, xpu_error *error) {
  if (module && run(plan, device, module, launch, error)) return xpu_plan_report(plan, launch, error);
  free(launch->printed);
  if (!launch->begun) launch->program = NULL;
  return false;
}

bool xpu_plan_launch(xpu_plan *plan, xpu_device *device, xpu_launch *launch, xpu_code_source *source,
                     xpu_error *error) {
  return run_and_report(plan, device, prepare(plan, device, NULL, launch, source, error), launch, error);
}

bool xpu_plan_launch_again(xpu_plan *plan, xpu_launch *launch, xpu_error *error) {
  const xpu_variant *v = plan->prepared_variant;
  plan->prepared = launch->block;
  launch->program = &v->program;
  return run_and_report(plan, v->device, v->code.module, launch, error);
}

bool xpu_plan_inspect(xpu_plan *plan, xpu_device *device, const char *target, const xpu_launch *launch,
                      xpu_inspection *inspection, xpu_error *error) {
  RETURN_ON_ESCAPE(plan, error, false);
  const char *colon = target ? strchr(target, ':') : NULL;
  const xpu_backend *backend = !target ? device->backend
                               : colon ? xpu_backend_named(target, (size_t)(colon - target))
                                       : NULL;
  if (!backend)
    return xpu_fail(error,
                    "unknown target \"%s\": expected a back end and an architecture, as in \"cuda:sm_90\"",
                    target);
  xpu_target described;
  const xpu_verdict *verdict;
  if (!backend->target(target ? NULL : device, target ? colon + 1 : NULL, &described, error) ||
      !judge(plan, launch, &verdict, error))
    return false;
  xpu_arena_free(&plan->scratch);
  const xpu_variant *v = xpu_pick_variant(
      xpu_write_variants(&plan->scratch, plan->compiled, verdict, &described, launch), NULL, verdict, launch);
  *inspection = (xpu_inspection){.source = v->program.source, .notes = v->notes};
  if (!target) return true;
  xpu_binary binary;
  if (!backend->compile(&described, &v->program, &binary, error)) return false;
  inspection->binary = (xpu_binary){xpu_arena_copy(&plan->scratch, binary.data, binary.size), binary.size};
  free(binary.data);
  return true;
}
