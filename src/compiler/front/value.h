/* The values that the evaluator computes with (value.c). */
#ifndef XPU_COMPILER_FRONT_VALUE_H
#define XPU_COMPILER_FRONT_VALUE_H

#include "base/scalar.h" /* before `value` names a type */
#include "compiler/front/bytecode.h"

typedef struct evaluator evaluator;

typedef enum value_kind {
  V_NONE, /* nothing will look at it */
  V_NIL,  /* `id` is 1 for a result that was not returned at all */
  V_BOOLEAN,
  V_NUMBER,
  V_STRING,  /* `what` is an interned pe_text */
  V_OBJECT,  /* a table, struct or closure that the iteration made: `id` in the heap */
  V_CELL,    /* a variable that a closure shares: `id` in the heap */
  V_OUTER,   /* a variable from outside: upvalue `id` of the captured function `what` */
  V_HOST,    /* a captured value: `what` is its xpu_case; inside a list, its leaf locates its record */
  V_PLACE,   /* an array, or a row or struct in memory: `what` is a pe_place, its leaves the indices */
  V_BUILTIN, /* number `id` */
  V_MESSAGE, /* a string that shows its leaves, which are not all known: see message.c */
  V_TEAM,
  V_METHOD, /* the member that the pe_text `what` names in the first argument of the coming call */
  V_STORED, /* only in a table: a number or boolean in the local array `id`, which is `inst` unless that is
               NULL */
  V_SLOT,   /* only in a table: a record of shape `id`, whose members are in columns */
  V_UNION   /* `what` is its pe_choices, its leaf the tag */
} value_kind;

/* Values of the same kind, `what` and `id` differ only in their leaves, which are IR. */
typedef struct value {
  value_kind kind;
  int id, leaf_count;
  const void *what;
  union {
    ir_inst *inst; /* the only leaf */
    ir_inst **leaves;
  };
  const char *name, *role; /* where the user's program got it from, for messages: "p.x", "field" */
} value;

typedef XPU_LIST(value) values;

typedef struct pe_text {
  size_t length;
  const char *bytes;
} pe_text;

typedef struct pe_choice {
  int code; /* of the tag */
  value value;
} pe_choice;
typedef XPU_LIST(pe_choice) pe_choices;

static const value pe_none = {.kind = V_NONE}, pe_nil = {.kind = V_NIL};
static const values pe_nothing = {0};

static inline ir_inst **pe_leaves(value *v) { return v->leaf_count == 1 ? &v->inst : v->leaves; }
static inline bool pe_is_integer(value v) { return v.kind == V_NUMBER && v.inst->type == IR_INT; }
static inline bool pe_is_absent(value v) { return v.kind == V_NIL && v.id; }
static inline bool pe_is_string(value v) { return v.kind == V_STRING || v.kind == V_MESSAGE; }
/* A captured table, function or array that is the same for a whole launch. */
static inline bool pe_is_fixed_object(value v) {
  return (v.kind == V_HOST || v.kind == V_PLACE) && !v.leaf_count;
}
static inline bool pe_is_constant(const ir_inst *inst) { return inst->op == IR_CONST; }
static inline value pe_at(values list, int k) { return k < list.count ? list.at[k] : pe_nil; }
static inline values pe_from(values list, int k) {
  return k < list.count ? (values){list.at + k, list.count - k, 0} : (values){0};
}
#define PE_VALUES(e, ...) pe_values((e), XPU_COUNT(((value[]){__VA_ARGS__})), (value[]){__VA_ARGS__})

values pe_values(evaluator *e, int count, const value *from);
/* A copy with `v` at position k. */
values pe_replacing(evaluator *e, values list, int k, value v);
value pe_scalar(ir_inst *inst);
value pe_integer(evaluator *e, int64_t n);
value pe_boolean(evaluator *e, bool b);
value pe_string(evaluator *e, const char *bytes, size_t length);
value pe_name(evaluator *e, const char *name);
/* The value of a nil, boolean, number or string, and back. */
value pe_constant(evaluator *e, const xpu_sample *sample);
xpu_sample pe_sample(value constant);
/* `v` with leaves of its own, the first of them kept. */
value pe_with_leaves(evaluator *e, value v, int count);
bool pe_same(value a, value b);
bool pe_has_object(value v);
/* Whether it stands for a shared variable: a V_CELL, a V_OUTER, or a union of those. */
bool pe_is_variable(value v);
/* The choices of a union, or the value as its own only choice. */
pe_choices pe_choices_of(evaluator *e, value v);
value pe_union(evaluator *e, ir_inst *tag, pe_choices choices);
ir_inst *pe_is_chosen(evaluator *e, value v, int code);
/* Which of `numbers` goes with the chosen one of `some`, two or more choices of the union `v`. */
ir_inst *pe_number_of_choice(evaluator *e, value v, pe_choices some, const int64_t *numbers);
ir_inst *pe_is_true(evaluator *e, value v);
ir_inst *pe_is_nil(evaluator *e, value v);
/* What `v` can still be, once it is known to be true or not, or nil or not. */
value pe_assume_true(evaluator *e, value v, bool truth);
value pe_assume_nil(evaluator *e, value v, bool nil);
/* A result that may not have been returned is a plain nil once it is in a variable or a table. */
value pe_as_given(evaluator *e, value v);
const char *pe_type_name(evaluator *e, value v);
/* "a nil value (field 'x')" */
const char *pe_describe(evaluator *e, value v);

#endif
