/* The frame of a CPU kernel. The code is in the preludes; this chooses among them and sets them up. */
#include "compiler/emit/emitter.h"

static const char abi[] = {
#include "prelude/cpu_abi.h.inc"
};
static const char support[] = {
#include "prelude/cpu_support.h.inc"
};
static const char steps[] = {
#include "prelude/cpu_steps.h.inc"
};
static const char loop[] = {
#include "prelude/cpu_loop.h.inc"
};
static const char entry[] = {
#include "prelude/cpu_entry.h.inc"
};
static const char lanes_types[] = {
#include "prelude/lanes_types.h.inc"
};
static const char lanes_avx512[] = {
#include "prelude/lanes_avx512.h.inc"
};
static const char lanes_narrow[] = {
#include "prelude/lanes_narrow.h.inc"
};
static const char lanes[] = {
#include "prelude/lanes.h.inc"
};
static const char lanes_memory[] = {
#include "prelude/lanes_memory.h.inc"
};

void emit_cpu_before(emitter *e) {
  bool in_lanes = false;
  for (int k = 0; k <= e->team_loops.count; k++) in_lanes |= e->plans[k].lanes > 1;
  e->scratch_bytes = (e->kernel->shared_bytes + 63) / 64 * 64;
  xpu_text_printf(&e->team_loop, "%s", loop);
  xpu_text_printf(&e->source, "#define XPU_LANES %d\n%s%s%s", in_lanes ? e->lanes : 1, abi, support, steps);
  if (!in_lanes) return;
  xpu_text_printf(&e->source, "#define XPU_PIECES %d\n%s%s%s%s", e->pieces, lanes_types,
                  e->target->simd == XPU_SIMD_AVX512 ? lanes_avx512 : lanes_narrow, lanes, lanes_memory);
  emit_define_maths(e);
}

void emit_cpu_before_loop(emitter *e) {
  const emit_plan *plan = e->plan;
  emit_redefine(e, "XPU_IN_LANES", "%d", plan->lanes > 1);
  emit_redefine(e, "XPU_PARTS", "%d", plan->parts);
  emit_redefine(e, "XPU_FLAT", "%d", plan->flat);
  emit_redefine(e, "XPU_SMALL", "%d", plan->small);
  emit_redefine(e, "XPU_SCALAR_ROWS", "%d", plan->scalar_rows);
  emit_redefine(e, "XPU_EACH_PART(...)", "%s",
                emit_parts(e, "{ enum { part = " PART_NUMBER " }; __VA_ARGS__; }", " "));
  xpu_text_printf(&e->source, "typedef %s xpu_partials;\n",
                  plan->lanes > 1 ? "struct { XPU_EACH_ACCUMULATOR(XPU_VECTOR_FIELD) }" : "xpu_partial");
  emit_define_packing(e);
}

void emit_cpu_after(emitter *e) {
  xpu_text_printf(&e->source, "\n#define XPU_SCRATCH_BYTES %lld\n#define XPU_TEAM_LOOPS %d\n%s%s",
                  (long long)e->scratch_bytes, e->team_loops.count, loop, entry);
}
