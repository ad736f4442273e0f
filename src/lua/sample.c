/* Looks at live Lua values for the compiler and for launches, by raw access only, so no Lua code runs. */
#include "lua/launch.h"

enum { LONGEST_LIST = 1 << 24 };

static uint64_t mix(uint64_t state, uint64_t word, uint64_t odd) {
  __extension__ unsigned __int128 product = (unsigned __int128)(state ^ word) * odd;
  return (uint64_t)product ^ (uint64_t)(product >> 64) ^ (state >> 7);
}

/* 128 bits in two independent halves. Lua writes a function in many small pieces, most of one byte. */
static int digest_piece(lua_State *L, const void *piece, size_t size, void *context) {
  (void)L;
  uint64_t *digest = context;
  for (const unsigned char *at = piece; size;) {
    uint64_t word = *at;
    size_t taken = size >= 8 ? 8 : size >= 4 ? 4 : 1;
    if (taken == 8)
      memcpy(&word, at, 8);
    else if (taken == 4)
      memcpy(&word, at, 4);
    digest[0] = mix(digest[0] + taken, word, 0x9e3779b97f4a7c15U);
    digest[1] = mix(digest[1] + taken, word, 0xd1b54a32d192ed03U);
    at += taken;
    size -= taken;
  }
  return 0;
}

/* Every Lua 5.4 has a closure's prototype as its fourth word. */
static const void *prototype_of(const void *closure) { return ((const void *const *)closure)[3]; }

bool xpu_can_see_prototypes(lua_State *L) {
  if (luaL_loadstring(L, "local function f() return function() end end return f(), f(), f") != LUA_OK)
    lua_error(L);
  lua_call(L, 0, 3);
  const void *first = prototype_of(lua_topointer(L, -3));
  bool sees = first == prototype_of(lua_topointer(L, -2)) && first != prototype_of(lua_topointer(L, -1));
  lua_pop(L, 3);
  return sees;
}

static int slot_of(const void *address) {
  return (int)((uintptr_t)address * 0x9e3779b97f4a7c15U >> 32) & (XPU_REMEMBERED - 1);
}

/* Pushes the closure that is remembered at `slot`, and says whether it is still alive. */
static bool push_remembered(const xpu_call *call, int slot) {
  return lua_rawgeti(call->L, call->closures, slot + 1) != LUA_TNIL;
}

/* The dump has names and lines in it, so that two kernels never share a message. */
static XPU_OUTLINED const uint64_t *digest_afresh(const xpu_call *call, int index, const void *code,
                                                  int slot) {
  lua_State *L = call->L;
  xpu_digest *known = &call->launcher->digests[slot];
  lua_copy(L, index, -1);
  lua_pushvalue(L, index);
  lua_rawseti(L, call->closures, slot + 1);
  *known = (xpu_digest){code, {0x243f6a8885a308d3U, 0x13198a2e03707344U}};
  lua_dump(L, digest_piece, known->halves, false);
  return known->halves;
}

/* It is made once for all closures of a prototype, whose address no other can have while one of them is
 * alive. Each has a choice of two slots. */
const uint64_t *xpu_digest_function(const xpu_call *call, int index) {
  if (lua_iscfunction(call->L, index)) return lua_pushnil(call->L), NULL;
  const void *address = lua_topointer(call->L, index),
             *code = call->launcher->sees_prototypes ? prototype_of(address) : address;
  const xpu_digest *known = call->launcher->digests;
  int slot = slot_of(code);
  slot ^= known[slot ^ 1].code == code;
  const bool is_alive = push_remembered(call, slot);
  if (is_alive && known[slot].code == code) return known[slot].halves;
  return digest_afresh(call, index, code, slot ^ is_alive);
}

static void sample_userdata(lua_State *L, int index, xpu_sample *sample) {
  const xpu_array *array = xpu_to_array(L, index);
  const xpu_record *record = array ? NULL : xpu_to_record(L, index);
  if (array) {
    const xpu_slot address = sample->scalar;
    *sample = xpu_sample_array(array);
    sample->scalar = address;
  } else if (record) {
    sample->sort = XPU_IS_RECORD;
    sample->which = record->type;
    sample->detail[0] = sample->detail[1] = record->memory != NULL;
  } else if (xpu_to_struct_type(L, index)) {
    sample->sort = XPU_IS_STRUCT_TYPE;
    sample->which = xpu_to_struct_type(L, index);
  } else if (xpu_to_range(L, index)) {
    sample->sort = XPU_IS_RANGE;
  } else if (xpu_to_extern(L, index)) {
    sample->sort = XPU_IS_EXTERN;
    sample->which = xpu_to_extern(L, index);
  } else {
    sample->which = "userdata";
  }
}

