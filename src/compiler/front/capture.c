/* Values from outside the kernel. Each read of one becomes a question in the capture, asked once, and its
 * numbers get a place in the argument block. So a launch looks only at what the kernel uses.
 *
 * A list that is indexed at run time becomes an array of records. A question about its element is put to
 * all elements, and if their answers are of several classes, each record holds a tag. */
#include "compiler/front/capture.h"
#include "base/threads.h"
#include "compiler/front/place.h"
#include "compiler/front/questions.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"
#include "compiler/front/team.h"

#include <stddef.h>

const xpu_sample *pe_host(value v, xpu_sort sort) {
  return v.kind == V_HOST && pe_case_of(v)->like.sort == sort ? &pe_case_of(v)->like : NULL;
}

/* ---- The argument block ---- */

static int64_t reserve(evaluator *e, const xpu_case *list, size_t size) {
  int64_t *end = list ? &list->notes->elements->record_size : &e->capture->size, offset = *end;
  *end += (int64_t)(size + 7) & -8;
  e->block = NULL;
  e->learned |= list != NULL; /* the code so far has the old size of a record in it */
  return offset;
}

int64_t pe_reserve(evaluator *e, size_t size) { return reserve(e, NULL, size); }

static int64_t need_slot(evaluator *e, const xpu_case *c, int64_t *offset) {
  if (*offset < 0) *offset = reserve(e, c->notes->list, sizeof(xpu_slot));
  return *offset;
}

static ir_inst *address(evaluator *e, ir_inst *record, int64_t offset) {
  return record ? pe_op(e, IR_ADD, record, pe_int(e, offset)) : pe_int(e, offset);
}

ir_inst *pe_read_slot(evaluator *e, ir_inst *record, int64_t offset, xpu_kind kind, const char *name) {
  ir_inst *inst = pe_read_block(e, address(e, record, offset), kind);
  if (!pe_is_constant(inst)) inst->name = name;
  return inst;
}

ir_inst *pe_read_layout(evaluator *e, ir_inst *record, int64_t offset) {
  ir_inst *inst = pe_read_slot(e, record, offset, XPU_I64, NULL);
  pe_fact_of(e, inst)->is_layout = true;
  return inst;
}

/* ---- Questions ---- */

void pe_start_capture(evaluator *e) {
  *e->capture = (xpu_capture){0};
  e->captured.count = e->arrays.count = e->places.count = e->shared.count = 0;
  e->notes = (xpu_text){.arena = e->lasting};
  e->switches_fixed = 0;
  pe_forget_graphs(e);
  pe_reserve(e, (size_t)e->request->rank * sizeof(xpu_axis));
}

void pe_capture_again(evaluator *e) {
  pe_start_capture(e);
  pe_start_again(e);
}

static const xpu_case *outermost_list(const xpu_case *c) {
  while (c->notes->list) c = c->notes->list;
  return c;
}

void pe_enumerate(evaluator *e, const xpu_case *list) {
  list = outermost_list(list);
  if (list->notes->is_graph) pe_drop_graphs(e);
  XPU_PUSH(e->lasting, e->enumerated, list->like.scalar.i);
  pe_capture_again(e);
}

/* Returns whether the object was met before, by another way; later launches must then have it so too. */
static bool is_known_object(evaluator *e, xpu_case *c) {
  for (int k = 0; k < e->captured.count; k++) {
    xpu_case *earlier = e->captured.at[k];
    if (earlier->like.scalar.i != c->like.scalar.i) continue;
    c->notes->same = earlier;
    c->is_alias = true;
    xpu_guard guard = {.offset = need_slot(e, c, &c->identity),
                       .other = need_slot(e, earlier, &earlier->identity),
                       .size = sizeof(xpu_slot)};
    XPU_PUSH(e->lasting, e->capture->guards, guard);
    return true;
  }
  XPU_PUSH(e->lasting, e->captured, c);
  return false;
}

static void add_array(evaluator *e, xpu_case *c) {
  int rank = (int)c->like.detail[0];
  bool split = c->like.detail[1] & XPU_SPLIT;
  c->offset =
      pe_reserve(e, sizeof(xpu_slot) + (size_t)rank * sizeof(xpu_dim) + (split ? sizeof(ir_split) : 0));
  c->array = e->arrays.count;
  e->capture->array_count = c->array + 1;
  e->capture->arrays_wanted++;
  XPU_PUSH(e->lasting, e->arrays,
           (ir_array){.name = c->notes->name,
                      .element = c->like.which,
                      .rank = rank,
                      .offset = c->offset,
                      .contiguous = c->like.detail[1] & XPU_CONTIGUOUS,
                      .split = split,
                      .is_borrowed = c->like.detail[1] & XPU_BORROWED,
                      .may_be_chosen = !(c->like.detail[1] & (XPU_SPLIT | XPU_OPAQUE | XPU_BORROWED))});
}

