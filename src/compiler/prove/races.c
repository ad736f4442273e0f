/* Decides whether two accesses can meet in memory, and from that whether a launch's iterations conflict.
 * Arrays are compared by their bytes, so it does not matter through which views they are reached. */
#include "compiler/prove/launch.h"

#include <stdlib.h>
#include <string.h>

static const ir_array *array_at(const prove_launch *launch, int number) {
  return &launch->study->kernel->arrays.at[number];
}

static const xpu_dim *dims_of(const prove_launch *launch, const ir_array *array) {
  return array->shared ? array->shared : (const xpu_dim *)(launch->block + array->offset + sizeof(xpu_int));
}

static int64_t distance(const prove_launch *launch, int from, int to) {
  return prove_address(array_at(launch, to), launch->block) -
         prove_address(array_at(launch, from), launch->block);
}

static bool share_memory(const prove_launch *launch, int a, int b) {
  return !array_at(launch, a)->shared == !array_at(launch, b)->shared &&
         prove_overlap(launch->spans[a], launch->spans[b], distance(launch, a, b));
}

static prove_span span_of(const prove_launch *launch, const ir_array *array) {
  prove_span span = {0, (int64_t)array->element->size};
  const xpu_dim *dims = dims_of(launch, array);
  for (int d = 0; d < array->rank; d++) {
    if (dims[d].extent <= 0) return (prove_span){0, 0};
    *(dims[d].stride < 0 ? &span.low : &span.high) += (dims[d].extent - 1) * dims[d].stride;
  }
  return span;
}

void prove_survey_memory(prove_launch *launch) {
  int count = launch->study->kernel->arrays.count;
  launch->spans = XPU_NEW(launch->arena, prove_span, count);
  launch->exclusive = XPU_NEW(launch->arena, bool, count);
  launch->steady = XPU_NEW(launch->arena, bool, count);
  for (int a = 0; a < count; a++) launch->spans[a] = span_of(launch, array_at(launch, a));
  for (int a = 0; a < count; a++) {
    bool written = array_at(launch, a)->written, exclusive = true, steady = !written;
    for (int b = 0; b < count; b++) {
      if (a == b || !(written || array_at(launch, b)->written) || !share_memory(launch, a, b)) continue;
      exclusive = steady = false;
    }
    ir_list touches = launch->study->touches[a];
    for (int k = 0; k < touches.count; k++) exclusive &= touches.at[k]->op != IR_ADDRESS;
    launch->exclusive[a] = exclusive;
    launch->steady[a] = steady;
  }
}

/* Whether each dimension steps over all that the finer ones reach, so that no two elements overlap. */
static bool has_distinct_elements(const ir_array *array, const xpu_dim *dims) {
  for (int d = 0; d < array->rank; d++) {
    int64_t reach = (int64_t)array->element->size;
    for (int finer = 0; finer < array->rank; finer++)
      if (finer != d && llabs(dims[finer].stride) <= llabs(dims[d].stride))
        reach += (dims[finer].extent - 1) * llabs(dims[finer].stride);
    if (dims[d].extent > 1 && llabs(dims[d].stride) < reach) return false;
  }
  return true;
}

/* Whether accesses to two arrays are in one element exactly when their indices are equal. */
static bool indexed_alike(const prove_launch *launch, const ir_array *a, const ir_array *b) {
  return a->rank == b->rank && a->element == b->element &&
         prove_address(a, launch->block) == prove_address(b, launch->block) &&
         !memcmp(dims_of(launch, a), dims_of(launch, b), (size_t)a->rank * sizeof(xpu_dim)) &&
         has_distinct_elements(a, dims_of(launch, a));
}

static int64_t size_of(const ir_access *access) { return (int64_t)xpu_scalars[access->kind].size; }

/* The common case, which needs no solver: every axis has an index of its own, the same in both accesses. */
static bool plainly_owned(prove_launch *launch, const ir_inst *a, const ir_inst *b, int rank) {
  for (int axis = 0; axis < launch->study->kernel->loop.rank; axis++) {
    const lin_variable *position = launch->positions[axis]->terms[0].variable;
    bool pinned = position->greatest == 0;
    for (int d = 0; d < rank && !pinned; d++) {
      const lin_form *index = prove_form_of(launch, a->args.at[d]);
      pinned = index->count == 1 && index->terms[0].variable == position &&
               lin_same(index, prove_form_of(launch, b->args.at[d]));
    }
    if (!pinned) return false;
  }
  return true;
}

