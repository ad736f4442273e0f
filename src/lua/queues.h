/* What the bindings that can queue work need of queues.c. */
#ifndef XPU_LUA_QUEUES_H
#define XPU_LUA_QUEUES_H

#include "core/queue.h"
#include "lua/objects.h"

/* Opens before anything else that has a finalizer, so that its own runs after theirs. */
void xpu_open_queues(lua_State *L);
/* The queue lasts until the next Lua allocation: if a finalizer has brought the value back, its own may be
 * still to come. */
xpu_queue *xpu_check_queue(lua_State *L, int index);

/* Below, `queue` is the absolute index of one. */

/* Work that is about to be issued. Nothing may be allocated from Lua until it is. */
typedef struct xpu_ticket {
  xpu_queue *queue;
  xpu_event **event;
} xpu_ticket;
/* Pushes an event that is still empty. Fill it with xpu_set_event, which raises `error` if `event` is NULL.
 */
xpu_ticket xpu_new_event(lua_State *L, int queue);
void xpu_set_event(lua_State *L, xpu_ticket ticket, xpu_event *event, const xpu_error *error);
/* Pushes an event that marks the queue's work so far. */
int xpu_push_mark(lua_State *L, int queue);

/* Calls a function as lua_call does, as work of a queue on the "lua" device, and pushes its event. */
void xpu_call_as_queued(lua_State *L, int queue, int argument_count);
/* Call these while `state->spoiled` is set. */
void xpu_note_write(xpu_state *state, const xpu_record *place, size_t size);
void xpu_note_free(xpu_state *state, const xpu_memory *memory);

#endif
