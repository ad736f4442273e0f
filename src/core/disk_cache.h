/* Compiled kernels on disk, shared by all of a user's processes. It is only a cache: where it cannot be
 * trusted, read or written, nothing is found and nothing is kept. */
#ifndef XPU_CORE_DISK_CACHE_H
#define XPU_CORE_DISK_CACHE_H

#include "backends/backend.h"

/* Finds only what was stored under this very text, and only if it is whole. */
bool xpu_disk_cache_find(const char *key, xpu_binary *binary);
void xpu_disk_cache_store(const char *key, const xpu_binary *binary);

#endif