/* The byte that an access starts at, counting only the indices from `first` on. Adds to `in_bounds`. */
static const lin_form *locate(prove_launch *launch, const ir_inst *inst, int first,
                              const lin_fact **in_bounds) {
  xpu_arena *arena = launch->arena;
  const ir_access *access = inst->access;
  const ir_array *array = array_at(launch, access->array);
  const lin_form *byte = lin_constant(arena, access->offset);
  for (int d = 0; d < array->rank + access->fixed_count; d++) {
    int fixed = d - array->rank;
    xpu_dim dim = fixed < 0 ? dims_of(launch, array)[d]
                            : (xpu_dim){1, access->fixed[fixed].extent, access->fixed[fixed].stride};
    const lin_form *index =
        lin_scale(arena, prove_form_of(launch, inst->args.at[d]), 1, -(lin_wide)dim.lower);
    *in_bounds = lin_both(arena, lin_within(arena, index, 0, dim.extent - 1), *in_bounds);
    if (d >= first) byte = lin_sum(arena, byte, dim.stride, index);
  }
  return byte;
}

/* That the accesses are in different iterations of a team's loop, or else of the launch. */
static const lin_fact *iterations_differ(prove_launch *launch, const ir_inst *team_loop) {
  const lin_fact *differ = &lin_never;
  for (int axis = 0; axis < (team_loop ? team_loop->loop : &launch->study->kernel->loop)->rank; axis++) {
    const lin_form *own =
        team_loop ? prove_form_of(launch, prove_place_of(launch->study, team_loop)->indices.at[axis])
                  : launch->positions[axis];
    const lin_form *other = lin_prime(launch->arena, own, team_loop ? LIN_IN_TEAM : LIN_IN_LAUNCH);
    differ = lin_either(launch->arena, lin_unequal(launch->arena, own, other), differ);
  }
  return differ;
}

/* That two accesses share a byte. The first `alike` indices of both are known to mean the same. */
static const lin_fact *meeting(prove_launch *launch, const ir_inst *a, const ir_inst *b, int alike,
                               lin_distance apart) {
  xpu_arena *arena = launch->arena;
  const lin_fact *a_in_bounds = NULL, *b_in_bounds = NULL;
  const lin_form *a_byte = locate(launch, a, alike, &a_in_bounds),
                 *b_byte = locate(launch, b, alike, &b_in_bounds);
  b_byte = lin_scale(arena, lin_prime(arena, b_byte, apart), 1,
                     distance(launch, a->access->array, b->access->array));
  const lin_fact *meet = lin_both(arena, a_in_bounds, lin_primed(arena, b_in_bounds, apart));
  meet = lin_both(
      arena,
      lin_within(arena, lin_sum(arena, b_byte, -1, a_byte), 1 - size_of(b->access), size_of(a->access) - 1),
      meet);
  for (int d = 0; d < alike; d++) {
    const lin_form *index = prove_form_of(launch, b->args.at[d]);
    meet = lin_both(
        arena, lin_equal(arena, prove_form_of(launch, a->args.at[d]), lin_prime(arena, index, apart)), meet);
  }
  return meet;
}

/* Within a team, `team_loop` is the loop that both run in, or NULL if they may run at any two times. */
static bool may_meet(prove_launch *launch, const ir_inst *a, const ir_inst *b, lin_distance apart,
                     const ir_inst *team_loop) {
  xpu_arena *arena = launch->arena;
  if (!share_memory(launch, a->access->array, b->access->array)) return false;
  const ir_array *array = array_at(launch, a->access->array);
  int alike = indexed_alike(launch, array, array_at(launch, b->access->array)) ? array->rank : 0;
  if (alike && !ir_fields_overlap(a->access, b->access)) return false;
  if (apart == LIN_IN_LAUNCH && (array->shared || plainly_owned(launch, a, b, alike))) return false;
  for (int d = 0; d < alike; d++)
    if (lin_incongruent(prove_form_of(launch, a->args.at[d]), prove_form_of(launch, b->args.at[d])))
      return false;
  const lin_fact *meet = meeting(launch, a, b, alike, apart);
  if (apart == LIN_IN_LAUNCH || team_loop) meet = lin_both(arena, meet, iterations_differ(launch, team_loop));
  /* Guards come second, because each that is consulted ties the proof to more of the arguments. */
  if (lin_impossible(meet)) return false;
  const lin_fact *b_reached = prove_reached(launch, b);
  const lin_fact *reached = lin_both(arena, prove_reached(launch, a), lin_primed(arena, b_reached, apart));
  return !reached || !lin_impossible(lin_both(arena, meet, reached));
}

