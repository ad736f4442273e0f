/* One walk forward through each function that folds operations, reuses values and checks that dominate,
 * applies what branches and checks have shown, drops paths that are never taken, replaces phis that have one
 * value, and moves what does not change out of loops. */
#include "compiler/passes/available.h"
#include "compiler/passes/steps.h"

typedef struct facts {
  const ir_scope *scope; /* where a value is defined; for a BLOCK, what dominates its jumps so far */
  ir_inst *constant;     /* what a value is known to be, below `constant_in` */
  const ir_scope *constant_in;
  ir_inst *incoming; /* a phi's only value so far, unless it `varies` */
  bool varies;
} facts;

typedef struct loop {
  struct loop *outer;
  ir_region *before;
  const ir_scope *scope_before;
  int moment_before;
  bool at_top; /* nothing so far can branch, fault or be seen */
} loop;

typedef struct rewriter {
  ir_kernel *kernel;
  xpu_arena *arena;
  ir_table facts, replacements;
  ir_available known;
  ir_region *out;
  const ir_scope *scope;
  loop *loop;
  bool changed, replaced_loop_phi;
} rewriter;

static bool rewrite_all(rewriter *r, ir_region region);

static facts *facts_of(rewriter *r, const ir_inst *inst) { return ir_record(&r->facts, inst); }

static void replace(rewriter *r, const ir_inst *old, ir_inst *value) {
  ir_replace(&r->replacements, old, value);
  r->changed = true;
}

/* ---- What branches and checks show ---- */

static void learn_constant(rewriter *r, const ir_inst *value, ir_inst *constant) {
  facts *about = facts_of(r, value);
  about->constant = constant;
  about->constant_in = r->scope;
}

static void learn(rewriter *r, const ir_inst *condition, bool truth, int depth) {
  if (condition->op == IR_CONST || condition->op == IR_UNDEF || depth == 0) return;
  learn_constant(r, condition, ir_bool(r->kernel, truth));
  ir_inst *const *args = condition->args.at;
  if (condition->op == IR_NOT) learn(r, args[0], !truth, depth - 1);
  if (condition->op == (truth ? IR_AND : IR_OR)) {
    learn(r, args[0], truth, depth - 1);
    learn(r, args[1], truth, depth - 1);
  }
  if (condition->op == IR_EQ && truth && args[0]->type == IR_INT && args[1]->op == IR_CONST)
    learn_constant(r, args[0], args[1]);
}

static void assume(rewriter *r, const ir_inst *condition, bool truth) { learn(r, condition, truth, 6); }

static ir_inst *as_known(rewriter *r, ir_inst *value) {
  const facts *about = facts_of(r, value);
  return about->constant && ir_dominates(about->constant_in, r->scope) ? about->constant : value;
}

/* A select gives way to one side where its condition has since been decided. */
static ir_inst *as_chosen(rewriter *r, ir_inst *value) {
  while (value->op == IR_SELECT) {
    const ir_inst *condition = as_known(r, value->args.at[0]);
    if (condition->op != IR_CONST) break;
    value = value->args.at[condition->integer ? 1 : 2];
  }
  return value;
}

/* Numbers change only in tests and choices. In arithmetic they may be part of an index, which the prover must
 * know as the same one on both sides of a branch. */
static void apply_known(rewriter *r, ir_inst *inst) {
  ir_inst **args = inst->args.at;
  bool tests = inst->op == IR_EQ && args[1]->op == IR_CONST;
  for (int k = 0; k < inst->args.count; k++) {
    ir_inst *known = tests || inst->op == IR_SELECT || inst->op == IR_JUMP ? as_chosen(r, args[k]) : args[k];
    if (tests || known->type == IR_BOOL) known = as_known(r, known);
    r->changed |= known != args[k];
    args[k] = known;
  }
}

/* The outcome of an LT or LE of integers, if the opposite comparison has been decided, or else NULL. */
static ir_inst *decided_by_opposite(rewriter *r, const ir_inst *inst) {
  if ((inst->op != IR_LT && inst->op != IR_LE) || inst->args.at[0]->type != IR_INT) return NULL;
  ir_inst *swapped[] = {inst->args.at[1], inst->args.at[0]};
  ir_inst like = {.op = inst->op == IR_LT ? IR_LE : IR_LT, .type = IR_BOOL, .args = {swapped, 2, 2}};
  ir_inst *opposite = ir_recall(&r->known, &like, r->scope);
  if (opposite) opposite = as_known(r, opposite);
  return opposite && opposite->op == IR_CONST ? ir_bool(r->kernel, !opposite->integer) : NULL;
}