static void make_room(evaluator *e, xpu_case *c) {
  xpu_sort sort = c->like.sort;
  if (c->graph) {
    need_slot(e, c, &c->offset);
    return;
  }
  if (c->uniform) {
    c->notes->list = NULL;
    c->notes->handles.count = 1;
    need_slot(e, c, &c->identity);
  }
  xpu_case *list = c->notes->list;
  if (sort >= XPU_IS_BOOLEAN && sort <= XPU_IS_FLOAT) need_slot(e, c, &c->offset);
  if (sort == XPU_IS_RECORD && c->like.detail[0]) sort = XPU_IS_ARRAY;
  if (sort == XPU_IS_RECORD) c->offset = reserve(e, list, ((const xpu_type *)c->like.which)->size);
  if (sort == XPU_IS_RANGE) c->offset = reserve(e, list, pe_range_type.size);
  if (sort == XPU_IS_ARRAY && list) pe_enumerate(e, list);
  if (list || (sort != XPU_IS_TABLE && sort != XPU_IS_FUNCTION && sort != XPU_IS_ARRAY) ||
      is_known_object(e, c))
    return;
  if (sort == XPU_IS_ARRAY) add_array(e, c);
  for (int k = 0; k < e->enumerated.count; k++)
    c->notes->enumerated |= e->enumerated.at[k] == c->like.scalar.i;
}

static void let_integers_pass(evaluator *e, xpu_case *c) {
  if (outermost_list(c)->notes->is_graph) pe_keep_roots(e);
  c->like.sort = XPU_IS_FLOAT;
  if (c->float_seen >= 0) return;
  c->float_seen = pe_reserve(e, sizeof(xpu_slot));
  XPU_PUSH(e->lasting, e->capture->guards,
           (xpu_guard){.offset = c->float_seen, .size = sizeof(xpu_slot), .value.i = 1});
}

static bool is_number(const xpu_sample *sample) {
  return sample->sort == XPU_IS_INTEGER || sample->sort == XPU_IS_FLOAT;
}

static xpu_int metatable_address(evaluator *e, const xpu_sample *table) {
  return e->host->ask(e->host, table->handle, XPU_ASK_METATABLE, table).scalar.i;
}

xpu_case *pe_new_case(evaluator *e, xpu_sample like, xpu_case *list, const char *name) {
  struct xpu_case_notes notes = {.name = xpu_arena_format(e->lasting, "%s", name), .list = list};
  xpu_case fresh = {.like = like,
                    .offset = -1,
                    .identity = -1,
                    .length = -1,
                    .memory = -1,
                    .fixed_length = -1,
                    .float_seen = -1,
                    .array = -1,
                    .notes = XPU_COPY(e->lasting, &notes, 1)};
  return XPU_COPY(e->lasting, &fresh, 1);
}

static void add_answer(evaluator *e, xpu_question *q, xpu_sample answer, xpu_case *list, const char *name) {
  xpu_case *c = NULL;
  if (q->by_metatable && answer.sort == XPU_IS_TABLE)
    answer.detail[0] = (uint64_t)metatable_address(e, &answer);
  for (int k = 0; k < q->cases.count && !c; k++)
    if (xpu_same_class(&q->cases.at[k]->like, &answer) ||
        (is_number(&answer) && is_number(&q->cases.at[k]->like)))
      c = q->cases.at[k];
  if (!c) {
    if (q->cases.count == PE_MAX_CHOICES)
      pe_refuse(e, "'%s' can be any of more than %d strings or functions; use numbers instead", name,
                PE_MAX_CHOICES);
    if (answer.sort == XPU_IS_STRING) answer.which = pe_sample(pe_constant(e, &answer)).which;
    bool shared =
        q->asking == XPU_ASK_METATABLE || q->asking == XPU_ASK_UPVALUE || answer.sort == XPU_IS_FUNCTION;
    bool object =
        answer.sort == XPU_IS_TABLE || answer.sort == XPU_IS_FUNCTION || answer.sort == XPU_IS_ARRAY;
    c = pe_new_case(e, answer, list, name);
    c->uniform = list && shared && object;
    XPU_PUSH(e->lasting, q->cases, c);
  }
  if (c->like.sort != answer.sort) let_integers_pass(e, c);
  c->uniform &= c->like.scalar.i == answer.scalar.i;
  if (answer.handle) XPU_PUSH(e->lasting, c->notes->handles, answer.handle);
}

