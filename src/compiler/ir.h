/* The typed IR: scalar code for one iteration, in SSA form, with structured control flow.
 *
 * No Lua remains in it: tables, closures and strings were resolved, and every rule of Lua that can fail is
 * an explicit check. A region is a list of instructions whose end is never reached: it ends in a JUMP,
 * RETURN, FAULT or LOOP, or in a BLOCK that no jump names.
 *
 *   BLOCK  runs its body; a JUMP to it sets its phis and goes on after it.
 *   LOOP   sets its phis to its args and runs its body; a JUMP to it sets them and runs the body again.
 *          It is left only by a jump to an enclosing construct, a RETURN or a fault.
 *   IF     runs its body, which never falls through, when args[0] holds; otherwise goes on after it.
 *
 * A jump names an enclosing BLOCK or LOOP and assigns all phis at once. Every use is dominated by its
 * definition, which may lie in a deeper region: a value made in a loop may be used after the loop.
 * Pure operations cannot trap whatever their operands, so they may be moved and run speculatively. */
#ifndef XPU_COMPILER_IR_H
#define XPU_COMPILER_IR_H

#include "base/arena.h"
#include "base/target.h"
#include "base/type.h"
#include "prelude/abi.h"

/* The front end makes no IR_F32; only precision.c and narrow.c do. */
typedef enum ir_type { IR_VOID, IR_BOOL, IR_INT, IR_F64, IR_F32 } ir_type;

enum {
  IR_FLOATING = 1, /* in no region; usable anywhere in any function */
  IR_PURE = 2,     /* depends on its operands alone */
  IR_READS = 4,    /* may be dropped when unused, but not moved above a check or a branch */
  IR_EFFECT = 8,
  IR_ENDS = 16, /* nothing follows it in its region */
  IR_COMMUTES = 32
};