/* ---- Placing instructions ---- */

static bool is_invariant(rewriter *r, const ir_inst *inst, const loop *in) {
  for (int k = 0; k < inst->args.count; k++)
    if (ir_depth(facts_of(r, inst->args.at[k])->scope) > in->scope_before->depth) return false;
  return true;
}

/* Loads and checks may leave a loop only if its first pass comes to them straight away. */
static bool can_leave(rewriter *r, const ir_inst *inst, const loop *in) {
  if (!in || !is_invariant(r, inst, in)) return false;
  if (ir_can_speculate(r->kernel, inst)) return true;
  bool movable = inst->op == IR_LOAD || inst->op == IR_LOCAL_LOAD || inst->op == IR_BLOCK_LOAD ||
                 inst->op == IR_CHECK || inst->op == IR_CHECK_RANGE;
  return movable && in->at_top && ir_undisturbed(&r->known, inst, in->moment_before);
}

/* Appends an instruction as far out of the loops as it may go, and returns the scope that it is in. */
static const ir_scope *place(rewriter *r, ir_inst *inst) {
  ir_region *region = r->out;
  const ir_scope *scope = r->scope;
  loop *in = r->loop;
  for (; can_leave(r, inst, in); in = in->outer) {
    region = in->before;
    scope = in->scope_before;
    r->changed = true;
  }
  if (in && ir_is(inst, IR_EFFECT)) in->at_top = false;
  ir_append(region, inst);
  return facts_of(r, inst)->scope = scope;
}

static void reuse_or_place(rewriter *r, ir_inst *inst) {
  ir_inst *earlier = ir_recall(&r->known, inst, r->scope);
  if (earlier)
    replace(r, inst, earlier);
  else
    ir_remember(&r->known, inst, place(r, inst));
}

static void rewrite_pure(rewriter *r, ir_inst *inst) {
  apply_known(r, inst);
  ir_region made = {0};
  ir_inst *simpler = ir_fold(&(ir_builder){r->kernel, &made, inst->site}, inst);
  rewrite_all(r, made);
  if (!simpler) simpler = decided_by_opposite(r, inst);
  if (simpler)
    replace(r, inst, ir_resolve(&r->replacements, simpler));
  else
    reuse_or_place(r, inst);
}

/* ---- Checks and control flow. Each returns whether what follows can be reached. ---- */

static bool fail(rewriter *r, ir_inst *check) {
  if (check->op == IR_CHECK) check->args = (ir_list){check->args.at + 1, check->args.count - 1, 0};
  check->op = IR_FAULT;
  place(r, check);
  r->changed = true;
  return false;
}

static bool rewrite_check(rewriter *r, ir_inst *check) {
  ir_inst *condition = as_known(r, check->args.at[0]);
  if (condition->op == IR_CONST) {
    r->changed = true;
    return condition->integer || fail(r, check);
  }
  place(r, check);
  assume(r, condition, true);
  return true;
}

static bool rewrite_range_check(rewriter *r, ir_inst *check) {
  ir_bounds value = ir_bounds_of(check->args.at[0]);
  ir_bounds low = ir_bounds_of(check->args.at[1]), high = ir_bounds_of(check->args.at[2]);
  if (value.greatest < low.least || value.least > high.greatest) return fail(r, check);
  if (value.least >= low.greatest && value.greatest <= high.least)
    r->changed = true;
  else
    reuse_or_place(r, check);
  return true;
}

static void rewrite_body(rewriter *r, ir_inst *construct) {
  ir_region *outer = r->out, old = construct->body;
  construct->body = (ir_region){0};
  r->out = &construct->body;
  rewrite_all(r, old);
  r->out = outer;
}

static bool rewrite_if(rewriter *r, ir_inst *branch) {
  ir_inst *condition = as_known(r, branch->args.at[0]);
  if (condition->op == IR_CONST || condition->op == IR_UNDEF) {
    r->changed = true;
    return !condition->integer || rewrite_all(r, branch->body);
  }
  const ir_scope *before = place(r, branch);
  r->scope = ir_scope_new(r->arena, before);
  assume(r, condition, true);
  rewrite_body(r, branch);
  r->scope = ir_scope_new(r->arena, before);
  assume(r, condition, false);
  return true;
}

