/* Joins the values and heaps of paths that meet.
 *
 * Objects made since the mark are paired up across the edges, one to one, so that aliasing is kept exactly
 * and unreachable ones drop out. Paired objects become one whose numbers are phis: that is why small tables
 * cost nothing. Values that cannot be paired become unions.
 *
 * For a loop, edge 0 is the header: its phis are reused, and it may only grow. */
#include "compiler/front/join.h"
#include "compiler/front/capture.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"

static merged *merged_at(const join *j, int id) { return &j->merged.at[id - j->mark.objects]; }

static const pe_object *source(const join *j, int edge, int id) { return j->edges[edge].heap.objects.at[id]; }

static bool is_new(const join *j, value v) { return pe_has_object(v) && v.id >= j->mark.objects; }

/* ---- Pairing objects ---- */

/* An object that a value may be on one edge. */
typedef struct candidate {
  int edge;
  value value;
} candidate;
typedef XPU_LIST(candidate) candidates;

static void attach(join *j, const candidate *c, int id) {
  if (!id) {
    id = j->mark.objects + j->merged.count;
    XPU_PUSH(j->e->arena, j->merged, (merged){.sources = XPU_NEW(j->e->arena, const pe_object *, j->count)});
  }
  j->partner[c->edge][c->value.id] = id;
  merged *m = merged_at(j, id);
  m->sources[c->edge] = source(j, c->edge, c->value.id);
  if (!m->waiting) XPU_PUSH(j->e->arena, j->work, id);
  m->waiting = true;
}

static void find_partner(join *j, const candidates *all, const candidate *c) {
  const pe_object *object = source(j, c->edge, c->value.id);
  int best = 0;
  bool has_twin = false;
  for (const candidate *other = all->at; other < all->at + all->count; other++) {
    if (other->edge == c->edge || other->value.kind != c->value.kind || other->value.what != c->value.what)
      continue;
    const pe_object *peer = source(j, other->edge, other->value.id);
    int id = j->partner[other->edge][other->value.id];
    bool twin = peer->birth == object->birth;
    has_twin |= twin;
    if (!id || merged_at(j, id)->sources[c->edge]) continue;
    if (twin || (!best && !j->same_births_only && pe_same_shape(peer, object))) best = id;
  }
  if (best || has_twin || !j->same_births_only) attach(j, c, best);
}

static value pair_column(join *j, value *column) {
  candidates all = {0};
  for (int edge = 0; edge < j->count; edge++) {
    if (column[edge].kind != V_UNION && !is_new(j, column[edge])) continue;
    pe_choices choices = pe_choices_of(j->e, column[edge]);
    for (int k = 0; k < choices.count; k++)
      if (is_new(j, choices.at[k].value)) XPU_PUSH(j->e->arena, all, (candidate){edge, choices.at[k].value});
  }
  for (const candidate *c = all.at; c < all.at + all.count; c++)
    if (!j->partner[c->edge][c->value.id]) find_partner(j, &all, c);
  return pe_none;
}

/* ---- Joining values ---- */

/* One class of value, and what it is on each edge where it occurs. */
typedef struct alternative {
  pe_choice choice;
  const pe_choice **on;
} alternative;
typedef XPU_LIST(alternative) alternatives;

static ir_inst *operand_for(join *j, int edge, ir_inst *inst, ir_type type, value whole, int code) {
  evaluator *e = j->e;
  /* The integers of an object that is not there may yet be checked, when they turn into floats. */
  if (!inst && type == IR_INT && whole.kind == V_NONE) return pe_int(e, 0);
  if (!inst) return ir_floating(e->now.kernel, IR_UNDEF, type, 0, 0);
  inst = on_edge(j, edge, inst);
  if (inst->type == type) return inst;
  enter_edge(j, edge);
  if (whole.kind == V_UNION) whole.inst = on_edge(j, edge, whole.inst);
  return pe_widen(e, inst, pe_is_chosen(e, whole, code));
}