/* A list of objects of a few classes gets a case for each, which has only that class's fields and methods. */
static bool has_few_classes(evaluator *e, const xpu_samples *answers) {
  enum { FEW = 16 };
  xpu_int classes[FEW];
  int count = 0;
  for (const xpu_sample *answer = answers->at; answer < answers->at + answers->count; answer++) {
    if (answer->sort != XPU_IS_TABLE) continue;
    if (pe_is_node(e, answer->handle)) return false; /* a graph has one case */
    xpu_int class = metatable_address(e, answer);
    int k = 0;
    while (k < count && classes[k] != class) k++;
    if (k == FEW) return false;
    if (k == count) classes[count++] = class;
  }
  return count > 1;
}

/* A walk through tables that refer to one another meets several times as many of them at each step. */
enum { MOST_NESTED_OBJECTS = 1 << 21 };

void pe_each_answer(evaluator *e, const xpu_question *q, int handle,
                    void (*visit)(void *context, xpu_sample answer), void *context) {
  if (q->asking == XPU_ASK_ELEMENTS) {
    const xpu_list_header bounds = e->host->bounds(e->host, handle);
    for (xpu_sample key = pe_numbered(bounds.first); key.scalar.i <= bounds.last; key.scalar.i++)
      visit(context, e->host->ask(e->host, handle, XPU_ASK_FIELD, &key));
  } else if (q->asking == XPU_ASK_ENTRIES) {
    xpu_samples keys = {0};
    e->host->keys(e->host, handle, e->arena, &keys);
    for (int k = 0; k < keys.count; k++)
      visit(context, e->host->ask(e->host, handle, XPU_ASK_FIELD, &keys.at[k]));
  } else {
    visit(context, e->host->ask(e->host, handle, q->asking, &q->key));
  }
}

typedef struct elements {
  evaluator *e;
  const xpu_case *table;
  xpu_samples answers;
} elements;

/* A number that follows one of its own sort tells nothing new, so a long list of them takes no room. */
static void add_element(void *context, xpu_sample answer) {
  elements *all = context;
  xpu_samples *answers = &all->answers;
  if (!answer.handle && answers->count && answers->at[answers->count - 1].sort == answer.sort) return;
  if (all->table->notes->list && answer.handle && answers->count >= MOST_NESTED_OBJECTS) {
    pe_link_if_possible(all->e, all->table);
    pe_stop_trying(all->e);
    pe_refuse(all->e,
              "'%s' leads to more than %d tables, counting each as often as it is reached; keep such data in "
              "arrays, with indices for links",
              all->table->notes->name, MOST_NESTED_OBJECTS);
  }
  XPU_PUSH(all->e->arena, *answers, answer);
}

/* Returns the owner of the records. A table may have elements too, so its entries have a stand-in for it. */
static xpu_case *ask_elements(evaluator *e, xpu_question *q, xpu_case *table, const char *name) {
  const bool has_keys = q->asking == XPU_ASK_ENTRIES;
  xpu_case *list = has_keys ? pe_new_case(e, table->like, table->notes->list, table->notes->name) : table;
  list->notes->elements = q;
  q->header = reserve(e, table->notes->list, has_keys ? sizeof(xpu_entries_header) : sizeof(xpu_list_header));
  if (has_keys) reserve(e, list, sizeof(xpu_slot)), q->keys = pe_reserve(e, sizeof(xpu_key_range));
  elements all = {.e = e, .table = table};
  for (int k = 0; k < table->notes->handles.count; k++)
    pe_each_answer(e, q, table->notes->handles.at[k], add_element, &all);
  q->by_metatable = has_few_classes(e, &all.answers);
  for (int k = 0; k < all.answers.count; k++) add_answer(e, q, all.answers.at[k], list, name);
  return list;
}

/* Every launch recurses on the questions, and must fit in a thread's stack. */
enum { DEEPEST_QUESTION = 2000, SHALLOW_QUESTION = 32, STACK_PER_QUESTION = 1024 };

