/* Runs a loaded kernel: sets a launch out for its threads, hands them their shares, and gathers the result.
 */
#include "backends/cpu/run.h"

#include "backends/cpu/parts.h"
#include "base/crew.h"
#include "base/interrupt.h"

#include <stdlib.h>
#include <string.h>

enum { BOARD_SLOTS = 256, MOST_SHARED_BYTES = 64 << 20 /* of one team */ };

static const unsigned no_signals;

/* Where other threads read a launch. It stays in their caches but for what differs from the launch before,
 * and their reading ahead takes nothing from the caller's stack. */
typedef struct board {
  _Alignas(128) cpu_run run;
  xpu_slot block[BOARD_SLOTS];
  _Alignas(128) xpu_slot partials[BOARD_SLOTS];
} board;

/* `size` is a whole number of slots. */
static void refresh(void *to, const void *from, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(xpu_slot))
    if (memcmp((char *)to + at, (const char *)from + at, sizeof(xpu_slot)) != 0)
      memcpy((char *)to + at, (const char *)from + at, sizeof(xpu_slot));
}

/* Returns how many bytes of the board it fills. */
static size_t post(board *b, cpu_run *draft, size_t block_size) {
  if (block_size > sizeof b->block || block_size % sizeof(xpu_slot)) block_size = 0;
  if (block_size) {
    refresh(b->block, draft->context.block, block_size);
    draft->context.block = (const char *)b->block;
  }
  draft->context.launch = &b->run;
  refresh(&b->run, draft, sizeof *draft);
  return offsetof(board, block) + block_size;
}

static bool is_sound(const cpu_outcome *outcome) { return !outcome->launch->fault.site; }

static void run_all(board *b, cpu_run *draft, bool may_be_long) {
  cpu_cursor cursors[may_be_long ? draft->shares : 1];
  cpu_run *r = draft;
  size_t size = 0;
  if (draft->shares > 1) {
    if (may_be_long) draft->cursors = memset(cursors, 0, sizeof cursors);
    size = post(b, draft, draft->outcome->launch->block_size);
    r = &b->run;
  }
  xpu_run_shares(&(xpu_job){cpu_run_share, r, size}, r->shares);
  if (r->copies && is_sound(r->outcome)) xpu_run_shares(&(xpu_job){cpu_merge_copies, r, 0}, r->merges);
  if (r->entry->finish_slots && is_sound(r->outcome)) cpu_finish_reduction(r);
}

static XPU_OUTLINED bool run_in_shares(xpu_device *device, const xpu_module *module, xpu_launch *launch,
                                       cpu_work work, xpu_error *error) {
  if (module->entry->shared_bytes > MOST_SHARED_BYTES)
    return xpu_fail(error, "a team needs %lld bytes of shared memory, but the limit on the CPU is %d",
                    module->entry->shared_bytes, MOST_SHARED_BYTES);
  static _Thread_local board own;
  cpu_outcome outcome = {
      .launch = launch, .lock = PTHREAD_MUTEX_INITIALIZER, .scratch_lock = PTHREAD_MUTEX_INITIALIZER};
  cpu_run r = {.entry = module->entry,
               .context = {.block = launch->block,
                           .signals = &no_signals,
                           .iterations = launch->iterations,
                           .print = cpu_record_print,
                           .launch = &r},
               .horizon = INT64_MAX,
               .outcome = &outcome,
               .accumulators = launch->program->accumulators};
  cpu_trial *trial = cpu_divide(&r, launch, work);
  const bool may_be_long = work.may_be_long;
  r.context.alone = r.shares == 1;

  if (r.entry->scratch_bytes && !(outcome.scratch = cpu_new_scratch(r.entry)))
    return xpu_fail_memory(error, "out of memory for the kernel's local and shared arrays");
  size_t records = r.entry->store_stretch ? 1 + 2 * (size_t)r.shares : (size_t)r.chunks;
  size_t slots = records * (size_t)r.accumulators;
  r.partials = slots <= BOARD_SLOTS ? own.partials : malloc(slots * sizeof(xpu_slot));
  if (!r.partials) {
    free(outcome.scratch);
    return xpu_fail_memory(error, "out of memory for the partial results of a reduction");
  }

  /* Without memory for the copies, threads update the arrays themselves. */
  size_t copy_bytes = cpu_size_copies(&r, launch->program);
  xpu_error ignored;
  if (copy_bytes) r.copies = xpu_cpu_allocate(device, copy_bytes, &ignored);
  if (copy_bytes && !r.copies) r.context.copied_below = 0;
  xpu_watch watch = {0};
  if (may_be_long) {
    watch = xpu_watch_start();
    r.context.signals = xpu_watch_counter();
    r.context.signals_before = watch.signals_before;
  }
  launch->begun = true;
  run_all(&own, &r, may_be_long);
  if (r.copies) xpu_cpu_release(device, r.copies, copy_bytes);
  if (slots > BOARD_SLOTS) free(r.partials);
  free(outcome.scratch);
  if (trial) cpu_end_trial(trial, launch->iterations);
  return !may_be_long || !xpu_watch_end(watch) || xpu_fail(error, "interrupted");
}

/* Setting out a cpu_run would take longer than many such launches do. */
static XPU_HOT void run_one_chunk(const xpu_cpu_entry *entry, xpu_launch *launch) {
  static const xpu_context blank = {.signals = &no_signals, .alone = true};
  xpu_context cx = blank;
  cx.block = launch->block;
  cx.iterations = launch->iterations;
  xpu_slot partial[BOARD_SLOTS];
  launch->begun = true;
  entry->run_stretch(&cx, 0, launch->iterations, partial);
  if (entry->finish_slots && !cx.fault.site) entry->finish_slots(&cx, partial, launch->results);
  if (cx.fault.site) launch->fault = cx.fault;
}

bool xpu_cpu_launch(xpu_device *device, xpu_module *module, xpu_launch *launch, xpu_error *error) {
  const xpu_cpu_entry *entry = module->entry;
  const cpu_work work = cpu_weigh(entry, launch);
  if (!work.is_one_chunk || work.may_be_long || entry->scratch_bytes || entry->store_stretch ||
      entry->private_slots || launch->program->prints || launch->program->accumulators > BOARD_SLOTS)
    return run_in_shares(device, module, launch, work, error);
  run_one_chunk(entry, launch);
  return true;
}
