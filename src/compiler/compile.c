/* The front end from start to finish: evaluates the kernel until nothing more is learned, then runs the
 * passes that do not depend on a launch. */
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/operators.h"
#include "compiler/front/parallel.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/sheets.h"
#include "compiler/front/static.h"
#include "compiler/passes.h"

static const char *parameter_name(const bc_function *function, int k) {
  return function && k < function->parameters
             ? bc_local_name(function, k, function->code[0].op == OP_VARARGPREP)
             : NULL;
}

static values kernel_arguments(evaluator *e, const bc_function *function, pe_parallel *p) {
  values arguments = {0};
  if (e->now.kernel->teams) XPU_PUSH(e->arena, arguments, (value){.kind = V_TEAM});
  for (int k = 0; k < p->loop->rank; k++) {
    ir_inst *index = ir_floating(e->now.kernel, IR_INDEX, IR_INT, k, 0), *members[3];
    index->name = parameter_name(function, arguments.count);
    XPU_PUSH(e->arena, arguments, pe_scalar(index));
    XPU_PUSH(e->arena, p->indices, pe_scalar(index));
    for (int j = 0; j < 3; j++)
      members[j] = pe_read_block(e, pe_int(e, (3 * k + j) * (int64_t)sizeof(xpu_int)), XPU_I64);
    p->axes[k] = (pe_axis){members[0], members[1], members[2]};
  }
  for (int k = 0; k < e->request->argument_count; k++) {
    const char *name = parameter_name(function, arguments.count);
    value argument = pe_root(e, XPU_ROOT_ARGUMENTS + k, name ? name : PE_FORMAT(e, "argument %d", k + 1));
    XPU_PUSH(e->arena, arguments, argument);
  }
  return arguments;
}

static void make_loop(evaluator *e, value callee, const bc_function *function) {
  ir_kernel *kernel = e->now.kernel;
  xpu_pattern pattern = kernel->teams ? XPU_PATTERN_TEAMS : e->request->pattern;
  pe_parallel p = {.loop = &kernel->loop, .iteration = ir_floating(kernel, IR_ITERATION, IR_INT, 0, 0)};
  bool drops_results = pattern == XPU_PATTERN_FOR || pattern == XPU_PATTERN_TEAMS;
  p.loop->body = pe_begin_function(e, "body", NULL);
  p.heap = pe_fork(e, &e->now.heap);
  int64_t key = kernel->random_key = e->capture->random_key;
  if (key) {
    ir_inst *first = pe_read_block(e, pe_int(e, key + (int64_t)sizeof(xpu_slot)), XPU_I64);
    pe_start_stream(e, pe_read_block(e, pe_int(e, key), XPU_I64), pe_op(e, IR_ADD, first, p.iteration));
  }
  values results = pe_call(e, callee, kernel_arguments(e, function, &p), drops_results ? 0 : PE_ALL);
  if (drops_results || (pattern == XPU_PATTERN_ANY && results.count == 0)) {
    pe_end_function(e, p.loop->body, (ir_list){0});
    return;
  }
  p.op = pe_root(e, XPU_ROOT_OP, "op");
  p.init = pe_root(e, XPU_ROOT_INIT, "init");
  p.out = pattern == XPU_PATTERN_SCAN ? pe_root(e, XPU_ROOT_OUT, "out") : pe_nil;
  pe_end_reduction(e, &p, results);
  pe_outlet out = {.into = pe_root(e, XPU_ROOT_INTO, "into")};
  out.kind = out.into.kind == V_NIL ? PE_TO_HOST : PE_TO_ARRAY;
  p.loop->finish = pe_make_delivery(e, &p, "finish", &out);
}

/* xpu.inspect is not told what kind of launch it stands for, so it goes by `threads` or by a parameter named
 * `team`. */
static bool is_for_teams(const xpu_request *request, const bc_function *function) {
  if (request->pattern != XPU_PATTERN_ANY) return request->pattern == XPU_PATTERN_TEAMS;
  const char *first = parameter_name(function, 0);
  return request->team_threads || (first && strcmp(first, "team") == 0);
}

