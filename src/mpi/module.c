/* Opens `xpu.mpi.core`, which moves bytes between ranks; lua/xpu/mpi/ gives them their meaning.
 *
 * A transfer is a table with `peer`, `sends`, and either a `text` to send or an `address`, `size` and
 * `freed`. Memory goes in pieces, so its size is not bound by MPI's counts. A text is one message, since its
 * receiver must learn its length. No Lua error is raised while MPI holds an address that Lua owns. */
#include "mpi/job.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 64 << 20 };

/* Each function that moves bytes takes what it is for, as the user knows it, a channel, a tag, and then its
 * own argument. */
enum { WHAT = 1, CHANNEL, TAG, SUBJECT };

typedef struct envelope {
  const char *what;
  MPI_Comm channel;
  int tag;
} envelope;

typedef struct transfer {
  int peer;
  bool sends;
  char *bytes;
  const bool *freed; /* of an array, or NULL */
  size_t size;
  int pieces;
} transfer;

static envelope check_envelope(lua_State *L) {
  int channel = lua_toboolean(L, CHANNEL) ? XPU_USER_CHANNEL : XPU_OWN_CHANNEL;
  return (envelope){luaL_checkstring(L, WHAT), xpu_join_job()->channels[channel],
                    (int)luaL_checkinteger(L, TAG)};
}

static transfer transfer_at(lua_State *L, int list, lua_Integer position) {
  int table = lua_gettop(L) + 1;
  transfer found = {.pieces = 1};
  lua_rawgeti(L, list, position);
  lua_getfield(L, table, "peer");
  found.peer = (int)lua_tointeger(L, -1);
  lua_getfield(L, table, "sends");
  found.sends = lua_toboolean(L, -1);
  if (lua_getfield(L, table, "text") == LUA_TSTRING) {
    found.bytes = (char *)lua_tolstring(L, -1, &found.size);
    if (found.size > INT_MAX) luaL_error(L, "a string or table of over 2 GiB cannot be sent; use an array");
  } else {
    lua_getfield(L, table, "address");
    found.bytes = lua_touserdata(L, -1);
    lua_getfield(L, table, "freed");
    found.freed = lua_touserdata(L, -1);
    lua_getfield(L, table, "size");
    found.size = (size_t)lua_tointeger(L, -1);
    found.pieces = (int)((found.size + PIECE_BYTES - 1) / PIECE_BYTES);
  }
  lua_settop(L, table - 1);
  return found;
}

static void start(const envelope *mail, const transfer *t, MPI_Request *requests) {
  for (int piece = 0; piece < t->pieces; piece++) {
    size_t offset = (size_t)piece * PIECE_BYTES;
    int count = piece + 1 < t->pieces ? PIECE_BYTES : (int)(t->size - offset);
    if (t->sends)
      MPI_Isend(t->bytes + offset, count, MPI_BYTE, t->peer, mail->tag, mail->channel, &requests[piece]);
    else
      MPI_Irecv(t->bytes + offset, count, MPI_BYTE, t->peer, mail->tag, mail->channel, &requests[piece]);
  }
}

static void finish(xpu_wait *wait, MPI_Request *requests, int count) {
  for (int left = count; left > 0;) {
    int index, done;
    MPI_Testany(count, requests, &index, &done, MPI_STATUS_IGNORE);
    left -= done;
    if (done)
      xpu_note_progress();
    else
      xpu_keep_waiting(wait);
  }
}

/* A list of transfers that has been read, so that it can be carried out again and again. */
typedef struct route {
  int count, pieces;
  size_t size;
  MPI_Request *requests;
  transfer transfers[];
} route;

#define ROUTE "xpu.mpi.route"

/* route(transfers). It keeps the list, and so the texts, but not the memory at the addresses. */
static int new_route(lua_State *L) {
  int count = (int)luaL_len(L, 1);
  route *r = lua_newuserdatauv(L, sizeof *r + (size_t)count * sizeof(transfer), 2);
  *r = (route){.count = count};
  for (int k = 0; k < count; k++) {
    r->transfers[k] = transfer_at(L, 1, k + 1);
    r->pieces += r->transfers[k].pieces;
    r->size += r->transfers[k].size;
  }
  r->requests = lua_newuserdatauv(L, (size_t)r->pieces * sizeof(MPI_Request), 0);
  lua_setiuservalue(L, -2, 1);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 2);
  luaL_setmetatable(L, ROUTE);
  return 1;
}

