/* Remembers the launches that were judged. One that agrees with an earlier launch on the range, the arrays'
 * shapes, their overlaps and the arguments that the proof consulted gets the same verdict with no proof.
 * Where an argument counts the launches, as the step of a history does, one proof covers its next values. */
#include "compiler/prove/verdict.h"

#include <string.h>

/* Enough for a cycle over the levels of a multigrid or the stages of a transform. */
enum { PRECEDENTS = 32 };
enum { STEPS_AHEAD = 64, LONGEST_STEP = 1 << 24 };

typedef struct precedent {
  const xpu_verdict *verdict;
  int word_count, argument_count; /* the first words are no part of a shape */
  prove_word *words;
  int64_t *addresses;
  prove_span *spans;
} precedent;

struct xpu_prover {
  prove_study study;
  prove_court court;
  int most_words;
  int count, latest, oldest;
  int patience; /* the proofs until the next attempt to look ahead */
  precedent precedents[PRECEDENTS];
};

xpu_prover *xpu_prover_new(const ir_kernel *kernel) {
  xpu_prover *prover = XPU_NEW(kernel->arena, xpu_prover, 1);
  prove_study_kernel(&prover->study, kernel);
  size_t shape_bytes = (size_t)kernel->loop.rank * sizeof(xpu_axis);
  for (int a = 0; a < kernel->arrays.count; a++)
    shape_bytes += (size_t)kernel->arrays.at[a].rank * sizeof(xpu_dim);
  prover->most_words = (int)(shape_bytes / sizeof(int64_t)) + 2 * prover->study.parameter_count;
  return prover;
}

static int64_t word_at(const char *block, int64_t offset) {
  int64_t value;
  memcpy(&value, block + offset, sizeof value);
  return value;
}

/* Arrays may have moved, as long as those that overlap a written one, then or now, moved with it. */
static bool overlaps_alike(const ir_kernel *kernel, const precedent *p, const char *block) {
  const ir_array *arrays = kernel->arrays.at;
  for (int a = 0; a < kernel->arrays.count; a++) {
    if (!arrays[a].written) continue;
    int64_t address = prove_address(&arrays[a], block);
    for (int b = 0; b < kernel->arrays.count; b++) {
      int64_t then = p->addresses[b] - p->addresses[a], now = prove_address(&arrays[b], block) - address;
      if (then != now &&
          (prove_overlap(p->spans[a], p->spans[b], then) || prove_overlap(p->spans[a], p->spans[b], now)))
        return false;
    }
  }
  return true;
}

static bool admits(const prove_word *word, int64_t value) {
  return (uint64_t)value - (uint64_t)word->least <= word->slack;
}

static bool agrees(const prove_word *words, int count, const char *block) {
  for (const prove_word *w = words; w < words + count; w++)
    if (!admits(w, word_at(block, w->offset))) return false;
  return true;
}

static bool applies(const ir_kernel *kernel, const precedent *p, const char *block) {
  return agrees(p->words, p->word_count, block) && overlaps_alike(kernel, p, block);
}

static bool is_in_shape(const ir_kernel *kernel, int64_t offset) {
  for (const ir_array *array = kernel->arrays.at; array < kernel->arrays.at + kernel->arrays.count; array++)
    if (!array->shared &&
        (size_t)(offset - array->offset) - sizeof(xpu_int) < (size_t)array->rank * sizeof(xpu_dim))
      return true;
  return (size_t)offset < (size_t)kernel->loop.rank * sizeof(xpu_axis);
}

static void note_words(precedent *p, const char *block, int64_t offset, size_t size) {
  for (int64_t end = offset + (int64_t)size; offset < end; offset += sizeof(int64_t))
    p->words[p->word_count++] = (prove_word){offset, word_at(block, offset), 0};
}

static void remember(xpu_prover *prover, const prove_launch *launch, const xpu_verdict *verdict) {
  const ir_kernel *kernel = prover->study.kernel;
  precedent *p = &prover->precedents[prover->oldest];
  if (prover->oldest == prover->count) {
    p->words = XPU_NEW(kernel->arena, prove_word, prover->most_words);
    p->addresses = XPU_NEW(kernel->arena, int64_t, kernel->arrays.count);
    p->spans = XPU_NEW(kernel->arena, prove_span, kernel->arrays.count);
    prover->count++;
  }
  prover->latest = prover->oldest;
  prover->oldest = (prover->oldest + 1) % PRECEDENTS;
  p->verdict = verdict;
  p->word_count = 0;
  for (int k = 0; k < launch->counters.count; k++) p->words[p->word_count++] = launch->counters.at[k];
  for (int k = 0; k < launch->consulted.count; k++)
    if (!is_in_shape(kernel, launch->consulted.at[k]))
      note_words(p, launch->block, launch->consulted.at[k] & ~7, 1);
  p->argument_count = p->word_count;
  note_words(p, launch->block, 0, (size_t)kernel->loop.rank * sizeof(xpu_axis));
  for (int a = 0; a < kernel->arrays.count; a++) {
    const ir_array *array = &kernel->arrays.at[a];
    if (!array->shared)
      note_words(p, launch->block, array->offset + (int64_t)sizeof(xpu_int),
                 (size_t)array->rank * sizeof(xpu_dim));
    p->addresses[a] = prove_address(array, launch->block);
    p->spans[a] = launch->spans[a];
  }
}

