/* The state that the emitter's files share.
 *
 * One emitter writes both scalar code and code for SIMD lanes: scalar code is the case where every value is
 * uniform and no construct diverges. In lanes, `live` is the mask of the lanes that run a statement, and it
 * is never empty where a statement could tell. Several vectors may run together as parts: a statement that
 * holds PART or PART_NUMBER is written once for each. */
#ifndef XPU_COMPILER_EMIT_EMITTER_H
#define XPU_COMPILER_EMIT_EMITTER_H

#include "compiler/emit/frame.h"
#include "compiler/passes.h"
#include "compiler/passes/flow.h"

#define PART "\1"        /* a letter that ends a variable's name; nothing if there is one part */
#define PART_NUMBER "\2" /* from 0 */
#define LIVE "live" PART

/* How a value differs between the lanes. The order is that of the analysis, which only moves on. */
typedef enum emit_spread { EMIT_UNKNOWN, EMIT_UNIFORM, EMIT_LINEAR, EMIT_VARYING } emit_spread;

/* A linear integer grows by `stride`, times the PARAM `factor` if there is one, from each lane to the next.
 * Its variable holds the value of the first lane of the first part. */
typedef struct emit_shape {
  emit_spread spread;
  int64_t stride;
  const ir_inst *factor;
} emit_shape;

typedef struct emit_facts {
  /* Where it stands (prepare.c). */
  ir_inst *parent, *loop; /* the innermost construct, and the innermost LOOP, around it */
  int first, last;        /* its position in the text, and that of the last instruction inside it */
  const ir_inst
      *stretch;  /* the first of the instructions round it that all run if one does; they are not many */
  ir_list jumps; /* to this construct */
  ir_list exits; /* phis that carry this value out of loops */
  bool leaks;    /* lanes may leave this construct other than by its end */
  bool follows_effect;    /* the function may have changed an array, printed or called by then */
  bool in_body;           /* of a loop, and not in another of its functions */
  bool from_indices;      /* pure, and made of nothing but indices and the inputs of its loop */
  bool is_function;       /* this BLOCK is a whole function, and its jumps were RETURNs */
  int uses;               /* as an operand */
  bool is_divided;        /* some IDIV has it as its dividend */
  const ir_inst *counter; /* the INDUCTION of this LOOP, or NULL */
  int64_t passes;         /* of this LOOP at most, or 0 if that is not known */
  ir_table motions;       /* in this LOOP, once they are asked for */
  /* In lanes (shapes.c). */
  emit_shape shape;
  bool divergent; /* lanes wait for each other at the end of this construct's body */
  bool blended;   /* lanes may bring different instructions to this phi */
  /* While writing. */
  const char *name;
  int declared_in, label_used_in;
  bool checked_early;    /* by the hasty copy: this CHECK_RANGE, or one in this LOOP */
  bool has_earlier_twin; /* which has written this sine or cosine */
  int finding;           /* where the survey of the interior leaves this value */
  ir_list together; /* the STOREs or ACCUMULATEs to one record, this one among them, which the last writes */
} emit_facts;

typedef struct emit_function_facts {
  bool can_fault, can_stop;
  int reached_from; /* the last search for the helpers that a version of the code needs */
  double scalar_cost, lanes_cost;
} emit_function_facts;

typedef struct emit_array_facts {
  bool loaded, updated; /* `updated` by atomics */
  bool used_directly;   /* by anything but an ACCUMULATE */
  bool has_columns;     /* constant last indices, which are from `first_column` to `last_column` */
  int64_t first_column, last_column;
  int declared_in;
} emit_array_facts;

typedef struct emit_local_facts {
  bool varying;
  int declared_in;
} emit_local_facts;

/* The kinds of memory, which some dialects make part of a pointer's type. */
typedef enum emit_space { EMIT_OWN, EMIT_IN_BLOCK, EMIT_GLOBAL, EMIT_SHARED } emit_space;

/* Spellings are C with "$0" for an operand, and "$t" and "$s" for the type suffix of the result and of the
 * first operand. */
