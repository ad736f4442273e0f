/* Judges launches. Every check stays, and a written array must be scattered, updated atomically, or touched
 * only at the iteration's own indices. */
#include "compiler/prove.h"

#include <string.h>

struct xpu_verdict {
  int number;
};

struct xpu_prover {
  const ir_kernel *kernel;
  ir_list accesses;
  xpu_verdict verdict;
};

static void collect(xpu_prover *prover, ir_region region) {
  XPU_EACH_INST (inst, region) {
    if (inst->access && inst->op != IR_ADDRESS) XPU_PUSH(prover->kernel->arena, prover->accesses, inst);
    collect(prover, inst->body);
  }
}

xpu_prover *xpu_prover_new(const ir_kernel *kernel) {
  xpu_prover *prover = XPU_NEW(kernel->arena, xpu_prover, 1);
  prover->kernel = kernel;
  collect(prover, kernel->body->body);
  for (int k = 0; k < kernel->helpers.count; k++) collect(prover, kernel->helpers.at[k]->body);
  return prover;
}

static bool overlap(const ir_array *a, const ir_array *b, const char *block) {
  int64_t low[2], high[2];
  for (int side = 0; side < 2; side++) {
    const ir_array *array = side ? b : a;
    const xpu_dim *dims = (const xpu_dim *)(block + array->offset + 8);
    memcpy(&low[side], block + array->offset, 8);
    high[side] = low[side] + (int64_t)array->element->size;
    for (int d = 0; d < array->rank; d++) {
      *(dims[d].stride < 0 ? &low[side] : &high[side]) += (dims[d].extent - 1) * dims[d].stride;
    }
  }
  return low[0] < high[1] && low[1] < high[0];
}

static bool may_conflict(const ir_kernel *kernel, const ir_inst *a, const ir_inst *b, const char *block) {
  const ir_array *x = &kernel->arrays.at[a->access->array], *y = &kernel->arrays.at[b->access->array];
  if (a->op == b->op || !overlap(x, y, block)) return false;
  if (x->rank != y->rank || memcmp(block + x->offset, block + y->offset, 8 + x->rank * sizeof(xpu_dim)))
    return true;
  unsigned axes = 0;
  for (int d = 0; d < x->rank; d++) {
    if (a->args.at[d] == b->args.at[d] && a->args.at[d]->op == IR_INDEX) axes |= 1u << a->args.at[d]->integer;
  }
  return axes != (1u << kernel->rank) - 1;
}

const xpu_verdict *xpu_prove(xpu_prover *prover, const char *block, xpu_error *error) {
  for (int k = 0; k < prover->accesses.count && !prover->kernel->options.independent; k++) {
    for (int other = 0; other < k; other++) {
      const ir_inst *a = prover->accesses.at[k], *b = prover->accesses.at[other];
      if (!may_conflict(prover->kernel, a, b, block)) continue;
      xpu_fail(error,
               "%s:%d: iterations may conflict on '%s' and '%s' (line %d); use a second array, xpu.atomic "
               "or independent = true",
               a->site->file, a->site->line, a->access->name, b->access->name, b->site->line);
      error->located = true;
      return NULL;
    }
  }
  return &prover->verdict;
}

int xpu_verdict_number(const xpu_verdict *verdict) { return verdict->number; }

void xpu_apply_verdict(const xpu_verdict *verdict, ir_kernel *clone, xpu_text *notes) {
  (void)verdict, (void)clone;
  xpu_text_printf(notes, "every check remains\n");
}
