/* The steps that ir_simplify repeats, and what they share. Each step leaves a valid kernel with the same
 * results and faults, keeps what it learns in `scratch`, and returns whether it changed anything. */
#ifndef XPU_COMPILER_PASSES_STEPS_H
#define XPU_COMPILER_PASSES_STEPS_H

#include "compiler/passes/flow.h"

bool ir_rewrite(ir_kernel *kernel, xpu_arena *scratch);
bool ir_sweep(ir_kernel *kernel, xpu_arena *scratch);
bool ir_restructure(ir_kernel *kernel, xpu_arena *scratch);
bool ir_promote(ir_kernel *kernel, xpu_arena *scratch);
bool ir_sink_stores(ir_kernel *kernel, xpu_arena *scratch);
bool ir_merge_phis(ir_kernel *kernel, xpu_arena *scratch);
bool ir_thread_jumps(ir_kernel *kernel, xpu_arena *scratch);
bool ir_drop_repeats(ir_kernel *kernel, xpu_arena *scratch);
bool ir_count_bits(ir_kernel *kernel, xpu_arena *scratch);
bool ir_unroll(ir_kernel *kernel, xpu_arena *scratch);
bool ir_carry_recurrences(ir_kernel *kernel, xpu_arena *scratch);
bool ir_join_twins(ir_kernel *kernel, xpu_arena *scratch);

/* Visits a region while the visitor relinks its instructions. */
#define IR_EACH_TAKEN(inst, region)                                                                          \
  for (ir_inst * (inst) = (region).first, *next_; (inst) && (next_ = (inst)->next, true); (inst) = next_)

/* Values that give way to others, in a table of `ir_inst *`. */
void ir_replace(ir_table *replacements, const ir_inst *old, ir_inst *value);
ir_inst *ir_resolve(ir_table *replacements, ir_inst *value);
/* Replaces an instruction's operands. Returns false if the instruction is itself replaced. */
bool ir_substitute(ir_table *replacements, ir_inst *inst);
/* Does so throughout a region, and drops what is replaced. */
void ir_substitute_all(ir_table *replacements, ir_region *region);

/* The copies of instructions, in a table of `ir_inst *`. A copy has copies of all that the original holds. */
ir_inst *ir_copy_inst(ir_kernel *kernel, ir_table *copies, const ir_inst *inst);
static inline ir_inst **ir_copy_of(ir_table *copies, const ir_inst *inst) { return ir_record(copies, inst); }
static inline ir_inst *ir_latest(ir_table *copies, ir_inst *inst) {
  return *ir_copy_of(copies, inst) ? *ir_copy_of(copies, inst) : inst;
}

/* Appends a BLOCK with copies of a body that returns no value. They leave the block where that returns. */
ir_inst *ir_copy_as_block(ir_builder *b, ir_table *copies, ir_region body);

/* Gives `callee` one more argument, for which `call` passes `value`. */
ir_inst *ir_add_argument(ir_kernel *kernel, ir_inst *call, ir_function *callee, ir_inst *value);
/* The caller's value as `callee` sees it: itself, or an argument after the first `fixed` ones. */
ir_inst *ir_hand_over(ir_kernel *kernel, ir_inst *call, ir_function *callee, int fixed, ir_inst *value);

/* A LOOP whose body ends in a jump to it. `counter` is its INDUCTION, with a step of 1 or -1, and `test` is
 * the IF at the top of its body that holds in the last pass. Both are NULL for any other loop. */
typedef struct ir_counted {
  ir_inst *counter, *test;
} ir_counted;
ir_counted ir_counted_loop(const ir_inst *loop);
/* Works out an integer or a boolean that a few pure operations make of constants, and of values that
 * `look_up` knows. */
typedef bool ir_look_up(void *context, ir_inst *inst, xpu_slot *value);
bool ir_work_out(ir_inst *inst, ir_look_up *look_up, void *context, xpu_slot *value);
/* Of a LOOP whose body ends in a jump to it: that test, or else an IF at the start of each pass; or NULL. */
ir_inst *ir_final_test(const ir_inst *loop);
/* The instructions of a pass, but for that test. It is more than `most` if the pass loops, calls, or has
 * another way out or round. */
int ir_size_of_pass(xpu_arena *arena, const ir_inst *loop, const ir_inst *test, int most);
/* For a phi of a counted loop: each pass makes `next` of it and its own terms by `op`, and uses it for
 * nothing else. Otherwise all is zero. */
typedef struct ir_total {
  ir_inst *phi, *next;
  ir_op op;
  int64_t identity;
} ir_total;
ir_total ir_total_of(xpu_arena *arena, const ir_inst *loop, ir_inst *phi);
/* Inner loops first. The visitor may append to what comes `before` the loop. */
void ir_visit_loops(ir_region *region, void (*visit)(void *context, ir_region *before, ir_inst *loop),
                    void *context);

/* Whether an instruction may run on paths that did not ask for it. */
bool ir_can_speculate(const ir_kernel *kernel, const ir_inst *inst);

#endif
