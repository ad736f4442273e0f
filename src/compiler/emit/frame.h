/* What a frame is given and what it supplies. A frame turns the code of one iteration into a whole kernel
 * for one kind of device. The source is written in this order:
 *
 * 1. Definitions. The frame's `start`, if it has one. The dialect's XPU_INLINE, XPU_FUNCTION, XPU_RESTRICT,
 *    XPU_LIBM and xpu_bool, and its address spaces, which may be empty: XPU_IN_BLOCK, XPU_GLOBAL, XPU_SHARED.
 *    Then XPU_SYMBOL, XPU_CAN_FAULT, XPU_PRINTS, XPU_RESULTS, XPU_TEAMS, XPU_SHARED_BYTES and XPU_PRIVATES,
 *    which counts the accumulated arrays that may have a private copy; and the preludes abi.h and scalar.h.
 *
 * 2. The frame's `before`, which defines
 *      xpu_context                any type; every function gets `xpu_context *cx` and `const char *block`
 *      xpu_report(cx, iteration, site, a, b, c)       records a fault; a, b and c are xpu_slots
 *      xpu_print(cx, iteration, site, count, slots)   needed only if XPU_PRINTS
 *      xpu_stopped(cx)            asked in loops that may be long; true ends the iteration
 *      XPU_INNERMOST_LOOP, XPU_ARITHMETIC_LOOP        in CUDA, `for (;;)` with that question
 *      XPU_IN_ROUNDS, XPU_COUNTED_ROUND(later)        its outer part, and an inner one of known length
 *      XPU_LOAD_CONSTANT(T, address)                  reads memory that the launch does not write
 *      xpu_atomic(update, T, address, value)          `update` is add, min, max, band, bor, bxor or exchange
 *      xpu_atomic_cas(T, address, expected, value)
 *    An address is a `char *` and T is the element's C type. Values are 64-bit integers or floats of either
 *    size; both atomics yield the old T and leave (T)xpu_update_<update>(old, value). If XPU_PRIVATES:
 *      xpu_private(cx)            xpu_slots for the private copies, or null
 *      xpu_copied_below(cx)       an array that spans so many bytes or more has none, and is updated itself
 *      xpu_in_place(cx)           the other arrays serve as their own copies
 *      xpu_private_update(update, T, address, value)  T is xpu_int or double; yields nothing
 *
 *    Where pointers have address spaces there are no private copies, the T of a load includes its space, and
 *    a team's own arrays are updated by xpu_shared_atomic and xpu_shared_atomic_cas. The address in the
 *    descriptor at offset N is then counted from cx->buffer_N.
 *
 *    If XPU_TEAMS, `before` defines these too. Every thread of a team runs the team's own code, alike.
 *      xpu_shared(cx)             a `char *` to the team's XPU_SHARED_BYTES, aligned to 64 bytes
 *      XPU_ONCE(statement)        one thread runs it, after all have read what they read before it and
 *                                 before any reads what it wrote
 *      XPU_ONCE_INTO(variable, statement)             the same; all get the bytes that it left in `variable`
 *      xpu_team_stopped(cx)       xpu_stopped, with one answer for the whole team
 *    If XPU_PRIVATES, private.h follows with xpu_private_slots, xpu_clear_private and xpu_merge_private.
 *
 * 3. Each loop that a team runs, and then the launch's own. For each these are defined anew:
 *      XPU_LOOP                   0 for the launch's own, else from 1
 *      XPU_RANK, XPU_UNIT_STEPS   bit k is set when axis k has a step of 1
 *      XPU_REDUCES, XPU_ORDERED, XPU_SCANS, XPU_EXCLUSIVE     a scan counts as a reduction too
 *      XPU_ACCUMULATORS, XPU_EACH_ACCUMULATOR(X)              X(number, type suffix, identity)
 *    and so are partial.h's xpu_partial, xpu_identity, xpu_pack and xpu_unpack, and the loop's functions,
 *    which are false after a fault:
 *      xpu_body(cx, block, iteration, const xpu_int *index, xpu_partial *out XPU_INPUTS)
 *      xpu_combine(cx, block, xpu_partial *out, const xpu_partial *next)   if XPU_REDUCES; out = out, next
 *      xpu_finish(cx, block, const xpu_partial *total, xpu_slot *out)      if the launch's own reduces
 *      xpu_store(cx, block, iteration, index, const xpu_partial *total XPU_INPUTS)   if XPU_SCANS
 *    These names are macros for XPU_OF_LOOP(name), which a frame may use for its own functions too. Write
 *    XPU_READ_INPUTS once, as a statement that sees `cx`, `block` and, in a team's loop, `captured`.
 *
 *    After a team's loop comes the text that `before` left in the frame's `team_loop`. It defines
 *      xpu_team_loop(cx, block, const xpu_axis *axes, const xpu_slot *captured, xpu_slot *total)
 *    which the whole team calls. It waits for the team before and after the loop, and gives every thread the
 *    total and the same answer. The `iteration` of a fault or print in it is the loop's own: the frame knows
 *    which team it is.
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
  xpu_text *out, *notes, *team_loop;
} emit_frame;

/* The frame of the GPU dialects (gpu.c). */
void emit_gpu_before(const emit_frame *frame);
void emit_gpu_after(const emit_frame *frame);
/* Those of its preludes that are OpenCL C as well. */
extern const char emit_gpu_abi[], emit_gpu_support[], emit_gpu_barriers[], emit_gpu_indices[];

/* The frame of OpenCL C (opencl.c). */
void emit_opencl_start(const emit_frame *frame);
void emit_opencl_before(const emit_frame *frame);
void emit_opencl_after(const emit_frame *frame);

#endif
