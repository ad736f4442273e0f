/* Finds out what would make a run-time integer known while compiling, and arranges for it: loops that count
 * are unrolled, and captured numbers are fixed by a guard on the argument block. */
#include "compiler/front/static.h"
#include "compiler/front/capture.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"

void pe_start_again(evaluator *e) { longjmp(e->again, 1); }

pe_fact *pe_fact_of(evaluator *e, const ir_inst *inst) {
  while (e->now.facts.count <= inst->id) XPU_PUSH(e->arena, e->now.facts, (pe_fact){0});
  return &e->now.facts.at[inst->id];
}

static const xpu_guard *guard_at(const evaluator *e, int64_t offset) {
  for (const xpu_guard *guard = e->capture->guards.at;
       guard < e->capture->guards.at + e->capture->guards.count; guard++)
    if (guard->offset == offset && !guard->other && !guard->slack) return guard;
  return NULL;
}

ir_inst *pe_read_block(evaluator *e, ir_inst *offset, xpu_kind kind) {
  ir_type type = ir_type_of(kind);
  if (!pe_is_constant(offset)) {
    ir_inst *load = ir_emit(&e->now.b, IR_BLOCK_LOAD, type, 1, &offset);
    load->kind = kind;
    return load;
  }
  const xpu_guard *guard = guard_at(e, offset->integer);
  if (!guard) return ir_floating(e->now.kernel, IR_PARAM, type, offset->integer, kind);
  xpu_slot fixed = xpu_scalar_load(kind, &guard->value);
  return type == IR_F64 ? pe_float(e, fixed.f) : ir_floating(e->now.kernel, IR_CONST, type, fixed.i, 0);
}

const char *pe_block(evaluator *e) {
  if (!e->block) e->block = e->host->gather(e->host, e->capture);
  return e->block;
}

void pe_fix(evaluator *e, const ir_inst *param) {
  if (guard_at(e, param->integer)) return;
  xpu_guard guard = {.offset = param->integer, .size = xpu_scalars[param->kind].size};
  memcpy(&guard.value, pe_block(e) + param->integer, guard.size);
  XPU_PUSH(e->lasting, e->capture->guards, guard);
  xpu_text_printf(&e->notes, "specialised on the value of '%s'\n", param->name ? param->name : "an extent");
  e->learned = true;
}

static pe_loop *loop_of(const evaluator *e, const ir_inst *construct) {
  for (int k = 0; k < e->loops.count; k++)
    if (e->loops.at[k]->inst == construct) return e->loops.at[k];
  return NULL;
}

static void unroll(evaluator *e, pe_loop *loop, pe_unrolling how, const char *reason) {
  loop->picks_captured |= how == PE_UNROLL_IF_CONSTANT;
  if (loop->unrolling >= how) return;
  loop->unrolling = how;
  loop->reason = reason ? xpu_arena_format(e->lasting, "%s", reason) : NULL;
  bool active = false;
  for (const pe_active_loop *at = e->now.loop; at; at = at->outer) active |= at->loop == loop;
  loop->is_needed_after |= !active && how == PE_UNROLL;
  e->learned |= !active && how == PE_UNROLL;
}

/* Starts the outermost loop again that is to be treated otherwise now, if there is one. */
static void heed_loops(const evaluator *e) {
  pe_active_loop *outermost = NULL;
  for (pe_active_loop *at = e->now.loop; at; at = at->outer)
    if (at->heeded != at->loop->unrolling) outermost = at;
  if (outermost) longjmp(outermost->again, 1);
}

/* The captured numbers and loop variables that a value is made from. */
typedef struct origins {
  ir_list params, phis;
  XPU_LIST(xpu_case *) tables; /* whose lengths count */
  int known_axes;              /* the first, whose indices count as known */
  bool unknown;                /* and something else */
  int effort;
} origins;

static void find_origins(evaluator *e, ir_inst *inst, origins *found) {
  pe_fact fact = *pe_fact_of(e, inst);
  bool counts = inst->op == IR_PHI && loop_of(e, inst->target);
  /* A helper that needs a constant must see its caller's. */
  if (inst->op == IR_ARGUMENT && e->now.outlined) XPU_PUSH(e->arena, found->phis, inst);
  if (++found->effort > PE_EFFORT) {
    found->unknown = true;
  } else if (fact.only) {
    find_origins(e, fact.only, found);
  } else if (fact.length_of && pe_common_length(e, fact.length_of) >= 0) {
    XPU_PUSH(e->arena, found->tables, fact.length_of);
  } else if (inst->op == IR_PARAM) {
    if (!fact.is_layout) XPU_PUSH(e->arena, found->params, inst);
  } else if (counts) {
    XPU_PUSH(e->arena, found->phis, inst);
    find_origins(e, inst->target->args.at[inst->integer], found);
  } else if (ir_is(inst, IR_PURE) || inst->op == IR_INDUCTION || inst->op == IR_BLOCK_LOAD) {
    for (int k = 0; k < inst->args.count; k++) find_origins(e, inst->args.at[k], found);
  } else {
    found->unknown |= !pe_is_constant(inst) && !(inst->op == IR_INDEX && inst->integer < found->known_axes);
  }
}

