/* Finds a function's basic blocks, dominators, loops and live registers, and from them where labelled
 * blocks must go. Nothing here assumes the patterns of Lua's source: its compiler threads jumps. */
#include "compiler/front/bytecode.h"

static bool is_test(bc_op op) { return op >= OP_EQ && op <= OP_TESTSET; }

static int jump_target(const bc_function *f, int pc) { return pc + 1 + f->code[pc].ax - 0xffffff; }

/* Where an instruction falls through and where it branches, or -1. A test takes the JMP after it along. */
static void successors(const bc_function *f, int pc, int *next, int *jump) {
  const bc_instruction *i = &f->code[pc];
  *next = pc + 1;
  *jump = -1;
  if (is_test(i->op)) {
    *next = pc + 2;
    *jump = jump_target(f, pc + 1);
  }
  if (i->op >= OP_TAILCALL && i->op <= OP_RETURN1) *next = -1;
  if (i->op == OP_JMP) *next = jump_target(f, pc);
  if (i->op == OP_LFALSESKIP) *next = pc + 2;
  if (i->op == OP_TFORPREP) *next = pc + 1 + i->bx;
  if (i->op == OP_FORPREP) *jump = pc + 2 + i->bx;
  if (i->op == OP_FORLOOP || i->op == OP_TFORLOOP) *jump = pc + 1 - i->bx;
}

static bc_node *node_at(xpu_arena *arena, bc_node **nodes, int pc) {
  if (pc < 0) return NULL;
  if (!nodes[pc]) nodes[pc] = XPU_COPY(arena, (&(bc_node){.first = pc, .last = pc, .order = -1}), 1);
  return nodes[pc];
}

/* Returns the entry. */
static bc_node *make_nodes(xpu_arena *arena, const bc_function *f) {
  bc_node **starts = XPU_NEW(arena, bc_node *, f->code_size),
          **heads = XPU_NEW(arena, bc_node *, f->code_size);
  bc_node *entry = node_at(arena, starts, 0);
  int next, jump;
  for (int pc = 0; pc < f->code_size; pc++) {
    successors(f, pc, &next, &jump);
    if (next == pc + 1 && jump < 0) continue;
    node_at(arena, starts, next);
    node_at(arena, starts, jump);
  }
  for (int pc = 0; pc < f->code_size; pc++) {
    bc_node *node = starts[pc];
    if (!node) continue;
    for (;; node->last++) {
      successors(f, node->last, &next, &jump);
      if (next != node->last + 1 || jump >= 0 || starts[next]) break;
    }
    node->next = node_at(arena, starts, next);
    node->jump = node_at(arena, starts, jump);
    if (f->code[node->last].op == OP_FORLOOP) node->jump = node_at(arena, heads, jump - 1);
    if (f->code[node->last].op == OP_FORPREP) {
      bc_node *head = node_at(arena, heads, node->last);
      head->heads_for = true;
      head->next = node->next;
      node->next = head;
    }
  }
  return entry;
}

static void order_nodes(xpu_arena *arena, bc_function *f, bc_node *entry) {
  bc_nodes path = {0}, finished = {0};
  entry->order = 0;
  XPU_PUSH(arena, path, entry);
  while (path.count) {
    bc_node *node = path.at[path.count - 1];
    bc_node *unseen = node->jump && node->jump->order < 0 ? node->jump : node->next;
    if (unseen && unseen->order < 0) {
      unseen->order = 0;
      XPU_PUSH(arena, path, unseen);
    } else {
      XPU_PUSH(arena, finished, path.at[--path.count]);
    }
  }
  while (finished.count) {
    bc_node *node = finished.at[--finished.count];
    node->order = f->nodes.count;
    XPU_PUSH(arena, f->nodes, node);
    if (node->next) XPU_PUSH(arena, node->next->from, node);
    if (node->jump) XPU_PUSH(arena, node->jump->from, node);
  }
}

static bc_node *common_dominator(bc_node *a, bc_node *b) {
  while (a != b) {
    if (a->order > b->order)
      a = a->dominator;
    else
      b = b->dominator;
  }
  return a;
}