typedef struct emit_dialect {
  const char *definitions;
  const char *integer_spellings[IR_OP_COUNT]; /* where they differ from the usual ones */
  const char *extern_header;                  /* before the user's C source */
  const char *pointer_cast;                   /* for an argument of the user's C function; $0 is its type */
  const char *long_suffix;                    /* of a 64-bit constant */
  bool has_spaces;                            /* see emit_space */
  /* The frame, unless it is the CPU's. `start` is optional. */
  void (*start)(const emit_frame *frame), (*before)(const emit_frame *frame),
      (*after)(const emit_frame *frame);
} emit_dialect;
extern const emit_dialect emit_dialects[];

typedef enum emit_role { EMIT_HELPER, EMIT_BODY, EMIT_STORE, EMIT_COMBINE, EMIT_FINISH } emit_role;

/* A value that is the same throughout a launch, read from the argument block once. */
typedef struct emit_input {
  const char *type, *name, *value;
} emit_input;

typedef struct emit_band {
  const ir_inst *loop;
  int passes;
  int bytes; /* of the columns, in a pass of one iteration */
} emit_band;

/* How one loop runs: the launch's own, or a team's. */
typedef struct emit_plan {
  const ir_loop *loop;
  const ir_inst *call;             /* its TEAM_LOOP, or NULL */
  XPU_LIST(ir_function *) helpers; /* that it needs, each after those it calls */
  XPU_LIST(emit_input) lent;       /* inputs that the team reads for it, and passes after what it captures */
  int number;
  int lanes, parts; /* 1 and 1 in scalar code */
  bool mixes_pairs; /* see emit_may_mix_pairs */
  bool flat;        /* a vector may span rows, so every index varies */
  double cost;      /* of one iteration */
  /* Copies of the body. */
  bool has_whole_copy;            /* which is hasty, for steps whose lanes are all live */
  bool small;                     /* and that is worth another for launches that stream */
  bool has_interior_copy;         /* the whole copy is that of interior.c */
  int scalar_rows;                /* rows up to this long run in a scalar copy of the body */
  bool has_joined_copy;           /* or better, that of joined.c */
  bool packs_interior;            /* the packed copy makes the same assumptions */
  bool may_repeat;                /* a packed step may take iterations that have run already */
  int findings;                   /* that the survey of the interior hands on */
  ir_inst *rows_on, *true_column; /* of each lane, in the joined copy */
  bool adds_integers;             /* its `combine` does nothing else */
  int packing;                    /* the packed copy's lanes for each usual one, or 0 if there is none */
  xpu_kind packed_kind;           /* of those lanes */
  ir_bounds elements;             /* of the integers that the body loads */
  ir_table packed_values;         /* see packed.h */
  ir_pausable batched;            /* the loop that runs in batches, if `call` is set */
  double pass_cost;               /* of that, for one vector */
  emit_band band;                 /* the loop that runs in bands, if any */
  /* How its steps lie over the arrays. */
  const ir_inst *leading; /* the STORE to whose addresses vectors are aligned, or NULL */
  bool splits_lines;      /* if it stored round the cache, so it does not */
  int joined_axes;        /* before the last, which may run as one with it if their rows adjoin in memory */
  bool tiled;             /* rows are best taken several at a time, piece by piece */
  const ir_array *view;   /* or are so if the launch shows that this one is a transpose */
  XPU_LIST(const ir_access *) by_rows; /* the accesses whose rows must adjoin, for that or the joined copy */
  XPU_LIST(const ir_inst *) streams;   /* an access for each stretch of memory that the loop moves through */
} emit_plan;

