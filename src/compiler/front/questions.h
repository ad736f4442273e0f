/* What the files that put questions to the host share. */
#ifndef XPU_COMPILER_FRONT_QUESTIONS_H
#define XPU_COMPILER_FRONT_QUESTIONS_H

#include "compiler/front/capture.h"

struct xpu_case_notes {
  const char *name;
  XPU_LIST(int) handles;  /* of the values that are this case in this launch */
  xpu_case *list;         /* the table whose records hold it, or NULL */
  xpu_question *elements; /* of a table */
  xpu_case *same;         /* an earlier case that is the same object */
  bc_function *function;
  int depth; /* of questions that lead to it */
  bool enumerated;
};

static inline xpu_case *pe_case_of(value v) { return (xpu_case *)v.what; }

/* Where its record is in the argument block, or NULL outside a list. */
static inline ir_inst *pe_record_of(value v) { return v.leaf_count ? v.inst : NULL; }
static inline xpu_sample pe_numbered(int number) {
  return (xpu_sample){.sort = XPU_IS_INTEGER, .scalar.i = number};
}

/* The question, which is put to the host the first time; the value of its answer; and both in one. */
const xpu_question *pe_ask(evaluator *e, xpu_case *parent, xpu_asking asking, xpu_sample key,
                           const char *name);
value pe_answer_of(evaluator *e, const xpu_question *q, ir_inst *record);
value pe_ask_member(evaluator *e, value of, xpu_asking asking, xpu_sample key, const char *name);
ir_inst *pe_read_slot(evaluator *e, ir_inst *record, int64_t offset, xpu_kind kind, const char *name);
/* Starts again with a list taken element by element, since they do not fit in records: arrays need
 * descriptors that the launch can judge, and what serves as a key or has its keys gone through must be known
 * by itself. */
_Noreturn void pe_enumerate(evaluator *e, const xpu_case *list);

#endif
