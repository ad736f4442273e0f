/* Keeps large kernels from growing exponentially: once a kernel is long, a long helper is compiled once for
 * each shape of its arguments, and then called.
 *
 * The numbers in all that the helper can reach become its arguments. The numbers in what it returns or
 * changes become its results, from which the caller rebuilds those objects. */
#include "compiler/front/index.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"

enum {
  LONG_HELPER = 150,
  LONG_KERNEL = 4000,
  /* Calls hide indices from the race check, so helpers that touch arrays are inlined for longer. */
  VERY_LONG_KERNEL = 20000,
  DEEPEST_ARGUMENT = 32 /* tables within tables, which the copier recurses on */
};

typedef struct pe_outline {
  const char *signature;
  ir_function *function;
  bool returns;
  values results; /* in `heap`, whose first objects are those that it was given */
  pe_heap heap;
  int stamp; /* objects with an earlier one are unchanged */
} outline;

/* Copies values, with the objects that they reach, from a heap into the current one. */
typedef struct copier {
  evaluator *e;
  pe_heap from;
  int *copies; /* by object: its id in the current heap, or 0 */
  ir_inst *(*leaf)(struct copier *c, ir_inst *inst);
  xpu_text shape;
  bool cannot_pass;
  int depth;
  ir_function *function;
  ir_list operands; /* that go into or come out of it */
  ir_inst *call;
} copier;

static value copy_value(copier *c, value v);

static void copy_object(copier *c, int id) {
  evaluator *e = c->e;
  pe_object object = pe_copy_object(e, c->from.objects.at[id]);
  c->cannot_pass |= pe_is_stored(&object) || object.token;
  xpu_text_printf(&c->shape, "{%p %p %d %d %d ", (const void *)object.function, (const void *)object.type,
                  object.replaced, object.copied_as, object.items.count);
  object.metatable = copy_value(c, object.metatable);
  for (int k = 0; k < object.items.count && !object.local; k++)
    object.items.at[k] = copy_value(c, object.items.at[k]);
  for (pe_field *field = object.fields.at; field < object.fields.at + object.fields.count; field++) {
    xpu_text_printf(&c->shape, "%p%p%d=", field->key.what, (void *)field->key.inst, field->key.id);
    field->value = copy_value(c, field->value);
  }
  xpu_text_printf(&c->shape, "}");
  pe_object *copy = pe_change(e, (value){.id = c->copies[id]});
  object.birth = copy->birth;
  object.stamp = copy->stamp;
  *copy = object;
}

static value copy_value(copier *c, value v) {
  c->cannot_pass |= v.kind == V_TEAM;
  v = pe_with_leaves(c->e, v, v.leaf_count);
  for (int k = 0; k < v.leaf_count; k++) {
    xpu_text_printf(&c->shape, "%d", pe_leaves(&v)[k]->type);
    pe_leaves(&v)[k] = c->leaf(c, pe_leaves(&v)[k]);
  }
  if (v.kind == V_UNION) {
    pe_choices all = pe_choices_of(c->e, v), copied = {0};
    for (const pe_choice *choice = all.at; choice < all.at + all.count; choice++) {
      xpu_text_printf(&c->shape, "|%d/%d:", choice->code, all.count);
      XPU_PUSH(c->e->arena, copied, (pe_choice){choice->code, copy_value(c, choice->value)});
    }
    return pe_union(c->e, v.inst, copied);
  }
  if (pe_has_object(v)) {
    if (v.id && !c->copies[v.id]) {
      c->copies[v.id] = pe_new_table(c->e).id;
      c->cannot_pass |= ++c->depth > DEEPEST_ARGUMENT;
      if (!c->cannot_pass) copy_object(c, v.id);
      c->depth--;
    }
    v.id = c->copies[v.id];
  }
  xpu_text_printf(&c->shape, "(%d %p %d)", v.kind, v.what, v.id);
  return v;
}

static values copy_values(copier *c, values all) {
  values copied = {0};
  for (int k = 0; k < all.count; k++) XPU_PUSH(c->e->arena, copied, copy_value(c, all.at[k]));
  return copied;
}

static copier new_copier(evaluator *e, pe_heap from, ir_inst *(*leaf)(copier *, ir_inst *)) {
  return (copier){.e = e,
                  .from = from,
                  .copies = XPU_NEW(e->arena, int, from.objects.count),
                  .leaf = leaf,
                  .shape = {.arena = e->arena}};
}

