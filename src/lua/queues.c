/* Queues and events in Lua. Each object holds one reference, which its finalizer gives up. */
#include "lua/queues.h"

#include "lua/interop.h"
#include "lua/watch.h"

static const xpu_class schedule_class = {"xpu.schedule", "a schedule"};
static const xpu_class queue_class = {"xpu.queue", "a queue"};
static const xpu_class event_class = {"xpu.event", "an event"};

/* Another finalizer may come upon an object after its own has run. */
static void *check_held(lua_State *L, int index, const xpu_class *class) {
  void *held = *(void **)xpu_check_object(L, index, class);
  if (!held) xpu_raisef(L, "expected %s, but got one that was collected", class->noun);
  return held;
}

static void *new_holder(lua_State *L, const xpu_class *class) {
  void **holder = xpu_new_object(L, class, sizeof *holder, 0);
  *holder = NULL;
  return (void *)holder;
}

/* ---- Events ---- */

static xpu_event *check_event(lua_State *L, int index) { return check_held(L, index, &event_class); }

xpu_ticket xpu_new_event(lua_State *L, int queue) {
  xpu_event **event = (xpu_event **)new_holder(L, &event_class);
  return (xpu_ticket){xpu_check_queue(L, queue), event};
}

void xpu_set_event(lua_State *L, xpu_ticket ticket, xpu_event *event, const xpu_error *error) {
  if (!event) xpu_raise(L, error);
  *ticket.event = event;
}

static xpu_event *wait_for_event(lua_State *L, int index) {
  xpu_watch_refuse(L, "wait for an event");
  xpu_event *event = check_event(L, index);
  xpu_error error;
  if (!xpu_event_wait(event, &error)) xpu_raise(L, &error);
  return event;
}

static int event_wait(lua_State *L) {
  wait_for_event(L, 1);
  return 0;
}

static int event_done(lua_State *L) {
  lua_pushboolean(L, xpu_event_done(check_event(L, 1)));
  return 1;
}

static int event_tostring(lua_State *L) {
  lua_pushstring(L, xpu_event_done(check_event(L, 1)) ? "xpu.event (done)" : "xpu.event (pending)");
  return 1;
}

static int event_since(lua_State *L) {
  check_event(L, 1);
  double start = xpu_event_time(wait_for_event(L, 2));
  lua_pushnumber(L, xpu_event_time(wait_for_event(L, 1)) - start);
  return 1;
}

static int finalize_event(lua_State *L) {
  xpu_event **holder = (xpu_event **)xpu_check_object(L, 1, &event_class);
  xpu_event_release(*holder);
  *holder = NULL;
  return 0;
}

/* ---- Queues ---- */

xpu_queue *xpu_check_queue(lua_State *L, int index) { return check_held(L, index, &queue_class); }

static int new_queue(lua_State *L) {
  xpu_watch_refuse(L, "make a queue");
  xpu_device *device = lua_isnoneornil(L, 1) ? xpu_default_device(L) : xpu_check_device(L, 1);
  /* A stream has a thread and buffers, which the collector cannot see. */
  if (device->backend->open_stream && lua_gc(L, LUA_GCISRUNNING) == 1) lua_gc(L, LUA_GCSTEP, 64);
  xpu_queue **holder = (xpu_queue **)new_holder(L, &queue_class);
  xpu_error error;
  *holder = xpu_queue_open(xpu_state_of(L)->schedule, device, &error);
  if (!*holder) xpu_raise(L, &error);
  return 1;
}

/* `after` is the index of an event, or 0. */
static int push_mark_after(lua_State *L, int queue, int after) {
  xpu_watch_refuse(L, "use a queue");
  xpu_ticket ticket = xpu_new_event(L, queue);
  xpu_error error;
  xpu_set_event(L, ticket, xpu_queue_mark(ticket.queue, after ? check_event(L, after) : NULL, &error),
                &error);
  return 1;
}

int xpu_push_mark(lua_State *L, int queue) { return push_mark_after(L, queue, 0); }

static int queue_record(lua_State *L) {
  lua_settop(L, 1);
  return xpu_push_mark(L, 1);
}

static int queue_wait_for(lua_State *L) {
  lua_settop(L, 2);
  return push_mark_after(L, 1, 2);
}

static int queue_wait(lua_State *L) {
  xpu_watch_refuse(L, "wait for a queue");
  xpu_error error;
  if (!xpu_queue_wait(xpu_check_queue(L, 1), &error)) xpu_raise(L, &error);
  return 0;
}

static int queue_handle(lua_State *L) {
  xpu_queue *queue = xpu_check_queue(L, 1);
  void *handle;
  xpu_error error;
  if (!xpu_queue_handle(queue, &handle, &error)) xpu_raise(L, &error);
  xpu_push_handle(L, xpu_queue_device(queue), handle);
  return 1;
}

/* Upvalue 2 is the table of methods. */
static int queue_index(lua_State *L) {
  lua_settop(L, 2);
  if (xpu_is_name(L, 2, "device"))
    xpu_push_device(L, xpu_queue_device(xpu_check_queue(L, 1)));
  else
    lua_rawget(L, lua_upvalueindex(2));
  return 1;
}