typedef struct emitter {
  ir_kernel *kernel;
  xpu_arena *arena;
  const xpu_target *target;
  const emit_dialect *dialect;
  xpu_program program;
  const xpu_program *model; /* see xpu_emit */
  xpu_text source, *notes;

  ir_table facts, function_facts;
  emit_array_facts *arrays;
  emit_local_facts *locals;
  ir_list privates; /* an ACCUMULATE for each private copy */
  ir_list externs;  /* every EXTERN */
  ir_list maths;    /* every MATH */
  int64_t local_bytes;

  ir_list team_loops;     /* every TEAM_LOOP */
  emit_plan *plans;       /* for each of those, then for the launch's own loop */
  emit_plan *plan;        /* of the loop at hand */
  int lanes;              /* of the target */
  int pieces;             /* registers in a vector of 8-byte elements: 2 where floats fill one */
  bool locals_in_scratch; /* they are too large for a thread's stack */
  unsigned tiled_kinds;   /* a bit for each whose tiles are defined */
  int64_t scratch_bytes;
  xpu_text team_loop;

  /* The function being written. */
  bool in_lanes, packed, interior;
  bool repeating;                       /* statements whose variables are declared already */
  XPU_LIST(const ir_inst *) rows_ahead; /* a load from each row that is fetched ahead */
  XPU_LIST(const ir_inst *) followed;   /* an access to each array that is fetched by its indices */
  bool streams;        /* the body or the store has asked whether the launch is `streaming` */
  xpu_text guesses;    /* at the launch's layout, each after "&&", that the whole copy takes for granted */
  xpu_text far_arrays; /* tests, each after "||", that make a launch of scalar code count as streaming */
  emit_role role;
  int serial, inputs_serial, search, depth; /* the body and the store share their inputs */
  xpu_text declarations, statements;
  XPU_LIST(emit_input) inputs;
  const ir_site *site;
} emitter;

static inline emit_facts *emit_facts_of(emitter *e, const ir_inst *inst) {
  return ir_record(&e->facts, inst);
}
static inline emit_function_facts *emit_function_facts_of(emitter *e, const ir_function *function) {
  return ir_record(&e->function_facts, function->body.first);
}
static inline bool emit_contains(emitter *e, const ir_inst *construct, const ir_inst *inst) {
  const emit_facts *outer = emit_facts_of(e, construct);
  int position = emit_facts_of(e, inst)->first;
  return outer->first < position && position <= outer->last;
}
static inline bool emit_precedes(emitter *e, const ir_inst *inst, const ir_inst *later) {
  return emit_facts_of(e, inst)->first < emit_facts_of(e, later)->first;
}
static inline bool emit_is_divergent(emitter *e, const ir_inst *construct) {
  return e->in_lanes && emit_facts_of(e, construct)->divergent;
}
static inline bool emit_is_under_condition(emitter *e, const ir_inst *inst) {
  for (const ir_inst *at = emit_facts_of(e, inst)->parent; at; at = emit_facts_of(e, at)->parent)
    if (emit_is_divergent(e, at)) return true;
  return false;
}
static inline bool emit_takes_inputs(const emitter *e) {
  return e->role == EMIT_BODY || e->role == EMIT_STORE;
}
/* Whether all the threads of a team run the code at hand alike. */
static inline bool emit_is_team_level(const emitter *e) { return e->kernel->teams && !e->plan->call; }
#define EMIT_FORMAT(e, ...) xpu_arena_format((e)->arena, __VA_ARGS__)

/* prepare.c */
void emit_prepare(emitter *e);
ir_motion emit_motion_in(emitter *e, const ir_inst *loop, const ir_inst *value);
/* Whether an instruction may change an array, print or call. */
static inline bool emit_acts(const ir_inst *inst) {
  return (inst->access && ir_is(inst, IR_EFFECT)) || inst->op == IR_PRINT || ir_calls(inst);
}
/* Whether this is `limit <= counter` for a counter that goes up by one, and so tests for equality. */
static inline bool emit_reaches_limit(const ir_inst *test) {
  const ir_inst *counter = test->op == IR_LE ? test->args.at[1] : NULL;
  return counter && counter->op == IR_INDUCTION && counter->args.at[2] == test->args.at[0] &&
         counter->args.at[3]->op == IR_CONST && counter->args.at[3]->integer == 1;
}
/* Whether a loop counts, and is left in no other way than by reaching its limit or by a fault. */
bool emit_runs_to_limit(emitter *e, const ir_inst *loop);
/* Whether nothing that the body reads before this loop may change by the end of it. If it `resumes` from
 * saved phis, what only starts those may. */
bool emit_reads_same_up_to(emitter *e, const ir_inst *loop, bool resumes);
/* When a loop asks whether to stop. */
typedef enum emit_polling {
  EMIT_NEVER_POLLS,
  EMIT_POLLS_AT_START,
  EMIT_POLLS_NOW_AND_THEN,
  EMIT_POLLS_UNROLLED, /* likewise, in a loop that loads nothing */
  EMIT_POLLS_EACH_PASS
} emit_polling;
emit_polling emit_polling_of(emitter *e, const ir_inst *loop);

