/* The partial evaluator: runs bytecode on values of which only numbers and booleans are unknown.
 *
 * Functions, strings, metatables and the shapes of tables are resolved here, and what remains is appended
 * to the IR. A value that differs between paths is a union: a tag in the IR and the choices that it selects.
 * When the evaluator finds that it should have known something earlier (a loop must be unrolled, a number
 * must be constant), it records that and starts again.
 *
 * After a certain fault or a jump the path is `dead`: operations then do nothing and yield V_NONE. */
#ifndef XPU_COMPILER_FRONT_EVALUATOR_H
#define XPU_COMPILER_FRONT_EVALUATOR_H

#include "compiler/front/bytecode.h"

enum {
  PE_MAX_UNROLL = 4096, /* passes of a loop that builds a table, hence the longest local table */
  PE_SMALL_UNROLL = 32, /* passes of a loop that is unrolled only to keep tables in registers */
  PE_MAX_CHOICES = 4096 /* in one union, besides nil */
};

/* ---- Values (value.c) ---- */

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

typedef struct pe_field {
  value key, value; /* the key is a constant */
} pe_field;

typedef struct pe_object {
  const bc_function *function; /* of a closure, whose items are its upvalues */
  const xpu_type *type;        /* of a struct, whose fields are in order, or of a fixed array */
  values items;                /* keys 1, 2, ...; a cell has one */
  XPU_LIST(pe_field) fields;
  value metatable;
  ir_inst *token; /* unless it is NULL or 0, objects with the same token are one table */
  int local;      /* from 1: the items are in this local array of the IR, and only their count is here */
  const bool *integers; /* in a local array of floats: which items are surely integers, or NULL */
  bool replaced;        /* it was part of a struct until that part was assigned to */
  int birth;            /* tells an object from others of its shape */
  int stamp;            /* of the only heap that may change it in place */
} pe_object;

/* Object 0 is the iteration's random stream. */
typedef struct pe_heap {
  XPU_LIST(pe_object *) objects;
  int stamp;
} pe_heap;

/* A moment in the life of the heap. Joins renumber only the objects made after their mark. */
typedef struct pe_mark {
  int objects, stamp;
} pe_mark;

typedef struct pe_edge {
  values values;
  pe_heap heap;
  ir_builder builder; /* where its jump will go */
  int serial;
} pe_edge;

/* A BLOCK that paths are leaving. */
typedef struct pe_label {
  ir_inst *block;
  ir_region *outer;
  pe_mark mark;
  XPU_LIST(pe_edge) edges;
  struct pe_label *parent;
} pe_label;

/* What earlier attempts and calls have shown about a function. */
typedef struct pe_history {
  const char *file;
  bool library, must_inline, touches_arrays;
  int size; /* instructions, when it was last inlined */
} pe_history;

typedef struct pe_frame {
  bc_function *function;
  value closure;
  values registers, varargs;
  values open; /* all results of the last call or `...`, if it asked for all */
  int pc, wanted;
  int survivors; /* of its objects, at the last collection */
  pe_mark mark;
  pe_label *exit, **labels, **repeats; /* by the order of nodes */
  uint64_t path;                       /* tells this chain of calls from others */
  const ir_site *site;
  struct pe_frame *caller;
} pe_frame;

typedef enum pe_unrolling {
  PE_ROLLED,
  PE_UNROLL_IF_CONSTANT, /* if it has few passes, and always as many */
  PE_UNROLL_IF_SMALL,    /* also if their number is the length of a captured table */
  PE_UNROLL
} pe_unrolling;

/* What is known of an instruction besides its operands. */
typedef struct pe_fact {
  ir_inst *only;         /* a phi has this value, or one that nothing looks at */
  xpu_case *length_of;   /* it is the length of this captured table */
  ir_inst *fits, *check; /* it is from pe_integer_if_it_fits: its condition, and the CHECK for that */
} pe_fact;

/* A loop of the program, in one chain of calls. */
typedef struct pe_loop {
  uint64_t path;
  ir_inst *inst; /* its latest form */
  pe_unrolling unrolling;
  bool too_long;      /* to unroll only for speed */
  bool separates;     /* its tables: see aliases.c */
  const char *reason; /* what to say if unrolling fails */
} pe_loop;

