/* Gives arrays their memory, and makes Lua's collector answer for it.
 *
 * An allocation belongs to its first array, the owner, which all views keep alive. Lua sees only the owner's
 * few bytes, so we run the collector whenever enough array memory may have become garbage. A minor collection
 * is cheap, and frees temporaries for reuse while they are still in the cache. Only a full one reaches an
 * array that has grown old. */
#include "base/clock.h"
#include "core/pool.h"
#include "lua/interop.h"
#include "lua/queues.h"
#include "lua/watch.h"

#include <sys/param.h>

/* Garbage may grow to the larger of this and a multiple of Lua's heap, which is what a collection must
 * traverse. That keeps its cost in proportion to the cost of filling the arrays. */
enum { LEAST_ALLOWANCE = 16 << 20, ALLOWANCE_PER_HEAP_BYTE = 4 };
/* Between minor collections it may grow in proportion to the time that the last one took. One traverses the
 * whole heap at worst, so that is the most. */
enum { LEAST_MINOR_ALLOWANCE = 256 << 10, MINOR_ALLOWANCE_PER_NANOSECOND = 128 };
/* An array that lives through two of them grows old, as the operands of a longer formula would. So the next
 * one waits for a multiple of the young bytes that the last one found in use. */
enum { RESPITE_PER_SURVIVING_BYTE = 3 };

typedef struct owner {
  xpu_array array;
  xpu_memory memory;
  uint64_t generation; /* the state's, when it was made */
} owner;

/* What an owner counts for beside its memory. Lua takes finalized objects for live ones when it plans the
 * next cycle, so their number must be bounded here, although each of them adds to the heap and so to the
 * allowance. */
enum { OWNER_CHARGE = sizeof(owner) * 3 * ALLOWANCE_PER_HEAP_BYTE };

static void discharge(xpu_state *state, size_t size) {
  state->uncollected -= size < state->uncollected ? size : state->uncollected;
}

static void release(lua_State *L, xpu_state *state, xpu_memory *memory) {
  if (memory->freed) return;
  if (memory->exposed) xpu_free_borrowers(L, memory);
  if (state->watcher) xpu_watch_free(L, memory);
  if (state->spoiled) xpu_note_free(state, memory);
  size_t size = memory->borrowed ? 0 : memory->size;
  state->bytes_in_use -= (int64_t)size;
  discharge(state, size);
  if (((const owner *)((char *)memory - offsetof(owner, memory)))->generation == state->generation)
    state->young -= size;
  xpu_memory_free(memory);
}

void xpu_free(lua_State *L, xpu_memory *memory) { release(L, xpu_state_of(L), memory); }

static int finalize(lua_State *L) {
  xpu_state *state = xpu_state_of(L);
  release(L, state, ((xpu_array *)xpu_check_object(L, 1, &xpu_array_class))->memory);
  discharge(state, OWNER_CHARGE);
  return 0;
}

/* Returns the bytes that are left of the last generation. */
static size_t start_generation(xpu_state *state) {
  const size_t survivors = state->young;
  state->generation++;
  state->young = 0;
  return survivors;
}

static void collect(lua_State *L) {
  lua_gc(L, LUA_GCCOLLECT);
  start_generation(xpu_state_of(L));
  xpu_state_of(L)->uncollected = 0;
  xpu_state_of(L)->minor_due = LEAST_MINOR_ALLOWANCE;
}

/* Queued work may be all that holds on to freed arrays. */
void xpu_reclaim(lua_State *L) {
  collect(L);
  xpu_schedule_drain(xpu_state_of(L)->schedule);
  xpu_drain_pools();
}

static void collect_young(lua_State *L, xpu_state *state, size_t heap) {
  int64_t start = xpu_now();
  /* A step that ends a cycle was no minor collection, and cost as much as a full one. */
  bool was_full = lua_gc(L, LUA_GCSTEP, (int)(heap / 1024));
  size_t earned = (size_t)(xpu_now() - start) * MINOR_ALLOWANCE_PER_NANOSECOND;
  size_t allowance = LEAST_MINOR_ALLOWANCE + (earned < heap ? earned : heap);
  size_t respite = RESPITE_PER_SURVIVING_BYTE * start_generation(state);
  state->minor_due = was_full ? SIZE_MAX : state->uncollected + (allowance > respite ? allowance : respite);
}

/* Call before allocating. In a finalizer, lua_gc does nothing and returns -1. */
static void collect_if_due(lua_State *L, xpu_state *state, size_t size) {
  size_t pending = state->uncollected + size;
  if ((pending <= state->minor_due && pending <= LEAST_ALLOWANCE) || lua_gc(L, LUA_GCISRUNNING) != 1) return;
  size_t heap = (size_t)lua_gc(L, LUA_GCCOUNT) * 1024;
  size_t allowance = MAX(LEAST_ALLOWANCE, ALLOWANCE_PER_HEAP_BYTE * heap);
  /* If the garbage was temporaries, this spares the full collection. */
  if (pending > state->minor_due && size < allowance) collect_young(L, state, heap);
  if (state->uncollected + size > allowance) collect(L);
}

