/* Lua values into the packed bytes of elements, rows and whole arrays, or an error that says what did not
 * fit.
 *
 * Tables are read raw and nothing is allocated before an error, so no Lua code runs meanwhile. Padding and
 * the fields that a table leaves out are zero. */
#include "lua/split.h"

/* `field` is the nearest enclosing one, for messages, or NULL. */
static void encode_value(lua_State *L, int index, const xpu_type *type, char *bytes, const xpu_field *field);

static const char *where(lua_State *L, const xpu_field *field) {
  return field ? lua_pushfstring(L, " (field '%s')", field->name) : "";
}

static _Noreturn void refuse(lua_State *L, int index, const xpu_type *type, const xpu_field *field) {
  const char *value = xpu_describe(L, index), *reason = "";
  if (xpu_is_scalar(type) && !xpu_is_float(type))
    reason = type->kind == XPU_BOOL ? ", which holds true or false"
                                    : lua_pushfstring(L, ", which holds whole numbers from %I to %I",
                                                      (lua_Integer)type->least, (lua_Integer)type->greatest);
  xpu_raisef(L, "cannot store %s in \"%s\"%s%s", value, type->name, where(L, field), reason);
}

/* Encodes an array or a record as the part of `like` from `axis` on. False if the value is neither. */
static bool encode_object(lua_State *L, int index, const xpu_array *like, int axis, char *bytes,
                          const xpu_field *field) {
  xpu_array source;
  if (!xpu_to_view(L, index, &source)) return false;
  xpu_check_live(L, source.memory);
  xpu_refuse_split(L, &source);
  bool fits = source.rank == like->rank - axis;
  for (int i = 0; fits && i < source.rank; i++) fits = source.dims[i].extent == like->dims[axis + i].extent;
  if (!fits) {
    xpu_array part = {.rank = like->rank - axis};
    memcpy(part.dims, like->dims + axis, (size_t)part.rank * sizeof(xpu_dim));
    xpu_raisef(L, "cannot store %s%s in %s%s%s: the shapes differ", source.type->name,
               xpu_shape_text(L, &source), like->type->name, xpu_shape_text(L, &part), where(L, field));
  }
  xpu_recall(L, &source);
  if (source.type == like->type) {
    xpu_gather(L, &source, bytes);
  } else {
    xpu_array packed = xpu_array_over(bytes, like->type, &source);
    xpu_error error;
    if (!xpu_array_convert(&packed, &source, &error)) xpu_raisef(L, "%s%s", error.message, where(L, field));
  }
  return true;
}

static void check_list(lua_State *L, int index, xpu_int extent, const xpu_field *field) {
  if (!lua_istable(L, index))
    xpu_raisef(L, "expected a list of %lld values, but got %s%s", extent, xpu_describe(L, index),
               where(L, field));
  xpu_int length = (xpu_int)lua_rawlen(L, index);
  if (length != extent)
    xpu_raisef(L, "the shapes differ: expected a list of %lld values, but got one of %lld%s", extent, length,
               where(L, field));
  if (length > 0) return;
  lua_pushnil(L);
  if (lua_next(L, index))
    xpu_raisef(L, "expected a list, but got a table with the key %s: an array of structs needs their type",
               xpu_describe(L, -2));
}

/* Encodes the part of `like` from `axis` on, which takes `size` bytes. */
static void encode_part(lua_State *L, int index, const xpu_array *like, int axis, char *bytes, size_t size,
                        const xpu_field *field) {
  if (encode_object(L, index, like, axis, bytes, field)) return;
  xpu_int extent = like->dims[axis].extent;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  check_list(L, index, extent, field);
  int item = lua_gettop(L) + 1;
  size_t step = extent ? size / (size_t)extent : 0;
  xpu_kind kind = like->type->kind;
  for (xpu_int i = 1; i <= extent; i++, bytes += step) {
    int found = lua_rawgeti(L, index, i);
    if (axis + 1 < like->rank)
      encode_part(L, item, like, axis + 1, bytes, step, field);
    else if (kind >= XPU_STRUCT || !xpu_encode_scalar(L, item, found, kind, bytes))
      encode_value(L, item, like->type, bytes, field);
    lua_pop(L, 1);
  }
}

/* The field that the key at `index` gives by name or by position. */
static const xpu_field *check_key(lua_State *L, int index, const xpu_type *type) {
  lua_Integer position;
  if (!xpu_to_integer(L, index, &position)) return xpu_check_field(L, index, type);
  if (position < 1 || position > type->count)
    xpu_raisef(L, "%s has %lld fields, but got a value at position %lld", type->name, (long long)type->count,
               position);
  return &type->fields[position - 1];
}

static void encode_fields(lua_State *L, int table, const xpu_type *type, char *bytes) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  int key = lua_gettop(L) + 1, value = key + 1;
  for (lua_pushnil(L); lua_next(L, table); lua_settop(L, key)) {
    const xpu_field *field = check_key(L, key, type);
    if (lua_type(L, key) == LUA_TSTRING && lua_rawgeti(L, table, field - type->fields + 1) != LUA_TNIL)
      xpu_raisef(L, "field '%s' is given both by name and by position", field->name);
    xpu_encode_field(L, value, field, bytes);
  }
}

static void encode_value(lua_State *L, int index, const xpu_type *type, char *bytes, const xpu_field *field) {
  int found = lua_type(L, index);
  if (xpu_is_scalar(type)) {
    if (!xpu_encode_scalar(L, index, found, type->kind, bytes)) refuse(L, index, type, field);
    return;
  }
  xpu_array like;
  xpu_view_place(&(xpu_record){.type = type}, &like);
  if (like.rank) {
    encode_part(L, index, &like, 0, bytes, type->size, field);
  } else if (!encode_object(L, index, &like, 0, bytes, field)) {
    memset(bytes, 0, type->size);
    if (found == LUA_TTABLE)
      encode_fields(L, index, type, bytes);
    else if (!type->read_as || !xpu_encode_scalar(L, index, found, type->fields->type->kind, bytes))
      refuse(L, index, type, field);
  }
}

void xpu_encode(lua_State *L, int index, const xpu_type *type, void *bytes) {
  encode_value(L, index, type, bytes, NULL);
}

void xpu_encode_field(lua_State *L, int index, const xpu_field *field, void *struct_bytes) {
  encode_value(L, index, field->type, (char *)struct_bytes + field->offset, field);
}

void xpu_encode_view(lua_State *L, int index, const xpu_array *like, void *bytes) {
  if (like->rank)
    encode_part(L, index, like, 0, bytes, (size_t)xpu_array_count(like) * like->type->size, NULL);
  else
    encode_value(L, index, like->type, bytes, NULL);
}