/* `leaves` has NULL for edges where any value will do. */
static ir_inst *join_leaf(join *j, ir_inst **leaves, const value *column, const pe_choice **on) {
  ir_inst *some = NULL;
  bool differ = false, missing = false;
  for (int edge = 0; edge < j->count; edge++) {
    missing |= !leaves[edge];
    if (!leaves[edge]) continue;
    differ |= some && some != leaves[edge];
    if (!some || leaves[edge]->type > some->type) some = leaves[edge];
  }
  if (!some) __builtin_unreachable(); /* every class of value comes from some edge */
  ir_inst *phi = leaves[0];
  bool reused = j->is_loop && phi && on_edge(j, 0, phi) != phi && phi->type == some->type &&
                !j->operands[1].at[phi->integer];
  if (!reused) {
    if (!differ && (!missing || ir_is(some, IR_FLOATING) || (j->is_loop && leaves[0]))) return some;
    phi = ir_add_phi(j->e->now.kernel, j->construct, some->type);
    for (int edge = 0; edge < j->count; edge++) XPU_PUSH(j->e->arena, j->operands[edge], NULL);
    if (!differ && !j->is_loop) pe_fact_of(j->e, phi)->only = some;
    j->changed = true;
  }
  for (int edge = reused; edge < j->count; edge++) {
    ir_inst *operand =
        operand_for(j, edge, leaves[edge], phi->type, column[edge], on && on[edge] ? on[edge]->code : 0);
    if (j->is_loop && edge == 0)
      XPU_PUSH(j->e->arena, j->construct->args, operand);
    else
      j->operands[edge].at[phi->integer] = operand;
  }
  return phi;
}

static value renumbered(const join *j, int edge, value v) {
  if (is_new(j, v)) v.id = j->partner[edge][v.id];
  return v;
}

static alternative *find_alternative(const alternatives *all, value like) {
  for (alternative *a = all->at; a < all->at + all->count; a++)
    if (a->choice.value.kind == like.kind && a->choice.value.what == like.what &&
        a->choice.value.id == like.id)
      return a;
  return NULL;
}

/* Codes stay as they are where they can, so that most tags pass unchanged. */
static int free_code(const alternatives *all, int wanted) {
  int beyond = 0;
  bool taken = false;
  for (const alternative *a = all->at; a < all->at + all->count; a++) {
    taken |= a->choice.code == wanted;
    if (a->choice.code >= beyond) beyond = a->choice.code + 1;
  }
  return taken ? beyond : wanted;
}

/* Adds an edge's choices to `all`, and returns its tag in their codes. */
static ir_inst *add_alternatives(join *j, alternatives *all, int edge, value v) {
  evaluator *e = j->e;
  pe_choices choices = pe_choices_of(e, v);
  ir_inst *tag = v.kind == V_UNION ? v.inst : NULL;
  for (const pe_choice *choice = choices.at; choice < choices.at + choices.count; choice++) {
    value like = renumbered(j, edge, choice->value);
    if (!find_alternative(all, like)) {
      alternative fresh = {{free_code(all, choice->code), like},
                           XPU_NEW(e->arena, const pe_choice *, j->count)};
      XPU_PUSH(e->arena, *all, fresh);
    }
    alternative *a = find_alternative(all, like);
    a->on[edge] = choice;
    enter_edge(j, edge);
    if (!tag || a->choice.code != choice->code)
      tag =
          pe_select(e, pe_is_chosen(e, v, choice->code), pe_int(e, a->choice.code), tag ? tag : pe_int(e, 0));
  }
  return tag;
}

/* For what a variable that was `before` at the start of a pass may newly be at its end. */
static void learn_from_choice(join *j, const alternative *fresh, value before, pe_choices all) {
  const value after = fresh->on[1]->value;
  pe_look_for_links(j->e, after, all);
  if (before.kind == V_OBJECT && after.kind == V_OBJECT &&
      source(j, 0, before.id)->items.count != source(j, 1, after.id)->items.count)
    pe_note_changing_sizes(j->e, j->construct);
}

