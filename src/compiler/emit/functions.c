/* Whole functions, with the signatures of frame.h, and calls between them.
 *
 * Results leave through `out`, a struct with the fields v0, v1, ... A function in lanes also takes `mask`,
 * the lanes to run, and leaves in it those that did not fault; it is false if there are none. There, `mask`,
 * `out` and `next` point at one element for each part. */
#include "compiler/emit/emitter.h"

#include <string.h>

const char *emit_helper_name(emitter *e, const ir_function *helper) {
  return EMIT_FORMAT(e, "%s_%d_%s%d", emit_identifier(e, helper->name, "helper"), helper->body.first->id,
                     e->in_lanes ? "lanes" : "scalar", e->plan->number);
}

/* What a helper returns, or NULL if it never does. */
static const ir_inst *returned(const ir_function *helper, int position) {
  return helper->body.last->op == IR_RETURN ? helper->body.last->args.at[position] : NULL;
}

static bool returns_vector(emitter *e, const ir_function *helper, int position) {
  const ir_inst *value = returned(helper, position);
  return value && emit_spread_of(e, value) == EMIT_VARYING;
}

static const char *field(emitter *e, const char *record, int position, bool vector) {
  return EMIT_FORMAT(e, "%s[%s].v%d", record, vector ? PART_NUMBER : "0", position);
}

void emit_call(emitter *e, const ir_inst *call) {
  const ir_function *callee = call->callee;
  const char *name = emit_helper_name(e, callee);
  xpu_text arguments = {.arena = e->arena};
  xpu_text_printf(&arguments, "iteration, results_%d", call->id);
  for (int k = 0; k < call->args.count; k++) {
    const ir_inst *parameter = callee->arguments.at[k];
    const char *value = emit_value_like(e, call->args.at[k], parameter);
    bool vector = emit_spread_of(e, parameter) == EMIT_VARYING;
    for (int part = 0;
         part < (vector && emit_spread_of(e, call->args.at[k]) == EMIT_UNIFORM ? e->plan->parts : 1); part++)
      xpu_text_printf(&arguments, ", %s", emit_parts(e, value, ", "));
  }
  emit_declare(e, EMIT_FORMAT(e, "%s_results", name),
               EMIT_FORMAT(e, "results_%d[%d]", call->id, e->in_lanes ? e->plan->parts : 1));
  const char *mask = "";
  if (call == e->plan->batched.call) emit_use_batch(e, call);
  if (e->in_lanes) {
    mask = EMIT_FORMAT(e, "mask_%d, ", call->id);
    emit_declare(e, "xpu_vb", EMIT_FORMAT(e, "mask_%d[%d]", call->id, e->plan->parts));
    emit_line(e, "mask_%d[" PART_NUMBER "] = " LIVE ";", call->id);
  }
  /* A helper that was told to stop is false too. */
  const emit_function_facts *facts = emit_function_facts_of(e, callee);
  emit_line(e, "if (XPU_RARELY(!%s(cx, block, %s%s))) %s", name, mask, arguments.data,
            facts->can_fault ? emit_leave(e, call) : "return 0;");
  if (e->in_lanes && facts->can_fault) emit_line(e, LIVE " = mask_%d[" PART_NUMBER "];", call->id);
  if (call == e->plan->batched.call) emit_line(e, "}");
}

static const char *results_in_lane(emitter *e, const ir_inst *call) {
  return EMIT_FORMAT(e, "results_%d[%s]", call->id, e->in_lanes ? "XPU_LANE(" PART_NUMBER ")" : "0");
}

