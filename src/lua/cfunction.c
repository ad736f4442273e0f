/* xpu.cfunction: the description of a user's C function, for kernels to call. On the host it is called by a
 * launch of one iteration (lua/xpu/cfunction.lua). */
#include "lua/launch.h"
#include "lua/watch.h"

enum { MAX_ARGUMENTS = 32, MAX_NAMES = 16 };
enum { SPEC = 1, OBJECT, ANCHORS };

typedef struct cfunction {
  ir_extern external;
  ir_extern_argument arguments[MAX_ARGUMENTS];
  const char *include[MAX_NAMES + 1], *link[MAX_NAMES + 1];
} cfunction;

static const xpu_class cfunction_class = {"xpu.cfunction", "a C function"};

const ir_extern *xpu_to_extern(lua_State *L, int index) { return xpu_to_object(L, index, &cfunction_class); }

/* Pops a value that the description points into. */
static void anchor(lua_State *L) { lua_rawseti(L, ANCHORS, (lua_Integer)lua_rawlen(L, ANCHORS) + 1); }

/* Pops a string. Unless `allowed` is NULL, it must consist of letters, digits and those characters. */
static const char *take_text(lua_State *L, const char *field, const char *allowed) {
  const char *text = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  bool valid = text && strlen(text) == lua_rawlen(L, -1) && (!allowed || (*text && *text != '-'));
  for (const char *at = text; valid && allowed && *at; at++)
    valid = (*at >= '0' && *at <= '9') || ((*at | 32) >= 'a' && (*at | 32) <= 'z') || strchr(allowed, *at);
  if (!valid)
    xpu_raisef(L, "a C function's '%s' must be %s, but is %s", field, allowed ? "a plain name" : "a string",
               xpu_describe(L, -1));
  anchor(L);
  return text;
}

static void read_names(lua_State *L, const char *field, const char *allowed, const char **names) {
  if (lua_getfield(L, SPEC, field) == LUA_TTABLE) {
    if (lua_rawlen(L, -1) > MAX_NAMES)
      xpu_raisef(L, "a C function's '%s' has at most %d names", field, MAX_NAMES);
    for (int k = 0; k < MAX_NAMES && lua_rawgeti(L, ANCHORS + 1, k + 1) != LUA_TNIL; k++)
      names[k] = take_text(L, field, allowed);
  } else if (!lua_isnil(L, -1)) {
    names[0] = take_text(L, field, allowed);
  }
  lua_settop(L, ANCHORS);
}

/* Pops a type: "f64", "f64*", a struct type, or a list of one type, which stands for a pointer to it. */
static ir_extern_argument take_type(lua_State *L) {
  size_t length = 0;
  const char *name = lua_type(L, -1) == LUA_TSTRING ? lua_tolstring(L, -1, &length) : NULL;
  ir_extern_argument argument = {.pointer = lua_istable(L, -1) || (length && name[length - 1] == '*')};
  if (argument.pointer) {
    if (name)
      lua_pushlstring(L, name, length - 1);
    else
      lua_rawgeti(L, -1, 1);
    lua_remove(L, -2);
  }
  argument.type = xpu_check_type(L, lua_gettop(L));
  anchor(L);
  return argument;
}

static void read_signature(lua_State *L, cfunction *f) {
  if (lua_getfield(L, SPEC, "returns") != LUA_TNIL && !xpu_is_name(L, -1, "void")) {
    ir_extern_argument returned = take_type(L);
    if (returned.pointer) xpu_raisef(L, "a C function cannot return a pointer");
    f->external.returns = returned.type;
  }
  lua_settop(L, ANCHORS);
  if (lua_getfield(L, SPEC, "args") == LUA_TNIL) return;
  if (!lua_istable(L, -1) || lua_rawlen(L, -1) > MAX_ARGUMENTS)
    xpu_raisef(L, "a C function's 'args' must be a list of at most %d types", MAX_ARGUMENTS);
  f->external.argument_count = (int)lua_rawlen(L, -1);
  for (int k = 0; k < f->external.argument_count; k++) {
    lua_rawgeti(L, -1, k + 1);
    f->arguments[k] = take_type(L);
  }
}

