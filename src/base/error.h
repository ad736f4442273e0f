/* How code below the Lua bindings fails: it fills an xpu_error and returns false or NULL. */
#ifndef XPU_BASE_ERROR_H
#define XPU_BASE_ERROR_H

#include <stdbool.h>

#define XPU_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
/* The first is for what every launch runs, and the second keeps the rest out of its way. */
#define XPU_HOT inline __attribute__((always_inline))
#define XPU_OUTLINED __attribute__((noinline))

typedef struct xpu_error {
  bool out_of_memory; /* collecting garbage and trying again may help */
  bool located;       /* the message already starts with a file and a line */
  char message[2000];
} xpu_error;

/* Both set the whole error and return false, for `return xpu_fail(...)`. */
bool xpu_fail(xpu_error *error, const char *format, ...) XPU_PRINTF(2);
bool xpu_fail_memory(xpu_error *error, const char *format, ...) XPU_PRINTF(2);

#endif
