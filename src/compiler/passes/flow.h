/* What the passes share: facts kept beside instructions, dominance, and where each value comes from. */
#ifndef XPU_COMPILER_PASSES_FLOW_H
#define XPU_COMPILER_PASSES_FLOW_H

#include "compiler/ir.h"

/* A record for every instruction, those yet to be made included. Records start zeroed and never move. */
typedef struct ir_table {
  xpu_arena *arena;
  size_t record_size;
  XPU_LIST(char *) pages;
} ir_table;

#define IR_TABLE(in_arena, record) ((ir_table){.arena = (in_arena), .record_size = sizeof(record)})
void *ir_record(ir_table *table, const ir_inst *inst);

/* The helpers, each after those it calls, then the functions of each loop; NULL after the last. */
ir_function *ir_function_at(const ir_kernel *kernel, int position);
#define IR_EACH_FUNCTION(function, kernel)                                                                   \
  for (int position_ = 0; position_ >= 0; position_ = -1)                                                    \
    for (ir_function * (function); ((function) = ir_function_at((kernel), position_)); position_++)

/* The loop that a function belongs to, or NULL for a helper. */
const ir_loop *ir_loop_of(const ir_kernel *kernel, const ir_function *function);
/* Whether an instruction runs code that may touch any array. */
static inline bool ir_calls(const ir_inst *inst) {
  return inst->op == IR_CALL || inst->op == IR_EXTERN || inst->op == IR_TEAM_LOOP;
}

/* Whether it would show in an instruction if iterations were numbered in another order. */
bool ir_needs_order(const ir_inst *inst);

/* Calls `visit` on every instruction in order, on a construct before its body. */
void ir_walk(ir_region region, void (*visit)(void *context, ir_inst *inst), void *context);

/* An index without what a constant or an input adds to it. */
static inline const ir_inst *ir_unshifted(const ir_inst *index) {
  const bool shifts = (index->op == IR_ADD || index->op == IR_SUB) &&
                      (index->args.at[1]->op == IR_CONST || index->args.at[1]->op == IR_PARAM);
  return shifts ? index->args.at[0] : index;
}
/* An integer apart from the `constant` that is added to it. */
static inline const ir_inst *ir_without_constant(const ir_inst *sum, int64_t *constant) {
  const bool adds = sum->op == IR_ADD && sum->args.at[1]->op == IR_CONST;
  *constant = adds ? sum->args.at[1]->integer : 0;
  return adds ? sum->args.at[0] : sum;
}
/* How many of the first operands of an access to memory say where it is. */
int ir_index_count(const ir_inst *inst);
/* Whether two accesses to one element may touch the same byte of it. */
bool ir_fields_overlap(const ir_access *a, const ir_access *b);

/* How a value changes from one pass of a loop to the next: not at all, by as much as the loop's counter does,
 * or in some other way. */
typedef enum ir_motion { IR_FIXED, IR_WITH_COUNTER, IR_AGAINST_COUNTER, IR_IRREGULAR } ir_motion;
ir_table ir_find_motions(xpu_arena *arena, const ir_inst *loop);
static inline ir_motion ir_motion_of(ir_table *motions, const ir_inst *inst) {
  return *(ir_motion *)ir_record(motions, inst);
}

/* A bit for each axis along which a value changes, for each along which it may do so by long steps, and for
 * each along which the address of an access may. */
typedef struct ir_course {
  unsigned moves, leaps, address_leaps;
} ir_course;
ir_table ir_find_courses(const ir_kernel *kernel);
ir_course ir_course_of(ir_table *courses, const ir_inst *inst);

/* A stretch of code without branches, as a node of the dominator tree. NULL is above every function. */
typedef struct ir_scope {
  const struct ir_scope *parent;
  const struct ir_scope *skip; /* a farther ancestor, which makes searches logarithmic */
  int depth;
} ir_scope;

const ir_scope *ir_scope_new(xpu_arena *arena, const ir_scope *parent);
static inline int ir_depth(const ir_scope *scope) { return scope ? scope->depth : 0; }
/* Whether every path to `inner` leads through `outer`. */
bool ir_dominates(const ir_scope *outer, const ir_scope *inner);
/* The nearest scope that dominates both, which are in one function. */
const ir_scope *ir_common_scope(const ir_scope *a, const ir_scope *b);

typedef struct ir_place {
  const ir_scope *scope;
  const ir_scope *inside, *after; /* the two sides of an IF */
  ir_list entries;                /* what sets a construct's phis: its JUMPs, and a LOOP itself */
  const ir_function *function;    /* of an ARGUMENT */
} ir_place;

typedef struct ir_links {
  ir_list calls, returns;
} ir_links;

/* A study of a whole kernel. It describes the kernel as it was when it was made. */
typedef struct ir_flow {
  xpu_arena *arena;
  ir_table places, links;
  ir_list *stores; /* for each local array */
} ir_flow;

ir_flow ir_study(const ir_kernel *kernel, xpu_arena *arena);
static inline ir_place *ir_place_of(ir_flow *flow, const ir_inst *inst) {
  return ir_record(&flow->places, inst);
}
static inline ir_links *ir_links_of(ir_flow *flow, const ir_function *function) {
  return ir_record(&flow->links, function->body.first);
}

/* A PHI, an ARGUMENT, a helper's RESULT or a LOCAL_LOAD takes its value from operand `position` of one of
 * `senders`. Other instructions have none. */
typedef struct ir_sources {
  ir_list senders;
  int position;
} ir_sources;
ir_sources ir_sources_of(ir_flow *flow, const ir_inst *inst);

#endif
