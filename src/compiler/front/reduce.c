/* Turns a kernel's results and the options `op`, `init` and `into` into one monoid, so that back ends need
 * know no operator. Each result has its scalars in the partial result; `minloc` and `maxloc` add the
 * iteration, and Lua code, which has no identity, adds a flag that says whether there is a value yet. */
#include "compiler/front/capture.h"
#include "compiler/front/heap.h"
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/parallel.h"
#include "compiler/front/paths.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/shape.h"
#include "compiler/front/static.h"
#include "compiler/front/struct.h"

#include <math.h>

typedef enum reducer { SUM, PROD, MIN, MAX, MINLOC, MAXLOC, AND, OR, FUNCTION } reducer;
static const char *const names[] = {"sum", "prod", "min", "max", "minloc", "maxloc", "and", "or"};

typedef struct pe_reduced {
  reducer op;
  value function, init;
  pe_shape *shape;
  values scalars; /* of this iteration; V_NONE where it returns nothing */
  ir_inst *present;
  bool dense;   /* every iteration of a reduction has a value */
  bool by_code; /* op is a function, or some part has its own meaning of it */
  ir_type *types;
  int first, slots; /* in the partial result */
} result;

static bool locates(const result *r) { return r->op == MINLOC || r->op == MAXLOC; }

static bool orders(const result *r) { return r->op == MIN || r->op == MAX; }

static bool multiplies_complex(const result *r) {
  return r->op == PROD && r->shape->shape.type && r->shape->shape.type->read_as;
}

static values as_values(evaluator *e, ir_inst *const *slots, int count) {
  values list = {0};
  for (int k = 0; k < count; k++) XPU_PUSH(e->arena, list, pe_scalar(slots[k]));
  return list;
}

/* ---- Values with operators of their own ---- */

static bool has_operator(evaluator *e, const pe_shape *shape, const char *name) {
  value metatable = shape->shape.type ? pe_methods(e, shape->shape.type) : shape->metatable;
  return metatable.kind == V_HOST && pe_raw_index(e, metatable, pe_name(e, name)).kind != V_NIL;
}

static values multiply(evaluator *e, const pe_shape *shape, ir_inst **a, ir_inst **b) {
  value product = pe_arithmetic(e, EVENT_MUL, pe_put_together(e, shape, a), pe_put_together(e, shape, b));
  return pe_take_apart(e, shape, product, "the product");
}

static void scalar_types(const xpu_shape *shape, ir_type **types) {
  if (shape->scalar) *(*types)++ = shape->scalar;
  for (int k = 0; k < shape->members.count; k++) scalar_types(shape->members.at[k], types);
}

/* Dual and complex numbers are multiplied and ordered as numbers, where all else goes field by field. */
static bool is_own(evaluator *e, const result *r, const pe_shape *shape) {
  return (orders(r) || r->op == PROD) && has_operator(e, shape, "__number") &&
         has_operator(e, shape, orders(r) ? "__lt" : "__mul");
}

static bool has_own_part(evaluator *e, const result *r, const pe_shape *shape) {
  bool found = is_own(e, r, shape);
  for (int k = 0; k < shape->shape.members.count && !found; k++)
    found = has_own_part(e, r, pe_member_shape(shape, k));
  return found;
}

/* ---- Describing the results ---- */

static bool is_list(evaluator *e, value v) {
  return pe_is_table(e, v) && pe_metamethod(e, v, "__call").kind == V_NIL;
}

static int length_of(evaluator *e, value list) {
  static const char reason[] = "the lists `op`, `init` and `out` must have a fixed length";
  ir_inst *length = pe_raw_length(e, list).inst;
  return (int)pe_known_integer(e, length, reason);
}

static reducer parse_op(evaluator *e, value op) {
  if (op.kind == V_NIL) return SUM;
  for (int k = 0; k < FUNCTION; k++)
    if (pe_same(op, pe_name(e, names[k]))) return (reducer)k;
  if (pe_is_function(e, op) || pe_host(op, XPU_IS_EXTERN) || (pe_is_table(e, op) && !is_list(e, op)))
    return FUNCTION;
  pe_refuse(e,
            "unknown op '%s': use \"sum\", \"prod\", \"min\", \"max\", \"minloc\", \"maxloc\", \"and\", "
            "\"or\" or a function",
            op.kind == V_STRING ? pe_member_name(e, NULL, op) : pe_type_name(e, op));
}

