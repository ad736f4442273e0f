/* Repeats the simplifying steps until none finds work. Each takes time about linear in the kernel's size. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

/* Kernels settle in a few rounds. The limit only keeps the time linear for those that would not. */
enum { MOST_ROUNDS = 16 };

/* Restructuring judges branches by their size, so dead code goes just before it. */
static bool (*const steps[])(ir_kernel *, xpu_arena *) = {
    ir_rewrite,     ir_sweep,        ir_restructure, ir_merge_phis, ir_thread_jumps,      ir_promote,
    ir_sink_stores, ir_drop_repeats, ir_count_bits,  ir_unroll,     ir_carry_recurrences, ir_join_twins};
/* The last steps would give the proof more accesses, and indices that it cannot follow. */
enum { AFTER_THE_PROOF = 3 };

/* Gives a step an arena of its own, which is freed even when memory runs out. */
static bool run(bool (*step)(ir_kernel *, xpu_arena *), ir_kernel *kernel, xpu_arena *scratch) {
  jmp_buf escape, *outer = kernel->arena->escape;
  *scratch = (xpu_arena){.escape = &escape, .error = kernel->arena->error};
  kernel->arena->escape = &escape;
  if (setjmp(escape)) {
    xpu_arena_free(scratch);
    kernel->arena->escape = outer;
    longjmp(*outer, 1);
  }
  bool changed = step(kernel, scratch);
  if (kernel->team_loops.count) ir_list_team_loops(kernel); /* no step makes the first */
  xpu_arena_free(scratch);
  kernel->arena->escape = outer;
  return changed;
}

void ir_simplify(ir_kernel *kernel, bool proved) {
  xpu_arena *scratch = XPU_NEW(kernel->arena, xpu_arena, 1);
  int count = XPU_COUNT(steps) - (proved ? 0 : AFTER_THE_PROOF), idle = 0;
  ir_list_team_loops(kernel);
  /* The last round stops after its sweep. */
  for (int turn = 0; idle < count && turn < MOST_ROUNDS * count + 2; turn++)
    idle = run(steps[turn % count], kernel, scratch) ? 0 : idle + 1;
}
