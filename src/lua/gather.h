/* Putting a capture's questions to live values (gather.c), and the single steps of that. */
#ifndef XPU_LUA_GATHER_H
#define XPU_LUA_GATHER_H

#include "lua/launch.h"

/* Makes gathering quicker for a capture that will not change any more (recognise.c). */
void xpu_study_capture(const xpu_call *call, xpu_capture *capture);
/* Fills the argument block, but for the addresses of arrays. It pushes those arrays, among other values,
 * above `top`, which is the top of the stack: a finalizer could drop them from where they were found. False,
 * with nothing pushed, if the values do not fit (gather.c). */
bool xpu_gather_arguments(xpu_call *call, const xpu_capture *capture, int top);
/* Renews in a block that was filled before what the function at `index` captures, as the root with that
 * number. It must have the code that it had then. Those questions, and any that are about no root, must lead
 * to no list, and to no array but whole and plain ones, which it pushes as the first does. False if the
 * answers do not fit. */
bool xpu_gather_again(xpu_call *call, const xpu_capture *capture, int root, int index);

bool xpu_guards_hold(const char *block, const xpu_capture *capture);

void xpu_grow_stack(xpu_call *call, int top, int slots);
/* Makes room for `slots` more values above `top`, which is the top of the stack. */
static inline void xpu_make_room(xpu_call *call, int top, int slots) {
  if (top + slots > call->stack_room) xpu_grow_stack(call, top, slots);
}

/* Pushes the answer to a question about the value at `index`. False if its key is gone. */
static XPU_HOT bool xpu_push_asked(const xpu_call *call, const xpu_question *q, int index) {
  if (q->asking == XPU_ASK_UPVALUE) return lua_getupvalue(call->L, index, (int)q->key.scalar.i + 1), true;
  if (!q->kept_name) return xpu_push_answer(call, index, q->asking, &q->key) != LUA_TNONE;
  lua_rawgeti(call->L, LUA_REGISTRYINDEX, q->kept_name);
  return lua_rawget(call->L, index), true;
}

/* For a recognised answer that is neither a number nor an array. For a Lua function it pushes one value. */
static XPU_HOT bool xpu_is_as_before(const xpu_call *call, const xpu_question *q, int index) {
  lua_State *L = call->L;
  const xpu_sample *like = &q->cases.at[0]->like;
  switch (q->recognition) {
  case XPU_AS_NIL: return lua_isnil(L, index);
  case XPU_AS_TABLE: return lua_istable(L, index);
  case XPU_AS_C_FUNCTION: return (uintptr_t)lua_tocfunction(L, index) == like->detail[0];
  case XPU_AS_FUNCTION: {
    const uint64_t *digest = lua_isfunction(L, index) ? xpu_digest_function(call, index) : NULL;
    return digest && memcmp(digest, like->detail, sizeof like->detail) == 0;
  }
  case XPU_AS_STRING: {
    size_t length = 0;
    const char *bytes = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &length) : NULL;
    return bytes && length == like->detail[0] && memcmp(bytes, like->which, length) == 0;
  }
  default: return lua_topointer(L, index) != NULL; /* an alias is otherwise left to its guard */
  }
}

/* Takes the answer on top of the stack, which is in no list, by its sample, and asks nothing further. */
bool xpu_gather_alone(xpu_call *call, const xpu_question *q);

#endif