/* shapes.c */
void emit_find_shapes(emitter *e);
/* Uniform unless `in_lanes`. */
emit_shape emit_shape_of(emitter *e, const ir_inst *inst);
static inline emit_spread emit_spread_of(emitter *e, const ir_inst *inst) {
  return emit_shape_of(e, inst).spread;
}
/* Where the lanes of an access to memory point. */
typedef enum emit_pattern { EMIT_ONE_PLACE, EMIT_CONTIGUOUS, EMIT_STRIDED, EMIT_SCATTERED } emit_pattern;
emit_pattern emit_pattern_of(emitter *e, const ir_inst *inst);
/* An index modulo a smaller constant starts again too often to count as going up. */
enum { EMIT_SHORTEST_PERIOD = 32 };
/* Whether this is a loop's index, or one near it, modulo a number that only the launch knows. */
bool emit_wraps_index(emitter *e, const ir_inst *inst);
/* Whether the lanes of a scattered access are likely to be neighbours nearly always. */
bool emit_is_nearly_contiguous(emitter *e, const ir_inst *inst);
/* The bytes between neighbours along index `k` of an access, or 0 if only the launch knows. */
int64_t emit_fixed_stride(const emitter *e, const ir_access *access, int k);

/* cost.c. Whether so few operations make a value of constants and inputs; it is then worked out once. */
enum { EMIT_INVARIANT_DEPTH = 5 };
bool emit_is_invariant(const ir_inst *inst, int depth);

/* plan.c */
void emit_plan_loops(emitter *e);
/* Whether the loop has a `combine` in lanes. */
static inline bool emit_combines_lanes(const ir_loop *loop) {
  return loop->combine && (loop->store || !loop->ordered);
}
/* Whether the loop is a lone minloc or maxloc: its partial result is a value and an iteration. */
static inline bool emit_locates(const ir_loop *loop) {
  const ir_inst *end = loop->body->body.last;
  return end->op == IR_RETURN && end->args.count == 2 && end->args.at[1]->op == IR_ITERATION;
}

/* packing.c */
void emit_plan_packing(emitter *e);
static inline bool emit_packs_combine(const emit_plan *plan) {
  return plan->loop->combine && !plan->adds_integers;
}

/* packed.c */
void emit_define_packing(emitter *e);
const char *emit_packed_splat(emitter *e, const ir_inst *inst);
/* Writes an instruction of the packed copy. False if it is to be written as usual. */
bool emit_packed(emitter *e, ir_inst *inst);
/* What comes first in that copy. */
void emit_begin_packed_body(emitter *e);

/* interior.c */
/* Returns the cost of a vector with that copy, if it pays, or else without. */
double emit_plan_interior(emitter *e, double general_cost);
/* Finds the shapes with the copy's assumptions, or without them again. */
void emit_assume_interior(emitter *e, bool assumed);
/* Of a pure operation in the interior copy; varying if nothing is assumed about it. */
emit_shape emit_assumed_shape(emitter *e, const ir_inst *inst);
/* The statements of xpu_survey (cpu_steps.h), which come before the copy's own. */
void emit_survey(emitter *e);
void emit_interior_pure(emitter *e, const ir_inst *inst);

/* joined.c */
void emit_plan_joining(emitter *e);
/* Turns the body into the joined copy, for good. */
void emit_join_rows(emitter *e);
/* The PARAM at this offset in the xpu_axis of the launch's last index. */
ir_inst *emit_last_axis(emitter *e, size_t member);

/* batches.c */
void emit_plan_batches(emitter *e);
void emit_define_batches(emitter *e);
/* Writes what stands in for the call in a batch, and opens the branch in which it is made after all. */
void emit_use_batch(emitter *e, const ir_inst *call);

/* bands.c */
void emit_plan_bands(emitter *e);
void emit_define_bands(emitter *e);
static inline bool emit_runs_in_bands(const emitter *e, const ir_inst *loop) {
  return e->in_lanes && loop == e->plan->band.loop;
}
/* These come before the loop, and at the start of each pass. */
void emit_enter_band(emitter *e, const ir_inst *loop);
void emit_end_band(emitter *e, const ir_inst *loop);
/* These come round every instruction. */
void emit_before_in_band(emitter *e, const ir_inst *inst);
void emit_after_in_band(emitter *e, const ir_inst *inst);

