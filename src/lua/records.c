/* Records: struct values and fixed arrays, standing alone or referring to a place in something larger.
 *
 * The table of methods acts as a struct's metatable and as its __index table, as it does in kernels. Its real
 * metatable stays hidden and looks there at each use, so methods may be added after xpu.struct returns. */
#include "lua/objects.h"
#include "lua/watch.h"

const xpu_class xpu_record_class = {"xpu.struct", "a struct"};

xpu_record *xpu_to_record(lua_State *L, int index) { return xpu_to_object(L, index, &xpu_record_class); }

static xpu_record *push_record(lua_State *L, const xpu_type *type, size_t inline_size, int user_values) {
  xpu_record *record = xpu_new_bare_object(L, &xpu_record_class, sizeof *record + inline_size, user_values);
  xpu_push_record_metatable(L, type);
  lua_setmetatable(L, -2);
  return record;
}

void *xpu_new_record(lua_State *L, const xpu_type *type) {
  xpu_record *record = push_record(L, type, type->size, 0);
  *record = (xpu_record){.type = type, .offset = (size_t)(record + 1)};
  return record + 1;
}

void xpu_push_reference(lua_State *L, int index, const xpu_record *place) {
  *push_record(L, place->type, 0, XPU_OWNER) = *place;
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, XPU_OWNER);
}

static const xpu_record *check_record(lua_State *L) {
  const xpu_record *record = xpu_to_record(L, 1);
  if (!record) record = xpu_check_object(L, 1, &xpu_record_class);
  xpu_check_live(L, record->memory);
  return record;
}

/* ---- The user's metamethods ---- */

/* Pushes the metamethod that the user gave the value at `index`, if there is one. */
static bool push_handler(lua_State *L, int index, const char *event) {
  const xpu_record *record = xpu_to_record(L, index);
  if (!record) return !lua_isnone(L, index) && luaL_getmetafield(L, index, event) != LUA_TNIL;
  int top = lua_gettop(L);
  xpu_push_methods(L, record->type);
  lua_pushstring(L, event);
  bool found = lua_istable(L, -2) && lua_rawget(L, -2) != LUA_TNIL;
  if (found) lua_replace(L, -2);
  lua_settop(L, top + found);
  return found;
}

static int all_results(lua_State *L, int status, lua_KContext context) {
  (void)status, (void)context;
  return lua_gettop(L);
}

/* Passes all arguments on to the handler on top of the stack. */
static int call_handler(lua_State *L) {
  lua_insert(L, 1);
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, all_results);
  return lua_gettop(L);
}

/* Upvalue 2 names an operator. Lua passes the operand of a unary one twice. */
static int operate(lua_State *L) {
  const char *event = lua_tostring(L, lua_upvalueindex(2));
  /* Lua has tried a first operand that is not a record, and that may have passed the call on to us. */
  bool first = xpu_to_record(L, 1) != NULL;
  /* A complex number is one of an array's scalars, as a real one is. */
  if (first && xpu_to_record(L, 1)->type->read_as && xpu_to_array(L, 2) && push_handler(L, 2, event))
    return call_handler(L);
  if ((first && push_handler(L, 1, event)) || push_handler(L, 2, event)) return call_handler(L);
  xpu_raisef(L, "%s has no metamethod '%s'", xpu_describe(L, first ? 1 : 2), event);
}

/* ---- Fields and items ---- */

/* Finds what the key at position 2 names in a record. */
static bool locate(lua_State *L, const xpu_record *record, xpu_record *place) {
  const xpu_type *type = record->type;
  *place = *record;
  if (type->kind == XPU_STRUCT) {
    const xpu_field *field = xpu_to_field(L, 2, type);
    if (!field) return false;
    place->type = field->type;
    place->offset += field->offset;
    return true;
  }
  lua_Integer index;
  if (!xpu_to_integer(L, 2, &index) || index < 1 || index > type->count) return false;
  place->type = type->element;
  place->offset += (size_t)(index - 1) * type->element->size;
  return true;
}

static int index_methods(lua_State *L, const xpu_type *type) {
  lua_settop(L, 2);
  xpu_push_methods(L, type);
  lua_pushvalue(L, 2);
  if (lua_istable(L, 3) && lua_gettable(L, 3) != LUA_TNIL) return 1;
  lua_settop(L, 2);
  if (push_handler(L, 1, "__index")) {
    if (lua_isfunction(L, 3)) return call_handler(L);
    lua_pushvalue(L, 2);
    if (lua_gettable(L, 3) != LUA_TNIL) return 1;
  }
  xpu_check_field(L, 2, type);
  return 0;
}

