/* Runs a loaded kernel on the calling thread or on several.
 *
 * A reduction's iterations are cut into chunks by their count and the kernel alone. It keeps one partial
 * result for each chunk and combines them in a fixed tree, so its bits do not depend on the threads. A scan
 * passes its total from each chunk to the next instead. After a fault only chunks before it still start, and
 * the lowest fault wins. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/parts.h"
#include "base/crew.h"
#include "base/interrupt.h"
#include "base/threads.h"
#include "prelude/cpu_abi.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Work is counted in the units of xpu_program.cost. */
enum {
  CHUNK_WORK = 8192,      /* outweighs the cost of starting a chunk */
  THREAD_WORK = 10240,    /* outweighs the cost of handing a share to a thread */
  WATCHED_WORK = 1 << 21, /* outweighs the system calls that watch for Ctrl-C */
  MOST_CHUNKS = 1024,
  FEWEST_UNEVEN_CHUNKS = 16,
  STACK_SLOTS = 256,
  MOST_SHARED_BYTES = 64 << 20, /* of one team */
  MOST_PRIVATE_SLOTS = 1 << 26, /* of all threads */
  FEW_PRIVATE_SLOTS = 1 << 15,
  MERGED_ALONE = 1 << 10, /* slots */
  SPINS_BEFORE_YIELD = 2000,
  MOST_PRINTED = 1 << 16
};

/* The next chunk of a share, plus one; 0 until the share has begun. */
typedef struct cursor {
  _Alignas(64) _Atomic int64_t next;
} cursor;

/* Other threads have to fetch this at every launch, so what they all read comes first. */
typedef struct run {
  const xpu_cpu_entry *entry;
  xpu_context context; /* what each share starts from */
  int64_t iterations, chunks;
  int64_t vectors, spare;  /* of each chunk; and those left over, which are spread over the chunks */
  _Atomic int64_t horizon; /* the lowest iteration that has faulted */
  xpu_slot *partials;      /* for each chunk; in a scan, the total so far and then two for each share */
  xpu_slot *copies;        /* of accumulated arrays, `copy_stride` slots for each share; or NULL */
  int64_t copy_stride;
  cursor *cursors; /* if those who finish help the others */
  int shares, merges, accumulators;
  atomic_bool out_of_memory;
  _Alignas(64) xpu_launch *launch;
  size_t printed_capacity;
  pthread_mutex_t report_lock;  /* for the launch's fault and printed records */
  _Atomic int64_t next_chunk;   /* of a scan */
  _Atomic int64_t chunks_added; /* to its total */
} run;

static void record_print(xpu_context *cx, xpu_int iteration, xpu_int site, int count,
                         const xpu_slot *values) {
  run *r = cx->launch;
  xpu_launch *launch = r->launch;
  pthread_mutex_lock(&r->report_lock);
  if (launch->printed_count == r->printed_capacity && r->printed_capacity < MOST_PRINTED) {
    size_t capacity = r->printed_capacity ? 2 * r->printed_capacity : 64;
    xpu_printed *grown = realloc(launch->printed, capacity * sizeof *grown);
    if (grown) launch->printed = grown, r->printed_capacity = capacity;
  }
  if (launch->printed_count < r->printed_capacity) {
    xpu_printed *record = &launch->printed[launch->printed_count++];
    *record = (xpu_printed){.iteration = iteration < 0 ? -1 : iteration, .site = site};
    memcpy(record->values, values, (size_t)count * sizeof *values);
  } else {
    launch->printed_lost++;
  }
  pthread_mutex_unlock(&r->report_lock);
}

static void record_fault(run *r, const xpu_context *cx) {
  if (!cx->fault.site) return;
  pthread_mutex_lock(&r->report_lock);
  if (cx->fault.iteration < r->horizon) {
    r->horizon = cx->fault.iteration;
    r->launch->fault = cx->fault;
  }
  pthread_mutex_unlock(&r->report_lock);
}

