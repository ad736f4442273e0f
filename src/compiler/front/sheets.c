/* `A[i][j]` or `atoms[i].x` in a list of local tables would take a branch for each table that `i` may choose.
 * Instead the rows, or that member of each, move to local arrays of their own, and those are placed side by
 * side in a larger one, a sheet. The union's tag then gives an address.
 *
 * Placing moves no data, since it holds for the whole kernel. So the tables stay objects like any others. */
#include "compiler/front/sheets.h"
#include "compiler/front/columns.h"
#include "compiler/front/fill.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"
#include "compiler/front/team.h"
#include "compiler/passes/flow.h"

#include <stdlib.h>

/* ---- Placing local arrays ---- */

typedef struct pe_placing {
  int sheet; /* a local array, or 0 */
  int offset;
} placing;

static placing *placing_of(evaluator *e, int local) {
  while (e->placings.count <= local) XPU_PUSH(e->arena, e->placings, (placing){0});
  return &e->placings.at[local];
}

/* Sheets may lie in others. */
static placing outermost(evaluator *e, int local) {
  placing at = {local, 0};
  for (placing in; (in = *placing_of(e, at.sheet)).sheet;) at = (placing){in.sheet, at.offset + in.offset};
  return at;
}

static int by_code(const void *a, const void *b) {
  return ((const pe_choice *)a)->code - ((const pe_choice *)b)->code;
}

/* Makes one sheet hold the local array of each choice. */
static int place_together(evaluator *e, const int *locals, int count) {
  int sheet = outermost(e, locals[0]).sheet, together = 1;
  while (together < count && outermost(e, locals[together]).sheet == sheet) together++;
  if (together == count) return sheet;
  sheet = pe_new_local(e, pe_local_of(e, sheet)->type, 0, false);
  for (int k = 0; k < count; k++) {
    const int part = outermost(e, locals[k]).sheet;
    if (part == sheet) continue;
    *placing_of(e, part) = (placing){sheet, pe_local_of(e, sheet)->length};
    pe_local_of(e, sheet)->length += pe_local_of(e, part)->length;
  }
  return sheet;
}

static void lay_out_region(evaluator *e, ir_region *region) {
  ir_inst *inst = region->first, *next;
  for (*region = (ir_region){0}; inst; inst = next) {
    next = inst->next;
    inst->next = NULL;
    lay_out_region(e, &inst->body);
    if (inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE) {
      const placing at = outermost(e, (int)inst->integer + 1);
      inst->integer = at.sheet - 1;
      inst->args.at[0] = ir_binary(&(ir_builder){e->now.kernel, region, inst->site}, IR_ADD, inst->args.at[0],
                                   pe_int(e, at.offset));
    }
    ir_append(region, inst);
  }
}

void pe_lay_out_sheets(evaluator *e) {
  if (!e->placings.count) return;
  IR_EACH_FUNCTION (function, e->now.kernel) lay_out_region(e, &function->body);
}

/* ---- Which tables go to sheets ---- */

/* The tables of a union, in the order of their codes. */
typedef struct family {
  value whole;
  pe_choices tables;
  const pe_object *first;
  bool by_rows; /* all items of each go to memory, and not just one member */
  bool gaps;    /* in the rows */
  ir_type type;
} family;

static bool are_alike(evaluator *e, const family *f) {
  for (const pe_choice *choice = f->tables.at; choice < f->tables.at + f->tables.count; choice++) {
    if (choice->value.kind != V_OBJECT || !pe_is_table(e, choice->value)) return false;
    const pe_object *table = pe_object_of(e, choice->value);
    /* A table that is replaced by a new one would have to be copied in and out all the time. */
    if (table->token || table->copied_as || pe_gets_replaced(e, table)) return false;
  }
  return true;
}

/* Whether all its integers would come back from floats, unless a float may have been stored there. */
static bool can_widen(evaluator *e, const pe_object *row) {
  if (row->local) return pe_item_type(e, row) == IR_F64;
  for (int k = 0; k < row->items.count; k++)
    if (pe_item_is_integer(e, row, k) && !pe_is_small_integer(row->items.at[k].inst)) return false;
  return true;
}

