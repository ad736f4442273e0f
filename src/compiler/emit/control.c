/* Statements and control flow.
 *
 * Lanes that reach a divergent construct's end wait in its mask, `waiting_N`. Code whose last live lane has
 * left goes to the end of the nearest divergent construct around it, where others may be waiting; if there
 * is none, every lane has faulted and the function gives up. */
#include "compiler/emit/emitter.h"

#include <string.h>

/* Up to this many cheap instructions run under an empty mask sooner than a branch is mispredicted. */
enum { LIGHT_INSTRUCTIONS = 12 };

static const char *any(emitter *e, const char *mask) {
  return EMIT_FORMAT(e, e->packed ? "XPU_PACKED_ANY(%s)" : "xpu_any(%s)", emit_parts(e, mask, " | "));
}

static const char *waiting(emitter *e, const ir_inst *construct) {
  return EMIT_FORMAT(e, "waiting_%d" PART, construct->id);
}

static const char *go_to_end(emitter *e, const ir_inst *construct) {
  emit_facts_of(e, construct)->label_used_in = e->serial;
  return EMIT_FORMAT(e, "goto end_%d;", construct->id);
}

static void close_construct(emitter *e, const ir_inst *construct) {
  emit_line(e, "}");
  if (emit_facts_of(e, construct)->label_used_in == e->serial) emit_line(e, "end_%d:;", construct->id);
}

/* The nearest divergent construct around `inst`, or else `limit`. */
static const ir_inst *next_stop(emitter *e, const ir_inst *inst, const ir_inst *limit) {
  if (!e->in_lanes) return limit;
  const ir_inst *at = emit_facts_of(e, inst)->parent;
  while (at != limit && !emit_is_divergent(e, at)) at = emit_facts_of(e, at)->parent;
  return at;
}

const char *emit_leave(emitter *e, const ir_inst *inst) {
  const ir_inst *stop = next_stop(e, inst, NULL);
  return stop ? go_to_end(e, stop) : "return 0;";
}

void emit_leave_if_empty(emitter *e, const ir_inst *inst) {
  emit_line(e, "if (!%s) %s", any(e, LIVE), emit_leave(e, inst));
}

bool emit_may_start_afresh(emitter *e, const ir_inst *inst) {
  return e->role == EMIT_BODY && e->plan->has_whole_copy && !emit_facts_of(e, inst)->follows_effect;
}

void emit_leave_if_hasty(emitter *e, const ir_inst *inst) {
  if (emit_may_start_afresh(e, inst)) emit_line(e, "if (hasty) return 0;");
}

/* Whether the code from `inst` to the end of its region is short, and does nothing under an empty mask. */
static bool is_light(emitter *e, const ir_inst *inst) {
  for (int count = 0; inst && count < LIGHT_INSTRUCTIONS; count++, inst = inst->next) {
    switch (inst->op) {
    case IR_JUMP: return emit_is_divergent(e, inst->target);
    case IR_LOAD:
    case IR_STORE:
      if (emit_pattern_of(e, inst) != EMIT_CONTIGUOUS) return false;
      break;
    case IR_MATH:
    case IR_IDIV:
    case IR_MOD:
    case IR_REM: return false;
    default:
      if (!ir_is(inst, IR_PURE)) return false;
    }
  }
  return false;
}

const char *emit_phi_variable(emitter *e, const ir_inst *phi) {
  return EMIT_FORMAT(e, "%s%s%s", emit_name(e, phi), phi->target->op == IR_LOOP ? "_next" : "",
                     emit_spread_of(e, phi) == EMIT_VARYING ? PART : "");
}

static void bring_values(emitter *e, const ir_inst *jump) {
  const ir_inst *target = jump->target;
  const emit_facts *construct = emit_facts_of(e, target);
  bool divergent = emit_is_divergent(e, target);
  /* The first lanes to arrive have nobody's values to spare. */
  const ir_inst *loop = emit_facts_of(e, jump)->loop;
  bool first = jump == construct->jumps.at[0] && !(loop && emit_contains(e, target, loop));
  for (int k = 0; k < jump->args.count; k++) {
    const ir_inst *phi = target->phis.at[k];
    if (jump->args.at[k]->op == IR_UNDEF) continue;
    const char *to = emit_phi_variable(e, phi), *value = emit_value_like(e, jump->args.at[k], phi);
    if (divergent && !first && emit_facts_of(e, phi)->blended)
      value = e->packed ? EMIT_FORMAT(e, "XPU_CHOOSE(" LIVE ", %s, %s)", value, to)
                        : EMIT_FORMAT(e, "xpu_select_%s(" LIVE ", %s, %s)", emit_suffix(phi->type, true),
                                      value, to);
    emit_line(e, "%s = %s;", to, value);
  }
}

