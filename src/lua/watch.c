/* The watcher of an interpreted launch: it feeds the race detector, and turns what that finds, and indices
 * outside an array, into errors that use the kernel's own names. lua/xpu/interpreter.lua drives it. */
#include "lua/watch.h"

#include "lua/split.h"

typedef struct xpu_watcher {
  xpu_detector detector;
  xpu_watch_mode mode;
  bool unrepeatable;
  bool in_finalizer;         /* the launch is */
  struct xpu_watcher *outer; /* the launch's, while this one watches a team's loop */
} xpu_watcher;

static const xpu_class watcher_class = {"xpu.watcher", "a watcher"};

/* A watcher's user values: a list of {value =, name =} for the captured objects, and the function that words
 * a conflict. While it is active, the registry holds it under its own address. */
enum { OBJECTS = 1, REPORT = 2 };

static bool is_in_finalizer(lua_State *L) { return lua_gc(L, LUA_GCISRUNNING) < 0; }

/* The watcher of the code that is running, or NULL. A finalizer is no part of the kernel that it interrupts.
 */
static xpu_watcher *watcher_of(lua_State *L) {
  xpu_watcher *watcher = xpu_state_of(L)->watcher;
  return watcher && watcher->in_finalizer == is_in_finalizer(L) ? watcher : NULL;
}

/* The watcher that must also see what this one does. A probe leaves no trace for the launch to see. */
static xpu_watcher *next_watcher(const xpu_watcher *watcher) {
  xpu_watcher *outer = watcher->outer;
  return outer && outer->in_finalizer == watcher->in_finalizer && !watcher->detector.probe ? outer : NULL;
}

static void push_user_value(lua_State *L, const xpu_watcher *watcher, int which) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_rawgetp(L, LUA_REGISTRYINDEX, watcher);
  lua_getiuservalue(L, -1, which);
  lua_remove(L, -2);
}

/* ---- Names ---- */

/* Pushes entry `number` of the list of objects at `list`, as its name and then its value. */
static bool push_object(lua_State *L, int list, lua_Integer number) {
  if (lua_rawgeti(L, list, number) != LUA_TTABLE) return false;
  lua_getfield(L, -1, "name");
  lua_getfield(L, -2, "value");
  return true;
}

static void push_element_name(lua_State *L, const char *address) {
  push_user_value(L, xpu_state_of(L)->watcher, OBJECTS);
  int list = lua_gettop(L);
  for (lua_Integer number = 1; push_object(L, list, number); number++, lua_settop(L, list)) {
    xpu_array view;
    bool is_view = xpu_to_view(L, -1, &view);
    lua_pop(L, 1);
    if (is_view && xpu_append_path(L, &view, address)) return;
  }
  lua_pushliteral(L, "an element");
}

/* The name of the object at position 1, or else that of the first one in the same memory. */
static const char *push_array_name(lua_State *L, const xpu_memory *memory) {
  const char *name = NULL;
  push_user_value(L, xpu_state_of(L)->watcher, OBJECTS);
  int list = lua_gettop(L);
  for (lua_Integer number = 1; push_object(L, list, number); number++, lua_settop(L, list)) {
    xpu_array view;
    if (lua_rawequal(L, 1, -1) || (!name && memory && xpu_to_view(L, -1, &view) && view.memory == memory))
      name = lua_tostring(L, -2);
  }
  return name ? lua_pushfstring(L, "'%s'", name) : "the array";
}

/* ---- The hooks ---- */

static void check_conflict(lua_State *L, const xpu_watcher *watcher, xpu_conflict conflict, bool write) {
  if (conflict.kind == XPU_NO_CONFLICT) return;
  if (conflict.kind == XPU_DETECTOR_FULL) xpu_raisef(L, "not enough memory to watch the kernel for races");
  push_element_name(L, conflict.address);
  push_user_value(L, watcher, REPORT);
  lua_insert(L, -2);
  lua_pushboolean(L, write || !conflict.other_writes); /* it may read first, and write later */
  lua_pushinteger(L, (lua_Integer)conflict.other - 1);
  lua_pushboolean(L, conflict.other_writes);
  if (conflict.kind == XPU_PROTECTED) lua_pop(L, 2);
  lua_call(L, conflict.kind == XPU_PROTECTED ? 2 : 4, 1);
  xpu_raisef(L, "%s", lua_tostring(L, -1));
}

