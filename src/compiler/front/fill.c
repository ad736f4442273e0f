/* A table gets its keys while compiling, so a loop that adds to one is unrolled, and a long one would take
 * the C compiler many seconds. This spares the usual kind:
 *
 *   for k = 2, 100 do t[k] = x[i][k] - t[k - 1] end
 *
 * The list has its full length from the start, in a local array. That cannot be told from Lua as long as
 * every pass stores the same type at the next key, the loop runs to its end, and nothing looks at a later
 * item. At the first sign of anything else the loop is unrolled after all. So it is where that would tell the
 * evaluator or the prover more. */
#include "compiler/front/fill.h"
#include "compiler/front/index.h"
#include "compiler/front/run.h"
#include "compiler/front/stored.h"
#include "compiler/passes/flow.h"

enum {
  MOST_FILLS = 32 /* at a time: the bits of pe_heap.filled */,
  DEEPEST = 8,
  MOST_PEELED = 3,
  SHORTEST = 6
};

static _Noreturn void give_up(evaluator *e, const pe_active_loop *active) {
  pe_need_unrolling(e, active->loop->inst, pe_growing_table);
}

/* Keys below 1 are not items, so passes that use them go before the loop. */
static _Noreturn void peel(evaluator *e, pe_active_loop *active, int64_t passes) {
  if (passes > MOST_PEELED - active->peeled) give_up(e, active);
  active->peeled += (int)passes;
  active->fills.count = 0;
  longjmp(active->again, 1);
}

/* The INDUCTION that a key is `offset` more than, or NULL. */
static const ir_inst *counter_of(value key, int64_t *offset) {
  const ir_inst *inst = key.kind == V_NUMBER ? key.inst : NULL;
  *offset = 0;
  if (inst && inst->op == IR_ADD && pe_is_constant(inst->args.at[1]))
    *offset = inst->args.at[1]->integer, inst = inst->args.at[0];
  return inst && inst->op == IR_INDUCTION && *offset == (int32_t)*offset ? inst : NULL;
}

static bool counts_with(const pe_active_loop *active, const ir_inst *counter) {
  return counter && counter->args.at[0]->target == active->loop->inst;
}

static ir_type type_of(value item) {
  return item.kind == V_NUMBER || item.kind == V_BOOLEAN ? item.inst->type : IR_VOID;
}

static bool is_list_of(evaluator *e, const pe_object *list, ir_type type, int count) {
  for (int k = 0; k < list->fields.count; k++)
    if (pe_is_integer(list->fields.at[k].key) && list->fields.at[k].key.inst->integer > 0) return false;
  for (int k = 0; k < count; k++)
    if (pe_item_is_integer(e, list, k) != (type == IR_INT)) return false;
  return list->metatable.kind == V_NIL && !list->token && !pe_has_gaps(e, list) &&
         (!count || pe_item_type(e, list) == type);
}

void pe_try_filling(evaluator *e, value table, value key, value item) {
  int64_t offset;
  const ir_inst *counter = counter_of(key, &offset);
  pe_active_loop *active = e->now.loop;
  while (active && !counts_with(active, counter)) active = active->outer;
  if (!active || e->spells_lists_out) return;
  const pe_object *list = pe_object_of(e, table);
  const ir_type type = type_of(item);
  if (!type || !is_list_of(e, list, type, list->items.count)) return;
  ir_inst *const *ends = counter->args.at + 1;
  for (int k = 0; k < 3; k++) {
    pe_need_constant(e, ends[k], pe_growing_table);
    if (!pe_is_constant(ends[k]) || ends[k]->integer != (int32_t)ends[k]->integer) return;
  }
  const int64_t before = ends[0]->integer + offset - 1, length = ends[1]->integer + offset;
  const int64_t passes = length - before;
  const bool is_long =
      passes > PE_SMALL_UNROLL || (passes >= SHORTEST && passes * e->now.unrolled > PE_SMALL_COPIES);
  if (ends[2]->integer != 1 || (!is_long && !active->peeled) || length > PE_MAX_UNROLL) return;
  if (before < 0 && !list->items.count) peel(e, active, -before);
  if (before != list->items.count) return;
  XPU_PUSH(e->arena, active->fills,
           (pe_fill){.birth = list->birth,
                     .type = type,
                     .offset = offset,
                     .before = (int)before,
                     .length = (int)length});
  e->has_saved_on_lists = true;
  longjmp(active->again, 1);
}

static bool is_within(const bc_node *node, const bc_node *header) {
  const bc_node *loop = node->loop;
  while (loop && loop != header) loop = loop->outer;
  return loop != NULL;
}

bool pe_runs_to_its_end(const pe_active_loop *active) {
  const bc_function *function = active->function;
  const bc_node *header = active->header;
  for (int k = 0; k < function->nodes.count; k++) {
    const bc_node *node = function->nodes.at[k];
    if (!is_within(node, header) || node->jump == header) continue;
    if ((node->next && !is_within(node->next, header)) || (node->jump && !is_within(node->jump, header)))
      return false;
  }
  return true;
}

/* Joins renumber objects, and a list that is made inside the loop is not there at all. */
static value find_list(evaluator *e, const pe_fill *fill) {
  const int id = pe_find_birth(&e->now.heap, fill->birth);
  if (id < 0) give_up(e, e->now.loop);
  return (value){.kind = V_OBJECT, .id = id};
}