static void check_op(evaluator *e, const result *r, const pe_shape *part) {
  const xpu_shape *shape = &part->shape;
  bool logical = r->op == AND || r->op == OR;
  if (r->op == FUNCTION || is_own(e, r, part)) return;
  if (shape->scalar && (shape->scalar == IR_BOOL) != logical)
    pe_refuse(
        e, "op \"%s\" combines %s", names[r->op],
        logical
            ? "booleans, but the kernel returns a number"
            : "numbers, but the kernel returns a boolean; use \"and\" or \"or\", or return `c and 1 or 0`");
  if (!shape->scalar && (locates(r) || (shape->type && shape->type->read_as && r->op != SUM)))
    pe_refuse(e, "op \"%s\" needs a real number; give a function as op to combine such results",
              names[r->op]);
  for (int k = 0; k < shape->members.count; k++) check_op(e, r, pe_member_shape(part, k));
}

static values take_apart_if_any(evaluator *e, const result *r, value v) {
  PE_DISTRIBUTE_ALL(e, v, take_apart_if_any(e, r, v));
  int count = r->shape->scalars;
  return v.kind == V_NIL || e->now.dead ? (values){XPU_NEW(e->arena, value, count), count, count}
                                        : pe_take_apart(e, r->shape, v, "a result");
}

/* Integers become floats where any operand is one. */
static bool widen_types(result *r, values scalars) {
  bool changed = false;
  for (int k = 0; k < scalars.count; k++) {
    if (scalars.at[k].kind == V_NONE || scalars.at[k].inst->type <= r->types[k]) continue;
    r->types[k] = scalars.at[k].inst->type;
    changed = true;
  }
  return changed;
}

static void describe_result(evaluator *e, result *r, value op, value returned) {
  r->op = parse_op(e, op);
  r->function = op;
  if (r->op == FUNCTION && r->init.kind == V_NIL)
    pe_refuse(e, "a function as op needs `init`, the value to start from");
  value example = pe_example(e, returned).kind != V_NIL ? returned : r->init;
  if (example.kind == V_NIL)
    example = r->op >= AND   ? pe_boolean(e, false)
              : r->op >= MIN ? pe_scalar(pe_float(e, 0))
                             : pe_integer(e, 0);
  r->shape = pe_shape_of(e, example);
  check_op(e, r, r->shape);
  /* An empty table gets a slot that way too, since a GPU has no empty partial result. */
  r->by_code =
      r->op == FUNCTION || !r->shape->scalars || (!multiplies_complex(r) && has_own_part(e, r, r->shape));
  r->slots = r->shape->scalars + (locates(r) || r->by_code);
  ir_type *types = r->types = XPU_NEW(e->arena, ir_type, r->slots + 1);
  scalar_types(&r->shape->shape, &types);
  *types = locates(r) ? IR_INT : IR_BOOL;
  r->present = pe_op1(e, IR_NOT, pe_is_nil(e, returned));
  r->scalars = take_apart_if_any(e, r, returned);
  widen_types(r, r->scalars);
}

/* ---- Combining ---- */

static int64_t limit_of(const result *r) {
  return r->op == MAX || r->op == MAXLOC ? INT64_MIN : r->op == MIN || r->op == MINLOC ? INT64_MAX : 0;
}

static ir_inst *identity(evaluator *e, const result *r, int k) {
  ir_type type = r->types[k];
  const int64_t limit = limit_of(r);
  if (type == IR_BOOL) return ir_bool(e->now.kernel, r->op == AND);
  if (k == r->shape->scalars) return pe_int(e, INT64_MAX);
  if (type == IR_INT) return pe_int(e, limit ? limit : r->op == PROD);
  return pe_float(e, limit < 0 ? -HUGE_VAL
                     : limit   ? HUGE_VAL
                               : (double)(r->op == PROD && !(k && multiplies_complex(r))));
}

