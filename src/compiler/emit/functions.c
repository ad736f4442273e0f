/* Whole functions, with the signatures of frame.h, and calls between them.
 *
 * Results leave through `out`, a struct with the fields v0, v1, ... A function in lanes also takes `mask`,
 * the lanes to run, and leaves in it those that did not fault; it is false if there are none. There, `mask`,
 * `out` and `next` point at one element for each part. */
#include "compiler/emit/emitter.h"

#include <string.h>

static const char *helper_name(emitter *e, const ir_function *helper) {
  return EMIT_FORMAT(e, "%s_%d_%s", emit_identifier(e, helper->name, "helper"), helper->body.first->id,
                     e->in_lanes ? "lanes" : "scalar");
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
  const char *name = helper_name(e, callee);
  xpu_text arguments = {.arena = e->arena};
  xpu_text_printf(&arguments, "iteration, results_%d", call->id);
  for (int k = 0; k < call->args.count; k++) {
    const ir_inst *parameter = callee->arguments.at[k];
    const char *value = emit_value_like(e, call->args.at[k], parameter);
    bool vector = emit_spread_of(e, parameter) == EMIT_VARYING;
    for (int part = 0; part < (vector && emit_spread_of(e, call->args.at[k]) == EMIT_UNIFORM ? e->parts : 1);
         part++)
      xpu_text_printf(&arguments, ", %s", emit_parts(e, value, ", "));
  }
  emit_declare(e, EMIT_FORMAT(e, "%s_results", name),
               EMIT_FORMAT(e, "results_%d[%d]", call->id, e->in_lanes ? e->parts : 1));
  const char *mask = "";
  if (e->in_lanes) {
    mask = EMIT_FORMAT(e, "mask_%d, ", call->id);
    emit_declare(e, "xpu_vb", EMIT_FORMAT(e, "mask_%d[%d]", call->id, e->parts));
    emit_line(e, "mask_%d[" PART_NUMBER "] = " LIVE ";", call->id);
  }
  /* A helper that was told to stop is false too. */
  const emit_function_facts *facts = emit_function_facts_of(e, callee);
  emit_line(e, "if (XPU_RARELY(!%s(cx, block, %s%s))) %s", name, mask, arguments.data,
            facts->can_fault ? emit_leave(e, call) : "return 0;");
  if (e->in_lanes && facts->can_fault) emit_line(e, LIVE " = mask_%d[" PART_NUMBER "];", call->id);
}

void emit_result(emitter *e, const ir_inst *result) {
  const ir_inst *call = result->args.at[0];
  const char *record = EMIT_FORMAT(e, "results_%d", call->id), *suffix = emit_suffix(result->type, true);
  int position = (int)result->integer;
  if (call->op == IR_CALL || !e->in_lanes) {
    emit_assign(e, result, field(e, record, position, emit_spread_of(e, result) == EMIT_VARYING));
    return;
  }
  const char *value = emit_value(e, result);
  emit_assign(e, result, EMIT_FORMAT(e, "xpu_splat_%s(0)", suffix));
  emit_line(e, "%s%s = xpu_with_lane_%s(%s, lane, %s[XPU_LANE(" PART_NUMBER ")].v%d);",
            emit_each_lane(e, LIVE), value, suffix, value, record, position);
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
  if (e->in_lanes) emit_line(e, "mask[" PART_NUMBER "] = " LIVE ";");
  emit_line(e, "return 1;");
}

