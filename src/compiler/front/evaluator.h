/* The partial evaluator: runs bytecode on values of which only numbers and booleans are unknown.
 *
 * Functions, strings, metatables and the shapes of tables are resolved here, and what remains is appended
 * to the IR. A value that differs between paths is a union: a tag in the IR and the choices that it selects.
 * When the evaluator finds that it should have known something earlier (a loop must be unrolled, a number
 * must be constant), it records that and starts again.
 *
 * This header has its state. Each part declares its functions in a header of its own.
 *
 * After a certain fault or a jump the path is `dead`: operations then do nothing and yield V_NONE. */
#ifndef XPU_COMPILER_FRONT_EVALUATOR_H
#define XPU_COMPILER_FRONT_EVALUATOR_H

#include "compiler/front/value.h"

enum {
  PE_MAX_UNROLL = 4096,  /* passes of a loop that builds a table, hence the longest local table */
  PE_SMALL_UNROLL = 32,  /* passes of a loop that is unrolled only to keep tables in registers */
  PE_SMALL_COPIES = 128, /* of any code, by such unrolling */
  PE_MAX_CHOICES = 4096  /* in one union, besides nil */
};

typedef struct pe_field {
  value key, value; /* the key is a constant */
} pe_field;

typedef struct pe_object {
  const bc_function *function; /* of a closure, whose items are its upvalues */
  const xpu_type *type;        /* of a struct, whose fields are in order, or of a fixed array */
  values items;                /* keys 1, 2, ...; a cell has one */
  XPU_LIST(pe_field) fields;
  value metatable;
  ir_inst *token; /* unless it is NULL or 0, objects with the same token are one table */
  int local;      /* from 1: the items are in this local array of the IR, and only their count is here */
  const bool *integers; /* in a local array of floats: which items are surely integers, or NULL */
  bool borrows;         /* its lists start those of an earlier version, so they may only grow */
  bool replaced;        /* it was part of a struct until that part was assigned to */
  int copied_as;        /* from 1: it has been copied as a record of this shape; see columns.c */
  int birth;            /* tells an object from others of its shape */
  int stamp;            /* of the only heap that may change it in place */
} pe_object;

/* A condition that holds on a path, and those that it had met before. */
typedef struct pe_truth {
  const ir_inst *condition;
  const struct pe_truth *earlier;
  int count;
} pe_truth;

/* Object 0 is the iteration's random stream. */
typedef struct pe_heap {
  XPU_LIST(pe_object *) objects;
  int stamp;
  const pe_truth *truths;
  uint32_t filled; /* the lists that this pass has surely added to: see fill.c */
} pe_heap;

/* A moment in the life of the heap. Joins renumber only the objects made after their mark. */
typedef struct pe_mark {
  int objects, stamp;
} pe_mark;

struct evaluator {
  xpu_arena *arena; /* emptied when an attempt fails */
  /* These outlive an attempt. */
  xpu_arena *lasting;
  xpu_host *host;
  const xpu_request *request;
  xpu_compiled *compiled;
  xpu_capture *capture;
  jmp_buf again;
  int switches_fixed; /* to see if a refusal was for code that this launch does not run */
  bool learned;       /* this attempt's code is out of date */
  /* What is refused may need the constants that a list loses by being filled in a loop, or by having gaps. */
  bool has_saved_on_lists, spells_lists_out;
  XPU_LIST(struct pe_shape_of_record) shapes; /* see columns.c */
  XPU_LIST(struct pe_placing) placings;       /* by local array; emptied with `arena` */
  int serial;
  int64_t steps;
  xpu_text notes;
  XPU_LIST(pe_text *) texts;
  XPU_LIST(struct pe_loop *) loops;
  XPU_LIST(xpu_case *) captured; /* tables, functions and arrays outside lists */
  XPU_LIST(xpu_case *) functions;
  XPU_LIST(xpu_int) enumerated; /* the addresses of lists that hold arrays */
  XPU_LIST(struct pe_graph *) graphs;
  bool keeps_roots, has_dropped_graphs; /* see graphs.c */
  XPU_LIST(ir_array) arrays;
  XPU_LIST(struct pe_place *) places;
  XPU_LIST(int) shared; /* the arrays that the calls of team:shared stand for, in turn */
  const char *block;    /* this launch's, or NULL since the capture grew */
  /* These belong to one attempt. */
  struct pe_attempt {
    ir_kernel *kernel;
    ir_builder b;
    bool dead;
    pe_heap heap;
    struct pe_frame *frame;
    struct pe_label *label;
    struct pe_active_loop *loop;
    int shared_count;
    int team_objects; /* in a team's loop: the objects before this one are the team's, and read-only */
    bool combining;
    ir_inst *last_switch; /* the latest condition that is the same for a whole launch */
    int unrolled;         /* how many times the code at hand is being repeated */
    int accesses, depth;
    int discarded;                  /* instructions of loop passes that were evaluated again */
    XPU_LIST(struct pe_fact) facts; /* by instruction */
    XPU_LIST(struct pe_outline *) outlines;
    XPU_LIST(struct pe_store) waiting; /* see pe_assign_soon */
    struct pe_history *outlined;       /* the function that is being compiled for a CALL */
  } now;
};

static inline ir_inst *pe_int(evaluator *e, int64_t n) { return ir_int(e->now.kernel, n); }
static inline ir_inst *pe_float(evaluator *e, double x) { return ir_float(e->now.kernel, IR_F64, x); }
/* Notes that code relies on an integer being one: see pe_integer_if_it_fits (arithmetic.c). */
ir_inst *pe_rely_on(evaluator *e, ir_inst *x);
static inline ir_inst *pe_op1(evaluator *e, ir_op op, ir_inst *x) {
  return ir_unary(&e->now.b, op, pe_rely_on(e, x));
}
static inline ir_inst *pe_op(evaluator *e, ir_op op, ir_inst *x, ir_inst *y) {
  return ir_binary(&e->now.b, op, pe_rely_on(e, x), pe_rely_on(e, y));
}
static inline ir_inst *pe_select(evaluator *e, ir_inst *c, ir_inst *yes, ir_inst *no) {
  return ir_select(&e->now.b, c, yes, no);
}

#endif
