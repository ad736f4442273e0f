/* How a value is named and read: in its own shape, as a vector, or in one lane. A variable is the user's name
 * and the instruction's number, and is declared at the top of its function, so any goto may pass it. */
#include "compiler/emit/emitter.h"

#include <string.h>

const char *emit_suffix(ir_type type, bool vector) {
  static const char *const suffixes[] = {[IR_BOOL] = "vb", [IR_INT] = "vi", [IR_F64] = "vd", [IR_F32] = "vf"};
  return suffixes[type] + !vector;
}

const char *emit_type(ir_type type, bool vector) {
  static const char *const types[][2] = {[IR_BOOL] = {"xpu_bool", "xpu_vb"},
                                         [IR_INT] = {"xpu_int", "xpu_vi"},
                                         [IR_F64] = {"double", "xpu_vd"},
                                         [IR_F32] = {"float", "xpu_vf"}};
  return types[type][vector];
}

const char *emit_vector_type(const emitter *e, ir_type type) {
  return e->packed ? "xpu_packed" : emit_type(type, true);
}

const char *emit_kind_type(xpu_kind kind) {
  static const char *const types[] = {
      [XPU_F64] = "double",        [XPU_F32] = "float",          [XPU_I64] = "xpu_int",
      [XPU_I32] = "int",           [XPU_I16] = "short",          [XPU_I8] = "signed char",
      [XPU_U32] = "unsigned",      [XPU_U16] = "unsigned short", [XPU_U8] = "unsigned char",
      [XPU_BOOL] = "unsigned char"};
  return types[kind];
}

ir_type emit_natural_type(xpu_kind kind) { return kind == XPU_F32 ? IR_F32 : ir_type_of(kind); }

const char *emit_add_input(emitter *e, const char *type, const char *name, const char *value) {
  /* The copies of a body share their inputs, and each asks for those that it uses. */
  for (int k = 0; k < e->inputs.count; k++)
    if (strcmp(e->inputs.at[k].name, name) == 0) return name;
  XPU_PUSH(e->arena, e->inputs, (emit_input){type, name, value});
  return name;
}

/* A short loop of a team would take longer to find its inputs than to run. */
const char *emit_add_launch_input(emitter *e, const char *type, const char *name, const char *value) {
  emit_plan *plan = e->plan;
  if (e->target->dialect != XPU_DIALECT_C || !plan->call || !emit_takes_inputs(e))
    return emit_add_input(e, type, name, value);
  const char *plain = strchr(type, '*') ? "char *" : type;
  const int known = e->inputs.count, slot = plan->call->args.count - 3 * plan->loop->rank + plan->lent.count;
  emit_add_input(e, type, name, EMIT_FORMAT(e, "(%s)captured[%d].i", plain, slot));
  if (e->inputs.count > known) XPU_PUSH(e->arena, plan->lent, (emit_input){plain, name, value});
  return name;
}

const char *emit_name(emitter *e, const ir_inst *inst) {
  emit_facts *facts = emit_facts_of(e, inst);
  if (facts->name) return facts->name;
  const char *otherwise = inst->op == IR_INDEX ? "index" : inst->op == IR_PARAM ? "input" : "t";
  return facts->name = EMIT_FORMAT(e, "%s_%d", emit_identifier(e, inst->name, otherwise), inst->id);
}

static bool is_first_use(emitter *e, const ir_inst *inst) {
  emit_facts *facts = emit_facts_of(e, inst);
  int serial = inst->op == IR_INDEX ? e->serial : e->inputs_serial;
  bool first = facts->declared_in != serial;
  facts->declared_in = serial;
  return first;
}

static const char *spelled(emitter *e, const ir_inst *inst, const char *ending) {
  return EMIT_FORMAT(e, "%s%s%s", emit_name(e, inst), ending,
                     emit_spread_of(e, inst) == EMIT_VARYING ? PART : "");
}

const char *emit_variable(emitter *e, const ir_inst *inst, const char *ending) {
  const char *name = spelled(e, inst, ending);
  bool vector = emit_spread_of(e, inst) == EMIT_VARYING;
  emit_declare(e, vector ? emit_vector_type(e, inst->type) : emit_type(inst->type, false), name);
  return name;
}

