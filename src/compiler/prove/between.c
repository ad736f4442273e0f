/* Lists the writes that may run between an update's first load and one of its stores. A launch must show that
 * they go elsewhere before the update can accumulate. */
#include "compiler/prove/study.h"

/* Whether a jump out of `branch`, in `region`, goes on after the load and not after the store. */
static bool rejoins(const prove_study *study, const prove_update *update, ir_region region,
                    const prove_place *branch, const prove_place *store) {
  XPU_EACH_INST (inst, region) {
    if (rejoins(study, update, inst->body, branch, store)) return true;
    if (inst->op != IR_JUMP) continue;
    const prove_place *target = prove_place_of(study, inst->target);
    int resume = inst->target->op == IR_LOOP ? target->position : target->end;
    if (target->position < branch->position &&
        resume > prove_place_of(study, update->loads.at[0])->position && resume < store->position)
      return true;
  }
  return false;
}

static bool may_come_between(const prove_study *study, const prove_update *update, const ir_inst *inst,
                             const ir_inst *store) {
  const prove_place *place = prove_place_of(study, inst), *last = prove_place_of(study, store);
  if (place->position < prove_place_of(study, update->loads.at[0])->position ||
      place->position >= last->position)
    return false;
  for (const ir_inst *outer = place->parent; outer && place->end < last->position; outer = place->parent) {
    place = prove_place_of(study, outer);
    if (outer->op == IR_IF && place->end < last->position &&
        !rejoins(study, update, outer->body, place, last))
      return false;
  }
  return true;
}

static bool precedes_a_store(const prove_study *study, const prove_update *update, const ir_inst *inst) {
  for (int s = 0; s < update->stores.count; s++)
    if (may_come_between(study, update, inst, update->stores.at[s])) return true;
  return false;
}

void prove_list_writes_between(const prove_study *study, prove_update *update) {
  /* A call may reach its callee and any helper that comes before that. */
  int called_end = 0;
  for (int k = 0; k < study->calls.count; k++) {
    int end = prove_place_of(study, study->calls.at[k]->callee->body.last)->end;
    if (end > called_end && precedes_a_store(study, update, study->calls.at[k])) called_end = end;
  }
  for (int k = 0; k < study->writes.count; k++) {
    ir_inst *write = study->writes.at[k];
    if (prove_place_of(study, write)->position <= called_end || precedes_a_store(study, update, write))
      XPU_PUSH(study->kernel->arena, update->between, write);
  }
}
