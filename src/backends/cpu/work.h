/* How much work a launch is, in the units of xpu_program.cost. Even the shortest launch asks this. */
#ifndef XPU_BACKENDS_CPU_WORK_H
#define XPU_BACKENDS_CPU_WORK_H

#include "backends/backend.h"
#include "prelude/cpu_abi.h"

enum {
  CPU_THREAD_WORK = 16384,    /* outweighs the cost of handing a share to a thread */
  CPU_WATCHED_WORK = 1 << 21, /* outweighs the system calls that watch for Ctrl-C */
  CPU_RESIDENT_ITERATIONS =
      1024 /* whose data take longer to fetch from another core than a share to hand over */
};

typedef struct cpu_work {
  int64_t amount;
  bool uneven, may_be_long, is_one_chunk;
} cpu_work;

/* The cost of an iteration, if the launch shows that its loops are all short; else 0. */
static inline int64_t cpu_cost_if_short(const xpu_launch *launch) {
  double cost = xpu_bounded_cost(launch->program, launch->block);
  return cost && cost * (double)launch->iterations < CPU_WATCHED_WORK ? (int64_t)cost + 1 : 0;
}

static XPU_HOT cpu_work cpu_weigh(const xpu_cpu_entry *entry, const xpu_launch *launch) {
  const xpu_program *program = launch->program;
  int64_t cost = launch->cost, work;
  if (!cost && program->uneven) cost = cpu_cost_if_short(launch);
  bool uneven = program->uneven && !cost;
  if (__builtin_mul_overflow(launch->iterations, cost ? cost : program->cost, &work)) work = INT64_MAX;
  if (program->packing) work /= program->packing;
  /* A loop of unknown length may be far longer than was guessed, so each vector of it may get a thread. */
  return (cpu_work){.amount = work,
                    .uneven = uneven,
                    .may_be_long = uneven || work >= CPU_WATCHED_WORK,
                    .is_one_chunk = launch->iterations <= entry->width ||
                                    (!uneven && work < CPU_THREAD_WORK &&
                                     launch->iterations < 2 * (int64_t)CPU_RESIDENT_ITERATIONS)};
}

#endif
