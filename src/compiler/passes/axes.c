/* Makes the axis along which a kernel's elements are neighbours its last, as for a grid that is stored by
 * columns:
 *
 *   parallel_for({ n, m }, function(i, j) a[i + (j - 1) * n] = 0 end)
 *
 * Lanes and GPU threads follow the last axis. Iterations are then numbered in another order, so nothing may
 * depend on their numbers: no fault, print, random stream or ordered result. */
#include "compiler/passes.h"

#include "compiler/passes/flow.h"

enum { SHORT_STEP = 4, LOOP_WEIGHT = 8, GAIN = 3 };

/* A bit for each axis along which a value changes, and for each along which it may do so by long steps. */
typedef struct course {
  unsigned moves, leaps;
} course;

typedef struct surveyor {
  ir_kernel *kernel;
  ir_table courses;
  double leaps[XPU_MAX_RANK]; /* accesses, weighted */
  bool needs_order;
  int axis;
} surveyor;

static course course_of(surveyor *s, const ir_inst *inst) {
  return inst->op == IR_INDEX ? (course){1U << inst->integer, 0} : *(course *)ir_record(&s->courses, inst);
}

static void follow(surveyor *s, const ir_inst *inst, const ir_inst *operand, bool leaps) {
  course *own = ir_record(&s->courses, inst), other = course_of(s, operand);
  own->moves |= other.moves;
  own->leaps |= leaps ? other.moves : other.leaps;
}

static bool keeps_steps_short(const surveyor *s, const ir_inst *inst, int operand) {
  const ir_inst *last = inst->args.at[inst->args.count - 1];
  if (inst->access)
    return operand == s->kernel->arrays.at[inst->access->array].rank - 1 &&
           s->kernel->arrays.at[inst->access->array].contiguous;
  if (inst->op == IR_MUL || inst->op == IR_MUL32)
    return last->op == IR_CONST && last->integer >= -SHORT_STEP && last->integer <= SHORT_STEP;
  return inst->op != IR_SHL && !ir_is_float(inst->type);
}

static void note_access(surveyor *s, const ir_inst *inst, double weight) {
  for (int k = 0; k < ir_index_count(inst); k++)
    follow(s, inst, inst->args.at[k], !keeps_steps_short(s, inst, k));
  course *own = ir_record(&s->courses, inst);
  for (int axis = 0; axis < s->kernel->loop.rank; axis++)
    s->leaps[axis] += own->leaps >> axis & 1 ? weight : 0;
  own->leaps = own->moves; /* of what it loads */
}

static void survey(surveyor *s, ir_region region, double weight) {
  XPU_EACH_INST (inst, region) {
    s->needs_order |= inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE || inst->op == IR_FAULT ||
                      inst->op == IR_PRINT || inst->op == IR_ATOMIC || ir_calls(inst) ||
                      (inst->op == IR_ACCUMULATE && inst->site->id);
    const ir_inst *construct = inst->op == IR_JUMP ? inst->target : inst->op == IR_LOOP ? inst : NULL;
    for (int k = 0; k < inst->args.count; k++) {
      s->needs_order |= inst->args.at[k]->op == IR_ITERATION;
      if (construct)
        follow(s, construct->phis.at[k], inst->args.at[k], false);
      else if (!inst->access)
        follow(s, inst, inst->args.at[k], !keeps_steps_short(s, inst, k));
    }
    if (inst->access) note_access(s, inst, weight);
    survey(s, inst->body, inst->op == IR_LOOP ? weight * LOOP_WEIGHT : weight);
  }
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

int ir_order_axes(ir_kernel *kernel) {
  ir_loop *loop = &kernel->loop;
  const int last = loop->rank - 1;
  if (!last || kernel->teams || loop->store || loop->ordered) return 0;
  surveyor s = {.kernel = kernel, .courses = IR_TABLE(kernel->arena, course)};
  IR_EACH_FUNCTION (function, kernel) survey(&s, function->body, 1);
  for (int axis = 1; axis < last; axis++)
    if (s.leaps[axis] <= s.leaps[s.axis]) s.axis = axis;
  if (s.needs_order || s.leaps[last] == 0 || GAIN * s.leaps[s.axis] > s.leaps[last]) return 0;
  IR_EACH_FUNCTION (function, kernel) ir_walk(function->body, exchange, &s);
  const bool unit_step = loop->unit_step[s.axis];
  loop->unit_step[s.axis] = loop->unit_step[last], loop->unit_step[last] = unit_step;
  return last - s.axis;
}
