/* Brings a kernel into the form that the rest of the emitter relies on, and notes what it uses.
 *
 * Afterwards a function has at most one RETURN, which ends it, and a value that a loop makes is used outside
 * that loop only through a phi of a BLOCK: lanes leave a loop at different times, and each must take along
 * the value that it saw last. */
#include "compiler/emit/emitter.h"
#include "compiler/passes/steps.h"

#include <string.h>

/* A loop of known length runs unwatched up to this many passes, those of the loops inside it included. */
enum { UNWATCHED_PASSES = 4096 };

enum { LONGEST_STRETCH = 256 };

typedef struct survey {
  emitter *e;
  emit_function_facts *function;
  ir_list returns;
  int position;
  bool in_body;
  bool has_acted; /* the function, so far */
  XPU_LIST(const char *) libraries;
} survey;

static void collect_return(void *context, ir_inst *inst) {
  survey *s = context;
  if (inst->op == IR_RETURN) XPU_PUSH(s->e->arena, s->returns, inst);
}

static void join_returns(survey *s, ir_function *function) {
  ir_kernel *kernel = s->e->kernel;
  s->returns.count = 0;
  ir_walk(function->body, collect_return, s);
  if (s->returns.count == 0 || (s->returns.count == 1 && s->returns.at[0] == function->body.last)) return;
  ir_inst *block = ir_new(kernel, IR_BLOCK, IR_VOID, 0, NULL);
  block->body = function->body;
  emit_facts_of(s->e, block)->is_function = true;
  for (int k = 0; k < function->results.count; k++) ir_add_phi(kernel, block, function->results.at[k]);
  for (int k = 0; k < s->returns.count; k++) {
    s->returns.at[k]->op = IR_JUMP;
    s->returns.at[k]->target = block;
  }
  function->body = (ir_region){0};
  ir_append(&function->body, block);
  ir_append(&function->body, ir_new(kernel, IR_RETURN, IR_VOID, block->phis.count, block->phis.at));
}

/* Lanes at `inst` may go straight to the end of `target`, or out of the function if that is NULL. */
static void mark_leaks(emitter *e, const ir_inst *inst, const ir_inst *target) {
  for (const ir_inst *at = emit_facts_of(e, inst)->parent; at != target; at = emit_facts_of(e, at)->parent)
    emit_facts_of(e, at)->leaks = true;
}

static void mark_fault(survey *s, const ir_inst *inst) {
  s->function->can_fault = s->e->program.can_fault = true;
  mark_leaks(s->e, inst, NULL);
}

static void note_passes(emitter *e, const ir_inst *induction) {
  ir_inst *const *args = induction->args.at;
  if (args[0]->op == IR_PHI) emit_facts_of(e, args[0]->target)->counter = induction;
  if (args[0]->op != IR_PHI || args[3]->op != IR_CONST || args[3]->integer == 0) return;
  ir_bounds from = ir_bounds_of(args[1]), to = ir_bounds_of(args[2]);
  double distance = args[3]->integer > 0 ? (double)to.greatest - (double)from.least
                                         : (double)to.least - (double)from.greatest;
  double passes = distance / (double)args[3]->integer + 1;
  bool exact = from.least > INT32_MIN && from.greatest < INT32_MAX;
  if (exact && passes >= 1 && passes <= UNWATCHED_PASSES)
    emit_facts_of(e, args[0]->target)->passes = (int64_t)passes;
}

static bool may_be_long(emitter *e, const ir_inst *loop) {
  int64_t passes = emit_facts_of(e, loop)->passes;
  /* The outer loops of a nest poll too seldom if they are short, so a long nest polls further in. */
  for (const ir_inst *outer = emit_facts_of(e, loop)->loop; outer && passes && passes <= UNWATCHED_PASSES;
       outer = emit_facts_of(e, outer)->loop) {
    if (!emit_facts_of(e, outer)->passes) break;
    passes *= emit_facts_of(e, outer)->passes;
  }
  return passes == 0 || passes > UNWATCHED_PASSES;
}

ir_motion emit_motion_in(emitter *e, const ir_inst *loop, const ir_inst *value) {
  ir_table *motions = &emit_facts_of(e, loop)->motions;
  if (!motions->arena) *motions = ir_find_motions(e->arena, loop);
  return ir_motion_of(motions, value);
}

