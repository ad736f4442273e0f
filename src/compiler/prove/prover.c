/* Remembers the launches that were judged. One that agrees with an earlier launch on the range, the arrays'
 * shapes, their overlaps and the arguments that the proof consulted gets the same verdict with no proof.
 * Where integers move on evenly from launch to launch, as the step of a history and the range of an
 * elimination do, one proof covers a series. */
#include "compiler/prove/verdict.h"

/* Enough for a cycle over the levels of a multigrid or the stages of a transform. */
enum { PRECEDENTS = 32 };
enum { LONG_SERIES = 128, SHORT_SERIES = 12, GAIN_BITS = 32 };

/* Where an array lay. */
typedef struct placing {
  int64_t offset, address; /* the first is that of its descriptor */
  prove_span span;
} placing;

typedef struct precedent {
  const xpu_verdict *verdict;
  int word_count, argument_count; /* the first words are no part of a shape */
  prove_word *words;
  int64_t turns, turn;                          /* of its series, and the one that came last */
  const prove_word *leader;                     /* the first word that moves, or NULL */
  placing *placings, *read_only, *placings_end; /* the arrays that are written come first */
} precedent;

struct xpu_prover {
  prove_study study;
  prove_court court;
  int most_words;
  int count, latest, oldest;
  int setbacks, wait; /* series that could not be proved, and the proofs until another is tried */
  precedent precedents[PRECEDENTS];
};

xpu_prover *xpu_prover_new(ir_kernel *kernel) {
  xpu_prover *prover = XPU_NEW(kernel->arena, xpu_prover, 1);
  prove_study_kernel(&prover->study, kernel);
  size_t shape_bytes = (size_t)kernel->loop.rank * sizeof(xpu_axis);
  for (int a = 0; a < kernel->arrays.count; a++)
    shape_bytes += (size_t)kernel->arrays.at[a].rank * sizeof(xpu_dim);
  prover->most_words = (int)(shape_bytes / sizeof(int64_t)) + prover->study.parameter_count;
  return prover;
}

/* Arrays may have moved, as long as those that overlap a written one, then or now, moved with it. */
static XPU_HOT bool overlaps_alike(const precedent *p, const char *block) {
  for (const placing *a = p->placings; a < p->read_only; a++)
    for (const placing *b = a + 1; b < p->placings_end; b++) {
      const int64_t then = b->address - a->address,
                    now = prove_word_at(block, b->offset) - prove_word_at(block, a->offset);
      if (then != now && (prove_overlap(a->span, b->span, then) || prove_overlap(a->span, b->span, now)))
        return false;
    }
  return true;
}

/* The turn at which the first `count` words of the precedent are those of the block, or -1. */
static XPU_HOT int64_t turn_of(const precedent *p, int count, const char *block) {
  const prove_word *const end = p->words + count;
  int64_t turn = 0;
  if (p->leader && p->leader < end) {
    const int64_t gained =
        (int64_t)((uint64_t)prove_word_at(block, p->leader->offset) - (uint64_t)p->leader->value);
    turn = lin_fits(gained, PROVE_SAFE_BITS) ? gained / p->leader->gain : -1;
    if (turn < 0 || turn >= p->turns) return -1;
  }
  for (const prove_word *w = p->words; w < end; w++)
    if ((uint64_t)prove_word_at(block, w->offset) != (uint64_t)w->value + (uint64_t)(turn * w->gain))
      return -1;
  return turn;
}

static bool is_in_shape(const ir_kernel *kernel, int64_t offset) {
  for (const ir_array *array = kernel->arrays.at; array < kernel->arrays.at + kernel->arrays.count; array++)
    if (!array->shared &&
        (size_t)(offset - array->offset) - sizeof(xpu_int) < (size_t)array->rank * sizeof(xpu_dim))
      return true;
  return (size_t)offset < (size_t)kernel->loop.rank * sizeof(xpu_axis);
}

static void note_words(precedent *p, const prove_launch *launch, int64_t offset, size_t size) {
  for (int64_t end = offset + (int64_t)size; offset < end; offset += sizeof(int64_t))
    p->words[p->word_count++] =
        (prove_word){offset, prove_word_at(launch->block, offset), prove_gain(launch, offset)};
}