void xpu_sample_value(const xpu_call *call, int index, int type, xpu_sample *sample) {
  lua_State *L = call->L;
  size_t length;
  *sample = (xpu_sample){.sort = XPU_IS_NIL};
  switch (type) {
  case LUA_TNIL: return;
  case LUA_TBOOLEAN:
    *sample = (xpu_sample){.sort = XPU_IS_BOOLEAN, .scalar.i = lua_toboolean(L, index)};
    return;
  case LUA_TNUMBER:
    *sample = lua_isinteger(L, index)
                  ? (xpu_sample){.sort = XPU_IS_INTEGER, .scalar.i = lua_tointeger(L, index)}
                  : (xpu_sample){.sort = XPU_IS_FLOAT, .scalar.f = lua_tonumber(L, index)};
    return;
  case LUA_TSTRING:
    sample->sort = XPU_IS_STRING;
    sample->which = lua_tolstring(L, index, &length);
    sample->detail[0] = length;
    return;
  default: break;
  }
  const void *address = lua_topointer(L, index);
  sample->scalar.i = (xpu_int)(uintptr_t)address;
  sample->sort = type == LUA_TTABLE ? XPU_IS_TABLE : XPU_IS_OTHER;
  if (type == LUA_TFUNCTION) {
    sample->detail[0] = (uintptr_t)lua_tocfunction(L, index);
    sample->sort = sample->detail[0] ? XPU_IS_C_FUNCTION : XPU_IS_FUNCTION;
    if (sample->detail[0]) return;
    memcpy(sample->detail, xpu_digest_function(call, lua_absindex(L, index)), sizeof sample->detail);
    lua_pop(L, 1);
  } else if (type == LUA_TUSERDATA) {
    sample_userdata(L, index, sample);
  } else if (type != LUA_TTABLE) {
    sample->which = lua_typename(L, type);
  }
}

void xpu_push_constant(lua_State *L, const xpu_sample *constant) {
  switch (constant->sort) {
  case XPU_IS_BOOLEAN: lua_pushboolean(L, (int)constant->scalar.i); break;
  case XPU_IS_INTEGER: lua_pushinteger(L, constant->scalar.i); break;
  case XPU_IS_FLOAT: lua_pushnumber(L, constant->scalar.f); break;
  case XPU_IS_STRING:
    /* Lua finds a terminated string by its address, without hashing it. */
    if (strlen(constant->which) == constant->detail[0])
      lua_pushstring(L, constant->which);
    else
      lua_pushlstring(L, constant->which, constant->detail[0]);
    break;
  default: lua_pushnil(L);
  }
}

int xpu_push_answer(const xpu_call *call, int index, xpu_asking asking, const xpu_sample *key) {
  lua_State *L = call->L;
  int number = (int)key->scalar.i;
  switch (asking) {
  case XPU_ASK_ROOT: lua_pushvalue(L, xpu_root_position(call, number)); break;
  case XPU_ASK_METHODS: xpu_push_methods(L, key->which); break;
  case XPU_ASK_LIBRARY:
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_getfield(L, -1, key->which);
    lua_remove(L, -2);
    break;
  case XPU_ASK_UPVALUE: lua_getupvalue(L, index, number + 1); break;
  case XPU_ASK_METATABLE:
    if (!lua_getmetatable(L, index)) lua_pushnil(L);
    break;
  default:
    if (key->sort == XPU_IS_INTEGER) return lua_rawgeti(L, index, key->scalar.i);
    if (key->sort <= XPU_IS_STRING)
      xpu_push_constant(L, key);
    else if (lua_rawgetp(L, call->closures, key->which) == LUA_TNIL)
      return LUA_TNONE;
    return lua_rawget(L, index);
  }
  return lua_type(L, -1);
}

void xpu_check_list_length(lua_State *L, xpu_int length) {
  if (length > LONGEST_LIST)
    xpu_raisef(L, "a kernel cannot capture a list of more than %d elements; make it an xpu.array",
               LONGEST_LIST);
}

xpu_list_header xpu_list_bounds(lua_State *L, int index) {
  xpu_list_header bounds = {.first = 1, .last = (xpu_int)lua_rawlen(L, index)};
  for (; lua_rawgeti(L, index, bounds.first - 1) != LUA_TNIL; bounds.first--) lua_pop(L, 1);
  lua_pop(L, 1);
  xpu_check_list_length(L, bounds.last > LONGEST_LIST ? bounds.last : bounds.last - bounds.first + 1);
  return bounds;
}

bool xpu_is_dense(lua_State *L, int index) {
  xpu_list_header bounds = xpu_list_bounds(L, index);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : LUA_MAXINTEGER;
    if (lua_type(L, -2) != LUA_TNUMBER || (key >= bounds.first && key <= bounds.last)) continue;
    lua_pop(L, 2);
    return false;
  }
  return true;
}