/* A partial result from scalars that are there if `present` holds. */
static ir_inst **make_partial(evaluator *e, const result *r, values scalars, ir_inst *present,
                              ir_inst *iteration) {
  ir_inst **slots = XPU_NEW(e->arena, ir_inst *, r->slots);
  for (int k = 0; k < r->slots; k++) {
    ir_inst *x = k == r->shape->scalars ? (locates(r) ? iteration : present)
                 : k < scalars.count    ? scalars.at[k].inst
                                        : NULL;
    if (x && x->type != r->types[k]) x = pe_widen(e, x, present);
    slots[k] = x ? pe_select(e, present, x, identity(e, r, k)) : identity(e, r, k);
  }
  return slots;
}

static ir_inst *is_nan(evaluator *e, ir_inst *x) { return pe_op1(e, IR_NOT, pe_op(e, IR_EQ, x, x)); }

/* Whether `b` is strictly better than `a`, where NaN beats every number. */
static ir_inst *beats(evaluator *e, const result *r, ir_inst *b, ir_inst *a) {
  ir_inst *no_better = r->op == MIN || r->op == MINLOC ? pe_op(e, IR_LE, a, b) : pe_op(e, IR_LE, b, a);
  return pe_op1(e, IR_NOT, pe_op(e, IR_OR, no_better, is_nan(e, a)));
}

/* The better of the two. Few operations wait for `a`, which is the total so far. */
static ir_inst *best_of(evaluator *e, const result *r, ir_inst *a, ir_inst *b) {
  return pe_select(e, is_nan(e, b), b, pe_op(e, r->op == MIN || r->op == MINLOC ? IR_MIN : IR_MAX, a, b));
}

/* As `beats`, by `__lt`. A value that is not `<=` itself stands for NaN. */
static ir_inst *beats_whole(evaluator *e, const result *r, const pe_shape *shape, value b, value a) {
  ir_inst *better = pe_is_true(e, r->op == MIN ? pe_order(e, EVENT_LT, b, a) : pe_order(e, EVENT_LT, a, b));
  if (!has_operator(e, shape, "__le")) return better;
  better = pe_op(e, IR_OR, better, pe_op1(e, IR_NOT, pe_is_true(e, pe_order(e, EVENT_LE, b, b))));
  return pe_op(e, IR_AND, better, pe_is_true(e, pe_order(e, EVENT_LE, a, a)));
}

static values choose_scalars(evaluator *e, ir_inst *second, ir_inst **a, ir_inst **b, int count) {
  values chosen = {0};
  for (int k = 0; k < count; k++) XPU_PUSH(e->arena, chosen, pe_scalar(pe_select(e, second, b[k], a[k])));
  return chosen;
}

static values combine_parts(evaluator *e, const result *r, const pe_shape *shape, ir_inst **a, ir_inst **b) {
  static const ir_op plain[] = {[SUM] = IR_ADD, [PROD] = IR_MUL, [AND] = IR_AND, [OR] = IR_OR};
  if (shape->shape.scalar)
    return PE_VALUES(e, pe_scalar(orders(r) ? best_of(e, r, *a, *b) : pe_op(e, plain[r->op], *a, *b)));
  if (is_own(e, r, shape))
    return r->op == PROD
               ? multiply(e, shape, a, b)
               : choose_scalars(
                     e, beats_whole(e, r, shape, pe_put_together(e, shape, b), pe_put_together(e, shape, a)),
                     a, b, shape->scalars);
  values combined = {0};
  for (int k = 0; k < shape->shape.members.count; k++) {
    values part = combine_parts(e, r, pe_member_shape(shape, k), a + combined.count, b + combined.count);
    for (int j = 0; j < part.count; j++) XPU_PUSH(e->arena, combined, part.at[j]);
  }
  return combined;
}

static values apply_function(evaluator *e, const result *r, ir_inst **a, ir_inst **b) {
  values operands = PE_VALUES(e, pe_put_together(e, r->shape, a), pe_put_together(e, r->shape, b));
  return pe_take_apart(e, r->shape, pe_first(e, pe_call(e, r->function, operands, 1)), "what op returns");
}