void xpu_watch_access(lua_State *L, const xpu_record *place, size_t count, bool write) {
  xpu_watcher *watcher = watcher_of(L);
  if (!watcher || (place->memory ? watcher->mode == XPU_WATCH_NOTHING : !write)) return;
  xpu_use use = !place->memory                      ? XPU_USE_WRITE_LOCAL
                : watcher->mode == XPU_WATCH_ATOMIC ? XPU_USE_ATOMIC
                : write                             ? XPU_USE_WRITE
                                                    : XPU_USE_READ;
  if (!xpu_is_on_host(place->memory))
    xpu_raisef(L, "%s is on %s, but the kernel runs on lua: move it with :to",
               push_array_name(L, place->memory), place->memory->device->spec);
  char *address = xpu_address(place->memory, place->offset);
  /* Teams do not share their own arrays. */
  for (; watcher; watcher = next_watcher(watcher))
    if (watcher->outer || !place->memory || !place->memory->made_in_kernel)
      check_conflict(L, watcher, xpu_detect(&watcher->detector, use, place->type, address, count), write);
}

xpu_watch_mode xpu_watch_as(lua_State *L, xpu_watch_mode mode) {
  xpu_watcher *watcher = watcher_of(L);
  if (!watcher) return XPU_WATCH_NOTHING;
  xpu_watch_mode before = watcher->mode;
  watcher->mode = mode;
  return before;
}

bool xpu_is_watched(lua_State *L) { return watcher_of(L) != NULL; }

void xpu_watch_unseen_write(lua_State *L) {
  for (xpu_watcher *watcher = xpu_state_of(L)->watcher; watcher; watcher = watcher->outer)
    watcher->unrepeatable = true;
}

static bool called_by_iterator(lua_State *L) {
  lua_Debug frame;
  return lua_getstack(L, 1, &frame) && lua_getinfo(L, "Sn", &frame) && *frame.what == 'C' &&
         strcmp(frame.namewhat, "for iterator") == 0;
}

void xpu_watch_outside(lua_State *L) {
  if (!watcher_of(L) || lua_type(L, 2) == LUA_TSTRING || called_by_iterator(L)) return;
  xpu_array view;
  if (!xpu_to_view(L, 1, &view)) return;
  lua_Integer index = xpu_check_integer(L, 2, "an index");
  xpu_raisef(L, "index %lld is outside %s (%lld..%lld)%s", index, push_array_name(L, view.memory),
             view.dims->lower, xpu_upper_bound(view.dims),
             view.split ? xpu_reach_remark(xpu_state_of(L)->shares) : "");
}

void xpu_watch_refuse(lua_State *L, const char *what) {
  const xpu_watcher *watcher = watcher_of(L);
  if (watcher && watcher->mode != XPU_WATCH_NOTHING) xpu_raisef(L, "a kernel cannot %s", what);
}

void xpu_watch_free(lua_State *L, const xpu_memory *memory) {
  for (xpu_watcher *watcher = xpu_state_of(L)->watcher; watcher; watcher = watcher->outer)
    xpu_forget_bytes(&watcher->detector, memory->data, memory->size);
}

/* ---- What the interpreter calls ---- */

static xpu_detector *active_detector(lua_State *L) {
  xpu_watcher *watcher = xpu_state_of(L)->watcher;
  luaL_argcheck(L, xpu_check_object(L, 1, &watcher_class) == watcher, 1, "the watcher has stopped");
  watcher->mode = XPU_WATCH_PLAIN;
  xpu_end_assignments(L);
  return &watcher->detector;
}

/* watcher:enter(iteration [, probe]), with iterations numbered from 0. */
static int enter(lua_State *L) {
  xpu_detector *detector = active_detector(L);
  lua_Integer probe = luaL_optinteger(L, 3, 0);
  luaL_argcheck(L, probe >= 0 && probe <= XPU_PROBES, 3, "no such probe");
  detector->iteration = (uint32_t)((lua_Unsigned)luaL_checkinteger(L, 2) % UINT32_MAX) + 1;
  xpu_end_probe(detector);
  if (probe) xpu_begin_probe(detector, (int)probe);
  return 0;
}

static int roll_back(lua_State *L) {
  lua_pushboolean(L, xpu_end_probe(active_detector(L)));
  return 1;
}

/* Whether the iterations need to be, and can be, repeated under probes. */
static int contested(lua_State *L) {
  lua_pushboolean(L, active_detector(L)->contested && !xpu_state_of(L)->watcher->unrepeatable);
  return 1;
}

static int judge(lua_State *L) {
  unsigned finished = (unsigned)luaL_checkinteger(L, 2) % (1U << XPU_PROBES);
  int witness = xpu_judge_probes(active_detector(L), finished, lua_toboolean(L, 3));
  lua_pushinteger(L, witness);
  return witness ? 1 : 0;
}