static int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

static bool is_interrupted(const xpu_context *cx) {
  return __atomic_load_n(cx->signals, __ATOMIC_RELAXED) != cx->signals_before;
}

/* Shares of one range nearly coincide whatever the kernel, so data stay in the cache of one core. */
static int64_t chunk_start(const run *r, int64_t chunk) {
  if (chunk == r->chunks) return r->iterations;
  int64_t spare = r->spare ? (int64_t)(__extension__(__int128) chunk * r->spare / r->chunks) : 0;
  return (chunk * r->vectors + spare) * r->entry->width;
}

static int64_t first_chunk(const run *r, int share) { return r->chunks * share / r->shares; }

static bool is_wanted(const run *r, const xpu_context *cx, int64_t begin) {
  return !cx->fault.site && begin <= r->horizon && !is_interrupted(cx);
}

/* Says whether later chunks are still wanted. */
static bool run_chunk(run *r, xpu_context *cx, int64_t chunk) {
  int64_t begin = chunk_start(r, chunk);
  if (!is_wanted(r, cx, begin)) return false;
  r->entry->run_stretch(cx, begin, chunk_start(r, chunk + 1), r->partials + chunk * r->accumulators);
  return true;
}

/* A chunk's prefixes stay in the cache while it waits for the total before it, so memory is passed over once.
 */
static void scan_chunks(run *r, xpu_context *cx, int share) {
  const xpu_cpu_entry *entry = r->entry;
  size_t slots = (size_t)r->accumulators;
  xpu_slot *total = r->partials, *own = total + (1 + 2 * (size_t)share) * slots, *before = own + slots;
  for (int64_t chunk; (chunk = r->next_chunk++) < r->chunks;) {
    int64_t begin = chunk_start(r, chunk), end = chunk_start(r, chunk + 1);
    if (!is_wanted(r, cx, begin)) return;
    entry->run_stretch(cx, begin, end, own);
    /* The iterations before a fault are still stored, since a store may have a lower one. */
    bool cut_short = cx->fault.site && cx->fault.iteration > begin;
    if (cut_short) {
      end = cx->fault.iteration;
      record_fault(r, cx);
      cx->fault.site = 0;
    }
    for (int64_t spins = 0; r->chunks_added != chunk && is_wanted(r, cx, begin); spins++)
      if (spins > SPINS_BEFORE_YIELD) sched_yield();
    if (!is_wanted(r, cx, begin)) return;
    if (chunk == 0) entry->run_stretch(cx, 0, 0, total); /* the identity */
    memcpy(before, total, slots * sizeof *total);
    if (!cut_short) {
      entry->combine_slots(cx, total, own);
      if (cx->fault.site) return;
      r->chunks_added = chunk + 1;
    }
    entry->store_stretch(cx, begin, end, before);
  }
}

/* Each share takes its own chunks first, and so the memory that its thread touched last time. */
static void take_chunks(run *r, xpu_context *cx, int share) {
  if (!r->cursors) {
    for (int64_t chunk = first_chunk(r, share), end = first_chunk(r, share + 1); chunk < end; chunk++)
      if (!run_chunk(r, cx, chunk)) return;
    return;
  }
  r->cursors[share].next = first_chunk(r, share) + 1;
  for (int k = 0; k < r->shares; k++) {
    int owner = (share + k) % r->shares;
    _Atomic int64_t *next = &r->cursors[owner].next;
    for (int64_t end = first_chunk(r, owner + 1), chunk; *next && *next <= end && (chunk = (*next)++) <= end;)
      if (!run_chunk(r, cx, chunk - 1) || cx->fault.site) return;
  }
}

static bool take_scratch(run *r, xpu_context *cx) {
  if (!r->entry->scratch_bytes || (cx->scratch = aligned_alloc(64, (size_t)r->entry->scratch_bytes)))
    return true;
  r->out_of_memory = true;
  return false;
}

