/* Makes fewer phis do the work: constant ones go, equal ones become one, and a choice by a tag becomes a phi
 * of its own.
 *
 * A variable that holds one table before a loop and another inside it reaches here as a tag, and each read as
 * select(tag == k, before, inside). Where every source of the tag is a constant, the choice is made at those
 * sources instead. The tag and the undefined values then have no use left. */
#include "compiler/passes/steps.h"

/* Limits on each search, and on how many earlier phis one is compared with, which keep the time linear. */
enum { MOST_STEPS = 64, NEIGHBOURS = 16 };

/* select(tag == wanted, yes, no) */
typedef struct choice {
  ir_inst *tag, *wanted, *yes, *no;
  ir_inst *made;
} choice;
typedef XPU_LIST(choice) choices;

typedef struct note {
  choices made;     /* for a tag that is a phi */
  ir_region before; /* new instructions that go before this one */
} note;

typedef struct merger {
  ir_kernel *kernel;
  ir_flow flow;
  ir_table notes, replacements;
  choices tried; /* what the current search has visited, so that it ends in a loop */
  int steps;
  bool changed;
} merger;

static note *note_of(merger *m, const ir_inst *inst) { return ir_record(&m->notes, inst); }

static void start_search(merger *m) { m->tried.count = m->steps = 0; }

static const choice *find(choices list, choice c) {
  for (int k = list.count - 1; k >= 0 && k >= list.count - 4 * MOST_STEPS; k--)
    if (list.at[k].tag == c.tag && list.at[k].wanted == c.wanted && list.at[k].yes == c.yes &&
        list.at[k].no == c.no)
      return &list.at[k];
  return NULL;
}

static bool is_phi_of(const ir_inst *value, const ir_inst *construct) {
  return value->op == IR_PHI && value->target == construct;
}

/* The choice as one entry to the tag's construct sees it. */
static choice at_entry(choice c, const ir_inst *entry) {
  const ir_inst *construct = c.tag->target;
  ir_inst **parts[] = {&c.tag, &c.yes, &c.no};
  for (int k = 0; k < XPU_COUNT(parts); k++)
    if (is_phi_of(*parts[k], construct)) *parts[k] = entry->args.at[(*parts[k])->integer];
  return c;
}

/* The choice when the tag, a SELECT, yields its operand `side`. */
static choice on_side(choice c, int side) {
  const ir_inst *condition = c.tag->args.at[0];
  ir_inst **parts[] = {&c.tag, &c.yes, &c.no};
  for (int k = 0; k < XPU_COUNT(parts); k++)
    if ((*parts[k])->op == IR_SELECT && (*parts[k])->args.at[0] == condition)
      *parts[k] = (*parts[k])->args.at[side];
  return c;
}

/* Whether the entries to a phi's construct know `value`, which is in reach wherever the phi is used. */
static bool known_at_entries(merger *m, const ir_inst *value, const ir_inst *phi) {
  return is_phi_of(value, phi->target) ||
         ir_depth(ir_place_of(&m->flow, value)->scope) < ir_depth(ir_place_of(&m->flow, phi)->scope);
}

static bool can_resolve(merger *m, choice c) {
  if (c.tag->op == IR_CONST || c.tag->op == IR_UNDEF || find(m->tried, c)) return true;
  if (++m->steps > MOST_STEPS) return false;
  if (c.tag->op == IR_SELECT) return can_resolve(m, on_side(c, 1)) && can_resolve(m, on_side(c, 2));
  if (c.tag->op != IR_PHI || !known_at_entries(m, c.yes, c.tag) || !known_at_entries(m, c.no, c.tag))
    return false;
  XPU_PUSH(m->flow.arena, m->tried, c);
  ir_list entries = ir_place_of(&m->flow, c.tag->target)->entries;
  for (int k = 0; k < entries.count; k++)
    if (!can_resolve(m, at_entry(c, entries.at[k]))) return false;
  return true;
}

/* The chosen value, for use at `user`. */
static ir_inst *resolve(merger *m, choice c, const ir_inst *user) {
  if (c.tag->op == IR_SELECT) {
    ir_inst *yes = resolve(m, on_side(c, 1), user), *no = resolve(m, on_side(c, 2), user);
    return ir_select(&(ir_builder){m->kernel, &note_of(m, user)->before, user->site}, c.tag->args.at[0], yes,
                     no);
  }
  if (c.tag->op != IR_PHI) return c.tag == c.wanted ? c.yes : c.no;
  note *about = note_of(m, c.tag);
  const choice *earlier = find(about->made, c);
  if (earlier) return earlier->made;
  c.made = ir_add_phi(m->kernel, c.tag->target, c.yes->type);
  XPU_PUSH(m->flow.arena, about->made, c);
  /* The operands are reserved first, because resolving them may add further phis here. */
  ir_list entries = ir_place_of(&m->flow, c.tag->target)->entries;
  for (int k = 0; k < entries.count; k++) XPU_PUSH(m->kernel->arena, entries.at[k]->args, NULL);
  for (int k = 0; k < entries.count; k++) {
    ir_inst *value = resolve(m, at_entry(c, entries.at[k]), entries.at[k]);
    entries.at[k]->args.at[c.made->integer] = value;
  }
  return c.made;
}

