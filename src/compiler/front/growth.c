/* A list of numbers or booleans that loops add to under a condition:
 *
 *   for j = 1, 500 do if is_near(j) then near[#near + 1] = j end end
 *
 * Written out, each pass would have to choose among all the lengths so far, as would the code after a
 * `break`. Instead the list gets gaps before the outermost loop, one for each time that such a store may run,
 * and the loops stay loops. */
#include "compiler/front/growth.h"
#include "compiler/front/builtins.h"
#include "compiler/front/fill.h"
#include "compiler/front/index.h"
#include "compiler/front/reach.h"
#include "compiler/front/run.h"
#include "compiler/front/stored.h"

#include <math.h>

enum { FEW_EXITS = 16, MOST_AT_ONCE = 16 /* items that a pass adds */ };

typedef struct site {
  uint64_t path;
  int times;
} site;

typedef struct pe_room {
  int birth; /* of the list */
  ir_type type;
  XPU_LIST(site) sites;
} room;

static bool can_take(evaluator *e, const pe_object *list, ir_type type) {
  for (int k = 0; k < list->fields.count; k++)
    if (list->fields.at[k].key.kind != V_STRING) return false;
  for (int k = 0; k < list->items.count; k++)
    if (pe_item_is_integer(e, list, k) != (type == IR_INT)) return false;
  return !list->token && !list->type && (!list->items.count || pe_item_type(e, list) == type);
}

static void note_extent(evaluator *e, pe_active_loop *active) {
  const bc_instruction *first = &active->function->code[active->header->first];
  if (active->header->heads_for) {
    active->span = pe_for_span(e, first->a, &active->step);
  } else if (first->op == OP_TFORCALL && pe_is_ipairs(pe_register(e, first->a))) {
    const value list = pe_register(e, first->a + 1);
    active->step = 1;
    if (pe_is_fixed_object(list)) active->list = list;
    if (list.kind == V_OBJECT && pe_object_of(e, list)->metatable.kind == V_NIL)
      active->span = pe_int(e, pe_object_of(e, list)->items.count);
  }
}

void pe_make_room(evaluator *e) {
  pe_active_loop *active = e->now.loop;
  note_extent(e, active);
  for (const room *r = active->rooms.at; r < active->rooms.at + active->rooms.count; r++) {
    const value list = {.kind = V_OBJECT, .id = pe_find_birth(&e->now.heap, r->birth)};
    int64_t count = pe_object_of(e, list)->items.count + 1;
    for (int k = 0; k < r->sites.count; k++) count += r->sites.at[k].times;
    pe_lengthen_with_gaps(e, list, r->type, count < PE_MAX_UNROLL ? (int)count : PE_MAX_UNROLL);
  }
}

/* Whether a key is a little more than a length, or than a variable that may count items. */
static bool is_next_key(evaluator *e, const ir_inst *key) {
  const ir_inst *by = key->op == IR_ADD ? key->args.at[1] : NULL;
  if (!by || !pe_is_constant(by) || by->integer < 1 || by->integer > MOST_AT_ONCE) return false;
  return key->args.at[0]->op == IR_PHI || !pe_is_counted(e, key->args.at[0]);
}

static bool counts_from_one(evaluator *e, const ir_inst *key) {
  return key->op == IR_INDUCTION && key->args.at[1] == pe_int(e, 1) && key->args.at[3] == pe_int(e, 1);
}

/* What a variable of nested loops is before them all. */
static const ir_inst *first_value(const ir_inst *inst) {
  while (inst->op == IR_PHI && inst->target->op == IR_LOOP) inst = inst->target->args.at[inst->integer];
  return inst;
}

static double most_passes(evaluator *e, const pe_active_loop *active) {
  int64_t low, high;
  if (active->copies) return active->copies;
  const bool has_length = active->list.kind == V_PLACE ||
                          (pe_is_table(e, active->list) && pe_metatable(e, active->list).kind == V_NIL);
  ir_inst *span = has_length ? pe_raw_length(e, active->list).inst : active->span;
  if (!span || !pe_reach(e, span, &low, &high)) return INFINITY;
  return fmax(1, floor(fmax((double)low / (double)active->step, (double)high / (double)active->step)) + 1);
}

