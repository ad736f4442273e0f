/* The maths functions that come from prelude/accurate_*.h, because a library's stated error is over 4 ulp.
 * docs/devices.md has the figures. Singles are computed as doubles. */
#include "compiler/emit/accurate.h"
#include "compiler/passes/flow.h"

static const char base_text[] = {
#include "prelude/accurate.h.inc"
};
static const char gamma_text[] = {
#include "prelude/accurate_gamma.h.inc"
};
static const char erf_text[] = {
#include "prelude/accurate_erf.h.inc"
};
static const char opencl_text[] = {
#include "prelude/accurate_opencl.h.inc"
};

/* The prelude that has the function, or NULL if the library's will do. */
static const char *prelude_of(const ir_kernel *kernel, const xpu_target *target, const ir_inst *math) {
  const bool in_opencl = target->dialect == XPU_DIALECT_OPENCL;
  if (kernel->options.math == XPU_MATH_FAST) return NULL;
  switch (math->integer) {
  case IR_MATH_tgamma:
  case IR_MATH_lgamma: return gamma_text;
  case IR_MATH_erfc: return in_opencl || math->type == IR_F64 ? erf_text : NULL;
  case IR_MATH_erf: return in_opencl ? erf_text : NULL;
  case IR_MATH_pow:
  case IR_MATH_tan:
  case IR_MATH_atan:
  case IR_MATH_atan2:
  case IR_MATH_tanh:
  case IR_MATH_atanh: return in_opencl ? opencl_text : NULL;
  default: return NULL;
  }
}

bool emit_is_accurate(const ir_kernel *kernel, const xpu_target *target, const ir_inst *math) {
  return prelude_of(kernel, target, math) != NULL;
}

typedef struct survey {
  const emit_frame *frame;
  XPU_LIST(const char *) written;
} survey;

static void write_once(survey *s, const char *text) {
  for (int k = 0; k < s->written.count; k++)
    if (s->written.at[k] == text) return;
  XPU_PUSH(s->frame->kernel->arena, s->written, text);
  xpu_text_printf(s->frame->out, "%s", text);
}

static void define_if_called(void *context, ir_inst *inst) {
  survey *s = context;
  const char *text = inst->op == IR_MATH ? prelude_of(s->frame->kernel, s->frame->target, inst) : NULL;
  if (!text) return;
  write_once(s, base_text);
  write_once(s, text);
  /* What goes lane by lane on a CPU calls XPU_LIBM. */
  const char *name = ir_math_functions[inst->integer].name;
  if (s->frame->target->dialect == XPU_DIALECT_C)
    xpu_text_printf(s->frame->out, "#define __builtin_%s%s xpu_accurate_%s\n", name,
                    inst->type == IR_F32 ? "f" : "", name);
}

void emit_define_accurate(const emit_frame *frame) {
  survey s = {.frame = frame};
  IR_EACH_FUNCTION (function, frame->kernel) ir_walk(function->body, define_if_called, &s);
}
