/* Studies a finished capture once, so that launches can accept its commonest answers with a test or two and
 * without a sample (gather.c). */
#include "lua/gather.h"

/* Names stay for as long as the Lua state does, so only so many short ones are kept. */
enum { MOST_NAMES = 512, LONGEST_NAME = 40 };

/* A reference to this string in the registry, or 0. Taking it from there is quicker than making it again. */
static int keep_name(const xpu_call *call, const xpu_sample *name) {
  lua_State *L = call->L;
  if (name->sort != XPU_IS_STRING || name->detail[0] > LONGEST_NAME) return 0;
  luaL_getsubtable(L, LUA_REGISTRYINDEX, "xpu.names");
  xpu_push_constant(L, name);
  lua_pushvalue(L, -1);
  if (lua_rawget(L, -3) == LUA_TNIL && call->launcher->name_count < MOST_NAMES) {
    call->launcher->name_count++;
    lua_copy(L, -2, -1);
    lua_pushinteger(L, luaL_ref(L, LUA_REGISTRYINDEX));
    lua_pushvalue(L, -2);
    lua_pushvalue(L, -2);
    lua_rawset(L, -5);
  }
  const int reference = (int)lua_tointeger(L, -1);
  lua_pop(L, 3);
  return reference;
}

static xpu_recognition recognition_of(const xpu_question *q) {
  if (q->cases.count != 1) return XPU_BY_SAMPLE;
  const xpu_case *c = q->cases.at[0];
  const bool is_leaf = !c->questions.count && !c->uniform;
  const bool is_bare = c->offset < 0 && c->length < 0 && c->fixed_length < 0 &&
                       !(c->uniform || q->by_metatable || c->must_be_dense || c->keys_matter || c->kept);
  if (c->is_alias && is_bare && is_leaf) return XPU_AS_ALIAS;
  switch (c->like.sort) {
  case XPU_IS_NIL: return XPU_AS_NIL;
  case XPU_IS_INTEGER: return c->offset >= 0 ? XPU_AS_INTEGER : XPU_BY_SAMPLE;
  case XPU_IS_FLOAT: return c->offset >= 0 ? XPU_AS_FLOAT : XPU_BY_SAMPLE;
  case XPU_IS_STRING: return is_bare && is_leaf ? XPU_AS_STRING : XPU_BY_SAMPLE;
  case XPU_IS_ARRAY: return c->array >= 0 && is_leaf ? XPU_AS_ARRAY : XPU_BY_SAMPLE;
  case XPU_IS_C_FUNCTION: return is_bare && is_leaf ? XPU_AS_C_FUNCTION : XPU_BY_SAMPLE;
  case XPU_IS_FUNCTION: return is_bare ? XPU_AS_FUNCTION : XPU_BY_SAMPLE;
  case XPU_IS_TABLE: return is_bare ? XPU_AS_TABLE : XPU_BY_SAMPLE;
  default: return XPU_BY_SAMPLE;
  }
}

/* Returns whether any of them is about all elements of a table. */
static bool study(const xpu_call *call, const xpu_questions *questions) {
  bool has_lists = false;
  for (int k = 0; k < questions->count; k++) {
    xpu_question *q = questions->at[k];
    q->recognition = recognition_of(q);
    q->kept_name = q->asking == XPU_ASK_FIELD ? keep_name(call, &q->key) : 0;
    has_lists |= q->asking >= XPU_ASK_ELEMENTS;
    for (int j = 0; j < q->cases.count; j++) has_lists |= study(call, &q->cases.at[j]->questions);
  }
  return has_lists;
}

void xpu_study_capture(const xpu_call *call, xpu_capture *capture) {
  study(call, &capture->graphs);
  capture->is_flat = !study(call, &capture->roots) && !capture->graphs.count;
}
