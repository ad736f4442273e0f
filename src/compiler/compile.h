/* From a live Lua function to IR. The compiler never sees a lua_State: it puts questions to a host.
 *
 * The questions and their answers form a tree, the capture. A later launch puts the same questions to its
 * own values. If each answer is of a known case the kernel fits, and the walk has filled its argument block.
 */
#ifndef XPU_COMPILER_COMPILE_H
#define XPU_COMPILER_COMPILE_H

#include "compiler/ir.h"

#include <string.h>

typedef enum xpu_sort {
  XPU_IS_NIL,
  XPU_IS_BOOLEAN,
  XPU_IS_INTEGER,
  XPU_IS_FLOAT,
  XPU_IS_STRING, /* `which` has detail[0] bytes */
  XPU_IS_TABLE,
  XPU_IS_FUNCTION,   /* `detail` is a digest of its bytecode */
  XPU_IS_C_FUNCTION, /* detail[0] is its address */
  XPU_IS_ARRAY,      /* `which` is the element type; `detail` the rank, and flags */
  XPU_IS_RECORD, /* a struct or fixed array of the type `which`. If it lies in an array, `detail` is 1, 1, and
                  * it is captured as an array of that one element, so that the race rules see it */
  XPU_IS_STRUCT_TYPE, /* `which` */
  XPU_IS_EXTERN,      /* `which` is an ir_extern */
  XPU_IS_RANGE,
  XPU_IS_OTHER /* `which` names its Lua type */
} xpu_sort;

enum { XPU_CONTIGUOUS = 1, XPU_SPLIT = 2, XPU_OPAQUE = 4, XPU_BORROWED = 8 }; /* the flags of an array */

/* What is known of a live value. The first three members are its class, which code may depend on. */
typedef struct xpu_sample {
  xpu_sort sort;
  const void *which;
  uint64_t detail[2];
  xpu_slot scalar; /* a number or boolean, or the address of anything else */
  int handle;      /* names it in further questions */
} xpu_sample;

static inline bool xpu_same_class(const xpu_sample *a, const xpu_sample *b) {
  if (a->sort != b->sort || a->detail[0] != b->detail[0] || a->detail[1] != b->detail[1]) return false;
  return a->sort == XPU_IS_STRING ? memcmp(a->which, b->which, a->detail[0]) == 0 : a->which == b->which;
}

static inline bool xpu_same_key(const xpu_sample *a, const xpu_sample *b) {
  return xpu_same_class(a, b) && (a->sort == XPU_IS_STRING || a->scalar.i == b->scalar.i);
}

/* The values that a launch starts from. Extra arguments follow XPU_ROOT_ARGUMENTS. */
enum { XPU_ROOT_OP, XPU_ROOT_INIT, XPU_ROOT_INTO, XPU_ROOT_OUT, XPU_ROOT_KERNEL, XPU_ROOT_ARGUMENTS };

typedef enum xpu_asking {
  XPU_ASK_ROOT,    /* number key.scalar */
  XPU_ASK_METHODS, /* of the struct type key.which */
  XPU_ASK_LIBRARY, /* the module that the string `key` names */
  XPU_ASK_FIELD,   /* by raw access */
  XPU_ASK_UPVALUE, /* number key.scalar, from 0 */
  XPU_ASK_METATABLE,
  XPU_ASK_ELEMENTS, /* every element of a list, to be indexed at run time */
  XPU_ASK_ENTRIES   /* likewise, of any table whose keys are all integers */
} xpu_asking;

/* In the argument block: where a captured list's records are, one for each element. */
typedef struct xpu_list_header {
  xpu_int first, last, start;
} xpu_list_header;

/* The same for entries, in the order of `next`. Each record starts with its key. At their end is an index of
 * `mask` + 1 places, with where a record is or 0. The search for a key goes on from its hash until it meets a
 * 0. */
typedef struct xpu_entries_header {
  xpu_int start, end, mask;
} xpu_entries_header;
/* Of all tables that one such question is put to. */
typedef struct xpu_key_range {
  xpu_int count, least, greatest;
} xpu_key_range;
#define XPU_KEY_FACTOR UINT64_C(0x9e3779b97f4a7c15)
enum { XPU_KEY_SHIFT = 38 };

typedef XPU_LIST(xpu_sample) xpu_samples;
typedef XPU_LIST(struct xpu_question *) xpu_questions;

/* One class of answer. Offsets are in the enclosing list's record, or in the block; -1 means "not needed". */
typedef struct xpu_case {
  xpu_sample like;
  int64_t offset;       /* of the number, boolean, array descriptor or struct */
  int64_t identity;     /* of its address */
  int64_t memory;       /* of the address of an array's allocation */
  int64_t length;       /* of a table's raw length */
  int64_t fixed_length; /* that the table must have, or -1 */
  int64_t float_seen;   /* if integers pass as floats: in the block, a flag to raise on a true float */
  int array;            /* its number among the kernel's arrays */
  int kept;             /* from 1: a metatable that results need */
  bool uniform;         /* it is one object wherever its list has it, so its offsets are in the block */
  bool is_alias;        /* a guard has it be the object of an earlier case */
  bool must_be_dense;   /* see xpu_host.is_dense */
  bool keys_matter;     /* the table must have just `keys`, in this order */
  xpu_samples keys;
  xpu_questions questions;
  const struct xpu_question *graph; /* the table is a node of this, and `offset` says where its record is */
  struct xpu_case_notes *notes;     /* the compiler's own */
} xpu_case;

/* How a launch tells that an answer is of a question's only case. */
typedef enum xpu_recognition {
  XPU_BY_SAMPLE,
  XPU_AS_NIL,
  XPU_AS_INTEGER,
  XPU_AS_FLOAT,
  XPU_AS_STRING,
  XPU_AS_ARRAY,
  XPU_AS_C_FUNCTION,
  XPU_AS_FUNCTION,
  XPU_AS_TABLE,
  XPU_AS_ALIAS
} xpu_recognition;