static bool suits_rows(evaluator *e, family *f, value key, ir_type stored) {
  bool in_memory = false, has_metatable = false;
  for (const pe_choice *choice = f->tables.at; choice < f->tables.at + f->tables.count; choice++) {
    const pe_object *row = pe_object_of(e, choice->value);
    if (row->items.count != f->first->items.count || !pe_share_type(&f->type, pe_item_type(e, row)))
      return false;
    f->gaps |= pe_has_gaps(e, row);
    has_metatable |= row->metatable.kind != V_NIL;
    if (row->fields.count != f->first->fields.count) return false;
    for (int k = 0; k < row->fields.count; k++)
      if (pe_field_position(f->first, row->fields.at[k].key) < 0) return false;
    in_memory |= row->local;
  }
  for (int k = 0; k < f->tables.count && f->type == IR_F64 && stored != IR_F64; k++)
    if (!can_widen(e, pe_object_of(e, f->tables.at[k].value))) return false;
  if (has_metatable && (f->gaps || !pe_is_constant(key.inst))) return false;
  const bool counted = pe_is_counted(e, f->whole.inst) && pe_is_counted(e, key.inst);
  return in_memory || pe_is_worth_memory(f->tables.count * f->first->items.count, counted);
}

static bool suits_members(evaluator *e, family *f, value key, ir_type stored) {
  bool in_memory = false, differ = stored;
  for (const pe_choice *choice = f->tables.at; choice < f->tables.at + f->tables.count; choice++) {
    const value *member = pe_member_at(pe_object_of(e, choice->value), key);
    if (!member || !pe_share_type(&f->type, pe_scalar_type(e, *member))) return false;
    in_memory |= member->kind == V_STORED;
    differ |= !member->inst || member->inst != pe_member_at(f->first, key)->inst;
  }
  /* An integer must stay one, unless a float may be stored there. */
  for (int k = 0; k < f->tables.count && stored != IR_F64; k++) {
    const value member = *pe_member_at(pe_object_of(e, f->tables.at[k].value), key);
    if (pe_scalar_type(e, member) != f->type && (stored || !pe_is_small_integer(member.inst))) return false;
  }
  return differ && (in_memory || pe_is_worth_memory(f->tables.count, pe_is_counted(e, f->whole.inst)));
}

static value shortest_row(evaluator *e, const family *f) {
  value shortest = f->tables.at[0].value;
  for (const pe_choice *choice = f->tables.at; choice < f->tables.at + f->tables.count; choice++)
    if (pe_object_of(e, choice->value)->items.count < pe_object_of(e, shortest)->items.count)
      shortest = choice->value;
  return shortest;
}

/* `item` is what will be stored, or V_NONE. */
static bool find_family(evaluator *e, value tables, value *key, value item, family *f) {
  if (tables.kind != V_UNION || e->spells_lists_out || e->now.dead ||
      (key->kind != V_NUMBER && key->kind != V_STRING))
    return false;
  *f = (family){.whole = tables, .tables = pe_choices_of(e, pe_assume_nil(e, tables, false))};
  const value there = pe_assume_nil(e, item, false);
  f->gaps = item.kind != V_NONE && !pe_same(item, there);
  if (f->tables.count < 2 || !are_alike(e, f) ||
      (there.kind != V_NONE && !pe_share_type(&f->type, pe_scalar_type(e, there))))
    return false;
  f->tables.at = XPU_COPY(e->arena, f->tables.at, f->tables.count);
  qsort(f->tables.at, (size_t)f->tables.count, sizeof(pe_choice), by_code);
  f->first = pe_object_of(e, f->tables.at[0].value);
  f->by_rows = !pe_is_fixed_key(e, key);
  if (f->by_rows && there.kind != V_NONE && pe_may_grow(e, shortest_row(e, f), *key)) {
    pe_need_constant(e, tables.inst, pe_growing_table); /* before the inner loop, which may then stay one */
    return false;
  }
  if (f->by_rows && !f->first->local) pe_prefer_constant(e, key->inst, PE_UNROLL_IF_SMALL);
  for (int k = 0; k < f->tables.count; k++) {
    const pe_object *table = pe_object_of(e, f->tables.at[k].value);
    pe_need_items(e, table, table->items.count);
    f->by_rows |= table->local && pe_item_position(*key, table->items.count) >= 0;
  }
  const ir_type stored = pe_scalar_type(e, there);
  return f->by_rows ? suits_rows(e, f, *key, stored) : !f->gaps && suits_members(e, f, *key, stored);
}

/* ---- Reading and writing ---- */

typedef struct address {
  int sheet;
  ir_inst *start; /* of the chosen row or member */
} address;

static address move_to_sheet(evaluator *e, const family *f, value key) {
  const pe_choice *tables = f->tables.at;
  const int count = f->tables.count;
  pe_check_not_nil(e, f->whole);
  e->has_saved_on_lists = true;
  int *locals = XPU_NEW(e->arena, int, count);
  for (int k = 0; k < count; k++)
    locals[k] = f->by_rows ? pe_keep_items(e, tables[k].value, f->type, f->gaps)
                           : pe_keep_member(e, tables[k].value, key, f->type);
  const int sheet = place_together(e, locals, count);
  int64_t *offsets = XPU_NEW(e->arena, int64_t, count);
  for (int k = 0; k < count; k++) offsets[k] = outermost(e, locals[k]).offset;
  return (address){sheet, pe_number_of_choice(e, f->whole, f->tables, offsets)};
}

