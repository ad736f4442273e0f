/* The spellings of pure operations, and the little in which dialects differ. What is not an operator of C
 * is a function of the preludes, named by the operation and a type suffix. */
#include "compiler/emit/accurate.h"
#include "compiler/emit/emitter.h"

#include <string.h>

#define NO_SPACES "#define XPU_IN_BLOCK\n#define XPU_GLOBAL\n#define XPU_SHARED\n"
/* Where signed overflow is undefined, and no option says otherwise. */
#define WRAPPING                                                                                             \
  {                                                                                                          \
    [IR_ADD] = "XPU_WRAP($0, +, $1)", [IR_SUB] = "XPU_WRAP($0, -, $1)", [IR_MUL] = "XPU_WRAP($0, *, $1)",    \
    [IR_MUL32] = "XPU_WRAP((unsigned)$0, *, (unsigned)$1)", [IR_NEG] = "XPU_WRAP(0, -, $0)"                  \
  }
/* Where there is no <stdint.h>. */
#define INTEGER_TYPES                                                                                        \
  "#define int64_t xpu_int\n#define uint64_t xpu_uint\n"                                                     \
  "typedef int int32_t;\ntypedef unsigned uint32_t;\n"                                                       \
  "typedef short int16_t;\ntypedef unsigned short uint16_t;\n"                                               \
  "typedef signed char int8_t;\ntypedef unsigned char uint8_t;\n"

static void start_opencl(const emit_frame *frame) {
  emit_opencl_start(frame);
  emit_define_accurate(frame);
}

const emit_dialect emit_dialects[] = {
    /* Compiled with -fwrapv. */
    [XPU_DIALECT_C] = {.definitions = "#define XPU_INLINE static inline __attribute__((always_inline))\n"
                                      "#define XPU_FUNCTION static inline\n"
                                      "#define XPU_RESTRICT __restrict__\n"
                                      "#define XPU_LIBM(name) __builtin_##name\n"
                                      "#define XPU_RARELY(condition) __builtin_expect(!!(condition), 0)\n"
                                      "typedef _Bool xpu_bool;\n" NO_SPACES,
                       .extern_header = "#include <math.h>\n#include <stdbool.h>\n#include <stdint.h>\n",
                       .pointer_cast = "(void *)",
                       .long_suffix = "LL",
                       .start = emit_define_accurate},
    [XPU_DIALECT_CUDA] = {.definitions = "#define XPU_INLINE static __device__ __forceinline__\n"
                                         "#define XPU_FUNCTION static __device__\n"
                                         "#define XPU_RESTRICT __restrict__\n"
                                         "#define XPU_LIBM(name) name\n"
                                         "#define XPU_RARELY(condition) (condition)\n"
                                         "typedef bool xpu_bool;\n" NO_SPACES,
                          .integer_spellings = WRAPPING,
                          .extern_header = INTEGER_TYPES,
                          .pointer_cast = "($0 *)",
                          .long_suffix = "LL",
                          .start = emit_define_accurate,
                          .before = emit_gpu_before,
                          .after = emit_gpu_after},
    [XPU_DIALECT_OPENCL] = {.definitions = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
                                           "#define XPU_INLINE static inline __attribute__((always_inline))\n"
                                           "#define XPU_FUNCTION static inline\n"
                                           "#define XPU_RESTRICT restrict\n"
                                           "#define XPU_LIBM(name) name\n"
                                           "#define XPU_RARELY(condition) (condition)\n"
                                           "#define XPU_GLOBAL __global\n#define XPU_SHARED __local\n"
                                           "typedef bool xpu_bool;\n",
                            .integer_spellings = WRAPPING,
                            .extern_header = INTEGER_TYPES,
                            .pointer_cast = "($0 *)",
                            .long_suffix = "L",
                            .has_spaces = true,
                            .start = start_opencl,
                            .before = emit_opencl_before,
                            .after = emit_opencl_after},
};

const char *emit_in_space(emitter *e, emit_space space, const char *type) {
  static const char *const qualifiers[] = {[EMIT_OWN] = "",
                                           [EMIT_IN_BLOCK] = "XPU_IN_BLOCK ",
                                           [EMIT_GLOBAL] = "XPU_GLOBAL ",
                                           [EMIT_SHARED] = "XPU_SHARED "};
  return e->dialect->has_spaces ? EMIT_FORMAT(e, "%s%s", qualifiers[space], type) : type;
}

