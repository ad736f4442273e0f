/* The C functions that kernels may call, and what their implementations share (builtins.c). */
#ifndef XPU_COMPILER_FRONT_BUILTINS_H
#define XPU_COMPILER_FRONT_BUILTINS_H

#include "compiler/front/paths.h"
#include "compiler/front/static.h"

typedef struct pe_builtin {
  xpu_builtin_name name;
  values (*run)(evaluator *e, const struct pe_builtin *self, values arguments);
  int variant;
} pe_builtin;
/* Each list ends in an entry with no `run`. */
extern const pe_builtin pe_iterator_builtins[], pe_base_builtins[], pe_string_builtins[], pe_math_builtins[],
    pe_atomic_builtins[], pe_team_builtins[];
const pe_builtin *pe_builtin_at(int number);
/* In a builtin's `run`: declares `v` as argument k, which is one thing at a time. */
#define PE_ONE_CHOICE(k, v)                                                                                  \
  value v = pe_at(arguments, k);                                                                             \
  PE_DISTRIBUTE_ALL(e, v, self->run(e, self, pe_replacing(e, arguments, k, v)))
values pe_bad_argument(evaluator *e, const pe_builtin *self, int k, const char *expected, value got);
/* The items of a list between the limits that arguments k and k + 1 give, or all of them. */
values pe_list_items(evaluator *e, const pe_builtin *self, value list, values arguments, int k);
/* What a string has under this key. */
value pe_string_member(evaluator *e, value key);
/* For those that xpu has written in Lua. */
values pe_run_in_lua(evaluator *e, const pe_builtin *self, values arguments);
/* Argument k as a number; after a fault, any number. */
ir_inst *pe_number_argument(evaluator *e, const pe_builtin *self, values arguments, int k);
ir_inst *pe_integer_argument(evaluator *e, const pe_builtin *self, values arguments, int k);
/* The most passes of a generic `for` over a table whose keys are known, or -1. Sets `by_keys` if it goes key
 * by key, and so can only run unrolled. */
int pe_fixed_passes(evaluator *e, value iterator, value state, pe_unrolling unrolling, bool *by_keys);
bool pe_is_ipairs(value iterator);
values pe_call_extern(evaluator *e, const ir_extern *external, values arguments);

#endif
