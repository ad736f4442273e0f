/* Runs a function's flow graph as nested blocks and loops, following its dominator tree.
 *
 * A loop is evaluated until the state at its header stops changing; only the last pass is kept. It has one
 * back edge, since all its repeats meet in a block first. */
#include "compiler/front/builtins.h"
#include "compiler/front/columns.h"
#include "compiler/front/fill.h"
#include "compiler/front/growth.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/team.h"

enum {
  PLAIN_PASSES = 4,       /* before a loop's tables are separated */
  MAX_PASSES = 64,        /* before a loop's types count as never settling */
  MAX_SMALL_SIZE = 12000, /* of all copies that are not needed but only faster, since C compilers are slow on
                             long functions */
  MAX_OPEN_EXITS = 64
};

static void run_from(evaluator *e, const bc_node *node);

static values live_registers(evaluator *e, const bc_node *node) {
  values registers = pe_values(e, e->now.frame->registers.count, e->now.frame->registers.at);
  for (int r = 0; r < registers.count; r++)
    if (!bc_has(&node->live, r) && !pe_is_variable(registers.at[r])) registers.at[r] = pe_none;
  return registers;
}

/* Returns `to` if its code comes right here, or else jumps to it. */
static const bc_node *follow(evaluator *e, const bc_node *from, const bc_node *to) {
  if (to->order > from->order && !to->labelled) return to;
  pe_label **labels = to->order > from->order ? e->now.frame->labels : e->now.frame->repeats;
  pe_leave(e, labels[to->order], live_registers(e, to));
  return NULL;
}

static pe_loop *loop_at(evaluator *e, const bc_node *header) {
  uint64_t path = pe_mix(e->now.frame->path, (uint64_t)header->order);
  for (int k = 0; k < e->loops.count; k++)
    if (e->loops.at[k]->path == path) return e->loops.at[k];
  XPU_PUSH(e->lasting, e->loops, XPU_COPY(e->lasting, &(pe_loop){.path = path}, 1));
  return e->loops.at[e->loops.count - 1];
}

static const bc_node *take(evaluator *e, const bc_node *node, bool jumps) {
  pe_take(e, &e->now.frame->function->code[node->last], jumps);
  return follow(e, node, jumps ? node->jump : node->next);
}

static int nested_size(const bc_node *from, const bc_node *to) {
  return to->labelled || to->order <= from->order ? 0 : to->dominated;
}

static _Noreturn void refuse_unrolling(evaluator *e, const pe_loop *loop) {
  pe_unroll_changing_sizes(e);
  pe_refuse(e, "%s (a loop may take %d passes to build one)", loop->reason ? loop->reason : pe_growing_table,
            PE_MAX_UNROLL);
}

/* A loop that must be unrolled, and is not a `for`, ends only at an exit that is certain. */
static void settle_exit(evaluator *e, const bc_node *header, ir_inst *condition) {
  pe_active_loop *active = e->now.loop;
  if (pe_is_constant(condition) || header->heads_for || active->heeded != PE_UNROLL ||
      active->loop != loop_at(e, header))
    return;
  if (pe_is_launch_constant(condition)) pe_need_constant(e, condition, NULL);
  if (++active->open_exits > MAX_OPEN_EXITS)
    pe_refuse(e, "%s", active->loop->reason ? active->loop->reason : pe_growing_table);
}

/* The smaller side goes inside the IF, so that chains of `elseif` and early returns stay flat. */
static const bc_node *branch(evaluator *e, const bc_node *node, ir_inst *jumps) {
  pe_frame *frame = e->now.frame;
  if (node->loop && (node->next->loop != node->loop || node->jump->loop != node->loop))
    settle_exit(e, node->loop, jumps);
  if (pe_is_constant(jumps)) return take(e, node, jumps->integer);
  if (frame->function->code[node->last].op != OP_FORPREP && pe_is_launch_constant(jumps))
    e->now.last_switch = jumps;
  pe_settle_lists(e);
  bool inside = nested_size(node, node->jump) < nested_size(node, node->next);
  values registers = pe_values(e, frame->registers.count, frame->registers.at);
  pe_branch other = pe_if(e, inside ? jumps : pe_op1(e, IR_NOT, jumps));
  run_from(e, take(e, node, inside));
  pe_else(e, &other);
  frame->registers = registers;
  pe_locate(e, node->last);
  return take(e, node, !inside);
}

/* Every branch copies the heap, so long straight code must not pile up garbage in it. */
static void collect_if_due(evaluator *e, const bc_instruction *done) {
  pe_frame *frame = e->now.frame;
  bool results_open = (done->op == OP_CALL || done->op == OP_VARARG) && done->c == 0;
  if (e->now.dead || results_open || e->now.waiting.count ||
      e->now.heap.objects.count - frame->mark.objects < 2 * frame->survivors + 16)
    return;
  frame->registers = pe_collect(e, frame->registers, frame->mark);
  frame->survivors = e->now.heap.objects.count - frame->mark.objects;
}