/* A copy pays only if a share has enough work to make up for clearing and merging it. Without memory for the
 * copies, threads update the arrays themselves. Returns their size. */
static size_t take_copies(run *r, xpu_device *device) {
  const xpu_program *program = r->launch->program;
  int64_t slots = r->entry->private_slots ? r->entry->private_slots(r->launch->block) : 0;
  bool may_be_long = program->uneven || program->cost > slots;
  if (!slots || slots > MOST_PRIVATE_SLOTS / r->shares ||
      !(slots / 2 <= r->iterations / r->shares || (may_be_long && slots <= FEW_PRIVATE_SLOTS)))
    return 0;
  r->copy_stride = divide_up(slots + 1, 16) * 16;
  r->merges = r->copy_stride * r->shares <= MERGED_ALONE ? 1 : r->shares;
  size_t bytes = (size_t)(r->copy_stride * r->shares) * sizeof(xpu_slot);
  xpu_error ignored;
  r->copies = xpu_cpu_allocate(device, bytes, &ignored);
  return bytes;
}

static xpu_slot *copy_of(const run *r, int share) { return r->copies + share * r->copy_stride + 1; }

/* Merges one part of all the copies, so it needs no atomic operation. */
static void merge_copies(void *context, int part) {
  run *r = context;
  xpu_context cx = r->context;
  for (int owner = 0; owner < r->shares && !cx.fault.site; owner++) {
    cx.copies = copy_of(r, owner);
    r->entry->merge_private(&cx, cx.block, part, r->merges);
  }
  record_fault(r, &cx);
}

static void run_share(void *context, int share) {
  run *r = context;
  xpu_context cx = r->context;
  if (r->copies) {
    cx.copies = copy_of(r, share);
    cx.copies[-1].i = 0;
    r->entry->clear_private(&cx);
  }
  if (take_scratch(r, &cx)) (r->entry->store_stretch ? scan_chunks : take_chunks)(r, &cx, share);
  record_fault(r, &cx);
  free(cx.scratch);
}

static void run_shares(run *r, void (*task)(void *context, int share), int shares) {
  xpu_job job = {task, r, r->launch->block, offsetof(run, launch), (unsigned)r->launch->block_size};
  xpu_run_shares(&job, shares);
}

static bool is_sound(const run *r) { return !r->launch->fault.site && !r->out_of_memory; }

static void finish_reduction(run *r) {
  xpu_context cx = r->context;
  if (!is_sound(r) || is_interrupted(&cx) || !take_scratch(r, &cx)) return;
  int slots = r->accumulators;
  for (int64_t distance = 1; distance < r->chunks && !r->entry->store_stretch; distance *= 2)
    for (int64_t chunk = 0; chunk + distance < r->chunks && !cx.fault.site; chunk += 2 * distance)
      r->entry->combine_slots(&cx, r->partials + chunk * slots, r->partials + (chunk + distance) * slots);
  if (!cx.fault.site) r->entry->finish_slots(&cx, r->partials, r->launch->results);
  record_fault(r, &cx);
  free(cx.scratch);
}

static int64_t least_of(int64_t a, int64_t b) { return a < b ? a : b; }

/* A power of two, which most numbers of threads divide, unless the vectors are too few. */
static int64_t count_chunks(const run *r, int64_t vectors, int64_t work) {
  const xpu_program *program = r->launch->program;
  if (r->entry->store_stretch) {
    int64_t size = least_of(4 * (int64_t)CHUNK_WORK / program->cost, XPU_LONGEST_SCAN) / r->entry->width;
    return divide_up(vectors, size ? size : 1);
  }
  int64_t worth = work / CHUNK_WORK;
  if (program->uneven && worth < FEWEST_UNEVEN_CHUNKS) worth = FEWEST_UNEVEN_CHUNKS;
  return least_of(INT64_C(1) << (63 - __builtin_clzll((uint64_t)least_of(worth, MOST_CHUNKS) | 1)), vectors);
}

