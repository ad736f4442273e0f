/* Finds loops and how values move in them, and recognises a `for` by steps of one that has kept the shape
 * which the front end gave it. */
#include "compiler/passes/steps.h"

ir_counted ir_counted_loop(const ir_inst *loop) {
  ir_inst *counter = loop->body.first, *repeat = loop->body.last;
  while (counter && counter->op != IR_INDUCTION) counter = counter->next;
  if (!counter || counter->args.at[0]->target != loop || repeat->op != IR_JUMP || repeat->target != loop)
    return (ir_counted){0};
  const ir_inst *limit = counter->args.at[2], *step = counter->args.at[3];
  if (step->op != IR_CONST || (step->integer != 1 && step->integer != -1)) return (ir_counted){0};
  for (ir_inst *test = counter; test; test = test->next) {
    const ir_inst *condition = test->op == IR_IF ? test->args.at[0] : NULL;
    if (condition && condition->op == IR_LE && condition->args.at[step->integer > 0] == counter &&
        condition->args.at[step->integer < 0] == limit)
      return (ir_counted){counter, test};
  }
  return (ir_counted){0};
}

static bool work_out(ir_inst *inst, ir_look_up *look_up, void *context, xpu_slot *value, int depth) {
  if (ir_is_float(inst->type)) return false;
  value->i = inst->integer;
  if (inst->op == IR_CONST || look_up(context, inst, value)) return true;
  xpu_slot operands[3];
  bool known = depth && ir_is(inst, IR_PURE);
  for (int k = 0; known && k < inst->args.count; k++)
    known = work_out(inst->args.at[k], look_up, context, &operands[k], depth - 1);
  if (known) *value = ir_evaluate(inst, operands);
  return known;
}

bool ir_work_out(ir_inst *inst, ir_look_up *look_up, void *context, xpu_slot *value) {
  enum { DEPTH = 6 };
  return work_out(inst, look_up, context, value, DEPTH);
}

ir_inst *ir_final_test(const ir_inst *loop) {
  if (loop->body.last->op != IR_JUMP || loop->body.last->target != loop) return NULL;
  ir_inst *test = ir_counted_loop(loop).test;
  if (test) return test;
  for (test = loop->body.first; ir_is(test, IR_PURE);) test = test->next;
  return test->op == IR_IF ? test : NULL;
}

typedef struct ruler {
  const ir_inst *test;
  ir_table open; /* whether a construct lies in the pass */
  int most;
} ruler;

static int measure(ruler *r, ir_region region, const ir_inst *end) {
  int size = 0;
  for (ir_inst *inst = region.first; inst && inst != end && size <= r->most; inst = inst->next) {
    if (inst->op == IR_LOOP || ir_calls(inst) ||
        (inst->op == IR_JUMP && !*(bool *)ir_record(&r->open, inst->target)))
      return r->most + 1;
    if (inst == r->test) continue;
    *(bool *)ir_record(&r->open, inst) = true;
    size += 1 + measure(r, inst->body, NULL);
  }
  return size;
}

int ir_size_of_pass(xpu_arena *arena, const ir_inst *loop, const ir_inst *test, int most) {
  return measure(&(ruler){test, IR_TABLE(arena, bool), most}, loop->body, loop->body.last);
}

typedef struct tracker {
  const ir_inst *loop;
  ir_table motions;
} tracker;

static void set_motion(tracker *t, const ir_inst *inst, ir_motion motion) {
  *(ir_motion *)ir_record(&t->motions, inst) = motion;
}

static ir_motion motion_of_result(tracker *t, const ir_inst *inst) {
  if (inst->op == IR_INDUCTION && inst->args.at[0]->target == t->loop) return IR_WITH_COUNTER;
  if (!ir_is(inst, IR_PURE)) return IR_IRREGULAR;
  ir_motion result = IR_FIXED;
  for (int k = 0; k < inst->args.count; k++) {
    ir_motion motion = ir_motion_of(&t->motions, inst->args.at[k]);
    if (motion == IR_FIXED) continue;
    if (result != IR_FIXED || motion == IR_IRREGULAR || (inst->op != IR_ADD && inst->op != IR_SUB))
      return IR_IRREGULAR;
    bool reverses = inst->op == IR_SUB && k == 1;
    result = (motion == IR_WITH_COUNTER) != reverses ? IR_WITH_COUNTER : IR_AGAINST_COUNTER;
  }
  return result;
}

static void track_phis(tracker *t, const ir_inst *construct) {
  for (int k = 0; k < construct->phis.count; k++) set_motion(t, construct->phis.at[k], IR_IRREGULAR);
}

static void track(void *context, ir_inst *inst) {
  track_phis(context, inst);
  set_motion(context, inst, motion_of_result(context, inst));
}

ir_table ir_find_motions(xpu_arena *arena, const ir_inst *loop) {
  tracker t = {loop, IR_TABLE(arena, ir_motion)};
  track_phis(&t, loop);
  ir_walk(loop->body, track, &t);
  return t.motions;
}

void ir_visit_loops(ir_region *region, void (*visit)(void *context, ir_region *before, ir_inst *loop),
                    void *context) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (inst->body.first) ir_visit_loops(&inst->body, visit, context);
    if (inst->op == IR_LOOP) visit(context, &out, inst);
    ir_append(&out, inst);
  }
  *region = out;
}
