/* Calls of the user's C functions. A pointer argument takes the address of an array, a row or a struct in an
 * array; anything else is copied to a temporary. That is copied back if it is the iteration's own, and must
 * otherwise stay as it was. */
#include "compiler/front/builtins.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/front/stored.h"
#include "compiler/front/struct.h"

#include <stddef.h>

static bool is_addressable(value v) {
  return v.kind == V_PLACE && ((const pe_place *)v.what)->access.array >= 0;
}

/* C expects the elements side by side. */
static ir_inst *address_of(evaluator *e, const xpu_type *type, value v, const char *name) {
  const pe_place *place = v.what;
  const xpu_type *element = place->type;
  while (element->kind == XPU_FIXED_ARRAY) element = element->element;
  if (element != type)
    pe_fault(e, "%s must hold \"%s\", but '%s' holds \"%s\"", name, type->name, place->access.name,
             element->name);
  ir_inst *packed = pe_int(e, (int64_t)type->size);
  for (int axis = place->open_axes - 1; axis >= 0; axis--) {
    ir_inst *extent = pe_dim_member(e, place, axis, offsetof(xpu_dim, extent));
    ir_inst *adjacent = pe_op(e, IR_EQ, pe_dim_member(e, place, axis, offsetof(xpu_dim, stride)), packed);
    pe_check(e, pe_op(e, IR_OR, adjacent, pe_op(e, IR_LE, extent, pe_int(e, 1))),
             PE_FORMAT(e, "%s is a view of '%s' with gaps; pass a clone", name, place->access.name), NULL);
    packed = pe_op(e, IR_MUL, packed, extent);
  }
  return pe_access(e, IR_ADDRESS, IR_INT, v, 0, NULL);
}

/* The elements that a pointer argument stands for. */
static values elements_of(evaluator *e, const xpu_type *type, value v, const char *name) {
  if (pe_record_type(e, v) == type) return PE_VALUES(e, v);
  const char *reason = PE_FORMAT(e, "the length of %s must be known at launch", name);
  value length = pe_raw_length(e, v);
  values elements = {0};
  if (e->now.dead) return elements;
  pe_need_constant(e, length.inst, reason);
  if (!pe_is_constant(length.inst)) pe_refuse(e, "%s", reason);
  if (length.inst->integer < 1 || length.inst->integer > PE_MAX_UNROLL)
    pe_refuse(e, "%s must hold from 1 to %d values, or be an array", name, PE_MAX_UNROLL);
  for (int k = 1; k <= length.inst->integer; k++)
    XPU_PUSH(e->arena, elements, pe_index(e, v, pe_integer(e, k)));
  return elements;
}

typedef struct returning {
  ir_inst *call;
  int next;
} returning;

static ir_inst *next_result(evaluator *e, xpu_kind kind, void *context) {
  returning *r = context;
  return pe_result(e, r->call, r->next++, ir_type_of(kind));
}

/* A part of a copied argument, as it went in and as it came out. */
typedef struct copy {
  const xpu_type *type;
  value before, after;
  const char *refusal; /* of a change to what is not the iteration's own */
} copy;

static ir_inst *equals(evaluator *e, ir_inst *a, ir_inst *b) {
  return pe_is_true(e, pe_equal(e, pe_scalar(a), pe_scalar(b), true));
}

static ir_list scalars_of(evaluator *e, const xpu_type *type, value converted) {
  ir_list scalars = {0};
  pe_flatten(e, type, converted, &scalars);
  return scalars;
}

/* NaN stays NaN. The inverses tell the zeros apart, if that `minds_signs`. */
static ir_inst *is_unchanged(evaluator *e, const copy *c, bool minds_signs) {
  const ir_list before = scalars_of(e, c->type, c->before), after = scalars_of(e, c->type, c->after);
  ir_inst *unchanged = ir_bool(e->now.kernel, true), *one = pe_float(e, 1);
  for (int k = 0; k < before.count && k < after.count; k++) {
    ir_inst *was = before.at[k], *is = after.at[k], *same = equals(e, was, is);
    if (minds_signs && ir_is_float(is->type))
      same = pe_op(e, IR_AND, same, equals(e, pe_op(e, IR_DIV, one, was), pe_op(e, IR_DIV, one, is)));
    ir_inst *has_number = pe_op(e, IR_OR, equals(e, was, was), equals(e, is, is));
    unchanged = pe_op(e, IR_AND, unchanged, pe_op(e, IR_OR, same, pe_op1(e, IR_NOT, has_number)));
  }
  return unchanged;
}

static void check_unchanged(evaluator *e, const copy *copies, int count) {
  ir_inst *unchanged = ir_bool(e->now.kernel, true);
  for (int k = 0; k < count; k++) unchanged = pe_op(e, IR_AND, unchanged, is_unchanged(e, &copies[k], false));
  pe_check(e, unchanged, copies->refusal, NULL);
}

typedef struct choice {
  ir_inst *condition;
  ir_list yes, no;
  int next;
} choice;

static ir_inst *next_chosen(evaluator *e, xpu_kind kind, void *context) {
  (void)kind;
  choice *c = context;
  const int k = c->next++;
  return pe_choose(e, c->condition, pe_scalar(c->yes.at[k]), pe_scalar(c->no.at[k])).inst;
}

/* What the function left alone is not rounded to a single, nor does it undo a change to another copy of the
 * same value, as in `scale(v, v)`. */
