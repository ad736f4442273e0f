/* Makes the axis along which a kernel's elements are neighbours its last, as for a grid that is stored by
 * columns:
 *
 *   parallel_for({ n, m }, function(i, j) a[i + (j - 1) * n] = 0 end)
 *
 * Lanes and GPU threads follow the last axis. Iterations are then numbered in another order, so nothing may
 * depend on their numbers: no fault, print, random stream or ordered result. */
#include "compiler/passes.h"

#include "compiler/passes/flow.h"

enum { LOOP_WEIGHT = 8, GAIN = 3 };

typedef struct surveyor {
  ir_kernel *kernel;
  ir_table courses;
  double leaps[XPU_MAX_RANK]; /* accesses, weighted */
  bool needs_order;
  int axis;
} surveyor;

bool ir_needs_order(const ir_inst *inst) {
  for (int k = 0; k < inst->args.count; k++)
    if (inst->args.at[k]->op == IR_ITERATION) return true;
  return inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE || inst->op == IR_FAULT || inst->op == IR_PRINT ||
         inst->op == IR_ATOMIC || ir_calls(inst) ||
         (inst->op == IR_ACCUMULATE && inst->site && inst->site->id);
}

static void survey(surveyor *s, ir_region region, double weight) {
  XPU_EACH_INST (inst, region) {
    s->needs_order |= ir_needs_order(inst);
    for (int axis = 0; axis < s->kernel->loop.rank; axis++)
      s->leaps[axis] += ir_course_of(&s->courses, inst).address_leaps >> axis & 1 ? weight : 0;
    survey(s, inst->body, inst->op == IR_LOOP ? weight * LOOP_WEIGHT : weight);
  }
}

int ir_better_axis(ir_kernel *kernel) {
  const ir_loop *loop = &kernel->loop;
  const int last = loop->rank - 1;
  if (!last || kernel->teams || loop->store || loop->ordered) return 0;
  surveyor s = {.kernel = kernel, .courses = ir_find_courses(kernel)};
  IR_EACH_FUNCTION (function, kernel) survey(&s, function->body, 1);
  for (int axis = 1; axis < last; axis++)
    if (s.leaps[axis] <= s.leaps[s.axis]) s.axis = axis;
  return s.needs_order || s.leaps[last] == 0 || GAIN * s.leaps[s.axis] > s.leaps[last] ? 0 : last - s.axis;
}

static int64_t exchanged(const surveyor *s, int64_t axis) {
  const int last = s->kernel->loop.rank - 1;
  return axis == last ? s->axis : axis == s->axis ? last : axis;
}

static void exchange(void *context, ir_inst *inst) {
  const surveyor *s = context;
  const int64_t size = sizeof(xpu_axis);
  for (ir_inst **operand = inst->args.at; operand < inst->args.at + inst->args.count; operand++) {
    const ir_inst *old = *operand;
    if (old->op == IR_INDEX)
      *operand = ir_floating(s->kernel, IR_INDEX, IR_INT, exchanged(s, old->integer), 0);
    else if (old->op == IR_PARAM)
      *operand = ir_floating(s->kernel, IR_PARAM, old->type,
                             exchanged(s, old->integer / size) * size + old->integer % size, old->kind);
  }
}

void ir_exchange_axes(ir_kernel *kernel, int distance) {
  bool *unit_step = kernel->loop.unit_step;
  const int last = kernel->loop.rank - 1;
  surveyor s = {.kernel = kernel, .axis = last - distance};
  IR_EACH_FUNCTION (function, kernel) ir_walk(function->body, exchange, &s);
  const bool kept = unit_step[s.axis];
  unit_step[s.axis] = unit_step[last], unit_step[last] = kept;
}