/* Back edges do not change dominators in a reducible graph, so one pass does. */
static void find_dominators(const bc_nodes *nodes) {
  for (int k = 1; k < nodes->count; k++) {
    bc_node *node = nodes->at[k];
    node->dominator = node->from.at[0];
    for (int j = 1; j < node->from.count && node->from.at[j]->order < k; j++)
      node->dominator = common_dominator(node->dominator, node->from.at[j]);
  }
  for (int k = nodes->count - 1; k > 0; k--) nodes->at[k]->dominator->dominated += ++nodes->at[k]->dominated;
}

/* Inner loops have been found already. Returns a node that enters this one past its header, or NULL. */
static bc_node *find_loop(xpu_arena *arena, bc_node *header) {
  bc_nodes work = {0};
  for (int k = 0; k < header->from.count; k++) {
    bc_node *latch = header->from.at[k];
    if (latch->order < header->order) continue;
    if (common_dominator(header, latch) != header) return latch;
    header->loop = header;
    XPU_PUSH(arena, work, latch);
  }
  while (work.count) {
    bc_node *node = work.at[--work.count];
    if (node->loop) {
      for (node = node->loop; node->outer;) node = node->outer;
      if (node == header) continue;
      node->outer = header;
    } else {
      node->loop = header;
    }
    for (int k = 0; k < node->from.count; k++) XPU_PUSH(arena, work, node->from.at[k]);
  }
  return NULL;
}

static bool is_inside(const bc_node *node, const bc_node *header) {
  const bc_node *loop = node->loop;
  while (loop && loop != header) loop = loop->outer;
  return loop;
}

/* What follows a loop is placed after it even if one edge leads there, since lanes leave at different times.
 */
static void place_node(xpu_arena *arena, bc_node *node) {
  bc_node *left = NULL;
  for (bc_node *loop = node->dominator->loop; loop && !is_inside(node, loop); loop = loop->outer) left = loop;
  bool merges = node->from.count > 1 && node->from.at[1]->order < node->order;
  node->labelled = left || merges;
  if (left)
    XPU_PUSH(arena, left->exits, node);
  else if (merges)
    XPU_PUSH(arena, node->dominator->merges, node);
}

typedef struct effects {
  bc_registers reads, writes;
} effects;

static void add(bc_registers *set, int first, int count) {
  for (int r = first; r < first + count && r < 256; r++) set->bits[r / 64] |= (uint64_t)1 << (r % 64);
}

static effects effects_of(const bc_function *f, int pc) {
  const bc_instruction *i = &f->code[pc];
  effects x = {0};
  int a = i->a, reads = 0, writes = 0;
  /* With B = 0, the operands run up to the open results that the instruction before left. */
  int open = pc > 0 ? i[-1].a - a : 0;
  switch (i->op) {
  case OP_LOADI:
  case OP_LOADF:
  case OP_LOADK:
  case OP_LOADKX:
  case OP_LOADFALSE:
  case OP_LFALSESKIP:
  case OP_LOADTRUE:
  case OP_GETUPVAL:
  case OP_GETTABUP:
  case OP_NEWTABLE: writes = 1; break;
  case OP_LOADNIL: writes = i->b + 1; break;
  case OP_GETTABLE: add(&x.reads, i->c, 1); /* fall through */
  case OP_MOVE:
  case OP_GETI:
  case OP_GETFIELD:
  case OP_UNM:
  case OP_BNOT:
  case OP_NOT:
  case OP_LEN: writes = 1; /* fall through */
  case OP_TESTSET: add(&x.reads, i->b, 1); break;
  case OP_SELF:
    add(&x.reads, i->b, 1);
    add(&x.reads, i->c, !i->k);
    writes = 2;
    break;
  case OP_SETTABLE: add(&x.reads, i->b, 1); /* fall through */
  case OP_SETI:
  case OP_SETFIELD: reads = 1; /* fall through */
  case OP_SETTABUP: add(&x.reads, i->c, !i->k); break;
  case OP_MMBIN: add(&x.reads, i->b, 1); /* fall through */
  case OP_MMBINI:
  case OP_MMBINK:
    add(&x.writes, i[-1].a, 1);
    reads = 1;
    break;
  case OP_EQ:
  case OP_LT:
  case OP_LE: add(&x.reads, i->b, 1); /* fall through */
  case OP_SETUPVAL:
  case OP_TBC:
  case OP_EQK:
  case OP_EQI:
  case OP_LTI:
  case OP_LEI:
  case OP_GTI:
  case OP_GEI:
  case OP_TEST:
  case OP_RETURN1: reads = 1; break;
  case OP_CONCAT:
    reads = i->b;
    writes = 1;
    break;
  case OP_CALL: writes = i->c - 1; /* fall through */
  case OP_TAILCALL: reads = i->b ? i->b : open; break;
  case OP_RETURN: reads = i->b ? i->b - 1 : open; break;
  case OP_SETLIST: reads = i->b ? i->b + 1 : open; break;
  case OP_VARARG: writes = i->c - 1; break;
  case OP_FORLOOP:
    reads = 3;
    writes = 1;
    break;
  case OP_FORPREP: reads = writes = 3; break;
  case OP_TFORPREP: reads = 4; break;
  case OP_TFORCALL:
    add(&x.writes, a + 4, i->c);
    reads = 3;
    break;
  case OP_TFORLOOP:
    add(&x.reads, a + 4, 1);
    add(&x.writes, a + 2, 1);
    break;
  case OP_CLOSURE:
    for (int k = 0; k < f->children[i->bx]->upvalue_count; k++) {
      const bc_upvalue *upvalue = &f->children[i->bx]->upvalues[k];
      add(&x.reads, upvalue->index, upvalue->in_register && upvalue->index != a);
    }
    writes = 1;
    break;
  default: break; /* arithmetic counts at the MMBIN after it, which holds the true operator and operands */
  }
  add(&x.reads, a, reads);
  add(&x.writes, a, writes);
  return x;
}