void emit_team_loop(emitter *e, const ir_inst *call) {
  int bounds = 3 * call->loop->rank, number = 1;
  while (e->team_loops.at[number - 1] != call) number++;
  xpu_text axes = {.arena = e->arena}, captured = {.arena = e->arena};
  for (int k = 0; k < bounds; k++)
    xpu_text_printf(&axes, "%s%s%s", k % 3 ? "" : "{", emit_in_lane(e, call->args.at[k]),
                    k % 3 == 2 ? "}, " : ", ");
  for (int k = bounds; k < call->args.count; k++)
    xpu_text_printf(&captured, "xpu_slot_%s(%s), ", emit_suffix(call->args.at[k]->type, false),
                    emit_in_lane(e, call->args.at[k]));
  const emit_plan *inner = &e->plans[number - 1];
  for (const emit_input *input = inner->lent.at; input < inner->lent.at + inner->lent.count; input++)
    xpu_text_printf(&captured, "xpu_slot_i((xpu_int)%s), ",
                    emit_add_input(e, input->type, input->name, input->value));
  emit_declare(e, "xpu_slot",
               EMIT_FORMAT(e, "results_%d[%d][%d]", call->id,
                           e->in_lanes ? e->plan->lanes * e->plan->parts : 1,
                           call->loop->identity.count + 1));
  const char *run = EMIT_FORMAT(e, "XPU_JOINED(xpu_team_loop, %d)(cx, block, axes, captured, %s)", number,
                                results_in_lane(e, call));
  emit_line(
      e,
      "%s{ const xpu_axis axes[] = {%s}; const xpu_slot captured[] = {%s}; if (XPU_RARELY(!%s)) return 0; }",
      emit_each_lane(e, LIVE), axes.data, captured.length ? captured.data : "{0}",
      e->in_lanes ? EMIT_FORMAT(e, "XPU_DESPITE_FAULTS(%s)", run) : run);
}

void emit_result(emitter *e, const ir_inst *result) {
  const ir_inst *call = result->args.at[0];
  const char *suffix = emit_suffix(result->type, true), *record = results_in_lane(e, call);
  int position = (int)result->integer;
  if (call->op == IR_CALL) {
    emit_assign(e, result,
                field(e, EMIT_FORMAT(e, "results_%d", call->id), position,
                      emit_spread_of(e, result) == EMIT_VARYING));
    return;
  }
  const char *own = call->op == IR_TEAM_LOOP ? EMIT_FORMAT(e, "xpu_unslot_%s(%s[%d])",
                                                           emit_suffix(result->type, false), record, position)
                                             : EMIT_FORMAT(e, "%s.v%d", record, position);
  emit_assign(e, result, e->in_lanes ? EMIT_FORMAT(e, "xpu_splat_%s(0)", suffix) : own);
  if (!e->in_lanes) return;
  const char *value = emit_value(e, result);
  emit_line(e, "%s%s = xpu_with_lane_%s(%s, lane, %s);", emit_each_lane(e, LIVE), value, suffix, value, own);
}

void emit_return(emitter *e, const ir_inst *inst) {
  for (int k = 0; k < inst->args.count; k++) {
    const ir_inst *result = inst->args.at[k];
    bool vector = e->in_lanes && (e->role != EMIT_HELPER || emit_spread_of(e, result) == EMIT_VARYING);
    const char *to = field(e, "out", k, vector), *value = (vector ? emit_vector : emit_value)(e, result);
    if (e->role == EMIT_FINISH)
      emit_line(e, "out[%d] = xpu_slot_%s(%s);", k, emit_suffix(result->type, false), value);
    else if (e->role == EMIT_COMBINE && vector)
      emit_line(e, "%s = xpu_select_%s(" LIVE ", %s, %s);", to, emit_suffix(result->type, true), value, to);
    else
      emit_line(e, "%s = %s;", to, value);
  }
  emit_pace(e);
  if (e->in_lanes) emit_line(e, "mask[" PART_NUMBER "] = " LIVE ";");
  emit_line(e, "return 1;");
}

static void write_helper_head(emitter *e, const ir_function *helper, const char *common) {
  xpu_text *out = &e->source;
  const char *name = emit_helper_name(e, helper);
  xpu_text_printf(out, "typedef struct {%s", helper->results.count ? "" : " char none;");
  for (int k = 0; k < helper->results.count; k++)
    xpu_text_printf(out, " %s v%d;", emit_type(helper->results.at[k], returns_vector(e, helper, k)), k);
  xpu_text_printf(out, " } %s_results;\nXPU_FUNCTION xpu_bool %s(%s, xpu_int iteration, %s_results *out",
                  name, name, common, name);
  for (int k = 0; k < helper->arguments.count; k++) {
    const ir_inst *argument = helper->arguments.at[k];
    const char *type = emit_type(argument->type, emit_spread_of(e, argument) == EMIT_VARYING);
    xpu_text_printf(out, ", %s", emit_parts(e, EMIT_FORMAT(e, "%s %s", type, emit_value(e, argument)), ", "));
  }
}

