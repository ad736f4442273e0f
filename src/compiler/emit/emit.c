/* The order of the emitter's work, and of the source that it writes: see frame.h. */
#include "compiler/emit.h"
#include "compiler/emit/emitter.h"

static const char abi[] = {
#include "prelude/abi.h.inc"
};
static const char scalar[] = {
#include "prelude/scalar.h.inc"
};
static const char private_copies[] = {
#include "prelude/private.h.inc"
};

static void describe(emitter *e) {
  const ir_kernel *kernel = e->kernel;
  xpu_program *program = &e->program;
  program->symbol = EMIT_FORMAT(e, "%s_kernel", emit_identifier(e, kernel->name, "lua_"));
  program->math = kernel->options.math;
  program->rank = kernel->rank;
  program->accumulators = kernel->combine ? kernel->identity.count : 0;
  program->results = kernel->finish ? kernel->finish->results.count : 0;
  program->ordered = kernel->ordered;
  program->by_value = !kernel->has_lists && (size_t)kernel->block_size <= e->target->argument_limit;
}

static void write_definitions(emitter *e) {
  const ir_kernel *kernel = e->kernel;
  const xpu_program *program = &e->program;
  int unit_steps = 0;
  for (int axis = 0; axis < kernel->rank; axis++) unit_steps |= kernel->unit_step[axis] << axis;
  xpu_text_printf(&e->source,
                  "%s#define XPU_SYMBOL %s\n#define XPU_RANK %d\n#define XPU_UNIT_STEPS %d\n"
                  "#define XPU_CAN_FAULT %d\n#define XPU_PRINTS %d\n#define XPU_ORDERED %d\n"
                  "#define XPU_REDUCES %d\n#define XPU_ACCUMULATORS %d\n#define XPU_RESULTS %d\n"
                  "#define XPU_PRIVATES %d\n#define XPU_EACH_ACCUMULATOR(X)",
                  e->dialect->definitions, program->symbol, kernel->rank, unit_steps, program->can_fault,
                  program->prints, program->ordered, kernel->combine != NULL, program->accumulators,
                  program->results, e->privates.count);
  for (int k = 0; k < program->accumulators; k++) {
    const ir_inst *identity = kernel->identity.at[k];
    xpu_text_printf(&e->source, " X(%d, %s, %s)", k, emit_suffix(identity->type, false),
                    emit_constant(e, identity));
  }
  xpu_text_printf(&e->source, "\n%s%s", abi, scalar);
}

xpu_program xpu_emit(ir_kernel *kernel, const xpu_target *target, xpu_text *notes) {
  xpu_arena *arena = kernel->arena;
  emitter *e = XPU_NEW(arena, emitter, 1);
  *e = (emitter){.kernel = kernel,
                 .arena = arena,
                 .target = target,
                 .dialect = &emit_dialects[target->dialect],
                 .notes = notes,
                 .facts = IR_TABLE(arena, emit_facts),
                 .function_facts = IR_TABLE(arena, emit_function_facts)};
  e->source.arena = e->declarations.arena = e->statements.arena = arena;
  const emit_frame frame = {kernel, target, &e->program, &e->source, notes};
  bool on_cpu = target->dialect == XPU_DIALECT_C;

  describe(e);
  emit_prepare(e);
  emit_plan(e);
  write_definitions(e);
  on_cpu ? emit_cpu_before(e) : emit_gpu_before(&frame);
  emit_define_privates(e);
  xpu_text_printf(&e->source, "%s", private_copies);
  emit_declare_externs(e);
  emit_functions(e);
  on_cpu ? emit_cpu_after(e) : emit_gpu_after(&frame);
  emit_define_externs(e);
  e->program.source = e->source.data;
  return e->program;
}