typedef struct exits {
  emitter *e;
  const ir_inst *loop;
  int count;
} exits;

static void count_exits(void *context, ir_inst *inst) {
  exits *x = context;
  x->count += inst->op == IR_JUMP && inst->target != x->loop && !emit_contains(x->e, x->loop, inst->target);
}

bool emit_runs_to_limit(emitter *e, const ir_inst *loop) {
  exits x = {e, loop, 0};
  ir_walk(loop->body, count_exits, &x);
  return x.count == 1 && ir_counted_loop(loop).counter;
}

typedef struct rerun {
  emitter *e;
  const ir_inst *loop;
  bool *stored; /* by the end of it, for each array */
  bool fits, resumes;
} rerun;

static void note_store(void *context, ir_inst *inst) {
  rerun *r = context;
  if (inst->access && ir_is(inst, IR_EFFECT) &&
      emit_facts_of(r->e, inst)->first <= emit_facts_of(r->e, r->loop)->last)
    r->stored[inst->access->array] = true;
}

/* Whether a load serves only as the first value of a phi, and nothing is changed between it and the loop. */
static bool only_starts(emitter *e, const ir_inst *load, const ir_inst *loop) {
  const ir_inst *next = load->next;
  while (next && ir_is(next, IR_PURE | IR_READS)) next = next->next;
  for (int k = 0; next && next == loop && k < loop->args.count; k++)
    if (loop->args.at[k] == load) return emit_facts_of(e, load)->uses == 1;
  return false;
}

static void look_before(void *context, ir_inst *inst) {
  rerun *r = context;
  const ir_kernel *kernel = r->e->kernel;
  if (inst->op != IR_LOAD || !emit_precedes(r->e, inst, r->loop)) return;
  if (r->resumes && only_starts(r->e, inst, r->loop)) return;
  int number = inst->access->array;
  const ir_array *array = &kernel->arrays.at[number];
  r->fits &= array->exclusive && !r->stored[number] && !r->e->arrays[number].updated &&
             !(array->written && kernel->options.independent);
}

bool emit_reads_same_up_to(emitter *e, const ir_inst *loop, bool resumes) {
  rerun r = {e, loop, XPU_NEW(e->arena, bool, e->kernel->arrays.count), true, resumes};
  ir_walk(e->plan->loop->body->body, note_store, &r);
  ir_walk(e->plan->loop->body->body, look_before, &r);
  return r.fits;
}

static void find_inner_work(void *context, ir_inst *inst) {
  *(bool *)context |= inst->op == IR_LOOP || ir_calls(inst);
}

static void find_load(void *context, ir_inst *inst) {
  *(bool *)context |= inst->op == IR_LOAD || inst->op == IR_BLOCK_LOAD;
}

/* Whether a loop reaches a new element in every pass, and so ends with the array at the latest. */
static bool walks_array(emitter *e, const ir_inst *loop) {
  for (const ir_inst *inst = loop->body.first; inst && !inst->body.first; inst = inst->next)
    for (int k = 0; inst->access && k < ir_index_count(inst); k++) {
      ir_motion motion = emit_motion_in(e, loop, inst->args.at[k]);
      if (motion == IR_WITH_COUNTER || motion == IR_AGAINST_COUNTER) return true;
    }
  return false;
}

emit_polling emit_polling_of(emitter *e, const ir_inst *loop) {
  if (!may_be_long(e, loop)) return EMIT_NEVER_POLLS;
  bool has_inner_work = emit_is_team_level(e);
  ir_walk(loop->body, find_inner_work, &has_inner_work);
  if (has_inner_work) return EMIT_POLLS_EACH_PASS;
  if (e->target->dialect == XPU_DIALECT_CUDA) {
    bool loads = false;
    ir_walk(loop->body, find_load, &loads);
    return loads ? EMIT_POLLS_NOW_AND_THEN : EMIT_POLLS_UNROLLED;
  }
  return e->target->dialect == XPU_DIALECT_C && walks_array(e, loop) ? EMIT_POLLS_AT_START
                                                                     : EMIT_POLLS_EACH_PASS;
}

