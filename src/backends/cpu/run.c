/* Runs a loaded kernel on the calling thread or on OpenMP's.
 *
 * The iterations are cut into chunks by their count and the kernel alone. A reduction keeps one partial
 * result for each chunk and combines them in a fixed tree, so its bits do not depend on the threads. A scan
 * passes its total from each chunk to the next instead. After a fault only chunks before it still start, and
 * the lowest fault wins. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/parts.h"
#include "base/interrupt.h"
#include "base/threads.h"
#include "prelude/cpu_abi.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Work is counted in the units of xpu_program.cost. */
enum {
  WORK_PER_NANOSECOND = 5,
  CHUNK_WORK = 8192,      /* outweighs the cost of starting a chunk */
  THREAD_WORK = 12288,    /* outweighs the cost of waking a thread */
  WATCHED_WORK = 1 << 21, /* outweighs the system calls that watch for Ctrl-C */
  MOST_CHUNKS = 1024,
  STACK_SLOTS = 256,
  MOST_SHARED_BYTES = 64 << 20, /* of one team */
  MOST_PRIVATE_SLOTS = 1 << 26, /* of all threads */
  FEW_PRIVATE_SLOTS = 1 << 15,
  SPINS_BEFORE_YIELD = 2000,
  MOST_PRINTED = 1 << 16
};

typedef struct run {
  xpu_launch *launch;
  const xpu_cpu_entry *entry;
  int64_t chunk_size, chunks;
  xpu_slot *partials;      /* for each chunk; in a scan, the total so far and then two for each thread */
  _Atomic int64_t horizon; /* the lowest iteration that has faulted */
  xpu_slot *copies;        /* of accumulated arrays, `copy_stride` slots for each thread; or NULL */
  int64_t copy_stride;
  size_t printed_capacity;
  int threads;
  atomic_bool out_of_memory;
  xpu_context context; /* what each thread starts from; it also keeps the busy counters off the rest's line */
  _Atomic int64_t next_chunk;
  _Atomic int64_t chunks_added; /* to the total of a scan */
} run;

/* Guards the fault and the printed records of every launch; it is taken rarely and briefly. */
static pthread_mutex_t report_lock = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void) {
  omp_pause_resource_all(omp_pause_soft);
  pthread_mutex_lock(&report_lock);
}

static void after_fork(void) { pthread_mutex_unlock(&report_lock); }

static void watch_forks(void) { pthread_atfork(before_fork, after_fork, after_fork); }

void xpu_cpu_prepare_threads(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
}

static void record_print(xpu_context *cx, xpu_int iteration, xpu_int site, int count,
                         const xpu_slot *values) {
  run *r = cx->launch;
  xpu_launch *launch = r->launch;
  pthread_mutex_lock(&report_lock);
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
  pthread_mutex_unlock(&report_lock);
}

static void record_fault(run *r, const xpu_context *cx) {
  if (!cx->fault.site) return;
  pthread_mutex_lock(&report_lock);
  if (cx->fault.iteration < r->horizon) {
    r->horizon = cx->fault.iteration;
    r->launch->fault = cx->fault;
  }
  pthread_mutex_unlock(&report_lock);
}

static int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

static bool is_interrupted(const xpu_context *cx) {
  return __atomic_load_n(cx->signals, __ATOMIC_RELAXED) != cx->signals_before;
}

static int64_t chunk_end(const run *r, int64_t chunk) {
  return chunk == r->chunks - 1 ? r->launch->iterations : (chunk + 1) * r->chunk_size;
}

static bool is_wanted(const run *r, const xpu_context *cx, int64_t chunk) {
  return !cx->fault.site && chunk * r->chunk_size <= r->horizon && !is_interrupted(cx);
}

/* Runs the chunks from `first` up to `end`, and says whether later ones are still wanted. */
static bool run_chunks(run *r, xpu_context *cx, int64_t first, int64_t end) {
  for (int64_t chunk = first; chunk < end; chunk++) {
    if (!is_wanted(r, cx, chunk)) return false;
    r->entry->run_stretch(cx, chunk * r->chunk_size, chunk_end(r, chunk),
                          r->partials + chunk * r->launch->program->accumulators);
  }
  return !cx->fault.site;
}

/* A chunk's prefixes stay in the cache while it waits for the total before it, so memory is passed over once.
 */
