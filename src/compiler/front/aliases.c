/* For loops that shuffle tables between variables, as in `if trial.cost < best.cost then best = trial end`.
 *
 * Tracking which variables are the same table would need ever more unions. Instead each variable gets a copy
 * of its own, and copies of one table carry the same token, a number. Comparing tables compares tokens, and
 * a store goes to every copy with the same token. Where neither happens, the tokens are dead code. */
#include "compiler/front/index.h"
#include "compiler/front/paths.h"
#include "compiler/front/stored.h"

enum { MAX_COPIES = 256 }; /* tables that refer to each other would be copied for ever */

typedef struct separator {
  evaluator *e;
  pe_mark mark;
  int limit; /* of the heap's size */
  bool *seen;
  ir_inst *last_token;
} separator;

static value own_copy(separator *s, value v) {
  evaluator *e = s->e;
  if (v.kind == V_UNION) {
    pe_choices choices = pe_choices_of(e, v);
    choices.at = XPU_COPY(e->arena, choices.at, choices.count);
    for (int k = 0; k < choices.count; k++) choices.at[k].value = own_copy(s, choices.at[k].value);
    return pe_union(e, v.inst, choices);
  }
  if (v.kind != V_OBJECT || v.id < s->mark.objects || pe_object_of(e, v)->function) return v;
  bool first = !s->seen[v.id];
  s->seen[v.id] = true;
  if (first || e->now.heap.objects.count == s->limit) return v;
  pe_object *original = pe_change(e, v);
  ir_inst *fresh = s->last_token = pe_op(e, IR_ADD, s->last_token, pe_int(e, 1));
  original->token = original->token
                        ? pe_select(e, pe_op(e, IR_EQ, original->token, pe_int(e, 0)), fresh, original->token)
                        : fresh;
  v = pe_new_object(e, V_OBJECT, pe_load_object(e, original));
  s->seen[v.id] = true;
  return v;
}

static void separate_members(separator *s, value v) {
  evaluator *e = s->e;
  pe_object members = pe_copy_object(e, pe_object_of(e, v));
  for (int k = 0; k < members.items.count && !members.local; k++)
    members.items.at[k] = own_copy(s, members.items.at[k]);
  for (int k = 0; k < members.fields.count; k++)
    members.fields.at[k].value = own_copy(s, members.fields.at[k].value);
  pe_change(e, v)->items = members.items;
  pe_change(e, v)->fields = members.fields;
}

static bool has_several_objects(value v, pe_mark mark) {
  const pe_choices *choices = v.what;
  int count = 0;
  for (int k = 0; v.kind == V_UNION && k < choices->count; k++)
    count += pe_has_object(choices->at[k].value) && choices->at[k].value.id >= mark.objects;
  return count > 1;
}

/* The union with several objects that has this number, made ready to be changed, or NULL. */
static value *find_union(evaluator *e, values roots, pe_mark mark, int number) {
  for (int k = 0; k < roots.count; k++)
    if (has_several_objects(roots.at[k], mark) && number-- == 0) return &roots.at[k];
  for (value v = {.kind = V_OBJECT}; v.id < e->now.heap.objects.count; v.id++) {
    const pe_object *object = pe_object_of(e, v);
    for (int k = 0; k < object->items.count && !object->local; k++)
      if (has_several_objects(object->items.at[k], mark) && number-- == 0)
        return &pe_change(e, v)->items.at[k];
    for (int k = 0; k < object->fields.count; k++)
      if (has_several_objects(object->fields.at[k].value, mark) && number-- == 0)
        return &pe_change(e, v)->fields.at[k].value;
  }
  return NULL;
}

/* On the path of one choice the others are unreachable, so the join pairs them up. */
static values merge_choices(evaluator *e, values roots, pe_mark mark) {
  for (int number = 0, round = 0; round < MAX_COPIES && find_union(e, roots, mark, number); round++) {
    int before = e->now.heap.objects.count;
    pe_split split = {.whole = *find_union(e, roots, mark, number), .label = pe_open(e)};
    split.label->mark = mark;
    for (value choice; pe_next_choice(e, &split, &choice);) {
      values narrowed = pe_values(e, roots.count, roots.at);
      *find_union(e, narrowed, mark, number) = choice;
      pe_leave(e, split.label, narrowed);
    }
    roots = pe_close(e, split.label);
    number += e->now.heap.objects.count >= before;
  }
  return roots;
}

values pe_separate(evaluator *e, values roots, pe_mark mark) {
  roots = pe_collect(e, roots, mark); /* references from what is unreachable would count */
  int limit = e->now.heap.objects.count + MAX_COPIES;
  separator s = {e, mark, limit, XPU_NEW(e->arena, bool, limit), pe_int(e, 0)};
  for (value v = {.kind = V_OBJECT}; v.id < e->now.heap.objects.count; v.id++)
    if (pe_object_of(e, v)->token) s.last_token = pe_op(e, IR_MAX, s.last_token, pe_object_of(e, v)->token);
  for (int k = 0; k < roots.count; k++) roots.at[k] = own_copy(&s, roots.at[k]);
  for (value v = {.kind = V_OBJECT}; v.id < e->now.heap.objects.count; v.id++) separate_members(&s, v);
  return merge_choices(e, roots, mark);
}

ir_inst *pe_are_copies(evaluator *e, value a, value b) {
  const pe_object *left = pe_object_of(e, a), *right = pe_object_of(e, b);
  if (!left->token || !right->token || left->type != right->type) return ir_bool(e->now.kernel, false);
  return pe_op(e, IR_AND, pe_op(e, IR_EQ, left->token, right->token),
               pe_op(e, IR_LT, pe_int(e, 0), left->token));
}

void pe_set_in_copies(evaluator *e, value table, value key, value item,
                      void (*set)(evaluator *, value, value, value)) {
  bool fixed = pe_is_fixed_key(e, &key);
  for (value other = {.kind = V_OBJECT};
       pe_object_of(e, table)->token && other.id < e->now.heap.objects.count; other.id++) {
    if (other.id == table.id || !pe_object_of(e, other)->token) continue;
    if (fixed) {
      value_kind here = pe_table_get(e, table, key).kind, there = pe_table_get(e, other, key).kind;
      if (here != there && here != V_UNION && there != V_UNION) continue;
    }
    pe_label *label = pe_open(e);
    pe_branch branch = pe_if(e, pe_are_copies(e, table, other));
    if (!e->now.dead) set(e, other, key, item);
    pe_leave(e, label, pe_nothing);
    pe_else(e, &branch);
    pe_leave(e, label, pe_nothing);
    pe_close(e, label);
  }
}
