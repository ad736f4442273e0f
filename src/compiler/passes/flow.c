/* Studies a kernel's control and data flow in one walk, without changing it. */
#include "compiler/passes/flow.h"

#include "compiler/passes.h"

enum { PAGE_RECORDS = 64 };

void *ir_record(ir_table *table, const ir_inst *inst) {
  int page = inst->id / PAGE_RECORDS;
  while (table->pages.count <= page) XPU_PUSH(table->arena, table->pages, NULL);
  if (!table->pages.at[page])
    table->pages.at[page] = xpu_arena_alloc(table->arena, PAGE_RECORDS * table->record_size);
  return table->pages.at[page] + (size_t)(inst->id % PAGE_RECORDS) * table->record_size;
}

ir_function *ir_function_at(const ir_kernel *kernel, int position) {
  if (position < kernel->helpers.count) return kernel->helpers.at[position];
  position -= kernel->helpers.count;
  for (int k = -1; k < kernel->team_loops.count; k++) {
    const ir_loop *loop = k < 0 ? &kernel->loop : kernel->team_loops.at[k];
    ir_function *entries[] = {loop->body, loop->combine, loop->finish, loop->store};
    for (int j = 0; j < XPU_COUNT(entries); j++)
      if (entries[j] && position-- == 0) return entries[j];
  }
  return NULL;
}

const ir_loop *ir_loop_of(const ir_kernel *kernel, const ir_function *function) {
  for (int k = -1; k < kernel->team_loops.count; k++) {
    const ir_loop *loop = k < 0 ? &kernel->loop : kernel->team_loops.at[k];
    if (function == loop->body || function == loop->combine || function == loop->finish ||
        function == loop->store)
      return loop;
  }
  return NULL;
}

static void list_team_loop(void *context, ir_inst *inst) {
  ir_kernel *kernel = context;
  if (inst->op == IR_TEAM_LOOP) XPU_PUSH(kernel->arena, kernel->team_loops, inst->loop);
}

void ir_list_team_loops(ir_kernel *kernel) {
  kernel->team_loops.count = 0;
  ir_walk(kernel->loop.body->body, list_team_loop, kernel);
}

void ir_walk(ir_region region, void (*visit)(void *context, ir_inst *inst), void *context) {
  XPU_EACH_INST (inst, region) {
    visit(context, inst);
    if (inst->body.first) ir_walk(inst->body, visit, context);
  }
}

int ir_index_count(const ir_inst *inst) {
  if (!ir_is(inst, IR_EFFECT)) return inst->args.count;
  return inst->args.count - (inst->op == IR_ATOMIC && inst->integer == IR_UPDATE_CAS ? 2 : 1);
}

static int64_t end_of(const ir_access *access) {
  int64_t end = access->offset + (int64_t)xpu_scalars[access->kind].size;
  for (int k = 0; k < access->fixed_count; k++)
    end += (access->fixed[k].extent - 1) * access->fixed[k].stride;
  return end;
}

bool ir_fields_overlap(const ir_access *a, const ir_access *b) {
  return a->offset < end_of(b) && b->offset < end_of(a);
}

const ir_scope *ir_scope_new(xpu_arena *arena, const ir_scope *parent) {
  ir_scope *scope = XPU_NEW(arena, ir_scope, 1);
  *scope = (ir_scope){parent, parent, ir_depth(parent) + 1};
  /* Two skips of one length make a longer one, as in a skew-binary number. */
  const ir_scope *skip = parent ? parent->skip : NULL;
  if (skip && parent->depth - skip->depth == skip->depth - ir_depth(skip->skip)) scope->skip = skip->skip;
  return scope;
}

static const ir_scope *ancestor(const ir_scope *scope, int depth) {
  while (scope && scope->depth > depth) scope = ir_depth(scope->skip) >= depth ? scope->skip : scope->parent;
  return scope;
}

bool ir_dominates(const ir_scope *outer, const ir_scope *inner) {
  return !outer || ancestor(inner, outer->depth) == outer;
}

const ir_scope *ir_common_scope(const ir_scope *a, const ir_scope *b) {
  a = ancestor(a, ir_depth(b));
  b = ancestor(b, ir_depth(a));
  while (a && b && a != b) {
    bool far = a->skip != b->skip;
    a = far ? a->skip : a->parent;
    b = far ? b->skip : b->parent;
  }
  return a;
}

/* Where a BLOCK's phis are set: below what dominates all its jumps. */
static const ir_scope *join(ir_flow *flow, ir_list jumps, const ir_scope *start) {
  const ir_scope *common = jumps.count ? ir_place_of(flow, jumps.at[0])->scope : start;
  for (int k = 1; k < jumps.count; k++)
    common = ir_common_scope(common, ir_place_of(flow, jumps.at[k])->scope);
  return ir_scope_new(flow->arena, common);
}

static void study_region(ir_flow *flow, const ir_function *function, ir_region region,
                         const ir_scope *scope) {
  xpu_arena *arena = flow->arena;
  XPU_EACH_INST (inst, region) {
    ir_place *place = ir_place_of(flow, inst);
    place->scope = scope;
    ir_list *list = NULL;
    switch (inst->op) {
    case IR_IF:
      place->inside = ir_scope_new(arena, scope);
      study_region(flow, function, inst->body, place->inside);
      scope = place->after = ir_scope_new(arena, scope);
      break;
    case IR_BLOCK:
      study_region(flow, function, inst->body, scope);
      scope = join(flow, place->entries, scope);
      break;
    case IR_LOOP:
      XPU_PUSH(arena, place->entries, inst);
      scope = ir_scope_new(arena, scope);
      study_region(flow, function, inst->body, scope);
      break;
    case IR_JUMP: list = &ir_place_of(flow, inst->target)->entries; break;
    case IR_CALL: list = &ir_links_of(flow, inst->callee)->calls; break;
    case IR_RETURN: list = &ir_links_of(flow, function)->returns; break;
    case IR_LOCAL_STORE: list = &flow->stores[inst->integer]; break;
    default: break;
    }
    if (list) XPU_PUSH(arena, *list, inst);
    for (int k = 0; k < inst->phis.count; k++) ir_place_of(flow, inst->phis.at[k])->scope = scope;
  }
}

ir_flow ir_study(const ir_kernel *kernel, xpu_arena *arena) {
  ir_flow flow = {arena, IR_TABLE(arena, ir_place), IR_TABLE(arena, ir_links),
                  XPU_NEW(arena, ir_list, kernel->locals.count)};
  IR_EACH_FUNCTION (function, kernel) {
    const ir_scope *root = ir_scope_new(arena, NULL);
    for (int k = 0; k < function->arguments.count; k++)
      *ir_place_of(&flow, function->arguments.at[k]) = (ir_place){.scope = root, .function = function};
    study_region(&flow, function, function->body, root);
  }
  return flow;
}

ir_sources ir_sources_of(ir_flow *flow, const ir_inst *inst) {
  ir_sources sources = {.position = inst->op == IR_LOCAL_LOAD ? 1 : (int)inst->integer};
  if (inst->op == IR_PHI) sources.senders = ir_place_of(flow, inst->target)->entries;
  if (inst->op == IR_ARGUMENT) sources.senders = ir_links_of(flow, ir_place_of(flow, inst)->function)->calls;
  if (inst->op == IR_LOCAL_LOAD) sources.senders = flow->stores[inst->integer];
  if (inst->op == IR_RESULT && inst->args.at[0]->op == IR_CALL)
    sources.senders = ir_links_of(flow, inst->args.at[0]->callee)->returns;
  return sources;
}
