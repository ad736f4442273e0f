/* The frame of a GPU kernel. The code is in the preludes; this picks those that a kernel needs, and the shape
 * of its blocks. */
#include "compiler/emit/frame.h"

const char emit_gpu_abi[] = {
#include "prelude/gpu_abi.h.inc"
};
const char emit_gpu_barriers[] = {
#include "prelude/gpu_barriers.h.inc"
};
const char emit_gpu_indices[] = {
#include "prelude/gpu_indices.h.inc"
};
static const char vendor_text[] = {
#include "prelude/gpu_vendor.h.inc"
};
const char emit_gpu_support[] = {
#include "prelude/gpu_support.h.inc"
};
static const char atomic_text[] = {
#include "prelude/gpu_atomic.h.inc"
};
static const char collective_text[] = {
#include "prelude/gpu_collective.h.inc"
};
static const char team_text[] = {
#include "prelude/gpu_team.h.inc"
};
static const char monoid_text[] = {
#include "prelude/gpu_monoid.h.inc"
};
static const char team_loop_text[] = {
#include "prelude/gpu_team_loop.h.inc"
};
static const char range_text[] = {
#include "prelude/gpu_range.h.inc"
};
static const char reduce_text[] = {
#include "prelude/gpu_reduce.h.inc"
};
static const char scan_text[] = {
#include "prelude/gpu_scan.h.inc"
};
static const char entry_text[] = {
#include "prelude/gpu_entry.h.inc"
};

enum { USUAL_THREADS = 256, MOST_THREADS = 1024, CHEAP_COST = 64, SLOW_COST = 1024 };

/* Whether an iteration mostly waits for memory. */
static bool is_cheap(const emit_frame *frame) {
  const xpu_program *program = frame->program;
  return !frame->kernel->teams && program->cost <= CHEAP_COST && !program->uneven && !program->prints;
}

static bool has_private_copies(const ir_kernel *kernel) {
  for (int k = 0; k < kernel->arrays.count && !kernel->teams; k++)
    if (kernel->arrays.at[k].privatised) return true;
  return false;
}

static bool is_cheap_tally(const emit_frame *frame) {
  return is_cheap(frame) && has_private_copies(frame->kernel) && !frame->kernel->loop.combine;
}

/* Private copies take so much shared memory that only larger blocks fill a multiprocessor. */
static int threads_of(const emit_frame *frame) {
  int asked = frame->kernel->team_threads, warp = frame->target->warp_size;
  if (asked == 0) return is_cheap_tally(frame) ? 2 * USUAL_THREADS : USUAL_THREADS;
  return asked < MOST_THREADS ? (asked + warp - 1) / warp * warp : MOST_THREADS;
}

/* A thread takes several cheap iterations, to have all their loads in flight at once. For dear ones that
 * would only cost registers and compile time, and so it would where checks stand between the loads. Keeping
 * the order of partial results is dear enough to share in any case. */
static int iterations_per_thread(const emit_frame *frame) {
  const xpu_program *program = frame->program;
  if (!is_cheap(frame) || (program->can_fault && !program->scans && !program->ordered)) return 1;
  return program->scans && program->accumulators == 1 ? 8 : 4;
}

/* Blocks that only run iterations are best many and short: the hardware evens out the load, and memory is
 * visited in order. Fewer keep down what each must merge at its end. Those of a scan draw tiles until none is
 * left. */
static int blocks_per_unit(const ir_kernel *kernel) {
  return kernel->loop.store ? 8 : has_private_copies(kernel) ? 12 : kernel->loop.combine ? 32 : 1024;
}

/* The blocks that must fit a multiprocessor at once, or 0 to leave that to ptxas. Unless it is told that one
 * is enough, it saves registers by making the loads of a thread's iterations wait for each other, and by
 * spilling in a long iteration. Clearing and merging private copies would take more registers than a cheap
 * iteration can afford. */
static int least_resident(const emit_frame *frame) {
  const xpu_program *program = frame->program;
  return is_cheap_tally(frame) ? 3 : program->per_thread > 1 || program->teams || program->cost > SLOW_COST;
}

/* Whether the launch may choose smaller blocks. Elsewhere their size is worth more as a constant. */
static bool is_elastic(const emit_frame *frame) {
  const ir_kernel *kernel = frame->kernel;
  if (kernel->teams) return !kernel->team_threads && !kernel->shared_bytes;
  return !is_cheap(frame) && !kernel->loop.store && !kernel->loop.ordered && !has_private_copies(kernel);
}

static void describe(const emit_frame *frame) {
  const xpu_program *program = frame->program;
  const char *limit = program->elastic ? "up to " : "";
  if (program->teams)
    xpu_text_printf(frame->notes, "each team is a block of %s%d GPU threads\n", limit, program->threads);
  else
    xpu_text_printf(frame->notes,
                    "runs in blocks of %s%d GPU threads, each taking %d iteration%s at a time\n", limit,
                    program->threads, program->per_thread, program->per_thread > 1 ? "s" : "");
  xpu_text_printf(frame->notes, "its arguments go %s\n",
                  program->by_value ? "by value" : "through a device buffer");
}

void emit_gpu_before(const emit_frame *frame) {
  const ir_kernel *kernel = frame->kernel;
  xpu_program *program = frame->program;
  program->scans = kernel->loop.store != NULL;
  program->teams = kernel->teams;
  program->shared_bytes = (size_t)kernel->shared_bytes;
  program->warp_size = frame->target->warp_size;
  program->threads = threads_of(frame);
  program->per_thread = iterations_per_thread(frame);
  program->blocks_per_unit = blocks_per_unit(kernel);
  program->elastic = is_elastic(frame);
  describe(frame);

  long long words = program->by_value ? (kernel->block_size + 7) / 8 : 0;
  xpu_text_printf(frame->out,
                  "#define XPU_WARP %d\n#define XPU_THREADS %d\n#define XPU_PER_THREAD %d\n"
                  "#define XPU_BLOCK_WORDS %lld\n#define XPU_TILES_PER_POLL %d\n#define XPU_RESIDENT %d\n"
                  "#define XPU_OWN_THREADS %s\n",
                  frame->target->warp_size, program->threads, program->per_thread, words,
                  program->cost > SLOW_COST ? 1 : 16, least_resident(frame),
                  program->elastic ? "blockDim.x" : "XPU_THREADS");
  xpu_text_printf(frame->out, "%s%s%s%s%s%s%sXPU_BEGIN_UNMARKED\n", emit_gpu_abi, vendor_text,
                  emit_gpu_support, atomic_text, kernel->teams || kernel->loop.combine ? collective_text : "",
                  kernel->teams ? emit_gpu_barriers : "", kernel->teams ? team_text : "");
  xpu_text_printf(frame->team_loop, "XPU_END_UNMARKED\n%s%s%sXPU_BEGIN_UNMARKED\n", monoid_text,
                  emit_gpu_indices, team_loop_text);
}

void emit_gpu_after(const emit_frame *frame) {
  const ir_loop *loop = &frame->kernel->loop;
  xpu_text_printf(frame->out, "XPU_END_UNMARKED\n%s%s%s%sXPU_BEGIN_UNMARKED\n",
                  loop->combine ? monoid_text : "", range_text,
                  loop->store     ? scan_text
                  : loop->combine ? reduce_text
                                  : "",
                  entry_text);
}
