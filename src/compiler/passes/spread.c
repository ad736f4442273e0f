/* Gives the lanes to a kernel's inner loops, where those run along rows and their passes are independent:
 *
 *   parallel_for(n, function(i) for j = 1, m do b[i][j] = a[i][j] end end)
 *
 * With a lane or a GPU thread for each `i`, every element would move on its own. So each iteration becomes a
 * team, and those loops become the team's. That leaves all other code without lanes, so it is done only if
 * no innermost loop is left over. Otherwise a CPU keeps its lanes, and each of those runs such a loop as a
 * team would, in turn. So they do with a loop that collects totals of integers along a long row. */
#include "compiler/passes.h"

#include "compiler/passes/steps.h"

enum { MOST_LOOPS = 16 };
/* The passes from which lanes gain by taking turns. */
enum { LONG_ROW = 16, LONG_FOR_UPDATES = 8, LONG_FOR_TOTALS = 64 };

typedef struct note {
  const ir_inst *loop; /* the candidate that it lies in */
  bool chosen;         /* this LOOP */
  bool may_leave;      /* the last value of a total, which the code after the loop may use */
} note;

typedef struct spreader {
  ir_kernel *kernel;
  ir_table notes;
  const ir_inst *loop;
  ir_inst *test;
  ir_list accesses;
  XPU_LIST(ir_total) totals;
  ir_table motions, courses, replacements;
  bool fits, in_turn;
  ir_rows rows;  /* of a chosen loop */
  ir_inst *call; /* being made */
} spreader;

static note *note_of(spreader *s, const ir_inst *inst) { return ir_record(&s->notes, inst); }

static bool is_inside(spreader *s, const ir_inst *inst) { return note_of(s, inst)->loop == s->loop; }

static void enclose(void *context, ir_inst *inst) {
  spreader *s = context;
  note_of(s, inst)->loop = s->loop, note_of(s, inst)->may_leave = false;
  for (int k = 0; k < inst->phis.count; k++) *note_of(s, inst->phis.at[k]) = (note){.loop = s->loop};
  if (inst->access) XPU_PUSH(s->kernel->arena, s->accesses, inst);
  s->fits &= !ir_calls(inst) && inst->op != IR_ATOMIC && inst->op != IR_PRINT && inst->op != IR_LOCAL_LOAD &&
             inst->op != IR_LOCAL_STORE && inst->op != IR_RETURN &&
             (inst->op != IR_JUMP || is_inside(s, inst->target));
  /* A team's loop would not know which lane had faulted. */
  s->fits &= !s->in_turn || (inst->op != IR_CHECK && inst->op != IR_CHECK_RANGE && inst->op != IR_FAULT);
}

/* Visits a pass: the body up to its test. */
static void walk_pass(spreader *s, void (*visit)(void *context, ir_inst *inst)) {
  for (ir_inst *inst = s->loop->body.first; inst != s->test; inst = inst->next) {
    visit(s, inst);
    ir_walk(inst->body, visit, s);
  }
}

static void find_escape(void *context, ir_inst *inst) {
  spreader *s = context;
  for (int k = 0; k < inst->args.count && !is_inside(s, inst); k++)
    s->fits &= !is_inside(s, inst->args.at[k]) || note_of(s, inst->args.at[k])->may_leave;
}

static const ir_inst *column_of(const spreader *s, const ir_inst *inst) {
  return inst->args.at[s->kernel->arrays.at[inst->access->array].rank - 1];
}

/* Whether a pass keeps to a column of its own in the array that `store` writes. */
static bool keeps_to_column(spreader *s, const ir_inst *store) {
  const ir_array *array = &s->kernel->arrays.at[store->access->array];
  if (!array->exclusive || !array->contiguous ||
      ir_motion_of(&s->motions, column_of(s, store)) != IR_WITH_COUNTER)
    return false;
  for (int k = 0; k < s->accesses.count; k++) {
    const ir_inst *other = s->accesses.at[k];
    if (other->access->array == store->access->array && column_of(s, other) != column_of(s, store))
      return false;
  }
  return true;
}