static values combine_by_code(evaluator *e, const result *r, ir_inst **a, ir_inst **b) {
  int flag = r->shape->scalars;
  pe_label *label = pe_open(e);
  for (int side = 0; side < 2; side++) {
    pe_leave_if(e, label, pe_op1(e, IR_NOT, (side ? b : a)[flag]), as_values(e, side ? a : b, r->slots));
  }
  values combined = r->op == FUNCTION ? apply_function(e, r, a, b) : combine_parts(e, r, r->shape, a, b);
  XPU_PUSH(e->arena, combined, pe_boolean(e, true));
  pe_leave(e, label, combined);
  return pe_close(e, label);
}

/* `in_order` says whether all of `b` comes after `a`, which saves comparing their iterations. */
static values combine(evaluator *e, const result *r, ir_inst **a, ir_inst **b, ir_inst *in_order) {
  if (r->by_code) return combine_by_code(e, r, a, b);
  if (!locates(r)) return combine_parts(e, r, r->shape, a, b);
  ir_inst *earlier =
      pe_op(e, IR_AND, pe_op(e, IR_LT, b[1], a[1]), pe_op1(e, IR_NOT, beats(e, r, a[0], b[0])));
  ir_inst *is_first = r->dense ? ir_bool(e->now.kernel, false) : pe_op(e, IR_EQ, a[1], identity(e, r, 1));
  earlier = pe_select(e, in_order, is_first, earlier);
  /* Asked the other way round, GCC makes one comparison wait for the other. */
  ir_inst *keeps = pe_op(e, IR_AND, pe_op1(e, IR_NOT, beats(e, r, b[0], a[0])), pe_op1(e, IR_NOT, earlier));
  return PE_VALUES(e, pe_scalar(pe_select(e, earlier, b[0], best_of(e, r, a[0], b[0]))),
                   pe_scalar(pe_select(e, keeps, a[1], b[1])));
}

static ir_inst **add_arguments(evaluator *e, ir_function *function, const pe_parallel *p) {
  ir_list added = {0};
  for (const result *r = p->results; r < p->results + p->result_count; r++)
    for (int k = 0; k < r->slots; k++) XPU_PUSH(e->arena, added, pe_add_argument(e, function, r->types[k]));
  return added.at;
}

/* Returns false if it found that a type must widen. */
static bool make_combine(evaluator *e, pe_parallel *p) {
  ir_function *function = p->loop->combine = pe_begin_function(e, "combine", &p->heap);
  ir_inst **a = add_arguments(e, function, p), **b = add_arguments(e, function, p);
  ir_inst *in_order = pe_add_argument(e, function, IR_BOOL);
  ir_list results = {0};
  for (result *r = p->results; r < p->results + p->result_count; r++) {
    values combined = combine(e, r, a + r->first, b + r->first, in_order);
    if (widen_types(r, combined)) return false;
    for (int k = 0; k < combined.count; k++) XPU_PUSH(e->arena, results, combined.at[k].inst);
  }
  pe_end_function(e, function, results);
  return true;
}

static values init_scalars(evaluator *e, const result *r) {
  values scalars = pe_take_apart(e, r->shape, r->init, "init");
  if (e->now.dead) pe_refuse(e, "init must have the same shape as what the kernel returns");
  return scalars;
}

/* ---- Delivering ---- */

/* `init` counts as iteration -1, and has no indices. */
static void deliver_indices(evaluator *e, const pe_parallel *p, pe_outlet *out, ir_inst *iteration) {
  ir_inst *found = pe_unsigned_less(e, iteration, pe_int(e, INT64_MAX)), *indices[XPU_MAX_RANK];
  for (int k = p->loop->rank - 1; k >= 0; k--) {
    const pe_axis *axis = &p->axes[k];
    ir_inst *offset = pe_op(e, IR_MUL, k ? pe_op(e, IR_MOD, iteration, axis->count) : iteration, axis->step);
    indices[k] = pe_select(e, found, pe_op(e, IR_ADD, axis->first, offset), pe_int(e, 0));
    iteration = pe_op(e, IR_IDIV, iteration, axis->count);
  }
  for (int k = 0; k < p->loop->rank; k++)
    pe_deliver(e, out, pe_shape_of(e, pe_integer(e, 0)), &indices[k], found);
}

/* A dense `combine` may pass over values that equal the identity. If all do, the first iteration has the
 * best. */