static void merge_choice(merger *m, ir_inst *select) {
  ir_inst *condition = select->args.at[0];
  choice c = {condition, ir_bool(m->kernel, true), select->args.at[1], select->args.at[2], NULL};
  if (condition->op == IR_EQ && condition->args.at[1]->op == IR_CONST &&
      condition->args.at[1]->type == IR_INT) {
    c.tag = condition->args.at[0];
    c.wanted = condition->args.at[1];
  }
  bool saves_a_phi = c.yes->op == IR_PHI || c.no->op == IR_PHI;
  start_search(m);
  if (c.tag->op != IR_PHI || !saves_a_phi || !can_resolve(m, c)) return;
  ir_replace(&m->replacements, select, resolve(m, c, select));
  m->changed = true;
}

/* Whether two values are computed alike, supposing that the pairs of phis in `tried` are. */
static bool are_equal(merger *m, ir_inst *a, ir_inst *b) {
  if (a == b) return true;
  if (a->op != b->op || a->type != b->type || ++m->steps > MOST_STEPS) return false;
  if (ir_is(a, IR_PURE)) {
    bool equal = a->integer == b->integer;
    for (int k = 0; k < a->args.count && equal; k++) equal = are_equal(m, a->args.at[k], b->args.at[k]);
    return equal;
  }
  if (a->op != IR_PHI || a->target != b->target) return false;
  choice pair = {.yes = a, .no = b};
  if (find(m->tried, pair)) return true;
  XPU_PUSH(m->flow.arena, m->tried, pair);
  ir_list entries = ir_place_of(&m->flow, a->target)->entries;
  for (int k = 0; k < entries.count; k++)
    if (!are_equal(m, entries.at[k]->args.at[a->integer], entries.at[k]->args.at[b->integer])) return false;
  return true;
}

/* Whether all that can reach `value` through phis and selects is one constant, which goes to `constant`. */
static bool has_one_source(merger *m, ir_inst *value, ir_inst **constant) {
  if (value->op == IR_CONST && !*constant) *constant = value;
  if (value == *constant || value->op == IR_UNDEF) return true;
  if (++m->steps > MOST_STEPS) return false;
  if (value->op == IR_SELECT)
    return has_one_source(m, value->args.at[1], constant) && has_one_source(m, value->args.at[2], constant);
  if (value->op != IR_PHI) return false;
  if (find(m->tried, (choice){.tag = value})) return true;
  XPU_PUSH(m->flow.arena, m->tried, (choice){.tag = value});
  ir_list entries = ir_place_of(&m->flow, value->target)->entries;
  for (int k = 0; k < entries.count; k++)
    if (!has_one_source(m, entries.at[k]->args.at[value->integer], constant)) return false;
  return true;
}

/* A constant or an earlier phi that is equal to phi `position`, or NULL. */
static ir_inst *equal_to_phi(merger *m, ir_list phis, int position) {
  ir_inst *constant = NULL;
  start_search(m);
  if (has_one_source(m, phis.at[position], &constant)) return constant;
  for (int k = position > NEIGHBOURS ? position - NEIGHBOURS : 0; k < position; k++) {
    start_search(m);
    if (are_equal(m, phis.at[k], phis.at[position])) return phis.at[k];
  }
  return NULL;
}

static void merge(void *context, ir_inst *inst) {
  merger *m = context;
  if (inst->op == IR_SELECT) merge_choice(m, inst);
  for (int k = 0; k < inst->phis.count; k++) {
    ir_inst *equal = equal_to_phi(m, inst->phis, k);
    if (equal) ir_replace(&m->replacements, inst->phis.at[k], equal);
    m->changed |= equal != NULL;
  }
}

static void insert_new(merger *m, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    for (ir_inst *made = note_of(m, inst)->before.first, *next; made; made = next) {
      next = made->next;
      ir_append(&out, made);
    }
    if (inst->body.first) insert_new(m, &inst->body);
    ir_append(&out, inst);
  }
  *region = out;
}

bool ir_merge_phis(ir_kernel *kernel, xpu_arena *scratch) {
  merger m = {.kernel = kernel,
              .flow = ir_study(kernel, scratch),
              .notes = IR_TABLE(scratch, note),
              .replacements = IR_TABLE(scratch, ir_inst *)};
  IR_EACH_FUNCTION (function, kernel) {
    ir_walk(function->body, merge, &m);
    if (!m.changed) continue;
    insert_new(&m, &function->body);
    ir_substitute_all(&m.replacements, &function->body);
  }
  return m.changed;
}
