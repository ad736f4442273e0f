/* Refusals, faults and checks (report.c). */
#ifndef XPU_COMPILER_FRONT_REPORT_H
#define XPU_COMPILER_FRONT_REPORT_H

#include "compiler/front/evaluator.h"

/* What cannot be compiled. */
_Noreturn void pe_refuse(evaluator *e, const char *format, ...) XPU_PRINTF(2);
/* Makes the next refusal final: after running out of room, another attempt would only do so again. */
void pe_stop_trying(evaluator *e);
/* Refuses a kernel that has outgrown the limits. For each instruction, and each object of a join. */
void pe_count_step(evaluator *e);
/* Refuses an assignment to something that all iterations share. */
_Noreturn void pe_refuse_sharing(evaluator *e, const char *name);
/* What is an error in Lua too, if the iteration gets here. Each "\1" shows one of `shown`. */
value pe_fault(evaluator *e, const char *format, ...) XPU_PRINTF(2);
void pe_fault_showing(evaluator *e, const char *message, int count, ir_inst *const *shown);
/* Faults unless `condition` holds. `shown` may be NULL. */
void pe_check(evaluator *e, ir_inst *condition, const char *message, ir_inst *shown);
/* The message shows the value and both limits. */
void pe_check_range(evaluator *e, ir_inst *x, ir_inst *low, ir_inst *high, const char *message);
#define PE_FORMAT(e, ...) xpu_arena_format((e)->arena, __VA_ARGS__)

#endif
