/* The order of the emitter's work, and of the source that it writes: see frame.h. */
#include "compiler/emit.h"
#include "compiler/emit/emitter.h"

static const char abi[] = {
#include "prelude/abi.h.inc"
};
static const char scalar[] = {
#include "prelude/scalar.h.inc"
};
static const char partial[] = {
#include "prelude/partial.h.inc"
};
static const char private_copies[] = {
#include "prelude/private.h.inc"
};

static void describe(emitter *e) {
  const ir_kernel *kernel = e->kernel;
  xpu_program *program = &e->program;
  program->symbol = EMIT_FORMAT(e, "%s_kernel", emit_identifier(e, kernel->name, "lua_"));
  program->math = kernel->options.math;
  program->rank = kernel->loop.rank;
  program->accumulators = kernel->loop.combine ? kernel->loop.identity.count : 0;
  program->results = kernel->loop.finish ? kernel->loop.finish->results.count : 0;
  program->ordered = kernel->loop.ordered;
  for (int k = 0; k < kernel->arrays.count; k++) program->collides |= kernel->arrays.at[k].scattered;
  program->by_value = !kernel->has_lists && (size_t)kernel->block_size <= e->target->argument_limit;
}

static void write_definitions(emitter *e) {
  const xpu_program *program = &e->program;
  xpu_text_printf(
      &e->source,
      "%s#define XPU_SYMBOL %s\n#define XPU_CAN_FAULT %d\n#define XPU_PRINTS %d\n#define XPU_RESULTS %d\n"
      "#define XPU_PRIVATES %d\n#define XPU_TEAMS %d\n#define XPU_SHARED_BYTES %lld\n%s%s",
      e->dialect->definitions, program->symbol, program->can_fault, program->prints, program->results,
      e->privates.count, e->kernel->teams, (long long)e->kernel->shared_bytes, abi, scalar);
}

static void write_loop(emitter *e) {
  const ir_loop *loop = e->plan->loop;
  int unit_steps = 0, accumulators = loop->combine ? loop->identity.count : 0;
  for (int axis = 0; axis < loop->rank; axis++) unit_steps |= loop->unit_step[axis] << axis;
  const struct {
    const char *name;
    int value;
  } numbers[] = {{"XPU_LOOP", e->plan->number},      {"XPU_RANK", loop->rank},
                 {"XPU_UNIT_STEPS", unit_steps},     {"XPU_REDUCES", loop->combine != NULL},
                 {"XPU_ORDERED", loop->ordered},     {"XPU_SCANS", loop->store != NULL},
                 {"XPU_EXCLUSIVE", loop->exclusive}, {"XPU_ACCUMULATORS", accumulators}};
  xpu_text_printf(&e->source, "\n");
  for (int k = 0; k < XPU_COUNT(numbers); k++) emit_redefine(e, numbers[k].name, "%d", numbers[k].value);
  xpu_text each = {.arena = e->arena};
  for (int k = 0; k < accumulators; k++) {
    const ir_inst *identity = loop->identity.at[k];
    xpu_text_printf(&each, " X(%d, %s, %s)", k, emit_suffix(identity->type, false),
                    emit_constant(e, identity));
  }
  emit_redefine(e, "XPU_EACH_ACCUMULATOR(X)", "%s", accumulators ? each.data : "");
  xpu_text_printf(&e->source, "%s", partial);
  if (e->target->dialect == XPU_DIALECT_C) emit_cpu_before_loop(e);
  emit_functions(e);
  if (e->plan->call && e->team_loop.length) xpu_text_printf(&e->source, "\n%s", e->team_loop.data);
}

xpu_program xpu_emit(ir_kernel *kernel, const xpu_target *target, const xpu_program *model, xpu_text *notes) {
  xpu_arena *arena = kernel->arena;
  emitter *e = XPU_NEW(arena, emitter, 1);
  *e = (emitter){.kernel = kernel,
                 .arena = arena,
                 .target = target,
                 .model = model,
                 .dialect = &emit_dialects[target->dialect],
                 .notes = notes};
  e->source.arena = e->declarations.arena = e->statements.arena = e->team_loop.arena = arena;
  const emit_frame frame = {kernel, target, &e->program, &e->source, notes, &e->team_loop};
  bool on_cpu = target->dialect == XPU_DIALECT_C;

  describe(e);
  emit_prepare(e);
  emit_plan_loops(e);
  if (e->dialect->start) e->dialect->start(&frame);
  write_definitions(e);
  on_cpu ? emit_cpu_before(e) : e->dialect->before(&frame);
  emit_define_privates(e);
  xpu_text_printf(&e->source, "%s", private_copies);
  emit_declare_externs(e);
  for (int k = 0; k <= e->team_loops.count; k++) {
    e->plan = &e->plans[k];
    write_loop(e);
  }
  on_cpu ? emit_cpu_after(e) : e->dialect->after(&frame);
  emit_define_externs(e);
  e->program.source = e->source.data;
  return e->program;
}
