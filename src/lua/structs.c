/* Element types in Lua: their names, xpu.struct, and the type objects that it returns.
 *
 * A struct or fixed array type lives in its type object. That object and the metatable of the type's records
 * hold each other, and the metatable's list part holds everything that the type points to. So a type lasts as
 * long as any record, array or other type that uses it, and no longer. */
#include "lua/objects.h"

/* The depth bounds every recursion over a type, and the size keeps sums of sizes from overflowing. */
enum { MAX_DEPTH = 32, MAX_SIZE = 1 << 30, MAX_NAME = 60 };

/* The first items of a metatable's list. */
enum { TYPE_OBJECT = 1, TYPE_METHODS = 2 };

typedef struct type_object {
  xpu_type own;
  const xpu_type *type; /* `own`, but for the complex types */
  int depth;
} type_object;

static const xpu_class type_class = {"xpu.type", "a struct type"};

/* The registry's keys for two weak tables: metatables by type, and types by metatable. */
static const char metatables_key = 0, types_key = 0;

#define COMPLEX_TYPE(label, part_kind, c_type)                                                               \
  {                                                                                                          \
    .kind = XPU_STRUCT, .name = (label), .size = 2 * sizeof(c_type), .alignment = _Alignof(c_type),          \
    .count = 2,                                                                                              \
    .fields = (const xpu_field[]){{"re", &xpu_scalars[part_kind], 0},                                        \
                                  {"im", &xpu_scalars[part_kind], sizeof(c_type)}},                          \
    .read_as = &complex_types[0]                                                                             \
  }
static const xpu_type complex_types[] = {COMPLEX_TYPE("c128", XPU_F64, double),
                                         COMPLEX_TYPE("c64", XPU_F32, float)};
enum { COMPLEX_TYPES = sizeof complex_types / sizeof *complex_types };

/* ---- From a type to its Lua values ---- */

/* Lua clears weak values before it runs finalizers, but weak keys only afterwards. So a type that a finalizer
 * brought back is found by its key. Takes the table of metatables and a nil, and replaces the nil. */
static void recover_metatable(lua_State *L, const xpu_type *type) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &types_key);
  lua_insert(L, -2);
  while (lua_next(L, -2) && lua_touserdata(L, -1) != type) lua_pop(L, 1);
  lua_pop(L, 1);
  lua_remove(L, -2);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, -3, type);
}

void xpu_push_record_metatable(lua_State *L, const xpu_type *type) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &metatables_key);
  if (lua_rawgetp(L, -1, type) == LUA_TNIL) recover_metatable(L, type);
  lua_replace(L, -2);
}

static void push_from_metatable(lua_State *L, const xpu_type *type, int slot) {
  xpu_push_record_metatable(L, type);
  lua_rawgeti(L, -1, slot);
  lua_replace(L, -2);
}

void xpu_push_struct_type(lua_State *L, const xpu_type *type) { push_from_metatable(L, type, TYPE_OBJECT); }

void xpu_push_methods(lua_State *L, const xpu_type *type) {
  push_from_metatable(L, type, TYPE_METHODS);
  if (lua_istable(L, -1)) return;
  lua_pop(L, 1);
  lua_pushnil(L);
}

void xpu_push_type(lua_State *L, const xpu_type *type) {
  if (xpu_is_number_like(type))
    lua_pushstring(L, type->name);
  else
    xpu_push_struct_type(L, type);
}

/* ---- From Lua values to types and fields ---- */

const xpu_type *xpu_to_struct_type(lua_State *L, int index) {
  const type_object *object = xpu_to_object(L, index, &type_class);
  return object ? object->type : NULL;
}

/* The methods of complex numbers are written in Lua, and that file calls define_complex. */
static const xpu_type *load_complex(lua_State *L, const xpu_type *type) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, type) == LUA_TNIL) {
    xpu_require(L, "xpu.complex");
    lua_pop(L, 1);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, type) == LUA_TNIL)
      xpu_raisef(L, "the module xpu.complex did not define \"%s\"", type->name);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
  return type;
}

const xpu_type *xpu_check_type(lua_State *L, int index) {
  size_t length = 0;
  const char *name = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &length) : NULL;
  const xpu_type *type = name ? NULL : xpu_to_struct_type(L, index);
  if (type) return type;
  for (type = xpu_scalars; name && length > 1 && type < xpu_scalars + XPU_STRUCT;
       type++) /* the library asks at every call */
    if (name[0] == type->name[0] && name[1] == type->name[1] && !strcmp(name, type->name) &&
        strlen(name) == length)
      return type;
  for (int i = 0; i < COMPLEX_TYPES; i++)
    if (xpu_is_name(L, index, complex_types[i].name)) return load_complex(L, &complex_types[i]);
