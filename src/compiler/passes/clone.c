/* Copies a kernel into another arena. The copy has the same ids, and the original is only read. */
#include "compiler/passes.h"

typedef struct cloner {
  const ir_kernel *original;
  ir_kernel *kernel;
  ir_inst **copies;        /* by id */
  ir_function **functions; /* by the id of a function's first instruction */
} cloner;

#define DETACH(arena, list)                                                                                  \
  ((list).at = XPU_COPY(arena, (list).at, (list).count), (list).capacity = (list).count)

static ir_inst *copy_of(cloner *c, const ir_inst *inst) {
  ir_inst **copy = &c->copies[inst->id];
  if (*copy) return *copy;
  if (!ir_is(inst, IR_FLOATING)) return *copy = XPU_COPY(c->kernel->arena, inst, 1);
  *copy = inst->op == IR_CONST && ir_is_float(inst->type)
              ? ir_float(c->kernel, inst->type, inst->number)
              : ir_floating(c->kernel, inst->op, inst->type, inst->integer, inst->kind);
  **copy = *inst;
  c->kernel->inst_count = c->original->inst_count;
  return *copy;
}

static void copy_list(cloner *c, ir_list *list) {
  DETACH(c->kernel->arena, *list);
  for (int k = 0; k < list->count; k++) list->at[k] = copy_of(c, list->at[k]);
}

static void copy_loop(cloner *c, ir_loop *loop);

static ir_region copy_region(cloner *c, ir_region original) {
  ir_region region = {0};
  XPU_EACH_INST (inst, original) {
    ir_inst *copy = copy_of(c, inst);
    copy_list(c, &copy->args);
    copy_list(c, &copy->phis);
    for (int k = 0; k < copy->phis.count; k++) copy->phis.at[k]->target = copy;
    if (inst->op == IR_JUMP) copy->target = copy_of(c, inst->target);
    if (inst->op == IR_CALL) copy->callee = c->functions[inst->callee->body.first->id];
    if (inst->op == IR_TEAM_LOOP) copy_loop(c, copy->loop = XPU_COPY(c->kernel->arena, inst->loop, 1));
    copy->body = copy_region(c, inst->body);
    ir_append(&region, copy);
  }
  return region;
}

static ir_function *copy_function(cloner *c, const ir_function *original) {
  if (!original) return NULL;
  ir_function *function = XPU_COPY(c->kernel->arena, original, 1);
  copy_list(c, &function->arguments);
  DETACH(c->kernel->arena, function->results);
  function->body = copy_region(c, original->body);
  return c->functions[original->body.first->id] = function;
}

static void copy_loop(cloner *c, ir_loop *loop) {
  loop->body = copy_function(c, loop->body);
  loop->combine = copy_function(c, loop->combine);
  loop->finish = copy_function(c, loop->finish);
  loop->store = copy_function(c, loop->store);
  copy_list(c, &loop->identity);
}

ir_kernel *ir_clone(const ir_kernel *kernel, xpu_arena *arena) {
  ir_kernel *copy = XPU_COPY(arena, kernel, 1);
  copy->arena = arena;
  copy->floating = NULL;
  cloner c = {kernel, copy, XPU_NEW(arena, ir_inst *, kernel->inst_count),
              XPU_NEW(arena, ir_function *, kernel->inst_count)};
  DETACH(arena, copy->arrays);
  DETACH(arena, copy->locals);
  DETACH(arena, copy->sites);
  DETACH(arena, copy->helpers);
  for (int k = 0; k < copy->helpers.count; k++) copy->helpers.at[k] = copy_function(&c, copy->helpers.at[k]);
  copy_loop(&c, &copy->loop);
  DETACH(arena, copy->team_loops);
  ir_list_team_loops(copy);
  return copy;
}