static value join_column(join *j, value *column) {
  evaluator *e = j->e;
  bool plain = !j->is_loop && column[0].kind != V_UNION && !is_new(j, column[0]);
  for (int edge = 1; edge < j->count && plain; edge++) plain = pe_same(column[0], column[edge]);
  if (plain) return column[0];

  alternatives all = {0};
  ir_inst **tags = XPU_NEW(e->arena, ir_inst *, j->count), **leaves = XPU_NEW(e->arena, ir_inst *, j->count);
  /* Only unions have codes to keep, so they go first. */
  for (int round = 0; round < 2; round++)
    for (int edge = 0; edge < j->count; edge++)
      if ((column[edge].kind == V_UNION) == (round == 0))
        tags[edge] = add_alternatives(j, &all, edge, column[edge]);
  pe_choices choices = {0};
  for (alternative *a = all.at; a < all.at + all.count; a++) {
    value v = pe_with_leaves(e, a->choice.value, a->choice.value.leaf_count);
    j->changed |= !a->on[0];
    for (int k = 0; k < v.leaf_count; k++) {
      for (int edge = 0; edge < j->count; edge++) {
        value there = a->on[edge] ? a->on[edge]->value : pe_none;
        leaves[edge] = a->on[edge] ? pe_leaves(&there)[k] : NULL;
      }
      pe_leaves(&v)[k] = join_leaf(j, leaves, column, a->on);
    }
    XPU_PUSH(e->arena, choices, (pe_choice){a->choice.code, v});
  }
  for (int k = 0; j->is_loop && k < all.count; k++)
    if (!all.at[k].on[0]) learn_from_choice(j, &all.at[k], column[0], choices);
  return pe_union(e, all.count > 1 ? join_leaf(j, tags, column, NULL) : NULL, choices);
}

/* ---- Joining objects ---- */

static values join_items(join *j, const pe_object **sources, column_step step, value *column) {
  evaluator *e = j->e;
  values *lists = XPU_NEW(e->arena, values, j->count), items = {0};
  int longest = 0;
  for (int edge = 0; edge < j->count; edge++) {
    if (!sources[edge] || (sources[edge]->local && j->is_pairing)) continue;
    enter_edge(j, edge);
    lists[edge] = sources[edge]->local ? pe_load_items(e, sources[edge]) : sources[edge]->items;
    j->changed |= edge == 0 && sources[edge]->local;
    if (lists[edge].count > longest) longest = lists[edge].count;
  }
  for (int k = j->is_loop && sources[0] ? sources[0]->items.count : longest; k < longest; k++) {
    /* An item that came and went needs only room. */
    if (lists[1].at[k].kind != V_NIL || e->spells_lists_out)
      pe_need_unrolling(e, j->construct, pe_growing_table);
    j->changed = e->has_saved_on_lists = true;
  }
  for (int k = 0; k < longest; k++) {
    for (int edge = 0; edge < j->count; edge++) {
      const pe_object *list = sources[edge];
      /* Beyond a gap, an item is a field. */
      const value *field = list && k >= list->items.count ? pe_member_at(list, pe_integer(e, k + 1)) : NULL;
      column[edge] = field ? *field : list ? pe_at(lists[edge], k) : pe_none;
    }
    XPU_PUSH(e->arena, items, pe_join_member(j, step, column));
  }
  return items;
}

static void join_fields(join *j, const pe_object **sources, column_step step, value *column,
                        pe_object *object) {
  for (int first = 0; first < j->count; first++) {
    for (int k = 0; sources[first] && k < sources[first]->fields.count; k++) {
      value key = sources[first]->fields.at[k].key;
      if ((first > 0 && pe_field_position(object, key) >= 0) ||
          pe_item_position(key, object->items.count) >= 0)
        continue;
      if (j->is_loop && first > 0 && sources[0] && key.kind == V_NUMBER)
        pe_need_unrolling(j->e, j->construct, pe_growing_table);
      for (int edge = 0; edge < j->count; edge++) {
        int found = sources[edge] ? pe_field_position(sources[edge], key) : -1;
        column[edge] = found >= 0 ? sources[edge]->fields.at[found].value : sources[edge] ? pe_nil : pe_none;
      }
      XPU_PUSH(j->e->arena, object->fields, (pe_field){key, pe_join_member(j, step, column)});
    }
  }
}

