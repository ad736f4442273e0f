/* The frame of a GPU kernel. The code is in the preludes; this chooses how it is set up for one kernel. */
#include "compiler/emit/frame.h"
#include "prelude/gpu_abi.h"

static const char abi[] = {
#include "prelude/gpu_abi.h.inc"
};
static const char vendor[] = {
#include "prelude/gpu_vendor.h.inc"
};
static const char support[] = {
#include "prelude/gpu_support.h.inc"
};
static const char atomics[] = {
#include "prelude/gpu_atomic.h.inc"
};
static const char entry[] = {
#include "prelude/gpu_entry.h.inc"
};

/* A cheap iteration waits for memory, so a thread takes several and has all their loads in flight at once.
 * For a dear one that would only cost registers and compile time. */
enum { CHEAP_COST = 64, CHEAP_PER_THREAD = 4 };

void emit_gpu_before(const emit_frame *frame) {
  xpu_program *program = frame->program;
  bool cheap = program->cost <= CHEAP_COST && !program->uneven && !program->prints;
  program->per_thread = cheap ? CHEAP_PER_THREAD : 1;
  int64_t words = program->by_value ? (frame->kernel->block_size + 7) / 8 : 0;
  xpu_text_printf(frame->out,
                  "#define XPU_WARP %d\n#define XPU_PER_THREAD %d\n#define XPU_BLOCK_WORDS "
                  "%lld\n%s%s%s%sXPU_BEGIN_UNMARKED\n",
                  frame->target->warp_size, program->per_thread, (long long)words, abi, vendor, support,
                  atomics);
  xpu_text_printf(frame->notes, "runs in blocks of %d GPU threads, each taking %d iteration%s at a time\n",
                  XPU_GPU_THREADS, program->per_thread, cheap ? "s" : "");
  xpu_text_printf(frame->notes, "its arguments go %s\n",
                  program->by_value ? "by value" : "through a device buffer");
}

void emit_gpu_after(const emit_frame *frame) {
  xpu_text_printf(frame->out, "XPU_END_UNMARKED\n%sXPU_BEGIN_UNMARKED\n", entry);
}