/* A loop that is being evaluated. A jump to `again` starts it anew, to heed what has been learned of it. */
typedef struct pe_active_loop {
  pe_loop *loop;
  pe_unrolling heeded;
  int open_exits; /* that it may or may not take, while it is being unrolled */
  jmp_buf again;
  struct pe_active_loop *outer;
} pe_active_loop;

typedef struct evaluator {
  xpu_arena *arena; /* emptied when an attempt fails */
  /* These outlive an attempt. */
  xpu_arena *lasting;
  xpu_host *host;
  const xpu_request *request;
  xpu_compiled *compiled;
  xpu_capture *capture;
  jmp_buf again;
  int switches_fixed; /* to see if a refusal was for code that this launch does not run */
  bool learned;       /* this attempt's code is out of date */
  int serial;
  int64_t steps;
  xpu_text notes;
  XPU_LIST(pe_text *) texts;
  XPU_LIST(pe_loop *) loops;
  XPU_LIST(xpu_case *) captured; /* tables, functions and arrays outside lists */
  XPU_LIST(xpu_case *) functions;
  XPU_LIST(xpu_int) enumerated; /* the addresses of lists that hold arrays */
  XPU_LIST(ir_array) arrays;
  XPU_LIST(struct pe_place *) places;
  XPU_LIST(int) shared; /* the arrays that the calls of team:shared stand for, in turn */
  const char *block;    /* this launch's, or NULL since the capture grew */
  /* These belong to one attempt. */
  struct pe_attempt {
    ir_kernel *kernel;
    ir_builder b;
    bool dead;
    pe_heap heap;
    pe_frame *frame;
    pe_label *label;
    pe_active_loop *loop;
    int shared_count;
    int team_objects; /* in a team's loop: the objects before this one are the team's, and read-only */
    bool combining;
    ir_inst *last_switch; /* the latest condition that is the same for a whole launch */
    int unrolled;         /* how many times the code at hand is being repeated */
    int accesses, depth;
    int discarded;           /* instructions of loop passes that were evaluated again */
    XPU_LIST(pe_fact) facts; /* by instruction */
    XPU_LIST(struct pe_outline *) outlines;
    XPU_LIST(struct pe_store) waiting; /* see pe_assign_soon */
    pe_history *outlined;              /* the function that is being compiled for a CALL */
  } now;
} evaluator;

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

static inline ir_inst *pe_int(evaluator *e, int64_t n) { return ir_int(e->now.kernel, n); }
static inline ir_inst *pe_float(evaluator *e, double x) { return ir_float(e->now.kernel, IR_F64, x); }
static inline ir_inst *pe_op1(evaluator *e, ir_op op, ir_inst *x) { return ir_unary(&e->now.b, op, x); }
static inline ir_inst *pe_op(evaluator *e, ir_op op, ir_inst *x, ir_inst *y) {
  return ir_binary(&e->now.b, op, x, y);
}
static inline ir_inst *pe_select(evaluator *e, ir_inst *c, ir_inst *yes, ir_inst *no) {
  return ir_select(&e->now.b, c, yes, no);
}

/* ---- The heap (heap.c) ---- */

value pe_new_object(evaluator *e, value_kind kind, pe_object object);
static inline const pe_object *pe_object_of(const evaluator *e, value v) {
  return e->now.heap.objects.at[v.id];
}
pe_object *pe_change(evaluator *e, value v);
pe_object pe_copy_object(evaluator *e, const pe_object *object);
/* A copy that goes its own way. */
pe_heap pe_fork(evaluator *e, pe_heap *heap);
pe_mark pe_mark_heap(evaluator *e);
/* Makes a register a cell, if it is not one yet. */
value pe_box(evaluator *e, value *reg);
/* The type that all items share, with integers passing as floats, or IR_VOID. */
ir_type pe_item_type(evaluator *e, const pe_object *object);
/* Whether an item is an integer, wherever it is kept; and which are, were they to go to floats. */
bool pe_item_is_integer(evaluator *e, const pe_object *object, int position);
bool *pe_integer_items(evaluator *e, const pe_object *object);
value pe_load_item(evaluator *e, const pe_object *object, int position);
int pe_new_local(evaluator *e, ir_type type, int length);
/* Writes an object's items to a local array, and reads them back. */
void pe_store_items(evaluator *e, const pe_object *object, int local);
values pe_load_items(evaluator *e, const pe_object *object);
ir_inst *pe_local_load(evaluator *e, int local, ir_inst *position);
void pe_local_store(evaluator *e, int local, ir_inst *position, ir_inst *item);

