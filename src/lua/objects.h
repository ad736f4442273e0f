/* What the bindings of devices, ranges, arrays and structs share.
 *
 * Any Lua allocation may run a finalizer, and that may free an array. So no address of an element is held
 * across one, and whatever touches elements checks just before that their memory is still there. */
#ifndef XPU_LUA_OBJECTS_H
#define XPU_LUA_OBJECTS_H

#include "base/scalar.h"
#include "lua/bindings.h"

/* ---- Classes (objects.c) ---- */

/* Every object is a userdata that starts with the address of its class, which Lua code cannot forge. */
typedef struct xpu_class {
  const char *name, *noun; /* "xpu.array", "an array" */
} xpu_class;

static inline void *xpu_to_object(lua_State *L, int index, const xpu_class *class) {
  const xpu_class **object = lua_touserdata(L, index);
  return object && lua_rawlen(L, index) > sizeof(void *) && *object == class ? object + 1 : NULL;
}
void *xpu_check_object(lua_State *L, int index, const xpu_class *class);
/* Pushes an object with undefined contents and no metatable. */
static inline void *xpu_new_bare_object(lua_State *L, const xpu_class *class, size_t size, int user_values) {
  const xpu_class **object = lua_newuserdatauv(L, sizeof(void *) + size, user_values);
  *object = class;
  return object + 1;
}
/* The same, with the metatable of its class. */
void *xpu_new_object(lua_State *L, const xpu_class *class, size_t size, int user_values);

/* While the module opens, the state's userdata and the module's table are at these stack positions. */
enum { XPU_OPEN_STATE = 1, XPU_OPEN_MODULE = 2 };
/* Adds functions to the table on top of the stack, with the state as their upvalue. */
void xpu_add_functions(lua_State *L, const luaL_Reg *functions);
/* The same for what only lua/xpu/ may call: it pushes `intrinsics`, or the table named `group` in that. */
void xpu_add_intrinsics(lua_State *L, const char *group, const luaL_Reg *functions);
/* Makes the metatable of a class, which `getmetatable` does not reveal, and pushes it. */
void xpu_define_class(lua_State *L, const xpu_class *class, const luaL_Reg *metamethods);
/* Pushes a copy of it, for objects that need more in theirs. */
void xpu_copy_metatable(lua_State *L, const xpu_class *class);

/* Pushes one of xpu's Lua modules, which this loads if need be. */
void xpu_require(lua_State *L, const char *module);

/* Gives the table on top of the stack weak keys or values. */
void xpu_make_weak(lua_State *L, const char *mode);
void xpu_register_weak_table(lua_State *L, const void *key, const char *mode);

/* Each adds its part to the module's table, which is on top of the stack. */
void xpu_open_launches(lua_State *L);
void xpu_open_devices(lua_State *L);
void xpu_open_ranges(lua_State *L);
void xpu_open_timing(lua_State *L);
void xpu_open_arrays(lua_State *L);
void xpu_open_allocation(lua_State *L); /* after the arrays */
void xpu_open_constructors(lua_State *L);
void xpu_open_structs(lua_State *L);
void xpu_open_records(lua_State *L);
void xpu_open_assignments(lua_State *L);
void xpu_open_files(lua_State *L);

/* Whether the value is a number equal to an integer. Strings are not. */
static inline bool xpu_to_integer(lua_State *L, int index, lua_Integer *value) {
  int is_integer = 0;
  *value = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
  return is_integer;
}
/* The same, or an error in which `what` names the value. */
lua_Integer xpu_check_integer(lua_State *L, int index, const char *what);
/* An argument that would be ignored, such as an order for `sort`, is an error. */
void xpu_refuse_more(lua_State *L, const char *function, int most);
/* Whether the value is exactly this string. */
bool xpu_is_name(lua_State *L, int index, const char *name);

/* ---- Text (errors.c, format.c) ---- */

/* The registry's key for how the sources of xpu's own Lua files start. */
#define XPU_LIBRARY_KEY "xpu.library"
bool xpu_is_library(lua_State *L, const char *source);

/* These push the text that they return. */
const char *xpu_describe(lua_State *L, int index);               /* 2.5, "text", nil, a table, an array */
const char *xpu_shape_text(lua_State *L, const xpu_array *view); /* [3][0..9] */
/* Appends "[3][2].pos.x" to the string on top of the stack, if the view holds the address. */
bool xpu_append_path(lua_State *L, const xpu_array *view, const char *address);
int xpu_array_tostring(lua_State *L);
int xpu_record_tostring(lua_State *L);
/* Makes `tostring` show the contents of the plain table on top of the stack. */
void xpu_make_printable(lua_State *L);

