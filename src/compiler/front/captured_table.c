/* Reads captured tables. A fixed key is a question of its own. A number that is not known picks a record if
 * the table is a list, and otherwise one of all its keys. */
#include "compiler/front/capture.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/questions.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"
#include "compiler/front/team.h"

values pe_host_keys(evaluator *e, value table) {
  xpu_case *c = pe_case_of(table);
  const char *name = c->notes->name;
  for (int k = 0; k < c->notes->handles.count && !c->keys_matter; k++) {
    xpu_samples keys = {0};
    e->host->keys(e->host, c->notes->handles.at[k], e->lasting, &keys);
    if (keys.count > PE_MAX_UNROLL)
      pe_refuse(
          e,
          "'%s' has more than %d keys, too many for one with arrays in it or keys that are not integers; "
          "keep the data in one array, with a row or a stretch for each key",
          name, PE_MAX_UNROLL);
    bool alike = k == 0 || keys.count == c->keys.count;
    for (int j = 0; j < keys.count; j++) {
      if (keys.at[j].sort > XPU_IS_STRING)
        pe_refuse(e, "'%s' has a key that is not a string, a number or a boolean", name);
      alike = alike && (k == 0 || xpu_same_key(&keys.at[j], &c->keys.at[j]));
      keys.at[j] = pe_sample(pe_constant(e, &keys.at[j]));
    }
    if (!alike) pe_enumerate(e, c->notes->list);
    c->keys = keys;
  }
  c->keys_matter = true;
  values keys = {0};
  for (int k = 0; k < c->keys.count; k++) XPU_PUSH(e->arena, keys, pe_constant(e, &c->keys.at[k]));
  return keys;
}

bool pe_host_is_enumerated(value table) { return pe_case_of(table)->notes->enumerated; }

static bool is_sparse(evaluator *e, const xpu_case *table) {
  for (int k = 0; k < table->notes->handles.count; k++)
    if (!e->host->is_dense(e->host, table->notes->handles.at[k])) return true;
  return false;
}

static value list_element(evaluator *e, value table, ir_inst *key, pe_outside outside) {
  pe_case_of(table)->must_be_dense |= outside != PE_OUTSIDE_ENDS;
  const char *name = pe_case_of(table)->notes->name;
  const xpu_question *q =
      pe_ask(e, pe_case_of(table), XPU_ASK_ELEMENTS, pe_numbered(0), PE_FORMAT(e, "%s[]", name));
  bool strict = outside == PE_OUTSIDE_FAULTS;
  for (int k = 0; k < q->cases.count; k++)
    strict &= q->cases.at[k]->like.sort != XPU_IS_NIL; /* it is no list */
  ir_inst *header[3];
  for (int k = 0; k < 3; k++) {
    const int64_t offset = q->header + k * (int64_t)sizeof(xpu_int);
    header[k] = k < 2 ? pe_read_slot(e, pe_record_of(table), offset, XPU_I64, NULL)
                      : pe_read_layout(e, pe_record_of(table), offset);
  }
  ir_inst *index = strict ? pe_to_integer(e, key, PE_FORMAT(e, "index \1 of '%s' is not an integer", name))
                   : key->type == IR_INT ? key
                                         : pe_op1(e, IR_TO_INT, key);
  pe_label *label = pe_open(e);
  if (strict) {
    pe_check_range(e, index, header[0], header[1], PE_FORMAT(e, "index \1 is outside '%s' (\1..\1)", name));
  } else {
    ir_inst *inside = pe_op(e, IR_AND, pe_op(e, IR_LE, header[0], index), pe_op(e, IR_LE, index, header[1]));
    pe_leave_if(e, label, pe_op1(e, IR_NOT, pe_op(e, IR_AND, inside, pe_is_whole(e, key))),
                PE_VALUES(e, pe_nil));
  }
  if (q->cases.count == 0) pe_fault(e, "'%s' is empty", name);
  ir_inst *position = pe_op(e, IR_SUB, index, header[0]);
  ir_inst *record = pe_op(e, IR_ADD, header[2], pe_op(e, IR_MUL, position, pe_int(e, q->record_size)));
  value element = pe_answer_of(e, q, record);
  pe_leave(e, label, PE_VALUES(e, element));
  return pe_first(e, pe_close(e, label));
}

/* An element of a list of arrays or tables has its key for a tag, so that the prover can tell when two reads
 * pick the same. V_NONE for other lists. */
static value tagged_by_key(evaluator *e, value table, ir_inst *key, values keys) {
  pe_choices choices = {0};
  XPU_PUSH(e->arena, choices, (pe_choice){0, pe_nil});
  for (const value *known = keys.at; known < keys.at + keys.count; known++) {
    if (known->kind != V_NUMBER) continue;
    value item = pe_raw_index(e, table, *known);
    if (key->type != IR_INT || known->inst != pe_int(e, choices.count) || !pe_is_fixed_object(item))
      return pe_none;
    XPU_PUSH(e->arena, choices, (pe_choice){choices.count, item});
  }
  ir_inst *inside = pe_unsigned_less(e, key, pe_int(e, choices.count));
  return pe_union(e, pe_select(e, inside, key, pe_int(e, 0)), choices);
}

value pe_host_get(evaluator *e, value table, value key, pe_outside outside) {
  xpu_case *c = pe_case_of(table);
  if (pe_is_range(e, key)) pe_refuse(e, "a kernel cannot use a range as a key; use a number or a string");
  if (key.kind == V_OBJECT) return pe_nil;
  if (key.kind == V_HOST) {
    if (key.leaf_count) pe_enumerate(e, pe_case_of(key)->notes->list);
    /* The question names the key by its address, so later launches must have the same object. */
    xpu_sample object = pe_case_of(key)->like;
    pe_need_constant(e, pe_host_identity(e, key), NULL);
    object.which = e->host->remember(e->host, object.handle);
    return pe_ask_member(e, table, XPU_ASK_FIELD, object, pe_member_name(e, c->notes->name, key));
  }
  if (pe_is_fixed_key(e, &key))
    return pe_ask_member(e, table, XPU_ASK_FIELD, pe_sample(key), pe_member_name(e, c->notes->name, key));
  if (key.kind != V_NUMBER)
    return pe_lookup(e, table, key, PE_VALUES(e, pe_boolean(e, false), pe_boolean(e, true)), pe_nil);
  pe_prefer_constant(e, key.inst, PE_UNROLL_IF_CONSTANT);
  if (!c->notes->elements && !c->notes->enumerated && !c->notes->is_sparse)
    c->notes->is_sparse = is_sparse(e, c);
  if (!c->notes->enumerated && !c->notes->is_sparse) return list_element(e, table, key.inst, outside);
  if (pe_has_entries(e, table)) return pe_entry_at(e, table, key.inst);
  c->notes->enumerated = true;
  values keys = pe_host_keys(e, table);
  value item = tagged_by_key(e, table, key.inst, keys);
  return item.kind != V_NONE ? item : pe_lookup(e, table, key, keys, pe_nil);
}