static void scan_chunks(run *r, xpu_context *cx, int thread) {
  const xpu_cpu_entry *entry = r->entry;
  size_t slots = (size_t)r->launch->program->accumulators;
  xpu_slot *total = r->partials, *own = total + (1 + 2 * (size_t)thread) * slots, *before = own + slots;
  for (int64_t chunk; (chunk = r->next_chunk++) < r->chunks && is_wanted(r, cx, chunk);) {
    int64_t begin = chunk * r->chunk_size, end = chunk_end(r, chunk);
    entry->run_stretch(cx, begin, end, own);
    /* The iterations before a fault are still stored, since a store may have a lower one. */
    bool cut_short = cx->fault.site && cx->fault.iteration > begin;
    if (cut_short) {
      end = cx->fault.iteration;
      record_fault(r, cx);
      cx->fault.site = 0;
    }
    for (int64_t spins = 0; r->chunks_added != chunk && is_wanted(r, cx, chunk); spins++)
      if (spins > SPINS_BEFORE_YIELD) sched_yield();
    if (!is_wanted(r, cx, chunk)) return;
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

static void take_chunks(run *r, xpu_context *cx, int thread, int threads) {
  /* Even shares stay on the thread that first touched their memory. */
  if (threads == 1 || !r->launch->program->uneven) {
    run_chunks(r, cx, r->chunks * thread / threads, r->chunks * (thread + 1) / threads);
    return;
  }
  for (int64_t chunk; (chunk = r->next_chunk++) < r->chunks;)
    if (!run_chunks(r, cx, chunk, chunk + 1)) return;
}

static bool take_scratch(run *r, xpu_context *cx) {
  if (!r->entry->scratch_bytes || (cx->scratch = aligned_alloc(64, (size_t)r->entry->scratch_bytes)))
    return true;
  r->out_of_memory = true;
  return false;
}

/* A copy pays only if a thread has enough work to make up for clearing and merging it. Without memory for the
 * copies, threads update the arrays themselves. Returns their size. */
static size_t take_copies(run *r, xpu_device *device) {
  const xpu_program *program = r->launch->program;
  int64_t slots = r->entry->private_slots ? r->entry->private_slots(r->launch->block) : 0;
  bool may_be_long = program->uneven || program->cost > slots;
  if (!slots || slots > MOST_PRIVATE_SLOTS / r->threads ||
      !(slots / 2 <= r->launch->iterations / r->threads || (may_be_long && slots <= FEW_PRIVATE_SLOTS)))
    return 0;
  r->copy_stride = divide_up(slots + 1, 16) * 16;
  size_t bytes = (size_t)(r->copy_stride * r->threads) * sizeof(xpu_slot);
  xpu_error ignored;
  r->copies = xpu_cpu_allocate(device, bytes, &ignored);
  return bytes;
}

static xpu_slot *copy_of(const run *r, int thread) { return r->copies + thread * r->copy_stride + 1; }

/* Each thread merges one share of all the copies, so none needs an atomic operation. */
static void merge_copies(run *r, xpu_context *cx, int thread, int threads) {
  if (threads > 1) {
#pragma omp barrier
  }
  for (int owner = 0; owner < threads && !r->out_of_memory && r->horizon == INT64_MAX; owner++) {
    cx->copies = copy_of(r, owner);
    r->entry->merge_private(cx, cx->block, thread, threads);
    record_fault(r, cx);
  }
}

static void work(run *r, int thread, int threads) {
  xpu_context cx = r->context;
  if (r->copies) {
    cx.copies = copy_of(r, thread);
    cx.copies[-1].i = 0;
    r->entry->clear_private(&cx);
  }
  if (take_scratch(r, &cx)) {
    if (r->entry->store_stretch)
      scan_chunks(r, &cx, thread);
    else
      take_chunks(r, &cx, thread, threads);
  }
  record_fault(r, &cx);
  if (r->copies) merge_copies(r, &cx, thread, threads);
  free(cx.scratch);
}

static void finish_reduction(run *r) {
  xpu_context cx = r->context;
  if (r->launch->fault.site || r->out_of_memory || is_interrupted(&cx) || !take_scratch(r, &cx)) return;
  int slots = r->launch->program->accumulators;
  for (int64_t distance = 1; distance < r->chunks && !r->entry->store_stretch; distance *= 2)
    for (int64_t chunk = 0; chunk + distance < r->chunks && !cx.fault.site; chunk += 2 * distance)
      r->entry->combine_slots(&cx, r->partials + chunk * slots, r->partials + (chunk + distance) * slots);
  if (!cx.fault.site) r->entry->finish_slots(&cx, r->partials, r->launch->results);
  record_fault(r, &cx);
  free(cx.scratch);
}

/* Returns the work of the whole launch, or INT64_MAX if there is no telling. */
static int64_t divide_work(run *r) {
  const xpu_program *program = r->launch->program;
  int64_t iterations = r->launch->iterations, width = r->entry->width, total;
  bool scans = r->entry->store_stretch != NULL;
  /* A loop of unknown length may be far longer than was guessed, so each vector of it may get a thread. */
  if (program->uneven || __builtin_mul_overflow(iterations, program->cost, &total)) total = INT64_MAX;
  int64_t most_threads = total / THREAD_WORK;
  r->chunks = r->threads = 1;
  if (iterations <= width || (most_threads < 2 && !(scans && iterations > XPU_LONGEST_SCAN))) return total;

  int64_t size = divide_up(iterations, MOST_CHUNKS),
          least = (scans ? 4 : 1) * (int64_t)CHUNK_WORK / program->cost;
  if (program->uneven && least > iterations / 16) least = iterations / 16;
  if (size < least) size = least;
  if (scans && size > XPU_LONGEST_SCAN) size = XPU_LONGEST_SCAN;
  r->chunk_size = divide_up(size, width) * width;
  r->chunks = divide_up(iterations, r->chunk_size);
  if (most_threads > r->chunks) most_threads = r->chunks;
  if (most_threads > 1) r->threads = most_threads < xpu_max_threads() ? (int)most_threads : xpu_max_threads();
  return total;
}

bool xpu_cpu_launch(xpu_device *device, xpu_module *module, xpu_launch *launch, xpu_error *error) {
  if (module->entry->shared_bytes > MOST_SHARED_BYTES)
    return xpu_fail(error, "a team needs %lld bytes of shared memory, but the limit on the CPU is %d",
                    module->entry->shared_bytes, MOST_SHARED_BYTES);
  static const unsigned no_signals;
  run r = {.launch = launch, .entry = module->entry, .horizon = INT64_MAX};
  r.context = (xpu_context){.block = launch->block,
                            .signals = &no_signals,
                            .streaming = launch->iterations >= module->entry->streams_from,
                            .print = record_print,
                            .launch = &r};
  int64_t total = divide_work(&r), started = 0;
  bool watched = total >= WATCHED_WORK, judged = r.threads > 1 && !watched;
  if (judged && !xpu_cpu_try_threads(&started)) r.threads = 1;

  xpu_slot on_stack[STACK_SLOTS];
  size_t records = r.entry->store_stretch ? 1 + 2 * (size_t)r.threads : (size_t)r.chunks;
  size_t slots = records * (size_t)launch->program->accumulators;
  r.partials = slots <= STACK_SLOTS ? on_stack : malloc(slots * sizeof(xpu_slot));
  if (!r.partials) return xpu_fail_memory(error, "out of memory for the partial results of a reduction");

  size_t copy_bytes = take_copies(&r, device);
  xpu_watch watch = {0};
  if (watched) {
    watch = xpu_watch_start();
    r.context.signals = xpu_watch_counter();
    r.context.signals_before = watch.signals_before;
  }
  if (r.threads == 1) {
    work(&r, 0, 1);
  } else {
    xpu_cpu_prepare_threads();
#pragma omp parallel num_threads(r.threads)
    work(&r, omp_get_thread_num(), omp_get_num_threads());
    if (judged) xpu_cpu_judge_threads(started, total / WORK_PER_NANOSECOND);
  }
  if (r.copies) xpu_cpu_release(device, r.copies, copy_bytes);
  if (r.entry->finish_slots) finish_reduction(&r);
  if (r.partials != on_stack) free(r.partials);

  if (watched && xpu_watch_end(watch)) return xpu_fail(error, "interrupted");
  return !r.out_of_memory || xpu_fail_memory(error, "out of memory for the kernel's local and shared arrays");
}
