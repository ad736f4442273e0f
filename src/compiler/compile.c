/* The front end from start to finish: evaluates the kernel until nothing more is learned, then runs the
 * passes that do not depend on a launch. */
#include "compiler/front/evaluator.h"
#include "compiler/passes.h"

static void start_stream(evaluator *e) {
  value stream = {.kind = V_OBJECT, .id = 0};
  pe_table_set(e, stream, pe_name(e, "key"),
               pe_scalar(pe_read_block(e, pe_int(e, e->capture->random_key), XPU_I64)));
  pe_table_set(e, stream, pe_name(e, "iteration"),
               pe_scalar(ir_floating(e->now.kernel, IR_ITERATION, IR_INT, 0, 0)));
  pe_table_set(e, stream, pe_name(e, "draws"), pe_integer(e, 0));
  pe_table_set(e, stream, pe_name(e, "spare"), pe_integer(e, 0));
}

static values kernel_arguments(evaluator *e, const bc_function *function) {
  const xpu_request *request = e->request;
  values arguments = {0};
  for (int k = 0; k < request->rank + request->argument_count; k++) {
    const char *name = function && k < function->parameters
                           ? bc_local_name(function, k, function->code[0].op == OP_VARARGPREP)
                           : NULL;
    bool index = k < request->rank;
    value v = index ? pe_scalar(ir_floating(e->now.kernel, IR_INDEX, IR_INT, k, 0))
                    : pe_root(e, XPU_ROOT_ARGUMENTS + k - request->rank,
                              name ? name : PE_FORMAT(e, "argument %d", k - request->rank + 1));
    if (index) v.inst->name = name;
    XPU_PUSH(e->arena, arguments, v);
  }
  return arguments;
}

static void attempt(evaluator *e) {
  const xpu_request *request = e->request;
  xpu_arena_free(e->arena);
  for (int k = 0; k < e->loops.count; k++) e->loops.at[k]->inst = NULL;
  ir_kernel *kernel = XPU_NEW(e->arena, ir_kernel, 1);
  *kernel = (ir_kernel){
      .arena = e->arena, .named = request->name, .options = request->options, .rank = request->rank};
  memcpy(kernel->unit_step, request->unit_step, sizeof kernel->unit_step);
  memset(&e->now, 0, sizeof e->now);
  e->now.kernel = e->now.b.kernel = e->compiled->kernel = kernel;
  e->now.unrolled = 1;
  e->learned = false;

  value callee = pe_root(e, XPU_ROOT_KERNEL, "the kernel");
  bc_function *function = pe_host(callee, XPU_IS_FUNCTION) ? pe_host_function(e, callee) : NULL;
  ir_site site = function ? (ir_site){.file = pe_history_of(e, function)->file, .line = function->line}
                          : (ir_site){.file = "kernel"};
  e->now.b.site = XPU_COPY(e->arena, &site, 1);
  kernel->name =
      request->name ? PE_FORMAT(e, "%s", request->name) : PE_FORMAT(e, "%s:%d", site.file, site.line);
  e->compiled->from_library = function && function->history->library;
  kernel->body = pe_begin_function(e, "body");
  if (e->capture->random_key) start_stream(e);
  values results =
      pe_call(e, callee, kernel_arguments(e, function), request->pattern == XPU_PATTERN_FOR ? 0 : PE_ALL);
  if (request->pattern == XPU_PATTERN_REDUCE || results.count)
    pe_reduce(e, results);
  else
    pe_end_function(e, kernel->body, (ir_list){0});
}

static bool has_lists(const xpu_questions *questions) {
  for (int k = 0; k < questions->count; k++) {
    const xpu_question *q = questions->at[k];
    if (q->asking == XPU_ASK_ELEMENTS) return true;
    for (int j = 0; j < q->cases.count; j++)
      if (has_lists(&q->cases.at[j]->questions)) return true;
  }
  return false;
}

xpu_compiled *xpu_compile(xpu_arena *arena, xpu_arena *draft, xpu_host *host, const xpu_request *request) {
  evaluator *const e = XPU_NEW(arena, evaluator, 1);
  e->arena = draft;
  e->lasting = e->notes.arena = arena;
  e->host = host;
  e->request = request;
  e->compiled = XPU_NEW(arena, xpu_compiled, 1);
  e->capture = &e->compiled->capture;
  pe_reserve(e, (size_t)request->rank * sizeof(xpu_axis));
  setjmp(e->again);
  do attempt(e);
  while (e->learned);

  ir_kernel *kernel = e->now.kernel;
  kernel->block_size = e->capture->size;
  kernel->has_lists = has_lists(&e->capture->roots);
  for (int k = 0; k < e->arrays.count; k++) XPU_PUSH(arena, kernel->arrays, e->arrays.at[k]);
  e->compiled->notes = e->notes.data ? e->notes.data : "";

  ir_trace(kernel, "the front end");
  ir_simplify(kernel);
  ir_lower_precision(kernel);
  ir_trap_nan(kernel);
  ir_trace(kernel, "simplifying");
  return e->compiled;
}
