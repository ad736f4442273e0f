/* Running a loaded CPU kernel: what the rest of the back end needs from run.c. */
#ifndef XPU_BACKENDS_CPU_CPU_H
#define XPU_BACKENDS_CPU_CPU_H

#include "backends/backend.h"

/* The one symbol that every generated CPU kernel exports: a constant struct xpu_cpu_entry. */
#define XPU_CPU_ENTRY "xpu_entry"

struct xpu_module {
  void *library;                     /* from dlopen */
  const struct xpu_cpu_entry *entry; /* its XPU_CPU_ENTRY */
};

/* The back end's `launch`. */
bool xpu_cpu_launch(xpu_device *device, xpu_module *module, xpu_launch *launch, xpu_error *error);

#endif
