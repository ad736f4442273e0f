/* From IR to the source of a whole kernel, preludes included, in the target's dialect. */
#ifndef XPU_COMPILER_EMIT_H
#define XPU_COMPILER_EMIT_H

#include "compiler/ir.h"

/* May change the kernel. The program lives in the kernel's arena. Adds lines to `notes` that say how the
 * loop runs: in how many lanes, or why in none. Given a `model`, it takes the same lanes if it can. */
xpu_program xpu_emit(ir_kernel *kernel, const xpu_target *target, const xpu_program *model, xpu_text *notes);

#endif