/* For scalars, then for vectors where that differs. */
static const char *const spellings[IR_OP_COUNT][2] = {
    [IR_ADD] = {"$0 + $1"},
    [IR_SUB] = {"$0 - $1"},
    [IR_MUL] = {"$0 * $1"},
    [IR_MUL32] = {"$0 * $1", "xpu_mul32_vi($0, $1)"},
    [IR_DIV] = {"$0 / $1"},
    [IR_IDIV] = {"xpu_idiv_$t($0, $1)", "xpu_idiv_$t(" LIVE ", $0, $1)"},
    [IR_MOD] = {"xpu_mod_$t($0, $1)", "xpu_mod_$t(" LIVE ", $0, $1)"},
    [IR_REM] = {"xpu_rem_$t($0, $1)", "xpu_rem_$t(" LIVE ", $0, $1)"},
    [IR_NEG] = {"-$0"},
    [IR_ABS] = {"xpu_abs_$t($0)"},
    [IR_MIN] = {"xpu_update_min($0, $1)", "xpu_min_$t($0, $1)"},
    [IR_MAX] = {"xpu_update_max($0, $1)", "xpu_max_$t($0, $1)"},
    [IR_SQRT] = {"xpu_sqrt_$t($0)"},
    [IR_FLOOR] = {"xpu_floor_$t($0)"},
    [IR_CEIL] = {"xpu_ceil_$t($0)"},
    [IR_AND] = {"$0 & $1"},
    [IR_OR] = {"$0 | $1"},
    [IR_XOR] = {"$0 ^ $1"},
    [IR_NOT] = {"xpu_not_$t($0)", "~$0"},
    [IR_SHL] = {"(xpu_int)((xpu_uint)$0 << ($1 & 63))", "(xpu_vi)((xpu_vu)$0 << (xpu_vu)($1 & 63))"},
    [IR_SHR] = {"(xpu_int)((xpu_uint)$0 >> ($1 & 63))", "(xpu_vi)((xpu_vu)$0 >> (xpu_vu)($1 & 63))"},
    [IR_EQ] = {"$0 == $1", "xpu_eq_$s($0, $1)"},
    [IR_LT] = {"$0 < $1", "xpu_lt_$s($0, $1)"},
    [IR_LE] = {"$0 <= $1", "xpu_le_$s($0, $1)"},
    [IR_SELECT] = {"$0 ? $1 : $2", "xpu_select_$t($0, $1, $2)"},
    [IR_TO_FLOAT] = {"(xpu_$t)$0", "xpu_$t_of_$s($0)"},
    [IR_TO_INT] = {"xpu_$t_of_$s($0)"},
    [IR_ROUND_F32] = {"(xpu_$t)(float)$0", "xpu_$t_of_vf(xpu_vf_of_$s($0))"},
};

const char *emit_spell(emitter *e, const char *spelling, const char *const *operands, const char *result,
                       const char *first) {
  xpu_text text = {.arena = e->arena};
  for (const char *at = spelling;; at += 2) {
    size_t plain = strcspn(at, "$");
    xpu_text_add(&text, at, plain);
    at += plain;
    if (!*at) return text.data;
    const char *piece = at[1] == 't' ? result : at[1] == 's' ? first : operands[at[1] - '0'];
    xpu_text_add(&text, piece, strlen(piece));
  }
}

static const char *math_spelling(emitter *e, const ir_inst *inst, bool vector) {
  static const char *const operands[] = {"", "$0", "$0, $1", "$0, $1, $2"};
  const char *name = ir_math_functions[inst->integer].name, *list = operands[inst->args.count];
  if (vector) return EMIT_FORMAT(e, "xpu_%s_$t(" LIVE ", %s)", name, list);
  if (emit_is_accurate(e->kernel, e->target, inst))
    return EMIT_FORMAT(e, "(xpu_$t)xpu_accurate_%s(%s)", name, list);
  return EMIT_FORMAT(e, "XPU_LIBM(%s%s)(%s)", name, inst->type == IR_F32 ? "f" : "", list);
}