typedef struct xpu_question {
  xpu_asking asking;
  xpu_sample key;
  XPU_LIST(xpu_case *) cases;  /* several only inside a list */
  int64_t tag;                 /* offset of the case's number, if there are several */
  int64_t header, record_size; /* ELEMENTS and ENTRIES */
  int64_t keys;                /* ENTRIES: the offset of an xpu_key_range in the block */
  bool by_metatable;           /* a table's class includes its metatable's address, as detail[0] */
  /* The host may set these once the capture is finished. */
  xpu_recognition recognition;
  int kept_name;
} xpu_question;

/* Bytes of the block that must equal `value`, or the slot at `other` if that is set. */
typedef struct xpu_guard {
  int64_t offset, other;
  size_t size;
  xpu_slot value;
  bool differs;   /* they must not be equal */
  uint64_t slack; /* an integer may be up to this much above `value` */
} xpu_guard;

enum { XPU_MOST_GRAPHS = 32 /* the bits of a label */ };

typedef struct xpu_capture {
  xpu_questions roots;
  xpu_questions graphs; /* each has a record for every node that is reached, and one case for them all */
  XPU_LIST(xpu_guard) guards;
  int64_t size;       /* of the block without its lists */
  int64_t random_key; /* offset; the next slot has the number of the first iteration's stream */
  int array_count;    /* one more than the highest xpu_case.array */
  int arrays_wanted;  /* that a launch must find */
  int kept_count;
  bool is_flat; /* set by the host: it has neither lists nor graphs */
} xpu_capture;

/* A C function that kernels may call. */
typedef struct xpu_builtin_name {
  const char *library, *name;
} xpu_builtin_name;
/* The builtin with this number, or NULL past the last. */
const xpu_builtin_name *xpu_builtin(int number);

/* The host may leave any of these by a longjmp. Strings in its answers last as long as the compilation. */
typedef struct xpu_host {
  xpu_sample (*ask)(struct xpu_host *host, int handle, xpu_asking asking, const xpu_sample *key);
  /* The run of integer keys that starts at 1 or below it. */
  xpu_list_header (*bounds)(struct xpu_host *host, int handle);
  /* Whether those are all of its keys that are numbers. */
  bool (*is_dense)(struct xpu_host *host, int handle);
  void (*keys)(struct xpu_host *host, int handle, xpu_arena *arena, xpu_samples *keys);
  void (*dump)(struct xpu_host *host, int handle, xpu_text *bytecode);
  /* Lets questions use an object as their key for as long as it lives. Returns the key's `which`. */
  const void *(*remember)(struct xpu_host *host, int handle);
  /* Returns the bits that a table is labelled with, and then adds these. */
  uint32_t (*label)(struct xpu_host *host, int handle, uint32_t bits);
  /* The element type with this name. */
  const xpu_type *(*type_named)(struct xpu_host *host, const char *name);
  /* The number of the builtin that a C function is, or -1. */
  int (*builtin)(struct xpu_host *host, const xpu_sample *function);
  /* This launch's argument block for the capture so far. */
  const char *(*gather)(struct xpu_host *host, const xpu_capture *capture);
  /* Whether a chunk is part of xpu, so that errors should name its caller. */
  bool (*is_library)(struct xpu_host *host, const char *source);
} xpu_host;

/* How slots returned by a reduction make up one of its results. */
typedef struct xpu_shape {
  ir_type scalar;       /* takes one slot, unless it is IR_VOID: then this is a table or a struct */
  const xpu_type *type; /* of a struct */
  int metatable;        /* an xpu_case.kept */
  xpu_sample key;       /* in the enclosing table */
  bool optional;        /* a slot before it says whether it is there, or nil */
  XPU_LIST(struct xpu_shape *) members;
} xpu_shape;

typedef enum xpu_pattern {
  XPU_PATTERN_FOR,
  XPU_PATTERN_REDUCE,
  XPU_PATTERN_SCAN,
  XPU_PATTERN_TEAMS,
  XPU_PATTERN_ANY /* teams if it looks so, else a reduction if the kernel returns anything */
} xpu_pattern;

/* After `name` it has no padding, so that two can be compared as bytes. */
typedef struct xpu_request {
  const char *name; /* or NULL */
  xpu_pattern pattern;
  int rank, argument_count, team_threads;
  ir_options options;
  uint32_t unit_steps; /* a bit for each axis */
  uint16_t exclusive;
  uint16_t share; /* one rank's part of a launch: it sees ghosts, and its results leave out `init` */
} xpu_request;

typedef struct xpu_compiled {
  ir_kernel *kernel;
  xpu_capture capture;
  xpu_shape results; /* its members */
  bool from_library; /* the kernel is one of xpu's own */
  const char *notes; /* what the code is specialised on */
} xpu_compiled;

/* The IR lives in `draft`, and the rest in `arena`. A refusal fills their error and jumps to their escape. */
xpu_compiled *xpu_compile(xpu_arena *arena, xpu_arena *draft, xpu_host *host, const xpu_request *request);

/* Writes "file:line: ", or the chain of helper calls that led to a site, each on a line of its own. */
void xpu_describe_place(xpu_text *text, const ir_site *site);
void xpu_describe_callers(xpu_text *text, const ir_site *site);
void xpu_describe_message(xpu_text *text, const ir_site *site, const xpu_slot *values);
/* Writes a value by one conversion of printf, or for "" and "%s" as Lua's `tostring` does. */
void xpu_describe_value(xpu_text *text, const char *format, ir_type type, xpu_slot value);

#endif