const xpu_question *pe_ask(evaluator *e, xpu_case *parent, xpu_asking asking, xpu_sample key,
                           const char *name) {
  xpu_questions *asked = parent ? &parent->questions : &e->capture->roots;
  for (int k = 0; k < asked->count; k++)
    if (asked->at[k]->asking == asking && xpu_same_key(&asked->at[k]->key, &key)) return asked->at[k];
  int depth = parent ? parent->notes->depth + 1 : 0;
  if (depth > DEEPEST_QUESTION)
    pe_refuse(
        e,
        "a kernel follows captured tables at most %d deep; keep such data in arrays, with indices for links",
        DEEPEST_QUESTION);
  if (depth > SHALLOW_QUESTION && xpu_stack_left() / STACK_PER_QUESTION < (size_t)depth)
    pe_refuse(e, "the captured tables are nested too deeply for this thread's stack; give it a larger one");
  xpu_question *q = XPU_COPY(e->lasting, (&(xpu_question){.asking = asking, .key = key}), 1);
  xpu_case *list = parent ? parent->notes->list : NULL;
  if (asking >= XPU_ASK_ELEMENTS)
    list = ask_elements(e, q, parent, name);
  else if (!parent)
    add_answer(e, q, e->host->ask(e->host, 0, asking, &key), NULL, name);
  else
    for (int k = 0; k < parent->notes->handles.count; k++)
      add_answer(e, q, e->host->ask(e->host, parent->notes->handles.at[k], asking, &key), list, name);
  XPU_PUSH(e->lasting, *asked, q);
  for (int k = 0; k < q->cases.count; k++) {
    q->cases.at[k]->notes->depth = depth;
    q->cases.at[k]->notes->parent = parent;
    pe_link_if_node(e, q->cases.at[k]);
    make_room(e, q->cases.at[k]);
  }
  if (q->cases.count > 1) q->tag = reserve(e, list, sizeof(xpu_slot));
  return q;
}

/* ---- Answers as values ---- */

static value value_of(evaluator *e, const xpu_case *c, ir_inst *record) {
  const char *name = c->notes->name;
  ir_inst *members[3];
  if (c->notes->same) c = c->notes->same;
  if (c->graph) return value_of(e, c->graph->cases.at[0], pe_read_layout(e, record, c->offset));
  int builtin = c->like.sort == XPU_IS_C_FUNCTION ? e->host->builtin(e->host, &c->like) : -1;
  if (builtin >= 0) return (value){.kind = V_BUILTIN, .id = builtin};
  switch (c->like.sort) {
  case XPU_IS_NIL:
  case XPU_IS_STRING: return pe_constant(e, &c->like);
  case XPU_IS_BOOLEAN: return pe_scalar(pe_read_slot(e, record, c->offset, XPU_BOOL, name));
  case XPU_IS_INTEGER: return pe_scalar(pe_read_slot(e, record, c->offset, XPU_I64, name));
  case XPU_IS_FLOAT: return pe_scalar(pe_read_slot(e, record, c->offset, XPU_F64, name));
  case XPU_IS_ARRAY: return pe_array(e, c->array);
  case XPU_IS_RANGE:
    for (int k = 0; k < 3; k++)
      members[k] =
          pe_read_slot(e, record, c->offset + (int64_t)pe_range_type.fields[k].offset, XPU_I64, name);
    return pe_new_range(e, members[0], members[1], members[2]);
  case XPU_IS_RECORD:
    if (c->array >= 0) return pe_place_get(e, pe_array(e, c->array), pe_integer(e, 1));
    return pe_block_record(e, c->like.which, name, address(e, record, c->offset));
  default: return (value){.kind = V_HOST, .what = c, .leaf_count = c->notes->list != NULL, .inst = record};
  }
}

value pe_answer_of(evaluator *e, const xpu_question *q, ir_inst *record) {
  pe_choices choices = {0};
  for (int k = 0; k < q->cases.count; k++)
    XPU_PUSH(e->arena, choices, (pe_choice){k, value_of(e, q->cases.at[k], record)});
  value v = pe_union(e, choices.count > 1 ? pe_read_slot(e, record, q->tag, XPU_I64, NULL) : NULL, choices);
  if (choices.count) v.name = q->cases.at[0]->notes->name;
  return v;
}

value pe_ask_member(evaluator *e, value of, xpu_asking asking, xpu_sample key, const char *name) {
  return pe_answer_of(e, pe_ask(e, pe_case_of(of), asking, key, name), pe_record_of(of));
}

value pe_root(evaluator *e, int number, const char *name) {
  return pe_ask_member(e, pe_none, XPU_ASK_ROOT, pe_numbered(number), name);
}

