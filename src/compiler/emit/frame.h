/* What a frame is given and what it supplies. A frame turns the code of one iteration into a whole kernel
 * for one kind of device. The source is written in this order:
 *
 * 1. Definitions. The dialect's XPU_INLINE, XPU_FUNCTION, XPU_RESTRICT, XPU_LIBM and xpu_bool, then
 *      XPU_SYMBOL, XPU_RANK, XPU_CAN_FAULT, XPU_PRINTS, XPU_ORDERED
 *      XPU_UNIT_STEPS             bit k is set when axis k has a step of 1
 *      XPU_REDUCES, XPU_ACCUMULATORS, XPU_RESULTS
 *      XPU_EACH_ACCUMULATOR(X)    X(number, type suffix, identity)
 *      XPU_PRIVATES               how many accumulated arrays may have a private copy
 *    and the preludes abi.h and scalar.h, which has xpu_partial, xpu_identity, xpu_pack and xpu_unpack.
 *
 * 2. The frame's `before`, which defines
 *      xpu_context                any type; every function gets `xpu_context *cx` and `const char *block`
 *      xpu_report(cx, iteration, site, a, b, c)       records a fault; a, b and c are xpu_slots
 *      xpu_print(cx, iteration, site, count, slots)   needed only if XPU_PRINTS
 *      xpu_stopped(cx)            asked in loops that may be long; true ends the iteration
 *      XPU_LOAD_CONSTANT(T, address)                  reads memory that the launch does not write
 *      xpu_atomic(update, T, address, value)          `update` is add, min, max, band, bor, bxor or exchange
 *      xpu_atomic_cas(T, address, expected, value)
 *    An address is a `char *` and T is the element's C type. Values are 64-bit integers or floats of either
 *    size; both atomics yield the old T and leave (T)xpu_update_<update>(old, value). If XPU_PRIVATES:
 *      xpu_private(cx)            xpu_slots for the private copies, or null to update the arrays themselves
 *      xpu_private_update(update, T, address, value)  T is xpu_int or double; yields nothing
 *
 * 3. The kernel's functions. Those of type xpu_bool are false after a fault, and `out` is then unspecified.
 *      xpu_body(cx, block, iteration, const xpu_int *index, xpu_partial *out XPU_INPUTS)
 *      xpu_combine(cx, block, xpu_partial *out, const xpu_partial *next)   if XPU_REDUCES; out = out, next
 *      xpu_finish(cx, block, const xpu_partial *total, xpu_slot *out)      if XPU_REDUCES
 *    Write XPU_READ_INPUTS once, as a statement that sees `cx` and `block`, before the loop that calls
 *    xpu_body. If XPU_PRIVATES, private.h has xpu_private_slots, xpu_clear_private and xpu_merge_private.
 *
 * 4. The frame's `after`: the entry point.
 *
 * 5. The user's C functions, last so that their macros and names reach nothing else. */
#ifndef XPU_COMPILER_EMIT_FRAME_H
#define XPU_COMPILER_EMIT_FRAME_H

#include "compiler/ir.h"

typedef struct emit_frame {
  const ir_kernel *kernel;
  const xpu_target *target;
  xpu_program *program; /* complete but for its source */
  xpu_text *out, *notes;
} emit_frame;

/* The frame of the GPU dialects (gpu.c). */
void emit_gpu_before(const emit_frame *frame);
void emit_gpu_after(const emit_frame *frame);

#endif
