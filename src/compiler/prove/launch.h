/* One launch under proof. Its arguments are plain numbers, so most indices are linear forms in the
 * iteration's position and the loops' counters. Everything is worked out on demand, and the words of the
 * argument block that were consulted are logged: the proof holds for any launch that agrees on them. */
#ifndef XPU_COMPILER_PROVE_LAUNCH_H
#define XPU_COMPILER_PROVE_LAUNCH_H

#include "compiler/prove/linear.h"
#include "compiler/prove/study.h"

#include <string.h>

/* What is known of an instruction's result. */
typedef struct prove_value {
  bool constant;
  xpu_slot slot;
  const lin_form *form;     /* of every integer, and of a float that is surely an integer */
  const lin_form *dividend; /* of a float that is the rounded quotient of an integer */
  int64_t divisor;
  const lin_fact *yes, *no; /* what follows if a boolean is true or a check passes, and if not */
} prove_value;

/* The bytes from an array's lowest to just past its highest, from its first element. */
typedef struct prove_span {
  int64_t low, high;
} prove_span;

/* A word of the argument block, and what it gains from each launch of a series to the next. */
typedef struct prove_word {
  int64_t offset, value, gain;
} prove_word;

typedef struct prove_launch {
  const prove_study *study;
  const char *block;
  xpu_arena *arena;
  const lin_form *positions[XPU_MAX_RANK];
  prove_span *spans;
  bool *exclusive; /* as in ir_array */
  bool *steady;    /* nothing in the launch writes the array's memory */
  const prove_value **values;
  struct prove_guard_facts *guards;
  XPU_LIST(struct prove_division *) divisions;
  XPU_LIST(int64_t) consulted; /* the offsets of PARAMs */
  /* One proof may be for a series of launches, of which `block` has the first. */
  XPU_LIST(prove_word) moving;
  const lin_form *turn; /* how many launches of the series came before */
  int depth;
} prove_launch;

/* Floats are exact below 2^53, and a form this small has not wrapped round. */
enum { PROVE_SAFE_BITS = 52 };

static inline int64_t prove_word_at(const char *block, int64_t offset) {
  int64_t value;
  memcpy(&value, block + offset, sizeof value);
  return value;
}

/* ---- values.c ---- */

const prove_value *prove_value_of(prove_launch *launch, const ir_inst *inst);
static inline const lin_form *prove_form_of(prove_launch *launch, const ir_inst *inst) {
  return prove_value_of(launch, inst)->form;
}
/* What the word at `offset` gains in each turn. */
int64_t prove_gain(const prove_launch *launch, int64_t offset);
/* The integer there, at any turn. */
const lin_form *prove_word_form(prove_launch *launch, int64_t offset);
/* Gives an instruction a value ahead of time, for the sake of those that it depends on in turn. */
void prove_assign(prove_launch *launch, const ir_inst *inst, prove_value value);

/* ---- arithmetic.c ---- */

/* The result of a pure operation on numbers that are not all constants. */
prove_value prove_arithmetic(prove_launch *launch, const ir_inst *inst, const prove_value *a,
                             const prove_value *b);
/* A new variable in the range of two forms, which is `a` if `when_a` holds and `b` if `when_b` does. */
const lin_form *prove_choice(prove_launch *launch, const lin_fact *when_a, const lin_form *a,
                             const lin_fact *when_b, const lin_form *b);
/* That `result` is `exact` unless that is too large to be safe. */
const lin_fact *prove_equal_if_safe(xpu_arena *arena, const lin_form *result, const lin_form *exact);

/* ---- control.c ---- */

/* What follows from a comparison of two numbers by `op`. */
prove_value prove_comparison(prove_launch *launch, ir_op op, const prove_value *a, const prove_value *b);
prove_value prove_phi(prove_launch *launch, const ir_inst *phi);
const lin_form *prove_induction(prove_launch *launch, const ir_inst *induction);
const lin_form *prove_team_index(prove_launch *launch, const ir_inst *index);
/* What holds whenever an instruction is reached. */
const lin_fact *prove_reached(prove_launch *launch, const ir_inst *inst);
bool prove_never_fails(prove_launch *launch, const prove_check *check);

/* ---- races.c ---- */

static inline int64_t prove_address(const ir_array *array, const char *block) {
  return array->shared ? array->offset : *(const xpu_int *)(block + array->offset);
}
/* `distance` is from the first array's address to the second's. */
static inline bool prove_overlap(prove_span a, prove_span b, int64_t distance) {
  return a.low < a.high && b.low < b.high && a.low < distance + b.high && distance + b.low < a.high;
}
/* Sets `spans`, `exclusive` and `steady`. */
void prove_survey_memory(prove_launch *launch);
/* Whether accumulating gives what the load and the stores would. */
bool prove_can_accumulate(prove_launch *launch, const prove_update *update);
/* Whether another iteration may write the place that `inst` accesses. */
bool prove_contended(prove_launch *launch, const ir_inst *inst);
/* Whether an accumulation meets nothing, even in its own iteration, but others of its kind through its own
 * array. */
bool prove_can_wait(prove_launch *launch, const ir_inst *inst, const bool *accumulated);
/* Fails if iterations may conflict even with these updates accumulated. */
bool prove_race_free(prove_launch *launch, const bool *accumulated, xpu_error *error);

#endif
