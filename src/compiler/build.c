/* Makes instructions, sites and the tables that describe operations. */
#include "compiler/ir.h"

#include <string.h>

const ir_op_info ir_ops[IR_OP_COUNT] = {
#define X(name, operands, flags) {#name, operands, flags},
    IR_OPS(X)
#undef X
};

const ir_op_info ir_math_functions[IR_MATH_COUNT] = {
#define X(name, operands) {#name, operands, IR_PURE},
    IR_MATH_FUNCTIONS(X)
#undef X
};

/* An open-addressed set of a kernel's floating instructions, at most half full. */
struct ir_floating {
  size_t count, capacity;
  ir_inst **slots;
};

static uint64_t payload(const ir_inst *inst) {
  xpu_slot number = {.f = inst->number};
  return (uint64_t)(number.i ^ inst->integer);
}

static ir_inst **slot_for(const struct ir_floating *set, const ir_inst *like) {
  uint64_t hash = (payload(like) ^ (payload(like) >> 32) ^ ((uint64_t)like->op << 24)) * 0x9e3779b97f4a7c15U;
  for (size_t at = hash >> 32;; at++) {
    ir_inst **slot = &set->slots[at & (set->capacity - 1)];
    const ir_inst *found = *slot;
    if (!found || (found->op == like->op && found->type == like->type && found->kind == like->kind &&
                   payload(found) == payload(like)))
      return slot;
  }
}

static ir_inst *intern(ir_kernel *kernel, ir_inst like) {
  if (!kernel->floating) kernel->floating = XPU_NEW(kernel->arena, struct ir_floating, 1);
  struct ir_floating *set = kernel->floating;
  if (2 * set->count >= set->capacity) {
    struct ir_floating old = *set;
    set->capacity = old.capacity ? 2 * old.capacity : 64;
    set->slots = XPU_NEW(kernel->arena, ir_inst *, set->capacity);
    for (size_t k = 0; k < old.capacity; k++)
      if (old.slots[k]) *slot_for(set, old.slots[k]) = old.slots[k];
  }
  ir_inst **slot = slot_for(set, &like);
  if (!*slot) {
    like.id = kernel->inst_count++;
    *slot = XPU_COPY(kernel->arena, &like, 1);
    set->count++;
  }
  return *slot;
}

ir_inst *ir_floating(ir_kernel *kernel, ir_op op, ir_type type, int64_t integer, xpu_kind kind) {
  return intern(kernel,
                (ir_inst){.op = op, .type = type, .integer = integer, .kind = op == IR_PARAM ? kind : 0});
}

ir_inst *ir_int(ir_kernel *kernel, int64_t value) { return ir_floating(kernel, IR_CONST, IR_INT, value, 0); }

ir_inst *ir_bool(ir_kernel *kernel, bool value) { return ir_floating(kernel, IR_CONST, IR_BOOL, value, 0); }

ir_inst *ir_float(ir_kernel *kernel, ir_type type, double value) {
  return intern(kernel,
                (ir_inst){.op = IR_CONST, .type = type, .number = type == IR_F32 ? (float)value : value});
}

ir_type ir_type_of(xpu_kind kind) { return kind <= XPU_F32 ? IR_F64 : kind == XPU_BOOL ? IR_BOOL : IR_INT; }

ir_inst *ir_new(ir_kernel *kernel, ir_op op, ir_type type, int count, ir_inst *const *args) {
  ir_inst *inst = XPU_NEW(kernel->arena, ir_inst, 1);
  inst->op = op;
  inst->type = type;
  inst->id = kernel->inst_count++;
  if (count) inst->args = (ir_list){XPU_COPY(kernel->arena, args, count), count, count};
  return inst;
}

void ir_append(ir_region *region, ir_inst *inst) {
  inst->next = NULL;
  *(region->first ? &region->last->next : &region->first) = inst;
  region->last = inst;
}

ir_inst *ir_emit(ir_builder *b, ir_op op, ir_type type, int count, ir_inst *const *args) {
  ir_inst *inst = ir_new(b->kernel, op, type, count, args);
  inst->site = b->site;
  ir_append(b->region, inst);
  return inst;
}

ir_inst *ir_add_phi(ir_kernel *kernel, ir_inst *construct, ir_type type) {
  ir_inst *phi = ir_new(kernel, IR_PHI, type, 0, NULL);
  phi->target = construct;
  phi->site = construct->site;
  phi->integer = construct->phis.count;
  XPU_PUSH(kernel->arena, construct->phis, phi);
  return phi;
}

ir_site *ir_message(ir_kernel *kernel, const ir_site *where, const char *message, int count,
                    ir_inst *const *values) {
  ir_site *site = XPU_COPY(kernel->arena, where, 1);
  site->value_count = count;
  site->text = XPU_NEW(kernel->arena, const char *, count + 1);
  site->types = XPU_NEW(kernel->arena, ir_type, count);
  char *rest = XPU_COPY(kernel->arena, message, strlen(message) + 1);
  for (int k = 0; k < count; k++) {
    site->text[k] = rest;
    site->types[k] = values[k]->type;
    rest += strcspn(rest, "\1");
    if (*rest) *rest++ = '\0';
  }
  site->text[count] = rest;
  XPU_PUSH(kernel->arena, kernel->sites, site);
  site->id = kernel->sites.count;
  return site;
}