/* ---- Errors (report.c) ---- */

/* What cannot be compiled. */
_Noreturn void pe_refuse(evaluator *e, const char *format, ...) XPU_PRINTF(2);
/* Makes the next refusal final: after running out of room, another attempt would only do so again. */
void pe_stop_trying(evaluator *e);
/* Refuses an assignment to something that all iterations share. */
_Noreturn void pe_refuse_sharing(evaluator *e, const char *name);
/* What is an error in Lua too, if the iteration gets here. Each "\1" shows one of `shown`. */
value pe_fault(evaluator *e, const char *format, ...) XPU_PRINTF(2);
void pe_fault_showing(evaluator *e, const char *message, int count, ir_inst *const *shown);
/* Faults unless `condition` holds. `shown` may be NULL. */
void pe_check(evaluator *e, ir_inst *condition, const char *message, ir_inst *shown);
/* The message shows the value and both limits. */
void pe_check_range(evaluator *e, ir_inst *x, ir_inst *low, ir_inst *high, const char *message);
#define PE_FORMAT(e, ...) xpu_arena_format((e)->arena, __VA_ARGS__)

/* ---- Strings that are put together (message.c) ---- */

value pe_concatenate(evaluator *e, value a, value b);
/* A number or boolean as a string, by a conversion of C's printf or, for "", as `tostring` writes it. */
value pe_show_scalar(evaluator *e, ir_inst *scalar, const char *format);
/* Stands for the address that `tostring` gives of a table or a function. */
value pe_show_object(evaluator *e, value v);
/* For looking into a value: starts again or refuses if it is a V_MESSAGE. */
void pe_need_text(evaluator *e, value v);
/* Whether two strings surely differ, by their text before any number. */
bool pe_start_differently(value a, value b);
/* Emits a PRINT or a FAULT that shows a string. */
void pe_report(evaluator *e, ir_op op, value string);

/* ---- Paths that part and meet (paths.c, join.c) ---- */

pe_label *pe_open(evaluator *e);
/* Ends this path with a jump to the label. */
void pe_leave(evaluator *e, pe_label *label, values carried);
/* Goes on where all those jumps meet, with their values joined. */
values pe_close(evaluator *e, pe_label *label);
void pe_kill(evaluator *e);
/* Drops the objects made since the mark that `roots` do not reach, and returns the roots renumbered. */
values pe_collect(evaluator *e, values roots, pe_mark mark);

/* Between these two, the path where `condition` holds, which must end. Then the other. */
typedef struct pe_branch {
  pe_heap heap;
  ir_builder builder;
  bool dead;
} pe_branch;
pe_branch pe_if(evaluator *e, ir_inst *condition);
void pe_else(evaluator *e, const pe_branch *branch);

/* `condition ? yes : no` for any values. */
value pe_choose(evaluator *e, ir_inst *condition, value yes, value no);

/* Between these two, code that runs for each `index` from 0 to count - 1 and leaves the heap as it was. */
typedef struct pe_counting {
  pe_label *exit;
  pe_heap heap;
  ir_inst *loop, *index, *last;
} pe_counting;
pe_counting pe_begin_count(evaluator *e, ir_inst *count);
void pe_end_count(evaluator *e, pe_counting *counting);

typedef struct pe_split {
  value whole;
  int next;
  pe_label *label;
  pe_branch branch;
} pe_split;
/* Starts the path of each choice in turn. The caller leaves it for `split->label`. */
bool pe_next_choice(evaluator *e, pe_split *split, value *choice);

/* If `v` is a union, evaluates `again` with `v` set to each choice and returns what they join to. */
#define PE_DISTRIBUTE_ALL(e, v, again) PE_DISTRIBUTE_(e, v, again, pe_close((e), split.label))
#define PE_DISTRIBUTE(e, v, again)                                                                           \
  PE_DISTRIBUTE_(e, v, PE_VALUES(e, again), pe_first(e, pe_close((e), split.label)))
#define PE_DISTRIBUTE_(e, v, carried, joined)                                                                \
  if ((v).kind == V_UNION) {                                                                                 \
    pe_split split = {.whole = (v), .label = pe_open(e)};                                                    \
    while (pe_next_choice((e), &split, &(v))) pe_leave((e), split.label, (carried));                         \
    return joined;                                                                                           \
  }