/* clang-format off */
/*  X(name, operands or -1 for any number, flags) */
#define IR_OPS(X) \
  X(CONST, 0, IR_FLOATING)     /* .integer (booleans too) or .number */ \
  X(UNDEF, 0, IR_FLOATING)     /* any value will do */ \
  X(PARAM, 0, IR_FLOATING)     /* the scalar of .kind at byte .integer of the argument block */ \
  X(INDEX, 0, IR_FLOATING)     /* this iteration's index on axis .integer; in a loop's body or store */ \
  X(ITERATION, 0, IR_FLOATING) /* this iteration's number, from 0; in a loop's body or store */ \
  X(PHI, 0, 0)                 /* listed by .target, a BLOCK or LOOP, at position .integer */ \
  X(ARGUMENT, 0, 0)            /* listed by its function, at position .integer */ \
  X(RESULT, 1, IR_READS)       /* result .integer of a CALL, EXTERN or TEAM_LOOP, which it follows */ \
  X(ADD, 2, IR_PURE | IR_COMMUTES) /* integers wrap round */ \
  X(SUB, 2, IR_PURE) \
  X(MUL, 2, IR_PURE | IR_COMMUTES) \
  X(MUL32, 2, IR_PURE | IR_COMMUTES) /* a MUL of integers that are both known to be in 0..2^32-1 */ \
  X(DIV, 2, IR_PURE)           /* floats */ \
  X(IDIV, 2, IR_PURE)          /* Lua's // on integers; any result for a divisor of 0 */ \
  X(MOD, 2, IR_PURE)           /* Lua's %, likewise, and on floats */ \
  X(REM, 2, IR_PURE)           /* math.fmod, likewise */ \
  X(NEG, 1, IR_PURE) \
  X(ABS, 1, IR_PURE) \
  X(MIN, 2, IR_PURE)           /* b < a ? b : a, as math.min */ \
  X(MAX, 2, IR_PURE)           /* a < b ? b : a, as math.max */ \
  X(SQRT, 1, IR_PURE) \
  X(FLOOR, 1, IR_PURE)         /* float to float */ \
  X(CEIL, 1, IR_PURE) \
  X(MATH, -1, IR_PURE)         /* the function .integer of IR_MATH_FUNCTIONS, on floats */ \
  X(AND, 2, IR_PURE | IR_COMMUTES) /* integers or booleans */ \
  X(OR, 2, IR_PURE | IR_COMMUTES) \
  X(XOR, 2, IR_PURE | IR_COMMUTES) \
  X(NOT, 1, IR_PURE) \
  X(SHL, 2, IR_PURE)           /* by the low 6 bits of the count */ \
  X(SHR, 2, IR_PURE)           /* likewise; fills with zeros */ \
  X(EQ, 2, IR_PURE | IR_COMMUTES) /* both of one type */ \
  X(LT, 2, IR_PURE) \
  X(LE, 2, IR_PURE) \
  X(SELECT, 3, IR_PURE) \
  X(TO_FLOAT, 1, IR_PURE)      /* from an integer or the other float type, rounding to nearest */ \
  X(TO_INT, 1, IR_PURE)        /* truncates; any result when out of range */ \
  X(ROUND_F32, 1, IR_PURE)     /* the nearest single, in the operand's own type */ \
  X(INDUCTION, 4, IR_READS)    /* args[0], a loop's phi, known to be args[1] + k * args[3] for the */ \
                               /* k-th pass and not beyond args[2] */ \
  X(GREATEST, 1, IR_READS)     /* of an integer, over iterations that run together; the emitter's own */ \
  X(BLOCK_LOAD, 1, IR_READS)   /* the scalar of .kind at byte args[0] of the argument block; */ \
                               /* or at that address, if .integer is IR_AT_ADDRESS */ \
  X(LOAD, -1, IR_READS)        /* .access at the indices in args; widens to the result type */ \
  X(STORE, -1, IR_EFFECT)      /* the indices, then a value that was checked to fit; floats round */ \
  X(ATOMIC, -1, IR_EFFECT)     /* the indices, a value and, for CAS, the expected one before it; */ \
                               /* updates by .integer, an ir_update, and yields the old value */ \
  X(ACCUMULATE, -1, IR_EFFECT) /* an ATOMIC with no result, which may go to a private copy; faults */ \
                               /* at .site, if it has a message, when a narrow integer overflows */ \
  X(ADDRESS, -1, IR_READS)     /* where .access is, for an EXTERN; missing indices are the lowest */ \
  X(LOCAL_LOAD, 1, IR_READS)   /* element args[0], from 0 and in range, of the local array .integer */ \
  X(LOCAL_STORE, 2, IR_EFFECT) \
  X(CHECK, -1, IR_EFFECT)      /* faults at .site, showing the other args, unless args[0] */ \
  X(CHECK_RANGE, 3, IR_EFFECT) /* faults, showing all three, unless args[1] <= args[0] <= args[2] */ \
  X(PRINT, -1, IR_EFFECT)      /* shows args at .site */ \
  X(CALL, -1, IR_EFFECT)       /* .callee */ \
  X(EXTERN, -1, IR_EFFECT)     /* .external */ \
  X(TEAM_LOOP, -1, IR_EFFECT)  /* a team runs .loop together. The args are first, step and count for */ \
                               /* each axis, then what the loop's functions take from the team */ \
  X(BLOCK, 0, IR_EFFECT) \
  X(LOOP, -1, IR_EFFECT | IR_ENDS) /* .integer is 1 for a `for` over numbers, which always ends */ \
  X(IF, 1, IR_EFFECT) \
  X(JUMP, -1, IR_EFFECT | IR_ENDS) /* to .target */ \
  X(RETURN, -1, IR_EFFECT | IR_ENDS) \
  X(FAULT, -1, IR_EFFECT | IR_ENDS) /* ends the iteration with .site, showing args */