static const char *input_declarations(emitter *e, const char *before, const char *after) {
  xpu_text text = {.arena = e->arena};
  xpu_text_add(&text, "", 0);
  for (int k = 0; k < e->inputs.count; k++) {
    const emit_input *input = &e->inputs.at[k];
    const char *type = EMIT_FORMAT(e, "%.*s", (int)strcspn(input->type, "*") + 1, input->type);
    xpu_text_printf(&text, "%s  %s const %s = %s;%s", before, type, input->name, input->value, after);
  }
  return text.data;
}

static const char *common_parameters(emitter *e) {
  return EMIT_FORMAT(e, "xpu_context *cx, const %s *block%s", emit_in_space(e, EMIT_IN_BLOCK, "char"),
                     e->in_lanes && !e->packed ? ", xpu_vb *mask" : "");
}

static const char *partial_type(const emitter *e) {
  return e->packed ? "xpu_packed" : e->in_lanes ? "xpu_partials" : "xpu_partial";
}

/* For a function that reads its own inputs. */
static void write_head(emitter *e, const ir_function *function, emit_role role) {
  xpu_text *out = &e->source;
  const char *common = common_parameters(e), *partial = partial_type(e);
  xpu_text_printf(out, "\n");
  if (role == EMIT_HELPER)
    write_helper_head(e, function, common);
  else if (role == EMIT_COMBINE)
    xpu_text_printf(out, "XPU_INLINE xpu_bool xpu_%s(%s, %s *out, const %s *next%s",
                    e->packed     ? "packed_combine"
                    : e->in_lanes ? "combine_lanes"
                                  : "combine",
                    common, partial, partial, e->in_lanes ? ", xpu_bool in_order" : "");
  else
    xpu_text_printf(out, "XPU_INLINE xpu_bool xpu_finish(%s, const xpu_partial *total, xpu_slot *out",
                    common);
  xpu_text_printf(out, ") {\n");
}

/* The first arguments of a loop's function are partial results, and the rest come from the team. */
static void bind_arguments(emitter *e, const ir_function *function) {
  int count = e->plan->loop->identity.count;
  int partial_results = e->role == EMIT_BODY ? 0 : e->role == EMIT_COMBINE ? 2 * count : count;
  if (!emit_takes_inputs(e))
    emit_declare(e, "const xpu_int", e->in_lanes ? "iteration = -XPU_WIDTH" : "iteration = -1");
  for (int k = 0; k < function->arguments.count; k++) {
    const ir_inst *argument = function->arguments.at[k];
    const char *record = e->role != EMIT_COMBINE ? "total" : k < count ? "out" : "next";
    if (k < partial_results && e->packed) /* which leaves out the iteration of a minloc */
      emit_assign(e, argument, k % count ? "XPU_PACKED_SPLAT(0)" : EMIT_FORMAT(e, "*%s", record));
    else if (k < partial_results)
      emit_assign(e, argument, field(e, record, k < count ? k : k - count, e->in_lanes));
    else if (e->role == EMIT_COMBINE)
      emit_assign(e, argument, e->in_lanes ? "in_order" : "0");
    else
      emit_add_input(e, emit_type(argument->type, false), emit_name(e, argument),
                     EMIT_FORMAT(e, "xpu_unslot_%s(captured[%d])", emit_suffix(argument->type, false),
                                 k - partial_results));
  }
}

static void start_inputs(emitter *e) {
  e->inputs_serial++;
  e->inputs.count = 0;
}

static void start_text(emitter *e, emit_role role) {
  e->role = role;
  e->serial++;
  e->depth = 1;
  e->site = NULL;
  e->rows_ahead.count = e->followed.count = 0;
  e->declarations.length = e->statements.length = 0;
}

static const char *finish_text(emitter *e) {
  return EMIT_FORMAT(e, "%s%s}\n", e->declarations.length ? e->declarations.data : "", e->statements.data);
}