/* lockstep.c */
void emit_plan_lockstep(emitter *e);
void emit_greatest(emitter *e, const ir_inst *inst);

/* lengths.c */
void emit_bound_lengths(emitter *e);

/* layout.c */
void emit_plan_layout(emitter *e);
/* Whether an access is a store that goes round the cache in a large launch. */
bool emit_is_streamed(emitter *e, const ir_inst *inst);
/* Whether stores of this kind can go round the cache. */
static inline bool emit_can_stream(xpu_kind kind) {
  return kind == XPU_F64 || kind == XPU_F32 || kind == XPU_I64;
}
void emit_define_layout(emitter *e);

/* text.c */
void emit_line(emitter *e, const char *format, ...) XPU_PRINTF(2);
/* Defines a macro, whether or not an earlier loop did. */
void emit_redefine(emitter *e, const char *name, const char *format, ...) XPU_PRINTF(3);
void emit_declare(emitter *e, const char *type, const char *name);
/* A copy of `text` for each part that it names, with `separator` between them. */
const char *emit_parts(emitter *e, const char *text, const char *separator);
/* Any text as the start of an identifier that cannot be reserved once a number is added. */
const char *emit_identifier(emitter *e, const char *text, const char *otherwise);
/* Any text with "_" for each character that could end a comment or the name of a header. */
const char *emit_harmless(emitter *e, const char *text);
const char *emit_integer(emitter *e, int64_t value);
const char *emit_constant(emitter *e, const ir_inst *constant);

/* values.c */
const char *emit_suffix(ir_type type, bool vector);
const char *emit_type(ir_type type, bool vector);
/* In the function being written. */
const char *emit_vector_type(const emitter *e, ir_type type);
const char *emit_kind_type(xpu_kind kind);
/* The IR type that holds a scalar of this kind without a conversion. */
ir_type emit_natural_type(xpu_kind kind);
/* The type of a vector on its way to or from memory, which holds booleans as integers. */
static inline ir_type emit_memory_type(xpu_kind kind) {
  return kind == XPU_BOOL ? IR_INT : emit_natural_type(kind);
}
enum { EMIT_MOST_INPUTS = 100 }; /* beyond which none is added just for speed */
const char *emit_add_input(emitter *e, const char *type, const char *name, const char *value);
/* An integer or a pointer that takes work to find, and depends on no iteration, not even a team's. */
const char *emit_add_launch_input(emitter *e, const char *type, const char *name, const char *value);
/* The variable of a value, which this declares, with `ending` added to its name. */
const char *emit_variable(emitter *e, const ir_inst *inst, const char *ending);
const char *emit_name(emitter *e, const ir_inst *inst);
/* A value as its shape keeps it; as a vector; as `like` is kept; and in the lane numbered `lane`. */
const char *emit_value(emitter *e, const ir_inst *inst);
const char *emit_vector(emitter *e, const ir_inst *inst);
const char *emit_value_like(emitter *e, const ir_inst *inst, const ir_inst *like);
const char *emit_in_lane(emitter *e, const ir_inst *inst);
const char *emit_stride(emitter *e, emit_shape shape);
/* What makes the rest of a line run for each lane of `mask`, and the number of that lane's iteration. */
const char *emit_each_lane(const emitter *e, const char *mask);
const char *emit_iteration(const emitter *e);
void emit_assign(emitter *e, const ir_inst *inst, const char *value);

/* dialect.c */
/* The type of something in this kind of memory. */
const char *emit_in_space(emitter *e, emit_space space, const char *type);
const char *emit_spell(emitter *e, const char *spelling, const char *const *operands, const char *result,
                       const char *first);
const char *emit_expression(emitter *e, const ir_inst *inst, const char *const *operands, bool vector);
void emit_pure(emitter *e, const ir_inst *inst);

/* integers.c */
/* A quicker spelling of an operation in AVX2 lanes than the usual one, or NULL. */
const char *emit_narrow_spelling(emitter *e, const ir_inst *inst);
/* Whether an integer looks like a hash, which is too large to be divided in doubles. */
bool emit_may_be_large(const ir_inst *inst);

