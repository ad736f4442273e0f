/* Making values known while compiling, by unrolling loops and fixing captured numbers (static.c). */
#ifndef XPU_COMPILER_FRONT_STATIC_H
#define XPU_COMPILER_FRONT_STATIC_H

#include "compiler/front/evaluator.h"

/* How many instructions one question may look at. */
enum { PE_EFFORT = 400 };

typedef enum pe_unrolling {
  PE_ROLLED,
  PE_UNROLL_IF_CONSTANT, /* if it has few passes, and always as many */
  PE_UNROLL_IF_SMALL,    /* also if their number is the length of a captured table */
  PE_UNROLL
} pe_unrolling;

/* What is known of an instruction besides its operands. */
typedef struct pe_fact {
  ir_inst *only;         /* a phi has this value, or one that nothing looks at */
  xpu_case *length_of;   /* it is the length of this captured table */
  ir_inst *fits, *check; /* it is from pe_integer_if_it_fits: its condition, and the CHECK for that */
  ir_inst *evidence;     /* it is a tag, and this is true where it is `code` */
  int code;
  bool is_layout;  /* it says where records are in the block, which changes with what is captured */
  int counts;      /* it is how many of so many items are there */
  ir_list sources; /* of an integer phi, once they are all known */
} pe_fact;

/* A loop of the program, in one chain of calls. */
typedef struct pe_loop {
  uint64_t path;
  ir_inst *inst; /* its latest form */
  pe_unrolling unrolling;
  bool picks_captured;  /* its counter is a key of a captured table */
  bool too_long;        /* to unroll only for speed */
  bool is_needed_after; /* code after it needs it unrolled */
  bool takes_no_room;   /* for lists, since its passes cannot be told: see growth.c */
  bool changes_sizes;   /* of the table that some variable holds */
  bool separates;       /* its tables: see aliases.c */
  const char *reason;   /* what to say if unrolling fails */
} pe_loop;

/* A list that a loop lengthens from `before` to `length`, by storing at its counter plus `offset`. */
typedef struct pe_fill {
  int birth;
  ir_type type;
  int64_t offset;
  int before, length, local;
  uint32_t bit; /* of pe_heap.filled */
} pe_fill;

/* A loop that is being evaluated. A jump to `again` starts it anew, to heed what has been learned of it. */
typedef struct pe_active_loop {
  pe_loop *loop;
  pe_unrolling heeded;
  bool may_roll;  /* it is being unrolled only to keep local tables in registers */
  int open_exits; /* that it may or may not take, while it is being unrolled */
  XPU_LIST(pe_fill) fills;
  bool is_worth_filling;
  int peeled; /* first passes that are written out before it */
  const pe_heap *entry;
  const bc_function *function;
  const bc_node *header;
  XPU_LIST(struct pe_room) rooms;
  int copies;    /* of its body, if it is being unrolled and that is known */
  ir_inst *span; /* from the first to the last value of a `for` that counts by `step`, or NULL */
  int64_t step;
  value list; /* that it goes through by `ipairs`, if that is captured; else `span` tells */
  jmp_buf again;
  struct pe_active_loop *outer;
} pe_active_loop;

_Noreturn void pe_start_again(evaluator *e);
/* Starts again, with loops unrolled and captured numbers fixed, if that can make `inst` constant. */
void pe_need_constant(evaluator *e, ir_inst *inst, const char *reason);
/* The value of an integer or boolean that has to become constant in that way; otherwise refuses. */
int64_t pe_known_integer(evaluator *e, ir_inst *inst, const char *reason);
/* As the first, also where an unknown may cancel, as `i` does in `k - i` for k from i on. Otherwise refuses.
 */
_Noreturn void pe_insist_on_constant(evaluator *e, ir_inst *inst, const char *reason);
/* Whether only the counters of loops and captured numbers go into it. */
bool pe_is_counted(evaluator *e, ir_inst *inst);
/* The same, but it may also have a team's index, or that of any axis but the last. */
bool pe_is_alike_in_lanes(evaluator *e, ir_inst *inst);
/* Asks for the short loops that `inst` counts with to be unrolled. */
void pe_prefer_constant(evaluator *e, ir_inst *inst, pe_unrolling how);
/* Fixes the lengths of the short captured tables that `inst` is made from, if it is made from nothing else.
 */
void pe_prefer_fixed_lengths(evaluator *e, ir_inst *inst);
pe_fact *pe_fact_of(evaluator *e, const ir_inst *inst);
/* Starts again with a loop unrolled, or refuses for `reason` if it is already. */
_Noreturn void pe_need_unrolling(evaluator *e, const ir_inst *loop, const char *reason);
/* Notes that a variable may hold tables of different sizes in different passes of a loop. */
void pe_note_changing_sizes(evaluator *e, const ir_inst *loop);
/* Starts again with such a loop unrolled, if this code is in one. */
void pe_unroll_changing_sizes(evaluator *e);
/* Specialises the code on the value that a PARAM has in this launch. */
void pe_fix(evaluator *e, const ir_inst *param);
/* This launch's argument block. */
const char *pe_block(evaluator *e);
bool pe_is_launch_constant(const ir_inst *inst);
/* The scalar at an offset of the argument block. */
ir_inst *pe_read_block(evaluator *e, ir_inst *offset, xpu_kind kind);

#endif
