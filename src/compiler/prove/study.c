/* One walk over a kernel lists its checks, accesses and loop counters, and what guards each instruction. */
#include "compiler/prove/study.h"

#include "compiler/passes.h"

enum { COUNTER_DEPTH = 8 };

typedef struct walker {
  prove_study *study;
  xpu_arena *arena;
  int position;
  ir_kernel *clone;
  prove_stage stage;
  const ir_inst *team_loop;
  const ir_function *inner; /* the function of the team's loop */
} walker;

static const prove_guard *add_guard(walker *w, const prove_guard *previous, const ir_inst *inst, bool holds) {
  prove_guard guard = {*ir_scope_new(w->arena, (const ir_scope *)previous), inst, holds,
                       w->study->guard_count++};
  return XPU_COPY(w->arena, &guard, 1);
}

static void inherit(prove_place *to, const prove_place *from) {
  to->axes |= from->axes;
  to->from_memory |= from->from_memory;
  to->varies |= from->varies;
}

/* What an operand means inside a team's loop. */
static ir_inst *bind(const walker *w, ir_inst *operand) {
  if (operand->op == IR_INDEX) return prove_place_of(w->study, w->team_loop)->indices.at[operand->integer];
  if (operand->op != IR_ARGUMENT || w->inner == w->team_loop->loop->combine) return operand;
  ir_list given = w->team_loop->args;
  int position = given.count - w->inner->arguments.count + (int)operand->integer;
  return position >= 3 * w->team_loop->loop->rank ? given.at[position] : operand;
}

static void note_operands(walker *w, ir_inst *inst) {
  prove_study *study = w->study;
  prove_place *place = prove_place_of(study, inst);
  const ir_inst *construct = inst->op == IR_JUMP ? inst->target : inst->op == IR_LOOP ? inst : NULL;
  for (int k = 0; k < inst->args.count; k++) {
    const ir_inst *operand = w->team_loop ? inst->args.at[k] = bind(w, inst->args.at[k]) : inst->args.at[k];
    prove_place *source = prove_place_of(study, operand);
    if (!source->users.count && operand->op == IR_PARAM) study->parameter_count++;
    if (operand->op == IR_INDEX && !operand->target)
      study->used_axes |= source->axes = 1u << operand->integer;
    if (operand->op != IR_CONST && operand->op != IR_PARAM && !ir_is(operand, IR_PURE)) source->varies = true;
    if (!source->users.count || source->users.at[source->users.count - 1] != inst)
      XPU_PUSH(w->arena, source->users, inst);
    inherit(construct ? prove_place_of(study, construct->phis.at[k]) : place, source);
    place->opaque |= source->opaque && ir_is_float(operand->type) && inst->type != IR_INT;
  }
  if (inst->type == IR_VOID || ir_is(inst, IR_PURE) || inst->op == IR_INDUCTION) return;
  place->axes = 0;
  place->from_memory = true;
  place->opaque = ir_is_float(inst->type);
}

/* Marks the blocks that an exit leaves. Returns its guard, less what was learnt in the loops among them. */
static const prove_guard *leave(const prove_study *study, const ir_inst *exit) {
  const prove_place *place = prove_place_of(study, exit);
  const prove_guard *guard = place->guard;
  for (const ir_inst *left = place->parent; left && left != exit->target;) {
    prove_place *outer = prove_place_of(study, left);
    outer->escapes = true;
    if (left->op == IR_LOOP) guard = outer->guard;
    left = outer->parent;
  }
  return guard;
}

/* What all the jumps to a block know and, unless every path leads to one, that one of them was taken. */
static const prove_guard *join(walker *w, const ir_inst *block) {
  const prove_place *place = prove_place_of(w->study, block);
  const ir_scope *common = (const ir_scope *)place->guard;
  for (int k = 0; k < place->jumps.count; k++) {
    const ir_scope *scope = (const ir_scope *)prove_place_of(w->study, place->jumps.at[k])->guard;
    common = k ? ir_common_scope(common, scope) : scope;
  }
  const prove_guard *guard = (const prove_guard *)common;
  return place->escapes && place->jumps.count > 1 ? add_guard(w, guard, block, true) : guard;
}