/* Whole vectors of a private copy are updated at once, and with no check. */
static bool is_plain_update(const spreader *s, const ir_inst *update) {
  return s->in_turn && s->kernel->arrays.at[update->access->array].privatised &&
         !(update->site && update->site->id);
}

/* Whether all phis but the counter's are totals. */
static bool find_totals(spreader *s, const ir_inst *loop) {
  s->totals.count = 0;
  for (int k = 0; k < loop->phis.count; k++) {
    if (loop->phis.at[k] == ir_counted_loop(loop).counter->args.at[0]) continue;
    const ir_total total = s->in_turn ? ir_total_of(s->kernel->arena, loop, loop->phis.at[k]) : (ir_total){0};
    if (!total.phi) return false;
    XPU_PUSH(s->kernel->arena, s->totals, total);
  }
  return true;
}

/* Whether the passes take neighbouring elements, and some of those lie in a row of the iteration's own. */
static bool walks_own_row(spreader *s) {
  bool leaps = false;
  for (int k = 0; k < s->accesses.count; k++) {
    const ir_inst *inst = s->accesses.at[k];
    const ir_array *array = &s->kernel->arrays.at[inst->access->array];
    for (int index = 0; index < ir_index_count(inst); index++) {
      const ir_motion motion = ir_motion_of(&s->motions, inst->args.at[index]);
      if (motion == IR_FIXED) continue;
      if (motion != IR_WITH_COUNTER || index != array->rank - 1 || !array->contiguous ||
          array->element->size != xpu_scalars[inst->access->kind].size)
        return false;
      leaps |= ir_course_of(&s->courses, inst).address_leaps >> (s->kernel->loop.rank - 1) & 1;
    }
  }
  return leaps;
}

static bool can_spread(spreader *s, const ir_inst *loop) {
  ir_counted counted = ir_counted_loop(loop);
  if (!counted.counter || counted.counter->args.at[3]->integer != 1 ||
      counted.test->next != loop->body.last || !find_totals(s, loop))
    return false;
  s->loop = loop, s->test = counted.test, s->accesses.count = 0, s->fits = true;
  s->motions = ir_find_motions(s->kernel->arena, loop);
  walk_pass(s, enclose);
  for (int k = 0; k < loop->phis.count; k++) note_of(s, loop->phis.at[k])->loop = loop;
  note_of(s, s->test)->loop = note_of(s, loop->body.last)->loop = loop;
  int written = -1;
  for (int k = 0; k < s->accesses.count && s->fits; k++) {
    const ir_inst *inst = s->accesses.at[k];
    if (inst->op != IR_STORE && inst->op != IR_ACCUMULATE) continue;
    written = inst->access->array;
    s->fits = keeps_to_column(s, inst) && (inst->op == IR_STORE || is_plain_update(s, inst));
  }
  if (!s->fits || (s->totals.count ? !walks_own_row(s) : written < 0)) return false;
  for (int k = 0; k < s->totals.count; k++) note_of(s, s->totals.at[k].next)->may_leave = true;
  ir_walk(s->kernel->loop.body->body, find_escape, s);
  if (s->fits) s->rows = (ir_rows){written, counted.counter->args.at[2]};
  return s->fits;
}

/* Returns how many loops it chose, or -1 if an innermost one is left over. */
static int choose(spreader *s, ir_region region) {
  int count = 0;
  XPU_EACH_INST (inst, region) {
    bool chosen = note_of(s, inst)->chosen = inst->op == IR_LOOP && can_spread(s, inst);
    int inner = choose(s, chosen ? s->test->body : inst->body);
    if (inner < 0 || (!s->in_turn && ((inst->op == IR_LOOP && !chosen && !inner) || ir_calls(inst))))
      return -1;
    count += chosen + inner;
    if (count > MOST_LOOPS) return -1;
  }
  return count;
}

/* Starting from this, a pass gives its own terms. */
static ir_inst *identity_for(const spreader *s, ir_inst *phi) {
  for (int k = 0; k < s->totals.count; k++)
    if (s->totals.at[k].phi == phi) return ir_int(s->kernel, s->totals.at[k].identity);
  return phi;
}

