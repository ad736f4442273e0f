/* `next`, `pairs` and `ipairs`, and how many passes a generic `for` over them takes. */
#include "compiler/front/builtins.h"
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/struct.h"
#include "compiler/front/team.h"

/* These come first among all builtins. */
enum { NEXT, NEXT_INDEX };

/* A `for` does not look at the value that comes with the final nil, so its variable need not be a union. */
static values no_more(evaluator *e) {
  const pe_frame *frame = e->now.frame;
  return frame && frame->function->code[frame->pc].op == OP_TFORCALL ? PE_VALUES(e, pe_nil, pe_none)
                                                                     : PE_VALUES(e, pe_nil);
}

/* Returns the key and its value if that is not nil, and otherwise goes on. */
static void yield_unless_nil(evaluator *e, pe_label *label, value key, value item) {
  pe_leave_if(e, label, pe_op1(e, IR_NOT, pe_is_nil(e, item)),
              PE_VALUES(e, key, pe_assume_nil(e, item, false)));
}

static values run_next(evaluator *e, const pe_builtin *self, values arguments) {
  { PE_ONE_CHOICE(1, key); }
  PE_ONE_CHOICE(0, table);
  if (!pe_is_table(e, table) && !pe_record_type(e, table))
    return pe_bad_argument(e, self, 0, "a table", table);
  value key = pe_at(arguments, 1);
  if (pe_has_entries(e, table)) return pe_next_entry(e, table, key, no_more(e));
  values keys = pe_keys(e, table);
  if (key.kind != V_NIL && !pe_is_fixed_key(e, &key)) {
    pe_label *label = pe_open(e);
    for (int k = 0; k < keys.count; k++) {
      pe_branch branch = pe_if(e, pe_equal(e, key, keys.at[k], true).inst);
      if (!e->now.dead) pe_leave(e, label, run_next(e, self, PE_VALUES(e, table, keys.at[k])));
      pe_else(e, &branch);
    }
    pe_fault(e, "invalid key to 'next'");
    return pe_close(e, label);
  }
  int k = 0;
  while (key.kind != V_NIL && k < keys.count && !pe_same(keys.at[k], key)) k++;
  if (key.kind != V_NIL && k++ == keys.count) return PE_VALUES(e, pe_fault(e, "invalid key to 'next'"));
  pe_label *label = pe_open(e);
  for (; k < keys.count && !e->now.dead; k++)
    yield_unless_nil(e, label, keys.at[k],
                     pe_is_table(e, table) ? pe_raw_index(e, table, keys.at[k])
                                           : pe_index(e, table, keys.at[k]));
  pe_leave(e, label, no_more(e));
  return pe_close(e, label);
}

static values run_next_index(evaluator *e, const pe_builtin *self, values arguments) {
  PE_ONE_CHOICE(0, list);
  const xpu_type *type = pe_record_type(e, list);
  value key = pe_scalar(pe_op(e, IR_ADD, pe_integer_argument(e, self, arguments, 1), pe_int(e, 1)));
  pe_label *label = pe_open(e);
  if (type ? type->kind == XPU_FIXED_ARRAY : list.kind == V_PLACE) {
    ir_inst *first = pe_int(e, 1), *count = type ? pe_int(e, type->count) : NULL;
    if (!type) pe_place_bounds(e, list, &first, &count);
    ir_inst *inside = pe_op(e, IR_AND, pe_op(e, IR_LE, first, key.inst),
                            pe_op(e, IR_LE, key.inst, pe_last_index(e, first, count)));
    if (pe_is_constant(key.inst)) pe_need_constant(e, inside, NULL); /* the loop is being unrolled */
    pe_branch branch = pe_if(e, inside);
    yield_unless_nil(e, label, key, pe_index(e, list, key));
    pe_else(e, &branch);
  } else {
    bool plain = pe_host(list, XPU_IS_TABLE) && pe_metamethod(e, list, "__index").kind == V_NIL;
    yield_unless_nil(e, label, key,
                     plain ? pe_host_get(e, list, key, PE_OUTSIDE_ENDS) : pe_index(e, list, key));
  }
  pe_leave(e, label, no_more(e));
  return pe_close(e, label);
}

static values run_pairs(evaluator *e, const pe_builtin *self, values arguments) {
  PE_ONE_CHOICE(0, v);
  value handler = pe_metamethod(e, v, "__pairs");
  if (handler.kind != V_NIL) return pe_call(e, handler, PE_VALUES(e, v), 3);
  if (v.kind == V_PLACE && !pe_record_type(e, v)) {
    ir_inst *first, *count;
    pe_place_bounds(e, v, &first, &count);
    return PE_VALUES(e, (value){.kind = V_BUILTIN, .id = NEXT_INDEX}, v,
                     pe_scalar(pe_op(e, IR_SUB, first, pe_int(e, 1))));
  }
  if (!pe_is_table(e, v) && (!pe_record_type(e, v) || pe_is_range(e, v)))
    return pe_bad_argument(e, self, 0, "a table", v);
  return PE_VALUES(e, (value){.kind = V_BUILTIN, .id = NEXT}, v, pe_nil);
}

static values run_ipairs(evaluator *e, const pe_builtin *self, values arguments) {
  if (pe_at(arguments, 0).kind == V_NIL) return pe_bad_argument(e, self, 0, "a table", pe_at(arguments, 0));
  return PE_VALUES(e, (value){.kind = V_BUILTIN, .id = NEXT_INDEX}, arguments.at[0], pe_integer(e, 0));
}

bool pe_is_ipairs(value iterator) { return iterator.kind == V_BUILTIN && iterator.id == NEXT_INDEX; }

int pe_fixed_passes(evaluator *e, value iterator, value state, pe_unrolling unrolling, bool *by_keys) {
  if (iterator.kind != V_BUILTIN || iterator.id > NEXT_INDEX) return -1;
  int most = 0;
  pe_choices choices = pe_choices_of(e, state);
  for (const pe_choice *choice = choices.at; choice < choices.at + choices.count; choice++) {
    value v = choice->value;
    if (iterator.id == NEXT && pe_has_entries(e, v)) return -1;
    bool keyed = iterator.id == NEXT ? pe_is_table(e, v) || pe_record_type(e, v)
                                     : pe_host(v, XPU_IS_TABLE) && pe_host_is_enumerated(v);
    if (!keyed && pe_host(v, XPU_IS_TABLE) && unrolling >= PE_UNROLL_IF_SMALL && choices.count == 1) {
      ir_inst *length = pe_host_length(e, v);
      pe_prefer_fixed_lengths(e, length);
      return pe_is_constant(length) && pe_metamethod(e, v, "__index").kind == V_NIL ? (int)length->integer
                                                                                    : -1;
    }
    if (!keyed &&
        (v.kind != V_OBJECT || (pe_object_of(e, v)->items.count == 0 && pe_metatable(e, v).kind != V_NIL)))
      return -1;
    int passes = keyed ? pe_keys(e, v).count : pe_object_of(e, v)->items.count;
    *by_keys |= keyed;
    if (passes > most) most = passes;
  }
  return most;
}

const pe_builtin pe_iterator_builtins[] = {
    [NEXT] = {{"_G", "next"}, run_next, 0},
    [NEXT_INDEX] = {{NULL, "ipairs"}, run_next_index, 0},
    {{"_G", "ipairs"}, run_ipairs, 0},
    {{"_G", "pairs"}, run_pairs, 0},
    {{NULL, NULL}, NULL, 0},
};