/* Large copies for the sake of updates that never come would cost more than atomic operations do. */
enum { FEW_PASSES = 4, MOST_ACCUMULATIONS = 32 };

static void note_update(emitter *e, ir_inst *inst) {
  e->arrays[inst->access->array].updated = e->program.collides = true;
  if (e->dialect->has_spaces) return;
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  if (inst->op != IR_ACCUMULATE) return;
  e->program.locks |= !array->privatised && !array->shared;
  if (!array->privatised) return;
  emit_note_private(e, inst);
  double times = 1;
  for (const ir_inst *outer = inst; (outer = emit_facts_of(e, outer)->parent);)
    if (outer->op == IR_LOOP)
      times *= emit_facts_of(e, outer)->passes ? (double)emit_facts_of(e, outer)->passes : FEW_PASSES;
  e->program.accumulations = (int)fmin(e->program.accumulations + times, MOST_ACCUMULATIONS);
}

static void note_extern(survey *s, ir_inst *inst) {
  XPU_PUSH(s->e->arena, s->e->externs, inst);
  for (const char *const *library = inst->external->link; library && *library; library++) {
    bool known = false;
    for (int k = 0; k < s->libraries.count; k++) known |= strcmp(s->libraries.at[k], *library) == 0;
    if (!known) XPU_PUSH(s->e->arena, s->libraries, *library);
  }
}

static void note_call(survey *s, const ir_inst *call) {
  const emit_function_facts *callee = emit_function_facts_of(s->e, call->callee);
  if (callee->can_fault) mark_fault(s, call);
  s->function->can_stop |= callee->can_stop;
}

static void note_column(emitter *e, const ir_inst *inst) {
  emit_array_facts *array = &e->arrays[inst->access->array];
  const ir_inst *column = inst->args.at[e->kernel->arrays.at[inst->access->array].rank - 1];
  if (column->op != IR_CONST) return;
  if (!array->has_columns || column->integer < array->first_column) array->first_column = column->integer;
  if (!array->has_columns || column->integer > array->last_column) array->last_column = column->integer;
  array->has_columns = true;
  const xpu_dim row = e->kernel->arrays.at[inst->access->array].usual_row;
  if (!row.extent) return;
  if (row.lower < array->first_column) array->first_column = row.lower;
  if (row.lower + (row.extent - 1) > array->last_column) array->last_column = row.lower + (row.extent - 1);
}

static void note(survey *s, ir_inst *inst) {
  emitter *e = s->e;
  if (inst->op == IR_LOAD || inst->op == IR_STORE) note_column(e, inst);
  for (int k = 0; k < inst->args.count; k++) emit_facts_of(e, inst->args.at[k])->uses++;
  if (inst->access && inst->op != IR_ACCUMULATE) e->arrays[inst->access->array].used_directly = true;
  switch (inst->op) {
  case IR_JUMP:
    XPU_PUSH(e->arena, emit_facts_of(e, inst->target)->jumps, inst);
    mark_leaks(e, inst, inst->target);
    break;
  case IR_CHECK:
  case IR_CHECK_RANGE:
  case IR_FAULT: mark_fault(s, inst); break;
  case IR_CALL: note_call(s, inst); break;
  case IR_ACCUMULATE:
  case IR_ATOMIC:
    if (inst->op == IR_ACCUMULATE && inst->site && inst->site->id) mark_fault(s, inst);
    note_update(e, inst);
    break;
  case IR_LOAD:
  case IR_ADDRESS: e->arrays[inst->access->array].loaded = true; break;
  case IR_INDUCTION: note_passes(e, inst); break;
  case IR_IDIV: emit_facts_of(e, inst->args.at[0])->is_divided = true; break;
  case IR_MATH: XPU_PUSH(e->arena, e->maths, inst); break;
  case IR_EXTERN: note_extern(s, inst); break;
  case IR_TEAM_LOOP: XPU_PUSH(e->arena, e->team_loops, inst); break;
  case IR_PRINT: e->program.prints = true; break;
  default: break;
  }
}

static void note_effect(void *context, ir_inst *inst) {
  survey *s = context;
  s->has_acted |= emit_acts(inst);
}