/* Values from outside become arguments, but for those that every function sees. */
static void capture(void *context, ir_inst *inst) {
  spreader *s = context;
  for (int k = 0; k < inst->args.count; k++) {
    ir_inst *value = inst->args.at[k];
    if (value->op == IR_INDUCTION && value->args.at[0]->target == s->loop)
      inst->args.at[k] = ir_floating(s->kernel, IR_INDEX, IR_INT, 0, 0);
    else if (value->op == IR_PHI && value->target == s->loop)
      inst->args.at[k] = identity_for(s, value);
    else if (!is_inside(s, value))
      inst->args.at[k] = ir_hand_over(s->kernel, s->call, s->call->loop->body, 0, value);
  }
}

/* A loop that is reached has one pass at least. One of more than the largest integer never ends either way.
 */
static ir_inst *count_passes(ir_builder *b, ir_inst *first, ir_inst *last) {
  ir_inst *count = ir_binary(b, IR_ADD, ir_binary(b, IR_SUB, last, first), ir_int(b->kernel, 1));
  return ir_select(b, ir_binary(b, IR_LT, ir_int(b->kernel, 0), count), count, ir_int(b->kernel, INT64_MAX));
}

/* Ends a region with the totals that the passes leave. */
static void end_with_totals(const spreader *s, ir_region *region, ir_op op, ir_inst *block) {
  ir_inst *end = ir_emit(&(ir_builder){s->kernel, region, s->test->site}, op, IR_VOID, 0, NULL);
  end->target = block;
  for (int k = 0; k < s->totals.count; k++) XPU_PUSH(s->kernel->arena, end->args, s->totals.at[k].next);
}

static void find_update(void *context, ir_inst *inst) { *(bool *)context |= inst->op == IR_ACCUMULATE; }

/* Opens a BLOCK, which short rows leave after running a copy of the loop. */
static ir_inst *keep_for_short_rows(spreader *s, ir_builder *b, ir_inst *count) {
  bool updates = false;
  ir_walk(s->loop->body, find_update, &updates);
  ir_inst *is_short = ir_binary(b, IR_LT, count,
                                ir_int(s->kernel, s->totals.count ? LONG_FOR_TOTALS
                                                  : updates       ? LONG_FOR_UPDATES
                                                                  : LONG_ROW));
  ir_inst *block = ir_emit(b, IR_BLOCK, IR_VOID, 0, NULL);
  b->region = &block->body;
  ir_region rest = s->test->body;
  s->test->body = (ir_region){0};
  end_with_totals(s, &s->test->body, IR_JUMP, block);
  ir_table copies = IR_TABLE(s->kernel->arena, ir_inst *);
  ir_append(&ir_emit(b, IR_IF, IR_VOID, 1, &is_short)->body, ir_copy_inst(s->kernel, &copies, s->loop));
  s->test->body = rest;
  return block;
}

static void make_monoid(const spreader *s, ir_loop *loop) {
  ir_kernel *kernel = s->kernel;
  const int count = s->totals.count;
  ir_function *combine = loop->combine = XPU_COPY(kernel->arena, &(ir_function){.name = "combine"}, 1);
  for (int k = 0; k <= 2 * count; k++) {
    XPU_PUSH(kernel->arena, combine->arguments,
             ir_new(kernel, IR_ARGUMENT, k < 2 * count ? IR_INT : IR_BOOL, 0, NULL));
    combine->arguments.at[k]->integer = k;
  }
  ir_builder b = {kernel, &combine->body, s->test->site};
  ir_list results = {0};
  for (int k = 0; k < count; k++) {
    XPU_PUSH(kernel->arena, loop->identity, ir_int(kernel, s->totals.at[k].identity));
    XPU_PUSH(kernel->arena, loop->body->results, IR_INT);
    XPU_PUSH(kernel->arena, results,
             ir_binary(&b, s->totals.at[k].op, combine->arguments.at[k], combine->arguments.at[count + k]));
    XPU_PUSH(kernel->arena, combine->results, IR_INT);
  }
  ir_emit(&b, IR_RETURN, IR_VOID, count, results.at);
}