static inline value pe_first(const evaluator *e, values list) {
  return e->now.dead ? pe_none : pe_at(list, 0);
}

/* Gives every reference to a table made since the mark a copy of its own (aliases.c). */
values pe_separate(evaluator *e, values roots, pe_mark mark);
ir_inst *pe_are_copies(evaluator *e, value a, value b);
void pe_set_in_copies(evaluator *e, value table, value key, value item,
                      void (*set)(evaluator *, value, value, value));

/* Joins the edges into the current heap, adds phis to `block` and ends each edge with its jump. */
values pe_join(evaluator *e, ir_inst *block, pe_edge *edges, int count, pe_mark mark);
/* Joins edges[1], which repeats a loop, into edges[0], its header. If that changes nothing, ends the edge
 * with its jump and returns true. */
bool pe_join_loop(evaluator *e, ir_inst *loop, pe_edge edges[2], pe_mark mark);

/* ---- Knowing values while compiling (static.c) ---- */

_Noreturn void pe_start_again(evaluator *e);
/* Starts again, with loops unrolled and captured numbers fixed, if that can make `inst` constant. */
void pe_need_constant(evaluator *e, ir_inst *inst, const char *reason);
/* The same, also where an unknown may cancel, as `i` does in `k - i` for k from i on. Otherwise refuses. */
_Noreturn void pe_insist_on_constant(evaluator *e, ir_inst *inst, const char *reason);
/* Asks for the short loops that `inst` counts with to be unrolled. */
void pe_prefer_constant(evaluator *e, ir_inst *inst, pe_unrolling how);
/* Fixes the lengths of the short captured tables that `inst` is made from, if it is made from nothing else.
 */
void pe_prefer_fixed_lengths(evaluator *e, ir_inst *inst);
pe_fact *pe_fact_of(evaluator *e, const ir_inst *inst);
/* Starts again with a loop unrolled, or refuses for `reason` if it is already. */
_Noreturn void pe_need_unrolling(evaluator *e, const ir_inst *loop, const char *reason);
/* Whether an integer lies in 1..count, for a captured number near this launch's; a guard then says how near.
 */
bool pe_stays_within(evaluator *e, ir_inst *inst, int count);
/* The range of an integer in this launch, if it can be told; the code is then specialised on it. */
bool pe_reach(evaluator *e, ir_inst *inst, int64_t *low, int64_t *high);
/* This launch's argument block. */
const char *pe_block(evaluator *e);
bool pe_is_launch_constant(const ir_inst *inst);
/* The scalar at an offset of the argument block. */
ir_inst *pe_read_block(evaluator *e, ir_inst *offset, xpu_kind kind);

/* ---- Captured values (capture.c) ---- */

/* Forgets all that was captured. */
void pe_start_capture(evaluator *e);
value pe_root(evaluator *e, int number, const char *name);
value pe_methods(evaluator *e, const xpu_type *type);
value pe_library(evaluator *e, const char *module);
/* Reserves bytes in the argument block. */
int64_t pe_reserve(evaluator *e, size_t size);
/* What a captured value is, or NULL for any other value. */
const xpu_sample *pe_host(value v, xpu_sort sort);
bc_function *pe_host_function(evaluator *e, value function);
value pe_host_upvalue(evaluator *e, value function, int index);
value pe_host_metatable(evaluator *e, value table);
/* What a number that is outside a captured list gives. */
typedef enum pe_outside {
  PE_OUTSIDE_FAULTS,
  PE_OUTSIDE_IS_NIL,
  PE_OUTSIDE_ENDS /* nil, and only the key after the last is ever tried */
} pe_outside;
/* By raw access. */
value pe_host_get(evaluator *e, value table, value key, pe_outside outside);
ir_inst *pe_host_length(evaluator *e, value table);
/* The length that a captured table has in this launch, wherever its list has it, or -1 if that varies. */
int64_t pe_common_length(evaluator *e, const xpu_case *table);
/* Specialises the code on that length. */
void pe_fix_length(evaluator *e, xpu_case *table);
ir_inst *pe_host_identity(evaluator *e, value v);
values pe_host_keys(evaluator *e, value table);
/* Whether a table's elements are known one by one, since they do not fit in a list of records. */
bool pe_host_is_enumerated(value table);
/* Whether two arrays lie in one allocation; the code is then specialised on that. */
bool pe_share_memory(evaluator *e, int a, int b);
/* Has each launch keep the value for its results. Returns 0 if it cannot. */
int pe_host_keep(evaluator *e, value v);