/* What follows the function's head. */
static const char *function_text(emitter *e, const ir_function *function, emit_role role) {
  start_text(e, role);
  if (e->in_lanes)
    emit_declare(e, emit_vector_type(e, IR_BOOL),
                 e->packed ? LIVE " = XPU_PACKED_SPLAT(-1)" : LIVE " = mask[" PART_NUMBER "]");
  if (role != EMIT_HELPER) bind_arguments(e, function);
  if (e->packed && role == EMIT_BODY) emit_begin_packed_body(e);
  emit_region(e, function->body);
  if (function->body.last->op != IR_RETURN) emit_line(e, "return 0;");
  return finish_text(e);
}

static void write_function(emitter *e, const ir_function *function, emit_role role) {
  start_inputs(e);
  const char *text = function_text(e, function, role);
  write_head(e, function, role);
  xpu_text_printf(&e->source, "%s%s", input_declarations(e, "", "\n"), text);
}

/* The packed copy takes one vector at a time. */
static const char *packed_text(emitter *e, const ir_function *function, emit_role role) {
  int parts = e->plan->parts;
  e->plan->parts = 1;
  const char *text = function_text(e, function, role);
  e->plan->parts = parts;
  return text;
}

/* The store, and the copies of the body, get their inputs as arguments, which the frame reads once for all
 * iterations. So their heads can be ended only when all of them have been written. */
typedef struct draft {
  const char *head, *text;
} draft;
typedef XPU_LIST(draft) draft_list;

static void add_draft(emitter *e, draft_list *drafts, const char *name, emit_role role) {
  const ir_function *function = role == EMIT_BODY ? e->plan->loop->body : e->plan->loop->store;
  const char *head = EMIT_FORMAT(e, "xpu_bool %s(%s, xpu_int iteration, const xpu_int *index, %s%s *%s", name,
                                 common_parameters(e), role == EMIT_BODY ? "" : "const ", partial_type(e),
                                 role == EMIT_BODY ? "out" : "total");
  const char *text = (e->packed ? packed_text : function_text)(e, function, role);
  XPU_PUSH(e->arena, *drafts, (draft){head, text});
}

static void add_packed_draft(emitter *e, draft_list *drafts) {
  e->packed = true;
  add_draft(e, drafts, "xpu_packed_body", EMIT_BODY);
  e->packed = false;
}

static void add_interior_drafts(emitter *e, draft_list *drafts) {
  emit_assume_interior(e, true);
  start_text(e, EMIT_BODY);
  emit_survey(e);
  const char *head =
      "xpu_int XPU_OF_LOOP(xpu_survey_interior)(xpu_int reach, xpu_int iteration, const xpu_int *index";
  const char *text = finish_text(e);
  XPU_PUSH(e->arena, *drafts, (draft){head, text});
  add_draft(e, drafts, "xpu_whole_body", EMIT_BODY);
  if (e->plan->packs_interior) add_packed_draft(e, drafts);
  emit_assume_interior(e, false);
}

static draft_list draft_copies(emitter *e) {
  const emit_plan *plan = e->plan;
  draft_list drafts = {0};
  add_draft(e, &drafts, "xpu_body", EMIT_BODY);
  if (plan->has_interior_copy) add_interior_drafts(e, &drafts);
  if (plan->loop->store) add_draft(e, &drafts, "xpu_store", EMIT_STORE);
  if (plan->packing && !plan->packs_interior) add_packed_draft(e, &drafts);
  if (plan->scalar_rows) {
    e->in_lanes = false;
    add_draft(e, &drafts, "xpu_scalar_body", EMIT_BODY);
    e->in_lanes = true;
  }
  if (plan->has_joined_copy) {
    emit_join_rows(e);
    add_draft(e, &drafts, "xpu_joined_body", EMIT_BODY);
  }
  return drafts;
}

static void write_packed_combine(emitter *e) {
  e->packed = true;
  const char *text = packed_text(e, e->plan->loop->combine, EMIT_COMBINE);
  write_head(e, e->plan->loop->combine, EMIT_COMBINE);
  xpu_text_printf(&e->source, "%s", text);
  e->packed = false;
}