/* control.c */
/* A statement with an effect, which leaves its result in `variable` unless that is NULL. */
void emit_effect(emitter *e, const char *variable, const char *statement);
/* The instructions of a region from `first` on, without `stop` and those after it. */
void emit_stretch(emitter *e, ir_inst *first, const ir_inst *stop);
static inline void emit_region(emitter *e, ir_region region) { emit_stretch(e, region.first, NULL); }
/* The variable in which jumps leave their values for a phi. */
const char *emit_phi_variable(emitter *e, const ir_inst *phi);
void emit_start_pass(emitter *e, const ir_inst *loop);
/* Goes on with the lanes that wait nearest outside `inst`, if `live` is empty. */
void emit_leave_if_empty(emitter *e, const ir_inst *inst);
/* Whether the body has a hasty copy, which has had no effect when it reaches `inst`. */
bool emit_may_start_afresh(emitter *e, const ir_inst *inst);
/* Leaves a rare case at `inst` to the general copy of the body, if that can still start the step afresh. */
void emit_leave_if_hasty(emitter *e, const ir_inst *inst);
/* The statement that gives up all live lanes at `inst`. */
const char *emit_leave(emitter *e, const ir_inst *inst);

/* rounds.c. False, with nothing written, for a loop that does not count. */
bool emit_counted_rounds(emitter *e, const ir_inst *loop);

/* ranges.c */
void emit_check_ranges(emitter *e, const ir_inst *loop);
/* Writes the test that ends a loop which was so checked. False for any other instruction. */
bool emit_tests_next_count(emitter *e, const ir_inst *test);

/* memory.c */
/* Where the lanes point: lane k at `base` + k * `stride`, or at `base` + `offsets`[k]. */
typedef struct emit_place {
  emit_pattern pattern;
  xpu_kind kind;
  const char *base, *stride, *offsets;
  int beside; /* a constant part of `base`, without which neighbours have the same */
  bool constant, streamed, nearly_contiguous;
} emit_place;
emit_place emit_array_place(emitter *e, const ir_inst *inst);
/* A name for something about an array. */
const char *emit_array_input(emitter *e, int array, const char *what);
/* A truth about an array that is worked out once for the launch. */
const char *emit_array_flag(emitter *e, int array, const char *name, const char *value);
const char *emit_streaming(emitter *e);
/* A STORE in lanes: its value as memory holds it, and the whole of it as an expression. */
const char *emit_stored_vector(emitter *e, const ir_inst *store);
const char *emit_vector_store(emitter *e, const ir_inst *store);
void emit_memory(emitter *e, ir_inst *inst);
const char *emit_first_lane_address(emitter *e, const ir_inst *inst, const char *const *indices);
const char *emit_array_stride(emitter *e, const ir_access *access, int k);
const char *emit_descriptor(emitter *e, const ir_access *access);
const char *emit_origin(emitter *e, const ir_access *access);
/* The offset of an access, with each index as `read` spells it. */
const char *emit_offset_as(emitter *e, const ir_inst *inst, const char *(*read)(emitter *, const ir_inst *));
const char *emit_converted(emitter *e, const char *vector, ir_type from, ir_type to);

/* gathers.c */
/* Whether a load's lanes share a few neighbours, as when a fine grid reads a coarse one. */
bool emit_is_stretched(emitter *e, const ir_inst *inst);
/* Whether they go through a list of indices, which they read side by side. */
bool emit_is_listed(emitter *e, const ir_inst *inst);
/* `otherwise` is the usual gather, and the result for any other load. */
const char *emit_gather(emitter *e, const ir_inst *load, const char *otherwise);

/* prefetch.c */
/* Whether the launch finds an array too large for the cache. */
const char *emit_is_far(emitter *e, const ir_access *access);
void emit_look_ahead(emitter *e, const ir_inst *inst, const emit_place *at);
/* At the end of a function, which may have read several rows of one array. */
void emit_pace(emitter *e);
/* For an access whose indices come from arrays. */
void emit_follow_indices(emitter *e, const ir_inst *inst);
/* Before a loop that starts where the data say, as over a row of a sparse matrix. */
void emit_look_beyond_row(emitter *e, const ir_inst *loop);