/* ---- Devices and ranges ---- */

void xpu_push_device(lua_State *L, xpu_device *device);
/* A range's last index; in an empty one, the index before its first. */
static inline lua_Integer xpu_last_index(xpu_axis axis) {
  return (lua_Integer)((lua_Unsigned)axis.first + (lua_Unsigned)(axis.count - 1) * (lua_Unsigned)axis.step);
}
static inline lua_Integer xpu_upper_bound(const xpu_dim *dim) {
  return xpu_last_index((xpu_axis){dim->lower, 1, dim->extent});
}
extern const luaL_Reg xpu_range_functions[];
void xpu_push_range(lua_State *L, xpu_axis axis);
extern const xpu_class xpu_range_class;
lua_Integer xpu_check_count(lua_State *L, int index, const char *what);
/* A count n, which stands for 1 to n, or a range. `type` is its Lua type. */
static XPU_HOT xpu_axis xpu_check_axis_of(lua_State *L, int index, int type, const char *what) {
  const xpu_range *range = type == LUA_TUSERDATA ? xpu_to_object(L, index, &xpu_range_class) : NULL;
  if (range) return range->axis;
  const lua_Integer count = type == LUA_TNUMBER ? lua_tointeger(L, index) : 0;
  return (xpu_axis){.first = 1, .step = 1, .count = count > 0 ? count : xpu_check_count(L, index, what)};
}
static inline xpu_axis xpu_check_axis(lua_State *L, int index, const char *what) {
  return xpu_check_axis_of(L, index, lua_type(L, index), what);
}

/* ---- Arrays (arrays.c, allocation.c, constructors.c, methods.c) ---- */

extern const xpu_class xpu_array_class;
extern const luaL_Reg xpu_array_methods[];

_Noreturn void xpu_raise_freed(lua_State *L);
static inline void xpu_check_live(lua_State *L, const xpu_memory *memory) {
  if (memory && memory->freed) xpu_raise_freed(L);
}
/* An array that was not freed. The first refuses a distributed one. */
xpu_array *xpu_check_array(lua_State *L, int index);
xpu_array *xpu_check_any_array(lua_State *L, int index);

/* Arrays and records that lie in another object have it as user value 1, which keeps it alive. */
enum { XPU_OWNER = 1 };
/* An array keeps the rows or structs that it last handed out in the user values after its owner, so that
 * `a[i][j]` in a loop over j, or in a stencil, allocates nothing. A power of two. */
enum { XPU_KEPT_PARTS = 4 };
/* Pushes a view that lies where the array at the absolute `index` does. */
xpu_array *xpu_push_view(lua_State *L, int index, const xpu_array *view);
/* Pushes a new array with the device, type, bounds and extents of `like`, and undefined elements. */
xpu_array *xpu_new_array_in(lua_State *L, xpu_state *state, const xpu_array *like);
static inline xpu_array *xpu_new_array(lua_State *L, const xpu_array *like) {
  return xpu_new_array_in(L, xpu_state_of(L), like);
}
/* The same over memory that the value at the absolute `lender` owns, and that the array keeps alive. */
xpu_array *xpu_wrap_array(lua_State *L, const xpu_array *like, void *data, int lender);
/* Pushes a new array on `device` that holds the elements of `from`, converted to `type`. */
xpu_array *xpu_push_converted(lua_State *L, const xpu_array *from, const xpu_type *type, xpu_device *device);
/* xpu_array_convert, which collects garbage when memory runs out, and raises. */
void xpu_convert(lua_State *L, const xpu_array *to, const xpu_array *from);
void xpu_free(lua_State *L, xpu_memory *memory);
/* Frees all that it can, once memory has run out. It runs finalizers. */
void xpu_reclaim(lua_State *L);

/* Sets every element to the value at the absolute `index`, or to zero if that is 0. */
void xpu_fill(lua_State *L, const xpu_array *array, int index);
/* Reads a shape into `array`: a list, or the extents from `first` on. Returns the next position. */
int xpu_check_shape(lua_State *L, int first, xpu_array *array);

/* ---- Structs (structs.c, records.c) ---- */

extern const xpu_class xpu_record_class;