static ir_inst *best_iteration(evaluator *e, const pe_parallel *p, const result *r, ir_inst **total) {
  ir_inst *all_alike = pe_op(e, IR_EQ, total[0], identity(e, r, 0));
  for (int k = 0; k < p->loop->rank; k++)
    all_alike = pe_op(e, IR_AND, all_alike, pe_op(e, IR_LT, pe_int(e, 0), p->axes[k].count));
  return pe_select(e, all_alike, pe_int(e, 0), total[1]);
}

/* The type of the field or element that a table's member goes to, or NULL. */
static const xpu_type *type_at(evaluator *e, const xpu_type *type, const xpu_sample *key) {
  if (type->kind != XPU_STRUCT) return type->element;
  const bool by_position = key->sort == XPU_IS_INTEGER && key->scalar.i >= 1 && key->scalar.i <= type->count;
  const xpu_field *field =
      by_position ? &type->fields[key->scalar.i - 1] : pe_field_named(type, pe_constant(e, key));
  return field ? field->type : NULL;
}

/* With no value yet, a `min` or `max` of integers is the greatest or least that its place can hold. That is a
 * field of its own struct, or else part of a row with so many axes of `type`, which may be NULL. */
static void fit_limits(evaluator *e, int64_t limit, const pe_shape *shape, ir_inst **scalars,
                       const xpu_type *type, int axes) {
  if (shape->shape.type) type = shape->shape.type, axes = 0;
  if (shape->shape.scalar == IR_INT && type && type->kind < XPU_BOOL) {
    ir_inst *is_limit = pe_op(e, IR_EQ, *scalars, pe_int(e, limit));
    *scalars = xpu_is_float(type)
                   ? pe_select(e, is_limit, pe_float(e, (double)limit * HUGE_VAL), pe_to_float(e, *scalars))
                   : pe_select(e, is_limit, pe_int(e, limit > 0 ? type->greatest : type->least), *scalars);
  }
  for (int k = 0; k < shape->shape.members.count; scalars += pe_member_shape(shape, k++)->scalars) {
    const pe_shape *member = pe_member_shape(shape, k);
    fit_limits(e, limit, member, scalars, type && axes <= 0 ? type_at(e, type, &member->shape.key) : type,
               axes - 1);
  }
}

/* The outlet itself sees to a plain number, and to those that it puts one after another. */
static void fit_limits_of_fields(evaluator *e, const result *r, ir_inst **slots, const pe_outlet *out) {
  const bool scans = out->kind == PE_TO_SCAN;
  const value array = scans ? pe_at(out->values, out->delivered) : out->into;
  const pe_place *place = array.kind == V_PLACE ? array.what : NULL;
  const int axes = place ? place->open_axes - (scans ? out->indices.count : 1) : 0;
  if (orders(r) && !r->shape->shape.scalar && !(place && !axes && xpu_is_scalar(place->type)))
    fit_limits(e, limit_of(r), r->shape, slots, place ? place->type : NULL, axes);
}

void pe_deliver_total(evaluator *e, const pe_parallel *p, ir_inst **total, pe_outlet *out) {
  e->now.combining = true;
  bool partial = e->request->share && out->kind == PE_TO_HOST;
  for (const result *r = p->results; r < p->results + p->result_count && !e->now.dead; r++) {
    ir_inst **slots = total + r->first;
    if (locates(r) && r->dense) slots[1] = best_iteration(e, p, r, slots);
    if (r->init.kind != V_NIL && !partial) {
      values combined =
          combine(e, r, make_partial(e, r, init_scalars(e, r), ir_bool(e->now.kernel, true), pe_int(e, -1)),
                  slots, ir_bool(e->now.kernel, false));
      for (int k = 0; k < combined.count; k++)
        slots[k] = r->types[k] == IR_F64 ? pe_to_float(e, combined.at[k].inst) : combined.at[k].inst;
    }
    pe_retype(r->shape, r->types);
    out->limit = r->init.kind == V_NIL ? limit_of(r) : 0;
    if (r->init.kind == V_NIL || partial) fit_limits_of_fields(e, r, slots, out);
    ir_inst *there = partial && r->by_code ? slots[r->shape->scalars] : NULL;
    if (r->by_code && !partial && r->init.kind == V_NIL)
      pe_check(
          e, slots[r->shape->scalars],
          PE_FORMAT(
              e,
              "op \"%s\" needs `init` here: there is no value yet, and these have an operator of their own",
              names[r->op]),
          NULL);
    pe_deliver(e, out, r->shape, slots, locates(r) ? pe_op(e, IR_LT, slots[1], pe_int(e, INT64_MAX)) : there);
    if (locates(r)) deliver_indices(e, p, out, slots[1]);
  }
  e->now.combining = false;
}

