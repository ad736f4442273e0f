/* The decisions that shape a kernel's code, and how a launch arrives at them. */
#ifndef XPU_COMPILER_PROVE_VERDICT_H
#define XPU_COMPILER_PROVE_VERDICT_H

#include "compiler/prove.h"
#include "compiler/prove/launch.h"

struct xpu_verdict {
  const prove_study *study;
  const bool *dropped;                            /* for each check */
  const bool *accumulated;                        /* for each update */
  const bool *exclusive, *privatised, *scattered; /* for each array */
};

/* The verdicts handed out for one kernel. */
typedef struct prove_court {
  XPU_LIST(const xpu_verdict *) verdicts;
  const bool *fallback; /* the checks to drop once those of the first verdict could not all be proved */
} prove_court;

/* An earlier verdict if one suits the launch, else a new one in the kernel's arena; NULL for a race. */
const xpu_verdict *prove_judge(prove_court *court, prove_launch *launch, xpu_error *error);
/* Whether every launch of a series would get the court's first verdict. That a later one suits the series
 * would not show that its launches get it, since they take the earliest that suits them. */
bool prove_upholds_first(const prove_court *court, prove_launch *launch);

#endif
