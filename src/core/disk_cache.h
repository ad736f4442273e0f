/* Compiled kernels on disk, shared by all of a user's processes. It is only a cache: where it cannot be
 * trusted, read or written, nothing is found and nothing is kept. */
#ifndef XPU_CORE_DISK_CACHE_H
#define XPU_CORE_DISK_CACHE_H

#include "backends/backend.h"

#include <limits.h>

/* Finds only what was stored under this very text, and only if it is whole. */
bool xpu_disk_cache_find(const char *key, xpu_binary *binary);
void xpu_disk_cache_store(const char *key, const xpu_binary *binary);

typedef struct xpu_cache_summary {
  char folder[PATH_MAX]; /* empty if the environment names none */
  bool refused;          /* something is there, but it cannot be read or trusted */
  int64_t entries, bytes;
} xpu_cache_summary;

/* Counts the entries: all of them, or with `clear` those that could not be removed. */
void xpu_disk_cache_summarize(xpu_cache_summary *summary, bool clear);

#endif
