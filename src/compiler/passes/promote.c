/* Keeps an array element in a variable for the length of a loop that reads it at a fixed place: it is loaded
 * before the loop and, if it was changed, stored on the way out. A fault stores nothing, since what a failed
 * launch wrote is unspecified. What a loop adds to a fixed place of a privatised array is likewise summed
 * first.
 *
 * Only exclusive and privatised arrays take part, so this happens after the proof, which never sees the early
 * loads. */
#include "compiler/passes/available.h"
#include "compiler/passes/steps.h"

/* Accesses are compared in pairs, so a loop with more is left as it is. */
enum { MOST_ACCESSES = 256 };

/* A block that runs only under a condition, and its two jumps. */
typedef struct guard {
  ir_builder inside;
  ir_inst *skip, *end;
} guard;

typedef struct promoter {
  ir_kernel *kernel;
  ir_flow flow;
  ir_table replacements;
  ir_table carriers;  /* for a construct, the last `element` that it has phis for; for a sum, that which it
                         joined */
  ir_table followers; /* for a construct, the last sum that may come before a jump to it */
  ir_list accesses;   /* all that touches arrays in the current loop */
  const ir_inst *element; /* a LOAD of the element being promoted, or an ACCUMULATE */
  const ir_inst *store;   /* what writes it in the loop, or NULL */
  guard early;            /* of the latest early load, until it is ended */
  bool changed;
} promoter;

typedef struct variable {
  ir_inst *value, *dirty;
} variable;

static void collect(void *context, ir_inst *inst) {
  promoter *p = context;
  if (inst->access || ir_calls(inst)) XPU_PUSH(p->flow.arena, p->accesses, inst);
}

static ir_inst *value_of(const ir_inst *write) { return write->args.at[ir_index_count(write)]; }

/* Whether a narrow integer overflows depends on the order of its updates. */
static bool is_sum(const ir_inst *inst) {
  return inst->op == IR_ACCUMULATE && inst->integer == IR_UPDATE_ADD && !xpu_is_narrow(inst->access->kind);
}

static bool is_element(const promoter *p, const ir_inst *inst) {
  const bool sums = p->element->op == IR_ACCUMULATE;
  if (sums ? !is_sum(inst) : inst->op != IR_LOAD && inst->op != IR_STORE) return false;
  return ir_same_place(inst, p->element) && (!sums || value_of(inst)->type == value_of(p->element)->type);
}

static bool is_fixed_in(promoter *p, const ir_inst *loop, const ir_inst *access) {
  for (int k = 0; k < ir_index_count(access); k++)
    if (ir_depth(ir_place_of(&p->flow, access->args.at[k])->scope) >
        ir_place_of(&p->flow, loop)->scope->depth)
      return false;
  return true;
}

static bool can_promote(promoter *p, const ir_inst *loop, ir_inst *load) {
  if (load->op != IR_LOAD || ir_resolve(&p->replacements, load) != load) return false;
  const ir_array *array = &p->kernel->arrays.at[load->access->array];
  if (!array->exclusive || !is_fixed_in(p, loop, load)) return false;
  p->element = load;
  p->store = NULL;
  bool read_elsewhere = false;
  for (int k = 0; k < p->accesses.count && array->written; k++) {
    const ir_inst *other = p->accesses.at[k];
    if (is_element(p, other)) {
      if (other->op == IR_STORE) p->store = other;
    } else if (ir_may_touch(p->kernel, other, load->access)) {
      if (ir_is(other, IR_EFFECT)) return false;
      read_elsewhere = true;
    }
  }
  return !p->store || !(read_elsewhere || ir_may_truncate(p->kernel, load->access->kind));
}

static ir_inst *copy_access(ir_builder *b, const ir_inst *access) {
  ir_inst *copy = ir_emit(b, access->op, access->type, access->args.count, access->args.at);
  copy->access = access->access, copy->integer = access->integer;
  return copy;
}

static ir_inst *new_jump(const ir_builder *b, ir_inst *block) {
  ir_inst *jump = ir_new(b->kernel, IR_JUMP, IR_VOID, 0, NULL);
  jump->site = b->site;
  jump->target = block;
  return jump;
}

/* Starts a block that is left at once unless `condition` holds. */
static guard only_if(ir_builder *b, ir_inst *condition) {
  ir_inst *otherwise = ir_unary(b, IR_NOT, condition), *block = ir_emit(b, IR_BLOCK, IR_VOID, 0, NULL);
  guard made = {{b->kernel, &block->body, b->site}, new_jump(b, block), new_jump(b, block)};
  ir_append(&ir_emit(&made.inside, IR_IF, IR_VOID, 1, &otherwise)->body, made.skip);
  return made;
}

