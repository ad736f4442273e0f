/* Writes a file so that readers, and a crash, see either the old contents or all of the new. */
#ifndef XPU_BASE_REPLACE_H
#define XPU_BASE_REPLACE_H

#include <limits.h>
#include <stdbool.h>

typedef struct xpu_replacement {
  int file; /* write the new contents here */
  char target[PATH_MAX], temporary[PATH_MAX];
} xpu_replacement;

/* Both fail with errno set. A pipe or a device cannot be replaced, and is written directly. */
bool xpu_replace_begin(xpu_replacement *replacement, const char *path);
/* Must follow a successful beginning. Unless the contents are `complete`, it discards them and fails. */
bool xpu_replace_end(xpu_replacement *replacement, bool complete);

#endif