static void note_placings(precedent *p, const prove_launch *launch, bool written) {
  const ir_kernel *kernel = launch->study->kernel;
  for (int a = 0; a < kernel->arrays.count; a++) {
    const ir_array *array = &kernel->arrays.at[a];
    if (!array->shared && array->written == written)
      *p->placings_end++ = (placing){array->offset, prove_address(array, launch->block), launch->spans[a]};
  }
}

static void remember(xpu_prover *prover, const prove_launch *launch, const xpu_verdict *verdict) {
  const ir_kernel *kernel = prover->study.kernel;
  precedent *p = &prover->precedents[prover->oldest];
  if (prover->oldest == prover->count) {
    p->words = XPU_NEW(kernel->arena, prove_word, prover->most_words);
    p->placings = XPU_NEW(kernel->arena, placing, kernel->arrays.count);
    prover->count++;
  }
  prover->latest = prover->oldest;
  prover->oldest = (prover->oldest + 1) % PRECEDENTS;
  p->verdict = verdict;
  p->word_count = 0;
  p->turns = launch->turn ? (int64_t)lin_range_of(launch->turn).greatest + 1 : 1, p->turn = 0;
  for (int k = 0; k < launch->moving.count; k++)
    if (!is_in_shape(kernel, launch->moving.at[k].offset))
      note_words(p, launch, launch->moving.at[k].offset, 1);
  for (int k = 0; k < launch->consulted.count; k++)
    if (!is_in_shape(kernel, launch->consulted.at[k])) note_words(p, launch, launch->consulted.at[k] & ~7, 1);
  p->argument_count = p->word_count;
  note_words(p, launch, 0, (size_t)kernel->loop.rank * sizeof(xpu_axis));
  for (int a = 0; a < kernel->arrays.count; a++) {
    const ir_array *array = &kernel->arrays.at[a];
    if (!array->shared)
      note_words(p, launch, array->offset + (int64_t)sizeof(xpu_int), (size_t)array->rank * sizeof(xpu_dim));
  }
  p->leader = NULL;
  for (int k = p->word_count; k-- > 0;)
    if (p->words[k].gain) p->leader = &p->words[k];
  p->placings_end = p->placings;
  note_placings(p, launch, true);
  p->read_only = p->placings_end;
  note_placings(p, launch, false);
}

static prove_launch new_launch(const xpu_prover *prover, const char *block, xpu_arena *scratch) {
  prove_launch launch = {.study = &prover->study,
                         .block = block,
                         .arena = scratch,
                         .values = XPU_NEW(scratch, const prove_value *, prover->study.kernel->inst_count)};
  prove_survey_memory(&launch);
  return launch;
}

static int64_t count_offset(int axis) {
  return axis * (int64_t)sizeof(xpu_axis) + (int64_t)offsetof(xpu_axis, count);
}

static void find_positions(prove_launch *launch) {
  for (int axis = 0; axis < launch->study->kernel->loop.rank; axis++) {
    const lin_form *count = prove_word_form(launch, count_offset(axis)),
                   *position = lin_unknown(launch->arena, (lin_range){0, lin_range_of(count).greatest - 1});
    position->terms[0].variable->reach = LIN_IN_TEAM;
    position->terms[0].variable->definition = lin_below(launch->arena, position, 1, count);
    launch->positions[axis] = position;
  }
}

/* Lists what has changed since the precedent's last turn. Fails unless that could go on in a series. */
static bool find_moving(prove_launch *launch, const precedent *p) {
  const ir_kernel *kernel = launch->study->kernel;
  const int first_of_arrays =
      p->argument_count + kernel->loop.rank * (int)(sizeof(xpu_axis) / sizeof(int64_t));
  for (int k = 0; k < p->word_count; k++) {
    const prove_word *w = &p->words[k];
    const int64_t value = prove_word_at(launch->block, w->offset);
    const lin_wide gain = (lin_wide)value - w->value - (lin_wide)p->turn * w->gain;
    if (!gain) continue;
    const bool is_step = k >= p->argument_count && w->offset % sizeof(xpu_axis) == offsetof(xpu_axis, step);
    if (k >= first_of_arrays || is_step || !lin_fits(gain, GAIN_BITS) || !lin_fits(value, PROVE_SAFE_BITS))
      return false;
    XPU_PUSH(launch->arena, launch->moving, ((prove_word){w->offset, value, (int64_t)gain}));
  }
  return launch->moving.count > 0;
}