static void make_constant(evaluator *e, ir_inst *inst, const char *reason, bool at_any_cost) {
  if (pe_is_constant(inst) || e->now.dead) return;
  origins found = {0};
  find_origins(e, inst, &found);
  for (int k = 0; k < found.phis.count; k++) {
    if (found.phis.at[k]->op != IR_ARGUMENT) continue;
    e->now.outlined->must_inline = true;
    pe_start_again(e);
  }
  if (found.unknown && !at_any_cost) return;
  for (int k = 0; k < found.params.count; k++) pe_fix(e, found.params.at[k]);
  for (int k = 0; k < found.tables.count; k++) pe_fix_length(e, found.tables.at[k]);
  for (int k = 0; k < found.phis.count; k++)
    unroll(e, loop_of(e, found.phis.at[k]->target), PE_UNROLL, reason);
  if (e->learned && (found.params.count || found.tables.count)) pe_start_again(e);
  heed_loops(e);
  if (e->learned) pe_start_again(e);
}

void pe_need_constant(evaluator *e, ir_inst *inst, const char *reason) {
  make_constant(e, inst, reason, false);
}

void pe_insist_on_constant(evaluator *e, ir_inst *inst, const char *reason) {
  make_constant(e, inst, reason, true);
  pe_refuse(e, "%s", reason);
}

int64_t pe_known_integer(evaluator *e, ir_inst *inst, const char *reason) {
  pe_need_constant(e, inst, reason);
  if (!pe_is_constant(inst) && !e->now.dead) pe_refuse(e, "%s", reason);
  return pe_is_constant(inst) ? inst->integer : 0;
}

void pe_prefer_fixed_lengths(evaluator *e, ir_inst *inst) {
  origins found = {0};
  find_origins(e, inst, &found);
  if (found.unknown || found.params.count || found.phis.count) return;
  for (int k = 0; k < found.tables.count; k++)
    if (pe_common_length(e, found.tables.at[k]) > PE_SMALL_UNROLL) return;
  for (int k = 0; k < found.tables.count; k++) pe_fix_length(e, found.tables.at[k]);
  if (found.tables.count) pe_start_again(e);
}

void pe_prefer_constant(evaluator *e, ir_inst *inst, pe_unrolling how) {
  origins found = {0};
  find_origins(e, inst, &found);
  for (int k = 0; k < found.phis.count && !found.unknown; k++)
    unroll(e, loop_of(e, found.phis.at[k]->target), how, NULL);
  heed_loops(e);
}

bool pe_is_counted(evaluator *e, ir_inst *inst) {
  origins found = {0};
  find_origins(e, inst, &found);
  return !found.unknown;
}

bool pe_is_alike_in_lanes(evaluator *e, ir_inst *inst) {
  origins found = {.known_axes = e->now.kernel->loop.rank - !e->now.kernel->teams};
  find_origins(e, inst, &found);
  return !found.unknown;
}

void pe_need_unrolling(evaluator *e, const ir_inst *loop, const char *reason) {
  unroll(e, loop_of(e, loop), PE_UNROLL, reason);
  heed_loops(e);
  pe_refuse(e, "%s", reason);
}

void pe_note_changing_sizes(evaluator *e, const ir_inst *loop) { loop_of(e, loop)->changes_sizes = true; }

void pe_unroll_changing_sizes(evaluator *e) {
  for (const pe_active_loop *at = e->now.loop; at; at = at->outer) {
    if (!at->loop->changes_sizes || at->heeded == PE_UNROLL) continue;
    unroll(e, at->loop, PE_UNROLL, NULL);
    heed_loops(e);
  }
}

static bool is_made_of_params(const ir_inst *inst, int depth) {
  if (inst->op == IR_CONST || inst->op == IR_PARAM) return true;
  bool all = depth > 0 && ir_is(inst, IR_PURE);
  for (int k = 0; k < inst->args.count && all; k++) all = is_made_of_params(inst->args.at[k], depth - 1);
  return all;
}

bool pe_is_launch_constant(const ir_inst *inst) { return is_made_of_params(inst, 5); }