static void wait_at(emitter *e, const ir_inst *target, const char *mask) {
  if (emit_is_divergent(e, target) && (emit_facts_of(e, target)->leaks || target->op == IR_LOOP))
    emit_line(e, "%s |= %s;", waiting(e, target), mask);
}

static void emit_jump(emitter *e, const ir_inst *jump) {
  bring_values(e, jump);
  wait_at(e, jump->target, LIVE);
  const ir_inst *stop = next_stop(e, jump, jump->target);
  if (stop->body.last != jump) emit_line(e, "%s", go_to_end(e, stop));
}

static void start_waiting(emitter *e, const ir_inst *construct, const char *mask) {
  emit_declare(e, emit_vector_type(e, IR_BOOL), waiting(e, construct));
  emit_line(e, "%s = %s;", waiting(e, construct), mask);
}

static void resume(emitter *e, const ir_inst *construct, bool may_be_empty) {
  emit_line(e, LIVE " = %s;", waiting(e, construct));
  if (may_be_empty) emit_leave_if_empty(e, construct);
}

/* For an IF that only jumps. The lanes that stay may bring their values too, since they will bring others
 * before they get there. So the mask of those that leave is seldom needed, and no choice waits for the
 * condition. */
static void emit_exit(emitter *e, const ir_inst *inst) {
  const ir_inst *condition = inst->args.at[0], *jump = inst->body.first, *shared = NULL;
  for (int k = 0; k < 2 && condition->op == IR_OR && !shared; k++)
    if (emit_spread_of(e, condition->args.at[k]) == EMIT_UNIFORM)
      shared = condition->args.at[k], condition = condition->args.at[1 - k];
  bring_values(e, jump);
  start_waiting(e, inst, EMIT_FORMAT(e, LIVE " & ~%s", emit_value(e, condition)));
  if (shared) emit_line(e, "if (XPU_RARELY(%s)) %s = XPU_NONE;", emit_value(e, shared), waiting(e, inst));
  wait_at(e, jump->target, EMIT_FORMAT(e, LIVE " ^ %s", waiting(e, inst)));
  resume(e, inst, !is_light(e, inst->next));
}

static void emit_if(emitter *e, const ir_inst *inst) {
  if (emit_is_divergent(e, inst) && inst->body.first->op == IR_JUMP && !e->packed) {
    emit_exit(e, inst);
    return;
  }
  const char *condition = emit_value(e, inst->args.at[0]);
  bool divergent = emit_is_divergent(e, inst);
  if (divergent) {
    start_waiting(e, inst, EMIT_FORMAT(e, LIVE " & ~%s", condition));
    emit_line(e, LIVE " &= %s;", condition);
    condition = is_light(e, inst->body.first) ? NULL : any(e, LIVE);
  }
  emit_line(e, "%s", condition ? EMIT_FORMAT(e, "if (%s) {", condition) : "{");
  emit_region(e, inst->body);
  close_construct(e, inst);
  if (divergent) resume(e, inst, !is_light(e, inst->next));
}

static const char *zero_like(emitter *e, const ir_inst *inst) {
  return emit_value_like(e, ir_floating(e->kernel, IR_UNDEF, inst->type, 0, 0), inst);
}

static void emit_block(emitter *e, const ir_inst *block) {
  bool divergent = emit_is_divergent(e, block), leaks = emit_facts_of(e, block)->leaks;
  for (int k = 0; k < block->phis.count; k++)
    emit_assign(e, block->phis.at[k], zero_like(e, block->phis.at[k]));
  if (divergent) start_waiting(e, block, !leaks ? LIVE : e->packed ? "XPU_PACKED_SPLAT(0)" : "XPU_NONE");
  emit_line(e, "{");
  emit_region(e, block->body);
  close_construct(e, block);
  if (divergent) resume(e, block, leaks);
}

static void emit_poll(emitter *e) {
  emit_line(e, "if (XPU_RARELY(xpu_%sstopped(cx))) return 0;", emit_is_team_level(e) ? "team_" : "");
}

void emit_start_pass(emitter *e, const ir_inst *loop) {
  for (int k = 0; k < loop->phis.count; k++)
    emit_assign(e, loop->phis.at[k], emit_phi_variable(e, loop->phis.at[k]));
}

