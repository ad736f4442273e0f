/* Moves a store that ends every path through a block to after the block, with its value as a phi. Lanes then
 * write once and under no mask, and the branches that remain are often cheap enough to become selects.
 *
 * Only stores to exclusive arrays move, so the proof sees each where the program has it. */
#include "compiler/passes/available.h"
#include "compiler/passes/steps.h"

typedef struct note {
  ir_list stores;  /* for a JUMP: those that only pure operations separate from it and from each other */
  ir_list jumps;   /* for a BLOCK */
  ir_list arrived; /* for a BLOCK: the stores that now follow it, last first */
  bool moved;
} note;

typedef struct sinker {
  ir_kernel *kernel;
  xpu_arena *arena;
  ir_table notes;
  bool changed;
} sinker;

static note *note_of(sinker *s, const ir_inst *inst) { return ir_record(&s->notes, inst); }

/* The store that all the jumps have as their last, as the first of them has it, or NULL. */
static const ir_inst *common_store(sinker *s, ir_list jumps) {
  const ir_inst *common = NULL;
  for (int k = 0; k < jumps.count; k++) {
    ir_list stores = note_of(s, jumps.at[k])->stores;
    if (!stores.count) return NULL;
    const ir_inst *last = stores.at[stores.count - 1];
    if (common && !ir_same_place(common, last)) return NULL;
    if (!common) common = last;
  }
  return common;
}

static void sink_stores(sinker *s, ir_inst *block) {
  note *about = note_of(s, block);
  for (const ir_inst *store; about->jumps.count > 1 && (store = common_store(s, about->jumps));) {
    int value = ir_index_count(store);
    ir_inst *sunk = ir_new(s->kernel, IR_STORE, IR_VOID, store->args.count, store->args.at);
    sunk->access = store->access;
    sunk->site = store->site;
    sunk->args.at[value] = ir_add_phi(s->kernel, block, store->args.at[value]->type);
    XPU_PUSH(s->arena, about->arrived, sunk);
    for (int k = 0; k < about->jumps.count; k++) {
      ir_list *stores = &note_of(s, about->jumps.at[k])->stores;
      const ir_inst *old = stores->at[--stores->count];
      note_of(s, old)->moved = true;
      XPU_PUSH(s->kernel->arena, about->jumps.at[k]->args, old->args.at[value]);
    }
    s->changed = true;
  }
}

static void choose(sinker *s, ir_region region) {
  ir_list stores = {0};
  XPU_EACH_INST (inst, region) {
    if (inst->body.first) choose(s, inst->body);
    if (inst->op == IR_BLOCK) sink_stores(s, inst);
    if (inst->op == IR_JUMP) {
      note_of(s, inst)->stores = stores;
      XPU_PUSH(s->arena, note_of(s, inst->target)->jumps, inst);
    } else if (inst->op == IR_STORE && s->kernel->arrays.at[inst->access->array].exclusive) {
      XPU_PUSH(s->arena, stores, inst);
    } else if (!ir_is(inst, IR_PURE)) {
      stores.count = 0;
    }
  }
}

static void move(sinker *s, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    const note *about = note_of(s, inst);
    if (inst->body.first) move(s, &inst->body);
    if (!about->moved) ir_append(&out, inst);
    for (int k = about->arrived.count - 1; k >= 0; k--) ir_append(&out, about->arrived.at[k]);
  }
  *region = out;
}

bool ir_sink_stores(ir_kernel *kernel, xpu_arena *scratch) {
  sinker s = {kernel, scratch, IR_TABLE(scratch, note), false};
  IR_EACH_FUNCTION (function, kernel) {
    choose(&s, function->body);
    if (s.changed) move(&s, &function->body);
  }
  return s.changed;
}