/* Returns whether the launch may be long. */
static bool divide_work(run *r) {
  const xpu_program *program = r->launch->program;
  int64_t width = r->entry->width, work;
  bool uneven = program->uneven && !r->launch->cost;
  if (__builtin_mul_overflow(r->iterations, r->launch->cost ? r->launch->cost : program->cost, &work))
    work = INT64_MAX;
  /* A loop of unknown length may be far longer than was guessed, so each vector of it may get a thread. */
  bool may_be_long = uneven || work >= WATCHED_WORK;
  int64_t worth = uneven ? INT64_MAX : work / THREAD_WORK;
  r->chunks = r->shares = 1;
  if (r->iterations <= width || (worth < 2 && !(r->entry->store_stretch && r->iterations > XPU_LONGEST_SCAN)))
    return may_be_long;

  int64_t vectors = divide_up(r->iterations, width), chunks = count_chunks(r, vectors, work);
  if (worth > 1) r->shares = (int)least_of(least_of(worth, vectors), xpu_max_threads());
  if (r->accumulators)
    r->shares = (int)least_of(r->shares, chunks);
  else if (!may_be_long || chunks < r->shares)
    chunks = r->shares;
  r->chunks = chunks;
  r->vectors = vectors / chunks;
  r->spare = vectors % chunks;
  return may_be_long;
}

static void run_all(run *r, bool may_be_long) {
  cursor cursors[may_be_long ? r->shares : 1];
  if (may_be_long && r->shares > 1) r->cursors = memset(cursors, 0, sizeof cursors);
  run_shares(r, run_share, r->shares);
  r->cursors = NULL;
  if (r->copies && is_sound(r)) run_shares(r, merge_copies, r->merges);
  if (r->entry->finish_slots) finish_reduction(r);
}

bool xpu_cpu_launch(xpu_device *device, xpu_module *module, xpu_launch *launch, xpu_error *error) {
  if (module->entry->shared_bytes > MOST_SHARED_BYTES)
    return xpu_fail(error, "a team needs %lld bytes of shared memory, but the limit on the CPU is %d",
                    module->entry->shared_bytes, MOST_SHARED_BYTES);
  static const unsigned no_signals;
  run r = {.entry = module->entry,
           .context = {.block = launch->block,
                       .signals = &no_signals,
                       .streaming = launch->iterations >= module->entry->streams_from,
                       .print = record_print,
                       .launch = &r},
           .iterations = launch->iterations,
           .horizon = INT64_MAX,
           .accumulators = launch->program->accumulators,
           .launch = launch,
           .report_lock = PTHREAD_MUTEX_INITIALIZER};
  bool may_be_long = divide_work(&r);

  _Alignas(64) xpu_slot on_stack[STACK_SLOTS];
  size_t records = r.entry->store_stretch ? 1 + 2 * (size_t)r.shares : (size_t)r.chunks;
  size_t slots = records * (size_t)r.accumulators;
  r.partials = slots <= STACK_SLOTS ? on_stack : malloc(slots * sizeof(xpu_slot));
  if (!r.partials) return xpu_fail_memory(error, "out of memory for the partial results of a reduction");

  size_t copy_bytes = take_copies(&r, device);
  xpu_watch watch = {0};
  if (may_be_long) {
    watch = xpu_watch_start();
    r.context.signals = xpu_watch_counter();
    r.context.signals_before = watch.signals_before;
  }
  run_all(&r, may_be_long);
  if (r.copies) xpu_cpu_release(device, r.copies, copy_bytes);
  if (r.partials != on_stack) free(r.partials);

  if (may_be_long && xpu_watch_end(watch)) return xpu_fail(error, "interrupted");
  return !r.out_of_memory || xpu_fail_memory(error, "out of memory for the kernel's local and shared arrays");
}