static ir_inst *pass_in(copier *c, ir_inst *inst) {
  XPU_PUSH(c->e->arena, c->operands, inst);
  return pe_add_argument(c->e, c->function, inst->type);
}

static bool needs_passing_out(const ir_inst *inst) {
  return !ir_is(inst, IR_FLOATING) && inst->op != IR_ARGUMENT;
}

static ir_inst *pass_out(copier *c, ir_inst *inst) {
  if (needs_passing_out(inst)) XPU_PUSH(c->e->arena, c->operands, inst);
  return inst;
}

static ir_inst *receive(copier *c, ir_inst *inst) {
  if (!needs_passing_out(inst)) return inst->op == IR_ARGUMENT ? c->call->args.at[inst->integer] : inst;
  pass_out(c, inst);
  return pe_result(c->e, c->call, c->operands.count - 1, inst->type);
}

/* Copies what a helper leaves behind. `given` has the ids of the objects that it was given. */
static values copy_out(copier *c, const outline *o, const int *given, int count) {
  memcpy(c->copies, given, (size_t)count * sizeof *given);
  for (int id = 0; id < count; id++)
    if (o->heap.objects.at[id]->stamp >= o->stamp) copy_object(c, id);
  return copy_values(c, o->results);
}

static outline *compile_helper(evaluator *e, bc_function *function, copier *in, values inputs, int wanted) {
  outline o = {.signature = in->shape.data, .function = in->function, .stamp = pe_mark_heap(e).stamp};
  int count = e->now.heap.objects.count;
  pe_history *outer = e->now.outlined;
  pe_label *label = e->now.label;
  e->now.outlined = function->history;
  e->now.label = NULL;
  o.results = pe_inline(e, function, inputs.at[0], pe_from(inputs, 1), wanted);
  e->now.outlined = outer;
  e->now.label = label;
  o.returns = !e->now.dead;
  o.heap = pe_fork(e, &e->now.heap);
  if (o.returns) {
    copier out = new_copier(e, o.heap, pass_out);
    int *same = XPU_NEW(e->arena, int, count);
    for (int id = 0; id < count; id++) same[id] = id;
    copy_out(&out, &o, same, count);
    function->history->must_inline = out.cannot_pass;
    if (out.cannot_pass) pe_start_again(e);
    pe_end_function(e, o.function, out.operands);
  }
  XPU_PUSH(e->arena, e->now.kernel->helpers, o.function);
  XPU_PUSH(e->arena, e->now.outlines, XPU_COPY(e->arena, &o, 1));
  return e->now.outlines.at[e->now.outlines.count - 1];
}

bool pe_outline(evaluator *e, bc_function *function, value closure, values arguments, int wanted,
                values *results) {
  const pe_history *history = function->history;
  if (history->must_inline || e->now.team_objects || history->size < LONG_HELPER || !e->now.frame ||
      pe_size(e) < (history->touches_arrays ? VERY_LONG_KERNEL : LONG_KERNEL))
    return false;
  pe_branch caller = {pe_fork(e, &e->now.heap), e->now.b, false};
  copier in = new_copier(e, caller.heap, pass_in);
  in.function = pe_begin_function(e, closure.name ? closure.name : "helper", NULL);
  xpu_text_printf(&in.shape, "%d ", wanted);
  copy_object(&in, 0);
  values inputs = PE_VALUES(e, copy_value(&in, closure));
  for (int k = 0; k < arguments.count; k++) XPU_PUSH(e->arena, inputs, copy_value(&in, arguments.at[k]));
  int count = e->now.heap.objects.count, *given = XPU_NEW(e->arena, int, count);
  for (int id = 1; id < caller.heap.objects.count; id++)
    if (in.copies[id]) given[in.copies[id]] = id;

  outline *o = NULL;
  for (int k = 0; k < e->now.outlines.count; k++)
    if (strcmp(e->now.outlines.at[k]->signature, in.shape.data) == 0) o = e->now.outlines.at[k];
  if (!o && !in.cannot_pass) o = compile_helper(e, function, &in, inputs, wanted);
  pe_else(e, &caller);
  if (in.cannot_pass) return false;

  copier back = new_copier(e, o->heap, receive);
  back.call = ir_emit(&e->now.b, IR_CALL, IR_VOID, in.operands.count, in.operands.at);
  back.call->callee = o->function;
  e->now.accesses += history->touches_arrays;
  *results =
      o->returns ? copy_out(&back, o, given, count) : PE_VALUES(e, pe_fault(e, "the helper does not return"));
  return true;
}
