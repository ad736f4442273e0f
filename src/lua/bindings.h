/* What the Lua bindings share. Only they raise Lua errors. */
#ifndef XPU_LUA_BINDINGS_H
#define XPU_LUA_BINDINGS_H

#include "core/array.h"
#include "core/device.h"

#include <lauxlib.h>
#include <lua.h>

/* One for each Lua state. It is upvalue 1 of every C function of the module. */
typedef struct xpu_state {
  xpu_device *device; /* the default; NULL until it is first needed */
  int64_t launches, compiles, cache_hits, bytes_in_use;
  struct xpu_launcher *launcher;
  int owner_metatable; /* a reference in the registry */
  size_t uncollected;  /* bytes charged for arrays made since the last full collection */
  size_t minor_due;    /* how many of those call for a minor collection */
  uint64_t generation; /* counts the collections that allocation has run */
  size_t young;        /* bytes of the arrays that were made since the last of those, and not freed */
  struct xpu_assigner *assigner; /* see assign.c */
  bool assigning;                /* the assigner holds overwritten values */
  struct xpu_watcher *watcher;   /* set while the "lua" device runs a kernel */
  struct xpu_schedule *schedule;
  struct xpu_spoiled *spoiled; /* set while that kernel is a queue's */
  bool shares;                 /* that kernel is this rank's share of a launch, so it sees ghosts */
  uint64_t random_salt;        /* makes the keys of launches differ between ranks */
  int64_t struct_count;        /* of the types that were ever made */
} xpu_state;

static inline xpu_state *xpu_state_of(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

/* Raises an error with the file and line of the user's call, also when that went through lua/xpu/. */
_Noreturn void xpu_raisef(lua_State *L, const char *format, ...) XPU_PRINTF(2);
_Noreturn void xpu_raise(lua_State *L, const xpu_error *error);

/* A device or a spec string. */
xpu_device *xpu_check_device(lua_State *L, int index);
xpu_device *xpu_default_device(lua_State *L);

/* A struct value or a fixed array, standing alone or lying in an array's element. */
typedef struct xpu_record {
  const xpu_type *type;
  xpu_memory *memory; /* NULL if it stands alone */
  size_t offset;      /* in that memory, or else its address */
} xpu_record;

typedef struct xpu_range {
  xpu_axis axis;
} xpu_range;

/* Each gives NULL for any other value, and takes a few nanoseconds. */
xpu_array *xpu_to_array(lua_State *L, int index); /* freed ones too */
xpu_record *xpu_to_record(lua_State *L, int index);
xpu_range *xpu_to_range(lua_State *L, int index);
const xpu_type *xpu_to_struct_type(lua_State *L, int index); /* what xpu.struct returns */

/* A type's name or a struct type. */
const xpu_type *xpu_check_type(lua_State *L, int index);
/* Copies the bytes of the record at `index`. */
void xpu_record_read(lua_State *L, int index, void *bytes);
/* Push the value that xpu.struct returned for a live type, and its table of methods or nil. */
void xpu_push_struct_type(lua_State *L, const xpu_type *type);
void xpu_push_methods(lua_State *L, const xpu_type *type);

#endif
