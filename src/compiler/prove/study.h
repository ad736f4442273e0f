/* What the prover learns from a kernel's code alone, once, before any launch. */
#ifndef XPU_COMPILER_PROVE_STUDY_H
#define XPU_COMPILER_PROVE_STUDY_H

#include "compiler/passes/flow.h"

/* One thing known on the way to an instruction; its parent in `scope` is the one before. `inst` is a
 * condition or a check whose outcome was `holds`, an INDUCTION, or a BLOCK left by one of its jumps. */
typedef struct prove_guard {
  ir_scope scope;
  const ir_inst *inst;
  bool holds;
  int number;
} prove_guard;

static inline const prove_guard *prove_previous(const prove_guard *guard) {
  return (const prove_guard *)guard->scope.parent;
}

/* Which of a launch's functions an instruction is in. A scan's store and a team's loops count as the body. */
typedef enum prove_stage { PROVE_HELPER, PROVE_BODY, PROVE_COMBINE, PROVE_FINISH } prove_stage;

/* An instruction's surroundings. */
typedef struct prove_place {
  int position, end;            /* its own and its body's last, from 1 in the order of the text */
  const ir_inst *parent, *loop; /* the nearest enclosing construct and LOOP */
  const prove_guard *guard;     /* for a JUMP, without what it learnt in loops that it leaves */
  prove_stage stage;
  const ir_inst *team_loop; /* that it runs in */
  ir_list indices;          /* of a TEAM_LOOP: an INDEX for each axis, with the TEAM_LOOP as its target */
  ir_list users, jumps;
  unsigned axes;            /* those that it is computed from, other than through memory */
  bool from_memory, varies; /* it depends on a load; on more than the launch's arguments */
  bool opaque;              /* a float that cannot be known, or a comparison of one */
  bool escapes;             /* a BLOCK that can be left by other ways than its own jumps */
  bool has_induction;       /* a loop's phi that an INDUCTION describes */
  bool has_counter;         /* a LOOP with a phi that has a `step` */
  bool provisional;         /* a check that an ACCUMULATE may take over, so nothing follows from it */
  /* A loop's phi that each pass raises or lowers by `step`, unless it `skips`. */
  const ir_inst *step;
  bool falls, skips;
  struct prove_update *update;        /* of a LOAD or STORE */
  const struct prove_update *carries; /* of a loop's phi, on the way from the load to a store */
  const ir_inst *sum_check;           /* of an ATOMIC whose result serves only to check that the sum fits */
} prove_place;

/* A CHECK, a CHECK_RANGE, or an IF that faults unless its condition is `passes`. An IF with no site does not
 * fault, but is as seldom taken. */
typedef struct prove_check {
  const ir_inst *inst;
  bool passes;
  const ir_site *site;
} prove_check;

/* A load whose value serves only to store `kind` of it and something else in the same place. It equals an
 * ACCUMULATE if none of the writes `between` the load and a store hits that place. */
typedef struct prove_update {
  int number;
  ir_update kind;
  ir_list loads; /* several if it is read in several branches, which may pick different arrays or fields */
  ir_list stores, between;
  ir_list overflow_checks;
  ir_list apart;     /* pairs of a load and a store or conversion that is not for it, so never runs with it */
  bool meets_floats; /* a float is among the values that it loads, works out or stores */
  /* Of an extreme that takes a NaN, and replaces one, so that the order of the updates would show. */
  const ir_site *nan_refusal;
  const ir_site *nan_trap; /* of a sum that `trap_nan` watches, which must then meet the array's own value */
} prove_update;

typedef struct prove_study {
  const ir_kernel *kernel; /* with teams, a clone whose loops use the team's values in place of arguments */
  prove_place *places;
  int guard_count, parameter_count;
  unsigned used_axes;
  XPU_LIST(prove_check) checks;
  XPU_LIST(prove_update *) updates;
  ir_list *touches; /* for each array, the instructions that access it */
  ir_list writes, calls;
} prove_study;

static inline prove_place *prove_place_of(const prove_study *study, const ir_inst *inst) {
  return &study->places[inst->id];
}

/* Whether an instruction runs only as part of an iteration, and so before private copies are merged. */
static inline bool prove_is_in_iteration(const prove_study *study, const ir_inst *inst) {
  const prove_stage stage = prove_place_of(study, inst)->stage;
  for (int k = 0; k < study->calls.count && stage == PROVE_HELPER; k++)
    if (prove_place_of(study, study->calls.at[k])->stage > PROVE_BODY) return false;
  return stage <= PROVE_BODY;
}

/* Whether an instruction is an ATOMIC that an ACCUMULATE can stand for. */
static inline bool prove_is_blind_atomic(const prove_study *study, const ir_inst *inst) {
  const prove_place *place = prove_place_of(study, inst);
  return inst->op == IR_ATOMIC && inst->integer < IR_UPDATE_EXCHANGE &&
         (!place->users.count || place->sum_check);
}

/* The kind of ACCUMULATE that an access is part of, or -1. Without `accumulated`, every update counts. */
static inline int prove_accumulates_by(const prove_study *study, const ir_inst *inst,
                                       const bool *accumulated) {
  const prove_update *update = prove_place_of(study, inst)->update;
  if (prove_is_blind_atomic(study, inst)) return (int)inst->integer;
  return update && (!accumulated || accumulated[update->number]) ? (int)update->kind : -1;
}

/* Whether an accumulated load stays, where others become the identity. An extreme of integers needs it to
 * pass over floats that lose, which need not fit. Any earlier value will do, unless something may move it
 * back. */
bool prove_keeps_load(const prove_study *study, const ir_inst *load, const bool *exclusive);

/* These allocate in the kernel's arena, and each calls the next. */
void prove_study_kernel(prove_study *study, ir_kernel *kernel);
/* The kernel that was studied gets the messages of checks that accumulating adds. */
void prove_find_updates(prove_study *study, ir_kernel *original);
void prove_list_writes_between(const prove_study *study, prove_update *update);

#endif