/* updates.c */
/* Whether the lanes of an ATOMIC add to one integer, and can do so in one operation. */
bool emit_takes_tickets(emitter *e, const ir_inst *inst);
void emit_atomic(emitter *e, const ir_inst *inst);
void emit_accumulate(emitter *e, ir_inst *inst);
/* Gives an ACCUMULATE a private copy, which it may share with others. */
void emit_note_private(emitter *e, ir_inst *inst);
void emit_define_privates(emitter *e);

/* tiles.c */
bool emit_is_tiled(emitter *e, const ir_inst *inst);
bool emit_has_tiles(emitter *e, const ir_inst *loop);
/* Opens a loop whose body is written out for each column of a tile. */
void emit_open_tiled_loop(emitter *e, const ir_inst *loop);
/* Follows a loop's counter. */
void emit_read_tiles(emitter *e, const ir_inst *counter);
const char *emit_tile_column(emitter *e, const ir_inst *load);

/* records.c */
enum { EMIT_MOST_FIELDS = 8 };
typedef struct emit_record {
  int fields, field; /* the scalars from one lane to the next, or 0 if this is no record; the one accessed */
  enum { EMIT_STRUCT, EMIT_ROW, EMIT_STRETCH, EMIT_STEP } sort;
} emit_record;
emit_record emit_record_of(emitter *e, const ir_inst *inst);
/* Whether the loop only works on pairs of floats, such as complex numbers, so that any lane may take any pair
 * of a step. */
bool emit_may_mix_pairs(emitter *e);
/* `otherwise` loads the elements one at a time. The result is as memory holds it, unless pairs are mixed. */
const char *emit_record_load(emitter *e, const ir_inst *inst, emit_record record, const emit_place *at,
                             const char *otherwise);
/* After a load from a record: whether it read whole vectors, and each of those. */
const char *emit_was_read_whole(emitter *e, const ir_inst *load);
const char *emit_vector_as_read(emitter *e, const ir_inst *load, int number);
/* The field of the record of `first` that `inst`, an access to the same array, names; or -1. */
int emit_field_beside(emitter *e, const ir_inst *first, emit_record record, const ir_inst *inst);
/* Whether the launch has the rows that an EMIT_ROW guesses at. */
const char *emit_has_short_rows(emitter *e, const ir_inst *inst, emit_record record);
/* One field out of the `count` vectors that hold a record for each lane. */
const char *emit_take_field(emitter *e, ir_type type, const char **vectors, int count, int field);
/* Vector `number` of the records that have these `count` fields. */
const char *emit_join_fields(emitter *e, ir_type type, const char **values, int count, int number);
/* Whether the stores around this one set all fields of its record. */
bool emit_fills_record(emitter *e, const ir_inst *store);
/* The stores to the same record, this among them, which may all wait for the last. Ask in their order. */
ir_list emit_stores_to_record(emitter *e, ir_inst *store, emit_record record);
/* `at` is the place of the last. */
void emit_record_stores(emitter *e, ir_list stores, const emit_place *at);

/* fields.c */
/* Whether a store to a record will probably need no shuffle. */
bool emit_keeps_to_field(emitter *e, const ir_inst *store);
/* Sets the vectors that these stores to one record write. Returns what must hold for that, after "&&", or
 * NULL. */
const char *emit_fields_alike(emitter *e, ir_list stores, const char **vectors);

/* functions.c */
void emit_find_helpers(emitter *e);
const char *emit_helper_name(emitter *e, const ir_function *helper);
void emit_functions(emitter *e);
void emit_team_loop(emitter *e, const ir_inst *call);
void emit_call(emitter *e, const ir_inst *call);
void emit_return(emitter *e, const ir_inst *inst);
void emit_result(emitter *e, const ir_inst *result);

/* externs.c */
void emit_declare_externs(emitter *e);
void emit_extern_call(emitter *e, const ir_inst *call);
void emit_define_externs(emitter *e);

/* maths.c */
/* Whether, in lanes, it comes from prelude/lanes_math.h and not from a library. */
bool emit_has_own_math(const emitter *e, const ir_inst *math);
void emit_define_maths(emitter *e);
/* Writes a sine or cosine that a GPU works out together with its twin. False for any other function. */
bool emit_sine_with_cosine(emitter *e, const ir_inst *math);

/* cpu.c */
void emit_cpu_before(emitter *e);
void emit_cpu_before_loop(emitter *e);
void emit_cpu_after(emitter *e);

#endif