static value unless_left_alone(evaluator *e, value old, copy c) {
  if (old.kind == V_NIL || (xpu_is_scalar(c.type) && old.kind == c.before.kind && old.inst == c.before.inst))
    return pe_as_read(e, c.after);
  const xpu_type *wide = c.type->read_as           ? c.type->read_as
                         : c.type->kind == XPU_F32 ? &xpu_scalars[XPU_F64]
                                                   : c.type;
  choice chosen = {.condition = is_unchanged(e, &c, true)};
  chosen.yes = scalars_of(e, wide, pe_convert(e, wide, old, c.type->name));
  chosen.no = scalars_of(e, wide, pe_convert(e, wide, c.after, c.type->name));
  return e->now.dead ? pe_none : pe_assemble(e, wide, next_chosen, &chosen);
}

static void update(evaluator *e, value to, copy c);

/* A struct or a table stays itself, since other variables may refer to it. */
static values update_member(evaluator *e, value container, value key, value old, copy c) {
  if (e->now.dead) return pe_nothing;
  if (xpu_is_scalar(c.type) || c.type->read_as || old.kind == V_NIL) {
    const value result = unless_left_alone(e, old, c);
    return e->now.dead ? pe_nothing : pe_assign(e, container, key, result);
  }
  PE_DISTRIBUTE_ALL(e, old, update_member(e, container, key, old, c));
  update(e, old, c);
  return pe_nothing;
}

static void update(evaluator *e, value to, copy c) {
  if (to.kind != V_OBJECT) {
    check_unchanged(e, &c, 1);
    return;
  }
  const values keys = pe_keys(e, c.after), before = pe_load_items(e, pe_object_of(e, c.before)),
               after = pe_load_items(e, pe_object_of(e, c.after));
  for (int k = 0; k < keys.count && !e->now.dead; k++) {
    const value position = pe_integer(e, k + 1);
    const value key =
        pe_is_table(e, to) && pe_raw_index(e, to, position).kind != V_NIL ? position : keys.at[k];
    const xpu_type *type = c.type->kind == XPU_STRUCT ? c.type->fields[k].type : c.type->element;
    update_member(e, to, key, pe_index(e, to, key), (copy){type, before.at[k], after.at[k], c.refusal});
  }
}

static void copy_back(evaluator *e, value to, const copy *copies, int count) {
  if (to.kind != V_OBJECT) {
    check_unchanged(e, copies, count);
  } else if (pe_record_type(e, to) != copies->type) {
    for (int k = 0; k < count && !e->now.dead; k++)
      update_member(e, to, pe_integer(e, k + 1), pe_index(e, to, pe_integer(e, k + 1)), copies[k]);
  } else if (!copies->type->read_as) {
    update(e, to, *copies);
  }
}

values pe_call_extern(evaluator *e, const ir_extern *external, values arguments) {
  if (arguments.count != external->argument_count)
    return PE_VALUES(e, pe_fault(e, "the C function '%s' takes %d arguments, but got %d", external->name,
                                 external->argument_count, arguments.count));
  for (int k = 0; k < arguments.count; k++) {
    value v = external->arguments[k].pointer ? arguments.at[k] : pe_none;
    PE_DISTRIBUTE_ALL(e, v, pe_call_extern(e, external, pe_replacing(e, arguments, k, v)));
  }
  ir_extern *site = XPU_COPY(e->arena, external, 1);
  ir_extern_argument *passing = XPU_COPY(e->arena, external->arguments, external->argument_count);
  site->arguments = passing;
  ir_list operands = {0};
  copy **copies = XPU_NEW(e->arena, copy *, arguments.count);
  for (int k = 0; k < arguments.count; k++) {
    const char *name = PE_FORMAT(e, "argument %d of %s", k + 1, external->name);
    const xpu_type *type = passing[k].type;
    if (passing[k].pointer && is_addressable(arguments.at[k])) {
      XPU_PUSH(e->arena, operands, address_of(e, type, arguments.at[k], name));
      continue;
    }
    values elements =
        passing[k].pointer ? elements_of(e, type, arguments.at[k], name) : PE_VALUES(e, arguments.at[k]);
    if (passing[k].pointer) passing[k].copied = elements.count;
    const char *refusal =
        PE_FORMAT(e, "%s changed its argument %d, which all iterations share: pass a local copy or an array",
                  external->name, k + 1);
    copies[k] = XPU_NEW(e->arena, copy, elements.count);
    for (int j = 0; j < elements.count; j++) {
      copies[k][j] = (copy){type, pe_convert(e, type, elements.at[j], name), pe_none, refusal};
      pe_flatten(e, type, copies[k][j].before, &operands);
    }
  }
  if (e->now.dead) return pe_nothing;
  returning r = {ir_emit(&e->now.b, IR_EXTERN, IR_VOID, operands.count, operands.at), 0};
  r.call->external = site;
  e->now.accesses++;
  values results = {0};
  if (external->returns) XPU_PUSH(e->arena, results, pe_assemble(e, external->returns, next_result, &r));
  for (int k = 0; k < arguments.count; k++)
    for (int j = 0; j < passing[k].copied; j++)
      copies[k][j].after = pe_assemble(e, passing[k].type, next_result, &r);
  for (int k = 0; k < arguments.count && !e->now.dead; k++)
    if (passing[k].copied) copy_back(e, arguments.at[k], copies[k], passing[k].copied);
  if (results.count) results.at[0] = pe_as_read(e, results.at[0]);
  return results;
}