/* Leaves the BLOCK after the team's loop, whose results go with the values that the totals began with. */
static void leave_with_results(spreader *s, ir_builder *b, ir_inst *block) {
  ir_list totals = {0};
  for (int k = 0; k < s->totals.count; k++) {
    XPU_PUSH(s->kernel->arena, totals, ir_emit(b, IR_RESULT, IR_INT, 1, &s->call));
    totals.at[k]->integer = k;
  }
  for (int k = 0; k < s->totals.count; k++) {
    const ir_total *total = &s->totals.at[k];
    totals.at[k] = ir_binary(b, total->op, s->loop->args.at[total->phi->integer], totals.at[k]);
    ir_replace(&s->replacements, total->next, ir_add_phi(s->kernel, block, IR_INT));
  }
  ir_emit(b, IR_JUMP, IR_VOID, totals.count, totals.at)->target = block;
}

/* Appends the team's loop, and returns what follows it. */
static ir_region hand_to_team(spreader *s, ir_region *out, const ir_inst *loop) {
  ir_kernel *kernel = s->kernel;
  ir_counted counted = ir_counted_loop(loop);
  ir_inst *const *facts = counted.counter->args.at;
  s->loop = loop, s->test = counted.test;
  find_totals(s, loop);
  ir_builder b = {kernel, out, counted.counter->site};
  ir_inst *axis[] = {facts[1], facts[3], count_passes(&b, facts[1], facts[2])};
  ir_inst *block = s->in_turn ? keep_for_short_rows(s, &b, axis[2]) : NULL;
  s->call = ir_emit(&b, IR_TEAM_LOOP, IR_VOID, 3, axis);
  if (block) leave_with_results(s, &b, block);
  ir_function *body = XPU_COPY(kernel->arena, &(ir_function){.name = "body"}, 1);
  s->call->loop = XPU_NEW(kernel->arena, ir_loop, 1);
  *s->call->loop = (ir_loop){.rank = 1, .unit_step = {true}, .body = body};
  if (s->totals.count) make_monoid(s, s->call->loop);
  IR_EACH_TAKEN (inst, loop->body) {
    if (inst == s->test) break;
    if (inst != counted.counter) ir_append(&body->body, inst);
  }
  end_with_totals(s, &body->body, IR_RETURN, NULL);
  ir_walk(body->body, capture, s);
  return s->test->body;
}

static void spread(spreader *s, ir_region *out, ir_region region) {
  IR_EACH_TAKEN (inst, region) {
    if (note_of(s, inst)->chosen) {
      spread(s, out, hand_to_team(s, out, inst));
      continue;
    }
    ir_region body = inst->body;
    inst->body = (ir_region){0};
    spread(s, &inst->body, body);
    ir_append(out, inst);
  }
}

static bool choose_all(spreader *s, ir_kernel *kernel, bool in_turn) {
  *s = (spreader){.kernel = kernel, .notes = IR_TABLE(kernel->arena, note), .in_turn = in_turn};
  if (in_turn) s->courses = ir_find_courses(kernel);
  return !kernel->teams && !kernel->loop.store && choose(s, kernel->loop.body->body) > 0;
}

ir_rows ir_find_rows(ir_kernel *kernel) {
  spreader s;
  return choose_all(&s, kernel, false) ? s.rows : (ir_rows){.array = -1};
}

bool ir_spread_inner_loops(ir_kernel *kernel, bool has_lanes) {
  spreader s;
  if (!choose_all(&s, kernel, false) && !(has_lanes && choose_all(&s, kernel, true))) return false;
  ir_region body = kernel->loop.body->body;
  kernel->loop.body->body = (ir_region){0};
  s.replacements = IR_TABLE(kernel->arena, ir_inst *);
  spread(&s, &kernel->loop.body->body, body);
  ir_substitute_all(&s.replacements, &kernel->loop.body->body);
  kernel->teams = !s.in_turn;
  ir_list_team_loops(kernel);
  return true;
}
