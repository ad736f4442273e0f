/* Raw addresses and vendors' handles for other C modules, as light userdata. An address is remembered, so
 * that an array that wraps it cannot outlast the memory. */
#include "lua/interop.h"

#include "core/queue.h"
#include "lua/watch.h"

/* The registry's keys for two weak tables. Both give the owner object of the allocation that lends its bytes:
 * by each address that was handed out, and by the owner of each array that wraps one. */
static const char by_address_key = 0, by_borrower_key = 0;

/* Pushes that object for the array at an absolute index, or nil if its memory is another library's. */
static void push_lender(lua_State *L, int index) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &by_borrower_key);
  lua_getiuservalue(L, index, XPU_OWNER);
  if (xpu_to_array(L, index)->memory->borrowed) lua_rawget(L, -2);
  lua_remove(L, -2);
}

/* The memory of the owner on top of the stack, if that is one and holds the address. */
static xpu_memory *holder_of(lua_State *L, const char *address) {
  const xpu_array *owner = xpu_to_array(L, -1);
  xpu_memory *memory = owner ? owner->memory : NULL;
  return memory && !memory->freed && (uintptr_t)address - (uintptr_t)memory->data <= memory->size ? memory
                                                                                                  : NULL;
}

void xpu_tie_to_lender(lua_State *L, int owner) {
  int wrapped = lua_gettop(L);
  xpu_memory *borrower = xpu_to_array(L, wrapped)->memory, *lender = NULL;
  if (xpu_to_array(L, owner)) {
    xpu_check_any_array(L, owner);
    push_lender(L, owner);
    lender = holder_of(L, borrower->data);
  }
  if (!lender) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &by_address_key);
    lua_rawgetp(L, -1, borrower->data);
    lender = holder_of(L, borrower->data);
  }
  if (lender) {
    size_t room = lender->size - (size_t)(borrower->data - lender->data);
    if (borrower->size > room)
      xpu_raisef(L, "cannot wrap %zu bytes: the pointer's array ends after %zu", borrower->size, room);
    if (borrower->on_host && !lender->on_host)
      xpu_raisef(L, "cannot wrap the pointer on %s: its array is on %s", borrower->device->spec,
                 lender->device->spec);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &by_borrower_key);
    lua_getiuservalue(L, wrapped, XPU_OWNER);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    xpu_memory_lend(lender, borrower);
  }
  lua_settop(L, wrapped);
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