/* Lua's division rounds down, so by a power of two it is a shift, whatever the sign. */
static const char *by_power_of_two(emitter *e, const ir_inst *inst) {
  if ((inst->op != IR_IDIV && inst->op != IR_MOD) || inst->type != IR_INT) return NULL;
  int64_t divisor = inst->args.at[1]->op == IR_CONST ? inst->args.at[1]->integer : 0;
  if (divisor <= 0 || (divisor & (divisor - 1))) return NULL;
  if (inst->op == IR_IDIV) return EMIT_FORMAT(e, "$0 >> %d", __builtin_ctzll((uint64_t)divisor));
  return EMIT_FORMAT(e, "$0 & %s", emit_integer(e, divisor - 1));
}

/* A choice of floats by a comparison of others, as at a cutoff. Processors mispredict a branch for that. */
static bool is_cutoff(const ir_inst *inst) {
  if (inst->op != IR_SELECT || !ir_is_float(inst->type)) return false;
  const ir_inst *test = inst->args.at[0];
  if ((test->op != IR_LT && test->op != IR_LE) || test->args.at[0]->type != inst->type) return false;
  for (int k = 0; k < 2; k++)
    if (test->args.at[k] == inst->args.at[1] || test->args.at[k] == inst->args.at[2]) return false;
  return true;
}

static const char *spelling_of(emitter *e, const ir_inst *inst, bool vector) {
  if (inst->op == IR_MATH) return math_spelling(e, inst, vector);
  /* GCC makes a shorter loop of this. */
  if (!vector && emit_reaches_limit(inst)) return "$0 == $1";
  if (e->target->dialect == XPU_DIALECT_C && e->plan->lanes == 1 && is_cutoff(inst))
    return "xpu_choose($0, $1, $2)";
  /* An index modulo an extent is the neighbour on a periodic grid, which seldom needs a division. */
  if (emit_wraps_index(e, inst))
    return vector ? "xpu_near_mod_vi(" LIVE ", $0, $1)" : "xpu_near_mod_i($0, $1)";
  const char *special = vector ? emit_narrow_spelling(e, inst) : NULL;
  if (!special) special = by_power_of_two(e, inst);
  if (!special && inst->type == IR_INT) special = e->dialect->integer_spellings[inst->op];
  if (special) return special;
  return vector && spellings[inst->op][1] ? spellings[inst->op][1] : spellings[inst->op][0];
}

const char *emit_expression(emitter *e, const ir_inst *inst, const char *const *operands, bool vector) {
  return emit_spell(e, spelling_of(e, inst, vector), operands, emit_suffix(inst->type, vector),
                    emit_suffix(inst->args.at[0]->type, vector));
}

/* A value that no iteration changes, as one expression of the inputs. */
static const char *of_inputs(emitter *e, const ir_inst *inst) {
  if (ir_is(inst, IR_FLOATING)) return emit_value(e, inst);
  const char *operands[3] = {"", "", ""};
  for (int k = 0; k < inst->args.count; k++) operands[k] = of_inputs(e, inst->args.at[k]);
  const char *value =
      EMIT_FORMAT(e, "((%s)(%s))", emit_type(inst->type, false), emit_expression(e, inst, operands, false));
  return inst->op == IR_MATH
             ? emit_add_input(e, emit_type(inst->type, false), EMIT_FORMAT(e, "once_%d", inst->id), value)
             : value;
}

void emit_pure(emitter *e, const ir_inst *inst) {
  /* GCC would call the library in every step, and save all vector registers for that. */
  if (inst->op == IR_MATH && e->target->dialect == XPU_DIALECT_C && emit_takes_inputs(e) && !e->plan->call &&
      e->inputs.count < EMIT_MOST_INPUTS && emit_is_invariant(inst, EMIT_INVARIANT_DEPTH)) {
    emit_assign(e, inst, of_inputs(e, inst));
    return;
  }
  bool vector = emit_spread_of(e, inst) == EMIT_VARYING;
  const char *operands[3] = {"", "", ""};
  for (int k = 0; k < inst->args.count; k++) operands[k] = emit_value_like(e, inst->args.at[k], inst);
  emit_assign(e, inst, emit_expression(e, inst, operands, vector));
}
