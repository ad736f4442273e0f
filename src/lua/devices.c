/* Devices in Lua: xpu.device, devices, use, sync and clock.
 *
 * A Lua state has one object for each device that it has used, so `==` compares devices. */
#include "base/clock.h"
#include "lua/interop.h"
#include "lua/queues.h"

static const xpu_class device_class = {"xpu.device", "a device"};
/* The registry's key for a table that gives the objects by address, and by each spec that was used. */
static const char known_key = 0;

void xpu_push_device(lua_State *L, xpu_device *device) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &known_key);
  if (lua_rawgetp(L, -1, device) == LUA_TNIL) {
    lua_pop(L, 1);
    *(xpu_device **)xpu_new_object(L, &device_class, sizeof(xpu_device *), 0) = device;
    lua_pushvalue(L, -1);
    lua_rawsetp(L, -3, device);
  }
  lua_remove(L, -2);
}

static xpu_device *check_spec(lua_State *L, int index) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &known_key);
  lua_pushvalue(L, index);
  if (lua_rawget(L, -2) == LUA_TNIL) {
    xpu_error error;
    xpu_device *device = xpu_device_find(lua_tostring(L, index), lua_rawlen(L, index), &error);
    if (!device) xpu_raise(L, &error);
    xpu_push_device(L, device);
    lua_replace(L, -2);
    lua_pushvalue(L, index);
    lua_pushvalue(L, -2);
    lua_rawset(L, -4);
  }
  xpu_device **object = xpu_check_object(L, -1, &device_class);
  lua_pop(L, 2);
  return *object;
}

xpu_device *xpu_check_device(lua_State *L, int index) {
  if (lua_type(L, index) == LUA_TSTRING) return check_spec(L, lua_absindex(L, index));
  return *(xpu_device **)xpu_check_object(L, index, &device_class);
}

xpu_device *xpu_default_device(lua_State *L) {
  xpu_state *state = xpu_state_of(L);
  if (state->device) return state->device;
  xpu_error error;
  xpu_device *device = xpu_device_preferred(&error);
  if (!device) xpu_raise(L, &error);
  xpu_push_device(L, device);
  lua_pop(L, 1);
  return state->device = device;
}

static void push_method(lua_State *L, lua_CFunction method) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, method, 1);
}

static int device_index(lua_State *L) {
  const xpu_device *device = xpu_check_device(L, 1);
  if (xpu_is_name(L, 2, "name"))
    lua_pushstring(L, device->name);
  else if (xpu_is_name(L, 2, "backend"))
    lua_pushstring(L, xpu_is_interpreter(device) ? device->spec : device->backend->name);
  else if (xpu_is_name(L, 2, "memory"))
    lua_pushinteger(L, (lua_Integer)device->memory);
  else if (xpu_is_name(L, 2, "spec"))
    lua_pushstring(L, device->spec);
  else if (xpu_is_name(L, 2, "handle"))
    push_method(L, xpu_device_handle);
  else
    lua_pushnil(L);
  return 1;
}

static int device_tostring(lua_State *L) {
  lua_pushstring(L, xpu_check_device(L, 1)->spec);
  return 1;
}

static int get_device(lua_State *L) {
  xpu_push_device(L, lua_isnoneornil(L, 1) ? xpu_default_device(L) : xpu_check_device(L, 1));
  return 1;
}

static int use_device(lua_State *L) {
  xpu_state_of(L)->device = xpu_check_device(L, 1);
  return get_device(L);
}

static void append_device(lua_State *L, xpu_device *device) {
  xpu_push_device(L, device);
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static int list_devices(lua_State *L) {
  lua_newtable(L);
  xpu_make_printable(L);
  for (const xpu_backend *const *backend = xpu_backends; *backend; backend++) {
    xpu_error missing;
    xpu_device *device;
    for (int index = 0; (device = (*backend)->open(index, &missing)); index++) append_device(L, device);
  }
  append_device(L, xpu_interpreter());
  return 1;
}

static int synchronize(lua_State *L) {
  xpu_error error;
  if (!xpu_schedule_wait(xpu_state_of(L)->schedule, &error)) xpu_raise(L, &error);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &known_key);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (!lua_islightuserdata(L, -2)) continue;
    xpu_device *device = xpu_memory_device(lua_touserdata(L, -2));
    if (!device->backend->synchronize(device, &error)) xpu_raise(L, &error);
  }
  return 0;
}

static int read_clock(lua_State *L) {
  synchronize(L);
  lua_pushnumber(L, (double)xpu_now() * 1e-9);
  return 1;
}

void xpu_open_devices(lua_State *L) {
  static const luaL_Reg functions[] = {{"device", get_device}, {"devices", list_devices}, {"use", use_device},
                                       {"sync", synchronize},  {"clock", read_clock},     {NULL, NULL}};
  static const luaL_Reg metamethods[] = {
      {"__index", device_index}, {"__tostring", device_tostring}, {NULL, NULL}};
  xpu_add_functions(L, functions);
  xpu_define_class(L, &device_class, metamethods);
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &known_key);
}