static bool is_from_indices(emitter *e, const ir_inst *inst) {
  for (int k = 0; k < inst->args.count; k++) {
    const ir_inst *operand = inst->args.at[k];
    if (!ir_is(operand, IR_FLOATING) && operand->op != IR_ARGUMENT &&
        !emit_facts_of(e, operand)->from_indices)
      return false;
  }
  return ir_is(inst, IR_PURE) && !ir_is_float(inst->type);
}

static void place(survey *s, ir_region region, ir_inst *parent, ir_inst *loop) {
  const ir_inst *stretch = NULL;
  XPU_EACH_INST (inst, region) {
    emit_facts *facts = emit_facts_of(s->e, inst);
    if (!stretch || s->position - emit_facts_of(s->e, stretch)->first > LONGEST_STRETCH) stretch = inst;
    facts->stretch = stretch;
    if (ir_is(inst, IR_EFFECT) && inst->op != IR_STORE) stretch = NULL;
    facts->parent = parent;
    facts->loop = loop;
    facts->first = ++s->position;
    facts->in_body = s->in_body;
    facts->from_indices = s->in_body && is_from_indices(s->e, inst);
    facts->follows_effect = s->has_acted;
    if (inst->op == IR_LOOP && !loop) ir_walk(inst->body, note_effect, s);
    note_effect(s, inst);
    note(s, inst);
    ir_inst *inner_loop = inst->op == IR_LOOP ? inst : loop;
    for (int k = 0; k < inst->phis.count; k++) emit_facts_of(s->e, inst->phis.at[k])->loop = inner_loop;
    place(s, inst->body, inst, inner_loop);
    facts->last = s->position;
    if (inst->op == IR_LOOP && may_be_long(s->e, inst)) s->function->can_stop = true;
  }
}

static ir_inst *as_seen_by(emitter *e, ir_inst *value, const ir_inst *user) {
  emit_facts *facts = emit_facts_of(e, value);
  ir_inst *block = facts->loop;
  if (!block || emit_contains(e, block, user)) return value;
  for (ir_inst *up; (up = emit_facts_of(e, block)->parent) && !emit_contains(e, up, user);) block = up;
  for (int k = 0; k < facts->exits.count; k++)
    if (facts->exits.at[k]->target == block) return facts->exits.at[k];
  ir_inst *phi = ir_add_phi(e->kernel, block, value->type);
  phi->name = value->name;
  emit_facts_of(e, phi)->loop = emit_facts_of(e, block)->loop;
  XPU_PUSH(e->arena, facts->exits, phi);
  ir_list jumps = emit_facts_of(e, block)->jumps;
  for (int k = 0; k < jumps.count; k++) {
    ir_inst *brought = as_seen_by(e, value, jumps.at[k]);
    XPU_PUSH(e->arena, jumps.at[k]->args, brought);
  }
  return phi;
}

static void close_loops(void *context, ir_inst *inst) {
  for (int k = 0; k < inst->args.count; k++) inst->args.at[k] = as_seen_by(context, inst->args.at[k], inst);
}

void emit_prepare(emitter *e) {
  const ir_kernel *kernel = e->kernel;
  e->facts = IR_TABLE(e->arena, emit_facts);
  e->function_facts = IR_TABLE(e->arena, emit_function_facts);
  e->externs.count = e->maths.count = e->team_loops.count = 0, e->local_bytes = 0;
  e->arrays = XPU_NEW(e->arena, emit_array_facts, kernel->arrays.count);
  e->locals = XPU_NEW(e->arena, emit_local_facts, kernel->locals.count);
  for (int k = 0; k < kernel->locals.count; k++)
    e->local_bytes += kernel->locals.at[k].length * (int64_t)sizeof(xpu_slot);
  survey s = {.e = e};
  IR_EACH_FUNCTION (function, kernel) {
    join_returns(&s, function);
    s.has_acted = false;
    s.in_body = ir_loop_of(kernel, function) && ir_loop_of(kernel, function)->body == function;
    s.function = emit_function_facts_of(e, function);
    place(&s, function->body, NULL, NULL);
    ir_walk(function->body, close_loops, e);
    e->program.uneven |= s.function->can_stop;
  }
  XPU_PUSH(e->arena, s.libraries, NULL);
  e->program.link = s.libraries.at;
  e->program.length = s.position;
}
