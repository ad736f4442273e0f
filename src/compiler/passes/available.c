/* Numbers values by what computes them, and judges which writes can change a load. Only the latest of equal
 * instructions is kept: it was made because the earlier ones were out of reach. */
#include "compiler/passes/available.h"

#include <string.h>

/* Beyond so many writes a load is simply done again. */
enum { MOST_WRITES = 64 };

typedef struct ir_known {
  struct ir_known *next;
  const ir_inst *key;
  ir_inst *value;
  const ir_scope *scope;
  int moment;
} ir_known;

ir_available ir_available_new(const ir_kernel *kernel, xpu_arena *arena) {
  size_t count = (size_t)kernel->inst_count / 2 + 1;
  return (ir_available){kernel, arena, XPU_NEW(arena, ir_known *, count), count, {0}};
}

static bool same_work(const ir_inst *a, const ir_inst *b) {
  if (a->op != b->op || a->type != b->type || a->integer != b->integer || a->kind != b->kind ||
      a->access != b->access || a->args.count != b->args.count)
    return false;
  ir_inst *const *x = a->args.at, *const *y = b->args.at;
  if (ir_is(a, IR_COMMUTES) && x[0] == y[1] && x[1] == y[0]) return true;
  return memcmp(x, y, sizeof(ir_inst *) * (size_t)a->args.count) == 0;
}

static ir_known **find(const ir_available *known, const ir_inst *key) {
  uint64_t hash = (uint64_t)key->op + 64 * (uint64_t)key->integer;
  if (key->access) hash += 64 * (uint64_t)key->access->offset + 4099 * (uint64_t)key->access->array;
  /* A sum, so that the order of operands does not matter. */
  for (int k = 0; k < key->args.count; k++) {
    uint64_t mixed = (uint64_t)key->args.at[k]->id * 0x9e3779b97f4a7c15U;
    hash += mixed ^ (mixed >> 29);
  }
  ir_known **link = &known->buckets[hash % known->bucket_count];
  while (*link && !same_work((*link)->key, key)) link = &(*link)->next;
  return link;
}

ir_inst *ir_recall(const ir_available *known, const ir_inst *like, const ir_scope *scope) {
  const ir_known *found = *find(known, like);
  bool valid = found && ir_dominates(found->scope, scope) && ir_undisturbed(known, like, found->moment);
  return valid ? found->value : NULL;
}

static void enter(ir_available *known, const ir_inst *key, ir_inst *value, const ir_scope *scope) {
  ir_known **link = find(known, key);
  if (!*link) *link = XPU_NEW(known->arena, ir_known, 1);
  **link = (ir_known){(*link)->next, key, value, scope, known->writes.count};
}

void ir_remember(ir_available *known, ir_inst *inst, const ir_scope *scope) {
  enter(known, inst, inst, scope);
}

bool ir_may_truncate(const ir_kernel *kernel, xpu_kind kind) {
  return kernel->options.unchecked && ir_type_of(kind) == IR_INT && kind != XPU_I64;
}

/* Whether a load gives back the very value that was stored. */
static bool stores_exactly(const ir_kernel *kernel, xpu_kind kind, const ir_inst *value) {
  return kind == XPU_F32 ? value->type == IR_F32 || value->op == IR_ROUND_F32
                         : !ir_may_truncate(kernel, kind);
}

void ir_remember_store(ir_available *known, const ir_inst *store, const ir_scope *scope) {
  int indices = ir_index_count(store);
  ir_inst *value = store->args.at[indices];
  /* No array is exclusive until the launch is proved, so the proof sees each read that follows a write. */
  if (store->op == IR_STORE && !(known->kernel->arrays.at[store->access->array].exclusive &&
                                 stores_exactly(known->kernel, store->access->kind, value)))
    return;
  ir_inst load = *store;
  load.op = store->op == IR_STORE ? IR_LOAD : IR_LOCAL_LOAD;
  load.type = value->type;
  load.args.count = indices;
  enter(known, XPU_COPY(known->arena, &load, 1), value, scope);
}

void ir_note_write(void *known, ir_inst *inst) {
  ir_available *state = known;
  if (ir_calls(inst) || inst->op == IR_LOCAL_STORE || (inst->access && ir_is(inst, IR_EFFECT)))
    XPU_PUSH(state->arena, state->writes, inst);
}

static bool disturbs_local(const ir_inst *write, const ir_inst *load) {
  if (write->op != IR_LOCAL_STORE || write->integer != load->integer) return false;
  const ir_inst *a = write->args.at[0], *b = load->args.at[0];
  return a == b || a->op != IR_CONST || b->op != IR_CONST;
}

bool ir_same_place(const ir_inst *a, const ir_inst *b) {
  return a->access == b->access &&
         memcmp(a->args.at, b->args.at, sizeof(ir_inst *) * (size_t)ir_index_count(a)) == 0;
}

bool ir_may_touch(const ir_kernel *kernel, const ir_inst *inst, const ir_access *access) {
  /* An atomic operation may be how one iteration tells another that it has written. */
  if (!inst->access || inst->op == IR_ATOMIC) return true;
  const ir_access *other = inst->access;
  if (other->array == access->array) return ir_fields_overlap(other, access);
  return !kernel->arrays.at[other->array].exclusive && !kernel->arrays.at[access->array].exclusive;
}

bool ir_undisturbed(const ir_available *known, const ir_inst *inst, int moment) {
  if (inst->op == IR_LOAD) {
    const ir_array *array = &known->kernel->arrays.at[inst->access->array];
    if (array->exclusive && !array->written) return true;
  } else if (inst->op != IR_LOCAL_LOAD) {
    return true;
  }
  if (known->writes.count - moment > MOST_WRITES) return false;
  for (int k = moment; k < known->writes.count; k++) {
    const ir_inst *write = known->writes.at[k];
    if (inst->op == IR_LOAD ? write->op != IR_LOCAL_STORE && ir_may_touch(known->kernel, write, inst->access)
                            : disturbs_local(write, inst))
      return false;
  }
  return true;
}