void emit_assign(emitter *e, const ir_inst *inst, const char *value) {
  emit_line(e, "%s = %s;", emit_variable(e, inst, ""), value);
}

static void bind_index(emitter *e, const ir_inst *index) {
  const char *name = spelled(e, index, "");
  int axis = (int)index->integer;
  if (e->in_lanes && e->plan->flat)
    emit_declare(
        e, "const xpu_vi",
        EMIT_FORMAT(
            e,
            "%s = xpu_indices((const xpu_axis *)block, XPU_RANK, %d, %d, xpu_ramp(iteration, 1, " PART_NUMBER
            "))",
            name, axis, e->plan->loop->unit_step[axis]));
  else if (emit_spread_of(e, index) == EMIT_VARYING)
    emit_declare(e, "const xpu_vi",
                 EMIT_FORMAT(e, "%s = xpu_ramp(index[%d], last_step, " PART_NUMBER ")", name, axis));
  else
    emit_declare(e, "const xpu_int", EMIT_FORMAT(e, "%s = index[%d]", name, axis));
}

const char *emit_value(emitter *e, const ir_inst *inst) {
  switch (inst->op) {
  case IR_CONST: return emit_constant(e, inst);
  case IR_UNDEF: return EMIT_FORMAT(e, "(%s)0", emit_type(inst->type, false));
  case IR_ITERATION: return "iteration";
  case IR_INDEX:
    if (is_first_use(e, inst)) bind_index(e, inst);
    break;
  case IR_PARAM:
    if (is_first_use(e, inst))
      emit_add_input(e, emit_type(inst->type, false), emit_name(e, inst),
                     EMIT_FORMAT(e, "XPU_AT(%s, block + %lld)",
                                 emit_in_space(e, EMIT_IN_BLOCK, emit_kind_type(inst->kind)),
                                 (long long)inst->integer));
    break;
  default: break;
  }
  return spelled(e, inst, "");
}

const char *emit_stride(emitter *e, emit_shape shape) {
  if (!shape.factor) return emit_integer(e, shape.stride);
  const char *factor = emit_value(e, shape.factor);
  return shape.stride == 1 ? factor : EMIT_FORMAT(e, "%s * %s", emit_integer(e, shape.stride), factor);
}

const char *emit_vector(emitter *e, const ir_inst *inst) {
  emit_shape shape = emit_shape_of(e, inst);
  const char *value = emit_value(e, inst);
  if (shape.spread == EMIT_VARYING) return value;
  if (e->packed) return emit_packed_splat(e, inst);
  if (shape.spread == EMIT_UNIFORM)
    return EMIT_FORMAT(e, "xpu_splat_%s(%s)", emit_suffix(inst->type, true), value);
  return EMIT_FORMAT(e, "xpu_ramp(%s, %s, " PART_NUMBER ")", value, emit_stride(e, shape));
}

const char *emit_value_like(emitter *e, const ir_inst *inst, const ir_inst *like) {
  return emit_spread_of(e, like) == EMIT_VARYING ? emit_vector(e, inst) : emit_value(e, inst);
}

const char *emit_in_lane(emitter *e, const ir_inst *inst) {
  emit_shape shape = emit_shape_of(e, inst);
  const char *value = emit_value(e, inst);
  if (shape.spread == EMIT_UNIFORM) return value;
  if (shape.spread == EMIT_VARYING)
    return EMIT_FORMAT(e, "xpu_lane_%s(%s, lane)", emit_suffix(inst->type, true), value);
  return EMIT_FORMAT(e, "(%s + XPU_LANE(" PART_NUMBER ") * %s)", value, emit_stride(e, shape));
}

const char *emit_each_lane(const emitter *e, const char *mask) {
  return e->in_lanes ? EMIT_FORMAT(e, "XPU_EACH_LANE(%s) ", mask) : "";
}

const char *emit_iteration(const emitter *e) {
  return e->in_lanes ? "iteration + XPU_LANE(" PART_NUMBER ")" : "iteration";
}
