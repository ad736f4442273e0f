/* Lua 5.4 functions as lua_dump writes them, decoded, and the shape of their control flow. */
#ifndef XPU_COMPILER_FRONT_BYTECODE_H
#define XPU_COMPILER_FRONT_BYTECODE_H

#include "compiler/compile.h"

/* In the order of Lua's own numbering. */
/* clang-format off */
typedef enum bc_op {
  OP_MOVE, OP_LOADI, OP_LOADF, OP_LOADK, OP_LOADKX, OP_LOADFALSE, OP_LFALSESKIP, OP_LOADTRUE, OP_LOADNIL,
  OP_GETUPVAL, OP_SETUPVAL, OP_GETTABUP, OP_GETTABLE, OP_GETI, OP_GETFIELD,
  OP_SETTABUP, OP_SETTABLE, OP_SETI, OP_SETFIELD, OP_NEWTABLE, OP_SELF,
  OP_ADDI, OP_ADDK, OP_SUBK, OP_MULK, OP_MODK, OP_POWK, OP_DIVK, OP_IDIVK, OP_BANDK, OP_BORK, OP_BXORK,
  OP_SHRI, OP_SHLI,
  OP_ADD, OP_SUB, OP_MUL, OP_MOD, OP_POW, OP_DIV, OP_IDIV, OP_BAND, OP_BOR, OP_BXOR, OP_SHL, OP_SHR,
  OP_MMBIN, OP_MMBINI, OP_MMBINK, OP_UNM, OP_BNOT, OP_NOT, OP_LEN, OP_CONCAT, OP_CLOSE, OP_TBC, OP_JMP,
  OP_EQ, OP_LT, OP_LE, OP_EQK, OP_EQI, OP_LTI, OP_LEI, OP_GTI, OP_GEI, OP_TEST, OP_TESTSET,
  OP_CALL, OP_TAILCALL, OP_RETURN, OP_RETURN0, OP_RETURN1,
  OP_FORLOOP, OP_FORPREP, OP_TFORPREP, OP_TFORCALL, OP_TFORLOOP,
  OP_SETLIST, OP_CLOSURE, OP_VARARG, OP_VARARGPREP, OP_EXTRAARG
} bc_op;

/* The operators, numbered as MMBIN names their metamethods. */
typedef enum bc_event {
  EVENT_ADD = 6, EVENT_SUB, EVENT_MUL, EVENT_MOD, EVENT_POW, EVENT_DIV, EVENT_IDIV,
  EVENT_BAND, EVENT_BOR, EVENT_BXOR, EVENT_SHL, EVENT_SHR, EVENT_UNM, EVENT_BNOT, EVENT_LT, EVENT_LE,
  EVENT_CONCAT
} bc_event;
/* clang-format on */

typedef struct bc_instruction {
  bc_op op;
  int a, b, c;
  bool k;
  int bx, ax; /* the 17 and 25 bits at the top */
  int line;
} bc_instruction;

static inline int bc_signed_b(const bc_instruction *i) { return i->b - 127; }
static inline int bc_signed_bx(const bc_instruction *i) { return i->bx - 0xffff; }

typedef struct bc_upvalue {
  bool in_register; /* of the enclosing function, or else among its upvalues */
  int index;
  const char *name;
} bc_upvalue;

typedef struct bc_local {
  const char *name;
  int from, to; /* the instructions in its scope */
} bc_local;

typedef struct bc_registers {
  uint64_t bits[4];
} bc_registers;

static inline bool bc_has(const bc_registers *set, int r) { return set->bits[r / 64] >> (r % 64) & 1; }

typedef XPU_LIST(struct bc_node *) bc_nodes;

/* A basic block. The head of a numeric `for` is a node of its own with no instructions, so that it never
 * shares a header with a loop inside it. */
typedef struct bc_node {
  int first, last; /* instructions; for the head of a `for`, both are its FORPREP */
  bool heads_for;
  struct bc_node *next, *jump; /* where it falls through and where it branches to */
  bc_nodes from;
  int order; /* in reverse postorder: only a loop's back edges lead to an earlier node */
  struct bc_node *dominator;
  int dominated;         /* nodes, itself included */
  struct bc_node *loop;  /* the header of the innermost loop that it is in; itself for a header */
  struct bc_node *outer; /* of a header: the header of the loop round it */
  bool labelled;         /* listed in some node's `merges` or `exits`, so reached by a jump */
  bc_nodes merges;       /* nodes that it dominates and several edges lead to, latest first */
  bc_nodes exits;        /* of a header: what comes after the loop, latest first */
  bc_registers live;     /* on entry */
  bc_registers assigned; /* of a header: anywhere in the loop */
} bc_node;

typedef struct bc_function {
  const char *source; /* the chunk's name, "=?" when stripped */
  int line, parameters, registers;
  int code_size, constant_count, upvalue_count, child_count, local_count;
  bc_instruction *code;
  xpu_sample *constants;
  bc_upvalue *upvalues;
  struct bc_function **children;
  bc_local *locals;
  bc_nodes nodes;             /* reachable ones in reverse postorder, once bc_find_flow has run */
  struct pe_history *history; /* the evaluator's own */
} bc_function;

/* NULL unless the bytes are a whole function of Lua 5.4 with 64-bit numbers. */
bc_function *bc_read(xpu_arena *arena, const char *bytes, size_t size);
/* The name of the local variable in a register, or NULL. */
const char *bc_local_name(const bc_function *function, int reg, int pc);
/* Fills `nodes`. Returns -1, or an instruction that jumps into the middle of a loop. */
int bc_find_flow(xpu_arena *arena, bc_function *function);

#endif
