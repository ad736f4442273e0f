/* A team's methods and its parallel loops.
 *
 * The loop's body is evaluated in the team's heap, into a function of its own. Whatever that function then
 * turns out to use of the team's values becomes its arguments. */
#include "compiler/front/builtins.h"
#include "compiler/front/capture.h"
#include "compiler/front/index.h"
#include "compiler/front/parallel.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"
#include "compiler/front/team.h"

enum { FOR, REDUCE, SCAN, SHARED };

void pe_check_own(evaluator *e, value object, const char *name) {
  if (object.id > 0 && object.id < e->now.team_objects)
    pe_refuse(e,
              "cannot assign to '%s', which the iterations of a team's loop share: store into an array from "
              "team:shared, or return the value and use team:parallel_reduce",
              name ? name : "a table");
}

void pe_start_stream(evaluator *e, ir_inst *key, ir_inst *iteration) {
  static const char *const counters[] = {"draws", "spare", "forks"};
  value stream = {.kind = V_OBJECT, .id = 0};
  pe_table_set(e, stream, pe_name(e, "key"), pe_scalar(key));
  pe_table_set(e, stream, pe_name(e, "iteration"), pe_scalar(iteration));
  for (int k = 0; k < XPU_COUNT(counters); k++)
    pe_table_set(e, stream, pe_name(e, counters[k]), pe_integer(e, 0));
}

/* ---- From the team's values to arguments ---- */

typedef struct converter {
  evaluator *e;
  const pe_parallel *p;
  int first_own; /* the id of the first instruction that was made for the loop */
  ir_list taken;
  ir_function *function; /* NULL while `taken` is still being collected */
} converter;

static ir_inst *convert_operand(converter *c, ir_inst *inst) {
  ir_kernel *kernel = c->e->now.kernel;
  for (int k = 0; k < c->p->indices.count && c->function; k++)
    if (inst == c->p->indices.at[k].inst) return ir_floating(kernel, IR_INDEX, IR_INT, k, 0);
  if (inst == c->p->iteration && c->function) return ir_floating(kernel, IR_ITERATION, IR_INT, 0, 0);
  bool teams =
      ir_is(inst, IR_FLOATING) ? inst->op == IR_INDEX || inst->op == IR_ITERATION : inst->id < c->first_own;
  if (!teams) return inst;
  int k = 0;
  while (k < c->taken.count && c->taken.at[k] != inst) k++;
  if (k == c->taken.count) XPU_PUSH(c->e->arena, c->taken, inst);
  return c->function ? c->function->arguments.at[c->function->arguments.count - c->taken.count + k] : inst;
}

static void convert_region(converter *c, ir_region region) {
  XPU_EACH_INST (inst, region) {
    for (int k = 0; k < inst->args.count; k++) inst->args.at[k] = convert_operand(c, inst->args.at[k]);
    convert_region(c, inst->body);
  }
}

/* Returns the team's values that the loop takes. */
static ir_list convert(evaluator *e, const pe_parallel *p, int first_own) {
  converter c = {.e = e, .p = p, .first_own = first_own};
  if (p->loop->combine) convert_region(&c, p->loop->combine->body);
  if (c.taken.count) pe_refuse(e, "the op of a team's loop cannot use the team's own variables");
  ir_function *functions[] = {p->loop->body, p->loop->store};
  int count = p->loop->store ? 2 : 1;
  for (int k = 0; k < count; k++) convert_region(&c, functions[k]->body);
  for (int k = 0; k < count; k++) {
    c.function = functions[k];
    for (int j = 0; j < c.taken.count; j++)
      pe_add_argument(e, c.function, c.taken.at[j]->type)->name = c.taken.at[j]->name;
    convert_region(&c, c.function->body);
  }
  return c.taken;
}

/* ---- Loops ---- */

/* What the loop's functions start from. A local array belongs to one function, so lists go back to values. */
static pe_heap lend_heap(evaluator *e) {
  pe_heap own = pe_fork(e, &e->now.heap);
  for (value v = {.kind = V_OBJECT}; v.id < e->now.heap.objects.count; v.id++)
    if (pe_is_stored(pe_object_of(e, v))) {
      const pe_object loaded = pe_load_object(e, pe_change(e, v));
      *pe_change(e, v) = loaded;
    }
  pe_heap lent = e->now.heap;
  e->now.heap = own;
  return lent;
}

/* The loop's indices stand in for INDEX, which still means the team's. */
void pe_begin_team_loop(evaluator *e, pe_team_loop *t) {
  pe_parallel *p = &t->p;
  p->heap = lend_heap(e);
  t->team = (pe_branch){e->now.heap, e->now.b, false};
  t->first_own = e->now.kernel->inst_count;
  p->iteration = ir_new(e->now.kernel, IR_ARGUMENT, IR_INT, 0, NULL);
  for (int k = 0; k < p->loop->rank; k++)
    XPU_PUSH(e->arena, p->indices, pe_scalar(ir_new(e->now.kernel, IR_ARGUMENT, IR_INT, 0, NULL)));
  p->loop->body = pe_begin_function(e, "inner", &p->heap);
  e->now.team_objects = e->now.heap.objects.count;
}

