/* Values from outside the kernel (capture.c, captured_table.c). */
#ifndef XPU_COMPILER_FRONT_CAPTURE_H
#define XPU_COMPILER_FRONT_CAPTURE_H

#include "compiler/front/evaluator.h"

/* Forgets all that was captured. */
void pe_start_capture(evaluator *e);
/* Does that, and starts a new attempt. */
_Noreturn void pe_capture_again(evaluator *e);
value pe_root(evaluator *e, int number, const char *name);
value pe_methods(evaluator *e, const xpu_type *type);
value pe_library(evaluator *e, const char *module);
/* Reserves bytes in the argument block. */
int64_t pe_reserve(evaluator *e, size_t size);
/* What a captured value is, or NULL for any other value. */
const xpu_sample *pe_host(value v, xpu_sort sort);
bc_function *pe_host_function(evaluator *e, value function);
value pe_host_upvalue(evaluator *e, value function, int index);
value pe_host_metatable(evaluator *e, value table);
/* What a number that is outside a captured list gives. */
typedef enum pe_outside {
  PE_OUTSIDE_FAULTS,
  PE_OUTSIDE_IS_NIL,
  PE_OUTSIDE_ENDS /* nil, and only the key after the last is ever tried */
} pe_outside;
/* By raw access. */
value pe_host_get(evaluator *e, value table, value key, pe_outside outside);
ir_inst *pe_host_length(evaluator *e, value table);
/* The length that a captured table has in this launch, wherever its list has it, or -1 if that varies. */
int64_t pe_common_length(evaluator *e, const xpu_case *table);
/* Specialises the code on that length. */
void pe_fix_length(evaluator *e, xpu_case *table);
ir_inst *pe_host_identity(evaluator *e, value v);
values pe_host_keys(evaluator *e, value table);
/* Whether a table's elements are known one by one, since they do not fit in a list of records. */
bool pe_host_is_enumerated(value table);
/* Whether two arrays lie in one allocation; the code is then specialised on that. */
bool pe_share_memory(evaluator *e, int a, int b);
/* Has each launch keep the value for its results. Returns 0 if it cannot. */
int pe_host_keep(evaluator *e, value v);
/* Whether a value is a captured table for the next two (entries.c). */
bool pe_has_entries(evaluator *e, value table);
value pe_entry_at(evaluator *e, value table, ir_inst *key);
values pe_next_entry(evaluator *e, value table, value key, values no_more);
/* Starts again with a graph (graphs.c) if a loop has reached `table` by links from `others`. */
void pe_look_for_links(evaluator *e, value table, pe_choices others);
/* Before a refusal: starts again with less in graphs, if that is possible. */
void pe_give_up_graphs(evaluator *e);

#endif
