/* The host's reads and writes of elements, on any device, and their bytes as Lua values. */
#include "lua/queues.h"
#include "lua/split.h"
#include "lua/watch.h"

#include <limits.h>

/* ---- Bytes ---- */

/* Spares the commonest sizes a call of the C library. */
static inline void copy_bytes(void *to, const void *from, size_t size) {
  if (size == 8)
    memcpy(to, from, 8);
  else if (size == 4)
    memcpy(to, from, 4);
  else
    memcpy(to, from, size);
}

/* Reads into `to` or writes from `from`; the other is NULL. */
static void transfer(lua_State *L, const xpu_record *place, void *to, const void *from, size_t size) {
  xpu_error error;
  if (to ? !xpu_memory_download(place->memory, place->offset, to, size, &error)
         : !xpu_memory_upload(place->memory, place->offset, from, size, &error))
    xpu_raise(L, &error);
}

static void await(lua_State *L, const xpu_record *place, size_t size, bool written) {
  xpu_error error;
  if (!xpu_memory_await(place->memory, place->offset, place->offset + size, written, &error))
    xpu_raise(L, &error);
}

static inline void begin_access(lua_State *L, const xpu_record *place, size_t count, bool written) {
  xpu_check_live(L, place->memory);
  if (place->memory && place->memory->ledger) await(L, place, count * place->type->size, written);
  xpu_state *state = xpu_state_of(L);
  if (!state->watcher) return;
  if (written) xpu_refuse_ghost(L, place);
  xpu_watch_access(L, place, count, written);
  if (written && state->spoiled) xpu_note_write(state, place, count * place->type->size);
}

static void read_run(lua_State *L, const xpu_record *place, size_t count, void *bytes) {
  begin_access(L, place, count, false);
  if (xpu_is_on_host(place->memory))
    copy_bytes(bytes, xpu_address(place->memory, place->offset), count * place->type->size);
  else
    transfer(L, place, bytes, NULL, count * place->type->size);
}

static void write_run(lua_State *L, const xpu_record *place, size_t count, const void *bytes) {
  begin_access(L, place, count, true);
  if (xpu_is_on_host(place->memory))
    copy_bytes(xpu_address(place->memory, place->offset), bytes, count * place->type->size);
  else
    transfer(L, place, NULL, bytes, count * place->type->size);
}

void xpu_host_write(lua_State *L, const xpu_record *place, const void *bytes) {
  write_run(L, place, 1, bytes);
}

/* Moves the part of a view from `axis` on that starts at `offset`. Returns the end of its packed bytes. */
static char *move_part(lua_State *L, const xpu_array *view, int axis, size_t offset, char *bytes,
                       bool write) {
  size_t count = 1;
  if (axis < view->rank) {
    const xpu_dim *dim = &view->dims[axis];
    if (axis < view->rank - 1 || dim->stride != (xpu_int)view->type->size) {
      for (xpu_int i = 0; i < dim->extent; i++)
        bytes = move_part(L, view, axis + 1, offset + (size_t)(i * dim->stride), bytes, write);
      return bytes;
    }
    count = (size_t)dim->extent;
  }
  xpu_record place = {view->type, view->memory, offset};
  if (write)
    write_run(L, &place, count, bytes);
  else
    read_run(L, &place, count, bytes);
  return bytes + count * view->type->size;
}

void xpu_gather(lua_State *L, const xpu_array *view, void *bytes) {
  if (xpu_array_count(view)) move_part(L, view, 0, view->offset, bytes, false);
}

void xpu_scatter(lua_State *L, const xpu_array *view, const void *bytes) {
  if (xpu_array_count(view)) move_part(L, view, 0, view->offset, (char *)bytes, true);
}

void xpu_record_read(lua_State *L, int index, void *bytes) { read_run(L, xpu_to_record(L, index), 1, bytes); }

void xpu_view_place(const xpu_record *place, xpu_array *view) {
  view->memory = place->memory;
  view->device = NULL;
  view->type = place->type;
  view->offset = place->offset;
  view->rank = 0;
  view->split = false;
  xpu_array_unfold(view);
}

bool xpu_to_view(lua_State *L, int index, xpu_array *view) {
  const xpu_record *record = xpu_to_record(L, index);
  const xpu_array *array = record ? NULL : xpu_to_array(L, index);
  if (record) xpu_view_place(record, view);
  if (array) *view = *xpu_rows_in_reach(L, array);
  return record || array;
}

/* ---- Lua values ---- */

static inline void push_scalar(lua_State *L, xpu_kind kind, const void *bytes) {
  xpu_slot value = xpu_scalar_load(kind, bytes);
  if (kind <= XPU_F32)
    lua_pushnumber(L, value.f);
  else if (kind == XPU_BOOL)
    lua_pushboolean(L, value.i != 0);
  else
    lua_pushinteger(L, value.i);
}

static void push_complex(lua_State *L, const xpu_type *type, const void *bytes) {
  char *copy = xpu_new_record(L, type->read_as);
  for (int64_t i = 0; i < type->count; i++) {
    const xpu_field *from = &type->fields[i], *to = &type->read_as->fields[i];
    xpu_slot part = xpu_scalar_load(from->type->kind, (const char *)bytes + from->offset);
    xpu_scalar_store(to->type->kind, copy + to->offset, part, xpu_is_float(from->type));
  }
}

static inline void push_number(lua_State *L, const xpu_record *place) {
  xpu_number_bytes bytes;
  read_run(L, place, 1, bytes);
  if (xpu_is_scalar(place->type))
    push_scalar(L, place->type->kind, bytes);
  else
    push_complex(L, place->type, bytes);
}

void xpu_push_place(lua_State *L, int index, const xpu_record *place) {
  const char *address = xpu_plain_scalar(L, place);
  if (address) {
    push_scalar(L, place->type->kind, address);
    return;
  }
  xpu_end_assignments(L);
  if (xpu_is_number_like(place->type))
    push_number(L, place);
  else
    xpu_push_reference(L, index, place);
}

static void push_struct_table(lua_State *L, const xpu_record *place) {
  const xpu_type *type = place->type;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_createtable(L, 0, (int)type->count);
  for (const xpu_field *field = type->fields; field < type->fields + type->count; field++) {
    xpu_array view;
    xpu_view_place(&(xpu_record){field->type, place->memory, place->offset + field->offset}, &view);
    xpu_push_table(L, &view);
    lua_setfield(L, -2, field->name);
  }
}

static inline void push_plain(lua_State *L, const xpu_record *place) {
  if (xpu_is_number_like(place->type))
    push_number(L, place);
  else
    push_struct_table(L, place);
}

static void push_list(lua_State *L, const xpu_array *view, int axis, size_t offset) {
  const xpu_dim *dim = &view->dims[axis];
  if (dim->extent > INT_MAX) xpu_raisef(L, "an extent of %lld is too large for a Lua table", dim->extent);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_createtable(L, (int)dim->extent, 0);
  xpu_record place = {view->type, view->memory, offset};
  for (xpu_int i = 1; i <= dim->extent; i++, place.offset += (size_t)dim->stride) {
    if (axis + 1 < view->rank)
      push_list(L, view, axis + 1, place.offset);
    else
      push_plain(L, &place);
    lua_rawseti(L, -2, i);
  }
}

void xpu_push_table(lua_State *L, const xpu_array *view) {
  if (view->rank)
    push_list(L, view, 0, view->offset);
  else
    push_plain(L, &(xpu_record){view->type, view->memory, view->offset});
}
