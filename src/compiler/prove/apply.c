/* Rewrites a clone of the kernel as a verdict says, and tells the user what was decided. */
#include "compiler/passes.h"
#include "compiler/passes/steps.h"
#include "compiler/prove/verdict.h"

#include <math.h>
#include <string.h>

typedef struct rewriter {
  const xpu_verdict *verdict;
  ir_kernel *clone;
  const prove_check **dropped; /* by instruction */
} rewriter;

static const prove_update *accumulation(const xpu_verdict *verdict, const ir_inst *inst) {
  const prove_update *update = prove_place_of(verdict->study, inst)->update;
  return update && verdict->accumulated[update->number] ? update : NULL;
}

/* It lies in the element type's range, as the load that it replaces was assumed to. */
static ir_inst *identity(ir_kernel *kernel, const prove_update *update, const ir_inst *load) {
  ir_type type = load->type;
  const xpu_type *element = &xpu_scalars[load->access->kind];
  ir_update kind = update->kind;
  if (ir_is_float(type))
    return ir_float(kernel, type,
                    kind == IR_UPDATE_ADD   ? -0.0
                    : kind == IR_UPDATE_MIN ? INFINITY
                                            : -INFINITY);
  int64_t value = 0;
  if (kind == IR_UPDATE_MIN) value = element->greatest;
  if (kind == IR_UPDATE_MAX) value = element->least;
  if (kind == IR_UPDATE_AND) value = element->least | element->greatest;
  return type == IR_BOOL ? ir_bool(kernel, value) : ir_int(kernel, value);
}

/* The site of the check that the stored sum fits, which the ACCUMULATE takes over, or else the store's. */
static const ir_site *overflow_site(const prove_study *study, const prove_update *update,
                                    const ir_inst *store) {
  const ir_site *site = store->site;
  for (int k = 0; k < update->overflow_checks.count; k++) {
    const ir_inst *check = update->overflow_checks.at[k];
    const bool precedes = prove_place_of(study, check)->position < prove_place_of(study, store)->position;
    if (k == 0 || (precedes && check->args.at[0]->id == store->args.at[store->args.count - 1]->id))
      site = check->site;
  }
  return site;
}

/* An atomic operation that another iteration can observe must keep its place among the stores. */
static bool turns_into_accumulate(const xpu_verdict *verdict, const ir_inst *inst) {
  return prove_is_blind_atomic(verdict->study, inst) &&
         (verdict->privatised[inst->access->array] ||
          verdict->study->kernel->arrays.at[inst->access->array].shared);
}

static void rewrite_instruction(const rewriter *r, ir_inst *inst) {
  const prove_update *update = accumulation(r->verdict, inst);
  if (update && inst->op == IR_STORE) {
    inst->op = IR_ACCUMULATE;
    inst->integer = update->kind;
    inst->site = overflow_site(r->verdict->study, update, inst);
  } else if (turns_into_accumulate(r->verdict, inst)) {
    inst->op = IR_ACCUMULATE;
    inst->type = IR_VOID;
    const ir_inst *check = prove_place_of(r->verdict->study, inst)->sum_check;
    if (check) inst->site = check->site;
  }
  for (int k = 0; k < inst->args.count; k++) {
    update = inst->args.at[k]->op == IR_LOAD ? accumulation(r->verdict, inst->args.at[k]) : NULL;
    if (update && !prove_keeps_load(r->verdict->study, inst->args.at[k], r->verdict->exclusive))
      inst->args.at[k] = identity(r->clone, update, inst->args.at[k]);
    if (inst->args.at[k]->op == IR_ACCUMULATE)
      inst->args.at[k] = ir_int(r->clone, 0); /* in a dropped check */
  }
  if (inst->op == IR_IF && r->dropped[inst->id])
    inst->args.at[0] = ir_bool(r->clone, r->dropped[inst->id]->passes);
}

static void refuse_nan(const rewriter *r, ir_region *out, const prove_update *update, ir_inst *value) {
  if (!update || !update->nan_refusal || !r->verdict->accumulated[update->number]) return;
  ir_builder b = {r->clone, out, update->nan_refusal};
  ir_inst *is_number = ir_binary(&b, IR_EQ, value, value);
  ir_emit(&b, IR_CHECK, IR_VOID, 1, &is_number);
}

/* A narrow sum may be checked only as a total in 64 bits, which amounts that can never fit could wrap round.
 */