static void write_body_and_store(emitter *e) {
  const emit_plan *plan = e->plan;
  start_inputs(e);
  if (e->in_lanes || plan->has_whole_copy) { /* each step declares its own */
    emit_add_input(e, "xpu_bool", "streaming", "0");
    emit_add_input(e, "xpu_bool", "hasty", "0");
  }
  if (plan->has_interior_copy) emit_add_input(e, "xpu_int *", "findings", "0");
  if (plan->batched.call) {
    emit_define_batches(e);
    emit_add_input(e, "xpu_bool", "entering", "0");
    emit_add_input(e, "xpu_batch *", "batch", "0");
  }
  if (plan->band.loop) emit_define_bands(e);
  e->streams = false;
  e->guesses = e->far_arrays = (xpu_text){.arena = e->arena};
  if (plan->call && e->in_lanes) emit_add_input(e, "xpu_int", "last_step", "axes[XPU_LAST].step");
  draft_list drafts = draft_copies(e);
  xpu_text names = {.arena = e->arena};
  for (int k = 0; k < e->inputs.count; k++) xpu_text_printf(&names, ", %s", e->inputs.at[k].name);
  xpu_text_printf(&e->source, "\n");
  emit_redefine(e, "XPU_READ_INPUTS", "%s", input_declarations(e, "\\\n", " "));
  emit_redefine(e, "XPU_INPUTS", "%s", names.length ? names.data : "");
  if (e->target->dialect == XPU_DIALECT_C) emit_define_layout(e);
  for (int number = 0; number < drafts.count; number++) {
    xpu_text_printf(&e->source, "\nXPU_INLINE %s", drafts.at[number].head);
    for (int k = 0; k < e->inputs.count; k++)
      xpu_text_printf(&e->source, ",\n    %s %s", e->inputs.at[k].type, e->inputs.at[k].name);
    xpu_text_printf(&e->source, ") {\n%s", drafts.at[number].text);
  }
  if (plan->packing && emit_packs_combine(plan)) write_packed_combine(e);
}

static void reach(void *context, ir_inst *inst) {
  emitter *e = context;
  if (inst->op != IR_CALL) return;
  emit_function_facts *facts = emit_function_facts_of(e, inst->callee);
  if (facts->reached_from == e->search) return;
  facts->reached_from = e->search;
  ir_walk(inst->callee->body, reach, e);
}

/* Marks the helpers that these functions need; any may be NULL. */
static void reach_from(emitter *e, const ir_function *const *roots, int count) {
  e->search++;
  for (int k = 0; k < count; k++)
    if (roots[k]) ir_walk(roots[k]->body, reach, e);
}

static bool is_reached(emitter *e, const ir_function *helper) {
  return emit_function_facts_of(e, helper)->reached_from == e->search;
}

void emit_find_helpers(emitter *e) {
  const ir_loop *loop = e->plan->loop;
  const ir_function *roots[] = {loop->body, loop->store, loop->combine, loop->finish};
  reach_from(e, roots, XPU_COUNT(roots));
  e->plan->helpers.count = 0;
  for (int k = 0; k < e->kernel->helpers.count; k++)
    if (is_reached(e, e->kernel->helpers.at[k]))
      XPU_PUSH(e->arena, e->plan->helpers, e->kernel->helpers.at[k]);
}

/* Writes the functions that run in lanes, or those that do not, after the helpers that they need. */
static void write_version(emitter *e, bool in_lanes) {
  const ir_loop *loop = e->plan->loop;
  bool has_body = in_lanes == (e->plan->lanes > 1);
  const ir_function *combine = !in_lanes || emit_combines_lanes(loop) ? loop->combine : NULL;
  const ir_function *finish = in_lanes ? NULL : loop->finish;
  const ir_function *roots[] = {combine, finish, loop->body, loop->store};
  e->in_lanes = in_lanes;
  reach_from(e, roots, has_body ? 4 : 2);
  for (int k = 0; k < e->plan->helpers.count; k++)
    if (is_reached(e, e->plan->helpers.at[k])) write_function(e, e->plan->helpers.at[k], EMIT_HELPER);
  if (combine) write_function(e, combine, EMIT_COMBINE);
  if (finish) write_function(e, finish, EMIT_FINISH);
  if (has_body) write_body_and_store(e);
}

void emit_functions(emitter *e) {
  write_version(e, false);
  if (e->plan->lanes == 1) return;
  emit_find_shapes(e);
  write_version(e, true);
}
