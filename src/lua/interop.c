/* Raw addresses and vendors' handles for other C modules, as light userdata. An address is remembered, so
 * that an array that wraps it cannot outlast the memory. */
#include "lua/interop.h"

#include "core/queue.h"
#include "lua/watch.h"

/* A lender is an array that owns bytes which another array, a borrower, wraps. These are the registry's keys
 * for two weak tables of lenders: by each address that was handed out, and by borrower. Under the address of
 * a lender's xpu_memory, the registry has a weak set of its borrowers. */
static const char by_address_key = 0, by_borrower_key = 0;

/* Pushes the array that owns the bytes of the one at an absolute index, or nil if they are another library's.
 */
static void push_lender(lua_State *L, int index) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &by_borrower_key);
  lua_getiuservalue(L, index, XPU_OWNER);
  if (xpu_to_array(L, index)->memory->borrowed) lua_rawget(L, -2);
  lua_remove(L, -2);
}

/* Whether the value on top of the stack is an array whose memory holds the address. */
static bool holds(lua_State *L, const char *address) {
  const xpu_array *array = xpu_to_array(L, -1);
  return array && !array->memory->freed &&
         (uintptr_t)address - (uintptr_t)array->memory->data <= array->memory->size;
}

/* If there is one, the lender is the last of the values that this pushes. */
static bool find_lender(lua_State *L, const char *address, int owner) {
  if (xpu_to_array(L, owner)) {
    xpu_check_any_array(L, owner);
    push_lender(L, owner);
    if (holds(L, address)) return true;
  }
  lua_rawgetp(L, LUA_REGISTRYINDEX, &by_address_key);
  lua_rawgetp(L, -1, address);
  return holds(L, address);
}

static void check_loan(lua_State *L, const xpu_memory *lender, const xpu_memory *borrower) {
  xpu_check_live(L, lender);
  size_t room = lender->size - (size_t)(borrower->data - lender->data);
  if (borrower->size > room)
    xpu_raisef(L, "cannot wrap %zu bytes: the pointer's array ends after %zu", borrower->size, room);
  if (borrower->on_host && !lender->on_host)
    xpu_raisef(L, "cannot wrap the pointer on %s: its array is on %s", borrower->device->spec,
               lender->device->spec);
}

/* Sets table[borrower] = lender in a table of the registry, which this makes if need be. */
static void note_loan(lua_State *L, const void *table, int lender, int borrower) {
  while (lua_rawgetp(L, LUA_REGISTRYINDEX, table) == LUA_TNIL) xpu_register_weak_table(L, table, "k");
  lua_pushvalue(L, borrower);
  lua_pushvalue(L, lender);
  lua_rawset(L, -3);
}

void xpu_tie_to_lender(lua_State *L, int owner) {
  int borrower = lua_gettop(L);
  const xpu_memory *borrowed = xpu_to_array(L, borrower)->memory;
  if (find_lender(L, borrowed->data, owner)) {
    int lender = lua_gettop(L);
    const xpu_memory *lent = xpu_to_array(L, lender)->memory;
    note_loan(L, &by_borrower_key, lender, borrower);
    note_loan(L, lent, lender, borrower);
    check_loan(L, lent, borrowed);
  }
  lua_settop(L, borrower);
}

void xpu_free_borrowers(lua_State *L, const xpu_memory *lender) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, lender) == LUA_TTABLE) {
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) xpu_free(L, xpu_to_array(L, -2)->memory);
    lua_pushnil(L);
    lua_rawsetp(L, LUA_REGISTRYINDEX, lender);
  }
  lua_pop(L, 1);
}

void xpu_push_handle(lua_State *L, const xpu_device *device, void *handle) {
  if (device->backend->handle)
    lua_pushlightuserdata(L, handle);
  else
    lua_pushnil(L);
}

int xpu_array_pointer(lua_State *L) {
  xpu_watch_refuse(L, "take an array's pointer");
  const xpu_array *array = xpu_check_array(L, 1);
  if (array->device->backend->opaque_memory)
    xpu_raisef(L, "an array on %s has no pointer: its memory has no addresses", array->device->spec);
  if (xpu_array_spacing(array) != (int64_t)array->type->size)
    xpu_raisef(L, "a pointer cannot describe a view with gaps or in another order: clone it first");
  xpu_error error;
  if (!xpu_memory_expose(array->memory, xpu_state_of(L)->schedule, &error)) xpu_raise(L, &error);
  char *address = xpu_address(array->memory, array->offset);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &by_address_key);
  push_lender(L, 1);
  lua_rawsetp(L, -2, address);
  lua_pushlightuserdata(L, address);
  return 1;
}

int xpu_device_handle(lua_State *L) {
  xpu_device *device = xpu_check_device(L, 1);
  void *handle = NULL;
  xpu_error error;
  if (device->backend->handle && !device->backend->handle(device, &handle, &error)) xpu_raise(L, &error);
  xpu_push_handle(L, device, handle);
  return 1;
}

void xpu_open_interop(lua_State *L) {
  xpu_register_weak_table(L, &by_address_key, "v");
  xpu_register_weak_table(L, &by_borrower_key, "k");
}
