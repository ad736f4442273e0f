/* Turns specs into devices. A failure says what was looked for. */
#include "core/device.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INDEX_DIGITS = 4 };

static pthread_once_t host_once = PTHREAD_ONCE_INIT;
static xpu_device *host;
xpu_device xpu_lua_device = {.spec = "lua", .name = "Lua interpreter"};

static void open_host(void) {
  xpu_error unused; /* The first CPU is always there. */
  host = xpu_backend_named("cpu", strlen("cpu"))->open(0, &unused);
  xpu_lua_device.backend = host->backend;
  xpu_lua_device.memory = host->memory;
}

xpu_device *xpu_host_device(void) {
  pthread_once(&host_once, open_host);
  return host;
}

xpu_device *xpu_interpreter(void) {
  pthread_once(&host_once, open_host);
  return &xpu_lua_device;
}

xpu_device *xpu_memory_device(xpu_device *device) {
  return xpu_is_interpreter(device) ? xpu_host_device() : device;
}

/* The number in a suffix such as ":1", 0 without a suffix, and -1 for anything else. */
static int parse_index(const char *suffix, size_t length) {
  if (length == 0) return 0;
  size_t digits = strspn(suffix + 1, "0123456789");
  if (digits == 0 || digits > MAX_INDEX_DIGITS || digits + 1 != length) return -1;
  return (int)strtol(suffix + 1, NULL, 10);
}

static void fail_unknown(const char *spec, xpu_error *error) {
  char names[200] = "";
  for (const xpu_backend *const *backend = xpu_backends; *backend; backend++)
    snprintf(names + strlen(names), sizeof names - strlen(names), "\"%s\", ", (*backend)->name);
  xpu_fail(error,
           "unknown device \"%.100s\": looked for it among %s\"lua\" and numbered ones such as \"cuda:1\"",
           spec, names);
}

xpu_device *xpu_device_find(const char *spec, size_t length, xpu_error *error) {
  if (length == strlen(xpu_lua_device.spec) && strcmp(spec, xpu_lua_device.spec) == 0)
    return xpu_interpreter();
  size_t name_length = strcspn(spec, ":");
  const xpu_backend *backend = xpu_backend_named(spec, name_length);
  int index = parse_index(spec + name_length, length - name_length);
  if (!backend || index < 0) {
    fail_unknown(spec, error);
    return NULL;
  }
  xpu_error cause;
  xpu_device *device = backend->open(index, &cause);
  if (!device) xpu_fail(error, "device \"%s\" is not available: %s", spec, cause.message);
  return device;
}

xpu_device *xpu_device_preferred(xpu_error *error) {
  const char *spec = getenv("XPU_DEVICE");
  xpu_device *device = NULL;
  if (spec && *spec) {
    xpu_error cause;
    device = xpu_device_find(spec, strlen(spec), &cause);
    if (!device) xpu_fail(error, "XPU_DEVICE: %s", cause.message);
    return device;
  }
  for (const xpu_backend *const *backend = xpu_backends; *backend && !device; backend++)
    device = (*backend)->open(0, error);
  return device;
}