ir_inst *pe_end_team_loop(evaluator *e, pe_team_loop *t) {
  const pe_parallel *p = &t->p;
  e->now.team_objects = 0;
  pe_else(e, &t->team);
  ir_list taken = convert(e, p, t->first_own), operands = {0};
  for (const pe_axis *axis = p->axes; axis < p->axes + p->loop->rank; axis++) {
    XPU_PUSH(e->arena, operands, axis->first);
    XPU_PUSH(e->arena, operands, axis->step);
    XPU_PUSH(e->arena, operands, axis->count);
  }
  for (int k = 0; k < taken.count; k++) XPU_PUSH(e->arena, operands, taken.at[k]);
  ir_inst *inst = ir_emit(&e->now.b, IR_TEAM_LOOP, IR_VOID, operands.count, operands.at);
  inst->loop = p->loop;
  return inst;
}

static bool read_flag(evaluator *e, value flag) {
  static const char reason[] = "the options of a team's loop must be the same in every team";
  ir_inst *truth = pe_is_true(e, flag);
  return pe_known_integer(e, truth, reason);
}

static void read_options(evaluator *e, const pe_builtin *self, pe_parallel *p, value range) {
  values keys = pe_is_table(e, range) ? pe_keys(e, range) : pe_nothing;
  for (const value *key = keys.at; key < keys.at + keys.count; key++) {
    if (key->kind != V_STRING) continue;
    const char *name = pe_member_name(e, NULL, *key);
    value given = pe_raw_index(e, range, *key);
    if (strcmp(name, "op") == 0 && self->variant != FOR)
      p->op = given;
    else if (strcmp(name, "init") == 0 && self->variant != FOR)
      p->init = given;
    else if (strcmp(name, "exclusive") == 0 && self->variant == SCAN)
      p->loop->exclusive = read_flag(e, given);
    else if (strcmp(name, "independent") == 0)
      p->loop->independent |= read_flag(e, given);
    else if (strcmp(name, "name") != 0)
      pe_refuse(e, "team:%s has no option '%s'", self->name.name, name);
  }
}

void pe_check_team(evaluator *e, const pe_builtin *self, values arguments) {
  if (pe_at(arguments, 0).kind != V_TEAM) pe_refuse(e, "call it with a colon: team:%s(...)", self->name.name);
  if (e->now.team_objects)
    pe_refuse(e, "team:%s cannot be used inside a team's loop; use a plain `for` or a table there",
              self->name.name);
}

static values run_loop(evaluator *e, const pe_builtin *self, values arguments) {
  pe_check_team(e, self, arguments);
  bool scans = self->variant == SCAN;
  pe_team_loop t = {.p = {.loop = XPU_NEW(e->arena, ir_loop, 1),
                          .op = pe_nil,
                          .init = pe_nil,
                          .out = scans ? pe_at(arguments, 2) : pe_nil}};
  pe_parallel *p = &t.p;
  if (scans && p->out.kind == V_NIL)
    pe_refuse(e, "team:parallel_scan takes a range, an array for its results and a function");
  p->loop->independent = e->request->options.independent;
  pe_read_axes(e, p, pe_at(arguments, 1));
  read_options(e, self, p, pe_at(arguments, 1));
  value key = pe_none;
  if (e->capture->random_key) {
    value fork = pe_index(e, pe_library(e, "xpu.random"), pe_name(e, "fork"));
    key = pe_first(e, pe_call(e, fork, PE_VALUES(e, (value){.kind = V_OBJECT, .id = 0}), 1));
  }
  if (e->now.dead) return pe_nothing;

  pe_begin_team_loop(e, &t);
  if (key.inst) pe_start_stream(e, key.inst, p->iteration);
  values all = pe_values(e, p->indices.count, p->indices.at);
  for (int k = 3 + scans; k < arguments.count; k++) XPU_PUSH(e->arena, all, arguments.at[k]);
  value body = pe_at(arguments, 2 + scans);
  if (!body.name) body.name = PE_FORMAT(e, "team:%s", self->name.name);
  values returned = pe_call(e, body, all, self->variant == FOR ? 0 : PE_ALL);
  if (self->variant == FOR)
    pe_end_function(e, p->loop->body, (ir_list){0});
  else
    pe_end_reduction(e, p, returned);
  ir_inst *inst = pe_end_team_loop(e, &t);

  pe_outlet out = {.kind = PE_TO_TEAM};
  ir_list total = {0};
  for (int k = 0; k < p->loop->identity.count; k++)
    XPU_PUSH(e->arena, total, pe_result(e, inst, k, p->loop->identity.at[k]->type));
  pe_deliver_total(e, p, total.at, &out);
  return out.values;
}

const pe_builtin pe_team_builtins[] = {
    {{NULL, "parallel_for"}, run_loop, FOR},   {{NULL, "parallel_reduce"}, run_loop, REDUCE},
    {{NULL, "parallel_scan"}, run_loop, SCAN}, {{NULL, "shared"}, pe_run_shared, SHARED},
    {{"xpu", "range"}, pe_run_range, 0},       {{NULL, NULL}, NULL, 0},
};

value pe_team_member(evaluator *e, value key) {
  int first = 0;
  while (pe_builtin_at(first) != pe_team_builtins) first++;
  for (int k = FOR; k <= SHARED; k++)
    if (pe_same(key, pe_name(e, pe_team_builtins[k].name.name)))
      return (value){.kind = V_BUILTIN, .id = first + k};
  pe_refuse(e, "a team has the methods shared, parallel_for, parallel_reduce and parallel_scan, but no '%s'",
            pe_member_name(e, "_ENV", key));
}