/* ---- Operators (arithmetic.c, compare.c) ---- */

/* `b` repeats `a` for the unary ones. */
value pe_arithmetic(evaluator *e, bc_event event, value a, value b);
/* EVENT_LT or EVENT_LE. */
value pe_order(evaluator *e, bc_event event, value a, value b);
value pe_equal(evaluator *e, value a, value b, bool raw);
ir_inst *pe_compare_numbers(evaluator *e, ir_op op, ir_inst *a, ir_inst *b);
ir_inst *pe_unsigned_less(evaluator *e, ir_inst *a, ir_inst *b);
ir_inst *pe_to_float(evaluator *e, ir_inst *number);
/* An integer as a float, which must be exact wherever `matters` holds (NULL: always). */
ir_inst *pe_widen(evaluator *e, ir_inst *number, ir_inst *matters);
ir_inst *pe_fits_integer(evaluator *e, ir_inst *number);
ir_inst *pe_is_whole(evaluator *e, ir_inst *number);
/* A whole float as an integer; the message shows the float. */
ir_inst *pe_to_integer(evaluator *e, ir_inst *number, const char *message);
/* What Lua makes of a whole float: an integer, unless none can hold it. This is an integer, which turns back
 * into any such float and faults only if it is used as it is. The second, when all code is made, sees to
 * that. */
ir_inst *pe_integer_if_it_fits(evaluator *e, ir_inst *whole, const char *message);
void pe_check_used_integers(evaluator *e);
ir_inst *pe_math(evaluator *e, ir_math function, ir_inst *x, ir_inst *y);

/* ---- Indexing (index.c, table.c, struct.c, place.c) ---- */

value pe_index(evaluator *e, value container, value key);
values pe_assign(evaluator *e, value container, value key, value item);
value pe_length(evaluator *e, value v);
value pe_raw_index(evaluator *e, value table, value key);
values pe_raw_assign(evaluator *e, value table, value key, value item);
value pe_raw_length(evaluator *e, value table);
value pe_metatable(evaluator *e, value v);
value pe_metamethod(evaluator *e, value v, const char *name);
/* The first operand's, else the second's. */
value pe_either_metamethod(evaluator *e, value a, value b, const char *name);
/* Whether a value is a union of anything but tables or structs with one metatable. */
bool pe_mixes_classes(evaluator *e, value v);
bool pe_is_function(evaluator *e, value v);
bool pe_is_table(evaluator *e, value v);
/* The keys that a table, struct or fixed array may have. */
values pe_keys(evaluator *e, value v);
/* The type of a struct or fixed array, wherever it is, or NULL. */
const xpu_type *pe_record_type(evaluator *e, value v);

value pe_new_table(evaluator *e);
value pe_table_get(evaluator *e, value table, value key);
void pe_table_set(evaluator *e, value table, value key, value item);
/* Takes its items out of their local array, if they are in one. */
void pe_move_to_registers(evaluator *e, value table);
ir_inst *pe_table_length(evaluator *e, value table);
/* Whether a key is known while compiling. Makes a whole float an integer, as Lua does. */
bool pe_is_fixed_key(evaluator *e, value *key);
/* "t.x" or "t[3]" */
const char *pe_member_name(evaluator *e, const char *container, value key);
/* Reads `table` at a key that is not fixed, given which fixed `keys` it has. */
value pe_lookup(evaluator *e, value table, value key, values keys, value otherwise);
extern const char pe_growing_table[];

/* `from` as a value of `type` holds it: checked, rounded and, for a struct or fixed array, copied. */
value pe_convert(evaluator *e, const xpu_type *type, value from, const char *name);
value pe_zero(evaluator *e, const xpu_type *type);
value pe_construct(evaluator *e, const xpu_type *type, values arguments);
/* What reading a value of its own type yields: see xpu_type.read_as. */
value pe_as_read(evaluator *e, value v);
/* Reads and writes the scalars of a struct or fixed array, in layout order. */
void pe_flatten(evaluator *e, const xpu_type *type, value converted, ir_list *scalars);
value pe_assemble(evaluator *e, const xpu_type *type, ir_inst *(*next)(evaluator *, xpu_kind, void *),
                  void *context);
