/* What holds for one launch: which checks cannot fail, and whether iterations conflict. */
#ifndef XPU_COMPILER_PROVE_H
#define XPU_COMPILER_PROVE_H

#include "compiler/ir.h"

typedef struct xpu_prover xpu_prover;

/* One way to generate a kernel's code. A prover hands out few, and each stays valid. */
typedef struct xpu_verdict xpu_verdict;

/* Studies a simplified kernel, which must not change afterwards. It lives in the kernel's arena. */
xpu_prover *xpu_prover_new(ir_kernel *kernel);

/* Judges a launch by its argument block, whose range is not empty. Returns NULL, with a located error that
 * names both accesses and the ways out, if iterations may conflict. Runs at every launch, so it takes a few
 * nanoseconds, and allocates nothing, when it agrees with a recent launch in all that matters. */
const xpu_verdict *xpu_prove(xpu_prover *prover, const char *block, xpu_error *error);
/* The same for a caller that has the range and the arrays in hand: no check depends on their shapes but those
 * of indices, which all pass, and what is written is new and owned. So a new shape needs no new proof. */
const xpu_verdict *xpu_prove_any_shape(xpu_prover *prover, const char *block, xpu_error *error);

/* Of the last proof that served: whether it consulted the word at this offset, which is no part of a shape;
 * and whether it holds wherever the arrays now lie, in a block that agrees with it otherwise. */
bool xpu_prover_heeds(const xpu_prover *prover, int64_t offset);
bool xpu_prove_moved(const xpu_prover *prover, const char *block);

/* Changes a clone of the prover's kernel to suit a verdict: drops proven checks, turns conflicting updates
 * into ACCUMULATEs, and marks arrays. Adds a line to `notes` for each decision that a user may care about. */
void xpu_apply_verdict(const xpu_verdict *verdict, ir_kernel *clone, xpu_text *notes);

#endif