static prove_launch open_case(const xpu_prover *prover, const char *block, xpu_arena *scratch) {
  const ir_kernel *kernel = prover->study.kernel;
  prove_launch launch = {.study = &prover->study,
                         .block = block,
                         .arena = scratch,
                         .values = XPU_NEW(scratch, const prove_value *, kernel->inst_count)};
  for (int axis = 0; axis < kernel->loop.rank; axis++) {
    launch.positions[axis] = lin_unknown(scratch, (lin_range){0, ((const xpu_axis *)block)[axis].count - 1});
    launch.positions[axis]->terms[0].variable->reach = LIN_IN_TEAM;
  }
  prove_survey_memory(&launch);
  return launch;
}

/* Gives a range to each argument that has moved on since the precedent. Fails unless all may be counters. */
static bool find_counters(prove_launch *launch, const precedent *p) {
  for (const prove_word *w = p->words; w < p->words + p->argument_count; w++) {
    const int64_t value = word_at(launch->block, w->offset);
    const lin_wide step = (lin_wide)value - w->least;
    if (!step && !w->slack) continue;
    const uint64_t slack = w->slack ? w->slack : (uint64_t)lin_max(step, -step) * (STEPS_AHEAD - 1);
    if (!lin_fits(value, PROVE_SAFE_BITS) || (!w->slack && lin_max(step, -step) > LONGEST_STEP) ||
        launch->counters.count == launch->study->parameter_count)
      return false;
    XPU_PUSH(launch->arena, launch->counters,
             ((prove_word){w->offset, step < 0 ? value - (int64_t)slack : value, slack}));
  }
  return launch->counters.count > 0;
}

/* The latest verdict, if it holds for this launch and for those that would follow as this one did. */
static const xpu_verdict *look_ahead(xpu_prover *prover, const char *block, xpu_arena *scratch) {
  const precedent *p = &prover->precedents[prover->latest];
  if (!p->verdict || !agrees(p->words + p->argument_count, p->word_count - p->argument_count, block))
    return NULL;
  prove_launch launch = open_case(prover, block, scratch);
  const xpu_verdict *verdict = p->verdict;
  if (!find_counters(&launch, p) || !prove_upholds(&prover->court, &launch, verdict)) return NULL;
  remember(prover, &launch, verdict);
  return verdict;
}

static const xpu_verdict *judge(xpu_prover *prover, const char *block, xpu_arena *scratch) {
  if (prover->patience) {
    prover->patience--;
  } else if (prover->count) {
    const xpu_verdict *upheld = look_ahead(prover, block, scratch);
    if (upheld) return upheld;
    prover->patience = STEPS_AHEAD / 2;
  }
  prove_launch launch = open_case(prover, block, scratch);
  const xpu_verdict *verdict = prove_judge(&prover->court, &launch, scratch->error);
  if (verdict) remember(prover, &launch, verdict);
  return verdict;
}

/* Apart from its caller, whose variables a longjmp would leave undefined. */
static __attribute__((noinline)) const xpu_verdict *
judge_if_memory_allows(xpu_prover *prover, const char *block, xpu_arena *scratch) {
  if (setjmp(*scratch->escape)) return NULL;
  return judge(prover, block, scratch);
}

static __attribute__((noinline)) const xpu_verdict *judge_afresh(xpu_prover *prover, const char *block,
                                                                 xpu_error *error) {
  jmp_buf escape;
  xpu_arena scratch = {.escape = &escape, .error = error}, *lasting = prover->study.kernel->arena;
  xpu_arena before = *lasting;
  lasting->escape = &escape;
  lasting->error = error;
  const xpu_verdict *verdict = judge_if_memory_allows(prover, block, &scratch);
  lasting->escape = before.escape;
  lasting->error = before.error;
  xpu_arena_free(&scratch);
  return verdict;
}

const xpu_verdict *xpu_prove(xpu_prover *prover, const char *block, xpu_error *error) {
  for (int tried = 0, k = prover->latest; tried < prover->count;
       tried++, k = k + 1 < prover->count ? k + 1 : 0) {
    if (!applies(prover->study.kernel, &prover->precedents[k], block)) continue;
    prover->latest = k;
    return prover->precedents[k].verdict;
  }
  return judge_afresh(prover, block, error);
}

const xpu_verdict *xpu_prove_any_shape(xpu_prover *prover, const char *block, xpu_error *error) {
  const precedent *p = &prover->precedents[prover->latest];
  return p->verdict && agrees(p->words, p->argument_count, block) ? p->verdict
                                                                  : xpu_prove(prover, block, error);
}