/* Whether a long list of numbers is the same on every edge, as when a loop that builds it branches. */
static bool has_same_numbers(const join *j, const pe_object **sources) {
  const pe_object *first = sources[0];
  if (j->is_loop || !first || first->local || first->items.count <= PE_SMALL_UNROLL) return false;
  for (int edge = 1; edge < j->count; edge++)
    if (!sources[edge] || sources[edge]->local || sources[edge]->items.at != first->items.at ||
        sources[edge]->items.count != first->items.count)
      return false;
  return pe_item_type(j->e, first) != IR_VOID;
}

/* Applies `step` to each member of the objects, across the edges. */
static pe_object *join_object(join *j, const pe_object **sources, column_step step) {
  evaluator *e = j->e;
  pe_count_step(e);
  const pe_object *some = any_source(sources);
  pe_object object = {
      .function = some->function, .type = some->type, .birth = some->birth, .stamp = ++e->serial};
  value *column = XPU_NEW(e->arena, value, j->count);
  for (int edge = 0; edge < j->count; edge++) {
    column[edge] = sources[edge] ? sources[edge]->metatable : pe_none;
    if (!sources[edge]) continue;
    object.replaced |= sources[edge]->replaced;
    if (!object.copied_as) object.copied_as = sources[edge]->copied_as;
    if (sources[edge]->birth != some->birth) object.birth = ++e->serial;
  }
  j->changed |= object.replaced != some->replaced || object.copied_as != some->copied_as;
  object.metatable = step(j, column);
  bool has_token = false;
  for (int edge = 0; edge < j->count; edge++) {
    has_token |= sources[edge] && sources[edge]->token;
    column[edge] =
        !sources[edge] ? pe_none : pe_scalar(sources[edge]->token ? sources[edge]->token : pe_int(e, 0));
  }
  if (has_token) object.token = step(j, column).inst;
  if (has_same_numbers(j, sources)) {
    object.borrows = true;
    object.items = j->is_pairing ? pe_nothing : pe_borrow_items((pe_object *)some);
  } else if (!pe_join_stored_items(j, sources, &object)) {
    object.items = join_items(j, sources, step, column);
  }
  join_fields(j, sources, step, column, &object);
  return XPU_COPY(e->arena, &object, 1);
}

/* Applies `step` to the edges' values and to the older objects that changed, and returns the results. */
static pe_edge join_roots(join *j, column_step step) {
  evaluator *e = j->e;
  pe_edge joined = j->edges[0];
  joined.values = (values){0};
  joined.heap = pe_fork(e, &j->edges[0].heap);
  joined.heap.objects.count = j->mark.objects;
  for (int edge = 1; edge < j->count; edge++) {
    joined.heap.truths = pe_common_truths(joined.heap.truths, j->edges[edge].heap.truths);
    joined.heap.filled &= j->edges[edge].heap.filled;
  }
  value *column = XPU_NEW(e->arena, value, j->count);
  for (int k = 0; k < j->edges[0].values.count; k++) {
    for (int edge = 0; edge < j->count; edge++) column[edge] = j->edges[edge].values.at[k];
    XPU_PUSH(e->arena, joined.values, step(j, column));
  }
  const pe_object **sources = XPU_NEW(e->arena, const pe_object *, j->count);
  for (int id = 0; id < j->mark.objects; id++) {
    bool touched = false;
    for (int edge = 0; edge < j->count; edge++) {
      sources[edge] = source(j, edge, id);
      touched |= sources[edge]->stamp >= j->mark.stamp;
    }
    if (touched) joined.heap.objects.at[id] = join_object(j, sources, step);
  }
  return joined;
}

