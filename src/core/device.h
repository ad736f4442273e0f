/* Finding devices by name, and the one device that no back end opens: the interpreter. */
#ifndef XPU_CORE_DEVICE_H
#define XPU_CORE_DEVICE_H

#include "backends/backend.h"

xpu_device *xpu_host_device(void);

/* The "lua" device. It has the CPU's back end and memory, but is never passed to a back end. */
xpu_device *xpu_interpreter(void);
static inline bool xpu_is_interpreter(const xpu_device *device) {
  extern xpu_device xpu_lua_device;
  return device == &xpu_lua_device;
}

/* The device whose memory this one uses. */
xpu_device *xpu_memory_device(xpu_device *device);

/* The device for a spec such as "cpu", "lua" or "cuda:1". */
xpu_device *xpu_device_find(const char *spec, size_t length, xpu_error *error);
/* The one that XPU_DEVICE names, else the first that opens, in the back ends' order of preference. */
xpu_device *xpu_device_preferred(xpu_error *error);

#endif