/* The field that a key names, or NULL. */
const xpu_field *pe_field_named(const xpu_type *type, value key);
/* A key as an index from `first` on, checked. */
/* `remark` goes on the message of a fault. */
ir_inst *pe_checked_index(evaluator *e, value key, ir_inst *first, ir_inst *count, const char *name,
                          const char *remark);
static inline ir_inst *pe_last_index(evaluator *e, ir_inst *first, ir_inst *count) {
  return pe_op(e, IR_SUB, pe_op(e, IR_ADD, first, count), pe_int(e, 1));
}
/* Checks that a value is a table, row or fixed array of `count` elements, and returns its first index. */
ir_inst *pe_check_list(evaluator *e, value list, ir_inst *count, const char *name);
value pe_no_such_field(evaluator *e, value record, value key);
/* What is not a field: a method, or an error. */
value pe_struct_member(evaluator *e, value record, value key);
value pe_struct_get(evaluator *e, value record, value key);
void pe_struct_set(evaluator *e, value record, value key, value item);

/* Somewhere in an array, with its indices left open, or in the argument block, where `access.array` is -1. */
typedef struct pe_place {
  const xpu_type *type;
  int open_axes; /* not yet indexed: more than 0 for an array or a row */
  ir_access access;
  const struct pe_place *parent;
  const void *step;         /* from the parent: a field, or NULL */
  bool overwritten, copied; /* as a whole. If both, references to it are tracked by a cell, their `id` */
} pe_place;

static inline pe_place *pe_place_of(value v) { return (pe_place *)v.what; }
static inline bool pe_in_array(const pe_place *place) { return place->access.array >= 0; }
static inline bool pe_is_scalar(const pe_place *place) {
  return !place->open_axes && xpu_is_scalar(place->type);
}

value pe_array(evaluator *e, int array);
value pe_block_record(evaluator *e, const xpu_type *type, const char *name, ir_inst *offset);
value pe_place_get(evaluator *e, value place, value key);
void pe_place_set(evaluator *e, value place, value key, value item);
/* As pe_assign, but a store of a row or struct may wait for the second, which must come before any read. */
void pe_assign_soon(evaluator *e, value container, value key, value item);
void pe_finish_stores(evaluator *e);
/* Steps into a place without reading it. V_NONE after a fault. */
value pe_place_step(evaluator *e, value place, value key);
/* Whether a place is the other or a part of it, for some indices; whether they are different views of one
 * memory. */
bool pe_is_within(const pe_place *place, const pe_place *whole);
bool pe_is_other_view(evaluator *e, const pe_place *a, const pe_place *b);
/* A reference that has just been taken, and an assignment to a whole row or struct. */
value pe_track(evaluator *e, value place);
void pe_outdate_references(evaluator *e, value target, value source);
/* Faults if the value is a reference to something that was overwritten after it was taken. */
void pe_check_up_to_date(evaluator *e, value source);
/* Whether two places of one kind have the same indices. */
ir_inst *pe_same_indices(evaluator *e, value a, value b);
/* A member of the xpu_dim of one of its open axes. */
ir_inst *pe_dim_member(evaluator *e, const pe_place *place, int axis, size_t member);
/* The extent that the user sees: that of the whole array, if it is distributed. */
ir_inst *pe_extent(evaluator *e, const pe_place *place, int axis);
/* For going through all of it, which a distributed array refuses. */
void pe_place_bounds(evaluator *e, value place, ir_inst **first, ir_inst **count);
/* Emits an instruction on a place, with its indices and then `extra` for operands. */
ir_inst *pe_access(evaluator *e, ir_op op, ir_type type, value place, int count, ir_inst *const *extra);

/* ---- Running code (call.c, outline.c, control.c, execute.c, builtins.c) ---- */

enum { PE_ALL = -1 };
/* Returns `wanted` results, or as many as there are for PE_ALL. */
values pe_call(evaluator *e, value callee, values arguments, int wanted);
values pe_inline(evaluator *e, bc_function *function, value closure, values arguments, int wanted);
/* Emits a CALL of a shared copy of the function, if that is wise and possible. */
bool pe_outline(evaluator *e, bc_function *function, value closure, values arguments, int wanted,
                values *results);
