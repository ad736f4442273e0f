/* The maths functions of a kernel. Each that a CPU calls in lanes comes from the first of these that has
 * it: prelude/lanes_math.h, glibc's libmvec, and the C library, one lane at a time. */
#include "compiler/emit/emitter.h"

static const char lanes_math[] = {
#include "prelude/lanes_math.h.inc"
};
static const ir_math own_functions[] = {IR_MATH_exp, IR_MATH_log,  IR_MATH_pow,  IR_MATH_sin,
                                        IR_MATH_cos, IR_MATH_tanh, IR_MATH_hypot};

/* Calls, over all parts. GCC takes 4 ms for each that it inlines, which makes it about a tenth faster. */
enum { MOST_INLINED = 16 };

bool emit_has_own_math(const emitter *e, const ir_inst *math) {
  bool listed = false;
  for (int k = 0; k < XPU_COUNT(own_functions); k++) listed |= math->integer == own_functions[k];
  return listed && e->target->simd >= XPU_SIMD_AVX2 && (math->type == IR_F32 || e->pieces == 1);
}

/* The name that the x86-64 vector ABI gives a function of libmvec, up to the name of the scalar one. */
static const char *vector_prefix(emitter *e, ir_math function, ir_type type) {
  int count = type == IR_F32 ? e->lanes : e->lanes / e->pieces, bytes = count * (type == IR_F32 ? 4 : 8);
  if (!e->target->vector_math || function >= IR_MATH_tgamma || bytes < 16) return NULL;
  return EMIT_FORMAT(e, "_ZGV%cN%d%.*s_",
                     bytes == 64   ? 'e'
                     : bytes == 32 ? 'd'
                                   : 'b',
                     count, ir_math_functions[function].operands, "vv");
}

/* `role` comes before the function's name in the name of the definition. */
static void define_from_library(emitter *e, ir_math function, ir_type type, const char *role) {
  const char *name = ir_math_functions[function].name, *prefix = vector_prefix(e, function, type);
  const char *suffix = emit_suffix(type, true), *single = type == IR_F32 ? "f" : "";
  int operands = ir_math_functions[function].operands;
  if (prefix)
    xpu_text_printf(&e->source, "XPU_VECTOR_MATH_%d(%s%s, %s, %s%s%s, %s)\n", operands, role, name, suffix,
                    prefix, name, single, function == IR_MATH_acosh ? "2.0" : "0.5");
  else
    xpu_text_printf(&e->source, "XPU_LANE_MATH_%d(%s%s, %s, XPU_LIBM(%s%s))\n", operands, role, name, suffix,
                    name, single);
}

static void define_for_type(emitter *e, ir_type type) {
  bool defined[IR_MATH_COUNT] = {0}, has_own = false;
  for (int k = 0; k < e->maths.count; k++) {
    const ir_inst *math = e->maths.at[k];
    if (math->type != type || math->integer >= IR_MATH_copysign || defined[math->integer]) continue;
    defined[math->integer] = true;
    if (emit_has_own_math(e, math))
      has_own = true;
    else
      define_from_library(e, (ir_math)math->integer, type, "");
  }
  if (!has_own) return;
  for (int k = 0; k < XPU_COUNT(own_functions); k++)
    define_from_library(e, own_functions[k], type, "library_");
  xpu_text_printf(&e->source, "#define XPU_SINGLES %d\n%s#undef XPU_SINGLES\n", type == IR_F32, lanes_math);
}

void emit_define_maths(emitter *e) {
  int calls = 0, parts = 1;
  for (int k = 0; k < e->maths.count; k++) calls += emit_has_own_math(e, e->maths.at[k]);
  for (int k = 0; k <= e->team_loops.count; k++)
    if (e->plans[k].parts > parts) parts = e->plans[k].parts;
  if (calls)
    xpu_text_printf(&e->source, "#define XPU_MATH %s\n",
                    calls * parts <= MOST_INLINED ? "XPU_INLINE" : "XPU_OUT_OF_LINE __attribute__((const))");
  define_for_type(e, IR_F64);
  define_for_type(e, IR_F32);
}

/* CUDA's compiler would reduce the angle once for each. The earlier of the two writes both. */
bool emit_sine_with_cosine(emitter *e, const ir_inst *math) {
  const bool is_sine = math->integer == IR_MATH_sin;
  if (e->target->dialect != XPU_DIALECT_CUDA || (!is_sine && math->integer != IR_MATH_cos)) return false;
  if (emit_facts_of(e, math)->has_earlier_twin) return true;
  const ir_inst *twin = math->next;
  while (twin && !(twin->op == IR_MATH && twin->integer == (is_sine ? IR_MATH_cos : IR_MATH_sin) &&
                   twin->args.at[0] == math->args.at[0]))
    twin = twin->next;
  if (!twin) return false;
  emit_facts_of(e, twin)->has_earlier_twin = true;
  emit_line(e, "sincos%s(%s, &%s, &%s);", math->type == IR_F32 ? "f" : "", emit_value(e, math->args.at[0]),
            emit_variable(e, is_sine ? math : twin, ""), emit_variable(e, is_sine ? twin : math, ""));
  return true;
}