/* A finalizer may have freed an array since its address was taken. */
static const route *check_route(lua_State *L, const envelope *mail) {
  const route *r = luaL_checkudata(L, SUBJECT, ROUTE);
  for (int k = 0; k < r->count; k++)
    if (r->transfers[k].freed && *r->transfers[k].freed)
      luaL_error(L, "an array of %s was freed", mail->what);
  return r;
}

/* Carries out the transfers of a route, all at once. */
static int exchange(lua_State *L) {
  envelope mail = check_envelope(L);
  const route *r = check_route(L, &mail);
  MPI_Request *next = r->requests;
  for (int k = 0; k < r->count; next += r->transfers[k++].pieces) start(&mail, &r->transfers[k], next);
  xpu_wait wait = {.L = L, .what = mail.what};
  finish(&wait, r->requests, r->pieces);
  return 0;
}

/* ---- Sends that do not wait for their receiver ---- */

typedef struct posted {
  struct posted *next;
  int count;
  MPI_Request *requests; /* they and then the bytes follow */
} posted;

static posted *oldest, **end = &oldest;

static bool has_gone(const posted *message) {
  for (;;) {
    int index, done;
    MPI_Testany(message->count, message->requests, &index, &done, MPI_STATUS_IGNORE);
    if (!done || index == MPI_UNDEFINED) return done;
    xpu_note_progress();
  }
}

void xpu_retire_posted(bool all) {
  for (posted **link = &oldest; *link;) {
    posted *message = *link;
    if (!has_gone(message)) {
      if (!all) return;
      link = &message->next;
      continue;
    }
    *link = message->next;
    if (!*link) end = link;
    free(message);
  }
}

/* Starts to send copies of a route's transfers: all of them, or after an error none. */
static int post(lua_State *L) {
  envelope mail = check_envelope(L);
  const route *r = check_route(L, &mail);
  xpu_retire_posted(false);
  posted *message = malloc(sizeof *message + (size_t)r->pieces * sizeof(MPI_Request) + r->size);
  if (!message) return luaL_error(L, "out of memory for the copy that %s sends", mail.what);
  *message = (posted){.requests = (MPI_Request *)(message + 1)};
  *end = message;
  end = &message->next;
  char *copy = (char *)(message->requests + r->pieces);
  for (int k = 0; k < r->count; k++) {
    transfer t = r->transfers[k];
    t.bytes = memcpy(copy, t.bytes, t.size);
    start(&mail, &t, message->requests + message->count);
    message->count += t.pieces;
    copy += t.size;
  }
  return 0;
}

/* ---- Texts ---- */

/* Takes a rank, or nil for any. Returns the next text from there, and its sender. */
static int take(lua_State *L) {
  envelope mail = check_envelope(L);
  int source = (int)luaL_optinteger(L, SUBJECT, MPI_ANY_SOURCE), found, size;
  xpu_wait wait = {.L = L, .what = mail.what};
  MPI_Status status;
  while (MPI_Iprobe(source, mail.tag, mail.channel, &found, &status), !found) xpu_keep_waiting(&wait);
  MPI_Get_count(&status, MPI_BYTE, &size);
  luaL_Buffer text;
  transfer t = {status.MPI_SOURCE, false, luaL_buffinitsize(L, &text, (size_t)size), NULL, (size_t)size, 1};
  MPI_Request request;
  start(&mail, &t, &request);
  finish(&wait, &request, 1);
  luaL_pushresultsize(&text, t.size);
  lua_pushinteger(L, t.peer);
  return 2;
}

static void set_integer(lua_State *L, const char *name, int value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, name);
}

__attribute__((visibility("default"))) int luaopen_xpu_mpi_core(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"route", new_route}, {"exchange", exchange}, {"post", post}, {"take", take}, {NULL, NULL}};
  static atomic_flag in_use = ATOMIC_FLAG_INIT;
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &in_use) == LUA_TTABLE) return 1;
  if (atomic_flag_test_and_set(&in_use))
    return luaL_error(L, "only one Lua state of a process can use xpu.mpi");
  const xpu_job *job = xpu_join_job();
  luaL_newmetatable(L, ROUTE);
  luaL_newlib(L, functions);
  set_integer(L, "rank", job->rank);
  set_integer(L, "size", job->size);
  set_integer(L, "node_rank", job->node_rank);
  if (job->threads) set_integer(L, "threads", job->threads);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &in_use);
  return 1;
}