static bool is_integer_in_all(evaluator *e, const family *f, value key) {
  for (int k = 0; k < f->tables.count; k++)
    if (!pe_reads_integer(e, pe_object_of(e, f->tables.at[k].value), key)) return false;
  return true;
}

static values keys_beside_items(evaluator *e, const family *f) {
  return pe_from(pe_keys(e, f->tables.at[0].value), f->first->items.count);
}

bool pe_get_from_sheet(evaluator *e, value tables, value key, value *item) {
  family f;
  if (!find_family(e, tables, &key, pe_none, &f)) return false;
  const address at = move_to_sheet(e, &f, key);
  if (!f.by_rows) {
    *item = pe_scalar(pe_local_load(e, at.sheet, at.start));
    return true;
  }
  ir_inst *position, *inside = pe_is_item(e, key.inst, f.first->items.count, &position);
  const int count = f.first->items.count;
  position = pe_op(e, IR_ADD, at.start, pe_select(e, inside, position, pe_int(e, 0)));
  *item = pe_scalar(pe_local_load(e, at.sheet, position));
  if (f.type == IR_F64 && is_integer_in_all(e, &f, key)) item->inst = pe_op1(e, IR_TO_INT, item->inst);
  if (f.gaps)
    *item = pe_or_nil(e, pe_op(e, IR_AND, inside, pe_is_there(e, at.sheet, count, position)), *item);
  else
    *item = pe_item_or_nil(e, key, count, inside, *item);
  if (!pe_is_constant(key.inst))
    *item = pe_lookup(e, pe_assume_nil(e, tables, false), key, keys_beside_items(e, &f), *item);
  return true;
}

/* What was known of the places that a store may have reached no longer holds. */
static void forget(evaluator *e, const family *f, value key, value item) {
  for (const pe_choice *choice = f->tables.at; choice < f->tables.at + f->tables.count; choice++) {
    const pe_object *table = pe_object_of(e, choice->value);
    if (!f->by_rows && pe_member_at(table, key)->inst)
      pe_member_at(pe_change(e, choice->value), key)->inst = NULL;
    if (!f->by_rows || !table->integers || item.kind == V_NONE || pe_is_integer(item)) continue;
    bool *integers = pe_is_constant(key.inst) ? pe_integer_items(e, table) : NULL;
    if (integers) integers[key.inst->integer - 1] = false;
    pe_change(e, choice->value)->integers = integers;
  }
}

bool pe_set_in_sheet(evaluator *e, value tables, value key, value item) {
  family f;
  if (!find_family(e, tables, &key, item, &f)) return false;
  for (int k = 0; k < f.tables.count; k++) pe_check_own(e, f.tables.at[k].value, tables.name);
  const address at = move_to_sheet(e, &f, key);
  forget(e, &f, key, pe_assume_nil(e, item, false));
  if (!f.by_rows) {
    pe_local_store(e, at.sheet, at.start, item.inst);
    return true;
  }
  const values others = pe_is_constant(key.inst) ? pe_nothing : keys_beside_items(e, &f);
  pe_label *label = pe_open(e);
  for (const value *other = others.at; other < others.at + others.count; other++) {
    if (other->kind != V_NUMBER) continue;
    pe_branch branch = pe_if(e, pe_equal(e, key, *other, true).inst);
    pe_leave(e, label, pe_raw_assign(e, pe_assume_nil(e, tables, false), *other, item));
    pe_else(e, &branch);
  }
  ir_inst *position, *inside = pe_is_item(e, key.inst, f.first->items.count, &position),
                     *nil = pe_is_nil(e, item);
  pe_check(e, pe_op(e, IR_OR, inside, nil), PE_FORMAT(e, "key \1 would grow a table: %s", pe_growing_table),
           key.inst);
  if (f.gaps) {
    pe_leave_if(e, label, pe_op1(e, IR_NOT, inside), pe_nothing);
    pe_set_there(e, at.sheet, f.first->items.count, at.start, position, pe_op1(e, IR_NOT, nil));
    pe_leave_if(e, label, nil, pe_nothing);
  }
  if (!e->now.dead)
    pe_local_store(e, at.sheet, pe_op(e, IR_ADD, at.start, position), pe_assume_nil(e, item, false).inst);
  pe_leave(e, label, pe_nothing);
  pe_close(e, label);
  return true;
}