static void send(rewriter *r, ir_list values, ir_list phis) {
  for (int k = 0; k < values.count; k++) {
    facts *phi = facts_of(r, phis.at[k]);
    if (values.at[k] == phis.at[k] || values.at[k]->op == IR_UNDEF) continue;
    phi->varies |= phi->incoming && phi->incoming != values.at[k];
    phi->incoming = values.at[k];
  }
}

/* Replaces the phis that got only one value, if that is defined on every path through `before`. */
static bool settle(rewriter *r, ir_list phis, const ir_scope *before) {
  bool replaced = false;
  for (int k = 0; k < phis.count; k++) {
    const facts *phi = facts_of(r, phis.at[k]);
    ir_inst *value = phi->incoming ? ir_resolve(&r->replacements, phi->incoming)
                                   : ir_floating(r->kernel, IR_UNDEF, phis.at[k]->type, 0, 0);
    if (phi->varies || !ir_dominates(facts_of(r, value)->scope, before)) continue;
    replace(r, phis.at[k], value);
    replaced = true;
  }
  return replaced;
}

static void open_join(rewriter *r, ir_list phis, const ir_scope *before) {
  r->scope = ir_scope_new(r->arena, before);
  for (int k = 0; k < phis.count; k++) facts_of(r, phis.at[k])->scope = r->scope;
}

static void rewrite_jump(rewriter *r, ir_inst *jump) {
  send(r, jump->args, jump->target->phis);
  if (jump->target->op == IR_BLOCK) {
    facts *block = facts_of(r, jump->target);
    block->scope = block->scope ? ir_common_scope(block->scope, r->scope) : r->scope;
    apply_known(r, jump);
  }
  place(r, jump);
}

static bool rewrite_block(rewriter *r, ir_inst *block) {
  ir_append(r->out, block);
  rewrite_body(r, block);
  const ir_scope *common = facts_of(r, block)->scope;
  if (!common) return false;
  settle(r, block->phis, common);
  open_join(r, block->phis, common);
  return true;
}

static void rewrite_loop(rewriter *r, ir_inst *inst) {
  loop inner = {r->loop, r->out, r->scope, r->known.writes.count, true};
  ir_walk(inst->body, ir_note_write, &r->known); /* a later pass comes after all of them */
  send(r, inst->args, inst->phis);
  open_join(r, inst->phis, r->scope);
  r->loop = &inner;
  rewrite_body(r, inst);
  r->loop = inner.outer;
  r->replaced_loop_phi |= settle(r, inst->phis, inner.scope_before);
  place(r, inst);
}

static bool rewrite_one(rewriter *r, ir_inst *inst) {
  if (!ir_substitute(&r->replacements, inst)) return true;
  if (ir_is(inst, IR_PURE)) {
    rewrite_pure(r, inst);
    return true;
  }
  ir_note_write(&r->known, inst);
  switch (inst->op) {
  case IR_CHECK: return rewrite_check(r, inst);
  case IR_CHECK_RANGE: return rewrite_range_check(r, inst);
  case IR_IF: return rewrite_if(r, inst);
  case IR_BLOCK: return rewrite_block(r, inst);
  case IR_LOOP: rewrite_loop(r, inst); break;
  case IR_JUMP: rewrite_jump(r, inst); break;
  case IR_LOAD:
  case IR_LOCAL_LOAD:
  case IR_BLOCK_LOAD: reuse_or_place(r, inst); break;
  case IR_STORE:
  case IR_LOCAL_STORE: ir_remember_store(&r->known, inst, place(r, inst)); break;
  default: place(r, inst);
  }
  return !ir_is(inst, IR_ENDS);
}

/* Appends to `r->out`, and returns whether the end is reached. */
static bool rewrite_all(rewriter *r, ir_region region) {
  IR_EACH_TAKEN (inst, region) {
    if (!rewrite_one(r, inst)) return false;
  }
  return true;
}

bool ir_rewrite(ir_kernel *kernel, xpu_arena *scratch) {
  rewriter r = {.kernel = kernel,
                .arena = scratch,
                .facts = IR_TABLE(scratch, facts),
                .replacements = IR_TABLE(scratch, ir_inst *),
                .known = ir_available_new(kernel, scratch)};
  IR_EACH_FUNCTION (function, kernel) {
    ir_region old = function->body;
    function->body = (ir_region){0};
    r.out = &function->body;
    r.scope = ir_scope_new(scratch, NULL);
    r.replaced_loop_phi = false;
    rewrite_all(&r, old);
    /* Such a phi was used before it was known to have one value. */
    if (r.replaced_loop_phi) ir_substitute_all(&r.replacements, &function->body);
  }
  return r.changed;
}
