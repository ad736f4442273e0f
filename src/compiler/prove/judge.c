/* Chooses the verdict for a launch. Each new verdict costs a compilation, so the first is made to suit later
 * launches too, and there are at most three sets of dropped checks: the first, a smaller one, and none. */
#include "compiler/prove/verdict.h"

#include <string.h>

/* Each adds code to clear and merge its copies. */
enum { MOST_PRIVATISED = 24 };

static bool is_subset(const bool *some, const bool *all, int count) {
  for (int k = 0; k < count; k++)
    if (some[k] && !all[k]) return false;
  return true;
}

static bool is_same_set(const bool *a, const bool *b, int count) { return !memcmp(a, b, (size_t)count); }

static bool *keep(const prove_launch *launch, const bool *set, int count) {
  return XPU_COPY(launch->study->kernel->arena, set, count);
}

/* A check on loaded data that is safe only because this launch never reaches it will not stay safe. */
static bool safe_by_chance(prove_launch *launch, const prove_check *check) {
  const prove_value *outcome = prove_value_of(launch, check->inst);
  const lin_fact *passes = check->passes ? outcome->yes : outcome->no,
                 *fails = check->passes ? outcome->no : outcome->yes;
  return prove_place_of(launch->study, check->inst)->from_memory && fails != &lin_never &&
         lin_impossible(lin_both(launch->arena, passes, prove_reached(launch, check->inst)));
}

/* No verdict drops a check that the first keeps, so later launches do not try those. */
static bool *find_proven(prove_launch *launch, const xpu_verdict *first) {
  const prove_study *study = launch->study;
  bool *proven = XPU_NEW(launch->arena, bool, study->checks.count);
  for (int k = 0; k < study->checks.count; k++) {
    const prove_check *check = &study->checks.at[k];
    proven[k] = first ? first->dropped[k] && prove_never_fails(launch, check)
                      : prove_never_fails(launch, check) && !safe_by_chance(launch, check);
  }
  return proven;
}

/* The one kind of update that all of an array's accesses could be accumulated by, or -1. */
static int sole_update(const prove_study *study, int array, const bool *accumulated) {
  int sole = -1;
  for (int k = 0; k < study->touches[array].count; k++) {
    const ir_inst *inst = study->touches[array].at[k];
    const int kind = prove_accumulates_by(study, inst, accumulated);
    if (kind < 0 || (k > 0 && kind != sole) || !prove_is_in_iteration(study, inst)) return -1;
    sole = kind;
  }
  return sole;
}

/* Whether an update's place ignores an axis that happens to have one index, as a histogram of one item does.
 */
static bool alone_by_chance(const prove_launch *launch, const prove_update *update) {
  const prove_study *study = launch->study;
  const ir_inst *load = update->loads.at[0];
  unsigned ignored = study->used_axes;
  for (int k = 0; k < load->args.count; k++) ignored &= ~prove_place_of(study, load->args.at[k])->axes;
  for (int axis = 0; axis < study->kernel->loop.rank; axis++)
    if (ignored >> axis & 1 && lin_range_of(launch->positions[axis]).greatest == 0)
      return sole_update(study, load->access->array, NULL) >= 0;
  return false;
}

static bool *find_accumulated(prove_launch *launch, const xpu_verdict *first) {
  const prove_study *study = launch->study;
  bool *accumulated = XPU_NEW(launch->arena, bool, study->updates.count);
  for (int k = 0; k < study->updates.count; k++) {
    const prove_update *update = study->updates.at[k];
    bool wanted = first ? first->accumulated[k] : alone_by_chance(launch, update);
    for (int n = 0; n < update->loads.count && !wanted; n++)
      wanted = prove_contended(launch, update->loads.at[n]);
    /* Where a whole series cannot accumulate, some of its launches may. */
    const bool may_begin = launch->turn && first && !first->accumulated[k];
    accumulated[k] = wanted && (may_begin || prove_can_accumulate(launch, update));
  }
  return accumulated;
}

/* A copy is merged after the launch, so nothing but updates of one kind may touch the places that it gathers.
 */
static bool can_privatise(prove_launch *launch, int array, const bool *accumulated) {
  for (int k = 0; k < launch->study->touches[array].count; k++) {
    const prove_update *update = prove_place_of(launch->study, launch->study->touches[array].at[k])->update;
    if (update && update->nan_trap) return false;
  }
  if (launch->exclusive[array] && sole_update(launch->study, array, accumulated) >= 0) return true;
  bool any = false;
  for (int k = 0; k < launch->study->touches[array].count; k++) {
    const ir_inst *inst = launch->study->touches[array].at[k];
    if (inst->op == IR_LOAD || prove_accumulates_by(launch->study, inst, accumulated) < 0) continue;
    if (!prove_can_wait(launch, inst, accumulated)) return false;
    any = true;
  }
  return any;
}