static effects effects_of_node(const bc_function *f, const bc_node *node) {
  effects all = {0};
  if (node->heads_for) {
    add(&all.reads, f->code[node->first].a, 3);
    add(&all.writes, f->code[node->first].a + 3, 1);
    return all;
  }
  for (int pc = node->first; pc <= node->last; pc++) {
    effects x = effects_of(f, pc);
    for (int w = 0; w < 4; w++) {
      all.reads.bits[w] |= x.reads.bits[w] & ~all.writes.bits[w];
      all.writes.bits[w] |= x.writes.bits[w];
    }
  }
  return all;
}

static bool update_live(const bc_function *f, bc_node *node, const effects *x) {
  bc_registers set_on_jump = {0}, before = node->live;
  add(&set_on_jump, f->code[node->last].a, f->code[node->last].op == OP_TESTSET);
  for (int w = 0; w < 4; w++) {
    uint64_t after = (node->next ? node->next->live.bits[w] : 0) |
                     (node->jump ? node->jump->live.bits[w] & ~set_on_jump.bits[w] : 0);
    node->live.bits[w] = x->reads.bits[w] | (after & ~x->writes.bits[w]);
  }
  return memcmp(&before, &node->live, sizeof before) != 0;
}

static void find_live_registers(xpu_arena *arena, const bc_function *f) {
  effects *all = XPU_NEW(arena, effects, f->nodes.count);
  for (int k = 0; k < f->nodes.count; k++) {
    all[k] = effects_of_node(f, f->nodes.at[k]);
    for (bc_node *loop = f->nodes.at[k]->loop; loop; loop = loop->outer)
      for (int w = 0; w < 4; w++) loop->assigned.bits[w] |= all[k].writes.bits[w];
  }
  for (bool changed = true; changed;) {
    changed = false;
    for (int k = f->nodes.count - 1; k >= 0; k--) changed |= update_live(f, f->nodes.at[k], &all[k]);
  }
}

int bc_find_flow(xpu_arena *arena, bc_function *function) {
  order_nodes(arena, function, make_nodes(arena, function));
  const bc_nodes *nodes = &function->nodes;
  find_dominators(nodes);
  for (int k = nodes->count - 1; k >= 0; k--) {
    const bc_node *intruder = find_loop(arena, nodes->at[k]);
    if (intruder) return intruder->last;
  }
  for (int k = nodes->count - 1; k > 0; k--) place_node(arena, nodes->at[k]);
  find_live_registers(arena, function);
  return -1;
}