/* The first verdict, if it holds for this launch and for up to `turns` - 1 that would follow as this one
 * did. */
static const xpu_verdict *judge_series(xpu_prover *prover, const char *block, int64_t turns,
                                       xpu_arena *scratch) {
  const precedent *p = &prover->precedents[prover->latest];
  const xpu_verdict *verdict = prover->court.verdicts.at[0];
  prove_launch launch = new_launch(prover, block, scratch);
  if (!find_moving(&launch, p)) return NULL;
  for (int axis = 0; axis < prover->study.kernel->loop.rank; axis++) {
    const int64_t gain = prove_gain(&launch, count_offset(axis));
    if (gain < 0) turns = (int64_t)lin_min(turns, (prove_word_at(block, count_offset(axis)) - 1) / -gain + 1);
  }
  if (turns < 2) return NULL;
  launch.turn = lin_unknown(scratch, (lin_range){0, turns - 1});
  launch.turn->terms[0].variable->reach = LIN_IN_LAUNCH;
  find_positions(&launch);
  if (!prove_upholds_first(&prover->court, &launch)) return NULL;
  /* A word that was read as a float, or as narrow fields, was taken at its first value. */
  for (int k = 0; k < launch.consulted.count; k++)
    if (prove_gain(&launch, launch.consulted.at[k] & ~7)) return NULL;
  remember(prover, &launch, verdict);
  return verdict;
}

static const xpu_verdict *judge(xpu_prover *prover, const char *block, xpu_arena *scratch) {
  if (prover->wait) {
    prover->wait--;
  } else if (prover->count && prover->precedents[prover->latest].verdict == prover->court.verdicts.at[0]) {
    const xpu_verdict *upheld = judge_series(prover, block, LONG_SERIES, scratch);
    if (!upheld) upheld = judge_series(prover, block, SHORT_SERIES, scratch);
    prover->setbacks = upheld ? 0 : prover->setbacks + (prover->setbacks < SHORT_SERIES);
    if (upheld) return upheld;
    prover->wait = (1 << prover->setbacks / 2) - 1;
  }
  prove_launch launch = new_launch(prover, block, scratch);
  find_positions(&launch);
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

static XPU_HOT bool follows(precedent *p, const char *block) {
  const int64_t turn = turn_of(p, p->word_count, block);
  if (turn < 0 || !overlaps_alike(p, block)) return false;
  p->turn = turn;
  return true;
}

static XPU_OUTLINED const xpu_verdict *try_the_others(xpu_prover *prover, const char *block,
                                                      xpu_error *error) {
  for (int tried = 1, k = prover->latest; tried < prover->count; tried++) {
    k = k + 1 < prover->count ? k + 1 : 0;
    if (!follows(&prover->precedents[k], block)) continue;
    prover->latest = k;
    return prover->precedents[k].verdict;
  }
  return judge_afresh(prover, block, error);
}

const xpu_verdict *xpu_prove(xpu_prover *prover, const char *block, xpu_error *error) {
  precedent *p = &prover->precedents[prover->latest];
  return p->verdict && follows(p, block) ? p->verdict : try_the_others(prover, block, error);
}

const xpu_verdict *xpu_prove_any_shape(xpu_prover *prover, const char *block, xpu_error *error) {
  const precedent *p = &prover->precedents[prover->latest];
  return p->verdict && turn_of(p, p->argument_count, block) >= 0 ? p->verdict
                                                                 : xpu_prove(prover, block, error);
}

bool xpu_prover_heeds(const xpu_prover *prover, int64_t offset) {
  const precedent *p = &prover->precedents[prover->latest];
  for (int k = 0; k < p->argument_count; k++)
    if (p->words[k].offset == offset) return true;
  return false;
}

bool xpu_prove_moved(const xpu_prover *prover, const char *block) {
  return overlaps_alike(&prover->precedents[prover->latest], block);
}