static bool *find_privatised(prove_launch *launch, const bool *accumulated) {
  const ir_kernel *kernel = launch->study->kernel;
  bool *privatised = XPU_NEW(launch->arena, bool, kernel->arrays.count);
  for (int a = 0, count = 0; a < kernel->arrays.count && !kernel->loop.store; a++)
    privatised[a] =
        !kernel->arrays.at[a].shared && can_privatise(launch, a, accumulated) && ++count <= MOST_PRIVATISED;
  return privatised;
}

/* No result depends on this, so what it consults need not be the same at the next launch. */
static bool *find_scattered(prove_launch *launch, const bool *accumulated) {
  const prove_study *study = launch->study;
  bool *scattered = XPU_NEW(launch->arena, bool, study->kernel->arrays.count);
  int consulted = launch->consulted.count;
  for (int k = 0; k < study->writes.count; k++) {
    const ir_inst *write = study->writes.at[k];
    const prove_update *update = prove_place_of(study, write)->update;
    if (write->op != IR_STORE || scattered[write->access->array] || (update && accumulated[update->number]))
      continue;
    scattered[write->access->array] = prove_contended(launch, write);
  }
  launch->consulted.count = consulted;
  return scattered;
}

static const bool *choose_dropped(prove_court *court, const prove_launch *launch, const bool *proven) {
  int count = launch->study->checks.count;
  if (!court->verdicts.count) return keep(launch, proven, count);
  const bool *most = court->verdicts.at[0]->dropped;
  if (is_subset(most, proven, count)) return most;
  if (!court->fallback) court->fallback = keep(launch, proven, count);
  return is_subset(court->fallback, proven, count) ? court->fallback
                                                   : XPU_NEW(launch->study->kernel->arena, bool, count);
}

typedef struct findings {
  const bool *accumulated, *privatised, *proven;
} findings;

/* Fails for a race. */
static bool examine(const prove_court *court, prove_launch *launch, findings *found, xpu_error *error) {
  const xpu_verdict *first = court->verdicts.count ? court->verdicts.at[0] : NULL;
  found->accumulated = find_accumulated(launch, first);
  if (!launch->study->kernel->options.independent && !prove_race_free(launch, found->accumulated, error))
    return false;
  found->privatised = find_privatised(launch, found->accumulated);
  found->proven = find_proven(launch, first);
  return true;
}

static bool suits(const xpu_verdict *verdict, const prove_launch *launch, const findings *found) {
  const prove_study *study = launch->study;
  const int arrays = study->kernel->arrays.count;
  return is_subset(verdict->dropped, found->proven, study->checks.count) &&
         is_subset(verdict->exclusive, launch->exclusive, arrays) &&
         is_same_set(verdict->accumulated, found->accumulated, study->updates.count) &&
         is_same_set(verdict->privatised, found->privatised, arrays);
}

bool prove_upholds_first(const prove_court *court, prove_launch *launch) {
  findings found;
  return examine(court, launch, &found, &(xpu_error){0}) && suits(court->verdicts.at[0], launch, &found);
}

const xpu_verdict *prove_judge(prove_court *court, prove_launch *launch, xpu_error *error) {
  const prove_study *study = launch->study;
  const int arrays = study->kernel->arrays.count;
  findings found;
  if (!examine(court, launch, &found, error)) return NULL;
  for (int k = 0; k < court->verdicts.count; k++)
    if (suits(court->verdicts.at[k], launch, &found)) return court->verdicts.at[k];
  xpu_verdict verdict = {.study = study};
  verdict.dropped = choose_dropped(court, launch, found.proven);
  verdict.accumulated = keep(launch, found.accumulated, study->updates.count);
  verdict.exclusive = keep(launch, launch->exclusive, arrays);
  verdict.privatised = keep(launch, found.privatised, arrays);
  verdict.scattered = keep(launch, find_scattered(launch, found.accumulated), arrays);
  const xpu_verdict *kept = XPU_COPY(study->kernel->arena, &verdict, 1);
  XPU_PUSH(study->kernel->arena, court->verdicts, kept);
  return kept;
}