static void end_guard(guard *g) {
  if (g->end) ir_append(g->inside.region, g->end);
  g->end = NULL;
}

static ir_inst *is_in_bounds(ir_builder *b, const ir_inst *load) {
  ir_kernel *kernel = b->kernel;
  const ir_array *array = &kernel->arrays.at[load->access->array];
  ir_inst *inside = ir_bool(kernel, true);
  for (int k = 0; k < load->args.count; k++) {
    int64_t dim = array->offset + (int64_t)(sizeof(void *) + (size_t)k * sizeof(xpu_dim));
    bool fixed = k >= array->rank;
    ir_inst *lower =
        fixed ? ir_int(kernel, 1)
              : ir_floating(kernel, IR_PARAM, IR_INT, dim + (int64_t)offsetof(xpu_dim, lower), XPU_I64);
    ir_inst *extent =
        fixed ? ir_int(kernel, load->access->fixed[k - array->rank].extent)
              : ir_floating(kernel, IR_PARAM, IR_INT, dim + (int64_t)offsetof(xpu_dim, extent), XPU_I64);
    ir_inst *position = ir_binary(b, IR_SUB, load->args.at[k], lower);
    inside = ir_binary(b, IR_AND, inside, ir_binary(b, IR_LE, ir_int(kernel, 0), position));
    inside = ir_binary(b, IR_AND, inside, ir_binary(b, IR_LT, position, extent));
  }
  return inside;
}

/* Whether two loads are of fields of one struct, so that both are in bounds or neither is. */
static bool are_siblings(const ir_inst *a, const ir_inst *b) {
  ir_inst moved = *b;
  moved.access = a->access;
  return a->access->array == b->access->array && !a->access->fixed_count && !b->access->fixed_count &&
         ir_same_place(a, &moved);
}

/* The loop may never come to its load, and then the indices may be anything. */
static ir_inst *load_early(promoter *p, ir_builder *b, const ir_inst *loop) {
  for (const ir_inst *inst = loop->body.first; inst && !ir_is(inst, IR_EFFECT); inst = inst->next)
    if (is_element(p, inst)) return copy_access(b, inst);
  guard *g = &p->early;
  if (!g->end || !are_siblings(g->inside.region->last, p->element)) {
    end_guard(g);
    *g = only_if(b, is_in_bounds(b, p->element));
  }
  ir_inst *value = copy_access(&g->inside, p->element);
  XPU_PUSH(p->kernel->arena, g->skip->args, ir_floating(p->kernel, IR_UNDEF, value->type, 0, 0));
  XPU_PUSH(p->kernel->arena, g->end->args, value);
  return ir_add_phi(p->kernel, g->end->target, value->type);
}

static void store_late(promoter *p, ir_region *out, variable v) {
  guard g = only_if(&(ir_builder){p->kernel, out, p->store->site}, v.dirty);
  copy_access(&g.inside, p->store)->args.at[ir_index_count(p->store)] = v.value;
  end_guard(&g);
}

static const ir_inst **carrier(promoter *p, const ir_inst *construct) {
  return ir_record(&p->carriers, construct);
}

static void send(promoter *p, ir_inst *entry, variable v) {
  XPU_PUSH(p->kernel->arena, entry->args, v.value);
  XPU_PUSH(p->kernel->arena, entry->args, v.dirty);
}

static ir_inst *value_after(promoter *p, ir_builder *b, const ir_inst *write, ir_inst *before) {
  ir_inst *value = value_of(write);
  if (write->op == IR_STORE) return write->access->kind == XPU_F32 ? ir_unary(b, IR_ROUND_F32, value) : value;
  *carrier(p, write) = p->element;
  return ir_binary(b, IR_ADD, before, value);
}

static void carry(promoter *p, ir_region *region, variable v);

/* Every construct gets phis for the variable. Those that turn out needless go in the next round. */
static variable carry_through(promoter *p, ir_inst *construct, variable v) {
  variable joined = v;
  if (p->store && construct->op != IR_IF) {
    *carrier(p, construct) = p->element;
    joined.value = ir_add_phi(p->kernel, construct, v.value->type);
    joined.dirty = ir_add_phi(p->kernel, construct, IR_BOOL);
    if (construct->op == IR_LOOP) send(p, construct, v);
  }
  carry(p, &construct->body, construct->op == IR_LOOP ? joined : v);
  return joined;
}

