/* The frame of an OpenCL C 1.2 kernel. The code is in the preludes, some of them the GPU frame's. This lists
 * the arrays, which each need a parameter, and refuses what the language cannot say. */
#include "compiler/emit/frame.h"
#include "compiler/passes/flow.h"

static const char abi_text[] = {
#include "prelude/opencl_abi.h.inc"
};
static const char vendor_text[] = {
#include "prelude/opencl_vendor.h.inc"
};
static const char support_text[] = {
#include "prelude/opencl_support.h.inc"
};
static const char monoid_text[] = {
#include "prelude/opencl_monoid.h.inc"
};
static const char team_loop_text[] = {
#include "prelude/opencl_team_loop.h.inc"
};
static const char entry_text[] = {
#include "prelude/opencl_entry.h.inc"
};

enum { MOST_THREADS = 256, BUFFER_BYTES = 8 };

static _Noreturn void refuse(const emit_frame *frame, const char *reason) {
  xpu_arena *arena = frame->kernel->arena;
  xpu_fail(arena->error, "OpenCL cannot run '%s': %s", frame->kernel->name, reason);
  longjmp(*arena->escape, 1);
}

static void list_arrays(const emit_frame *frame) {
  const ir_kernel *kernel = frame->kernel;
  xpu_program *program = frame->program;
  int64_t *descriptors = XPU_NEW(kernel->arena, int64_t, kernel->arrays.count);
  xpu_text_printf(frame->out, "#define XPU_EACH_ARRAY(X)");
  for (const ir_array *array = kernel->arrays.at; array < kernel->arrays.at + kernel->arrays.count; array++) {
    if (array->shared) continue;
    descriptors[program->descriptor_count++] = array->offset;
    xpu_text_printf(frame->out, " X(%lld)", (long long)array->offset);
  }
  xpu_text_printf(frame->out, "\n");
  program->descriptors = descriptors;

  size_t limit = frame->target->argument_limit, buffers = (size_t)program->descriptor_count * BUFFER_BYTES;
  if (buffers + BUFFER_BYTES > limit)
    refuse(frame, xpu_arena_format(kernel->arena, "it uses %d arrays, and the limit on this device is %zu",
                                   program->descriptor_count, limit / BUFFER_BYTES - 1));
  program->by_value &= buffers + (size_t)kernel->block_size <= limit;
}

/* At least as many as the results of a call, each of which has a byte or more. */
static size_t result_bytes(const ir_extern *external) {
  size_t bytes = external->returns ? external->returns->size : 0;
  for (int k = 0; k < external->argument_count; k++)
    bytes += (size_t)external->arguments[k].copied * external->arguments[k].type->size;
  return bytes;
}

static void survey(void *context, ir_inst *inst) {
  const emit_frame *frame = context;
  xpu_program *program = frame->program;
  if (inst->op == IR_ADDRESS && frame->kernel->arrays.at[inst->access->array].shared)
    refuse(frame, "it passes a team's shared array to a C function");
  int slots = inst->op == IR_TEAM_LOOP ? inst->loop->identity.count * program->threads
              : inst->op == IR_EXTERN  ? (int)result_bytes(inst->external)
                                       : 0;
  if (slots > program->team_slots) program->team_slots = slots;
}

void emit_opencl_start(const emit_frame *frame) {
  const ir_kernel *kernel = frame->kernel;
  xpu_program *program = frame->program;
  /* A processor gains nothing from barriers, and its driver can get them wrong. */
  int asked = frame->target->warp_size > 1 ? kernel->team_threads : 0;
  program->threads = !asked ? frame->target->warp_size : asked < MOST_THREADS ? asked : MOST_THREADS;
  program->scans = kernel->loop.store != NULL;
  program->teams = kernel->teams;
  program->shared_bytes = (size_t)kernel->shared_bytes;
  program->team_slots = 1;
  IR_EACH_FUNCTION (function, kernel) ir_walk(function->body, survey, (void *)frame);
  list_arrays(frame);
  xpu_text_printf(frame->notes, "runs in work-groups of %d\nits arguments go %s\n", program->threads,
                  program->by_value ? "by value" : "through a device buffer");

  xpu_text_printf(frame->out, "#pragma OPENCL FP_CONTRACT %s\n#define XPU_IN_BLOCK %s\n",
                  program->math == XPU_MATH_EXACT ? "OFF" : "ON",
                  program->by_value ? "__private" : "__global");
  /* Functions are overloaded, and have no other name for singles. */
#define X(name, ...) "#define " #name "f " #name "\n"
  xpu_text_printf(frame->out, "%s", IR_MATH_FUNCTIONS(X) X(fabs, ) X(sqrt, ) X(floor, ) X(ceil, ) X(fmod, ));
#undef X
}

void emit_opencl_before(const emit_frame *frame) {
  const xpu_program *program = frame->program;
  long long words = program->by_value ? (frame->kernel->block_size + 7) / 8 : 0;
  xpu_text_printf(frame->out,
                  "#define XPU_WARP 1\n#define XPU_PER_THREAD 1\n#define XPU_THREADS %d\n"
                  "#define XPU_TEAM_SLOTS %d\n#define XPU_BLOCK_WORDS %lld\n%s%s%s%s%s%s",
                  program->threads, program->team_slots, words, emit_gpu_abi, abi_text, vendor_text,
                  emit_gpu_support, support_text, program->teams ? emit_gpu_barriers : "");
  xpu_text_printf(frame->team_loop, "%s%s%s", monoid_text, emit_gpu_indices, team_loop_text);
}

void emit_opencl_after(const emit_frame *frame) {
  xpu_text_printf(frame->out, "%s%s%s", monoid_text, emit_gpu_indices, entry_text);
}