void pe_return(evaluator *e, values results);
/* The instructions made so far, less those of discarded passes. */
static inline int pe_size(const evaluator *e) { return e->now.kernel->inst_count - e->now.discarded; }
static inline uint64_t pe_mix(uint64_t hash, uint64_t more) {
  return (hash ^ hash >> 29 ^ more) * 0x9e3779b97f4a7c15U + 1;
}
pe_history *pe_history_of(evaluator *e, bc_function *function);
/* Makes the function that code goes to from now on, with a copy of `heap`, or an empty one for NULL. */
ir_function *pe_begin_function(evaluator *e, const char *name, pe_heap *heap);
ir_inst *pe_add_argument(evaluator *e, ir_function *function, ir_type type);
void pe_end_function(evaluator *e, ir_function *function, ir_list results);
ir_inst *pe_result(evaluator *e, ir_inst *call, int position, ir_type type);

void pe_run_frame(evaluator *e);
/* Moves to an instruction of the current frame. */
void pe_locate(evaluator *e, int pc);
value pe_register(evaluator *e, int reg);
void pe_set_register(evaluator *e, int reg, value v);
void pe_execute(evaluator *e, const bc_instruction *i);
/* Whether an instruction stores, copies or adds up numbers, and reads no table or array. */
bool pe_only_moves(evaluator *e, const bc_instruction *i);
/* Runs an instruction that ends in a branch, and returns the condition for taking the jump. */
ir_inst *pe_test(evaluator *e, const bc_instruction *i);
/* Applies what taking or not taking that jump means. */
void pe_take(evaluator *e, const bc_instruction *i, bool jumps);
/* The parts of a numeric `for` whose registers start at `base`. The first two say whether to jump. */
ir_inst *pe_for_prepare(evaluator *e, int base);
ir_inst *pe_for_repeat(evaluator *e, int base);
void pe_for_enter(evaluator *e, int base);
bool pe_for_ends(evaluator *e, int base);
/* The most passes that it takes, or infinity if that is not known while compiling. */
double pe_for_passes(evaluator *e, int base, const pe_loop *loop);

typedef struct pe_builtin {
  xpu_builtin_name name;
  values (*run)(evaluator *e, const struct pe_builtin *self, values arguments);
  int variant;
} pe_builtin;
/* Each list ends in an entry with no `run`. */
extern const pe_builtin pe_iterator_builtins[], pe_base_builtins[], pe_string_builtins[], pe_math_builtins[],
    pe_atomic_builtins[], pe_team_builtins[];
const pe_builtin *pe_builtin_at(int number);
/* In a builtin's `run`: declares `v` as argument k, which is one thing at a time. */
#define PE_ONE_CHOICE(k, v)                                                                                  \
  value v = pe_at(arguments, k);                                                                             \
  PE_DISTRIBUTE_ALL(e, v, self->run(e, self, pe_replacing(e, arguments, k, v)))
values pe_bad_argument(evaluator *e, const pe_builtin *self, int k, const char *expected, value got);
/* The items of a list between the limits that arguments k and k + 1 give, or all of them. */
values pe_list_items(evaluator *e, const pe_builtin *self, value list, values arguments, int k);
/* What a string has under this key. */
value pe_string_member(evaluator *e, value key);
/* For those that xpu has written in Lua. */
values pe_run_in_lua(evaluator *e, const pe_builtin *self, values arguments);
/* Argument k as a number; after a fault, any number. */
ir_inst *pe_number_argument(evaluator *e, const pe_builtin *self, values arguments, int k);
ir_inst *pe_integer_argument(evaluator *e, const pe_builtin *self, values arguments, int k);
/* The most passes of a generic `for` over a table whose keys are known, or -1. Raises `unrolling` if it can
 * only run unrolled. */
int pe_fixed_passes(evaluator *e, value iterator, value state, pe_unrolling *unrolling);
/* A method of a team (teams.c). */
value pe_team_member(evaluator *e, value key);
/* Refuses to change an object that the iterations of a team's loop share. */
void pe_check_own(evaluator *e, value object, const char *name);
/* Refuses if a loop keeps for its next pass a shared array that it made, since each pass makes the same. */
void pe_refuse_kept_shared(evaluator *e, values roots, int first);
/* What xpu.range gives: a struct of this type (range.c). */
extern const xpu_type pe_range_type;
value pe_new_range(evaluator *e, ir_inst *first, ir_inst *last, ir_inst *step);
values pe_call_extern(evaluator *e, const ir_extern *external, values arguments);

#endif