/*  X(name in C's libm, operands) */
#define IR_MATH_FUNCTIONS(X) \
  X(exp, 1) X(exp2, 1) X(expm1, 1) X(log, 1) X(log2, 1) X(log10, 1) X(log1p, 1) X(pow, 2) X(cbrt, 1) \
  X(sin, 1) X(cos, 1) X(tan, 1) X(asin, 1) X(acos, 1) X(atan, 1) X(atan2, 2) X(hypot, 2) \
  X(sinh, 1) X(cosh, 1) X(tanh, 1) X(asinh, 1) X(acosh, 1) X(atanh, 1) \
  X(erf, 1) X(erfc, 1) X(tgamma, 1) X(lgamma, 1) X(copysign, 2) X(fma, 3)

typedef enum ir_op {
#define X(name, ...) IR_##name,
  IR_OPS(X)
#undef X
  IR_OP_COUNT
} ir_op;

typedef enum ir_math {
#define X(name, ...) IR_MATH_##name,
  IR_MATH_FUNCTIONS(X)
#undef X
  IR_MATH_COUNT
} ir_math;
/* clang-format on */

enum { IR_AT_ADDRESS = 1 };

typedef struct ir_op_info {
  const char *name;
  int operands, flags;
} ir_op_info;
extern const ir_op_info ir_ops[IR_OP_COUNT], ir_math_functions[IR_MATH_COUNT];

/* MIN and MAX keep the old value unless the new one is strictly beyond it. */
typedef enum ir_update {
  IR_UPDATE_ADD,
  IR_UPDATE_MIN,
  IR_UPDATE_MAX,
  IR_UPDATE_AND,
  IR_UPDATE_OR,
  IR_UPDATE_XOR,
  IR_UPDATE_EXCHANGE,
  IR_UPDATE_CAS
} ir_update;

/* A place in the user's program and, for checks, faults and prints, what to say there. */
typedef struct ir_site {
  const char *file;
  int line;                     /* 0 in a stripped chunk */
  const char *function;         /* the helper's name, or NULL in the kernel itself */
  const struct ir_site *caller; /* where that helper was called */
  /* Only sites with a message have a number, from 1. The message is text[0], value 0, text[1], ... */
  int id, value_count;
  const char **text;
  ir_type *types;
  const char **formats; /* for xpu_describe_value, or NULL */
  /* A fault has room for few values. A longer message is printed first, at a site that is `hidden`. */
  const struct ir_site *in_full;
  bool hidden;
} ir_site;

/* An array that the kernel captured. Two may be the same memory: that is known only at launch. */
typedef struct ir_array {
  const char *name;
  const xpu_type *element;
  int rank;
  int64_t offset;                /* of its descriptor in the argument block */
  bool contiguous;               /* the last stride is the element's size */
  bool written;                  /* by a store or an update, or handed to a C function */
  bool split;                    /* distributed over ranks: an ir_split follows its descriptor */
  bool reaches;                  /* and read at other rows than the iteration's first index */
  bool is_borrowed;              /* so it may overlap any other allocation */
  bool may_be_chosen, is_chosen; /* it is read by address, so nothing may write its memory */
  /* Set for an array that each team has of its own. It has no descriptor, and `offset` is in the team's
   * memory. */
  const xpu_dim *shared;
  /* Decided for each variant by the launch's proof. */
  bool exclusive;    /* it overlaps no other array of the launch, or none of them is written */
  bool privatised;   /* its ACCUMULATEs may go to private copies, and reach it after the launch */
  bool scattered;    /* iterations may store to the same place. Only speed and notes may depend on this. */
  xpu_dim usual_row; /* its last dimension, if that is probably always so short; else zeros. Likewise. */
} ir_array;

/* The first extent of a whole distributed array, and the rows that this rank may write. */
typedef struct ir_split {
  xpu_int extent, first_owned, last_owned;
} ir_split;

/* How the message about an index outside a distributed array goes on. */
static inline const char *xpu_reach_remark(bool sees_ghosts) {
  return sees_ghosts ? ", the rows and ghosts that this rank holds,"
                     : ", the rows of this rank (only xpu.mpi's launches see ghosts),";
}

/* A scalar inside an array's element. Its indices are the array's own, in bounds as the user wrote them,
 * then one from 1 for each fixed array on the way. Accesses are shared, so equal ones are identical. */