static void write_helper_head(emitter *e, const ir_function *helper, const char *common) {
  xpu_text *out = &e->source;
  const char *name = helper_name(e, helper);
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

static void write_inputs(emitter *e, const char *before, const char *after) {
  for (int k = 0; k < e->inputs.count; k++) {
    const emit_input *input = &e->inputs.at[k];
    const char *type = strchr(input->type, '*') ? "char *" : input->type;
    xpu_text_printf(&e->source, "%s  %s const %s = %s;%s", before, type, input->name, input->value, after);
  }
}

/* The body gets its inputs as arguments, which the frame reads once for all iterations. */
static void write_body_head(emitter *e, const char *common, const char *partial) {
  xpu_text *out = &e->source;
  xpu_text_printf(out, "#define XPU_READ_INPUTS");
  write_inputs(e, " \\\n", "");
  xpu_text_printf(out, "\n#define XPU_INPUTS");
  for (int k = 0; k < e->inputs.count; k++) xpu_text_printf(out, " , %s", e->inputs.at[k].name);
  xpu_text_printf(out, "\n");
  emit_define_layout(e);
  xpu_text_printf(out, "XPU_INLINE xpu_bool xpu_body(%s, xpu_int iteration, const xpu_int *index, %s *out",
                  common, partial);
  for (int k = 0; k < e->inputs.count; k++)
    xpu_text_printf(out, ",\n    %s %s", e->inputs.at[k].type, e->inputs.at[k].name);
}

static void write_head(emitter *e, const ir_function *function) {
  const char *common =
      EMIT_FORMAT(e, "xpu_context *cx, const char *block%s", e->in_lanes ? ", xpu_vb *mask" : "");
  const char *partial = e->in_lanes ? "xpu_partials" : "xpu_partial";
  xpu_text_printf(&e->source, "\n");
  switch (e->role) {
  case EMIT_HELPER: write_helper_head(e, function, common); break;
  case EMIT_BODY: write_body_head(e, common, partial); break;
  case EMIT_COMBINE:
    xpu_text_printf(&e->source, "XPU_INLINE xpu_bool xpu_combine%s(%s, %s *out, const %s *next",
                    e->in_lanes ? "_lanes" : "", common, partial, partial);
    break;
  case EMIT_FINISH:
    xpu_text_printf(&e->source, "XPU_INLINE xpu_bool xpu_finish(%s, const xpu_partial *total, xpu_slot *out",
                    common);
    break;
  }
  xpu_text_printf(&e->source, ") {\n");
  if (e->role != EMIT_BODY) write_inputs(e, "", "\n");
}

static void bind_partial_results(emitter *e, const ir_function *function) {
  emit_declare(e, "const xpu_int", e->in_lanes ? "iteration = -XPU_WIDTH" : "iteration = -1");
  int count = e->kernel->identity.count;
  for (int k = 0; k < function->arguments.count; k++) {
    const char *record = e->role == EMIT_FINISH ? "total" : k < count ? "out" : "next";
    emit_assign(e, function->arguments.at[k], field(e, record, k % count, e->in_lanes));
  }
}

static void write_function(emitter *e, const ir_function *function, emit_role role) {
  e->role = role;
  e->serial++;
  e->depth = 1;
  e->site = NULL;
  e->inputs.count = 0;
  e->declarations.length = e->statements.length = 0;
  if (e->privates.count) emit_add_input(e, "char *", "private_copies", "(char *)xpu_private(cx)");
  if (e->leading && role == EMIT_BODY) emit_add_input(e, "xpu_bool", "streaming", "cx->streaming");
  if (e->in_lanes) emit_declare(e, "xpu_vb", LIVE " = mask[" PART_NUMBER "]");
  if (role == EMIT_COMBINE || role == EMIT_FINISH) bind_partial_results(e, function);
  emit_region(e, function->body);
  if (function->body.last->op != IR_RETURN) emit_line(e, "return 0;");
  write_head(e, function);
  if (e->declarations.length) xpu_text_add(&e->source, e->declarations.data, e->declarations.length);
  xpu_text_printf(&e->source, "%s}\n", e->statements.data);
}

static void reach(void *context, ir_inst *inst) {
  emitter *e = context;
  if (inst->op != IR_CALL) return;
  emit_function_facts *facts = emit_function_facts_of(e, inst->callee);
  if (facts->reached_from == e->search) return;
  facts->reached_from = e->search;
  ir_walk(inst->callee->body, reach, e);
}

/* Writes the functions that are not NULL, indexed by role, after the helpers that they need. */
static void write_version(emitter *e, bool in_lanes, const ir_function *const *roots) {
  e->in_lanes = in_lanes;
  e->search++;
  for (int role = EMIT_BODY; role <= EMIT_FINISH; role++)
    if (roots[role]) ir_walk(roots[role]->body, reach, e);
  for (int k = 0; k < e->kernel->helpers.count; k++)
    if (emit_function_facts_of(e, e->kernel->helpers.at[k])->reached_from == e->search)
      write_function(e, e->kernel->helpers.at[k], EMIT_HELPER);
  for (int role = EMIT_BODY; role <= EMIT_FINISH; role++)
    if (roots[role]) write_function(e, roots[role], role);
}

void emit_functions(emitter *e) {
  const ir_kernel *kernel = e->kernel;
  bool in_lanes = e->lanes > 1;
  if (in_lanes)
    write_version(
        e, true, (const ir_function *[]){NULL, kernel->body, kernel->ordered ? NULL : kernel->combine, NULL});
  write_version(
      e, false,
      (const ir_function *[]){NULL, in_lanes ? NULL : kernel->body, kernel->combine, kernel->finish});
}