ir_function *pe_make_delivery(evaluator *e, pe_parallel *p, const char *name, pe_outlet *out) {
  ir_function *function = pe_begin_function(e, name, &p->heap);
  pe_deliver_total(e, p, add_arguments(e, function, p), out);
  pe_end_function(e, function, out->slots);
  return function;
}

static int count_results(evaluator *e, values returned, value ops) {
  while (returned.count && pe_example(e, returned.at[returned.count - 1]).kind == V_NIL) returned.count--;
  int listed = is_list(e, ops) ? length_of(e, ops) : -1;
  if (listed == 0 || (listed > 0 && returned.count && listed != returned.count))
    pe_refuse(e, "the kernel returns %d values, but `op` lists %d", returned.count, listed);
  return returned.count ? returned.count : listed > 0 ? listed : 1;
}

static void describe_results(evaluator *e, pe_parallel *p, values returned) {
  int count = p->result_count = count_results(e, returned, p->op);
  bool listed = (count > 1 || is_list(e, p->op)) && pe_is_table(e, p->init);
  if (listed && length_of(e, p->init) > count)
    pe_refuse(e, "there are %d results, but `init` lists %d", count, length_of(e, p->init));
  result *all = p->results = XPU_NEW(e->arena, result, count);
  for (int k = 0; k < count; k++) {
    e->now.dead =
        false; /* a body that always faults has ended already; what is emitted for it here is dropped */
    all[k].first = k ? all[k - 1].first + all[k - 1].slots : 0;
    all[k].init = listed ? pe_raw_index(e, p->init, pe_integer(e, k + 1)) : p->init;
    describe_result(e, &all[k], is_list(e, p->op) ? pe_raw_index(e, p->op, pe_integer(e, k + 1)) : p->op,
                    pe_at(returned, k));
    all[k].dense = p->out.kind == V_NIL && pe_is_constant(all[k].present) && all[k].present->integer;
    p->loop->ordered |= all[k].by_code;
  }
}

static void make_store(evaluator *e, pe_parallel *p) {
  pe_outlet out = {.kind = PE_TO_SCAN, .indices = p->indices};
  pe_begin_function(e, "out", &p->heap);
  int count = pe_is_table(e, p->out) ? length_of(e, p->out) : 1;
  for (int k = 0; k < count; k++)
    XPU_PUSH(e->arena, out.values,
             pe_is_table(e, p->out) ? pe_raw_index(e, p->out, pe_integer(e, k + 1)) : p->out);
  if (count < p->result_count)
    pe_refuse(e, "`out` must list an array for each of the scan's %d results", p->result_count);
  p->loop->store = pe_make_delivery(e, p, "store", &out);
}

void pe_end_reduction(evaluator *e, pe_parallel *p, values returned) {
  if (e->now.dead) e->now.heap = pe_fork(e, &p->heap);
  e->now.dead = false;
  describe_results(e, p, returned);
  const result *end = p->results + p->result_count;
  pe_branch body = {e->now.heap, e->now.b, false};
  pe_begin_function(e, "init", &p->heap);
  for (result *r = p->results; r < end; r++)
    if (r->init.kind != V_NIL) widen_types(r, init_scalars(e, r));
  e->now.combining = true;
  while (!make_combine(e, p)) continue;
  e->now.combining = false;
  if (p->out.kind != V_NIL) make_store(e, p);

  pe_else(e, &body);
  ir_list partial = {0};
  for (const result *r = p->results; r < end; r++) {
    ir_inst **slots = make_partial(e, r, r->scalars, r->present, p->iteration);
    for (int k = 0; k < r->slots; k++) {
      XPU_PUSH(e->arena, partial, slots[k]);
      XPU_PUSH(e->arena, p->loop->identity, identity(e, r, k));
    }
  }
  pe_end_function(e, p->loop->body, partial);
}