static bool is_same_test(const ir_inst *a, const ir_inst *b) {
  return a == b || (a->op == IR_EQ && b->op == IR_EQ && a->args.at[0] == b->args.at[0] &&
                    a->args.at[1] == b->args.at[1]);
}

/* Whether the test that led straight to `a` had the opposite outcome on the way to `b`. */
static bool contradicts(const prove_launch *launch, const ir_inst *a, const ir_inst *b) {
  const prove_guard *test = prove_place_of(launch->study, a)->guard;
  while (test && test->inst->type != IR_BOOL) test = prove_previous(test);
  for (const prove_guard *other = prove_place_of(launch->study, b)->guard; test && other;
       other = prove_previous(other))
    if (is_same_test(other->inst, test->inst) && other->holds != test->holds) return true;
  return false;
}

/* The solver knows nothing of tests of floats, and gives up on long chains of tests. */
static bool exclude_each_other(prove_launch *launch, const ir_inst *a, const ir_inst *b) {
  if (contradicts(launch, a, b) || contradicts(launch, b, a)) return true;
  const lin_fact *both = lin_both(launch->arena, prove_reached(launch, a), prove_reached(launch, b));
  return both && lin_impossible(both);
}

bool prove_can_accumulate(prove_launch *launch, const prove_update *update) {
  for (int k = 0; k < update->apart.count; k += 2)
    if (!exclude_each_other(launch, update->apart.at[k], update->apart.at[k + 1])) return false;
  const prove_place *first = prove_place_of(launch->study, update->loads.at[0]);
  for (int k = 0; k < update->between.count; k++) {
    const ir_inst *write = update->between.at[k];
    bool in_callee = prove_place_of(launch->study, write)->position < first->position;
    for (int n = 0; n < update->loads.count; n++)
      if (may_meet(launch, update->loads.at[n], write, in_callee ? LIN_IN_TEAM : LIN_TOGETHER, NULL))
        return false;
  }
  return true;
}

/* `finish` runs alone, and what a C function does with an address is the user's promise. */
static bool can_race(const prove_launch *launch, const ir_inst *inst) {
  return inst->op != IR_ADDRESS && prove_place_of(launch->study, inst)->stage != PROVE_FINISH;
}

/* Whether two iterations of the launch, or of one of a team's loops, may make these accesses to one place.
 * Barriers order all else in a team. A helper may be called from any of the loops. */
static bool may_collide(prove_launch *launch, const ir_inst *a, const ir_inst *b, bool trusting) {
  if (may_meet(launch, a, b, LIN_IN_LAUNCH, NULL)) return true;
  const prove_place *first = prove_place_of(launch->study, a), *second = prove_place_of(launch->study, b);
  const ir_inst *loop = first->team_loop ? first->team_loop : second->team_loop;
  bool both_inside = (first->stage == PROVE_HELPER || (loop && first->team_loop == loop)) &&
                     (second->stage == PROVE_HELPER || (loop && second->team_loop == loop));
  if (!launch->study->kernel->teams || !both_inside || (trusting && loop && loop->loop->independent))
    return false;
  return may_meet(launch, a, b, LIN_IN_TEAM, loop);
}

bool prove_contended(prove_launch *launch, const ir_inst *inst) {
  ir_list writes = launch->study->writes;
  for (int k = 0; k < writes.count && can_race(launch, inst); k++)
    if (can_race(launch, writes.at[k]) && may_collide(launch, inst, writes.at[k], false)) return true;
  return false;
}