static void carry(promoter *p, ir_region *region, variable v) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (is_element(p, inst) && inst->op == IR_LOAD) {
      ir_replace(&p->replacements, inst, v.value);
    } else if (is_element(p, inst)) {
      v = (variable){value_after(p, &(ir_builder){p->kernel, &out, inst->site}, inst, v.value),
                     ir_bool(p->kernel, true)};
    } else {
      if (inst->body.first) v = carry_through(p, inst, v);
      if (p->store && inst->op == IR_JUMP && *carrier(p, inst->target) == p->element)
        send(p, inst, v);
      else if (p->store && (inst->op == IR_JUMP || inst->op == IR_RETURN))
        store_late(p, &out, v);
      ir_append(&out, inst);
    }
  }
  *region = out;
}

static const ir_inst **follower(promoter *p, const ir_inst *construct) {
  return ir_record(&p->followers, construct);
}

/* Marks the constructs that a jump may go to once `from` has run. `after` says whether it has at the start.
 */
static void follow(promoter *p, ir_region region, const ir_inst *from, bool after) {
  XPU_EACH_INST (inst, region) {
    after |= inst == from;
    if (inst->op == IR_JUMP && after) *follower(p, inst->target) = from;
    if (!inst->body.first) continue;
    *follower(p, inst) = NULL;
    follow(p, inst->body, from, after);
    if (inst->op == IR_LOOP && !after && *follower(p, inst) == from) follow(p, inst->body, from, true);
    if (inst->op == IR_BLOCK) after = *follower(p, inst) == from;
  }
}

/* A sum on the way out of the loop runs only once as it is. */
static bool can_gather(promoter *p, const ir_inst *loop, const ir_inst *inst) {
  if (!is_sum(inst) || !p->kernel->arrays.at[inst->access->array].privatised || *carrier(p, inst) ||
      !is_fixed_in(p, loop, inst))
    return false;
  *follower(p, loop) = NULL;
  follow(p, loop->body, inst, false);
  return *follower(p, loop) == inst;
}

static void promote_in(promoter *p, ir_inst *loop, ir_region *before) {
  p->accesses.count = 0;
  ir_walk(loop->body, collect, p);
  for (int k = 0; k < p->accesses.count && p->accesses.count <= MOST_ACCESSES; k++) {
    if (!can_promote(p, loop, p->accesses.at[k])) continue;
    ir_inst *first = load_early(p, &(ir_builder){p->kernel, before, p->element->site}, loop);
    carry_through(p, loop, (variable){first, ir_bool(p->kernel, false)});
    p->changed = true;
  }
  end_guard(&p->early);
  for (int k = 0; k < p->accesses.count && p->accesses.count <= MOST_ACCESSES; k++) {
    const ir_inst *sum = p->accesses.at[k];
    if (!can_gather(p, loop, sum)) continue;
    p->element = p->store = sum;
    const ir_type type = value_of(sum)->type;
    carry_through(p, loop,
                  (variable){type == IR_INT ? ir_int(p->kernel, 0) : ir_float(p->kernel, type, -0.0),
                             ir_bool(p->kernel, false)});
    p->changed = true;
  }
}

/* Outer loops go first, so that an element is held for as long as it can be. */
static void promote_region(promoter *p, ir_region *region) {
  ir_region out = {0};
  IR_EACH_TAKEN (inst, *region) {
    if (inst->op == IR_LOOP) promote_in(p, inst, &out);
    if (inst->body.first) promote_region(p, &inst->body);
    ir_append(&out, inst);
  }
  *region = out;
}

bool ir_promote(ir_kernel *kernel, xpu_arena *scratch) {
  bool any_eligible = false;
  for (int k = 0; k < kernel->arrays.count; k++)
    any_eligible |= kernel->arrays.at[k].exclusive || kernel->arrays.at[k].privatised;
  if (!any_eligible) return false;
  promoter p = {.kernel = kernel,
                .flow = ir_study(kernel, scratch),
                .replacements = IR_TABLE(scratch, ir_inst *),
                .carriers = IR_TABLE(scratch, ir_inst *),
                .followers = IR_TABLE(scratch, ir_inst *)};
  IR_EACH_FUNCTION (function, kernel) {
    promote_region(&p, &function->body);
    if (p.changed) ir_substitute_all(&p.replacements, &function->body);
  }
  return p.changed;
}