#define X(kind, label, ...) label ", "
  xpu_raisef(L, "unknown element type %s: expected " XPU_SCALARS(X) "c128, c64 or a struct type",
             xpu_describe(L, index));
#undef X
}

const xpu_field *xpu_to_field(lua_State *L, int index, const xpu_type *type) {
  if (type->kind != XPU_STRUCT || lua_type(L, index) != LUA_TSTRING) return NULL;
  size_t length;
  const char *name = lua_tolstring(L, index, &length);
  /* Lua keeps one copy of each short string, and the type's names are those copies. */
  for (const xpu_field *field = type->fields; field < type->fields + type->count; field++)
    if (field->name == name) return field;
  return xpu_type_field(type, name, length);
}

const xpu_field *xpu_check_field(lua_State *L, int index, const xpu_type *type) {
  const xpu_field *field = xpu_to_field(L, index, type);
  if (!field) xpu_raisef(L, "%s has no field %s", type->name, xpu_describe(L, index));
  return field;
}

/* ---- Defining types. Each function works on the new type's metatable, on top of the stack. ---- */

/* Moves the value on top of the stack into the metatable below it. */
static void keep(lua_State *L) { lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1); }

static const char *keep_string(lua_State *L) {
  const char *text = lua_tostring(L, -1);
  keep(L);
  return text;
}

/* Pushes the metatable of a new type. `methods` is the position of its table of methods, or 0. */
static type_object *begin_type(lua_State *L, const xpu_type *known, int methods) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  xpu_copy_metatable(L, &xpu_record_class);
  int metatable = lua_gettop(L);

  type_object *object = xpu_new_object(L, &type_class, sizeof *object, 1);
  *object = (type_object){.type = known ? known : &object->own, .depth = 1};
  lua_pushvalue(L, metatable);
  lua_setiuservalue(L, -2, 1);
  lua_rawseti(L, metatable, TYPE_OBJECT);
  if (methods) {
    lua_pushvalue(L, methods);
    lua_setfield(L, metatable, "__metatable");
  }
  lua_getfield(L, metatable, "__metatable"); /* never nil, so that the list has no hole */
  lua_rawseti(L, metatable, TYPE_METHODS);

  lua_rawgetp(L, LUA_REGISTRYINDEX, &metatables_key);
  lua_pushvalue(L, metatable);
  lua_rawsetp(L, -2, object->type);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &types_key);
  lua_pushvalue(L, metatable);
  lua_pushlightuserdata(L, (void *)object->type);
  lua_rawset(L, -3);
  lua_settop(L, metatable);
  return object;
}

/* Makes `part` a part of `whole`, and keeps it alive. */
static void contain(lua_State *L, type_object *whole, const xpu_type *part) {
  if (whole->own.alignment < part->alignment) whole->own.alignment = part->alignment;
  if (xpu_is_scalar(part)) return;
  xpu_push_struct_type(L, part);
  const type_object *object = xpu_to_object(L, -1, &type_class);
  if (object->depth == MAX_DEPTH) xpu_raisef(L, "structs and fixed arrays nest at most %d deep", MAX_DEPTH);
  if (whole->depth <= object->depth) whole->depth = object->depth + 1;
  keep(L);
}

static _Noreturn void refuse_size(lua_State *L) {
  xpu_raisef(L, "a struct holds at most %d bytes", MAX_SIZE);
}

static const xpu_type *push_fixed_array(lua_State *L, const xpu_type *element, lua_Integer count) {
  if (count < 1) xpu_raisef(L, "the length of a fixed array must be at least 1, but is %lld", count);
  if (count > MAX_SIZE / (lua_Integer)element->size) refuse_size(L);
  type_object *object = begin_type(L, NULL, 0);
  object->own = (xpu_type){
      .kind = XPU_FIXED_ARRAY, .size = (size_t)count * element->size, .count = count, .element = element};
  contain(L, object, element);
  const xpu_type *innermost = element;
  while (innermost->kind == XPU_FIXED_ARRAY) innermost = innermost->element;
  lua_pushfstring(L, "%s[%I]%s", innermost->name, count, element->name + strlen(innermost->name));
  object->own.name = keep_string(L);
  return object->type;
}