static int record_index(lua_State *L) {
  const xpu_record *record = check_record(L);
  xpu_record place;
  if (locate(L, record, &place)) {
    xpu_push_place(L, 1, &place);
    return 1;
  }
  xpu_end_assignments(L);
  if (record->type->kind == XPU_STRUCT) return index_methods(L, record->type);
  xpu_push_outside(L);
  return 1;
}

static int record_newindex(lua_State *L) {
  const xpu_record *record = check_record(L);
  const xpu_type *type = record->type;
  xpu_record place;
  if (type->read_as) xpu_raisef(L, "a %s cannot be changed: assign a whole new one", type->name);
  if (locate(L, record, &place))
    xpu_assign(L, 3, &place);
  else if (type->kind == XPU_FIXED_ARRAY)
    xpu_raisef(L, "index %s is outside the fixed array (1..%lld)", xpu_describe(L, 2),
               (long long)type->count);
  else if (push_handler(L, 1, "__newindex"))
    return call_handler(L);
  else
    xpu_check_field(L, 2, type);
  return 0;
}

static int record_next(lua_State *L) {
  const xpu_type *type = check_record(L)->type;
  lua_Integer done = 0;
  if (!lua_isnoneornil(L, 2))
    done = type->kind == XPU_STRUCT ? xpu_check_field(L, 2, type) - type->fields + 1 : lua_tointeger(L, 2);
  if (done >= type->count) return 0;
  if (type->kind == XPU_STRUCT)
    lua_pushstring(L, type->fields[done].name);
  else
    lua_pushinteger(L, done + 1);
  lua_pushvalue(L, -1);
  lua_gettable(L, 1);
  return 2;
}

/* ---- Metamethods with a meaning of their own where the user gives none ---- */

static int record_pairs(lua_State *L) {
  check_record(L);
  if (push_handler(L, 1, "__pairs")) return call_handler(L);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, record_next, 1);
  lua_pushvalue(L, 1);
  return 2;
}

static int record_length(lua_State *L) {
  const xpu_type *type = check_record(L)->type;
  if (push_handler(L, 1, "__len")) return call_handler(L);
  if (type->kind == XPU_STRUCT) xpu_raisef(L, "a %s has no metamethod '__len'", type->name);
  if (!xpu_is_number_like(type->element)) xpu_refuse_table_sort(L);
  lua_pushinteger(L, type->count);
  return 1;
}

static int record_call(lua_State *L) {
  const xpu_type *type = check_record(L)->type;
  if (!push_handler(L, 1, "__call")) xpu_raisef(L, "a %s has no metamethod '__call'", type->name);
  return call_handler(L);
}

/* References to one place are equal, as two reads of a table's item are. */
static int record_equal(lua_State *L) {
  const xpu_record *a = xpu_to_record(L, 1), *b = xpu_to_record(L, 2);
  bool same = a && b && a->type == b->type && a->memory == b->memory && a->offset == b->offset;
  if (a && b && !same && (push_handler(L, 1, "__eq") || push_handler(L, 2, "__eq"))) return call_handler(L);
  lua_pushboolean(L, same);
  return 1;
}

static int record_tostring(lua_State *L) {
  check_record(L);
  return push_handler(L, 1, "__tostring") ? call_handler(L) : xpu_record_tostring(L);
}

/* The metatable made here is the pattern from which each type's own is copied. */
void xpu_open_records(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__index", record_index},       {"__newindex", record_newindex},
                                         {"__pairs", record_pairs},       {"__len", record_length},
                                         {"__call", record_call},         {"__eq", record_equal},
                                         {"__tostring", record_tostring}, {NULL, NULL}};
  static const char *const operators[] = {"__add",  "__sub",  "__mul",    "__div", "__mod",  "__pow",
                                          "__idiv", "__unm",  "__band",   "__bor", "__bxor", "__shl",
                                          "__shr",  "__bnot", "__concat", "__lt",  "__le",   NULL};
  xpu_define_class(L, &xpu_record_class, metamethods);
  for (const char *const *event = operators; *event; event++) {
    lua_pushvalue(L, XPU_OPEN_STATE);
    lua_pushstring(L, *event);
    lua_pushcclosure(L, operate, 2);
    lua_setfield(L, -2, *event);
  }
}
