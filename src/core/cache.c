/* Loaded modules, by device and key, with the disk cache and then the compiler behind them.
 *
 * The lock is never held while a back end works, so threads compile side by side. Where two build the same
 * kernel, the second to finish drops its own. */
#include "core/cache.h"

#include "base/lock.h"
#include "core/disk_cache.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FINGERPRINT_SIZE = 16 << 10 };

typedef struct xpu_cache_entry {
  xpu_device *device;
  xpu_module *module;
  size_t holders;
  char *key; /* all that decides the binary */
} entry;

static void *entries; /* a tree of tsearch's */

static int compare(const void *left, const void *right) {
  const entry *a = left, *b = right;
  if (a->device != b->device) return (uintptr_t)a->device < (uintptr_t)b->device ? -1 : 1;
  return strcmp(a->key, b->key);
}

static void destroy(entry *e) {
  if (e->module) e->device->backend->unload(e->device, e->module);
  free(e->key);
  free(e);
}

/* Takes a hold on the entry that equals `wanted`. If there is none, a loaded `wanted` becomes it. */
static entry *hold(entry *wanted) {
  xpu_lock();
  entry **node = wanted->module ? tsearch(wanted, &entries, compare) : tfind(wanted, &entries, compare);
  entry *held = node ? *node : NULL;
  if (held) held->holders++;
  xpu_unlock();
  return held;
}

static bool out_of_memory(xpu_error *error) { return xpu_fail_memory(error, "out of memory for a kernel"); }

static bool make_key(entry *e, const xpu_target *target, const xpu_program *program, xpu_error *error) {
  const xpu_backend *backend = e->device->backend;
  char fingerprint[FINGERPRINT_SIZE], *key;
  if (!backend->fingerprint(target, program, fingerprint, sizeof fingerprint, error)) return false;
  if (asprintf(&key, "%s %s\n%s\n%s", backend->name, program->symbol, fingerprint, program->source) < 0)
    return out_of_memory(error);
  e->key = key;
  return true;
}

/* Headers and libraries are not in the key, and may have changed by the next run. */
static bool stands_alone(const xpu_program *program) {
  if (program->link && *program->link) return false;
  for (const char *at = program->source; (at = strchr(at, '#'));) {
    at += 1 + strspn(at + 1, " \t");
    if (strncmp(at, "include", strlen("include")) == 0) return false;
  }
  return true;
}

static bool build(entry *e, const xpu_target *target, const xpu_program *program, bool *compiled,
                  xpu_error *error) {
  const xpu_backend *backend = e->device->backend;
  bool lasting = stands_alone(program);
  xpu_binary binary = {0};
  if (lasting && xpu_disk_cache_find(e->key, &binary)) {
    /* One that does not load, having been built on a machine with other libraries, is replaced. */
    e->module = backend->load(e->device, program, &binary, error);
    free(binary.data);
    if (e->module) return true;
  }
  if (!backend->compile(target, program, &binary, error)) return false;
  *compiled = true;
  e->module = backend->load(e->device, program, &binary, error);
  if (lasting && e->module) xpu_disk_cache_store(e->key, &binary);
  free(binary.data);
  return e->module != NULL;
}

bool xpu_cache_acquire(xpu_device *device, const xpu_target *target, const xpu_program *program,
                       xpu_cached *cached, bool *compiled, xpu_error *error) {
  *cached = (xpu_cached){0};
  *compiled = false;
  entry *wanted = calloc(1, sizeof *wanted), *held = NULL;
  if (!wanted) return out_of_memory(error);
  wanted->device = device;
  if (make_key(wanted, target, program, error)) {
    held = hold(wanted);
    if (!held && build(wanted, target, program, compiled, error)) {
      held = hold(wanted);
      if (!held) out_of_memory(error);
    }
  }
  if (held != wanted) destroy(wanted);
  if (held) *cached = (xpu_cached){held->module, held};
  return held != NULL;
}

void xpu_cache_release(xpu_cached *cached) {
  entry *held = cached->entry;
  *cached = (xpu_cached){0};
  if (!held) return;
  xpu_lock();
  bool last = --held->holders == 0;
  if (last) tdelete(held, &entries, compare);
  xpu_unlock();
  if (last) destroy(held);
}