typedef struct ir_access {
  int array;
  const char *name; /* "bodies.pos.x" */
  xpu_kind kind;
  int64_t offset; /* in the element, with every fixed index at 1 */
  int fixed_count;
  struct {
    int64_t extent, stride;
  } fixed[XPU_MAX_RANK];
} ir_access;

/* How an EXTERN passes one argument. A scalar or a struct by value takes one operand for each scalar in
 * it, in layout order, and so does the result. */
typedef struct ir_extern_argument {
  const xpu_type *type;
  bool pointer; /* takes one ADDRESS, unless it is a copy */
  int copied;   /* elements passed through a temporary, whose scalars are operands and then results */
} ir_extern_argument;

/* A call of a user's C function. Its results are what it returns, then the copied arguments. */
typedef struct ir_extern {
  const char *name, *source;
  const char *const *include, *const *link; /* each ends in NULL */
  const xpu_type *returns;                  /* or NULL */
  int argument_count;
  const ir_extern_argument *arguments;
} ir_extern;

typedef struct ir_inst ir_inst;
typedef XPU_LIST(ir_inst *) ir_list;

typedef struct ir_region {
  ir_inst *first, *last;
} ir_region;

struct ir_inst {
  ir_op op;
  ir_type type;
  int id; /* below ir_kernel.inst_count: passes keep their facts in arrays */
  ir_list args;
  int64_t integer;
  double number;
  xpu_kind kind;
  const ir_site *site; /* NULL for floating instructions */
  const char *name;    /* the user's name for the value, as any text, or NULL */
  ir_inst *next;
  ir_region body;
  ir_list phis;
  ir_inst *target;
  const ir_access *access;
  struct ir_function *callee;
  const ir_extern *external;
  struct ir_loop *loop;
};

#define XPU_EACH_INST(inst, region) for (ir_inst * (inst) = (region).first; (inst); (inst) = (inst)->next)

typedef struct ir_function {
  const char *name;
  ir_list arguments;
  XPU_LIST(ir_type) results;
  ir_region body;
} ir_function;

/* Scratch memory of one iteration, undefined at first and used by one function only. */
typedef struct ir_local {
  const char *name;
  ir_type type;
  int length;
} ir_local;

/* The options of a launch that change its code. */
typedef struct ir_options {
  xpu_math_mode math;
  bool single_precision, independent, unchecked, trap_nan;
} ir_options;

/* A parallel loop: the launch's own, or one that a team runs. INDEX and ITERATION are those of the loop whose
 * function uses them. The functions of a team's loop take the TEAM_LOOP's last args as their last arguments,
 * except `combine`; they hold no TEAM_LOOP, and helpers hold none either.
 *
 * A reduction or scan is a monoid over partial results. The body returns one, `identity` holds constants, and
 * `combine` takes the earlier and then the later operand. Unless it is `ordered` they may be mixed, so it
 * also takes a boolean that is true only if they are not. For the launch, `finish` runs once on the total and
 * returns what the host gets; the RESULTs of a TEAM_LOOP are the total itself. */
typedef struct ir_loop {
  int rank;
  bool unit_step[XPU_MAX_RANK];
  bool independent; /* by the user's promise */
  ir_function *body, *combine, *finish;
  ir_list identity;
  bool ordered; /* `combine` does not commute */
  /* In a scan, this runs for each iteration, at any time after that iteration's body. It takes the total of
   * the iterations before, with its own unless the scan is `exclusive`. */
  ir_function *store;
  bool exclusive;
  int64_t usual_row; /* the count of its last axis, if that is probably always so short; else 0 */
} ir_loop;