/* Jumps set a second variable for each phi, which makes their assignments simultaneous. */
static void emit_loop(emitter *e, const ir_inst *loop) {
  bool divergent = emit_is_divergent(e, loop);
  for (int k = 0; k < loop->phis.count; k++)
    emit_line(e, "%s = %s;", emit_variable(e, loop->phis.at[k], "_next"),
              emit_value_like(e, loop->args.at[k], loop->phis.at[k]));
  const bool in_bands = emit_runs_in_bands(e, loop);
  if (in_bands) emit_enter_band(e, loop);
  emit_check_ranges(e, loop);
  emit_look_beyond_row(e, loop);
  emit_polling polling = emit_polling_of(e, loop);
  if (polling == EMIT_POLLS_AT_START) emit_poll(e);
  if ((polling == EMIT_POLLS_NOW_AND_THEN || polling == EMIT_POLLS_UNROLLED) && emit_counted_rounds(e, loop))
    return;
  bool tiled = emit_has_tiles(e, loop);
  if (tiled)
    emit_open_tiled_loop(e, loop);
  else
    emit_line(e, polling == EMIT_POLLS_NOW_AND_THEN ? "XPU_INNERMOST_LOOP {"
                 : polling == EMIT_POLLS_UNROLLED   ? "XPU_ARITHMETIC_LOOP {"
                                                    : "for (;;) {");
  if (polling == EMIT_POLLS_EACH_PASS) emit_poll(e);
  if (in_bands) emit_end_band(e, loop);
  emit_start_pass(e, loop);
  if (divergent) start_waiting(e, loop, "XPU_NONE");
  emit_line(e, "{");
  emit_region(e, loop->body);
  close_construct(e, loop);
  if (divergent) resume(e, loop, true);
  emit_line(e, tiled ? "})" : "}");
}

static void report(emitter *e, const ir_inst *inst, const char *mask, int first_shown) {
  xpu_text shown = {.arena = e->arena};
  for (int k = first_shown; k < first_shown + XPU_FAULT_VALUES; k++) {
    const ir_inst *value = k < inst->args.count ? inst->args.at[k] : ir_int(e->kernel, 0);
    xpu_text_printf(&shown, ", xpu_slot_%s(%s)", emit_suffix(value->type, e->in_lanes),
                    (e->in_lanes ? emit_vector : emit_value)(e, value));
  }
  if (e->in_lanes)
    emit_line(e, "xpu_report_lanes(%s, cx, iteration + " PART_NUMBER " * XPU_LANES, %d%s);", mask,
              inst->site->id, shown.data);
  else
    emit_line(e, "xpu_report(cx, iteration, %d%s);", inst->site->id, shown.data);
}

static void emit_fault(emitter *e, const ir_inst *inst, int first_shown) {
  emit_leave_if_hasty(e, inst);
  report(e, inst, LIVE, first_shown);
  emit_line(e, "%s", emit_leave(e, inst));
}

/* The extent, if a range check is against constants or an array's bounds: from `first` to `first` + extent
 * - 1. */
static const ir_inst *extent_of(emitter *e, const ir_inst *check) {
  const ir_inst *first = check->args.at[1], *last = check->args.at[2];
  int64_t span;
  if (first->op == IR_CONST && last->op == IR_CONST &&
      !__builtin_sub_overflow(last->integer, first->integer, &span) && span >= 0 && span < INT64_MAX)
    return ir_int(e->kernel, span + 1);
  if (first->op != IR_PARAM || last->op != IR_ADD) return NULL;
  const ir_inst *end = last->args.at[0], *less = last->args.at[1];
  if (less->op != IR_CONST || less->integer != -1 || end->op != IR_ADD || end->args.at[0] != first)
    return NULL;
  return end->args.at[1]->op == IR_PARAM ? end->args.at[1] : NULL;
}