static const bc_node *run_instructions(evaluator *e, const bc_node *node) {
  const bc_instruction *code = e->now.frame->function->code;
  if (node->heads_for) pe_for_enter(e, code[node->first].a);
  for (int pc = node->first; pc <= node->last && !node->heads_for && !e->now.dead; pc++) {
    pe_locate(e, pc);
    pe_count_step(e);
    if (pc < node->last || !node->jump) {
      pe_execute(e, &code[pc]);
      if (e->now.waiting.count && (pc == node->last || e->now.dead || !pe_only_moves(e, &code[pc + 1])))
        pe_finish_stores(e);
      collect_if_due(e, &code[pc]);
      continue;
    }
    ir_inst *jumps = pe_test(e, &code[pc]);
    if (!e->now.dead) return branch(e, node, jumps);
  }
  return e->now.dead ? NULL : follow(e, node, node->next);
}

/* Runs `inner` inside a block for each of `followers`, each of which comes after its block. Returns the node
 * to go on with, if any. */
static const bc_node *run_before(evaluator *e, const bc_node *node, bc_nodes followers,
                                 const bc_node *(*inner)(evaluator *, const bc_node *)) {
  if (followers.count == 0) return inner(e, node);
  pe_frame *frame = e->now.frame;
  const bc_node *follower = followers.at[0];
  pe_label *label = frame->labels[follower->order] = pe_open(e);
  label->mark = frame->mark;
  run_from(e, run_before(e, node, (bc_nodes){followers.at + 1, followers.count - 1, 0}, inner));
  frame->registers = pe_close(e, label);
  return e->now.dead ? NULL : follower;
}

/* One pass through a loop. Unless the path is dead afterwards, the loop repeats. */
static void run_pass(evaluator *e, const bc_node *header, bool unrolled) {
  pe_frame *frame = e->now.frame;
  pe_label *repeat = frame->repeats[header->order] = pe_open(e);
  repeat->mark = frame->mark;
  repeat->may_keep_garbage = unrolled;
  run_from(e, run_before(e, header, header->merges, run_instructions));
  frame->registers = pe_close(e, repeat);
  pe_locate(e, header->first);
}

typedef struct unrolling {
  int copies;   /* of the loop's body, as far as is known; 0 if it stays a loop */
  bool needed;  /* and not only faster */
  bool by_keys; /* it takes at most one pass for each, though the evaluator may not see it end */
} unrolling;

/* Where a nest is too large to write out, its tables go to memory anyway. Then only inner loops gain. */
static void roll_outermost(const evaluator *e) {
  pe_active_loop *outermost = NULL;
  for (pe_active_loop *at = e->now.loop->outer; at; at = at->outer)
    if (at->may_roll && !at->loop->picks_captured) outermost = at;
  if (!outermost) return;
  outermost->loop->too_long = true;
  longjmp(outermost->again, 1);
}

static unrolling plan_unrolling(evaluator *e, const bc_node *header, const pe_loop *loop) {
  const bc_instruction *first = &e->now.frame->function->code[header->first];
  bool by_keys = false;
  int keys = !header->heads_for && first->op == OP_TFORCALL
                 ? pe_fixed_passes(e, pe_register(e, first->a), pe_register(e, first->a + 1), loop->unrolling,
                                   &by_keys)
                 : -1;
  bool needed = by_keys || loop->unrolling == PE_UNROLL;
  double passes = header->heads_for && loop->unrolling ? pe_for_passes(e, first->a, loop)
                  : keys >= 0                          ? keys
                  : needed                             ? 2
                                                       : (double)INT64_MAX;
  if (needed && !(passes <= PE_MAX_UNROLL)) refuse_unrolling(e, loop);
  bool pays = !loop->too_long && passes <= PE_SMALL_UNROLL;
  if (pays && passes * e->now.unrolled > PE_SMALL_COPIES) {
    if (!needed) roll_outermost(e);
    pays = false;
  }
  return (unrolling){!needed && !pays ? 0 : passes < 1 ? 1 : (int)passes, needed, by_keys && keys >= 0};
}

static void unroll(evaluator *e, const bc_node *header, pe_loop *loop, unrolling how) {
  int around = e->now.unrolled, size = pe_size(e);
  e->now.unrolled = around > PE_SMALL_COPIES ? around : around * how.copies;
  for (int pass = 0; !e->now.dead; pass++) {
    if (how.by_keys && pass > how.copies) {
      pe_fault(e, "a table got new keys while a loop went through it");
      break;
    }
    if (pass > PE_MAX_UNROLL) refuse_unrolling(e, loop);
    run_pass(e, header, true);
    if (!how.needed && how.copies > 1 && pass == 0 &&
        (int64_t)(pe_size(e) - size) * how.copies > MAX_SMALL_SIZE) {
      loop->too_long = true;
      longjmp(e->now.loop->again, 1);
    }
  }
  e->now.unrolled = around;
}