static int new_cfunction(lua_State *L) {
  static const char *const fields[] = {"source", "name", "args", "returns", "include", "link", NULL};
  if (!lua_istable(L, SPEC)) xpu_raisef(L, "xpu.cfunction takes a table, but got %s", xpu_describe(L, SPEC));
  lua_settop(L, SPEC);
  for (lua_pushnil(L); lua_next(L, SPEC); lua_pop(L, 1)) {
    int k = 0;
    while (fields[k] && !xpu_is_name(L, -2, fields[k])) k++;
    if (!fields[k])
      xpu_raisef(L, "unknown field %s: a C function has source, name, args, returns, include and link",
                 xpu_describe(L, -2));
  }
  cfunction *f = memset(xpu_new_object(L, &cfunction_class, sizeof *f, 1), 0, sizeof *f);
  f->external = (ir_extern){.source = "", .include = f->include, .link = f->link, .arguments = f->arguments};
  lua_newtable(L);
  lua_getfield(L, SPEC, "name");
  f->external.name = take_text(L, "name", "_");
  read_names(L, "include", "_-+./ ", f->include);
  read_names(L, "link", "_-+./: ", f->link);
  if (lua_getfield(L, SPEC, "source") != LUA_TNIL || !f->include[0])
    f->external.source = take_text(L, "source", NULL);
  read_signature(L, f);
  lua_settop(L, ANCHORS);
  lua_setiuservalue(L, OBJECT, 1);
  return 1;
}

static void check_pointer(lua_State *L, const ir_extern *external, int k) {
  const xpu_type *type = external->arguments[k].type;
  if (lua_istable(L, k + 2) || xpu_to_record(L, k + 2)) return;
  const xpu_array *array = xpu_to_array(L, k + 2);
  if (!array || array->type != type)
    xpu_raisef(L, "argument %d of '%s' must be an array or a list of %s, but is %s%s", k + 1, external->name,
               type->name, array ? "an array of " : "", array ? array->type->name : xpu_describe(L, k + 2));
  xpu_check_live(L, array->memory);
  if (!xpu_is_on_host(array->memory))
    xpu_raisef(L, "argument %d of '%s' is on %s, but the host calls it; move it with :to(\"cpu\")", k + 1,
               external->name, array->device->spec);
  if (xpu_array_count(array) > 1 && xpu_array_spacing(array) != (int64_t)type->size)
    xpu_raisef(L, "argument %d of '%s' is a view with gaps; pass a clone", k + 1, external->name);
}

/* The launch would find these faults too, but not at the caller's line. */
static void check_arguments(lua_State *L, const ir_extern *external) {
  const int given = lua_gettop(L) - 1, wanted = external->argument_count;
  if (given != wanted)
    xpu_raisef(L, "the C function '%s' takes %d argument%s, but got %d", external->name, wanted,
               wanted == 1 ? "" : "s", given);
  for (int k = 0; k < wanted; k++) {
    const ir_extern_argument *argument = &external->arguments[k];
    if (argument->pointer) {
      check_pointer(L, external, k);
    } else {
      xpu_encode(L, k + 2, argument->type, lua_newuserdatauv(L, argument->type->size, 0));
      lua_pop(L, 1);
    }
  }
}

static int call(lua_State *L) {
  const cfunction *f = xpu_check_object(L, 1, &cfunction_class);
  check_arguments(L, &f->external);
  xpu_watch_mode mode = xpu_watch_as(L, XPU_WATCH_NOTHING);
  xpu_require(L, "xpu.cfunction");
  if (f->external.returns)
    xpu_push_type(L, f->external.returns);
  else
    lua_pushboolean(L, false);
  lua_newtable(L);
  for (int k = 1; k <= f->external.argument_count; k++) {
    const xpu_record *record = xpu_to_record(L, k + 1);
    if (!f->arguments[k - 1].pointer) continue;
    if (xpu_to_array(L, k + 1) || (record && record->memory)) xpu_watch_unseen_write(L);
    if (!record && !lua_istable(L, k + 1)) continue;
    xpu_push_type(L, f->arguments[k - 1].type);
    lua_rawseti(L, -2, k);
  }
  lua_rotate(L, 1, 3);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  xpu_watch_as(L, mode);
  return lua_gettop(L);
}

static int to_string(lua_State *L) {
  lua_pushfstring(L, "xpu.cfunction: %s",
                  ((const cfunction *)xpu_check_object(L, 1, &cfunction_class))->external.name);
  return 1;
}

void xpu_open_cfunctions(lua_State *L) {
  static const luaL_Reg functions[] = {{"cfunction", new_cfunction}, {NULL, NULL}};
  static const luaL_Reg metamethods[] = {{"__call", call}, {"__tostring", to_string}, {NULL, NULL}};
  xpu_add_functions(L, functions);
  xpu_define_class(L, &cfunction_class, metamethods);
}