/* Whether `next`, on a jump back, is `phi` after at most one step. Records the step. */
static bool is_stepped(prove_study *study, const ir_inst *phi, const ir_inst *next, int depth) {
  prove_place *place = prove_place_of(study, phi);
  ir_inst *const *args = next->args.at;
  if (next == phi) return place->skips = true;
  if (depth == 0) return false;
  if (next->op == IR_SELECT)
    return is_stepped(study, phi, args[1], depth - 1) && is_stepped(study, phi, args[2], depth - 1);
  if (next->op == IR_PHI && next->target->op == IR_BLOCK) {
    ir_list jumps = prove_place_of(study, next->target)->jumps;
    for (int k = 0; k < jumps.count; k++)
      if (!is_stepped(study, phi, jumps.at[k]->args.at[next->integer], depth / 2)) return false;
    return true;
  }
  if (next->op != IR_ADD && next->op != IR_SUB) return false;
  const ir_inst *step = args[0] == phi ? args[1] : args[1] == phi && next->op == IR_ADD ? args[0] : NULL;
  if (!step || (place->step && (place->step != step || place->falls != (next->op == IR_SUB)))) return false;
  place->step = step;
  place->falls = next->op == IR_SUB;
  const prove_place *source = prove_place_of(study, step);
  return !source->varies || source->position < prove_place_of(study, phi->target)->position;
}

static void find_counters(prove_study *study, const ir_inst *loop) {
  prove_place *loop_place = prove_place_of(study, loop);
  for (int k = 0; k < loop->phis.count; k++) {
    const ir_inst *phi = loop->phis.at[k];
    prove_place *place = prove_place_of(study, phi);
    bool counts = !place->has_induction;
    for (int j = 0; j < loop_place->jumps.count && counts; j++)
      counts = is_stepped(study, phi, loop_place->jumps.at[j]->args.at[k], COUNTER_DEPTH);
    if (!counts) place->step = NULL;
    loop_place->has_counter |= place->step && !prove_place_of(study, place->step)->opaque;
  }
}

/* Lists a branch as a check if the side that starts at `first` can only fault. */
static void note_fault(walker *w, const ir_inst *branch, const ir_inst *first, bool passes) {
  while (first && ir_is(first, IR_PURE | IR_READS)) first = first->next;
  if (first && first->op == IR_FAULT)
    XPU_PUSH(w->arena, w->study->checks, (prove_check){branch, passes, first->site});
}

/* The test before `for k = i - 1, i + 1`, which holds only if an end wraps round. */
static bool skips_window(const ir_inst *test) {
  int64_t last, first;
  return test->op == IR_LT && test->args.at[0]->type == IR_INT &&
         ir_without_constant(test->args.at[0], &last) == ir_without_constant(test->args.at[1], &first) &&
         first < last;
}

/* An INDUCTION may outlive a loop of one pass. */
static bool counts_passes(const ir_inst *induction, const ir_inst *loop) {
  const ir_inst *phi = induction->args.at[0];
  return loop && phi->op == IR_PHI && phi->target == loop && induction->type == IR_INT &&
         loop->args.at[phi->integer] == induction->args.at[1];
}

static void note_access(walker *w, ir_inst *inst) {
  XPU_PUSH(w->arena, w->study->touches[inst->access->array], inst);
  if (ir_is(inst, IR_EFFECT)) XPU_PUSH(w->arena, w->study->writes, inst);
}

static void walk(walker *w, ir_region region, const ir_inst *parent, const prove_guard *guard);