/* An object is paired with itself where possible, and only then with others of its shape. */
static void pair_objects(join *j) {
  for (int round = j->count > 1 ? 0 : 1; round < 2; round++) {
    j->same_births_only = round == 0;
    for (int k = 0; k < j->merged.count; k++) XPU_PUSH(j->e->arena, j->work, j->mark.objects + k);
    join_roots(j, pair_column);
    while (j->work.count) {
      merged *m = merged_at(j, j->work.at[--j->work.count]);
      m->waiting = false;
      join_object(j, m->sources, pair_column);
    }
  }
}

/* A variable that a closure shares on one path must be a cell on all. */
static void box_alike(join *j) {
  evaluator *e = j->e;
  for (int k = 0; k < j->edges[0].values.count; k++) {
    bool shared = false;
    for (int edge = 0; edge < j->count; edge++) shared |= pe_is_variable(j->edges[edge].values.at[k]);
    j->changed |= shared && !pe_is_variable(j->edges[0].values.at[k]);
    for (pe_edge *edge = j->edges; shared && edge < j->edges + j->count; edge++) {
      e->now.heap = edge->heap;
      pe_box(e, &edge->values.at[k]);
      edge->heap = e->now.heap;
    }
  }
}

static pe_edge run_join(join *j) {
  evaluator *e = j->e;
  box_alike(j);
  bool any_new = false;
  j->partner = XPU_NEW(e->arena, int *, j->count);
  j->operands = XPU_NEW(e->arena, ir_list, j->count);
  for (int edge = 0; edge < j->count; edge++) {
    j->partner[edge] = XPU_NEW(e->arena, int, j->edges[edge].heap.objects.count);
    any_new |= j->edges[edge].heap.objects.count > j->mark.objects;
    for (int k = 0; j->is_loop && k < j->construct->phis.count; k++)
      XPU_PUSH(e->arena, j->operands[edge], NULL);
  }
  j->is_pairing = true;
  if (any_new) pair_objects(j);
  j->is_pairing = false;
  pe_edge joined = join_roots(j, join_column);
  for (int k = 0; k < j->merged.count; k++)
    XPU_PUSH(e->arena, joined.heap.objects, join_object(j, j->merged.at[k].sources, join_column));
  return joined;
}

static void note_sources(join *j, ir_list operands) {
  for (int k = 0; k < operands.count; k++)
    if (operands.at[k]->type == IR_INT)
      XPU_PUSH(j->e->arena, pe_fact_of(j->e, j->construct->phis.at[k])->sources, operands.at[k]);
}

static void emit_jump(join *j, int edge) {
  enter_edge(j, edge);
  note_sources(j, j->operands[edge]);
  ir_emit(&j->e->now.b, IR_JUMP, IR_VOID, j->operands[edge].count, j->operands[edge].at)->target =
      j->construct;
}

values pe_join(evaluator *e, ir_inst *block, pe_edge *edges, int count, pe_mark mark) {
  join j = {.e = e, .construct = block, .edges = edges, .count = count, .mark = mark};
  const ir_site *site = e->now.b.site;
  pe_edge joined = run_join(&j);
  for (int edge = 0; block && edge < count; edge++) emit_jump(&j, edge);
  e->now.heap = joined.heap;
  e->now.heap.stamp = ++e->serial;
  e->now.b.site = site;
  return joined.values;
}

bool pe_join_loop(evaluator *e, ir_inst *loop, pe_edge edges[2], pe_mark mark) {
  join j = {.e = e, .construct = loop, .is_loop = true, .edges = edges, .count = 2, .mark = mark};
  edges[0] = run_join(&j);
  if (j.changed) return false;
  enter_edge(&j, 1);
  for (const pe_object *list = j.staged.at; list < j.staged.at + j.staged.count; list++)
    pe_store_items(e, list, list->birth, list->items.count);
  for (int k = 0; k < loop->phis.count; k++)
    if (!j.operands[1].at[k]) j.operands[1].at[k] = loop->phis.at[k];
  note_sources(&j, loop->args);
  emit_jump(&j, 1);
  return true;
}
