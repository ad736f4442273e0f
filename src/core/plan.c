/* Drives the compiler, the caches and a back end for one plan. */
#include "core/plan.h"

#include "compiler/emit.h"
#include "compiler/passes.h"
#include "core/pool.h"
#include "core/profile.h"
#include "core/queue.h"

#include <stdlib.h>

/* On a GPU, a team for each iteration pays only where the rows of its inner loops about fill a warp. */
enum { LONG_ROW = 24 };
/* A last axis should about fill a vector. */
enum { LONG_AXIS = 8 };
enum { THIN_AXIS = 24, TALLNESS = 32 };

typedef struct row_choice {
  const ir_array *array; /* NULL if the rows do not matter */
  int64_t last_at;       /* where the argument block has about the loop's last index, or 0 */
  bool by_teams;
  int better_axis; /* see ir_better_axis */
} row_choice;

typedef struct xpu_variant {
  xpu_device *device;
  const xpu_verdict *verdict; /* NULL if it was made for an empty range */
  xpu_program program;        /* without its source */
  row_choice rows;
  xpu_cached code;
  struct xpu_variant *next;
} variant;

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
  for (variant *v = plan->variants; v; v = v->next) xpu_cache_release(&v->code);
  xpu_arena_free(&plan->arena);
  xpu_arena_free(&plan->draft);
  xpu_arena_free(&plan->scratch);
  *plan = (xpu_plan){0};
}

static bool judge(xpu_plan *plan, const xpu_launch *launch, const xpu_verdict **verdict, xpu_error *error) {
  *verdict = launch->iterations
                 ? (launch->any_shape ? xpu_prove_any_shape : xpu_prove)(plan->prover, launch->block, error)
                 : NULL;
  return *verdict || !launch->iterations;
}

static const xpu_dim *dims_of(const ir_array *array, const char *block) {
  return (const xpu_dim *)(block + array->offset + sizeof(xpu_slot));
}

/* The iterations share out a vector. */
static bool has_long_rows(const row_choice *rows, const xpu_launch *launch) {
  if (!launch->iterations || (rows->last_at && *(const xpu_int *)(launch->block + rows->last_at) < LONG_ROW))
    return false;
  const int64_t length = dims_of(rows->array, launch->block)[rows->array->rank - 1].extent;
  return length / (rows->array->rank == 1 ? launch->iterations : 1) >= LONG_ROW;
}

/* How far before the last axis the one lies that should take its place in this launch, or 0. */
static int axis_to_exchange(const row_choice *rows, int rank, const xpu_launch *launch) {
  if (!rows->better_axis) return 0;
  const xpu_axis *last = (const xpu_axis *)launch->block + rank - 1;
  const int64_t count = last[-rows->better_axis].count;
  return count >= LONG_AXIS || count >= last->count ? rows->better_axis : 0;
}

/* In a launch as tall and thin as this, the last axis probably counts components or channels. */
static int64_t usual_row(const ir_loop *loop, const xpu_launch *launch) {
  const int64_t count = ((const xpu_axis *)launch->block)[loop->rank - 1].count;
  return !launch->any_shape && count <= THIN_AXIS && launch->iterations >= TALLNESS * count * count ? count
                                                                                                    : 0;
}

static row_choice choose_rows(const xpu_plan *plan, ir_kernel *kernel, const xpu_target *target,
                              const xpu_launch *launch) {
  if (target->dialect != XPU_DIALECT_CUDA || kernel->loop.combine)
    return (row_choice){.by_teams = target->dialect == XPU_DIALECT_C && target->simd != XPU_SIMD_NONE};
  const ir_rows found = ir_find_rows(kernel);
  const ir_inst *last = found.last;
  if (found.array < 0 || (last->op == IR_CONST && last->integer < LONG_ROW)) return (row_choice){0};
  if (last->op == IR_ADD && last->args.at[1]->op == IR_CONST) last = last->args.at[0];
  row_choice rows = {.array = &plan->compiled->kernel->arrays.at[found.array]};
  if (last->op == IR_PARAM && last->kind == XPU_I64) rows.last_at = last->integer;
  rows.by_teams = has_long_rows(&rows, launch);
  return rows;
}

