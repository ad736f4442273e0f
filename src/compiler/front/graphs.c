/* A loop that follows links between captured tables, as in `node = node.left`, would put questions to each
 * node by itself. Instead all nodes become the records of one list, a graph, and a link is where its node's
 * record is.
 *
 * A graph is only a set of tables. Any question that one of them answers is a link, and its other answers
 * join the set. Earlier questions have then missed those, so the capture starts again. */
#include "compiler/front/questions.h"
#include "compiler/front/static.h"

enum {
  LONGEST_LINK = 4, /* in questions, as in `node.edges[k].to` */
  FEW_NODES = 256   /* can be taken one by one after all */
};

typedef struct pe_graph {
  pe_handles nodes;
  uint32_t label;
  xpu_case *node; /* in the present capture, or NULL */
} graph;

static bool enrol(evaluator *e, graph *g, int handle) {
  if (e->host->label(e->host, handle, g->label) & g->label) return false;
  XPU_PUSH(e->lasting, g->nodes, handle);
  return true;
}

typedef struct follower {
  evaluator *e;
  graph *g;
  const xpu_question *q;
} follower;

static void follow_links(evaluator *e, graph *g, const xpu_case *c, int handle);

static void follow_answer(void *context, xpu_sample answer) {
  const follower *f = context;
  for (int k = 0; k < f->q->cases.count && answer.sort == XPU_IS_TABLE; k++) {
    const xpu_case *c = f->q->cases.at[k];
    if (c->graph && c->graph->cases.at[0] == f->g->node) enrol(f->e, f->g, answer.handle);
    if (c->like.sort == XPU_IS_TABLE && !c->uniform) follow_links(f->e, f->g, c, answer.handle);
  }
}

static void follow_links(evaluator *e, graph *g, const xpu_case *c, int handle) {
  for (int k = 0; k < c->questions.count; k++)
    pe_each_answer(e, c->questions.at[k], handle, follow_answer, &(follower){e, g, c->questions.at[k]});
}

/* Adds their tables, and all that the links so far lead to from those, to `g`, or to a new graph if that is
 * NULL. Starts again, unless that adds nothing. */
static void add_nodes(evaluator *e, graph *g, const xpu_case *const *cases, int count) {
  if (!g && e->graphs.count == XPU_MOST_GRAPHS) return;
  if (!g) {
    g = XPU_COPY(e->lasting, (&(graph){.label = UINT32_C(1) << e->graphs.count}), 1);
    XPU_PUSH(e->lasting, e->graphs, g);
  }
  const int older = g->nodes.count;
  for (int c = 0; c < count; c++)
    for (int k = 0; k < cases[c]->notes->handles.count; k++) enrol(e, g, cases[c]->notes->handles.at[k]);
  if (g->nodes.count == older) return;
  for (int k = older; g->node && k < g->nodes.count; k++) follow_links(e, g, g->node, g->nodes.at[k]);
  pe_capture_again(e);
}

static uint32_t labels_of(evaluator *e, int handle) {
  return e->graphs.count ? e->host->label(e->host, handle, 0) : 0;
}

bool pe_is_node(evaluator *e, int handle) { return labels_of(e, handle); }

static graph *graph_with(evaluator *e, const xpu_case *c) {
  for (int k = 0; k < c->notes->handles.count; k++) {
    const uint32_t labels = labels_of(e, c->notes->handles.at[k]);
    if (labels) return e->graphs.at[__builtin_ctz(labels)];
  }
  return NULL;
}

void pe_link_if_node(evaluator *e, xpu_case *c) {
  graph *g = c->like.sort == XPU_IS_TABLE ? graph_with(e, c) : NULL;
  if (!g || (e->keeps_roots && !c->notes->list && !(c->notes->parent && graph_with(e, c->notes->parent))))
    return;
  if (!g->node) {
    xpu_case *list = pe_new_case(e, c->like, NULL, c->notes->name);
    list->notes->is_graph = true;
    list->notes->elements = XPU_NEW(e->lasting, xpu_question, 1);
    g->node = pe_new_case(e, (xpu_sample){.sort = XPU_IS_TABLE}, list, c->notes->name);
    g->node->notes->handles = g->nodes;
    XPU_PUSH(e->lasting, list->notes->elements->cases, g->node);
    XPU_PUSH(e->lasting, e->capture->graphs, list->notes->elements);
  }
  c->graph = g->node->notes->list->notes->elements;
  c->uniform = false;
  add_nodes(e, g, &(const xpu_case *){c}, 1);
}

void pe_forget_graphs(evaluator *e) {
  for (int k = 0; k < e->graphs.count; k++) e->graphs.at[k]->node = NULL;
}

void pe_drop_graphs(evaluator *e) {
  e->graphs.count = 0;
  e->has_dropped_graphs = true;
  pe_capture_again(e);
}

void pe_keep_roots(evaluator *e) {
  if (e->keeps_roots || !e->graphs.count) return;
  e->keeps_roots = true;
  pe_capture_again(e);
}

void pe_give_up_graphs(evaluator *e) {
  pe_keep_roots(e);
  int nodes = 0;
  for (int k = 0; k < e->graphs.count; k++) nodes += e->graphs.at[k]->nodes.count;
  if (nodes && nodes <= FEW_NODES) pe_drop_graphs(e);
}

/* The nearest of the choices from which questions lead to `c`, or NULL. */
static const xpu_case *earlier_choice(pe_choices choices, const xpu_case *c) {
  for (int steps = 0; steps < LONGEST_LINK && (c = c->notes->parent); steps++)
    for (int k = 0; k < choices.count; k++)
      if (pe_host(choices.at[k].value, XPU_IS_TABLE) && choices.at[k].value.what == c) return c;
  return NULL;
}

void pe_look_for_links(evaluator *e, value table, pe_choices others) {
  if (!pe_host(table, XPU_IS_TABLE) || e->has_dropped_graphs) return;
  const xpu_case *way[3] = {pe_case_of(table), earlier_choice(others, pe_case_of(table))};
  if (!way[1]) return;
  /* One step may be no more than a choice between a table and a part of it. */
  graph *g = graph_with(e, way[1]);
  way[2] = g ? way[1] : earlier_choice(others, way[1]);
  if (way[2]) add_nodes(e, g, way, XPU_COUNT(way));
}

void pe_link_if_possible(evaluator *e, const xpu_case *table) {
  if (!e->has_dropped_graphs) add_nodes(e, graph_with(e, table), &table, 1);
}