static void count_store(evaluator *e, pe_active_loop *outermost, room *r) {
  double times = 1;
  for (const pe_active_loop *at = e->now.loop; at != outermost->outer; at = at->outer)
    times *= most_passes(e, at);
  if (times == INFINITY) {
    outermost->loop->takes_no_room = true;
    outermost->rooms.count = 0;
    longjmp(outermost->again, 1);
  }
  const site here = {pe_mix(e->now.frame->path, (uint64_t)e->now.frame->pc), (int)fmin(times, PE_MAX_UNROLL)};
  int k = 0;
  while (k < r->sites.count && r->sites.at[k].path != here.path) k++;
  if (k == r->sites.count) XPU_PUSH(e->arena, r->sites, (site){0});
  if (r->sites.at[k].times >= here.times) return;
  r->sites.at[k] = here;
  longjmp(outermost->again, 1);
}

static _Noreturn void ask_for_room(evaluator *e, pe_active_loop *outermost, int birth, ir_type type) {
  e->has_saved_on_lists = true;
  XPU_PUSH(e->arena, outermost->rooms, (room){.birth = birth, .type = type});
  for (pe_active_loop *at = e->now.loop; at != outermost->outer; at = at->outer)
    if (!at->loop->is_needed_after) at->loop->unrolling = PE_ROLLED;
  longjmp(outermost->again, 1);
}

/* The loops that a list is older than. */
typedef struct nest {
  pe_active_loop *outermost;
  const pe_object *before; /* the list as it was then */
  room *room;
  double copies;
  bool leaves_early;
} nest;

static nest nest_of(evaluator *e, const pe_object *list) {
  nest n = {.copies = 1};
  for (pe_active_loop *at = e->now.loop; at && !n.room; at = at->outer) {
    const int id = pe_find_birth(at->entry, list->birth);
    if (id < 0) break;
    n.outermost = at, n.before = at->entry->objects.at[id];
    n.copies *= at->copies ? at->copies : 1;
    n.leaves_early |= at->copies > FEW_EXITS && !pe_runs_to_its_end(at);
    for (int k = 0; k < at->rooms.count; k++)
      if (at->rooms.at[k].birth == list->birth) n.room = &at->rooms.at[k];
  }
  return n;
}

static bool wants_room(evaluator *e, const nest *n, const pe_object *list, const ir_inst *key) {
  const int added = list->items.count - n->before->items.count;
  if (pe_is_constant(key)) return added == FEW_EXITS && n->leaves_early;
  if (!is_next_key(e, key)) return false;
  if (!added && first_value(key->args.at[0]) == pe_int(e, list->items.count) && list->items.count)
    return true;
  /* A short list is best in registers, unless a counter hides how far it reaches. */
  const bool is_long = pe_is_worth_memory(list->items.count + (int)fmin(n->copies, PE_MAX_UNROLL) - 1, false);
  return pe_has_gaps(e, n->before) || (added > 0 && (is_long || key->args.at[0]->op == IR_PHI));
}

bool pe_has_room(evaluator *e, value table, value key, value item) {
  const pe_object *list = pe_object_of(e, table);
  if (e->spells_lists_out || !pe_is_integer(key) || !pe_scalar_type(e, item) ||
      (pe_is_constant(key.inst) && key.inst->integer != list->items.count + 1))
    return false;
  const nest n = nest_of(e, list);
  if (n.room && !pe_is_constant(key.inst) && !pe_always_within(e, key.inst, list->items.count)) {
    if (pe_is_counted(e, key.inst) && !is_next_key(e, key.inst) && !counts_from_one(e, key.inst))
      return false;
    count_store(e, n.outermost, n.room);
  }
  if (!n.room && n.outermost && !n.outermost->loop->takes_no_room && wants_room(e, &n, list, key.inst) &&
      can_take(e, n.before, item.inst->type))
    ask_for_room(e, n.outermost, list->birth, item.inst->type);
  return n.room;
}
