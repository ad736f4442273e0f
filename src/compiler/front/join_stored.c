/* Joins the parts of tables that some path keeps in a local array. They stay there if all paths agree on the
 * array; otherwise each path copies to one. */
#include "compiler/front/join.h"
#include "compiler/front/stored.h"

/* Two objects that come from different edges may have had one local array. Only the first gets it. */
static bool take_local(join *j, int local) {
  while (j->locals_taken.count <= local) XPU_PUSH(j->e->arena, j->locals_taken, false);
  const bool is_free = local && !j->locals_taken.at[local];
  j->locals_taken.at[local] = true;
  return is_free;
}

/* The integers of an object that is not there may yet be checked, when they turn into floats. Their
 * local array is a new one, so nothing else has it on that edge. */
static void clear_if_missing(join *j, int edge, int local) {
  evaluator *e = j->e;
  if (pe_local_of(e, local)->type != IR_INT || (j->is_loop && edge == 1)) return;
  enter_edge(j, edge);
  pe_counting each = pe_begin_count(e, pe_int(e, pe_local_of(e, local)->length));
  pe_local_store(e, local, each.index, pe_int(e, 0));
  pe_end_count(e, &each);
}

/* The local array for a member that is stored on some edge, and what it surely holds; or V_NONE. */
static value stored_member(join *j, const value *column) {
  evaluator *e = j->e;
  value joined = pe_none;
  ir_type held = IR_VOID, kept = IR_VOID;
  bool is_missing = false;
  for (int edge = 0; edge < j->count; edge++) {
    const value member = column[edge];
    is_missing |= member.kind == V_NONE;
    if (member.kind == V_NONE) continue;
    if (!pe_share_type(&held, pe_scalar_type(e, member))) return pe_none;
    const int local = member.kind == V_STORED ? member.id : 0;
    pe_share_type(&kept, local ? pe_local_of(e, local)->type : held);
    if (joined.kind == V_NONE) joined = (value){.kind = V_STORED, .id = local, .inst = member.inst};
    if (joined.id != local && !j->is_loop) joined.id = 0;
    if (joined.inst != member.inst || (member.inst && on_edge(j, edge, member.inst) != member.inst))
      joined.inst = NULL;
  }
  if (is_missing && joined.inst && !ir_is(joined.inst, IR_FLOATING)) joined.inst = NULL;
  if (held != kept && !pe_is_small_integer(joined.inst)) return pe_none;
  if ((j->is_loop ? column[0].kind == V_NONE : is_missing && kept == IR_INT) || !take_local(j, joined.id) ||
      pe_local_of(e, joined.id)->type != kept)
    joined.id = pe_new_local(e, kept, 1, false);
  return joined;
}

value pe_join_member(join *j, column_step step, value *column) {
  evaluator *e = j->e;
  bool is_stored = false;
  for (int edge = 0; edge < j->count; edge++) is_stored |= column[edge].kind == V_STORED;
  if (!is_stored || j->is_pairing) return step(j, column);
  const value joined = stored_member(j, column);
  if (joined.kind == V_STORED || column[0].kind == V_STORED)
    j->changed |= !pe_same(joined, column[0]) || joined.inst != column[0].inst;
  for (int edge = 0; edge < j->count; edge++) {
    if (column[edge].kind == V_NONE && joined.kind == V_STORED) clear_if_missing(j, edge, joined.id);
    if (column[edge].kind == V_NONE || pe_same(column[edge], joined)) continue;
    enter_edge(j, edge);
    column[edge] = pe_load_member(e, column[edge]);
    ir_inst *to_store = joined.kind == V_STORED ? column[edge].inst : NULL;
    if (!to_store) continue;
    if (j->is_loop && edge == 1)
      XPU_PUSH(e->arena, j->staged, (pe_object){.items = pe_values(e, 1, &column[edge]), .birth = joined.id});
    else
      pe_local_store(e, joined.id, pe_int(e, 0), on_edge(j, edge, to_store));
  }
  return joined.kind == V_NONE ? step(j, column) : joined;
}

