/* The kinds of queued work. Each takes a copy of all that it needs, so that nothing of Lua's must outlive it.
 */
#include "core/queue_parts.h"

#include <stdlib.h>
#include <string.h>

static xpu_event *fail_memory(xpu_error *error) {
  xpu_fail_memory(error, "out of memory for queued work");
  return NULL;
}

xpu_event *xpu_queue_mark(xpu_queue *queue, xpu_event *after, xpu_error *error) {
  return xpu_issue(queue, NULL, (xpu_claims){0}, after, error);
}

/* ---- Failures ---- */

typedef struct failure {
  xpu_work work;
  xpu_error error;
} failure;

static bool run_failure(xpu_work *work, xpu_device *device, xpu_error *error) {
  (void)device;
  *error = ((failure *)work)->error;
  return false;
}

xpu_event *xpu_queue_failure(xpu_queue *queue, const char *message, xpu_claims claims, xpu_error *error) {
  failure *failed = malloc(sizeof *failed);
  if (!failed) return fail_memory(error);
  failed->work = (xpu_work){.size = sizeof *failed, .run = run_failure};
  xpu_fail(&failed->error, "%s", message);
  failed->error.located = true;
  return xpu_issue(queue, &failed->work, claims, NULL, error);
}

/* ---- Copies ---- */

/* The views lie in stand-ins for their allocations, which the worker has to itself. */
typedef struct copy {
  xpu_work work;
  xpu_type type; /* only its size is used */
  xpu_memory memories[2];
  xpu_array to, from;
} copy;

static bool run_copy(xpu_work *work, xpu_device *stream, xpu_error *error) {
  copy *c = (copy *)work;
  for (int side = 0; side < 2; side++)
    if (c->memories[side].device == stream->parent) c->memories[side].device = stream;
  xpu_device *target = c->to.memory->device;
  return xpu_array_copy(&c->to, &c->from, error) && xpu_memory_before_launch(c->to.memory, true, error) &&
         (target == stream || target->backend->synchronize(target, error));
}

static bool conclude_copy(xpu_work *work, xpu_error *error) {
  (void)error;
  for (int side = 0; side < 2; side++) xpu_memory_free(&((copy *)work)->memories[side]);
  return true;
}

static xpu_array stand_in(const xpu_array *array, xpu_memory *memory, const xpu_type *type) {
  xpu_array view = *array;
  xpu_memory_borrow(memory, array->memory->device, array->memory->data, array->memory->size);
  memory->exposed = array->memory->exposed;
  view.memory = memory;
  view.type = type;
  return view;
}

xpu_event *xpu_queue_copy(xpu_queue *queue, const xpu_array *to, const xpu_array *from, xpu_error *error) {
  copy *c = malloc(sizeof *c);
  if (!c) return fail_memory(error);
  c->work = (xpu_work){sizeof *c, run_copy, conclude_copy};
  c->type = *to->type;
  c->to = stand_in(to, &c->memories[0], &c->type);
  c->from = stand_in(from, &c->memories[1], &c->type);
  if (to->memory == from->memory) c->from.memory = c->to.memory;
  xpu_claim claims[] = {{from->memory, xpu_array_span(from), false}, {to->memory, xpu_array_span(to), true}};
  return xpu_issue(queue, &c->work, (xpu_claims){claims, 2}, NULL, error);
}

/* ---- Launches ---- */

typedef struct queued_launch {
  xpu_work work;
  xpu_plan *plan;
  xpu_module *module;
  xpu_launch launch;
  xpu_slot slots[]; /* the results, the argument block, and a hand-written kernel's description */
} queued_launch;

static bool run_launch(xpu_work *work, xpu_device *device, xpu_error *error) {
  queued_launch *queued = (queued_launch *)work;
  return xpu_plan_run(queued->plan, device, queued->module, &queued->launch, error);
}

static bool conclude_launch(xpu_work *work, xpu_error *error) {
  queued_launch *queued = (queued_launch *)work;
  queued->plan->queued--;
  return xpu_plan_report(queued->plan, &queued->launch, error);
}

xpu_event *xpu_queue_launch(xpu_queue *queue, xpu_plan *plan, xpu_module *module, const xpu_launch *launch,
                            xpu_claims claims, xpu_error *error) {
  size_t results = (size_t)launch->program->results;
  size_t slots = results + (launch->block_size + sizeof(xpu_slot) - 1) / sizeof(xpu_slot);
  size_t size =
      sizeof(queued_launch) + slots * sizeof(xpu_slot) + (launch->native ? sizeof *launch->native : 0);
  queued_launch *queued = malloc(size);
  if (!queued) return fail_memory(error);
  *queued = (queued_launch){{size, run_launch, conclude_launch}, plan, module, *launch};
  queued->launch.results = queued->slots;
  queued->launch.block = memcpy(queued->slots + results, launch->block, launch->block_size);
  if (launch->native)
    queued->launch.native = memcpy(queued->slots + slots, launch->native, sizeof *launch->native);
  plan->schedule = queue->schedule;
  plan->queued++;
  return xpu_issue(queue, &queued->work, claims, NULL, error);
}