/* Each struct or fixed array type has its own metatable for records, which keeps the type alive. */
void xpu_push_record_metatable(lua_State *L, const xpu_type *type);
/* Pushes what `a.type` gives. */
void xpu_push_type(lua_State *L, const xpu_type *type);
/* The field that the value names, or NULL; the second raises instead. */
const xpu_field *xpu_to_field(lua_State *L, int index, const xpu_type *type);
const xpu_field *xpu_check_field(lua_State *L, int index, const xpu_type *type);

/* Pushes a record that stands alone, and returns its undefined bytes. */
void *xpu_new_record(lua_State *L, const xpu_type *type);
/* Pushes a record for a place in the array or record at the absolute `index`. */
void xpu_push_reference(lua_State *L, int index, const xpu_record *place);

/* ---- Elements (elements.c, encode.c, assign.c) ---- */

/* The address of a scalar that Lua code may use with no waiting, watching, remembering or transfer; else
 * NULL. */
static inline char *xpu_plain_scalar(lua_State *L, const xpu_record *place) {
  const xpu_memory *memory = place->memory;
  if (!xpu_is_scalar(place->type) || (memory && (!memory->on_host || memory->ledger || memory->freed)))
    return NULL;
  const xpu_state *state = xpu_state_of(L);
  return state->watcher || state->assigning ? NULL : xpu_address(memory, place->offset);
}

/* Every other read and write of elements by Lua code ends in one of these: for one element, or between a
 * whole view and packed bytes. */
void xpu_host_write(lua_State *L, const xpu_record *place, const void *bytes);
void xpu_gather(lua_State *L, const xpu_array *view, void *bytes);
void xpu_scatter(lua_State *L, const xpu_array *view, const void *bytes);

/* Whether reading an element of this type gives a copy, and not a reference. */
static inline bool xpu_is_number_like(const xpu_type *type) { return xpu_is_scalar(type) || type->read_as; }
/* Whether indexing an array gives rows or structs. */
static inline bool xpu_has_parts(const xpu_array *array) {
  return array->rank > 1 || !xpu_is_number_like(array->type);
}
/* Room for an element that is number-like. */
typedef xpu_slot xpu_number_bytes[2];
/* Pushes what reading a place in the array or record at the absolute `index` gives, and ends assignments. */
void xpu_push_place(lua_State *L, int index, const xpu_record *place);
/* Pushes nested plain tables. */
void xpu_push_table(lua_State *L, const xpu_array *view);
/* A place as a view, with a dimension for each level of fixed arrays. */
void xpu_view_place(const xpu_record *place, xpu_array *view);
/* An array or a record as such a view. False for any other value. */
bool xpu_to_view(lua_State *L, int index, xpu_array *view);

/* `type` is the Lua type of the value at `index`. False, with nothing stored, if that does not fit. */
static inline bool xpu_encode_scalar(lua_State *L, int index, int type, xpu_kind kind, char *bytes) {
  if (type != (kind == XPU_BOOL ? LUA_TBOOLEAN : LUA_TNUMBER)) return false;
  if (kind <= XPU_F32) return xpu_scalar_store(kind, bytes, (xpu_slot){.f = lua_tonumber(L, index)}, true);
  int is_integer = true;
  xpu_int value = kind == XPU_BOOL ? lua_toboolean(L, index) : lua_tointegerx(L, index, &is_integer);
  return is_integer && xpu_scalar_store(kind, bytes, (xpu_slot){.i = value}, false);
}
/* These write the Lua value at the absolute `index` to `bytes`, or raise. They run no Lua code. */
void xpu_encode(lua_State *L, int index, const xpu_type *type, void *bytes);
void xpu_encode_view(lua_State *L, int index, const xpu_array *like, void *bytes);
void xpu_encode_field(lua_State *L, int index, const xpu_field *field, void *struct_bytes);

/* Both store the Lua value at the absolute `index` entirely, or raise and change nothing. */
void xpu_assign(lua_State *L, int index, const xpu_record *place);
void xpu_assign_view(lua_State *L, int index, const xpu_array *view);
/* Call when the length of a list of rows or structs is asked for. Raises if table.sort asks. */
void xpu_refuse_table_sort(lua_State *L);
/* Redirects the source of an assignment to its old value, if the same statement overwrote it. */
void xpu_recall(lua_State *L, xpu_array *source);
/* Call whenever Lua code does what cannot happen between the stores of one multiple assignment. */
void xpu_forget_overwritten(xpu_state *state);
static inline void xpu_end_assignments(lua_State *L) {
  xpu_state *state = xpu_state_of(L);
  if (state->assigning) xpu_forget_overwritten(state);
}

#endif
