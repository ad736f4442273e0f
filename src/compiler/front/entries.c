/* Captured tables whose keys are integers, but which are no lists or go to `pairs`. A few keys are taken one
 * by one. Many, in one table or in the differing tables of a list, become records with a hash index: see
 * xpu_entries_header. */
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/questions.h"
#include "compiler/front/report.h"

#include <stddef.h>

enum { FEW_KEYS = 48 };

static bool have_same_keys(const xpu_samples *a, const xpu_samples *b) {
  for (int k = 0; k < a->count && a->count == b->count; k++)
    if (!xpu_same_key(&a->at[k], &b->at[k])) return false;
  return a->count == b->count;
}

static bool suits_entries(evaluator *e, const xpu_case *table) {
  xpu_samples first = {0}, keys = {0};
  bool differ = false;
  int64_t total = 0;
  for (int k = 0; k < table->notes->handles.count; k++) {
    xpu_samples *found = k ? &keys : &first;
    found->count = 0;
    e->host->keys(e->host, table->notes->handles.at[k], e->arena, found);
    for (int j = 0; j < found->count; j++)
      if (found->at[j].sort != XPU_IS_INTEGER) return false;
    total += found->count;
    differ |= !have_same_keys(&first, found);
  }
  return (differ ? total : first.count) > FEW_KEYS;
}

bool pe_has_entries(evaluator *e, value table) {
  if (!pe_host(table, XPU_IS_TABLE) || e->spells_lists_out) return false;
  struct xpu_case_notes *notes = pe_case_of(table)->notes;
  if (!notes->is_judged) notes->has_entries = !notes->enumerated && suits_entries(e, pe_case_of(table));
  notes->is_judged = true;
  e->has_saved_on_lists |= notes->has_entries;
  return notes->has_entries;
}

typedef struct entries {
  const xpu_question *q;
  ir_inst *start, *end, *mask;
} entries;

static entries entries_of(evaluator *e, value table) {
  const xpu_question *q = pe_ask(e, pe_case_of(table), XPU_ASK_ENTRIES, pe_numbered(0),
                                 PE_FORMAT(e, "%s[]", pe_case_of(table)->notes->name));
  ir_inst *header[3];
  for (int k = 0; k < 3; k++)
    header[k] = pe_read_layout(e, pe_record_of(table), q->header + k * (int64_t)sizeof(xpu_int));
  return (entries){q, header[0], header[1], header[2]};
}

/* The record with this key, or 0. */
static ir_inst *find(evaluator *e, const entries *all, ir_inst *number) {
  const values missing = PE_VALUES(e, pe_integer(e, 0));
  pe_label *label = pe_open(e);
  pe_leave_if(e, label, pe_op1(e, IR_NOT, pe_is_whole(e, number)), missing);
  ir_inst *key = number->type == IR_INT ? number : pe_op1(e, IR_TO_INT, number);
  ir_inst *hash =
      pe_op(e, IR_SHR, pe_op(e, IR_MUL, key, pe_int(e, (int64_t)XPU_KEY_FACTOR)), pe_int(e, XPU_KEY_SHIFT));
  pe_counting probe = pe_begin_count(e, pe_op(e, IR_ADD, all->mask, pe_int(e, 1)));
  ir_inst *place = pe_op(e, IR_AND, pe_op(e, IR_ADD, hash, probe.index), all->mask);
  ir_inst *record = pe_read_slot(
      e, pe_op(e, IR_ADD, all->end, pe_op(e, IR_MUL, place, pe_int(e, sizeof(xpu_slot)))), 0, XPU_I64, NULL);
  /* The block starts with numbers too, so an empty place has a key to read. */
  ir_inst *ends = pe_op(e, IR_OR, pe_op(e, IR_EQ, record, pe_int(e, 0)),
                        pe_op(e, IR_EQ, pe_read_slot(e, record, 0, XPU_I64, NULL), key));
  pe_leave_if(e, label, ends, PE_VALUES(e, pe_scalar(record)));
  pe_end_count(e, &probe);
  pe_leave(e, label, missing);
  const value found = pe_first(e, pe_close(e, label));
  return e->now.dead ? pe_int(e, 0) : found.inst;
}

value pe_entry_at(evaluator *e, value table, ir_inst *key) {
  const entries all = entries_of(e, table);
  ir_inst *record = find(e, &all, key);
  pe_label *label = pe_open(e);
  pe_leave_if(e, label, pe_op(e, IR_EQ, record, pe_int(e, 0)), PE_VALUES(e, pe_nil));
  const value item = pe_answer_of(e, all.q, record);
  pe_leave(e, label, PE_VALUES(e, item));
  return pe_first(e, pe_close(e, label));
}

values pe_next_entry(evaluator *e, value table, value key, values no_more) {
  const entries all = entries_of(e, table);
  ir_inst *record = all.start;
  if (key.kind != V_NIL) {
    record = key.kind == V_NUMBER ? find(e, &all, key.inst) : pe_int(e, 0);
    pe_check(e, pe_op1(e, IR_NOT, pe_op(e, IR_EQ, record, pe_int(e, 0))), "invalid key to 'next'", NULL);
    record = pe_op(e, IR_ADD, record, pe_int(e, all.q->record_size));
  }
  pe_label *label = pe_open(e);
  pe_leave_if(e, label, pe_op(e, IR_EQ, record, all.end), no_more);
  const value next = pe_scalar(pe_read_slot(e, record, 0, XPU_I64, NULL)),
              item = pe_answer_of(e, all.q, record);
  /* This cannot fail, but shows the prover where an index that is made of the key may lead. */
  pe_check_range(e, next.inst, pe_read_layout(e, NULL, all.q->keys + (int64_t)offsetof(xpu_key_range, least)),
                 pe_read_layout(e, NULL, all.q->keys + (int64_t)offsetof(xpu_key_range, greatest)),
                 "key \1 is outside \1..\1");
  pe_leave(e, label, PE_VALUES(e, next, item));
  return pe_close(e, label);
}