static const pe_object *longest_source(const join *j, const pe_object **sources) {
  const pe_object *longest = any_source(sources);
  for (int edge = 0; edge < j->count; edge++)
    if (sources[edge] && sources[edge]->items.count > longest->items.count) longest = sources[edge];
  return longest;
}

/* The type of a local array that can hold the items on every edge, if some edge has one, or IR_VOID. */
static ir_type common_item_type(const join *j, const pe_object **sources) {
  const pe_object *longest = longest_source(j, sources);
  ir_type common = IR_VOID;
  bool wanted = false;
  for (int edge = 0; edge < j->count; edge++) wanted |= sources[edge] && sources[edge]->local;
  for (int edge = 0; edge < j->count && wanted; edge++) {
    if (!sources[edge]) continue;
    const bool fits = sources[edge]->items.count == longest->items.count ||
                      (!j->is_loop && pe_has_gaps(j->e, longest) && !sources[edge]->fields.count);
    if (!fits || !pe_share_type(&common, pe_item_type(j->e, sources[edge]))) return IR_VOID;
  }
  return common;
}

static int choose_local(join *j, const pe_object **sources, ir_type type, bool gaps) {
  const pe_object *first = j->is_loop ? sources[0] : any_source(sources);
  int local =
      first && pe_item_type(j->e, first) == type && pe_has_gaps(j->e, first) == gaps ? first->local : 0;
  for (int edge = 0; edge < j->count && !j->is_loop; edge++)
    if (sources[edge] ? sources[edge]->local != local : type == IR_INT) local = 0;
  if (take_local(j, local)) return local;
  j->changed = true;
  return pe_new_local(j->e, type, longest_source(j, sources)->items.count, gaps);
}

static int join_locals(join *j, const pe_object **sources, ir_type type) {
  evaluator *e = j->e;
  bool gaps = false;
  for (int edge = 0; edge < j->count; edge++) gaps |= sources[edge] && pe_has_gaps(e, sources[edge]);
  int local = choose_local(j, sources, type, gaps);
  for (int edge = 0; edge < j->count; edge++) {
    if (!sources[edge]) clear_if_missing(j, edge, local);
    if (!sources[edge] || sources[edge]->local == local) continue;
    enter_edge(j, edge);
    pe_object from = *sources[edge];
    if (!from.local) from.items = pe_load_items(e, &from);
    for (int k = 0; k < from.items.count && !from.local; k++)
      from.items.at[k].inst = on_edge(j, edge, from.items.at[k].inst);
    /* Lists may change places in a loop, so each goes by way of a spare one. */
    int to = j->is_loop && edge == 1 ? pe_new_local(e, type, from.items.count, gaps) : local;
    pe_store_items(e, &from, to, longest_source(j, sources)->items.count);
    if (to != local)
      XPU_PUSH(e->arena, j->staged, (pe_object){.items = from.items, .local = to, .birth = local});
  }
  return local;
}

static const bool *join_integers(join *j, const pe_object **sources) {
  const pe_object *some = longest_source(j, sources);
  bool *integers = pe_integer_items(j->e, some);
  for (int edge = 0; edge < j->count; edge++) {
    for (int k = 0; sources[edge] && k < sources[edge]->items.count; k++) {
      bool lost = integers[k] && !pe_item_is_integer(j->e, sources[edge], k);
      j->changed |= lost;
      integers[k] &= !lost;
    }
  }
  return integers;
}

bool pe_join_stored_items(join *j, const pe_object **sources, pe_object *object) {
  const ir_type type = common_item_type(j, sources);
  if (!type || j->is_pairing) return type;
  object->items.count = longest_source(j, sources)->items.count;
  object->local = join_locals(j, sources, type);
  object->integers = join_integers(j, sources);
  return true;
}
