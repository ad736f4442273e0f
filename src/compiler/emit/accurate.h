/* See accurate.c. */
#ifndef XPU_COMPILER_EMIT_ACCURATE_H
#define XPU_COMPILER_EMIT_ACCURATE_H

#include "compiler/emit/frame.h"

/* Whether this MATH is a call of xpu_accurate_<name>, which takes and returns doubles. */
bool emit_is_accurate(const ir_kernel *kernel, const xpu_target *target, const ir_inst *math);
/* Writes those that the kernel calls. */
void emit_define_accurate(const emit_frame *frame);

#endif