static xpu_program generate(xpu_plan *plan, const xpu_verdict *verdict, const xpu_target *target,
                            const xpu_launch *launch, row_choice *rows, xpu_text *notes) {
  xpu_arena_free(&plan->scratch);
  *notes = (xpu_text){.arena = &plan->scratch};
  xpu_text_printf(notes, "%s", plan->compiled->notes);
  ir_kernel *kernel = ir_clone(plan->compiled->kernel, &plan->scratch);
  if (verdict) xpu_apply_verdict(verdict, kernel, notes);
  ir_simplify(kernel, true);
  *rows = choose_rows(plan, kernel, target, launch);
  if (rows->by_teams && ir_spread_inner_loops(kernel, target->dialect == XPU_DIALECT_C))
    ir_simplify(kernel, true);
  /* OpenCL may divide singles less well, and flush the smallest to zero. */
  if (target->dialect != XPU_DIALECT_OPENCL && ir_narrow(kernel)) ir_simplify(kernel, true);
  if (target->dialect == XPU_DIALECT_CUDA) ir_spread_over_banks(kernel, (int64_t)target->shared_limit / 2);
  rows->better_axis = ir_better_axis(kernel);
  const int exchanged = axis_to_exchange(rows, kernel->loop.rank, launch);
  if (exchanged) {
    ir_exchange_axes(kernel, exchanged);
    xpu_text_printf(notes, "takes axis %d as its last, since that leads through memory\n",
                    kernel->loop.rank - exchanged);
  }
  if (!exchanged && kernel->loop.rank > 1 && !kernel->loop.combine)
    kernel->loop.usual_row = usual_row(&kernel->loop, launch);
  ir_trace(kernel, "the verdict");
  xpu_program program = xpu_emit(kernel, target, notes);
  program.exchanged_axis = exchanged;
  return program;
}

static const char *name_of(const xpu_plan *plan, const xpu_program *program) {
  return plan->compiled ? plan->compiled->kernel->name : program->symbol;
}

/* `native` is the hand-written program, or NULL. */
static variant *add_variant(xpu_plan *plan, xpu_device *device, const xpu_verdict *verdict,
                            const xpu_launch *launch, const xpu_program *native, xpu_code_source *source,
                            xpu_error *error) {
  RETURN_ON_ESCAPE(plan, error, NULL);
  int64_t start = xpu_span_start();
  xpu_target target;
  if (!device->backend->target(device, NULL, &target, error)) return NULL;
  xpu_text notes;
  row_choice rows = {0};
  xpu_program program = native ? *native : generate(plan, verdict, &target, launch, &rows, &notes);
  variant fresh = {
      .device = device, .verdict = verdict, .program = program, .rows = rows, .next = plan->variants};
  fresh.program.symbol = xpu_arena_format(&plan->arena, "%s", program.symbol);
  fresh.program.source = NULL;
  fresh.program.link = NULL;
  variant *v = XPU_COPY(&plan->arena, &fresh, 1);
  bool compiled, found = xpu_cache_acquire(device, &target, &program, &v->code, &compiled, error);
  xpu_arena_free(&plan->scratch);
  if (!found) return NULL;
  xpu_span_end(start, XPU_COMPILING, name_of(plan, &v->program), device, 0);
  *source = compiled ? XPU_FROM_COMPILER : XPU_FROM_CACHE;
  return plan->variants = v;
}

/* Any code serves an empty range. */
static bool serves(const variant *v, const xpu_verdict *verdict, const xpu_launch *launch) {
  return !verdict ||
         (v->verdict == verdict && (!v->rows.array || v->rows.by_teams == has_long_rows(&v->rows, launch)) &&
          v->program.exchanged_axis == axis_to_exchange(&v->rows, v->program.rank, launch));
}

