/* Gives arrays their memory, and makes Lua's collector answer for it.
 *
 * An allocation belongs to one hidden owner object, which its views keep alive. Lua sees only the owner's few
 * bytes, so we run a full collection whenever enough array memory may have become garbage. Steps would not
 * do: in generational mode they never reach an array that has grown old. */
#include "lua/queues.h"
#include "lua/watch.h"

/* Garbage may grow to the larger of this and a multiple of Lua's heap, which is what a collection must
 * traverse. That keeps its cost in proportion to the cost of filling the arrays. */
enum { LEAST_ALLOWANCE = 16 << 20, ALLOWANCE_PER_HEAP_BYTE = 4 };

static const xpu_class owner_class = {"xpu.memory", "an array's memory"};

void xpu_free(lua_State *L, xpu_memory *memory) {
  if (memory->freed) return;
  xpu_watch_free(L, memory);
  xpu_state *state = xpu_state_of(L);
  if (state->spoiled) xpu_note_free(state, memory);
  size_t size = memory->borrowed ? 0 : memory->size;
  state->bytes_in_use -= (int64_t)size;
  state->uncollected -= size < state->uncollected ? size : state->uncollected;
  xpu_memory_free(memory);
}

static int finalize(lua_State *L) {
  xpu_free(L, xpu_check_object(L, 1, &owner_class));
  return 0;
}

static void collect(lua_State *L) {
  lua_gc(L, LUA_GCCOLLECT);
  xpu_state_of(L)->uncollected = 0;
}

/* Queued work may be all that holds on to freed arrays. */
static void reclaim(lua_State *L) {
  collect(L);
  xpu_schedule_drain(xpu_state_of(L)->schedule);
}

static bool collection_is_due(lua_State *L, size_t size) {
  size_t pending = xpu_state_of(L)->uncollected + size;
  /* In a finalizer, lua_gc does nothing and returns -1. */
  return pending > LEAST_ALLOWANCE && lua_gc(L, LUA_GCISRUNNING) == 1 &&
         pending / 1024 > ALLOWANCE_PER_HEAP_BYTE * (size_t)lua_gc(L, LUA_GCCOUNT);
}

/* An owner's user values keep alive the element type, and whatever lends it its memory. */
enum { TYPE = 1, LENDER };

/* Packs `array` and pushes an owner for it, without memory yet. Returns the bytes that it needs. */
static size_t push_owner(lua_State *L, xpu_array *array) {
  xpu_watch_refuse(L, "make an array");
  xpu_end_assignments(L);
  size_t size;
  if (!xpu_array_pack(array, &size) || size > array->device->memory)
    xpu_raisef(L, "out of memory: an array of %s%s is too large for %s, which has %.1f GB", array->type->name,
               xpu_shape_text(L, array), array->device->spec, (double)array->device->memory / 1e9);

  xpu_memory *memory = xpu_new_object(L, &owner_class, sizeof *memory, LENDER);
  *memory = (xpu_memory){.freed = true};
  if (!xpu_is_number_like(array->type)) {
    xpu_push_struct_type(L, array->type);
    lua_setiuservalue(L, -2, TYPE);
  }
  array->memory = memory;
  array->offset = 0;
  return size;
}

xpu_array *xpu_new_array(lua_State *L, const xpu_array *like) {
  xpu_array array = *like;
  size_t size = push_owner(L, &array);
  xpu_memory *memory = array.memory;
  if (collection_is_due(L, size)) collect(L);
  xpu_error error;
  if (!xpu_memory_allocate(memory, array.device, size, &error)) {
    if (error.out_of_memory) reclaim(L);
    if (!error.out_of_memory || !xpu_memory_allocate(memory, array.device, size, &error))
      xpu_raise(L, &error);
  }
  xpu_state *state = xpu_state_of(L);
  memory->made_in_kernel = state->watcher != NULL;
  state->bytes_in_use += (int64_t)size;
  state->uncollected += size;
  return xpu_adopt_owner(L, &array);
}

xpu_array *xpu_wrap_array(lua_State *L, const xpu_array *like, void *data, int lender) {
  xpu_array array = *like;
  size_t size = push_owner(L, &array);
  lua_pushvalue(L, lender);
  lua_setiuservalue(L, -2, LENDER);
  xpu_memory_borrow(array.memory, array.device, data, size);
  xpu_error error;
  if (!xpu_memory_expose(array.memory, xpu_state_of(L)->schedule, &error)) xpu_raise(L, &error);
  return xpu_adopt_owner(L, &array);
}

static bool try_convert(lua_State *L, const xpu_array *to, const xpu_array *from, xpu_error *error) {
  xpu_check_live(L, to->memory);
  xpu_check_live(L, from->memory);
  return xpu_array_convert(to, from, error);
}

void xpu_convert(lua_State *L, const xpu_array *to, const xpu_array *from) {
  xpu_error error;
  if (try_convert(L, to, from, &error)) return;
  if (error.out_of_memory) reclaim(L);
  if (!error.out_of_memory || !try_convert(L, to, from, &error)) xpu_raise(L, &error);
}

xpu_array *xpu_push_converted(lua_State *L, const xpu_array *from, const xpu_type *type, xpu_device *device) {
  xpu_array like = *from;
  like.type = type;
  like.device = device;
  xpu_array *copy = xpu_new_array(L, &like);
  xpu_convert(L, copy, from);
  return copy;
}

void xpu_open_allocation(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", finalize}, {NULL, NULL}};
  xpu_define_class(L, &owner_class, metamethods);
}
