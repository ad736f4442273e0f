/* Removes what no effect or result depends on: instructions, phis (in cycles too), local arrays, helpers,
 * and the arguments and results of helpers. */
#include "compiler/passes/steps.h"

typedef struct routine {
  bool has_effects, reached;
  ir_inst **results; /* for each, a RESULT that reads it, or NULL */
} routine;

typedef struct sweeper {
  ir_kernel *kernel;
  ir_flow flow;
  ir_table live, routines;
  ir_list pending;
  int *local_numbers; /* from 1; 0 for an array that is never read */
  routine *current;
  bool changed;
} sweeper;

static bool is_live(sweeper *s, const ir_inst *inst) { return *(bool *)ir_record(&s->live, inst); }

static routine *routine_of(sweeper *s, const ir_function *function) {
  return ir_record(&s->routines, function->body.first);
}

static void keep(sweeper *s, ir_inst *inst) {
  bool *live = ir_record(&s->live, inst);
  if (!*live) XPU_PUSH(s->flow.arena, s->pending, inst);
  *live = true;
}

/* Whether anything but the function's own results can tell that an instruction ran. */
static bool is_visible(sweeper *s, const ir_inst *inst) {
  switch (inst->op) {
  case IR_BLOCK:
  case IR_IF:
  case IR_JUMP:
  case IR_RETURN:
  case IR_LOCAL_STORE: return false;
  case IR_LOOP: return inst->integer != 1;
  case IR_CALL: return routine_of(s, inst->callee)->has_effects;
  default: return ir_is(inst, IR_EFFECT);
  }
}

static void note_effect(void *context, ir_inst *inst) {
  sweeper *s = context;
  s->current->has_effects |= is_visible(s, inst);
}

static void keep_root(void *context, ir_inst *inst) {
  if (is_visible(context, inst) || inst->body.first) keep(context, inst);
}

static void reach(sweeper *s, const ir_function *function) {
  routine *state = routine_of(s, function);
  if (!state->reached) ir_walk(function->body, keep_root, s);
  state->reached = true;
}

static void keep_sources(sweeper *s, ir_inst *inst) {
  if (inst->op == IR_RESULT && inst->args.at[0]->op == IR_CALL) {
    ir_inst **reader = &routine_of(s, inst->args.at[0]->callee)->results[inst->integer];
    if (*reader) return;
    *reader = inst;
  }
  if (inst->op == IR_LOCAL_LOAD) {
    if (s->local_numbers[inst->integer]) return;
    s->local_numbers[inst->integer] = 1;
  }
  ir_sources sources = ir_sources_of(&s->flow, inst);
  for (int k = 0; k < sources.senders.count; k++) {
    ir_inst *sender = sources.senders.at[k];
    if (sender->op == IR_LOCAL_STORE)
      keep(s, sender);
    else if (sender->op != IR_CALL || is_live(s, sender))
      keep(s, sender->args.at[sources.position]);
  }
}

static void keep_operands(sweeper *s, ir_inst *inst) {
  if (inst->op == IR_LOOP) return;
  if (inst->op == IR_CALL) reach(s, inst->callee);
  for (int k = 0; k < inst->args.count; k++)
    if (inst->op != IR_CALL || is_live(s, inst->callee->arguments.at[k])) keep(s, inst->args.at[k]);
  keep_sources(s, inst);
}

static void mark(sweeper *s) {
  int position = 0;
  IR_EACH_FUNCTION (function, s->kernel) {
    s->current = routine_of(s, function);
    s->current->results = XPU_NEW(s->flow.arena, ir_inst *, function->results.count);
    if (position++ < s->kernel->helpers.count) {
      ir_walk(function->body, note_effect, s);
      continue;
    }
    reach(s, function);
    ir_list returns = ir_links_of(&s->flow, function)->returns;
    for (int k = 0; k < returns.count; k++) keep(s, returns.at[k]);
  }
  while (s->pending.count) keep_operands(s, s->pending.at[--s->pending.count]);
}

/* Keeps the values whose receivers are live. */
static void filter(sweeper *s, ir_list *values, ir_inst *const *receivers) {
  int kept = 0;
  for (int k = 0; k < values->count; k++)
    if (receivers[k] && is_live(s, receivers[k])) values->at[kept++] = values->at[k];
  s->changed |= kept < values->count;
  values->count = kept;
}

static void filter_receivers(sweeper *s, ir_list *receivers) {
  filter(s, receivers, receivers->at);
  for (int k = 0; k < receivers->count; k++) receivers->at[k]->integer = k;
}

static void renumber_result(sweeper *s, ir_inst *result) {
  ir_inst **readers = routine_of(s, result->args.at[0]->callee)->results;
  int position = 0;
  for (int k = 0; k < result->integer; k++) position += readers[k] != NULL;
  result->integer = position;
}

/* `helper` is NULL in the functions whose results all count. */
static void sweep_region(sweeper *s, const routine *helper, ir_region *region) {
  ir_region kept = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (!is_live(s, inst) && !ir_is(inst, IR_ENDS)) {
      s->changed = true;
      continue;
    }
    if (inst->body.first) sweep_region(s, helper, &inst->body);
    switch (inst->op) {
    case IR_JUMP: filter(s, &inst->args, inst->target->phis.at); break;
    case IR_LOOP: filter(s, &inst->args, inst->phis.at); break;
    case IR_CALL: filter(s, &inst->args, inst->callee->arguments.at); break;
    case IR_LOCAL_LOAD:
    case IR_LOCAL_STORE: inst->integer = s->local_numbers[inst->integer] - 1; break;
    default: break;
    }
    if (inst->op == IR_RETURN && helper) filter(s, &inst->args, helper->results);
    if (inst->op == IR_RESULT && inst->args.at[0]->op == IR_CALL) renumber_result(s, inst);
    filter_receivers(s, &inst->phis);
    ir_append(&kept, inst);
  }
  *region = kept;
}

/* Callers go first, because they read the helper as it was. Returns whether it is still called. */
static bool sweep_helper(sweeper *s, ir_function *helper) {
  const routine *state = routine_of(s, helper);
  if (!state->reached) return false;
  sweep_region(s, state, &helper->body);
  filter_receivers(s, &helper->arguments);
  int kept = 0;
  for (int k = 0; k < helper->results.count; k++)
    if (state->results[k]) helper->results.at[kept++] = helper->results.at[k];
  helper->results.count = kept;
  return true;
}

bool ir_sweep(ir_kernel *kernel, xpu_arena *scratch) {
  sweeper s = {.kernel = kernel,
               .flow = ir_study(kernel, scratch),
               .live = IR_TABLE(scratch, bool),
               .routines = IR_TABLE(scratch, routine),
               .local_numbers = XPU_NEW(scratch, int, kernel->locals.count)};
  mark(&s);
  int kept = 0;
  for (int k = 0; k < kernel->locals.count; k++) {
    if (!s.local_numbers[k]) continue;
    kernel->locals.at[kept++] = kernel->locals.at[k];
    s.local_numbers[k] = kept;
  }
  kernel->locals.count = kept;

  ir_function *function, **helpers = kernel->helpers.at;
  int count = kernel->helpers.count;
  for (int k = count; (function = ir_function_at(kernel, k)); k++) sweep_region(&s, NULL, &function->body);
  for (int k = count - 1; k >= 0; k--)
    if (!sweep_helper(&s, helpers[k])) helpers[k] = NULL;
  kernel->helpers.count = 0;
  for (int k = 0; k < count; k++)
    if (helpers[k]) helpers[kernel->helpers.count++] = helpers[k];
  return s.changed;
}
