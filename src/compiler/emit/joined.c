/* A copy of the body for rows that are shorter than a vector, as the colours of a pixel are. Its last index
 * runs on past the end of a row, which reaches the right elements of arrays whose rows adjoin. For every
 * other use, each lane works out its true row and column.
 *
 * The copy is made by changing the body itself, so it is written after all others. */
#include "compiler/emit/emitter.h"

#include <stddef.h>

typedef struct joiner {
  emitter *e;
  ir_inst *row, *column; /* the last two indices */
  ir_builder head;       /* of the copy */
  ir_inst *true_row;
  bool fits;
} joiner;

static joiner start(emitter *e) {
  int last = e->plan->loop->rank - 1;
  return (joiner){.e = e,
                  .row = ir_floating(e->kernel, IR_INDEX, IR_INT, last - 1, 0),
                  .column = ir_floating(e->kernel, IR_INDEX, IR_INT, last, 0),
                  .fits = true};
}

static int rank_of(const joiner *j, const ir_inst *inst) {
  return j->e->kernel->arrays.at[inst->access->array].rank;
}

/* Whether a load or store is at the iteration's column of its row or a neighbour, and uses neither otherwise.
 */
static bool goes_by_rows(const joiner *j, const ir_inst *inst) {
  int rank = inst->op == IR_LOAD || inst->op == IR_STORE ? rank_of(j, inst) : 0;
  if (rank < 2 || inst->args.at[rank - 1] != j->column || ir_unshifted(inst->args.at[rank - 2]) != j->row)
    return false;
  for (int k = 0; k < ir_index_count(inst); k++) {
    const ir_inst *index = ir_unshifted(inst->args.at[k]);
    bool is_fixed =
        ir_is(index, IR_FLOATING) && index != j->row && index != j->column && index->op != IR_ITERATION;
    if (!is_fixed && k != rank - 1 && k != rank - 2) return false;
  }
  return true;
}

/* A kernel that moves along its rows in any other way, as a stencil does, is meant for long ones. */
static void examine(void *context, ir_inst *inst) {
  joiner *j = context;
  if (goes_by_rows(j, inst)) {
    XPU_PUSH(j->e->arena, j->e->plan->by_rows, inst->access);
    return;
  }
  j->fits &= inst->op != IR_STORE && inst->op != IR_ADDRESS;
  for (int k = 0; inst->access && k < ir_index_count(inst); k++)
    j->fits &= emit_spread_of(j->e, inst->args.at[k]) == EMIT_UNIFORM ||
               (inst->args.at[k] == j->column && k == rank_of(j, inst) - 1);
}

void emit_plan_joining(emitter *e) {
  emit_plan *plan = e->plan;
  const ir_loop *loop = plan->loop;
  if (plan->lanes < 4 || !plan->small || plan->flat || plan->call || plan->joined_axes ||
      plan->helpers.count || loop->rank < 2 || loop->store || !loop->unit_step[loop->rank - 1] ||
      !loop->unit_step[loop->rank - 2])
    return;
  joiner j = start(e);
  plan->by_rows.count = 0;
  ir_walk(loop->body->body, examine, &j);
  plan->has_joined_copy = j.fits && plan->by_rows.count;
}

static void use_true_indices(void *context, ir_inst *inst) {
  joiner *j = context;
  bool by_rows = goes_by_rows(j, inst);
  for (int k = by_rows ? ir_index_count(inst) : 0; k < inst->args.count; k++) {
    ir_inst **operand = &inst->args.at[k];
    *operand = *operand == j->row ? j->true_row : *operand == j->column ? j->e->plan->true_column : *operand;
  }
}

/* Such an access gets a neighbour's row of its own, since other instructions may share the one that it has.
 */
static void keep_row(void *context, ir_inst *inst) {
  joiner *j = context;
  ir_inst **row = goes_by_rows(j, inst) ? &inst->args.at[rank_of(j, inst) - 2] : &j->row;
  if (*row != j->row) *row = ir_emit(&j->head, (*row)->op, IR_INT, 2, (*row)->args.at);
}

ir_inst *emit_last_axis(emitter *e, size_t member) {
  int64_t offset = (e->plan->loop->rank - 1) * (int64_t)sizeof(xpu_axis) + (int64_t)member;
  return ir_floating(e->kernel, IR_PARAM, IR_INT, offset, XPU_I64);
}

static ir_inst *binary(joiner *j, ir_op op, ir_inst *x, ir_inst *y) {
  return ir_emit(&j->head, op, IR_INT, 2, (ir_inst *[]){x, y});
}

void emit_join_rows(emitter *e) {
  enum { BITS = 24 }; /* of a reciprocal, which is exact for the columns of one run of steps */
  ir_kernel *kernel = e->kernel;
  emit_plan *plan = e->plan;
  ir_region head = {0}, *body = &plan->loop->body->body;
  joiner j = start(e);
  j.head = (ir_builder){kernel, &head, NULL};
  ir_inst *count = emit_last_axis(e, offsetof(xpu_axis, count));
  /* GCC would not move a division of integers out of the loop. */
  ir_inst *ratio =
      ir_binary(&j.head, IR_DIV, ir_float(kernel, IR_F64, 1 << BITS), ir_unary(&j.head, IR_TO_FLOAT, count));
  ir_inst *reciprocal = binary(&j, IR_ADD, ir_unary(&j.head, IR_TO_INT, ratio), ir_int(kernel, 1));
  ir_inst *position = binary(&j, IR_SUB, j.column, emit_last_axis(e, offsetof(xpu_axis, first)));
  plan->rows_on = binary(&j, IR_SHR, binary(&j, IR_MUL32, position, reciprocal), ir_int(kernel, BITS));
  j.true_row = binary(&j, IR_ADD, plan->rows_on, j.row);
  plan->true_column = binary(&j, IR_SUB, j.column, binary(&j, IR_MUL32, plan->rows_on, count));
  ir_walk(*body, keep_row, &j);
  ir_walk(*body, use_true_indices, &j);
  head.last->next = body->first;
  body->first = head.first;
  plan->band.loop = NULL;
  emit_find_shapes(e);
}