value pe_methods(evaluator *e, const xpu_type *type) {
  if (type->kind != XPU_STRUCT || type == &pe_range_type) return pe_nil;
  return pe_ask_member(e, pe_none, XPU_ASK_METHODS, (xpu_sample){.sort = XPU_IS_STRUCT_TYPE, .which = type},
                       type->name);
}

value pe_library(evaluator *e, const char *module) {
  return pe_ask_member(e, pe_none, XPU_ASK_LIBRARY, pe_sample(pe_name(e, module)), module);
}

value pe_host_metatable(evaluator *e, value table) {
  return pe_ask_member(e, table, XPU_ASK_METATABLE, pe_numbered(0), pe_case_of(table)->notes->name);
}

bc_function *pe_host_function(evaluator *e, value function) {
  xpu_case *c = pe_case_of(function);
  for (int k = 0; k < e->functions.count && !c->notes->function; k++)
    if (xpu_same_class(&e->functions.at[k]->like, &c->like))
      c->notes->function = e->functions.at[k]->notes->function;
  if (c->notes->function) return c->notes->function;
  xpu_text bytecode = {.arena = e->arena};
  e->host->dump(e->host, c->notes->handles.at[0], &bytecode);
  c->notes->function = bc_read(e->lasting, bytecode.data, bytecode.length);
  if (!c->notes->function)
    pe_refuse(e, "cannot read this Lua's bytecode: xpu needs Lua 5.4 with 64-bit integers and floats");
  XPU_PUSH(e->lasting, e->functions, c);
  return c->notes->function;
}

value pe_host_upvalue(evaluator *e, value function, int index) {
  const char *name = pe_host_function(e, function)->upvalues[index].name;
  return pe_ask_member(e, function, XPU_ASK_UPVALUE, pe_numbered(index), name ? name : "?");
}

ir_inst *pe_host_length(evaluator *e, value table) {
  xpu_case *c = pe_case_of(table);
  if (c->fixed_length >= 0) return pe_int(e, c->fixed_length);
  ir_inst *length = pe_read_slot(e, pe_record_of(table), need_slot(e, c, &c->length), XPU_I64,
                                 PE_FORMAT(e, "#%s", c->notes->name));
  if (!pe_is_constant(length)) pe_fact_of(e, length)->length_of = c;
  return length;
}

int64_t pe_common_length(evaluator *e, const xpu_case *table) {
  int64_t length = e->host->bounds(e->host, table->notes->handles.at[0]).last;
  for (int k = 1; k < table->notes->handles.count; k++)
    if (e->host->bounds(e->host, table->notes->handles.at[k]).last != length) return -1;
  return length;
}

void pe_fix_length(evaluator *e, xpu_case *table) {
  if (table->fixed_length >= 0) return;
  table->fixed_length = pe_common_length(e, table);
  xpu_text_printf(&e->notes, "specialised on the length of '%s'\n", table->notes->name);
  e->learned = true;
}

ir_inst *pe_host_identity(evaluator *e, value v) {
  xpu_case *c = pe_case_of(v);
  return pe_read_slot(e, pe_record_of(v), need_slot(e, c, &c->identity), XPU_I64, NULL);
}

static xpu_case *array_case(const evaluator *e, int array) {
  for (int k = 0; k < e->captured.count; k++)
    if (e->captured.at[k]->array == array) return e->captured.at[k];
  return NULL;
}

bool pe_share_memory(evaluator *e, int a, int b) {
  xpu_case *left = array_case(e, a < b ? a : b), *right = array_case(e, a < b ? b : a);
  if (a == b || !left || !right) return a == b;
  xpu_guard guard = {.offset = need_slot(e, left, &left->memory),
                     .other = need_slot(e, right, &right->memory),
                     .size = sizeof(xpu_slot)};
  for (int k = 0; k < e->capture->guards.count; k++) {
    const xpu_guard *known = &e->capture->guards.at[k];
    if (known->offset == guard.offset && known->other == guard.other) return !known->differs;
  }
  guard.differs = memcmp(pe_block(e) + guard.offset, pe_block(e) + guard.other, guard.size) != 0;
  XPU_PUSH(e->lasting, e->capture->guards, guard);
  return !guard.differs;
}

int pe_host_keep(evaluator *e, value v) {
  if (v.kind != V_HOST || v.leaf_count) return 0;
  if (!pe_case_of(v)->kept) pe_case_of(v)->kept = ++e->capture->kept_count;
  return pe_case_of(v)->kept;
}
