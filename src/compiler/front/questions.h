/* What the files that put questions to the host share. */
#ifndef XPU_COMPILER_FRONT_QUESTIONS_H
#define XPU_COMPILER_FRONT_QUESTIONS_H

#include "compiler/front/capture.h"

typedef XPU_LIST(int) pe_handles;

struct xpu_case_notes {
  const char *name;
  pe_handles handles;     /* of the values that are this case in this launch */
  xpu_case *list;         /* the table whose records hold it, or NULL */
  xpu_question *elements; /* of a table */
  xpu_case *parent;       /* that was asked */
  xpu_case *same;         /* an earlier case that is the same object */
  bc_function *function;
  int depth; /* of questions that lead to it */
  bool enumerated, is_sparse;
  bool is_judged, has_entries; /* see entries.c */
  bool is_graph;               /* it is no table, and only stands for the list of a graph's records */
};

static inline xpu_case *pe_case_of(value v) { return (xpu_case *)v.what; }

/* Where its record is in the argument block, or NULL outside a list. */
static inline ir_inst *pe_record_of(value v) { return v.leaf_count ? v.inst : NULL; }
static inline xpu_sample pe_numbered(xpu_int number) {
  return (xpu_sample){.sort = XPU_IS_INTEGER, .scalar.i = number};
}

xpu_case *pe_new_case(evaluator *e, xpu_sample like, xpu_case *list, const char *name);
/* The question, which is put to the host the first time; the value of its answer; and both in one. */
const xpu_question *pe_ask(evaluator *e, xpu_case *parent, xpu_asking asking, xpu_sample key,
                           const char *name);
value pe_answer_of(evaluator *e, const xpu_question *q, ir_inst *record);
value pe_ask_member(evaluator *e, value of, xpu_asking asking, xpu_sample key, const char *name);
ir_inst *pe_read_slot(evaluator *e, ir_inst *record, int64_t offset, xpu_kind kind, const char *name);
ir_inst *pe_read_layout(evaluator *e, ir_inst *record, int64_t offset);
/* Starts again with a list taken element by element, since they do not fit in records: arrays need
 * descriptors that the launch can judge, and what serves as a key or has its keys gone through must be known
 * by itself. */
_Noreturn void pe_enumerate(evaluator *e, const xpu_case *list);

/* Calls `visit` with each answer that the table `handle` gives to a question. */
void pe_each_answer(evaluator *e, const xpu_question *q, int handle,
                    void (*visit)(void *context, xpu_sample answer), void *context);

/* graphs.c */
bool pe_is_node(evaluator *e, int handle);
/* Makes a new case a link if some table of it is a node. */
void pe_link_if_node(evaluator *e, xpu_case *c);
/* Starts again with its tables as nodes, so that each is looked at once however it is reached. */
void pe_link_if_possible(evaluator *e, const xpu_case *table);
void pe_forget_graphs(evaluator *e); /* with the capture; their nodes stay known */
/* Starts again with the first node of each path also taken by itself, unless it is so already. Its members
 * then keep their own types, and can be made constant. */
void pe_keep_roots(evaluator *e);
/* Starts again with each node taken by itself. */
_Noreturn void pe_drop_graphs(evaluator *e);

#endif