typedef struct ir_kernel {
  xpu_arena *arena;
  const char *name; /* any text */
  bool named;       /* by the user; otherwise the name is its file and line */
  ir_options options;
  ir_loop loop;
  bool teams;                     /* each iteration is a team's */
  XPU_LIST(ir_loop *) team_loops; /* that the body names, in order; ir_list_team_loops keeps it true */
  int team_threads;               /* that the user asks for, or 0 */
  int64_t shared_bytes;           /* of each team's own arrays, which start undefined */
  int64_t block_size;             /* of the argument block, without its lists */
  int64_t random_key;             /* where that has it, or 0 */
  bool has_lists;
  bool is_special; /* its loops were written out for a launch, which waits for the general code too */
  XPU_LIST(ir_array) arrays;
  XPU_LIST(ir_local) locals;
  XPU_LIST(const ir_site *) sites; /* those with a message: site k is at[k - 1] */
  XPU_LIST(ir_function *) helpers; /* what CALLs name, each after those it calls */
  int inst_count;
  struct ir_floating *floating; /* makes equal floating instructions identical */
} ir_kernel;

/* ---- Building (build.c, fold.c, evaluate.c, bounds.c) ---- */

/* Appends to `region`, giving each instruction `site`. */
typedef struct ir_builder {
  ir_kernel *kernel;
  ir_region *region;
  const ir_site *site;
} ir_builder;

ir_inst *ir_int(ir_kernel *kernel, int64_t value);
ir_inst *ir_bool(ir_kernel *kernel, bool value);
ir_inst *ir_float(ir_kernel *kernel, ir_type type, double value);
/* An UNDEF, PARAM, INDEX or ITERATION. `kind` matters only to a PARAM. */
ir_inst *ir_floating(ir_kernel *kernel, ir_op op, ir_type type, int64_t integer, xpu_kind kind);
/* The type that a scalar of this kind is read as. */
ir_type ir_type_of(xpu_kind kind);

/* An instruction in no region. */
ir_inst *ir_new(ir_kernel *kernel, ir_op op, ir_type type, int count, ir_inst *const *args);
void ir_append(ir_region *region, ir_inst *inst);
/* Appends an instruction just as it is described. */
ir_inst *ir_emit(ir_builder *b, ir_op op, ir_type type, int count, ir_inst *const *args);
ir_inst *ir_add_phi(ir_kernel *kernel, ir_inst *construct, ir_type type);
/* A copy of `where` with a message, in which each "\1" stands for the next of `values`. */
ir_site *ir_message(ir_kernel *kernel, const ir_site *where, const char *message, int count,
                    ir_inst *const *values);

/* The value of a pure operation: a constant or an existing value if one is exactly equal, else a new
 * instruction. `integer` names the function of a MATH. */
ir_inst *ir_pure(ir_builder *b, ir_op op, ir_type type, int64_t integer, int count, ir_inst *const *args);
/* The same, for operations whose type follows from their operands. TO_FLOAT gives an IR_F64. */
ir_inst *ir_unary(ir_builder *b, ir_op op, ir_inst *x);
ir_inst *ir_binary(ir_builder *b, ir_op op, ir_inst *x, ir_inst *y);
ir_inst *ir_select(ir_builder *b, ir_inst *condition, ir_inst *yes, ir_inst *no);
/* A simpler value that is exactly equal to the pure `inst`, or NULL. It may swap operands that commute. */
ir_inst *ir_fold(ir_builder *b, ir_inst *inst);
/* What the pure `inst` yields for these operands. */
xpu_slot ir_evaluate(const ir_inst *inst, const xpu_slot *operands);
double ir_evaluate_math(ir_math function, const xpu_slot *x);

typedef struct ir_bounds {
  int64_t least, greatest;
} ir_bounds;
/* What the last few operations that made an integer say about it, in every launch. */
ir_bounds ir_bounds_of(const ir_inst *inst);
ir_bounds ir_bounds_of_kind(xpu_kind kind);
ir_bounds ir_bounds_of_binary(ir_op op, ir_bounds a, ir_bounds b);
ir_bounds ir_either_bounds(ir_bounds a, ir_bounds b);

static inline bool ir_is(const ir_inst *inst, int flags) { return ir_ops[inst->op].flags & flags; }
static inline bool ir_is_float(ir_type type) { return type >= IR_F64; }

#endif