void pe_begin_filling(evaluator *e) {
  pe_active_loop *active = e->now.loop;
  int bit = 0;
  for (const pe_active_loop *outer = active->outer; outer; outer = outer->outer) bit += outer->fills.count;
  active->is_worth_filling = false;
  for (pe_fill *fill = active->fills.at; fill < active->fills.at + active->fills.count; fill++, bit++) {
    const value table = find_list(e, fill);
    const pe_object *start = pe_object_of(e, table);
    if (bit >= MOST_FILLS || !pe_runs_to_its_end(active) || start->items.count != fill->before ||
        !is_list_of(e, start, fill->type, fill->before))
      give_up(e, active);
    const int local = pe_new_local(e, fill->type, fill->length, false);
    pe_store_items(e, start, local, fill->length);
    pe_object *list = pe_change(e, table);
    list->items = (values){.count = fill->length}, list->local = local, list->integers = NULL;
    fill->local = local, fill->bit = UINT32_C(1) << bit;
    e->now.heap.filled &= ~fill->bit;
  }
}

void pe_check_filling(evaluator *e) {
  const pe_active_loop *active = e->now.loop;
  for (int k = 0; k < active->fills.count; k++)
    if (!active->is_worth_filling || !(e->now.heap.filled & active->fills.at[k].bit)) give_up(e, active);
}

/* A captured list gives nil and integers only at keys that are constants, and the prover follows those best.
 */
static void find_gain(void *context, ir_inst *inst) {
  *(bool *)context |= inst->op == IR_BLOCK_LOAD || inst->op == IR_STORE || inst->op == IR_ATOMIC;
}

void pe_end_filling(evaluator *e, const ir_inst *counter) {
  const pe_active_loop *active = e->now.loop;
  if (!active->fills.count) return;
  const ir_inst *loop = active->loop->inst;
  bool gains_by_unrolling = false;
  ir_walk(loop->body, find_gain, &gains_by_unrolling);
  for (int k = 0; k < loop->phis.count; k++) {
    const ir_inst *phi = loop->phis.at[k];
    const ir_list sources = pe_fact_of(e, phi)->sources;
    gains_by_unrolling |= phi != counter && sources.count && sources.at[sources.count - 1] != phi;
  }
  if (gains_by_unrolling) give_up(e, active);
}

static const pe_fill *fill_of(evaluator *e, const pe_object *list, pe_active_loop **active) {
  for (*active = e->now.loop; *active && list->local; *active = (*active)->outer)
    for (int k = 0; k < (*active)->fills.count; k++)
      if ((*active)->fills.at[k].local == list->local) return &(*active)->fills.at[k];
  return NULL;
}

bool pe_is_being_filled(evaluator *e, const pe_object *list) {
  pe_active_loop *active;
  return fill_of(e, list, &active);
}

void pe_need_items(evaluator *e, const pe_object *list, int count) {
  pe_active_loop *active;
  const pe_fill *fill = fill_of(e, list, &active);
  if (fill && count > fill->before) give_up(e, active);
}

bool pe_get_while_filling(evaluator *e, value table, value key, value *item) {
  pe_active_loop *active;
  const pe_fill *fill = fill_of(e, pe_object_of(e, table), &active);
  if (!fill || key.kind != V_NUMBER || pe_is_constant(key.inst)) return false;
  int64_t offset;
  if (!counts_with(active, counter_of(key, &offset)) || table.id < e->now.team_objects) give_up(e, active);
  const int64_t behind = fill->offset - offset;
  if (behind > fill->before) peel(e, active, behind - fill->before);
  if (behind < 0 || (!behind && !(e->now.heap.filled & fill->bit))) give_up(e, active);
  *item = pe_scalar(pe_local_load(e, fill->local, pe_op(e, IR_SUB, key.inst, pe_int(e, 1))));
  return true;
}

/* Whether unrolling would leave a value unknown. An integer counts only if the prover could not follow it. */
static bool stays_unknown(const ir_inst *inst, bool is_integer, int depth) {
  if (inst->op == IR_CONST || inst->op == IR_PARAM || inst->op == IR_INDUCTION) return false;
  if (!depth || inst->op == IR_INDEX || inst->op == IR_ITERATION || inst->op == IR_LOCAL_LOAD)
    return !is_integer;
  bool unknown = !ir_is(inst, IR_PURE);
  for (int k = 0; k < inst->args.count && !unknown; k++)
    unknown = stays_unknown(inst->args.at[k], is_integer, depth - 1);
  return unknown;
}

bool pe_set_while_filling(evaluator *e, value table, value key, value item) {
  pe_active_loop *active;
  const pe_fill *fill = fill_of(e, pe_object_of(e, table), &active);
  if (!fill || key.kind != V_NUMBER) return false;
  int64_t offset;
  if (!counts_with(active, counter_of(key, &offset)) || offset != fill->offset ||
      type_of(item) != fill->type || !is_list_of(e, pe_object_of(e, table), fill->type, 0))
    give_up(e, active);
  const bool is_integer = pe_is_integer(item), unknown = stays_unknown(item.inst, is_integer, DEEPEST);
  if (is_integer && !unknown) give_up(e, active);
  active->is_worth_filling |= unknown;
  pe_local_store(e, fill->local, pe_op(e, IR_SUB, key.inst, pe_int(e, 1)), item.inst);
  e->now.heap.filled |= fill->bit;
  return true;
}