/* Numbers that the loop assigns get their phis at once, which spares most loops a second pass. */
static pe_edge enter_loop(evaluator *e, const bc_node *header, ir_inst *inst) {
  pe_edge entry = {live_registers(e, header), pe_fork(e, &e->now.heap), e->now.b, 0};
  for (int r = 0; r < entry.values.count; r++) {
    value *v = &entry.values.at[r];
    if (!bc_has(&header->assigned, r) || (v->kind != V_NUMBER && v->kind != V_BOOLEAN)) continue;
    XPU_PUSH(e->arena, inst->args, v->inst);
    v->inst = ir_add_phi(e->now.kernel, inst, v->inst->type);
  }
  return entry;
}

static void discard_pass(evaluator *e, int serial, int size) {
  e->now.discarded += pe_size(e) - size;
  for (pe_label *label = e->now.label; label; label = label->parent)
    while (label->edges.count && label->edges.at[label->edges.count - 1].serial > serial)
      label->edges.count--;
}

static void iterate(evaluator *e, const bc_node *header, pe_loop *loop) {
  pe_frame *frame = e->now.frame;
  ir_inst *inst = loop->inst = ir_new(e->now.kernel, IR_LOOP, IR_VOID, 0, NULL);
  inst->site = e->now.b.site;
  inst->integer = header->heads_for && pe_for_ends(e, frame->function->code[header->first].a);
  pe_begin_filling(e);
  if (loop->separates) frame->registers = pe_separate(e, live_registers(e, header), frame->mark);
  ir_region *outer = e->now.b.region;
  int shared_count = e->now.shared_count;
  pe_edge edges[2] = {enter_loop(e, header, inst)};
  for (int pass = 0;; pass++) {
    if (pass == PLAIN_PASSES && !loop->separates && e->now.heap.objects.count > frame->mark.objects) {
      loop->separates = true;
      longjmp(e->now.loop->again, 1);
    }
    if (pass == MAX_PASSES)
      pe_need_unrolling(e, inst, "this loop builds or follows ever more tables; keep such data in an array");
    int serial = e->serial, size = pe_size(e);
    e->now.shared_count = shared_count;
    inst->body = (ir_region){0};
    e->now.b.region = &inst->body;
    e->now.heap = pe_fork(e, &edges[0].heap);
    frame->registers = pe_values(e, edges[0].values.count, edges[0].values.at);
    run_pass(e, header, false);
    if (e->now.dead) break;
    pe_check_filling(e);
    if (e->now.shared_count > shared_count) pe_refuse_kept_shared(e, frame->registers, shared_count);
    if (loop->separates) frame->registers = pe_separate(e, frame->registers, frame->mark);
    edges[1] = (pe_edge){frame->registers, e->now.heap, e->now.b, 0};
    if (pe_join_loop(e, inst, edges, frame->mark)) break;
    discard_pass(e, serial, size);
  }
  if (header->heads_for) pe_end_filling(e, edges[0].values.at[frame->function->code[header->first].a].inst);
  ir_append(outer, inst);
  pe_kill(e);
}

/* All that evaluating a loop changes. */
typedef struct checkpoint {
  struct pe_attempt now;
  values registers;
  ir_region region;
  int serial, size;
} checkpoint;

static void return_to(evaluator *e, checkpoint *start) {
  start->now.facts = e->now.facts;
  start->now.outlines = e->now.outlines;
  e->now = start->now;
  e->now.heap = pe_fork(e, &start->now.heap);
  e->now.frame->registers = pe_values(e, start->registers.count, start->registers.at);
  *e->now.b.region = start->region;
  if (start->region.last) start->region.last->next = NULL;
  discard_pass(e, start->serial, start->size);
}

static const bc_node *run_loop(evaluator *e, const bc_node *header) {
  pe_locate(e, header->first);
  pe_settle_lists(e);
  pe_active_loop *const active =
      XPU_COPY(e->arena, (&(pe_active_loop){.loop = loop_at(e, header), .outer = e->now.loop}), 1);
  e->now.loop = active;
  checkpoint *const start = XPU_NEW(e->arena, checkpoint, 1);
  *start = (checkpoint){e->now, e->now.frame->registers, *e->now.b.region, e->serial, pe_size(e)};
  active->entry = &start->now.heap, active->function = e->now.frame->function, active->header = header;
  setjmp(active->again);
  return_to(e, start);
  pe_locate(e, header->first);
  active->heeded = active->loop->unrolling;
  unrolling how = plan_unrolling(e, header, active->loop);
  active->may_roll = how.copies > 1 && !how.needed;
  active->copies = header->heads_for || how.by_keys || !how.needed ? how.copies : 0;
  pe_make_room(e);
  if (how.copies) {
    active->fills.count = 0;
    unroll(e, header, active->loop, how);
  } else {
    for (int pass = 0; pass < active->peeled && !e->now.dead; pass++) run_pass(e, header, true);
    if (!e->now.dead) iterate(e, header, active->loop);
  }
  e->now.loop = active->outer;
  return NULL;
}

static void run_from(evaluator *e, const bc_node *node) {
  while (node)
    node = node->loop == node ? run_before(e, node, node->exits, run_loop)
                              : run_before(e, node, node->merges, run_instructions);
}

void pe_run_frame(evaluator *e) { run_from(e, e->now.frame->function->nodes.at[0]); }