static void attempt(evaluator *e) {
  const xpu_request *request = e->request;
  xpu_arena_free(e->arena);
  for (int k = 0; k < e->loops.count; k++) e->loops.at[k]->inst = NULL;
  for (int k = 0; k < e->arrays.count; k++) e->arrays.at[k].is_chosen = false;
  ir_kernel *kernel = XPU_NEW(e->arena, ir_kernel, 1);
  *kernel = (ir_kernel){.arena = e->arena,
                        .named = request->name,
                        .options = request->options,
                        .team_threads = request->team_threads,
                        .loop = {.rank = request->rank,
                                 .independent = request->options.independent,
                                 .exclusive = request->exclusive}};
  for (int k = 0; k < request->rank; k++) kernel->loop.unit_step[k] = request->unit_steps >> k & 1;
  memset(&e->now, 0, sizeof e->now);
  e->now.kernel = e->now.b.kernel = e->compiled->kernel = kernel;
  e->now.unrolled = 1;
  e->compiled->results = (xpu_shape){0};
  e->learned = false;
  memset(&e->placings, 0, sizeof e->placings);

  value callee = pe_root(e, XPU_ROOT_KERNEL, "the kernel");
  bc_function *function = pe_host(callee, XPU_IS_FUNCTION) ? pe_host_function(e, callee) : NULL;
  ir_site site = function ? (ir_site){.file = pe_history_of(e, function)->file, .line = function->line}
                          : (ir_site){.file = "kernel"};
  e->now.b.site = XPU_COPY(e->arena, &site, 1);
  e->compiled->from_library = function && function->history->library;
  const char *folder_end = e->compiled->from_library ? strrchr(site.file, '/') : NULL;
  kernel->name = request->name ? PE_FORMAT(e, "%s", request->name)
                 : folder_end  ? PE_FORMAT(e, "xpu%s:%d", folder_end, site.line)
                               : PE_FORMAT(e, "%s:%d", site.file, site.line);
  kernel->teams = is_for_teams(request, function);
  make_loop(e, callee, function);
  pe_check_chosen_arrays(e);
}

static bool has_lists(const xpu_questions *questions) {
  for (int k = 0; k < questions->count; k++) {
    const xpu_question *q = questions->at[k];
    if (q->asking >= XPU_ASK_ELEMENTS) return true;
    for (int j = 0; j < q->cases.count; j++)
      if (has_lists(&q->cases.at[j]->questions)) return true;
  }
  return false;
}

xpu_compiled *xpu_compile(xpu_arena *arena, xpu_arena *draft, xpu_host *host, const xpu_request *request) {
  evaluator *const e = XPU_NEW(arena, evaluator, 1);
  e->arena = draft;
  e->lasting = arena;
  e->host = host;
  e->request = request;
  e->compiled = XPU_NEW(arena, xpu_compiled, 1);
  e->capture = &e->compiled->capture;
  pe_start_capture(e);
  setjmp(e->again);
  do attempt(e);
  while (e->learned);

  ir_kernel *kernel = e->now.kernel;
  pe_lay_out_shared(e);
  ir_list_team_loops(kernel);
  pe_check_used_integers(e);
  pe_lay_out_sheets(e);
  kernel->block_size = e->capture->size;
  kernel->has_lists = e->capture->graphs.count || has_lists(&e->capture->roots);
  for (int k = 0; k < e->arrays.count; k++) {
    XPU_PUSH(arena, kernel->arrays, e->arrays.at[k]);
    kernel->has_lists |= e->arrays.at[k].is_chosen;
  }
  e->compiled->notes = e->notes.data ? e->notes.data : "";

  ir_trace(kernel, "the front end");
  ir_simplify(kernel, false);
  ir_lower_precision(kernel);
  ir_trap_nan(kernel);
  ir_trace(kernel, "simplifying");
  return e->compiled;
}
