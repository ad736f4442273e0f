/* Makes Lua values of the slots that a reduction returns. */
#include "base/scalar.h"
#include "lua/launch.h"

static xpu_slot next_slot(const xpu_slot **slots) { return *slots ? *(*slots)++ : (xpu_slot){0}; }

/* The compiler has checked that each value fits its field. */
static void fill_record(const xpu_shape *shape, const xpu_type *type, char *bytes, const xpu_slot **slots) {
  if (xpu_is_scalar(type)) xpu_scalar_store(type->kind, bytes, next_slot(slots), ir_is_float(shape->scalar));
  for (int k = 0; k < shape->members.count; k++) {
    const xpu_type *member = type->kind == XPU_STRUCT ? type->fields[k].type : type->element;
    fill_record(shape->members.at[k], member,
                bytes + (type->kind == XPU_STRUCT ? type->fields[k].offset : (size_t)k * member->size),
                slots);
  }
}

static XPU_HOT void push_scalar(lua_State *L, ir_type type, xpu_slot value) {
  if (type == IR_BOOL)
    lua_pushboolean(L, (int)value.i);
  else if (type == IR_INT)
    lua_pushinteger(L, value.i);
  else
    lua_pushnumber(L, value.f);
}

static XPU_OUTLINED void push_result(const xpu_call *call, const xpu_shape *shape, const xpu_slot **slots) {
  lua_State *L = call->L;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  if (shape->type) {
    fill_record(shape, shape->type, memset(xpu_new_record(L, shape->type), 0, shape->type->size), slots);
  } else if (shape->scalar) {
    push_scalar(L, shape->scalar, next_slot(slots));
  } else {
    lua_newtable(L);
    for (int k = 0; k < shape->members.count; k++) {
      xpu_push_constant(L, &shape->members.at[k]->key);
      push_result(call, shape->members.at[k], slots);
      lua_rawset(L, -3);
    }
    if (!shape->metatable) return;
    lua_rawgeti(L, call->base + XPU_AT_KEPT, shape->metatable);
    lua_setmetatable(L, -2);
  }
}

static bool is_plain_scalar(const xpu_shape *shape) {
  return shape->scalar && !shape->type && !shape->optional;
}

int xpu_push_results(const xpu_call *call, const xpu_shape *results, const xpu_slot *slots) {
  if (slots && results->members.count == 1 && is_plain_scalar(results->members.at[0])) {
    push_scalar(call->L, results->members.at[0]->scalar, *slots);
    return 1;
  }
  for (int k = 0; k < results->members.count; k++) {
    bool there = !results->members.at[k]->optional || next_slot(&slots).i;
    push_result(call, results->members.at[k], &slots);
    if (there) continue;
    lua_pop(call->L, 1);
    lua_pushnil(call->L);
  }
  return results->members.count;
}