static void release(lua_State *L, xpu_watcher *watcher) {
  xpu_end_probe(&watcher->detector);
  xpu_arena_free(&watcher->detector.arena);
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, watcher);
}

/* Those within it stop too, since a coroutine may have left one behind. */
static int stop(lua_State *L) {
  xpu_watcher *watcher = xpu_check_object(L, 1, &watcher_class), **active = &xpu_state_of(L)->watcher;
  const xpu_watcher *found = *active;
  while (found && found != watcher) found = found->outer;
  for (; found && *active != watcher; *active = (*active)->outer) release(L, *active);
  if (found) *active = watcher->outer;
  release(L, watcher);
  return 0;
}

/* watch.start(objects, report) */
static int start(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  xpu_watcher *watcher = memset(xpu_new_object(L, &watcher_class, sizeof *watcher, 2), 0, sizeof *watcher);
  int self = lua_gettop(L);
  for (int which = OBJECTS; which <= REPORT; which++) {
    lua_pushvalue(L, which);
    lua_setiuservalue(L, self, which);
  }
  for (lua_Integer number = 1; push_object(L, 1, number); number++, lua_settop(L, self)) {
    const xpu_record *record = xpu_to_record(L, -1);
    if (!record || record->memory) continue;
    xpu_conflict conflict =
        xpu_detect(&watcher->detector, XPU_USE_PROTECT, record->type, xpu_address(NULL, record->offset), 1);
    check_conflict(L, watcher, conflict, false);
  }
  lua_copy(L, self, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, watcher);
  watcher->in_finalizer = is_in_finalizer(L);
  watcher->outer = xpu_state_of(L)->watcher;
  xpu_state_of(L)->watcher = watcher;
  return 1;
}

/* watch.unseen(f, ...): calls f, which may make arrays. */
static int unseen(lua_State *L) {
  luaL_checkany(L, 1);
  xpu_watch_mode mode = xpu_watch_as(L, XPU_WATCH_NOTHING);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  xpu_watch_as(L, mode);
  return lua_gettop(L);
}

/* Appends to the list on top of the stack the methods of a type and of its parts. */
static void list_methods(lua_State *L, const xpu_type *type) {
  while (type->kind == XPU_FIXED_ARRAY) type = type->element;
  if (xpu_is_number_like(type)) return;
  xpu_push_methods(L, type);
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
  for (int64_t i = 0; i < type->count; i++) list_methods(L, type->fields[i].type);
}

/* watch.methods(value): the tables of methods that an array, a struct or a struct type leads to. */
static int methods(lua_State *L) {
  xpu_array view = {.type = xpu_to_struct_type(L, 1)};
  bool typed = view.type || xpu_to_view(L, 1, &view);
  lua_newtable(L);
  if (typed) list_methods(L, view.type);
  return 1;
}

/* watch.layout(value): for a struct or a fixed array, the list of its keys, and for a struct its type. */
static int layout(lua_State *L) {
  const xpu_record *record = xpu_to_record(L, 1);
  if (!record) return 0;
  const xpu_type *type = record->type;
  lua_newtable(L);
  for (int64_t i = 0; i < type->count; i++) {
    if (type->kind == XPU_STRUCT)
      lua_pushstring(L, type->fields[i].name);
    else
      lua_pushinteger(L, i + 1);
    lua_rawseti(L, -2, i + 1);
  }
  if (type->kind != XPU_STRUCT) return 1;
  xpu_push_struct_type(L, type);
  return 2;
}

/* watch.member_type(value, k): for a struct or a fixed array, the name of the type of its k-th member. */
static int member_type(lua_State *L) {
  const xpu_record *record = xpu_to_record(L, 1);
  if (!record) return 0;
  const xpu_type *type = record->type;
  const lua_Integer k = luaL_checkinteger(L, 2);
  luaL_argcheck(L, k >= 1 && k <= type->count, 2, "no such member");
  lua_pushstring(L, (type->kind == XPU_STRUCT ? type->fields[k - 1].type : type->element)->name);
  return 1;
}

void xpu_open_watch(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"start", start},   {"unseen", unseen},           {"methods", methods},
      {"layout", layout}, {"member_type", member_type}, {"trap_nan", xpu_call_trapping_nan},
      {NULL, NULL}};
  static const luaL_Reg members[] = {
      {"enter", enter}, {"roll_back", roll_back}, {"contested", contested}, {"judge", judge},
      {"stop", stop},   {"__close", stop},        {"__gc", stop},           {NULL, NULL}};
  xpu_define_class(L, &watcher_class, members);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  xpu_add_intrinsics(L, "watch", functions);
  lua_pushinteger(L, XPU_PROBES);
  lua_setfield(L, -2, "PROBES");
}