xpu_module *xpu_plan_prepare(xpu_plan *plan, xpu_device *device, const xpu_program *program,
                             xpu_launch *launch, xpu_code_source *source, xpu_error *error) {
  *source = XPU_FROM_PLAN;
  const xpu_verdict *verdict = NULL;
  if (!program && !judge(plan, launch, &verdict, error)) return NULL;
  const variant *v = plan->variants;
  while (v && (v->device != device || !serves(v, verdict, launch))) v = v->next;
  if (!v) v = add_variant(plan, device, verdict, launch, program, source, error);
  if (!v) return NULL;
  launch->program = &v->program;
  return v->code.module;
}

static bool explain(xpu_arena *arena, const ir_kernel *kernel, const xpu_launch *launch, xpu_error *error) {
  jmp_buf escape;
  *arena = (xpu_arena){.escape = &escape, .error = error};
  if (setjmp(escape)) return false;
  if (launch->printed) xpu_show_printed(arena, kernel, launch);
  if (launch->fault.site) xpu_explain_fault(arena, kernel, launch, error);
  return !launch->fault.site;
}

bool xpu_plan_report(const xpu_plan *plan, const xpu_launch *launch, xpu_error *error) {
  if (!launch->printed && !launch->fault.site) return true;
  xpu_arena arena;
  bool sound = explain(&arena, plan->compiled->kernel, launch, error);
  xpu_arena_free(&arena);
  free(launch->printed);
  return sound;
}

static int64_t array_bytes(const ir_kernel *kernel, const char *block) {
  int64_t total = 0;
  for (const ir_array *array = kernel->arrays.at; array < kernel->arrays.at + kernel->arrays.count; array++) {
    if (array->shared) continue;
    const xpu_dim *dims = dims_of(array, block);
    int64_t bytes = (int64_t)array->element->size;
    for (int k = 0; k < array->rank; k++) bytes *= dims[k].extent;
    total += bytes;
  }
  return total;
}

/* Undoes itself. Whoever launches has the block to itself meanwhile. */
static void exchange_axes(const xpu_launch *launch) {
  const xpu_program *program = launch->program;
  if (!program->exchanged_axis) return;
  xpu_axis *last = (xpu_axis *)launch->block + program->rank - 1, kept = *last;
  *last = last[-program->exchanged_axis], last[-program->exchanged_axis] = kept;
}

bool xpu_plan_run(const xpu_plan *plan, xpu_device *device, xpu_module *module, xpu_launch *launch,
                  xpu_error *error) {
  int64_t start = xpu_span_start();
  exchange_axes(launch);
  bool ran = device->backend->launch(device, module, launch, error);
  if (!ran && xpu_was_starved(launch, error)) {
    xpu_drain_pools();
    ran = device->backend->launch(device, module, launch, error);
  }
  exchange_axes(launch);
  if (!ran) return false;
  if (start)
    xpu_span_end(start, XPU_LAUNCHING, name_of(plan, launch->program), device,
                 plan->compiled ? array_bytes(plan->compiled->kernel, launch->block) : 0);
  return true;
}

bool xpu_plan_launch(xpu_plan *plan, xpu_device *device, xpu_launch *launch, xpu_code_source *source,
                     xpu_error *error) {
  xpu_module *module = xpu_plan_prepare(plan, device, NULL, launch, source, error);
  if (module && xpu_plan_run(plan, device, module, launch, error))
    return xpu_plan_report(plan, launch, error);
  free(launch->printed);
  if (!launch->begun) launch->program = NULL;
  return false;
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
  xpu_text notes;
  row_choice rows;
  xpu_program program = generate(plan, verdict, &described, launch, &rows, &notes);
  *inspection = (xpu_inspection){.source = program.source, .notes = notes.data};
  if (!target) return true;
  xpu_binary binary;
  if (!backend->compile(&described, &program, &binary, error)) return false;
  inspection->binary = (xpu_binary){xpu_arena_copy(&plan->scratch, binary.data, binary.size), binary.size};
  free(binary.data);
  return true;
}