bool prove_can_wait(prove_launch *launch, const ir_inst *inst, const bool *accumulated) {
  const prove_study *study = launch->study;
  const int own = inst->access->array, kind = prove_accumulates_by(study, inst, accumulated);
  for (int array = 0; array < study->kernel->arrays.count; array++) {
    for (int k = 0; k < study->touches[array].count && share_memory(launch, own, array); k++) {
      const ir_inst *other = study->touches[array].at[k];
      if (other->op == IR_ADDRESS || !prove_is_in_iteration(study, other)) return false;
      const int other_kind = prove_accumulates_by(study, other, accumulated);
      if (other_kind >= 0 && (other->op == IR_LOAD || (array == own && other_kind == kind))) continue;
      if (may_meet(launch, inst, other, LIN_IN_LAUNCH, NULL) ||
          may_meet(launch, inst, other, LIN_IN_TEAM, NULL))
        return false;
    }
  }
  return true;
}

static const prove_update *accumulation(const prove_launch *launch, const ir_inst *inst,
                                        const bool *accumulated) {
  const prove_update *update = prove_place_of(launch->study, inst)->update;
  return update && accumulated[update->number] ? update : NULL;
}

/* Whether it is harmless for a write and another access to meet. */
static bool compatible(const prove_launch *launch, const ir_inst *write, const ir_inst *other,
                       const bool *accumulated) {
  const prove_update *first = accumulation(launch, write, accumulated),
                     *second = accumulation(launch, other, accumulated);
  if (other->op == IR_LOAD) return second != NULL;
  if (write->access->kind != other->access->kind) return false;
  if (first && second) return first->kind == second->kind;
  return (write->op == IR_STORE && !first) == (other->op == IR_STORE && !second);
}

static void describe(xpu_text *text, const prove_launch *launch, const ir_inst *inst, const bool *accumulated,
                     const char *file) {
  static const char *const verbs[] = {[IR_UPDATE_ADD] = "adds to",
                                      [IR_UPDATE_MIN] = "takes a minimum in",
                                      [IR_UPDATE_MAX] = "takes a maximum in",
                                      [IR_UPDATE_AND] = "applies & to",
                                      [IR_UPDATE_OR] = "applies | to",
                                      [IR_UPDATE_XOR] = "applies ~ to"};
  const prove_update *update = accumulation(launch, inst, accumulated);
  const char *verb = update                 ? verbs[update->kind]
                     : inst->op == IR_LOAD  ? "reads"
                     : inst->op == IR_STORE ? "writes"
                                            : "atomically updates";
  xpu_text_printf(text, "%s '%s' (", verb, inst->access->name);
  int shown = 0;
  for (const ir_site *site = inst->site; site && shown < 6; site = site->caller, shown++) {
    if (shown) xpu_text_printf(text, ", called from ");
    xpu_text_printf(text, strcmp(site->file, file) ? "%s:%d" : "%.0sline %d", site->file, site->line);
    if (site->function) xpu_text_printf(text, " in '%s'", site->function);
  }
  xpu_text_printf(text, ")");
}

static bool refuse(const prove_launch *launch, const ir_inst *write, const ir_inst *other,
                   const bool *accumulated, xpu_error *error) {
  const ir_site *site = write->site;
  xpu_text text = {.arena = launch->arena};
  xpu_text_printf(&text, "%s:%d: possible race: one iteration ", site->file, site->line);
  describe(&text, launch, write, accumulated, site->file);
  xpu_text_printf(&text, " where another ");
  describe(&text, launch, other, accumulated, site->file);
  if (write->access->array != other->access->array) xpu_text_printf(&text, ", which is the same memory");
  xpu_fail(
      error,
      "%s; write to a second array, use xpu.atomic, or set independent = true if iterations never conflict",
      text.data);
  error->located = true;
  return false;
}

bool prove_race_free(prove_launch *launch, const bool *accumulated, xpu_error *error) {
  const prove_study *study = launch->study;
  for (int w = 0; w < study->writes.count; w++) {
    const ir_inst *write = study->writes.at[w];
    for (int array = 0; array < study->kernel->arrays.count && can_race(launch, write); array++) {
      if (!share_memory(launch, write->access->array, array)) continue;
      for (int k = 0; k < study->touches[array].count; k++) {
        const ir_inst *other = study->touches[array].at[k];
        if (can_race(launch, other) && !compatible(launch, write, other, accumulated) &&
            may_collide(launch, write, other, true))
          return refuse(launch, write, other, accumulated, error);
      }
    }
  }
  return true;
}
