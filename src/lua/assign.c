/* Assignments to elements, fields and rows, and the rule that makes `a[i], a[j] = a[j], a[i]` a swap.
 *
 * Reading a row or a struct gives a reference, so the first store of a multiple assignment may overwrite what
 * a later one is to copy. Lua reads every operand before it stores any. So we keep what each store of a row
 * or struct overwrote until the next read, and meanwhile a source that was overwritten gives its old value.
 * Nothing here allocates from Lua, so no finalizer runs between two such stores. */
#include "lua/objects.h"
#include "lua/watch.h"

#include <stdlib.h>

/* How many stores are remembered, and the largest buffer that stays allocated between statements. */
enum { REMEMBERED = 32, KEPT_BYTES = 4096 };

typedef struct buffer {
  char *bytes;
  size_t capacity;
} buffer;

typedef struct overwritten {
  xpu_array view; /* its memory and type may be gone, so they are only compared */
  xpu_span span;
  bool dense;
  buffer old; /* packed */
} overwritten;

typedef struct xpu_assigner {
  buffer incoming;
  size_t stores; /* since the last read; store k is in slot k % REMEMBERED */
  overwritten slots[REMEMBERED];
} xpu_assigner;

static const xpu_class assigner_class = {"xpu.assigner", "the assigner"};

static void release_above(buffer *memory, size_t limit) {
  if (memory->capacity <= limit) return;
  free(memory->bytes);
  *memory = (buffer){0};
}

static char *reserve(lua_State *L, buffer *memory, size_t size) {
  if (size >= memory->capacity) {
    release_above(memory, 0);
    memory->bytes = malloc(size + 1);
    if (!memory->bytes)
      xpu_raisef(L, "out of memory: cannot assign %zu bytes, but copy_from needs less", size);
    memory->capacity = size + 1;
  }
  return memory->bytes;
}

/* Releases the incoming buffer and those of the first `slots`, where they are larger than `limit`. */
static void release_buffers(xpu_assigner *assigner, size_t slots, size_t limit) {
  release_above(&assigner->incoming, limit);
  for (size_t i = 0; i < slots && i < REMEMBERED; i++) release_above(&assigner->slots[i].old, limit);
}

void xpu_forget_overwritten(xpu_state *state) {
  release_buffers(state->assigner, state->assigner->stores + 1, KEPT_BYTES);
  state->assigner->stores = 0;
  state->assigning = false;
}

/* The earliest remembered store that may overlap this view and passes the test, if there is one. */
static const overwritten *find(const xpu_state *state, const xpu_array *view,
                               bool (*related)(const overwritten *, const xpu_array *, xpu_span)) {
  const xpu_assigner *assigner = state->assigner;
  xpu_span span = xpu_array_span(view);
  for (size_t k = assigner->stores > REMEMBERED ? assigner->stores - REMEMBERED : 0; k < assigner->stores;
       k++) {
    const overwritten *store = &assigner->slots[k % REMEMBERED];
    if (store->view.memory == view->memory && store->span.from < span.to && span.from < store->span.to &&
        (!related || related(store, view, span)))
      return store;
  }
  return NULL;
}

/* Whether `part` is some but not all of what was stored. */
static bool encloses(const overwritten *store, const xpu_array *part, xpu_span span) {
  return store->dense && store->span.from <= span.from && span.to <= store->span.to &&
         !xpu_same_elements(&store->view, part);
}

static bool covers(const overwritten *store, const xpu_array *part, xpu_span span) {
  return xpu_same_elements(&store->view, part) || encloses(store, part, span);
}

void xpu_recall(lua_State *L, xpu_array *source) {
  xpu_state *state = xpu_state_of(L);
  const overwritten *store = state->assigning ? find(state, source, covers) : NULL;
  if (!store) return;
  if (xpu_same_elements(&store->view, source)) {
    *source = xpu_array_over(store->old.bytes, source->type, source);
  } else {
    source->memory = NULL;
    source->offset = (size_t)store->old.bytes + (source->offset - store->view.offset);
  }
}

void xpu_assign_view(lua_State *L, int index, const xpu_array *view) {
  xpu_state *state = xpu_state_of(L);
  xpu_assigner *assigner = state->assigner;
  size_t size = (size_t)xpu_array_count(view) * view->type->size;
  state->assigning = true;

  char *incoming = reserve(L, &assigner->incoming, size);
  xpu_encode_view(L, index, view, incoming);
  /* Who changes a part of what was just assigned means the new value. */
  if (find(state, view, encloses)) assigner->stores = 0;

  /* The slot counts as empty until it is complete, in case of an error. */
  overwritten *store = &assigner->slots[assigner->stores % REMEMBERED];
  store->span = (xpu_span){0, 0};
  xpu_watch_mode mode = xpu_watch_as(L, XPU_WATCH_NOTHING);
  xpu_gather(L, view, reserve(L, &store->old, size));
  xpu_watch_as(L, mode);
  store->view = *view;
  store->span = xpu_array_span(view);
  store->dense = xpu_array_spacing(view) == (int64_t)view->type->size;
  assigner->stores++;
  xpu_scatter(L, view, incoming);
}

void xpu_assign(lua_State *L, int index, const xpu_record *place) {
  char *address = xpu_plain_scalar(L, place);
  if (address && xpu_encode_scalar(L, index, lua_type(L, index), place->type->kind, address)) return;
  xpu_array view;
  if (!xpu_is_number_like(place->type)) {
    xpu_view_place(place, &view);
    xpu_assign_view(L, index, &view);
    return;
  }
  xpu_number_bytes bytes;
  xpu_encode(L, index, place->type, bytes);
  xpu_host_write(L, place, bytes);
  xpu_state *state = xpu_state_of(L);
  if (!state->assigning) return;
  xpu_view_place(place, &view);
  if (find(state, &view, NULL)) xpu_forget_overwritten(state);
}

/* It holds on to its pivot while it moves elements, so with references it would leave them unsorted. */
void xpu_refuse_table_sort(lua_State *L) {
  lua_Debug caller;
  int top = lua_gettop(L);
  if (lua_getstack(L, 1, &caller) && lua_getinfo(L, "f", &caller) && lua_iscfunction(L, -1) &&
      lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE) == LUA_TTABLE &&
      lua_getfield(L, -1, "table") == LUA_TTABLE && lua_getfield(L, -1, "sort") == LUA_TFUNCTION &&
      lua_rawequal(L, -1, top + 1))
    xpu_raisef(L, "table.sort cannot order rows or structs, which are references: sort a:totable(), then use "
                  "a:copy_from");
  lua_settop(L, top);
}

static int finalize(lua_State *L) {
  xpu_forget_overwritten(xpu_state_of(L));
  release_buffers(xpu_state_of(L)->assigner, REMEMBERED, 0);
  return 0;
}

void xpu_open_assignments(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", finalize}, {NULL, NULL}};
  xpu_define_class(L, &assigner_class, metamethods);
  xpu_state *state = lua_touserdata(L, XPU_OPEN_STATE);
  state->assigner = xpu_new_object(L, &assigner_class, sizeof(xpu_assigner), 0);
  memset(state->assigner, 0, sizeof(xpu_assigner));
  lua_rawsetp(L, LUA_REGISTRYINDEX, state->assigner);
}