static void check_amount(const rewriter *r, ir_region *out, const ir_inst *sum) {
  const xpu_type *type = &xpu_scalars[sum->access->kind];
  ir_inst *amount = sum->args.at[sum->args.count - 1];
  if (sum->integer != IR_UPDATE_ADD || !xpu_is_narrow(type->kind) || !sum->site->id) return;
  const ir_bounds known = ir_bounds_of(amount);
  if (known.least >= INT32_MIN && known.greatest <= UINT32_MAX) return;
  ir_builder b = {r->clone, out, sum->site};
  ir_inst *may_fit =
      ir_binary(&b, IR_AND, ir_binary(&b, IR_LE, ir_int(r->clone, -(int64_t)UINT32_MAX), amount),
                ir_binary(&b, IR_LE, amount, ir_int(r->clone, UINT32_MAX)));
  ir_emit(&b, IR_CHECK, IR_VOID, 4,
          (ir_inst *[]){may_fit, amount, ir_int(r->clone, type->least), ir_int(r->clone, type->greatest)});
}

static void rewrite(const rewriter *r, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (inst->op != IR_IF && r->dropped[inst->id]) continue;
    const prove_update *update = accumulation(r->verdict, inst);
    rewrite_instruction(r, inst);
    rewrite(r, &inst->body);
    for (int k = 0; inst->op == IR_JUMP && k < inst->args.count; k++)
      refuse_nan(r, &out, prove_place_of(r->verdict->study, inst->target->phis.at[k])->carries,
                 inst->args.at[k]);
    if (inst->op == IR_ACCUMULATE) refuse_nan(r, &out, update, inst->args.at[inst->args.count - 1]);
    if (inst->op == IR_ACCUMULATE && update) check_amount(r, &out, inst);
    ir_append(&out, inst); /* An update's load is now unused, unless it is checked here or kept. */
    if (inst->op == IR_LOAD) refuse_nan(r, &out, update, inst);
    if (inst->op == IR_ACCUMULATE && update && update->nan_trap && inst->access->kind <= XPU_F32)
      ir_trap_accumulation(&(ir_builder){r->clone, &out, update->nan_trap}, inst);
  }
  *region = out;
}

static void note_check(xpu_text *notes, const ir_site *site) {
  xpu_text_printf(notes, "%s:%d: a check remains: ", site->file, site->line);
  for (int k = 0; k <= site->value_count; k++) xpu_text_printf(notes, "%s%s", k ? "_" : "", site->text[k]);
  xpu_text_printf(notes, "\n");
}

static void note_array(const xpu_verdict *verdict, int number, xpu_text *notes) {
  const prove_study *study = verdict->study;
  bool updated = false, stored = false, lent = false;
  for (int k = 0; k < study->touches[number].count; k++) {
    const ir_inst *inst = study->touches[number].at[k];
    bool atomic = inst->op == IR_ATOMIC || accumulation(verdict, inst);
    updated |= atomic;
    stored |= inst->op == IR_STORE && !atomic;
    lent |= inst->op == IR_ADDRESS;
  }
  const char *name = study->kernel->arrays.at[number].name;
  if (updated)
    xpu_text_printf(notes, "'%s' is accumulated %s\n", name,
                    verdict->privatised[number] ? "in private copies, where they pay"
                                                : "with atomic operations");
  if (stored && !verdict->scattered[number])
    xpu_text_printf(notes, "'%s' is owned: no two iterations write one place\n", name);
  if (stored && verdict->scattered[number])
    xpu_text_printf(notes, "'%s' is %s\n", name,
                    study->kernel->options.independent ? "trusted to be written independently"
                                                       : "scattered: where iterations collide, one wins");
  if (lent) xpu_text_printf(notes, "'%s' is handed to a C function, which is trusted not to race\n", name);
}

void xpu_apply_verdict(const xpu_verdict *verdict, ir_kernel *clone, xpu_text *notes) {
  const prove_study *study = verdict->study;
  rewriter r = {verdict, clone, XPU_NEW(clone->arena, const prove_check *, clone->inst_count)};
  static const prove_check taken_over;
  for (int u = 0; u < study->updates.count; u++) {
    ir_list checks = study->updates.at[u]->overflow_checks;
    for (int k = 0; k < checks.count && verdict->accumulated[u]; k++)
      r.dropped[checks.at[k]->id] = &taken_over;
  }
  for (int k = 0; k < study->writes.count; k++) {
    const ir_inst *check = prove_place_of(study, study->writes.at[k])->sum_check;
    if (check && turns_into_accumulate(verdict, study->writes.at[k])) r.dropped[check->id] = &taken_over;
  }
  for (int k = 0; k < study->checks.count; k++) {
    const prove_check *check = &study->checks.at[k];
    if (verdict->dropped[k])
      r.dropped[check->inst->id] = check;
    else if (check->site)
      note_check(notes, check->site);
  }
  IR_EACH_FUNCTION (function, clone) rewrite(&r, &function->body);
  for (int a = 0; a < clone->arrays.count; a++) {
    clone->arrays.at[a].exclusive = verdict->exclusive[a];
    clone->arrays.at[a].privatised = verdict->privatised[a];
    clone->arrays.at[a].scattered = verdict->scattered[a];
    note_array(verdict, a, notes);
  }
}
