/* Estimates how values and addresses change along each axis of the launch. Only speed may depend on it. */
#include "compiler/passes/flow.h"

enum { SHORT_STEP = 4 };

typedef struct surveyor {
  const ir_kernel *kernel;
  ir_table courses;
} surveyor;

ir_course ir_course_of(ir_table *courses, const ir_inst *inst) {
  return inst->op == IR_INDEX ? (ir_course){.moves = 1U << inst->integer}
                              : *(ir_course *)ir_record(courses, inst);
}

static void follow(surveyor *s, const ir_inst *inst, const ir_inst *operand, bool leaps) {
  ir_course *own = ir_record(&s->courses, inst), other = ir_course_of(&s->courses, operand);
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

static void survey(void *context, ir_inst *inst) {
  surveyor *s = context;
  const ir_inst *construct = inst->op == IR_JUMP ? inst->target : inst->op == IR_LOOP ? inst : NULL;
  for (int k = 0, count = inst->access ? ir_index_count(inst) : inst->args.count; k < count; k++)
    follow(s, construct ? construct->phis.at[k] : inst, inst->args.at[k],
           !construct && !keeps_steps_short(s, inst, k));
  if (!inst->access) return;
  ir_course *own = ir_record(&s->courses, inst);
  own->address_leaps = own->leaps;
  own->leaps = own->moves;
}

ir_table ir_find_courses(const ir_kernel *kernel) {
  surveyor s = {kernel, IR_TABLE(kernel->arena, ir_course)};
  IR_EACH_FUNCTION (function, kernel) ir_walk(function->body, survey, &s);
  return s.courses;
}
