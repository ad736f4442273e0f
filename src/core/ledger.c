/* Records which queued work reads or writes which bytes, and so decides what must wait for what.
 *
 * An entry goes when its work is retired without trouble, or when later work stands in for it: that covers
 * its bytes, finishes after it and passes on its failure. So a long chain of launches leaves few entries. */
#include "core/queue_parts.h"

#include <stdlib.h>

/* Beyond this many entries, those of one queue merge, gaps and all, which keeps issuing cheap. */
enum { CROWD = 64 };
/* Beyond this much freed memory that is still in use, freeing waits. */
enum { MOST_ORPHAN_BYTES = 256 << 20 };

typedef struct xpu_entry {
  xpu_event *event;
  uintptr_t from, to;
  bool written;
} entry;

static entry entry_for(const xpu_memory *memory, size_t from, size_t to, bool written) {
  return (entry){NULL, (uintptr_t)memory->data + from, (uintptr_t)memory->data + to, written};
}

static bool conflict(const entry *a, const entry *b) {
  return (a->written || b->written) && a->from < b->to && b->from < a->to && a->from < a->to &&
         b->from < b->to;
}

static void prune(xpu_ledger *ledger) {
  int kept = 0;
  for (int k = 0; k < ledger->count; k++) {
    entry old = ledger->entries[k];
    if (!old.event->retired || (old.written && xpu_event_trouble(old.event)))
      ledger->entries[kept++] = old;
    else
      xpu_event_release(old.event);
  }
  ledger->count = kept;
}

void xpu_ledger_clear(xpu_ledger *ledger) {
  while (ledger->count) xpu_event_release(ledger->entries[--ledger->count].event);
  free(ledger->entries);
  ledger->entries = NULL;
  ledger->capacity = 0;
}

/* ---- Issuing ---- */

int xpu_ledger_reserve(xpu_schedule *schedule, xpu_claims claims) {
  int most = 0;
  for (int k = 0; k < claims.count; k++) {
    xpu_memory *memory = claims.at[k].memory;
    if (!memory->ledger && !(memory->ledger = calloc(1, sizeof *memory->ledger))) return -1;
    xpu_ledger *ledger = memory->ledger;
    ledger->schedule = schedule;
    prune(ledger);
    most += ledger->count;
    int needed = ledger->count + claims.count;
    if (needed <= ledger->capacity) continue;
    entry *grown = realloc(ledger->entries, 2 * (size_t)needed * sizeof *grown);
    if (!grown) return -1;
    ledger->entries = grown;
    ledger->capacity = 2 * needed;
  }
  return most;
}

/* Whether `fresh` can stand in for `old`, once it has been widened if there is a crowd. */
static bool absorb(entry *fresh, const entry *old, bool crowded) {
  bool same_queue = old->event->queue_number == fresh->event->queue_number;
  /* A reader must not become a writer: it would stand in for other readers without waiting for them. */
  if (crowded && same_queue && old->written == fresh->written) {
    if (old->from < fresh->from) fresh->from = old->from;
    if (old->to > fresh->to) fresh->to = old->to;
    return true;
  }
  return fresh->from <= old->from && old->to <= fresh->to &&
         (fresh->written || (same_queue && !old->written));
}

static void enter(xpu_ledger *ledger, entry exact) {
  xpu_event *event = exact.event;
  entry fresh = exact;
  int kept = 0;
  for (int k = 0; k < ledger->count; k++) {
    entry old = ledger->entries[k];
    bool absorbed = absorb(&fresh, &old, ledger->count > CROWD);
    if (old.event != event && (conflict(&old, &exact) || (absorbed && fresh.written)))
      event->dependencies[event->dependency_count++] =
          (struct xpu_dependency){xpu_event_hold(old.event), old.written};
    if (absorbed)
      xpu_event_release(old.event);
    else
      ledger->entries[kept++] = old;
  }
  xpu_event_hold(event);
  ledger->entries[kept++] = fresh;
  ledger->count = kept;
}

