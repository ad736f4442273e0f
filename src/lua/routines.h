/* Routines: objects that Lua calls as functions, and that C calls without going through Lua.
 *
 * Each use of Lua's API takes as long as a few dozen elements do. So the arguments of a call are read once,
 * and one routine hands them on to the next. The registry keeps routines for as long as the state lives. */
#ifndef XPU_LUA_ROUTINES_H
#define XPU_LUA_ROUTINES_H

#include "lua/objects.h"

enum { XPU_MOST_OPERANDS = 64 };

/* The kinds of operand. Those of arrays of scalars come first, and are their xpu_kind. */
enum {
  XPU_OF_C128 = XPU_STRUCT,
  XPU_OF_C64,
  XPU_OF_NIL,
  XPU_OF_BOOLEAN,
  XPU_OF_INTEGER,
  XPU_OF_FLOAT,
  XPU_OF_COMPLEX,
  XPU_OF_FUNCTION,
  XPU_OF_STRUCT, /* or an array of them */
  XPU_OF_OTHER,
  XPU_OPERAND_KINDS
};

static inline int xpu_kind_of_array(const xpu_array *array) {
  const xpu_type *type = array->type;
  return xpu_is_scalar(type)     ? (int)type->kind
         : !type->read_as        ? XPU_OF_STRUCT
         : type->read_as == type ? XPU_OF_C128
                                 : XPU_OF_C64;
}

/* A view of the array at a stack position, or any other value there. Nil and integers need no position. */
typedef struct xpu_argument {
  int index, kind;        /* where C has put an array, the kind may be out of date */
  const xpu_array *array; /* or NULL */
  xpu_slot value[2];      /* of a boolean, a number or a complex number */
  int rank;
  xpu_dim dims[XPU_MAX_RANK];
} xpu_argument;

/* The arguments of one call, which lie together on the stack. Any beyond the room are not read. */
typedef struct xpu_arguments {
  xpu_state *state;
  int first, count;
  xpu_argument room[2 + XPU_MOST_OPERANDS]; /* the first is left for a result */
} xpu_arguments;

typedef struct xpu_routine xpu_routine;
/* Returns as a C function does. */
typedef int xpu_routine_call(lua_State *L, xpu_routine *routine, xpu_arguments *given);
struct xpu_routine {
  xpu_routine_call *call;
  int reference;      /* to itself, in the registry */
  int most_arguments; /* that it has a use for */
};

void xpu_open_routines(lua_State *L);

/* Sets all but the view. */
void xpu_read_argument(lua_State *L, int index, xpu_argument *argument);
/* Reads the `count` values from `first` on. Returns whether any is a distributed array. */
bool xpu_read_arguments(lua_State *L, xpu_state *state, int first, int count, xpu_arguments *given);
/* The name by which the library's Lua code knows a kind. */
const char *xpu_kind_name(int kind);

/* Pushes one that begins `size` bytes of zeros. */
void *xpu_new_routine(lua_State *L, xpu_routine_call *call, size_t size, int user_values);
/* NULL for any other value. */
xpu_routine *xpu_to_routine(lua_State *L, int index);
/* The value at an absolute index if it is a routine, or else a new one that calls it. */
xpu_routine *xpu_as_routine(lua_State *L, int index);
/* Pushes the routine and then one of its user values, and returns the type of that. */
int xpu_push_from_routine(lua_State *L, const xpu_routine *routine, int user_value);

#endif
