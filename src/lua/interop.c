/* Raw addresses and vendors' handles for other C modules, as light userdata. */
#include "lua/queues.h"
#include "lua/watch.h"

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
  lua_pushlightuserdata(L, xpu_address(array->memory, array->offset));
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