void xpu_ledger_enter(xpu_event *event, xpu_claims claims) {
  for (const xpu_claim *claim = claims.at; claim < claims.at + claims.count; claim++) {
    entry fresh = entry_for(claim->memory, claim->span.from, claim->span.to, claim->written);
    fresh.event = event;
    if (fresh.from < fresh.to) enter(claim->memory->ledger, fresh);
  }
}

/* ---- The host ---- */

/* Returns a failure that spoiled some of the bytes, or NULL. */
static xpu_event *wait_for_conflicts(xpu_ledger *ledger, entry wanted) {
  xpu_event *trouble = NULL;
  for (int k = 0; k < ledger->count; k++) {
    const entry *old = &ledger->entries[k];
    if (!conflict(old, &wanted)) continue;
    if (!old->event->retired) xpu_reach(ledger->schedule, old->event, XPU_FINISHED);
    if (!trouble && old->written) trouble = xpu_event_trouble(old->event);
  }
  prune(ledger);
  return trouble;
}

void xpu_memory_await_writers(xpu_memory *memory, size_t from, size_t to) {
  if (memory->ledger) wait_for_conflicts(memory->ledger, entry_for(memory, from, to, false));
}

bool xpu_memory_await_ledger(xpu_memory *memory, size_t from, size_t to, bool written, xpu_error *error) {
  xpu_ledger *ledger = memory->ledger;
  if (memory->exposed && !memory->on_host && !xpu_flush_exposed_queues(ledger->schedule, error)) return false;
  return !ledger->count ||
         xpu_raise_failure(ledger->schedule, wait_for_conflicts(ledger, entry_for(memory, from, to, written)),
                           error);
}

static void discard(xpu_ledger *ledger) {
  if (ledger) xpu_ledger_clear(ledger);
  free(ledger);
}

bool xpu_memory_expose(xpu_memory *memory, xpu_schedule *schedule, xpu_error *error) {
  /* Asking again does not wait for others' work, so that they can add to a stream without a gap. */
  if (memory->exposed)
    return xpu_raise_failure(
        schedule, wait_for_conflicts(memory->ledger, entry_for(memory, 0, memory->size, true)), error);
  if (!xpu_memory_await(memory, 0, memory->size, true, error) ||
      !xpu_memory_before_launch(memory, true, error) ||
      !memory->device->backend->synchronize(memory->device, error))
    return false;
  discard(memory->ledger);
  memory->exposed = true;
  memory->ledger = &schedule->exposed_memory;
  memory->ledger->schedule = schedule;
  return true;
}

/* ---- Freeing ---- */

void xpu_ledger_pass_on(xpu_ledger *orphan) {
  for (int k = orphan->count - 1; k >= 0; k--) {
    xpu_event *user = orphan->entries[k].event;
    if (user->retired) continue;
    orphan->next_orphan = user->orphans;
    user->orphans = orphan;
    return;
  }
  orphan->schedule->orphan_bytes -= orphan->orphan.size;
  xpu_memory_free(&orphan->orphan);
  discard(orphan);
}

bool xpu_memory_leave_to_work(xpu_memory *memory) {
  xpu_ledger *ledger = memory->ledger;
  xpu_schedule *schedule = ledger->schedule;
  xpu_error ignored; /* Nobody could be told. */
  if (memory->exposed && !memory->on_host && !schedule->interrupted)
    xpu_flush_exposed_queues(schedule, &ignored);
  if (memory->exposed || schedule->orphan_bytes > MOST_ORPHAN_BYTES)
    wait_for_conflicts(ledger, entry_for(memory, 0, memory->size, true));
  memory->ledger = NULL;
  if (memory->exposed) return false;
  ledger->orphan = *memory;
  schedule->orphan_bytes += memory->size;
  xpu_ledger_pass_on(ledger);
  return true;
}