static void walk_team_loop(walker *w, ir_inst *inst) {
  prove_place *place = prove_place_of(w->study, inst);
  for (int axis = 0; axis < inst->loop->rank; axis++) {
    ir_inst *index = ir_new(w->clone, IR_INDEX, IR_INT, 0, NULL);
    index->integer = axis;
    index->target = inst;
    XPU_PUSH(w->arena, place->indices, index);
  }
  w->team_loop = inst;
  const ir_function *functions[] = {inst->loop->body, inst->loop->combine, inst->loop->store};
  for (int k = 0; k < XPU_COUNT(functions); k++) {
    w->inner = functions[k];
    if (w->inner) walk(w, w->inner->body, NULL, place->guard);
  }
  w->team_loop = NULL;
}

static void locate(const walker *w, prove_place *place) {
  place->position = w->position;
  place->stage = w->stage;
  place->team_loop = w->team_loop;
}

static void walk(walker *w, ir_region region, const ir_inst *parent, const prove_guard *guard) {
  prove_study *study = w->study;
  XPU_EACH_INST (inst, region) {
    prove_place *place = prove_place_of(study, inst);
    w->position++;
    locate(w, place);
    place->parent = parent;
    place->loop = !parent || parent->op == IR_LOOP ? parent : prove_place_of(study, parent)->loop;
    place->guard = guard;
    note_operands(w, inst);
    for (int k = 0; k < inst->phis.count; k++) locate(w, prove_place_of(study, inst->phis.at[k]));
    if (inst->access) note_access(w, inst);
    switch (inst->op) {
    case IR_CHECK:
    case IR_CHECK_RANGE:
      XPU_PUSH(w->arena, study->checks, (prove_check){inst, true, inst->site});
      guard = add_guard(w, guard, inst, true);
      break;
    case IR_INDUCTION:
      if (!counts_passes(inst, place->loop)) break;
      prove_place_of(study, inst->args.at[0])->has_induction = true;
      guard = add_guard(w, guard, inst, true);
      break;
    case IR_IF:
      note_fault(w, inst, inst->body.first, false);
      note_fault(w, inst, inst->next, true);
      if (skips_window(inst->args.at[0])) XPU_PUSH(w->arena, study->checks, (prove_check){inst, false, NULL});
      walk(w, inst->body, inst, add_guard(w, guard, inst->args.at[0], true));
      guard = add_guard(w, guard, inst->args.at[0], false);
      break;
    case IR_BLOCK:
      walk(w, inst->body, inst, guard);
      guard = join(w, inst);
      break;
    case IR_LOOP:
      walk(w, inst->body, inst, guard);
      find_counters(study, inst);
      break;
    case IR_JUMP:
      XPU_PUSH(w->arena, prove_place_of(study, inst->target)->jumps, inst);
      place->guard = leave(study, inst);
      break;
    case IR_RETURN:
    case IR_FAULT: leave(study, inst); break;
    case IR_TEAM_LOOP: walk_team_loop(w, inst); break;
    case IR_CALL: XPU_PUSH(w->arena, study->calls, inst); break;
    default: break;
    }
    place->end = w->position;
  }
}

void prove_study_kernel(prove_study *study, ir_kernel *kernel) {
  walker w = {study, kernel->arena, .clone = kernel->teams ? ir_clone(kernel, kernel->arena) : NULL};
  int most_instructions = kernel->inst_count + kernel->team_loops.count * XPU_MAX_RANK;
  ir_kernel *original = kernel;
  if (w.clone) kernel = w.clone;
  *study = (prove_study){.kernel = kernel,
                         .places = XPU_NEW(kernel->arena, prove_place, most_instructions),
                         .touches = XPU_NEW(kernel->arena, ir_list, kernel->arrays.count)};
  for (int k = 0; k < kernel->helpers.count; k++) walk(&w, kernel->helpers.at[k]->body, NULL, NULL);
  const ir_function *functions[] = {kernel->loop.body, kernel->loop.store, kernel->loop.combine,
                                    kernel->loop.finish};
  static const prove_stage stages[] = {PROVE_BODY, PROVE_BODY, PROVE_COMBINE, PROVE_FINISH};
  for (int k = 0; k < XPU_COUNT(functions); k++) {
    w.stage = stages[k];
    if (functions[k]) walk(&w, functions[k]->body, NULL, NULL);
  }
  prove_find_updates(study, original);
}