static void emit_check(emitter *e, const ir_inst *inst) {
  bool is_range = inst->op == IR_CHECK_RANGE, vector = false;
  int tested = is_range ? 3 : 1;
  const char *operands[3];
  for (int k = 0; k < tested; k++) vector |= emit_spread_of(e, inst->args.at[k]) != EMIT_UNIFORM;
  for (int k = 0; k < tested; k++) operands[k] = (vector ? emit_vector : emit_value)(e, inst->args.at[k]);
  const char *spelling = !is_range ? "$0"
                         : vector  ? "(xpu_le_$s($1, $0) & xpu_le_$s($0, $2))"
                                   : "($1 <= $0 && $0 <= $2)";
  const ir_inst *extent = is_range ? extent_of(e, inst) : NULL;
  if (extent) {
    spelling = vector ? "xpu_is_among($0, $1, $2)" : "((xpu_uint)$0 - $1 < (xpu_uint)$2)";
    operands[2] = (vector ? emit_vector : emit_value)(e, extent);
  }
  const char *holds = emit_spell(e, spelling, operands, "", emit_suffix(inst->args.at[0]->type, true));
  if (vector) {
    const char *failing = EMIT_FORMAT(e, "failing_%d" PART, inst->id);
    emit_declare(e, "xpu_vb", failing);
    emit_line(e, "%s = " LIVE " & ~%s;", failing, holds);
    emit_line(e, "if (XPU_RARELY(%s)) {", any(e, failing));
    emit_leave_if_hasty(e, inst);
    report(e, inst, failing, !is_range);
    emit_line(e, LIVE " &= ~%s;", failing);
    emit_leave_if_empty(e, inst);
  } else {
    emit_line(e, "if (%s%s(!%s)) {", emit_facts_of(e, inst)->checked_early ? "!hasty && " : "",
              emit_may_start_afresh(e, inst) ? "XPU_HARDLY_EVER" : "XPU_RARELY", holds);
    emit_fault(e, inst, !is_range);
  }
  emit_line(e, "}");
}

void emit_effect(emitter *e, const char *variable, const char *statement) {
  if (!emit_is_team_level(e))
    emit_line(e, "%s%s;", emit_each_lane(e, LIVE), statement);
  else if (variable)
    emit_line(e, "XPU_ONCE_INTO(%s, %s);", variable, statement);
  else
    emit_line(e, "XPU_ONCE(%s);", statement);
}

static void emit_print(emitter *e, const ir_inst *inst) {
  xpu_text shown = {.arena = e->arena};
  for (int k = 0; k < inst->args.count; k++)
    xpu_text_printf(&shown, "xpu_slot_%s(%s), ", emit_suffix(inst->args.at[k]->type, false),
                    emit_in_lane(e, inst->args.at[k]));
  emit_effect(e, NULL,
              EMIT_FORMAT(e, "{ xpu_slot shown[] = {%s}; xpu_print(cx, %s, %d, %d, shown); }",
                          shown.length ? shown.data : "{0}", emit_iteration(e), inst->site->id,
                          inst->args.count));
}

static void mention_site(emitter *e, const ir_site *site) {
  if (!site || !site->line || (e->site && e->site->line == site->line && e->site->file == site->file)) return;
  e->site = site;
  const char *file = site->file ? site->file : "", *folder_end = strrchr(file, '/');
  emit_line(e, "// %s:%d", emit_harmless(e, folder_end ? folder_end + 1 : file), site->line);
}

void emit_stretch(emitter *e, ir_inst *first, const ir_inst *stop) {
  const bool has_bands = e->plan->band.loop && e->in_lanes && e->role == EMIT_BODY;
  for (ir_inst *inst = first; inst != stop; inst = inst->next) {
    if (inst->op != IR_JUMP && inst->op != IR_BLOCK) mention_site(e, inst->site);
    if (e->packed && emit_packed(e, inst)) continue;
    if (inst->op == IR_LE && emit_tests_next_count(e, inst)) continue;
    if (inst->op == IR_MATH && emit_sine_with_cosine(e, inst)) continue;
    if (has_bands) emit_before_in_band(e, inst);
    switch (inst->op) {
    case IR_BLOCK: emit_block(e, inst); break;
    case IR_LOOP: emit_loop(e, inst); break;
    case IR_IF: emit_if(e, inst); break;
    case IR_JUMP: emit_jump(e, inst); break;
    case IR_RETURN: emit_return(e, inst); break;
    case IR_FAULT: emit_fault(e, inst, 0); break;
    case IR_CHECK:
    case IR_CHECK_RANGE: emit_check(e, inst); break;
    case IR_PRINT: emit_print(e, inst); break;
    case IR_CALL: emit_call(e, inst); break;
    case IR_TEAM_LOOP: emit_team_loop(e, inst); break;
    case IR_EXTERN: emit_extern_call(e, inst); break;
    case IR_GREATEST: emit_greatest(e, inst); break;
    case IR_RESULT: emit_result(e, inst); break;
    case IR_INDUCTION:
      emit_assign(e, inst, emit_value_like(e, inst->args.at[0], inst));
      emit_read_tiles(e, inst);
      break;
    default:
      !ir_is(inst, IR_PURE) ? emit_memory(e, inst)
      : e->interior         ? emit_interior_pure(e, inst)
                            : emit_pure(e, inst);
    }
    if (e->role == EMIT_BODY && e->plan->batched.call && emit_contains(e, inst, e->plan->batched.call))
      emit_line(e, "if (entering) return 1;");
    if (has_bands) emit_after_in_band(e, inst);
  }
}
