/* Running bytecode: calls, frames and instructions (call.c, outline.c, control.c, execute.c, numeric_for.c).
 */
#ifndef XPU_COMPILER_FRONT_RUN_H
#define XPU_COMPILER_FRONT_RUN_H

#include "compiler/front/paths.h"
#include "compiler/front/static.h"

/* What earlier attempts and calls have shown about a function. */
typedef struct pe_history {
  const char *file;
  bool library, must_inline, touches_arrays;
  int size; /* instructions, when it was last inlined */
} pe_history;

typedef struct pe_frame {
  bc_function *function;
  value closure;
  values registers, varargs;
  values open; /* all results of the last call or `...`, if it asked for all */
  int pc, wanted;
  int survivors; /* of its objects, at the last collection */
  pe_mark mark;
  pe_label *exit, **labels, **repeats; /* by the order of nodes */
  uint64_t path;                       /* tells this chain of calls from others */
  const ir_site *site;
  struct pe_frame *caller;
} pe_frame;

enum { PE_ALL = -1 };
/* Returns `wanted` results, or as many as there are for PE_ALL. */
values pe_call(evaluator *e, value callee, values arguments, int wanted);
values pe_inline(evaluator *e, bc_function *function, value closure, values arguments, int wanted);
/* Emits a CALL of a shared copy of the function, if that is wise and possible. */
bool pe_outline(evaluator *e, bc_function *function, value closure, values arguments, int wanted,
                values *results);
void pe_return(evaluator *e, values results);
/* The instructions made so far, less those of discarded passes. */
static inline int pe_size(const evaluator *e) { return e->now.kernel->inst_count - e->now.discarded; }
static inline uint64_t pe_mix(uint64_t hash, uint64_t more) {
  return (hash ^ hash >> 29 ^ more) * 0x9e3779b97f4a7c15U + 1;
}
pe_history *pe_history_of(evaluator *e, bc_function *function);
/* Makes the function that code goes to from now on, with a copy of `heap`, or an empty one for NULL. */
ir_function *pe_begin_function(evaluator *e, const char *name, pe_heap *heap);
ir_inst *pe_add_argument(evaluator *e, ir_function *function, ir_type type);
void pe_end_function(evaluator *e, ir_function *function, ir_list results);
ir_inst *pe_result(evaluator *e, ir_inst *call, int position, ir_type type);

void pe_run_frame(evaluator *e);
/* Moves to an instruction of the current frame. */
void pe_locate(evaluator *e, int pc);
value pe_register(evaluator *e, int reg);
void pe_set_register(evaluator *e, int reg, value v);
void pe_execute(evaluator *e, const bc_instruction *i);
/* Whether an instruction stores, copies or adds up numbers, and reads no table or array. */
bool pe_only_moves(evaluator *e, const bc_instruction *i);
/* Runs an instruction that ends in a branch, and returns the condition for taking the jump. */
ir_inst *pe_test(evaluator *e, const bc_instruction *i);
/* Applies what taking or not taking that jump means. */
void pe_take(evaluator *e, const bc_instruction *i, bool jumps);
/* The parts of a numeric `for` whose registers start at `base`. The first two say whether to jump. */
ir_inst *pe_for_prepare(evaluator *e, int base);
ir_inst *pe_for_repeat(evaluator *e, int base);
/* Its limit less its start, if it counts in integers by a constant `step`; else NULL. */
ir_inst *pe_for_span(evaluator *e, int base, int64_t *step);
void pe_for_enter(evaluator *e, int base);
bool pe_for_ends(evaluator *e, int base);
/* The most passes that it takes, or infinity if that is not known while compiling. */
double pe_for_passes(evaluator *e, int base, const pe_loop *loop);

#endif