/* An owner's last user values keep alive the element type, and whatever lends it its memory. */
enum { TYPE = XPU_OWNER + XPU_KEPT_PARTS + 1, LENDER };

/* Returns the bytes that it needs. */
static inline size_t check_size(lua_State *L, xpu_state *state, const xpu_array *array) {
  if (state->watcher) xpu_watch_refuse(L, "make an array");
  if (state->assigning) xpu_forget_overwritten(state);
  size_t size;
  if (!xpu_array_size(array, &size) || size > array->device->memory)
    xpu_raisef(L, "out of memory: an array of %s%s is too large for %s, which has %.1f GB", array->type->name,
               xpu_shape_text(L, array), array->device->spec, (double)array->device->memory / 1e9);
  return size;
}

/* It has no memory yet, and will allocate `size` bytes. */
static inline xpu_array *push_owner(lua_State *L, xpu_state *state, const xpu_array *like, size_t size,
                                    bool borrows) {
  collect_if_due(L, state, size);
  state->uncollected += OWNER_CHARGE;
  int user_values = borrows || xpu_has_parts(like) ? LENDER : XPU_OWNER;
  owner *made = xpu_new_bare_object(L, &xpu_array_class, sizeof *made, user_values);
  made->memory = (xpu_memory){.freed = true};
  made->generation = state->generation;
  made->array.memory = &made->memory;
  made->array.device = like->device;
  made->array.type = like->type;
  made->array.rank = like->rank;
  xpu_pack_dims(made->array.dims, like);
  made->array.offset = 0;
  made->array.split = false;
  lua_rawgeti(L, LUA_REGISTRYINDEX, state->owner_metatable);
  lua_setmetatable(L, -2);
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, -2, XPU_OWNER);
  if (!xpu_is_number_like(like->type)) {
    xpu_push_struct_type(L, like->type);
    lua_setiuservalue(L, -2, TYPE);
  }
  return &made->array;
}

xpu_array *xpu_new_array_in(lua_State *L, xpu_state *state, const xpu_array *like) {
  size_t size = check_size(L, state, like);
  xpu_array *array = push_owner(L, state, like, size, false);
  xpu_error error;
  if (!xpu_memory_allocate(array->memory, array->device, size, &error)) {
    if (error.out_of_memory) xpu_reclaim(L);
    if (!error.out_of_memory || !xpu_memory_allocate(array->memory, array->device, size, &error))
      xpu_raise(L, &error);
  }
  array->memory->made_in_kernel = state->watcher && xpu_is_watched(L);
  state->bytes_in_use += (int64_t)size;
  state->uncollected += size;
  state->young += size;
  return array;
}

xpu_array *xpu_wrap_array(lua_State *L, const xpu_array *like, void *data, int lender) {
  xpu_state *state = xpu_state_of(L);
  size_t size = check_size(L, state, like);
  xpu_array *array = push_owner(L, state, like, 0, true);
  lua_pushvalue(L, lender);
  lua_setiuservalue(L, -2, LENDER);
  xpu_memory_borrow(array->memory, array->device, data, size);
  xpu_error error;
  if (!xpu_memory_expose(array->memory, state->schedule, &error)) xpu_raise(L, &error);
  return array;
}

static bool try_convert(lua_State *L, const xpu_array *to, const xpu_array *from, xpu_error *error) {
  xpu_check_live(L, to->memory);
  xpu_check_live(L, from->memory);
  return xpu_array_convert(to, from, error);
}

void xpu_convert(lua_State *L, const xpu_array *to, const xpu_array *from) {
  xpu_error error;
  if (try_convert(L, to, from, &error)) return;
  if (error.out_of_memory) xpu_reclaim(L);
  if (!error.out_of_memory || !try_convert(L, to, from, &error)) xpu_raise(L, &error);
}

xpu_array *xpu_push_converted(lua_State *L, const xpu_array *from, const xpu_type *type, xpu_device *device) {
  xpu_array other;
  const xpu_array *like = from;
  if (type != from->type || device != from->device) {
    other = *from;
    other.type = type;
    other.device = device;
    like = &other;
  }
  xpu_array *copy = xpu_new_array(L, like);
  xpu_convert(L, copy, from);
  return copy;
}

/* The metatable of owners is that of other arrays with a finalizer. */
void xpu_open_allocation(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", finalize}, {NULL, NULL}};
  xpu_copy_metatable(L, &xpu_array_class);
  xpu_add_functions(L, metamethods);
  ((xpu_state *)lua_touserdata(L, XPU_OPEN_STATE))->owner_metatable = luaL_ref(L, LUA_REGISTRYINDEX);
}