static int queue_tostring(lua_State *L) {
  lua_pushfstring(L, "xpu.queue on %s: %p", xpu_queue_device(xpu_check_queue(L, 1))->spec,
                  lua_topointer(L, 1));
  return 1;
}

static int finalize_queue(lua_State *L) {
  xpu_queue **holder = (xpu_queue **)xpu_check_object(L, 1, &queue_class);
  if (*holder) xpu_queue_release(*holder);
  *holder = NULL;
  return 0;
}

/* ---- The "lua" device ---- */

/* What an interpreted kernel has written so far. If there is more, only a wait raises its error. */
enum { MOST_SPOILED = 64 };
typedef struct xpu_spoiled {
  int count;
  xpu_claim claims[MOST_SPOILED];
} spoiled;

static xpu_claim *find_claim(spoiled *written, const xpu_memory *memory) {
  for (int k = 0; k < written->count; k++)
    if (written->claims[k].memory == memory) return &written->claims[k];
  return NULL;
}

void xpu_note_write(xpu_state *state, const xpu_record *place, size_t size) {
  spoiled *written = state->spoiled;
  xpu_span span = {place->offset, place->offset + size};
  xpu_claim *claim = find_claim(written, place->memory);
  if (claim && span.from < claim->span.from) claim->span.from = span.from;
  if (claim && span.to > claim->span.to) claim->span.to = span.to;
  if (!claim && place->memory && written->count < MOST_SPOILED)
    written->claims[written->count++] = (xpu_claim){place->memory, span, true};
}

void xpu_note_free(xpu_state *state, const xpu_memory *memory) {
  xpu_claim *claim = find_claim(state->spoiled, memory);
  if (claim) *claim = state->spoiled->claims[--state->spoiled->count];
}

/* An error waits for its turn, as on other devices, unless it is not the kernel's own. */
void xpu_call_as_queued(lua_State *L, int queue, int argument_count) {
  xpu_state *state = xpu_state_of(L);
  xpu_ticket ticket = xpu_new_event(L, queue);
  lua_insert(L, -2 - argument_count);
  spoiled written = {0}, *outer = state->spoiled;
  state->spoiled = &written;
  int status = lua_pcall(L, argument_count, 0, 0);
  state->spoiled = outer;
  ticket.queue = xpu_check_queue(L, queue);
  xpu_error error;
  if (status == LUA_OK) {
    xpu_set_event(L, ticket, xpu_queue_mark(ticket.queue, NULL, &error), &error);
    return;
  }
  if (status != LUA_ERRRUN || lua_type(L, -1) != LUA_TSTRING || strstr(lua_tostring(L, -1), "interrupted!"))
    lua_error(L);
  xpu_claims claims = {written.claims, written.count};
  xpu_set_event(L, ticket, xpu_queue_failure(ticket.queue, lua_tostring(L, -1), claims, &error), &error);
  lua_pop(L, 1);
}

/* ---- The module ---- */

static int finalize_schedule(lua_State *L) {
  xpu_schedule_close(xpu_check_object(L, 1, &schedule_class));
  return 0;
}

void xpu_open_queues(lua_State *L) {
  static const luaL_Reg functions[] = {{"queue", new_queue}, {NULL, NULL}};
  static const luaL_Reg schedule_metamethods[] = {{"__gc", finalize_schedule}, {NULL, NULL}};
  static const luaL_Reg event_metamethods[] = {
      {"__gc", finalize_event}, {"__tostring", event_tostring}, {NULL, NULL}};
  static const luaL_Reg event_methods[] = {
      {"wait", event_wait}, {"done", event_done}, {"since", event_since}, {NULL, NULL}};
  static const luaL_Reg queue_metamethods[] = {
      {"__gc", finalize_queue}, {"__close", queue_wait}, {"__tostring", queue_tostring}, {NULL, NULL}};
  static const luaL_Reg queue_methods[] = {{"wait", queue_wait},
                                           {"wait_for", queue_wait_for},
                                           {"record", queue_record},
                                           {"handle", queue_handle},
                                           {NULL, NULL}};
  xpu_add_functions(L, functions);

  xpu_define_class(L, &event_class, event_metamethods);
  lua_newtable(L);
  xpu_add_functions(L, event_methods);
  lua_setfield(L, -2, "__index");

  xpu_define_class(L, &queue_class, queue_metamethods);
  lua_pushvalue(L, XPU_OPEN_STATE);
  lua_newtable(L);
  xpu_add_functions(L, queue_methods);
  lua_pushcclosure(L, queue_index, 2);
  lua_setfield(L, -2, "__index");

  xpu_define_class(L, &schedule_class, schedule_metamethods);
  xpu_state *state = lua_touserdata(L, XPU_OPEN_STATE);
  state->schedule =
      memset(xpu_new_object(L, &schedule_class, xpu_schedule_size(), 0), 0, xpu_schedule_size());
  lua_rawsetp(L, LUA_REGISTRYINDEX, state->schedule);
}