/* The type that the value on top of the stack describes: a type, or {type, length, ...} within `rank` more
 * dimensions. It pushes what keeps the type alive. */
static const xpu_type *push_field_type(lua_State *L, lua_Unsigned rank) {
  if (!lua_istable(L, -1)) return xpu_check_type(L, -1);
  int description = lua_gettop(L);
  lua_Unsigned length = lua_rawlen(L, description);
  if (length < 2) xpu_raisef(L, "a fixed array is written {type, length}, as in {\"u8\", 4}");
  if (length - 1 > rank) xpu_raisef(L, "a fixed array has at most %d dimensions", XPU_MAX_RANK);
  luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
  lua_rawgeti(L, description, 1);
  const xpu_type *type = push_field_type(L, rank - (length - 1));
  for (; length > 1; length--) {
    lua_rawgeti(L, description, (lua_Integer)length);
    type = push_fixed_array(L, type, xpu_check_integer(L, -1, "the length of a fixed array"));
  }
  return type;
}

static size_t round_up(size_t size, size_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

/* Pushes the name and the type from entry `number` of the list at position 1. */
static void push_entry(lua_State *L, lua_Integer number) {
  int entry = lua_gettop(L) + 1;
  bool valid = lua_rawgeti(L, 1, number) == LUA_TTABLE;
  lua_pushnil(L);
  valid = valid && lua_next(L, entry) && lua_type(L, -2) == LUA_TSTRING;
  lua_pushvalue(L, -2);
  if (!valid || lua_next(L, entry))
    xpu_raisef(L, "field %lld of a struct must be a table with one name and its type, as in {x = \"f64\"}",
               number);
  if (lua_rawlen(L, -2) != strlen(lua_tostring(L, -2)))
    xpu_raisef(L, "a field's name must not hold a zero byte");
}

static void add_field(lua_State *L, type_object *object, xpu_field *field) {
  xpu_type *type = &object->own;
  int metatable = lua_gettop(L), name = metatable + 2;
  push_entry(L, type->count + 1);
  if (xpu_to_field(L, name, type)) xpu_raisef(L, "a struct has two fields named %s", xpu_describe(L, name));
  field->type = push_field_type(L, XPU_MAX_RANK);
  field->offset = round_up(type->size, field->type->alignment);
  type->size = field->offset + field->type->size;
  if (type->size > MAX_SIZE) refuse_size(L);
  lua_pushvalue(L, metatable);
  contain(L, object, field->type);
  lua_pushvalue(L, name);
  field->name = keep_string(L);
  type->count++;
  lua_settop(L, metatable);
}

/* Pushes the __name among the methods at position 2, or else a name made from the first fields. */
static void push_struct_name(lua_State *L, const xpu_type *type) {
  lua_pushliteral(L, "__name");
  if (lua_istable(L, 2) && lua_rawget(L, 2) == LUA_TSTRING) return;
  lua_pop(L, 1);
  lua_pushliteral(L, "struct {");
  for (int64_t i = 0; i < type->count; i++) {
    bool full = lua_rawlen(L, -1) > MAX_NAME;
    lua_pushfstring(L, i ? ", %s" : "%s", full ? "..." : type->fields[i].name);
    lua_concat(L, 2);
    if (full) break;
  }
  lua_pushliteral(L, "}");
  lua_concat(L, 2);
}

/* Of `intrinsics.structs`: the live types in the order of their making, by which ranks name them. */
static const char numbered_key = 0;

static int define_struct(lua_State *L) {
  lua_settop(L, 2);
  lua_Unsigned count = lua_istable(L, 1) ? lua_rawlen(L, 1) : 0, keys = 0;
  for (lua_pushnil(L); count && lua_next(L, 1); lua_pop(L, 1)) keys++;
  if (count == 0 || keys != count)
    xpu_raisef(L, "xpu.struct takes a list of fields, as in {{x = \"f64\"}, {y = \"f64\"}}");
  if (!lua_isnil(L, 2) && !lua_istable(L, 2))
    xpu_raisef(L, "a struct's methods must be a table, but got %s", xpu_describe(L, 2));

  type_object *object = begin_type(L, NULL, lua_isnil(L, 2) ? 0 : 2);
  xpu_field *fields = lua_newuserdatauv(L, count * sizeof *fields, 0);
  keep(L);
  object->own = (xpu_type){.kind = XPU_STRUCT, .fields = fields};
  for (lua_Unsigned i = 0; i < count; i++) add_field(L, object, &fields[i]);
  object->own.size = round_up(object->own.size, object->own.alignment);
  push_struct_name(L, object->type);
  object->own.name = keep_string(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &numbered_key);
  lua_rawgeti(L, -2, TYPE_OBJECT);
  lua_pushvalue(L, -1);
  lua_rawseti(L, -3, ++xpu_state_of(L)->struct_count);
  return 1;
}

/* Takes the methods of complex numbers, and returns the type object of "c128". */
static int define_complex(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  for (int i = 0; i < COMPLEX_TYPES; i++) {
    begin_type(L, &complex_types[i], 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &complex_types[i]);
  }
  xpu_push_struct_type(L, &complex_types[0]);
  return 1;
}

/* ---- Type objects ---- */

/* Takes a type. Returns its fields, as a list of { name =, type =, extent, ... }, or else nil and its name.
 */
static int list_fields(lua_State *L) {
  const xpu_type *type = xpu_check_type(L, 1);
  if (xpu_is_number_like(type)) {
    lua_pushnil(L);
    lua_pushstring(L, type->name);
    return 2;
  }
  lua_newtable(L);
  for (int64_t i = 0; i < type->count; i++) {
    const xpu_type *element = type->fields[i].type;
    lua_newtable(L);
    for (int axis = 1; element->kind == XPU_FIXED_ARRAY; element = element->element) {
      lua_pushinteger(L, element->count);
      lua_rawseti(L, -2, axis++);
    }
    lua_pushstring(L, type->fields[i].name);
    lua_setfield(L, -2, "name");
    xpu_push_type(L, element);
    lua_setfield(L, -2, "type");
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static const xpu_type *check_struct_type(lua_State *L) {
  return ((type_object *)xpu_check_object(L, 1, &type_class))->type;
}

/* Takes a table of fields, a struct to copy, or the values of the first fields. */
static int construct(lua_State *L) {
  const xpu_type *type = check_struct_type(L);
  int given = lua_gettop(L) - 1;
  const xpu_record *original = xpu_to_record(L, 2);
  bool whole = given == 1 && (lua_istable(L, 2) || (original && original->type == type));
  if (given > type->count)
    xpu_raisef(L, "%s has %lld fields, but got %d values", type->name, (long long)type->count, given);
  xpu_end_assignments(L);
  void *bytes = memset(xpu_new_record(L, type), 0, type->size);
  if (whole) xpu_encode(L, 2, type, bytes);
  for (int i = 0; !whole && i < given; i++)
    if (!lua_isnil(L, 2 + i)) xpu_encode_field(L, 2 + i, &type->fields[i], bytes);
  return 1;
}

static int field_offset(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)xpu_check_field(L, 2, check_struct_type(L))->offset);
  return 1;
}

static int type_index(lua_State *L) {
  const xpu_type *type = check_struct_type(L);
  if (xpu_is_name(L, 2, "size"))
    lua_pushinteger(L, (lua_Integer)type->size);
  else if (xpu_is_name(L, 2, "alignment"))
    lua_pushinteger(L, (lua_Integer)type->alignment);
  else if (xpu_is_name(L, 2, "offset"))
    lua_pushcfunction(L, field_offset);
  else
    lua_pushnil(L);
  return 1;
}

static int type_tostring(lua_State *L) {
  lua_pushstring(L, check_struct_type(L)->name);
  return 1;
}

void xpu_open_structs(lua_State *L) {
  static const luaL_Reg functions[] = {{"struct", define_struct}, {NULL, NULL}};
  static const luaL_Reg intrinsics[] = {{"complex", define_complex}, {"fields", list_fields}, {NULL, NULL}};
  static const luaL_Reg metamethods[] = {
      {"__call", construct}, {"__index", type_index}, {"__tostring", type_tostring}, {NULL, NULL}};
  xpu_add_functions(L, functions);
  xpu_add_intrinsics(L, NULL, intrinsics);
  xpu_register_weak_table(L, &numbered_key, "v");
  lua_rawgetp(L, LUA_REGISTRYINDEX, &numbered_key);
  lua_setfield(L, -2, "structs");
  xpu_define_class(L, &type_class, metamethods);
  xpu_register_weak_table(L, &metatables_key, "v");
  xpu_register_weak_table(L, &types_key, "k");
}
